//! A program's standard error: `reporter:` lines, a capped log, and the tail that errors quote.

use std::{
    collections::VecDeque,
    fs::{DirBuilder, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
};

use bstr::ByteSlice;
use plimsoll_common::Result;

use super::{Program, Watch};

const LOG_BYTES: u64 = 1 << 20;
const LOG_FULL: &[u8] = b"\n[the log is full; the rest is left out]\n";
const TAIL_BYTES: usize = 4 << 10;
const TAIL_LINES: usize = 20;
/// A longer line is passed on in pieces.
const LINE_BYTES: usize = 4 << 10;

pub(super) struct Stderr<'a> {
    watch: &'a Watch,
    echo: bool,
    log: Log<'a>,
    line: Vec<u8>,
    line_was_cut: bool,
    /// The lines of the current batch that are not reports.
    text: Vec<u8>,
    tail: VecDeque<u8>,
    /// The `reporter:` lines so far, each a sign of progress.
    pub reports: u64,
}

impl<'a> Stderr<'a> {
    pub fn new(program: &Program<'a>, watch: &'a Watch) -> Self {
        Self {
            watch,
            echo: program.echo_stderr,
            log: Log { path: program.log, file: None },
            line: Vec::new(),
            line_was_cut: false,
            text: Vec::new(),
            tail: VecDeque::new(),
            reports: 0,
        }
    }

    /// Takes the next bytes of the stream; none mark its end.
    pub fn take(&mut self, bytes: &[u8]) -> Result<()> {
        for piece in bytes.lines_with_terminator() {
            self.line.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.line.len() >= LINE_BYTES {
                self.finish_line()?;
            }
        }
        if bytes.is_empty() {
            self.finish_line()?;
        }
        if !self.text.is_empty() {
            self.pass_on_text();
        }
        Ok(())
    }

    fn finish_line(&mut self) -> Result<()> {
        let report = self.line.strip_prefix(b"reporter:").filter(|_| !self.line_was_cut);
        let report = report.unwrap_or_default().trim_ascii_end();
        if let Some((group, name, amount)) = report.strip_prefix(b"counter:").and_then(counter) {
            self.watch.count(&group.to_str_lossy(), &name.to_str_lossy(), amount)?;
            self.reports += 1;
        } else if let Some(status) = report.strip_prefix(b"status:") {
            self.watch.set_status(status.trim_ascii().to_str_lossy().into_owned());
            self.reports += 1;
        } else {
            self.text.extend_from_slice(&self.line);
        }
        self.line_was_cut = !self.line.ends_with(b"\n");
        self.line.clear();
        Ok(())
    }

    fn pass_on_text(&mut self) {
        // A task does not fail for want of its diagnostics.
        if self.echo {
            let _ = io::stderr().write_all(&self.text);
        }
        if self.log.append(&self.text).is_err() {
            self.log.path = None;
        }
        self.tail.extend(&self.text[self.text.len().saturating_sub(TAIL_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        self.text.clear();
    }

    /// Whether the program wrote anything but reports.
    pub fn has_text(&self) -> bool {
        self.tail.iter().any(|byte| !byte.is_ascii_whitespace())
    }

    /// The last lines of text.
    pub fn tail(&mut self) -> Vec<String> {
        let lines: Vec<_> = self.tail.make_contiguous().trim_ascii_end().lines().collect();
        let last = &lines[lines.len().saturating_sub(TAIL_LINES)..];
        last.iter().map(|line| line.to_str_lossy().into_owned()).collect()
    }
}

/// Reads `group,name,amount`.
fn counter(report: &[u8]) -> Option<(&[u8], &[u8], i64)> {
    let (group, rest) = report.trim_ascii_start().split_once_str(",")?;
    let (name, amount) = rest.split_once_str(",")?;
    Some((group, name, amount.to_str().ok()?.parse().ok()?))
}

/// All the programs of a task append to one file, so its own length is what is capped.
struct Log<'a> {
    /// `None` once nothing more is to be written.
    path: Option<&'a Path>,
    file: Option<File>,
}

impl Log<'_> {
    fn append(&mut self, text: &[u8]) -> io::Result<()> {
        let Some(path) = self.path else { return Ok(()) };
        let file = match &mut self.file {
            Some(file) => file,
            unopened => {
                let folder = path.parent().unwrap_or(path);
                DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
                unopened.insert(File::options().create(true).append(true).mode(0o600).open(path)?)
            }
        };
        let Some(room) = LOG_BYTES.checked_sub(file.metadata()?.len()) else {
            self.path = None;
            return Ok(());
        };
        match text.split_at_checked(room as usize) {
            Some((fitting, _)) => file.write_all(&[fitting, LOG_FULL].concat()),
            None => file.write_all(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_common::step::{Command, ProgramSettings};

    use super::*;

    /// Passes `bytes` through in batches, and returns the watch, the log and the tail.
    fn digest(bytes: &[u8], batch_bytes: usize) -> Result<(Watch, Vec<u8>, Vec<String>)> {
        let folder = tempfile::tempdir()?;
        let (log, watch) = (folder.path().join("logs/task"), Watch::new());
        let program = Program {
            command: &Command::Shell("true".into()),
            role: "mapper",
            folder: folder.path(),
            env: &[],
            settings: &ProgramSettings::default(),
            log: Some(&log),
            echo_stderr: false,
            trail: None,
        };
        let mut stderr = Stderr::new(&program, &watch);
        bytes.chunks(batch_bytes).chain([&[][..]]).try_for_each(|batch| stderr.take(batch))?;
        Ok((watch.clone(), std::fs::read(&log).unwrap_or_default(), stderr.tail()))
    }

    #[test]
    fn reports_are_read_wherever_batches_end() {
        let bytes = b"reporter:counter:g,n,5\r\nplain\nreporter:counter:g,n,x\n\
                      reporter:status: half way\nreporter:counter:g,n,-2";
        for batch_bytes in 1..=bytes.len() {
            let (watch, log, tail) = digest(bytes, batch_bytes).unwrap();
            assert_eq!(watch.take_counters()["g"]["n"], 3);
            assert_eq!(watch.take_status().unwrap(), "half way");
            assert_eq!(log, b"plain\nreporter:counter:g,n,x\n");
            assert_eq!(tail, ["plain", "reporter:counter:g,n,x"]);
        }
    }

    #[test]
    fn the_log_keeps_the_start_and_the_tail_keeps_the_end() {
        let text: String = (0..300_000).map(|number| format!("{number}\n")).collect();
        let (_, log, tail) = digest(text.as_bytes(), 1 << 16).unwrap();
        assert!(log == [&text.as_bytes()[..LOG_BYTES as usize], LOG_FULL].concat());
        assert_eq!((tail.len(), tail.last().unwrap().as_str()), (TAIL_LINES, "299999"));
    }

    #[test]
    fn counters_without_end_are_refused() {
        let text: String = (0..2000).map(|name| format!("reporter:counter:g,{name},1\n")).collect();
        let error = digest(text.as_bytes(), 1 << 16).err().unwrap();
        assert!(error.to_string().contains("more than 1000 counters"), "{error}");
    }
}
