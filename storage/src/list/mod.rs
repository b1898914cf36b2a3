//! From the locations that a user wrote to the files that they stand for.

mod collector;
mod pattern;
#[cfg(test)]
mod tests;
mod walk;

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

pub use collector::TooManyFiles;
use parking_lot::Mutex;
use plimsoll_common::{
    Context, Result,
    file_list::FileList,
    location::{InputFile, ListRules, Location},
};

use self::collector::Collector;
use crate::{
    Storage,
    item::{Item, Visit},
    local,
    remote::Url,
};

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
        let files = self.list_within(locations, options, u64::MAX)?;
        Ok(files.expect("no list is that large").iter().collect())
    }

    /// As [`Self::list`], unless the list would take more than `most_bytes`. While it is put in
    /// order it takes twice its size.
    pub fn list_within(
        &self,
        locations: &[Location],
        options: &ListOptions,
        most_bytes: u64,
    ) -> Result<Result<FileList, TooManyFiles>> {
        let files = list(self, locations, options, most_bytes)?;
        if let Ok(files) = &files {
            self.check_closed(files)?;
        }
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

    /// Visits the entries of `folder` whose names are `wanted`, in any order.
    fn each_child(
        &self,
        folder: &[u8],
        wanted: &dyn Fn(&[u8]) -> bool,
        visit: &mut Visit,
    ) -> Result<()> {
        let Some((store, url)) = self.remote(&location(folder))? else {
            return local::Files(self.settings()).each_child(folder, wanted, visit);
        };
        let mut visit_if_wanted = |name: String, item| {
            if wanted(name.as_bytes()) {
                let item = url.identify(Some(&name), item);
                visit(name.into_bytes(), item);
            }
        };
        store.each_child(&url.exact_key, &mut visit_if_wanted).context(|| &url)
    }
}

fn location(path: &[u8]) -> Location {
    OsStr::from_bytes(path).into()
}

fn list(
    storage: &Storage,
    locations: &[Location],
    options: &ListOptions,
    most_bytes: u64,
) -> Result<Result<FileList, TooManyFiles>> {
    let output =
        options.output.as_ref().map(|path| Url::without_doubled_slashes(path.0.as_bytes()));
    let output = output.and_then(|path| storage.item(&path).ok()?);
    let mut files = Mutex::new(Collector::new(most_bytes));
    let mut stdin_taken = false;
    for location in locations {
        if location.is_stdin() {
            // Reading it once uses it up, so naming it again adds nothing.
            if !std::mem::replace(&mut stdin_taken, true) {
                files.get_mut().add(local::list_stdin(storage.settings())?);
                files.get_mut().end_operand(false);
            }
            continue;
        }
        let operands = match options.rules {
            ListRules::Plain => vec![location.0.as_bytes()],
            ListRules::Hadoop { .. } => pattern::split_commas(location.0.as_bytes()),
        };
        for operand in operands {
            let walk = walk::Walk::new(storage, options.rules, output.as_ref(), &files);
            walk.add_files(&Url::without_doubled_slashes(operand))?;
            files.get_mut().end_operand(options.rules == ListRules::Plain);
        }
    }
    Ok(files.into_inner().finish())
}
