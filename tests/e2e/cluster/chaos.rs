//! Random jobs under random faults. `PLIMSOLL_CHAOS_JOBS=200` gives the long form.

use std::{thread::sleep, time::Duration};

use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM};
use rand::{Rng, seq::IndexedRandom};

use super::ids::IdJob;
use crate::support::{Sandbox, Server, assert_same, nodes, seeded, sorted_lines, table};

#[test]
fn no_job_hangs_or_gives_a_wrong_output() {
    let jobs = std::env::var("PLIMSOLL_CHAOS_JOBS").map_or(6, |count| count.parse().unwrap());
    (0..jobs).for_each(one_job);
}

/// Each run is killed in a checkpoint or in the commit, a little later each time, until one ends.
#[test]
fn a_kill_in_a_checkpoint_or_the_commit_loses_and_doubles_nothing() {
    let jobs = std::env::var("PLIMSOLL_CHAOS_JOBS").map_or(4, |count| count.parse().unwrap());
    for seed in 0..jobs {
        let (mut random, sandbox) = (seeded(seed), Sandbox::new());
        let ids = IdJob::new(&sandbox);
        let servers = ["--cores 1"; 2].map(|size| sandbox.serve(size));
        let place =
            if seed % 2 == 0 { format!("--nodes {}", nodes(&servers)) } else { String::new() };
        let is_committing = || sandbox.path(".out.plimsoll/ready").exists();
        for round in 1.. {
            let begun = ids.begun("");
            let mut job = ids.command(&format!("--resume {place}")).spawn();
            let enough = begun + random.random_range(1..6) + round;
            while !job.has_ended() && ids.begun("") < enough && !(round < 30 && is_committing()) {
                sleep(Duration::from_micros(200));
            }
            if !job.has_ended() {
                // This starts a checkpoint at once, unless the commit has begun.
                job.signal(SIGTERM);
                sleep(Duration::from_micros(random.random_range(0..4000 * round as u64)));
                job.signal(SIGKILL);
            }
            let outcome = job.wait();
            assert!(outcome.status.code().is_none_or(|code| code == 0), "{}", outcome.stderr);
            if outcome.status.success() {
                break;
            }
        }
        let (output, input) =
            (sorted_lines(sandbox.joined("out")), sorted_lines(sandbox.read("in")));
        assert_same(output, input, &format!("seed {seed}"));
    }
}

fn one_job(seed: u64) {
    let (mut random, sandbox) = (seeded(seed), Sandbox::new());
    let ids = IdJob::new(&sandbox);
    sandbox.write("table", table(&mut random, 60_000, 3000));
    let sizes = ["--cores 1", "--cores 2 --memory 48M", "--cores 1 --memory 32M"];
    let mut servers: Vec<Server> = sizes.iter().map(|size| sandbox.serve(size)).collect();
    let arguments = format!(
        "--resume --node-timeout 3s --nodes {} --merge-limit {} {}",
        nodes(&servers),
        random.random_range(2..20),
        ["", "--no-emap"].choose(&mut random).unwrap(),
    );
    let is_sort = random.random_bool(0.4);
    let start = || match is_sort {
        true => sandbox
            .plimsoll(&format!("sort -s -k1,1 table -o sorted --map-tasks 24 {arguments}"))
            .spawn(),
        false => ids.command(&format!("--overwrite {arguments}")).spawn(),
    };
    let mut job = start();
    for _ in 0..random.random_range(1..5) {
        sleep(Duration::from_millis(random.random_range(0..250)));
        // The last server is never frozen, so the job always has somewhere to go.
        let victim = random.random_range(0..2);
        match random.random_range(0..6) {
            0 | 1 => {
                let address = servers.remove(victim).address.clone();
                servers.insert(
                    victim,
                    sandbox.serve(&format!("{} --listen {address}", sizes[victim])),
                );
            }
            2 => servers[victim].process.signal(SIGSTOP),
            3 => servers[victim].process.signal(SIGCONT),
            _ if job.has_ended() => break,
            _ => {
                job.signal(*[SIGKILL, SIGTERM].choose(&mut random).unwrap());
                job.wait();
                job = start();
            }
        }
    }
    let outcome = job.wait();
    let case = format!("seed {seed}");
    assert!(outcome.status.success(), "{case}: {}", outcome.stderr);
    match is_sort {
        true => assert_same(sandbox.read("sorted"), sandbox.gnu_sort("-s -k1,1 table"), &case),
        false => ids.check(&outcome.stderr, &case),
    }
}
