//! The entry point for reading: it hands each location to the file system that holds it.

use std::{
    collections::HashMap, io::Read, ops::Range, os::unix::ffi::OsStrExt, path::Path, sync::Arc,
};

use plimsoll_common::{
    Context, Error, Result,
    file_list::FileList,
    io::{ReadAt, Sequential},
    location::{DatasetFile, InputFile, Location},
    parallel,
};
use xxhash_rust::xxh3::Xxh3;

use crate::{
    StorageSettings, local,
    remote::{self, Scheme, Store, Stores, Url},
};

const CHECKED_AT_ONCE: usize = 4096;
const SAMPLES: u64 = 8;
const SAMPLE_BYTES: u64 = 4096;

/// Clones share their connections.
#[derive(Clone)]
pub struct Storage {
    settings: Arc<StorageSettings>,
    stores: Arc<Stores>,
    datasets: Arc<HashMap<DatasetFile, Arc<dyn ReadAt>>>,
}

impl Storage {
    pub fn new(settings: StorageSettings) -> Self {
        Self { settings: Arc::new(settings), stores: Arc::default(), datasets: Arc::default() }
    }

    /// The same storage, in which these files of steps' results can be opened too.
    pub fn with_datasets(&self, datasets: HashMap<DatasetFile, Arc<dyn ReadAt>>) -> Self {
        Self { datasets: Arc::new(datasets), ..self.clone() }
    }

    pub fn settings(&self) -> &StorageSettings {
        &self.settings
    }

    /// Whether the local `path` is one of `inputs`, under whatever name.
    pub fn is_among(&self, path: &Path, inputs: &FileList) -> bool {
        path.metadata().is_ok_and(|file| {
            inputs.iter().any(|input| local::is_same_file(&self.settings, &input, &file))
        })
    }

    /// Whether `file` has a path in this machine's file system.
    pub fn is_local_file(file: &InputFile) -> bool {
        let is_path = matches!(Url::parse(file.location.0.as_bytes()), Ok(None));
        is_path && file.dataset.is_none() && !file.location.is_stdin()
    }

    /// `None` for a local path.
    pub(crate) fn remote(&self, location: &Location) -> Result<Option<(Arc<dyn Store>, Url)>> {
        let Some(url) = Url::parse(location.0.as_bytes())? else { return Ok(None) };
        Ok(Some((self.stores.get(&url, &self.settings)?, url)))
    }

    /// Only HDFS lists a file that is being written as shorter than it is.
    pub(crate) fn check_closed(&self, files: &FileList) -> Result<()> {
        let urls = files.iter().filter_map(|file| Url::parse(file.location.0.as_bytes()).ok()?);
        let mut urls = urls.filter(|url| url.scheme == Scheme::Hdfs).peekable();
        while urls.peek().is_some() {
            let batch: Vec<_> = urls.by_ref().take(CHECKED_AT_ONCE).collect();
            parallel::try_each(&batch, remote::REQUESTS, |url| {
                self.stores.get(url, &self.settings)?.check_closed(&url.key).context(|| url)
            })?;
        }
        Ok(())
    }

    /// Opens a file that has a size. A read fails if the file is no longer as it was listed.
    pub fn open(&self, file: &InputFile) -> Result<Arc<dyn ReadAt>> {
        self.open_prefetching(file, 0)
    }

    /// As [`Self::open`], for reads in a row that go on to about `end`. What a remote file has
    /// before that is fetched ahead of them.
    pub fn open_prefetching(&self, file: &InputFile, end: u64) -> Result<Arc<dyn ReadAt>> {
        if let Some(dataset) = &file.dataset {
            let missing = || Error::io(format_args!("{} is not a file here", file.location));
            return self.datasets.get(dataset).cloned().ok_or_else(missing);
        }
        let Some((store, url)) = self.remote(&file.location)? else {
            return Ok(Arc::new(local::Reader::open(&self.settings, file)?));
        };
        Ok(Arc::new(remote::Reader::open(store, url.exact_key, file, end)?))
    }

    /// The most memory that the file takes while it is open.
    pub fn reader_bytes(file: &InputFile) -> usize {
        match Url::parse(file.location.0.as_bytes()) {
            Ok(Some(_)) => file.size.unwrap_or(0).min(remote::READER_BYTES as u64) as usize,
            _ => 0,
        }
    }

    /// Opens any input for one read from its start. A FIFO waits here for its writer.
    pub fn open_stream(&self, file: &InputFile) -> Result<Box<dyn Read + Send>> {
        Ok(match file.size {
            Some(size) => Box::new(Sequential::new(self.open_prefetching(file, size)?)),
            None => Box::new(local::open(&self.settings, &file.location)?),
        })
    }

    pub fn check_unchanged(&self, file: &InputFile) -> Result<()> {
        if file.size.is_none() {
            return Ok(());
        }
        match self.remote(&file.location)? {
            Some((store, url)) => remote::check_unchanged(&*store, &url.exact_key, file),
            None => local::check_unchanged(&self.settings, file),
        }
    }

    /// A hash of the size, the version and samples of the content. It is an error if what this
    /// node finds at the location has another size or version.
    pub fn fingerprint(&self, file: &InputFile) -> Result<u64> {
        let Some(size) = file.size else {
            return Err(Error::input(format_args!("{} can be read only once", file.location)));
        };
        let mut hash = Xxh3::with_seed(file.version);
        hash.update(&size.to_le_bytes());
        // A URL names one file wherever it is used.
        if self.remote(&file.location)?.is_some() {
            return self.check_unchanged(file).map(|()| hash.digest());
        }
        let data = self.open(file)?;
        let samples = size.div_ceil(SAMPLE_BYTES).clamp(1, SAMPLES);
        let mut sample = [0; SAMPLE_BYTES as usize];
        for number in 0..samples {
            let offset = size.saturating_sub(SAMPLE_BYTES) * number / (samples - 1).max(1);
            let count = data.read_at(&mut sample, offset)?;
            hash.update(&sample[..count]);
        }
        Ok(hash.digest())
    }

    /// The hosts that store some of `range`, each by name and by address, those with most of it
    /// first. Only HDFS knows any.
    pub fn hosts(&self, file: &InputFile, range: Range<u64>) -> Vec<String> {
        match self.remote(&file.location) {
            Ok(Some((store, url))) if !range.is_empty() => store.hosts(&url.key, range),
            _ => Vec::new(),
        }
    }
}
