//! Python as a [`Language`] of the worker loop.

use std::cell::Cell;

use jiter::cached_py_string;
use plimsoll_common::{Error, Result, calls::Field};
use plimsoll_functions::{Arguments, GroupRecords, Language, Pipes, Style, value::Value};
use pyo3::{
    IntoPyObjectExt,
    exceptions::PyRuntimeError,
    ffi,
    prelude::*,
    types::{PyDict, PyList},
};

use crate::{decode::decode, encode::Encoder, job_error};

type Object<'py> = Bound<'py, PyAny>;

/// Making one takes standard input and output away from Python.
#[pyclass]
pub struct WorkerPipes(Option<Pipes>);

#[pymethods]
impl WorkerPipes {
    #[new]
    fn new() -> PyResult<Self> {
        Ok(Self(Some(Pipes::take().map_err(job_error)?)))
    }
}

/// `hooks` is the module `plimsoll._worker`.
#[pyfunction]
pub fn serve(pipes: &mut WorkerPipes, hooks: Bound<'_, PyAny>) -> PyResult<()> {
    let pipes = pipes.0.take().ok_or_else(|| PyRuntimeError::new_err("the pipes are used up"))?;
    let language = Interpreter { encoder: Encoder::new(hooks.py())?, hooks, decoded: Cell::new(0) };
    plimsoll_functions::serve(&language, pipes).map_err(job_error)
}

struct Interpreter<'py> {
    hooks: Object<'py>,
    encoder: Encoder<'py>,
    /// The address of the object that was decoded last. An error shows that record anyway.
    decoded: Cell<usize>,
}

impl<'py> Interpreter<'py> {
    fn py(&self) -> Python<'py> {
        self.hooks.py()
    }

    /// Puts an exception into words, with the argument of the function that raised it.
    #[cold]
    fn explain(&self, error: PyErr, argument: Option<&Object<'py>>) -> Error {
        let argument = argument.filter(|argument| argument.as_ptr().addr() != self.decoded.get());
        let arguments = Vec::from_iter(argument);
        let text = self.hooks.call_method1("describe", (error.into_value(self.py()), arguments));
        Error::input(text.and_then(|text| text.extract()).unwrap_or_else(|error| error.to_string()))
    }

    #[inline(always)]
    fn call(&self, function: &Object<'py>, argument: &Object<'py>) -> Result<Object<'py>> {
        // SAFETY: both objects are alive and this thread is attached. The list of arguments ends in
        // null, and the result is a new reference or null. Unlike `call1`, this makes no tuple.
        let result = unsafe {
            let end = std::ptr::null_mut::<ffi::PyObject>();
            let result =
                ffi::PyObject_CallFunctionObjArgs(function.as_ptr(), argument.as_ptr(), end);
            Bound::from_owned_ptr_or_err(self.py(), result)
        };
        result.map_err(|error| self.explain(error, Some(argument)))
    }

    fn call_on_group(
        &self,
        function: &Object<'py>,
        key: Value<'_>,
        records: GroupRecords,
    ) -> PyResult<Object<'py>> {
        function.call1((decode(self.py(), key)?, Group(records)))
    }
}

impl<'py> Language for Interpreter<'py> {
    type Object = Object<'py>;
    type Function = Object<'py>;

    fn prepare(&self, setup: &[u8]) -> Result<()> {
        self.hooks
            .call_method1("prepare", (setup,))
            .map(drop)
            .map_err(|error| self.explain(error, None))
    }

    fn load(&self, code: &[u8]) -> Result<Object<'py>> {
        self.hooks.call_method1("load", (code,)).map_err(|error| self.explain(error, None))
    }

    #[inline(always)]
    fn decode(&self, _: &Object<'py>, value: Value<'_>) -> Result<Object<'py>> {
        let object = decode(self.py(), value).map_err(|error| self.explain(error, None))?;
        self.decoded.set(object.as_ptr().addr());
        Ok(object)
    }

    fn decode_any(&self, value: Value<'_>) -> Option<Result<Object<'py>>> {
        Some(self.decode(&self.hooks, value))
    }

    #[inline(always)]
    fn encode(&self, object: &Object<'py>, style: Style, out: &mut Vec<u8>) -> Result<()> {
        self.encoder.encode(object, style, out).map_err(|error| self.explain(error, None))
    }

    #[inline(always)]
    fn map(&self, function: &Object<'py>, record: Object<'py>) -> Result<Object<'py>> {
        self.call(function, &record)
    }

    #[inline(always)]
    fn select(&self, function: &Object<'py>, record: &Object<'py>) -> Result<Object<'py>> {
        self.call(function, record)
    }

    #[inline]
    fn field(&self, record: &Object<'py>, field: &Field) -> Result<Object<'py>> {
        let find = || {
            let field = match field {
                Field::Name(name) => cached_py_string(self.py(), name).into_any(),
                Field::Index(index) => index.into_bound_py_any(self.py())?,
            };
            record
                .get_item(&field)
                .or_else(|_| self.hooks.call_method1("attribute", (record, field)))
        };
        find().map_err(|error| self.explain(error, Some(record)))
    }

    #[inline(always)]
    fn test(&self, function: &Object<'py>, record: &Object<'py>) -> Result<bool> {
        self.call(function, record)?.is_truthy().map_err(|error| self.explain(error, Some(record)))
    }

    fn fold(
        &self,
        function: &Object<'py>,
        total: Object<'py>,
        value: Object<'py>,
    ) -> Result<Object<'py>> {
        function.call1((total, &value)).map_err(|error| self.explain(error, Some(&value)))
    }

    #[inline(always)]
    fn expand(
        &self,
        function: &Object<'py>,
        arguments: Arguments<'_, Object<'py>>,
        take: &mut dyn FnMut(Object<'py>) -> Result<()>,
    ) -> Result<()> {
        let argument =
            if let Arguments::Record(record) = &arguments { Some(record.clone()) } else { None };
        let explain = |error| self.explain(error, argument.as_ref());
        let (result, call) = match arguments {
            Arguments::Record(record) => (self.call(function, &record)?, "flat_map"),
            Arguments::Batch(batch) => (function.call1((batch,)).map_err(explain)?, "map_batches"),
            Arguments::Group { key, records } => {
                (self.call_on_group(function, key, records).map_err(explain)?, "group_by")
            }
        };
        if let Ok(list) = result.cast_exact::<PyList>() {
            return list.iter().try_for_each(take);
        }
        // One record that is itself iterable would be taken apart without a word.
        let is_one_record = result.is_instance_of::<PyDict>()
            || call != "flat_map" && is_text(&result)
            || call == "group_by" && result.is_instance_of::<pyo3::types::PyTuple>();
        if is_one_record || result.is_none() {
            return Err(not_records(&result, call));
        }
        for record in result.try_iter().map_err(|_| not_records(&result, call))? {
            take(record.map_err(explain)?)?;
        }
        Ok(())
    }

    fn excerpt(&self, value: Value<'_>) -> String {
        let shown = || self.hooks.call_method1("shown", (decode(self.py(), value)?,))?.extract();
        match value {
            Value::Str(_) | Value::Json(_) => value.excerpt(),
            _ => shown().unwrap_or_else(|_: PyErr| value.excerpt()),
        }
    }

    fn flush(&self) {
        let _ = self.hooks.call_method0("flush");
    }
}

fn is_text(object: &Object<'_>) -> bool {
    object.is_instance_of::<pyo3::types::PyString>()
        || object.is_instance_of::<pyo3::types::PyBytes>()
}

#[cold]
fn not_records(result: &Object<'_>, call: &str) -> Error {
    let name = result.get_type().name().map_or_else(|_| "object".into(), |name| name.to_string());
    Error::input(format_args!(
        "the function of {call} must yield its records or return a list of them, but it returned \
         an object of type {name}"
    ))
}

/// The records of one key. They are read as they are asked for, and only once.
#[pyclass(module = "plimsoll")]
struct Group(GroupRecords);

#[pymethods]
impl Group {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        self.0.next_record().map_err(job_error)?.map(|value| decode(py, value)).transpose()
    }
}
