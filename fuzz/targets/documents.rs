//! YAML as a configuration and as a job file. Every entry must have a line to be named by, and the
//! watermarks must be in order.
//!
//! The job file's reader is private to the binary, so it is compiled in from its file.

#![no_main]

#[allow(dead_code)]
#[path = "../../src/args/job_file.rs"]
mod job_file;

use std::{ffi::OsString, fs, sync::LazyLock};

use clap::{Arg, ArgAction, Command, value_parser};
use libfuzzer_sys::fuzz_target;
use plimsoll_common::config::{Config, Document, Entry, parse_positive_size};
use tempfile::NamedTempFile;

static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());

/// What `job_file` takes from the module above it.
fn complaint(error: &clap::Error) -> String {
    error.to_string()
}

fn variable(text: &str) -> Result<(OsString, OsString), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

/// One flag of each kind that `run` has.
fn verb() -> Command {
    let flag = |name: &'static str| Arg::new(name).long(name);
    let list = |name| flag(name).action(ArgAction::Append);
    Command::new("run").args([
        flag("mapper"),
        flag("partitions").alias("reducers").value_parser(value_parser!(u32)),
        flag("split-size").value_parser(parse_positive_size),
        flag("overwrite").action(ArgAction::SetTrue),
        list("input"),
        list("key"),
        list("env").value_parser(variable),
        list("ok-exit").value_delimiter(',').value_parser(value_parser!(u8)),
    ])
}

fn check_lines(document: &Document, entries: &[Entry]) {
    for entry in entries {
        document.error(entry, "is named with its line");
        check_lines(document, entry.value.entries().unwrap_or_default());
    }
}

fuzz_target!(|text: &str| {
    let Ok(document) = Document::parse(FILE.path(), text) else { return };
    check_lines(&document, document.entries());

    if let Ok(config) = Config::parse(FILE.path(), text) {
        for ram_bytes in [32 << 20, 64 << 30] {
            let Ok(settings) = config.node_settings("node1", ram_bytes) else { continue };
            for marks in [settings.buf, settings.shm] {
                assert!(marks.low <= marks.high && marks.high <= marks.max, "{marks:?}");
            }
        }
    }

    fs::write(FILE.path(), text).unwrap();
    let given = verb().get_matches_from(["run", "--mapper=cat", "--env=A=1"]);
    let _ = job_file::flags(FILE.path(), &verb(), &given);
});
