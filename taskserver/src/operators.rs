//! The one place that chooses a step's operators.

use plimsoll_common::step::StepSpec;
use plimsoll_engine::{native, operator::Operators};

pub(crate) fn for_step(spec: &StepSpec) -> Operators<'_> {
    match &spec.hadoop {
        Some(hadoop) => plimsoll_hadoop::operators(spec, hadoop),
        None => native::operators(spec),
    }
}
