//! The arguments and settings of `streaming`, as far as the job that they describe. It is not run.
//!
//! An input is one argument a line, and then, after an empty line, the XML of a `-conf` file.
//! The modules are private to the binary, so they are compiled in from their files.

#![no_main]

#[allow(dead_code)]
#[path = "../../hadoop/src/streaming"]
mod streaming {
    pub mod arguments;
    mod classes;
    mod command;
    mod input;
    pub mod job;
    mod names;
    mod pairs;
    pub mod settings;
}

use std::{
    ffi::{OsStr, OsString},
    fs,
    os::unix::ffi::OsStrExt,
    sync::LazyLock,
};

use bstr::ByteSlice;
use libfuzzer_sys::fuzz_target;
use tempfile::NamedTempFile;

use self::streaming::{arguments::Arguments, job, settings::Settings};

static CONF: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());

fuzz_target!(|bytes: &[u8]| {
    let (lines, xml) = bytes.split_once_str("\n\n").unwrap_or((bytes, &[]));
    let mut words: Vec<OsString> = ["-input", "in", "-output", "out"].map(OsString::from).into();
    words.extend(lines.split_str("\n").map(|word| OsStr::from_bytes(word).to_owned()));
    let Ok(given) = Arguments::parse(&words) else { return };
    // No file is read but this target's own.
    if given.has("conf") || given.has("additionalconfspec") {
        return;
    }
    if !xml.is_empty() {
        fs::write(CONF.path(), xml).unwrap();
        words.extend(["-conf".into(), CONF.path().into()]);
    }
    let arguments = Arguments::parse(&words).unwrap();
    if let Ok(settings) = Settings::gather(&arguments) {
        let _ = job::translate(&arguments, &settings, &[]);
    }
});
