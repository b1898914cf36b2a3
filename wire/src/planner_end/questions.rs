//! Requests that need no session, and have one answer.

use plimsoll_common::{Context, Error, Result, status::NodeStatus};
use serde::de::DeserializeOwned;

use crate::{
    protocol::Request,
    runtime::{self, within},
    transport::{Dialer, Encoded},
};

/// Each question in flight holds a descriptor.
const ASKED_AT_ONCE: usize = 256;

pub fn node_status(address: &str, dialer: &Dialer) -> Result<NodeStatus> {
    runtime::handle()?.block_on(ask(address, dialer, &Request::Status))
}

/// `T` is the answer that [`Request`] names.
pub async fn ask<T: DeserializeOwned>(
    address: &str,
    dialer: &Dialer,
    request: &Request,
) -> Result<T> {
    let ask = async {
        let begun = dialer.begin(address, &Encoded::new(request)?, true).await;
        begun.map_err(|failure| failure.error)?.receive().await
    };
    let answer = within(dialer.settings().patience, ask).await;
    answer.unwrap_or_else(|| Err(Error::io("it did not answer in time"))).context(|| address)
}

/// Asks the nodes side by side, and gives their answers in order.
pub fn ask_all<T: DeserializeOwned>(
    addresses: &[String],
    dialer: &Dialer,
    request: &Request,
) -> Result<Vec<Result<T>>> {
    let mut answers = Vec::new();
    for batch in addresses.chunks(ASKED_AT_ONCE) {
        let asked = batch.iter().map(|address| ask(address, dialer, request));
        answers.extend(runtime::handle()?.block_on(futures_util::future::join_all(asked)));
    }
    Ok(answers)
}
