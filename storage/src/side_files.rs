//! Reports and summaries that lie in an output folder, and are no part of its data.
//!
//! A hidden file in the folder lists their names, each ended by NUL. A job that reads the folder
//! passes over them, and one that replaces it may remove them.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use crate::part::SUCCESS;

const LIST: &str = ".plimsoll-side-files";

/// Whether a file of this name could be taken for one of the output's own.
pub fn is_reserved(name: &OsStr) -> bool {
    name.as_bytes().starts_with(b"part-") || name == SUCCESS || name == LIST
}

/// Call this before the file is written, so that it is never there without being listed.
pub fn note(folder: &Path, name: &OsStr) -> io::Result<()> {
    if names(folder).iter().any(|known| known == name.as_bytes()) {
        return Ok(());
    }
    let mut list = File::options().create(true).append(true).open(folder.join(LIST))?;
    list.write_all(&[name.as_bytes(), b"\0"].concat())?;
    list.sync_all()
}

/// The side files of a local folder and their list, or nothing if there is no list.
pub(crate) fn names(folder: &Path) -> Vec<Vec<u8>> {
    let Ok(list) = fs::read(folder.join(LIST)) else { return Vec::new() };
    let listed = list.split(|&byte| byte == 0).filter(|name| !is_reserved(OsStr::from_bytes(name)));
    listed.chain([LIST.as_bytes()]).map(<[u8]>::to_vec).collect()
}
