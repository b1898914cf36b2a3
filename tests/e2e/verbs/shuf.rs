//! `shuf` gives a permutation, which only the seed decides.

use crate::support::{Sandbox, assert_same, prose, seeded, sorted_lines, tuning};

#[test]
fn one_seed_gives_one_order_however_the_records_arrive() {
    let sandbox = Sandbox::new();
    let text = prose(&mut seeded(1), 12_000, 40);
    sandbox.write("in", &text);
    sandbox.shell("head -n 777 in > a; tail -n +778 in | gzip > b.gz").succeeds();
    let expected = sandbox.plimsoll("shuf --seed 7 in").succeeds().stdout;
    assert_same(sorted_lines(&expected), sorted_lines(&text), "the records");
    for (seed, inputs) in (0..9).zip(["in", "a b.gz", "< <(cat in)"].iter().cycle()) {
        let job = format!("plimsoll shuf --seed 7 {} {inputs}", tuning(&mut seeded(seed)));
        assert_same(sandbox.shell(&job).succeeds().stdout, &expected, &job);
    }
    let run = |flags: &str| sandbox.plimsoll(&format!("shuf in {flags}")).succeeds().stdout;
    assert!(run("--seed 8") != expected);
    assert!(run("") != run(""));
}

/// Each bound is some five standard deviations from what a uniform permutation gives.
#[test]
fn the_order_looks_uniform() {
    const RECORDS: usize = 20_000;
    const BINS: usize = 20;
    let sandbox = Sandbox::new();
    sandbox.write("in", (0..RECORDS).map(|number| format!("{number}\n")).collect::<String>());
    for seed in 0..3 {
        let text = sandbox.plimsoll(&format!("shuf --seed {seed} in")).succeeds().text();
        let order: Vec<usize> = text.lines().map(|line| line.parse().unwrap()).collect();
        let with_place: Vec<_> = order.iter().copied().enumerate().collect();
        let with_next: Vec<_> = order.windows(2).map(|pair| (pair[0], pair[1])).collect();
        for pairs in [with_place, with_next] {
            let mut counts = [0.0; BINS * BINS];
            for (a, b) in pairs {
                counts[a * BINS / RECORDS * BINS + b * BINS / RECORDS] += 1.0;
            }
            let mean = (RECORDS / counts.len()) as f64;
            let chi_squared: f64 = counts.iter().map(|count| (count - mean).powi(2) / mean).sum();
            assert!((225.0..500.0).contains(&chi_squared), "seed {seed}: {chi_squared}");
        }
    }
}

#[test]
fn equal_records_do_not_stay_together() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "ebb\n".repeat(5000) + &"flood\n".repeat(5000));
    let text = sandbox.plimsoll("shuf --seed 1 in").succeeds().text();
    let lines: Vec<_> = text.lines().collect();
    let changes = lines.windows(2).filter(|pair| pair[0] != pair[1]).count();
    assert!((4750..5250).contains(&changes), "{changes}");
}
