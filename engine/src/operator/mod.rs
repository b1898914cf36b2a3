//! The four kinds of operator, which decide what a step does with its records.
//!
//! ```text
//! split -> Map -> batches -> Key -> sorter -> runs -> merge -> Reduce -> part
//!                                    |   ^
//!                                   Combine
//! ```
//!
//! Operators are built once for a task. A dynamic call happens at most once for a batch, and all
//! that is done for each record is one inlined loop inside the operator.

mod combine;
mod key;
mod map;
mod reduce;
mod sampler;
mod sorter;

use std::io::Write;

use plimsoll_common::task::{MapOutput, ShuffleOutput, Work};

pub use self::{
    combine::Combine,
    key::{BatchKeyer, Key, Labeller, Sink},
    map::{Emit, Map},
    reduce::{Partition, Reduce},
    sorter::Sorter,
};

/// One part of a step's result, open for writing.
pub type Part<'a> = dyn Write + Send + 'a;

/// What every operator says about itself before it runs. The defaults suit built-in code.
pub trait Operator: Sync {
    /// Whether it works in another process, for which the task server must find room.
    fn runs_outside(&self) -> bool {
        false
    }

    /// The key of the worker that it needs, if the other process is one.
    fn worker_key(&self) -> Option<u128> {
        None
    }

    /// Whether the same input is sure to give the same output.
    fn is_repeatable(&self) -> bool {
        !self.runs_outside()
    }
}

/// The operators of one step.
pub struct Operators<'a> {
    pub map: Box<dyn Map + 'a>,
    /// `None` in a map-only step.
    pub shuffle: Option<ShuffleOperators<'a>>,
}

pub struct ShuffleOperators<'a> {
    pub key: Box<dyn Key + 'a>,
    pub combine: Option<Box<dyn Combine + 'a>>,
    pub reduce: Box<dyn Reduce + 'a>,
}

impl Operators<'_> {
    /// How many other processes `work` may run at once.
    pub fn outside_processes(&self, work: &Work) -> usize {
        self.used_by(work).iter().filter(|operator| operator.runs_outside()).count()
    }

    pub fn worker_key(&self, work: &Work) -> Option<u128> {
        self.used_by(work).iter().find_map(|operator| operator.worker_key())
    }

    fn used_by(&self, work: &Work) -> Vec<&dyn Operator> {
        let mut used: Vec<&dyn Operator> = Vec::new();
        if let Work::Map { .. } = work {
            used.push(&*self.map);
        }
        if let Some(shuffle) = &self.shuffle {
            if let Work::Map { output: MapOutput::Sorted | MapOutput::Unsorted, .. } = work {
                used.push(&*shuffle.key);
            }
            if let Work::Map { output: MapOutput::Sorted, .. } | Work::Sort { .. } = work
                && let Some(combine) = &shuffle.combine
            {
                used.push(&**combine);
            }
            if let Work::Shuffle { output: ShuffleOutput::Parts(_), .. } = work {
                used.push(&*shuffle.reduce);
            }
        }
        used
    }
}
