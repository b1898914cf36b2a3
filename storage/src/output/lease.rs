//! Stands in for a lock on S3 and HDFS, which have none that ends with its process.
//!
//! The holder rewrites a small file every few seconds. A run that finds the file watches it: a
//! change means that the holder lives, and a long stillness that it has died.

use std::{
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError, Sender},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use plimsoll_common::{Error, Result};

use super::claim::busy;
use crate::{part::random, remote::Store};

const RENEWAL: Duration = Duration::from_secs(2);
const EXPIRY: Duration = Duration::from_secs(12);

pub struct Lease {
    claim: Arc<Claim>,
    renewer: Option<(Sender<()>, JoinHandle<()>)>,
}

struct Claim {
    store: Arc<dyn Store>,
    key: String,
    holder: [u8; 8],
    /// On HDFS the file is empty while it is being rewritten.
    rewriting: Mutex<()>,
}

impl Claim {
    fn write(&self, replace: bool) -> Result<bool> {
        self.store.put(&self.key, [self.holder, random().to_le_bytes()].concat(), replace)
    }

    fn is_held(&self) -> Result<bool> {
        Ok(self.store.get(&self.key)?.is_some_and(|content| content.starts_with(&self.holder)))
    }

    fn take_over(&self) -> Result<bool> {
        let (first, start) = (self.store.item(&self.key)?, Instant::now());
        tracing::warn!("another job has claimed this output; watching whether it still runs");
        while start.elapsed() < EXPIRY {
            thread::sleep(RENEWAL / 4);
            match self.store.item(&self.key)? {
                None => return self.write(false),
                now if now != first => return Ok(false),
                _ => {}
            }
        }
        // Of two runs that come this far together, the one that writes last has it.
        self.write(true)?;
        thread::sleep(RENEWAL / 2);
        self.is_held()
    }

    fn renew(&self) -> Result<bool> {
        let _rewriting = self.rewriting.lock();
        Ok(self.is_held()? && self.write(true)?)
    }
}

impl Lease {
    pub fn take(store: Arc<dyn Store>, key: String) -> Result<Self> {
        let claim = Claim { store, key, holder: random().to_le_bytes(), rewriting: Mutex::new(()) };
        // A request that was repeated finds the file that its first try made.
        if !(claim.write(false)? || claim.is_held() == Ok(true) || claim.take_over()?) {
            return Err(busy());
        }
        let (claim, (stop, stopped)) = (Arc::new(claim), mpsc::channel());
        let renewed = claim.clone();
        let renewer = thread::spawn(move || {
            while stopped.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout)
                && renewed.renew() != Ok(false)
            {}
        });
        Ok(Self { claim, renewer: Some((stop, renewer)) })
    }

    /// Fails if this process stood still for so long that another has taken over.
    pub fn check(&self) -> Result<()> {
        let _rewriting = self.claim.rewriting.lock();
        if self.claim.is_held()? { Ok(()) } else { Err(Error::io("another job has taken it over")) }
    }

    /// Ends the lease by removing `key`: its own file, or the folder around that.
    pub fn release(&mut self, key: Option<&str>) -> Result<()> {
        let Some((stop, renewer)) = self.renewer.take() else { return Ok(()) };
        drop(stop);
        renewer.join().map_err(|_| Error::io("the lease was not renewed"))?;
        if !self.claim.is_held()? {
            return Ok(());
        }
        self.claim.store.remove(key.unwrap_or(&self.claim.key))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // A lease that stays behind expires.
        let _ = self.release(None);
    }
}
