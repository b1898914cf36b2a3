//! What differs when a job comes from Hadoop Streaming: its records are pairs.
//!
//! A pair passes through the same sorter and merger as any record. Its text is what a reducer
//! reads, and its sort key ends where Hadoop's key does, so the pair can be taken apart again:
//!
//! ```text
//! [partition][comparator's encoding][key][separator][value]
//! |------------- sort key --------------|
//!                                   |-------- text -------|
//! ```

mod aggregate;
mod combine;
mod comparator;
mod key;
mod keyer;
mod map;
mod mapped;
mod pairs;
mod partition;
mod program;
mod reduce;
mod selection;

use plimsoll_common::{hadoop::HadoopSpec, step::StepSpec};
use plimsoll_engine::operator::{Operators, ShuffleOperators};

/// The operators of a step whose records are Hadoop's pairs.
pub fn operators<'a>(step: &'a StepSpec, spec: &'a HadoopSpec) -> Operators<'a> {
    let shuffle = step.shuffle.as_ref().map(|shuffle| ShuffleOperators {
        key: key::operator(spec),
        combine: shuffle.combiner.as_ref().map(|command| combine::operator(spec, command)),
        reduce: reduce::operator(spec, &shuffle.reducer),
    });
    Operators { map: map::operator(spec, &step.mapper), shuffle }
}
