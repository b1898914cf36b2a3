//! Questions to the active name node that `hdfs-native` has no method for, through its RPC layer.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use hadoop_native::{
    config::Configuration,
    rpc::{RpcConnection, RpcConnectionSettings},
    security::KerberosServerPrincipal,
};
use hdfs_native::HdfsError;
use plimsoll_common::{Error, Result};
use prost::Message;
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};

use super::{failure, is_exception};
use crate::remote::RUNTIME;

const ANSWER_LIMIT: Duration = Duration::from_secs(15);
const FAILOVER_LIMIT: Duration = Duration::from_secs(30);
const FAILOVER_PAUSE: Duration = Duration::from_millis(500);

type Connection = Arc<RpcConnection<()>>;

pub struct Rpc {
    /// The one that was active at the start comes first.
    name_nodes: Vec<NameNode>,
    hadoop: Configuration,
}

struct NameNode {
    address: String,
    connection: Mutex<Option<Connection>>,
}

#[derive(Message)]
struct IsFileClosedRequest {
    #[prost(string, required, tag = "1")]
    path: String,
}

#[derive(Message)]
struct IsFileClosedResponse {
    #[prost(bool, required, tag = "1")]
    is_closed: bool,
}

impl Rpc {
    pub fn new(addresses: Vec<String>, hadoop: Configuration) -> Self {
        let name_node = |address| NameNode { address, connection: Mutex::new(None) };
        Self { name_nodes: addresses.into_iter().map(name_node).collect(), hadoop }
    }

    pub async fn is_file_closed(&self, path: String) -> Result<bool> {
        let request = IsFileClosedRequest { path };
        Ok(self.call::<IsFileClosedResponse>("isFileClosed", &request).await?.is_closed)
    }

    /// Tries the name nodes in turn, so `method` must change nothing.
    pub async fn call<Response: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
    ) -> Result<Response> {
        let request = request.encode_length_delimited_to_vec();
        let start = Instant::now();
        loop {
            let mut cause = Error::io("no answer");
            for name_node in &self.name_nodes {
                let ask = async {
                    let connection = self.connection(name_node).await?;
                    let answer = connection.call(method, &request).await;
                    answer.map_err(|error| HdfsError::from(error.into_error()))
                };
                match timeout(ANSWER_LIMIT, ask).await {
                    Ok(Ok(answer)) => {
                        return Response::decode_length_delimited(answer).map_err(Error::io);
                    }
                    Ok(Err(error)) if calls_for_failover(&error) => cause = failure(error),
                    Ok(Err(error)) => return Err(failure(error)),
                    Err(_) => {}
                }
            }
            if start.elapsed() > FAILOVER_LIMIT {
                return Err(cause.about("no name node is active"));
            }
            sleep(FAILOVER_PAUSE).await;
        }
    }

    async fn connection(&self, name_node: &NameNode) -> hdfs_native::Result<Connection> {
        let mut known = name_node.connection.lock().await;
        if let Some(connection) = known.as_ref().filter(|connection| connection.is_alive()) {
            return Ok(connection.clone());
        }
        let address = &name_node.address;
        let principal = self.hadoop.get("dfs.namenode.kerberos.principal");
        let settings = RpcConnectionSettings {
            protocol: "org.apache.hadoop.hdfs.protocol.ClientProtocol",
            token_kind: "HDFS_DELEGATION_TOKEN",
            token_service: address,
            token_service_aliases: &[self.hadoop.token_service(address)],
            effective_user: None,
            auth: None,
            token: None,
            server_principal: principal
                .map(|name| KerberosServerPrincipal::Configured(name.into())),
        };
        let connection =
            RpcConnection::connect(address, settings, None, &self.hadoop, RUNTIME.handle()).await?;
        Ok(known.insert(Arc::new(connection)).clone())
    }
}

fn calls_for_failover(error: &HdfsError) -> bool {
    let exceptions = ["StandbyException", "RetriableException", "ObserverRetryOnActiveException"];
    matches!(error, HdfsError::IOError(_))
        || exceptions.iter().any(|class| is_exception(error, class))
}
