//! Hadoop's `aggregate` reducer: a key `Type:name` says how its values are folded.
//!
//! The values of `UniqValueCount` and `ValueHistogram` arrive sorted, so none of them is held.

use std::{collections::BTreeMap, io::Write, str::FromStr};

use bstr::ByteSlice;
use plimsoll_common::{Error, Result};

use super::partition::utf16;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    LongSum,
    LongMax,
    LongMin,
    DoubleSum,
    StringMax,
    StringMin,
    Distinct,
    Histogram,
}

const KINDS: [(&str, Kind); 8] = [
    ("LongValueSum", Kind::LongSum),
    ("LongValueMax", Kind::LongMax),
    ("LongValueMin", Kind::LongMin),
    ("DoubleValueSum", Kind::DoubleSum),
    ("StringValueMax", Kind::StringMax),
    ("StringValueMin", Kind::StringMin),
    ("UniqValueCount", Kind::Distinct),
    ("ValueHistogram", Kind::Histogram),
];

/// The kind and the name.
fn read_key(key: &[u8]) -> Result<(Kind, &[u8])> {
    let known = key.split_once_str(":").and_then(|(kind, name)| {
        let (_, kind) = KINDS.iter().find(|known| kind.eq_ignore_ascii_case(known.0.as_bytes()))?;
        Some((*kind, name))
    });
    known.ok_or_else(|| {
        let kinds = KINDS.map(|(name, _)| name).join(", ");
        fault(key, format_args!("the key must be TYPE:name, with one of the types {kinds}"))
    })
}

/// The start of the value by which a key's records must be sorted.
pub(super) fn sorted_part<'a>(key: &[u8], value: &'a [u8]) -> Result<&'a [u8]> {
    Ok(match read_key(key)?.0 {
        Kind::Distinct => value,
        Kind::Histogram => split_weight(value).0,
        _ => b"",
    })
}

fn split_weight(value: &[u8]) -> (&[u8], &[u8]) {
    value.rsplit_once_str("\t").unwrap_or((value, b"1"))
}

/// Folds the values of one key at a time.
pub(super) struct Fold {
    key: Vec<u8>,
    kind: Kind,
    is_first: bool,
    /// Wide, so that only a total can overflow, whatever the order of its terms.
    long: i128,
    double: f64,
    /// The best string so far, or the one being counted.
    text: Vec<u8>,
    /// How many of a histogram's values have each count.
    counts: BTreeMap<i64, u64>,
}

impl Fold {
    pub fn new() -> Self {
        Self {
            key: Vec::new(),
            kind: Kind::LongSum,
            is_first: true,
            long: 0,
            double: 0.0,
            text: Vec::new(),
            counts: BTreeMap::new(),
        }
    }

    /// Whether a key other than this one is still to be reported.
    pub fn holds_other_than(&self, key: Option<&[u8]>) -> bool {
        !self.is_first && key != Some(&self.key)
    }

    pub fn add(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let is_first = std::mem::replace(&mut self.is_first, false);
        if is_first {
            key.clone_into(&mut self.key);
            (self.kind, self.long, self.double) = (read_key(key)?.0, 0, 0.0);
            self.counts.clear();
        }
        let long = |text| parse::<i64>(key, text, "a 64-bit integer").map(i128::from);
        match self.kind {
            Kind::LongMax | Kind::LongMin if is_first => self.long = long(value)?,
            Kind::LongMax => self.long = self.long.max(long(value)?),
            Kind::LongMin => self.long = self.long.min(long(value)?),
            Kind::LongSum => self.long += long(value)?,
            Kind::DoubleSum => self.double += parse::<f64>(key, value, "a number")?,
            Kind::StringMax | Kind::StringMin => {
                let order = utf16(value).cmp(utf16(&self.text));
                if is_first || order.is_gt() == (self.kind == Kind::StringMax) {
                    value.clone_into(&mut self.text);
                }
            }
            Kind::Distinct => {
                if is_first || value != self.text {
                    self.long += 1;
                    value.clone_into(&mut self.text);
                }
            }
            Kind::Histogram => {
                let (value, weight) = split_weight(value);
                if !is_first && value != self.text {
                    self.close_count()?;
                }
                value.clone_into(&mut self.text);
                self.long += long(weight)?;
            }
        }
        Ok(())
    }

    /// Appends the name, the separator and the result, and starts afresh.
    pub fn report(&mut self, separator: &[u8], out: &mut Vec<u8>) -> Result<()> {
        self.is_first = true;
        out.extend_from_slice(read_key(&self.key)?.1);
        out.extend_from_slice(separator);
        match self.kind {
            Kind::DoubleSum => write_double(self.double, out)?,
            Kind::StringMax | Kind::StringMin => out.extend_from_slice(&self.text),
            Kind::Histogram => {
                self.close_count()?;
                write_histogram(&self.counts, out)?;
            }
            _ => out.extend_from_slice(itoa::Buffer::new().format(self.take_long()?).as_bytes()),
        }
        Ok(())
    }

    fn take_long(&mut self) -> Result<i64> {
        let total = std::mem::take(&mut self.long);
        let overflow = || fault(&self.key, format_args!("the sum {total} overflows 64 bits"));
        total.try_into().map_err(|_| overflow())
    }

    fn close_count(&mut self) -> Result<()> {
        let count = self.take_long()?;
        *self.counts.entry(count).or_default() += 1;
        Ok(())
    }
}

fn parse<T: FromStr>(key: &[u8], text: &[u8], expected: &str) -> Result<T> {
    let number = text.trim_ascii().to_str().ok().and_then(|text| text.parse().ok());
    number.ok_or_else(|| fault(key, format_args!("{:?} is not {expected}", excerpt(text))))
}

#[cold]
fn fault(key: &[u8], problem: std::fmt::Arguments) -> Error {
    Error::input(format!("aggregate, key {:?}: {problem}", excerpt(key)))
}

fn excerpt(text: &[u8]) -> &bstr::BStr {
    text[..text.len().min(200)].as_bstr()
}

/// The number of values; then the least, median, greatest, mean and deviation of their counts.
fn write_histogram(counts: &BTreeMap<i64, u64>, out: &mut Vec<u8>) -> Result<()> {
    let sorted = || counts.iter().flat_map(|(&count, &n)| std::iter::repeat_n(count, n as usize));
    let values = counts.values().sum::<u64>() as usize;
    write!(out, "{values}\t")?;
    for rank in [0, values / 2, values - 1] {
        write!(out, "{}\t", sorted().nth(rank).expect("a rank below the number of values"))?;
    }
    let mean = sorted().map(i128::from).sum::<i128>() as f64 / values as f64;
    let squares: f64 = sorted().map(|count| count as f64 - mean).map(|gap| gap * gap).sum();
    write_double(mean, out)?;
    out.push(b'\t');
    write_double((squares / values as f64).sqrt(), out)
}

/// As Java prints it.
fn write_double(number: f64, out: &mut Vec<u8>) -> Result<()> {
    let start = out.len();
    if number.is_infinite() {
        out.extend_from_slice(if number < 0.0 { b"-Infinity" } else { b"Infinity" });
    } else if number == 0.0 || number.is_nan() || (1e-3..1e7).contains(&number.abs()) {
        write!(out, "{number:?}")?;
    } else {
        write!(out, "{number:E}")?;
        if !out[start..].contains(&b'.') {
            let after_digit = start + 1 + usize::from(number < 0.0);
            out.splice(after_digit..after_digit, *b".0");
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fold(key: &str, values: &[&str]) -> Result<String> {
        let (mut fold, mut out) = (Fold::new(), Vec::new());
        values.iter().try_for_each(|value| fold.add(key.as_bytes(), value.as_bytes()))?;
        fold.report(b"=", &mut out)?;
        Ok(String::from_utf8(out).unwrap())
    }

    #[test]
    fn doubles_print_as_in_java() {
        for text in
            ["0.0", "0.001", "9.99E-4", "9999999.0", "-1.0E7", "1.5E300", "NaN", "-Infinity"]
        {
            assert_eq!(fold("DoubleValueSum:x", &[text]).unwrap(), format!("x={text}"));
        }
    }

    #[test]
    fn strings_order_by_utf16_units() {
        assert_eq!(fold("StringValueMax:x", &["\u{ff5e}", "\u{1f600}"]).unwrap(), "x=\u{ff5e}");
    }

    #[test]
    fn only_a_total_overflows() {
        let most = &i64::MAX.to_string();
        assert_eq!(fold("LongValueSum:x", &[most, "1", "-1"]).unwrap(), format!("x={most}"));
        assert!(fold("ValueHistogram:x", &[&format!("a\t{most}"), "a"]).is_err());
    }

    #[test]
    fn bad_records_are_quoted() {
        assert!(fold("Sum:x", &["1"]).unwrap_err().to_string().contains("\"Sum:x\""));
        assert!(fold("LongValueMax:x", &["1.5"]).unwrap_err().to_string().contains("\"1.5\""));
    }
}
