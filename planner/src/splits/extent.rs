//! The input as a row of stretches, each weighed by the work it stands for.

use plimsoll_common::{
    Result,
    file_list::FileList,
    input::{Cleaning, RecordForm},
    location::InputFile,
};

use super::{equal::Sizing, packed::Span, survey::Survey};

/// What a compressed byte is taken to decode to.
const COMPRESSION_RATIO: u64 = 4;

#[derive(Clone)]
pub(super) enum Extent {
    /// May be cut at any byte.
    Divisible(Span),
    /// Goes to one task.
    Solid { span: Span, weight: u64 },
    /// The file of this number.
    Stream(usize),
}

impl Extent {
    pub fn weight(&self) -> u64 {
        match self {
            Self::Divisible(span) => span.length,
            Self::Solid { weight, .. } => *weight,
            Self::Stream(_) => 0,
        }
    }
}

fn size(file: &InputFile) -> u64 {
    file.size.unwrap_or(0)
}

fn weight(file: &InputFile, is_compressed: bool) -> u64 {
    size(file) * if is_compressed { COMPRESSION_RATIO } else { 1 }
}

/// Which files are compressed, as far as that matters to the splits.
pub(super) fn find_compressed(
    survey: &Survey,
    sizing: &Sizing,
    files: &FileList,
) -> Result<Vec<bool>> {
    let stored: u64 = files.iter().map(|file| size(&file)).sum();
    // Opening every small file here would double the cost of a job on many of them.
    let worth_a_look = (stored / sizing.count(stored, 0).0 / COMPRESSION_RATIO)
        .max(sizing.min_bytes / COMPRESSION_RATIO);
    let (mut compressed, mut large) = (Vec::with_capacity(files.len()), Vec::new());
    for (number, file) in files.iter().enumerate() {
        compressed.push(survey.is_named_compressed(&file));
        if size(&file) > worth_a_look {
            large.push(number);
        }
    }
    let found = survey.each(&large, |&number| survey.is_compressed(&files.get(number)));
    for (&number, found) in large.iter().zip(found) {
        compressed[number] = found?;
    }
    Ok(compressed)
}

/// `starts` says where each file's records start, and is empty if all start at 0.
pub(super) fn of_files<'a>(
    survey: &Survey,
    sizing: &Sizing,
    files: &'a FileList,
    compressed: &'a [bool],
    starts: &'a [u64],
) -> impl Iterator<Item = Extent> + Clone + use<'a> {
    let weights = files.iter().zip(compressed).map(|(file, &flag)| weight(&file, flag));
    let most_for_one_task = sizing.most_for_one_task(weights.sum());
    let is_one_record = matches!(survey.input.form, RecordForm::Whole | RecordForm::Unframed);
    let keeps_empty = is_one_record || sizing.per_file || survey.input.cleaning == Cleaning::Hadoop;
    // Starting a process costs more than a small file's bytes suggest.
    let least = if sizing.per_file { sizing.min_bytes } else { 0 };
    files.iter().enumerate().filter_map(move |(number, file)| {
        let span = Span::new(number, starts.get(number).copied().unwrap_or(0)..size(&file));
        let (is_compressed, weight) = (compressed[number], weight(&file, compressed[number]));
        let is_too_large = is_compressed && !is_one_record && weight > most_for_one_task;
        if file.size.is_none() || is_too_large {
            Some(Extent::Stream(number))
        } else if is_compressed || is_one_record || span.length < least {
            Some(Extent::Solid { span, weight: weight.max(least) })
        } else {
            (span.length > 0 || keeps_empty).then_some(Extent::Divisible(span))
        }
    })
}
