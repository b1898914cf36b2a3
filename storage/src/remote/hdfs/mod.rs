//! One HDFS name service. A rename is one step here, as on a local disk.

mod blocks;
mod name_nodes;
mod rpc;
mod writer;

use std::{
    fs::File,
    io::{self, BufReader, Write},
    ops::Range,
};

use hadoop_native::config::Configuration;
use hdfs_native::{Client, HdfsError, WriteOptions, client::FileStatus, file::FileReader};
use plimsoll_common::{Context, Error, Result, location::InputFile, parallel};
use rpc::Rpc;
use writer::{WRITE_BYTES, Writer};

use super::{Commit, Object, REQUESTS, Store, wait};
use crate::{
    PartWriter, StorageSettings,
    item::{Item, changed},
    part::{SUCCESS, hidden_key, random},
};

/// The client queues all of a request that has arrived, so this bounds its memory.
const REQUEST_BYTES: usize = 4 << 20;

pub struct Cluster {
    client: Client,
    rpc: Rpc,
    locator: blocks::Locator,
}

impl Cluster {
    pub fn connect(name: &str, settings: &StorageSettings) -> Result<Self> {
        let hadoop = Configuration::new(None, None).map_err(Error::usage)?;
        let mut addresses = name_nodes::find(name, settings, &hadoop)?;
        name_nodes::put_active_first(&mut addresses)?;
        let client = name_nodes::client(&addresses)?;
        Ok(Self { client, rpc: Rpc::new(addresses, hadoop), locator: Default::default() })
    }

    fn create(&self, key: &str, options: WriteOptions) -> hdfs_native::Result<Writer> {
        Writer::create(&self.client, path(key), options)
    }

    fn rename(&self, from: &str, to: &str, replace: bool) -> Result<()> {
        wait(self.client.rename(&path(from), &path(to), replace)).map_err(failure)
    }

    fn exists(&self, key: &str) -> Result<bool> {
        Ok(self.item(key)?.is_some())
    }
}

impl Store for Cluster {
    fn item(&self, key: &str) -> Result<Option<Item>> {
        Ok(if_present(wait(self.client.get_file_info(&path(key))))?.as_ref().map(item))
    }

    fn check_closed(&self, key: &str) -> Result<()> {
        if wait(self.rpc.is_file_closed(path(key)))? {
            return Ok(());
        }
        Err(Error::input(format_args!(
            "it is open for writing, so its end cannot be read; wait for its writer, or if that \
             has died, run `hdfs debug recoverLease -path {}`",
            path(key)
        )))
    }

    fn each_child(&self, folder: &str, visit: &mut dyn FnMut(String, Item)) -> Result<()> {
        let folder = path(folder);
        let (entries, mut has_begun) = (self.client.list_status_iter(&folder, false), false);
        while let Some(entry) = wait(entries.next()) {
            let entry = match entry {
                Err(HdfsError::FileNotFound(_)) if !has_begun => break,
                entry => entry.map_err(failure)?,
            };
            has_begun = true;
            // The listing of a file is that file.
            if entry.path.trim_end_matches('/') != folder {
                visit(entry.path.rsplit('/').next().unwrap_or_default().to_owned(), item(&entry));
            }
        }
        Ok(())
    }

    fn open(&self, key: &str, listed: &InputFile) -> Result<Box<dyn Object>> {
        let InputFile { location, size, version, .. } = listed;
        let reader = wait(self.client.read(&path(key))).map_err(failure).context(|| location)?;
        // The reader has its list of blocks, whose bytes never change; one look after that will do.
        let now = self.item(key).context(|| location)?;
        if now != Some(Item::File { size: *size, version: *version })
            || Some(reader.file_length() as u64) != *size
        {
            return Err(changed(location));
        }
        Ok(Box::new(Listed { reader, file: listed.clone() }))
    }

    fn hosts(&self, key: &str, range: Range<u64>) -> Vec<String> {
        self.locator.hosts(&self.rpc, path(key), range)
    }

    fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        if_present(wait(async {
            let reader = self.client.read(&path(key)).await?;
            Ok(reader.read_range(0, reader.file_length()).await?.into())
        }))
    }

    fn put(&self, key: &str, bytes: Vec<u8>, replace: bool) -> Result<bool> {
        let mut writer = match self.create(key, WriteOptions::default().overwrite(replace)) {
            Err(HdfsError::AlreadyExists(_)) if !replace => return Ok(false),
            writer => writer.map_err(failure)?,
        };
        writer.write_all(&bytes)?;
        Box::new(writer).finish().map(|()| true)
    }

    fn upload(&self, key: &str, file: &File) -> Result<()> {
        let staged = format!("{}-{:016x}", hidden_key(key), random());
        let copy = || {
            let mut writer = self.create(&staged, WriteOptions::default()).map_err(failure)?;
            io::copy(&mut BufReader::with_capacity(WRITE_BYTES, file), &mut writer)?;
            Box::new(writer).finish()?;
            self.rename(&staged, key, true)
        };
        copy().inspect_err(|_| drop(self.remove(&staged)))
    }

    fn remove(&self, key: &str) -> Result<()> {
        wait(self.client.delete(&path(key), true)).map(drop).map_err(failure)
    }

    fn create_part(&self, staged: &str, _: &str) -> Result<Box<dyn PartWriter>> {
        // A late attempt must not bring the staging back.
        let options = WriteOptions::default().overwrite(true).create_parent(false);
        Ok(Box::new(self.create(staged, options).map_err(failure)?))
    }

    fn publish(&self, Commit { output, attempts, parts }: &Commit<'_>) -> Result<()> {
        let ready = format!("{attempts}-ready");
        if self.exists(attempts)? {
            self.put(&format!("{ready}/{SUCCESS}"), Vec::new(), true)?;
            parallel::try_each(parts, REQUESTS, |(staged, name)| {
                let target = format!("{ready}/{name}");
                if let Some((folder, _)) = name.split_once('/') {
                    let folder = path(&format!("{ready}/{folder}"));
                    wait(self.client.mkdirs(&folder, 0o755, true)).map_err(failure)?;
                }
                let moved = self.rename(&format!("{attempts}/{staged}"), &target, false);
                if moved.is_err() && self.exists(&target)? { Ok(()) } else { moved }
            })?;
            self.remove(attempts)?;
        }
        if !self.exists(&ready)? {
            // Either an earlier call has moved it into place, or someone has removed it.
            let is_published = self.exists(&format!("{output}/{SUCCESS}"))?;
            return if is_published { Ok(()) } else { Err(Error::io("the staged parts are gone")) };
        }
        if let Some(old) = if_present(wait(self.client.get_file_info(&path(output))))? {
            wait(self.client.set_permission(&path(&ready), old.permission.into()))
                .map_err(failure)?;
            self.rename(output, &format!("{attempts}-replaced"), false)?;
        }
        self.rename(&ready, output, false)
    }
}

struct Listed {
    reader: FileReader,
    file: InputFile,
}

impl Object for Listed {
    fn fill(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        let offsets = (offset as usize..).step_by(REQUEST_BYTES);
        for (range, offset) in buffer.chunks_mut(REQUEST_BYTES).zip(offsets) {
            let read = wait(self.reader.read_range_buf(range, offset));
            read.map_err(failure).context(|| &self.file.location)?;
        }
        Ok(())
    }
}

fn path(key: &str) -> String {
    format!("/{key}")
}

fn item(status: &FileStatus) -> Item {
    if status.isdir {
        return Item::Folder { identity: 0 };
    }
    Item::File { size: Some(status.length as u64), version: status.modification_time }
}

fn if_present<T>(result: hdfs_native::Result<T>) -> Result<Option<T>> {
    match result {
        Err(HdfsError::FileNotFound(_)) => Ok(None),
        result => result.map(Some).map_err(failure),
    }
}

/// Whether the name node raised the Java exception of this name.
fn is_exception(error: &HdfsError, name: &str) -> bool {
    matches!(error, HdfsError::RPCError(class, _) if class.rsplit('.').next() == Some(name))
}

/// The name node's messages go on with a Java stack trace.
fn failure(error: HdfsError) -> Error {
    Error::io(error.to_string().lines().next().unwrap_or_default())
}
