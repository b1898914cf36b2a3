//! The mappers: built in, or a user's program.

use plimsoll_common::{
    Result,
    input::Piece,
    step::{self, Command},
};
use plimsoll_format::input::{Block, SplitReader};
use plimsoll_worker::Trail;

use super::{Batch, Emit};
use crate::task::TaskContext;

pub trait Mapper {
    fn map(&self, task: &TaskContext<'_>, pieces: &[Piece], emit: &mut Emit<'_>) -> Result<()>;
}

pub fn mapper_for(mapper: &step::Mapper) -> Box<dyn Mapper + '_> {
    match mapper {
        step::Mapper::Identity => Box::new(BuiltIn { words: false }),
        step::Mapper::Words => Box::new(BuiltIn { words: true }),
        step::Mapper::Program(command) => Box::new(External(command)),
    }
}

struct BuiltIn {
    words: bool,
}

impl Mapper for BuiltIn {
    fn map(&self, task: &TaskContext<'_>, pieces: &[Piece], emit: &mut Emit<'_>) -> Result<()> {
        read(task, pieces, |block| {
            emit(&if self.words { Batch::Words(block) } else { Batch::Records(block) })
        })
    }
}

struct External<'a>(&'a Command);

impl Mapper for External<'_> {
    fn map(&self, task: &TaskContext<'_>, pieces: &[Piece], emit: &mut Emit<'_>) -> Result<()> {
        let per_file = task.step.spec.programs.per_file;
        for pieces in pieces.chunks(if per_file { 1 } else { pieces.len().max(1) }) {
            let file = per_file
                .then(|| ("PLIMSOLL_INPUT_FILE".into(), pieces[0].source.location().0.clone()));
            let trail = Trail::new(pieces);
            task.run_mapper(
                self.0,
                &trail,
                file.as_slice(),
                |input| {
                    read(task, pieces, |block| {
                        trail.note(&block);
                        Ok(input.write_all(block.bytes())?)
                    })
                },
                |output| task.read_lines(output, |block| emit(&Batch::Records(block))),
            )?;
        }
        Ok(())
    }
}

pub(crate) fn read(
    task: &TaskContext<'_>,
    pieces: &[Piece],
    mut take: impl FnMut(Block<'_>) -> Result<()>,
) -> Result<()> {
    let input = &task.step.spec.input;
    let mut reader =
        SplitReader::new(input, pieces, task.inputs, &task.budget, task.sizes.io_bytes)?;
    let mut reported = 0;
    while let Some(block) = reader.next_block()? {
        take(block)?;
        let read = reader.bytes_read();
        task.advance(read - std::mem::replace(&mut reported, read))?;
    }
    Ok(())
}
