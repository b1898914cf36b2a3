//! Hands what programs have written to standard error to the planner, a little with each report.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    path::PathBuf,
};

use parking_lot::Mutex;
use plimsoll_common::{ids::AttemptId, summary::TaskName};
use plimsoll_wire::session::StderrChunk;

const BYTES_PER_REPORT: u64 = 256 << 10;
const CUT_SHORT: &[u8] = b"\n[the job's record is full; the rest is left out]\n";

/// The logs that are being written, or have not yet been sent whole.
#[derive(Default)]
pub(super) struct TaskLogs(Mutex<Vec<TaskLog>>);

struct TaskLog {
    task: TaskName,
    attempt: AttemptId,
    /// The file appears with the program's first line.
    path: PathBuf,
    sent_bytes: u64,
    has_ended: bool,
}

impl TaskLogs {
    pub fn begin(&self, task: TaskName, attempt: AttemptId, path: PathBuf) {
        self.0.lock().push(TaskLog { task, attempt, path, sent_bytes: 0, has_ended: false });
    }

    pub fn end(&self, attempt: AttemptId) {
        if let Some(log) = self.0.lock().iter_mut().rfind(|log| log.attempt == attempt) {
            log.has_ended = true;
        }
    }

    /// What is new within the first `limit_bytes` of each log, and whether there may be more.
    pub fn take(&self, limit_bytes: u64) -> (Vec<StderrChunk>, bool) {
        let (mut chunks, mut room) = (Vec::new(), BYTES_PER_REPORT);
        self.0.lock().retain_mut(|log| {
            if room == 0 {
                return true;
            }
            let text = log.read(room, limit_bytes).unwrap_or_default();
            room = room.saturating_sub(text.len() as u64);
            if !text.is_empty() && limit_bytes > 0 {
                chunks.push(StderrChunk { task: log.task, attempt: log.attempt, text });
            }
            let is_sent_whole = log.has_ended && room > 0;
            if is_sent_whole {
                let _ = fs::remove_file(&log.path);
            }
            !is_sent_whole
        });
        (chunks, room == 0)
    }
}

impl TaskLog {
    fn read(&mut self, room: u64, limit_bytes: u64) -> io::Result<Vec<u8>> {
        let mut text = Vec::new();
        if self.sent_bytes == u64::MAX {
            return Ok(text);
        }
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.sent_bytes))?;
        let wanted = limit_bytes.saturating_sub(self.sent_bytes);
        // One byte more tells whether the limit cuts anything off.
        file.take(room.min(wanted.saturating_add(1))).read_to_end(&mut text)?;
        self.sent_bytes += text.len() as u64;
        if text.len() as u64 > wanted {
            text.pop();
            text.extend_from_slice(CUT_SHORT);
            self.sent_bytes = u64::MAX;
        }
        Ok(text)
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_common::{ids::StepId, summary::TaskKind};

    use super::*;

    fn drain(logs: &TaskLogs, limit_bytes: u64) -> Vec<u8> {
        let mut text = Vec::new();
        loop {
            let (chunks, has_more) = logs.take(limit_bytes);
            text.extend(chunks.into_iter().flat_map(|chunk| chunk.text));
            if !has_more {
                return text;
            }
        }
    }

    #[test]
    fn each_byte_is_sent_once_up_to_the_limit() {
        let folder = tempfile::tempdir().unwrap();
        let (path, logs) = (folder.path().join("log"), TaskLogs::default());
        let task = TaskName { step: StepId(0), kind: TaskKind::Map, number: 0 };
        logs.begin(task, AttemptId(1), path.clone());
        assert!(drain(&logs, u64::MAX).is_empty());

        let text: Vec<u8> = (0..700_000u32).map(|number| (number % 251) as u8).collect();
        fs::write(&path, &text[..600_000]).unwrap();
        assert!(drain(&logs, u64::MAX) == text[..600_000]);
        fs::write(&path, &text).unwrap();
        assert_eq!(drain(&logs, 600_010), [&text[600_000..600_010], CUT_SHORT].concat());

        logs.end(AttemptId(1));
        assert!(drain(&logs, u64::MAX).is_empty() && !path.exists());
    }
}
