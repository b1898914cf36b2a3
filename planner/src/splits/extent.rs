//! The input as a row of stretches, each weighed by the work it stands for.

use plimsoll_common::{
    Result,
    input::{Cleaning, Piece, RecordForm},
    location::InputFile,
};

use super::{equal::Sizing, survey::Survey};

/// What a compressed byte is taken to decode to.
const COMPRESSION_RATIO: u64 = 4;

pub(super) enum Extent {
    /// May be cut at any byte.
    Divisible(Piece),
    /// Goes to one task.
    Solid {
        piece: Piece,
        weight: u64,
    },
    Stream(InputFile),
}

impl Extent {
    pub fn weight(&self) -> u64 {
        match self {
            Self::Divisible(piece) => piece.length,
            Self::Solid { weight, .. } => *weight,
            Self::Stream(_) => 0,
        }
    }
}

/// `starts` says where each file's records start, and is empty if all start at 0.
pub(super) fn of_files(
    survey: &Survey,
    sizing: &Sizing,
    files: Vec<InputFile>,
    starts: &[u64],
) -> Result<Vec<Extent>> {
    let size = |file: &InputFile| file.size.unwrap_or(0);
    let stored: u64 = files.iter().map(size).sum();
    // Opening every small file here would double the cost of a job on many of them.
    let worth_a_look = (stored / sizing.count(stored, 0).0 / COMPRESSION_RATIO)
        .max(sizing.min_bytes / COMPRESSION_RATIO);
    let mut compressed: Vec<bool> =
        files.iter().map(|file| survey.is_named_compressed(file)).collect();
    let large: Vec<usize> =
        (0..files.len()).filter(|&at| size(&files[at]) > worth_a_look).collect();
    for (&at, found) in
        large.iter().zip(survey.each(&large, |&at| survey.is_compressed(&files[at])))
    {
        compressed[at] = found?;
    }
    let weight = |at: usize| size(&files[at]) * if compressed[at] { COMPRESSION_RATIO } else { 1 };
    let most_for_one_task = sizing.most_for_one_task((0..files.len()).map(weight).sum());
    let is_one_record = matches!(survey.input.form, RecordForm::Whole | RecordForm::Unframed);
    let keeps_empty = is_one_record || sizing.per_file || survey.input.cleaning == Cleaning::Hadoop;
    // Starting a process costs more than a small file's bytes suggest.
    let least = if sizing.per_file { sizing.min_bytes } else { 0 };
    let mut extents = Vec::with_capacity(files.len());
    for (at, file) in files.iter().enumerate() {
        let piece = Piece::of_file(file, starts.get(at).copied().unwrap_or(0)..size(file));
        let is_too_large = compressed[at] && !is_one_record && weight(at) > most_for_one_task;
        extents.push(if file.size.is_none() || is_too_large {
            Extent::Stream(file.clone())
        } else if compressed[at] || is_one_record || piece.length < least {
            Extent::Solid { piece, weight: weight(at).max(least) }
        } else if piece.length > 0 || keeps_empty {
            Extent::Divisible(piece)
        } else {
            continue;
        });
    }
    Ok(extents)
}
