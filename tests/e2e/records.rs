//! Each record form through `run`, `sort` and `count`, and the examples that use them.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use crate::support::{Sandbox, assert_same, nodes, prose, seeded, sorted_lines};

/// One split, many splits, and a pipe.
const WAYS: [&str; 3] =
    ["plimsoll {} in", "plimsoll {} --split-size 5 in", "cat in | plimsoll {} --split-size 7"];

#[track_caller]
pub fn gives(input: &str, arguments: &str, expected: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("in", input);
    for way in WAYS {
        let command = way.replace("{}", arguments);
        assert_eq!(sandbox.shell(&command).succeeds().text(), expected, "{command}");
    }
}

/// The job fails with the same message however its input is cut.
#[track_caller]
pub fn refuses(input: &str, arguments: &str, status: i32, phrases: &[&str]) {
    let sandbox = Sandbox::new();
    sandbox.write("in", input);
    for way in WAYS {
        sandbox.shell(&way.replace("{}", arguments)).fails(status, phrases);
    }
}

#[test]
fn sort_writes_each_form_back_in_its_framing() {
    gives("p<<|>r<|>q<|", "sort --record-delimiter '<|>'", "p<<|>q<|<|>r<|>");
    gives("c==a===b====d", "sort --record-delimiter ==", "===b==a==c==d==");
    gives(
        "<?>\n<r>b</r> <r>a\n</r>\n",
        "sort --record-open '<r>' --record-close '</r>'",
        "<r>a\n</r><r>b</r>",
    );
    gives("b\n1\r\na\n2", "sort --lines-per-record 2", "a\n2\nb\n1\n");
    gives("b,1,a,2,", "sort --fields-per-record 2 -t,", "a,2,b,1,");
    gives("z\n\0a\r\n", "sort --record-length 3", "a\r\nz\n\0");
    gives("zz;a;;mm", "sort --record-length 2 --record-delimiter ';'", "a;;mm;zz;");
    gives("#b\n#a\nz\n#y\n", "sort --header-prefix '#'", "#b\n#a\n#y\nz\n");
    gives("name\n", "sort --header", "name\n");
}

#[test]
fn a_record_may_be_known_by_its_start() {
    let entries = "\n%% k\nx %% y\n\n%% c\r\n%\r\n%% e\nlast";
    gives(entries, "sort --record-start '%%'", "%% c\n%\n%% e\nlast\n%% k\nx %% y\n\n");
    gives(">a\nTT\n>b\nG\n>c\nTT\n", r"count --record-start '>' -t '\n' -k2,2", "G\t1\nTT\t2\n");
    refuses(">b\rG\r>a\rT\r", "sort --record-start '>'", 2, &["CR alone"]);
    let commented = ";made today\n>b\n>a\n";
    refuses(commented, "sort --record-start '>'", 2, &["line 1", "does not start", "--skip-lines"]);
    gives(commented, "sort --record-start '>' --skip-lines 1", ">a\n>b\n");
    gives(commented, "sort --record-start '>' --header-prefix ';'", ";made today\n>a\n>b\n");
    let sum = r"count --record-start '>' -t '\n' -k1,1 --sum 2";
    refuses(">a\n1\n>b\n2\n>c\nx\n", sum, 1, &["line 5", "not a number"]);
}

#[test]
fn a_short_last_record_shifts_no_other() {
    gives("z\n1\n2\na\n3\n4\n\r\n \n", "sort --lines-per-record 3", "a\n3\n4\nz\n1\n2\n");
    gives("b,1,a,2,\n", "sort --fields-per-record 2 -t,", "a,2,b,1,");
    let cut_short = "z\n1\n2\na\n3\n";
    refuses(cut_short, "sort --lines-per-record 3", 2, &["line 4", "2 of 3 lines"]);
    gives(cut_short, r"count --lines-per-record 3 -t '\n' -k1,1", "a\t1\nz\t1\n");

    let sandbox = Sandbox::new();
    sandbox.write("in", cut_short);
    let job = "run --lines-per-record 3 --mapper 'paste - - -' -i in";
    sandbox.plimsoll(&format!("{job} in -o two")).fails(1, &["in, line 4", "partial"]);
    sandbox.plimsoll(&format!("{job} -o one")).succeeds();
    assert_same(sandbox.joined("one"), "z\t1\t2\na\t3\t\n", "nothing follows it");
}

#[test]
fn count_takes_each_form() {
    gives("a\0b\0a", r"count --record-delimiter '\0'", "a\t2\nb\t1\n");
    gives("[a] b [c][a]", "count --record-open [ --record-close ]", "a\t2\nc\t1\n");
    gives("1\nx\n2\ny\n3\nx\n", r"count --lines-per-record 2 -t '\n' -k2,2", "x\t2\ny\t1\n");
    gives("abcdab", "count --record-length 2", "ab\t2\ncd\t1\n");
    gives("a b\nb", "count --whole-files --words", "a\t1\nb\t2\n");
    gives("word\nb\nb\n", "count --header", "b\t2\n");
}

#[test]
fn only_plain_sort_changes_no_byte() {
    let saved = "\u{feff}b\r\na\r\nb";
    gives(saved, "sort", "a\r\nb\n\u{feff}b\r\n");
    gives(saved, "count", "a\t1\nb\t2\n");
    gives(saved, "sort --lines-per-record 1", "a\nb\nb\n");
    gives(saved, r"count --record-delimiter '\n'", "a\r\t1\nb\t1\n\u{feff}b\r\t1\n");
}

#[test]
fn csv_keys_go_by_name_or_number_however_the_file_was_saved() {
    let clean = "port,fee\n\"b,\nx\",10\na,9.5\n\"a\",1\n";
    let excel = format!("\u{feff}sep=,\r\n{}\r\n,\r\n ", clean.replace('\n', "\r\n"));
    for (text, bom) in [(clean, ""), (&excel, "\u{feff}")] {
        let sorted = format!("{bom}port,fee\n\"a\",1\na,9.5\n\"b,\nx\",10\n");
        gives(text, "sort --csv --header -k fee:n", &sorted);
        gives(text, "count --csv --header -k1,1 --sum Fee", "a\t10.5\n\"b,\\nx\"\t10\n");
    }
    gives("\"a,b\",c\na,\"b,c\"\n", "count --csv", "a,\"b,c\"\t1\n\"a,b\",c\t1\n");
    gives("k;v\n\"a;\";2\n", "count --csv -t';' --header -k k --sum v", "a;\t2\n");
}

#[test]
fn ambiguous_input_names_its_cause() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "k,v\nx,1\n\n\"y\n\",two\n");
    sandbox.write("b.csv", "k,w\n");
    sandbox.write("open.csv", "k,v\n\"x,1\n");
    sandbox.write("bars.csv", "k|v\nx|1\n");
    sandbox.write("wide.csv", b"\xff\xfek\0,\0v\0\n\0");
    for (arguments, status, phrases) in [
        ("a.csv --sum v", 1, &["a.csv, line 4", "two"][..]),
        ("a.csv b.csv", 1, &["b.csv", "header differs from that of a.csv"]),
        ("open.csv", 1, &["open.csv, line 2", "unclosed quote"]),
        ("wide.csv", 1, &["wide.csv", "UTF-16"]),
        ("bars.csv", 2, &["bars.csv", "-t '|'"]),
        ("a.csv --sum price", 2, &["no column is named \"price\""]),
        ("a.csv --sum 3", 2, &["no column 3"]),
        ("a.csv --max-record-size 5", 1, &["a.csv", "byte 9", "--max-record-size"]),
    ] {
        sandbox.plimsoll(&format!("count --csv --header -k1,1 {arguments}")).fails(status, phrases);
    }
    sandbox
        .shell("cat a.csv | plimsoll count --csv --header -k k --sum v --split-size 4")
        .fails(1, &["standard input, line 4"]);
    sandbox.plimsoll("count --record-length 3 b.csv").fails(1, &["b.csv", "partial"]);
}

#[test]
fn contradictory_flags_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a\n");
    for (arguments, phrase) in [
        ("count --csv --lines-per-record 2", "--csv"),
        ("count --record-delimiter ''", "empty"),
        ("count --record-open '<'", "--record-close"),
        ("count --csv -t ab", "one byte"),
        ("count --csv -k name", "--header"),
        ("count --header-to-mappers", "--mapper"),
        ("count --index in --index-fields 2", "two different fields"),
        ("count --index in --index-fields 1,2 --unpack Ny", "'y'"),
        ("count --index-output", "-o"),
        ("sort -z --csv", "-z"),
        ("sort -z --skip-lines 1", "made of lines"),
        ("sort --max-record-size 1025M", "1G"),
        (r"sort --record-start 'a\n'", "one line"),
        ("sort --csv --csv-separator ';' -t,", "differ"),
        ("run -o out --missing NA -i", "map-only"),
    ] {
        sandbox.plimsoll(&format!("{arguments} in")).fails(2, &[phrase]);
    }
}

#[test]
fn each_mapper_gets_whole_records_and_the_header_on_request() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "k,v\r\n\"a\nb\",1\r\nc,2");
    let job = "run -i in --csv --header --split-size 1 --mapper 'tr \"\\n\" \"|\"'";
    sandbox.plimsoll(&format!("{job} -o without")).succeeds();
    assert_same(sandbox.joined("without"), "\"a|b\",1|\nc,2|\n", "no header");
    sandbox.plimsoll(&format!("{job} -o with --header-to-mappers")).succeeds();
    assert_same(sandbox.joined("with"), "k,v|\"a|b\",1|\nk,v|c,2|\n", "a header each");
}

#[test]
fn a_whole_file_goes_to_one_program_unchanged() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a b", "x\r\n".repeat(400_000));
    sandbox.write("in/empty", "");
    sandbox.write("in/z", "\u{feff}z");
    let mapper = r#"--mapper 'echo "$PLIMSOLL_INPUT_FILE" $(wc -c)'"#;
    sandbox
        .plimsoll(&format!("run -i in -o out --whole-files --max-record-size 1K {mapper}"))
        .succeeds();
    assert_same(sandbox.joined("out"), "in/a b 1200000\nin/empty 0\nin/z 4\n", "sizes");
}

#[test]
fn compressed_output_reads_back_here_and_in_gzip() {
    let sandbox = Sandbox::new();
    sandbox.write("in", prose(&mut seeded(1), 20_000, 5000));
    let sorted = sandbox.gnu_sort("in");
    for codec in ["gzip", "bgzf", "zstd"] {
        let job = format!("sort --split-size 100K --compress {codec}");
        sandbox.plimsoll(&format!("{job} in -o {codec}")).succeeds();
        assert_same(
            sandbox.shell(&format!("cat {codec} | plimsoll sort")).succeeds().stdout,
            &sorted,
            codec,
        );
        sandbox
            .plimsoll(&format!("run -i {codec} -o {codec}.out --compress {codec} --map-tasks 3"))
            .succeeds();
        assert_same(
            sandbox.plimsoll(&format!("sort {codec}.out")).succeeds().stdout,
            &sorted,
            codec,
        );
    }
    assert_same(sandbox.shell("gzip -dc <gzip").succeeds().stdout, &sorted, "gzip");
    assert_same(sandbox.shell("gzip -dc bgzf.out/part-*.gz").succeeds().stdout, &sorted, "BGZF");
    let header = "printf 'h\\nb\\na\\n' | plimsoll sort --header --compress gzip | gzip -dc";
    assert_eq!(sandbox.shell(header).succeeds().text(), "h\na\nb\n");
}

#[test]
fn a_truncated_file_fails_the_job_or_is_left_out_and_listed() {
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir in; echo kept | gzip >in/a.gz; seq 100000 | gzip >whole; head -c 90000 whole >in/b.gz").succeeds();
    sandbox.plimsoll("run -i in -o out").fails(1, &["in/b.gz", "truncated"]);
    assert!(!sandbox.path("out").exists());
    sandbox.shell("cat in/b.gz | plimsoll count").fails(1, &["standard input", "truncated"]);
    let outcome = sandbox.plimsoll("count in --skip-bad-files").succeeds().says(&["in/b.gz"]);
    assert_eq!(outcome.text(), "kept\t1\n");
}

#[test]
fn inputs_of_every_kind_stay_in_order_and_apart() {
    let sandbox = Sandbox::new();
    sandbox.write("in/1 one", "a");
    sandbox.write("in/2", "");
    sandbox.write(OsStr::from_bytes(b"in/3/\xff"), "b");
    let job =
        "mkfifo fifo; printf c >fifo & plimsoll run -i in fifo <(printf d | gzip) 'in/1*' -o out";
    sandbox.shell(job).succeeds();
    assert_same(sandbox.joined("out"), "a\nb\nc\nd\na\n", "map-only");
}

#[test]
fn an_index_entry_is_the_key_and_written_pairs_read_back() {
    let sandbox = Sandbox::new();
    sandbox.write("data", "x\\\ny\n..z\n");
    sandbox.write("index", "q\t7\t9\np\t0\t5\n");
    let indexed = "--index index --index-fields 2,3 data";
    let text = |arguments: &str| sandbox.plimsoll(arguments).succeeds().text();
    assert_eq!(text(&format!("sort {indexed}")), "p\t0\t5\tx\\\\\\ny\\n\nq\t7\t9\tz\\n\n");
    assert_eq!(text(&format!("count --lines-per-record 1 {indexed}")), "p\t0\t5\t2\nq\t7\t9\t1\n");

    let lines = "a\tone\\ntwo\nb\t\nc\t\\\\\tx\n";
    sandbox.write("lines", lines);
    text("run -i lines -o out --reducer @identity --partitions 2 --index-output");
    text(
        "run -i 'out/*.data' --index 'out/*.index' --index-fields 2,3 --mapper 'cut -f1,4-' -o back",
    );
    assert_same(sorted_lines(sandbox.joined("back")), lines, "parts");
    text("sort lines -o sorted --index-output");
    assert_same(sandbox.read("sorted"), "one\ntwo\n\n\\\tx\n", "data");
    assert_same(sandbox.read("sorted.index"), "a\t0\t7\nb\t8\t8\nc\t9\t12\n", "index");

    sandbox.write("index", "q\t7\t9\np\t0\t10\n");
    sandbox.plimsoll(&format!("count {indexed}")).fails(1, &["index: line 2", "outside data"]);
}

#[test]
fn task_servers_give_what_one_process_gives_even_without_the_files() {
    let sandbox = Sandbox::new();
    let text = prose(&mut seeded(2), 3000, 200);
    let rows: String = text
        .lines()
        .map(|line| format!("\"{}\",{}\r\n", line.replace(' ', "\n"), line.len()))
        .collect();
    sandbox.write("text", &text);
    sandbox.write("rows", format!("words,length\r\n{rows}"));
    sandbox.shell("gzip -k rows; plimsoll count text -o data --index-output").succeeds();
    let servers = [sandbox.serve("--cores 1"), sandbox.serve("--cores 1")];
    for job in [
        "sort --lines-per-record 3 text",
        "sort --record-delimiter aa text",
        "count --record-length 1 text",
        "count --whole-files --words text rows",
        "sort --csv --header -k length:n rows rows.gz",
        "count --csv --header -k words --sum length <(cat rows.gz)",
        "sort --index data.index --index-fields 2,3 data",
        "sort --index /dev/fd/7 --index-fields 2,3 /dev/fd/8 7<data.index 8<data",
        "run -i text --index-output --map-tasks 5 --overwrite -o out && cat out/part-*",
    ] {
        let run = |extra: &str| {
            sandbox
                .shell(&format!("{extra} plimsoll {}", job.replacen(' ', " --split-size 20K ", 1)))
                .succeeds()
                .stdout
        };
        let local = run("");
        assert!(!local.is_empty());
        assert_same(run(&format!("PLIMSOLL_NODES={}", nodes(&servers))), local, job);
    }
}

/// What an example writes, whole and in small splits, with its lines in order.
#[track_caller]
fn example(name: &str, arguments: &str) -> String {
    let sandbox = Sandbox::new();
    let folder = format!("{}/examples/{name}/.", env!("CARGO_MANIFEST_DIR"));
    sandbox.command("cp").args(["-R", &folder, "."]).succeeds();
    sandbox.plimsoll(&format!("run job.yaml -o out {arguments}")).succeeds();
    sandbox.plimsoll(&format!("run job.yaml -o cut --split-size 20 {arguments}")).succeeds();
    assert_same(sandbox.joined("cut"), sandbox.joined("out"), name);
    String::from_utf8(sandbox.joined("out")).unwrap()
}

#[test]
fn the_sessions_example() {
    let visits = "192.0.2.7\t01/Mar/2026:08:30:00\t72\t/ /weather\n\
                  192.0.2.7\t28/Feb/2026:23:55:40\t555\t/ /tides /berths\n\
                  198.51.100.23\t28/Feb/2026:23:59:02\t148\t/ /login\n\
                  203.0.113.9\t01/Mar/2026:00:10:00\t0\t/robots.txt\n";
    assert_same(sorted_lines(example("sessions", "--partitions 3")), visits, "visits");
}

#[test]
fn the_join_example() {
    let rows =
        "Kittiwake\tLeith\t220\nKittiwake\tBilbao\t240\nPetrel\tBergen\t410\nPetrel\tGdynia\t385\n";
    assert_eq!(example("join", "--partitions 1"), rows);
}

#[test]
fn the_fastq_example() {
    let reads = "@r2\nCCGTTAA\n+\n@IIFFFD\n@r1\nGATTACA\n+\nIIIIHHG\n@r4\nTTGACCA\n+\n+IIIIII\n";
    assert_eq!(example("fastq", "--partitions 1"), reads);
}

#[test]
fn the_csv_example() {
    assert_eq!(
        example("csv", "--partitions 1"),
        "Bergen\t200.75\nLeith\t200.30\nPortland, Maine\t405.25\n"
    );
}

#[test]
fn the_indexed_example() {
    assert_eq!(example("indexed", "--partitions 1"), "north\t301\nsouth\t110\n");
}
