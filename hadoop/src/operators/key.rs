//! Sends a mapper's pairs to the shuffle.

use plimsoll_common::{
    Result,
    hadoop::{HadoopSpec, InputKey},
};
use plimsoll_engine::{
    batch::Batch,
    context::TaskContext,
    operator::{BatchKeyer, Key, Labeller, Operator, Sink},
    record::RecordSink,
};

use super::{keyer::PairKeyer, mapped::MappedPairs};

pub(super) fn operator(spec: &HadoopSpec) -> Box<dyn Key + '_> {
    Box::new(ByPairKey(spec))
}

struct ByPairKey<'a>(&'a HadoopSpec);

impl Operator for ByPairKey<'_> {}

impl Key for ByPairKey<'_> {
    fn start<'a>(
        &'a self,
        task: &'a TaskContext<'a>,
        sink: Sink<'a, '_>,
    ) -> Result<Box<dyn BatchKeyer + 'a>> {
        let spec = self.0;
        let pairs = MappedPairs::new(spec, &task.step.spec.mapper, &spec.reduce_input_separator);
        let keyer = PairKeyer::new(spec, task.step.hash_partitions);
        Ok(match sink {
            Sink::Sorted(sink) => Box::new(EachPair { pairs, keyer, sink, records: 0 }),
            Sink::Unsorted(sink) => Box::new(EachPair { pairs, keyer, sink, records: 0 }),
        })
    }

    fn labeller<'a>(&'a self, task: &'a TaskContext<'a>) -> Option<Labeller<'a>> {
        match MappedPairs::new(self.0, &task.step.spec.mapper, &self.0.reduce_input_separator) {
            MappedPairs::Lines(splitter) => {
                Some(Box::new(move |line, key| key.extend_from_slice(&splitter.split(line).key)))
            }
            MappedPairs::Input(InputKey::Before(separator), None) => {
                Some(Box::new(move |line, key| {
                    key.extend_from_slice(&line[..line.field_end(0, [separator])]);
                }))
            }
            MappedPairs::Input(..) => None,
        }
    }
}

struct EachPair<'a, S> {
    pairs: MappedPairs<'a>,
    keyer: PairKeyer<'a>,
    sink: &'a mut S,
    records: u64,
}

impl<S: RecordSink + Send> BatchKeyer for EachPair<'_, S> {
    fn add(&mut self, batch: &Batch<'_>) -> Result<()> {
        let Self { pairs, keyer, sink, records } = self;
        pairs.for_each(batch.block(), |pair| {
            *records += 1;
            sink.push(keyer.key(pair)?)
        })
    }

    fn finish(self: Box<Self>) -> Result<u64> {
        Ok(self.records)
    }
}
