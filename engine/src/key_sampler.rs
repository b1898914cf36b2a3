//! Finds a map task's most frequent keys, at a cost that hardly grows with its size.
//!
//! It jumps a random number of bytes ahead, and takes the line or word that it lands in. A long one
//! is hit more often, and so stands for fewer others. The jumps grow as samples are taken.
//! The entries of a chain of calls can be found only from the start, so there it takes a batch's first.

use bstr::ByteSlice;
use foldhash::HashMap;
use plimsoll_common::{
    hot_keys::{HotKey, HotKeys},
    input::RecordForm,
    keys::KeySpec,
    step::Reducer,
};
use plimsoll_format::text::Text;
use plimsoll_functions::entry;
use xxhash_rust::xxh3::xxh3_64;

use crate::{batch::Batch, context::TaskContext, keys::KeyEncoder, operator::Labeller};

/// The first tasks of a step are sampled more closely, as there may be no others.
const FIRST_TASKS: u32 = 4;
const SAMPLES_IN_FIRST_TASKS: u64 = 1024;
const SAMPLES_IN_OTHER_TASKS: u64 = 256;
/// Jumps that are shorter skip few records.
const SHORT_JUMP_BYTES: u64 = 8;
const ENTRIES_PER_BATCH: usize = 32;
/// At this many keys, those are forgotten that have less than twice the mean weight.
const MAX_TALLIES: usize = 1500;
const LONGEST_RECORD_BYTES: usize = 64 << 10;
const SHOWN_BYTES: usize = 80;
/// A key that was hit less often may be there by chance, unless few records were skipped.
const SURE_HITS: u32 = 3;
const WHITE_SPACE: &[u8] = b" \t\n\x0b\x0c\r";

pub(crate) fn by_fields(keys: &KeySpec) -> Labeller<'static> {
    let mut keys = KeyEncoder::new(keys);
    Box::new(move |record, label| keys.label(record, label))
}

pub(crate) struct KeySampler<'a> {
    labeller: Option<Labeller<'a>>,
    /// The rows are cut at line ends here. A piece of a quoted value is then a key of no account.
    is_csv: bool,
    has_entries: bool,
    mean_jump_bytes: u64,
    samples_per_doubling: u64,
    samples: u64,
    /// Where in the next batch the last jump lands.
    next: usize,
    label: Vec<u8>,
    tallies: HashMap<u64, Tally>,
    total_weight: f64,
}

#[derive(Default)]
struct Tally {
    hits: u32,
    weight: f64,
    /// Set at the second hit, as most keys have none.
    text: String,
}

impl<'a> KeySampler<'a> {
    pub fn new(task: &TaskContext<'_>, input_bytes: u64, labeller: Option<Labeller<'a>>) -> Self {
        let spec = &task.step.spec;
        let samples =
            if task.id.0 < FIRST_TASKS { SAMPLES_IN_FIRST_TASKS } else { SAMPLES_IN_OTHER_TASKS };
        // A program may write far less than it reads.
        let known_bytes = if spec.runs_programs() { 0 } else { input_bytes };
        Self {
            labeller,
            is_csv: matches!(spec.input.form, RecordForm::Csv(_)),
            has_entries: spec
                .shuffle
                .as_ref()
                .is_some_and(|it| matches!(it.reducer, Reducer::Calls(_))),
            mean_jump_bytes: known_bytes / samples,
            samples_per_doubling: samples,
            samples: 0,
            next: 0,
            label: Vec::new(),
            tallies: HashMap::default(),
            total_weight: 0.0,
        }
    }

    pub fn see(&mut self, batch: &Batch<'_>) {
        if self.labeller.is_none() {
            return;
        }
        if self.has_entries {
            self.see_entries(batch.block().bytes());
        } else if batch.block().is_lines() || self.is_csv {
            self.see_lines(batch);
        }
    }

    fn see_entries(&mut self, bytes: &[u8]) {
        let is_early = self.samples < self.samples_per_doubling;
        let most =
            if is_early { 4 * self.samples_per_doubling as usize } else { ENTRIES_PER_BATCH };
        let (mut rest, mut keys) = (bytes, Vec::new());
        while !rest.is_empty() && keys.len() < most {
            let (key_bytes, payload_bytes) = entry::take_lengths(&mut rest);
            keys.push(Text::within(rest, 0..key_bytes));
            rest = &rest[key_bytes + payload_bytes..];
        }
        self.samples += keys.len() as u64;
        for key in keys {
            self.take(key, bytes.len() as f64 / (bytes.len() - rest.len()) as f64);
        }
    }

    fn see_lines(&mut self, batch: &Batch<'_>) {
        let bytes = batch.block().bytes();
        let are_words = matches!(batch, Batch::Words(_));
        let ends = if are_words { WHITE_SPACE } else { b"\n" };
        while self.next < bytes.len() {
            let (before, after) = bytes.split_at(self.next);
            let start = before.rfind_byteset(ends).map_or(0, |end| end + 1);
            let mut end = self.next + after.find_byteset(ends).unwrap_or(after.len());
            self.next = end + 1 + self.jump();
            if self.is_csv && bytes[start..end].ends_with(b"\r") {
                end -= 1;
            }
            if start < end || !are_words {
                // The chance of a hit: the next jump begins where this record ends.
                let weight = self.mean_jump_bytes as f64 / (end - start + 1) as f64 + 0.5;
                self.take(Text::within(bytes, start..end), weight.max(1.0));
            }
        }
        self.next -= bytes.len();
    }

    fn jump(&mut self) -> usize {
        self.samples += 1;
        if self.samples.is_multiple_of(self.samples_per_doubling) {
            self.mean_jump_bytes = (2 * self.mean_jump_bytes).max(SHORT_JUMP_BYTES);
        }
        (xxh3_64(&self.samples.to_le_bytes()) % (2 * self.mean_jump_bytes + 1)) as usize
    }

    /// `weight` is how many records this one stands for.
    fn take(&mut self, record: Text<'_>, weight: f64) {
        self.total_weight += weight;
        let Some(labeller) = &mut self.labeller else { return };
        if record.len() > LONGEST_RECORD_BYTES {
            return;
        }
        self.label.clear();
        labeller(record, &mut self.label);
        if self.tallies.len() >= MAX_TALLIES {
            let least_weight = 2.0 * self.total_weight / MAX_TALLIES as f64;
            self.tallies.retain(|_, tally| tally.weight >= least_weight);
        }
        let tally = self.tallies.entry(xxh3_64(&self.label)).or_default();
        tally.hits += 1;
        tally.weight += weight;
        if tally.hits == 2 {
            tally.text = self.label[..self.label.len().min(SHOWN_BYTES)].to_str_lossy().into();
        }
    }

    /// `records` is how many there were in all.
    pub fn finish(self, records: u64) -> Option<Box<HotKeys>> {
        if self.tallies.is_empty() {
            return None;
        }
        let least_hits = if records <= 2 * self.samples { 2 } else { SURE_HITS };
        let mut hot = HotKeys { records, keys: Vec::new() };
        for (hash, Tally { hits, weight, text }) in self.tallies {
            if hits >= least_hits {
                let records = (weight / self.total_weight * records as f64).round() as u64;
                hot.keys.push(HotKey { hash, text, records });
            }
        }
        hot.keep_hottest();
        hot.keys.shrink_to_fit();
        Some(Box::new(hot))
    }
}
