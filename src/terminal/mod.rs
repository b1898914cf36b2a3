//! What a person sees: answers on standard output; progress and messages on standard error.

pub mod log;
pub mod progress;
pub mod summary;
mod table;

use std::{
    fmt,
    io::{self, BufWriter, Write},
    process::ExitCode,
};

use plimsoll_common::{Error, ErrorKind, Result};
use serde::Serialize;
pub use table::Table;

/// Writes a verb's answer.
pub fn print(text: impl fmt::Display) -> Result<ExitCode> {
    write_out(|out| write!(out, "{text}"))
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
struct Messages;

impl Write for Messages {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        progress::without_bars(|| io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Others' text with its control characters spelt out, so that it cannot drive a terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        // The last two are no characters, and XML refuses them.
        if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') {
            shown.extend(c.escape_debug());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// `1 task`, `2,048 tasks`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(number), if number == 1 { "" } else { "s" })
}

/// `40 ms`, `2.5 s`, `3m 20s`.
pub fn time(duration: std::time::Duration) -> String {
    match duration.as_secs() {
        0 => format!("{} ms", duration.as_millis()),
        1..60 => format!("{:.1} s", duration.as_secs_f64()),
        seconds => humantime::format_duration(std::time::Duration::from_secs(seconds)).to_string(),
    }
}
