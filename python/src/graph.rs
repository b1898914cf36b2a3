//! The calls that build a dataset.

use std::ffi::OsString;

use plimsoll::api::{self, CsvOptions, ItemWriter, Shuffle};
use plimsoll_common::{
    calls::{self, Call, Code, Field, Selector, Source},
    keyed::JoinKind,
};
use plimsoll_functions::Style;
use pyo3::{exceptions::PyValueError, prelude::*};

use crate::{call_error, encode::Encoder};

#[pyclass(frozen)]
pub struct Function(calls::Function);

#[pymethods]
impl Function {
    #[new]
    fn new(identity: u128, code: &[u8]) -> Self {
        Self(calls::Function { identity, code: Code::Inline(code.into()) })
    }
}

#[derive(FromPyObject)]
enum Key<'py> {
    Function(PyRef<'py, Function>),
    Name(String),
    Index(i64),
}

fn selector(key: Option<Key<'_>>) -> Selector {
    match key {
        None => Selector::Record,
        Some(Key::Function(function)) => Selector::Function(function.0.clone()),
        Some(Key::Name(name)) => Selector::Field(Field::Name(name)),
        Some(Key::Index(index)) => Selector::Field(Field::Index(index)),
    }
}

#[pyclass(frozen)]
pub struct Node(pub api::Node);

fn checked(node: api::Node) -> PyResult<Node> {
    node.check_depth().map_err(call_error)?;
    Ok(Node(node))
}

#[pymethods]
impl Node {
    #[staticmethod]
    fn files(
        form: &str,
        locations: Vec<OsString>,
        separator: Option<u8>,
        skipped_lines: u64,
    ) -> PyResult<Self> {
        let source = match form {
            "lines" => Source::Lines,
            "jsonl" => Source::JsonLines,
            "csv" => Source::Rows,
            _ => Source::Files,
        };
        api::Node::files(source, locations, CsvOptions { separator, skipped_lines })
            .map(Self)
            .map_err(call_error)
    }

    /// `pickler` pickles what is of no built-in type, and then tells the identity of its classes.
    #[staticmethod]
    fn items(
        items: &Bound<'_, PyAny>,
        pickler: &Bound<'_, PyAny>,
        is_one_to_a_task: bool,
    ) -> PyResult<Self> {
        let encoder = Encoder { pickle: pickler.getattr("dumps")?, ..Encoder::new(items.py())? };
        let mut writer = ItemWriter::default();
        for item in items.try_iter()? {
            let item = item?;
            writer.push(|out| encoder.encode(&item, Style::Exact, out))?;
        }
        Ok(Self(writer.finish(pickler.call_method0("identity")?.extract()?, is_one_to_a_task)))
    }

    fn map(&self, function: &Function) -> PyResult<Self> {
        checked(self.0.call(Call::Map(function.0.clone())))
    }

    fn flat_map(&self, function: &Function) -> PyResult<Self> {
        checked(self.0.call(Call::FlatMap(function.0.clone())))
    }

    fn read(&self, reader: &Function) -> PyResult<Self> {
        checked(self.0.read(reader.0.clone()))
    }

    fn filter(&self, function: &Function) -> PyResult<Self> {
        checked(self.0.call(Call::Filter(function.0.clone())))
    }

    fn map_batches(&self, function: &Function, size: u32, is_told_of_end: bool) -> PyResult<Self> {
        checked(self.0.call(Call::Batches { function: function.0.clone(), size, is_told_of_end }))
    }

    fn pipe(&self, command: OsString) -> PyResult<Self> {
        checked(self.0.pipe(command))
    }

    fn count_by(&self, key: Option<Key<'_>>) -> PyResult<Self> {
        checked(self.0.shuffle(Shuffle::Total { key: selector(key), value: None }))
    }

    fn sum_by(&self, key: Option<Key<'_>>, value: Option<Key<'_>>) -> PyResult<Self> {
        checked(self.0.shuffle(Shuffle::Total { key: selector(key), value: Some(selector(value)) }))
    }

    fn reduce_by(
        &self,
        key: Option<Key<'_>>,
        function: &Function,
        value: Option<Key<'_>>,
    ) -> PyResult<Self> {
        let (key, value, function) = (selector(key), selector(value), function.0.clone());
        checked(self.0.shuffle(Shuffle::Fold { key, value, function }))
    }

    fn group_by(
        &self,
        key: Option<Key<'_>>,
        function: &Function,
        order_by: Option<Key<'_>>,
    ) -> PyResult<Self> {
        let order_by = order_by.is_some().then(|| selector(order_by));
        checked(self.0.shuffle(Shuffle::Group {
            key: selector(key),
            order_by,
            function: function.0.clone(),
        }))
    }

    fn distinct(&self, key: Option<Key<'_>>) -> PyResult<Self> {
        checked(self.0.shuffle(Shuffle::Distinct { key: selector(key) }))
    }

    fn sort(&self, key: Option<Key<'_>>, is_reversed: bool) -> PyResult<Self> {
        checked(self.0.shuffle(Shuffle::Sort { key: selector(key), is_reversed }))
    }

    fn shuffle(&self, seed: u64) -> PyResult<Self> {
        checked(self.0.shuffle(Shuffle::Scatter { seed }))
    }

    fn join(
        &self,
        other: &Self,
        key: Option<Key<'_>>,
        other_key: Option<Key<'_>>,
        how: &str,
    ) -> PyResult<Self> {
        let kind = match how {
            "inner" => JoinKind::Inner,
            "left" => JoinKind::Left,
            "right" => JoinKind::Right,
            "full" => JoinKind::Full,
            "semi" => JoinKind::Semi,
            "anti" => JoinKind::Anti,
            _ => {
                let kinds = "inner, left, right, full, semi or anti";
                return Err(PyValueError::new_err(format!("how must be {kinds}, not {how:?}")));
            }
        };
        let sides = [(self.0.clone(), selector(key)), (other.0.clone(), selector(other_key))];
        checked(api::Node::join(sides, kind, false))
    }

    fn union(&self, other: &Self) -> PyResult<Self> {
        checked(self.0.union(&other.0))
    }

    fn persist(&self) -> PyResult<Self> {
        checked(self.0.persist())
    }
}
