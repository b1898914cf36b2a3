//! Expands one operand on any file system: first its wildcards, then its folders.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::{OsStrExt, OsStringExt},
    sync::OnceLock,
};

use bstr::ByteSlice;
use parking_lot::Mutex;
use plimsoll_common::{
    Context, Error, Result,
    location::{InputFile, ListRules},
    parallel,
};

use super::{collector::Collector, pattern};
use crate::{
    Storage,
    item::{Item, join},
    remote::Url,
    side_files,
};

/// A listing mostly waits, for the disk or a service.
const THREADS: usize = 8;

type Folders = Vec<(Vec<u8>, Item)>;

/// What an operand names or matches. Its files have gone to the collector.
#[derive(Default)]
struct Named {
    folders: Folders,
    exists: bool,
    is_any_visible: bool,
}

/// What a job without output, or Git, leaves in a folder that is truly empty.
const PLACEHOLDERS: [&[u8]; 4] = [b"_SUCCESS", b"._SUCCESS.crc", b".keep", b".gitkeep"];

pub struct Walk<'a> {
    storage: &'a Storage,
    rules: ListRules,
    output: Option<&'a Item>,
    files: &'a Mutex<Collector>,
    /// One of the paths in folders that were passed over for their names.
    skipped: OnceLock<Vec<u8>>,
}

impl<'a> Walk<'a> {
    pub fn new(
        storage: &'a Storage,
        rules: ListRules,
        output: Option<&'a Item>,
        files: &'a Mutex<Collector>,
    ) -> Self {
        Self { storage, rules, output, files, skipped: OnceLock::new() }
    }

    pub fn add_files(self, operand: &[u8]) -> Result<()> {
        if operand.is_empty() {
            return Err(Error::input("an input has an empty name"));
        }
        let (mut named, files_before) = (Named::default(), self.files.lock().count());
        match self.storage.item(operand)? {
            Some(item) => self.add_named(operand.to_vec(), item, &mut named),
            None => self.glob(operand, &mut named)?,
        }
        if !named.is_any_visible {
            let cause = match (named.exists, pattern::has_wildcards(operand)) {
                (true, _) => "Hadoop reads no name that starts with . or _",
                (false, true) => "no file matches",
                (false, false) => "no such file or folder",
            };
            return Err(Error::input(cause).about(operand.as_bstr()));
        }
        self.expand(named.folders, &[], THREADS)?;
        if self.files.lock().count() == files_before
            && let Some(skipped) = self.skipped.get()
        {
            let cause = format_args!(
                "nothing is left to read: names that start with . or _ are skipped, such as {}",
                skipped.as_bstr()
            );
            return Err(Error::input(cause).about(operand.as_bstr()));
        }
        Ok(())
    }

    fn add_named(&self, path: Vec<u8>, item: Item, named: &mut Named) {
        named.exists = true;
        if self.rules == ListRules::Plain || !self.is_hidden(last_name(&path)) {
            named.is_any_visible = true;
            self.add(path, item, &mut named.folders);
        }
    }

    /// Collects a file, or puts a folder among `folders`.
    fn add(&self, path: Vec<u8>, item: Item, folders: &mut Folders) {
        let Item::File { size, version } = item else {
            return folders.push((path, item));
        };
        // A glob can find a file named `-`, which is not standard input.
        let path = if path == b"-" { b"./-".to_vec() } else { path };
        let location = OsString::from_vec(path).into();
        self.files.lock().add(InputFile { location, size, version, dataset: None });
    }

    fn glob(&self, operand: &[u8], named: &mut Named) -> Result<()> {
        for glob in pattern::expand_braces(operand).context(|| operand.as_bstr())? {
            if !glob.is_empty() {
                let glob = Url::without_doubled_slashes(&glob);
                self.matching(b"", &glob, &mut Vec::new(), named)?;
            }
        }
        Ok(())
    }

    /// Adds what `glob` matches below `base`. `ancestors` are the folders that `**` has entered.
    fn matching(
        &self,
        base: &[u8],
        glob: &[u8],
        ancestors: &mut Vec<Item>,
        named: &mut Named,
    ) -> Result<()> {
        let names = glob.split_inclusive(|&byte| byte == b'/');
        let plain = names.take_while(|name| !pattern::has_wildcards(name));
        let (plain, glob) = glob.split_at(plain.map(<[u8]>::len).sum());
        let base = join(base, plain);
        if glob.is_empty() {
            if let Some(item) = self.storage.item(&base)? {
                self.add_named(base, item, named);
            }
            return Ok(());
        }
        let (first, rest) = glob.split_once_str("/").map_or((glob, None), |(a, b)| (a, Some(b)));
        let any_depth = first == b"**" && self.rules == ListRules::Plain;
        if any_depth && let Some(rest) = rest {
            match self.storage.item(&base)? {
                Some(folder) if !ancestors.contains(&folder) => ancestors.push(folder),
                _ => return Ok(()),
            }
            self.matching(&base, rest, &mut Vec::new(), named)?;
        }
        // A hidden name must be asked for by its first character.
        let wanted = |name: &[u8]| {
            (!self.is_hidden(name) || name[0] == first[0]) && pattern::matches(first, name)
        };
        let mut folders = Vec::new();
        self.storage.each_child(&base, &wanted, &mut |name, item| {
            let path = join(&base, &name);
            match (rest, &item) {
                _ if self.is_output(&path, &item) => {}
                (None, _) => self.add_named(path, item, named),
                (Some(_), Item::File { .. }) => {}
                (Some(rest), Item::Folder { .. }) => folders.push((path, rest)),
            }
        })?;
        for (path, rest) in folders {
            if any_depth {
                self.matching(&path, glob, ancestors, named)?;
            } else {
                self.matching(&path, rest, &mut Vec::new(), named)?;
            }
        }
        if any_depth && rest.is_some() {
            ancestors.pop();
        }
        Ok(())
    }

    /// Collects the files below `folders`, which share the `threads`.
    fn expand(&self, folders: Folders, ancestors: &[Item], threads: usize) -> Result<()> {
        let share = threads / folders.len().max(1);
        let descend = |(path, item): (Vec<u8>, _)| self.descend(&path, item, ancestors, share);
        parallel::try_map(folders, threads, descend).map(drop)
    }

    fn descend(&self, path: &[u8], folder: Item, ancestors: &[Item], threads: usize) -> Result<()> {
        if ancestors.contains(&folder) {
            tracing::warn!("skipping {}: it links to a folder that holds it", path.as_bstr());
            return Ok(());
        }
        if self.rules == (ListRules::Hadoop { recursive: false }) && !ancestors.is_empty() {
            let fix = "-D mapreduce.input.fileinputformat.input.dir.recursive=true reads it";
            return Err(Error::input(format_args!("{} is a folder; {fix}", path.as_bstr())));
        }
        let side_files = side_files::names(&self.storage.settings().path(OsStr::from_bytes(path)));
        let wanted = |name: &[u8]| {
            let is_hidden = self.is_hidden(name) || side_files.iter().any(|side| side == name);
            if is_hidden && !PLACEHOLDERS.contains(&name) {
                self.skipped.get_or_init(|| join(path, name));
            }
            !is_hidden
        };
        let mut folders = Vec::new();
        self.storage.each_child(path, &wanted, &mut |name, item| {
            let path = join(path, &name);
            if !self.is_output(&path, &item) {
                self.add(path, item, &mut folders);
            }
        })?;
        self.expand(folders, &[ancestors, &[folder]].concat(), threads)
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
