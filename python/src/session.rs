//! Sessions, and the jobs that they run.

use std::{ffi::OsString, mem::ManuallyDrop, path::PathBuf, process, time::Duration};

use plimsoll::{
    Compression, Position, SessionOptions,
    api::{self, Next, Workers},
};
use plimsoll_common::{
    calls::{Booleans, TextForm},
    step::Command,
};
use pyo3::{exceptions::PyValueError, prelude::*};

use crate::{call_error, decode::decode, graph::Node, job_error};

#[pyclass(frozen)]
pub struct Session {
    /// A process that was forked has no threads of the session's, and must leave it alone.
    session: ManuallyDrop<api::Session>,
    owner: u32,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    memory: Option<String>,
    cores: Option<u32>,
    nodes: Vec<String>,
    secret_file: Option<PathBuf>,
    slurm: bool,
    resume: Option<bool>,
    work_dir: Option<PathBuf>,
    max_bad_records: u64,
    env: Vec<(OsString, OsString)>,
    name: Option<String>,
    quiet: bool,
}

/// `plimsoll._launch.Launch`.
#[derive(FromPyObject)]
struct Launch {
    command: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    setup: Vec<u8>,
    identity: u128,
    drift: u128,
}

#[pymethods]
impl Session {
    #[new]
    fn new(py: Python<'_>, settings: Settings) -> PyResult<Self> {
        let options = SessionOptions {
            memory: settings.memory,
            cores: settings.cores,
            nodes: settings.nodes,
            secret_file: settings.secret_file,
            slurm: settings.slurm,
            resume: settings.resume,
            work_dir: settings.work_dir,
            max_bad_records: settings.max_bad_records,
            env: settings.env,
            name: settings.name,
            quiet: settings.quiet,
        };
        let session = py.detach(|| api::Session::new(options)).map_err(call_error)?;
        Ok(Self { session: ManuallyDrop::new(session), owner: process::id() })
    }

    fn start(&self, node: &Node, sink: &Sink, launch: Launch) -> PyResult<Results> {
        let workers = Workers {
            command: Command::Arguments(launch.command),
            shipped: None,
            env: launch.env,
            setup: launch.setup.into(),
            identity: launch.identity,
            drift: launch.drift,
            booleans: Booleans::Capitalized,
        };
        let results = self.session.start(&node.0, sink.0.clone(), workers).map_err(job_error)?;
        Ok(Results(Some(results)))
    }

    /// Each is a file, a line, a cause and the start of a record.
    fn bad_records(&self) -> Vec<(String, Option<u64>, String, String)> {
        let describe = |reject: plimsoll::Reject| {
            let line = if let Position::Line(line) = reject.position { Some(line) } else { None };
            (reject.file, line, reject.cause, String::from_utf8_lossy(&reject.record).into_owned())
        };
        self.session.bad_records().into_iter().map(describe).collect()
    }

    fn end_idle_workers(&self) {
        self.session.end_idle_workers();
    }

    fn close(&self, py: Python<'_>, is_finished: bool) {
        if self.owner != process::id() {
            return;
        }
        if is_finished {
            self.session.finish();
        }
        py.detach(|| self.session.close());
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.owner == process::id() {
            // SAFETY: nothing uses the session after this, its only drop.
            unsafe { ManuallyDrop::drop(&mut self.session) };
        }
    }
}

#[pyclass(frozen)]
pub struct Sink(api::Sink);

#[pymethods]
impl Sink {
    #[staticmethod]
    fn all() -> Self {
        Self(api::Sink::All)
    }

    #[staticmethod]
    fn some(limit: Option<u64>) -> Self {
        Self(api::Sink::Some { limit })
    }

    #[staticmethod]
    fn count() -> Self {
        Self(api::Sink::Count)
    }

    #[staticmethod]
    fn folder(
        location: OsString,
        form: &str,
        columns: Option<Vec<String>>,
        compression: Option<&str>,
        overwrite: bool,
    ) -> PyResult<Self> {
        let booleans = Booleans::Capitalized;
        let suffix = (form != "lines").then(|| format!(".{form}"));
        let form = match form {
            "lines" => TextForm::Lines(booleans),
            "jsonl" => TextForm::JsonLines,
            "csv" => TextForm::Csv { columns, booleans },
            _ => TextForm::Bytes,
        };
        let compression = match compression {
            None => None,
            Some("gzip") => Some(Compression::Gzip),
            Some("bgzf") => Some(Compression::Bgzf),
            Some("zstd") => Some(Compression::Zstd),
            Some("bzip2") => Some(Compression::Bzip2),
            Some(other) => {
                let message = format!("compress must be gzip, bgzf, zstd or bzip2, not {other:?}");
                return Err(PyValueError::new_err(message));
            }
        };
        let location = location.into();
        Ok(Self(api::Sink::Folder { location, form, suffix, compression, overwrite }))
    }
}

/// The records of a running job. Dropping it stops the job.
#[pyclass(module = "plimsoll")]
pub struct Results(Option<api::Results>);

#[pymethods]
impl Results {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let Some(results) = &mut self.0 else { return Ok(None) };
        let ending = loop {
            if let Err(interruption) = py.check_signals() {
                stop_for_interruption(py, results);
                break Err(interruption);
            }
            match results.poll() {
                Ok(Next::Record(value)) => return decode(py, value).map(Some),
                Ok(Next::Pending) => py.detach(|| results.wait()),
                Ok(Next::End) => break Ok(None),
                Err(error) => break Err(job_error(error)),
            }
        };
        self.close(py);
        ending
    }

    /// Stops the job, and waits until it has stopped.
    fn close(&mut self, py: Python<'_>) {
        let results = self.0.take();
        py.detach(|| drop(results));
    }
}

/// Says what the job has saved, if anything.
fn stop_for_interruption(py: Python<'_>, results: &api::Results) {
    results.job().interrupt();
    if let Some(Err(error)) = py.detach(|| results.job().wait(Duration::MAX)) {
        eprintln!("plimsoll: {error}");
    }
}
