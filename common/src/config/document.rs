//! A YAML file of settings whose every complaint names the file, the line and the key.

use std::{
    cell::Cell,
    fmt, fs,
    path::{Path, PathBuf},
};

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::{Error, Result};

#[derive(Clone, Debug, Default)]
pub struct Document {
    path: PathBuf,
    text: String,
    entries: Vec<Entry>,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub value: Value,
    /// Keys are numbered in the order of the file.
    number: usize,
}

#[derive(Clone, Debug)]
pub enum Value {
    Empty,
    /// Exactly as written: `3.10` does not become `3.1`.
    Text(String),
    List(Vec<Value>),
    Map(Vec<Entry>),
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        let fail = |cause: &dyn fmt::Display| Error::usage(cause).about(path.display());
        let bytes = fs::read(path).map_err(|error| fail(&error))?;
        let text = str::from_utf8(&bytes).map_err(|_| fail(&"not UTF-8 text; save it as UTF-8"))?;
        Self::parse(path, text)
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}').to_owned();
        let fail = |cause: &dyn fmt::Display| Error::usage(cause).about(path.display());
        let value = walk(&text, None, None)
            .and_then(|shape| walk(&text, Some(&shape), None))
            .map_err(|error| fail(&format_args!("not valid YAML: {error}; {}", hint(&text))))?;
        let entries = match value {
            Value::Empty => Vec::new(),
            Value::Map(entries) => entries,
            _ => return Err(fail(&"expected lines of `key: value`, with a space after the colon")),
        };
        let document = Self { path: path.to_owned(), text, entries };
        document.refuse_repeats(&document.entries)?;
        Ok(document)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// `FILE, line N: KEY: message`.
    pub fn error(&self, entry: &Entry, message: impl fmt::Display) -> Error {
        self.locate(entry, Error::usage(message).about(entry.key.escape_debug()))
    }

    /// Puts `FILE, line N: ` before the message.
    pub fn locate(&self, entry: &Entry, error: Error) -> Error {
        error.about(format_args!("{}, line {}", self.path.display(), self.line(entry)))
    }

    /// The error for a key that is none of `known`, with the nearest of them.
    pub fn unknown<'a>(&self, entry: &Entry, known: impl Iterator<Item = &'a str>) -> Error {
        self.error(entry, entry.suggest(known))
    }

    /// The parser gives positions only with errors, so this parses again and fails at the key.
    pub fn line(&self, entry: &Entry) -> usize {
        let stop = walk(&self.text, None, Some(entry.number)).err();
        stop.and_then(|error| error.location()).map_or(0, |location| location.line())
    }

    fn refuse_repeats(&self, entries: &[Entry]) -> Result<()> {
        let mut seen = std::collections::BTreeMap::new();
        for entry in entries {
            if let Some(first) = seen.insert(&entry.key, entry) {
                let line = self.line(first);
                return Err(self.error(entry, format_args!("repeats line {line}; keep only one")));
            }
            if let Value::Map(inner) = &entry.value {
                self.refuse_repeats(inner)?;
            }
        }
        Ok(())
    }
}

impl Entry {
    /// Says that the key is unknown, and names the nearest of `known`.
    pub fn suggest<'a>(&self, known: impl Iterator<Item = &'a str>) -> String {
        let key = self.key.to_lowercase();
        let nearest = known.min_by_key(|known| strsim::damerau_levenshtein(known, &key));
        format!("unknown key; did you mean {}?", nearest.unwrap_or_default())
    }
}

impl Value {
    pub fn text(&self) -> Result<&str> {
        match self {
            Self::Text(text) => Ok(text),
            Self::Empty => Err(Error::usage("a value is missing")),
            _ => Err(Error::usage("expected one value, not a list or nested keys")),
        }
    }

    /// The items of a list; one value is a list of one.
    pub fn texts(&self) -> Result<Vec<&str>> {
        match self {
            Self::Empty => Ok(Vec::new()),
            Self::Text(text) => Ok(vec![text]),
            Self::List(items) => items.iter().map(Self::text).collect(),
            Self::Map(_) => Err(Error::usage("expected a list, such as [a, b]")),
        }
    }

    pub fn entries(&self) -> Result<&[Entry]> {
        match self {
            Self::Empty => Ok(&[]),
            Self::Map(entries) => Ok(entries),
            _ => Err(Error::usage("expected indented lines of `key: value` below it")),
        }
    }
}

/// The likely cure for text that does not parse.
fn hint(text: &str) -> String {
    match text.lines().position(|line| line.contains('\u{a0}')) {
        Some(index) => format!("line {} has a no-break space; use a plain one", index + 1),
        None => "indent with spaces, and quote text that starts with @ or * or holds `: `".into(),
    }
}

/// Without a `shape` from an earlier walk, scalars come out blank: the parser hands over their
/// spelling only to a caller who knows that one comes next.
fn walk(text: &str, shape: Option<&Value>, stop: Option<usize>) -> serde_yaml::Result<Value> {
    Walk { shape, stop, keys: &Cell::new(0) }.deserialize(serde_yaml::Deserializer::from_str(text))
}

#[derive(Clone, Copy)]
struct Walk<'a> {
    shape: Option<&'a Value>,
    /// The number of the key at which to fail.
    stop: Option<usize>,
    keys: &'a Cell<usize>,
}

impl Walk<'_> {
    fn child(self, index: usize) -> Self {
        let shape = match self.shape {
            Some(Value::List(items)) => items.get(index),
            Some(Value::Map(entries)) => entries.get(index).map(|entry| &entry.value),
            _ => None,
        };
        Self { shape, ..self }
    }
}

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<Value, D::Error> {
        match self.shape {
            Some(Value::Text(_)) => source.deserialize_str(self),
            _ => source.deserialize_any(self),
        }
    }
}

macro_rules! blank {
    ($($method:ident($($kind:ty)?) => $value:expr;)*) => {
        $(fn $method<E>(self $(, _: $kind)?) -> Result<Value, E> {
            Ok($value)
        })*
    };
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value, a list or keys")
    }

    blank! {
        visit_unit() => Value::Empty;
        visit_none() => Value::Empty;
        visit_bool(bool) => Value::Text(String::new());
        visit_i64(i64) => Value::Text(String::new());
        visit_u64(u64) => Value::Text(String::new());
        visit_i128(i128) => Value::Text(String::new());
        visit_u128(u128) => Value::Text(String::new());
        visit_f64(f64) => Value::Text(String::new());
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(self.child(items.len()))? {
            items.push(item);
        }
        Ok(Value::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut entries = Vec::new();
        while let Some(key) = map.next_key_seed(Key { fail: self.stop == Some(self.keys.get()) })? {
            let number = self.keys.replace(self.keys.get() + 1);
            let value = map.next_value_seed(self.child(entries.len()))?;
            entries.push(Entry { key, value, number });
        }
        Ok(Value::Map(entries))
    }
}

struct Key {
    fail: bool,
}

impl<'de> DeserializeSeed<'de> for Key {
    type Value = String;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<String, D::Error> {
        source.deserialize_str(self)
    }
}

impl Visitor<'_> for Key {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<String, E> {
        if self.fail { Err(E::custom("found")) } else { Ok(key.to_owned()) }
    }
}
