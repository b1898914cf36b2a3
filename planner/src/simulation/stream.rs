//! A pretend stream, which keeps the same contract with the driver as the real one.

use std::collections::{BTreeMap, VecDeque};

use plimsoll_common::ids::AttemptId;

use super::disk::File;

#[derive(Default)]
pub struct Stream {
    queue: VecDeque<AttemptId>,
    /// Where the first part of the queue starts.
    offset: usize,
    parked: BTreeMap<AttemptId, Vec<u8>>,
}

impl Stream {
    pub fn after(file: &File) -> Self {
        Self { offset: file.bytes.len(), ..Self::default() }
    }

    pub fn emit(&mut self, attempt: AttemptId) {
        self.queue.push_back(attempt);
    }

    pub fn park(&mut self, attempt: AttemptId, bytes: Vec<u8>) {
        self.parked.insert(attempt, bytes);
    }

    pub fn discard(&mut self, attempt: AttemptId) {
        self.parked.remove(&attempt);
    }

    /// An attempt that is about to fail has written something, if it was its turn.
    pub fn write_a_start(&self, attempt: AttemptId, file: &mut File) {
        if self.queue.front() == Some(&attempt) {
            file.bytes.push(u8::MAX);
        }
    }

    /// False if bytes have been written that cannot be taken back.
    pub fn withdraw(&mut self, attempt: AttemptId, file: &mut File, is_staged: bool) -> bool {
        let Some(position) = self.queue.iter().position(|&queued| queued == attempt) else {
            return false;
        };
        self.queue.truncate(position);
        if position == 0 && file.bytes.len() > self.offset {
            file.truncate(self.offset);
            return is_staged;
        }
        true
    }

    pub fn can_write(&self) -> bool {
        self.queue.front().is_some_and(|first| self.parked.contains_key(first))
    }

    /// Writes the next part, and returns its attempt.
    pub fn write(&mut self, file: &mut File) -> AttemptId {
        let attempt = self.queue.pop_front().unwrap();
        file.bytes.extend(self.parked.remove(&attempt).unwrap());
        self.offset = file.bytes.len();
        attempt
    }

    pub fn holds_nothing(&self) -> bool {
        self.queue.is_empty()
    }
}
