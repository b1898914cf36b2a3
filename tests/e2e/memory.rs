//! The memory limit holds, users' programs included, as measured from outside.
#![cfg(target_os = "linux")]

mod limits;

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use nix::sys::signal::Signal;
use procfs::process::{Process, StatFlags, all_processes};

use crate::support::{
    Invocation, Outcome, Sandbox, assert_same, files_under, seeded, sorted_lines, table, wait_until,
};

/// The anonymous and shared memory of a process and its descendants.
fn tree_bytes(root: i32) -> u64 {
    let processes = all_processes().unwrap().flatten();
    let stats: Vec<_> = processes.filter_map(|process| process.stat().ok()).collect();
    let (mut unvisited, mut bytes) = (vec![root], 0);
    while let Some(pid) = unvisited.pop() {
        // Until its `exec`, a spawned child reports the memory of its parent.
        let has_own_memory = |flags| flags & StatFlags::PF_FORKNOEXEC.bits() == 0;
        if stats.iter().any(|stat| stat.pid == pid && has_own_memory(stat.flags))
            && let Ok(status) = Process::new(pid).and_then(|process| process.status())
        {
            bytes += (status.rssanon.unwrap_or(0) + status.rssshmem.unwrap_or(0)) << 10;
        }
        unvisited.extend(stats.iter().filter(|stat| stat.ppid == pid).map(|stat| stat.pid));
    }
    bytes
}

#[track_caller]
pub fn within(limit_mib: u64, job: Invocation) -> Outcome {
    let mut job = job.args(["--memory", &format!("{limit_mib}M")]).spawn();
    let mut peak_bytes = 0;
    wait_until("the job ends", || {
        peak_bytes = peak_bytes.max(tree_bytes(job.pid().as_raw()));
        job.has_ended()
    });
    let outcome = job.wait().exited(0);
    assert!((1..limit_mib << 20).contains(&peak_bytes), "the peak was {} KiB", peak_bytes >> 10);
    outcome
}

/// 60 MB of lines with distinct second fields, whose first field is `key` of their number.
pub fn large_input(key: impl Fn(u64) -> u64) -> Sandbox {
    let sandbox = Sandbox::new();
    let scattered = |number: u64| number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let line = |id| {
        let (key, value) = (scattered(key(id)), scattered(scattered(id)));
        format!("{key:016x}\t{value:020}{value:022o}{:016x}{:023}\n", scattered(value), !value)
    };
    sandbox.write("in", (0..600_000).map(line).collect::<String>());
    sandbox
}

/// Shell text that takes memory in steps of 5 MiB, and holds all of it for a while.
fn growing_to(mib: u32) -> String {
    format!(
        "for step in $(seq {}); do dd if=/dev/zero bs=5M count=1 2>/dev/null | sleep 1.2 & \
         sleep 0.05; done; wait; cat",
        mib / 5
    )
}

fn small_input() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in", table(&mut seeded(4), 10_000, 1000));
    sandbox
}

/// Shell text that goes on only once this many mappers have started.
fn meeting_of(mappers: u32) -> String {
    format!("echo >>met; until [ $(wc -l <met) -ge {mappers} ]; do sleep 0.02; done; cat")
}

#[test]
fn an_input_larger_than_memory_is_sorted_and_counted() {
    let sandbox = large_input(|id| id);
    let sorted = sandbox.gnu_sort("in");
    assert_same(within(32, sandbox.plimsoll("sort in")).stdout, &sorted, "sort");
    let piped = sandbox.plimsoll("sort --cores 8").stdin(sandbox.read("in"));
    assert_same(within(32, piped).stdout, &sorted, "sort from a pipe");
    let counted = String::from_utf8(sorted.clone()).unwrap().replace('\n', "\t1\n");
    assert_same(within(32, sandbox.plimsoll("count in")).stdout, counted, "count");
    within(32, sandbox.plimsoll("run -i in -o out --reducer @identity --partitions 2000"));
    assert_same(sorted_lines(sandbox.joined("out")), &sorted, "2,000 partitions");
    assert!(sandbox.scratch_files().is_empty());
}

#[test]
fn a_hot_key_is_streamed() {
    let sandbox = large_input(|id| if id % 10 == 0 { id } else { 1 });
    let job = "run -i in -o out --mapper cat --reducer cat --total-order --partitions 3";
    within(40, sandbox.plimsoll(job));
    assert_same(sandbox.joined("out"), sandbox.gnu_sort("-s -k1,1 in"), job);
}

#[test]
fn runs_go_to_disk_only_under_pressure() {
    let sandbox = large_input(|id| id);
    let job = "run -i in -o out --overwrite --reducer @identity";
    sandbox.plimsoll(job).args(["--memory", "2G"]).succeeds().says(&[" 0 B spilled"]);
    within(48, sandbox.plimsoll(job)).says(&["MiB spilled"]);
}

#[test]
fn mappers_that_grow_unannounced_stay_inside_the_limit() {
    let sandbox = small_input();
    let job = sandbox.plimsoll("run -i in -o out --cores 4 --map-tasks 6 --attempts 1 --mapper");
    within(150, job.args([growing_to(60)]));
    assert_same(sandbox.joined("out"), sandbox.read("in"), "growing mappers");
}

#[test]
fn small_mappers_get_every_core() {
    let sandbox = small_input();
    let job = sandbox.plimsoll("run -i in -o out --cores 4 --map-tasks 4 --mapper");
    within(600, job.args([meeting_of(4)]));
    assert_same(sandbox.joined("out"), sandbox.read("in"), "small mappers");
}

#[test]
fn declared_memory_decides_how_many_run_at_once() {
    let sandbox = small_input();
    let job = "run -i in -o out --cores 4 --map-tasks 4 --attempts 1 --task-memory 250M --mapper";
    let alone = "mkdir running && sleep 0.2 && rmdir running && cat";
    within(400, sandbox.plimsoll(job).args([alone]));
}

#[test]
fn a_lone_task_may_pass_the_pool_but_not_the_limit() {
    let sandbox = small_input();
    let job = "run -i in -o out --overwrite --map-tasks 1 --mapper";
    within(100, sandbox.plimsoll(job).args([growing_to(80)]));
    within(
        128,
        sandbox.plimsoll(job).args([&growing_to(90), "--cores", "1", "--reducer", "@count"]),
    );
    let too_large = sandbox.plimsoll(job).args([&growing_to(100), "--memory", "48M"]);
    too_large.fails(1, &["needs", "48 MiB"]);
    let declared =
        sandbox.plimsoll(job).args(["touch ran", "--task-memory", "1G", "--memory", "48M"]);
    assert!(!declared.run().says(&["needs", "1 GiB", "48 MiB"]).status.success());
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn pages_that_forks_share_count_once() {
    let sandbox = small_input();
    let forks = "held=$(head -c 12000000 /dev/zero | tr '\\0' x); \
                 for fork in $(seq 20); do (sleep 1; true) & done; wait; cat";
    let job = sandbox.plimsoll("run -i in -o out --map-tasks 1 --memory 120M --mapper");
    job.args([forks]).succeeds();
}

#[test]
fn a_wider_affinity_runs_more_tasks_without_a_restart() {
    let allowed = Process::myself().unwrap().status().unwrap().cpus_allowed_list.unwrap();
    let cores: Vec<_> = allowed.into_iter().flat_map(|(first, last)| first..=last).collect();
    let (Some(second), 2..) = (cores.get(1), thread::available_parallelism().unwrap().get()) else {
        return eprintln!("skipped: this takes two cores");
    };
    let sandbox = small_input();
    let job = format!("exec taskset -c {} plimsoll run -i in -o out --map-tasks 2", cores[0]);
    let job = sandbox.shell(&format!("{job} --mapper '{}'", meeting_of(2))).spawn();
    wait_until("a mapper runs", || sandbox.path("met").exists());
    thread::sleep(Duration::from_millis(300));
    assert_eq!(sandbox.read("met"), b"\n");
    sandbox.shell(&format!("taskset -acp {},{second} {}", cores[0], job.pid())).succeeds();
    job.wait().exited(0);
}

#[test]
#[ignore = "needs a mount namespace"]
fn neighbours_that_take_the_memory_send_runs_to_disk() {
    let sandbox = large_input(|id| id);
    let crowded = "sed -E 's/^(MemAvailable|MemFree):.*/\\1: 40000 kB/' /proc/meminfo >meminfo";
    let job = "plimsoll run -i in -o out --reducer @identity";
    let script = format!("{crowded} && mount --bind meminfo /proc/meminfo && {job}");
    sandbox.command("unshare").args(["-rm", "sh", "-c", &script]).succeeds().says(&["MiB spilled"]);
    assert_same(sorted_lines(sandbox.joined("out")), sandbox.gnu_sort("in"), job);
}

#[test]
fn scratch_is_private_and_what_a_killed_job_left_is_removed() {
    let sandbox = large_input(|id| id);
    let job = "run -i - -o out --memory 32M --tmpdir scratch --reducer 'touch started; sleep 300'";
    let job = sandbox.plimsoll(job).stdin(sandbox.read("in")).spawn();
    wait_until("a reducer runs", || sandbox.path("started").exists());
    let scratch = sandbox.path("scratch");
    let is_private =
        |path: &Path| fs::metadata(path).is_ok_and(|entry| entry.permissions().mode() & 0o077 == 0);
    for file in files_under(&scratch) {
        assert!(file.ancestors().take_while(|path| path.starts_with(&scratch)).any(is_private));
    }
    job.signal(Signal::SIGKILL);
    job.wait();
    sandbox.plimsoll("run -i in -o out --memory 32M --tmpdir scratch --reducer @first").succeeds();
    assert_eq!(files_under(&scratch), Vec::<PathBuf>::new());
    assert_eq!(sandbox.names(""), ["in", "out", "scratch", "started"]);
}
