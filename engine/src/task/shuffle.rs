//! The Shuffle task: merges one key range of its sources into a run, or into reducers.

use plimsoll_common::{
    Result,
    ids::RunId,
    task::{Chain, KeyRange, Outcome, RunInfo, ShuffleOutput},
};
use plimsoll_memory::Buffer;

use super::part::PartWriter;
use crate::{
    context::TaskContext,
    merge::Merger,
    operator::{Partition, Reduce},
    run::{RunReader, RunWriter},
};

pub(super) fn run(
    task: &TaskContext<'_>,
    reducer: &dyn Reduce,
    sources: &[Chain],
    range: &KeyRange,
    output: &ShuffleOutput,
    outcome: &mut Outcome,
) -> Result<()> {
    let mut memory = task.budget.buffer(task.sizes.merge_bytes)?;
    let sources = narrow(task, sources.to_vec(), range, &mut memory)?;
    match output {
        ShuffleOutput::Run => {
            outcome.runs.extend(merge_to_run(task, &sources, range, &mut memory)?)
        }
        ShuffleOutput::Parts(parts) => {
            let mut merger = Merger::new(&sources, range, task.scratch, &mut memory)?;
            for part in parts.clone() {
                let mut records = Partition::new(task, &mut merger, part);
                if reducer.reads_text() {
                    records.note_first_record();
                }
                let mut writer = PartWriter::create(task, part)?;
                let reduced = reducer.reduce(task, &mut records, &mut writer);
                reduced.map_err(|error| error.in_part(part))?;
                writer.finish(records.finish()?, outcome)?;
            }
        }
    }
    Ok(())
}

/// Merges neighbours until one merge can read all that is left.
///
/// The planner keeps to the merge limit where it can. This covers what it cannot foresee: a small
/// grant, very long records, or one map task that wrote more runs than the limit.
pub(super) fn narrow(
    task: &TaskContext<'_>,
    mut sources: Vec<Chain>,
    range: &KeyRange,
    memory: &mut Buffer,
) -> Result<Vec<Chain>> {
    let limit = task.step.merge_limit as usize;
    let mut own: Vec<RunId> = Vec::new();
    let mut next = 0;
    while widest_merge(&sources, limit, memory.len()) < sources.len() {
        if next + 1 >= sources.len() {
            next = 0;
        }
        let excess = sources.len() - widest_merge(&sources, limit, memory.len());
        let count = widest_merge(&sources[next..], limit, memory.len()).min(excess + 1).max(2);
        let group = &sources[next..next + count];
        if Merger::min_bytes(group) > memory.len() {
            memory.resize(Merger::min_bytes(group), 0)?;
        }
        let merged = merge_to_run(task, group, range, memory)?;
        for run in group.iter().flatten().filter(|run| own.contains(&run.info.id)) {
            task.scratch.remove(run.info.id);
        }
        own.extend(merged.map(|info| info.id));
        sources.splice(next..next + count, merged.map(|info| vec![task.scratch.locate(info)]));
        next += usize::from(merged.is_some());
    }
    Ok(sources)
}

/// How many of the first `sources` one merge can read.
fn widest_merge(sources: &[Chain], limit: usize, memory_bytes: usize) -> usize {
    let mut bytes = Merger::min_bytes(&[]);
    let fitting = sources.iter().take(limit).take_while(|chain| {
        bytes += RunReader::min_bytes(chain);
        bytes <= memory_bytes
    });
    fitting.count()
}

fn merge_to_run(
    task: &TaskContext<'_>,
    sources: &[Chain],
    range: &KeyRange,
    memory: &mut [u8],
) -> Result<Option<RunInfo>> {
    let mut merger = Merger::new(sources, range, task.scratch, memory)?;
    let mut writer = RunWriter::new(task.scratch, &task.budget)?;
    let mut unreported = 0;
    while let Some(record) = merger.current() {
        writer.write(record)?;
        unreported += record.len as u64;
        if unreported >= 1 << 20 {
            task.advance(std::mem::take(&mut unreported))?;
        }
        merger.advance()?;
    }
    writer.finish()
}
