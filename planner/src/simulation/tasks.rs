//! What a pretend node does with a task.

use plimsoll_common::{
    Error, ErrorKind, Result,
    ids::{AttemptId, RunId, StepId},
    input::{Piece, Source, Split},
    location::InputFile,
    summary::{PartFile, PartSummary},
    task::{
        DatasetRuns, KeyRange, MapOutput, Outcome, RunInfo, RunRef, Sample, ShuffleOutput, Work,
    },
};
use rand::Rng;

use super::{
    disk::{File, StoredRun, encode},
    model::{Model, RECORD_BYTES, RECORDS_PER_SPLIT, Record, Stamp},
    run::{Run, Running},
};
use crate::{driver::Sink, identity::hash, shape::Cut};

/// One split for each file of the steps that are read, and then the step's own.
pub fn splits(model: &Model, step: StepId, datasets: &[DatasetRuns]) -> Vec<Split> {
    let split = |source, offset, length| Split {
        pieces: vec![Piece { source, offset, length, entries: None }],
    };
    let file = |dataset| InputFile { location: "in".into(), size: None, version: 0, dataset };
    let mut splits = Vec::new();
    for dataset in datasets.iter().filter(|dataset| dataset.bytes() > 0) {
        splits.push(split(Source::File(file(Some(dataset.file))), 0, dataset.bytes()));
    }
    for number in 0..model.step(step).own_splits {
        let source = if model.step(step).has_chunks {
            Source::Chunk { stream: "in".into(), bytes_before: 0, lines_before: 0 }
        } else {
            Source::File(file(None))
        };
        splits.push(split(source, number.into(), RECORDS_PER_SPLIT.into()));
    }
    splits
}

fn holds(range: &KeyRange, key: u8) -> bool {
    range.start <= vec![key] && range.end.as_ref().is_none_or(|end| vec![key] < *end)
}

impl Run<'_> {
    /// Fails as a real task would if a run is gone, or has been trimmed past `start`.
    pub fn read_runs<'r>(
        &self,
        runs: impl Iterator<Item = &'r RunRef>,
        start: &[u8],
    ) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        for run in runs {
            let machine = self.machines.iter().position(|it| it.node == run.node && !it.is_frozen);
            let stored = machine.and_then(|machine| self.disk.runs[machine].get(&run.info.id));
            match stored.filter(|stored| &stored.trimmed_to[..] <= start) {
                Some(stored) => records.extend_from_slice(&stored.records),
                None => return Err(Error::new(ErrorKind::RunLost(run.info.id), "lost")),
            }
        }
        Ok(records)
    }

    pub fn execute(&mut self, attempt: AttemptId, running: &Running) -> Result<Outcome> {
        let (step, work) = (running.task.step, &running.work);
        let stamp =
            |is_reducer, number| Stamp { step, is_reducer, number, revision: 0, version: 0 };
        let start = if let Work::Shuffle { range, .. } = work { &range.start[..] } else { &[] };
        let mut records = self.read_runs(work.runs(), start)?;
        let mut outcome = Outcome::default();
        match work {
            Work::Map { number, split, datasets, output } => {
                if datasets.is_empty() {
                    let own_split = split.pieces[0].offset as u32;
                    records = Model::input(step, own_split);
                    match own_split.checked_sub(self.model.step(step).miscut_split) {
                        Some(0) if running.is_miscut => return Err(Error::input("cut in a row")),
                        // The next starts inside that row, and takes the rest for a record.
                        Some(1) if running.is_miscut => records.push(records[0].clone()),
                        _ => {}
                    }
                }
                self.model.run_program(stamp(false, *number), attempt, &mut records);
                outcome.digest = hash(&records) as u64;
                match output {
                    MapOutput::Part => {
                        self.write_part(attempt, running, *number, records, &mut outcome)
                    }
                    MapOutput::Sorted => {
                        // Even a repeatable mapper's runs differ with the memory that it got.
                        for records in records.chunks(self.random.random_range(2..9)) {
                            self.write_run(attempt, running, records.to_vec(), &mut outcome);
                        }
                    }
                    MapOutput::Unsorted => {
                        let turn = self.random.random_range(0..records.len());
                        records.rotate_left(turn);
                        self.write_run(attempt, running, records, &mut outcome);
                    }
                }
            }
            &Work::Sort { slice, slices, .. } => {
                let bound = |slice| records.len() * slice as usize / slices as usize;
                let slice = records[bound(slice)..bound(slice + 1)].to_vec();
                self.write_run(attempt, running, slice, &mut outcome);
            }
            Work::Shuffle { range, output, .. } => {
                records.retain(|record| holds(range, record.key));
                let split = |record: &Record| record.stamps.last().map(|stamp| stamp.number);
                records.sort_by_key(|record| record.key);
                assert!(records.is_sorted_by_key(|record| (record.key, split(record))));
                // The order within a split is not modelled, and must not depend on the attempt.
                records.sort_by_key(|record| (record.key, split(record), hash(record)));
                let ShuffleOutput::Parts(parts) = output else {
                    self.write_run(attempt, running, records, &mut outcome);
                    return Ok(outcome);
                };
                let is_hashed = self.model.step(step).shape.cut == Cut::ByHash;
                for part in parts.clone() {
                    let mut own = records.clone();
                    own.retain(|record| !is_hashed || u32::from(record.key) == part);
                    self.model.run_program(stamp(true, part), attempt, &mut own);
                    outcome.digest = hash(&(outcome.digest, &own)) as u64;
                    self.write_part(attempt, running, part, own, &mut outcome);
                }
            }
        }
        Ok(outcome)
    }

    fn write_run(
        &mut self,
        attempt: AttemptId,
        running: &Running,
        records: Vec<Record>,
        outcome: &mut Outcome,
    ) {
        if records.is_empty() {
            return;
        }
        let id = RunId { attempt, number: outcome.runs.len() as u32 };
        let count = records.len() as u64;
        // Some steps' data is slow to make for its size, and some is not.
        let bytes_each = if running.task.step.0.is_multiple_of(2) { 1 << 30 } else { 1 };
        outcome.runs.push(RunInfo {
            id,
            text_bytes: count * RECORD_BYTES,
            block_bytes: count * bytes_each,
            ..RunInfo::default()
        });
        let sample = |record: &Record| Sample { key: vec![record.key], weight: RECORD_BYTES };
        outcome.samples.extend(records.iter().map(sample));
        let stored = StoredRun { records, is_synced: false, trimmed_to: Vec::new() };
        self.disk.runs[running.machine].insert(id, stored);
    }

    fn write_part(
        &mut self,
        attempt: AttemptId,
        running: &Running,
        number: u32,
        records: Vec<Record>,
        outcome: &mut Outcome,
    ) {
        let step = running.task.step;
        let mut part =
            PartSummary { number, output_bytes: records.len() as u64, ..Default::default() };
        match self.model.step(step).sink {
            Sink::Folder => {
                let file = File { bytes: encode(&records), synced_len: 0 };
                let (name, checksum) =
                    (number.to_string(), file.checksum(file.bytes.len()).unwrap());
                self.disk.parts.insert((attempt, name.clone()), file);
                part.files.push(PartFile { name, checksum });
            }
            Sink::Stream { .. } => self.streams[step.index()].park(attempt, encode(&records)),
            Sink::PlacedStream | Sink::None | Sink::Discard => {}
        }
        outcome.parts.push(part);
        if self.model.is_read(step) || self.model.step(step).sink == Sink::PlacedStream {
            self.write_run(attempt, running, records, outcome);
        }
    }
}
