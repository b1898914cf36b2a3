//! Plans the steps that read [keyed parts](plimsoll_common::keyed).
//!
//! What the planner learnt from the top of the user's input travels in the first part. So it is at
//! hand also when a job resumes after that input has been read.

use std::path::Path;

use plimsoll_common::{
    Error, Result,
    file_list::FileList,
    input::{InputSpec, Piece, Split},
    keyed::{JoinSide, JoinSpec, KeySets, KeyedAction, LIKELY_SEPARATORS, Trailer, corrupt},
    keys::{Fields, KeySpec},
    location::InputFile,
    parallel,
    step::{Mapper, Reducer, StepSpec},
};
use plimsoll_format::{input::OutputFraming, row::RowCutter};
use plimsoll_storage::Storage;
use serde::{Deserialize, Serialize};

use super::{headers::Headers, survey::Survey};

const READING_THREADS: usize = 8;
/// Each of them is opened here, to see whether it is compressed.
const MAX_FILES_READ_AGAIN: usize = 1000;
/// For each key set to read longer records would cost more than it saves.
const MAX_BYTES_PER_RECORD: u64 = 256;
/// The task of each set holds the pieces of them all.
const MAX_JOINED_SPLITS: usize = 1000;
const SPARE_SET_BYTES: u64 = 64 << 10;

#[derive(Serialize, Deserialize)]
struct Description {
    input: InputSpec,
    keys: KeySpec,
    /// The whole header, in its framing.
    header: Vec<u8>,
    /// The row of column names, with which `header` ends.
    names: Option<Vec<u8>>,
}

/// Whether the step may leave its records in their files, for later steps to read there. Those
/// fail if a file has changed meanwhile, as it would if the job's output were added to it.
pub(super) fn may_read_again(survey: &Survey, spec: &StepSpec, files: &FileList) -> Result<bool> {
    if spec.tuning.max_bad_records > 0
        || spec.input.index.is_some()
        || files.len() > MAX_FILES_READ_AGAIN
        || survey.storage.is_among(Path::new("/dev/stdout"), files)
    {
        return Ok(false);
    }
    for file in files.iter() {
        if file.size.is_none() || !Storage::is_local_file(&file) || survey.is_compressed(&file)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// What goes on top of the first keyed part that `spec` writes.
pub(super) fn describe(spec: &StepSpec, headers: &Headers) -> Vec<u8> {
    let description = Description {
        input: spec.input.clone(),
        keys: spec.shuffle.as_ref().map(|shuffle| shuffle.keys.clone()).unwrap_or_default(),
        header: headers.on_top().to_vec(),
        names: headers.names().filter(|_| spec.input.header.first_record).map(<[u8]>::to_vec),
    };
    postcard::to_stdvec(&description).expect("specs have only known lengths")
}

/// The keyed parts of one step.
struct Source {
    description: Description,
    trailers: Vec<Trailer>,
    /// Where each part's records are: in the part itself, or in the split that it names.
    pieces: Vec<Vec<Piece>>,
}

/// Completes `spec` with what the parts say. Returns the splits, and the output's header.
pub(super) fn plan(
    spec: &mut StepSpec,
    files: &FileList,
    key_sets: Option<KeySets>,
    storage: &Storage,
) -> Result<(Vec<Split>, Vec<u8>)> {
    let Mapper::Keyed(map) = &mut spec.mapper else { return Err(corrupt()) };
    let mut parts: Vec<InputFile> = files.iter().collect();
    let list = if map.action == KeyedAction::DropListed { parts.pop() } else { None };
    let step_of = |file: &InputFile| file.dataset.map(|dataset| dataset.step);
    let mut sources = Vec::new();
    for parts in parts.chunk_by(|a, b| step_of(a) == step_of(b)) {
        sources.push(Source::read(parts, storage)?);
    }

    let mut number = 0;
    for trailer in sources.iter().flat_map(|source| &source.trailers) {
        map.first_numbers.push(number);
        map.longest_frame = map.longest_frame.max(trailer.longest_frame);
        number += trailer.records;
    }
    map.first_numbers.push(number);
    let mut splits = Vec::new();
    for pieces in sources.iter_mut().flat_map(|source| &mut source.pieces) {
        let mut pieces = std::mem::take(pieces);
        // Each task finds its own stretch of the list.
        pieces.extend(list.iter().map(|list| Piece::of_file(list, 0..0)));
        splits.push(Split { pieces });
    }

    if let (KeyedAction::Number, Some(shuffle), [only]) =
        (map.action, &mut spec.shuffle, &sources[..])
    {
        // Records that are read again need their keys found again.
        shuffle.keys = only.description.keys.clone();
        map.key_sets = key_sets.and_then(|most| fit_key_sets(most, only, &splits, number));
        if let Some(KeySets { count, .. }) = map.key_sets {
            let pieces = splits.into_iter().flat_map(|split| split.pieces).collect();
            splits = vec![Split { pieces }; count as usize];
            map.first_numbers = [vec![0; count as usize], vec![number]].concat();
        }
    }
    let reducer = spec.shuffle.as_mut().map(|shuffle| &mut shuffle.reducer);
    let (input, header) = match (reducer, &sources[..]) {
        (Some(Reducer::Join(join)), [right, left]) => complete_join(join, left, right)?,
        (_, [only]) => (only.description.input.clone(), only.description.header.clone()),
        _ => return Err(corrupt()),
    };
    spec.input = input;
    Ok((splits, if spec.writes_input_records() { header } else { Vec::new() }))
}

/// The sets that suit these records, if a sort would not do better.
fn fit_key_sets(most: KeySets, source: &Source, splits: &[Split], records: u64) -> Option<KeySets> {
    let bytes: u64 = splits.iter().map(Split::bytes).sum();
    let parses_again =
        source.description.input.is_json && source.trailers.iter().any(|part| part.names_split);
    if parses_again || splits.len() > MAX_JOINED_SPLITS || bytes > records * MAX_BYTES_PER_RECORD {
        return None;
    }
    let count = most.count.min(splits.len() as u32);
    let if_all_differ = (bytes + records * KeySets::BYTES_PER_RECORD) / u64::from(count);
    // Shares are not quite even.
    let wanted = if_all_differ + if_all_differ / 8 + SPARE_SET_BYTES;
    // Keys repeat and are shorter than their records, so half of that is worth a try.
    (wanted / 2 <= most.bytes).then_some(KeySets { count, bytes: wanted.min(most.bytes) })
}

impl Source {
    fn read(parts: &[InputFile], storage: &Storage) -> Result<Self> {
        let read = |part: &InputFile| {
            let (data, size) = (storage.open(part)?, part.size.unwrap_or(0));
            let trailer = Trailer::read(&*data, size)?;
            let named = trailer.named_pieces(&*data)?;
            Ok((trailer, named.unwrap_or_else(|| vec![Piece::of_file(part, 0..size)])))
        };
        let (trailers, pieces): (Vec<_>, Vec<_>) =
            parallel::try_map(parts, READING_THREADS, read)?.into_iter().unzip();
        let mut bytes = vec![0; trailers[0].start as usize];
        storage.open(&parts[0])?.read_exact_at(&mut bytes, 0)?;
        let description = postcard::from_bytes(&bytes).map_err(|_| corrupt())?;
        Ok(Self { description, trailers, pieces })
    }

    fn part_of_first_row(&self) -> Option<&Trailer> {
        self.trailers.iter().find(|trailer| trailer.other_fields.is_some())
    }

    fn is_quoted(&self) -> bool {
        matches!(self.description.keys.fields, Fields::Csv(_))
    }

    fn is_empty(&self) -> bool {
        self.description.names.is_none() && self.trailers.iter().all(|part| part.records == 0)
    }
}

/// One side's row of names, taken apart as its other rows are.
struct Names {
    key: Vec<u8>,
    others: Vec<u8>,
    other_count: usize,
}

impl Names {
    fn of(description: &Description) -> Option<Self> {
        let row = description.names.as_ref()?;
        let mut cutter = RowCutter::new(&description.keys, None);
        let (mut key, mut others) = (Vec::new(), Vec::new());
        cutter.cut(row.into());
        cutter.write_key(row, &mut key);
        let other_count = cutter.write_others(row, &mut others);
        Some(Self { key, others, other_count })
    }
}

/// Returns the form of the joined rows, and their header.
fn complete_join(
    join: &mut JoinSpec,
    left: &Source,
    right: &Source,
) -> Result<(InputSpec, Vec<u8>)> {
    if join.kind.is_filter() {
        return Ok((left.description.input.clone(), left.description.header.clone()));
    }
    if !join.is_separator_given && !left.description.input.is_json {
        check_is_cut(left, right)?;
    }
    let separator_of =
        |source: &Source| RowCutter::new(&source.description.keys, None).separator().to_vec();
    let leader = if left.is_empty() { right } else { left };
    let separator = separator_of(leader);
    if !right.is_empty() && separator_of(right) != separator {
        return Err(Error::input(format_args!(
            "the left input separates its columns with '{}' and the right with '{}'; \
             save both with the same separator",
            separator.escape_ascii(),
            separator_of(right).escape_ascii()
        )));
    }
    if !right.is_empty() && leader.is_quoted() != right.is_quoted() {
        let (quoted, plain) = if right.is_quoted() { ("right", "left") } else { ("left", "right") };
        return Err(Error::input(format_args!(
            "the {quoted} input quotes its values and the {plain} does not, so a quote would mean \
             two things in one row; save both alike, or add --csv to read quotes in both"
        )));
    }

    let mut names = Vec::new();
    for (side, source) in [(&mut join.left, left), (&mut join.right, right)] {
        let own = Names::of(&source.description);
        let width = match &own {
            Some(own) => own.other_count,
            None => {
                source.part_of_first_row().and_then(|part| part.other_fields).unwrap_or(0) as usize
            }
        };
        *side = JoinSide { keys: source.description.keys.clone(), filler: separator.repeat(width) };
        names.extend(own);
    }

    let Description { input, header, names: row, .. } = &leader.description;
    let (mut input, mut header) = (input.clone(), header.clone());
    if let (Some(row), Some(first)) = (row, names.first()) {
        let mut joined = first.key.clone();
        for side in &names {
            joined.extend_from_slice(&side.others);
        }
        let framing = OutputFraming::of(&input);
        header.truncate(header.len().saturating_sub(row.len() + framing.close().len()));
        header.extend_from_slice(&joined);
        header.extend_from_slice(framing.close());
        if let Some(columns) = &mut input.table.columns {
            columns.names = columns.fields.values(&joined);
        }
    }
    Ok((input, header))
}

/// Two tables that are cut at the wrong separator would have whole rows as keys, and no match.
fn check_is_cut(left: &Source, right: &Source) -> Result<()> {
    let marks = |source: &Source| source.part_of_first_row().map_or(0, |part| part.key_marks);
    let shared = marks(left) & marks(right);
    let Some(&mark) = LIKELY_SEPARATORS.get(shared.trailing_zeros() as usize) else {
        return Ok(());
    };
    let own = RowCutter::new(&left.description.keys, None);
    let (mark, own) = (mark.escape_ascii(), own.separator().escape_ascii());
    Err(Error::input(format_args!(
        "the first row of each input is one field that holds '{mark}'; if that separates the \
         fields, give -t '{mark}'; if the whole row is the key, give -t '{own}'"
    )))
}
