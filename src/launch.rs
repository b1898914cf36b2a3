//! What `cluster` and `--slurm` hand to the servers that they start.

use std::{
    io::{self, BufRead},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs},
};

use plimsoll_common::{Context, Error, Result, config::Config};
use plimsoll_wire::transport::Secret;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// Starts each line that is meant for the launcher. Login scripts and prologs print others.
const MARK: &str = "plimsoll-answer ";

/// It travels on standard input, which no other user can read.
#[derive(Clone, Serialize, Deserialize)]
pub struct Shipment {
    pub config: String,
    pub secret: Vec<u8>,
}

impl Shipment {
    pub fn new(config: &Config, secret: &Secret) -> Self {
        Self { config: config.text().into(), secret: secret.reveal().into() }
    }
}

pub fn line(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("messages have text for keys") + "\n"
}

pub fn read_order<T: DeserializeOwned>() -> Result<T> {
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    serde_json::from_str(&line)
        .map_err(|_| Error::usage("expected a launcher's order on standard input"))
}

pub fn answer(message: &impl Serialize) -> Result<()> {
    crate::terminal::print(format_args!("\n{MARK}{}", line(message))).map(drop)
}

pub fn parse_answer<T: DeserializeOwned>(line: &str) -> Option<T> {
    serde_json::from_str(line.split_once(MARK)?.1).ok()
}

pub fn resolve(address: &str) -> Result<IpAddr> {
    let addresses = address.to_socket_addrs().context(|| format!("cannot resolve {address}"))?;
    let address = addresses.map(|address| address.ip()).min_by_key(IpAddr::is_ipv6);
    address.ok_or_else(|| Error::io("the name has no address"))
}

/// What a node at `address` must listen on for `all` the others to reach it. That is its address,
/// except that many systems give their own name a loopback address, which is of no use to others.
pub fn bind_address(address: IpAddr, all: impl IntoIterator<Item = IpAddr>) -> IpAddr {
    if !address.is_loopback() {
        return address;
    }
    match all.into_iter().find(|other| !other.is_loopback()) {
        None => address,
        Some(IpAddr::V4(_)) => Ipv4Addr::UNSPECIFIED.into(),
        Some(IpAddr::V6(_)) => Ipv6Addr::UNSPECIFIED.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_leaves_loopback_only_where_other_hosts_must_reach_it() {
        let [own, near, far] =
            ["127.0.1.1", "127.0.0.2", "192.0.2.7"].map(|it| it.parse().unwrap());
        assert_eq!(bind_address(own, [own, near]), own);
        assert_eq!(bind_address(far, [own, far]), far);
        assert_eq!(bind_address(own, [own, far]), Ipv4Addr::UNSPECIFIED);
    }
}
