//! Makes of a line of JSON the value that Python's `json.loads` would.
//!
//! That accepts more than the scanner of the command line: `NaN`, `Infinity`, numbers too large for
//! a float, and halves of surrogate pairs. Python writes all of these, so its users' files have them.

use bstr::ByteSlice;

use crate::{
    sum::write_integer,
    value::{MAX_DEPTH, Open, Shape, Value},
};

/// As in Python, which refuses more since the time to read them grows with their square.
const MAX_DIGITS: usize = 4300;

const WORDS: [(&[u8], Value<'static>); 6] = [
    (b"null", Value::None),
    (b"true", Value::Bool(true)),
    (b"false", Value::Bool(false)),
    (b"NaN", Value::Float(f64::NAN)),
    (b"Infinity", Value::Float(f64::INFINITY)),
    (b"-Infinity", Value::Float(f64::NEG_INFINITY)),
];

/// Appends the value of UTF-8 `text`. Returns `None` if that is not JSON, and may have appended some.
pub(crate) fn read(text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let mut reader = Reader { rest: text, out };
    reader.value(0)?;
    reader.peek().is_none().then_some(())
}

/// Appends the value of JSON that has been checked.
#[inline]
pub(crate) fn convert(text: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    if read(text, out).is_none() {
        out.truncate(start);
        Value::Unsuited(b"JSON beyond the limits").write(out);
    }
}

pub(crate) fn converted(text: &[u8]) -> Vec<u8> {
    let mut value = Vec::new();
    convert(text, &mut value);
    value
}

struct Reader<'a> {
    rest: &'a [u8],
    out: &'a mut Vec<u8>,
}

impl Reader<'_> {
    /// The next byte after any white space.
    fn peek(&mut self) -> Option<u8> {
        while let [b' ' | b'\t' | b'\r' | b'\n', rest @ ..] = self.rest {
            self.rest = rest;
        }
        self.rest.first().copied()
    }

    fn skip(&mut self, mark: u8) -> Option<()> {
        (self.peek()? == mark).then(|| self.rest = &self.rest[1..])
    }

    fn value(&mut self, depth: usize) -> Option<()> {
        match self.peek()? {
            b'"' => self.string(),
            b'[' => self.nested(Shape::List, b']', depth),
            b'{' => self.nested(Shape::Map, b'}', depth),
            b'0'..=b'9' => self.number(),
            _ => {
                let found = WORDS.iter().find(|(word, _)| self.rest.starts_with(word));
                let Some((word, value)) = found else { return self.number() };
                self.rest = &self.rest[word.len()..];
                value.write(self.out);
                Some(())
            }
        }
    }

    fn nested(&mut self, shape: Shape, close: u8, depth: usize) -> Option<()> {
        if depth == MAX_DEPTH {
            return None;
        }
        self.rest = &self.rest[1..];
        let (open, mut is_first) = (Open::new(shape, self.out), true);
        while self.skip(close).is_none() {
            if !std::mem::take(&mut is_first) {
                self.skip(b',')?;
            }
            if shape == Shape::Map {
                self.string()?;
                self.skip(b':')?;
            }
            self.value(depth + 1)?;
        }
        open.close(self.out);
        Some(())
    }

    fn number(&mut self) -> Option<()> {
        let all = self.rest;
        self.skip_any(b"-");
        let has_leading_zero = self.rest.starts_with(b"0");
        let digits = self.digits()?;
        if has_leading_zero && digits > 1 {
            return None;
        }
        let integer_end = self.rest.len();
        if self.skip_any(b".") {
            self.digits()?;
        }
        if self.skip_any(b"eE") {
            self.skip_any(b"+-");
            self.digits()?;
        }
        let text = all[..all.len() - self.rest.len()].to_str().ok()?;
        if self.rest.len() < integer_end {
            Value::Float(text.parse().ok()?).write(self.out);
        } else if let Ok(number) = text.parse() {
            Value::Int(number).write(self.out);
        } else {
            write_integer(&(digits <= MAX_DIGITS).then_some(text)?.parse().ok()?, self.out);
        }
        Some(())
    }

    fn skip_any(&mut self, bytes: &[u8]) -> bool {
        let is_there = self.rest.first().is_some_and(|first| bytes.contains(first));
        self.rest = &self.rest[usize::from(is_there)..];
        is_there
    }

    fn digits(&mut self) -> Option<usize> {
        let count = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.rest = &self.rest[count..];
        (count > 0).then_some(count)
    }

    fn string(&mut self) -> Option<()> {
        self.skip(b'"')?;
        let mut decoded = Vec::new();
        loop {
            let end = memchr::memchr2(b'"', b'\\', self.rest)?;
            let (plain, is_last) = (&self.rest[..end], self.rest[end] == b'"');
            self.rest = &self.rest[end + 1..];
            if plain.iter().fold(u8::MAX, |least, &byte| least.min(byte)) < b' ' {
                return None;
            }
            if is_last && decoded.is_empty() {
                Value::Str(plain).write(self.out);
                return Some(());
            }
            decoded.extend_from_slice(plain);
            if is_last {
                Value::Str(&decoded).write(self.out);
                return Some(());
            }
            self.escape(&mut decoded)?;
        }
    }

    fn escape(&mut self, decoded: &mut Vec<u8>) -> Option<()> {
        let (&letter, rest) = self.rest.split_first()?;
        self.rest = rest;
        if let Some(position) = br#""\/bfnrt"#.find_byte(letter) {
            decoded.push(b"\"\\/\x08\x0c\n\r\t"[position]);
            return Some(());
        }
        let mut code = hex_digits(rest).filter(|_| letter == b'u')?;
        self.rest = &rest[4..];
        if (0xd800..0xdc00).contains(&code)
            && let Some(low @ 0xdc00..0xe000) = self.rest.strip_prefix(br"\u").and_then(hex_digits)
        {
            code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
            self.rest = &self.rest[6..];
        }
        match char::from_u32(code) {
            Some(letter) => decoded.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes()),
            None => {
                decoded.extend([0xed, 0x80 | (code >> 6 & 0x3f) as u8, 0x80 | (code & 0x3f) as u8])
            }
        }
        Some(())
    }
}

fn hex_digits(text: &[u8]) -> Option<u32> {
    let mut digits = text.get(..4)?.iter().map(|&byte| char::from(byte).to_digit(16));
    digits.try_fold(0, |code, digit| Some(code << 4 | digit?))
}
