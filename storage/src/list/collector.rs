//! Puts each operand's files in order, without ever holding many of them unpacked.

use std::{cmp::Reverse, collections::BinaryHeap};

use plimsoll_common::{
    file_list::{FileList, FileListBuilder},
    location::InputFile,
};

const FILES_PER_RUN: usize = 16_384;

/// What a list would have been, had it been allowed the memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TooManyFiles {
    pub files: u64,
    pub memory_bytes: u64,
}

/// Past its limit it keeps nothing, and only measures.
pub(super) struct Collector {
    most_bytes: u64,
    seen: TooManyFiles,
    /// The files of the earlier operands.
    list: FileListBuilder,
    /// Those of the current one: sorted runs, and the rest.
    runs: Vec<FileList>,
    unsorted: Vec<InputFile>,
}

impl Collector {
    pub fn new(most_bytes: u64) -> Self {
        let (seen, list, runs, unsorted) = Default::default();
        Self { most_bytes, seen, list, runs, unsorted }
    }

    pub fn count(&self) -> u64 {
        self.seen.files
    }

    pub fn add(&mut self, file: InputFile) {
        self.seen.files += 1;
        self.unsorted.push(file);
        if self.unsorted.len() == FILES_PER_RUN {
            self.close_run();
        }
    }

    pub fn end_operand(&mut self, drops_repeats: bool) {
        self.close_run();
        let runs = std::mem::take(&mut self.runs);
        let mut rests: Vec<_> = runs.iter().map(FileList::iter).collect();
        let mut next_of = |run: usize| Some(Reverse((rests[run].next()?, run)));
        let mut heads: BinaryHeap<_> = (0..runs.len()).filter_map(&mut next_of).collect();
        let mut last = None;
        while let Some(Reverse((file, run))) = heads.pop() {
            heads.extend(next_of(run));
            if !drops_repeats || last.as_ref() != Some(&file) {
                self.list.push(&file);
            }
            last = Some(file);
        }
        if self.fits() {
            // Merged, neighbours have more in common than they had in their runs.
            self.seen.memory_bytes = self.list.memory_bytes();
        }
    }

    pub fn finish(self) -> Result<FileList, TooManyFiles> {
        if self.fits() { Ok(self.list.finish()) } else { Err(self.seen) }
    }

    fn fits(&self) -> bool {
        self.seen.memory_bytes <= self.most_bytes
    }

    fn close_run(&mut self) {
        self.unsorted.sort_unstable();
        let run: FileList = self.unsorted.drain(..).collect();
        self.seen.memory_bytes += run.memory_bytes();
        self.runs.push(run);
        if !self.fits() {
            (self.list, self.runs) = Default::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(number: usize) -> InputFile {
        InputFile { location: number.to_string().into(), size: Some(1), version: 2, dataset: None }
    }

    fn collect(most_bytes: u64) -> Result<FileList, TooManyFiles> {
        let mut collector = Collector::new(most_bytes);
        collector.add(file(7));
        collector.end_operand(true);
        for number in 0..40_000 {
            collector.add(file(number * 7919 % 30_000));
        }
        collector.end_operand(true);
        collector.finish()
    }

    #[test]
    fn each_operand_is_sorted_by_itself_and_loses_its_repeats() {
        let mut expected: Vec<_> = (0..30_000).map(file).collect();
        expected.sort();
        expected.insert(0, file(7));
        assert!(collect(u64::MAX).unwrap().iter().eq(expected));
    }

    #[test]
    fn a_list_that_is_too_large_says_what_it_needs() {
        let refusal = collect(1000).err().unwrap();
        assert_eq!(refusal.files, 40_001);
        assert!(collect(refusal.memory_bytes).is_ok());
    }
}
