//! The mapper: a split's records, as values, through a chain.

use plimsoll_common::{
    Result,
    calls::{CallMap, Chain, Source},
    input::Piece,
    summary::Counters,
};
use plimsoll_format::input::Block;
use plimsoll_functions::protocol::{self, Assignment};

use super::{
    chain_run::{ChainRun, Output},
    source, stored,
};
use crate::{
    batch::Batch,
    context::TaskContext,
    operator::{Emit, Map, Operator, Part},
};

pub(in crate::native) struct Calls<'a>(pub &'a CallMap);

impl Operator for Calls<'_> {
    fn runs_outside(&self) -> bool {
        self.worker_key().is_some()
    }

    fn worker_key(&self) -> Option<u128> {
        Some(self.0.chain.as_ref()?.worker.as_ref()?.key)
    }
}

impl Map for Calls<'_> {
    /// Each batch is a frame of entries.
    fn map(
        &self,
        task: &TaskContext<'_>,
        number: u32,
        pieces: &[Piece],
        emit: &mut Emit<'_>,
    ) -> Result<()> {
        let mut emit_frame = |frame: &[u8]| emit(&Batch::Records(Block::unframed(frame, 0)));
        match &self.0.chain {
            Some(chain) => self.run(task, chain, number, pieces, &mut |frame, _| emit_frame(frame)),
            None => stored::read(task, pieces, emit_frame),
        }
    }

    fn extra_bytes(&self, _: usize) -> usize {
        ChainRun::MEMORY_BYTES
    }

    fn map_to_part(
        &self,
        task: &TaskContext<'_>,
        number: u32,
        pieces: &[Piece],
        part: &mut Part<'_>,
        counters: &mut Counters,
    ) -> Result<()> {
        let chain = self.0.chain.as_ref().ok_or_else(protocol::garbled)?;
        stored::write_part(chain, part, |output| {
            self.run(task, chain, number, pieces, &mut |frame, records| {
                counters.mapped_records += records;
                output(frame, records)
            })
        })
    }
}

impl Calls<'_> {
    fn run(
        &self,
        task: &TaskContext<'_>,
        chain: &Chain,
        number: u32,
        pieces: &[Piece],
        output: &mut Output<'_>,
    ) -> Result<()> {
        let assignment = Assignment {
            number,
            first_number: stored::first_number(task, self.0, pieces)?,
            sets_bad_records_aside: task.step.spec.tuning.max_bad_records > 0,
        };
        let mut output = |frame: &[u8], records| output(frame, records);
        let mut run = ChainRun::start(task, (chain, None), assignment, pieces, &mut output)?;
        let fed = match self.0.source {
            Source::Stored => stored::read(task, pieces, |frame| run.send(frame)),
            source => source::feed(task, source, pieces, &mut run),
        };
        run.finish(fed)
    }
}
