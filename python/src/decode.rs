//! Values as Python objects.

use jiter::{PythonParse, StringCacheMode, cached_py_string};
use plimsoll_functions::value::{Items, Shape, Value};
use pyo3::{
    IntoPyObjectExt,
    exceptions::PyTypeError,
    prelude::*,
    sync::PyOnceLock,
    types::{IntoPyDict, PyBytes, PyDict, PyInt, PyList, PyString, PyTuple},
};

#[inline]
pub fn decode<'py>(py: Python<'py>, value: Value<'_>) -> PyResult<Bound<'py, PyAny>> {
    static UNPICKLE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    match value {
        Value::None => Ok(py.None().into_bound(py)),
        Value::Bool(truth) => truth.into_bound_py_any(py),
        Value::Int(number) => number.into_bound_py_any(py),
        Value::Float(number) => number.into_bound_py_any(py),
        Value::BigInt(bytes) => {
            let signed = [("signed", true)].into_py_dict(py)?;
            py.get_type::<PyInt>().call_method("from_bytes", (bytes, "little"), Some(&signed))
        }
        Value::Str(text) => string(py, text),
        Value::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
        Value::Json(text) => json(py, text),
        Value::Opaque(pickle) => UNPICKLE.import(py, "pickle", "loads")?.call1((pickle,)),
        Value::Nested(Shape::Tuple, items) => Ok(PyTuple::new(py, counted(items))?.into_any()),
        Value::Nested(Shape::List, items) => Ok(PyList::new(py, counted(items))?.into_any()),
        Value::Nested(Shape::Map, items) => dict(py, items),
        other => Err(PyTypeError::new_err(format!("Python cannot read {}", other.kind()))),
    }
}

#[inline]
fn string<'py>(py: Python<'py>, text: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    match PyString::from_bytes(py, text) {
        Ok(string) => Ok(string.into_any()),
        Err(_) => PyBytes::new(py, text).call_method1("decode", ("utf-8", "surrogatepass")),
    }
}

/// What jiter refuses is left to `json.loads`. That accepts a little more, such as half of a
/// surrogate pair, and otherwise raises the error that Python users know.
fn json<'py>(py: Python<'py>, text: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    let parse = PythonParse {
        allow_inf_nan: true,
        cache_mode: StringCacheMode::Keys,
        ..Default::default()
    };
    parse
        .python_parse(py, text)
        .or_else(|_| py.import("json")?.call_method1("loads", (string(py, text)?,)))
}

fn dict<'py>(py: Python<'py>, items: Items<'_>) -> PyResult<Bound<'py, PyAny>> {
    let dict = PyDict::new(py);
    for (key, value) in items.pairs() {
        let name = if let Value::Str(name) = key { str::from_utf8(name).ok() } else { None };
        let key = match name {
            Some(name) => cached_py_string(py, name).into_any(),
            None => decode(py, key)?,
        };
        dict.set_item(key, decode(py, value)?)?;
    }
    Ok(dict.into_any())
}

/// With their number known, items go straight into their tuple or list.
#[inline]
fn counted(mut items: Items<'_>) -> impl ExactSizeIterator<Item = Item<'_>> {
    (0..items.count()).map(move |_| Item(Value::take(&mut items.0)))
}

struct Item<'a>(Value<'a>);

impl<'py> IntoPyObject<'py> for Item<'_> {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        decode(py, self.0)
    }
}
