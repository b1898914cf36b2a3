//! Keys that are JSON values.
//!
//! A value is a byte for its type and then its content, so values order as in jq: strings by
//! their decoded bytes, numbers by value, arrays by their elements, and objects by their sorted
//! names and then by their values.

use std::ops::Range;

use plimsoll_common::{
    Error, Result,
    json::JsonPath,
    keys::{Cells, Fields, Key, KeySpec, OrderKind, Ordering},
};
use plimsoll_format::{
    input::Block,
    json::{Fault, Kind, Scanner, Value, write_string},
    text::{Text, excerpt},
};

use super::{cells::CellReader, encode_key, invert, label, number, prepare, random, text};
use crate::{
    decimal::{Decimal, Literal, MAX_DIGITS, MAX_EXPONENT, Small},
    record::Keyed,
};

/// Ends an array, or an object's names. It is less than the byte of any type.
const END: u8 = 0;

/// Why a record has no key.
#[derive(Clone, Debug)]
pub(crate) enum KeyFault {
    Syntax(Fault),
    NotANumber(Vec<u8>),
}

impl KeyFault {
    #[cold]
    pub fn error(&self, block: &Block<'_>, record: &[u8]) -> Error {
        match self {
            Self::Syntax(fault) => fault.error(block, record),
            Self::NotANumber(value) => Error::input(format_args!(
                "{}: {} is not a number such as -1200.5 or 3e-12, with at most {MAX_DIGITS} \
                 digits and an exponent up to {MAX_EXPONENT}",
                block.locate(record),
                excerpt(value),
            )),
        }
    }
}

/// Finds the keys of a record, and any further fields, in one pass.
#[derive(Clone, Debug)]
pub(crate) struct JsonKeys {
    pub scanner: Scanner,
    /// The keys, and then the further fields.
    keys: Vec<Key>,
    key_count: usize,
    cells: CellReader,
    decoded: Vec<u8>,
    scratch: Vec<u8>,
}

impl JsonKeys {
    /// The scanner's paths are those of the keys, and then those of `others`.
    pub fn new(spec: &KeySpec, others: &[&KeySpec]) -> Self {
        let specs = std::iter::once(spec).chain(others.iter().copied());
        let keys: Vec<Key> = specs.flat_map(|spec| spec.keys.clone()).collect();
        let paths: Vec<JsonPath> =
            keys.iter().map(|key| key.path.clone().unwrap_or_default()).collect();
        Self {
            scanner: Scanner::new(&paths),
            keys,
            key_count: spec.len(),
            cells: CellReader::new(&Cells::default()),
            decoded: Vec::new(),
            scratch: Vec::new(),
        }
    }

    /// `None` unless [`Self::identify`] suits `spec`.
    pub fn of_one_exact_key(spec: &KeySpec) -> Option<Self> {
        let is_exact = matches!(&spec.keys[..], [key] if key.ordering == Ordering::default());
        (spec.fields == Fields::Json && is_exact).then(|| Self::new(spec, &[]))
    }

    /// Keys a record of `block` by bytes that are equal exactly when the keys are, in no useful order.
    ///
    /// For a string they are its canonical spelling, which most records hold already. The key then
    /// starts at the returned place in the text. Otherwise it is the head, which is kept in `key`.
    pub fn identify<'a>(
        &mut self,
        block: &Block<'_>,
        text: Text<'a>,
        key: &'a mut Vec<u8>,
    ) -> Result<(Keyed<'a>, usize)> {
        Ok(match self.find_identity(text, key).map_err(|fault| fault.error(block, &text))? {
            Some(place) => (Keyed { head: &[], text, key_len: place.end }, place.start),
            None => (Keyed { head: key, text, key_len: key.len() }, 0),
        })
    }

    pub(super) fn find_identity(
        &mut self,
        record: Text<'_>,
        key: &mut Vec<u8>,
    ) -> Result<Option<Range<usize>>, KeyFault> {
        self.scan(record)?;
        key.clear();
        let value = self.scanner.get(record, 0);
        if value.kind() != Kind::String {
            // The byte of a type is never a quote.
            self.encode_key(0, value, key)?;
        } else if self.scanner.has_rare_escape() {
            write_string(value.decoded(&mut self.decoded), key);
        } else {
            return Ok(Some(self.scanner.place(0)));
        }
        Ok(None)
    }

    /// The number at the path of this number, in the record that was just scanned. `None` if empty.
    #[inline(always)]
    pub fn number(&mut self, record: Text<'_>, path: usize) -> Result<Option<Decimal>, KeyFault> {
        let value = self.scanner.get(record, path);
        if let Some(number) = Small::parse_usual(value.text()) {
            return Ok(Some(number.into()));
        }
        match number_text(value, &mut self.decoded).map(Decimal::parse) {
            Some(None) => Err(KeyFault::NotANumber(value.text().to_vec())),
            number => Ok(number.flatten()),
        }
    }

    pub fn key_count(&self) -> usize {
        self.key_count
    }

    #[inline(always)]
    pub fn scan(&mut self, record: Text<'_>) -> Result<(), KeyFault> {
        self.scanner.scan(record).map_err(KeyFault::Syntax)
    }

    /// Appends the first `keys` keys of the record that was just scanned.
    pub fn encode(
        &mut self,
        keys: usize,
        record: Text<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), KeyFault> {
        for key in 0..keys {
            self.encode_key(key, self.scanner.get(record, key), out)?;
        }
        Ok(())
    }

    /// Appends `value` in the order of the key of this number.
    pub fn encode_key(
        &mut self,
        key: usize,
        value: Value<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), KeyFault> {
        let (key, start) = (&self.keys[key], out.len());
        if key.ordering.kind.is_numeric() {
            let cell = number_text(value, &mut self.decoded).unwrap_or_default();
            if !self.cells.encode(cell.into(), key.ordering.kind, out) {
                return Err(KeyFault::NotANumber(value.text().to_vec()));
            }
        } else if value.kind() == Kind::String {
            let content = prepare(value.decoded(&mut self.decoded).into(), key, &mut self.scratch);
            out.push(type_byte(Kind::String));
            match key.ordering.kind {
                OrderKind::Random => text::encode(&content, out),
                _ => encode_key(content, key, out),
            }
        } else {
            encode_value(value, &mut self.scratch, out)?;
        }
        if key.ordering.kind == OrderKind::Random {
            let digest = random::digest(key.salt, &out[start..]);
            out.splice(start..start, digest);
        }
        if key.ordering.reverse {
            invert(&mut out[start..]);
        }
        Ok(())
    }

    /// Appends the keys of the record that was just scanned, joined by tabs.
    pub fn label(&mut self, record: Text<'_>, out: &mut Vec<u8>) {
        for key in 0..self.key_count {
            if key > 0 {
                out.push(b'\t');
            }
            self.label_value(self.scanner.get(record, key), out);
        }
    }

    /// Appends the first key of the record that was just scanned: a string decoded, null as nothing.
    pub fn plain_value(&mut self, record: Text<'_>, out: &mut Vec<u8>) {
        let value = self.scanner.get(record, 0);
        match value.kind() {
            Kind::Null => {}
            Kind::String => out.extend_from_slice(value.decoded(&mut self.decoded)),
            _ => write_canonical(value, &mut self.decoded, out),
        }
    }

    /// A string prints without its quotes, and any other value as JSON.
    pub fn label_value(&mut self, value: Value<'_>, out: &mut Vec<u8>) {
        if value.kind() == Kind::String {
            label::write(value.decoded(&mut self.decoded), None, out);
        } else {
            write_canonical(value, &mut self.decoded, out);
        }
    }
}

/// The text to read as a number, which may stand in a string. `None` for null or an empty string.
#[inline(always)]
pub(crate) fn number_text<'a>(value: Value<'a>, buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    match value.kind() {
        Kind::Null => None,
        Kind::String => Some(value.decoded(buffer)).filter(|text| !text.is_empty()),
        _ => Some(value.text().bytes()),
    }
}

fn type_byte(kind: Kind) -> u8 {
    END + 1 + kind as u8
}

fn encode_value(
    value: Value<'_>,
    scratch: &mut Vec<u8>,
    out: &mut Vec<u8>,
) -> Result<(), KeyFault> {
    out.push(type_byte(value.kind()));
    match value.kind() {
        Kind::Null | Kind::False | Kind::True => {}
        Kind::Number => match Literal::read(value.text().bytes()) {
            Some(literal) => number::encode_literal(literal, scratch, out),
            None => return Err(KeyFault::NotANumber(value.text().to_vec())),
        },
        Kind::String => text::encode(value.decoded(scratch), out),
        Kind::Array => {
            for element in value.items() {
                encode_value(element, scratch, out)?;
            }
            out.push(END);
        }
        Kind::Object => {
            let members = value.members();
            for name in members.keys() {
                out.push(type_byte(Kind::String));
                text::encode(name, out);
            }
            out.push(END);
            for member in members.values() {
                encode_value(*member, scratch, out)?;
            }
        }
    }
    Ok(())
}

/// Appends the one spelling that all equal values share: `1.50e1` is `15`, and names are sorted.
pub(crate) fn write_canonical(value: Value<'_>, scratch: &mut Vec<u8>, out: &mut Vec<u8>) {
    match value.kind() {
        Kind::Number if let Some(literal) = Literal::read(value.text().bytes()) => {
            write_number(&literal, scratch, out);
        }
        Kind::String => write_string(value.decoded(scratch), out),
        Kind::Array => {
            out.push(b'[');
            for (index, element) in value.items().enumerate() {
                if index > 0 {
                    out.push(b',');
                }
                write_canonical(element, scratch, out);
            }
            out.push(b']');
        }
        Kind::Object => {
            out.push(b'{');
            for (index, (name, member)) in value.members().into_iter().enumerate() {
                if index > 0 {
                    out.push(b',');
                }
                write_string(&name, out);
                out.push(b':');
                write_canonical(member, scratch, out);
            }
            out.push(b'}');
        }
        _ => out.extend_from_slice(&value.text()),
    }
}

/// Without an exponent, and without zeros that say nothing.
fn write_number(literal: &Literal<'_>, digits: &mut Vec<u8>, out: &mut Vec<u8>) {
    let zeros = |count: i64| std::iter::repeat_n(b'0', count.max(0) as usize);
    digits.clear();
    digits.extend(zeros(-literal.exponent));
    digits.extend(literal.digits.iter());
    digits.extend(zeros(literal.exponent));
    let point = literal.digits.integer.len() + literal.exponent.max(0) as usize;
    let (mut integer, mut fraction) = digits.split_at(point);
    while let [b'0', rest @ ..] = integer {
        integer = rest;
    }
    while let [rest @ .., b'0'] = fraction {
        fraction = rest;
    }
    if literal.negative && !(integer.is_empty() && fraction.is_empty()) {
        out.push(b'-');
    }
    out.extend_from_slice(if integer.is_empty() { b"0" } else { integer });
    if !fraction.is_empty() {
        out.push(b'.');
        out.extend_from_slice(fraction);
    }
}
