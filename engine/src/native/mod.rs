//! Plimsoll's own operators: the built-in ones, and those that pipe records through a program.

mod calls;
mod columns;
mod combine;
mod feed;
mod halving;
mod held;
mod json_totals;
mod key;
mod keyed;
mod map;
mod reduce;
mod separator;
mod table;
mod top;
mod totals;

use plimsoll_common::step::{Mapper, Reducer, StepSpec};

use crate::operator::{Operators, ShuffleOperators};

pub fn operators(spec: &StepSpec) -> Operators<'_> {
    if let Some(shuffle) = &spec.shuffle
        && let Reducer::Deferred(payload) = shuffle.reducer
    {
        return Operators { map: Box::new(keyed::Store { shuffle, payload }), shuffle: None };
    }
    let shuffle = spec.shuffle.as_ref().map(|shuffle| ShuffleOperators {
        key: match &spec.mapper {
            Mapper::Keyed(map) => Box::new(keyed::Load(map)),
            _ => key::operator(shuffle),
        },
        combine: combine::operator(spec, shuffle),
        reduce: reduce::operator(shuffle),
    });
    Operators { map: map::operator(&spec.mapper), shuffle }
}
