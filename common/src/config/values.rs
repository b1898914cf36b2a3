//! The kinds of value that settings take, in the file and on the command line alike.

use std::net::Ipv6Addr;

use crate::{
    Error, Result,
    size::{MIB, parse_size},
};

pub const MAX_CORES: u32 = 4096;

/// `host` or `host:port` as `host:port`. An IPv6 address gets its brackets.
pub fn parse_address(text: &str, default_port: u16) -> Result<String> {
    let text = text.trim();
    if text.parse::<Ipv6Addr>().is_ok() {
        return Ok(format!("[{text}]:{default_port}"));
    }
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => (host, port.parse().ok()),
        _ => (text, Some(default_port)),
    };
    let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    let valid = match bracketed {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        // A leading dash would read as an option to ssh.
        None => {
            host.starts_with(|c: char| c.is_ascii_alphanumeric())
                && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        }
    };
    match port {
        Some(port) if valid => Ok(format!("{host}:{port}")),
        _ => Err(Error::usage(format_args!("{text:?} is not an address; write host or host:port"))),
    }
}

/// The host, without brackets, and the port of what [`parse_address`] returned.
pub fn split_address(address: &str) -> (&str, u16) {
    let (host, port) = address.rsplit_once(':').unwrap_or((address, ""));
    (host.trim_matches(['[', ']']), port.parse().unwrap_or(0))
}

/// Addresses as `host:port`, none of them twice.
pub fn parse_addresses<'a>(
    texts: impl IntoIterator<Item = &'a str>,
    default_port: u16,
) -> Result<Vec<String>> {
    let mut addresses = Vec::new();
    for text in texts.into_iter().flat_map(|text| text.split(',')) {
        let address = parse_address(text, default_port)?;
        if addresses.contains(&address) {
            return Err(Error::usage(format_args!("{address} is listed twice; keep only one")));
        }
        addresses.push(address);
    }
    Ok(addresses)
}

pub fn parse_positive_size(text: &str) -> Result<u64> {
    match parse_size(text)? {
        0 => Err(Error::usage("the size must be above 0, such as 64M")),
        bytes => Ok(bytes),
    }
}

pub fn parse_memory(text: &str) -> Result<u64> {
    match parse_positive_size(text)? {
        bytes if bytes < MIB && text.bytes().all(|byte| byte.is_ascii_digit()) => {
            Err(Error::usage(format_args!("that is {bytes} bytes; add a unit, as in {bytes}M")))
        }
        bytes => Ok(bytes),
    }
}

pub(super) fn parse_cores(text: &str) -> Result<u32> {
    text.trim().parse().ok().filter(|cores| (1..=MAX_CORES).contains(cores)).ok_or_else(|| {
        Error::usage(format_args!("{text:?} is not a count of cores; write 1 to {MAX_CORES}"))
    })
}

pub(super) fn parse_port(text: &str) -> Result<u16> {
    let wrong = |_| Error::usage(format_args!("{text:?} is not a port; write 0 to 65535"));
    text.trim().parse().map_err(wrong)
}

pub(super) fn parse_factor(text: &str) -> Result<f64> {
    let factor = text.trim().parse().ok().filter(|n: &f64| n.is_finite() && *n >= 0.0);
    factor.ok_or_else(|| Error::usage(format_args!("{text:?} is not a fraction; write 0.25, say")))
}

pub(super) fn parse_load_limit(text: &str) -> Result<f64> {
    const MOST: f64 = 100_000.0;
    text.trim().parse().ok().filter(|n| *n > 0.0 && *n <= MOST).ok_or_else(|| {
        Error::usage(format_args!("{text:?} is not a number above 0 and up to {MOST}; try 4.0"))
    })
}
