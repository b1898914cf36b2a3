//! The calls that run a job.

use std::{
    ffi::{OsStr, OsString},
    marker::PhantomData,
};

use plimsoll_common::{
    Result,
    calls::{Booleans, TextForm},
    step::Compression,
};

use super::{Dataset, Record, decode::decode, worker::workers};
use crate::api::{Next, Results, Sink};

/// An output folder. Any path or URL converts to one.
#[derive(Clone, Debug)]
pub struct Folder {
    location: OsString,
    overwrite: bool,
    compression: Option<Compression>,
}

impl Folder {
    pub fn new(location: impl AsRef<OsStr>) -> Self {
        Self { location: location.as_ref().into(), overwrite: false, compression: None }
    }

    /// Replaces an earlier job's output, once this job has succeeded.
    pub fn overwrite(self) -> Self {
        Self { overwrite: true, ..self }
    }

    pub fn compressed(self, compression: Compression) -> Self {
        Self { compression: Some(compression), ..self }
    }
}

impl<P: AsRef<OsStr>> From<P> for Folder {
    fn from(location: P) -> Self {
        Self::new(location)
    }
}

impl<T: Record> Dataset<T> {
    /// Writes a line for each record. The fields of a tuple are joined by tabs.
    pub fn write_lines(&self, folder: impl Into<Folder>) -> Result<()> {
        self.write(folder.into(), TextForm::Lines(Booleans::Lowercase), None)
    }

    /// Writes a line of JSON for each record.
    pub fn write_jsonl(&self, folder: impl Into<Folder>) -> Result<()> {
        self.write(folder.into(), TextForm::JsonLines, Some(".jsonl"))
    }

    /// Writes a row for each record. Structs get a header in each part.
    pub fn write_csv(&self, folder: impl Into<Folder>) -> Result<()> {
        let form = TextForm::Csv { columns: None, booleans: Booleans::Lowercase };
        self.write(folder.into(), form, Some(".csv"))
    }

    /// All records, in memory.
    pub fn collect(&self) -> Result<Vec<T>> {
        self.start(Sink::All)?.collect()
    }

    /// The first `count` records. The job stops as soon as they are there.
    pub fn take(&self, count: usize) -> Result<Vec<T>> {
        self.start(Sink::Some { limit: Some(count.max(1) as u64) })?.take(count).collect()
    }

    /// The number of records.
    pub fn count(&self) -> Result<u64> {
        self.start::<u64>(Sink::Count)?.sum()
    }

    /// The records one by one, while the job goes on. Dropping the iterator stops the job.
    pub fn iter(&self) -> Result<Records<T>> {
        self.start(Sink::Some { limit: None })
    }

    fn write(&self, folder: Folder, form: TextForm, suffix: Option<&str>) -> Result<()> {
        let Folder { location, overwrite, compression } = folder;
        let (location, suffix) = (location.into(), suffix.map(String::from));
        self.start::<()>(Sink::Folder { location, form, suffix, compression, overwrite })?.collect()
    }

    fn start<U>(&self, sink: Sink) -> Result<Records<U>> {
        let results = self.session.start(&self.node.clone()?, sink, workers(&self.session)?)?;
        Ok(Records { results: Some(results), of: PhantomData })
    }
}

/// The records of a running job. If the job fails, its error is the last item.
pub struct Records<T> {
    results: Option<Results>,
    of: PhantomData<fn() -> T>,
}

impl<T: Record> Iterator for Records<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        let results = self.results.as_mut()?;
        let ending = loop {
            match results.poll() {
                Ok(Next::Record(value)) => return Some(decode(value)),
                Ok(Next::Pending) => results.wait(),
                Ok(Next::End) => break None,
                Err(error) => break Some(Err(error)),
            }
        };
        self.results = None;
        ending
    }
}
