//! Splits of equal size, which may span files.

use std::mem::take;

use plimsoll_common::{
    Result,
    input::{Piece, Source, Split},
    size::{KIB, MIB, Size},
    step::{Mapper, StepSpec},
};
use plimsoll_format::input::is_seekable;

use super::{Step, align, extent::Extent, survey::Survey};

const MAX_SPLIT_BYTES: u64 = 256 * MIB;
const MIN_SPLIT_BYTES: u64 = MIB;
/// A user's mapper may be slow, so even little input is shared out.
const MIN_PROGRAM_SPLIT_BYTES: u64 = 4 * KIB;
/// Opening a file costs about as much as reading ten thousand bytes.
const FILES_PER_SPLIT: u64 = 10_000;

pub(super) struct Sizing {
    pub capacity: u64,
    pub min_bytes: u64,
    pub split_bytes: Option<u64>,
    map_tasks: Option<u64>,
    pub per_file: bool,
}

impl Sizing {
    pub fn new(spec: &StepSpec, capacity: u32) -> Self {
        let by_program = matches!(spec.mapper, Mapper::Program(_));
        let split_bytes = spec.tuning.split_bytes.map(|bytes| bytes.max(1));
        let min_bytes = if by_program { MIN_PROGRAM_SPLIT_BYTES } else { MIN_SPLIT_BYTES };
        Self {
            capacity: capacity.max(1).into(),
            min_bytes: min_bytes.min(split_bytes.unwrap_or(u64::MAX)),
            split_bytes,
            map_tasks: spec.tuning.map_tasks.map(u64::from),
            per_file: by_program && spec.programs.per_file,
        }
    }

    /// How many splits to make, and why.
    pub fn count(&self, total: u64, files: u64) -> (u64, String) {
        let (all, capacity, min) = (Size(total), self.capacity, Size(self.min_bytes));
        let by_size = self.split_bytes.map(|bytes| total.div_ceil(bytes));
        let full = total.div_ceil(MAX_SPLIT_BYTES).max(1).next_multiple_of(capacity);
        let (by_bytes, by_files) =
            (full.min(total / self.min_bytes).max(1), files / FILES_PER_SPLIT);
        let (count, reason) = match (self.map_tasks, by_size) {
            (Some(count), _) if Some(count) >= by_size => {
                (count, format!("{all} in the {count} splits that --map-tasks asks for"))
            }
            (_, Some(count)) => (count, format!("{all} in splits of at most --split-size")),
            _ if by_files > by_bytes => {
                (by_files, format!("{files} files, about {FILES_PER_SPLIT} to a task"))
            }
            _ if by_bytes < full => (
                by_bytes,
                format!(
                    "{all} in as many splits as stay at or over {min}; the capacity is {capacity}"
                ),
            ),
            _ => (
                full,
                format!(
                    "{all} in the smallest multiple of the capacity, {capacity}, that keeps each split at or under {}",
                    Size(MAX_SPLIT_BYTES)
                ),
            ),
        };
        (count.clamp(1, total.max(1)), reason)
    }

    /// A compressed file that weighs more would leave cores idle, and is better read as a stream.
    /// Any lighter, and decoding several at once beats decoding them in turn.
    pub fn most_for_one_task(&self, total: u64) -> u64 {
        let shares = self.map_tasks.unwrap_or((self.capacity / 2).max(2)).max(1);
        self.split_bytes.unwrap_or((total / shares).max(self.min_bytes))
    }
}

pub(super) fn cut(
    survey: &Survey,
    sizing: &Sizing,
    extents: Vec<Extent>,
) -> Result<(Vec<Step>, String)> {
    let total: u64 = extents.iter().map(Extent::weight).sum();
    let files = if survey.input.index.is_some() { 0 } else { extents.len() as u64 };
    let (count, reason) = sizing.count(total, files);
    let mark = |number: u64| (u128::from(total) * u128::from(number) / u128::from(count)) as u64;
    let mut marks = (1..count).map(mark).peekable();
    let (mut row, mut position) = (Row::default(), 0);
    for extent in extents {
        let (start, end) = (position, position + extent.weight());
        position = end;
        // What cannot be cut goes to the split that holds its middle.
        let anchor =
            if matches!(extent, Extent::Solid { .. }) { start.midpoint(end) } else { start };
        while marks.next_if(|&mark| mark <= anchor).is_some() {
            row.close_split();
        }
        match extent {
            Extent::Stream(file) => {
                row.close_split();
                row.steps.push(Step::Stream(file));
            }
            Extent::Solid { piece, .. } => row.push(piece),
            Extent::Divisible(piece) => {
                let inside = std::iter::from_fn(|| marks.next_if(|&mark| mark < end));
                let cuts = inside.map(|mark| piece.offset + (mark - start)).collect();
                for (number, part) in divide(survey, piece, cuts)?.into_iter().enumerate() {
                    if number > 0 {
                        row.close_split();
                    }
                    row.push(part);
                }
            }
        }
    }
    row.close_split();
    Ok((row.steps, reason))
}

/// Cuts a piece at `cuts`, or at the boundaries after them where a reader could not find those.
pub(super) fn divide(survey: &Survey, piece: Piece, mut cuts: Vec<u64>) -> Result<Vec<Piece>> {
    let Source::File(file) = &piece.source else { return Ok(vec![piece]) };
    let is_indexed = piece.entries.is_some();
    if cuts.is_empty() || (!is_indexed && survey.is_compressed(file)?) {
        return Ok(vec![piece]);
    }
    let range = piece.offset..piece.offset + piece.length;
    if is_indexed || !is_seekable(&survey.input.form) {
        cuts = align::boundaries(survey, file, range.clone(), &cuts)?;
    }
    cuts.insert(0, range.start);
    cuts.push(range.end);
    cuts.dedup();
    let part = |ends: &[u64]| Piece { offset: ends[0], length: ends[1] - ends[0], ..piece.clone() };
    Ok(cuts.windows(2).map(part).collect())
}

#[derive(Default)]
struct Row {
    steps: Vec<Step>,
    open: Split,
}

impl Row {
    fn push(&mut self, piece: Piece) {
        if let Some(last) = self.open.pieces.last_mut()
            && let (Some(earlier), Some(later)) = (&mut last.entries, &piece.entries)
            && !(earlier.partial || later.partial)
            && earlier.range.end == later.range.start
            && (&last.source, &earlier.index) == (&piece.source, &later.index)
        {
            earlier.range.end = later.range.end;
            last.length += piece.length;
        } else {
            self.open.pieces.push(piece);
        }
    }

    fn close_split(&mut self) {
        if !self.open.pieces.is_empty() {
            self.steps.push(Step::Split(take(&mut self.open)));
        }
    }
}
