//! What a program's exit status means, and how it is put in words.

use std::{os::unix::process::ExitStatusExt, process::ExitStatus};

use nix::{libc, sys::signal::Signal};

/// A shell gives this plus the signal's number as the status of a process that a signal ended.
const SIGNAL_BASE: i32 = 128;
/// The status of a process that wrote to a pipe which nobody reads.
pub(super) const CUT_SHORT: i32 = SIGNAL_BASE + libc::SIGPIPE;
/// `grep` gives it for no match; Python, Java, Node, Ruby and R for an uncaught exception.
pub(super) const NOTHING_FOUND_OR_CRASH: i32 = 1;
const NOT_EXECUTABLE: i32 = 126;
pub(super) const NOT_FOUND: i32 = 127;

/// The status as a shell would give it.
pub(super) fn code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| SIGNAL_BASE + status.signal().unwrap_or(0))
}

/// Whether a program with this status never ran, or was killed. No setting accepts that.
pub(super) fn is_crash(code: i32) -> bool {
    matches!(code, NOT_EXECUTABLE | NOT_FOUND) || code != CUT_SHORT && signal(code).is_some()
}

fn signal(code: i32) -> Option<Signal> {
    Signal::try_from(code - SIGNAL_BASE).ok()
}

/// The predicate of a sentence about the program.
pub(super) fn describe(status: ExitStatus) -> String {
    match (status.code(), signal(code(status))) {
        (Some(code), Some(signal)) => format!("failed with exit status {code} ({signal})"),
        (Some(code), None) => format!("failed with exit status {code}"),
        (None, Some(signal)) => format!("was killed by {signal}"),
        (None, None) => format!("ended with {status}"),
    }
}
