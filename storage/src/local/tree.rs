//! Lists local folders. Symbolic links are followed.

use std::{
    ffi::OsStr,
    fs::{self, DirEntry, File, Metadata},
    io,
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::{FileExt, MetadataExt},
    },
    path::PathBuf,
};

use bstr::ByteSlice;
use plimsoll_common::{Error, Result, parallel};

use super::{identity, if_present, version};
use crate::{
    StorageSettings,
    item::{Item, Visit, join},
};

const ENTRIES_PER_THREAD: usize = 2048;
const MAX_THREADS: usize = 8;
/// Files of `/proc` claim no bytes and those of `/sys` one page, which is at most this.
const MAX_CLAIMED_BYTES: u64 = 64 << 10;

pub struct Files<'a>(pub &'a StorageSettings);

impl Files<'_> {
    fn path(&self, path: &[u8]) -> PathBuf {
        self.0.path(OsStr::from_bytes(if path.is_empty() { b"." } else { path }))
    }

    pub fn item(&self, name: &[u8]) -> Result<Option<Item>> {
        let path = self.path(name);
        let metadata = if_present(fs::metadata(&path)).map_err(|error| unreadable(name, error))?;
        Ok(metadata.map(|metadata| describe(&metadata, || File::open(path))))
    }

    pub fn each_child(
        &self,
        folder: &[u8],
        wanted: &dyn Fn(&[u8]) -> bool,
        visit: &mut Visit,
    ) -> Result<()> {
        let failed = |error| unreadable(folder, error);
        let mut entries = Vec::new();
        for entry in
            if_present(fs::read_dir(self.path(folder))).map_err(failed)?.into_iter().flatten()
        {
            let entry = entry.map_err(failed)?;
            if wanted(entry.file_name().as_bytes()) {
                entries.push(entry);
            }
            if entries.len() == ENTRIES_PER_THREAD * MAX_THREADS {
                visit_entries(folder, &entries, visit)?;
                entries.clear();
            }
        }
        visit_entries(folder, &entries, visit)
    }
}

fn visit_entries(folder: &[u8], entries: &[DirEntry], visit: &mut Visit) -> Result<()> {
    let items = parallel::map(entries, entries.len().div_ceil(ENTRIES_PER_THREAD), follow);
    for (entry, item) in entries.iter().zip(items) {
        let name = entry.file_name().into_vec();
        let item = item.map_err(|error| unreadable(&join(folder, &name), error))?;
        visit(name, item);
    }
    Ok(())
}

fn follow(entry: &DirEntry) -> io::Result<Item> {
    let metadata = match entry.metadata()? {
        link if link.is_symlink() => fs::metadata(entry.path())?,
        metadata => metadata,
    };
    Ok(describe(&metadata, || File::open(entry.path())))
}

pub fn describe(metadata: &Metadata, open: impl FnOnce() -> io::Result<File>) -> Item {
    if metadata.is_dir() {
        return Item::Folder { identity: identity(metadata) };
    }
    let size = metadata.len();
    let may_misstate_size = metadata.blocks() == 0 && size <= MAX_CLAIMED_BYTES;
    let ends_at_size = |file: File| {
        file.read_at(&mut [0; 2], size.saturating_sub(1)).is_ok_and(|n| n as u64 == size.min(1))
    };
    if metadata.is_file() && (!may_misstate_size || open().is_ok_and(ends_at_size)) {
        Item::File { size: Some(size), version: version(metadata) }
    } else {
        Item::File { size: None, version: 0 }
    }
}

fn unreadable(path: &[u8], error: io::Error) -> Error {
    Error::input(error).about(path.as_bstr())
}
