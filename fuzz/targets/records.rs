//! Every record form, CSV and headers. The records must not depend on the size of the buffer, nor
//! on where the file is split.

#![no_main]

use std::io;

use libfuzzer_sys::fuzz_target;
use plimsoll_common::{
    Result,
    input::{Cleaning, Columns, Decompression, Header, InputSpec, Piece, RecordForm, Table},
    keys::Fields,
};
use plimsoll_format::input::{Cursor, SplitReader, is_seekable};
use plimsoll_fuzz::{Files, Input, budget};

fn read(spec: &InputSpec, pieces: &[Piece], files: &Files, bytes: usize) -> Result<Vec<Vec<u8>>> {
    let mut reader = SplitReader::new(spec, pieces, files, &budget(), bytes)?;
    let mut records = Vec::new();
    while let Some(block) = reader.next_block()? {
        block.for_each_record(|record| {
            // As an error about the first record would.
            if records.is_empty() {
                block.locate(record.bytes());
            }
            records.push(record.bytes().to_vec());
            Ok(())
        })?;
    }
    Ok(records)
}

/// Lets the header decide how rows are cut, as the planner does.
fn complete(spec: &mut InputSpec, bytes: &[u8], are_picked: bool) -> Result<()> {
    let mut cursor = Cursor::new(spec, &budget(), 4096)?;
    cursor.restart(Box::new(io::Cursor::new(bytes.to_vec())), 0);
    let names = cursor.read_first_header(spec)?.and_then(|header| header.names);
    if let Some(names) = names.filter(|_| spec.header.first_record) {
        let fields = match spec.form {
            RecordForm::Csv(dialect) => Fields::Csv(dialect),
            _ if names.contains(&b'\t') => Fields::tabs(),
            _ => Fields::Blanks,
        };
        spec.table.columns = Some(Columns {
            names: fields.values(&names),
            fields,
            are_picked,
            is_first_picked: false,
            drops_empty_rows: are_picked && spec.form == RecordForm::Lines,
        });
    }
    Ok(())
}

fuzz_target!(|bytes: &[u8]| {
    let mut input = Input(bytes);
    let mut spec = InputSpec {
        form: input.record_form(),
        cleaning: input.choose(&[Cleaning::None, Cleaning::Windows, Cleaning::Hadoop]),
        header: Header {
            first_record: input.flag(),
            prefixes: if input.flag() { vec![b"#".to_vec()] } else { Vec::new() },
            skipped_lines: input.below(3) as u64,
            ..Header::default()
        },
        table: Table { follows_header: input.flag(), ..Table::default() },
        needs_whole_groups: input.flag(),
        decompression: Decompression::Never,
        ..InputSpec::default()
    };
    let (buffer_bytes, cut) = (1 + input.below(64), u64::from(input.byte()));
    let are_picked = input.flag();
    if complete(&mut spec, input.0, are_picked).is_err() {
        return;
    }
    let mut files = Files::default();
    let whole = [files.add("in", input.0)];
    let expected = read(&spec, &whole, &files, 4096).ok();
    assert_eq!(read(&spec, &whole, &files, buffer_bytes).ok(), expected, "{spec:?}");

    // The planner moves other cuts to a boundary, and puts none inside a header.
    let [whole] = whole;
    if is_seekable(&spec.form) && !spec.header.is_expected() && (1..whole.length).contains(&cut) {
        let first = Piece { length: cut, ..whole.clone() };
        let second = Piece { offset: cut, length: whole.length - cut, ..whole };
        assert_eq!(read(&spec, &[first, second], &files, buffer_bytes).ok(), expected, "{spec:?}");
    }
});
