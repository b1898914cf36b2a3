//! From the locations that a user wrote to the files that they stand for.

mod pattern;
#[cfg(test)]
mod tests;
mod walk;

use std::os::unix::ffi::OsStrExt;

use plimsoll_common::{
    Result,
    location::{InputFile, ListRules, Location},
};

use crate::{Storage, local};

#[derive(Clone, Debug, Default)]
pub struct ListOptions {
    pub rules: ListRules,
    /// The job's output folder. It is read only where it is named, never because a folder holds it
    /// or a wildcard matches it.
    pub output: Option<Location>,
}

/// What stands at a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Node {
    /// Two paths to one folder give the same identity.
    Folder {
        identity: u128,
    },
    File {
        size: Option<u64>,
        version: u64,
    },
}

/// A file system as the listing sees it. Paths are the bytes of a [`Location`].
pub(crate) trait Tree {
    fn node(&self, path: &[u8]) -> Result<Option<Node>>;

    /// The entries of `folder` whose names are `wanted`, in any order.
    fn children(
        &self,
        folder: &[u8],
        wanted: &dyn Fn(&[u8]) -> bool,
    ) -> Result<Vec<(Vec<u8>, Node)>>;
}

pub(crate) fn list(
    storage: &Storage,
    locations: &[Location],
    options: &ListOptions,
) -> Result<Vec<InputFile>> {
    let tree = local::Files(storage);
    let output = options.output.as_ref().and_then(|path| tree.node(path.0.as_bytes()).ok()?);
    let mut files = Vec::new();
    let mut stdin_taken = false;
    for location in locations {
        if location.is_stdin() {
            // Reading it once uses it up, so naming it again adds nothing.
            if !std::mem::replace(&mut stdin_taken, true) {
                files.push(local::list_stdin(storage)?);
            }
            continue;
        }
        let operands = match options.rules {
            ListRules::Plain => vec![location.0.as_bytes()],
            ListRules::Hadoop { .. } => pattern::split_commas(location.0.as_bytes()),
        };
        for operand in operands {
            let walk = walk::Walk { tree: &tree, rules: options.rules, output: output.as_ref() };
            files.append(&mut walk.files(operand)?);
        }
    }
    Ok(files)
}

pub(crate) fn join(folder: &[u8], name: &[u8]) -> Vec<u8> {
    let slash: &[u8] = if folder.is_empty() || folder.ends_with(b"/") { b"" } else { b"/" };
    [folder, slash, name].concat()
}
