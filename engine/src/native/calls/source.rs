//! Makes values of the records in the user's files.

use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;
use plimsoll_common::{
    Error, Result,
    calls::Source,
    csv::Dialect,
    input::{Piece, RecordForm},
};
use plimsoll_format::input::Block;
use plimsoll_functions::value::{Open, SKIP_MARK, Shape, Value};

use super::chain_run::ChainRun;
use crate::context::TaskContext;

/// Sends `run` one frame for each block of the pieces.
pub(super) fn feed(
    task: &TaskContext<'_>,
    source: Source,
    pieces: &[Piece],
    run: &mut ChainRun<'_>,
) -> Result<()> {
    let mut rows = if source == Source::Rows { Rows::new(task)? } else { None };
    task.read_input(pieces, |block| {
        if source == Source::Files {
            write_file(&pieces[block.piece()], &block, &mut run.frame);
            return run.send_from(block.mark(0));
        }
        let (is_text, mut index) = (simdutf8::basic::from_utf8(block.bytes()).is_ok(), 0);
        block.for_each_record(|record| {
            index += 1;
            if !is_text && !record.is_utf8() {
                let cause =
                    Error::input("the text is not UTF-8; convert it, for example with iconv");
                return run.refuse(block.mark(index - 1), Value::Str(&record).excerpt(), cause);
            }
            match (source, &mut rows) {
                (_, Some(rows)) => rows.write(&record, &mut run.frame),
                (Source::JsonLines, _) if record.trim_ascii().is_empty() => {
                    run.frame.push(SKIP_MARK)
                }
                (Source::JsonLines, _) => Value::Json(&record).write(&mut run.frame),
                _ => Value::Str(&record).write(&mut run.frame),
            }
            Ok(())
        })?;
        run.send_from(block.mark(0))
    })
}

fn write_file(piece: &Piece, block: &Block<'_>, out: &mut Vec<u8>) {
    let pair = Open::new(Shape::Tuple, out);
    Value::Str(piece.source.location().0.as_bytes().to_str_lossy().as_bytes()).write(out);
    Value::Bytes(block.bytes()).write(out);
    pair.close(out);
}

struct Rows<'a> {
    dialect: Dialect,
    names: &'a [Vec<u8>],
    cell: Vec<u8>,
}

impl<'a> Rows<'a> {
    /// `None` where the input is so empty that it has no header.
    fn new(task: &TaskContext<'a>) -> Result<Option<Self>> {
        let input = &task.step.spec.input;
        let (&RecordForm::Csv(dialect), Some(columns)) = (&input.form, &input.table.columns) else {
            return Ok(None);
        };
        let mut names: Vec<_> = columns.names.iter().collect();
        names.sort();
        if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            let name = pair[0].as_bstr();
            return Err(Error::input(format_args!(
                "the header has two columns named {name:?}, and a record can hold only one; if it is a title, \
                 pass over it with --skip-lines"
            )));
        }
        if let Some(name) = names.iter().find(|name| !name.is_utf8()) {
            return Err(Error::input(format_args!(
                "the header's {:?} is not UTF-8",
                name.as_bstr()
            )));
        }
        Ok(Some(Self { dialect, names: &columns.names, cell: Vec::new() }))
    }

    /// The columns that a short row lacks are `None`. The reader has refused a long one.
    fn write(&mut self, row: &[u8], out: &mut Vec<u8>) {
        let (map, mut rest) = (Open::new(Shape::Map, out), Some(row));
        for name in self.names {
            Value::Str(name).write(out);
            let Some(text) = rest else {
                Value::None.write(out);
                continue;
            };
            self.cell.clear();
            rest = self.dialect.take_value(text, &mut self.cell);
            Value::Str(&self.cell).write(out);
        }
        map.close(out);
    }
}
