//! How the keys and totals of one row are written in each format.

use plimsoll_common::{
    csv,
    step::StepSpec,
    totals::{TableFormat, Totals},
};
use plimsoll_format::json::write_string;

use crate::decimal::Decimal;

pub(super) struct Layout {
    pub format: TableFormat,
    /// What stands before each key and each total.
    prefixes: Vec<Vec<u8>>,
    key_count: usize,
}

impl Layout {
    pub fn new(spec: &StepSpec, totals: &Totals) -> Self {
        let mut prefixes = Vec::new();
        for name in totals.names(spec) {
            let is_first = prefixes.is_empty();
            let mut prefix = Vec::new();
            match totals.format {
                TableFormat::Tsv | TableFormat::Csv if is_first => {}
                TableFormat::Tsv => prefix.push(b'\t'),
                TableFormat::Csv => prefix.push(b','),
                TableFormat::Jsonl => {
                    prefix.push(if is_first { b'{' } else { b',' });
                    write_string(name.as_bytes(), &mut prefix);
                    prefix.push(b':');
                }
            }
            prefixes.push(prefix);
        }
        let key_count = prefixes.len() - totals.columns.len();
        Self { format: totals.format, prefixes, key_count }
    }

    pub fn key_prefixes(&self) -> &[Vec<u8>] {
        &self.prefixes[..self.key_count]
    }

    /// Appends a key that is text. Returns false if the format cannot hold it.
    pub fn write_text(&self, text: &[u8], out: &mut Vec<u8>) -> bool {
        match self.format {
            TableFormat::Tsv => out.extend_from_slice(text),
            TableFormat::Csv => csv::write_value(text, out),
            TableFormat::Jsonl if str::from_utf8(text).is_ok() => write_string(text, out),
            TableFormat::Jsonl => return false,
        }
        true
    }

    /// Completes a row that holds its keys.
    pub fn write_totals(&self, totals: &[Option<Decimal>], row: &mut Vec<u8>) {
        let is_json = self.format == TableFormat::Jsonl;
        for (prefix, total) in self.prefixes[self.key_count..].iter().zip(totals) {
            match prefix[..] {
                [separator] => row.push(separator),
                _ => row.extend_from_slice(prefix),
            }
            match total {
                Some(total) => total.write(row),
                None if is_json => row.extend_from_slice(b"null"),
                None => {}
            }
        }
        if is_json {
            row.push(b'}');
        }
    }
}
