//! Writes values as JSON.

use std::{collections::HashSet, io::Write};

use num_bigint::BigInt;
use plimsoll_common::{Error, Result};
use plimsoll_format::json;

use crate::value::{Items, Shape, Value};

pub(crate) fn write(value: Value<'_>, out: &mut Vec<u8>) -> Result<()> {
    match value {
        Value::None => out.extend_from_slice(b"null"),
        Value::Bool(truth) => write!(out, "{truth}")?,
        Value::Float(number) if !number.is_finite() => {
            return Err(Error::input(format_args!(
                "JSON has no number {number}; replace it, for example with None"
            )));
        }
        Value::Int(_) | Value::Float(_) | Value::BigInt(_) => write_number(value, out)?,
        Value::Str(text) => write_string(text, out),
        Value::Json(text) => out.extend_from_slice(text.trim_ascii()),
        Value::Nested(Shape::Tuple | Shape::List, items) => write_array(items, out)?,
        Value::Nested(Shape::Map | Shape::Struct, items) => write_object(items, out)?,
        Value::Nested(Shape::Some, items) => write(Value::read(items.0), out)?,
        Value::Nested(Shape::Variant, mut items) => {
            items.next();
            match items.count() {
                1 => write(Value::read(items.0), out)?,
                _ => write_object(items, out)?,
            }
        }
        Value::Bytes(_) | Value::Opaque(_) | Value::Unsuited(_) => {
            return Err(Error::input(format_args!(
                "{} cannot be written as JSON; convert it with map first",
                value.kind()
            )));
        }
    }
    Ok(())
}

pub(crate) fn write_number(number: Value<'_>, out: &mut Vec<u8>) -> Result<()> {
    match number {
        Value::Int(number) => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
        Value::BigInt(bytes) => write!(out, "{}", BigInt::from_signed_bytes_le(bytes))?,
        _ => write!(out, "{number}")?,
    }
    Ok(())
}

/// Half of a surrogate pair has three bytes that are not UTF-8, and is written as an escape.
fn write_string(mut text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    while let Err(error) = simdutf8::compat::from_utf8(text) {
        let (valid, rest) = text.split_at(error.valid_up_to());
        json::write_escaped(valid, out);
        let half = 0xd000 | u32::from(rest[1] & 0x3f) << 6 | u32::from(rest[2] & 0x3f);
        out.extend_from_slice(format!("\\u{half:04x}").as_bytes());
        text = &rest[3..];
    }
    json::write_escaped(text, out);
    out.push(b'"');
}

fn write_array(items: Items<'_>, out: &mut Vec<u8>) -> Result<()> {
    out.push(b'[');
    for (position, item) in items.enumerate() {
        if position > 0 {
            out.push(b',');
        }
        write(item, out)?;
    }
    out.push(b']');
    Ok(())
}

fn write_object(items: Items<'_>, out: &mut Vec<u8>) -> Result<()> {
    if items.pairs().any(|(name, _)| !matches!(name, Value::Str(_))) {
        check_names_differ(items)?;
    }
    out.push(b'{');
    for (position, (name, value)) in items.pairs().enumerate() {
        if position > 0 {
            out.push(b',');
        }
        write_name(name, out)?;
        out.push(b':');
        write(value, out)?;
    }
    out.push(b'}');
    Ok(())
}

/// The keys `1` and `"1"` get one name in JSON, and a reader would keep only one of their values.
fn check_names_differ(items: Items<'_>) -> Result<()> {
    let mut seen = HashSet::new();
    for (name, _) in items.pairs() {
        let mut written = Vec::new();
        write_name(name, &mut written)?;
        if !seen.insert(written) {
            return Err(Error::input(format_args!("two keys of a dict are both {name} in JSON")));
        }
    }
    Ok(())
}

/// A name that is a number, a boolean or `None` is put in quotes.
fn write_name(name: Value<'_>, out: &mut Vec<u8>) -> Result<()> {
    let start = out.len();
    write(name, out)?;
    match out[start] {
        b'"' => {}
        b'[' | b'{' => {
            return Err(Error::input(format_args!("{} cannot be a name in JSON", name.kind())));
        }
        _ => {
            out.insert(start, b'"');
            out.push(b'"');
        }
    }
    Ok(())
}
