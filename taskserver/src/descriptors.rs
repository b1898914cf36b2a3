//! The limit on open files, as one more resource that tasks share.

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use plimsoll_worker::DESCRIPTORS_PER_PROGRAM;

/// Standard streams, locks, the journal, idle guards, and parts that are being synced.
const OWN: u64 = 32;
/// An input and its index, a run being read, and a run or part being written.
const FILES_PER_TASK: u64 = 4;
/// Several times what any task holds.
const AMPLE_PER_CORE: u64 = 64;

pub(crate) fn of_task(programs: usize) -> u64 {
    FILES_PER_TASK + (programs * DESCRIPTORS_PER_PROGRAM) as u64
}

/// Raises the soft limit no further than the cores need, since programs inherit it.
#[allow(clippy::unnecessary_cast, reason = "the type of a limit differs between systems")]
pub(crate) fn for_tasks(cores: u32) -> u64 {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return u64::MAX };
    let wanted = hard.min((OWN + AMPLE_PER_CORE * u64::from(cores)) as _);
    let is_raised = wanted > soft && setrlimit(Resource::RLIMIT_NOFILE, wanted, hard).is_ok();
    (if is_raised { wanted } else { soft } as u64).saturating_sub(OWN)
}
