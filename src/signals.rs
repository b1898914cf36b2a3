//! The first signal asks for an orderly stop; a second one ends the process at once.

use std::{
    ffi::c_int,
    sync::{Arc, OnceLock},
    thread,
    time::{Duration, Instant},
};

use plimsoll_common::{Context, Result};
use signal_hook::{
    consts::{SIGINT, SIGTERM, SIGXFSZ},
    iterator::Signals,
    low_level::emulate_default_handler,
};

/// `timeout` and Slurm signal both a process and its group, which is one request.
const ECHO: Duration = Duration::from_millis(100);

static RECEIVED: OnceLock<(c_int, Instant)> = OnceLock::new();

/// Calls `handle` on a thread of its own: for the first SIGINT or SIGTERM, and for each of `others`.
pub fn on_stop(others: &[c_int], mut handle: impl FnMut(c_int) + Send + 'static) -> Result<()> {
    // Caught, a write past `ulimit -f` is an error like a full disk, and is cleaned up after.
    signal_hook::flag::register(SIGXFSZ, Arc::default()).context(|| "cannot handle signals")?;
    let wanted = [SIGINT, SIGTERM].into_iter().chain(others.iter().copied());
    let mut signals = Signals::new(wanted).context(|| "cannot handle signals")?;
    let listen = move || {
        for signal in &mut signals {
            if !matches!(signal, SIGINT | SIGTERM) || RECEIVED.set((signal, Instant::now())).is_ok()
            {
                handle(signal);
            } else if RECEIVED.get().is_some_and(|(_, first)| first.elapsed() > ECHO) {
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
