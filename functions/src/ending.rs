//! The end of a chain, where records become values, text or entries.

use plimsoll_common::{
    Error, ErrorKind, Result,
    calls::{Chain, End, Payload},
    input::DEFAULT_MAX_RECORD_BYTES,
    keyed::Side,
    size::Size,
};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::{
    FRAME_BYTES, Language, Style,
    combiner::Combiner,
    entry, key,
    language::Load,
    protocol::{Assignment, Replies, Reply},
    select::{Fields, Record, Selector},
    sum,
    text::TextWriter,
    value::{Open, Shape, Value},
};

pub(crate) struct Ending<L: Language> {
    form: Form<L>,
    fields: Fields,
    /// How many records have come.
    count: u64,
    limit: u64,
    /// What has not been sent on yet, and the number of its records.
    out: Vec<u8>,
    out_records: u64,
    /// While set, nothing is sent on, so that all can be taken back.
    pub is_holding: bool,
    key: Vec<u8>,
    payload: Vec<u8>,
    scratch: Vec<u8>,
}

enum Form<L: Language> {
    Values,
    Count,
    Text(TextWriter),
    Keyed { key: Selector<L::Function>, carried: Carried<L> },
    Scattered { seed: u64, first_number: u64 },
}

/// A [`Payload`] with its functions loaded.
enum Carried<L: Language> {
    Sorted { value: Selector<L::Function>, is_reversed: bool },
    Positioned { branch: u32, task: u32 },
    Total(Option<Selector<L::Function>>),
    Joined(Side),
    Folded { value: Selector<L::Function>, combiner: Combiner<L> },
    Grouped { order_by: Option<Selector<L::Function>> },
}

/// A state of an [`Ending`] that it can go back to.
#[derive(Clone, Copy)]
pub(crate) struct Savepoint {
    count: u64,
    out_bytes: usize,
    out_records: u64,
}

impl<L: Language> Ending<L> {
    pub fn new(chain: &Chain, assignment: &Assignment, load: &mut Load<'_, L>) -> Result<Self> {
        let mut fields = Fields::new();
        let form = match &chain.end {
            End::Values => Form::Values,
            End::Count => Form::Count,
            End::Text(form) => Form::Text(TextWriter::new(form.clone())),
            &End::Scattered { seed } => {
                Form::Scattered { seed, first_number: assignment.first_number }
            }
            End::Keyed { key, payload } => Form::Keyed {
                key: fields.add::<L>(key, load)?,
                carried: Carried::new(payload, assignment, &mut fields, load)?,
            },
        };
        Ok(Self {
            form,
            fields,
            count: 0,
            limit: chain.limit.unwrap_or(u64::MAX),
            out: Vec::new(),
            out_records: 0,
            is_holding: false,
            key: Vec::new(),
            payload: Vec::new(),
            scratch: Vec::new(),
        })
    }

    /// Fails with [`ErrorKind::Closed`] once the limit is reached.
    #[inline(always)]
    pub fn push(
        &mut self,
        language: &L,
        record: Record<'_, L::Object>,
        replies: &mut Replies<'_>,
    ) -> Result<()> {
        let start = self.out.len();
        match record {
            Record::Object(_) => self.write(language, &record)?,
            Record::Encoded(value) => self.write_encoded(language, value)?,
        }
        self.count += 1;
        if self.out.len() >= FRAME_BYTES {
            check_size(self.out.len() - start)?;
            if !self.is_holding {
                self.send(replies)?;
            }
        }
        if self.is_full() {
            return Err(Error::new(ErrorKind::Closed, "the limit is reached"));
        }
        Ok(())
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.count == self.limit
    }

    /// What cannot be done with an encoded record may still be done with its object.
    fn write_encoded(&mut self, language: &L, value: Value<'_>) -> Result<()> {
        if let Form::Keyed { key, carried } = &self.form
            && let Some(function) = function_of(key).or(carried.selector().and_then(function_of))
        {
            let object = language.decode(function, value)?;
            return self.write_keyed(language, &Record::Object(object), Some(value));
        }
        // A combiner's fold cannot be tried twice.
        if let Form::Keyed { carried: Carried::Folded { .. }, .. } = self.form
            && let Some(object) = language.decode_any(value)
        {
            return self.write_keyed(language, &Record::Object(object?), Some(value));
        }
        let savepoint = self.savepoint();
        let written = self.fields.scan(value).and_then(|converted| {
            let value = converted.as_deref().map_or(value, Value::read);
            self.write(language, &Record::Encoded(value))
        });
        let Err(error) = written else { return Ok(()) };
        let object = language.decode_any(value).ok_or(error)??;
        self.cut_back(savepoint);
        self.write(language, &Record::Object(object))
    }

    #[inline(always)]
    fn write(&mut self, language: &L, record: &Record<'_, L::Object>) -> Result<()> {
        let Self { fields, out, payload, .. } = self;
        match &mut self.form {
            Form::Keyed { .. } => return self.write_keyed(language, record, None),
            Form::Count => return Ok(()),
            Form::Values => {
                fields.select(language, &Selector::Record, record, Style::Exact, out)?
            }
            Form::Text(writer) => match record {
                &Record::Encoded(value) => writer.write(value, out)?,
                Record::Object(object) => {
                    payload.clear();
                    language.encode(object, writer.style(), payload)?;
                    writer.write(Value::read(payload), out)?;
                }
            },
            Form::Scattered { seed, first_number } => {
                payload.clear();
                fields.select(language, &Selector::Record, record, Style::Exact, payload)?;
                let key = xxh3_128_with_seed(&(*first_number + self.count).to_le_bytes(), *seed);
                entry::write(&key.to_le_bytes()[..12], payload, out);
            }
        }
        self.out_records += 1;
        Ok(())
    }

    /// `original` is the record as it came, where it has been decoded only for its key.
    #[inline(always)]
    fn write_keyed(
        &mut self,
        language: &L,
        record: &Record<'_, L::Object>,
        original: Option<Value<'_>>,
    ) -> Result<()> {
        let Self { form: Form::Keyed { key: selector, carried }, fields, .. } = self else {
            unreachable!("only a keyed end writes entries")
        };
        let (key, payload, scratch) = (&mut self.key, &mut self.payload, &mut self.scratch);
        let plain = |selector, out: &mut Vec<u8>| {
            fields.select(language, selector, record, Style::Plain, out)
        };
        let exact = |selector: &Selector<L::Function>, out: &mut Vec<u8>| match (selector, original)
        {
            (Selector::Record, Some(original)) => {
                original.write(out);
                Ok(())
            }
            _ => fields.select(language, selector, record, Style::Exact, out),
        };
        key.clear();
        payload.clear();
        // A hash table folds totals by the key as a value, which is shorter to make.
        if let Carried::Total(value) = carried {
            plain(selector, key)?;
            key::check(Value::read(key), scratch)?;
            if let Some(value) = value {
                plain(value, payload)?;
                sum::check(Value::read(payload))?;
            }
            entry::write(key, payload, &mut self.out);
            self.out_records += 1;
            return Ok(());
        }

        // The payload starts as the key's value, which only some reducers need.
        plain(selector, payload)?;
        key::write(Value::read(payload), key)?;
        scratch.clear();
        match carried {
            Carried::Total(_) => unreachable!("totals are written above"),
            Carried::Sorted { value, is_reversed } => {
                if *is_reversed {
                    key::reverse(key);
                }
                payload.clear();
                exact(value, payload)?;
            }
            Carried::Positioned { branch, task } => {
                payload.clear();
                let (pair, position) =
                    (Open::new(Shape::Tuple, payload), Open::new(Shape::Tuple, payload));
                for number in [(*branch).into(), (*task).into(), self.count as i64] {
                    Value::Int(number).write(payload);
                }
                position.close(payload);
                exact(&Selector::Record, payload)?;
                pair.close(payload);
            }
            Carried::Joined(side) => {
                payload.clear();
                payload.push(*side as u8);
                exact(&Selector::Record, payload)?;
            }
            Carried::Grouped { order_by } => {
                if let Some(order_by) = order_by {
                    plain(order_by, scratch)?;
                    key::write(Value::read(scratch), key)?;
                }
                exact(&Selector::Record, payload)?;
            }
            Carried::Folded { value, combiner } => {
                exact(value, scratch)?;
                combiner.add(language, key, payload, scratch)?;
                if combiner.is_full() {
                    self.out_records += combiner.drain(language, &mut self.out)?;
                }
                return Ok(());
            }
        }
        entry::write(key, payload, &mut self.out);
        self.out_records += 1;
        Ok(())
    }

    /// Writes out what a combiner holds.
    pub fn settle(&mut self, language: &L) -> Result<()> {
        if let Form::Keyed { carried: Carried::Folded { combiner, .. }, .. } = &mut self.form {
            self.out_records += combiner.drain(language, &mut self.out)?;
        }
        Ok(())
    }

    pub fn savepoint(&self) -> Savepoint {
        Savepoint { count: self.count, out_bytes: self.out.len(), out_records: self.out_records }
    }

    /// Takes back all since `savepoint`, at which the ending must have been settled.
    pub fn roll_back(&mut self, savepoint: Savepoint) {
        self.cut_back(savepoint);
        if let Form::Keyed { carried: Carried::Folded { combiner, .. }, .. } = &mut self.form {
            combiner.clear();
        }
    }

    fn cut_back(&mut self, savepoint: Savepoint) {
        self.out.truncate(savepoint.out_bytes);
        (self.count, self.out_records) = (savepoint.count, savepoint.out_records);
        if let (Form::Text(writer), 0) = (&mut self.form, self.count) {
            writer.restart();
        }
    }

    pub fn send(&mut self, replies: &mut Replies<'_>) -> Result<()> {
        if !self.out.is_empty() {
            replies(Reply::Records { bytes: &self.out, count: self.out_records })?;
        }
        self.out.clear();
        self.out_records = 0;
        Ok(())
    }

    pub fn finish(&mut self, language: &L, replies: &mut Replies<'_>) -> Result<()> {
        self.settle(language)?;
        if let Form::Count = self.form {
            Value::Int(self.count as i64).write(&mut self.out);
            self.out_records = 1;
        }
        self.send(replies)
    }
}

impl<L: Language> Carried<L> {
    fn new(
        payload: &Payload,
        assignment: &Assignment,
        fields: &mut Fields,
        load: &mut Load<'_, L>,
    ) -> Result<Self> {
        let mut add = |selector| fields.add::<L>(selector, load);
        Ok(match payload {
            Payload::Sorted { value, is_reversed } => {
                Self::Sorted { value: add(value)?, is_reversed: *is_reversed }
            }
            &Payload::Positioned { branch } => Self::Positioned { branch, task: assignment.number },
            Payload::Total(value) => Self::Total(value.as_ref().map(add).transpose()?),
            &Payload::Joined(side) => Self::Joined(side),
            Payload::Folded { value, function } => {
                Self::Folded { value: add(value)?, combiner: Combiner::new(load(function)?) }
            }
            Payload::Grouped { order_by } => {
                Self::Grouped { order_by: order_by.as_ref().map(add).transpose()? }
            }
        })
    }

    fn selector(&self) -> Option<&Selector<L::Function>> {
        match self {
            Self::Sorted { value, .. } | Self::Folded { value, .. } => Some(value),
            Self::Total(selector) | Self::Grouped { order_by: selector } => selector.as_ref(),
            Self::Positioned { .. } | Self::Joined(_) => None,
        }
    }
}

fn function_of<Function>(selector: &Selector<Function>) -> Option<&Function> {
    match selector {
        Selector::Function(function) => Some(function),
        _ => None,
    }
}

fn check_size(record_bytes: usize) -> Result<()> {
    if record_bytes <= 2 * DEFAULT_MAX_RECORD_BYTES {
        return Ok(());
    }
    let [size, limit] =
        [record_bytes, 2 * DEFAULT_MAX_RECORD_BYTES].map(|bytes| Size(bytes as u64));
    Err(Error::input(format_args!("a record takes {size}, and the limit is {limit}")))
}
