//! From the `NAME` of `hdfs://NAME/path` to its name nodes, the active one first.

use std::time::Duration;

use futures_util::{StreamExt, stream::FuturesUnordered};
use hadoop_native::config::Configuration;
use hdfs_native::{Client, ClientBuilder};
use plimsoll_common::{Error, Result, config::parse_address};

use super::{failure, is_exception};
use crate::{
    StorageSettings,
    remote::{RUNTIME, wait},
};

const DEFAULT_PORT: u16 = 8020;
const ANSWER_LIMIT: Duration = Duration::from_secs(15);
/// With these a call gives up after about half a minute without an active name node.
const FAILOVERS: u32 = 15;
const MAX_FAILOVER_SLEEP_MILLIS: u32 = 2000;
const RPC_LIMIT_MILLIS: u32 = 60_000;

/// `nn_nodes`, or a name service of Hadoop's own configuration, or one host.
pub fn find(name: &str, settings: &StorageSettings, hadoop: &Configuration) -> Result<Vec<String>> {
    let is_ours =
        settings.cluster_name.as_ref().is_some_and(|ours| ours.eq_ignore_ascii_case(name));
    if (is_ours || name.is_empty()) && !settings.name_nodes.is_empty() {
        return Ok(settings.name_nodes.clone());
    }
    let default = hadoop.get("fs.defaultFS").and_then(|url| url.strip_prefix("hdfs://"));
    let name =
        if name.is_empty() { default.unwrap_or_default().trim_end_matches('/') } else { name };
    let ids = hadoop.get(&format!("dfs.ha.namenodes.{name}")).unwrap_or_default().split(',');
    let address = |id: &str| hadoop.get(&format!("dfs.namenode.rpc-address.{name}.{}", id.trim()));
    let listed: Vec<_> = ids.filter_map(address).map(str::to_owned).collect();
    if !listed.is_empty() {
        return Ok(listed);
    }
    if is_ours || name.is_empty() {
        return Err(Error::usage("no name node is known: set nn_nodes in the config"));
    }
    Ok(vec![parse_address(name, DEFAULT_PORT)?])
}

/// Asks all at once, so that one that is dead, frozen or on standby costs no time.
pub fn put_active_first(addresses: &mut [String]) -> Result<()> {
    let mut answers = FuturesUnordered::new();
    for (position, address) in addresses.iter().enumerate() {
        let client = build(std::slice::from_ref(address), 0)?;
        answers.push(async move {
            (position, tokio::time::timeout(ANSWER_LIMIT, client.get_file_info("/")).await)
        });
    }
    let mut causes = Vec::new();
    while let Some((position, answer)) = wait(answers.next()) {
        let cause = match answer {
            Ok(Ok(_)) => {
                addresses.swap(0, position);
                return Ok(());
            }
            Ok(Err(error)) if is_exception(&error, "StandbyException") => Error::io("on standby"),
            Ok(Err(error)) => failure(error),
            Err(_) => Error::io("no answer"),
        };
        causes.push(format!("{}: {cause}", addresses[position]));
    }
    Err(Error::io(format_args!("no name node is active ({})", causes.join("; "))))
}

/// A client that turns to the next name node when the active one fails.
pub fn client(addresses: &[String]) -> Result<Client> {
    build(addresses, FAILOVERS)
}

fn build(addresses: &[String], failovers: u32) -> Result<Client> {
    let ids: Vec<_> = (0..addresses.len()).map(|number| format!("n{number}")).collect();
    let mut config = vec![
        ("dfs.ha.namenodes.plimsoll".into(), ids.join(",")),
        ("dfs.client.failover.max.attempts".into(), failovers.to_string()),
        ("dfs.client.failover.sleep.max.millis".into(), MAX_FAILOVER_SLEEP_MILLIS.to_string()),
        ("ipc.client.rpc-timeout.ms".into(), RPC_LIMIT_MILLIS.to_string()),
    ];
    let keys = ids.iter().map(|id| format!("dfs.namenode.rpc-address.plimsoll.{id}"));
    config.extend(keys.zip(addresses.iter().cloned()));
    let builder = ClientBuilder::new().with_url("hdfs://plimsoll").with_config(config);
    builder.with_io_runtime(RUNTIME.handle().clone()).build().map_err(failure)
}
