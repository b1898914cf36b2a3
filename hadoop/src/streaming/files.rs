//! The files that a job's programs find in their folder. Archives are unpacked once, here.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::{self, BufReader},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;
use flate2::read::MultiGzDecoder;
use plimsoll_common::{Context, Error, ErrorKind, Result, step::ShippedFile};
use plimsoll_storage::{ListOptions, Storage};
use tempfile::TempDir;
use zip::read::{ExtractOptions, SymlinkExtractAction};

use super::{arguments::Arguments, names, settings::Settings};

pub struct Files {
    pub shipped: Vec<ShippedFile>,
    tmpdir: PathBuf,
    /// What was fetched or unpacked. It must outlive the job.
    scratch: Vec<TempDir>,
}

impl Files {
    pub fn gather(
        arguments: &Arguments,
        settings: &Settings,
        storage: &Storage,
        tmpdir: PathBuf,
    ) -> Result<Self> {
        let mut files = Self { shipped: Vec::new(), tmpdir, scratch: Vec::new() };
        let listed = |new, old, setting| {
            let lists = arguments.all(new).chain(arguments.all(old)).map(OsStr::as_bytes);
            let items = lists.chain(settings.get(setting)).flat_map(|list| list.split_str(","));
            items.map(<[u8]>::trim_ascii).filter(|item| !item.is_empty()).map(split_alias)
        };
        let unnamed = arguments.all("file").map(|path| (path.as_bytes(), None));
        let plain = unnamed.chain(listed("files", "cacheFile", names::CACHE_FILES));
        let archives = listed("archives", "cacheArchive", names::CACHE_ARCHIVES);
        let all = plain.map(|file| (file, false)).chain(archives.map(|file| (file, true)));
        for ((source, alias), is_archive) in all {
            let added = files.add(storage, source, alias, is_archive).context(|| source.as_bstr());
            added.map_err(|error| error.with_kind(ErrorKind::Usage))?;
        }
        Ok(files)
    }

    fn add(
        &mut self,
        storage: &Storage,
        source: &[u8],
        alias: Option<&[u8]>,
        is_archive: bool,
    ) -> Result<()> {
        let given = Path::new(OsStr::from_bytes(source));
        let name = alias.map(OsStr::from_bytes).or(given.file_name());
        let name: OsString = name.ok_or_else(|| Error::usage("has no name; add #NAME"))?.into();
        let mut path = match source.strip_prefix(b"file:") {
            Some(path) => OsStr::from_bytes(path).into(),
            None if source.contains_str("://") => self.fetch(storage, given)?,
            None => given.to_path_buf(),
        };
        if is_archive {
            path = self.unpack(&path, &source.to_ascii_lowercase())?;
        }
        let file = ShippedFile { path: path.into(), name };
        if !self.shipped.contains(&file) {
            self.shipped.push(file);
        }
        Ok(())
    }

    fn new_folder(&mut self) -> Result<PathBuf> {
        fs::create_dir_all(&self.tmpdir)?;
        let folder = TempDir::with_prefix_in("plimsoll-files-", &self.tmpdir)?;
        Ok(self.scratch.push_mut(folder).path().into())
    }

    fn fetch(&mut self, storage: &Storage, url: &Path) -> Result<PathBuf> {
        let [file] = &storage.list(&[url.into()], &ListOptions::default())?[..] else {
            return Err(Error::usage("a URL to ship must name one file"));
        };
        let path = self.new_folder()?.join("file");
        io::copy(&mut storage.open_stream(file)?, &mut File::create(&path)?)?;
        Ok(path)
    }

    /// Both libraries keep every entry inside the folder. A link may point anywhere, as in a
    /// Python environment, since they write through none and none is followed when it is shipped.
    fn unpack(&mut self, archive: &Path, name: &[u8]) -> Result<PathBuf> {
        let (file, folder) = (BufReader::new(File::open(archive)?), self.new_folder()?);
        if name.ends_with(b".zip") || name.ends_with(b".jar") {
            let links = SymlinkExtractAction::ExtractNoRestrictions;
            let options = ExtractOptions::default().symlink_action(links);
            let mut zip = zip::ZipArchive::new(file).map_err(Error::usage)?;
            zip.extract_with_options(&folder, options).map_err(Error::usage)?;
        } else if name.ends_with(b".tgz") || name.ends_with(b".tar.gz") {
            tar::Archive::new(MultiGzDecoder::new(file)).unpack(&folder)?;
        } else if name.ends_with(b".tar") {
            tar::Archive::new(file).unpack(&folder)?;
        } else {
            return Err(Error::usage("an archive must be a .zip, .jar, .tar, .tgz or .tar.gz"));
        }
        Ok(folder)
    }
}

fn split_alias(item: &[u8]) -> (&[u8], Option<&[u8]>) {
    item.rsplit_once_str("#").map_or((item, None), |(path, alias)| (path, Some(alias)))
}
