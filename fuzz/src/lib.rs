//! What several targets need: a way to cut one input into settings and data, and files in memory.

use std::sync::Arc;

use bstr::ByteSlice;
use plimsoll_common::{
    Result,
    csv::Dialect,
    input::{Piece, RecordForm, Source},
    io::ReadAt,
    location::InputFile,
};
use plimsoll_format::input::Inputs;
use plimsoll_memory::Budget;

/// Hands out settings from the front of an input. What is left is the data.
pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    /// A number from 0 to `count - 1`.
    pub fn below(&mut self, count: usize) -> usize {
        usize::from(self.byte()) % count
    }

    pub fn flag(&mut self) -> bool {
        self.below(2) == 1
    }

    pub fn choose<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    pub fn line(&mut self) -> &'a [u8] {
        let (line, rest) = self.0.split_once_str("\n").unwrap_or((self.0, &[]));
        self.0 = rest;
        line
    }

    /// A delimiter or a marker. Some overlap themselves or each other.
    pub fn marker(&mut self) -> Vec<u8> {
        self.choose(&["\n", ",", "\0", "\r\n", "\n\n", "aa", "aba", "<r>", "</r>"]).into()
    }

    pub fn dialect(&mut self) -> Dialect {
        Dialect { separator: self.choose(b",;\t"), skips_spaces: self.flag() }
    }

    pub fn record_form(&mut self) -> RecordForm {
        match self.below(9) {
            0 => RecordForm::Lines,
            1 => RecordForm::Csv(self.dialect()),
            2 => RecordForm::Delimited(self.marker()),
            3 => RecordForm::Marked { open: self.marker(), close: self.marker() },
            4 => RecordForm::Grouped { delimiter: self.marker(), count: 1 + self.below(4) },
            5 => RecordForm::Fixed { length: 1 + self.below(9), delimiter: self.marker() },
            6 => RecordForm::Fixed { length: 1 + self.below(9), delimiter: Vec::new() },
            7 => RecordForm::Whole,
            _ => RecordForm::Started(self.choose(&[">", "aa"]).into()),
        }
    }
}

pub fn budget() -> Budget {
    Budget::standalone(0, 64 << 20)
}

/// Input files, each known by its name.
#[derive(Default)]
pub struct Files(Vec<(Source, Arc<Vec<u8>>)>);

impl Files {
    /// Returns the piece that is all of the new file.
    pub fn add(&mut self, name: &str, bytes: &[u8]) -> Piece {
        let size = bytes.len() as u64;
        let file = InputFile { location: name.into(), size: Some(size), version: 0, dataset: None };
        let piece = Piece::of_file(&file, 0..size);
        self.0.push((piece.source.clone(), Arc::new(bytes.to_vec())));
        piece
    }
}

impl Inputs for Files {
    fn open(&self, source: &Source) -> Result<Arc<dyn ReadAt>> {
        let (_, bytes) = self.0.iter().find(|(known, _)| known == source).expect("an added file");
        Ok(bytes.clone())
    }
}
