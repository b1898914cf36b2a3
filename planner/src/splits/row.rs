//! Gathers a step's splits in input order, in memory that is paid for first.

use plimsoll_common::{Result, file_list::FileList, input::IndexEntries, size::KIB};

use super::{
    Cutting, Step,
    packed::{PackedSplit, Span},
};
use crate::plan_memory::{Held, PlanMemory};

/// A map task with its split, its result, its runs and its records for the journal.
const TASK_BYTES: u64 = 2 * KIB;
/// The name, size and checksum of a part of the output.
const PART_BYTES: u64 = 512;
/// A file's span, and what is noted about it while the splits are made.
const FILE_BYTES: u64 = size_of::<Span>() as u64 + 16;
/// A file of a running task is unpacked twice: for the task, and to check what that may open.
const UNPACKED_FILE_BYTES: u64 = 256;

pub(super) struct Row<'a> {
    pub files: &'a FileList,
    pub cutting: Cutting,
    memory: &'a PlanMemory,
    pub held: Option<Held>,
    pub steps: Vec<Step>,
    open: Vec<Span>,
    pub has_guesses: bool,
}

/// What the planner holds besides the list of files, if these are shared evenly among the tasks.
pub(crate) fn plan_bytes(files: u64, mean_name_bytes: u64, tasks: u64, capacity: u32) -> u64 {
    let unpacked = files.min(files.div_ceil(tasks.max(1)).saturating_mul(capacity.into()));
    let for_files = files * FILE_BYTES + unpacked * (UNPACKED_FILE_BYTES + 2 * mean_name_bytes);
    tasks.saturating_mul(TASK_BYTES).saturating_add(for_files)
}

impl<'a> Row<'a> {
    pub fn new(files: &'a FileList, cutting: Cutting, memory: &'a PlanMemory) -> Self {
        let (steps, open) = Default::default();
        Self { files, cutting, memory, held: None, steps, open, has_guesses: false }
    }

    /// With more tasks, [`Self::reserve`] is sure to fail.
    pub fn most_tasks(&self) -> u64 {
        self.memory.room() / TASK_BYTES
    }

    /// Pays for about this many splits, before they are made.
    pub fn reserve(&mut self, tasks: u64) -> Result<()> {
        let (files, Cutting { capacity, parts, .. }) = (self.files.len() as u64, self.cutting);
        let bytes = plan_bytes(files, self.files.mean_name_bytes(), tasks, capacity)
            .saturating_add(u64::from(parts) * PART_BYTES);
        let subject =
            format_args!("its input files ({files}), map tasks ({tasks}) and parts ({parts})");
        self.held = Some(self.memory.hold(bytes, subject)?);
        Ok(())
    }

    /// How many spans the open split has.
    pub fn open_spans(&self) -> u64 {
        self.open.len() as u64
    }

    pub fn push(&mut self, span: Span) {
        if let Some(last) = self.open.last_mut().filter(|last| last.file == span.file)
            && let (Some(earlier), Some(later)) = (&mut last.entries, &span.entries)
            && are_adjacent(earlier, later)
        {
            earlier.range.end = later.range.end;
            last.length += span.length;
        } else {
            self.open.push(span);
        }
    }

    pub fn push_alone(&mut self, span: Span) {
        self.close_split();
        self.push(span);
        self.close_split();
    }

    pub fn push_stream(&mut self, file: usize) {
        self.close_split();
        self.steps.push(Step::Stream(file));
    }

    pub fn close_split(&mut self) {
        if !self.open.is_empty() {
            let spans = self.open.drain(..).collect();
            self.steps.push(Step::Split(PackedSplit::new(self.files, spans)));
        }
    }
}

fn are_adjacent(earlier: &IndexEntries, later: &IndexEntries) -> bool {
    !(earlier.partial || later.partial)
        && earlier.range.end == later.range.start
        && earlier.index == later.index
}
