//! The three jobs in Rust: `closures plimsoll|rayon JOB INPUT OUTPUT_FOLDER`.
//!
//! Both tools get the same functions. Rayon's version maps the file, holds all in hash maps, and
//! keeps to no memory limit.

use std::{
    error::Error,
    fs::{self, File},
    io::{BufWriter, Write},
};

use foldhash::HashMap;
use plimsoll::{Session, SessionOptions};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// So many seconds of silence end a session.
const PAUSE: i64 = 100_000;

#[derive(Serialize, Deserialize)]
struct Event {
    user: String,
    cents: i64,
}

type Visit = (String, i64, i64);

fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(String::from).collect()
}

fn parse_visit(line: &str) -> Visit {
    let mut fields = line.split('\t');
    let mut field = || fields.next().expect("four fields");
    let (user, time, _, fee) = (field(), field(), field(), field());
    (user.into(), time.parse().expect("a time"), fee.parse().expect("a fee"))
}

fn sessions(user: String, visits: impl Iterator<Item = Visit>) -> (String, u64, i64) {
    let (mut count, mut fees, mut last) = (0, 0, -PAUSE);
    for (_, time, fee) in visits {
        count += u64::from(time - last > PAUSE);
        fees += fee;
        last = time;
    }
    (user, count, fees)
}

fn with_plimsoll(job: &str, input: &str, output: &str) -> plimsoll::Result<()> {
    let session = Session::new(SessionOptions::default())?;
    match job {
        "words" => {
            session.read_lines(input).flat_map(|line| words(&line)).count_each().write_lines(output)
        }
        "totals" => {
            let events = session.read_jsonl::<Event>(input);
            events.sum_by(|event| event.user.clone(), |event| event.cents).write_lines(output)
        }
        _ => session
            .read_lines(input)
            .map(|line| parse_visit(&line))
            .group_by_ordered(
                |visit| visit.0.clone(),
                |visit| visit.1,
                |user, visits| [sessions(user, visits)],
            )
            .write_lines(output),
    }
}

/// One map for each thread, merged at the end.
fn gather<V: Default + Send>(
    text: &str,
    add: impl Fn(&mut HashMap<String, V>, &str) + Sync,
    merge: impl Fn(&mut V, V),
) -> HashMap<String, V> {
    let (mut shares, mut rest) = (Vec::new(), text);
    for left in (1..=rayon::current_num_threads()).rev() {
        let from = rest.len() / left;
        let end = rest.as_bytes()[from..].iter().position(|&byte| byte == b'\n');
        let share;
        (share, rest) = rest.split_at(end.map_or(rest.len(), |end| from + end + 1));
        shares.push(share);
    }
    let gather_share = |share: &&str| {
        let mut map = HashMap::default();
        share.lines().for_each(|line| add(&mut map, line));
        map
    };
    let mut maps: Vec<_> = shares.par_iter().map(gather_share).collect();
    let mut merged = maps.remove(0);
    for (key, value) in maps.into_iter().flatten() {
        merge(merged.entry(key).or_default(), value);
    }
    merged
}

fn with_rayon(job: &str, input: &str, output: &str) -> Result<(), Box<dyn Error>> {
    // SAFETY: nothing changes the benchmark's input while it runs.
    let bytes = unsafe { memmap2::Mmap::map(&File::open(input)?) }?;
    let text = simdutf8::basic::from_utf8(&bytes)?;
    fs::create_dir(output)?;
    let mut part = BufWriter::new(File::create(format!("{output}/part-0"))?);
    if job == "sessions" {
        let add = |groups: &mut HashMap<String, Vec<Visit>>, line: &str| {
            let visit = parse_visit(line);
            groups.entry(visit.0.clone()).or_default().push(visit);
        };
        let summarise = |(user, mut visits): (String, Vec<Visit>)| {
            visits.sort_by_key(|visit| visit.1);
            sessions(user, visits.into_iter())
        };
        let rows: Vec<_> = gather(text, add, Vec::extend).into_par_iter().map(summarise).collect();
        for (user, count, fees) in rows {
            writeln!(part, "{user}\t{count}\t{fees}")?;
        }
        return Ok(part.flush()?);
    }
    let add = |totals: &mut HashMap<String, i64>, line: &str| {
        if job == "words" {
            words(line).into_iter().for_each(|word| *totals.entry(word).or_default() += 1);
        } else {
            let event: Event = serde_json::from_str(line).expect("an event");
            *totals.entry(event.user).or_default() += event.cents;
        }
    };
    let totals = gather(text, add, |total, other| *total += other);
    for (key, total) in &totals {
        writeln!(part, "{key}\t{total}")?;
    }
    // Freeing the keys one by one would only add to the time.
    std::mem::forget(totals);
    Ok(part.flush()?)
}

fn main() -> Result<(), Box<dyn Error>> {
    plimsoll::init();
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [tool, job, input, output] if tool == "rayon" => with_rayon(job, input, output),
        [_, job, input, output] => Ok(with_plimsoll(job, input, output)?),
        _ => Err("usage: closures plimsoll|rayon JOB INPUT OUTPUT_FOLDER".into()),
    }
}
