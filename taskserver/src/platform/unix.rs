//! What is the same on every system.

use std::{io, os::fd::AsFd, time::Duration};

use nix::{
    libc,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    time::ClockId,
};

/// Unlike an `Instant`, this can be compared with the time that another process has read.
pub(crate) fn machine_time() -> Duration {
    clock(libc::CLOCK_MONOTONIC)
}

/// The processor time of this process's threads, except the calling one.
pub(crate) fn other_threads_cpu_time() -> Duration {
    clock(libc::CLOCK_PROCESS_CPUTIME_ID).saturating_sub(clock(libc::CLOCK_THREAD_CPUTIME_ID))
}

fn clock(id: libc::clockid_t) -> Duration {
    ClockId::from_raw(id).now().map_or(Duration::ZERO, Duration::from)
}

/// Whether a write to standard output would have to wait for a reader.
pub(crate) fn is_output_full() -> bool {
    let stdout = io::stdout();
    poll(&mut [PollFd::new(stdout.as_fd(), PollFlags::POLLOUT)], PollTimeout::ZERO) == Ok(0)
}
