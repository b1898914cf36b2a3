//! Writes values as lines, JSON Lines or CSV.

use bstr::ByteSlice;
use plimsoll_common::{
    Error, Result,
    calls::{Booleans, TextForm},
    csv,
};

use crate::{
    Style, json_reader, json_writer,
    value::{Items, Shape, Value},
};

pub(crate) struct TextWriter {
    form: TextForm,
    /// The columns of a CSV part, once its header is written.
    columns: Option<Vec<Vec<u8>>>,
    cell: Vec<u8>,
}

impl TextWriter {
    pub fn new(form: TextForm) -> Self {
        Self { form, columns: None, cell: Vec::new() }
    }

    pub fn style(&self) -> Style {
        if let TextForm::Csv { .. } = self.form { Style::Row } else { Style::Plain }
    }

    /// Call when all that was written has been taken back.
    pub fn restart(&mut self) {
        self.columns = None;
    }

    pub fn write(&mut self, value: Value<'_>, out: &mut Vec<u8>) -> Result<()> {
        match (&self.form, value) {
            (TextForm::JsonLines, _) => json_writer::write(value, out)?,
            (TextForm::Bytes, Value::Bytes(bytes)) => {
                out.extend_from_slice(bytes);
                return Ok(());
            }
            (TextForm::Bytes, _) => return Err(Error::input("expected bytes")),
            (_, Value::Json(text)) => {
                return self.write(Value::read(&json_reader::converted(text)), out);
            }
            (&TextForm::Lines(booleans), _) => write_line(value, booleans, out)?,
            (&TextForm::Csv { booleans, .. }, _) => self.write_row(value, booleans, out)?,
        }
        out.push(b'\n');
        Ok(())
    }

    fn write_row(&mut self, row: Value<'_>, booleans: Booleans, out: &mut Vec<u8>) -> Result<()> {
        let Value::Nested(shape @ (Shape::Map | Shape::Struct | Shape::Tuple | Shape::List), items) =
            row
        else {
            return Err(Error::input(format_args!(
                "write_csv takes dicts or tuples, not {}",
                row.kind()
            )));
        };
        let has_names = matches!(shape, Shape::Map | Shape::Struct);
        let columns = match &mut self.columns {
            Some(columns) => columns,
            None => {
                let columns = choose_columns(&self.form, has_names.then_some(items))?;
                if !columns.is_empty() {
                    let names = columns.iter().map(|name| Value::Str(name));
                    let start = out.len();
                    write_cells(names, booleans, &mut self.cell, out)?;
                    // A reader takes these for the separator of a header that has no comma.
                    if columns.len() == 1
                        && out[start] != b'"'
                        && out[start..].find_byteset(b";\t").is_some()
                    {
                        out.insert(start, b'"');
                        out.push(b'"');
                    }
                    out.push(b'\n');
                }
                self.columns.insert(columns)
            }
        };
        if has_names {
            let cells = cells_by_name(items, columns)?;
            return write_cells(cells.into_iter(), booleans, &mut self.cell, out);
        }
        if !columns.is_empty() && items.count() != columns.len() {
            let (cells, columns) = (items.count(), columns.len());
            return Err(Error::input(format_args!(
                "a row has {cells} cells for {columns} columns"
            )));
        }
        write_cells(items, booleans, &mut self.cell, out)
    }
}

/// Rows that are tuples have no header, unless the columns are given.
fn choose_columns(form: &TextForm, first_row: Option<Items<'_>>) -> Result<Vec<Vec<u8>>> {
    if let TextForm::Csv { columns: Some(columns), .. } = form {
        return Ok(columns.iter().map(|name| name.clone().into_bytes()).collect());
    }
    let mut columns = Vec::new();
    for (name, _) in first_row.into_iter().flat_map(Items::pairs) {
        let Value::Str(name) = name else {
            return Err(Error::input(format_args!("{} cannot name a column", name.kind())));
        };
        if !columns.iter().any(|column| column == name) {
            columns.push(name.to_vec());
        }
    }
    Ok(columns)
}

/// A column that the row lacks is left empty.
fn cells_by_name<'a>(row: Items<'a>, columns: &[Vec<u8>]) -> Result<Vec<Value<'a>>> {
    let mut cells = vec![Value::None; columns.len()];
    for (position, (name, value)) in row.pairs().enumerate() {
        let is_named = |column: &Vec<u8>| Value::Str(column) == name;
        // Most rows have their fields in the order of the columns.
        let column = match columns.get(position) {
            Some(column) if is_named(column) => Some(position),
            _ => columns.iter().position(is_named),
        };
        let Some(column) = column else {
            return Err(Error::input(format_args!(
                "the field {name} is not among the columns; give write_csv all the columns"
            )));
        };
        cells[column] = value;
    }
    Ok(cells)
}

fn write_cells<'a>(
    cells: impl Iterator<Item = Value<'a>>,
    booleans: Booleans,
    text: &mut Vec<u8>,
    out: &mut Vec<u8>,
) -> Result<()> {
    let start = out.len();
    for (position, cell) in cells.enumerate() {
        if position > 0 {
            out.push(b',');
        }
        if cell != Value::None {
            text.clear();
            write_scalar(cell, booleans, text)?;
            csv::write_value(text, out);
        }
    }
    // Readers pass over an empty line.
    if out.len() == start {
        csv::write_value(b"", out);
    }
    Ok(())
}

fn write_line(value: Value<'_>, booleans: Booleans, out: &mut Vec<u8>) -> Result<()> {
    let start = out.len();
    match value {
        Value::Nested(Shape::Tuple | Shape::List, fields) => {
            for (position, field) in fields.enumerate() {
                if position > 0 {
                    out.push(b'\t');
                }
                let field_start = out.len();
                write_scalar(field, booleans, out)?;
                if out[field_start..].contains(&b'\t') {
                    return Err(Error::input(
                        "a field holds a tab, and would be read back as two; replace it, or use \
                         write_csv or write_jsonl",
                    ));
                }
            }
        }
        Value::None => {
            return Err(Error::input("None cannot be a line; does a function lack its return?"));
        }
        _ => write_scalar(value, booleans, out)?,
    }
    if out[start..].find_byte(b'\n').is_some() || out[start..].ends_with(b"\r") {
        return Err(Error::input(
            "a line holds a line break, and would not be read back as it is; remove it, or use \
             write_jsonl",
        ));
    }
    Ok(())
}

fn write_scalar(value: Value<'_>, booleans: Booleans, out: &mut Vec<u8>) -> Result<()> {
    match value {
        Value::None => {}
        Value::Bool(truth) => out.extend_from_slice(match (booleans, truth) {
            (Booleans::Capitalized, true) => b"True",
            (Booleans::Capitalized, false) => b"False",
            (Booleans::Lowercase, true) => b"true",
            (Booleans::Lowercase, false) => b"false",
        }),
        Value::Int(_) | Value::Float(_) | Value::BigInt(_) => {
            json_writer::write_number(value, out)?
        }
        Value::Str(text) if simdutf8::basic::from_utf8(text).is_err() => {
            return Err(Error::input("a string holds half of a surrogate pair, which UTF-8 lacks"));
        }
        Value::Str(bytes) | Value::Bytes(bytes) => out.extend_from_slice(bytes),
        Value::Json(text) => {
            write_scalar(Value::read(&json_reader::converted(text)), booleans, out)?
        }
        Value::Nested(Shape::Some, items) => write_scalar(Value::read(items.0), booleans, out)?,
        Value::Nested(Shape::Variant, items) if items.count() == 2 => {
            write_scalar(items.last().unwrap_or(Value::None), booleans, out)?;
        }
        Value::Nested(..) | Value::Opaque(_) | Value::Unsuited(_) => {
            return Err(Error::input(format_args!(
                "{} has no form as a line or a cell; make it a string with map",
                value.kind()
            )));
        }
    }
    Ok(())
}
