//! Binary records as tab-separated fields, by the directives of Ruby's `String#unpack`.

use std::{
    ffi::c_long,
    io::Write,
    iter::Peekable,
    str::{Chars, FromStr},
};

use plimsoll_common::{Error, Result};

use super::escape::escape_field;

#[derive(Clone, Debug)]
pub struct Unpack {
    directives: Vec<Directive>,
}

#[derive(Clone, Copy, Debug)]
struct Directive {
    action: Action,
    /// `None` is `*`.
    count: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Action {
    /// `a`
    Bytes,
    /// `A`
    Trimmed,
    /// `Z`
    UntilNul,
    /// `B`, `b`, `H` and `h`: a digit for each `bits` bits.
    Digits {
        bits: usize,
        high_first: bool,
    },
    Number {
        kind: Number,
        bytes: usize,
        big_endian: bool,
    },
    /// `x`
    Forward,
    /// `X`
    Back,
    /// `@`
    Seek,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Number {
    Unsigned,
    Signed,
    Float,
}

const NATIVE_IS_BIG: bool = cfg!(target_endian = "big");
/// No record is longer, and sums of counts cannot overflow.
const MAX_COUNT: usize = 1 << 30;

impl FromStr for Unpack {
    type Err = Error;

    fn from_str(spec: &str) -> Result<Self> {
        let (mut rest, mut directives) = (spec.chars().peekable(), Vec::new());
        while let Some(letter) = rest.find(|letter| !letter.is_whitespace()) {
            let directive = Directive::parse(letter, &mut rest);
            directives.push(
                directive.map_err(|problem| {
                    Error::usage(format_args!("--unpack {spec:?}: {problem}"))
                })?,
            );
        }
        if directives.is_empty() {
            return Err(Error::usage("--unpack has no directives"));
        }
        Ok(Self { directives })
    }
}

impl Directive {
    fn parse(letter: char, rest: &mut Peekable<Chars>) -> Result<Self, String> {
        let number = |kind, bytes, big_endian| Action::Number { kind, bytes, big_endian };
        let sign = if letter.is_lowercase() { Number::Signed } else { Number::Unsigned };
        let mut action = match letter {
            'a' => Action::Bytes,
            'A' => Action::Trimmed,
            'Z' => Action::UntilNul,
            'B' | 'b' => Action::Digits { bits: 1, high_first: letter == 'B' },
            'H' | 'h' => Action::Digits { bits: 4, high_first: letter == 'H' },
            'x' => Action::Forward,
            'X' => Action::Back,
            '@' => Action::Seek,
            'C' | 'c' => number(sign, 1, false),
            'S' | 's' => number(sign, 2, NATIVE_IS_BIG),
            'L' | 'l' | 'I' | 'i' => number(sign, 4, NATIVE_IS_BIG),
            'Q' | 'q' => number(sign, 8, NATIVE_IS_BIG),
            'J' | 'j' => number(sign, size_of::<usize>(), NATIVE_IS_BIG),
            'n' | 'v' => number(Number::Unsigned, 2, letter == 'n'),
            'N' | 'V' => number(Number::Unsigned, 4, letter == 'N'),
            'F' | 'f' => number(Number::Float, 4, NATIVE_IS_BIG),
            'D' | 'd' => number(Number::Float, 8, NATIVE_IS_BIG),
            'g' | 'e' => number(Number::Float, 4, letter == 'g'),
            'G' | 'E' => number(Number::Float, 8, letter == 'G'),
            _ => {
                return Err(format!(
                    "{letter:?} is not one of aAZ bBhH xX@ cCsSiIlLqQjJ nNvV dDfFeEgG"
                ));
            }
        };
        while let Some(modifier) = rest.next_if(|next| "<>!_".contains(*next)) {
            match &mut action {
                Action::Number { bytes, big_endian, .. } if "sSiIlLqQjJ".contains(letter) => {
                    match modifier {
                        '<' | '>' => *big_endian = modifier == '>',
                        _ if "lL".contains(letter) => *bytes = size_of::<c_long>(),
                        _ => {}
                    }
                }
                _ => return Err(format!("{modifier:?} may follow only one of sSiIlLqQjJ")),
            }
        }
        let digits: String = std::iter::from_fn(|| rest.next_if(char::is_ascii_digit)).collect();
        let count = match digits.parse() {
            Ok(count @ ..=MAX_COUNT) => Some(count),
            _ if !digits.is_empty() => return Err(format!("the count {digits} is too large")),
            _ if rest.next_if_eq(&'*').is_some() => None,
            _ => Some(usize::from(action != Action::Seek)),
        };
        Ok(Self { action, count })
    }

    /// The position after this directive, given `count` for a `*`. `None` is before the start.
    fn end(self, position: usize, count: usize) -> Option<usize> {
        Some(match self.action {
            Action::Back => position.checked_sub(count)?,
            Action::Seek => count,
            Action::Digits { bits, .. } => position.saturating_add(count.div_ceil(8 / bits)),
            Action::Number { bytes, .. } => position.saturating_add(count.saturating_mul(bytes)),
            _ => position.saturating_add(count),
        })
    }

    /// What `*` stands for with `rest` ahead.
    fn count_of(self, rest: &[u8]) -> usize {
        match self.action {
            Action::UntilNul => memchr::memchr(0, rest).map_or(rest.len(), |at| at + 1),
            Action::Digits { bits, .. } => rest.len() * (8 / bits),
            Action::Number { bytes, .. } => rest.len() / bytes,
            _ => rest.len(),
        }
    }
}

impl Unpack {
    /// The length of a record: the furthest byte reached. `None` if a `*` leaves that open.
    pub fn record_bytes(&self) -> Result<Option<usize>> {
        let (mut position, mut furthest) = (0, 0);
        for directive in &self.directives {
            let Some(count) = directive.count else { return Ok(None) };
            position = directive
                .end(position, count)
                .ok_or_else(|| Error::usage("--unpack moves back past the start of the record"))?;
            furthest = furthest.max(position);
        }
        Ok(Some(furthest))
    }

    pub fn write(&self, record: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let (mut position, start) = (0, out.len());
        for directive in &self.directives {
            let count = directive.count.unwrap_or_else(|| directive.count_of(&record[position..]));
            let end = directive.end(position, count).filter(|&end| end <= record.len());
            let end = end.ok_or_else(|| {
                Error::input(format_args!(
                    "--unpack reaches outside a record of {} bytes",
                    record.len()
                ))
            })?;
            write_fields(directive.action, &record[position.min(end)..end], count, out)?;
            position = end;
        }
        // Each field came with a tab after it.
        out.truncate(out.len().saturating_sub(1).max(start));
        Ok(())
    }
}

fn write_fields(action: Action, data: &[u8], count: usize, out: &mut Vec<u8>) -> Result<()> {
    match action {
        Action::Forward | Action::Back | Action::Seek => return Ok(()),
        Action::Bytes => escape_field(data, out),
        Action::Trimmed => {
            let kept = data.iter().rposition(|byte| !b" \0".contains(byte)).map_or(0, |at| at + 1);
            escape_field(&data[..kept], out);
        }
        Action::UntilNul => {
            escape_field(&data[..memchr::memchr(0, data).unwrap_or(data.len())], out)
        }
        Action::Digits { bits, high_first } => out.extend((0..count).map(|number| {
            let (byte, low) = (data[number * bits / 8], number * bits % 8);
            let shift = if high_first { 8 - bits - low } else { low };
            b"0123456789abcdef"[usize::from(byte >> shift) & ((1 << bits) - 1)]
        })),
        Action::Number { kind, bytes, big_endian } => {
            for number in data.chunks_exact(bytes) {
                write_number(kind, number, big_endian, out)?;
                out.push(b'\t');
            }
            return Ok(());
        }
    }
    out.push(b'\t');
    Ok(())
}

fn write_number(kind: Number, data: &[u8], big_endian: bool, out: &mut Vec<u8>) -> Result<()> {
    let append = |word: u64, byte: &u8| word << 8 | u64::from(*byte);
    let word = if big_endian { data.iter().fold(0, append) } else { data.iter().rfold(0, append) };
    let (unused, mut digits) = (64 - 8 * data.len(), itoa::Buffer::new());
    let text = match kind {
        Number::Unsigned => digits.format(word),
        Number::Signed => digits.format((word << unused) as i64 >> unused),
        Number::Float => {
            let single = f64::from(f32::from_bits(word as u32));
            let value = if data.len() == 4 { single } else { f64::from_bits(word) };
            // No exponent, so that `-n` and `--sum` can read it.
            let fraction = if value.is_finite() && value.fract() == 0.0 { ".0" } else { "" };
            return Ok(write!(out, "{value}{fraction}")?);
        }
    };
    out.extend_from_slice(text.as_bytes());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unpack(spec: &str, record: &[u8]) -> Result<String> {
        let mut out = Vec::new();
        spec.parse::<Unpack>()?.write(record, &mut out)?;
        Ok(String::from_utf8(out).unwrap().replace('\t', "|"))
    }

    #[test]
    fn directives_give_their_fields() {
        for (spec, record, fields) in [
            ("ax2X2aX2a", &b"xyz"[..], "x|y|x"),
            ("A4 a3 Z4 Z* a*", b"a \0 b\t\nc\0d\0ef\0\\", r"a|b\t\n|c|ef|\\"),
            ("@2 C @ c", b"\xff\x00\xfe", "254|-1"),
            ("n v N V", b"\x01\x02\x01\x02\0\0\x01\0\0\0\x01\0", "258|513|256|65536"),
            ("s> s< l>", b"\xff\xfe\xff\xfe\x80\0\0\0", "-2|-257|-2147483648"),
            ("Q> X8 q<", &[0xff; 8], "18446744073709551615|-1"),
            ("g e", b"\x3f\xc0\0\0\0\0\x80\xbf", "1.5|-1.0"),
            ("G E", b"\x3f\xb9\x99\x99\x99\x99\x99\x9a\0\0\0\0\0\0\0\x40", "0.1|2.0"),
            ("B3 b8 H3 h*", b"\xa0\x01\x12\x34\xab", "101|10000000|123|ba"),
            ("C0 n*", b"\0\x01\0\x02\x03", "1|2"),
        ] {
            assert_eq!(unpack(spec, record).unwrap(), fields, "{spec}");
        }
    }

    #[test]
    fn a_record_is_as_long_as_the_furthest_byte_reached() {
        let bytes = |spec: &str| spec.parse::<Unpack>().unwrap().record_bytes();
        assert_eq!(bytes("ax2X2aX2a"), Ok(Some(3)));
        assert_eq!(bytes("N2 @1 H3"), Ok(Some(8)));
        assert_eq!(bytes("N a*"), Ok(None));
        assert!(bytes("aX2").is_err());
    }

    #[test]
    fn faults_are_named() {
        for (spec, fault) in [
            ("Ny", "'y' is not one of"),
            ("n<", "'<' may follow only"),
            ("a99999999999999999999", "too large"),
            (" ", "no directives"),
            ("N", "outside a record of 2 bytes"),
        ] {
            assert!(unpack(spec, b"ab").unwrap_err().to_string().contains(fault), "{spec}");
        }
    }
}
