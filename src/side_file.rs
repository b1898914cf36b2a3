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
}

impl<'a> SideFile<'a> {
    /// Fails unless the file can be written, and at no loss.
    pub fn new(flag: &'static str, path: &'a Path, kind: &'a Kind) -> Result<Self> {
        let file = Self { flag, path, kind };
        file.check_path().map_err(|error| file.refusal(error))?;
        Ok(file)
    }

    /// Fails if the file is, or would be, an output or a shipped file of the job.
    pub fn check_apart_from(&self, pipeline: &Pipeline) -> Result<()> {
        for (_, step) in pipeline.steps() {
            let shipped = &step.spec.programs.files;
            if shipped.iter().any(|file| self.is(file.path.as_path().metadata())) {
                return Err(self.refusal("that is a shipped file"));
            }
            self.check_output(&step.spec).map_err(|error| self.refusal(error))?;
        }
        Ok(())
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

    fn check_output(&self, spec: &StepSpec) -> Result<()> {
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
                    return Ok(());
                };
                // The next job would read it as data, and `--overwrite` would refuse the folder.
                if own.starts_with(&folder) && own != folder {
                    return Err(Error::usage("that is inside the output folder; put it beside it"));
                }
                folder.starts_with(own)
            }
        };
        if is_output { Err(Error::usage("that is the output")) } else { Ok(()) }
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
