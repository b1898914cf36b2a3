//! `--part-size`, `--output-by`, `--suffix`, `run -o -` and `--with-filename`.

use std::collections::BTreeMap;

use bstr::ByteSlice;
use nix::sys::signal::Signal;

use crate::support::{Sandbox, assert_same, files_under, nodes, seeded, table, wait_until};

/// What each folder of an output holds, with its parts joined.
fn folders(sandbox: &Sandbox, output: &str) -> BTreeMap<String, Vec<u8>> {
    let mut folders = BTreeMap::new();
    for name in sandbox.names(output).into_iter().filter(|name| name != "_SUCCESS") {
        let folder = format!("{output}/{name}");
        let files = sandbox.names(&folder).into_iter();
        folders.insert(
            name,
            files.flat_map(|file| sandbox.read(format!("{folder}/{file}"))).collect(),
        );
    }
    folders
}

/// The same from lines, by their first field.
fn grouped(lines: &[u8]) -> BTreeMap<String, Vec<u8>> {
    let mut folders = BTreeMap::<_, Vec<u8>>::new();
    for line in lines.lines_with_terminator() {
        let value = line.split_str("\t").next().unwrap();
        folders.entry(format!("1={}", value.as_bstr())).or_default().extend(line);
    }
    folders
}

fn numbered_rows(rows: usize, values: usize) -> String {
    (0..rows)
        .map(|row| format!("v{}\t{row}\tsome more text to fill it\n", row * 7 % values))
        .collect()
}

#[test]
fn parts_have_the_size_and_are_numbered_in_order() {
    let sandbox = Sandbox::new();
    sandbox.write("in", table(&mut seeded(1), 60_000, 5000));
    for job in ["sort in", "count in", "run -i in", "run -i in --reducer cat --total-order"] {
        let stream = if job.starts_with("run") { format!("{job} -o -") } else { job.into() };
        let whole = sandbox.plimsoll(&stream).succeeds().stdout;
        let flags = "--part-size 40K --suffix .tsv --cores 2 --overwrite";
        sandbox.plimsoll(&format!("{job} -o out {flags}")).succeeds();
        assert_same(sandbox.joined("out"), &whole, job);
        let parts = sandbox.parts("out");
        let names: Vec<_> = (0..parts.len()).map(|part| format!("part-{part:05}.tsv")).collect();
        assert_eq!(sandbox.names("out")[1..], names);
        assert!(parts.iter().all(|part| part.len() < 41 << 10 && part.ends_with(b"\n")), "{job}");
        assert!(parts.len() <= whole.len() / (40 << 10) + 4, "{job}");
    }
}

#[test]
fn each_part_of_a_table_has_its_header_and_whole_rows() {
    let sandbox = Sandbox::new();
    let rows: String = (0..30_000).map(|row| format!("\"a,{}\",\"x\n{row}\"\n", row % 3)).collect();
    sandbox.write("in", format!("kind,note\n{rows}"));
    let whole = sandbox.plimsoll("sort --csv --header in").succeeds().stdout;
    for job in ["sort in", "run -i in"] {
        let job = format!("{job} --csv --header -o out --overwrite --part-size 30K --suffix .csv");
        sandbox.plimsoll(&job).succeeds();
        assert!(sandbox.parts("out").iter().all(|part| part.starts_with(b"kind,note\n\"a,")));
        sandbox.plimsoll(&format!("{job} --output-by kind --compress zstd")).succeeds();
        assert_eq!(sandbox.names("out"), ["_SUCCESS", "kind=a,0", "kind=a,1", "kind=a,2"]);
        assert_eq!(sandbox.names("out/kind=a,1")[0], "part-00000.csv.zst");
        assert_same(sandbox.plimsoll("sort --csv --header out").succeeds().stdout, &whole, &job);
    }
}

#[test]
fn records_of_other_forms_are_never_cut() {
    let sandbox = Sandbox::new();
    let long = "ACGT\n".repeat(150_000);
    let records: String = (0..2000).map(|number| format!(">{number}\nAC\nGT\n")).collect();
    sandbox.write("in", format!("{records}>long\n{long}{records}"));
    sandbox.plimsoll("run -i in -o out --record-start '>' --part-size 5K").succeeds();
    assert!(sandbox.parts("out").iter().all(|part| part.starts_with(b">")));
    assert_same(sandbox.joined("out"), sandbox.read("in"), "the parts");
}

#[test]
fn no_value_leaves_the_folder_or_shares_one() {
    let sandbox = Sandbox::new();
    sandbox.write("in", b"..\t1\n../x\t2\n\t3\nNULL\t4\n%2F\t5\n/\t6\n\xff\0\t7\n\xc3\xa9 b\t8\n");
    sandbox.plimsoll("run -i in -o out --output-by 1").succeeds();
    let found = folders(&sandbox, "out");
    let values: Vec<_> = found.keys().map(|name| &name[2..]).collect();
    let empty = "__HIVE_DEFAULT_PARTITION__";
    assert_eq!(values, ["%252F", "%2F", "%4EULL", "%FF%00", "..", "..%2Fx", empty, "é b"]);
    assert_eq!(found["1=..%2Fx"], b"../x\t2\n");

    sandbox.write("in", format!("{}\t1\n", "y".repeat(253)));
    sandbox.plimsoll("run -i in -o out --output-by 1 --overwrite").succeeds();
    sandbox.write("in", format!("{}\t1\n", "y".repeat(254)));
    sandbox.plimsoll("run -i in -o no --output-by 1").fails(1, &["limit is 255"]);
    assert_eq!(sandbox.names(""), ["in", "out"]);
}

#[test]
fn many_values_need_little_memory_and_few_descriptors() {
    let sandbox = Sandbox::new();
    sandbox.write("in", numbered_rows(200_000, 10_000));
    let job = "plimsoll run -i in -o out --output-by 1 --map-tasks 1 --memory 32M";
    sandbox.shell(&format!("ulimit -n 128; {job}")).succeeds();
    assert!(folders(&sandbox, "out") == grouped(&sandbox.read("in")));
    assert_eq!(sandbox.scratch_files().len(), 0);
}

#[test]
fn task_nodes_write_the_same_folders() {
    let sandbox = Sandbox::new();
    sandbox.write("in", numbered_rows(120_000, 9));
    let servers = ["--cores 1 --memory 40M", "--cores 2"].map(|size| sandbox.serve(size));
    let job = "sort -t '\\t' -k2,2nr in";
    let whole = sandbox.plimsoll(job).succeeds().stdout;
    let flags = format!("--output-by 1 --part-size 2M --nodes {}", nodes(&servers));
    sandbox.plimsoll(&format!("{job} -o out {flags}")).succeeds();
    assert!(folders(&sandbox, "out") == grouped(&whole));
}

#[test]
fn overwrite_spares_a_folder_that_holds_other_files() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a\t1\n");
    sandbox.plimsoll("run -i in -o out --output-by 1").succeeds();
    sandbox.write("in", "b\t1\n");
    sandbox.plimsoll("run -i in -o out --output-by 1").fails(2, &["already exists"]);
    sandbox.write("out/1=a/notes", "mine");
    sandbox.plimsoll("run -i in -o out --output-by 1 --overwrite").fails(2, &["1=a/notes"]);
    assert_eq!(sandbox.read("out/1=a/notes"), b"mine");
}

#[test]
fn a_resumed_job_keeps_whole_files_and_remakes_a_damaged_one() {
    let sandbox = Sandbox::new();
    sandbox.write("in", numbered_rows(4000, 3));
    let mapper = "echo >> runs; if [ $(wc -l < runs) = 4 ]; then touch held; sleep 600; fi; cat";
    let flags = "--output-by 1 --part-size 4K --map-tasks 5 --cores 1";
    let job = || {
        sandbox.plimsoll(&format!("run -i in -o out {flags} --resume")).args(["--mapper", mapper])
    };
    let running = job().spawn();
    wait_until("three maps are done", || sandbox.path("held").exists());
    running.signal(Signal::SIGTERM);
    running.wait();
    let staged = files_under(&sandbox.path(".out.plimsoll"));
    let part = staged.iter().find(|path| path.to_string_lossy().contains("part-00001")).unwrap();
    std::fs::write(part, "damaged\n").unwrap();
    job().succeeds();
    assert!(folders(&sandbox, "out") == grouped(&sandbox.read("in")));
    assert_eq!(sandbox.read("runs").len(), 4 + 3);
}

#[test]
fn mistakes_are_named_before_anything_runs() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a\tb\n1\t2\n");
    for (job, phrase) in [
        ("sort in --part-size 1M", "name it with -o"),
        ("run -i in -o - --suffix .txt", "name it with -o"),
        ("sort in -o out --suffix /x", "a suffix is"),
        ("sort in -o out --suffix .gz --compress zstd", "contradicts"),
        ("sort in -o out --output-by a", "--header"),
        ("sort in -o out --output-by c --header", "--output-by"),
        ("run -i in -o out --with-filename", "needs a program"),
        ("run -i in -o - --reducer cat -k1,1 --partition-key 2,2", "--partition-key"),
    ] {
        sandbox.plimsoll(job).fails(2, &[phrase]);
    }
    assert_eq!(sandbox.names(""), ["in"]);
}

#[test]
fn run_writes_one_stream_in_key_order() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "b a\nc a\n");
    let job = "run -i in -o - --mapper @words --reducer 'uniq -d'";
    assert_eq!(sandbox.plimsoll(job).succeeds().stdout, b"a\n");
    let job = "run -i - -o - --mapper 'tr a-z A-Z'";
    assert_eq!(sandbox.plimsoll(job).stdin("b\na\n").succeeds().stdout, b"B\nA\n");
    assert_eq!(sandbox.names(""), ["in"]);
}

#[test]
fn one_mapper_learns_the_file_of_each_record() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a", "name\n1\n\n2");
    sandbox.write("in/b c", "name\n3\n");
    let job = "run -i in -o - --map-tasks 1 --with-filename --mapper 'cat; echo end'";
    let lines = "in/a\tname\nin/a\t1\nin/a\t\nin/a\t2\nin/b c\tname\nin/b c\t3\nend\n";
    assert_eq!(sandbox.plimsoll(job).succeeds().text(), lines);
    let lines = "filename\tname\nin/a\t1\nin/a\t\nin/a\t2\nin/b c\t3\nend\n";
    assert_eq!(sandbox.plimsoll(&format!("{job} --header-to-mappers")).succeeds().text(), lines);
    sandbox.write("in/d\te", "4\n");
    sandbox.plimsoll(job).fails(1, &["holds a tab"]);
}

#[test]
fn json_records_go_to_the_folder_of_their_value() {
    let sandbox = Sandbox::new();
    let values = [r#""e\u006e""#, r#""en""#, "null", "1.50"];
    sandbox.write("in", values.map(|value| format!("{{\"a\":{{\"b\":{value}}}}}\n")).concat());
    for job in ["sort in", "run -i in", "run -i in --mapper cat"] {
        sandbox.plimsoll(&format!("{job} -o out --jsonl --output-by a.b --overwrite")).succeeds();
        let found = folders(&sandbox, "out");
        let sizes: Vec<_> =
            found.iter().map(|(name, text)| (&name[..], text.lines().count())).collect();
        assert_eq!(sizes, [("a.b=1.5", 1), ("a.b=__HIVE_DEFAULT_PARTITION__", 1), ("a.b=en", 2)]);
    }
    sandbox.plimsoll("run -i in -o no --jsonl --output-by a.c").fails(1, &["no record", "a.c"]);
}

#[test]
fn totals_are_shaped_by_the_names_of_their_columns() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "kind\tfee\na\t1\nb\t2\nb\t3\nc\t1\n");
    let job = "count in --header -k kind --sum fee --top 2 -o out --overwrite --output-by kind";
    for (format, rows) in [
        ("tsv", "b\t5\n"),
        ("csv", "kind,sum_fee\nb,5\n"),
        ("jsonl", "{\"kind\":\"b\",\"sum_fee\":5}\n"),
    ] {
        sandbox.plimsoll(&format!("{job} --output-format {format}")).succeeds();
        assert_eq!(sandbox.names("out"), ["_SUCCESS", "kind=a", "kind=b"]);
        assert_eq!(sandbox.read("out/kind=b/part-00000"), rows.as_bytes());
    }
}

#[test]
fn verbs_of_several_steps_are_shaped_too() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "id,kind\n1,a\n2,b\n1,a\n");
    sandbox.write("other", "id,size\n2,9\n");
    for (job, folder, rows) in [
        ("dedup in --output-by kind", "kind=a", "id,kind\n1,a\n"),
        ("shuf in --output-by kind", "kind=b", "id,kind\n2,b\n"),
        ("join in other --output-by size", "size=9", "id,kind,size\n2,b,9\n"),
    ] {
        let flags = "--csv --header -o out --overwrite --part-size 1M";
        sandbox.plimsoll(&format!("{job} {flags}")).succeeds();
        assert_eq!(sandbox.read(format!("out/{folder}/part-00000")), rows.as_bytes(), "{job}");
    }
}
