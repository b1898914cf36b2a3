//! Containers and codecs that Plimsoll does not read, and must not take for records.
//!
//! Text may start with `ORC` or `PAR1`, so each test also asks for bytes that text does not have.

use std::ops::Range;

/// What a file that starts with `head` is, in words.
pub(super) fn of_content(head: &[u8]) -> Option<&'static str> {
    Some(match head {
        // A first entry, the end of an empty archive, or the first piece of a split one.
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] | [b'P', b'K', 7, 8, ..] => "a zip archive",
        [b'7', b'z', 0xbc, 0xaf, 0x27, 0x1c, ..] => "a 7z archive",
        [b'R', b'a', b'r', b'!', 0x1a, 7, ..] => "a RAR archive",
        // Thrift's mark of a first field that is a number: in a page header, or in the footer.
        [b'P', b'A', b'R', b'1', 0x15, ..] => "a Parquet file",
        [b'O', b'R', b'C', rest @ ..] if is_orc_stream(rest) => "an ORC file",
        [b'O', b'b', b'j', 1, rest @ ..] if contains(rest, b"avro.") || !is_text(rest) => {
            "an Avro file"
        }
        [b'A', b'R', b'R', b'O', b'W', b'1', 0, 0, ..] => "an Arrow file",
        [b'S', b'E', b'Q', 1..=6, rest @ ..] if is_class_name(rest) => "a SequenceFile",
        [0x89, b'L', b'Z', b'O', 0, ..] => "lzo data",
        [b'L', b'Z', b'I', b'P', 1, _, 0, ..] => "lzip data",
        [0x1f, 0x9d, 0x89..=0x90, ..] => "the output of compress (.Z)",
        [0x82, b'S', b'N', b'A', b'P', b'P', b'Y', 0, ..] => "snappy-java's own stream format",
        [0x22..=0x27, 0xb5, 0x2f, 0xfd, ..] => "zstd data from before version 0.8",
        _ if is_lzma(head) => "lzma data",
        _ if is_tar(head) => "a tar archive",
        _ => return None,
    })
}

/// The same for formats that only a name gives away.
pub(super) fn of_name(extension: &[u8], head: &[u8]) -> Option<&'static str> {
    let format = match extension {
        b"lzo" | b"lzo_deflate" => "lzo data",
        b"lzma" => "lzma data",
        b"br" => "Brotli data",
        b"orc" => "an ORC file",
        b"parquet" => "a Parquet file",
        _ => return None,
    };
    (!is_text(head)).then_some(format)
}

/// Whether there is no control character but white space, an escape, or a separator of fields.
pub(super) fn is_text(bytes: &[u8]) -> bool {
    !bytes.iter().any(|byte| matches!(byte, 0 | 4..=8 | 0x0e..=0x1a))
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    memchr::memmem::find(bytes, part).is_some()
}

/// ORC has no header but its three letters. Text may end its records with NUL, or hold a few
/// control characters, so neither alone is enough.
fn is_orc_stream(bytes: &[u8]) -> bool {
    let controls = bytes.iter().filter(|&&byte| byte != 0 && !is_text(&[byte])).count();
    // The head may end in the middle of a character.
    let is_utf8 = str::from_utf8(bytes).err().is_none_or(|error| error.error_len().is_none());
    controls >= 2 && (bytes.contains(&0) || !is_utf8)
}

/// A length, and then that many letters of a Java class's name.
fn is_class_name(bytes: &[u8]) -> bool {
    // The first versions give the length in two bytes.
    let bytes = bytes.strip_prefix(&[0]).unwrap_or(bytes);
    let Some((&length, rest)) = bytes.split_first() else { return false };
    let Some(name) = rest.get(..usize::from(length)) else { return false };
    let is_allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b"._$".contains(byte);
    !name.is_empty() && name.iter().all(is_allowed) && !is_text(rest)
}

/// lzma has no magic, but its settings, its dictionary's size and its length have few values.
fn is_lzma(head: &[u8]) -> bool {
    let Some(&[settings, a, b, c, d, ref length @ .., first]) = head.first_chunk::<14>() else {
        return false;
    };
    let dictionary = u32::from_le_bytes([a, b, c, d]);
    let length = u64::from_le_bytes(*length);
    let is_round = dictionary >= 4096 && matches!(dictionary >> dictionary.trailing_zeros(), 1 | 3);
    let is_usual = settings == 0x5d && (1..1 << 38).contains(&length);
    is_round && first == 0 && (is_usual || (settings < 225 && length == u64::MAX))
}

/// Every kind of tar header holds the sum of its own bytes, in octal.
fn is_tar(head: &[u8]) -> bool {
    const SUM_FIELD: Range<usize> = 148..156;
    let Some(header) = head.first_chunk::<512>() else { return false };
    let field = &header[SUM_FIELD];
    let Some(end) = field.iter().position(|&byte| byte == 0) else { return false };
    let digits = str::from_utf8(&field[..end]).unwrap_or_default().trim();
    let Ok(stated) = u32::from_str_radix(digits, 8) else { return false };
    let sum = |bytes: &[u8]| bytes.iter().map(|&byte| u32::from(byte)).sum::<u32>();
    // The field itself is summed as blanks.
    stated == sum(header) - sum(field) + sum(&[b' '; 8])
}
