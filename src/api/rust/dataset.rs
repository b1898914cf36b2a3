//! Datasets: their sources, and the calls on single records.

use std::{ffi::OsStr, marker::PhantomData};

use plimsoll_common::{
    Result,
    calls::{Call, Function, Source},
};

use super::{Record, closures, encode::encode};
use crate::api::{CsvOptions, ItemWriter, Node, Session};

/// Records of type `T`, and how to make them. Nothing runs until a sink asks for them.
///
/// Closures run in other processes, so they cannot capture variables. Data goes to one through
/// [`map_with`](Self::map_with) and its like. A `static` with a `LazyLock` is made once in each
/// worker, which is how to load a model. A closure fails the job by panicking.
#[must_use = "a dataset does nothing until it is written, collected or counted"]
pub struct Dataset<T> {
    pub(super) session: Session,
    /// A mistake in a call is kept for the sink to return, so that calls can be chained.
    pub(super) node: Result<Node>,
    of: PhantomData<fn() -> T>,
}

impl<T> Clone for Dataset<T> {
    fn clone(&self) -> Self {
        self.derive(|node| Ok(node.clone()))
    }
}

impl Session {
    /// The lines of a file, a folder, a glob or a URL, without their ends.
    pub fn read_lines(&self, input: impl AsRef<OsStr>) -> Dataset<String> {
        self.read(Source::Lines, input.as_ref())
    }

    /// One record for each line of JSON.
    pub fn read_jsonl<T: Record>(&self, input: impl AsRef<OsStr>) -> Dataset<T> {
        // Any closure makes the record a `T`, which drops whatever else its line held.
        self.read(Source::JsonLines, input.as_ref()).filter(|_| true)
    }

    /// One record for each row of CSV. The header names the fields, and shows the separator.
    pub fn read_csv<T: Record>(&self, input: impl AsRef<OsStr>) -> Dataset<T> {
        self.read(Source::Rows, input.as_ref()).filter(|_| true)
    }

    /// The path and the bytes of each file.
    pub fn read_files(&self, input: impl AsRef<OsStr>) -> Dataset<(String, Vec<u8>)> {
        self.read(Source::Files, input.as_ref())
    }

    /// Records that this program has in memory.
    pub fn from_items<T: Record>(&self, items: impl IntoIterator<Item = T>) -> Dataset<T> {
        let mut writer = ItemWriter::default();
        let written = items.into_iter().try_for_each(|item| writer.push(|out| encode(&item, out)));
        let node = written.map(|()| writer.finish(None, false));
        Dataset { session: self.clone(), node, of: PhantomData }
    }

    fn read<T>(&self, source: Source, input: &OsStr) -> Dataset<T> {
        let node = Node::files(source, vec![input.into()], CsvOptions::default());
        Dataset { session: self.clone(), node, of: PhantomData }
    }
}

impl<T> Dataset<T> {
    pub(super) fn derive<U>(&self, make: impl FnOnce(&Node) -> Result<Node>) -> Dataset<U> {
        let node = self.node.clone().and_then(|node| make(&node));
        let node = node.and_then(|node| node.check_depth().map(|()| node));
        Dataset { session: self.session.clone(), node, of: PhantomData }
    }

    fn call<U>(
        &self,
        call: impl FnOnce(Function) -> Call,
        function: Result<Function>,
    ) -> Dataset<U> {
        self.derive(|node| Ok(node.call(call(function?))))
    }
}

impl<T: Record> Dataset<T> {
    /// What `f` makes of each record.
    pub fn map<U: Record>(&self, f: impl Fn(T) -> U + Copy + 'static) -> Dataset<U> {
        self.map_with(&(), move |(), record| f(record))
    }

    /// As [`map`](Self::map), where `f` also gets a copy of `data`.
    pub fn map_with<D: Record, U: Record>(
        &self,
        data: &D,
        f: impl Fn(&D, T) -> U + Copy + 'static,
    ) -> Dataset<U> {
        self.call(Call::Map, closures::map(data, f))
    }

    /// All that `f` gives for each record.
    pub fn flat_map<I: IntoIterator<Item: Record>>(
        &self,
        f: impl Fn(T) -> I + Copy + 'static,
    ) -> Dataset<I::Item> {
        self.flat_map_with(&(), move |(), record| f(record))
    }

    /// As [`flat_map`](Self::flat_map), where `f` also gets a copy of `data`.
    pub fn flat_map_with<D: Record, I: IntoIterator<Item: Record>>(
        &self,
        data: &D,
        f: impl Fn(&D, T) -> I + Copy + 'static,
    ) -> Dataset<I::Item> {
        self.call(Call::FlatMap, closures::flat_map(data, f))
    }

    /// The records for which `f` is true.
    pub fn filter(&self, f: impl Fn(&T) -> bool + Copy + 'static) -> Self {
        self.filter_with(&(), move |(), record| f(record))
    }

    /// As [`filter`](Self::filter), where `f` also gets a copy of `data`.
    pub fn filter_with<D: Record>(
        &self,
        data: &D,
        f: impl Fn(&D, &T) -> bool + Copy + 'static,
    ) -> Self {
        self.call(Call::Filter, closures::test(data, f))
    }

    /// All that `f` gives for each batch of up to `size` records.
    pub fn map_batches<I: IntoIterator<Item: Record>>(
        &self,
        f: impl Fn(Vec<T>) -> I + Copy + 'static,
        size: u32,
    ) -> Dataset<I::Item> {
        self.call(
            |function| Call::Batches { function, size, is_told_of_end: false },
            closures::batches(f),
        )
    }

    /// The lines that a shell command prints when it reads the records as lines.
    pub fn pipe(&self, command: impl AsRef<OsStr>) -> Dataset<String> {
        self.derive(|node| Ok(node.pipe(command.as_ref().into())))
    }

    /// These records, and then those of `other`.
    pub fn union(&self, other: &Self) -> Self {
        self.derive(|node| Ok(node.union(&other.node.clone()?)))
    }

    /// The same records, which the first job that needs them keeps on disk for later ones.
    pub fn persist(&self) -> Self {
        self.derive(|node| Ok(node.persist()))
    }
}
