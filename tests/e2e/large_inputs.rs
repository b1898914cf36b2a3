//! Large tables, compressed files on task servers, and plans of many files or tasks.

use std::{fs, os::unix::fs::symlink};

use crate::support::{Sandbox, assert_same, seeded, table};

/// Rows in the order of their first column. The value of the row `long_row` is far longer than a
/// guess looks, and holds lines like `inner`.
fn ordered_rows(long_row: usize, inner: &str) -> Vec<String> {
    let row = |number| match number {
        _ if number == long_row => {
            format!("{number:06},\"{}\"\n", inner.repeat(700_000 / inner.len()))
        }
        _ if number % 3 == 0 => format!("{number:06},\"two\nlines, and \"\"quotes\"\"\"\n"),
        _ => format!("{number:06},plain words of no importance\n"),
    };
    (0..30_000).map(row).collect()
}

fn with_header<'a>(rows: impl Iterator<Item = &'a String>) -> String {
    rows.fold(String::from("id,text\n"), |text, row| text + row)
}

const SORT_CSV: &str = "sort --csv --header -k id --split-size 300K in.csv";

#[test]
fn a_table_is_read_rightly_wherever_a_guess_lands() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve("--cores 2");
    let on_server = format!("--nodes {}", server.address);
    // No wrong guess; one that gives rows which look right; one that gives rows which are refused.
    for (long_row, inner) in [(usize::MAX, ""), (9000, "000001,inside\n"), (9000, "a,b,c,d\n")] {
        let rows = ordered_rows(long_row, inner);
        sandbox.write("in.csv", with_header(rows.iter().rev()));
        for flags in ["", "--no-emap", "--cores 1", &on_server] {
            let sorted = sandbox.plimsoll(&format!("{SORT_CSV} {flags}")).succeeds();
            assert_same(sorted.stdout, with_header(rows.iter()), flags);
            assert_eq!(sorted.stderr, "");
        }
    }
}

#[test]
fn a_bad_row_of_a_large_table_is_named_by_its_own_line() {
    let sandbox = Sandbox::new();
    let mut rows = ordered_rows(9000, "a,b,c,d\n");
    rows[25_000] = "025000,one,too many\n".into();
    sandbox.write("in.csv", with_header(rows.iter()));
    let line = with_header(rows[..25_000].iter()).lines().count() + 1;
    sandbox
        .plimsoll(SORT_CSV)
        .fails(2, &[&format!("in.csv, line {line}:"), "more than the header"]);
}

#[test]
fn a_program_is_never_fed_a_row_that_was_cut() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", with_header(ordered_rows(9000, "inside\n").iter()));
    let job =
        sandbox.plimsoll("run -i in.csv -o out --csv --header --split-size 300K --reducer cat");
    job.args(["--mapper", "head -c 7 | tee -a starts; echo >>starts; cat >/dev/null"]).succeeds();
    let starts = String::from_utf8(sandbox.read("starts")).unwrap();
    assert!(starts.contains(',') && !starts.contains(char::is_alphabetic), "{starts}");
}

#[test]
fn on_a_task_server_a_large_compressed_file_is_decoded_by_its_task() {
    let sandbox = Sandbox::new();
    sandbox.write("in", table(&mut seeded(1), 150_000, 100_000));
    sandbox.shell("gzip -1 <in >in.gz").succeeds();
    let server = sandbox.serve("--cores 2");
    let job = format!("run -i in.gz --reducer cat -o out --nodes {}", server.address);
    let plan = sandbox.plimsoll(&job.replacen("run", "plan", 1)).succeeds();
    assert!(!plan.text().contains("chunks"), "{}", plan.text());
    let sorted = sandbox.plimsoll(&format!("sort in.gz --nodes {}", server.address)).succeeds();
    assert_same(sorted.stdout, sandbox.gnu_sort("in"), "the output");
}

/// The flag that a refusal says would do.
fn advised_memory(refusal: &str) -> &str {
    &refusal[refusal.find("--memory").unwrap()..refusal.find(" would do").unwrap()]
}

#[test]
fn a_plan_of_too_many_tasks_is_refused_with_the_memory_that_would_do() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "line\n".repeat(9000));
    let job = "count in --split-size 5";
    let refusal = sandbox.plimsoll(&format!("{job} --memory 32M")).fails(1, &["map tasks (9000)"]);
    let counted = sandbox.plimsoll(&format!("{job} {}", advised_memory(&refusal.stderr)));
    assert_eq!(counted.succeeds().text(), "line\t9000\n");
}

#[test]
#[ignore = "reads a million files"]
fn a_million_files_run_under_256_mib() {
    const FILES: usize = 1_000_000;
    let sandbox = Sandbox::new();
    // Links are much quicker to make than files, and are listed alike.
    const FOLDERS: usize = 20;
    let line = sandbox.write("day/event-0000000.log", "line\n");
    for number in 1..FILES / FOLDERS {
        fs::hard_link(&line, sandbox.path(format!("day/event-{number:07}.log"))).unwrap();
    }
    fs::create_dir(sandbox.path("in")).unwrap();
    for number in 0..FOLDERS {
        symlink("../day", sandbox.path(format!("in/{number}"))).unwrap();
    }
    let peak_kib = |arguments: &str| {
        let timed = format!("env time -o peak -f %M plimsoll count {arguments}");
        let outcome = sandbox.shell(&timed).run();
        let peak = String::from_utf8(sandbox.read("peak")).unwrap();
        (outcome, peak.lines().last().unwrap().parse::<u64>().unwrap())
    };
    let (counted, peak) = peak_kib("in --memory 256M");
    assert_eq!(counted.exited(0).text(), format!("line\t{FILES}\n"));
    assert!(peak < 256 << 10, "{peak} KiB");
    // The code of an unoptimised build takes much of so small a limit.
    let (_, least_peak) = peak_kib("day/event-0000000.log");
    let (refused, peak) = peak_kib("in --memory 48M");
    refused.exited(1).says(&["1000000 input files", "would do"]);
    assert!(peak < least_peak + (48 << 10), "{peak} KiB");
}
