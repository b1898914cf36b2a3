//! The groups of a reducer's input, which functions pull from the task as they need them.

use std::sync::Arc;

use parking_lot::Mutex;
use plimsoll_common::{Error, Result};

use crate::{
    Arguments, Language, Runner, Style,
    protocol::{Replies, Subject},
    select::Record,
    serve::Input,
    value::{GROUP_MARK, Open, Shape, Value},
};

/// What is done with each group.
pub(crate) enum Reduction<Function> {
    Fold(Function),
    Function(Function),
}

struct Groups {
    input: Arc<Mutex<Input>>,
    frame: Vec<u8>,
    position: usize,
    /// Counts the groups so far, and their end.
    number: u64,
    /// What went wrong while a function read its records. The function may have hidden that.
    failure: Option<Error>,
}

impl Groups {
    /// The first byte of what comes next.
    #[inline]
    fn peek(&mut self) -> Result<Option<u8>> {
        while self.position == self.frame.len() {
            self.position = 0;
            if !self.input.lock().read_frame(&mut self.frame)? {
                return Ok(None);
            }
        }
        Ok(Some(self.frame[self.position]))
    }

    /// Replaces `out` with the next value.
    #[inline]
    fn take_value(&mut self, out: &mut Vec<u8>) {
        let all = &self.frame[self.position..];
        let mut rest = all;
        Value::take(&mut rest);
        let length = all.len() - rest.len();
        out.clear();
        out.extend_from_slice(&all[..length]);
        self.position += length;
    }

    #[inline]
    fn next_record(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        let has_record = self.peek()?.is_some_and(|first| first != GROUP_MARK);
        if has_record {
            self.take_value(out);
        }
        Ok(has_record)
    }

    /// Skips what is left of this group, and replaces `key` with that of the next.
    fn next_group(&mut self, key: &mut Vec<u8>) -> Result<Option<u64>> {
        while self.next_record(key)? {}
        self.number += 1;
        if self.peek()?.is_none() {
            return Ok(None);
        }
        self.position += 1;
        self.take_value(key);
        Ok(Some(self.number))
    }
}

/// The records of one group, which can be read once.
pub struct GroupRecords {
    groups: Arc<Mutex<Groups>>,
    number: u64,
    record: Vec<u8>,
    has_ended: bool,
}

impl GroupRecords {
    #[inline]
    pub fn next_record(&mut self) -> Result<Option<Value<'_>>> {
        if self.has_ended {
            return Ok(None);
        }
        let mut groups = self.groups.lock();
        let found = if groups.number == self.number {
            groups.next_record(&mut self.record)
        } else {
            Err(Error::input("a group's records were read after its function had returned"))
        };
        drop(groups);
        self.has_ended = !found.inspect_err(|error| self.fail(error.clone()))?;
        Ok((!self.has_ended).then(|| Value::read(&self.record)))
    }

    /// Fails the task, whatever the function does next.
    pub fn fail(&self, error: Error) {
        self.groups.lock().failure.get_or_insert(error);
    }
}

pub(crate) fn reduce<L: Language>(
    language: &L,
    reduction: &Reduction<L::Function>,
    input: &Arc<Mutex<Input>>,
    runner: &mut Runner<'_, L>,
    replies: &mut Replies<'_>,
) -> Result<()> {
    let groups =
        Groups { input: input.clone(), frame: Vec::new(), position: 0, number: 0, failure: None };
    let groups = Arc::new(Mutex::new(groups));
    let (mut key, mut pair) = (Vec::new(), Vec::new());
    loop {
        let Some(number) = groups.lock().next_group(&mut key)? else { return Ok(()) };
        if runner.is_stopped() {
            continue;
        }
        let records =
            GroupRecords { groups: groups.clone(), number, record: Vec::new(), has_ended: false };
        let reduced = match reduction {
            Reduction::Fold(function) => fold(language, function, &key, records, &mut pair)
                .and_then(|()| runner.push(Record::Encoded(Value::read(&pair)), replies)),
            Reduction::Function(function) => {
                let arguments = Arguments::Group { key: Value::read(&key), records };
                let mut push = |object| runner.push(Record::Object(object), replies);
                language.expand(function, arguments, &mut push)
            }
        };
        let failure = groups.lock().failure.take();
        if let Some(error) = failure.or(reduced.err()) {
            runner.stop(
                error,
                Subject::Group { key: language.excerpt(Value::read(&key)) },
                replies,
            )?;
        }
    }
}

/// Replaces `pair` with the key and its total.
fn fold<L: Language>(
    language: &L,
    function: &L::Function,
    key: &[u8],
    mut records: GroupRecords,
    pair: &mut Vec<u8>,
) -> Result<()> {
    let mut total = None;
    while let Some(value) = records.next_record()? {
        let value = language.decode(function, value)?;
        total = Some(match total {
            Some(total) => language.fold(function, total, value)?,
            None => value,
        });
    }
    pair.clear();
    let open = Open::new(Shape::Tuple, pair);
    pair.extend_from_slice(key);
    language.encode(&total.expect("a group has a record"), Style::Exact, pair)?;
    open.close(pair);
    Ok(())
}
