//! Takes keys and values from records, without the language where that is possible.

use plimsoll_common::{
    Error, Result,
    calls::{self, Field},
    json::{JsonPath, Segment},
};
use plimsoll_format::json::{self, Kind, Scanner};

use crate::{
    Language, Style, json_reader,
    language::Load,
    value::{Shape, Value},
};

const LISTED_FIELDS: usize = 20;

/// A record in a chain. It stays encoded until a function needs it.
pub(crate) enum Record<'a, Object> {
    Encoded(Value<'a>),
    Object(Object),
}

impl<Object> Record<'_, Object> {
    #[inline(always)]
    pub fn into_argument<L: Language<Object = Object>>(
        self,
        language: &L,
        function: &L::Function,
    ) -> Result<Object> {
        match self {
            Self::Encoded(value) => language.decode(function, value),
            Self::Object(object) => Ok(object),
        }
    }
}

pub(crate) enum Selector<Function> {
    Record,
    /// With the number of its path in the scanner.
    Field(Field, usize),
    Function(Function),
}

/// Finds the fields that a chain's end names, in one pass over a line of JSON.
pub(crate) struct Fields {
    paths: Vec<JsonPath>,
    scanner: Scanner,
}

impl Fields {
    pub fn new() -> Self {
        Self { paths: Vec::new(), scanner: Scanner::new([]) }
    }

    pub fn add<L: Language>(
        &mut self,
        selector: &calls::Selector,
        load: &mut Load<'_, L>,
    ) -> Result<Selector<L::Function>> {
        Ok(match selector {
            calls::Selector::Record => Selector::Record,
            calls::Selector::Function(function) => Selector::Function(load(function)?),
            calls::Selector::Field(field) => {
                let path = self.paths.len();
                if let Field::Name(name) = field {
                    self.paths.push(JsonPath(vec![Segment { name: name.clone(), index: None }]));
                    self.scanner = Scanner::new(&self.paths);
                }
                Selector::Field(field.clone(), path)
            }
        })
    }

    /// Call for each encoded record before anything is selected from it. It checks JSON. A line
    /// that only Python would accept is converted, and must be used in that form.
    #[inline(always)]
    pub fn scan(&mut self, record: Value<'_>) -> Result<Option<Vec<u8>>> {
        let Value::Json(line) = record else { return Ok(None) };
        let Err(fault) = self.scanner.scan(line.into()) else { return Ok(None) };
        let mut converted = Vec::new();
        match json_reader::read(line, &mut converted) {
            Some(()) => Ok(Some(converted)),
            None => Err(Error::input(fault.describe(line))),
        }
    }

    /// Appends what `selector` takes from `record`.
    #[inline(always)]
    pub fn select<L: Language>(
        &self,
        language: &L,
        selector: &Selector<L::Function>,
        record: &Record<'_, L::Object>,
        style: Style,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let selected = match (selector, record) {
            (Selector::Record, Record::Object(object)) => {
                return language.encode(object, style, out);
            }
            (Selector::Record, &Record::Encoded(value)) => return write_as(value, style, out),
            (Selector::Field(field, path), &Record::Encoded(value)) => {
                return self.write_field(value, (field, *path), style, out);
            }
            (Selector::Field(field, _), Record::Object(object)) => language.field(object, field)?,
            (Selector::Function(function), Record::Object(object)) => {
                language.select(function, object)?
            }
            (Selector::Function(function), &Record::Encoded(value)) => {
                language.select(function, &language.decode(function, value)?)?
            }
        };
        language.encode(&selected, style, out)
    }

    fn write_field(
        &self,
        record: Value<'_>,
        (field, path): (&Field, usize),
        style: Style,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let missing = || missing_field(record, field);
        if let Value::Json(line) = record {
            let whole = json::Value::from_checked(line.trim_ascii().into());
            let found = match *field {
                Field::Name(_) => self.scanner.find(line.into(), path),
                Field::Index(index) if whole.kind() == Kind::Array => nth(|| whole.items(), index),
                Field::Index(_) => None,
            };
            json_reader::convert(&found.ok_or_else(missing)?.text(), out);
            return Ok(());
        }
        let found = match (record, field) {
            (Value::Nested(Shape::Tuple | Shape::List, items), &Field::Index(index)) => {
                nth(|| items, index)
            }
            (Value::Nested(Shape::Map, items), _) => {
                let wanted = match field {
                    Field::Name(name) => Value::Str(name.as_bytes()),
                    &Field::Index(index) => Value::Int(index),
                };
                // Of two members of one name in JSON, the last counts.
                items.pairs().filter(|(name, _)| *name == wanted).last().map(|(_, value)| value)
            }
            _ => None,
        };
        write_as(found.ok_or_else(missing)?, style, out)
    }
}

#[inline(always)]
fn write_as(value: Value<'_>, style: Style, out: &mut Vec<u8>) -> Result<()> {
    match value {
        Value::Json(text) if style == Style::Plain => json_reader::convert(text, out),
        _ => value.write(out),
    }
    Ok(())
}

fn nth<I: Iterator>(items: impl Fn() -> I, index: i64) -> Option<I::Item> {
    let index = if index < 0 { index + items().count() as i64 } else { index };
    items().nth(index.try_into().ok()?)
}

#[cold]
fn missing_field(record: Value<'_>, field: &Field) -> Error {
    if let Value::Json(line) = record {
        return missing_field(Value::read(&json_reader::converted(line)), field);
    }
    let field = match field {
        Field::Name(name) => format!("{name:?}"),
        Field::Index(index) => index.to_string(),
    };
    let Value::Nested(Shape::Map, items) = record else {
        return Error::input(format_args!(
            "the record is {}, with no field {field}",
            record.kind()
        ));
    };
    let names: Vec<_> =
        items.pairs().take(LISTED_FIELDS).map(|(name, _)| name.to_string()).collect();
    Error::input(format_args!(
        "the record has no field {field}, but has [{}]; if some records lack it, give a function \
         that returns a default",
        names.join(", ")
    ))
}
