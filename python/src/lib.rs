//! `plimsoll._native`, on which the Python package is built. `_native.pyi` describes it.

mod decode;
mod encode;
mod graph;
mod session;
mod worker;

use plimsoll_common::{Error, ErrorKind};
use pyo3::{exceptions::PyValueError, prelude::*};

pyo3::import_exception!(plimsoll._errors, JobError);

#[pymodule(name = "_native")]
mod native {
    use std::path::PathBuf;

    use plimsoll_functions::counters;
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        graph::{Function, Node},
        session::{Results, Session, Sink},
        worker::{WorkerPipes, serve},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn set_executable(path: PathBuf) {
        plimsoll_worker::set_executable(path);
    }

    #[pyfunction]
    fn add_to_counter(name: &str, amount: i64) {
        counters::add(name, amount);
    }

    #[pyfunction]
    fn counter_value(name: &str) -> i64 {
        counters::value(name)
    }
}

fn job_error(error: Error) -> PyErr {
    JobError::new_err(error.to_string())
}

/// For a call that runs no job.
fn call_error(error: Error) -> PyErr {
    match error.kind() {
        ErrorKind::Usage => PyValueError::new_err(error.to_string()),
        _ => job_error(error),
    }
}
