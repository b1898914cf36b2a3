//! Finds a map task's most frequent keys, at a cost that hardly grows with its size.
//!
//! It jumps a random number of bytes ahead, and takes the line or word that it lands in. A long one
//! is hit more often, and so stands for fewer others. The jumps grow as samples are taken.

use bstr::ByteSlice;
use foldhash::HashMap;
use plimsoll_common::{
    hot_keys::{HotKey, HotKeys},
    input::RecordForm,
    keys::KeySpec,
};
use plimsoll_format::text::Text;
use xxhash_rust::xxh3::xxh3_64;

use crate::{batch::Batch, context::TaskContext, keys::KeyEncoder, operator::Labeller};

/// The first tasks of a step are sampled more closely, as there may be no others.
const FIRST_TASKS: u32 = 4;
const SAMPLES_IN_FIRST_TASKS: u64 = 1024;
const SAMPLES_IN_OTHER_TASKS: u64 = 256;
/// Jumps that are shorter skip few records.
const SHORT_JUMP_BYTES: u64 = 8;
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
        if self.labeller.is_none() || !(batch.block().is_lines() || self.is_csv) {
            return;
        }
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
                self.take(Text::within(bytes, start..end));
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

    fn take(&mut self, record: Text<'_>) {
        // The chance of a hit: the next jump begins where this record ends.
        let length = record.len() as f64 + 1.0;
        let weight = (self.mean_jump_bytes as f64 / length + 0.5).max(1.0);
        self.total_weight += weight;
        let Some(labeller) = &mut self.labeller else { return };
        if record.len() > LONGEST_RECORD_BYTES {
            return;
        }
        self.label.clear();
        labeller(record, &mut self.label);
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
