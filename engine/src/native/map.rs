//! The mappers: built in, or a user's program.

use plimsoll_common::{
    Result,
    input::Piece,
    step::{Command, Mapper},
};

use super::{feed::MapperProcess, halving};
use crate::{
    batch::Batch,
    context::TaskContext,
    operator::{Emit, Map, Operator},
};

pub(super) fn operator(mapper: &Mapper) -> Box<dyn Map + '_> {
    match mapper {
        Mapper::Identity => Box::new(Identity),
        Mapper::Keyed(map) => Box::new(super::keyed::Load(map)),
        Mapper::Calls(map) => Box::new(super::calls::Calls(map)),
        Mapper::Words => Box::new(Words),
        Mapper::Program(command) => Box::new(Program(command)),
    }
}

struct Identity;

impl Operator for Identity {}

impl Map for Identity {
    fn map(
        &self,
        task: &TaskContext<'_>,
        _: u32,
        pieces: &[Piece],
        emit: &mut Emit<'_>,
    ) -> Result<()> {
        task.read_input(pieces, |block| emit(&Batch::Records(block)))
    }
}

struct Words;

impl Operator for Words {}

impl Map for Words {
    fn map(
        &self,
        task: &TaskContext<'_>,
        _: u32,
        pieces: &[Piece],
        emit: &mut Emit<'_>,
    ) -> Result<()> {
        task.read_input(pieces, |block| emit(&Batch::Words(block)))
    }
}

struct Program<'a>(&'a Command);

impl Operator for Program<'_> {
    fn runs_outside(&self) -> bool {
        true
    }
}

impl Map for Program<'_> {
    fn map(
        &self,
        task: &TaskContext<'_>,
        _: u32,
        pieces: &[Piece],
        emit: &mut Emit<'_>,
    ) -> Result<()> {
        let per_file = task.step.spec.programs.per_file;
        let pieces_per_process = if per_file { 1 } else { pieces.len().max(1) };
        for pieces in pieces.chunks(pieces_per_process) {
            let mut env = Vec::new();
            if per_file {
                env.push(("PLIMSOLL_INPUT_FILE".into(), pieces[0].source.location().0.clone()));
            }
            let process = MapperProcess { task, command: self.0, env, pieces };
            if task.step.spec.tuning.max_bad_records > 0 {
                halving::map(&process, emit)?;
            } else {
                process.map_all(|block| emit(&Batch::Records(block)))?;
            }
        }
        Ok(())
    }
}
