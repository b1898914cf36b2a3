//! Files and folders, as every file system describes them.

use plimsoll_common::{Error, location::Location};

/// What stands at a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Item {
    /// Two paths to one folder give the same identity.
    Folder {
        identity: u128,
    },
    File {
        size: Option<u64>,
        version: u64,
    },
}

pub(crate) fn join(folder: &[u8], name: &[u8]) -> Vec<u8> {
    let slash: &[u8] = if folder.is_empty() || folder.ends_with(b"/") { b"" } else { b"/" };
    [folder, slash, name].concat()
}

pub(crate) fn changed(location: &Location) -> Error {
    Error::input(format_args!("{location} changed while the job was running"))
        .with_subject(location)
}

/// Takes the name of one entry of a folder, and what stands there.
pub(crate) type Visit<'a> = dyn FnMut(Vec<u8>, Item) + 'a;
