//! The data that answers a read. The outer error of each function is the connection's, and the
//! inner one the data's.

use std::sync::Arc;

use bytes::Bytes;
use plimsoll_common::{Error, Result, io::ReadAt};

use super::Span;
use crate::{
    runtime::blocking,
    transport::{Exchange, Item, PIECE_BYTES},
};

/// Where data is read from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Medium {
    /// The network's own thread copies it.
    Memory,
    /// A read may block, so it goes to another thread, and is larger to pay for that.
    Storage,
}

/// The caller sends the inner result after the data.
pub async fn send_data(
    exchange: &mut Exchange,
    data: Arc<dyn ReadAt>,
    medium: Medium,
    Span { mut offset, len }: Span,
) -> Result<Result<()>> {
    let most = if medium == Medium::Memory { PIECE_BYTES } else { 4 * PIECE_BYTES };
    let end = offset.saturating_add(len);
    while offset < end {
        let wanted = (end - offset).min(most as u64) as usize;
        let (blank, data) = (exchange.blank_piece(wanted).await?, data.clone());
        let read = move || blank.fill(|buffer| data.read_at(buffer, offset));
        let piece = match medium {
            Medium::Memory => read(),
            Medium::Storage => blocking(read).await,
        };
        let piece = match piece {
            Ok(piece) => piece,
            Err(error) => return Ok(Err(error)),
        };
        let count = piece.data_bytes();
        exchange.send_piece(piece)?;
        if count < wanted {
            break;
        }
        offset += count as u64;
    }
    Ok(Ok(()))
}

/// Passes on the data as it comes. There is less than `span` only at the end of the source.
pub(crate) async fn receive_data(
    exchange: &mut Exchange,
    span: Span,
    mut take: impl FnMut(Bytes),
) -> Result<Result<()>> {
    let mut left = span.len;
    loop {
        match exchange.receive_item().await? {
            Item::Message(result) => return Ok(result),
            Item::Data(data) => {
                let rest = left.checked_sub(data.len() as u64);
                left = rest.ok_or_else(|| Error::usage("more data came than was asked for"))?;
                take(data);
            }
        }
    }
}

pub(crate) async fn receive_all(exchange: &mut Exchange, span: Span) -> Result<Result<Vec<Bytes>>> {
    let mut chunks = Vec::new();
    let result = receive_data(exchange, span, |chunk| chunks.push(chunk)).await?;
    Ok(result.map(|()| chunks))
}
