//! An output folder on a POSIX file system.
//!
//! ```text
//! .NAME.plimsoll/
//!     token                 locked by the planner; holds the token
//!     TOKEN/ATTEMPT-PART    what attempts write
//!     TOKEN/moves           each accepted part's name here and in `ready`, to undo a commit
//!     ready/                the accepted parts and _SUCCESS, renamed to NAME in one step
//!     replaced/             the earlier output, where two names cannot be swapped in one step
//! ```
//!
//! Attempts know only `TOKEN/`, so one that wakes late can reach neither the output nor the staging
//! of a later job.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::{
        ffi::OsStringExt,
        fs::{DirBuilderExt, FileExt, MetadataExt},
    },
    path::{Path, PathBuf},
};

use nix::{
    sys::resource::{Resource, getrlimit},
    unistd::{AccessFlags, access},
};
use plimsoll_common::{
    Context, Error, Result,
    checksum::{Checksum, Checksummer},
    ids::AttemptId,
    location::Location,
    parallel,
};

use super::{
    check_close,
    claim::{self, parent},
    names::{consecutive_names, is_value_folder, split_folder, staged_name},
    stage::{Entry, Stage, Staging, check_replaceable},
};
use crate::{
    PartWriter, Storage,
    local::if_present,
    part::{SUCCESS, random},
    platform, side_files,
};

const TOKEN: &str = "token";
const READY: &str = "ready";
const MOVES: &str = "moves";
const REPLACED: &str = "replaced";
/// Syncs that wait together share one flush of the disk. Each holds a descriptor.
const SYNC_THREADS: usize = 16;
const WRITEBACK_BYTES: usize = 8 << 20;

pub struct Folder {
    output: PathBuf,
    staging: Staging,
    overwrite: bool,
    resumed: bool,
    lock: File,
}

impl Folder {
    pub fn begin(
        storage: &Storage,
        location: &Location,
        overwrite: bool,
        resume: bool,
    ) -> Result<Self> {
        if location.0.is_empty() || location.is_stdin() {
            return Err(Error::usage("the output must be the name of a folder"));
        }
        let named = std::path::absolute(storage.settings().path(&location.0))?;
        let output = if_present(fs::canonicalize(&named))?;
        let output = output.unwrap_or_else(|| named.components().collect());
        check_output(&output, overwrite)?;
        fs::create_dir_all(parent(&output))?;
        let root = claim::hidden_beside(&output);
        let lock = lock(&root)?;
        restore_replaced(&root, &output)?;

        let earlier = read_token(&lock).filter(|&token| resume && attempts(&root, token).is_dir());
        let token = earlier.unwrap_or_else(random);
        let staging = Staging::new(location, Some(root.into()), token);
        let mut folder = Self { output, staging, overwrite, resumed: earlier.is_some(), lock };
        folder.prepare().inspect_err(|_| folder.remove())?;
        Ok(folder)
    }

    fn root(&self) -> &Path {
        root(&self.staging)
    }

    fn attempts(&self) -> PathBuf {
        attempts(self.root(), self.staging.token)
    }

    fn prepare(&self) -> Result<()> {
        if self.resumed {
            self.unseal()?;
        }
        self.clear(Some(&self.attempts()))?;
        if !self.resumed {
            self.lock.write_all_at(&self.staging.token.to_le_bytes(), 0)?;
            fs::create_dir(self.attempts())?;
        }
        // The run that held the lock before may have committed since the first look.
        check_output(&self.output, self.overwrite).map(drop)
    }

    /// Where a commit that did not finish has moved each part: from where, and to where.
    fn moves(&self) -> Result<Vec<(PathBuf, PathBuf)>> {
        let record = if_present(fs::read(self.attempts().join(MOVES)))?.unwrap_or_default();
        // Nothing is moved before the record is whole.
        let names: Vec<(String, String)> = postcard::from_bytes(&record).unwrap_or_default();
        let (attempts, ready) = (self.attempts(), self.root().join(READY));
        Ok(names.into_iter().map(|(from, to)| (attempts.join(from), ready.join(to))).collect())
    }

    /// Takes the parts back from a commit that did not finish.
    fn unseal(&self) -> Result<()> {
        for (staged, sealed) in self.moves()? {
            if !staged.exists() {
                if_present(fs::rename(sealed, staged))?;
            }
        }
        if_present(fs::remove_file(self.attempts().join(MOVES)))?;
        Ok(())
    }

    fn clear(&self, keep: Option<&Path>) -> io::Result<()> {
        restore_replaced(self.root(), &self.output)?;
        for entry in fs::read_dir(self.root())? {
            let entry = entry?;
            if entry.file_type()?.is_dir() && Some(&*entry.path()) != keep {
                fs::remove_dir_all(entry.path())?;
            }
        }
        Ok(())
    }

    fn replace_output(&self, ready: &Path) -> io::Result<()> {
        fs::set_permissions(ready, fs::metadata(&self.output)?.permissions())?;
        platform::exchange(ready, &self.output).or_else(|_| {
            fs::rename(&self.output, self.root().join(REPLACED))?;
            let replaced = fs::rename(ready, &self.output);
            restore_replaced(self.root(), &self.output)?;
            replaced
        })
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
        File::open(part_path(&self.staging, attempt, name)).is_ok_and(|file| {
            file.metadata().is_ok_and(|metadata| metadata.len() == checksum.bytes)
                && Checksummer::verify(&file, checksum).is_some()
        })
    }

    fn sync(&self, parts: &[(AttemptId, String)]) -> Result<()> {
        let root = self.root();
        let moves: HashMap<_, _> = self.moves()?.into_iter().collect();
        let mut paths = Vec::new();
        for (attempt, name) in parts {
            // A commit that failed has moved some. One that is gone is found missing by a resume.
            let staged = part_path(&self.staging, *attempt, name);
            let places = [Some(&staged), moves.get(&staged)];
            paths.extend(places.into_iter().flatten().find(|path| path.exists()).cloned());
        }
        sync_parts(&paths)?;
        let around = [self.attempts(), root.join(TOKEN), root.into(), parent(root).into()];
        around.iter().try_for_each(|path| sync_surrounding(path).context(|| path.display()))
    }

    fn seal(&self, parts: &[(AttemptId, String)]) -> Result<Option<Location>> {
        let ready = self.root().join(READY);
        fs::create_dir(&ready)?;
        let staged = parts.iter().map(|(attempt, name)| staged_name(*attempt, name));
        let moves: Vec<_> = staged.zip(consecutive_names(parts)).collect();
        let attempts = self.attempts();
        fs::write(attempts.join(MOVES), postcard::to_stdvec(&moves).map_err(Error::io)?)?;
        let (mut unsynced, mut folders) = (Vec::new(), HashSet::new());
        for (staged, name) in &moves {
            if let (Some(folder), _) = split_folder(name)
                && folders.insert(folder)
            {
                create_value_folder(&ready.join(folder)).context(|| folder)?;
                unsynced.push(ready.join(folder));
            }
            let path = ready.join(name);
            fs::rename(attempts.join(staged), &path).context(|| name)?;
            if fs::metadata(&path)?.len() > 0 {
                unsynced.push(path);
            }
        }
        File::create_new(ready.join(SUCCESS))?;
        unsynced.push(ready.clone());
        sync_parts(&unsynced)?;
        check_output(&self.output, self.overwrite)?;
        Ok(Some(ready.into()))
    }

    fn publish(&self, _: &[(AttemptId, String)]) -> Result<()> {
        let ready = self.root().join(READY);
        if check_output(&self.output, self.overwrite)? {
            self.replace_output(&ready)?;
        } else {
            fs::rename(&ready, &self.output)?;
        }
        Ok(sync_surrounding(parent(&self.output))?)
    }

    fn remove(&mut self) {
        // An attempt that is still running may create a part while its folder is being emptied.
        let cleared = self.clear(None).or_else(|_| self.clear(None));
        match cleared.and_then(|()| fs::remove_file(self.root().join(TOKEN))) {
            Err(error) => tracing::warn!("cannot remove {}: {error}", self.root().display()),
            // Without its token the folder is the next run's, which may be there already.
            Ok(()) => drop(fs::remove_dir(self.root())),
        }
    }
}

fn lock(root: &Path) -> Result<File> {
    loop {
        match DirBuilder::new().mode(0o700).create(root) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error)?,
            _ => {}
        }
        let Some(metadata) = if_present(fs::symlink_metadata(root))? else { continue };
        claim::check_ours(root, &metadata)?;
        // An interrupted `sort -o` of the same name leaves a file.
        if !metadata.is_dir() {
            if let Some(_stale) = claim::lock(root, 0o600)? {
                fs::remove_file(root)?;
            }
            continue;
        }
        match claim::lock(&root.join(TOKEN), 0o600) {
            Ok(Some(file)) => return Ok(file),
            Err(error) if root.exists() => return Err(error),
            _ => {}
        }
    }
}

/// Whether the output exists. It is an error if it does and may not be replaced.
fn check_output(output: &Path, overwrite: bool) -> Result<bool> {
    let Some(metadata) = if_present(fs::symlink_metadata(output))? else { return Ok(false) };
    if !metadata.is_dir() {
        return Err(Error::usage("the output already exists, and is not a folder"));
    }
    if metadata.dev() != fs::metadata(parent(output))?.dev() {
        return Err(Error::usage("the output is a mount point; name a folder inside it"));
    }
    let (mut entries, side_files) = (entries(output)?, side_files::names(output));
    entries.retain(|(name, is_file)| !(*is_file && side_files.contains(name)));
    // A failed job leaves its report, and that is no output.
    if side_files.is_empty() || !entries.is_empty() {
        check_replaceable(&entries, overwrite)?;
    }
    Ok(true)
}

fn entries(output: &Path) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(output)? {
        let entry = entry?;
        let (name, kind) = (entry.file_name().into_vec(), entry.file_type()?);
        if !(kind.is_dir() && is_value_folder(&name)) {
            entries.push((name, kind.is_file()));
            continue;
        }
        for child in fs::read_dir(entry.path())? {
            let child = child?;
            let path = [&name[..], b"/", &child.file_name().into_vec()].concat();
            entries.push((path, child.file_type()?.is_file()));
        }
    }
    Ok(entries)
}

/// Where a file system ignores case, two values can have one folder, and would share their files.
fn create_value_folder(path: &Path) -> Result<()> {
    match fs::create_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            Err(Error::input("this file system takes another value's folder for this one"))
        }
        result => Ok(result?),
    }
}

/// Undoes a replacement that stopped between its two renames.
fn restore_replaced(root: &Path, output: &Path) -> io::Result<()> {
    let replaced = root.join(REPLACED);
    if replaced.exists() && root.join(READY).exists() && !output.exists() {
        fs::rename(replaced, output)?;
    }
    Ok(())
}

/// A part whose sync fails is removed: the system may have dropped its bytes, and would not say so
/// a second time.
fn sync_parts(paths: &[PathBuf]) -> Result<()> {
    // Each thread holds a file open.
    let open_files =
        getrlimit(Resource::RLIMIT_NOFILE).map_or(usize::MAX, |(soft, _)| soft as usize);
    parallel::try_each(paths, SYNC_THREADS.min(open_files / 8), |path| {
        let synced = claim::sync(path);
        if synced.is_err() {
            let _ = fs::remove_file(path);
        }
        synced.context(|| path.display())
    })
}

fn sync_surrounding(path: &Path) -> io::Result<()> {
    match claim::sync(path) {
        // A drop box can be written but not opened.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        result => result,
    }
}

fn read_token(file: &File) -> Option<u64> {
    let mut token = [0; 8];
    file.read_exact_at(&mut token, 0).ok()?;
    Some(u64::from_le_bytes(token))
}

fn root(staging: &Staging) -> &Path {
    Path::new(staging.folder.as_deref().unwrap_or_default())
}

fn attempts(root: &Path, token: u64) -> PathBuf {
    root.join(format!("{token:016x}"))
}

fn part_path(staging: &Staging, attempt: AttemptId, name: &str) -> PathBuf {
    attempts(root(staging), staging.token).join(staged_name(attempt, name))
}

/// The token names the folder of attempts, so only the planner's own staging has one to write in.
pub fn sees(staging: &Staging) -> bool {
    let folder = attempts(root(staging), staging.token);
    access(&folder, AccessFlags::W_OK | AccessFlags::X_OK).is_ok()
}

pub struct Part {
    file: File,
    /// `None` once finished.
    path: Option<PathBuf>,
    /// As the user will know it.
    label: String,
    unflushed_bytes: usize,
    /// The planner's sync does not reach another machine's page cache.
    syncs: bool,
}

impl Part {
    pub fn create(staging: &Staging, attempt: AttemptId, name: &str) -> Result<Self> {
        let path = part_path(staging, attempt, name);
        let label = staging.output.as_path().join(name).display().to_string();
        let file = File::create(&path).context(|| &label)?;
        let syncs = !staging.is_planned_here();
        Ok(Self { file, path: Some(path), label, unflushed_bytes: 0, syncs })
    }
}

impl Write for Part {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_all(bytes).context(|| &self.label)?;
        self.unflushed_bytes += bytes.len();
        if self.unflushed_bytes >= WRITEBACK_BYTES {
            self.unflushed_bytes = 0;
            platform::start_writeback(&self.file);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl PartWriter for Part {
    fn finish(mut self: Box<Self>) -> Result<()> {
        if self.syncs {
            self.file.sync_all().context(|| &self.label)?;
        } else if self.unflushed_bytes > 0 {
            platform::start_writeback(&self.file);
        }
        check_close(&self.file).context(|| &self.label)?;
        self.path = None;
        Ok(())
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        if let Some(path) = &self.path {
            // What this misses goes with the staging.
            let _ = fs::remove_file(path);
        }
    }
}
