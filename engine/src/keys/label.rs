//! How a CSV value prints in a line of totals: on one line, and unlike any other value.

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
    for &byte in value {
        match byte {
            b'"' => out.extend_from_slice(b"\"\""),
            b'\\' => out.extend_from_slice(br"\\"),
            b'\n' => out.extend_from_slice(br"\n"),
            b'\r' => out.extend_from_slice(br"\r"),
            b'\t' => out.extend_from_slice(br"\t"),
            _ => out.push(byte),
        }
    }
    out.push(b'"');
}
