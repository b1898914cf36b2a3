//! What an interrupted job resumes from.
//!
//! Each checkpoint appends one frame of [`Record`]s. A frame counts whole or not at all, and the
//! frames up to any point describe one consistent state, so a torn or damaged end is simply ignored.
//!
//! ```text
//! journal   "plimsoll journal", format version (u32), frame...
//! frame     length (u64), XXH3 of the body (u64), body: the records, in postcard
//! ```
//!
//! Numbers are little-endian.

mod file;
mod record;
mod saved;
#[cfg(test)]
mod tests;

pub use file::JournalFile;
pub use record::{Record, SavedResult, Streamed};
pub use saved::{SavedJob, SavedStep, SavedWork};
use xxhash_rust::xxh3::xxh3_64;

const MAGIC: &[u8] = b"plimsoll journal";
/// Covers the records, and the runs that they name.
const FORMAT_VERSION: u32 = 3;

/// Why a journal cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    Damaged,
    OtherFormat(u32),
}

impl std::fmt::Display for Unreadable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Damaged => f.write_str("its journal is damaged"),
            Self::OtherFormat(version) => write!(
                f,
                "another release of Plimsoll began it (journal format {version}, not {FORMAT_VERSION})"
            ),
        }
    }
}

/// The bytes to append for `records`, or with `is_first`, to start a journal with.
pub fn encode(records: &[Record], is_first: bool) -> Vec<u8> {
    let body = postcard::to_stdvec(records).expect("records have only known lengths");
    let mut bytes = Vec::new();
    if is_first {
        bytes.extend(MAGIC);
        bytes.extend(FORMAT_VERSION.to_le_bytes());
    }
    bytes.extend((body.len() as u64).to_le_bytes());
    bytes.extend(xxh3_64(&body).to_le_bytes());
    bytes.extend(body);
    bytes
}

pub fn decode(bytes: &[u8]) -> Result<SavedJob, Unreadable> {
    let after_magic = bytes.strip_prefix(MAGIC).ok_or(Unreadable::Damaged)?;
    let (version, mut frames) = after_magic.split_first_chunk().ok_or(Unreadable::Damaged)?;
    let version = u32::from_le_bytes(*version);
    if version != FORMAT_VERSION {
        return Err(Unreadable::OtherFormat(version));
    }
    let mut job = None;
    while let Some(records) = take_frame(&mut frames) {
        for record in records {
            SavedJob::apply(&mut job, record).ok_or(Unreadable::Damaged)?;
        }
    }
    job.ok_or(Unreadable::Damaged)
}

/// The job that a journal of format 1 belongs to, so that its runs can be removed.
pub fn job_of_first_format(bytes: &[u8]) -> Option<plimsoll_common::ids::JobId> {
    let frame = bytes.strip_prefix(MAGIC)?.strip_prefix(&1_u32.to_le_bytes())?;
    let (hash, body) = frame.split_first_chunk()?;
    let body = (u64::from_le_bytes(*hash) == xxh3_64(body)).then_some(body)?;
    postcard::take_from_bytes(body).ok().map(|(job, _)| job)
}

fn take_frame(bytes: &mut &[u8]) -> Option<Vec<Record>> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (hash, rest) = rest.split_first_chunk()?;
    let (body, rest) = rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
    if xxh3_64(body) != u64::from_le_bytes(*hash) {
        return None;
    }
    *bytes = rest;
    postcard::from_bytes(body).ok()
}
