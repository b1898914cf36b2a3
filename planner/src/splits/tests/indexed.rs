//! Chunks named by an index, at every split size.

use bstr::{BString, ByteSlice};
use plimsoll_common::{
    csv::Dialect,
    input::{Cleaning, IndexSpec, RecordForm},
};
use rand::{
    Rng, SeedableRng,
    rngs::SmallRng,
    seq::{IndexedRandom, SliceRandom},
};

use super::{Job, reference, soup};

pub fn indexed(form: RecordForm, data: impl AsRef<[u8]>, index: impl AsRef<[u8]>) -> Job {
    let mut job = Job::new(form, Cleaning::None).with("data", data);
    job.write("index", index);
    job.spec.input.index = Some(IndexSpec {
        locations: vec!["index".into()],
        start_field: 1,
        end_field: 2,
        field_separator: b"\t".to_vec(),
        record_separator: None,
        unpack: None,
        split_chunks: false,
        entry_is_key: false,
    });
    job
}

fn settings(job: &mut Job) -> &mut IndexSpec {
    job.spec.input.index.as_mut().unwrap()
}

#[test]
fn each_form_in_chunks_agrees_with_one_pass() {
    let forms = [
        RecordForm::Whole,
        RecordForm::Lines,
        RecordForm::Delimited(b"==".to_vec()),
        RecordForm::Grouped { delimiter: b"=".to_vec(), count: 3 },
        RecordForm::Grouped { delimiter: b"\n".to_vec(), count: 2 },
        RecordForm::Marked { open: b"<".to_vec(), close: b"\n".to_vec() },
        RecordForm::Fixed { length: 2, delimiter: Vec::new() },
        RecordForm::Csv(Dialect::new(b'=')),
    ];
    for (seed, form) in forms.iter().cycle().take(48).enumerate() {
        let rng = &mut SmallRng::seed_from_u64(seed as u64);
        let (mut data, mut entries) = (Vec::new(), Vec::new());
        for number in 0..rng.random_range(0..6) {
            data.extend(soup(rng, &[b"?"], 2));
            let chunk = soup(rng, &[b"ab", b"==", b"=c", b"\\\n", b"<\r", b"=\"\n\""], 8);
            if let Some(records) = reference::records(form, Cleaning::None, &chunk) {
                entries.push((
                    format!("k{number}\t{}\t{}", data.len(), data.len() + chunk.len()),
                    records,
                ));
                data.extend(chunk);
            }
        }
        entries.shuffle(rng);
        let index: String = entries
            .iter()
            .flat_map(|(entry, _)| [entry.as_str(), ["\n", "\r\n", "\n\n"].choose(rng).unwrap()])
            .collect();
        let escaped = |record: &BString| {
            record.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
        };
        let line = |entry: &String, record| {
            BString::from([entry.as_bytes(), b"\t", &escaped(record)].concat())
        };
        let expected: Vec<_> = entries
            .iter()
            .flat_map(|(entry, records)| records.iter().map(move |record| line(entry, record)))
            .collect();
        let mut job = indexed(form.clone(), &data, format!("\u{feff}{index}"));
        for size in 1..=data.len() + 1 {
            (job.spec.tuning.split_bytes, job.buffer_bytes) =
                (Some(size as u64), rng.random_range(1..40));
            settings(&mut job).split_chunks = size % 2 == 1;
            assert_eq!(job.records().unwrap(), expected, "seed {seed}, split {size}");
        }
    }
}

#[test]
fn a_large_chunk_is_shared_only_on_request() {
    let mut job = indexed(RecordForm::Lines, "line\n".repeat(100), "k\t0\t500\n");
    job.spec.tuning.map_tasks = Some(5);
    assert_eq!(job.plan().unwrap().1.splits().count(), 1);
    settings(&mut job).split_chunks = true;
    assert_eq!(job.plan().unwrap().1.splits().count(), 5);
}

#[test]
fn binary_records_are_unpacked_under_an_index_with_its_own_separators() {
    let form = RecordForm::Fixed { length: 3, delimiter: Vec::new() };
    let mut job = indexed(form, b"a\0\x01b\x01\0c\xff\xff", "x, 0, 6;\ny,6,9;\n");
    let index = settings(&mut job);
    (index.field_separator, index.record_separator) = (b",".to_vec(), Some(b";".to_vec()));
    index.unpack = Some("a s>".into());
    assert_eq!(job.records().unwrap(), ["x, 0, 6\ta\t1", "x, 0, 6\tb\t256", "y,6,9\tc\t-1"]);
}

#[test]
fn a_bad_entry_names_its_line() {
    for (entry, cause) in [
        ("b\t2\t5", "lies outside data, which has 4 bytes"),
        ("b\t3\t2", "ends before it starts"),
        ("b\t-1\t2", "not a byte offset"),
        ("b\t+1\t2", "not a byte offset"),
        ("b\t0\t1000000000000000000", "not a byte offset"),
        ("b 0 2", "no field 2"),
    ] {
        indexed(RecordForm::Whole, "abcd", format!("a\t0\t2\n\n{entry}\n"))
            .fails(&["index: line 3: ", cause]);
    }
}

#[test]
fn a_long_index_is_read_in_parts_and_still_names_its_lines() {
    let entries: Vec<_> = (0..30_000).map(|at| format!("{at:070}\t{at}\t{}", at + 1)).collect();
    let mut job = indexed(RecordForm::Whole, "x".repeat(30_000), entries.join("\n"));
    job.spec.tuning.map_tasks = Some(7);
    assert!(job.bytes().unwrap() == entries.join("\tx\n") + "\tx\n");
    job.write("index", entries.join("\n") + "\nk\t0\t30001");
    job.fails(&["index: line 30001: "]);
}
