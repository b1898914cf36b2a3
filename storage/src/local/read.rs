//! Reads local files, and notices when one is no longer what was listed.

use std::{
    fs::{self, File, Metadata},
    io::{self, Seek, SeekFrom},
    os::fd::AsFd,
};

use plimsoll_common::{
    Context, Error, Result,
    io::ReadAt,
    location::{InputFile, Location},
};

use super::{identity, tree::describe, version};
use crate::{
    StorageSettings,
    item::{Item, changed},
};

pub struct Reader {
    file: File,
    listed: InputFile,
}

impl Reader {
    pub fn open(settings: &StorageSettings, listed: &InputFile) -> Result<Self> {
        let mut file = open(settings, &listed.location)?;
        if listed.location.is_stdin() {
            // Whatever shares this standard input must find it used up, as after any other filter.
            compare(listed, file.metadata())?;
            file.seek(SeekFrom::End(0)).context(|| &listed.location)?;
        }
        Ok(Self { file, listed: listed.clone() })
    }
}

impl ReadAt for Reader {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let rest = self.listed.size.unwrap_or(0).saturating_sub(offset);
        let wanted = rest.min(buffer.len() as u64) as usize;
        let location = &self.listed.location;
        let count = self.file.read_at(&mut buffer[..wanted], offset).context(|| location)?;
        // Looking after the read, and only then, catches a change before it and one during it.
        compare(&self.listed, self.file.metadata())?;
        if count < wanted { Err(changed(location)) } else { Ok(count) }
    }
}

pub fn open(settings: &StorageSettings, location: &Location) -> Result<File> {
    let file = if location.is_stdin() { stdin() } else { File::open(settings.path(&location.0)) };
    file.map_err(|error| failed(location, error))
}

/// Standard input that is a whole regular file has a size, so tasks can read it in parallel.
pub fn list_stdin(settings: &StorageSettings) -> Result<InputFile> {
    let location = Location::stdin();
    let mut file = open(settings, &location)?;
    let metadata = file.metadata().context(|| &location)?;
    let at_start = file.stream_position().is_ok_and(|position| position == 0);
    match describe(&metadata, || Ok(file)) {
        Item::File { size, version } if at_start => {
            Ok(InputFile { location, size, version, dataset: None })
        }
        Item::File { .. } => Ok(InputFile { location, size: None, version: 0, dataset: None }),
        Item::Folder { .. } => Err(Error::input("standard input is a folder")),
    }
}

pub fn check_unchanged(settings: &StorageSettings, listed: &InputFile) -> Result<()> {
    compare(listed, metadata(settings, &listed.location))
}

pub fn is_same_file(settings: &StorageSettings, input: &InputFile, other: &Metadata) -> bool {
    let same_inode = |input: Metadata| identity(&input) == identity(other);
    other.is_file()
        && input.size.is_none_or(|size| size == other.len())
        && metadata(settings, &input.location).is_ok_and(same_inode)
}

fn metadata(settings: &StorageSettings, location: &Location) -> io::Result<Metadata> {
    if location.is_stdin() { stdin()?.metadata() } else { fs::metadata(settings.path(&location.0)) }
}

fn stdin() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

fn compare(listed: &InputFile, now: io::Result<Metadata>) -> Result<()> {
    let now = now.map_err(|error| failed(&listed.location, error))?;
    let same = Some(now.len()) == listed.size && version(&now) == listed.version;
    if same { Ok(()) } else { Err(changed(&listed.location)) }
}

fn failed(location: &Location, error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => Error::input(error),
        _ => Error::io(error),
    }
    .about(location)
}
