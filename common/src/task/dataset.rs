//! A step's result, as the steps that read it see it: files whose bytes are held by nodes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::RunRef;
use crate::{ErrorKind, Result, io::ReadAt, location::DatasetFile};

/// Where one file of a step's result is now. Each run holds the plain bytes of one part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DatasetRuns {
    pub file: DatasetFile,
    pub runs: Vec<RunRef>,
}

impl DatasetRuns {
    pub fn bytes(&self) -> u64 {
        self.runs.iter().map(|run| run.info.block_bytes).sum()
    }

    /// Joins the runs into one file. Any failure to read one means that it is lost.
    pub fn open(
        &self,
        open_run: impl Fn(&RunRef) -> Result<Arc<dyn ReadAt>>,
    ) -> Result<Arc<dyn ReadAt>> {
        let (mut segments, mut start) = (Vec::new(), 0);
        for run in &self.runs {
            let lost = ErrorKind::RunLost(run.info.id);
            let data = open_run(run).map_err(|error| error.with_kind(lost))?;
            let end = start + run.info.block_bytes;
            segments.push(Segment { start, end, data, lost });
            start = end;
        }
        Ok(Arc::new(Segments(segments)))
    }
}

struct Segment {
    start: u64,
    end: u64,
    data: Arc<dyn ReadAt>,
    lost: ErrorKind,
}

struct Segments(Vec<Segment>);

impl ReadAt for Segments {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let first = self.0.partition_point(|segment| segment.end <= offset);
        let mut filled = 0;
        for segment in &self.0[first..] {
            let position = offset + filled as u64;
            let count = (segment.end - position).min((buffer.len() - filled) as u64) as usize;
            let into = &mut buffer[filled..filled + count];
            let read = segment.data.read_exact_at(into, position - segment.start);
            read.map_err(|error| error.with_kind(segment.lost))?;
            filled += count;
            if filled == buffer.len() {
                break;
            }
        }
        Ok(filled)
    }
}
