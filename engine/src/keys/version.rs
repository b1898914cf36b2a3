//! `sort -V`: runs of text and of digits in turn, first without the file name's extensions.

use super::number::encode_magnitude;
use crate::digits::split_while;

/// The end of a run of text ranks after `~` and before every other byte.
const END: u8 = 1;

/// `~`, the end, the letters, and then all other bytes.
const RANKS: [u8; 256] = {
    let mut ranks = [0; 256];
    let (mut byte, mut letter, mut other) = (0, END, END + 52);
    while byte < 256 {
        if (byte as u8).is_ascii_alphabetic() {
            letter += 1;
            ranks[byte] = letter;
        } else if !matches!(byte as u8, b'0'..=b'9' | b'~') {
            other += 1;
            ranks[byte] = other;
        }
        byte += 1;
    }
    ranks
};

pub(super) fn encode(key: &[u8], out: &mut Vec<u8>) {
    match key {
        b"" => return out.push(0),
        b"." => return out.push(1),
        b".." => return out.push(2),
        [b'.', ..] => out.push(3),
        _ => out.push(4),
    }
    let stem = stem(key);
    encode_runs(stem, out);
    // Among equal stems, a name without extensions is first.
    out.push(u8::from(stem.len() < key.len()));
    if stem.len() < key.len() {
        encode_runs(key, out);
    }
}

/// Drops the trailing `(\.[A-Za-z~][A-Za-z0-9~]*)*`, which never includes the first byte.
fn stem(mut name: &[u8]) -> &[u8] {
    while let Some(dot) = name.iter().rposition(|&b| !b.is_ascii_alphanumeric() && b != b'~') {
        match name[dot..] {
            [b'.', first, ..] if dot > 0 && !first.is_ascii_digit() => name = &name[..dot],
            _ => break,
        }
    }
    name
}

fn encode_runs(mut name: &[u8], out: &mut Vec<u8>) {
    while !name.is_empty() {
        let (text, rest) = split_while(name, |byte| !byte.is_ascii_digit());
        let (digits, rest) = split_while(rest, |byte| byte.is_ascii_digit());
        out.extend(text.iter().map(|&byte| RANKS[usize::from(byte)]));
        out.push(END);
        encode_magnitude(digits, &[], out);
        name = rest;
    }
    out.push(END);
}
