//! An index, its data and `--unpack`. Each record must become one line, whatever the buffer's size.

#![no_main]

use bstr::ByteSlice;
use libfuzzer_sys::fuzz_target;
use plimsoll_common::{
    Result,
    input::{IndexEntries, IndexSpec, InputSpec, Piece},
};
use plimsoll_format::input::{SplitReader, Unpack};
use plimsoll_fuzz::{Files, Input, budget};

fn read(spec: &InputSpec, pieces: &[Piece], files: &Files, bytes: usize) -> Result<Vec<u8>> {
    let mut reader = SplitReader::new(spec, pieces, files, &budget(), bytes)?;
    let mut lines = Vec::new();
    while let Some(block) = reader.next_block()? {
        assert!(block.bytes().ends_with(b"\n"));
        lines.extend_from_slice(block.bytes());
    }
    Ok(lines)
}

fuzz_target!(|bytes: &[u8]| {
    let mut input = Input(bytes);
    let (form, buffer_bytes) = (input.record_form(), 1 + input.below(64));
    let (start_field, end_field) = (input.below(4), input.below(4));
    let field_separator = input.choose(&["\t", " ", "::"]).into();
    let record_separator = input.flag().then(|| input.marker());
    let directives = input.line().to_str_lossy().into_owned();
    let data = input.line();
    if let Ok(unpack) = directives.parse::<Unpack>()
        && unpack.record_bytes().is_ok()
    {
        let _ = unpack.write(data, &mut Vec::new());
    }

    let index = IndexSpec {
        locations: Vec::new(),
        start_field,
        end_field,
        field_separator,
        record_separator,
        unpack: Some(directives).filter(|text| !text.is_empty()),
        split_chunks: false,
        entry_is_key: false,
    };
    let spec = InputSpec { form, index: Some(index), ..InputSpec::default() };
    let mut files = Files::default();
    let index = files.add("index", input.0);
    let entries = IndexEntries { index: index.source, range: 0..index.length, partial: false };
    let pieces = [Piece { entries: Some(Box::new(entries)), ..files.add("data", data) }];
    let expected = read(&spec, &pieces, &files, 4096).ok();
    assert_eq!(read(&spec, &pieces, &files, buffer_bytes).ok(), expected, "{spec:?}");
});
