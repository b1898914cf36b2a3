//! The folder in which users' programs run, and the files that are shipped to it.

mod inventory;

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::{Component, Path, PathBuf},
};

use parking_lot::Mutex;
use plimsoll_common::{Context, Error, Result, ids::StepId};
use plimsoll_format::input::range_bytes;
use plimsoll_memory::ScratchFolder;
use plimsoll_wire::session::{
    Content, Fetch, Host, OpenJob, Shipment, StepSetup, copy_with_digest,
};

use self::inventory::Inventory;
use crate::server::ServerState;

const SHOWN_LEFTOVERS: usize = 20;

/// Where a job's programs run.
pub(super) enum ProgramFolder {
    Users(PathBuf),
    /// A folder that is removed with the job, and what was shipped to it.
    Jobs {
        path: PathBuf,
        step: StepId,
        shipments: Vec<Shipment>,
        is_remote: bool,
        shipped: Mutex<Inventory>,
    },
}

impl ProgramFolder {
    /// The user's own folder where that will do, or else one of the job's that holds its files.
    pub fn prepare(
        node: &ServerState,
        (open, step): (&OpenJob, StepId),
        own: &ScratchFolder,
        host: &dyn Host,
        is_remote: bool,
    ) -> Result<Self> {
        let users = Path::new(&open.storage.folder);
        let sees_users = || users.metadata().is_ok_and(|folder| folder.ino() == open.folder_inode);
        let StepSetup { runs_programs, shipments, .. } = &open.steps[step.index()];
        if !runs_programs || shipments.is_empty() && sees_users() {
            return Ok(Self::Users(users.into()));
        }
        let path = receive_shipments(node, (step, shipments), own, host, is_remote)?;
        let shipped = Mutex::new(Inventory::of(&path));
        Ok(Self::Jobs { path, step, shipments: shipments.clone(), is_remote, shipped })
    }

    /// Ships the job's files again if someone has removed the scratch folder.
    pub fn restore(&self, node: &ServerState, own: &ScratchFolder, host: &dyn Host) -> Result<()> {
        let Self::Jobs { path, step, shipments, is_remote, shipped } = self else { return Ok(()) };
        let mut shipped = shipped.lock();
        if path.exists() {
            return Ok(());
        }
        if let Err(error) = receive_shipments(node, (*step, shipments), own, host, *is_remote) {
            let _ = fs::remove_dir_all(path);
            return Err(error);
        }
        *shipped = Inventory::of(path);
        Ok(())
    }

    pub fn path(&self) -> &Path {
        let (Self::Users(path) | Self::Jobs { path, .. }) = self;
        path
    }

    /// Names what programs wrote to a folder that is about to be removed.
    pub fn warning_of_leftovers(&self) -> Option<String> {
        let Self::Jobs { path, shipped, .. } = self else { return None };
        let written = Inventory::of(path).written_since(&shipped.lock());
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

/// Makes a folder that holds the job's files.
fn receive_shipments(
    node: &ServerState,
    (step, shipments): (StepId, &[Shipment]),
    own: &ScratchFolder,
    host: &dyn Host,
    is_remote: bool,
) -> Result<PathBuf> {
    let folder = own.create()?.join(format!("work-{step}"));
    fs::create_dir(&folder).context(|| folder.display())?;
    let mut links = Vec::new();
    for (number, shipment) in shipments.iter().enumerate() {
        let path = inside(&folder, Path::new(&shipment.name))?;
        match shipment.content {
            Content::File { len, executable, digest } => {
                let fetch = |to: &Path| {
                    let bytes = range_bytes(host.open(&Fetch::Shipment { step, number })?, 0..len);
                    if copy_with_digest(bytes, File::create(to)?)? != digest {
                        return Err(Error::input("the file changed while it was being shipped"));
                    }
                    Ok(())
                };
                let fetched = if is_remote {
                    through_cache(node, digest, &path, fetch)
                } else {
                    fetch(&path)
                };
                fetched.context(|| &shipment.source)?;
                let mode = Permissions::from_mode(if executable { 0o700 } else { 0o600 });
                fs::set_permissions(&path, mode).context(|| path.display())?;
            }
            Content::Folder => fs::create_dir_all(&path).context(|| path.display())?,
            Content::Link { ref target } => links.push((target, path)),
        }
    }
    // Links come last, so that nothing is written through one.
    for (target, path) in links {
        symlink(target, &path).context(|| path.display())?;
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
    node: &ServerState,
    digest: [u8; 32],
    path: &Path,
    fetch: impl Fn(&Path) -> Result<()>,
) -> Result<()> {
    let name: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
    let cache = ScratchFolder::new(&node.tmpdir, &format!("file-{name}"));
    let cached = cache.create()?.join("content");
    let copied = File::open(&cached).and_then(|file| copy_with_digest(file, File::create(path)?));
    if copied.ok() != Some(digest) {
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
