//! One S3 bucket. A folder is a prefix that ends in a slash and has objects below it.

mod credentials;
mod upload;

use std::{collections::HashSet, fs::File, io, ops::Range};

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{
    Error as S3Error, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode,
    aws::AmazonS3,
    list::{PaginatedListOptions, PaginatedListStore},
    path::Path,
};
use plimsoll_common::{Context, Error, Result, location::InputFile, parallel};
use upload::{Receipt, Upload};
use xxhash_rust::xxh3::xxh3_64;

use super::{Commit, Object, REQUESTS, Store, wait};
use crate::{PartWriter, StorageSettings, list::Node, output::SUCCESS, storage::changed};

/// One connection is far slower than S3, so a large read is cut into ranges that travel together.
const RANGE_BYTES: usize = 8 << 20;
const RANGES_AT_ONCE: usize = 4;
const FOLDER: Node = Node::Folder { identity: 0 };

#[derive(Clone)]
pub struct Bucket(AmazonS3);

impl Bucket {
    pub fn connect(name: &str, settings: &StorageSettings) -> Result<Self> {
        // This fails only where an earlier call has installed it.
        let _ = crate::tls_provider().install_default();
        let builder = credentials::builder(settings)?.with_bucket_name(name);
        let signs = credentials::signs(&builder);
        let bucket = builder.build().map_err(Error::usage)?;
        if signs {
            let found = wait(bucket.credentials().get_credential()).map_err(failure);
            found.context(|| credentials::NONE)?;
        }
        Ok(Self(bucket))
    }

    fn delete(&self, paths: Vec<Path>) -> Result<()> {
        let deleted = self.0.delete_stream(stream::iter(paths).map(Ok).boxed());
        wait(deleted.try_collect::<Vec<_>>()).map(drop).map_err(failure)
    }

    fn all_below(&self, folder: &str) -> Result<Vec<Path>> {
        let objects = self.0.list(Some(&path(folder)?));
        wait(objects.map_ok(|object| object.location).try_collect()).map_err(failure)
    }
}

impl Store for Bucket {
    fn node(&self, key: &str) -> Result<Option<Node>> {
        if !key.is_empty()
            && let Some(object) = if_present(wait(self.0.head(&path(key)?)))?
        {
            return Ok(Some(file(&object)));
        }
        let prefix = (!key.is_empty()).then(|| format!("{key}/"));
        let one = PaginatedListOptions { max_keys: Some(1), ..Default::default() };
        let page = wait(self.0.list_paginated(prefix.as_deref(), one)).map_err(failure)?;
        let holds_something = !page.result.objects.is_empty() || page.page_token.is_some();
        Ok((key.is_empty() || holds_something).then_some(FOLDER))
    }

    fn children(&self, folder: &str) -> Result<Vec<(String, Node)>> {
        let folder = path(folder)?;
        let listing = wait(self.0.list_with_delimiter(Some(&folder))).map_err(failure)?;
        let files = listing.objects.iter().map(|object| (&object.location, file(object)));
        let folders = listing.common_prefixes.iter().map(|prefix| (prefix, FOLDER));
        // Some tools mark a folder with an empty object of its name.
        let inside = files.chain(folders).filter(|(path, _)| **path != folder);
        Ok(inside.filter_map(|(path, node)| Some((path.filename()?.to_owned(), node))).collect())
    }

    fn open(&self, key: &str, listed: &InputFile) -> Result<Box<dyn Object>> {
        Ok(Box::new(Listed { bucket: self.clone(), path: path(key)?, file: listed.clone() }))
    }

    fn hosts(&self, _: &str, _: Range<u64>) -> Vec<String> {
        Vec::new()
    }

    fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let path = path(key)?;
        if_present(wait(async { Ok(self.0.get(&path).await?.bytes().await?.into()) }))
    }

    fn put(&self, key: &str, bytes: Vec<u8>, replace: bool) -> Result<bool> {
        let mode = if replace { PutMode::Overwrite } else { PutMode::Create };
        match wait(self.0.put_opts(&path(key)?, bytes.into(), mode.into())) {
            Ok(_) => Ok(true),
            Err(S3Error::AlreadyExists { .. }) if !replace => Ok(false),
            Err(error) => Err(failure(error)),
        }
    }

    fn upload(&self, key: &str, mut file: &File) -> Result<()> {
        let least = file.metadata()?.len().div_ceil(upload::MAX_PIECES as u64) as usize;
        let mut upload = Upload::begin(self, key, least.max(upload::PIECE_BYTES))?;
        io::copy(&mut file, &mut upload)?;
        upload.finish(Receipt::complete)
    }

    fn remove(&self, key: &str) -> Result<()> {
        let mut paths = self.all_below(key)?;
        let begun: Vec<_> =
            paths.iter().map(Path::as_ref).filter(|key| key.ends_with(upload::BEGUN)).collect();
        parallel::try_each(&begun, REQUESTS, |key| Receipt::load(self, key)?.abort(self))?;
        paths.push(path(key)?);
        self.delete(paths)
    }

    fn create_part(&self, staged: &str, target: &str) -> Result<Box<dyn PartWriter>> {
        Ok(Box::new(upload::Part::begin(self, staged, target)?))
    }

    fn publish(&self, Commit { output, attempts, parts }: &Commit<'_>) -> Result<()> {
        let success = format!("{output}/{SUCCESS}");
        self.delete(vec![path(&success)?])?;
        parallel::try_each(parts, REQUESTS, |(staged, _)| {
            Receipt::load(self, &format!("{attempts}/{staged}"))?.complete(self)
        })?;
        let published: HashSet<_> = parts.iter().map(|(_, name)| name.as_str()).collect();
        let names = self.children(output)?.into_iter().map(|(name, _)| name);
        let stale = names.filter(|name| !published.contains(name.as_str()));
        self.delete(stale.map(|name| path(&format!("{output}/{name}"))).collect::<Result<_>>()?)?;
        self.put(&success, Vec::new(), true).map(drop)
    }
}

struct Listed {
    bucket: Bucket,
    path: Path,
    file: InputFile,
}

impl Listed {
    async fn fill_range(&self, mut buffer: &mut [u8], offset: u64) -> Result<()> {
        let InputFile { location, size, version } = &self.file;
        let options = GetOptions::new().with_range(Some(offset..offset + buffer.len() as u64));
        let response = self.bucket.0.get_opts(&self.path, options).await;
        let response = response.map_err(failure).context(|| location)?;
        if file(&response.meta) != (Node::File { size: *size, version: *version }) {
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

fn file(object: &ObjectMeta) -> Node {
    // Some servers quote the tag in a header but not in a listing.
    let tag = object.e_tag.as_ref().map(|tag| xxh3_64(tag.trim_matches('"').as_bytes()));
    let version = tag.unwrap_or(object.last_modified.timestamp() as u64);
    Node::File { size: Some(object.size), version }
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

fn failure(error: S3Error) -> Error {
    let mut message = error.to_string();
    // The rest of the server's answer is long, and may repeat a session token.
    let element = |name| Some(message.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    if let (Some(code), Some(text)) = (element("Code"), element("Message")) {
        return Error::io(format_args!("{text} ({code})"));
    }
    // The innermost cause, such as a refused connection, is left out of the outer messages.
    let causes = std::iter::successors(std::error::Error::source(&error), |cause| cause.source());
    if let Some(cause) = causes.last().map(ToString::to_string).filter(|c| !message.contains(c)) {
        message = format!("{message}: {cause}");
    }
    Error::io(message)
}
