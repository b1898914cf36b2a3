//! What must hold however many parts and rounds a job has.

use crate::support::{Sandbox, assert_same, nodes, seeded, table};

#[test]
fn total_order_gives_even_parts_at_any_count() {
    let sandbox = Sandbox::new();
    sandbox.write("in", table(&mut seeded(1), 240_000, 10));
    let job = "run -i in -o out -k3,3 --reducer @identity --total-order --partitions 3000";
    sandbox.plimsoll(job).succeeds();
    assert_same(sandbox.joined("out"), sandbox.gnu_sort("-k3,3 in"), "the parts");
    let sizes: Vec<_> = sandbox.parts("out").iter().map(Vec::len).collect();
    let mean = sizes.iter().sum::<usize>() / sizes.len();
    assert!(sizes.iter().all(|size| (mean / 2..mean * 3 / 2).contains(size)), "{sizes:?}");
}

#[test]
fn scratch_space_does_not_grow_with_the_rounds() {
    let sandbox = Sandbox::new();
    let input = table(&mut seeded(2), 600_000, 1 << 30);
    sandbox.write("in", &input);
    sandbox.write("disk.yaml", "mr_shm_low: 1K\nmr_shm_high: 2K\nmr_shm_max: 3K\n");
    let servers = ["--cores 1 --config disk.yaml"; 2].map(|flags| sandbox.serve(flags));
    let job = format!("sort in -o out --map-tasks 32 --merge-limit 2 --nodes {}", nodes(&servers));
    let mut running = sandbox.plimsoll(&job).spawn();
    let mut peak = 0;
    while !running.has_ended() {
        let used = servers.iter().map(|server| server.status()["scratch_bytes"].as_u64().unwrap());
        peak = peak.max(used.sum::<u64>());
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    running.wait().exited(0);
    assert_same(sandbox.read("out"), sandbox.gnu_sort("in"), "the output");
    let share = peak as f64 / input.len() as f64;
    assert!((0.5..2.5).contains(&share), "the peak was {share} times the input");
}
