//! Finds the field of `--output-by` in the records that a step writes.

use bstr::ByteSlice;
use plimsoll_common::{
    Context, Error, Result,
    files::has_empty_value,
    input::RecordForm,
    json::{JsonPath, Segment},
    keys::{Fields, Key, KeySpec},
    step::{Mapper, StepSpec},
    totals::{TableFormat, Totals},
};
use plimsoll_format::input::BOM;

use crate::{graph::StepGraph, splits::resolve_columns};

/// `header` is what goes on top of each file of the output.
pub(crate) fn resolve(spec: &mut StepSpec, header: &[u8]) -> Result<()> {
    let (form, keeps_rows) = (spec.output_form(), spec.writes_input_records());
    let columns = spec.input.table.columns.as_ref();
    let has_tabs = prints_keys_as_fields(spec);
    let totals = Totals::of(spec).map(|totals| (totals.format, totals.names(spec)));
    let Some(by) = &mut spec.output.shape.by else { return Ok(()) };
    if let Some((format, names)) = totals {
        if let Some(column) = names.iter().position(|name| name.as_bytes() == by.name) {
            if format == TableFormat::Tsv && !has_tabs {
                return Err(Error::usage(
                    "--output-by: TSV does not print each of these keys as one plain field; \
                     add --output-format csv or jsonl",
                ));
            }
            by.field = KeySpec::field(Fields::tabs(), column);
        }
        if format == TableFormat::Jsonl {
            // The name of a column is one member's, even if it holds a dot.
            let key = &mut by.field.keys[0];
            let name = names.get(key.span.start.field).filter(|_| key.name.is_none());
            let name = name.ok_or_else(|| {
                Error::usage(format_args!("--output-by: the columns are {}", names.join(", ")))
            })?;
            *key = Key { path: Some(JsonPath(vec![Segment::new(name.clone())])), ..Key::default() };
            by.field.fields = Fields::Json;
            return Ok(());
        }
    }
    if let RecordForm::Csv(dialect) = form {
        by.field.fields = Fields::Csv(dialect);
    } else if let Some(columns) = columns.filter(|_| keeps_rows) {
        by.field.fields = columns.fields.clone();
    }
    let rule = &spec.input.header;
    if let Some(names) = row_of_names(header, &rule.prefixes) {
        if by.field.fields == Fields::Blanks && names.contains(&b'\t') {
            by.field.fields = Fields::tabs();
        }
        resolve_columns(&mut by.field, names).context(|| "--output-by")?;
    }
    let key = &mut by.field.keys[0];
    key.span.start.skip_blanks |= by.field.fields == Fields::Blanks;
    match key.name.take() {
        // A table without even a header has no records to cut.
        Some(name) if !(keeps_rows && rule.first_record) => Err(Error::usage(format_args!(
            "--output-by: the output has no header to name {:?}; give a field's number{}",
            name.as_bstr(),
            if keeps_rows { ", or add --header" } else { "" },
        ))),
        _ => Ok(()),
    }
}

/// Whether each key of a line of totals is one field between tabs, with its value as it is.
fn prints_keys_as_fields(spec: &StepSpec) -> bool {
    let Some(shuffle) = &spec.shuffle else { return false };
    if spec.mapper == Mapper::Words && shuffle.keys.len() == 1 {
        return true;
    }
    let is_one_field = |Key { span, .. }: &Key| {
        span.end.is_some_and(|end| end.field == span.start.field && end.offset == 0)
    };
    shuffle.keys.fields == Fields::tabs() && shuffle.keys.keys.iter().all(is_one_field)
}

/// A JSON path at which no record has a value was mistyped.
pub(crate) fn check_path_occurs(spec: &StepSpec, graph: &StepGraph) -> Result<()> {
    let Some(by) = spec.output.shape.by.as_ref().filter(|by| by.field.fields == Fields::Json)
    else {
        return Ok(());
    };
    let results = graph.tasks().filter_map(|(_, task)| task.result.as_ref());
    let mut files =
        results.flat_map(|result| &result.parts).flat_map(|part| &part.files).peekable();
    if files.peek().is_some() && files.all(|file| has_empty_value(&file.name)) {
        let path = by.name.as_bstr();
        return Err(Error::input(format_args!("--output-by: no record has a value at {path}")));
    }
    Ok(())
}

/// What follows the comments, or else the last of them.
fn row_of_names<'a>(header: &'a [u8], prefixes: &[Vec<u8>]) -> Option<&'a [u8]> {
    let mut rest = header.strip_prefix(BOM).unwrap_or(header);
    rest = rest.strip_suffix(b"\n").unwrap_or(rest);
    while prefixes.iter().any(|prefix| rest.starts_with(prefix))
        && let Some((_, below)) = rest.split_once_str("\n")
    {
        rest = below;
    }
    (!header.is_empty()).then_some(rest)
}
