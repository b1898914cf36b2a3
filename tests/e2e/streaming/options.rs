//! The options and settings that no recorded job covers, and jobs too large to record.

use std::collections::{BTreeMap, BTreeSet};

use bstr::ByteSlice;

use crate::support::{Invocation, Sandbox, assert_same, seeded, sorted_lines, table};

fn with_input(input: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in", input);
    sandbox
}

fn streaming(sandbox: &Sandbox, options: &str) -> Invocation {
    sandbox.plimsoll(&format!("streaming -input in -output out {options}"))
}

#[test]
fn what_plimsoll_lacks_is_refused_by_name_before_anything_runs() {
    let sandbox = with_input("a\n");
    for (options, cause) in [
        ("-reducer com.example.Total", "com.example.Total"),
        ("-combiner com.example.Total", "com.example.Total"),
        ("-partitioner com.example.KeyFieldBasedPartitioner", "com.example"),
        (
            "-inputformat org.apache.hadoop.mapred.SequenceFileInputFormat",
            "SequenceFileInputFormat",
        ),
        ("-outputformat com.example.ByKey", "com.example.ByKey"),
        ("-inputreader StreamXmlRecordReader,begin=a", "StreamXmlRecordReader"),
        ("-D mapred.output.key.comparator.class=a.Order", "a.Order"),
        ("-D mapred.output.compress=true -D mapred.output.compression.codec=a.Lzo", "a.Lzo"),
        ("-io typedbytes", "typedbytes"),
        ("-D stream.map.output=rawbytes", "rawbytes"),
        ("-numreducetasks 2", "did you mean -numReduceTasks?"),
        ("-D mapred.reduce.tasks=two", "mapred.reduce.tasks=two"),
        ("-D stream.map.output.field.separator=", "is empty"),
        ("-D novalue", "name=value"),
        ("-fs hdfs://cluster", "write it as a URL"),
        ("-files absent.py", "absent.py"),
        ("-archives in", ".zip"),
        ("-conf in", "-conf in"),
        ("-reducer uniq -c", "-c"),
    ] {
        streaming(&sandbox, &format!("-mapper 'touch ran' {options}")).fails(2, &[cause]);
        assert_eq!(sandbox.names(""), ["in"], "{options}");
    }
}

#[test]
fn settings_come_from_a_file_and_yield_to_the_command_line() {
    let sandbox = with_input("");
    let property =
        |name, value| format!("<property><name>{name}</name><value>{value}</value></property>");
    let properties = [
        property("a", "${b} &amp; c"),
        property("b", "lost"),
        property("mapred.reduce.tasks", " 3 "),
    ];
    let xml = format!(
        "\u{feff}<?xml version=\"1.0\"?>\r\n<configuration>{}</configuration>",
        properties.concat()
    );
    sandbox.write("job.xml", xml);
    streaming(&sandbox, "-mapper 'printenv a' -D b=won -conf job.xml").succeeds();
    assert_eq!(sandbox.parts("out").len(), 3);
    assert_same(sandbox.joined("out"), "won & c\t\n", "-conf");
}

#[test]
fn archives_are_unpacked_under_their_names() {
    let sandbox = with_input("a\n");
    sandbox.script("lib/bin/tag", "#!/bin/sh\ncat lib.zip/lib/word\n");
    sandbox.write("lib/word", "unpacked\n");
    sandbox
        .shell("tar czf lib.tgz lib && python3 -m zipfile -c lib.zip lib && rm -r lib")
        .succeeds();
    streaming(&sandbox, "-archives lib.tgz#tools,lib.zip -mapper tools/lib/bin/tag").succeeds();
    assert_same(sandbox.joined("out"), "unpacked\t\n", "-archives");
    assert!(!sandbox.scratch_files().iter().any(|path| path.ends_with("word")));
}

#[test]
fn null_output_and_lazy_output_write_no_needless_parts() {
    let sandbox = with_input("a\n");
    streaming(&sandbox, "-mapper cat -reducer 'tee seen' -outputformat NullOutputFormat")
        .succeeds();
    assert_eq!(sandbox.names("out"), ["_SUCCESS"]);
    assert_same(sandbox.read("seen"), "a\t\n", "the reducer's input");

    let sandbox = Sandbox::new();
    sandbox.write("in/a", "");
    sandbox.write("in/b", "b\n");
    streaming(&sandbox, "-mapper cat -reducer NONE -lazyOutput -D mapred.output.compress=true")
        .succeeds();
    assert_eq!(sandbox.names("out"), ["_SUCCESS", "part-00001.deflate"]);
}

#[test]
fn splits_follow_the_formula_and_never_span_files_or_cut_gzip() {
    let sandbox = with_input("123456789\n".repeat(100));
    streaming(&sandbox, "-mapper 'wc -l' -reducer NONE -D mapred.map.tasks=4").succeeds();
    assert_eq!(sandbox.joined("out").as_bstr(), "26\t\n25\t\n25\t\n24\t\n");

    let sandbox = Sandbox::new();
    sandbox.write("in/a", "a\n");
    sandbox.write("in/b", "b\n");
    sandbox.shell("seq 300000 | gzip > in/c.gz").succeeds();
    let mapper = "sh -c 'echo $mapred_task_partition ${map_input_file#file:$PWD/} $(wc -l)'";
    streaming(&sandbox, "-mapper").args([mapper]).succeeds();
    assert_eq!(sandbox.joined("out").as_bstr(), "0 in/a 1\t\n1 in/b 1\t\n2 in/c.gz 300000\t\n");
}

#[test]
fn a_mapper_is_told_one_uri_however_its_file_was_named() {
    let sandbox = with_input("a\n");
    let path = sandbox.path("in").canonicalize().unwrap().display().to_string();
    let others = ["./in".into(), format!("file:{path}"), format!("file://{path}")];
    streaming(&sandbox, "-mapper 'printenv map_input_file' -input").args(others).succeeds();
    assert_same(sandbox.joined("out"), format!("file:{path}\t\n").repeat(4), "the URIs");
}

#[test]
fn attempts_and_the_timeout_apply() {
    let fail = r#""sh -c 'echo >> tries; exit 3'""#;
    for (stage, tries) in
        [(format!("-mapper {fail}"), 2), (format!("-mapper cat -reducer {fail}"), 5)]
    {
        let sandbox = with_input("a\n");
        let limits = "-D mapred.map.max.attempts=2 -D mapreduce.reduce.maxattempts=5";
        streaming(&sandbox, &format!("{stage} {limits}")).fails(1, &["exit status 3"]);
        assert_eq!(sandbox.read("tries").len(), tries);
    }
    let options =
        "-mapper 'sleep 600' -D mapreduce.task.timeout=200 -D mapreduce.map.maxattempts=1";
    streaming(&with_input("a\n"), options).fails(1, &["sleep 600"]);
}

#[test]
fn a_node_runs_no_more_maps_at_once_than_the_job_allows() {
    let sandbox = with_input("a\n".repeat(6));
    sandbox.write("map.sh", "set -e; mkdir busy; sleep 0.05; rmdir busy; cat");
    let options = "-inputformat NLineInputFormat -mapper 'sh map.sh' -D mapreduce.map.maxattempts=1 \
                   -D mapred.tasktracker.map.tasks.maximum=1";
    streaming(&sandbox, options).env("PLIMSOLL_CORES", "4").succeeds();
    assert_eq!(sandbox.joined("out").lines().count(), 6);
}

/// A sandbox whose sort buffers are so small that each task writes several runs.
fn spilling(input: &str) -> Sandbox {
    let sandbox = with_input(input);
    sandbox.write(sandbox.home().join(".config/plimsoll/config.yaml"), "mr_sort_size: 1M\n");
    sandbox
}

#[test]
fn aggregates_span_many_runs() {
    let (mut input, mut groups) = (String::new(), BTreeMap::<_, (i64, BTreeSet<_>)>::new());
    let rows = table(&mut seeded(1), 60_000, 300);
    for row in rows.lines() {
        let [word, number, _] = row.split('\t').collect::<Vec<_>>()[..] else { unreachable!() };
        input += &format!("LongValueSum:s{word}\t{number}\nUniqValueCount:u{word}\t{number}\n");
        let (sum, seen) = groups.entry(word).or_default();
        *sum += number.parse::<i64>().unwrap();
        seen.insert(number);
    }
    let lines =
        groups.iter().map(|(w, (sum, seen))| format!("s{w}\t{sum}\nu{w}\t{}\n", seen.len()));
    let sandbox = spilling(&input);
    streaming(&sandbox, "-mapper cat -reducer aggregate -numReduceTasks 3").succeeds();
    assert_same(
        sorted_lines(sandbox.joined("out")),
        sorted_lines(lines.collect::<String>()),
        "sums",
    );
}

#[test]
fn a_secondary_sort_with_a_combiner_spans_many_runs() {
    let sandbox = spilling(&table(&mut seeded(2), 100_000, 300));
    let options = "-mapper cat -combiner cat -reducer cat -numReduceTasks 300 \
        -partitioner KeyFieldBasedPartitioner -D num.key.fields.for.partition=1 \
        -D stream.num.map.output.key.fields=2 \
        -D mapred.output.key.comparator.class=KeyFieldBasedComparator \
        -D 'mapred.text.key.comparator.options=-k1,1 -k2,2nr'";
    streaming(&sandbox, options).succeeds();
    let mut expected = vec![Vec::<u8>::new(); 300];
    for line in sandbox.gnu_sort("-s -k1,1 -k2,2nr in").lines_with_terminator() {
        let word = line.iter().take_while(|&&byte| byte != b'\t');
        let hash = word.fold(0i32, |hash, &byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        expected[(hash & i32::MAX) as usize % 300].extend(line);
    }
    assert!(sandbox.parts("out") == expected);
}
