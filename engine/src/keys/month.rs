//! `sort -M`: the first three letters of an English month's name, in either case.

use super::is_blank;
use crate::digits::split_while;

const MONTHS: [&[u8; 3]; 12] = [
    b"JAN", b"FEB", b"MAR", b"APR", b"MAY", b"JUN", b"JUL", b"AUG", b"SEP", b"OCT", b"NOV", b"DEC",
];

/// What is no month comes before January.
pub(super) fn encode(key: &[u8], out: &mut Vec<u8>) {
    let (_, text) = split_while(key, is_blank);
    let name = text.first_chunk::<3>().map(|name| name.map(|byte| byte.to_ascii_uppercase()));
    let index = MONTHS.iter().position(|&month| Some(*month) == name);
    out.push(index.map_or(0, |index| index as u8 + 1));
}
