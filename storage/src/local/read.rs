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
use crate::{Storage, list::Node, storage::changed};

pub struct Reader {
    file: File,
    listed: InputFile,
}

impl Reader {
    pub fn open(storage: &Storage, listed: &InputFile) -> Result<Self> {
        let mut file = open(storage, &listed.location)?;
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

pub fn open(storage: &Storage, location: &Location) -> Result<File> {
    let file = if location.is_stdin() { stdin() } else { File::open(storage.path(&location.0)) };
    file.map_err(|error| failed(location, error))
}

/// Standard input that is a whole regular file has a size, so tasks can read it in parallel.
pub fn list_stdin(storage: &Storage) -> Result<InputFile> {
    let location = Location::stdin();
    let mut file = open(storage, &location)?;
    let metadata = file.metadata().context(|| &location)?;
    let at_start = file.stream_position().is_ok_and(|position| position == 0);
    match describe(&metadata, || Ok(file)) {
        Node::File { size, version } if at_start => {
            Ok(InputFile { location, size, version, dataset: None })
        }
        Node::File { .. } => Ok(InputFile { location, size: None, version: 0, dataset: None }),
        Node::Folder { .. } => Err(Error::input("standard input is a folder")),
    }
}

pub fn check_unchanged(storage: &Storage, listed: &InputFile) -> Result<()> {
    compare(listed, metadata(storage, &listed.location))
}

pub fn is_same_file(storage: &Storage, input: &InputFile, other: &Metadata) -> bool {
    let same_inode = |input: Metadata| identity(&input) == identity(other);
    other.is_file()
        && input.size.is_none_or(|size| size == other.len())
        && metadata(storage, &input.location).is_ok_and(same_inode)
}

fn metadata(storage: &Storage, location: &Location) -> io::Result<Metadata> {
    if location.is_stdin() { stdin()?.metadata() } else { fs::metadata(storage.path(&location.0)) }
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
