//! S3 and HDFS behind one blocking interface. Nothing here starts until a URL is used.

mod hdfs;
mod reader;
mod s3;
mod url;

use std::{
    collections::HashMap,
    fs::File,
    ops::Range,
    sync::{Arc, LazyLock},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use plimsoll_common::{Context, Result, location::InputFile, parallel};
use tokio::runtime::{Builder, Runtime};

use crate::{PartWriter, StorageSettings, item::Item};

pub use reader::{READER_BYTES, Reader, check_unchanged};
pub use url::{Scheme, Url};

/// What one open part holds: two pieces of an S3 upload, or HDFS's two queues of packets.
pub const WRITER_BYTES: usize = 16 << 20;
/// How many small requests are in flight at once.
pub const REQUESTS: usize = 16;
/// A node that cannot reach a store should not wait to learn that again for every file.
const RECONNECT_PAUSE: Duration = Duration::from_secs(30);
const MAX_RUNTIME_THREADS: usize = 8;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(cores.min(MAX_RUNTIME_THREADS)).thread_name("storage").enable_all();
    builder.build().expect("the system lets a process start threads")
});

fn wait<F: Future>(future: F) -> F::Output {
    RUNTIME.block_on(future)
}

/// One bucket or HDFS name service. An input goes by [`Url::exact_key`], all else by [`Url::key`].
pub trait Store: Send + Sync {
    fn item(&self, key: &str) -> Result<Option<Item>>;
    /// What a user who names `key` as an input means.
    fn input_item(&self, key: &str) -> Result<Option<Item>> {
        self.item(key)
    }
    /// Fails if the file has a writer, so that its listed size may be short of its content.
    fn check_closed(&self, _key: &str) -> Result<()> {
        Ok(())
    }
    /// Visits nothing if there is no such folder. The identities of folders are left to the caller.
    fn each_child(&self, folder: &str, visit: &mut dyn FnMut(String, Item)) -> Result<()>;
    fn children(&self, folder: &str) -> Result<Vec<(String, Item)>> {
        let mut children = Vec::new();
        self.each_child(folder, &mut |name, item| children.push((name, item)))?;
        Ok(children)
    }
    /// The children of `folder`, with those of each chosen folder among them in its place.
    fn entries_below(
        &self,
        folder: &str,
        is_chosen: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<(String, Item)>> {
        let (folders, mut entries): (Vec<_>, Vec<_>) = self
            .children(folder)?
            .into_iter()
            .partition(|(name, item)| matches!(item, Item::Folder { .. }) && is_chosen(name));
        let list = |(name, _): &(String, Item)| self.children(&format!("{folder}/{name}"));
        for ((name, _), children) in
            folders.iter().zip(parallel::try_map(&folders, REQUESTS, list)?)
        {
            entries.extend(
                children.into_iter().map(|(child, item)| (format!("{name}/{child}"), item)),
            );
        }
        Ok(entries)
    }
    fn open(&self, key: &str, listed: &InputFile) -> Result<Box<dyn Object>>;
    fn hosts(&self, key: &str, range: Range<u64>) -> Vec<String>;

    fn get(&self, key: &str) -> Result<Option<Vec<u8>>>;
    /// Writes a small file. False means that it exists and `replace` was not given.
    fn put(&self, key: &str, bytes: Vec<u8>, replace: bool) -> Result<bool>;
    /// Replaces `key` with the content of `file` in one step.
    fn upload(&self, key: &str, file: &File) -> Result<()>;
    /// Removes a file or a whole folder, and aborts what was staged in it.
    fn remove(&self, key: &str) -> Result<()>;

    /// `staged` exists once the part is finished. It may later be published as `target`.
    fn create_part(&self, staged: &str, target: &str) -> Result<Box<dyn PartWriter>>;
    /// Makes the output hold these parts, `_SUCCESS` and nothing else. If it is cut short, it can
    /// be called again.
    fn publish(&self, commit: &Commit<'_>) -> Result<()>;
}

/// A file as it was listed.
pub trait Object: Send + Sync {
    /// The range lies within the file.
    fn fill(&self, buffer: &mut [u8], offset: u64) -> Result<()>;
}

pub struct Commit<'a> {
    pub output: &'a str,
    /// The folder that holds the staged parts. Names that extend this one are the store's to use.
    pub attempts: &'a str,
    /// Each part's name in `attempts`, and in `output`.
    pub parts: &'a [(String, String)],
}

/// The stores that one job has connected to.
#[derive(Default)]
pub struct Stores(Mutex<HashMap<(Scheme, String), Connection>>);

/// How connecting went, and when.
type Connection = (Result<Arc<dyn Store>>, Instant);

impl Stores {
    pub fn get(&self, url: &Url, settings: &StorageSettings) -> Result<Arc<dyn Store>> {
        let connect = || -> Result<Arc<dyn Store>> {
            Ok(match url.scheme {
                Scheme::S3 => Arc::new(s3::Bucket::connect(&url.authority, settings)?),
                Scheme::Hdfs => Arc::new(hdfs::Cluster::connect(&url.authority, settings)?),
            })
        };
        let mut stores = self.0.lock();
        let key = (url.scheme, url.authority.clone());
        match stores.get(&key) {
            Some((known, since)) if known.is_ok() || since.elapsed() < RECONNECT_PAUSE => {
                known.clone()
            }
            _ => {
                let store = connect().context(|| url.top());
                stores.insert(key, (store.clone(), Instant::now()));
                store
            }
        }
    }
}
