//! The Map task: one split through the mapper, into a part or into the shuffle.

use plimsoll_common::{Result, input::Split, summary::PartSummary, task::Outcome};
use xxhash_rust::xxh3::Xxh3;

use super::{part::PartWriter, paths::PathWatch};
use crate::{
    context::TaskContext,
    key_sampler::KeySampler,
    operator::{Key, Map, Sink},
};

pub(super) struct MapTask<'a> {
    pub task: &'a TaskContext<'a>,
    pub mapper: &'a dyn Map,
    pub number: u32,
    pub split: &'a Split,
}

impl MapTask<'_> {
    pub fn write_part(&self, outcome: &mut Outcome) -> Result<()> {
        let Self { task, mapper, number, split } = *self;
        let mut part = PartWriter::create(task, number)?;
        mapper.map_to_part(task, number, &split.pieces, &mut part, &mut outcome.counters)?;
        let summary = PartSummary { number, input_bytes: split.bytes(), ..PartSummary::default() };
        part.finish(summary, outcome)
    }

    /// Keys the mapper's output into `sink`. If the mapper is not repeatable, a digest of its
    /// output lets the planner tell whether another attempt gave the same.
    pub fn collect(&self, key: &dyn Key, sink: Sink<'_, '_>, outcome: &mut Outcome) -> Result<()> {
        let Self { task, mapper, number, split } = *self;
        let mut keyer = key.start(task, sink)?;
        let mut paths = PathWatch::new(&task.step.spec);
        let mut hot_keys = KeySampler::new(task, split.bytes(), key.labeller(task));
        let mut digest = (!mapper.is_repeatable()).then(Xxh3::new);
        mapper.map(task, number, &split.pieces, &mut |batch| {
            if let Some(digest) = &mut digest {
                digest.update(batch.block().bytes());
            }
            paths.see(batch)?;
            hot_keys.see(batch);
            keyer.add(batch)
        })?;
        outcome.counters.mapped_records = keyer.finish()?;
        outcome.counters.hot_keys = hot_keys.finish(outcome.counters.mapped_records);
        *outcome.counters.paths = paths.finish();
        outcome.digest = digest.map_or(0, |digest| digest.digest());
        Ok(())
    }
}
