//! The records are those of one pass, at every split size and buffer size.

use bstr::{BString, ByteSlice};
use plimsoll_common::{
    csv::Dialect,
    input::{Cleaning, RecordForm, Splitting},
    step::{Compression, Mapper},
};
use plimsoll_format::input::OutputFraming;
use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::{Job, compressed, reference, soup};

const BOM: &[u8] = b"\xef\xbb\xbf";
const LINE_TOKENS: &[&[u8]] =
    &[b"a", b"bc", b"\n", b"\n", b"\r\n", b"\r", b"\xff", b"defghijklmnop", BOM];
const CSV_TOKENS: &[&[u8]] = &[
    b"a",
    b",",
    b",",
    b"\n",
    b"\r\n",
    b"\"",
    b"\"\"",
    b",\"x\ny\"",
    b"\"p,\r\n\nq\"",
    b"longer text",
];

fn delimited(delimiter: &str) -> RecordForm {
    RecordForm::Delimited(delimiter.into())
}

fn marked(open: &str, close: &str) -> RecordForm {
    RecordForm::Marked { open: open.into(), close: close.into() }
}

fn grouped(delimiter: &str, count: usize) -> RecordForm {
    RecordForm::Grouped { delimiter: delimiter.into(), count }
}

fn fixed(length: usize, delimiter: &str) -> RecordForm {
    RecordForm::Fixed { length, delimiter: delimiter.into() }
}

const CSV: RecordForm = RecordForm::Csv(Dialect::new(b','));

/// Random files of `tokens`, well-formed or not: a malformed one must fail however it is cut.
fn agrees_with_one_pass(form: RecordForm, cleaning: Cleaning, tokens: &[&[u8]]) {
    let mut well_formed = 0;
    for seed in 0..24 {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let mut job = Job::new(form.clone(), cleaning);
        let takes_header = !matches!(
            form,
            RecordForm::Whole | RecordForm::Csv(Dialect { skips_spaces: true, .. })
        );
        job.spec.input.header.first_record = seed % 5 == 4 && takes_header;
        // A large file fills whole vectors and batches; a small one is cut at every byte.
        let (count, most) = if seed % 8 == 7 { (1, 2000) } else { (rng.random_range(1..=2), 14) };
        let count = if job.spec.input.header.first_record { 1 } else { count };
        let mut files = Vec::new();
        for number in 0..count {
            let bom = if rng.random_ratio(1, 4) && !matches!(form, RecordForm::Fixed { .. }) {
                BOM
            } else {
                b""
            };
            // A table's first line decides how it is read, so it is not left to chance.
            let top = match form {
                RecordForm::Lines | RecordForm::Csv(_) if job.spec.input.is_table() => {
                    &b"k,v\n"[..]
                }
                RecordForm::Grouped { .. } if job.spec.input.is_table() => b"k\n",
                RecordForm::Started(_) => b">>\n",
                _ => b"",
            };
            let file = [bom, top, &soup(rng, tokens, most)].concat();
            let zipped = rng.random_ratio(1, 5).then(|| compressed(Compression::Gzip, &file));
            job = job.with(&format!("{number}"), zipped.as_ref().unwrap_or(&file));
            files.push(BString::from(file));
        }
        // Two files may end in short groups only where their records are not written.
        if matches!(form, RecordForm::Grouped { .. }) {
            job.spec.mapper = Mapper::Words;
        }
        let skipped = usize::from(job.spec.input.header.first_record);
        let expected = files.iter().map(|file| reference::records(&form, cleaning, file));
        let expected: Option<Vec<_>> = expected.collect();
        let expected = expected.map(|all| all.concat()).and_then(|all| {
            let (header, records) = all.split_at(skipped.min(all.len()));
            let is_header = |record: &BString| {
                header.iter().any(|names| names == record.strip_prefix(BOM).unwrap_or(record))
            };
            (!records.iter().any(is_header)).then(|| records.to_vec())
        });
        well_formed += usize::from(expected.is_some());
        let total = files.iter().map(|file| file.len()).sum::<usize>() + 1;
        for size in (1..=total).skip(total / 100).step_by(1 + total / 100 * 20) {
            job.spec.tuning.split_bytes = Some(size as u64);
            for (buffer_bytes, piped) in [(total + 1 - size, false), (size, true), (4096, false)] {
                (job.buffer_bytes, job.piped) = (buffer_bytes, piped);
                let case = format!(
                    "seed {seed}, split {size}, buffer {buffer_bytes}, piped {piped}: {files:?}"
                );
                assert_eq!(job.records().ok(), expected, "{case}");
            }
            if let Some(records) = &expected {
                let framing = OutputFraming::of(&job.spec.input);
                let framed =
                    records.iter().flat_map(|record| [framing.open(), record, framing.close()]);
                assert_eq!(job.bytes().unwrap(), bstr::concat(framed).as_bstr(), "{files:?}");
            }
        }
    }
    assert!(well_formed >= 5, "only {well_formed} inputs were well-formed");
}

#[test]
fn lines_as_they_are() {
    agrees_with_one_pass(RecordForm::Lines, Cleaning::None, LINE_TOKENS);
}

#[test]
fn lines_from_windows() {
    agrees_with_one_pass(RecordForm::Lines, Cleaning::Windows, LINE_TOKENS);
}

#[test]
fn lines_as_hadoop_ends_them() {
    agrees_with_one_pass(RecordForm::Lines, Cleaning::Hadoop, LINE_TOKENS);
}

#[test]
fn delimiters() {
    agrees_with_one_pass(delimited("\0"), Cleaning::None, &[b"a", b"\n", b"\0", b"bcdefgh"]);
    agrees_with_one_pass(
        delimited("<|>"),
        Cleaning::Windows,
        &[b"a", b"<", b"|", b">", b"<|", b"<|>"],
    );
}

#[test]
fn delimiters_that_overlap_themselves() {
    agrees_with_one_pass(delimited("=="), Cleaning::None, &[b"a", b"=", b"=="]);
    agrees_with_one_pass(delimited("aba"), Cleaning::Windows, &[b"a", b"b", b"ab", b"c"]);
}

#[test]
fn markers() {
    agrees_with_one_pass(
        marked("<r>", "</r>"),
        Cleaning::Windows,
        &[b"a", b"\n", b"<r>", b"</r>", b"</r>", b"<", b"<r>x</r>"],
    );
    agrees_with_one_pass(marked("%%", "%%"), Cleaning::None, &[b"a", b"%", b"%%"]);
    for (open, close) in [("ab", "bc"), ("bc", "ab"), ("abc", "b"), ("b", "abc"), ("a", "bb")] {
        let tokens = [&b"a"[..], b"b", b"c", open.as_bytes(), close.as_bytes(), close.as_bytes()];
        agrees_with_one_pass(marked(open, close), Cleaning::None, &tokens);
    }
}

#[test]
fn groups_of_lines_or_fields() {
    agrees_with_one_pass(grouped("\n", 3), Cleaning::Windows, LINE_TOKENS);
    agrees_with_one_pass(grouped("::", 2), Cleaning::None, &[b"a", b":", b"::"]);
}

#[test]
fn fixed_lengths() {
    agrees_with_one_pass(
        fixed(3, ""),
        Cleaning::Windows,
        &[b"abc", b"\r\n\0", BOM, b"de\n", b"fgh", b"ijk", b"x"],
    );
    agrees_with_one_pass(
        fixed(2, "\r\n"),
        Cleaning::Windows,
        &[b"ab\r\n", b"\r\n\r\n", b"\n\0\r\n", b"ef\r\n", b"gh\r\n", b"ij\r\n", b"cd"],
    );
}

#[test]
fn csv() {
    agrees_with_one_pass(CSV, Cleaning::Windows, CSV_TOKENS);
}

#[test]
fn csv_with_spaces_after_its_separators() {
    let form = RecordForm::Csv(Dialect { separator: b',', skips_spaces: true });
    let tokens = [&b" "[..], b"         ", b", ", b"a", b"\n", b", \"x\n,y\",", b"\"\""];
    agrees_with_one_pass(form, Cleaning::Windows, &tokens);
}

#[test]
fn records_known_by_their_start() {
    let tokens = [&b"a"[..], b">", b">>", b"\n", b"\r\n", b"\n>>", b"longer text"];
    agrees_with_one_pass(RecordForm::Started(b">>".into()), Cleaning::Windows, &tokens);
}

#[test]
fn whole_files() {
    agrees_with_one_pass(RecordForm::Whole, Cleaning::Windows, LINE_TOKENS);
}

#[test]
fn delimiters_are_found_from_the_left() {
    let records =
        |delimiter, text| Job::new(delimited(delimiter), Cleaning::None).with("a", text).records();
    assert_eq!(records("<|>", "p<<|>q<|<|>r").unwrap(), ["p<", "q<|", "r"]);
    assert_eq!(records("==", "a===b====c").unwrap(), ["a", "=b", "", "c"]);
}

#[test]
fn records_are_located_by_line_or_byte() {
    let places = |form, text: &str, expected: &[&str]| {
        for bytes in [text.as_bytes().to_vec(), compressed(Compression::Zstd, text.as_bytes())] {
            Job::new(RecordForm::clone(form), Cleaning::Windows).with("in", bytes).each_way(
                |job| {
                    let places =
                        job.describe(|_, block, record| block.locate(&record[record.len() / 2..]));
                    let expected: Vec<_> =
                        expected.iter().map(|place| format!("in, {place}")).collect();
                    assert_eq!(places.unwrap(), expected, "{text:?}");
                },
            );
        }
    };
    let (marked, grouped, fixed) = (marked("<", ">"), grouped("\n", 2), fixed(2, ""));
    places(&RecordForm::Lines, "\u{feff}a\r\n\r\nccc", &["line 1", "line 2", "line 3"]);
    places(&CSV, "\na,\"\n\"\r\n\r\nb\nc", &["line 2", "line 5", "line 6"]);
    places(&grouped, "a\nb\nc\nd\n", &["line 1", "line 3"]);
    places(&marked, "\n<a\n>\n\n<b>", &["line 2", "line 5"]);
    places(&fixed, "aabbcc", &["byte 0", "byte 2", "byte 4"]);
}

#[test]
fn malformed_input_names_its_cause() {
    for (form, text, cause) in [
        (CSV, &b"a\nb,\"c\nd\n"[..], "byte 2 has an unclosed quote"),
        (CSV, b"a,b\r1,2\r\n", "CR alone"),
        (CSV, b"sep=;\r\na;b\r\n", "-t ';'"),
        (RecordForm::Lines, b"\xff\xfea\0\n\0", "UTF-16"),
        (marked("<", ">"), b"<a> <b", "byte 4 has no close marker"),
        (fixed(4, ""), b"aaaabb", "byte 4 is partial"),
        (fixed(1, "\n"), b"a\nbbb\n", "byte 2 is not followed by its delimiter"),
    ] {
        Job::new(form, Cleaning::Windows)
            .with("in", text)
            .each_way(|job| job.fails(&["in", cause]));
    }
}

#[test]
fn the_record_limit_holds_however_the_input_is_cut() {
    let text = |length| format!("short\n{}\nshort\n", "x".repeat(length));
    let mut job = Job::lines().with("in", text(100));
    job.spec.input.max_record_bytes = 100;
    job.each_way(|job| assert_eq!(job.records().unwrap().len(), 3));
    job.write("in", text(101));
    job.each_way(|job| job.fails(&["in: the record at byte 6", "100 B", "--max-record-size"]));
}

#[test]
fn a_record_may_be_far_longer_than_the_buffer() {
    let long = "x".repeat(3 << 20);
    let mut job = Job::lines().with("in", format!("a\n{long}\nb\n"));
    for piped in [false, true] {
        job.piped = piped;
        assert!(job.records().unwrap() == ["a", &long, "b"]);
    }
}

#[test]
fn headers_are_dropped_once_and_can_go_to_every_mapper() {
    let second = compressed(Compression::Gzip, b"\xef\xbb\xbf#x \"\r\nk,v\r\nc,3");
    let mut job = Job::new(CSV, Cleaning::Windows)
        .with("0", "")
        .with("1", "#1\n#2\nk,v\na,1\n#b,2\n")
        .with("2", second);
    job.spec.input.header.prefixes = vec![b"#".to_vec()];
    job.spec.input.header.first_record = true;
    job.each_way(|job| {
        assert_eq!(job.records().unwrap(), ["a,1", "#b,2", "c,3"]);
        assert_eq!(job.plan().unwrap().1.output_header(), b"#1\n#2\nk,v\n");
    });
    job.spec.input.header.to_mappers = true;
    job.each_way(|job| {
        let mut fed = std::collections::BTreeMap::<_, Vec<u8>>::new();
        job.read(|task, block| {
            fed.entry(task).or_default().extend(block.bytes());
            Ok(())
        })
        .unwrap();
        let rows = fed.values().map(|bytes| bytes.strip_prefix(b"#1\n#2\nk,v\n").unwrap());
        assert_eq!(bstr::concat(rows), b"a,1\n#b,2\nc,3\n");
    });
    job.write("2", "k,w\n");
    job.each_way(|job| job.fails(&["2: its header differs from that of 1", "k,w"]));
}

#[test]
fn hadoop_gives_a_line_on_a_boundary_to_the_earlier_split() {
    let mut job = Job::new(RecordForm::Lines, Cleaning::Hadoop)
        .with("a", "aaa\nbb\r\nccc\rddd\ne")
        .with("empty", "");
    job.spec.input.splitting = Splitting::Hadoop { map_tasks: 1, min_bytes: 1, block_bytes: 4 };
    job.spec.input.offsets = true;
    let found = job.describe(|task, block, record| {
        format!("{task} {} {}", block.offset_of(record), record.as_bstr())
    });
    assert_eq!(found.unwrap(), ["0 0 aaa", "0 4 bb", "1 8 ccc", "2 12 ddd", "3 16 e"]);
    assert_eq!(job.plan().unwrap().1.splits().count(), 6);
}

#[test]
fn each_task_can_get_a_fixed_number_of_lines() {
    let text = b"\xef\xbb\xbfa\nb\r\nc\rd\ne";
    for bytes in [text.to_vec(), compressed(Compression::Gzip, text)] {
        let mut job = Job::new(RecordForm::Lines, Cleaning::Hadoop).with("in", bytes);
        (job.spec.input.splitting, job.spec.input.offsets) = (Splitting::Records(2), true);
        let found = job.describe(|task, block, record| {
            format!("{task} {} {}", block.offset_of(record), record.as_bstr())
        });
        assert_eq!(found.unwrap(), ["0 0 a", "0 5 b", "1 8 c", "1 10 d", "2 12 e"]);
    }
}
