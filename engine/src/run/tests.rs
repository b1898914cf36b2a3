//! Damaged runs: each is read right or reported lost, and never gives another record.

use std::sync::Mutex;

use plimsoll_common::{
    ErrorKind, Result,
    task::{KeyRange, RunRef},
};
use plimsoll_memory::Budget;
use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::{Extent, RunReader, RunWriter, Scratch, one_run::OneRun};
use crate::record::{Keyed, RecordSink};

fn damage(rng: &mut SmallRng, bytes: &mut Vec<u8>) {
    // The first header and the index say where everything else is.
    let near_end = bytes.len() - rng.random_range(1..80);
    let anywhere = rng.random_range(0..bytes.len());
    let start = [rng.random_range(0..12), near_end, anywhere][rng.random_range(0..3)];
    let end = bytes.len().min(start + rng.random_range(1..5000));
    match rng.random_range(0..6) {
        0 => bytes.truncate(start),
        1 => bytes[start..end].fill(0),
        2 => bytes[start..end].fill(0xff),
        3 => drop(bytes.drain(start..end)),
        4 => bytes.copy_within(..end - start, start),
        _ => bytes[start] ^= 1 << rng.random_range(0..8),
    }
}

fn read(scratch: &OneRun, run: RunRef, range: &KeyRange) -> Result<Vec<Vec<u8>>> {
    let (chain, mut records) = ([run], Vec::new());
    let mut memory = vec![0; RunReader::min_bytes(&chain)];
    let mut reader = RunReader::new(&chain, Extent::Keys(range), scratch, &mut memory);
    while reader.advance()? {
        records.push(reader.record().text().to_vec());
    }
    records.retain(|record| *record >= range.start);
    Ok(records)
}

#[test]
fn a_damaged_run_is_read_right_or_reported_lost() {
    let rng = &mut SmallRng::seed_from_u64(1);
    let record = |number: usize| format!("{number:05}{}", "x".repeat(number * 7 % 300));
    let records: Vec<_> = (0..500).map(|number| record(number).into_bytes()).collect();
    for compresses in [false, true] {
        let scratch = OneRun { bytes: Mutex::default(), compresses };
        let mut writer = RunWriter::new(&scratch, &Budget::standalone(1 << 20, 1 << 20)).unwrap();
        for text in &records {
            writer.push(Keyed { head: &[], text: text.into(), key_len: text.len() }).unwrap();
        }
        let run = scratch.locate(writer.finish().unwrap().unwrap());
        assert_eq!(run.info.compressed, compresses);
        let (whole, mut lost) = (scratch.bytes.lock().unwrap().clone(), 0);
        if !compresses {
            assert_eq!(
                crc32fast::hash(&whole),
                2_229_637_587,
                "a new layout needs a new journal version"
            );
        }
        for _ in 0..1500 {
            let mut bytes = whole.clone();
            damage(rng, &mut bytes);
            *scratch.bytes.lock().unwrap() = bytes;
            let first = rng.random_range(0..records.len());
            let range = KeyRange { start: records[first].clone(), end: None };
            match read(&scratch, run, &range) {
                Ok(found) => assert!(found == records[first..]),
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::RunLost(run.info.id));
                    lost += 1;
                }
            }
        }
        assert!((500..1500).contains(&lost), "{lost}");
    }
}
