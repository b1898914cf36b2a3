//! Multipart uploads, which give S3 a commit without a rename.
//!
//! An attempt uploads its part straight to the final key but does not complete the upload, so
//! nothing is visible. It leaves a [`Receipt`] in the staging, with which the planner completes it.

use std::{
    io::{self, Write},
    mem,
};

use bytes::Bytes;
use object_store::{
    Attribute, AttributeValue, PutMultipartOptions,
    multipart::{MultipartStore, PartId},
};
use plimsoll_common::{Context, Error, Result, size::Size};
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;

use super::{Bucket, failure, path, tag_version};
use crate::{
    PartWriter,
    item::Item,
    part::random,
    remote::{RUNTIME, Store, WRITER_BYTES, wait},
};

/// S3 takes up to 10,000 pieces, each but the last of at least 5 MiB.
pub const MAX_PIECES: usize = 10_000;
pub const PIECE_BYTES: usize = WRITER_BYTES / 2;
/// Ends the name of the receipt that is written first, so that any upload can be aborted.
pub const BEGUN: &str = ".begun";

#[derive(Serialize, Deserialize)]
pub struct Receipt {
    key: String,
    upload: String,
    /// Also stored in the object's metadata, where it shows that this upload made the object.
    mark: String,
    tags: Vec<String>,
}

fn mark_attribute() -> Attribute {
    Attribute::Metadata("plimsoll-upload".into())
}

impl Receipt {
    pub fn load(bucket: &Bucket, key: &str) -> Result<Self> {
        let bytes = bucket.get(key)?.ok_or_else(|| Error::io("it is gone")).context(|| key)?;
        postcard::from_bytes(&bytes).map_err(Error::io).context(|| key)
    }

    fn save(&self, bucket: &Bucket, key: &str) -> Result<()> {
        bucket.put(key, postcard::to_stdvec(self).map_err(Error::io)?, true).map(drop)
    }

    /// Makes the object appear, and returns its version if the store gives one. Doing so twice is
    /// no error.
    pub fn complete(&self, bucket: &Bucket) -> Result<Option<u64>> {
        let path = path(&self.key)?;
        let pieces = self.tags.iter().map(|tag| PartId { content_id: tag.clone() }).collect();
        match wait(bucket.client.complete_multipart(&path, &self.upload, pieces)) {
            Ok(object) => Ok(object.e_tag.as_deref().map(tag_version)),
            Err(_) if self.made_the_object(bucket) == Ok(true) => Ok(None),
            Err(error) => Err(failure(error).about(&self.key)),
        }
    }

    /// S3 can report an upload complete, yet let a delete or a write that came while it was open
    /// prevail. `found` is what stands at the key now.
    pub fn check_published(
        &self,
        bucket: &Bucket,
        completed: Option<u64>,
        found: Option<&Item>,
    ) -> Result<()> {
        if let Some(Item::File { version, .. }) = found
            && (completed == Some(*version) || self.made_the_object(bucket)?)
        {
            return Ok(());
        }
        Err(Error::io("it was deleted or replaced while it was being uploaded").about(&self.key))
    }

    fn made_the_object(&self, bucket: &Bucket) -> Result<bool> {
        let mark = AttributeValue::from(self.mark.clone());
        let object = bucket.head(&self.key)?;
        Ok(object.is_some_and(|object| object.attributes.get(&mark_attribute()) == Some(&mark)))
    }

    /// Frees the pieces, which are billed until then. A completed upload stays as it is.
    pub fn abort(&self, bucket: &Bucket) -> Result<()> {
        match wait(bucket.client.abort_multipart(&path(&self.key)?, &self.upload)) {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(failure(error)),
        }
    }
}

/// Fills one piece while the one before travels. Dropped unfinished, it is aborted.
pub struct Upload {
    bucket: Bucket,
    receipt: Receipt,
    piece_bytes: usize,
    filling: Vec<u8>,
    travelling: Option<(JoinHandle<object_store::Result<PartId>>, Bytes)>,
    finished: bool,
}

impl Upload {
    pub fn begin(bucket: &Bucket, key: &str, piece_bytes: usize) -> Result<Self> {
        let mark = format!("{:016x}", random());
        let attributes = [(mark_attribute(), mark.clone())].into_iter().collect();
        let options = PutMultipartOptions { attributes, ..Default::default() };
        let upload =
            wait(bucket.client.create_multipart_opts(&path(key)?, options)).map_err(failure)?;
        Ok(Self {
            bucket: bucket.clone(),
            receipt: Receipt { key: key.into(), upload, mark, tags: Vec::new() },
            piece_bytes,
            filling: Vec::new(),
            travelling: None,
            finished: false,
        })
    }

    /// Sends the rest, and hands the receipt to `settle`.
    pub fn finish(mut self, settle: impl FnOnce(&Receipt, &Bucket) -> Result<()>) -> Result<()> {
        self.send()?;
        self.land()?;
        settle(&self.receipt, &self.bucket)?;
        self.finished = true;
        Ok(())
    }

    fn send(&mut self) -> Result<()> {
        let spare = self.land()?;
        let number = self.receipt.tags.len();
        if number == MAX_PIECES {
            let limit = Size(MAX_PIECES as u64 * self.piece_bytes as u64);
            return Err(Error::usage(format_args!(
                "a part on S3 holds at most {limit}; use more partitions"
            )));
        }
        let piece = Bytes::from(mem::replace(&mut self.filling, spare));
        let (store, payload) = (self.bucket.client.clone(), piece.clone().into());
        let (path, upload) = (path(&self.receipt.key)?, self.receipt.upload.clone());
        let request = async move { store.put_part(&path, &upload, number, payload).await };
        self.travelling = Some((RUNTIME.spawn(request), piece));
        Ok(())
    }

    /// Waits for the piece under way, and returns its buffer, emptied.
    fn land(&mut self) -> Result<Vec<u8>> {
        let Some((request, mut piece)) = self.travelling.take() else { return Ok(Vec::new()) };
        self.receipt.tags.push(wait(request).map_err(Error::io)?.map_err(failure)?.content_id);
        piece.clear();
        Ok(piece.into())
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.filling.len() == self.piece_bytes && !bytes.is_empty() {
            self.send().context(|| &self.receipt.key)?;
        }
        let room = self.piece_bytes - self.filling.len();
        self.filling.reserve_exact(room);
        self.filling.write(&bytes[..bytes.len().min(room)])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if self.finished {
            return;
        }
        // A piece that lands after the abort would be kept.
        let _ = self.land();
        if let Err(error) = self.receipt.abort(&self.bucket) {
            tracing::warn!("cannot abort the upload of {}: {error}", self.receipt.key);
        }
    }
}

pub struct Part {
    upload: Upload,
    staged: String,
}

impl Part {
    pub fn begin(bucket: &Bucket, staged: &str, target: &str) -> Result<Self> {
        let upload = Upload::begin(bucket, target, PIECE_BYTES)?;
        upload.receipt.save(bucket, &format!("{staged}{BEGUN}"))?;
        Ok(Self { upload, staged: staged.into() })
    }
}

impl Write for Part {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.upload.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl PartWriter for Part {
    fn finish(self: Box<Self>) -> Result<()> {
        self.upload.finish(|receipt, bucket| receipt.save(bucket, &self.staged))
    }
}
