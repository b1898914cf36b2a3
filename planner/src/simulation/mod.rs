//! Plays random pipelines through the real driver, scheduler and journal, against pretend nodes, a
//! pretend clock and a pretend disk.
//!
//! A seed decides everything, so a failure can be played again. Nodes are lost and freeze, sinks are
//! slow, attempts are doubled, syncs fail, and the planner crashes between any two instructions,
//! losing what was not synced. The job is then resumed, sometimes with a changed step. The checks:
//!
//! - every output holds each of its records exactly once, and all agree on what each program wrote;
//! - the job always ends;
//! - where no data was destroyed, no task runs again once a checkpoint has covered it, unless
//!   a step before its own must make data again that was freed before any checkpoint saved it.
//!
//! `PLIMSOLL_SEEDS=100000 cargo test --lib simulation` gives the long form, and `PLIMSOLL_SEEDS=7..8`
//! plays one seed and prints its events.

mod disk;
mod model;
mod run;
mod stream;
mod tasks;

use std::{ops::Range, panic, sync::LazyLock};

use rand::{Rng, SeedableRng, rngs::SmallRng};

use self::{
    disk::Disk,
    model::Model,
    run::{Faults, Run},
};

/// After this many runs of one job, nothing more goes wrong.
const MOST_INTERRUPTIONS: u32 = 6;

const SHOWN_SEEDS: usize = 8;

static IS_TRACED: LazyLock<bool> = LazyLock::new(|| seeds().count() == 1);

fn seeds() -> Range<u64> {
    let text = std::env::var("PLIMSOLL_SEEDS").unwrap_or("400".into());
    let (start, end) = text.split_once("..").unwrap_or(("0", &text));
    start.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn every_record_is_published_once_whatever_fails() {
    let fails = |&seed: &u64| panic::catch_unwind(|| play(seed)).is_err();
    let failing: Vec<_> = seeds().filter(fails).take(SHOWN_SEEDS).collect();
    assert!(failing.is_empty(), "the seeds {failing:?} fail");
}

/// In these, an early merge round uses up a map's runs before any checkpoint has saved them.
#[test]
fn saved_merges_do_not_rest_on_maps_that_were_never_saved() {
    [19319, 42230, 44757].into_iter().for_each(play);
}

fn play(seed: u64) {
    let mut random = SmallRng::seed_from_u64(seed);
    let mut model = Model::random(&mut random);
    let mut disk = Disk::new(&model);
    let destroys_data = random.random_bool(0.6);
    for number in 0..=MOST_INTERRUPTIONS {
        let faults = Faults { destroys_data, interrupts: number < MOST_INTERRUPTIONS };
        if Run::start(&model, &mut disk, &mut random, faults, number).play() {
            return model.check(&disk.published);
        }
        disk.lose_what_is_not_synced(&mut random);
        if destroys_data {
            disk.damage(&mut random);
        }
        if random.random_bool(0.15) {
            let changed = model.change_a_step(&mut random);
            // What was freed after its last reader may be needed again now, and all that follows it.
            disk.covered.retain(|&task| !changed.contains(task) && !disk.has_freed_runs);
        }
    }
    panic!("a run without interruptions did not succeed");
}
