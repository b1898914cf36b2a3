//! The records of one user's jobs, in a folder that only that user can open.
//!
//! ```text
//! jobs/ID/job.json        who, what and how far; replaced whole, about once a second
//!         summary.json    the figures of the report; replaced less often
//!         messages.log    appended to; the job holds a lock on it for as long as it lives
//!         stderr          appended to
//!         cancel          made by `plimsoll cancel`; says who asked
//! ```
//!
//! A record that says "running" while nobody holds its lock is that of a job that was killed.

use std::{
    cmp::Reverse,
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use plimsoll_common::{
    Context, Error, Result, config::state_folder, ids::ShortId, progress::JobState, size::MIB,
    summary::JobSummary,
};
use serde::{Serialize, de::DeserializeOwned};

use super::{JobAccount, JobRecord, TaskStderr, stderr};

const JOB: &str = "job.json";
const SUMMARY: &str = "summary.json";
const MESSAGES: &str = "messages.log";
const STDERR: &str = "stderr";
const CANCEL: &str = "cancel";
/// Its time is that of the last pruning.
const PRUNED: &str = "pruned";

const LIMITS: Limits =
    Limits { age: Duration::from_secs(30 * 24 * 60 * 60), records: 1000, bytes: 256 * MIB };
/// Small records are pruned no more often, so that a row of short jobs does not pay for it.
const PRUNE_INTERVAL: Duration = Duration::from_secs(60);
/// Where its lock says nothing, a job is taken to live if its record is this fresh.
const SILENT_AFTER: Duration = Duration::from_secs(60);

struct Limits {
    age: Duration,
    records: usize,
    bytes: u64,
}

pub struct Records(PathBuf);

impl Records {
    pub fn of_this_user() -> Result<Self> {
        let folder = state_folder().ok_or_else(|| Error::io("there is no home folder"))?;
        Ok(Self(folder.join("jobs")))
    }

    pub fn folder(&self, id: &ShortId) -> RecordFolder {
        RecordFolder(self.0.join(&id.0))
    }

    /// The newest first. `host` is this machine's name.
    pub fn list(&self, host: &str) -> Result<Vec<JobRecord>> {
        let folders = self.folders().context(|| self.0.display())?;
        let mut records: Vec<_> = folders.iter().filter_map(|it| it.record(host).ok()).collect();
        records.sort_by_key(|record| Reverse(record.status.started_ms));
        Ok(records)
    }

    fn folders(&self) -> io::Result<Vec<RecordFolder>> {
        let entries = match fs::read_dir(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let ids = entries.flatten().filter_map(|entry| ShortId::parse(entry.file_name().to_str()?));
        Ok(ids.map(|id| self.folder(&id)).collect())
    }

    pub(super) fn create(&self, id: &ShortId) -> Result<RecordWriter> {
        let folder = self.folder(id);
        let create = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder.0)?;
            private_file().append(true).create_new(true).open(folder.0.join(MESSAGES))
        };
        let messages = create().context(|| self.0.display())?;
        // Some cluster file systems have no locks.
        let _ = messages.try_lock();
        Ok(RecordWriter { folder, messages })
    }

    /// `newest` is the record that has just been finished.
    pub(super) fn prune_if_due(&self, newest: &RecordFolder) {
        let stamp = self.0.join(PRUNED);
        let is_due = age(&stamp).is_none_or(|age| age > PRUNE_INTERVAL) || newest.size().0 > MIB;
        if is_due && private_file().truncate(true).open(&stamp).is_ok() {
            self.prune(&LIMITS);
        }
    }

    /// Removes the oldest records of jobs that have ended, until the rest is within the limits.
    fn prune(&self, limits: &Limits) {
        let folders = self.folders().unwrap_or_default();
        let mut sized: Vec<_> = folders.iter().map(|folder| (folder.size(), folder)).collect();
        sized.sort_by_key(|((_, changed), _)| Reverse(*changed));
        let mut total_bytes = 0;
        for (index, ((bytes, changed), folder)) in sized.into_iter().enumerate() {
            total_bytes += bytes;
            let is_old = changed.elapsed().is_ok_and(|age| age > limits.age);
            let is_surplus = is_old || index >= limits.records || total_bytes > limits.bytes;
            if is_surplus && folder.is_locked() != Some(true) {
                folder.remove();
            }
        }
    }
}

pub struct RecordFolder(PathBuf);

impl RecordFolder {
    /// `host` is this machine's name.
    pub fn record(&self, host: &str) -> Result<JobRecord> {
        let record: JobRecord = self.read_json(JOB)?;
        if record.status.state != JobState::Running || self.is_alive(record.host == host) {
            return Ok(record);
        }
        // It may have ended in order since the first look.
        let mut record: JobRecord = self.read_json(JOB)?;
        if record.status.state == JobState::Running {
            record.status.end(JobState::Killed);
        }
        Ok(record)
    }

    pub fn account(&self, host: &str) -> Result<JobAccount> {
        let record = self.record(host)?;
        // A job that failed before it began has none.
        let has_summary = self.0.join(SUMMARY).exists();
        let summary = if has_summary { self.read_json(SUMMARY)? } else { JobSummary::default() };
        Ok(JobAccount { record, summary })
    }

    pub fn messages(&self) -> Result<Vec<u8>> {
        self.read_if_present(MESSAGES)
    }

    pub fn stderr(&self) -> Result<Vec<TaskStderr>> {
        Ok(stderr::decode(&self.read_if_present(STDERR)?))
    }

    /// The job looks for this several times a second.
    pub fn ask_to_cancel(&self, by: &str) -> Result<()> {
        self.replace(CANCEL, by.as_bytes()).context(|| self.0.display())
    }

    fn is_alive(&self, is_on_this_host: bool) -> bool {
        match self.is_locked() {
            Some(true) => true,
            Some(false) if is_on_this_host => false,
            // A shared file system may keep each machine's locks apart.
            _ => age(&self.0.join(JOB)).is_some_and(|age| age < SILENT_AFTER),
        }
    }

    fn is_locked(&self) -> Option<bool> {
        match File::open(self.0.join(MESSAGES)).ok()?.try_lock_shared() {
            Ok(()) => Some(false),
            Err(TryLockError::WouldBlock) => Some(true),
            Err(TryLockError::Error(_)) => None,
        }
    }

    /// Its bytes, and the time of its last change.
    fn size(&self) -> (u64, SystemTime) {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let bytes = entries.filter_map(|entry| entry.metadata().ok()).map(|it| it.len()).sum();
        let changed = fs::metadata(self.0.join(JOB)).or_else(|_| fs::metadata(&self.0));
        (bytes, changed.and_then(|it| it.modified()).unwrap_or(SystemTime::UNIX_EPOCH))
    }

    fn read_json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let path = self.0.join(name);
        let bytes = fs::read(&path).context(|| path.display())?;
        serde_json::from_slice(&bytes).map_err(Error::io).context(|| path.display())
    }

    fn read_if_present(&self, name: &str) -> Result<Vec<u8>> {
        let path = self.0.join(name);
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            bytes => bytes.context(|| path.display()),
        }
    }

    /// A reader sees the old content or the new, never a part.
    fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let new = self.0.join(format!("{name}.new"));
        private_file().truncate(true).open(&new)?.write_all(bytes)?;
        fs::rename(new, self.0.join(name))
    }

    pub(super) fn remove(&self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// A job's hold on its own record. Dropping it tells readers that the job is over.
pub(super) struct RecordWriter {
    pub folder: RecordFolder,
    messages: File,
}

impl RecordWriter {
    pub fn append(&mut self, messages: &[u8], stderr: &[u8]) -> io::Result<()> {
        self.messages.write_all(messages)?;
        if !stderr.is_empty() {
            private_file().append(true).open(self.folder.0.join(STDERR))?.write_all(stderr)?;
        }
        Ok(())
    }

    /// Returns the size of the file.
    pub fn write_record(&self, record: &JobRecord) -> io::Result<usize> {
        self.write_json(JOB, record)
    }

    pub fn write_summary(&self, summary: &JobSummary) -> io::Result<()> {
        self.write_json(SUMMARY, summary).map(drop)
    }

    fn write_json(&self, name: &str, value: &impl Serialize) -> io::Result<usize> {
        let bytes = serde_json::to_vec(value)?;
        self.folder.replace(name, &bytes).map(|()| bytes.len())
    }

    pub fn cancelled_by(&self) -> Option<String> {
        fs::read_to_string(self.folder.0.join(CANCEL)).ok()
    }
}

fn private_file() -> fs::OpenOptions {
    let mut options = File::options();
    options.write(true).create(true).mode(0o600);
    options
}

fn age(path: &Path) -> Option<Duration> {
    Some(fs::metadata(path).ok()?.modified().ok()?.elapsed().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(24 * 60 * 60);

    /// Record `n` is `n` days old and has 10 kB. The job of the oldest, number 5, still runs.
    fn left_by(limits: Limits) -> Vec<u32> {
        let root = tempfile::tempdir().unwrap();
        let records = Records(root.path().into());
        let mut writers = Vec::new();
        for number in 0..=5 {
            let mut writer = records.create(&ShortId::from_bits(number)).unwrap();
            writer.append(b"", &[0; 10_000]).unwrap();
            writer.write_record(&JobRecord::default()).unwrap();
            let file = File::open(writer.folder.0.join(JOB)).unwrap();
            file.set_modified(SystemTime::now() - DAY * number).unwrap();
            writers.push(writer);
        }
        writers.drain(..5);
        records.prune(&limits);
        (0..=5).filter(|&number| records.folder(&ShortId::from_bits(number)).0.exists()).collect()
    }

    #[test]
    fn the_oldest_records_go_first_and_a_running_job_keeps_its_own() {
        assert_eq!(left_by(LIMITS), [0, 1, 2, 3, 4, 5]);
        assert_eq!(left_by(Limits { age: DAY * 7 / 2, ..LIMITS }), [0, 1, 2, 3, 5]);
        assert_eq!(left_by(Limits { records: 3, ..LIMITS }), [0, 1, 2, 5]);
        assert_eq!(left_by(Limits { bytes: 25_000, ..LIMITS }), [0, 1, 5]);
    }
}
