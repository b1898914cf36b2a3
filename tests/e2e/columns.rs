//! A table's columns mean the same to keys, joins, `--output-by` and the next step.

use crate::{records::gives, support::Sandbox};

#[test]
fn a_step_takes_no_row_for_a_header() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "k,v\na,1\nb,2\n");
    let run = |source: &str, reader: &str| {
        let steps = format!(
            "  a: {{input: in{source}}}\n  b: {{verb: count, from: a, key: '1,1', output: w{reader}}}\n"
        );
        sandbox.write("job.yaml", format!("csv: true\nheader: true\nsteps:\n{steps}"));
        sandbox.plimsoll("run job.yaml")
    };
    run("", "").fails(2, &["a writes no header", "header: false"]);
    run(", verb: count", "").fails(2, &["a writes no header", "output-format: csv"]);
    run(", mapper: cat", "").fails(2, &["a program writes", "header: false"]);
    for (source, reader) in [
        ("", ", header: false"),
        (", verb: sort", ""),
        (", verb: dedup", ""),
        (", verb: count, key: k, output-format: csv", ""),
        (", mapper: cat", ", header: false"),
        (", mapper: cat, header-to-mappers: true", ", header: true"),
    ] {
        run(source, reader).succeeds();
        assert_eq!(sandbox.read("w"), b"a\t1\nb\t1\n", "{source}");
    }
}

#[test]
fn totals_in_tsv_are_regrouped_only_by_plain_fields() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a\tx\na\tx\nb\ty\n");
    let job = "count in -o out --overwrite --output-by count";
    for keys in ["", "-k1,2", "-k2"] {
        sandbox.plimsoll(&format!("{job} {keys}")).fails(2, &["add --output-format"]);
    }
    for flags in ["-k1,1 -k2,2", "--output-format csv"] {
        sandbox.plimsoll(&format!("{job} {flags}")).succeeds();
        assert_eq!(sandbox.names("out"), ["_SUCCESS", "count=1", "count=2"]);
    }
    sandbox.write("in", "{\"k\":null}\n{\"k\":\"a\\tb\"}\n");
    let job = "count in --jsonl -k k -o json --output-by k";
    sandbox.plimsoll(job).fails(2, &["add --output-format"]);
    sandbox.plimsoll(&format!("{job} --output-format jsonl")).succeeds();
    assert_eq!(sandbox.names("json"), ["_SUCCESS", "k=__HIVE_DEFAULT_PARTITION__", "k=a%09b"]);
}

#[test]
fn a_whole_row_compares_by_its_columns() {
    let rows = "id,v\n7,1\n7,1,\n8,\n8\n7,1,2\n";
    gives(rows, "dedup --csv --header", "id,v\n7,1\n8,\n7,1,2\n");
    gives(rows, "count --csv --header", "7,1\t2\n7,1,2\t1\n8,\t2\n");
    let rows = &rows.replace(',', "\t");
    gives(rows, "dedup --header", "id\tv\n7\t1\n8\t\n7\t1\t2\n");
    gives(rows, "count --header", "7\t1\t2\n7\t1\t2\t1\n8\t\t2\n");
    gives(rows, "sort -u --header", "id\tv\n7\t1\n7\t1\t2\n8\t\n");
    let rows = "a\tb\tc\n1\tNA\tx\n1\t\tx\n";
    gives(rows, "dedup --header --missing NA", "a\tb\tc\n1\tNA\tx\n");
    gives(rows, "count --header --missing NA", "1\t\tx\t2\n");
}

#[test]
fn rows_that_are_regrouped_must_fit_the_header() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "n,fee,lang\na,1,200.50,en\nb,3,de\n");
    sandbox.write("good", "n,fee,lang\nb,3,de\n");
    for (verb, status) in [("dedup", 1), ("shuf", 1), ("sort", 2), ("run -i", 1)] {
        for form in ["--csv", "-t ,"] {
            let flags = format!("{form} --header -o out --overwrite --output-by lang");
            sandbox.plimsoll(&format!("{verb} in {flags}")).fails(status, &["line 2", "3 columns"]);
            sandbox.plimsoll(&format!("{verb} good {flags}")).succeeds();
            assert_eq!(sandbox.names("out"), ["_SUCCESS", "lang=de"]);
        }
    }
}

#[test]
fn an_empty_json_string_is_no_distinct_value() {
    let rows = "{\"k\":\"a\",\"v\":\"\"}\n{\"k\":\"a\",\"v\":\"x\"}\n";
    gives(rows, "count --jsonl -k k --distinct v", "a\t1\n");
}

#[test]
fn a_named_last_column_names_its_folder_in_full() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "PID CMD\n 1 foo bar\n22 foo baz\n");
    sandbox.plimsoll("dedup --header -k CMD in -o out --output-by CMD").succeeds();
    assert_eq!(sandbox.names("out"), ["CMD=foo bar", "CMD=foo baz", "_SUCCESS"]);
}

#[test]
fn a_quoted_table_is_not_joined_with_a_plain_one() {
    let sandbox = Sandbox::new();
    sandbox.write("quoted", "\"id\"\t\"m\"\n1\tp\n");
    sandbox.write("plain", "id\tn\n1\tx\n");
    sandbox.plimsoll("join --header quoted plain").fails(1, &["the left input quotes"]);
    sandbox.plimsoll("join --header plain quoted").fails(1, &["the right input quotes"]);
    let joined = sandbox.plimsoll("join --csv --header plain quoted").succeeds().text();
    assert_eq!(joined, "id\tn\t\"m\"\n1\tx\tp\n");
}

#[test]
fn empty_lines_do_not_set_the_width_of_a_join() {
    let sandbox = Sandbox::new();
    sandbox.write("left/1", "\n");
    sandbox.write("left/2", "\n1\ta\n");
    sandbox.write("right", "1\tx\n3\ty\n");
    for flags in ["", "--split-size 1"] {
        let joined = sandbox.plimsoll(&format!("join --how right left right {flags}")).succeeds();
        assert_eq!(joined.text(), "1\ta\tx\n3\t\ty\n");
    }
}
