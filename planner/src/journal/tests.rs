//! The journal's bytes.

use std::time::Duration;

use plimsoll_common::{
    checksum::Checksum,
    ids::{AttemptId, JobId, RunId, StepId, TaskId},
    keyed::KeySets,
    summary::{Counters, PartFile, PartSummary},
    task::{KeyRange, RunInfo, Sample, ShuffleOutput},
};

use super::*;
use crate::{
    graph::{Role, ShuffleRole},
    identity::{Identity, Subject},
    shape::{Cut, Shape},
};

/// Two frames that hold every kind of record between them.
fn frames() -> [Vec<u8>; 2] {
    let (step, checksum) = (StepId(0), Checksum { bytes: 1, hash: 2 });
    let shape = Shape {
        capacity: 3,
        partitions: Some(4),
        cut: Cut::ByRange,
        emap: true,
        merge_limit: 5,
        split_limit: 6,
        slice_bytes: 7,
        chunk_bytes: 8,
        has_chunks: false,
        keeps_runs: true,
        guesses_cuts: false,
        decodes_in_tasks: false,
        key_sets: Some(KeySets { count: 2, bytes: 29 }),
    };
    let identity = Box::new(Identity {
        maps: vec![(Subject::Input("in".into()), 9)],
        reducers: vec![(Subject::Script("r.py".into()), 10)],
        output: 11,
    });
    let range = KeyRange { start: vec![12], end: Some(vec![13]) };
    let shuffle = ShuffleRole { round: 1, range, output: ShuffleOutput::Parts(0..2) };
    let tasks = vec![(Role::Map { number: 0 }, 14), (Role::Shuffle(Box::new(shuffle)), 15)];
    let files = vec![PartFile { name: "part-00000".into(), checksum }];
    let id = RunId { attempt: AttemptId(16), number: 17 };
    let result = SavedResult {
        attempt: AttemptId(16),
        digest: 18,
        elapsed: Duration::from_secs(19),
        counters: Counters { input_bytes: 20, output_bytes: 21, ..Counters::default() },
        parts: vec![PartSummary { records: 22, files, ..PartSummary::default() }],
        runs: Some(vec![RunInfo { id, records: 23, plain_hash: Some(24), ..RunInfo::default() }]),
        is_staged: true,
    };
    let first = [
        Record::Job(JobId(25)),
        Record::Step { step, name: "only".into(), identity, shape },
        Record::Stage { step, inputs: vec![], tasks },
        Record::Samples { step, samples: vec![Sample { key: vec![26], weight: 27 }] },
    ];
    let second = [
        Record::InputEnded(step),
        Record::Task { step, task: TaskId(1), result: Some(Box::new(result)) },
        Record::Streamed { step, streamed: Streamed { parts: 28, checksum, is_placed: true } },
    ];
    [encode(&first, true), encode(&second, false)]
}

#[test]
fn a_new_encoding_needs_a_new_version() {
    assert_eq!((FORMAT_VERSION, xxh3_64(&frames().concat())), (3, 9_038_626_353_656_892_474));
}

#[test]
fn a_torn_or_flipped_frame_counts_for_nothing() {
    let [first, second] = frames();
    let whole = [&first[..], &second].concat();
    let before = decode(&first).unwrap();
    assert_eq!(
        (before.steps[0].results.len(), decode(&whole).unwrap().steps[0].results.len()),
        (0, 1)
    );
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 1 << (at % 8);
        for bytes in [&whole[..at], &flipped] {
            assert_eq!(decode(bytes).ok(), (at >= first.len()).then(|| before.clone()));
        }
    }
}

#[test]
fn a_journal_of_the_first_format_is_known_for_what_it_is() {
    let body = postcard::to_stdvec(&(JobId(7), "the rest of a snapshot")).unwrap();
    let bytes = [MAGIC, &1_u32.to_le_bytes(), &xxh3_64(&body).to_le_bytes(), &body].concat();
    assert_eq!(decode(&bytes), Err(Unreadable::OtherFormat(1)));
    assert_eq!(job_of_first_format(&bytes), Some(JobId(7)));
}
