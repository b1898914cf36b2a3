//! How many splits there are, and how large.

use std::fs::File;

use plimsoll_common::step::{Command, Compression, Mapper};

use super::{Job, compressed};
use crate::splits::PackedSplit;

fn with_sparse_files(sizes: &[u64]) -> Job {
    sizes.iter().enumerate().fold(Job::lines(), |job, (number, &size)| {
        let job = job.with(&number.to_string(), "");
        File::create(job.folder.path().join(number.to_string())).unwrap().set_len(size).unwrap();
        job
    })
}

fn sizes(job: &Job) -> Vec<u64> {
    job.plan().unwrap().1.splits().map(PackedSplit::bytes).collect()
}

fn by_program(mut job: Job) -> Job {
    job.spec.mapper = Mapper::Program(Command::Shell("cat".into()));
    job
}

#[test]
fn splits_are_equal_and_a_multiple_of_the_capacity() {
    let mut job = with_sparse_files(&[300_000_000; 3]);
    job.cutting.capacity = 6;
    assert_eq!(sizes(&job), [150_000_000; 6]);
    job.cutting.capacity = 3;
    assert_eq!(sizes(&job), [150_000_000; 6]);
    job.cutting.capacity = 4;
    assert_eq!(sizes(&job), [225_000_000; 4]);
    job.spec.tuning.map_tasks = Some(9);
    assert_eq!(sizes(&job), [100_000_000; 9]);
}

#[test]
fn little_input_is_shared_out_only_for_a_program() {
    assert_eq!(sizes(&with_sparse_files(&[3 << 20])), [1 << 20; 3]);
    assert_eq!(sizes(&with_sparse_files(&[100; 100])), [10_000]);
    assert_eq!(sizes(&by_program(with_sparse_files(&[100; 100]))), [5_000; 2]);
    assert!(sizes(&with_sparse_files(&[0, 0])).is_empty());
}

#[test]
fn one_large_compressed_file_is_a_stream_but_many_go_to_tasks() {
    let text: String = (0..9000u64).map(|number| format!("{}\n", number * number * 7919)).collect();
    let file = compressed(Compression::Gzip, text.as_bytes());
    let job = |count| {
        by_program((0..count).fold(Job::lines(), |job, n| job.with(&format!("{n}.gz"), &file)))
    };
    assert!(job(1).plan().unwrap().1.has_streams());
    assert_eq!(sizes(&job(8)), [2 * file.len() as u64; 4]);
}

fn with_gzip_files(count: usize) -> Job {
    // Only their names and sizes are looked at.
    (0..count).fold(Job::lines(), |job, number| {
        let name = format!("{number}.gz");
        let job = job.with(&name, "");
        File::create(job.folder.path().join(name)).unwrap().set_len(50 << 20).unwrap();
        job
    })
}

#[test]
fn more_cores_turn_no_compressed_file_into_a_stream() {
    for capacity in [1, 4, 32, 128, 4096] {
        let has_streams = |mut job: Job| {
            job.cutting.capacity = capacity;
            job.plan().unwrap().1.has_streams()
        };
        assert!(has_streams(with_gzip_files(1)));
        assert!(!has_streams(with_gzip_files(2)));
        assert!(has_streams(by_program(with_gzip_files(3))));
        assert!(!has_streams(by_program(with_gzip_files(4))));
        assert!(!has_streams(with_gzip_files(32)));
    }
    let mut job = with_gzip_files(1);
    job.cutting.decodes_in_tasks = true;
    assert_eq!(sizes(&job), [50 << 20]);
}

#[test]
fn small_files_beside_a_large_one_are_shared_out_too() {
    let mut job = with_sparse_files(&[&[1; 1500][..], &[1 << 30]].concat());
    job.cutting.capacity = 512;
    let (_, plan) = job.plan().unwrap();
    assert_eq!(plan.splits().map(|split| split.unpack().pieces.len()).max(), Some(512));
    assert_eq!(plan.total_bytes(), Some(1500 + (1 << 30)));
}

#[test]
fn a_chunk_is_a_share_of_what_the_stream_is_known_to_hold() {
    let kib_of = |text: String| {
        let mut job = by_program(Job::lines().with("in", text));
        job.piped = true;
        let splits = job.read(|_, _| Ok(())).unwrap();
        splits.iter().map(|split| split.bytes() >> 10).collect::<Vec<_>>()
    };
    let kib = |lines: usize| kib_of("1234567\n".repeat(lines));
    assert_eq!(kib_of("one\ntwo".into()).len(), 1);
    assert_eq!(kib(2), [0]);
    assert_eq!(kib(20_000), [32, 32, 32, 32, 28]);
    assert_eq!(kib(12 << 17), [1024, 1024, 1024, 1024, 1024, 1024, 1024, 1024, 2048, 2048]);
}
