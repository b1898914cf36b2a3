//! A mistake in a job file names its step and its line, and nothing runs.

use super::with_job;

const FIRST_LINES: &str = "steps:\n  a:\n    input: in\n    output: first\n  b:\n";

#[test]
fn a_mistake_in_a_step_names_the_step_and_the_line() {
    for (lines, expected) in [
        ("from: a|maper: cat", "line 7: step b: maper: unknown key; did you mean mapper?"),
        ("form: a", "line 6: step b: form: unknown key; did you mean from?"),
        ("from: a|partitions: few", "line 7: step b: partitions: invalid value 'few'"),
        ("verb: grep", "line 6: step b: verb: \"grep\" is unknown; a step takes one of run, sort"),
        ("from: a|unique: true", "line 7: step b: unique: it is a setting of sort"),
        ("from: a|memory: 1G", "line 7: step b: memory: it is about the whole job"),
        ("verb: sort|from: a|check: quiet", "line 8: step b: check: it is for the command sort"),
        ("verb: sort|from: a|parallel: 2", "line 8: step b: parallel: it is for the command sort"),
        ("verb: count|from: a|words: true|sum: 2", "line 5: step b: the argument '--words'"),
        ("from: a|key: 2", "line 5: step b: --key needs a reducer"),
        ("mapper: cat", "line 5: step b: it reads nothing"),
        ("verb: sort", "line 5: step b: it reads nothing"),
        ("from:", "line 6: step b: from: it names no step"),
        ("mapper: cat|from: [a, c]", "line 7: step b: from: no step is named \"c\""),
        ("from: [a, b]", "line 6: step b: from: the steps form a cycle: b reads b"),
        ("inputs: [first]", "line 6: step b: inputs: its input first overlaps the output of a"),
        ("from: a|output: first/x", "line 7: step b: output: its output first/x overlaps"),
        ("verb: sort|from: a|output: x.xz", "line 8: step b: output: -o x.xz: Plimsoll does not"),
        ("verb: sort|from: a|output: '-'", "line 8: step b: output: a step cannot write to"),
        ("from: a|index_output: true", "line 7: step b: index_output: the step has no output"),
        ("input: in|inputs: in", "line 7: step b: inputs: is set already"),
        ("cat", "line 5: step b: expected indented lines"),
    ] {
        let lines: Vec<_> = lines.split('|').map(|line| format!("    {line}\n")).collect();
        let sandbox = with_job(&(FIRST_LINES.to_owned() + &lines.concat()));
        sandbox.plimsoll("run job.yaml").fails(2, &[&format!("job.yaml, {expected}")]);
        assert_eq!(sandbox.names(""), ["in", "job.yaml"]);
    }
}

#[test]
fn a_mistake_beside_the_steps_names_its_line() {
    for (text, expected) in [
        ("steps:", "line 1: steps: expected a line `NAME:` for each step"),
        ("steps: [a, b]", "line 1: steps: expected a line `NAME:` for each step"),
        ("step:\n  a: {input: in}", "line 1: step: unknown key; did you mean steps?"),
        ("steps:\n  a: {input: in}", "line 2: step a: no step has an output"),
        ("steps:\n  a b: {input: in}", "line 2: step a b: a name is made of"),
        ("steps:\n  '': {input: in}", "line 2: a step needs a name"),
        ("steps:\n  a: {input: in}\n  a: {input: in}", "line 3: a: repeats line 2"),
        ("steps:\n  a: {input: in}\noutput: out", "line 3: output: it cannot apply to all steps"),
        ("steps:\n  a: {input: in}\nmemry: 1G", "line 3: memry: unknown key; did you mean memory?"),
        ("steps:\n  a: {input: in}\nenv: A", "line 3: env: invalid value 'A'"),
    ] {
        with_job(text).plimsoll("run job.yaml").fails(2, &[&format!("job.yaml, {expected}")]);
    }
}

#[test]
fn the_command_line_names_no_input_or_output_of_a_step() {
    let sandbox = with_job("steps:\n  a: {input: missing, output: out}");
    sandbox.plimsoll("run job.yaml -o other").fails(2, &["--output cannot apply to all steps"]);
    sandbox.plimsoll("run -i in job.yaml -o other").fails(2, &["job.yaml is a job file"]);
    sandbox.plimsoll("run job.yaml").fails(1, &["step a: ", "missing"]);
}
