//! Which hosts hold a file's blocks. `hdfs-native` keeps that to itself, so this asks the name node
//! through the same RPC layer, with the few fields of `getBlockLocations` that it needs.

use std::{cmp::Reverse, ops::Range, time::Duration};

use hadoop_native::{
    config::Configuration,
    rpc::{RpcConnection, RpcConnectionSettings},
    security::KerberosServerPrincipal,
};
use parking_lot::Mutex;
use prost::Message;

use crate::remote::{RUNTIME, wait};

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

enum Link {
    Unopened,
    Open(RpcConnection<()>),
    /// Hosts are only a hint, which is not worth a second wait.
    Broken,
}

pub struct Locator {
    name_node: String,
    hadoop: Configuration,
    link: Mutex<Link>,
}

impl Locator {
    pub fn new(name_node: String, hadoop: Configuration) -> Self {
        Self { name_node, hadoop, link: Mutex::new(Link::Unopened) }
    }

    pub fn hosts(&self, path: String, range: Range<u64>) -> Vec<String> {
        let request = Request { path, offset: range.start, length: range.end - range.start };
        let mut link = self.link.lock();
        let answer =
            wait(async { tokio::time::timeout(ANSWER_LIMIT, self.ask(&mut link, request)).await });
        let Ok(Some(response)) = answer else {
            *link = Link::Broken;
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

    async fn ask(&self, link: &mut Link, request: Request) -> Option<Response> {
        if let Link::Unopened = link {
            *link = Link::Open(self.connect().await.ok()?);
        }
        let Link::Open(connection) = link else { return None };
        let answer =
            connection.call("getBlockLocations", &request.encode_length_delimited_to_vec());
        Response::decode_length_delimited(answer.await.ok()?).ok()
    }

    async fn connect(&self) -> hadoop_native::Result<RpcConnection<()>> {
        let principal = self.hadoop.get("dfs.namenode.kerberos.principal");
        let settings = RpcConnectionSettings {
            protocol: "org.apache.hadoop.hdfs.protocol.ClientProtocol",
            token_kind: "HDFS_DELEGATION_TOKEN",
            token_service: &self.name_node,
            token_service_aliases: &[],
            effective_user: None,
            auth: None,
            token: None,
            server_principal: principal
                .map(|name| KerberosServerPrincipal::Configured(name.into())),
        };
        RpcConnection::connect(&self.name_node, settings, None, &self.hadoop, RUNTIME.handle())
            .await
    }
}
