//! Takes records through the calls of one chain, each as far as it goes before the next starts.

use plimsoll_common::{
    Error, ErrorKind, Result,
    calls::{Call, Chain},
};

use crate::{
    Arguments, Language, counters,
    ending::Ending,
    language::Load,
    protocol::{Assignment, Fault, Replies, Reply, Report, Subject},
    select::Record,
    value::{SKIP_MARK, Value},
};

pub struct Runner<'l, L: Language> {
    stages: Vec<Stage<L>>,
    tail: Tail<'l, L>,
    sets_bad_records_aside: bool,
    /// Elsewhere, the counters are not this task's.
    is_in_worker: bool,
    frames: u64,
    /// The chain has reached its limit or has failed.
    is_stopped: bool,
    has_failed: bool,
}

enum Stage<L: Language> {
    Map(L::Function),
    FlatMap(L::Function),
    Filter(L::Function),
    Batches { function: L::Function, size: usize, is_told_of_end: bool, pending: Vec<L::Object> },
}

/// What every stage needs besides the stages after it.
struct Tail<'l, L: Language> {
    language: &'l L,
    ending: Ending<L>,
    /// Stays set after a failure in or behind a batch.
    is_in_batch: bool,
}

impl<'l, L: Language> Runner<'l, L> {
    pub fn new(
        language: &'l L,
        chain: &Chain,
        assignment: &Assignment,
        load: &mut Load<'_, L>,
    ) -> Result<Self> {
        let mut stages = Vec::new();
        for call in &chain.calls {
            stages.push(match call {
                Call::Map(function) => Stage::Map(load(function)?),
                Call::FlatMap(function) => Stage::FlatMap(load(function)?),
                Call::Filter(function) => Stage::Filter(load(function)?),
                Call::Batches { function, size, is_told_of_end } => Stage::Batches {
                    function: load(function)?,
                    size: *size as usize,
                    is_told_of_end: *is_told_of_end,
                    pending: Vec::new(),
                },
            });
        }
        let ending = Ending::new(chain, assignment, load)?;
        Ok(Self {
            stages,
            tail: Tail { language, ending, is_in_batch: false },
            sets_bad_records_aside: assignment.sets_bad_records_aside,
            is_in_worker: chain.worker.is_some(),
            frames: 0,
            is_stopped: false,
            has_failed: false,
        })
    }

    /// Takes a frame of values. A fault of the user's goes to `replies`, and is no error here.
    pub fn feed(&mut self, frame: &[u8], replies: &mut Replies<'_>) -> Result<()> {
        if self.is_stopped {
            return Ok(());
        }
        self.frames += 1;
        if self.sets_bad_records_aside {
            return self.feed_with_care(frame, replies);
        }
        for (index, value) in records(frame) {
            if let Err(error) = self.push(Record::Encoded(value), replies) {
                return self.stop(error, self.subject(index, value), replies);
            }
        }
        Ok(())
    }

    /// Tries the whole frame at once. If that fails, it is taken back, and each record is tried alone.
    fn feed_with_care(&mut self, frame: &[u8], replies: &mut Replies<'_>) -> Result<()> {
        match self.try_all(records(frame).map(|(_, value)| value), replies) {
            Ok(()) => return self.tail.ending.send(replies),
            Err(error) if error.kind() == ErrorKind::Input => {}
            Err(error) => return self.stop(error, Subject::Unknown, replies),
        }
        for (index, value) in records(frame) {
            match self.try_all(std::iter::once(value), replies) {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::Input => {
                    let fault = Fault { error, subject: self.subject(index, value) };
                    replies(Reply::Report(Report::SetAside(fault)))?;
                }
                Err(error) => return self.stop(error, Subject::Unknown, replies),
            }
        }
        self.tail.ending.send(replies)
    }

    /// Takes the values to the end of the chain. After a fault, nothing of any of them is left.
    fn try_all<'a>(
        &mut self,
        mut values: impl Iterator<Item = Value<'a>>,
        replies: &mut Replies<'_>,
    ) -> Result<()> {
        let savepoint = self.tail.ending.savepoint();
        let counted = self.is_in_worker.then(counters::all);
        self.tail.ending.is_holding = true;
        let result = values
            .try_for_each(|value| self.push(Record::Encoded(value), replies))
            .and_then(|()| self.flush_batches(false, replies))
            .and_then(|()| self.tail.ending.settle(self.tail.language));
        self.tail.ending.is_holding = false;
        if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Input) {
            self.tail.ending.roll_back(savepoint);
            self.tail.is_in_batch = false;
            if let Some(counted) = counted {
                counters::replace(counted);
            }
            for stage in &mut self.stages {
                if let Stage::Batches { pending, .. } = stage {
                    pending.clear();
                }
            }
        }
        result
    }

    pub fn finish(mut self, replies: &mut Replies<'_>) -> Result<()> {
        if !self.is_stopped
            && let Err(error) = self.flush_batches(true, replies)
        {
            self.stop(error, Subject::Unknown, replies)?;
        }
        if !self.has_failed
            && let Err(error) = self.tail.ending.finish(self.tail.language, replies)
        {
            self.stop(error, Subject::Unknown, replies)?;
        }
        Ok(())
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    #[inline(always)]
    pub(crate) fn push(
        &mut self,
        record: Record<'_, L::Object>,
        replies: &mut Replies<'_>,
    ) -> Result<()> {
        self.tail.push(&mut self.stages, record, replies)
    }

    /// Reports why the chain takes no more records. An error that is not its own is passed on.
    #[cold]
    pub(crate) fn stop(
        &mut self,
        error: Error,
        subject: Subject,
        replies: &mut Replies<'_>,
    ) -> Result<()> {
        self.is_stopped = true;
        self.has_failed = !self.tail.ending.is_full();
        let report = match error.kind() {
            _ if !self.has_failed => Report::Full,
            ErrorKind::Input => Report::Failed(Fault { error, subject }),
            _ => return Err(error),
        };
        self.tail.language.flush();
        replies(Reply::Report(report))
    }

    fn subject(&self, index: u64, value: Value<'_>) -> Subject {
        let (frame, ends_batch) = (self.frames - 1, self.tail.is_in_batch);
        Subject::Record { frame, index, excerpt: self.tail.language.excerpt(value), ends_batch }
    }

    fn flush_batches(&mut self, is_end: bool, replies: &mut Replies<'_>) -> Result<()> {
        let mut stages = &mut self.stages[..];
        while let Some((stage, later)) = stages.split_first_mut() {
            if let Stage::Batches { function, is_told_of_end, pending, .. } = stage {
                if !pending.is_empty() {
                    self.tail.push_batch(function, pending, later, replies)?;
                }
                if is_end && *is_told_of_end {
                    self.tail.push_batch(function, pending, later, replies)?;
                }
            }
            stages = later;
        }
        Ok(())
    }
}

impl<L: Language> Tail<'_, L> {
    #[inline(always)]
    fn push(
        &mut self,
        stages: &mut [Stage<L>],
        record: Record<'_, L::Object>,
        replies: &mut Replies<'_>,
    ) -> Result<()> {
        if stages.is_empty() {
            self.ending.push(self.language, record, replies)
        } else {
            self.push_through(stages, record, replies)
        }
    }

    fn push_through(
        &mut self,
        mut stages: &mut [Stage<L>],
        mut record: Record<'_, L::Object>,
        replies: &mut Replies<'_>,
    ) -> Result<()> {
        let language = self.language;
        while let Some((stage, later)) = stages.split_first_mut() {
            let object = match stage {
                Stage::Map(function) => {
                    language.map(function, record.into_argument(language, function)?)?
                }
                Stage::Filter(function) => {
                    let object = record.into_argument(language, function)?;
                    if !language.test(function, &object)? {
                        return Ok(());
                    }
                    object
                }
                Stage::FlatMap(function) => {
                    let arguments = Arguments::Record(record.into_argument(language, function)?);
                    return language.expand(function, arguments, &mut |object| {
                        self.push(later, Record::Object(object), replies)
                    });
                }
                Stage::Batches { function, size, pending, .. } => {
                    pending.push(record.into_argument(language, function)?);
                    if pending.len() < *size {
                        return Ok(());
                    }
                    return self.push_batch(function, pending, later, replies);
                }
            };
            (record, stages) = (Record::Object(object), later);
        }
        self.ending.push(language, record, replies)
    }

    fn push_batch(
        &mut self,
        function: &L::Function,
        pending: &mut Vec<L::Object>,
        later: &mut [Stage<L>],
        replies: &mut Replies<'_>,
    ) -> Result<()> {
        let was_in_batch = std::mem::replace(&mut self.is_in_batch, true);
        let (language, batch) = (self.language, Arguments::Batch(std::mem::take(pending)));
        language.expand(function, batch, &mut |object| {
            self.push(later, Record::Object(object), replies)
        })?;
        self.is_in_batch = was_in_batch;
        Ok(())
    }
}

/// The values of a frame, each with its index.
#[inline(always)]
fn records(mut frame: &[u8]) -> impl Iterator<Item = (u64, Value<'_>)> {
    let mut count = 0;
    std::iter::from_fn(move || {
        while *frame.first()? == SKIP_MARK {
            (frame, count) = (&frame[1..], count + 1);
        }
        count += 1;
        Some((count - 1, Value::take(&mut frame)))
    })
}
