//! Damaged inputs and specs: each gives records or an error, and never a panic or a hang.

use plimsoll_common::{
    ErrorKind,
    csv::Dialect,
    input::{Cleaning, RecordForm},
    keys::{Fields, KeyFlags, KeySpec},
};
use plimsoll_engine::keys::KeyEncoder;
use plimsoll_format::input::Unpack;
use rand::{Rng, SeedableRng, rngs::SmallRng, seq::IndexedRandom};

use super::{Job, indexed::indexed, reference};

/// Inserts, drops, repeats or cuts, with a liking for the bytes that the sample already holds.
fn mutate(rng: &mut SmallRng, sample: &[u8]) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..rng.random_range(1..=4) {
        let start = rng.random_range(0..=bytes.len());
        let end = bytes.len().min(start + rng.random_range(0..24));
        match rng.random_range(0..8) {
            0 => bytes.insert(start, rng.random()),
            1 => bytes.truncate(start),
            2 | 3 => drop(bytes.drain(start..end.min(start + 2))),
            4 => drop(bytes.splice(start..start, bytes[start..end].repeat(5))),
            _ => bytes.insert(start, *sample.choose(rng).unwrap()),
        }
    }
    bytes
}

#[test]
fn damaged_records_are_read_as_one_pass_reads_them() {
    let rng = &mut SmallRng::seed_from_u64(1);
    for (form, sample) in [
        (
            RecordForm::Csv(Dialect::new(b',')),
            "\u{feff}\n\"a\",b\r\n1,\"x\"\"\r\n,y\"\n\n5\" disk,\"\"\n",
        ),
        (
            RecordForm::Marked { open: b"<a>".into(), close: b"</a>".into() },
            "<?>\n<a>1</a> <a><a></a><b/>\n",
        ),
        (
            RecordForm::Grouped { delimiter: b"\n".into(), count: 4 },
            "@r\r\nACGT\n+\n@III\n@s\nT\n+\n!\n",
        ),
        (RecordForm::Delimited(b"\n\n".into()), "a\nb\n\nc\n\n\nd\n\n\n\n"),
    ] {
        let mut job = Job::new(form.clone(), Cleaning::Windows).with("in", "");
        for _ in 0..250 {
            // The leading line keeps the file from being taken for one with CR line ends.
            let bytes = [b"\n", &mutate(rng, sample.repeat(3).as_bytes())[..]].concat();
            job.write("in", &bytes);
            job.spec.tuning.split_bytes = Some(rng.random_range(10..200));
            (job.buffer_bytes, job.piped) = (rng.random_range(1..200), rng.random());
            let expected = reference::records(&form, Cleaning::Windows, &bytes);
            assert_eq!(job.records().ok(), expected, "{}", bytes.escape_ascii());
        }
    }
}

#[test]
fn a_damaged_index_is_read_alike_at_any_split_size_or_refused() {
    let rng = &mut SmallRng::seed_from_u64(2);
    let sample = b"a\t0\t10\r\nb\t10\t99\n\nc\t99\t99\tz\nd\t5\t100";
    let mut job = indexed(RecordForm::Lines, "123456789\n".repeat(10), sample);
    for _ in 0..400 {
        job.write("index", mutate(rng, sample));
        let [whole, cut] = [None, Some(rng.random_range(10..50))].map(|split_bytes| {
            job.spec.tuning.split_bytes = split_bytes;
            job.records()
        });
        assert_eq!(whole, cut);
        assert!(whole.err().is_none_or(|error| error.kind() == ErrorKind::Input));
    }
}

#[test]
fn a_damaged_unpack_spec_gives_one_line_or_an_error() {
    let rng = &mut SmallRng::seed_from_u64(3);
    let mut unpacked = 0;
    for _ in 0..20_000 {
        let spec = mutate(rng, b"a2 x X2 @3 s> L_ Z* X9 G b9 H* X4 C*");
        let Ok(unpack) = String::from_utf8_lossy(&spec).parse::<Unpack>() else { continue };
        let record: Vec<u8> = (0..rng.random_range(0..40)).map(|_| rng.random()).collect();
        let mut line = Vec::new();
        let fits = unpack.write(&record, &mut line).is_ok();
        assert!(!line.contains(&b'\n'));
        if let Ok(Some(length)) = unpack.record_bytes() {
            assert_eq!(fits, length <= record.len(), "{}", spec.escape_ascii());
        }
        unpacked += usize::from(fits);
    }
    assert!(unpacked > 1000);
}

#[test]
fn a_damaged_key_spec_is_refused_or_keys_a_record_whatever_came_before() {
    let rng = &mut SmallRng::seed_from_u64(4);
    let header = b"id,\"a,b\" 1.5e3::-2K,v1.2~rc\t,\"\"\"\"";
    let forms = [
        Fields::Blanks,
        Fields::Csv(Dialect::new(b',')),
        Fields::Separator(b",".into()),
        Fields::Separator(b"::".into()),
    ];
    let mut accepted = 0;
    for _ in 0..20_000 {
        let sample =
            *["2.3bn,4.1r", "1,1V", "3g", "1.2f,2147483647.99h", "id:nr"].choose(rng).unwrap();
        let keys = [mutate(rng, sample.as_bytes()), b"1,2".into()];
        let parsed = KeySpec::parse(forms.choose(rng).unwrap().clone(), &keys, KeyFlags::default());
        let spec = match parsed.and_then(|mut spec| spec.resolve_names(header).map(|()| spec)) {
            Ok(spec) => spec,
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::Usage);
                continue;
            }
        };
        let mut encoder = KeyEncoder::new(&spec);
        let (record, other) = (mutate(rng, header), mutate(rng, header));
        let [first, _, again] = [&record, &other, &record].map(|text| {
            let mut key = Vec::new();
            encoder.encode(text.into(), &mut key);
            encoder.label(text.into(), &mut key);
            key
        });
        assert_eq!(first, again, "{}", keys[0].escape_ascii());
        accepted += 1;
    }
    assert!(accepted > 1000);
}
