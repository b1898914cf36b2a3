//! The verbs with outputs that are folders.

use crate::support::{Sandbox, assert_same, seeded, table};

#[test]
fn the_corpus_example() {
    let sandbox = Sandbox::new();
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/corpus/.");
    sandbox.command("cp").args(["-R", example, "."]).succeeds();
    let ids = |text: String| -> Vec<u64> {
        let parse = |line| serde_json::from_str::<serde_json::Value>(line).unwrap();
        text.lines().map(|line| parse(line)["id"].as_u64().unwrap()).collect()
    };
    let mixed = sandbox.plimsoll("shuf --jsonl --seed 7");
    let kept = [1, 2, 4, 5, 8, 10, 12].map(|id| format!("{{\"id\":{id}}}\n")).concat();
    let order = ids(mixed.stdin(kept).succeeds().text());

    for flags in ["", "--overwrite --split-size 100 --cores 3"] {
        sandbox.plimsoll(&format!("run job.yaml {flags}")).succeeds();
        assert_eq!(sandbox.names("corpus"), ["_SUCCESS", "lang=de", "lang=en", "lang=fr"]);
        for (lang, own) in [("de", &[2, 10][..]), ("en", &[1, 5, 8, 12]), ("fr", &[4])] {
            let read = format!("run -i 'corpus/lang={lang}/*.jsonl.zst' -o -");
            let expected: Vec<_> = order.iter().copied().filter(|id| own.contains(id)).collect();
            assert_eq!(ids(sandbox.plimsoll(&read).succeeds().text()), expected, "{lang}");
        }
    }
}

#[test]
fn folders_hold_the_rows_of_one_file_with_the_header_in_each_part() {
    let sandbox = Sandbox::new();
    let rows = table(&mut seeded(6), 3000, 2000);
    let rows = rows.lines().zip(["a", "b"].iter().cycle());
    let rows: String = rows.map(|(row, kind)| format!("{row}\t{kind}\n")).collect();
    sandbox.write("in", format!("word\tfee\tid\tkind\n{rows}"));
    sandbox.write("ids", "note\tid\nfirst\t1\nsecond\t2\nlast\t2999\n");
    let verbs = ["dedup -k word in", "shuf --seed 1 in", "join -k id --how right ids in"];
    for (number, verb) in verbs.iter().enumerate() {
        let job = format!("{verb} --header --split-size 20K");
        let whole = sandbox.plimsoll(&job).succeeds().text();
        let (header, rows) = whole.split_once('\n').unwrap();
        let rows_in = |folder: String| {
            let names = sandbox.names(&folder).into_iter().filter(|name| name.starts_with("part-"));
            let mut rows = Vec::new();
            for name in names {
                let part = sandbox.read(format!("{folder}/{name}"));
                rows.extend(part.strip_prefix(format!("{header}\n").as_bytes()).unwrap());
            }
            rows
        };
        let outcome =
            sandbox.plimsoll(&format!("{job} --part-size 9K -o sized{number}")).succeeds();
        assert!(!outcome.stderr.contains("step"), "{}", outcome.stderr);
        assert_same(rows_in(format!("sized{number}")), rows, verb);
        sandbox.plimsoll(&format!("{job} --output-by kind -o by{number}")).succeeds();
        let of_kind: String =
            rows.split_inclusive('\n').filter(|it| it.ends_with("\tb\n")).collect();
        assert_same(rows_in(format!("by{number}/kind=b")), of_kind, verb);
    }
}
