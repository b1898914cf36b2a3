//! CSV that is cut where rows are guessed to start.

use plimsoll_common::{
    ErrorKind,
    csv::Dialect,
    input::{Cleaning, RecordForm},
};
use rand::{SeedableRng, rngs::SmallRng};

use super::{Job, soup};

fn guessing(text: impl AsRef<[u8]>) -> Job {
    let mut job = Job::new(RecordForm::Csv(Dialect::new(b',')), Cleaning::Windows).with("in", text);
    (job.cutting.guesses_cuts, job.spec.tuning.split_bytes) = (true, Some(270_000));
    assert!(job.plan().unwrap().1.has_guesses());
    job
}

#[test]
fn guesses_are_right_among_values_of_many_lines() {
    let mut random = SmallRng::seed_from_u64(1);
    let mut text = Vec::new();
    while text.len() < 3 << 20 {
        let value = soup(&mut random, &[b"words", b",", b"\n", b"\r\n", b"\"\""], 400);
        text.extend([&b"1,\""[..], &value, b"\",2\n"].concat());
    }
    let mut job = guessing(text);
    let guessed = job.records().unwrap();
    job.cutting.guesses_cuts = false;
    assert!(guessed == job.records().unwrap());
}

#[test]
fn the_task_before_a_wrong_guess_fails() {
    let job = guessing(format!("1,\"{}\"\n", "like,a row\n".repeat(50_000)));
    let error = job.records().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Input);
    assert!(error.to_string().contains("cut inside a row"), "{error}");
}
