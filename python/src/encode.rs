//! Python objects as values. The built-in types are written here, and all others are pickled.

use plimsoll_functions::{
    Style,
    value::{MAX_DEPTH, Open, Shape, Value},
};
use pyo3::{
    exceptions::PyValueError,
    prelude::*,
    types::{IntoPyDict, PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple},
};

/// The functions of `plimsoll._records`.
pub struct Encoder<'py> {
    pub pickle: Bound<'py, PyAny>,
    pub plain: Bound<'py, PyAny>,
}

enum Refusal {
    /// It may hold itself.
    TooDeep,
    Raised(PyErr),
}

impl From<PyErr> for Refusal {
    fn from(error: PyErr) -> Self {
        Self::Raised(error)
    }
}

impl<'py> Encoder<'py> {
    pub fn new(py: Python<'py>) -> PyResult<Self> {
        let records = py.import("plimsoll._records")?;
        Ok(Self { pickle: records.getattr("dumps")?, plain: records.getattr("plain")? })
    }

    #[inline(always)]
    pub fn encode(
        &self,
        object: &Bound<'py, PyAny>,
        style: Style,
        out: &mut Vec<u8>,
    ) -> PyResult<()> {
        if write_common(object, out) { Ok(()) } else { self.encode_other(object, style, out) }
    }

    fn encode_other(
        &self,
        object: &Bound<'py, PyAny>,
        style: Style,
        out: &mut Vec<u8>,
    ) -> PyResult<()> {
        let start = out.len();
        match self.write_other(object, style, 0, out) {
            Ok(()) => Ok(()),
            Err(Refusal::Raised(error)) => Err(error),
            Err(Refusal::TooDeep) if style == Style::Exact => {
                out.truncate(start);
                self.write_pickle(object, out)
            }
            Err(Refusal::TooDeep) => Err(PyValueError::new_err(format!(
                "a key or an output record may nest at most {MAX_DEPTH} deep, and not hold itself"
            ))),
        }
    }

    #[inline(always)]
    fn write(
        &self,
        object: &Bound<'py, PyAny>,
        style: Style,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Refusal> {
        if write_common(object, out) { Ok(()) } else { self.write_other(object, style, depth, out) }
    }

    fn write_other(
        &self,
        object: &Bound<'py, PyAny>,
        style: Style,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Refusal> {
        if depth == MAX_DEPTH {
            return Err(Refusal::TooDeep);
        }
        if let Ok(tuple) = object.cast_exact::<PyTuple>() {
            let open = Open::new(Shape::Tuple, out);
            for item in tuple.iter_borrowed() {
                self.write(&item, style, depth + 1, out)?;
            }
            open.close(out);
        } else if let Ok(dict) = object.cast_exact::<PyDict>() {
            let open = Open::new(Shape::Map, out);
            for (key, value) in dict {
                self.write(&key, style, depth + 1, out)?;
                self.write(&value, style, depth + 1, out)?;
            }
            open.close(out);
        } else if let Ok(list) = object.cast_exact::<PyList>() {
            let open = Open::new(Shape::List, out);
            for item in list {
                self.write(&item, style, depth + 1, out)?;
            }
            open.close(out);
        } else if let Ok(number) = object.cast_exact::<PyFloat>() {
            Value::Float(number.value()).write(out);
        } else if object.is_none() {
            Value::None.write(out);
        } else if let Ok(truth) = object.cast_exact::<PyBool>() {
            Value::Bool(truth.is_true()).write(out);
        } else if let Ok(bytes) = object.cast_exact::<PyBytes>() {
            Value::Bytes(bytes.as_bytes()).write(out);
        } else if object.is_exact_instance_of::<PyInt>() {
            write_big_int(object, out)?;
        } else if object.is_exact_instance_of::<PyString>() {
            let bytes = object.call_method1("encode", ("utf-8", "surrogatepass"))?;
            Value::Str(bytes.extract::<&[u8]>().map_err(PyErr::from)?).write(out);
        } else if style == Style::Exact {
            self.write_pickle(object, out)?;
        } else {
            let plain = self.plain.call1((object, style == Style::Row && depth == 0))?;
            if plain.is(object) {
                Value::Unsuited(object.get_type().name()?.to_str()?.as_bytes()).write(out);
            } else {
                self.write(&plain, style, depth + 1, out)?;
            }
        }
        Ok(())
    }

    fn write_pickle(&self, object: &Bound<'py, PyAny>, out: &mut Vec<u8>) -> PyResult<()> {
        Value::Opaque(self.pickle.call1((object,))?.extract()?).write(out);
        Ok(())
    }
}

/// Writes a string or a small integer, and returns false for anything else.
#[inline(always)]
fn write_common(object: &Bound<'_, PyAny>, out: &mut Vec<u8>) -> bool {
    if let Ok(string) = object.cast_exact::<PyString>() {
        string.to_str().map(|text| Value::Str(text.as_bytes()).write(out)).is_ok()
    } else if object.is_exact_instance_of::<PyInt>() {
        object.extract().map(|number| Value::Int(number).write(out)).is_ok()
    } else {
        false
    }
}

fn write_big_int(number: &Bound<'_, PyAny>, out: &mut Vec<u8>) -> PyResult<()> {
    let length = number.call_method0("bit_length")?.extract::<usize>()? / 8 + 1;
    let signed = [("signed", true)].into_py_dict(number.py())?;
    Value::BigInt(number.call_method("to_bytes", (length, "little"), Some(&signed))?.extract()?)
        .write(out);
    Ok(())
}
