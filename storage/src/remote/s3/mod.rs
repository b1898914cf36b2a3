//! One S3 bucket. A folder is a prefix that ends in a slash and has objects below it.

mod credentials;
mod listing;
mod profile;
mod transport;
mod upload;

use std::{collections::HashMap, fs::File, io, ops::Range, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{
    BackoffConfig, Error as S3Error, GetOptions, GetResult, ObjectMeta, ObjectStore,
    ObjectStoreExt, PutMode, RetryConfig, RetryError,
    aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey},
    client::HttpError,
    path::Path,
};
use plimsoll_common::{Context, Error, Result, location::InputFile, parallel};
use reqwest::StatusCode;
use transport::{ExactKey, WantsRegion};
use upload::{Receipt, Upload};
use xxhash_rust::xxh3::xxh3_64;

use super::{Commit, Object, REQUESTS, Store, wait};
use crate::{
    PartWriter, StorageSettings,
    item::{Item, changed},
    part::SUCCESS,
};

/// One connection is far slower than S3, so a large read is cut into ranges that travel together.
const RANGE_BYTES: usize = 8 << 20;
const RANGES_AT_ONCE: usize = 4;
const FOLDER: Item = Item::Folder { identity: 0 };

/// S3 answers SlowDown while it scales up, so time ends the retries, not their number.
const RETRIES: RetryConfig = RetryConfig {
    backoff: BackoffConfig {
        init_backoff: Duration::from_millis(100),
        max_backoff: Duration::from_secs(10),
        base: 3.0,
    },
    max_retries: 1000,
    retry_timeout: Duration::from_secs(120),
};

#[derive(Clone)]
pub struct Bucket {
    client: AmazonS3,
    region: String,
    signs: bool,
}

impl Bucket {
    pub fn connect(name: &str, settings: &StorageSettings) -> Result<Self> {
        // This fails only where an earlier call has installed it.
        let _ = crate::tls_provider().install_default();
        // Google's S3 interface has no bulk delete.
        let builder = credentials::builder(settings)?.with_disable_bulk_delete(true);
        let builder = builder.with_bucket_name(name).with_retry(RETRIES);
        let bucket = Self::build(builder.clone())?;
        if bucket.signs {
            let found = wait(bucket.client.credentials().get_credential()).map_err(failure);
            found.context(|| credentials::NONE)?;
        }
        let Some(region) = bucket.other_region()? else { return Ok(bucket) };
        Self::build(
            builder.with_region(region).with_credentials(bucket.client.credentials().clone()),
        )
    }

    fn build(builder: AmazonS3Builder) -> Result<Self> {
        let region = builder.get_config_value(&AmazonS3ConfigKey::Region);
        Ok(Self {
            region: region.unwrap_or_else(|| "us-east-1".into()),
            signs: credentials::signs(&builder),
            client: builder.build().map_err(Error::usage)?,
        })
    }

    /// The bucket's region, if the store turns down the one that was assumed.
    fn other_region(&self) -> Result<Option<String>> {
        let answer = WantsRegion::default();
        let mut options = GetOptions::new().with_head(true);
        options.extensions.insert(answer.clone());
        let outcome = wait(self.client.get_opts(&Path::ROOT, options));
        if let Some(region) = answer.0.get() {
            return Ok((*region != self.region).then(|| region.clone()));
        }
        match outcome {
            Err(error) if is_unavailable(&error) => Err(failure(error)),
            // Keys that may not look at the bucket may still read its objects.
            _ => Ok(None),
        }
    }

    /// Reads any key, also one that a [`Path`] cannot hold.
    async fn request(&self, key: &str, mut options: GetOptions) -> object_store::Result<GetResult> {
        if let Ok(path) = Path::parse(key)
            && path.as_ref() == key
        {
            return self.client.get_opts(&path, options).await;
        }
        let mut exact = ExactKey { key: key.into(), region: self.region.clone(), credential: None };
        if self.signs {
            exact.credential = Some(self.client.credentials().get_credential().await?);
        }
        options.extensions.insert(exact);
        self.client.get_opts(&Path::ROOT, options).await
    }

    fn head(&self, key: &str) -> Result<Option<GetResult>> {
        if_present(wait(self.request(key, GetOptions::new().with_head(true))))
    }

    fn delete(&self, keys: &[String]) -> Result<()> {
        parallel::try_each(keys, REQUESTS, |key| {
            // Some stores call it an error that the object is gone already.
            if_present(wait(self.client.delete(&path(key)?))).map(drop)
        })
    }
}

impl Store for Bucket {
    fn item(&self, key: &str) -> Result<Option<Item>> {
        let may_be_object = !key.is_empty() && !key.ends_with('/');
        if may_be_object && let Some(object) = self.head(key)? {
            return Ok(Some(file(&object.meta)));
        }
        Ok(self.is_folder(key)?.then_some(FOLDER))
    }

    fn input_item(&self, key: &str) -> Result<Option<Item>> {
        let item = self.item(key)?;
        // Some tools mark a folder with an empty object of its name.
        if matches!(item, Some(Item::File { size: Some(0), .. })) && self.is_folder(key)? {
            return Ok(Some(FOLDER));
        }
        Ok(item)
    }

    fn each_child(&self, folder: &str, visit: &mut dyn FnMut(String, Item)) -> Result<()> {
        self.each_entry(folder, visit)
    }

    fn open(&self, key: &str, listed: &InputFile) -> Result<Box<dyn Object>> {
        Ok(Box::new(Listed { bucket: self.clone(), key: key.into(), file: listed.clone() }))
    }

    fn hosts(&self, _: &str, _: Range<u64>) -> Vec<String> {
        Vec::new()
    }

    fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        if_present(wait(async {
            Ok(self.request(key, GetOptions::new()).await?.bytes().await?.into())
        }))
    }

    fn put(&self, key: &str, bytes: Vec<u8>, replace: bool) -> Result<bool> {
        // Some stores ignore the condition on a write, and some refuse it.
        if !replace && self.head(key)?.is_some() {
            return Ok(false);
        }
        let mode = if replace { PutMode::Overwrite } else { PutMode::Create };
        match wait(self.client.put_opts(&path(key)?, bytes.clone().into(), mode.into())) {
            Ok(_) => Ok(true),
            Err(S3Error::AlreadyExists { .. }) if !replace => Ok(false),
            Err(error) if !replace && is_unsupported(&error) => self.put(key, bytes, true),
            Err(error) => Err(failure(error)),
        }
    }

    fn upload(&self, key: &str, mut file: &File) -> Result<()> {
        let least = file.metadata()?.len().div_ceil(upload::MAX_PIECES as u64) as usize;
        let mut upload = Upload::begin(self, key, least.max(upload::PIECE_BYTES))?;
        io::copy(&mut file, &mut upload)?;
        upload.finish(|receipt, bucket| {
            let version = receipt.complete(bucket)?;
            receipt.check_published(bucket, version, bucket.item(key)?.as_ref())
        })
    }

    fn remove(&self, key: &str) -> Result<()> {
        let mut keys = self.keys_below(key)?;
        let begun: Vec<_> = keys.iter().filter(|key| key.ends_with(upload::BEGUN)).collect();
        parallel::try_each(&begun, REQUESTS, |key| Receipt::load(self, key)?.abort(self))?;
        keys.push(key.into());
        self.delete(&keys)
    }

    fn create_part(&self, staged: &str, target: &str) -> Result<Box<dyn PartWriter>> {
        Ok(Box::new(upload::Part::begin(self, staged, target)?))
    }

    fn publish(&self, Commit { output, attempts, parts }: &Commit<'_>) -> Result<()> {
        let success = format!("{output}/{SUCCESS}");
        self.delete(std::slice::from_ref(&success))?;
        let completed = parallel::try_map(*parts, REQUESTS, |(staged, name)| {
            let receipt = Receipt::load(self, &format!("{attempts}/{staged}"))?;
            let version = receipt.complete(self)?;
            Ok((name, receipt, version))
        })?;
        let mut listed: HashMap<_, _> =
            self.entries_below(output, &|_| true)?.into_iter().collect();
        for (name, receipt, version) in completed {
            receipt.check_published(self, version, listed.remove(name).as_ref())?;
        }
        let stale: Vec<_> = listed.keys().map(|name| format!("{output}/{name}")).collect();
        self.delete(&stale)?;
        self.put(&success, Vec::new(), true).map(drop)
    }
}

struct Listed {
    bucket: Bucket,
    key: String,
    file: InputFile,
}

impl Listed {
    async fn fill_range(&self, mut buffer: &mut [u8], offset: u64) -> Result<()> {
        let InputFile { location, size, version, .. } = &self.file;
        let options = GetOptions::new().with_range(Some(offset..offset + buffer.len() as u64));
        let response = self.bucket.request(&self.key, options).await;
        let response = response.map_err(failure).context(|| location)?;
        if file(&response.meta) != (Item::File { size: *size, version: *version }) {
            return Err(changed(location));
        }
        let mut body = response.into_stream();
        while let Some(bytes) = body.try_next().await.map_err(failure).context(|| location)? {
            io::Write::write_all(&mut buffer, &bytes).context(|| location)?;
        }
        if buffer.is_empty() {
            Ok(())
        } else {
            Err(Error::io("S3 sent too little").about(location))
        }
    }
}

impl Object for Listed {
    fn fill(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        let ranges = buffer.chunks_mut(RANGE_BYTES).zip((offset..).step_by(RANGE_BYTES));
        let requests = stream::iter(ranges).map(|(range, offset)| self.fill_range(range, offset));
        wait(requests.buffer_unordered(RANGES_AT_ONCE).try_collect())
    }
}

fn file(object: &ObjectMeta) -> Item {
    let tag = object.e_tag.as_deref().map(tag_version);
    let version = tag.unwrap_or(object.last_modified.timestamp() as u64);
    Item::File { size: Some(object.size), version }
}

fn tag_version(entity_tag: &str) -> u64 {
    // Some servers quote the tag in a header but not in a listing.
    xxh3_64(entity_tag.trim_matches('"').as_bytes())
}

fn path(key: &str) -> Result<Path> {
    Path::parse(key).map_err(Error::usage)
}

fn if_present<T>(result: object_store::Result<T>) -> Result<Option<T>> {
    match result {
        Err(S3Error::NotFound { .. }) => Ok(None),
        result => result.map(Some).map_err(failure),
    }
}

type Cause<'a> = &'a (dyn std::error::Error + 'static);

fn causes(error: Cause<'_>) -> impl Iterator<Item = Cause<'_>> {
    std::iter::successors(Some(error), |cause| cause.source())
}

fn status(error: &S3Error) -> Option<StatusCode> {
    causes(error).find_map(|cause| cause.downcast_ref::<RetryError>())?.status()
}

fn is_unsupported(error: &S3Error) -> bool {
    matches!(status(error), Some(StatusCode::NOT_IMPLEMENTED | StatusCode::BAD_REQUEST))
}

/// The retries ran out, as they would for the next request.
fn is_unavailable(error: &S3Error) -> bool {
    status(error) == Some(StatusCode::SERVICE_UNAVAILABLE)
        || causes(error).any(|cause| cause.is::<HttpError>())
}

fn failure(error: S3Error) -> Error {
    let message = error.to_string();
    // The rest of the server's answer is long, and may repeat a session token.
    let element = |name| Some(message.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    if let (Some(code), Some(text)) = (element("Code"), element("Message")) {
        return Error::io(format_args!("{text} ({code})"));
    }
    Error::io(with_root_cause(&error))
}

/// The innermost cause, such as a refused connection, is left out of the outer messages.
fn with_root_cause(error: Cause<'_>) -> String {
    let message = error.to_string();
    let root = causes(error).last().unwrap_or(error).to_string();
    if message.contains(&root) { message } else { format!("{message}: {root}") }
}
