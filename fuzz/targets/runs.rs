//! Any records through a run file, and then any damage to it. They must come back as they were,
//! or the run must be reported lost.

#![no_main]

#[path = "../../engine/src/run/one_run.rs"]
mod one_run;

use std::sync::Mutex;

use bstr::ByteSlice;
use libfuzzer_sys::fuzz_target;
use plimsoll_common::{
    ErrorKind, Result,
    task::{KeyRange, RunRef},
};
use plimsoll_engine::{
    record::{Keyed, RecordSink},
    run::{Extent, RunReader, RunSink, RunWriter, Scratch},
};
use plimsoll_fuzz::{Input, budget};

use self::one_run::OneRun;

fn read(disk: &OneRun, run: RunRef, extents: &[Extent]) -> Result<Vec<Vec<u8>>> {
    let (chain, mut records) = ([run], Vec::new());
    for &extent in extents {
        let mut memory = vec![0; RunReader::min_bytes(&chain)];
        let mut reader = RunReader::new(&chain, extent, disk, &mut memory);
        while reader.advance()? {
            records.push(reader.record().text().to_vec());
        }
    }
    Ok(records)
}

/// Sorted records. A line's first byte says how often it is repeated, so that some fill blocks.
fn records(text: &[u8]) -> Vec<Vec<u8>> {
    let mut records = Vec::new();
    for line in text.split_str("\n").take(30) {
        let mut line = Input(line);
        let times = usize::from(line.byte()).pow(2) / 16;
        let mut record = line.0[..line.0.len().min(8)].repeat(times);
        record.extend_from_slice(line.0);
        records.push(record);
    }
    records.sort();
    records
}

fuzz_target!(|bytes: &[u8]| {
    let mut input = Input(bytes);
    let disk = OneRun { bytes: Mutex::default(), compresses: input.flag() };
    let (slices, first) = (1 + input.below(4) as u32, input.below(30));
    let place = usize::from(u16::from_le_bytes([input.byte(), input.byte()]));
    let (from_end, damage) = (input.flag(), input.line());
    let records = records(input.0);

    let mut writer = RunWriter::new(&disk, &budget()).unwrap();
    for text in &records {
        writer.push(Keyed { head: &[], text: text.into(), key_len: text.len() }).unwrap();
    }
    let run = disk.locate(writer.finish().unwrap().expect("there is a record"));
    let all: Vec<_> = (0..slices).map(|slice| Extent::Slice { slice, slices }).collect();
    assert!(read(&disk, run, &all).unwrap() == records);

    let mut start = records[first % records.len()].clone();
    start.truncate(plimsoll_common::task::BOUNDARY_BYTES);
    let range = KeyRange { start, end: None };
    let found = read(&disk, run, &[Extent::Keys(&range)]).unwrap();
    let left_out = &records[..records.len() - found.len()];
    assert!(records.ends_with(&found) && left_out.iter().all(|record| *record < range.start));

    let mut stored = disk.bytes.lock().unwrap();
    let place = if from_end { stored.len().saturating_sub(place) } else { place % stored.len() };
    if damage.is_empty() {
        stored.truncate(place);
    }
    for (byte, change) in stored[place..].iter_mut().zip(damage.iter().take(4)) {
        *byte ^= change;
    }
    drop(stored);
    match read(&disk, run, &all) {
        Ok(found) => assert!(found == records),
        Err(error) => assert_eq!(error.kind(), ErrorKind::RunLost(run.info.id)),
    }
});
