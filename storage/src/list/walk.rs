//! Expands one operand on any file system: first its wildcards, then its folders.

use std::{ffi::OsString, os::unix::ffi::OsStringExt, sync::OnceLock};

use bstr::ByteSlice;
use plimsoll_common::{
    Context, Error, Result,
    location::{InputFile, ListRules},
    parallel,
};

use super::pattern;
use crate::{
    Storage,
    item::{Item, join},
    remote::Url,
};

/// A listing mostly waits, for the disk or a service.
const THREADS: usize = 8;

type Found = Vec<(Vec<u8>, Item)>;

/// What a job without output, or Git, leaves in a folder that is truly empty.
const PLACEHOLDERS: [&[u8]; 4] = [b"_SUCCESS", b"._SUCCESS.crc", b".keep", b".gitkeep"];

pub struct Walk<'a> {
    storage: &'a Storage,
    rules: ListRules,
    output: Option<&'a Item>,
    /// One of the paths in folders that were passed over for their names.
    skipped: OnceLock<Vec<u8>>,
}

impl<'a> Walk<'a> {
    pub fn new(storage: &'a Storage, rules: ListRules, output: Option<&'a Item>) -> Self {
        Self { storage, rules, output, skipped: OnceLock::new() }
    }

    pub fn files(self, operand: &[u8]) -> Result<Vec<InputFile>> {
        if operand.is_empty() {
            return Err(Error::input("an input has an empty name"));
        }
        let mut named = match self.storage.item(operand)? {
            Some(item) => vec![(operand.to_vec(), item)],
            None => self.glob(operand)?,
        };
        let exists = !named.is_empty();
        if self.rules != ListRules::Plain {
            named.retain(|(path, _)| !self.is_hidden(last_name(path)));
        }
        if named.is_empty() {
            let cause = match (exists, pattern::has_wildcards(operand)) {
                (true, _) => "Hadoop reads no name that starts with . or _",
                (false, true) => "no file matches",
                (false, false) => "no such file or folder",
            };
            return Err(Error::input(cause).about(operand.as_bstr()));
        }
        let mut files = self.expand(named, &[], THREADS)?;
        if files.is_empty()
            && let Some(skipped) = self.skipped.get()
        {
            let cause = format_args!(
                "nothing is left to read: names that start with . or _ are skipped, such as {}",
                skipped.as_bstr()
            );
            return Err(Error::input(cause).about(operand.as_bstr()));
        }
        files.sort_unstable_by(|a, b| a.location.cmp(&b.location));
        if self.rules == ListRules::Plain {
            files.dedup();
        }
        Ok(files)
    }

    fn glob(&self, operand: &[u8]) -> Result<Found> {
        let mut found = Vec::new();
        for glob in pattern::expand_braces(operand).context(|| operand.as_bstr())? {
            if !glob.is_empty() {
                let glob = Url::without_doubled_slashes(&glob);
                self.matching(b"", &glob, &mut Vec::new(), &mut found)?;
            }
        }
        Ok(found)
    }

    /// Adds what `glob` matches below `base`. `ancestors` are the folders that `**` has entered.
    fn matching(
        &self,
        base: &[u8],
        glob: &[u8],
        ancestors: &mut Vec<Item>,
        found: &mut Found,
    ) -> Result<()> {
        let names = glob.split_inclusive(|&byte| byte == b'/');
        let plain = names.take_while(|name| !pattern::has_wildcards(name));
        let (plain, glob) = glob.split_at(plain.map(<[u8]>::len).sum());
        let base = join(base, plain);
        if glob.is_empty() {
            found.extend(self.storage.item(&base)?.map(|item| (base, item)));
            return Ok(());
        }
        let (first, rest) = glob.split_once_str("/").map_or((glob, None), |(a, b)| (a, Some(b)));
        let any_depth = first == b"**" && self.rules == ListRules::Plain;
        if any_depth && let Some(rest) = rest {
            match self.storage.item(&base)? {
                Some(folder) if !ancestors.contains(&folder) => ancestors.push(folder),
                _ => return Ok(()),
            }
            self.matching(&base, rest, &mut Vec::new(), found)?;
        }
        // A hidden name must be asked for by its first character.
        let wanted = |name: &[u8]| {
            (!self.is_hidden(name) || name[0] == first[0]) && pattern::matches(first, name)
        };
        for (name, item) in self.storage.children(&base, &wanted)? {
            let path = join(&base, &name);
            match (rest, &item) {
                _ if self.is_output(&path, &item) => {}
                (None, _) => found.push((path, item)),
                (Some(_), Item::File { .. }) => {}
                (Some(_), _) if any_depth => self.matching(&path, glob, ancestors, found)?,
                (Some(rest), _) => self.matching(&path, rest, &mut Vec::new(), found)?,
            }
        }
        if any_depth && rest.is_some() {
            ancestors.pop();
        }
        Ok(())
    }

    /// The files among `found`, and those below its folders, which share the `threads`.
    fn expand(&self, found: Found, ancestors: &[Item], threads: usize) -> Result<Vec<InputFile>> {
        let (mut files, mut folders) = (Vec::new(), Vec::new());
        for (path, item) in found {
            let Item::File { size, version } = item else {
                folders.push((path, item));
                continue;
            };
            // A glob can find a file named `-`, which is not standard input.
            let path = if path == b"-" { b"./-".to_vec() } else { path };
            files.push(InputFile {
                location: OsString::from_vec(path).into(),
                size,
                version,
                dataset: None,
            });
        }
        let share = threads / folders.len().max(1);
        let descend = |(path, item): (Vec<u8>, _)| self.descend(&path, item, ancestors, share);
        files.extend(parallel::try_map(folders, threads, descend)?.into_iter().flatten());
        Ok(files)
    }

    fn descend(
        &self,
        path: &[u8],
        folder: Item,
        ancestors: &[Item],
        threads: usize,
    ) -> Result<Vec<InputFile>> {
        if ancestors.contains(&folder) {
            tracing::warn!("skipping {}: it links to a folder that holds it", path.as_bstr());
            return Ok(Vec::new());
        }
        if self.rules == (ListRules::Hadoop { recursive: false }) && !ancestors.is_empty() {
            let fix = "-D mapreduce.input.fileinputformat.input.dir.recursive=true reads it";
            return Err(Error::input(format_args!("{} is a folder; {fix}", path.as_bstr())));
        }
        let wanted = |name: &[u8]| {
            let is_hidden = self.is_hidden(name);
            if is_hidden && !PLACEHOLDERS.contains(&name) {
                self.skipped.get_or_init(|| join(path, name));
            }
            !is_hidden
        };
        let children = self.storage.children(path, &wanted)?.into_iter();
        let children = children.map(|(name, item)| (join(path, &name), item));
        let found = children.filter(|(path, item)| !self.is_output(path, item)).collect();
        self.expand(found, &[ancestors, &[folder]].concat(), threads)
    }

    fn is_output(&self, path: &[u8], item: &Item) -> bool {
        let is_output = matches!(item, Item::Folder { .. }) && self.output == Some(item);
        if is_output {
            tracing::warn!("not reading {}: it is this job's output", path.as_bstr());
        }
        is_output
    }

    fn is_hidden(&self, name: &[u8]) -> bool {
        match name {
            b"." | b".." => false,
            [b'.', ..] => true,
            // Spark keeps a partition in `_column=value`, and reads it. Hadoop does not.
            [b'_', ..] => self.rules != ListRules::Plain || !name.contains(&b'='),
            _ => false,
        }
    }
}

fn last_name(path: &[u8]) -> &[u8] {
    path.rsplit_str("/").find(|name| !name.is_empty()).unwrap_or_default()
}
