//! One process of a mapper program, and what it is fed.

use std::{
    ffi::OsString,
    io::{Read, Write},
    os::unix::ffi::OsStrExt,
};

use plimsoll_common::{Error, Result, input::Piece, step::Command};
use plimsoll_format::input::Block;
use plimsoll_worker::Trail;

use crate::context::TaskContext;

/// What stands above the files' names, where the mapper reads a header.
const FILE_COLUMN: &[u8] = b"filename";

pub(super) struct MapperProcess<'a> {
    pub task: &'a TaskContext<'a>,
    pub command: &'a Command,
    pub env: Vec<(OsString, OsString)>,
    pub pieces: &'a [Piece],
}

impl MapperProcess<'_> {
    /// Feeds the program all of the pieces, and hands its lines to `take`.
    pub fn map_all(&self, take: impl FnMut(Block<'_>) -> Result<()> + Send) -> Result<()> {
        let Self { task, command, env, pieces } = self;
        let trail = Trail::new(pieces);
        let feed = |input: &mut dyn Write| {
            task.read_input(pieces, |block| {
                let prefix = self.prefix(&block)?;
                if prefix.is_empty() {
                    trail.note(&block);
                    return Ok(input.write_all(block.bytes())?);
                }
                let mut fed_bytes = block.bytes().len();
                block.for_each_record(|_| {
                    fed_bytes += prefix.len();
                    Ok(())
                })?;
                trail.note_as(&block, fed_bytes as u64);
                block.for_each_framed(|_, framed| {
                    input.write_all(&prefix)?;
                    Ok(input.write_all(&framed)?)
                })
            })
        };
        let drain = |output: &mut dyn Read| task.read_lines(output, take);
        task.run_mapper(command, &trail, env, feed, drain)
    }

    /// What the program reads before each record of `block`.
    pub fn prefix(&self, block: &Block<'_>) -> Result<Vec<u8>> {
        if !self.task.step.spec.programs.with_filename {
            return Ok(Vec::new());
        }
        if block.is_header() {
            return Ok([FILE_COLUMN, b"\t"].concat());
        }
        let name = &self.pieces[block.piece()].source.location().0;
        if name.as_bytes().iter().any(|byte| b"\t\n".contains(byte)) {
            return Err(Error::input(format_args!(
                "--with-filename: the name {name:?} holds a tab or a line break; use --per-file"
            )));
        }
        Ok([name.as_bytes(), b"\t"].concat())
    }
}
