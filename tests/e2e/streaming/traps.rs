//! Where Hadoop is wrong or fails for no reason, Plimsoll gives the right result.

use super::{Case, recorded};
use crate::support::{Sandbox, assert_same, sorted_lines};

fn trap(name: &str) -> Case {
    Case::load(&recorded("traps").join(name))
}

#[test]
fn each_trap_gives_the_right_lines() {
    for (name, expected) in [
        ("cmdenv-space", "x\tgood morning\n"),
        ("combiner-resplits-key", "3\t\n"),
        ("comparator-missing-field", "a\t\na\t\nb\t\nb\t\nc\t\nd\t\n"),
        ("comparator-not-numbers", "3\td\n20\tb\n+50\tc\n1e3\ta\n"),
        ("comparator-ties-interleave", "2\t\n"),
        ("generic-option-late-fails", "a\t\n"),
        ("mapper-stops-early-large", "the same line again\t\n"),
        ("nline-gzip", "0\ta\n2\tb\n4\tc\n6\td\n"),
        ("no-mapper-command-reducer-fails", "0\tb\n2\ta\n"),
    ] {
        let case = trap(name);
        case.command().succeeds();
        assert_same(case.sandbox.joined("out"), expected, name);
    }
}

#[test]
fn an_overflow_or_a_corrupt_file_is_an_error() {
    for (name, cause) in [("aggregate-overflow", "overflows"), ("not-bzip2", "a.bz2")] {
        let case = trap(name);
        case.command().fails(1, &[cause]);
        assert!(!case.sandbox.path("out").exists());
    }
}

#[test]
fn the_field_selection_of_the_old_guide_gives_the_fields_it_asks_for() {
    for (name, has_typo) in [("fieldsel-guide-example", true), ("fieldsel-dot-separator", false)] {
        let case = trap(name);
        let stderr = case.command().succeeds().stderr;
        assert_eq!(stderr.contains("did you mean map.output.key.field.separator?"), has_typo);
        let input = String::from_utf8(case.sandbox.read("in/a.txt")).unwrap();
        let select = |line: &str| {
            let fields: Vec<_> = line.split('.').collect();
            format!("{}.{}.{}\t{line}\n", fields[6], fields[5], fields[1])
        };
        let expected: String = input.lines().map(select).collect();
        assert_eq!(case.sandbox.parts("out").len(), 12);
        assert_same(sorted_lines(case.sandbox.joined("out")), sorted_lines(expected), name);
    }
}

#[test]
fn faults_without_a_recording_are_not_copied_either() {
    let select = "org.apache.hadoop.mapred.lib.FieldSelectionMapReduce";
    let compare = "-D mapred.output.key.comparator.class=KeyFieldBasedComparator";
    for (options, input, expected) in [
        (
            format!(
                "-mapper cat {compare} -D map.output.key.field.separator=:: \
                 -D mapred.text.key.comparator.options=-k3,3n"
            ),
            "a::b::10\nccc::d::9\n",
            "ccc::d::9\t\na::b::10\t\n",
        ),
        (
            format!("-mapper cat {compare} -D mapred.text.key.comparator.options=-n"),
            "2.5e-1\n 3\n-1E1\n0.3\n2e-1\n",
            "-1E1\t\n2e-1\t\n2.5e-1\t\n0.3\t\n 3\t\n",
        ),
        (format!("-mapper cat -reducer {select}"), "b\t1\na\t2\n", "a\t2\nb\t1\n"),
        (format!("-mapper {select}"), "b\t1\na\t2\n", "a\t2\t\nb\t1\t\n"),
        (
            format!(
                "-inputformat KeyValueTextInputFormat -mapper {select} -D map.output.key.value.fields.spec=1:0"
            ),
            "k\tv\tw\n",
            "v\tk\n",
        ),
        (
            "-mapper cat -D mapred.linerecordreader.maxlength=3".into(),
            "long line\n",
            "long line\t\n",
        ),
        (
            "-mapper cat -combiner cat -D stream.num.map.output.key.fields=2".into(),
            "a\tb\tc\na\tb\na\t\na\n",
            "a\t\na\t\t\na\tb\tc\na\tb\t\n",
        ),
        (
            "-mapper cat -combiner cat -D stream.map.output.field.separator=. \
             -D mapred.textoutputformat.separator=:"
                .into(),
            "a\tb.c\n",
            "a\tb:c\n",
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("in", input);
        sandbox.plimsoll(&format!("streaming -input in -output out {options}")).succeeds();
        assert_same(sandbox.joined("out"), expected, &options);
    }
}

#[test]
fn a_combiner_runs_whatever_the_mapper_and_the_separators() {
    let pairs = "-inputformat KeyValueTextInputFormat";
    for (options, input, expected) in [
        (pairs, "k\tx\n", "k\ty\n"),
        ("-mapper cat -D stream.map.output.field.separator=.", "k.x\tx\n", "k\ty\ty\n"),
        ("-mapper cat -D stream.reduce.input.field.separator=,", "k\tx,x\n", "k\ty,y\n"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("in", input);
        let job = format!("streaming -input in -output out -combiner 'tr x y' {options}");
        sandbox.plimsoll(&job).succeeds();
        assert_same(sandbox.joined("out"), expected, options);
    }
}

#[test]
fn each_side_gets_its_own_variables() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a\n");
    sandbox.script("show", "#!/bin/sh\ngrep =; echo \"=$A $B $C $D\"\n");
    let job = "streaming -input in -output out -mapper show -reducer show -cmdenv C=given \
               -D mapred.child.env=A=old -D 'mapreduce.map.env=A=1,2,B=$OUTER:b,C=lost' \
               -D mapreduce.reduce.env.D=d";
    sandbox.plimsoll(job).env("OUTER", "o").succeeds();
    assert_same(sandbox.joined("out"), "=1,2 o:b given \t\n=old  given d\t\n", job);
}

#[test]
fn a_setting_that_would_be_dropped_and_change_the_result_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a\n");
    let comparator = "-D mapred.output.key.comparator.class=KeyFieldBasedComparator";
    for (options, cause) in [
        ("-D mapred.input.pathFilter.class=my.Filter".into(), "glob"),
        (format!("{comparator} -D mapred.text.key.comparator.options=k2,2n"), "k2,2n is none of"),
    ] {
        let job = format!("streaming -input in -output out -mapper cat {options}");
        sandbox.plimsoll(&job).fails(2, &[cause]);
    }
}

#[test]
fn what_is_surprising_is_matched_with_a_warning() {
    for (name, warning) in [
        ("empty-partition-output-dropped", "discarded"),
        ("line-endings", "lone CR"),
        ("command-output-line-endings", "lone CR"),
        ("fieldsel-typo-ignored", "did you mean map.output.key.field.separator?"),
    ] {
        Case::load(&recorded("cases").join(name)).command().succeeds().says(&[warning]);
    }
}
