//! An output of one file, as for `sort -o`. It may be one of the job's inputs.

use std::{
    env,
    fs::{self, File, Metadata},
    io::{self, Seek},
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
    sync::Arc,
};

use nix::unistd::{AccessFlags, access};
use plimsoll_common::{
    Context, Error, Result,
    location::{InputFile, Location},
};

use super::claim::{self, parent};
use crate::{Storage, list::Node, local::if_present, platform, remote::Store};

const MAX_LINKS: usize = 40;

/// Dropping it leaves the file as it was, unless that is a device or FIFO.
pub struct FileOutput {
    location: Location,
    file: File,
    route: Route,
    resumed: bool,
    /// Set where the data may be the only copy.
    syncs: bool,
}

/// How what is written reaches its name.
enum Route {
    Direct,
    Rename {
        staged: PathBuf,
        target: PathBuf,
    },
    /// From a nameless temporary file, where nothing can be created beside the target.
    Copy {
        target: PathBuf,
    },
    /// From a nameless temporary file.
    Upload {
        store: Arc<dyn Store>,
        key: String,
    },
}

impl FileOutput {
    /// Claims the output against other runs. With `resume`, what an earlier run staged is kept.
    /// A FIFO waits here for its reader.
    pub fn begin(
        storage: &Storage,
        location: &Location,
        inputs: &[InputFile],
        resume: bool,
    ) -> Result<Self> {
        match storage.remote(location)? {
            Some((store, url)) => Self::open_remote(store, url.key, location),
            None => Self::open(storage, location, inputs, resume),
        }
        .context(|| location.0.display())
    }

    fn new(location: &Location, file: File, route: Route, syncs: bool) -> Self {
        Self { location: location.clone(), file, route, resumed: false, syncs }
    }

    fn open_remote(store: Arc<dyn Store>, key: String, location: &Location) -> Result<Self> {
        let ends_in_slash = location.0.as_encoded_bytes().ends_with(b"/");
        if ends_in_slash || matches!(store.node(&key)?, Some(Node::Folder { .. })) {
            return Err(Error::usage("the output is a folder"));
        }
        Ok(Self::new(location, nameless_file()?, Route::Upload { store, key }, false))
    }

    fn open(
        storage: &Storage,
        location: &Location,
        inputs: &[InputFile],
        resume: bool,
    ) -> Result<Self> {
        let new = |file, route, syncs| Self::new(location, file, route, syncs);
        let named = storage.path(&location.0);
        let existing = if_present(fs::metadata(&named))?;
        let is_input = storage.is_among(&named, inputs);
        let is_special = existing.as_ref().is_some_and(|old| !old.is_file());
        let target = if is_special { None } else { follow_links(&named)? };
        if target.is_none() && !is_input {
            return Ok(new(File::create(&named)?, Route::Direct, false));
        }
        if existing.is_some() {
            access(&named, AccessFlags::W_OK).map_err(io::Error::from)?;
        }
        let can_stage = |target: &PathBuf| {
            existing.is_none() || access(parent(target), AccessFlags::W_OK).is_ok()
        };
        let Some(target) = target.filter(can_stage) else {
            return Ok(new(nameless_file()?, Route::Copy { target: named }, is_input));
        };
        let staged = claim::hidden_beside(&target);
        let file = stage(&staged, existing.as_ref(), resume)?;
        let mut output = new(file, Route::Rename { staged, target }, is_input);
        output.resumed = output.file.metadata()?.len() > 0;
        Ok(output)
    }

    /// Positioned at its start. A staged file can also be read, and written at any offset.
    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn is_staged(&self) -> bool {
        !matches!(self.route, Route::Direct)
    }

    /// Whether the file holds what an earlier run wrote.
    pub fn resumed(&self) -> bool {
        self.resumed
    }

    /// Like GNU `sort` this does not wait for the disk, except before it replaces an input.
    pub fn commit(mut self) -> Result<()> {
        self.publish().context(|| self.location.0.display())?;
        self.route = Route::Direct;
        Ok(())
    }

    /// Leaves the staged file for a run that resumes.
    pub fn keep(mut self) {
        self.route = Route::Direct;
    }

    fn publish(&self) -> io::Result<()> {
        let (staged, target) = match &self.route {
            Route::Direct => return Ok(()),
            Route::Copy { target } => return self.copy_to(target),
            Route::Upload { store, key } => {
                (&self.file).rewind()?;
                return Ok(store.upload(key, &self.file)?);
            }
            Route::Rename { staged, target } => (staged, target),
        };
        if self.syncs {
            self.file.sync_all()?;
        }
        let Some(old) = if_present(fs::metadata(target))?.filter(Metadata::is_file) else {
            return fs::rename(staged, target);
        };
        // Only root may give a file away, and only a member may choose its group.
        let _ = fchown(&self.file, Some(old.uid()), Some(old.gid()))
            .or_else(|_| fchown(&self.file, None, Some(old.gid())));
        let new = self.file.metadata()?;
        if (new.uid(), new.gid()) != (old.uid(), old.gid()) {
            self.copy_to(target)?;
            return fs::remove_file(staged);
        }
        self.file.set_permissions(old.permissions())?;
        // ext4 writes a file out before it lets a plain rename replace another, so the two are
        // swapped. That happens under a name of its own, lest a resumed job take up the old file.
        let swapped = swap_name(staged);
        fs::rename(staged, &swapped)?;
        let replaced =
            platform::exchange(&swapped, target).or_else(|_| fs::rename(&swapped, target));
        if_present(fs::remove_file(&swapped))?;
        match replaced {
            // The target is a mount point, as a file handed to a container is.
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => self.copy_to(target),
            result => result,
        }
    }

    fn copy_to(&self, target: &Path) -> io::Result<()> {
        // Written over rather than emptied first, so that it needs no new space to hold as much.
        let mut target = File::options().write(true).open(target)?;
        (&self.file).rewind()?;
        let size = io::copy(&mut &self.file, &mut target)?;
        target.set_len(size)?;
        if self.syncs { target.sync_all() } else { Ok(()) }
    }
}

impl Drop for FileOutput {
    fn drop(&mut self) {
        if let Route::Rename { staged, .. } = &self.route
            && claim::is_at(&self.file, staged).unwrap_or(false)
        {
            // The next run clears what this misses.
            let _ = fs::remove_file(staged);
        }
    }
}

fn stage(staged: &Path, existing: Option<&Metadata>, resume: bool) -> Result<File> {
    let mode = if existing.is_some() { 0o600 } else { 0o666 };
    loop {
        if let Some(leftover) = if_present(fs::symlink_metadata(staged))? {
            claim::check_ours(staged, &leftover)?;
        }
        let Some(file) = claim::lock(staged, mode).context(|| staged.display())? else { continue };
        let found = file.metadata()?;
        let too_open = existing.is_some() && found.permissions().mode() & 0o077 != 0;
        if found.len() == 0 || resume && !too_open {
            if_present(fs::remove_file(swap_name(staged)))?;
            return Ok(file);
        }
        fs::remove_file(staged)?;
    }
}

/// `/tmp` is often memory, and `/var/tmp` is not.
fn nameless_file() -> Result<File> {
    let folder = env::var_os("TMPDIR").unwrap_or_else(|| "/var/tmp".into());
    tempfile::tempfile_in(&folder).context(|| folder.display())
}

fn swap_name(staged: &Path) -> PathBuf {
    staged.with_added_extension("old")
}

/// The name that `path` leads to, which need not exist. `None` where it leads to a descriptor, as
/// `/dev/stdout` does: whoever opened that expects the data in the file that they hold.
fn follow_links(path: &Path) -> Result<Option<PathBuf>> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let folder = fs::canonicalize(parent(&path))?;
        if folder.starts_with("/proc") || folder == Path::new("/dev/fd") {
            return Ok(None);
        }
        match fs::read_link(&path) {
            Ok(link) => path = folder.join(link),
            Err(_) if path.file_name().is_some() => return Ok(Some(path)),
            Err(error) => return Err(error.into()),
        }
    }
    Err(Error::io("too many levels of symbolic links"))
}
