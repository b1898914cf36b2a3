//! Parts that hold what left a chain, and the reading of those that hold [frames](FrameHeader).

use plimsoll_common::{
    Result,
    calls::{CallMap, Chain, End, FrameHeader},
    input::Piece,
    io::ReadAt,
};

use super::chain_run::Output;
use crate::{context::TaskContext, operator::Part};

/// Has `run` write to `part` in the form that the end of `chain` calls for.
pub(super) fn write_part(
    chain: &Chain,
    part: &mut Part<'_>,
    run: impl FnOnce(&mut Output<'_>) -> Result<()>,
) -> Result<()> {
    if let End::Text(_) = chain.end {
        return run(&mut |text, _| Ok(part.write_all(text)?));
    }
    let mut total = 0;
    run(&mut |frame, records| {
        total += records;
        part.write_all(&FrameHeader { bytes: frame.len() as u64, records }.to_bytes())?;
        Ok(part.write_all(frame)?)
    })?;
    Ok(part.write_all(&FrameHeader { bytes: 0, records: total }.to_bytes())?)
}

/// Hands `take` each frame that starts in one of the pieces.
pub(super) fn read(
    task: &TaskContext<'_>,
    pieces: &[Piece],
    mut take: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut buffer = task.budget.buffer(task.sizes.io_bytes)?;
    for piece in pieces {
        let file = task.inputs.open(&piece.source)?;
        let (mut offset, _) = find_first_frame(&*file, piece)?;
        while offset < piece.offset + piece.length {
            let bytes = FrameHeader::read(&*file, offset)?.bytes as usize;
            if bytes > buffer.len() {
                buffer.resize(bytes, 0)?;
            }
            if bytes > 0 {
                file.read_exact_at(&mut buffer[..bytes], offset + FrameHeader::BYTES as u64)?;
                take(&buffer[..bytes])?;
            }
            offset += (FrameHeader::BYTES + bytes) as u64;
            task.advance(bytes as u64)?;
        }
    }
    Ok(())
}

/// How many records of the step's input come before those of `pieces`.
pub(super) fn first_number(task: &TaskContext<'_>, map: &CallMap, pieces: &[Piece]) -> Result<u64> {
    let Some(piece) = pieces.first() else { return Ok(0) };
    let own = map.first_numbers.iter().find(|(file, _)| Some(*file) == piece.source.dataset_file());
    let Some((_, before_file)) = own else { return Ok(0) };
    Ok(before_file + find_first_frame(&*task.inputs.open(&piece.source)?, piece)?.1)
}

/// Returns its offset, and the number of records before it.
fn find_first_frame(file: &dyn ReadAt, piece: &Piece) -> Result<(u64, u64)> {
    let (mut offset, mut records) = (0, 0);
    while offset < piece.offset {
        let header = FrameHeader::read(file, offset)?;
        offset += FrameHeader::BYTES as u64 + header.bytes;
        if header.bytes > 0 {
            records += header.records;
        }
    }
    Ok((offset, records))
}
