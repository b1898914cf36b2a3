//! Reads the values of flags.

use std::{ffi::OsString, net::TcpListener, os::unix::ffi::OsStrExt, time::Duration};

use bstr::ByteVec;
use plimsoll_common::{Context, Error, Result, config::parse_address};

/// Text with its backslash escapes read.
pub fn unescape(text: &OsString) -> Vec<u8> {
    text.to_str().map_or_else(|| text.as_bytes().to_vec(), Vec::unescape_bytes)
}

/// Opens `HOST`, `HOST:PORT`, or a bare `PORT` on loopback.
pub fn listen(what: &str, address: &str, default_port: u16) -> Result<TcpListener> {
    let address = match address.trim_start_matches(':').parse::<u16>() {
        Ok(port) if !address.starts_with("::") => format!("127.0.0.1:{port}"),
        _ => parse_address(address, default_port).context(|| what)?,
    };
    TcpListener::bind(&address).context(|| format!("{what}: cannot listen on {address}"))
}

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = seconds.or_else(|| humantime::parse_duration(text).ok());
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| Error::usage("write a time above zero, such as 90s, 10m or 2h"))
}

/// What clap found wrong, without its heading and usage.
pub fn complaint(error: &clap::Error) -> String {
    let text = error.to_string();
    let first = text.split("\n\n").next().unwrap_or_default();
    first.trim_start_matches("error: ").split_whitespace().collect::<Vec<_>>().join(" ")
}
