//! Tables, under `--csv` or `--header`: each is read as its header says, or refused by line.

use crate::{
    records::{gives, refuses},
    support::{Sandbox, assert_same, nodes},
};

const TOTAL: &str = "count --csv --header -k town --sum rent";

#[test]
fn the_header_shows_how_a_csv_was_saved() {
    for text in [
        "town,rent\nSt Ives,1\n\"Ayr\",2\nSt Ives,4\n",
        "town;rent\nSt Ives;1\n\"Ayr\";2\nSt Ives;4\n",
        "town\trent\nSt Ives\t1\nAyr\t2\nSt Ives\t4\n",
        "sep=|\ntown|rent\nSt Ives|1\nAyr|2\nSt Ives|4\n",
        "\"a,\nb\";town;rent\r1;St Ives;1\r\"\r\";Ayr;2\r;;\r;St Ives;4",
        "note, town, rent\n\"a, b\", St Ives, 1\n,  \"Ayr\", 2\n, St Ives,4\n",
    ] {
        gives(text, TOTAL, "Ayr\t2\nSt Ives\t5\n");
    }
    gives("b,1\ra,2\r", "sort --csv", "a,2\nb,1\n");
    refuses("town;rent\tx\n", TOTAL, 2, &["semicolons and tabs"]);
    refuses("town,rent\ra,1\rb,x\r", TOTAL, 1, &["line 3", "not a number"]);
    refuses("town,rent\ra,1\r\nb,2\r\n", TOTAL, 1, &["CRLF", "CR alone"]);
}

#[test]
fn sort_and_count_cut_tabs_alike() {
    for text in [
        "town\trent\nSt Ives\t10\nAyr\t9\n",
        "town\trent\rSt Ives\t10\rAyr\t9\r",
        "\ntown\trent\nSt Ives\t10\n\t\n\n \nAyr\t9\n\n",
    ] {
        gives(text, "sort --header -k2,2n", "town\trent\nAyr\t9\nSt Ives\t10\n");
        gives(text, "count --header -k town", "Ayr\t1\nSt Ives\t1\n");
    }
    let quoted = "\"town\"\t\"rent\"\n\"a\tb\"\t\"3\"\n";
    gives(quoted, "count --header -k town --sum rent", "\"a\\tb\"\t3\n");
    gives(
        "home town\nSt Ives\nSt Abbs\n",
        "count --header -k 'home town'",
        "St Abbs\t1\nSt Ives\t1\n",
    );
    refuses("a\tb\n\n1\t2\t3\n", "sort --header -k b", 2, &["line 3", "header's 2 columns"]);
    refuses("a\tb\tc\n1\t\"x\ny\"\t3\n", "count --header -k c", 1, &["line 2", "--csv"]);
    refuses("id,full name\n1,A B\n", "sort --header -k2,2", 2, &["--csv"]);
}

#[test]
fn blanks_may_line_the_columns_up() {
    let table = "  PID USER CMD\n  100 bo   sleep 9\n    7   al sleep 10\n   20 bo   vi\n";
    gives(table, "count --header -k user", "al\t1\nbo\t2\n");
    gives(table, "count --header -k cmd", "sleep 10\t1\nsleep 9\t1\nvi\t1\n");
    let by_id = "  PID USER CMD\n    7   al sleep 10\n   20 bo   vi\n  100 bo   sleep 9\n";
    gives(table, "sort --header -n", by_id);
    gives(table, "sort --header -k user -k1n", by_id);
}

#[test]
fn a_row_that_does_not_fit_is_refused_with_its_line() {
    let top = format!("town,rent\n{}", "\"a\nb\",1\n".repeat(12));
    for (rows, phrase) in [
        ("Ayr,1,200\n", "header's 2 columns"),
        ("\"Ayr,1\nOban,2\n\"Troon\",3\n", "quote"),
        ("\"Ayr,1\nOban,2\n", "unclosed quote"),
        ("town,rent\n", "header comes again"),
        ("\u{feff}\"town\",\"rent\"\r\n", "header comes again"),
    ] {
        for job in [TOTAL, "sort --csv --header -k rent", "sort -c --csv --header -k rent"] {
            let status = if job.starts_with("sort") { 2 } else { 1 };
            refuses(&format!("{top}{rows}"), job, status, &["line 26", phrase]);
        }
    }
    refuses("town,\"rent\na,1\n\"b\",2\n", TOTAL, 1, &["the header", "quote"]);
    let totalled = "firm,town,rent\nTotal,Ayr,1\nb,Ayr,2\nTOTAL,,3\n";
    refuses(totalled, TOTAL, 1, &["line 4", "row of totals"]);
    gives(totalled, "count --csv --header -k firm --sum rent", "TOTAL\t3\nTotal\t1\nb\t2\n");
    refuses("a,b,\n1,2,3,\n", "count --csv --header -k b", 1, &["line 2", "more than"]);
    gives(
        "town,rent\n\"Old\" Ayr,1\n5\" Oban,2\ntown,3\n",
        TOTAL,
        "5\" Oban\t2\nOld Ayr\t1\ntown\t3\n",
    );
}

#[test]
fn numbers_order_as_they_are_summed() {
    let rows = "k,v\na,+5\nb,3e-12\nc,\nd,-1E2\ne, 4.5\nf,1e1\n";
    for order in ["v:n", "v:g", "2n"] {
        let sorted = "k,v\nc,\nd,-1E2\nb,3e-12\ne, 4.5\na,+5\nf,1e1\n";
        gives(rows, &format!("sort --csv --header -k {order}"), sorted);
        for cell in ["$30", "12 kg", "inf", "0x10", "\"1,200.50\""] {
            let job = format!("count --csv --header -k {order}");
            refuses(&format!("{rows}g,{cell}\n"), &job, 1, &["line 8", "not a number"]);
        }
    }
    gives("v\n2G\n3KiB\n", "sort --header -h", "v\n3KiB\n2G\n");
    refuses("v\n2G\n1,5G\n", "sort --header -h", 2, &["line 3", "not a number"]);
    refuses("v\n2\nx\n", "sort -c --header -n", 2, &["line 3", "not a number"]);
}

#[test]
fn an_empty_cell_adds_nothing() {
    let rows = "town,rent\na,\na,-3\na,NA\nb,\nb, \nNA,2\n,5\n";
    refuses(rows, TOTAL, 1, &["line 4", "--missing 'NA'"]);
    gives(rows, &format!("{TOTAL} --missing NA --missing -"), "\t7\na\t-3\nb\t0\n");
    let sandbox = Sandbox::new();
    sandbox.write("in", rows);
    let job = "run -i in -o out --csv --header --missing NA --reducer @max --partitions 1";
    sandbox.plimsoll(job).succeeds();
    assert_same(sandbox.joined("out"), "\t5\na\t-3\nb\t\n", "maxima");
}

#[test]
fn a_decimal_comma_is_read_on_request() {
    let rows = "town;rent\na;1.200,50\na;-0,25\nb;1\u{a0}000\n";
    for cell in ["1.200,50", "-0,25"] {
        refuses(&format!("town;rent\na;{cell}\n"), TOTAL, 1, &["line 2", "add --decimal-comma"]);
    }
    let total = format!("{TOTAL} --decimal-comma");
    gives(rows, &total, "a\t1200.25\nb\t1000\n");
    let sorted = "town;rent\na;-0,25\nb;1\u{a0}000\na;1.200,50\n";
    gives(rows, "sort --csv --header -k rent:n --decimal-comma", sorted);
    for cell in ["1.5", "0.125", "1234.567", "1,200.50"] {
        refuses(&format!("town;rent\na;{cell}\n"), &total, 1, &["line 2", cell]);
    }
}

#[test]
fn a_title_is_pointed_out_and_can_be_skipped() {
    let titled = "Rents, \"2020\n\ntown;rent\nb;1\na;x\n";
    gives(titled, "sort --csv --header --skip-lines 1 -k town", "town;rent\na;x\nb;1\n");
    refuses(titled, &format!("{TOTAL} --skip-lines 2"), 1, &["line 5"]);
    for key in ["town", "2,2"] {
        let job = format!("count --csv --header -k {key}");
        refuses("Rents,,\nid,town,rent\n", &job, 2, &["--skip-lines"]);
    }
    gives("z\ny\nb\na\n", "sort --skip-lines 2", "a\nb\n");
    gives("%x\n#y\n%z\nb\na\n", "sort --header-prefix '#' --header-prefix %", "%x\n#y\n%z\na\nb\n");
}

#[test]
fn distinct_keys_print_distinctly() {
    let rows = "\"x\ny\",1\nx\\ny,1\n\"\"\"x\\ny\"\"\",1\n\"p,q\",r\np,\"q,r\"\n";
    let lines = [r#""""x\\ny""",1"#, r#"p,"q,r""#, r#""p,q",r"#, r#""x\ny",1"#, r"x\ny,1"];
    gives(rows, "count --csv -k1,1 -k2,2", &lines.map(|line| format!("{line}\t1\n")).concat());
}

#[test]
fn headers_compare_by_value_and_the_first_keeps_its_bom() {
    let sandbox = Sandbox::new();
    sandbox.write("in/0", "");
    sandbox.write("in/1", "\u{feff}k;v\nz;1\n");
    sandbox.write("in/2", "\"k\";\"v\"\r\na;2\r\n");
    let sorted = sandbox.plimsoll("sort --csv --header -k k in").succeeds().text();
    assert_eq!(sorted, "\u{feff}k;v\na;2\nz;1\n");
    sandbox.write("in/3", "k,v\n");
    sandbox.plimsoll("count --csv --header in").fails(1, &["in/3", "differs"]);
}

#[test]
fn a_mappers_input_and_output_have_their_own_separators() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a|10\na|9\n");
    let job = r#"run -i in --mapper "tr '|' '\t'" --reducer @identity --partitions 1"#;
    let job = |flags: &str| sandbox.plimsoll(&format!("{job} {flags}"));
    job("-o out --csv -t '|'").fails(2, &["--csv-separator"]);
    job("-o out -t '|'").fails(1, &["the mapper's output, line 1", r"-t '\t'"]);
    job("-o out --csv --csv-separator '|' -k2,2n").succeeds();
    assert_same(sandbox.joined("out"), "a\t9\na\t10\n", "cut at tabs");
}

#[test]
fn task_servers_read_a_table_as_its_header_shows() {
    let sandbox = Sandbox::new();
    let rows = "\"St\rIves\";1,5\rAyr;NA\rAyr;1.000\r".repeat(1000);
    sandbox.write("in", format!("Rents\rtown;rent\r{rows}"));
    sandbox.shell("gzip -k in").succeeds();
    let servers = [sandbox.serve("--cores 1"), sandbox.serve("--cores 1")];
    let job =
        format!("{TOTAL} --skip-lines 1 --decimal-comma --missing NA --split-size 9K in in.gz");
    let totals = sandbox.plimsoll(&job).env("PLIMSOLL_NODES", nodes(&servers)).succeeds().text();
    assert_eq!(totals, "Ayr\t2000000\n\"St\\nIves\"\t3000.0\n");
}
