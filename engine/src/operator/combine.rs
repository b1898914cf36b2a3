//! The operator that shrinks a full sort buffer before it becomes a run.

use plimsoll_common::Result;

use super::Operator;
use crate::{context::TaskContext, run::RunWriter, sort::SortBuffer};

/// A record may pass through it any number of times, or never.
pub trait Combine: Operator {
    /// Drains `records`, and pushes keyed records to `combined` in any order.
    fn combine(
        &self,
        task: &TaskContext<'_>,
        records: &mut SortBuffer,
        combined: &mut RunWriter<'_>,
    ) -> Result<()>;
}
