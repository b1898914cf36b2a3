//! Local output is all or nothing.

use std::{
    fs::{self, Permissions},
    io::Write,
    os::unix::fs::{PermissionsExt, symlink},
};

use plimsoll_common::{
    Result,
    checksum::{Checksum, Checksummer},
    ids::AttemptId,
};

use crate::{FileOutput, FolderOutput, testing::Scratch};

const PART: &str = "part-00000";

fn begin(scratch: &Scratch, overwrite: bool, resume: bool) -> Result<FolderOutput> {
    FolderOutput::begin(&scratch.storage, &"out/".into(), overwrite, resume)
}

fn commit(output: FolderOutput, parts: &[(AttemptId, String)]) -> Result<()> {
    output.seal(parts)?;
    output.publish(parts)
}

fn checksum(text: &str) -> Checksum {
    let mut checksummer = Checksummer::default();
    checksummer.update(text.as_bytes());
    checksummer.checksum()
}

fn refusal<T>(result: Result<T>) -> String {
    result.err().expect("a refusal").to_string()
}

fn write(
    scratch: &Scratch,
    output: &FolderOutput,
    attempt: u64,
    text: &str,
) -> (AttemptId, String) {
    let attempt = AttemptId(attempt);
    let mut part = scratch.storage.create_part(&output.staging(), attempt, PART).unwrap();
    part.write_all(text.as_bytes()).unwrap();
    part.finish().unwrap();
    (attempt, PART.into())
}

#[test]
fn only_accepted_parts_appear_and_late_attempts_add_nothing() {
    let scratch = Scratch::with(&[]);
    let output = begin(&scratch, false, false).unwrap();
    let staging = output.staging();
    let mut frozen = scratch.storage.create_part(&staging, AttemptId(1), PART).unwrap();
    let accepted = write(&scratch, &output, 2, "right");
    write(&scratch, &output, 3, "spare");
    assert!(scratch.storage.sees(&staging) && !scratch.path("out").exists());
    commit(output, &[accepted]).unwrap();
    assert_eq!(scratch.names(""), ["out"]);

    let _next = begin(&scratch, true, true).unwrap();
    frozen.write_all(b"wrong").unwrap();
    frozen.finish().unwrap();
    assert!(!scratch.storage.sees(&staging));
    assert!(scratch.storage.create_part(&staging, AttemptId(4), PART).is_err());
    assert_eq!(scratch.names("out"), ["_SUCCESS", PART]);
    assert_eq!(scratch.read("out/part-00000"), "right");
}

#[test]
fn a_second_run_is_refused_and_a_failed_one_leaves_nothing() {
    let scratch = Scratch::with(&[]);
    let output = begin(&scratch, false, false).unwrap();
    let (attempt, name) = write(&scratch, &output, 1, "x");
    assert!(refusal(begin(&scratch, false, false)).contains("another job"));
    assert!(output.has_part(attempt, &name, checksum("x")));
    assert!(commit(output, &[(attempt, name), (AttemptId(9), "part-00001".into())]).is_err());
    assert!(scratch.names("").is_empty());
}

#[test]
fn kept_parts_survive_only_a_run_that_resumes() {
    let scratch = Scratch::with(&[]);
    let output = begin(&scratch, false, true).unwrap();
    let parts = [write(&scratch, &output, 1, "x")];
    output.sync(&parts).unwrap();
    assert!(!output.resumed());
    output.keep();
    for resume in [true, false] {
        let output = begin(&scratch, false, resume).unwrap();
        assert_eq!(
            (output.resumed(), output.has_part(parts[0].0, PART, checksum("x"))),
            (resume, resume)
        );
        output.keep();
    }
}

#[test]
fn the_parts_of_an_unfinished_commit_are_kept_if_their_bytes_are_right() {
    let scratch = Scratch::with(&[]);
    let output = begin(&scratch, false, false).unwrap();
    let parts = [write(&scratch, &output, 1, "whole")];
    output.seal(&parts).unwrap();
    output.keep();

    let output = begin(&scratch, false, true).unwrap();
    for other in ["whol", "whale", "wholes"] {
        assert!(!output.has_part(AttemptId(1), PART, checksum(other)));
    }
    assert!(output.has_part(AttemptId(1), PART, checksum("whole")));
    commit(output, &parts).unwrap();
    assert_eq!(scratch.read("out/part-00000"), "whole");
}

#[test]
fn overwrite_replaces_only_a_jobs_output_and_only_on_success() {
    let scratch = Scratch::with(&["out/part-00001.gz"]);
    assert!(refusal(begin(&scratch, true, false)).contains("no _SUCCESS"));
    scratch.write("out/_SUCCESS", "");
    assert!(refusal(begin(&scratch, false, false)).contains("already exists"));

    let output = begin(&scratch, true, false).unwrap();
    scratch.write("out/notes.txt", "");
    assert!(refusal(commit(output, &[])).contains("it holds notes.txt"));
    assert_eq!(scratch.names("out"), ["_SUCCESS", "notes.txt", "part-00001.gz"]);

    fs::remove_file(scratch.path("out/notes.txt")).unwrap();
    let output = begin(&scratch, true, false).unwrap();
    let part = write(&scratch, &output, 1, "new");
    commit(output, &[part]).unwrap();
    assert_eq!(scratch.names("out"), ["_SUCCESS", PART]);
    assert_eq!(scratch.names(""), ["out"]);
}

#[test]
fn a_replacement_that_was_killed_half_way_is_undone() {
    let scratch = Scratch::with(&[".out.plimsoll/replaced/_SUCCESS", ".out.plimsoll/ready/x"]);
    assert!(refusal(begin(&scratch, false, false)).contains("already exists"));
    assert_eq!(scratch.names(""), ["out"]);
    assert_eq!(scratch.names("out"), ["_SUCCESS"]);
}

#[test]
fn names_and_links_cannot_lead_out_of_the_staging() {
    let scratch = Scratch::with(&["other/keep/x"]);
    let output = begin(&scratch, false, false).unwrap();
    for name in ["../x", "a/b", "", "..", "_SUCCESS"] {
        assert!(scratch.storage.create_part(&output.staging(), AttemptId(1), name).is_err());
    }
    drop(output);
    symlink("other", scratch.path(".out.plimsoll")).unwrap();
    assert!(refusal(begin(&scratch, false, false)).contains("in the way"));
    assert_eq!(scratch.names("other"), ["keep"]);
}

fn begin_file(scratch: &Scratch, name: &str, resume: bool) -> Result<FileOutput> {
    FileOutput::begin(&scratch.storage, &name.into(), &Default::default(), resume)
}

#[test]
fn a_file_is_replaced_through_its_link_and_keeps_its_mode() {
    let scratch = Scratch::with(&["data"]);
    fs::set_permissions(scratch.path("data"), Permissions::from_mode(0o640)).unwrap();
    symlink("data", scratch.path("link")).unwrap();
    drop(begin_file(&scratch, "link", false).unwrap());
    let output = begin_file(&scratch, "link", false).unwrap();
    output.file().write_all(b"new").unwrap();
    assert!(refusal(begin_file(&scratch, "data", false)).contains("another job"));
    assert_eq!(scratch.read("data"), "data");
    output.seal().and_then(|_| output.publish()).unwrap();
    drop(output);
    assert_eq!(scratch.read("data"), "new");
    assert!(scratch.path("link").is_symlink());
    assert_eq!(fs::metadata(scratch.path("data")).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(scratch.names(""), ["data", "link"]);
}

#[test]
fn a_kept_file_survives_only_a_run_that_resumes() {
    let scratch = Scratch::with(&[]);
    let name = "n".repeat(255);
    for (resume, expected) in [(true, "half"), (false, "")] {
        let output = begin_file(&scratch, &name, false).unwrap();
        output.file().write_all(b"half").unwrap();
        output.keep();
        let output = begin_file(&scratch, &name, resume).unwrap();
        assert_eq!(output.resumed(), resume);
        output.seal().and_then(|_| output.publish()).unwrap();
        drop(output);
        assert_eq!(scratch.read(&name), expected);
    }
}

#[test]
fn a_device_is_written_directly_and_a_folder_is_refused() {
    let scratch = Scratch::with(&["d/x"]);
    assert!(!begin_file(&scratch, "/dev/null", false).unwrap().is_staged());
    assert!(refusal(begin_file(&scratch, "d", false)).starts_with("d: Is a directory"));
    assert!(refusal(begin_file(&scratch, "no/x", false)).starts_with("no/x: No such file"));
}
