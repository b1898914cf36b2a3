//! What the worker loop needs of Python or of Rust.

use std::convert::Infallible;

use plimsoll_common::{Error, Result, calls::Field};

use crate::{GroupRecords, value::Value};

/// How an object is encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// It comes back as it was.
    Exact,
    /// Nothing in it is opaque, so it can be a key or be written out. It may come back simpler.
    Plain,
    /// As plain, but a record whose fields have names keeps those.
    Row,
}

/// What a function that gives any number of records is called with.
pub enum Arguments<'a, Object> {
    Record(Object),
    Batch(Vec<Object>),
    Group { key: Value<'a>, records: GroupRecords },
}

/// A fault of a user's function or record is an [`Error::input`].
pub trait Language {
    /// A record as functions see it.
    type Object;
    type Function: Clone;

    /// Takes the setup of a job, before its functions are loaded.
    fn prepare(&self, setup: &[u8]) -> Result<()>;

    fn load(&self, code: &[u8]) -> Result<Self::Function>;

    /// Makes a record that `function` takes.
    fn decode(&self, function: &Self::Function, value: Value<'_>) -> Result<Self::Object>;

    /// Makes an object of a value that could not be handled as it was, if the language can.
    fn decode_any(&self, _value: Value<'_>) -> Option<Result<Self::Object>> {
        None
    }

    fn encode(&self, object: &Self::Object, style: Style, out: &mut Vec<u8>) -> Result<()>;

    fn map(&self, function: &Self::Function, record: Self::Object) -> Result<Self::Object>;

    /// Calls a function that gives a key or a value.
    fn select(&self, function: &Self::Function, record: &Self::Object) -> Result<Self::Object>;

    fn field(&self, _record: &Self::Object, _field: &Field) -> Result<Self::Object> {
        Err(Error::usage("this language selects only by functions"))
    }

    fn test(&self, function: &Self::Function, record: &Self::Object) -> Result<bool>;

    fn fold(
        &self,
        function: &Self::Function,
        total: Self::Object,
        value: Self::Object,
    ) -> Result<Self::Object>;

    /// Hands `take` each record that the function gives, as it gives it.
    fn expand(
        &self,
        function: &Self::Function,
        arguments: Arguments<'_, Self::Object>,
        take: &mut dyn FnMut(Self::Object) -> Result<()>,
    ) -> Result<()>;

    /// The start of a record, for a message.
    fn excerpt(&self, value: Value<'_>) -> String {
        value.excerpt()
    }

    /// Writes out what functions have printed.
    fn flush(&self) {}
}

/// For a chain without functions.
pub struct NoLanguage;

impl Language for NoLanguage {
    type Object = Infallible;
    type Function = Infallible;

    fn prepare(&self, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn load(&self, _: &[u8]) -> Result<Infallible> {
        Err(Error::usage("a chain with functions needs a worker"))
    }

    fn decode(&self, function: &Infallible, _: Value<'_>) -> Result<Infallible> {
        match *function {}
    }

    fn encode(&self, object: &Infallible, _: Style, _: &mut Vec<u8>) -> Result<()> {
        match *object {}
    }

    fn map(&self, function: &Infallible, _: Infallible) -> Result<Infallible> {
        match *function {}
    }

    fn select(&self, function: &Infallible, _: &Infallible) -> Result<Infallible> {
        match *function {}
    }

    fn test(&self, function: &Infallible, _: &Infallible) -> Result<bool> {
        match *function {}
    }

    fn fold(&self, function: &Infallible, _: Infallible, _: Infallible) -> Result<Infallible> {
        match *function {}
    }

    fn expand(
        &self,
        function: &Infallible,
        _: Arguments<'_, Infallible>,
        _: &mut dyn FnMut(Infallible) -> Result<()>,
    ) -> Result<()> {
        match *function {}
    }
}

/// Gives the loaded form of a chain's function.
pub(crate) type Load<'a, L> =
    dyn FnMut(&plimsoll_common::calls::Function) -> Result<<L as Language>::Function> + 'a;
