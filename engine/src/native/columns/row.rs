//! Reads the keys of a record, and the fields of its totals.

use std::ops::Range;

use plimsoll_common::{
    Error, Result,
    keys::{Fields, KeySpec},
    totals::{TableFormat, TotalKind, Totals},
};
use plimsoll_format::{
    input::Block,
    json::Kind,
    text::{Text, excerpt},
};

use super::layout::Layout;
use crate::{
    batch::Batch,
    bytes::append_text,
    decimal::Decimal,
    keys::{JsonKeys, KeyEncoder, NumberField, encode_padded, write_canonical},
};

/// `field` counts those totals that have one. Call [`Self::key`] first for each record.
pub(super) trait RowReader: Send {
    fn key(&mut self, at: &Block<'_>, record: Text<'_>, out: &mut Vec<u8>) -> Result<()>;

    /// Appends the keys as the output shows them.
    fn label(&mut self, at: &Block<'_>, record: Text<'_>, out: &mut Vec<u8>) -> Result<()>;

    /// `None` if the field is empty.
    fn number(&mut self, field: usize, at: &Block<'_>, record: Text<'_>)
    -> Result<Option<Decimal>>;

    /// Appends bytes that are equal for equal values, or nothing if the field is empty.
    fn value(
        &mut self,
        field: usize,
        at: &Block<'_>,
        record: Text<'_>,
        out: &mut Vec<u8>,
    ) -> Result<()>;

    /// Reports what was wrong with a record of the batch that has just been read.
    fn check(&mut self, _: &Batch<'_>) -> Result<()> {
        Ok(())
    }
}

pub(super) fn reader(keys: &KeySpec, totals: &Totals, layout: Layout) -> Box<dyn RowReader> {
    let specs: Vec<_> = totals.columns.iter().filter_map(|total| total.field.as_ref()).collect();
    if keys.fields == Fields::Json {
        let keys = JsonKeys::new(keys, &specs);
        return Box::new(JsonRows { keys, layout, decoded: Vec::new(), text: Vec::new() });
    }
    let mut fields = Vec::new();
    for total in &totals.columns {
        if let Some(spec) = &total.field {
            let distinct = (total.kind == TotalKind::Distinct).then(|| KeyEncoder::new(spec));
            fields.push((NumberField::new(spec), distinct));
        }
    }
    Box::new(TextRows {
        keys: KeyEncoder::new(keys),
        plain_key: 0..0,
        fields,
        layout,
        text: Vec::new(),
    })
}

struct TextRows {
    keys: KeyEncoder,
    /// Where the last record's key is, if it is a plain one.
    plain_key: Range<usize>,
    /// Each field as a number, and where its distinct values are counted, as a key.
    fields: Vec<(NumberField, Option<KeyEncoder>)>,
    layout: Layout,
    text: Vec<u8>,
}

impl RowReader for TextRows {
    fn key(&mut self, _: &Block<'_>, record: Text<'_>, out: &mut Vec<u8>) -> Result<()> {
        match self.keys.plain() {
            Some(key) => {
                self.plain_key = key.slice(record);
                encode_padded(record.part(self.plain_key.clone()), out);
            }
            None => self.keys.encode(record, out),
        }
        Ok(())
    }

    fn label(&mut self, at: &Block<'_>, record: Text<'_>, out: &mut Vec<u8>) -> Result<()> {
        if self.layout.format == TableFormat::Tsv {
            match self.keys.plain() {
                Some(_) => append_text(out, record.part(self.plain_key.clone())),
                None => self.keys.label(record, out),
            }
            return Ok(());
        }
        for (key, prefix) in self.layout.key_prefixes().iter().enumerate() {
            self.text.clear();
            self.keys.key_text(key, record, &mut self.text);
            out.extend_from_slice(prefix);
            if !self.layout.write_text(&self.text, out) {
                return Err(Error::input(format_args!(
                    "{}: the key {:?} is not UTF-8, which JSON must be; convert the input with \
                     iconv, or choose another --output-format",
                    at.locate(&record),
                    excerpt(&self.text),
                )));
            }
        }
        Ok(())
    }

    fn number(
        &mut self,
        field: usize,
        at: &Block<'_>,
        record: Text<'_>,
    ) -> Result<Option<Decimal>> {
        let field = &mut self.fields[field].0;
        if let Some(number) = field.read_usual(record) {
            return Ok(Some(number.into()));
        }
        match field.read(record).map(Decimal::parse) {
            Some(None) => Err(field.error(at, record)),
            number => Ok(number.flatten()),
        }
    }

    fn value(
        &mut self,
        field: usize,
        _: &Block<'_>,
        record: Text<'_>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let Some(encoder) = &mut self.fields[field].1 else { return Ok(()) };
        if let Some(key) = encoder.plain() {
            let value = record.part(key.slice(record));
            if !value.is_empty() {
                encode_padded(value, out);
            }
        } else {
            self.text.clear();
            encoder.key_text(0, record, &mut self.text);
            if !self.text.is_empty() {
                encoder.encode(record, out);
            }
        }
        Ok(())
    }

    fn check(&mut self, batch: &Batch<'_>) -> Result<()> {
        for encoder in self.fields.iter_mut().filter_map(|(_, encoder)| encoder.as_mut()) {
            encoder.check_numbers(batch)?;
        }
        self.keys.check_numbers(batch)
    }
}

struct JsonRows {
    keys: JsonKeys,
    layout: Layout,
    decoded: Vec<u8>,
    text: Vec<u8>,
}

impl RowReader for JsonRows {
    fn key(&mut self, at: &Block<'_>, record: Text<'_>, out: &mut Vec<u8>) -> Result<()> {
        let scanned = self.keys.scan(record);
        let encoded = scanned.and_then(|()| self.keys.encode(self.keys.key_count(), record, out));
        encoded.map_err(|fault| fault.error(at, &record))
    }

    fn label(&mut self, _: &Block<'_>, record: Text<'_>, out: &mut Vec<u8>) -> Result<()> {
        for (key, prefix) in self.layout.key_prefixes().iter().enumerate() {
            let value = self.keys.scanner.get(record, key);
            out.extend_from_slice(prefix);
            match (self.layout.format, value.kind()) {
                (TableFormat::Tsv, _) => self.keys.label_value(value, out),
                (TableFormat::Jsonl, _) => write_canonical(value, &mut self.decoded, out),
                (TableFormat::Csv, Kind::Null) => {}
                (TableFormat::Csv, Kind::String) => {
                    self.layout.write_text(value.decoded(&mut self.decoded), out);
                }
                (TableFormat::Csv, _) => {
                    self.text.clear();
                    write_canonical(value, &mut self.decoded, &mut self.text);
                    self.layout.write_text(&self.text, out);
                }
            }
        }
        Ok(())
    }

    fn number(
        &mut self,
        field: usize,
        at: &Block<'_>,
        record: Text<'_>,
    ) -> Result<Option<Decimal>> {
        let path = self.keys.key_count() + field;
        self.keys.number(record, path).map_err(|fault| fault.error(at, &record))
    }

    fn value(
        &mut self,
        field: usize,
        at: &Block<'_>,
        record: Text<'_>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let path = self.keys.key_count() + field;
        let value = self.keys.scanner.get(record, path);
        if value.kind() == Kind::Null || value.text().bytes() == b"\"\"" {
            return Ok(());
        }
        self.keys.encode_key(path, value, out).map_err(|fault| fault.error(at, &record))
    }
}
