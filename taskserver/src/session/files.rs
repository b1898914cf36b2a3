//! The folder in which users' programs run, and the files that are shipped to it.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::{self, File, Permissions},
    io::{self, Read, Write},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Component, Path, PathBuf},
    time::SystemTime,
};

use plimsoll_common::{Context, Error, Result, job::ShippedFile, location::Location};
use plimsoll_engine::input::range_bytes;
use ring::digest::{self, SHA256};
use serde::{Deserialize, Serialize};

use super::{Fetch, Host, OpenJob};
use crate::{server::Node, store::ScratchFolder};

const SHOWN_LEFTOVERS: usize = 20;
/// Python makes this beside every module that it imports, and nobody misses it.
const PYTHON_CACHE: &str = "__pycache__";

/// One regular file of a job's `--file`s.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shipment {
    /// Where the planner reads it.
    pub source: Location,
    /// Its path inside the programs' folder.
    pub name: OsString,
    pub len: u64,
    pub executable: bool,
    pub digest: [u8; 32],
}

/// Describes the files, and all that is in those that are folders.
pub fn list_shipments(files: &[ShippedFile]) -> Result<Vec<Shipment>> {
    let mut shipments = Vec::new();
    for file in files {
        list(file.path.as_path(), Path::new(&file.name), &mut shipments)?;
    }
    Ok(shipments)
}

fn list(path: &Path, name: &Path, shipments: &mut Vec<Shipment>) -> Result<()> {
    let unreadable = |error: io::Error| Error::usage(error).about(path.display());
    let metadata = fs::metadata(path).map_err(unreadable)?;
    if metadata.is_dir() {
        let entries = fs::read_dir(path).map_err(unreadable)?.map(|entry| Ok(entry?.file_name()));
        let mut entries = entries.collect::<io::Result<Vec<_>>>().map_err(unreadable)?;
        entries.sort();
        return entries
            .iter()
            .try_for_each(|entry| list(&path.join(entry), &name.join(entry), shipments));
    }
    if !metadata.is_file() || shipments.iter().any(|other| other.name == name) {
        let reason =
            if metadata.is_file() { "two files have this name" } else { "not a regular file" };
        return Err(Error::usage(format_args!("cannot ship {}: {reason}", path.display())));
    }
    let digest = File::open(path).and_then(|file| copy(file, io::sink())).map_err(unreadable)?;
    let (len, executable) = (metadata.len(), metadata.mode() & 0o111 != 0);
    shipments.push(Shipment { source: path.into(), name: name.into(), len, executable, digest });
    Ok(())
}

/// Returns the digest of what was copied.
fn copy(mut from: impl Read, mut to: impl Write) -> io::Result<[u8; 32]> {
    let (mut digest, mut buffer) = (digest::Context::new(&SHA256), vec![0; 256 << 10]);
    while let count @ 1.. = from.read(&mut buffer)? {
        digest.update(&buffer[..count]);
        to.write_all(&buffer[..count])?;
    }
    Ok(digest.finish().as_ref().try_into().expect("SHA-256 has 32 bytes"))
}

/// Where a job's programs run.
pub(super) enum ProgramFolder {
    Users(PathBuf),
    /// A folder that is removed with the job, and what was shipped to it.
    Jobs {
        path: PathBuf,
        shipped: Inventory,
    },
}

impl ProgramFolder {
    /// The user's own folder where that will do, or else one of the job's that holds its files.
    pub fn prepare(
        node: &Node,
        open: &OpenJob,
        own: &ScratchFolder,
        host: &dyn Host,
        is_remote: bool,
    ) -> Result<Self> {
        let users = Path::new(&open.storage.folder);
        let sees_users = || users.metadata().is_ok_and(|folder| folder.ino() == open.folder_inode);
        let spec = &open.job.spec;
        if !spec.runs_programs() || spec.programs.files.is_empty() && sees_users() {
            return Ok(Self::Users(users.into()));
        }
        let path = receive_shipments(node, open, own, host, is_remote)?;
        Ok(Self::Jobs { shipped: Inventory::of(&path), path })
    }

    pub fn path(&self) -> &Path {
        let (Self::Users(path) | Self::Jobs { path, .. }) = self;
        path
    }

    /// Names what programs wrote to a folder that is about to be removed.
    pub fn warning_of_leftovers(&self) -> Option<String> {
        let Self::Jobs { path, shipped } = self else { return None };
        let written = Inventory::of(path).written_since(shipped);
        if written.is_empty() {
            return None;
        }
        let shown = written.iter().take(SHOWN_LEFTOVERS).map(|name| name.display().to_string());
        let mut names = shown.collect::<Vec<_>>().join(", ");
        if written.len() > SHOWN_LEFTOVERS {
            names += &format!(" and {} more", written.len() - SHOWN_LEFTOVERS);
        }
        Some(format!(
            "programs wrote files in the job's folder, which is now removed: {names}. \
             To keep a file, write it to an absolute path"
        ))
    }
}

/// The size and the time of last change of every file under a folder, by its path inside it.
#[derive(Default)]
pub(super) struct Inventory(BTreeMap<PathBuf, (u64, Option<SystemTime>)>);

impl Inventory {
    fn of(root: &Path) -> Self {
        let mut inventory = Self::default();
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(root.join(&folder)).into_iter().flatten().flatten() {
                let Ok(metadata) = entry.metadata() else { continue };
                let name = folder.join(entry.file_name());
                if !metadata.is_dir() {
                    inventory.0.insert(name, (metadata.len(), metadata.modified().ok()));
                } else if entry.file_name() != PYTHON_CACHE {
                    folders.push(name);
                }
            }
        }
        inventory
    }

    fn written_since(self, earlier: &Self) -> Vec<PathBuf> {
        let written = self.0.into_iter().filter(|(name, state)| earlier.0.get(name) != Some(state));
        written.map(|(name, _)| name).collect()
    }
}

/// Makes a folder that holds the job's files.
fn receive_shipments(
    node: &Node,
    open: &OpenJob,
    own: &ScratchFolder,
    host: &dyn Host,
    is_remote: bool,
) -> Result<PathBuf> {
    let folder = own.create()?.join("work");
    fs::create_dir(&folder).context(|| folder.display())?;
    for (number, shipment) in open.shipments.iter().enumerate() {
        let fetch = |to: &Path| {
            let bytes = range_bytes(host.open(&Fetch::Shipment(number))?, 0..shipment.len);
            let changed = || Error::input("the file changed while it was being shipped");
            (copy(bytes, File::create(to)?)? == shipment.digest).then_some(()).ok_or_else(changed)
        };
        let place = || {
            let path = inside(&folder, Path::new(&shipment.name))?;
            if is_remote {
                through_cache(node, shipment, &path, fetch)?
            } else {
                fetch(&path)?
            }
            let mode = if shipment.executable { 0o700 } else { 0o600 };
            Ok::<_, Error>(fs::set_permissions(&path, Permissions::from_mode(mode))?)
        };
        place().context(|| &shipment.source)?;
    }
    Ok(folder)
}

/// The name comes from the wire, and must not lead out of the folder.
fn inside(folder: &Path, name: &Path) -> Result<PathBuf> {
    let mut parts = name.components().peekable();
    if parts.peek().is_none() || !parts.all(|part| matches!(part, Component::Normal(_))) {
        return Err(Error::usage(format_args!("{name:?} is not a name inside the job's folder")));
    }
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap_or(folder))?;
    Ok(path)
}

/// Programs get a copy, so nothing that they do to it reaches the next job.
fn through_cache(
    node: &Node,
    shipment: &Shipment,
    path: &Path,
    fetch: impl Fn(&Path) -> Result<()>,
) -> Result<()> {
    let name: String = shipment.digest.iter().map(|byte| format!("{byte:02x}")).collect();
    let cache = ScratchFolder::new(&node.tmpdir, &format!("file-{name}"));
    let cached = cache.create()?.join("content");
    let copied = File::open(&cached).and_then(|file| copy(file, File::create(path)?));
    if copied.ok() != Some(shipment.digest) {
        fetch(path)?;
        fs::copy(path, &cached)?;
    }
    cache.keep()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_the_folder() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["", ".", "..", "../a", "/a", "a/../../b"] {
            assert!(inside(folder.path(), Path::new(name)).is_err(), "{name}");
        }
        assert_eq!(inside(folder.path(), Path::new("a/b")).unwrap(), folder.path().join("a/b"));
    }
}
