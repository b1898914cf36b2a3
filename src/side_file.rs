//! The files that a command writes besides its output: reports, pictures, man pages and the like.
//!
//! Such a file replaces only an empty file or an earlier one of its own kind, and never what the job
//! reads or writes. Every flag that names one goes through here.

use std::{
    fmt::Display,
    fs::{self, File, Metadata},
    io::{self, Read, Write},
    os::{
        fd::AsFd,
        unix::fs::{FileTypeExt, MetadataExt},
    },
    path::{self, Path, PathBuf},
};

use bstr::ByteSlice;
use nix::unistd::{AccessFlags, access};
use plimsoll_common::{
    Context, Error, Result,
    pipeline::Pipeline,
    step::{StepSpec, Target},
};
use plimsoll_planner::Job;
use plimsoll_storage::side_files;

/// A file shows its kind within this many bytes.
const HEAD_BYTES: u64 = 16 << 10;

pub struct Kind {
    /// With its article: `a report`.
    pub name: &'static str,
    /// Whether a file that starts with these bytes is of this kind.
    pub recognises: fn(&[u8]) -> bool,
}

pub struct SideFile<'a> {
    flag: &'static str,
    path: &'a Path,
    kind: &'a Kind,
    /// The file's real path, if it lies in one of the job's output folders.
    in_output: Option<PathBuf>,
}

impl<'a> SideFile<'a> {
    /// Fails unless the file can be written, and at no loss.
    pub fn new(flag: &'static str, path: &'a Path, kind: &'a Kind) -> Result<Self> {
        let file = Self { flag, path, kind, in_output: None };
        file.check_path().map_err(|error| file.refusal(error))?;
        Ok(file)
    }

    /// Fails if the file is, or would be, an output or a shipped file of the job.
    pub fn check_apart_from(&self, pipeline: &Pipeline) -> Result<()> {
        match self.place_in(pipeline)? {
            Some(_) => Err(self.refusal("that is inside the output folder; put it beside it")),
            None => Ok(()),
        }
    }

    /// A file about a job, which may lie in its output folder.
    pub fn about_job(
        flag: &'static str,
        path: &'a Path,
        kind: &'a Kind,
        pipeline: &Pipeline,
    ) -> Result<Self> {
        let file = Self::new(flag, path, kind)?;
        Ok(Self { in_output: file.place_in(pipeline)?, ..file })
    }

    pub fn is_in_output(&self) -> bool {
        self.in_output.is_some()
    }

    /// Gives the real path of a file that lies in an output folder.
    fn place_in(&self, pipeline: &Pipeline) -> Result<Option<PathBuf>> {
        let mut in_output = None;
        for (_, step) in pipeline.steps() {
            let shipped = &step.spec.programs.files;
            if shipped.iter().any(|file| self.is(file.path.as_path().metadata())) {
                return Err(self.refusal("that is a shipped file"));
            }
            let place = self.check_output(&step.spec).map_err(|error| self.refusal(error))?;
            in_output = in_output.or(place);
        }
        Ok(in_output)
    }

    pub fn check_not_read_by(&self, job: &Job) -> Result<()> {
        if job.reads(self.path) {
            return Err(self.refusal("that is an input"));
        }
        Ok(())
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        let write = || -> Result<()> {
            // A job may have run for hours since the first look.
            self.check_path()?;
            fs::create_dir_all(self.path.parent().unwrap_or(self.path))?;
            let real = self.in_output.clone().or_else(|| in_finished_output(self.path));
            if let Some(real) = &real
                && let (Some(folder), Some(name)) = (real.parent(), real.file_name())
            {
                side_files::note(folder, name)?;
            }
            let mut file = File::create(self.path)?;
            file.write_all(bytes)?;
            if file.metadata()?.is_file() {
                file.sync_all()?;
            }
            Ok(())
        };
        write().context(|| self.subject())
    }

    fn subject(&self) -> String {
        format!("{} {}", self.flag, self.path.display())
    }

    fn refusal(&self, reason: impl Display) -> Error {
        Error::usage(reason).about(self.subject())
    }

    /// Whether `other` is this file. A terminal or `/dev/null` may well be shared.
    fn is(&self, other: io::Result<Metadata>) -> bool {
        let (Ok(own), Ok(other)) = (self.path.metadata(), other) else { return false };
        (own.dev(), own.ino()) == (other.dev(), other.ino()) && !own.file_type().is_char_device()
    }

    fn check_path(&self) -> Result<()> {
        let text = self.path.as_os_str().as_encoded_bytes();
        if text.contains_str("://") {
            return Err(Error::usage("that is a URL; name a local file"));
        }
        if text.ends_with(b"/") || self.path.is_dir() {
            return Err(Error::usage("that is a folder"));
        }
        let metadata = match self.path.metadata() {
            Ok(metadata) => metadata,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let path = resolve(self.path)?;
                let folder = path.ancestors().find(|folder| folder.exists()).unwrap_or(&path);
                return check_writable(folder).context(|| folder.display());
            }
            Err(error) => return Err(error.into()),
        };
        if metadata.is_file() || metadata.file_type().is_block_device() {
            let mut head = Vec::new();
            File::open(self.path)?.take(HEAD_BYTES).read_to_end(&mut head)?;
            if !head.is_empty() && !(self.kind.recognises)(&head) {
                return Err(Error::usage(format_args!(
                    "that file exists and is not {}; remove it, or choose another name",
                    self.kind.name
                )));
            }
        }
        Ok(check_writable(self.path)?)
    }

    fn check_output(&self, spec: &StepSpec) -> Result<Option<PathBuf>> {
        let is_output = match &spec.output.target {
            Target::Unwritten(_) => false,
            Target::Stdout => {
                let stdout = io::stdout().as_fd().try_clone_to_owned().map(File::from);
                self.is(stdout.and_then(|file| file.metadata()))
            }
            Target::File(location) => {
                let data = location.as_path();
                self.clashes_with(data)
                    || spec.output.indexed && self.clashes_with(&data.with_added_extension("index"))
            }
            Target::Folder { location, .. } => {
                let (Ok(own), Ok(folder)) = (resolve(self.path), resolve(location.as_path()))
                else {
                    return Ok(None);
                };
                if own.starts_with(&folder) && own != folder {
                    if own.parent() != Some(&folder)
                        || own.file_name().is_some_and(side_files::is_reserved)
                    {
                        return Err(Error::usage(
                            "in the output folder, it must lie beside the parts and not be named like one",
                        ));
                    }
                    return Ok(Some(own));
                }
                folder.starts_with(own)
            }
        };
        if is_output { Err(Error::usage("that is the output")) } else { Ok(None) }
    }

    /// Whether the file `other`, which need not exist yet, leaves no room for this one.
    fn clashes_with(&self, other: &Path) -> bool {
        if other.exists() {
            return self.is(other.metadata());
        }
        let (Ok(own), Ok(other)) = (resolve(self.path), resolve(other)) else { return false };
        own.starts_with(&other) || other.starts_with(&own)
    }
}

/// Fails if two flags name one file.
pub fn check_distinct(files: &[(&str, &Option<PathBuf>)]) -> Result<()> {
    let mut seen: Vec<(&str, PathBuf)> = Vec::new();
    for &(flag, path) in files {
        let Some(path) = path.as_deref().and_then(|path| resolve(path).ok()) else { continue };
        let is_device = path.metadata().is_ok_and(|it| it.file_type().is_char_device());
        if let Some((other, _)) = seen.iter().find(|(_, known)| *known == path && !is_device) {
            return Err(Error::usage(format_args!("{other} and {flag} name the same file")));
        }
        seen.push((flag, path));
    }
    Ok(())
}

/// The real path of a file in some job's output folder, where it must not be taken for data either.
fn in_finished_output(path: &Path) -> Option<PathBuf> {
    resolve(path).ok().filter(|real| real.with_file_name("_SUCCESS").exists())
}

fn check_writable(path: &Path) -> io::Result<()> {
    Ok(access(path, AccessFlags::W_OK)?)
}

/// The absolute path without links, of a file that need not exist. A loop of links is an error.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let path = path::absolute(path)?;
    let error = match path.canonicalize() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => error,
        result => return result,
    };
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Err(error) };
    match path.read_link() {
        Ok(link) => resolve(&folder.join(link)),
        Err(_) => Ok(resolve(folder)?.join(name)),
    }
}
