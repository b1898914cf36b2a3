//! A split as the planner holds it, which names its files by their numbers.

use std::{fmt, ops::Range, sync::Arc};

use plimsoll_common::{
    file_list::FileList,
    input::{IndexEntries, Piece, Source, Split},
    location::InputFile,
};

/// A [`Piece`] of one of the step's files.
#[derive(Clone, Debug)]
pub(super) struct Span {
    pub file: usize,
    pub offset: u64,
    pub length: u64,
    pub entries: Option<Box<IndexEntries>>,
}

impl Span {
    pub fn new(file: usize, range: Range<u64>) -> Self {
        Self { file, offset: range.start, length: range.end - range.start, entries: None }
    }

    fn piece(&self, file: InputFile) -> Piece {
        let Self { offset, length, .. } = *self;
        Piece { source: Source::File(file), offset, length, entries: self.entries.clone() }
    }
}

/// Clones share their pieces.
#[derive(Clone)]
pub struct PackedSplit(Arc<Content>);

enum Content {
    /// The spans are in the order of their files.
    Spans(FileList, Box<[Span]>),
    Plain(Split),
}

impl PackedSplit {
    pub(super) fn new(files: &FileList, spans: Box<[Span]>) -> Self {
        Self(Arc::new(Content::Spans(files.clone(), spans)))
    }

    pub fn unpack(&self) -> Split {
        let (files, spans) = match &*self.0 {
            Content::Plain(split) => return split.clone(),
            Content::Spans(files, spans) => (files, spans),
        };
        let mut pieces = Vec::with_capacity(spans.len());
        let first = spans.first().map_or(0, |span| span.file);
        let mut files = (first..).zip(files.iter_from(first));
        for of_one_file in spans.chunk_by(|a, b| a.file == b.file) {
            let found = files.find(|(number, _)| *number == of_one_file[0].file);
            let (_, file) = found.expect("spans are in the order of their files");
            pieces.extend(of_one_file.iter().map(|span| span.piece(file.clone())));
        }
        Split { pieces }
    }

    pub fn bytes(&self) -> u64 {
        match &*self.0 {
            Content::Plain(split) => split.bytes(),
            Content::Spans(_, spans) => spans.iter().map(|span| span.length).sum(),
        }
    }

    pub fn largest_piece(&self) -> Option<Piece> {
        match &*self.0 {
            Content::Plain(split) => split.pieces.iter().max_by_key(|piece| piece.length).cloned(),
            Content::Spans(files, spans) => {
                let span = spans.iter().max_by_key(|span| span.length)?;
                Some(span.piece(files.get(span.file)))
            }
        }
    }

    /// Whether it reads a chunk of a stream.
    pub fn is_chunk(&self) -> bool {
        let Content::Plain(split) = &*self.0 else { return false };
        split.pieces.iter().any(|piece| matches!(piece.source, Source::Chunk { .. }))
    }
}

impl From<Split> for PackedSplit {
    fn from(split: Split) -> Self {
        Self(Arc::new(Content::Plain(split)))
    }
}

impl fmt::Debug for PackedSplit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.unpack().fmt(f)
    }
}
