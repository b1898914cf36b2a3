//! The first signal asks for an orderly stop; a second one ends the process at once.

use std::{
    ffi::c_int,
    mem::MaybeUninit,
    sync::{Arc, OnceLock},
    thread,
    time::{Duration, Instant},
};

use nix::libc;
use plimsoll_common::{Context, Result};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ},
    iterator::Signals,
    low_level::emulate_default_handler,
};

/// `timeout` and Slurm signal both a process and its group, which is one request.
const ECHO: Duration = Duration::from_millis(100);

static RECEIVED: OnceLock<(c_int, Instant)> = OnceLock::new();

/// Calls `handle` on a thread of its own: for the first SIGINT or SIGTERM, and for each of `others`.
pub fn on_stop(others: &[c_int], handle: impl FnMut(c_int) + Send + 'static) -> Result<()> {
    listen(&[SIGINT, SIGTERM], others, handle)
}

/// The same, where a closed terminal is a request to stop too. Under `nohup` it is not.
pub fn on_stop_or_hangup(handle: impl FnMut(c_int) + Send + 'static) -> Result<()> {
    let stops =
        if is_ignored(SIGHUP) { &[SIGINT, SIGTERM][..] } else { &[SIGINT, SIGTERM, SIGHUP] };
    listen(stops, &[], handle)
}

fn is_ignored(signal: c_int) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: without a new action the call only fills in `action`, for which zeros are valid too.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

fn listen(
    stops: &'static [c_int],
    others: &[c_int],
    mut handle: impl FnMut(c_int) + Send + 'static,
) -> Result<()> {
    // Caught, a write past `ulimit -f` is an error like a full disk, and is cleaned up after.
    signal_hook::flag::register(SIGXFSZ, Arc::default()).context(|| "cannot handle signals")?;
    let wanted = stops.iter().chain(others);
    let mut signals = Signals::new(wanted).context(|| "cannot handle signals")?;
    let listen = move || {
        for signal in &mut signals {
            if !stops.contains(&signal) || RECEIVED.set((signal, Instant::now())).is_ok() {
                handle(signal);
            } else if signal != SIGHUP
                && RECEIVED.get().is_some_and(|(_, first)| first.elapsed() > ECHO)
            {
                let _ = emulate_default_handler(signal);
            }
        }
    };
    thread::Builder::new()
        .name("signals".into())
        .spawn(listen)
        .context(|| "cannot start a thread")?;
    Ok(())
}

/// Ends the process by the signal that stopped it, so that a calling shell stops too.
pub fn die_if_received() {
    if let Some(&(signal, _)) = RECEIVED.get() {
        let _ = emulate_default_handler(signal);
    }
}
