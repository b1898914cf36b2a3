//! Splits of equal size, which may span files.

use plimsoll_common::{
    Result,
    input::{RecordForm, Splitting},
    size::{KIB, MIB, Size},
    step::StepSpec,
};
use plimsoll_format::input::{GUESS_BYTES, is_seekable};

use super::{Cutting, align, extent::Extent, packed::Span, row::Row, survey::Survey};

const MAX_SPLIT_BYTES: u64 = 256 * MIB;
const MIN_SPLIT_BYTES: u64 = MIB;
/// A user's mapper may be slow, so even little input is shared out.
const MIN_PROGRAM_SPLIT_BYTES: u64 = 4 * KIB;
/// Opening a file costs about as much as reading ten thousand bytes.
const MAX_FILES_PER_SPLIT: u64 = 10_000;
const MIN_FILES_PER_SPLIT: u64 = 256;
/// About how many files the running tasks should have between them, as those are held unpacked.
const RUNNING_FILES: u64 = 65_536;
/// For smaller splits, guesses would read nearly as much as a scan.
const MIN_GUESSED_SPLIT_BYTES: u64 = 4 * GUESS_BYTES as u64;

pub(super) struct Sizing {
    pub capacity: u64,
    pub min_bytes: u64,
    pub split_bytes: Option<u64>,
    map_tasks: Option<u64>,
    pub per_file: bool,
    by_program: bool,
    decodes_in_tasks: bool,
}

impl Sizing {
    pub fn new(spec: &StepSpec, cutting: Cutting) -> Self {
        let by_program = spec.mapper.runs_outside();
        let split_bytes = spec.tuning.split_bytes.map(|bytes| bytes.max(1));
        let min_bytes = if by_program { MIN_PROGRAM_SPLIT_BYTES } else { MIN_SPLIT_BYTES };
        Self {
            capacity: cutting.capacity.max(1).into(),
            min_bytes: min_bytes.min(split_bytes.unwrap_or(u64::MAX)),
            split_bytes,
            map_tasks: spec.tuning.map_tasks.map(u64::from),
            per_file: by_program && spec.programs.per_file,
            by_program,
            decodes_in_tasks: cutting.decodes_in_tasks,
        }
    }

    /// How many splits to make, and why.
    pub fn count(&self, total: u64, files: u64) -> (u64, String) {
        let (all, capacity, min) = (Size(total), self.capacity, Size(self.min_bytes));
        let by_size = self.split_bytes.map(|bytes| total.div_ceil(bytes));
        let full = total.div_ceil(MAX_SPLIT_BYTES).max(1).next_multiple_of(capacity);
        let files_per_split = files_per_split(capacity);
        let (by_bytes, by_files) =
            (full.min(total / self.min_bytes).max(1), files / files_per_split);
        let (count, reason) = match (self.map_tasks, by_size) {
            (Some(count), _) if Some(count) >= by_size => {
                (count, format!("{all} in the {count} splits that --map-tasks asks for"))
            }
            (_, Some(count)) => (count, format!("{all} in splits of at most --split-size")),
            _ if by_files > by_bytes => {
                (by_files, format!("{files} files, about {files_per_split} to a task"))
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

    /// A compressed file that weighs more is read as a stream, and cut into chunks for all cores.
    ///
    /// Streams are decoded one after another, so that is only for a file that is much of the input.
    /// The number of cores plays no part, or more of them would make more of the work serial.
    pub fn most_for_one_task(&self, total: u64) -> u64 {
        if let Some(bytes) = self.split_bytes {
            return bytes;
        }
        let share = match self.map_tasks {
            Some(tasks) => total / tasks.max(1),
            None if self.decodes_in_tasks => u64::MAX,
            // Most programs are much slower than a decoder, so even three files are better shared.
            None if self.by_program => total / 10 * 3,
            None => total / 3 * 2,
        };
        share.max(self.min_bytes)
    }
}

pub(super) fn files_per_split(capacity: u64) -> u64 {
    (RUNNING_FILES / capacity.max(1)).clamp(MIN_FILES_PER_SPLIT, MAX_FILES_PER_SPLIT)
}

/// Returns why there are so many splits.
pub(super) fn cut(
    survey: &Survey,
    sizing: &Sizing,
    extents: impl Iterator<Item = Extent> + Clone,
    row: &mut Row,
) -> Result<String> {
    let (mut total, mut files) = (0, 0);
    for extent in extents.clone() {
        total += extent.weight();
        files += u64::from(survey.input.index.is_none());
    }
    let (count, reason) = sizing.count(total, files);
    // Splits are cut by bytes, so one of them could get all the small files.
    let most_spans = match (sizing.map_tasks, &survey.input.index) {
        (None, None) => 2 * files_per_split(sizing.capacity),
        _ => u64::MAX,
    };
    row.reserve(count.max(row.files.len() as u64 / most_spans))?;
    let mark = |number: u64| (u128::from(total) * u128::from(number) / u128::from(count)) as u64;
    let mut marks = (1..count).map(mark).peekable();
    let mut position = 0;
    for extent in extents {
        let (start, end) = (position, position + extent.weight());
        position = end;
        // What cannot be cut goes to the split that holds its middle.
        let anchor =
            if matches!(extent, Extent::Solid { .. }) { start.midpoint(end) } else { start };
        while marks.next_if(|&mark| mark <= anchor).is_some() {
            row.close_split();
        }
        if row.open_spans() >= most_spans {
            row.close_split();
        }
        match extent {
            Extent::Stream(file) => row.push_stream(file),
            Extent::Solid { span, .. } => row.push(span),
            Extent::Divisible(span) => {
                let inside = std::iter::from_fn(|| marks.next_if(|&mark| mark < end));
                let cuts = inside.map(|mark| span.offset + (mark - start)).collect();
                for (number, part) in divide(survey, row, span, cuts)?.into_iter().enumerate() {
                    if number > 0 {
                        row.close_split();
                    }
                    row.push(part);
                }
            }
        }
    }
    row.close_split();
    Ok(reason)
}

/// Cuts a span at `cuts`, or at the boundaries after them where a reader could not find those.
pub(super) fn divide(
    survey: &Survey,
    row: &mut Row,
    span: Span,
    mut cuts: Vec<u64>,
) -> Result<Vec<Span>> {
    if cuts.is_empty() {
        return Ok(vec![span]);
    }
    let (file, is_indexed) = (row.files.get(span.file), span.entries.is_some());
    if !is_indexed && survey.is_compressed(&file)? {
        return Ok(vec![span]);
    }
    let range = span.offset..span.offset + span.length;
    let may_guess = row.cutting.guesses_cuts
        && !is_indexed
        && survey.input.splitting == Splitting::Equal
        && span.length / cuts.len() as u64 >= MIN_GUESSED_SPLIT_BYTES;
    if may_guess && let RecordForm::Csv(dialect) = survey.input.form {
        cuts = align::guessed_boundaries(survey, (&file, dialect), range.clone(), &cuts)?;
        row.has_guesses = true;
    } else if is_indexed || !is_seekable(&survey.input.form) {
        cuts = align::boundaries(survey, &file, range.clone(), &cuts)?;
    }
    cuts.insert(0, range.start);
    cuts.push(range.end);
    cuts.dedup();
    let part = |ends: &[u64]| Span { offset: ends[0], length: ends[1] - ends[0], ..span.clone() };
    Ok(cuts.windows(2).map(part).collect())
}
