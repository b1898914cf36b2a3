//! What an interrupted job resumes from.
//!
//! The journal is a snapshot of the task graph, written whole and put in place by a rename, so it
//! is never half of one state and half of another. The snapshot before it stays as a fallback.
//!
//! ```text
//! "plimsoll journal", format version (u32), XXH3 of the rest (u64), the snapshot (postcard)
//! ```

use std::{
    fs::{self, File},
    io::Write,
    path::Path,
};

use plimsoll_common::{
    Context, Error, Result,
    ids::JobId,
    job::{JobSpec, ProgramSettings, Target},
    location::InputFile,
};
use plimsoll_taskserver::{session::Shipment, store::ScratchFolder};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::graph::Graph;

const MAGIC: &[u8] = b"plimsoll journal";
/// Covers the snapshot and the runs that it names.
const FORMAT_VERSION: u32 = 2;
const NAMES: [&str; 2] = ["journal", "journal.previous"];

/// All that must be the same for finished work to be used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    command: u128,
    inputs: u128,
    shipments: u128,
}

impl Identity {
    pub fn of(spec: &JobSpec, files: &[InputFile], shipments: &[Shipment]) -> Self {
        // These may well be changed because of the interruption, and change no result.
        let mut spec = spec.clone();
        let ProgramSettings { memory_bytes, timeout, idle_timeout, attempts, backups, .. } =
            &mut spec.programs;
        (*memory_bytes, *timeout, *idle_timeout, *attempts, *backups) =
            (None, None, None, 1, false);
        (spec.tuning.sort_bytes, spec.tuning.maps_per_node) = (None, None);
        if let Target::Folder { overwrite, .. } = &mut spec.output.target {
            *overwrite = false;
        }
        Self { command: hash(&spec), inputs: hash(&files), shipments: hash(&shipments) }
    }

    pub fn change_since(&self, earlier: &Self) -> Option<&'static str> {
        let changes = [
            (self.command != earlier.command, "the command has changed"),
            (self.inputs != earlier.inputs, "an input has changed"),
            (self.shipments != earlier.shipments, "a shipped file has changed"),
        ];
        changes.into_iter().find_map(|(changed, what)| changed.then_some(what))
    }
}

/// How much of a stream output is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Emitted {
    pub parts: u32,
    pub bytes: u64,
    /// Of those bytes. It is taken only for the journal.
    pub hash: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Snapshot<G = Graph> {
    pub job: JobId,
    pub identity: Identity,
    pub emitted: Emitted,
    pub graph: G,
}

impl Snapshot<&Graph> {
    pub fn encode(&self) -> Vec<u8> {
        let body = postcard::to_stdvec(self).expect("a snapshot has only known lengths");
        [MAGIC, &FORMAT_VERSION.to_le_bytes(), &xxh3_64(&body).to_le_bytes(), &body].concat()
    }
}

fn decode(bytes: &[u8]) -> Result<Snapshot> {
    let damaged = || Error::io("its journal is damaged");
    let (version, rest) =
        bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk).ok_or_else(damaged)?;
    let version = u32::from_le_bytes(*version);
    if version != FORMAT_VERSION {
        return Err(Error::io(format_args!(
            "its journal has format {version}, not {FORMAT_VERSION}"
        )));
    }
    let intact =
        rest.split_first_chunk().filter(|(sum, body)| u64::from_le_bytes(**sum) == xxh3_64(body));
    postcard::from_bytes(intact.ok_or_else(damaged)?.1).map_err(|_| damaged())
}

pub struct Journal {
    folder: ScratchFolder,
    /// Locked by the one process that reads and writes the journal.
    owner: Option<File>,
}

impl Journal {
    /// A job is known by its output. One that writes to standard output is known by its command.
    pub fn new(root: &Path, spec: &JobSpec, current_folder: &Path) -> Self {
        let key = match &spec.output.target {
            Target::Folder { location, .. } | Target::File(location) => {
                let path = current_folder.join(location.as_path());
                hash(&path.components().collect::<std::path::PathBuf>().as_os_str())
            }
            Target::Stdout => {
                hash(&(current_folder.as_os_str(), Identity::of(spec, &[], &[]).command))
            }
        };
        Self { folder: ScratchFolder::new(root, &format!("journal-{key:032x}")), owner: None }
    }

    /// `None` if there is no journal, or it is that of a job that is still running.
    pub fn load(&mut self) -> Option<Result<Snapshot>> {
        self.folder.path().exists().then(|| self.own().ok())??;
        let read = |name| fs::read(self.folder.path().join(name)).ok().map(|bytes| decode(&bytes));
        NAMES.into_iter().filter_map(read).reduce(Result::or)
    }

    pub fn write(&mut self, snapshot: &[u8]) -> Result<()> {
        self.own()?;
        let folder = self.folder.path();
        let [current, previous] = NAMES.map(|name| folder.join(name));
        let new = folder.join("journal.new");
        let put_in_place = || {
            let mut file = File::create(&new)?;
            file.write_all(snapshot)?;
            file.sync_data()?;
            if current.exists() {
                fs::rename(&current, previous)?;
            }
            fs::rename(&new, &current)
        };
        put_in_place().context(|| current.display())?;
        self.folder.keep()
    }

    /// Removes the journal, if it is this process's.
    pub fn clear(&mut self) {
        if self.owner.take().is_some() {
            self.folder.discard();
        }
    }

    fn own(&mut self) -> Result<()> {
        if self.owner.is_none() {
            let path = self.folder.create()?.join("owner");
            let owner = File::create(&path).context(|| path.display())?;
            if let Err(fs::TryLockError::WouldBlock) = owner.try_lock() {
                return Err(Error::io("the same job is running in another process"));
            }
            self.owner = Some(owner);
        }
        Ok(())
    }
}

fn hash(value: &impl Serialize) -> u128 {
    xxh3_128(&postcard::to_stdvec(value).expect("specs have only known lengths"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scheduler::tests::shape;

    #[test]
    fn every_torn_or_flipped_journal_is_refused() {
        let mut graph = Graph::new(shape());
        graph.add_map(0, 100);
        let identity = Identity { command: 1, inputs: 2, shipments: 3 };
        let bytes =
            Snapshot { job: JobId(7), identity, emitted: Emitted::default(), graph: &graph }
                .encode();
        assert_eq!(decode(&bytes).unwrap().graph.maps().len(), 1);
        assert_eq!(
            xxh3_64(&bytes),
            802_410_261_546_265_422,
            "a new layout needs a new version, and a migration"
        );
        for at in 0..bytes.len() {
            assert!(decode(&bytes[..at]).is_err());
            let mut flipped = bytes.clone();
            flipped[at] ^= 1 << (at % 8);
            assert!(decode(&flipped).is_err());
        }
    }
}
