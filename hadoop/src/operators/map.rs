//! The mapper of a Hadoop job: a program for each piece of the split, or one of Hadoop's classes.

use std::io::Write;

use plimsoll_common::{
    Result,
    hadoop::{HadoopSpec, InputKey},
    input::{Piece, RecordForm},
    step::Mapper,
    summary::Counters,
};
use plimsoll_engine::{
    batch::Batch,
    context::TaskContext,
    operator::{Emit, Map, Operator, Part},
};
use plimsoll_format::input::Block;
use plimsoll_worker::Trail;

use super::{
    mapped::{MappedPairs, for_each_input},
    pairs::{Pair, PairWriter},
    program::{Role, Run, warn_of_lone_cr},
};

pub(super) fn operator<'a>(spec: &'a HadoopSpec, mapper: &'a Mapper) -> Box<dyn Map + 'a> {
    Box::new(PairMapper { spec, mapper })
}

struct PairMapper<'a> {
    spec: &'a HadoopSpec,
    mapper: &'a Mapper,
}

impl Operator for PairMapper<'_> {
    fn runs_outside(&self) -> bool {
        matches!(self.mapper, Mapper::Program(_))
    }
}

impl Map for PairMapper<'_> {
    fn map(
        &self,
        task: &TaskContext<'_>,
        number: u32,
        pieces: &[Piece],
        emit: &mut Emit<'_>,
    ) -> Result<()> {
        let Mapper::Program(command) = self.mapper else {
            // A class does its work as the pairs are taken from these batches.
            return read(task, pieces, |block| emit(&Batch::Records(block)));
        };
        for piece in pieces {
            let pieces = std::slice::from_ref(piece);
            let trail = Trail::new(pieces);
            let run = Run { task, spec: self.spec, role: Role::Mapper(piece, &trail), number };
            run.pipe(
                command,
                |input| feed(task, self.spec, pieces, &trail, input),
                |block| emit(&Batch::Records(block)),
            )?;
        }
        Ok(())
    }

    fn map_to_part(
        &self,
        task: &TaskContext<'_>,
        number: u32,
        pieces: &[Piece],
        part: &mut Part<'_>,
        counters: &mut Counters,
    ) -> Result<()> {
        let separator = &self.spec.output_separator;
        let mut pairs = MappedPairs::new(self.spec, self.mapper, separator);
        let mut writer = PairWriter::new(part, separator);
        self.map(task, number, pieces, &mut |batch| {
            pairs.for_each(batch.block(), |pair| {
                counters.mapped_records += 1;
                writer.write(pair)
            })
        })?;
        writer.finish()
    }
}

fn feed(
    task: &TaskContext<'_>,
    spec: &HadoopSpec,
    pieces: &[Piece],
    trail: &Trail<'_>,
    input: &mut dyn Write,
) -> Result<()> {
    if spec.input_key == InputKey::None && task.step.spec.input.form == RecordForm::Lines {
        return read(task, pieces, |block| {
            trail.note(&block);
            Ok(input.write_all(block.bytes())?)
        });
    }
    let mut writer = PairWriter::new(input, &spec.map_input_separator);
    // Where lines gain or lose their keys, a count of the bytes fed says nothing about the file.
    let keeps_length = match spec.input_key {
        InputKey::None => true,
        InputKey::Before(_) => !spec.hides_input_key,
        InputKey::Offset => false,
    };
    read(task, pieces, |block| {
        if keeps_length {
            trail.note(&block);
        }
        for_each_input(spec.input_key, &block, |key, value| match key {
            Some(key) if !spec.hides_input_key => writer.write(Pair::new((key, value))),
            _ => writer.write(Pair::whole(value.into())),
        })
    })?;
    writer.finish()
}

fn read(
    task: &TaskContext<'_>,
    pieces: &[Piece],
    mut take: impl FnMut(Block<'_>) -> Result<()>,
) -> Result<()> {
    task.read_input(pieces, |block| {
        warn_of_lone_cr(task, &block)?;
        take(block)
    })
}
