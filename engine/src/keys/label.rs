//! How a CSV value prints in a line of totals: on one line, and unlike any other value.

use plimsoll_format::text::Text;

/// Writes `value` as it is where that is unambiguous, and otherwise in quotes and with escapes.
/// `separator` is what joins it to the key's other values, if there are any.
#[inline]
pub(super) fn write(value: &[u8], separator: Option<u8>, out: &mut Vec<u8>) {
    let separator = separator.unwrap_or(b'\t');
    // Without an early exit, this is vectorised.
    let mut needs_quotes = value.first() == Some(&b'"');
    for &byte in value {
        needs_quotes |= matches!(byte, b'\n' | b'\r' | b'\t') | (byte == separator);
    }
    if needs_quotes { write_quoted(value, out) } else { out.extend_from_slice(value) }
}

fn write_quoted(value: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    let (value, mut start) = (Text::from(value), 0);
    loop {
        let end = value.field_end(start, *b"\"\\\n\r\t");
        out.extend_from_slice(&value[start..end]);
        out.extend_from_slice(match value.get(end) {
            Some(b'"') => b"\"\"",
            Some(b'\n') => br"\n",
            Some(b'\r') => br"\r",
            Some(b'\t') => br"\t",
            Some(_) => br"\\",
            None => break,
        });
        start = end + 1;
    }
    out.push(b'"');
}
