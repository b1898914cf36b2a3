//! The operator that gives each mapped record its partition and its place in the order.

use plimsoll_common::Result;
use plimsoll_format::text::Text;

use super::{Operator, Sorter};
use crate::{batch::Batch, context::TaskContext, run::RunWriter};

pub trait Key: Operator {
    /// Prepares to key the batches of one task into `sink`.
    fn start<'a>(
        &'a self,
        task: &'a TaskContext<'a>,
        sink: Sink<'a, '_>,
    ) -> Result<Box<dyn BatchKeyer + 'a>>;

    /// Writes the keys of sampled records as a person would name them, if they can be so named.
    fn labeller<'a>(&'a self, _task: &'a TaskContext<'a>) -> Option<Labeller<'a>> {
        None
    }

    /// The most memory that it can use for a hash table, where a sort buffer may have `sort_limit`.
    fn table_bytes(&self, _sort_limit: usize) -> usize {
        0
    }
}

/// Appends the key of a record.
pub type Labeller<'a> = Box<dyn FnMut(Text<'_>, &mut Vec<u8>) + Send + 'a>;

/// A [`Key`] at work in one task.
pub trait BatchKeyer: Send {
    fn add(&mut self, batch: &Batch<'_>) -> Result<()>;

    /// Hands on what it has held back, and returns how many records were added.
    fn finish(self: Box<Self>) -> Result<u64>;
}

/// Where keyed records go. Each is a [`RecordSink`](crate::record::RecordSink): match on this once
/// and stay generic over the sink, so that `push` is inlined into the loop over records.
pub enum Sink<'a, 'task> {
    Sorted(&'a mut Sorter<'task>),
    Unsorted(&'a mut RunWriter<'task>),
}
