//! The encoding of records, which both languages read and write.
//!
//! A value is a tag, and then nothing, a number, or a length (u32) and that many bytes. A short
//! string has its length in the tag. A nested value's bytes are its items, so any value can be
//! skipped in one step. Only Plimsoll writes these bytes, and a reader panics if they are malformed.

use std::fmt;

use bstr::ByteSlice;

use crate::varint;

/// In a frame for a reducer, this comes before the key of each new group.
pub const GROUP_MARK: u8 = 0;
/// In a frame from a file, this stands for a line that is no record, so that lines can be counted.
pub const SKIP_MARK: u8 = 1;

const NONE: u8 = 2;
const FALSE: u8 = 3;
const TRUE: u8 = 4;
const INT: u8 = 5;
const FLOAT: u8 = 6;
const BIG_INT: u8 = 7;
const STR: u8 = 8;
const BYTES: u8 = 9;
const JSON: u8 = 10;
const OPAQUE: u8 = 11;
const UNSUITED: u8 = 12;
const FIRST_SHAPE: u8 = 13;
const SHORT_STR: u8 = 0x80;
const LENGTH_BYTES: usize = 4;

/// Values nest no deeper than this.
pub const MAX_DEPTH: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// In two's complement, the lowest byte first.
    BigInt(&'a [u8]),
    /// UTF-8. A string from Python may hold halves of surrogate pairs too.
    Str(&'a [u8]),
    Bytes(&'a [u8]),
    /// A line of JSON that has not been taken apart.
    Json(&'a [u8]),
    /// What only the language can read, such as a pickle.
    Opaque(&'a [u8]),
    /// The name of a type that has no [plain](crate::Style::Plain) form.
    Unsuited(&'a [u8]),
    Nested(Shape, Items<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Tuple,
    List,
    /// Keys and values by turns.
    Map,
    /// The same, in an order that its Rust type fixes.
    Struct,
    /// A Rust enum: the variant's index and name, and its content if it has one.
    Variant,
    /// Rust's `Some`, with one item.
    Some,
}

const SHAPES: [Shape; 6] =
    [Shape::Tuple, Shape::List, Shape::Map, Shape::Struct, Shape::Variant, Shape::Some];

/// Values, one after another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Items<'a>(pub &'a [u8]);

impl<'a> Iterator for Items<'a> {
    type Item = Value<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Value<'a>> {
        if self.0.is_empty() { None } else { Some(Value::take(&mut self.0)) }
    }
}

impl<'a> Items<'a> {
    pub fn pairs(mut self) -> impl Iterator<Item = (Value<'a>, Value<'a>)> {
        std::iter::from_fn(move || Some((self.next()?, self.next()?)))
    }
}

impl<'a> Value<'a> {
    #[inline(always)]
    pub fn read(mut bytes: &'a [u8]) -> Self {
        Self::take(&mut bytes)
    }

    #[inline(always)]
    pub fn take(bytes: &mut &'a [u8]) -> Self {
        let tag = take_bytes(bytes, 1)[0];
        match tag {
            SHORT_STR.. => Self::Str(take_bytes(bytes, usize::from(tag - SHORT_STR))),
            NONE => Self::None,
            FALSE | TRUE => Self::Bool(tag == TRUE),
            INT => {
                let zigzag = varint::take(bytes);
                Self::Int((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
            }
            FLOAT => Self::Float(f64::from_le_bytes(take_array(bytes))),
            _ => {
                let length = u32::from_le_bytes(take_array(bytes));
                let content = take_bytes(bytes, length as usize);
                match tag {
                    BIG_INT => Self::BigInt(content),
                    STR => Self::Str(content),
                    BYTES => Self::Bytes(content),
                    JSON => Self::Json(content),
                    OPAQUE => Self::Opaque(content),
                    UNSUITED => Self::Unsuited(content),
                    _ => Self::Nested(SHAPES[usize::from(tag - FIRST_SHAPE)], Items(content)),
                }
            }
        }
    }

    #[inline(always)]
    pub fn write(self, out: &mut Vec<u8>) {
        let (tag, content) = match self {
            Self::None => return out.push(NONE),
            Self::Bool(truth) => return out.push(if truth { TRUE } else { FALSE }),
            Self::Int(number) => {
                out.push(INT);
                return varint::write((number << 1 ^ number >> 63) as u64, out);
            }
            Self::Float(number) => {
                out.push(FLOAT);
                return out.extend_from_slice(&number.to_le_bytes());
            }
            Self::Str(text) if text.len() < usize::from(SHORT_STR) => {
                out.push(SHORT_STR + text.len() as u8);
                return out.extend_from_slice(text);
            }
            Self::BigInt(content) => (BIG_INT, content),
            Self::Str(content) => (STR, content),
            Self::Bytes(content) => (BYTES, content),
            Self::Json(content) => (JSON, content),
            Self::Opaque(content) => (OPAQUE, content),
            Self::Unsuited(content) => (UNSUITED, content),
            Self::Nested(shape, items) => (FIRST_SHAPE + shape as u8, items.0),
        };
        out.push(tag);
        out.extend_from_slice(&(content.len() as u32).to_le_bytes());
        out.extend_from_slice(content);
    }

    /// What messages call this kind of value.
    pub fn kind(self) -> String {
        let kind = match self {
            Self::None => "None",
            Self::Bool(_) => "a boolean",
            Self::Int(_) | Self::BigInt(_) => "an integer",
            Self::Float(_) => "a float",
            Self::Str(_) => "a string",
            Self::Bytes(_) => "bytes",
            Self::Json(text) => return Value::read(&crate::json_reader::converted(text)).kind(),
            Self::Opaque(_) => "an object",
            Self::Unsuited(name) => return format!("an object of type {}", name.as_bstr()),
            Self::Nested(Shape::Tuple, _) => "a tuple",
            Self::Nested(Shape::List, _) => "a list",
            Self::Nested(Shape::Map, _) => "a dict",
            Self::Nested(Shape::Struct, _) => "a struct",
            Self::Nested(Shape::Variant, _) => "an enum",
            Self::Nested(Shape::Some, _) => "an option",
        };
        kind.into()
    }

    /// The start of the value, for a message. Text is shown as it stood in its file.
    pub fn excerpt(self) -> String {
        let mut excerpt = Excerpt(String::new());
        // The error only says that the excerpt is full.
        let _ = match self {
            Self::Str(text) => fmt::write(&mut excerpt, format_args!("{}", text.as_bstr())),
            _ => fmt::write(&mut excerpt, format_args!("{self}")),
        };
        excerpt.0
    }
}

/// A nested value whose items are being written.
#[must_use = "it must be closed"]
pub struct Open(usize);

impl Open {
    #[inline(always)]
    pub fn new(shape: Shape, out: &mut Vec<u8>) -> Self {
        out.extend_from_slice(&[FIRST_SHAPE + shape as u8, 0, 0, 0, 0]);
        Self(out.len())
    }

    #[inline(always)]
    pub fn close(self, out: &mut [u8]) {
        let length = (out.len() - self.0) as u32;
        out[self.0 - LENGTH_BYTES..self.0].copy_from_slice(&length.to_le_bytes());
    }
}

#[inline(always)]
fn take_bytes<'a>(bytes: &mut &'a [u8], count: usize) -> &'a [u8] {
    let taken;
    (taken, *bytes) = bytes.split_at(count);
    taken
}

#[inline(always)]
fn take_array<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
    take_bytes(bytes, N).try_into().expect("the length is N")
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shape, items) = match *self {
            Self::None => return write!(f, "None"),
            Self::Bool(truth) => return write!(f, "{truth}"),
            Self::Int(number) => return write!(f, "{number}"),
            Self::Float(number) => return write!(f, "{number:?}"),
            Self::BigInt(bytes) => {
                return write!(f, "{}", num_bigint::BigInt::from_signed_bytes_le(bytes));
            }
            Self::Str(text) => return write!(f, "{:?}", text.as_bstr()),
            Self::Bytes(bytes) => return write!(f, "b\"{}\"", bytes.escape_ascii()),
            Self::Json(text) => return write!(f, "{}", text.as_bstr()),
            Self::Opaque(_) | Self::Unsuited(_) => return write!(f, "<object>"),
            Self::Nested(shape, items) => (shape, items),
        };
        let (open, close) = match shape {
            Shape::List => ("[", "]"),
            Shape::Map | Shape::Struct => ("{", "}"),
            Shape::Some => ("Some(", ")"),
            Shape::Tuple | Shape::Variant => ("(", ")"),
        };
        f.write_str(open)?;
        for (position, item) in items.skip(usize::from(shape == Shape::Variant)).enumerate() {
            let separator = match position {
                0 => "",
                _ if open == "{" && position % 2 == 1 => ": ",
                _ => ", ",
            };
            write!(f, "{separator}{item}")?;
        }
        f.write_str(close)
    }
}

/// Takes text until it is long enough for a message.
struct Excerpt(String);

impl fmt::Write for Excerpt {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        const MOST_BYTES: usize = 1000;
        for letter in text.chars() {
            if self.0.len() >= MOST_BYTES {
                self.0.push_str("...");
                return Err(fmt::Error);
            }
            self.0.push(letter);
        }
        Ok(())
    }
}
