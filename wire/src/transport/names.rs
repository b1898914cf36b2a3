//! A name with several addresses, such as a headless Service's, stands for a node at each.

use std::net::{SocketAddr, ToSocketAddrs};

use plimsoll_common::parallel;

const LOOKUPS_AT_ONCE: usize = 16;

/// Any other `host:port` stays as it is, and is looked up again at each connection.
pub fn expand_names(nodes: &[String]) -> Vec<String> {
    let expand = |node: &String| {
        let found = node.to_socket_addrs().into_iter().flatten().collect();
        match &distinct_hosts(found)[..] {
            several @ [_, _, ..] => several.iter().map(SocketAddr::to_string).collect(),
            _ => vec![node.clone()],
        }
    };
    parallel::map(nodes, LOOKUPS_AT_ONCE, expand).concat()
}

/// A host may be listed once for IPv4 and once for IPv6, and to itself once more on loopback.
fn distinct_hosts(mut found: Vec<SocketAddr>) -> Vec<SocketAddr> {
    let rank = |address: &SocketAddr| (address.ip().is_loopback(), address.is_ipv6());
    let best = found.iter().map(rank).min();
    found.retain(|address| Some(rank(address)) == best);
    found.sort();
    found.dedup();
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_counts_once() {
        let hosts = |found: &[&str]| {
            let found = found.iter().map(|address| address.parse().unwrap()).collect();
            distinct_hosts(found).iter().map(SocketAddr::to_string).collect::<Vec<_>>()
        };
        let pods = ["192.0.2.2:1", "[2001:db8::2]:1", "192.0.2.1:1", "192.0.2.2:1"];
        assert_eq!(hosts(&pods), ["192.0.2.1:1", "192.0.2.2:1"]);
        assert_eq!(hosts(&["127.0.1.1:1", "192.0.2.1:1"]), ["192.0.2.1:1"]);
        assert_eq!(expand_names(&["localhost:1".into()]), ["localhost:1"]);
    }
}
