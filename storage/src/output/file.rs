//! An output of one file, as for `sort -o`. It may be one of the job's inputs.

use std::{
    env,
    fs::{self, File, Metadata},
    io::{self, Read, Seek},
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
    sync::Arc,
};

use nix::unistd::{AccessFlags, access, close};
use plimsoll_common::{Context, Error, ErrorKind, Result, file_list::FileList, location::Location};

use super::{
    FileTail,
    claim::{self, parent},
};
use crate::{Storage, item::Item, local::if_present, remote::Store};

const MAX_LINKS: usize = 40;

/// Dropping it leaves the file as it was, unless that is a device or FIFO.
pub struct FileOutput {
    location: Location,
    file: File,
    route: Route,
    resumed: bool,
    /// Set where the output replaces data, which may go only once the output is on disk.
    replaces_data: bool,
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
    /// From a nameless temporary file, into a device or FIFO.
    Pour {
        target: File,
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
        inputs: &FileList,
        resume: bool,
    ) -> Result<Self> {
        match storage.remote(location)? {
            Some((store, url)) => Self::open_remote(store, url.key, location),
            None => Self::open(storage, location, inputs, resume),
        }
        .context(|| location.0.display())
    }

    fn new(location: &Location, file: File, route: Route, replaces_data: bool) -> Self {
        Self { location: location.clone(), file, route, resumed: false, replaces_data }
    }

    fn open_remote(store: Arc<dyn Store>, key: String, location: &Location) -> Result<Self> {
        let ends_in_slash = location.0.as_encoded_bytes().ends_with(b"/");
        if ends_in_slash || matches!(store.item(&key)?, Some(Item::Folder { .. })) {
            return Err(Error::usage("the output is a folder"));
        }
        Ok(Self::new(location, nameless_file()?, Route::Upload { store, key }, false))
    }

    fn open(
        storage: &Storage,
        location: &Location,
        inputs: &FileList,
        resume: bool,
    ) -> Result<Self> {
        let named = storage.settings().path(&location.0);
        let existing = if_present(fs::metadata(&named))?;
        let replaces_data = existing.as_ref().is_some_and(|old| old.is_file() && old.len() > 0);
        let new = |file, route| Self::new(location, file, route, replaces_data);
        let is_input = storage.is_among(&named, inputs);
        let is_special = existing.as_ref().is_some_and(|old| !old.is_file());
        let target = if is_special { None } else { follow_links(&named)? };
        if target.is_none() && !is_input {
            return Ok(new(File::create(&named)?, Route::Direct));
        }
        if existing.is_some() {
            access(&named, AccessFlags::W_OK).map_err(io::Error::from)?;
        }
        let can_stage = |target: &PathBuf| {
            existing.is_none() || access(parent(target), AccessFlags::W_OK).is_ok()
        };
        let Some(target) = target.filter(can_stage) else {
            return Ok(new(nameless_file()?, Route::Copy { target: named }));
        };
        let staged = claim::hidden_beside(&target);
        let file = stage(&staged, existing.as_ref(), resume)?;
        // A run that was killed while it renewed the file has left this.
        let _ = fs::remove_file(renewal_path(&staged));
        let mut output = new(file, Route::Rename { staged, target });
        output.resumed = output.file.metadata()?.len() > 0;
        Ok(output)
    }

    /// Holds back even what goes to a device or FIFO, until it is published.
    pub fn staged(mut self) -> Result<Self> {
        if let Route::Direct = self.route {
            let target = std::mem::replace(&mut self.file, nameless_file()?);
            self.route = Route::Pour { target };
        }
        Ok(self)
    }

    /// Positioned at its start. A staged file can also be read, and written at any offset.
    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn is_staged(&self) -> bool {
        !matches!(self.route, Route::Direct)
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    /// Whether the staged file has a name, by which other machines and later runs find it.
    pub fn has_staged_name(&self) -> bool {
        matches!(self.route, Route::Rename { .. })
    }

    /// Where others add to the file, which must have `len` bytes.
    pub fn tail(&self, len: u64) -> Result<FileTail> {
        let tail = FileTail::of(self.staged_path()?, self.will_sync());
        let tail = tail.map_err(|error| self.explain(error))?;
        if tail.offset != len || !claim::is_at(&self.file, self.staged_path()?)? {
            return Err(self.explain("the staged file has been changed"));
        }
        Ok(tail)
    }

    /// Drops what follows the first `len` bytes.
    pub fn cut_back(&self, len: u64) -> Result<()> {
        cut_back(&self.file, len).map_err(|error| self.explain(error))
    }

    /// Moves the first `len` bytes to a new file, out of reach of whoever has the old one open.
    pub fn renew(&mut self, len: u64) -> Result<()> {
        let Route::Rename { staged, target } = &self.route else { return self.cut_back(len) };
        let renew = || -> Result<File> {
            let old = File::open(staged)?;
            let copy = renewal_path(staged);
            let mut new = stage(&copy, if_present(fs::metadata(target))?.as_ref(), false)?;
            if io::copy(&mut old.take(len), &mut new)? < len {
                return Err(Error::io("the staged file has been changed"));
            }
            check_close(&new)?;
            fs::rename(copy, staged)?;
            Ok(new)
        };
        let renewed = renew().inspect_err(|_| drop(fs::remove_file(renewal_path(staged))));
        self.file = renewed.map_err(|error| self.explain(error))?;
        Ok(())
    }

    fn staged_path(&self) -> Result<&Path> {
        match &self.route {
            Route::Rename { staged, .. } => Ok(staged),
            _ => Err(self.explain("the output is not staged under a name")),
        }
    }

    fn explain(&self, error: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::Output, error).about(&self.location)
    }

    /// Whether the file holds what an earlier run wrote.
    pub fn resumed(&self) -> bool {
        self.resumed
    }

    /// Whether [`Self::seal`] will wait for the disk.
    pub fn will_sync(&self) -> bool {
        self.replaces_data && self.has_staged_name()
    }

    /// Finds any error that the writes have left. Like GNU `sort` this does not wait for the disk,
    /// unless other data is about to be replaced. Returns the file that will become the output,
    /// where there is one.
    pub fn seal(&self) -> Result<Option<Location>> {
        let synced = if self.will_sync() { self.file.sync_all() } else { Ok(()) };
        synced.and_then(|()| check_close(&self.file)).context(|| self.location.0.display())?;
        match &self.route {
            Route::Rename { staged, .. } => Ok(Some(staged.into())),
            _ => Ok(None),
        }
    }

    /// Gives a sealed output its name.
    pub fn publish(&self) -> Result<()> {
        let published = match &self.route {
            Route::Direct => Ok(()),
            Route::Rename { staged, target } => self.rename(staged, target),
            Route::Copy { target } => self.copy_to(target),
            Route::Pour { target } => {
                (&self.file).rewind()?;
                io::copy(&mut &self.file, &mut &*target)?;
                Ok(check_close(target)?)
            }
            Route::Upload { store, key } => {
                (&self.file).rewind()?;
                store.upload(key, &self.file)
            }
        };
        published.context(|| self.location.0.display())
    }

    /// Leaves the staged file for a run that resumes.
    pub fn keep(mut self) {
        self.route = Route::Direct;
    }

    fn rename(&self, staged: &Path, target: &Path) -> Result<()> {
        let Some(old) = if_present(fs::metadata(target))?.filter(Metadata::is_file) else {
            return Ok(fs::rename(staged, target)?);
        };
        // Only root may give a file away, and only a member may choose its group.
        let _ = fchown(&self.file, Some(old.uid()), Some(old.gid()))
            .or_else(|_| fchown(&self.file, None, Some(old.gid())));
        let new = self.file.metadata()?;
        if (new.uid(), new.gid()) != (old.uid(), old.gid()) {
            return self.copy_to(target);
        }
        self.file.set_permissions(old.permissions())?;
        if old.len() == 0 {
            // ext4 writes a file out before a rename replaces another, even an empty one.
            let _ = fs::remove_file(target);
        } else if !self.replaces_data {
            // The target has appeared since the job began.
            self.file.sync_all()?;
        }
        match fs::rename(staged, target) {
            // The target is a mount point, as a file handed to a container is.
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => self.copy_to(target),
            result => Ok(result?),
        }
    }

    /// Writing over a file is not one step, so the output is first put where it outlasts a failure.
    fn copy_to(&self, target: &Path) -> Result<()> {
        let mut target = File::options().write(true).open(target)?;
        if !self.replaces_data {
            return Ok(self.copy_into(&mut target)?);
        }
        let folder = temporary_folder();
        let mut backup = tempfile::Builder::new()
            .prefix("plimsoll-output-")
            .tempfile_in(&folder)
            .context(|| folder.display())?;
        self.copy_into(backup.as_file_mut()).context(|| folder.display())?;
        claim::sync(&folder)?;
        self.copy_into(&mut target).map_err(|error| {
            backup.disable_cleanup(true);
            let backup = backup.path().display();
            Error::from(error).with_note(format_args!("it is half written; the output is {backup}"))
        })
    }

    /// The target is written over rather than emptied, so that it needs no new space to hold as much.
    fn copy_into(&self, target: &mut File) -> io::Result<()> {
        (&self.file).rewind()?;
        let size = io::copy(&mut &self.file, target)?;
        target.set_len(size)?;
        if self.replaces_data {
            target.sync_all()?;
        }
        check_close(target)
    }
}

/// Drops what follows the first `len` bytes, and has the next write go there.
pub fn cut_back(mut file: &File, len: u64) -> io::Result<()> {
    file.set_len(len)?;
    file.seek(io::SeekFrom::Start(len))?;
    Ok(())
}

/// Gives the error that closing `file` would give. NFS reports a full disk or quota only then.
pub fn check_close(file: &File) -> io::Result<()> {
    Ok(close(file.try_clone()?)?)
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
        let leftover = if_present(fs::symlink_metadata(staged))?;
        if let Some(leftover) = &leftover {
            claim::check_ours(staged, leftover)?;
        }
        let Some(file) = claim::lock(staged, mode).context(|| staged.display())? else { continue };
        let found = file.metadata()?;
        let too_open = existing.is_some() && found.permissions().mode() & 0o077 != 0;
        // Even an empty leftover may be open on a node of an earlier job.
        if found.len() == 0 && leftover.is_none() || found.len() > 0 && resume && !too_open {
            return Ok(file);
        }
        fs::remove_file(staged)?;
    }
}

fn renewal_path(staged: &Path) -> PathBuf {
    staged.with_extension("plimsoll-new")
}

/// `/tmp` is often memory, and `/var/tmp` is not.
fn temporary_folder() -> PathBuf {
    env::var_os("TMPDIR").unwrap_or_else(|| "/var/tmp".into()).into()
}

fn nameless_file() -> Result<File> {
    let folder = temporary_folder();
    tempfile::tempfile_in(&folder).context(|| folder.display())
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
