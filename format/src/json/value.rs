//! A value that a scanner has accepted, read from its text on demand.

use std::{borrow::Cow, collections::BTreeMap};

use memchr::memchr;

use super::{
    scanner::end_of_value,
    token::{Tokens, read_escape},
};
use crate::text::Text;

/// In the order of jq.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Null,
    False,
    True,
    Number,
    String,
    Array,
    Object,
}

#[derive(Clone, Copy)]
pub struct Value<'a>(Text<'a>);

impl<'a> Value<'a> {
    /// `text` must be valid JSON, with no white space around it.
    #[inline(always)]
    pub fn from_checked(text: Text<'a>) -> Self {
        Self(text)
    }

    #[inline]
    pub fn null() -> Self {
        Self(b"null"[..].into())
    }

    /// The value as its line spells it.
    #[inline(always)]
    pub fn text(self) -> Text<'a> {
        self.0
    }

    #[inline(always)]
    pub fn kind(self) -> Kind {
        match self.0.first() {
            Some(b'"') => Kind::String,
            Some(b'[') => Kind::Array,
            Some(b'{') => Kind::Object,
            Some(b't') => Kind::True,
            Some(b'f') => Kind::False,
            Some(b'n') | None => Kind::Null,
            Some(_) => Kind::Number,
        }
    }

    /// The content of a string, in `buffer` if it has escapes. Any other value gives its text.
    #[inline]
    pub fn decoded<'b>(self, buffer: &'b mut Vec<u8>) -> &'b [u8]
    where
        'a: 'b,
    {
        let [b'"', content @ .., b'"'] = self.0.bytes() else { return self.0.bytes() };
        if memchr(b'\\', content).is_none() {
            return content;
        }
        buffer.clear();
        let mut rest = content;
        while let Some(at) = memchr(b'\\', rest)
            && let Ok((letter, end)) = read_escape(rest, at)
        {
            buffer.extend_from_slice(&rest[..at]);
            buffer.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
            rest = &rest[end..];
        }
        buffer.extend_from_slice(rest);
        buffer
    }

    /// The elements of an array, or by turns the names and the values of an object.
    pub fn items(self) -> impl Iterator<Item = Self> {
        let tokens = Tokens::new(self.0);
        // The bracket, comma or colon before the next item.
        let mut mark = if self.kind() >= Kind::Array { 0 } else { self.0.len() };
        std::iter::from_fn(move || {
            let start = tokens.peek(mark + 1).1;
            let end = end_of_value(self.0, start).ok()?;
            mark = tokens.peek(end).1;
            Some(Self(self.0.part(start..end)))
        })
    }

    /// The members of an object, by their decoded names.
    pub fn members(self) -> BTreeMap<Cow<'a, [u8]>, Self> {
        let mut members = BTreeMap::new();
        let mut items = self.items();
        while let (Some(name), Some(value)) = (items.next(), items.next()) {
            let name = match name.0.bytes() {
                [_, content @ .., _] if !content.contains(&b'\\') => Cow::Borrowed(content),
                _ => Cow::Owned(name.decoded(&mut Vec::new()).to_vec()),
            };
            members.insert(name, value);
        }
        members
    }
}

/// Appends UTF-8 `content` as a JSON string.
pub fn write_string(content: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    write_escaped(content, out);
    out.push(b'"');
}

/// The same, without the quotes around it.
pub fn write_escaped(content: &[u8], out: &mut Vec<u8>) {
    // Most strings need no escape, and a test without an early exit becomes vector code.
    let is_special = |byte: u8| (byte < b' ') | (byte == b'"') | (byte == b'\\');
    if !content.iter().fold(false, |found, &byte| found | is_special(byte)) {
        return out.extend_from_slice(content);
    }
    for &byte in content {
        match byte {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
            b'\n' => out.extend_from_slice(br"\n"),
            b'\r' => out.extend_from_slice(br"\r"),
            b'\t' => out.extend_from_slice(br"\t"),
            ..b' ' => out.extend_from_slice(format!("\\u{byte:04x}").as_bytes()),
            _ => out.push(byte),
        }
    }
}
