//! Real `serve` processes on loopback.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use serde_json::Value;

use super::{Invocation, Running, Sandbox, wait_until};

/// A task server, which is killed when dropped.
pub struct Server {
    pub process: Running,
    /// `host:port`, for `--nodes`.
    pub address: String,
    pub status_address: String,
}

impl Sandbox {
    /// A server on free ports, with the secret that this sandbox's commands find by themselves.
    #[track_caller]
    pub fn serve(&self, arguments: &str) -> Server {
        Server::start(self.serve_command(arguments))
    }

    /// What [`Self::serve`] starts. The arguments may name either port.
    pub fn serve_command(&self, arguments: &str) -> Invocation {
        let mut command = format!("serve --log-format json {arguments}");
        for flag in ["--listen", "--status-listen"] {
            if !arguments.contains(flag) {
                command += &format!(" {flag} 0");
            }
        }
        self.plimsoll(&command)
    }
}

impl Server {
    #[track_caller]
    pub fn start(command: Invocation) -> Self {
        let mut process = command.spawn();
        let line = logged(&mut process, "listening");
        let field = |name: &str| line[name].as_str().unwrap().to_owned();
        Self { address: field("task_address"), status_address: field("status_address"), process }
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&http_get(&self.status_address, "/v1/status")).unwrap()
    }

    /// Waits for the first line of the log whose message has this phrase.
    #[track_caller]
    pub fn logged(&mut self, phrase: &str) -> Value {
        logged(&mut self.process, phrase)
    }
}

#[track_caller]
fn logged(process: &mut Running, phrase: &str) -> Value {
    let find = |process: &Running| {
        let log = process.stderr();
        let mut lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.find(|line| line["message"].as_str().is_some_and(|text| text.contains(phrase)))
    };
    wait_until(phrase, || find(process).is_some() || process.has_ended());
    find(process).unwrap_or_else(|| panic!("no {phrase:?} in the log:\n{}", process.stderr()))
}

/// The value of `--nodes` for these servers.
pub fn nodes<'a>(servers: impl IntoIterator<Item = &'a Server>) -> String {
    servers.into_iter().map(|server| server.address.as_str()).collect::<Vec<_>>().join(",")
}

/// The body of a page that must exist.
#[track_caller]
pub fn http_get(address: &str, path: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    assert_eq!(answer.split(' ').nth(1), Some("200"), "{answer}");
    answer.split_once("\r\n\r\n").unwrap().1.to_owned()
}
