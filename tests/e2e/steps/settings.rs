//! Settings beside `steps`, in a step, and on the command line.

use super::with_job;

#[test]
fn a_step_adds_to_the_shared_settings_and_flags_win() {
    let sandbox = with_job(
        "env: {A: shared, B: shared, C: shared}
file: common
overwrite: true
memory: 200M
steps:
  first:
    input: in
    mapper: echo $A $B $C $(cat common own)
    env: {B: own, C: own}
    file: own
  sorted: {verb: sort, from: first}
  copied: {from: sorted}
  last:
    from: copied
    mapper: cat; echo $A $B $C $(cat common)
    output: out",
    );
    sandbox.write("common", "1");
    sandbox.write("own", "2");
    let outcome = sandbox.plimsoll("run job.yaml").succeeds().says(&["of 200 MiB"]);
    assert!(!outcome.stderr.contains("no effect"), "{}", outcome.stderr);
    assert_eq!(sandbox.joined("out"), b"shared own own 12\nshared shared shared 1\n");

    sandbox.plimsoll("run job.yaml --env C=flag --memory 100M").succeeds().says(&["of 100 MiB"]);
    assert_eq!(sandbox.joined("out"), b"shared own flag 12\nshared shared flag 1\n");
}

#[test]
fn what_has_no_effect_is_named_with_its_step() {
    let sandbox = with_job(
        "unique: true
steps:
  idle: {input: in}
  copy: {input: in, attempts: 2, output: out}",
    );
    sandbox.plimsoll("run job.yaml").succeeds().says(&[
        "line 1: unique: has no effect",
        "line 3: step idle: it has no output, and no step reads it",
        "step copy: --attempts has no effect",
    ]);
}
