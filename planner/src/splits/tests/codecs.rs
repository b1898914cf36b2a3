//! Compressed inputs: whole, joined, cut short and damaged.

use plimsoll_common::{input::Decompression, step::Compression};
use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::{Budget, Feed, Job, compressed};

/// `one LF two LF`, as `xz` and `lz4` write it.
const XZ: &[u8] = b"\
    \xfd\x37\x7a\x58\x5a\x00\x00\x04\xe6\xd6\xb4\x46\x02\x00\x21\x01\x16\x00\x00\x00\x74\x2f\
    \xe5\xa3\x01\x00\x07\x6f\x6e\x65\x0a\x74\x77\x6f\x0a\x00\x51\xab\x9e\xaf\x57\x75\x70\x49\
    \x00\x01\x20\x08\xbb\x19\xd9\xbb\x1f\xb6\xf3\x7d\x01\x00\x00\x00\x00\x04\x59\x5a";
const LZ4: &[u8] = b"\
    \x04\x22\x4d\x18\x64\x40\xa7\x08\x00\x00\x80\x6f\x6e\x65\x0a\x74\x77\x6f\x0a\x00\x00\x00\
    \x00\x27\x01\xc4\x83";

fn samples() -> Vec<(&'static str, Vec<u8>)> {
    let ours = |compression| compressed(compression, b"one\ntwo\n");
    vec![
        ("in.gz", ours(Compression::Gzip)),
        ("in.bgz", ours(Compression::Bgzf)),
        ("in.zst", ours(Compression::Zstd)),
        ("in.bz2", ours(Compression::Bzip2)),
        ("in.deflate", ours(Compression::Zlib)),
        ("in.xz", XZ.to_vec()),
        ("in.lz4", LZ4.to_vec()),
    ]
}

#[test]
fn every_member_is_read() {
    for (name, bytes) in samples() {
        let name = if name == "in.deflate" { name } else { "no-extension" };
        let mut job = Job::lines().with(name, bytes.repeat(2));
        job.each_way(|job| assert_eq!(job.records().unwrap(), ["one", "two", "one", "two"]));
    }
}

#[test]
fn a_file_cut_at_any_byte_fails_by_name() {
    for (name, bytes) in samples() {
        let mut job = Job::lines().with(name, "");
        // An empty file is valid lz4, for its own tool and for Hadoop.
        let shortest = usize::from(name == "in.lz4");
        for length in shortest..bytes.len() {
            job.write(name, &bytes[..length]);
            job.piped = length % 2 == 0;
            assert!(job.records().is_err(), "{name} cut to {length} bytes");
            job.fails(&[name, "truncated or corrupt"]);
        }
    }
}

#[test]
fn damage_never_changes_the_records() {
    let rng = &mut SmallRng::seed_from_u64(1);
    for (name, bytes) in samples() {
        let job = Job::lines().with(name, "");
        for _ in 0..150 {
            let mut damaged = bytes.clone();
            damaged[rng.random_range(0..bytes.len())] ^= 1 << rng.random_range(0..8);
            job.write(name, &damaged);
            let records = job.records();
            assert!(records.is_err() || records.unwrap() == ["one", "two"], "{name}: {damaged:?}");
        }
    }
}

#[test]
fn bgzf_blocks_come_in_order_and_may_be_followed_by_plain_gzip() {
    let text: String = (0..400_000).map(|number| format!("{number}\n")).collect();
    let bytes =
        [compressed(Compression::Bgzf, text.as_bytes()), compressed(Compression::Gzip, b"end\n")];
    let mut job = Job::lines().with("in.gz", bytes.concat());
    for split_bytes in [30_000, 2 << 20, 1 << 30] {
        job.spec.tuning.split_bytes = Some(split_bytes);
        assert!(job.bytes().unwrap() == format!("{text}end\n"));
    }
}

#[test]
fn bad_files_can_be_left_out_whole() {
    let text: String = (0..200_000).map(|number| format!("{number}\n")).collect();
    let long = compressed(Compression::Gzip, text.as_bytes());
    let mut job = Job::lines()
        .with("a", "a\n")
        .with("cut", &long[..long.len() - 1])
        .with("b.xz", XZ)
        .with("text.gz", "c\n");
    job.spec.input.skip_bad_files = true;
    assert_eq!(job.records().unwrap(), ["a", "one", "two"]);
    let skipped: Vec<_> = job.plan().unwrap().1.skipped().iter().map(ToString::to_string).collect();
    assert!(
        skipped.len() == 2
            && skipped[0].starts_with("cut: ")
            && skipped[1].starts_with("text.gz: ")
    );
}

#[test]
fn leaving_out_every_file_is_an_error() {
    let mut job = Job::lines().with("a.gz", "a\n").with("b.xz", &XZ[..30]);
    job.spec.input.skip_bad_files = true;
    job.fails(&["a.gz: ", "skipped every file"]);
}

#[test]
fn decompression_can_go_by_name_or_not_happen() {
    let mut job = Job::lines().with("in", LZ4).with("in.xz", XZ);
    job.spec.input.decompression = Decompression::ByExtension;
    assert_eq!(job.bytes().unwrap(), [LZ4, b"\none\ntwo\n"].concat());
    job.spec.input.decompression = Decompression::Never;
    assert_eq!(job.bytes().unwrap(), [LZ4, b"\n", XZ, b"\n"].concat());
}

#[test]
fn a_stream_goes_on_after_waiting_for_memory() {
    let text = format!("{}{}\nlast\n", "short\n".repeat(9000), "x".repeat(300_000));
    let mut job = Job::lines().with("in", compressed(Compression::Zstd, text.as_bytes()));
    (job.piped, job.budget) = (true, Budget::standalone(0, 64 << 20));
    let (pool, plan) = (job.budget.pool(), job.plan().unwrap().1);
    let (mut tasks, mut waits, mut read) = (None, 0, Vec::new());
    let mut take = |feed| {
        drop(tasks.take());
        match feed {
            Feed::Chunk { bytes, len, .. } => read.extend_from_slice(&bytes[..len]),
            _ => {
                waits += 1;
                return Ok(());
            }
        }
        tasks = pool.try_reserve((64 << 20) - pool.ledger().used());
        Ok(())
    };
    plan.feed(&job.storage, &job.budget, 4096, &mut take).unwrap();
    assert!(waits > 0 && read == text.as_bytes());
}
