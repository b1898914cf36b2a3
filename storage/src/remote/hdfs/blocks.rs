//! Which hosts hold a file's blocks, with the few fields of `getBlockLocations` that this needs.

use std::{
    cmp::Reverse,
    ops::Range,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use prost::Message;

use super::rpc::Rpc;
use crate::remote::wait;

const ANSWER_LIMIT: Duration = Duration::from_secs(5);

#[derive(Message)]
struct Request {
    #[prost(string, required, tag = "1")]
    path: String,
    #[prost(uint64, required, tag = "2")]
    offset: u64,
    #[prost(uint64, required, tag = "3")]
    length: u64,
}

#[derive(Message)]
struct Response {
    #[prost(message, required, tag = "1")]
    file: LocatedBlocks,
}

#[derive(Message)]
struct LocatedBlocks {
    #[prost(message, repeated, tag = "2")]
    blocks: Vec<LocatedBlock>,
}

#[derive(Message)]
struct LocatedBlock {
    #[prost(message, required, tag = "1")]
    block: Block,
    #[prost(uint64, required, tag = "2")]
    offset: u64,
    #[prost(message, repeated, tag = "3")]
    replicas: Vec<DataNode>,
}

#[derive(Message)]
struct Block {
    #[prost(uint64, tag = "4")]
    bytes: u64,
}

#[derive(Message)]
struct DataNode {
    #[prost(message, required, tag = "1")]
    id: DataNodeId,
}

#[derive(Message)]
struct DataNodeId {
    #[prost(string, required, tag = "1")]
    address: String,
    #[prost(string, required, tag = "2")]
    host: String,
}

#[derive(Default)]
pub struct Locator {
    /// Hosts are only a hint, which is not worth a second wait.
    has_failed: AtomicBool,
}

impl Locator {
    pub fn hosts(&self, rpc: &Rpc, path: String, range: Range<u64>) -> Vec<String> {
        if self.has_failed.load(Relaxed) {
            return Vec::new();
        }
        let request = Request { path, offset: range.start, length: range.end - range.start };
        let call = rpc.call::<Response>("getBlockLocations", &request);
        let Ok(Ok(response)) = wait(async { tokio::time::timeout(ANSWER_LIMIT, call).await })
        else {
            self.has_failed.store(true, Relaxed);
            return Vec::new();
        };
        let mut held: Vec<(String, u64)> = Vec::new();
        for LocatedBlock { block, offset, replicas } in response.file.blocks {
            let shared =
                range.end.min(offset + block.bytes).saturating_sub(range.start.max(offset));
            for host in replicas.into_iter().flat_map(|node| [node.id.host, node.id.address]) {
                match held.iter_mut().find(|(known, _)| *known == host) {
                    Some((_, bytes)) => *bytes += shared,
                    None => held.push((host, shared)),
                }
            }
        }
        held.sort_by_key(|(_, bytes)| Reverse(*bytes));
        held.into_iter().map(|(host, _)| host).collect()
    }
}
