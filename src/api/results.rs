//! Reads a job's records while it writes them.
//!
//! They pass through a scratch file, and not a pipe. So a slow reader holds up no task, and a loop
//! over one dataset can run jobs of its own.

use std::{fs::File, os::unix::fs::FileExt, sync::Arc, time::Duration};

use plimsoll_common::{Result, calls::FrameHeader};
use plimsoll_functions::value::Value;

use super::job::RunningJob;

/// How long a reader that has caught up waits before it looks again.
const PAUSE: Duration = Duration::from_millis(2);

pub struct Results {
    job: RunningJob,
    /// `None` for a job that writes a folder.
    file: Option<Arc<File>>,
    offset: u64,
    frame: Vec<u8>,
    position: usize,
}

pub enum Next<'a> {
    Record(Value<'a>),
    /// Nothing has come yet. [`Results::wait`] gives it time.
    Pending,
    /// The job has succeeded.
    End,
}

impl Results {
    pub(super) fn new(job: RunningJob, file: Option<Arc<File>>) -> Self {
        Self { job, file, offset: 0, frame: Vec::new(), position: 0 }
    }

    pub fn job(&self) -> &RunningJob {
        &self.job
    }

    pub fn wait(&self) {
        self.job.wait(PAUSE);
    }

    #[inline]
    pub fn poll(&mut self) -> Result<Next<'_>> {
        while self.position == self.frame.len() {
            // Asked first, so that all that a finished job wrote is seen below.
            let ended = self.job.wait(Duration::ZERO);
            if !self.read_frame()? {
                return ended.map_or(Ok(Next::Pending), |result| result.map(|()| Next::End));
            }
        }
        let mut rest = &self.frame[self.position..];
        let value = Value::take(&mut rest);
        self.position = self.frame.len() - rest.len();
        Ok(Next::Record(value))
    }

    /// Returns false unless the next frame is there whole.
    fn read_frame(&mut self) -> Result<bool> {
        let Some(file) = &self.file else { return Ok(false) };
        let (size, start) = (file.metadata()?.len(), self.offset + FrameHeader::BYTES as u64);
        if start > size {
            return Ok(false);
        }
        let bytes = FrameHeader::read(&**file, self.offset)?.bytes;
        if start + bytes > size {
            return Ok(false);
        }
        self.frame.resize(bytes as usize, 0);
        file.read_exact_at(&mut self.frame, start)?;
        (self.offset, self.position) = (start + bytes, 0);
        Ok(true)
    }
}
