//! Record boundaries for forms that a reader cannot find from an offset.
//!
//! Only a read from the top can tell whether a line break is inside quotes. To share that read
//! among threads, each guesses that the first terminator after its cut is a boundary, and reads
//! on from there. The stretch before it proves the guess; a stretch that began at a wrong guess
//! is read again.
//!
//! Large CSV files need not be read here at all: see [`guessed_boundaries`].

use std::{ops::Range, sync::Arc};

use plimsoll_common::{
    Result,
    csv::Dialect,
    input::{InputSpec, RecordForm},
    io::ReadAt,
    location::InputFile,
};
use plimsoll_format::input::{
    Cursor, OutputFraming, STEP_BYTES, is_cut_at_terminators, naming, range_bytes,
};

use super::survey::Survey;

/// A boundary at or after each of the ascending `cuts`. `range` starts at one.
pub(super) fn boundaries(
    survey: &Survey,
    file: &InputFile,
    range: Range<u64>,
    cuts: &[u64],
) -> Result<Vec<u64>> {
    let scan = Scan { survey, data: survey.storage.open(file)?, range };
    scan.boundaries(cuts).map_err(naming(&file.location))
}

/// A likely start of a row after each of the ascending `cuts`, from a short look at each.
///
/// The tasks prove them. One that began at a row's start fails unless it ends exactly at the end of
/// its piece, so if all succeed, all began rightly. If any fails, the driver has the step cut
/// again with [`boundaries`], and keeps nothing of the first try.
pub(super) fn guessed_boundaries(
    survey: &Survey,
    (file, dialect): (&InputFile, Dialect),
    range: Range<u64>,
    cuts: &[u64],
) -> Result<Vec<u64>> {
    let lines = InputSpec { cleaning: survey.input.cleaning, ..InputSpec::default() };
    let guesses = survey.each(cuts, |&cut| {
        // Each has a reader of its own, as one remote reader serves one request at a time.
        let scan = Scan { survey, data: survey.storage.open(file)?, range: range.clone() };
        let mut cursor = scan.cursor_at(&lines, cut)?;
        cursor.find_boundary(scan.range.end)?;
        cursor.guess_row_start(dialect)
    });
    let mut guesses =
        guesses.into_iter().collect::<Result<Vec<_>>>().map_err(naming(&file.location))?;
    guesses.sort_unstable();
    Ok(guesses)
}

struct Scan<'a> {
    survey: &'a Survey<'a>,
    data: Arc<dyn ReadAt>,
    range: Range<u64>,
}

impl Scan<'_> {
    fn boundaries(&self, cuts: &[u64]) -> Result<Vec<u64>> {
        let (input, Range { start, end }) = (self.survey.input, self.range.clone());
        if let RecordForm::Fixed { length, delimiter } = &input.form {
            let stride = (length + delimiter.len()) as u64;
            let round = |cut: &u64| (start + (cut - start).next_multiple_of(stride)).min(end);
            return Ok(cuts.iter().map(round).collect());
        }
        let terminator = OutputFraming::of_form(&input.form).close().to_vec();
        let overlap = terminator.len() as u64;
        let (form, cleaning) = (RecordForm::Delimited(terminator), input.cleaning);
        let plain = InputSpec { form, cleaning, ..InputSpec::default() };
        let mut guesses = vec![start];
        for &cut in cuts {
            if cut > guesses[guesses.len() - 1] {
                let mut cursor = self.cursor_at(&plain, cut.saturating_sub(overlap).max(start))?;
                cursor.find_boundary(end)?;
                guesses.push(cursor.position());
            }
        }
        let stretches: Vec<_> = guesses.windows(2).map(|ends| ends[0]..ends[1]).collect();
        match &input.form {
            form if is_cut_at_terminators(form) => Ok(guesses),
            RecordForm::Grouped { delimiter, count } if delimiter == b"\n" => {
                self.by_counting_lines(&stretches, *count as u64)
            }
            _ => self.by_proving_guesses(&stretches),
        }
    }

    fn by_proving_guesses(&self, stretches: &[Range<u64>]) -> Result<Vec<u64>> {
        let read = |stretch: &Range<u64>| {
            let mut cursor = self.cursor_at(self.survey.input, stretch.start)?;
            if stretch.start == 0 && self.survey.input.index.is_none() {
                cursor.read_header(&Default::default())?;
            }
            match cursor.skip_to_boundary(stretch.end) {
                Ok(()) => Ok(cursor.position()),
                // The task that gets the rest meets the same record, and names its line.
                Err(_) if cursor.is_at_fault() => Ok(self.range.end),
                Err(error) => Err(error),
            }
        };
        let mut boundary = self.range.start;
        let prove = |(stretch, guessed): (&Range<u64>, Result<u64>)| {
            if boundary == stretch.start {
                boundary = guessed?;
            } else if boundary < stretch.end {
                boundary = read(&(boundary..stretch.end))?;
            }
            Ok(boundary)
        };
        stretches.iter().zip(self.survey.each(stretches, read)).map(prove).collect()
    }

    /// Most guesses would be wrong here, but each is a line's start, and counting those is enough.
    fn by_counting_lines(&self, stretches: &[Range<u64>], per_record: u64) -> Result<Vec<u64>> {
        let lines = InputSpec {
            max_record_bytes: self.survey.input.max_record_bytes,
            ..InputSpec::default()
        };
        let counts = self.survey.each(stretches, |stretch| {
            let mut cursor = self.cursor_at(&lines, stretch.start)?;
            cursor.count_lines_from(0);
            cursor.skip_bytes_to(stretch.end).map(|()| cursor.lines())
        });
        let mut before = 0;
        let finish_record = |(stretch, count): (&Range<u64>, Result<u64>)| {
            before += count?;
            let mut cursor = self.cursor_at(&lines, stretch.end)?;
            cursor.skip_records(before.next_multiple_of(per_record) - before)?;
            Ok(cursor.position())
        };
        stretches.iter().zip(counts).map(finish_record).collect()
    }

    fn cursor_at(&self, input: &InputSpec, offset: u64) -> Result<Cursor> {
        let mut cursor = Cursor::new(input, self.survey.budget, STEP_BYTES)?;
        cursor.restart(range_bytes(self.data.clone(), offset..self.range.end), offset);
        cursor.begin_text()?;
        Ok(cursor)
    }
}
