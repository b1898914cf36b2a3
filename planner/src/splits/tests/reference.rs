//! Each form read in one plain pass over a whole file.

use bstr::{BString, ByteSlice};
use plimsoll_common::{
    csv::Dialect,
    input::{Cleaning, RecordForm},
};

/// The records of a file, or `None` if it is malformed.
pub fn records(form: &RecordForm, cleaning: Cleaning, file: &[u8]) -> Option<Vec<BString>> {
    let text = match file.strip_prefix(b"\xef\xbb\xbf") {
        Some(text) if cleaning != Cleaning::None => text,
        _ => file,
    };
    Some(match form {
        RecordForm::Lines if cleaning == Cleaning::Hadoop => {
            cut(&text.replace("\r\n", "\n").replace("\r", "\n"), b"\n")
        }
        RecordForm::Lines => cut(&unix(text, cleaning), b"\n"),
        RecordForm::Delimited(delimiter) => cut(text, delimiter),
        RecordForm::Grouped { delimiter, count } => {
            let text = if delimiter == b"\n" { unix(text, cleaning) } else { text.to_vec() };
            let parts = cut(&text, delimiter);
            let is_record = |group: &&[BString]| {
                group.len() == *count || group.iter().any(|part| !part.trim_ascii().is_empty())
            };
            let groups = parts.chunks(*count).filter(is_record);
            groups.map(|group| bstr::join(delimiter, group).into()).collect()
        }
        RecordForm::Started(start) => {
            let mut records: Vec<BString> = Vec::new();
            for line in cut(&unix(text, cleaning), b"\n") {
                if line.starts_with(start) {
                    records.push(line);
                } else {
                    records.last_mut()?.extend([b"\n", &line[..]].concat());
                }
            }
            records
        }
        RecordForm::Marked { open, close } => {
            let (mut records, mut rest) = (Vec::new(), text);
            while let Some((_, inside)) = rest.split_once_str(open) {
                let (record, after) = inside.split_once_str(close)?;
                records.push(record.into());
                rest = after;
            }
            records
        }
        RecordForm::Fixed { length, delimiter } => file
            .chunks(length + delimiter.len())
            .map(|one| match one.split_at_checked(*length)? {
                (record, after) if after.is_empty() || after == delimiter => Some(record.into()),
                _ => None,
            })
            .collect::<Option<_>>()?,
        RecordForm::Csv(dialect) => csv(&unix(text, cleaning), *dialect)?,
        RecordForm::Whole | RecordForm::Unframed => vec![file.into()],
    })
}

fn unix(text: &[u8], cleaning: Cleaning) -> Vec<u8> {
    let mut text = text.to_vec();
    if text.last().is_some_and(|&last| last != b'\n') {
        text.push(b'\n');
    }
    if cleaning == Cleaning::Windows { text.replace("\r\n", "\n") } else { text }
}

fn cut(text: &[u8], delimiter: &[u8]) -> Vec<BString> {
    let mut records: Vec<BString> = text.split_str(delimiter).map(Into::into).collect();
    records.pop_if(|last| last.is_empty());
    records
}

fn csv(text: &[u8], Dialect { separator, skips_spaces }: Dialect) -> Option<Vec<BString>> {
    let (mut rows, mut row) = (Vec::new(), BString::default());
    let (mut quoted, mut starts_field, mut was_toggled) = (false, true, false);
    // Whether this field's quotes hold a separator or a line break.
    let mut has_swallowed = false;
    for &byte in text {
        match byte {
            b'\n' if !quoted => rows.push(std::mem::take(&mut row)),
            _ => row.push(byte),
        }
        let is_end = byte == separator || byte == b'\n';
        was_toggled = byte == b'"' && (quoted || starts_field || was_toggled);
        quoted ^= was_toggled;
        starts_field = is_end || (skips_spaces && starts_field && byte == b' ');
        if is_end {
            has_swallowed = quoted;
        } else if has_swallowed && !quoted && !was_toggled && !byte.is_ascii_whitespace() {
            return None;
        }
    }
    rows.retain(|row| row.iter().any(|byte| ![separator, b' ', b'\t', b'\r'].contains(byte)));
    (!quoted).then_some(rows)
}
