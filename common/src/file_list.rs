//! A list of input files that takes little memory.
//!
//! Neighbouring names mostly start and end alike, so each is stored as what it does not share with
//! the one before. Every block starts afresh, so that any file is found without reading all.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::location::{DatasetFile, InputFile};

const FILES_PER_BLOCK: usize = 32;
/// A block's place in the list, and what the allocator adds to it.
const BLOCK_OVERHEAD_BYTES: usize = 48;

/// Clones share their files.
#[derive(Clone, Default)]
pub struct FileList(Arc<Blocks>);

#[derive(Default)]
struct Blocks {
    blocks: Vec<Box<[u8]>>,
    len: usize,
    name_bytes: u64,
    memory_bytes: u64,
}

#[derive(Serialize, Deserialize)]
struct Entry<'a> {
    shared_start: usize,
    middle: &'a [u8],
    shared_end: usize,
    size: Option<u64>,
    version: u64,
    dataset: Option<DatasetFile>,
}

impl FileList {
    pub fn len(&self) -> usize {
        self.0.len
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// What the list takes as it is.
    pub fn memory_bytes(&self) -> u64 {
        self.0.memory_bytes
    }

    pub fn mean_name_bytes(&self) -> u64 {
        self.0.name_bytes / self.len().max(1) as u64
    }

    /// Panics if the list is shorter.
    pub fn get(&self, number: usize) -> InputFile {
        self.iter_from(number).next().expect("the list has this file")
    }

    pub fn iter(&self) -> Files<'_> {
        self.iter_from(0)
    }

    pub fn iter_from(&self, number: usize) -> Files<'_> {
        let blocks = self.0.blocks.get(number / FILES_PER_BLOCK..).unwrap_or_default();
        let mut files = Files { blocks: blocks.iter(), rest: &[], name: Vec::new() };
        for _ in 0..number % FILES_PER_BLOCK {
            files.next();
        }
        files
    }
}

impl FromIterator<InputFile> for FileList {
    fn from_iter<I: IntoIterator<Item = InputFile>>(files: I) -> Self {
        let mut builder = FileListBuilder::default();
        for file in files {
            builder.push(&file);
        }
        builder.finish()
    }
}

impl<'a> IntoIterator for &'a FileList {
    type Item = InputFile;
    type IntoIter = Files<'a>;

    fn into_iter(self) -> Files<'a> {
        self.iter()
    }
}

#[derive(Clone)]
pub struct Files<'a> {
    blocks: std::slice::Iter<'a, Box<[u8]>>,
    /// What is left of the current block.
    rest: &'a [u8],
    name: Vec<u8>,
}

impl Iterator for Files<'_> {
    type Item = InputFile;

    fn next(&mut self) -> Option<InputFile> {
        if self.rest.is_empty() {
            self.rest = self.blocks.next()?;
        }
        let (entry, rest) = postcard::take_from_bytes(self.rest).expect("the builder wrote it");
        let Entry { shared_start, middle, shared_end, size, version, dataset } = entry;
        self.rest = rest;
        self.name.splice(shared_start..self.name.len() - shared_end, middle.iter().copied());
        Some(InputFile { location: OsStr::from_bytes(&self.name).into(), size, version, dataset })
    }
}

#[derive(Default)]
pub struct FileListBuilder {
    list: Blocks,
    open_block: Vec<u8>,
    /// The last name in the open block.
    name: Vec<u8>,
}

impl FileListBuilder {
    pub fn push(&mut self, file: &InputFile) {
        let name = file.location.0.as_bytes();
        let shared_start = count_equal(name.iter(), self.name.iter());
        let (rest, earlier_rest) = (&name[shared_start..], &self.name[shared_start..]);
        let shared_end = count_equal(rest.iter().rev(), earlier_rest.iter().rev());
        let entry = Entry {
            shared_start,
            middle: &rest[..rest.len() - shared_end],
            shared_end,
            size: file.size,
            version: file.version,
            dataset: file.dataset,
        };
        postcard::to_io(&entry, &mut self.open_block).expect("a vector takes any bytes");
        name.clone_into(&mut self.name);
        self.list.len += 1;
        self.list.name_bytes += name.len() as u64;
        if self.list.len.is_multiple_of(FILES_PER_BLOCK) {
            self.close_block();
        }
    }

    pub fn memory_bytes(&self) -> u64 {
        self.list.memory_bytes + self.open_block.len() as u64
    }

    pub fn finish(mut self) -> FileList {
        if !self.open_block.is_empty() {
            self.close_block();
        }
        FileList(Arc::new(self.list))
    }

    fn close_block(&mut self) {
        self.list.memory_bytes += (self.open_block.len() + BLOCK_OVERHEAD_BYTES) as u64;
        self.list.blocks.push(self.open_block[..].into());
        self.open_block.clear();
        self.name.clear();
    }
}

fn count_equal<'a>(a: impl Iterator<Item = &'a u8>, b: impl Iterator<Item = &'a u8>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).count()
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;
    use crate::ids::StepId;

    #[test]
    fn files_come_back_as_they_went_in_from_any_place() {
        let mut random = SmallRng::seed_from_u64(3);
        let file = |number| {
            let length = random.random_range(0..7);
            let name: Vec<_> = (0..length).map(|_| b"a/\xff"[random.random_range(0..3)]).collect();
            InputFile {
                location: OsStr::from_bytes(&name).into(),
                size: random.random_bool(0.9).then(|| random.random()),
                version: random.random(),
                dataset: random.random_bool(0.1).then_some(DatasetFile { step: StepId(1), number }),
            }
        };
        let files: Vec<_> = (0..200).map(file).collect();
        let list: FileList = files.iter().cloned().collect();
        assert_eq!(list.len(), files.len());
        for number in 0..=files.len() {
            assert_eq!(list.iter_from(number).collect::<Vec<_>>(), files[number..]);
        }
    }

    #[test]
    fn what_names_share_is_stored_once() {
        let file = |number| InputFile {
            location: format!("/data/crawl/2024-06/segments/part-{number:05}.jsonl.gz").into(),
            size: Some(1 << 20),
            version: u64::MAX,
            dataset: None,
        };
        assert!((0..10_000).map(file).collect::<FileList>().memory_bytes() < 25 * 10_000);
    }
}
