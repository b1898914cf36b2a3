//! Writing to standard output and standard error.

use std::{
    fmt,
    io::{self, BufWriter, Write},
    process::ExitCode,
    sync::OnceLock,
};

use indicatif::MultiProgress;
use plimsoll_common::{Error, ErrorKind, Result};
use serde::Serialize;

/// The progress bars, which are lifted while a message is written.
pub(super) static BARS: OnceLock<MultiProgress> = OnceLock::new();

/// Writes a verb's answer.
pub fn print(text: impl fmt::Display) -> Result<ExitCode> {
    write_out(|out| write!(out, "{text}"))
}

pub fn print_bytes(bytes: &[u8]) -> Result<ExitCode> {
    write_out(|out| out.write_all(bytes))
}

pub fn print_json(value: &impl Serialize) -> Result<ExitCode> {
    write_out(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}

fn write_out(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<ExitCode> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Ok(()) => Ok(ExitCode::SUCCESS),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            Err(Error::new(ErrorKind::Closed, error))
        }
        Err(error) => Err(Error::io(error).about("standard output")),
    }
}

/// Writes a line to standard error, above any progress bars.
pub fn say(line: impl fmt::Display) {
    // With standard error gone there is nobody left to tell.
    let _ = Messages.write_all(format!("{line}\n").as_bytes());
}

/// Standard error, shared with the progress bars.
pub(super) struct Messages;

impl Write for Messages {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match BARS.get() {
            Some(bars) => bars.suspend(|| io::stderr().write_all(bytes))?,
            None => io::stderr().write_all(bytes)?,
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
