//! `sort -R`: keys order by the MD5 of a salt and their text, so one salt gives GNU's own order.

use md5::{Digest, Md5};
use plimsoll_common::keys::Salt;

use super::text;

/// The text follows its digest, so that two keys are never taken for one.
pub(super) fn encode(salt: Option<Salt>, key: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&digest(salt, key));
    text::encode(key, out);
}

pub(super) fn digest(salt: Option<Salt>, key: &[u8]) -> [u8; 16] {
    Md5::new().chain_update(salt.unwrap_or_default()).chain_update(key).finalize().into()
}
