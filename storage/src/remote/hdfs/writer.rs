//! Writes one file, and waits for the name node where that lags behind the data nodes.

use std::{
    io::{self, Write},
    thread,
    time::{Duration, Instant},
};

use bytes::Bytes;
use hdfs_native::{Client, HdfsError, WriteOptions, file::FileWriter};
use plimsoll_common::{Error, Result};

use super::{failure, is_exception};
use crate::{PartWriter, remote::wait};

pub const WRITE_BYTES: usize = 1 << 20;
const RECOVERY_LIMIT: Duration = Duration::from_secs(120);
const RECOVERY_PAUSE: Duration = Duration::from_secs(1);

pub struct Writer {
    client: Client,
    path: String,
    /// `None` once a write has failed.
    file: Option<FileWriter>,
    written: usize,
}

impl Writer {
    pub fn create(
        client: &Client,
        path: String,
        options: WriteOptions,
    ) -> hdfs_native::Result<Self> {
        let file = wait(client.create(&path, options))?;
        Ok(Self { client: client.clone(), path, file: Some(file), written: 0 })
    }

    fn take_file(&mut self) -> Result<FileWriter> {
        self.file.take().ok_or_else(|| Error::io("an earlier write to it has failed"))
    }

    /// Returns how many of the bytes are written.
    fn write_some(&mut self, bytes: &[u8]) -> Result<usize> {
        let mut file = self.take_file()?;
        match wait(file.write_bytes(Bytes::copy_from_slice(bytes))) {
            Ok(count) => {
                self.file = Some(file);
                Ok(count)
            }
            Err(error) if is_exception(&error, "NotReplicatedYetException") => {
                drop(file);
                self.reopen(bytes.len())
            }
            Err(error) => Err(failure(error)),
        }
    }

    /// The name node grants no further block until the data nodes have reported the earlier ones.
    /// `hdfs-native` cannot ask again, as it has forgotten its last block by then. So the name node
    /// is told to close the file, and the rest is appended. Returns how much of the interrupted
    /// write the file holds.
    fn reopen(&mut self, interrupted: usize) -> Result<usize> {
        let start = Instant::now();
        let mut pause = RECOVERY_PAUSE;
        loop {
            match wait(self.client.recover_lease(&self.path)) {
                Ok(true) => break,
                // The second answer, too, means that a block is yet to be reported.
                Ok(false) | Err(HdfsError::AlreadyExists(_)) => {}
                Err(error) => return Err(failure(error)),
            }
            if start.elapsed() > RECOVERY_LIMIT {
                return Err(Error::io("the data nodes have not reported its blocks in time"));
            }
            // Asking again restarts a recovery that is under way, so the pauses must outgrow it.
            thread::sleep(pause);
            pause *= 2;
        }
        let length = wait(self.client.get_file_info(&self.path)).map_err(failure)?.length;
        if !(self.written..=self.written + interrupted).contains(&length) {
            let written = self.written;
            return Err(Error::io(format_args!("HDFS holds {length} of the {written} bytes sent")));
        }
        self.file = Some(wait(self.client.append(&self.path)).map_err(failure)?);
        Ok(length - self.written)
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(WRITE_BYTES)];
        let mut done = 0;
        while done < bytes.len() {
            let count = self.write_some(&bytes[done..])?;
            self.written += count;
            done += count;
        }
        Ok(done)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl PartWriter for Writer {
    fn finish(mut self: Box<Self>) -> Result<()> {
        wait(self.take_file()?.close()).map_err(failure)
    }
}
