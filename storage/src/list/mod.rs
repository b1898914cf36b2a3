//! From the locations that a user wrote to the files that they stand for.

mod pattern;
#[cfg(test)]
mod tests;
mod walk;

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use plimsoll_common::{
    Context, Result,
    location::{InputFile, ListRules, Location},
};

use crate::{Storage, local, remote::Url};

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

impl Storage {
    /// Paths here are the bytes of a [`Location`].
    pub(crate) fn node(&self, path: &[u8]) -> Result<Option<Node>> {
        let Some((store, url)) = self.remote(&location(path))? else {
            return local::Files(self).node(path);
        };
        let node = store.input_node(&url.exact_key).context(|| &url)?;
        Ok(node.map(|node| url.identify(None, node)))
    }

    /// The entries of `folder` whose names are `wanted`, in any order.
    fn children(
        &self,
        folder: &[u8],
        wanted: &dyn Fn(&[u8]) -> bool,
    ) -> Result<Vec<(Vec<u8>, Node)>> {
        let Some((store, url)) = self.remote(&location(folder))? else {
            return local::Files(self).children(folder, wanted);
        };
        let children = store.children(&url.exact_key).context(|| &url)?.into_iter();
        let children = children.filter(|(name, _)| wanted(name.as_bytes()));
        let identified = |(name, node): (String, Node)| {
            let node = url.identify(Some(&name), node);
            (name.into_bytes(), node)
        };
        Ok(children.map(identified).collect())
    }
}

fn location(path: &[u8]) -> Location {
    OsStr::from_bytes(path).into()
}

pub(crate) fn list(
    storage: &Storage,
    locations: &[Location],
    options: &ListOptions,
) -> Result<Vec<InputFile>> {
    let output =
        options.output.as_ref().map(|path| Url::without_doubled_slashes(path.0.as_bytes()));
    let output = output.and_then(|path| storage.node(&path).ok()?);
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
            let walk = walk::Walk::new(storage, options.rules, output.as_ref());
            files.append(&mut walk.files(&Url::without_doubled_slashes(operand))?);
        }
    }
    Ok(files)
}

pub(crate) fn join(folder: &[u8], name: &[u8]) -> Vec<u8> {
    let slash: &[u8] = if folder.is_empty() || folder.ends_with(b"/") { b"" } else { b"/" };
    [folder, slash, name].concat()
}
