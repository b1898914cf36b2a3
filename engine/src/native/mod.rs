//! Plimsoll's own operators: the built-in ones, and those that pipe records through a program.

mod columns;
mod combine;
mod json_totals;
mod key;
mod map;
mod reduce;
mod separator;
mod table;
mod top;
mod totals;

use plimsoll_common::step::StepSpec;

use crate::operator::{Operators, ShuffleOperators};

pub fn operators(spec: &StepSpec) -> Operators<'_> {
    let shuffle = spec.shuffle.as_ref().map(|shuffle| ShuffleOperators {
        key: key::operator(shuffle),
        combine: combine::operator(spec, shuffle),
        reduce: reduce::operator(shuffle),
    });
    Operators { map: map::operator(&spec.mapper), shuffle }
}
