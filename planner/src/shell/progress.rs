//! How far a job is, and how long it may still take.

use std::{collections::HashMap, time::Duration};

use plimsoll_common::{
    ids::TaskRef,
    progress::{StepProgress, StepState},
    size::MIB,
};

use crate::{
    graph::{JobGraph, State},
    plan::{Plan, StepPlan},
    shape::Cut,
};

/// A phase that runs the user's code is guessed to take this many times as long as one that does not.
const PROGRAM_WEIGHT: f64 = 8.0;
/// This much of what a program was handed may still lie in pipes and buffers.
const PROGRAM_LAG_BYTES: u64 = MIB;
/// The pace is that of at least this long, and at least a quarter of the time so far.
const SHORTEST_WINDOW: Duration = Duration::from_secs(30);

/// `read` has the bytes that each running task has read.
pub(super) fn of_step(
    plan: &Plan,
    step: &StepPlan,
    job: &JobGraph,
    read: &HashMap<TaskRef, u64>,
) -> StepProgress {
    let graph = job.step(step.id);
    let state = match (graph.has_work(), job.has_sources(step.id)) {
        (false, _) => StepState::Done,
        (true, true) => StepState::Running,
        (true, false) => StepState::Waiting,
    };
    let mut progress = StepProgress { name: step.name.clone(), state, ..StepProgress::default() };
    let lag_bytes = if step.spec.runs_programs() { PROGRAM_LAG_BYTES } else { 0 };
    for (id, task) in graph.tasks() {
        let phase = if task.is_map() { &mut progress.map } else { &mut progress.shuffle };
        let is_done = task.state != State::Wanted;
        let read_bytes = read.get(&step.id.task(id)).copied().unwrap_or(0);
        phase.total_tasks += 1;
        phase.done_tasks += u64::from(is_done);
        *phase.total_bytes.get_or_insert(0) += task.bytes;
        phase.done_bytes +=
            if is_done { task.bytes } else { credit(task.bytes, read_bytes, lag_bytes) };
    }
    if !graph.has_input_ended() {
        let open = plan.opened[step.id.index()].as_ref();
        progress.map.total_bytes = open.and_then(|open| open.splits.expected_bytes());
    }
    progress
}

/// What a running task counts for. Having read all its input, it is not yet done.
fn credit(task_bytes: u64, read_bytes: u64, lag_bytes: u64) -> u64 {
    read_bytes.min(task_bytes).saturating_sub(lag_bytes) / 10 * 9
}

/// Whether the step is reading a stream whose end is not in sight.
pub(super) fn is_reading_stream(step: &StepPlan, progress: &StepProgress) -> bool {
    step.shape.has_chunks
        && progress.state == StepState::Running
        && progress.map.total_bytes.is_none()
}

/// The share of the whole job that is done. Unknown while a stream is being read.
pub(super) fn of_job(plan: &Plan, steps: &[StepProgress]) -> Option<f64> {
    let weight = |runs_program| if runs_program { PROGRAM_WEIGHT } else { 1.0 };
    let (mut done, mut total) = (0.0, 0.0);
    for (step, progress) in plan.steps.iter().zip(steps) {
        if is_reading_stream(step, progress) {
            return None;
        }
        let mut phases = vec![(progress.map, weight(step.spec.mapper.runs_outside()))];
        if let Some(shuffle) = step.spec.shuffle.as_ref().filter(|_| step.shape.cut != Cut::BySplit)
        {
            phases.push((progress.shuffle, weight(shuffle.reducer.runs_outside())));
        }
        for (phase, weight) in phases {
            let is_done = progress.state == StepState::Done;
            done += weight * if is_done { 1.0 } else { phase.fraction().unwrap_or(0.0) };
            total += weight;
        }
    }
    Some(done / total)
}

/// Two earlier points of the progress. The pace is measured from the older.
#[derive(Default)]
pub(super) struct Pace(Option<[(Duration, f64); 2]>);

impl Pace {
    /// What is done at the first call is saved work, and says nothing of the pace.
    pub fn time_left(&mut self, done: f64, now: Duration) -> Option<Duration> {
        let [older, newer] = self.0.get_or_insert([(now, done); 2]);
        if done > newer.1 && now - newer.0 > SHORTEST_WINDOW.max(now / 4) {
            (*older, *newer) = (*newer, (now, done));
        }
        let (since, before) = *older;
        if done <= before || done >= 1.0 {
            return None;
        }
        Duration::try_from_secs_f64((now - since).as_secs_f64() * (1.0 - done) / (done - before))
            .ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_follows_the_recent_pace_and_not_saved_work() {
        let mut pace = Pace::default();
        let mut left = |done, second| {
            let left = pace.time_left(done, Duration::from_secs(second));
            left.map(|left| left.as_secs_f64().round() as u64)
        };
        assert_eq!([left(0.5, 0), left(0.5, 1), left(0.6, 10)], [None, None, Some(40)]);
        let slowed: Vec<_> = (1..=20).map(|n| left(0.6 + 0.01 * n as f64, 10 + 10 * n)).collect();
        assert_eq!(slowed.last(), Some(&Some(200)));
    }
}
