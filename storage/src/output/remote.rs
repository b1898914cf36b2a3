//! An output folder on S3 or HDFS.
//!
//! ```text
//! .NAME.plimsoll/
//!     lease                   see the module of that name
//!     TOKEN/token             what a node must see to write here
//!     TOKEN/ATTEMPT-PART      what attempts write
//!     TOKEN/ATTEMPT-PART.sum  what was written there, for a run that resumes
//!     commit                  the accepted parts, while they are being published
//! ```
//!
//! Publishing takes many requests. Once `commit` is written the job has succeeded, and a run that
//! finds that file finishes what the earlier one began.

use std::{
    collections::HashSet,
    io::{self, Write},
    sync::Arc,
};

use plimsoll_common::{
    Context, Error, Result, checksum::Checksum, ids::AttemptId, location::Location,
};
use serde::{Deserialize, Serialize};

use super::{
    Staging,
    lease::Lease,
    names::{is_value_folder, staged_name},
    stage::{Stage, check_replaceable},
};
use crate::{
    PartWriter,
    item::Item,
    part::{SUCCESS, hidden_key, random},
    remote::{Commit, Store},
};

const LEASE: &str = "lease";
const TOKEN: &str = "token";
const COMMIT: &str = "commit";

#[derive(Serialize, Deserialize)]
struct Decision {
    token: u64,
    /// Each part's staged and final name.
    parts: Vec<(String, String)>,
    /// Whether there was an output before.
    replaces: bool,
}

fn attempts(output: &str, token: u64) -> String {
    format!("{}/{token:016x}", hidden_key(output))
}

pub struct Folder {
    store: Arc<dyn Store>,
    output: String,
    staging: Staging,
    overwrite: bool,
    resumed: bool,
    lease: Lease,
}

impl Folder {
    pub fn begin(
        store: Arc<dyn Store>,
        output: String,
        location: &Location,
        overwrite: bool,
        resume: bool,
    ) -> Result<Self> {
        if output.is_empty() {
            return Err(Error::usage("the output must be a folder below the top level"));
        }
        let lease = Lease::take(store.clone(), format!("{}/{LEASE}", hidden_key(&output)))?;
        let staging = Staging::new(location, None, random());
        let mut folder = Self { store, output, staging, overwrite, resumed: false, lease };
        folder.prepare(resume).inspect_err(|_| folder.remove())?;
        Ok(folder)
    }

    fn key(&self, name: &str) -> String {
        format!("{}/{name}", hidden_key(&self.output))
    }

    fn attempts(&self) -> String {
        attempts(&self.output, self.staging.token)
    }

    fn prepare(&mut self, resume: bool) -> Result<()> {
        let recovered = self.finish_earlier_commit()?;
        self.check_output(self.overwrite, false)?;
        for (name, _) in self.store.children(&hidden_key(&self.output))? {
            match u64::from_str_radix(&name, 16) {
                Ok(token) if resume && !recovered && !self.resumed => {
                    (self.staging.token, self.resumed) = (token, true);
                }
                _ if name == LEASE => {}
                _ => self.store.remove(&self.key(&name))?,
            }
        }
        self.store.put(&format!("{}/{TOKEN}", self.attempts()), Vec::new(), true).map(drop)
    }

    fn finish_earlier_commit(&self) -> Result<bool> {
        let record = self.store.get(&self.key(COMMIT))?;
        // Nothing is published before the record is whole.
        let Some(decision) = record.and_then(|bytes| postcard::from_bytes::<Decision>(&bytes).ok())
        else {
            self.store.remove(&self.key(COMMIT))?;
            return Ok(false);
        };
        let stuck = || {
            format!(
                "cannot finish an earlier run's commit (remove {} to drop it)",
                self.key(COMMIT)
            )
        };
        self.check_output(true, true).context(stuck)?;
        let output = &self.staging.output;
        match self.carry_out(&decision) {
            Ok(()) => tracing::warn!("finished the commit that an earlier run began on {output}"),
            // The parts may now be all that is left of the job's input.
            Err(cause) if decision.replaces => return Err(cause.about(stuck())),
            Err(cause) => {
                tracing::warn!("undoing the commit that an earlier run began on {output}: {cause}");
                self.store.remove(&self.output)?;
                self.store.remove(&self.key(COMMIT))?;
            }
        }
        Ok(true)
    }

    fn carry_out(&self, Decision { token, parts, .. }: &Decision) -> Result<()> {
        let attempts = &attempts(&self.output, *token);
        self.store.publish(&Commit { output: &self.output, attempts, parts })?;
        self.store.remove(&self.key(COMMIT))
    }

    /// Whether the output exists. It is an error if it does and may not be replaced.
    fn check_output(&self, overwrite: bool, half_published: bool) -> Result<bool> {
        let is_file = |item| matches!(item, Item::File { .. });
        let Some(item) = self.store.item(&self.output)? else { return Ok(false) };
        if is_file(item) {
            return Err(Error::usage("the output already exists, and is not a folder"));
        }
        let entries =
            self.store.entries_below(&self.output, &|name| is_value_folder(name.as_bytes()))?;
        let entries = entries.into_iter().map(|(name, item)| (name.into_bytes(), is_file(item)));
        let assumed = half_published.then(|| (SUCCESS.into(), true));
        check_replaceable(&entries.chain(assumed).collect::<Vec<_>>(), overwrite).map(|()| true)
    }
}

impl Stage for Folder {
    fn staging(&self) -> &Staging {
        &self.staging
    }

    fn resumed(&self) -> bool {
        self.resumed
    }

    fn is_intact(&self, attempt: AttemptId, name: &str, checksum: Checksum) -> bool {
        let staged = format!("{}/{}", self.attempts(), staged_name(attempt, name));
        let Ok(expected) = sum_record(&*self.store, &staged, checksum) else { return false };
        self.store.get(&sum_key(&staged)) == Ok(Some(expected))
    }

    /// A finished part is already in the store's keeping.
    fn sync(&self, _: &[(AttemptId, String)]) -> Result<()> {
        Ok(())
    }

    fn publish(&self, parts: &[(AttemptId, String)]) -> Result<()> {
        self.lease.check()?;
        let replaces = self.check_output(self.overwrite, false)?;
        let staged = self.store.children(&self.attempts())?;
        let staged: HashSet<_> = staged.into_iter().map(|(name, _)| name).collect();
        let parts = parts.iter().map(|(attempt, name)| (staged_name(*attempt, name), name.clone()));
        let decision = Decision { token: self.staging.token, parts: parts.collect(), replaces };
        if let Some((_, name)) = decision.parts.iter().find(|(name, _)| !staged.contains(name)) {
            return Err(Error::io(format_args!("{name} is missing from the staging")));
        }
        let record = postcard::to_stdvec(&decision).map_err(Error::io)?;
        self.store.put(&self.key(COMMIT), record, true)?;
        self.carry_out(&decision).context(|| "the same command will finish this commit")
    }

    fn remove(&mut self) {
        let root = hidden_key(&self.output);
        let removed = match self.store.item(&self.key(COMMIT)) {
            Ok(None) => self.lease.release(Some(&root)),
            unfinished => unfinished.map(drop),
        };
        if let Err(error) = removed {
            tracing::warn!("cannot remove {root}: {error}");
        }
    }
}

pub fn sees(store: &dyn Store, output: &str, staging: &Staging) -> bool {
    matches!(store.item(&format!("{}/{TOKEN}", attempts(output, staging.token))), Ok(Some(_)))
}

pub fn create_part(
    store: Arc<dyn Store>,
    output: &str,
    staging: &Staging,
    attempt: AttemptId,
    name: &str,
) -> Result<Box<dyn PartWriter>> {
    let attempts = attempts(output, staging.token);
    if store.item(&format!("{attempts}/{TOKEN}"))?.is_none() {
        return Err(Error::io("the job's staging is gone"));
    }
    let staged = format!("{attempts}/{}", staged_name(attempt, name));
    let writer = store.create_part(&staged, &format!("{output}/{name}"))?;
    Ok(Box::new(Part { writer, store, staged }))
}

/// The store keeps a part's bytes whole, but S3 cannot read them back before they are published. So
/// their checksum is noted beside them, which tells them from another job's.
struct Part {
    writer: Box<dyn PartWriter>,
    store: Arc<dyn Store>,
    staged: String,
}

impl Write for Part {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

impl PartWriter for Part {
    fn finish(self: Box<Self>) -> Result<()> {
        self.writer.finish()
    }

    fn finish_with(self: Box<Self>, checksum: Checksum) -> Result<()> {
        self.writer.finish()?;
        let record = sum_record(&*self.store, &self.staged, checksum)?;
        self.store.put(&sum_key(&self.staged), record, true).map(drop)
    }
}

fn sum_key(staged: &str) -> String {
    format!("{staged}.sum")
}

/// It holds the staged file's version too, so it fits no later file of that name.
fn sum_record(store: &dyn Store, staged: &str, checksum: Checksum) -> Result<Vec<u8>> {
    let Some(Item::File { size, version }) = store.item(staged)? else {
        return Err(Error::io("the job's staging is gone"));
    };
    postcard::to_stdvec(&(checksum, size, version)).map_err(Error::io)
}
