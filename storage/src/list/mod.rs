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

use crate::{Storage, item::Item, local, remote::Url};

#[derive(Clone, Debug, Default)]
pub struct ListOptions {
    pub rules: ListRules,
    /// The job's output folder. It is read only where it is named, never because a folder holds it
    /// or a wildcard matches it.
    pub output: Option<Location>,
}

impl Storage {
    /// The files of each location in turn; those of one location are in the order of their bytes.
    pub fn list(&self, locations: &[Location], options: &ListOptions) -> Result<Vec<InputFile>> {
        let files = list(self, locations, options)?;
        self.check_closed(&files)?;
        Ok(files)
    }

    /// Paths here are the bytes of a [`Location`].
    pub(crate) fn item(&self, path: &[u8]) -> Result<Option<Item>> {
        let Some((store, url)) = self.remote(&location(path))? else {
            return local::Files(self.settings()).item(path);
        };
        let item = store.input_item(&url.exact_key).context(|| &url)?;
        Ok(item.map(|item| url.identify(None, item)))
    }

    /// The entries of `folder` whose names are `wanted`, in any order.
    fn children(
        &self,
        folder: &[u8],
        wanted: &dyn Fn(&[u8]) -> bool,
    ) -> Result<Vec<(Vec<u8>, Item)>> {
        let Some((store, url)) = self.remote(&location(folder))? else {
            return local::Files(self.settings()).children(folder, wanted);
        };
        let children = store.children(&url.exact_key).context(|| &url)?.into_iter();
        let children = children.filter(|(name, _)| wanted(name.as_bytes()));
        let identified = |(name, item): (String, Item)| {
            let item = url.identify(Some(&name), item);
            (name.into_bytes(), item)
        };
        Ok(children.map(identified).collect())
    }
}

fn location(path: &[u8]) -> Location {
    OsStr::from_bytes(path).into()
}

fn list(
    storage: &Storage,
    locations: &[Location],
    options: &ListOptions,
) -> Result<Vec<InputFile>> {
    let output =
        options.output.as_ref().map(|path| Url::without_doubled_slashes(path.0.as_bytes()));
    let output = output.and_then(|path| storage.item(&path).ok()?);
    let mut files = Vec::new();
    let mut stdin_taken = false;
    for location in locations {
        if location.is_stdin() {
            // Reading it once uses it up, so naming it again adds nothing.
            if !std::mem::replace(&mut stdin_taken, true) {
                files.push(local::list_stdin(storage.settings())?);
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
