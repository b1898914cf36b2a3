//! Turns a panic in any thread into the failure of whatever would otherwise wait for that thread.

use std::{
    collections::BTreeMap,
    panic,
    sync::{
        Mutex, Once, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
};

use crate::Error;

type Listener = Box<dyn Fn(Error) + Send>;

static LISTENERS: Mutex<BTreeMap<u64, Listener>> = Mutex::new(BTreeMap::new());

/// Dropping it ends the calls.
pub struct PanicWatch(u64);

/// Calls `listener` on each thread of this process that panics, before it unwinds.
pub fn watch(listener: impl Fn(Error) + Send + 'static) -> PanicWatch {
    static INSTALL: Once = Once::new();
    static NEXT_KEY: AtomicU64 = AtomicU64::new(0);
    INSTALL.call_once(install_hook);
    let key = NEXT_KEY.fetch_add(1, Relaxed);
    LISTENERS.lock().unwrap_or_else(PoisonError::into_inner).insert(key, Box::new(listener));
    PanicWatch(key)
}

fn install_hook() {
    let earlier_hook = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        earlier_hook(info);
        let error = Error::io(format_args!(
            "a fault in Plimsoll stopped its thread '{}': {}",
            thread::current().name().unwrap_or("unnamed"),
            info.payload_as_str().unwrap_or("no message"),
        ));
        for listener in LISTENERS.lock().unwrap_or_else(PoisonError::into_inner).values() {
            listener(error.clone());
        }
    }));
}

impl Drop for PanicWatch {
    fn drop(&mut self) {
        LISTENERS.lock().unwrap_or_else(PoisonError::into_inner).remove(&self.0);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_panic_in_another_thread_is_reported_by_name() {
        let (sender, errors) = mpsc::channel();
        let watch = watch(move |error| drop(sender.send(error.to_string())));
        let feeder = thread::Builder::new().name("feeder".into()).spawn(|| panic!("no chunk"));
        assert!(feeder.unwrap().join().is_err());
        drop(watch);
        assert!(errors.iter().any(|error| error.ends_with("thread 'feeder': no chunk")));
    }
}
