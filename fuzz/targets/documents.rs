//! YAML as a configuration and as a job file. Every entry must have a line to be named by, and the
//! watermarks must be in order.

#![no_main]

use std::{fs, sync::LazyLock};

use libfuzzer_sys::fuzz_target;
use plimsoll::JobFile;
use plimsoll_common::config::{Config, Document, Entry};
use tempfile::NamedTempFile;

static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());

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

    // That setting reads a file or standard input.
    if !text.contains("files0") {
        fs::write(FILE.path(), text).unwrap();
        let _ = JobFile::read(FILE.path());
    }
});
