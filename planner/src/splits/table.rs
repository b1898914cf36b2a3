//! Makes a job cut each row as the header is cut, and turns the names of columns into numbers.

use bstr::ByteSlice;
use plimsoll_common::{
    Error, Result,
    csv::Dialect,
    input::{Columns, RecordForm},
    keys::{Fields, Key, KeySpec, Span},
    step::{Mapper, StepSpec},
};

/// `header` is the row of names, without its terminator.
pub(super) fn complete(spec: &mut StepSpec, header: &[u8]) -> Result<()> {
    let is_table = spec.input.header.first_record;
    let is_regrouped = spec.input.table.is_regrouped;
    if spec.mapper != Mapper::Identity || spec.shuffle.is_none() {
        let fields = match spec.input.form {
            RecordForm::Csv(dialect) => Fields::Csv(dialect),
            _ => match &spec.output.shape.by {
                Some(by) if is_regrouped => by.field.fields.clone(),
                _ => Fields::tabs(),
            },
        };
        let names = fields.values(header);
        let is_read_by_name = matches!(spec.mapper, Mapper::Calls(_));
        let columns = Columns {
            fields,
            names,
            are_picked: is_regrouped || is_read_by_name,
            is_first_picked: is_regrouped || is_read_by_name,
            drops_empty_rows: false,
        };
        spec.input.table.columns = is_table.then_some(columns);
        return complete_without_names(spec);
    }
    let keys: Vec<Key> = spec.key_specs_mut().iter().flat_map(|keys| keys.keys.clone()).collect();
    // Below mere comments, numbered keys are those of `sort`.
    if !is_table && keys.iter().all(|key| key.name.is_none()) {
        return complete_without_names(spec);
    }
    let fields = fields_of(spec, header, &keys);
    let names = fields.values(header);
    let are_picked = keys.iter().any(picks_columns);
    if are_picked && is_table {
        check_columns(spec, &fields, header, &keys)?;
    }
    let mut is_first_picked = false;
    for keys in spec.key_specs_mut() {
        keys.fields = fields.clone();
        resolve_columns(keys, header)?;
        is_first_picked |= keys.keys.iter().any(|key| key.span.start.field == 0);
    }
    if let Fields::Csv(dialect) = fields {
        spec.input.form = RecordForm::Csv(dialect);
    }
    let drops_empty_rows = spec.input.form == RecordForm::Lines
        && names.len() > 1
        && (are_picked || fields != Fields::Blanks);
    spec.input.table.columns = is_table.then_some(Columns {
        fields,
        names,
        are_picked: are_picked || is_regrouped,
        // Only keys make a row of totals a fault.
        is_first_picked: is_first_picked || (is_regrouped && !are_picked),
        drops_empty_rows,
    });
    Ok(())
}

/// For a job whose keys see no header.
pub(super) fn complete_without_names(spec: &mut StepSpec) -> Result<()> {
    let keys_see_input = spec.mapper == Mapper::Identity;
    let (header, form) = (spec.input.header.clone(), spec.input.form.clone());
    let keys_see_csv = keys_see_input && spec.input.index.is_none();
    for keys in spec.key_specs_mut() {
        if keys_see_csv && let RecordForm::Csv(dialect) = form {
            keys.fields = Fields::Csv(dialect);
        }
        let Some(name) = keys.unresolved_name().map(ByteSlice::as_bstr) else { continue };
        if !keys_see_input {
            return Err(Error::usage(format_args!(
                "keys are taken from the mapper's output, which has no column {name:?}: give a field's number"
            )));
        } else if header.first_record {
            // Not even a first record: the input is empty, and any column will do.
            for key in &mut keys.keys {
                key.name = None;
            }
        } else if header.prefixes.is_empty() {
            return Err(Error::usage(format_args!(
                "{name:?} is not a field's number; to use a column's name, add --header, or --jsonl for JSON Lines"
            )));
        } else {
            return Err(Error::input(format_args!("no input has a header to name {name:?}")));
        }
    }
    Ok(())
}

fn picks_columns(key: &Key) -> bool {
    key.name.is_some() || key.span != Span::default()
}

/// How the header is cut.
fn fields_of(spec: &StepSpec, header: &[u8], keys: &[Key]) -> Fields {
    let input = &spec.input;
    if let RecordForm::Csv(dialect) = input.form {
        return Fields::Csv(dialect);
    }
    let is_whole_header = |key: &Key| {
        key.name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(header.trim_ascii()))
    };
    let given = spec.shuffle.as_ref().map_or_else(Fields::tabs, |all| all.keys.fields.clone());
    let fields = if !input.table.follows_header {
        given
    } else if header.contains(&b'\t') {
        Fields::tabs()
    } else if !input.table.has_keys && keys.iter().all(|key| key.name.is_none()) {
        given
    } else if Fields::Blanks.values(header).len() > 1 && !keys.iter().any(is_whole_header) {
        Fields::Blanks
    } else {
        Fields::tabs()
    };
    // R and spreadsheets quote the values of a tab-separated table too.
    let is_quoted = |name: &Vec<u8>| matches!(name[..], [b'"', .., b'"']);
    if let Fields::Separator(bytes) = &fields
        && let [separator] = bytes[..]
        && !b"\"\r\n".contains(&separator)
        && input.form == RecordForm::Lines
        && input.header.first_record
        && fields.values(header).iter().any(is_quoted)
    {
        return Fields::Csv(Dialect::new(separator));
    }
    fields
}

/// Turns the names of columns into the bytes that they stand for in each row.
pub(crate) fn resolve_columns(keys: &mut KeySpec, header: &[u8]) -> Result<()> {
    let given = keys.keys.clone();
    keys.resolve_names(header)?;
    if keys.fields != Fields::Blanks {
        return Ok(());
    }
    let columns = keys.fields.values(header).len();
    for (key, given) in keys.keys.iter_mut().zip(given) {
        // Blanks that line the columns up are no part of a value.
        if picks_columns(&given) {
            key.span.start.skip_blanks = true;
            if let Some(end) = &mut key.span.end {
                end.skip_blanks = true;
            }
        }
        // The last column may hold blanks, as the command in `ps` does.
        if given.name.is_some() && key.span.start.field + 1 == columns {
            key.span.end = None;
        }
    }
    Ok(())
}

/// Refuses a header that is a title, or that has another separator.
fn check_columns(spec: &StepSpec, fields: &Fields, header: &[u8], keys: &[Key]) -> Result<()> {
    let names = fields.values(header);
    let is_csv = matches!(fields, Fields::Csv(_));
    let table = &spec.input.table;
    let has_numbers = keys.iter().any(|key| key.name.is_none() && picks_columns(key));
    if has_numbers
        && (is_csv || (table.has_keys && table.follows_header))
        && let Some(other) = other_separator(fields, &names)
    {
        let csv = if is_csv { "" } else { "--csv " };
        return Err(Error::usage(format_args!(
            "the header is not cut at {other:?}; if that separates its columns, add \
             {csv}-t {other:?}; if it is a title, add --skip-lines"
        )));
    }
    let unnamed = names.iter().filter(|name| name.is_empty()).count();
    for key in keys.iter().filter(|key| key.name.is_none() && picks_columns(key)) {
        let column = key.span.start.field + 1;
        let problem = match names.get(column - 1) {
            None if *fields != Fields::Blanks => {
                format!("there is no column {column}: the header has {}", names.len())
            }
            Some(name) if name.is_empty() && unnamed > 1 && column > 1 => {
                format!("the header has no name for column {column}")
            }
            _ => continue,
        };
        return Err(Error::usage(format_args!(
            "{problem}; if its first line is a title, add --skip-lines"
        )));
    }
    Ok(())
}

/// A likely separator inside the one name of a header, or inside a word between blanks.
fn other_separator(fields: &Fields, names: &[Vec<u8>]) -> Option<char> {
    let own = match fields {
        Fields::Csv(dialect) if names.len() == 1 => dialect.separator,
        Fields::Separator(_) if names.len() == 1 => b'\t',
        Fields::Blanks => b'\t',
        _ => return None,
    };
    let mut inner =
        names.iter().filter_map(|name| name.get(1..name.len().checked_sub(1)?)).flatten();
    inner.find(|&&byte| byte != own && b",;\t|".contains(&byte)).map(|&byte| char::from(byte))
}
