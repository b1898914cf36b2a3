//! Fails a step whose keys or totals name a JSON field that none of its records has.
//!
//! This is known when the last map task ends, and so before any part of the output is begun.

use plimsoll_common::{ids::StepId, json::PathsSeen};

use super::{Driver, Halt};

#[derive(Default)]
pub(super) struct PathCheck {
    /// How many of the step's map tasks `seen` covers.
    maps: usize,
    seen: PathsSeen,
}

impl Driver {
    pub(super) fn check_paths(&mut self, step: StepId) {
        let (graph, check) =
            (self.scheduler.graph().step(step), &mut self.steps[step.index()].paths);
        while let Some(&map) = graph.maps().get(check.maps) {
            let Some(result) = &graph.task(map).result else { return };
            check.seen.add(&result.counters.paths);
            check.maps += 1;
        }
        if graph.has_input_ended()
            && let Err(error) = check.seen.check()
        {
            self.halt_if_running(Halt::StepFailed(step, error));
        }
    }
}
