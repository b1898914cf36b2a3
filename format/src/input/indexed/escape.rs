//! Backslash escapes that keep a record on one line.

use memchr::memchr3;

/// Appends `text` with its line breaks and backslashes escaped.
#[inline]
pub(super) fn escape(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = memchr3(b'\n', b'\r', b'\\', text) {
        out.extend_from_slice(&text[..at]);
        out.extend_from_slice(match text[at] {
            b'\n' => b"\\n",
            b'\r' => b"\\r",
            _ => b"\\\\",
        });
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
}

/// As [`escape`], and tabs too, which would shift the fields after this one.
pub(super) fn escape_field(text: &[u8], out: &mut Vec<u8>) {
    for (number, part) in text.split(|&byte| byte == b'\t').enumerate() {
        if number > 0 {
            out.extend_from_slice(b"\\t");
        }
        escape(part, out);
    }
}
