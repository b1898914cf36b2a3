//! The end of a job: its outputs are published, or kept for a resume, or removed without a trace.

use std::time::Duration;

use plimsoll_common::{
    Result, clock::Stopwatch, ids::outer_name, step::Layout, summary::JobSummary,
};
use plimsoll_wire::session::CloseReason;

use super::{Shell, TICK, mailbox::Message};
use crate::{
    driver::{Ending, Event},
    options::SavedWorkUse,
    output_by,
    plan::StepPlan,
    receipt::Receipt,
};

/// A node that takes longer to close cleans up by itself, when it sees that the planner is gone.
const CLOSE_PATIENCE: Duration = Duration::from_secs(3);
/// For a node that cannot be lost, and so has nobody to clean up after it.
const SURE_CLOSE_PATIENCE: Duration = Duration::from_secs(3600);
/// A single file that was made sooner than this is as well made again.
const QUICK_JOB: Duration = Duration::from_secs(5);

impl Shell {
    pub(super) fn seal(&mut self) -> Result<()> {
        self.check_inputs()?;
        for step in &self.plan.steps {
            output_by::check_path_occurs(&step.spec, self.driver.graph().step(step.id))
                .map_err(|error| error.in_step(&step.name))?;
        }
        // An output that lacks records is never taken for current by a later job.
        let is_complete = self.count_rejects()? == 0;
        let (options, storage) = (&self.surroundings.options, &self.surroundings.storage);
        let is_worth_noting = options.saved_work == SavedWorkUse::Resume || self.now() > QUICK_JOB;
        let is_repeatable = self.saver.has_journal();
        let receipt = |step: &StepPlan| {
            let output = &step.spec.output;
            let is_wanted = match output.target.layout() {
                Layout::Parts => true,
                Layout::OneFile => !output.indexed && (is_worth_noting || !step.name.is_empty()),
            };
            Receipt::of(storage, &output.target, &step.identity)
                .filter(|_| is_repeatable && is_complete && is_wanted)
        };
        self.outputs.seal(&self.plan, self.driver.graph(), storage, receipt)
    }

    /// A task knows only its own bad records, so their sum is held against the limit here.
    fn count_rejects(&self) -> Result<usize> {
        let mut total = 0;
        for step in self.plan.steps.iter().filter(|step| !step.is_inner()) {
            let own = self.plan.steps.iter().filter(|other| outer_name(&other.name) == step.name);
            let tasks = own.flat_map(|own| self.driver.graph().step(own.id).tasks());
            let results = tasks.filter_map(|(_, task)| task.result.as_ref());
            let rejects: Vec<_> = results.flat_map(|result| &result.counters.rejects).collect();
            let limit = step.spec.tuning.max_bad_records;
            if rejects.len() as u64 > limit {
                let note = format_args!("  bad records: {}", rejects.len());
                return Err(rejects[0].over_limit(limit).with_note(note).in_step(&step.name));
            }
            total += rejects.len();
        }
        Ok(total)
    }

    pub(super) fn publish(&self) -> Result<()> {
        self.outputs.publish(&self.plan, self.driver.graph(), &self.surroundings.storage)
    }

    /// Every read checks its file, which is enough for a consistent result. But a program may take
    /// long after its input was read, and its user should learn if that has changed meanwhile.
    fn check_inputs(&self) -> Result<()> {
        for step in self.plan.steps.iter().filter(|step| step.spec.runs_programs()) {
            for file in &step.files {
                self.surroundings.storage.check_unchanged(&file)?;
            }
        }
        Ok(())
    }

    pub(super) fn end(mut self, ending: Ending) -> Result<JobSummary> {
        let keeps_work = ending.saved.is_some() || self.surroundings.options.replay.is_some();
        let error = ending.halt.map(|halt| self.explain(halt, ending.saved));
        self.end_watching(self.surroundings.recorder.state_after(error.as_ref()));
        self.close_nodes(match error {
            _ if keeps_work => CloseReason::Suspended,
            None => CloseReason::Done,
            Some(_) => CloseReason::Failed,
        });
        self.saver.wait();
        self.spooler.discard();
        self.outputs.are_kept = keeps_work;
        if !keeps_work {
            self.saver.remove_journal();
        }
        let elapsed = self.surroundings.recorder.stop_clock();
        let summary = self.log.summary(&self.plan, self.driver.graph(), elapsed);
        self.surroundings.recorder.set_summary(summary.brief());
        error.map_or(Ok(summary), Err)
    }

    fn close_nodes(&mut self, reason: CloseReason) {
        // Some nodes may have just come.
        while let Some(message) = self.next_message(Duration::ZERO) {
            match message {
                Message::Joined(joined) => drop(self.nodes.on_joined(*joined)),
                message => self.take_late_message(message),
            }
        }
        self.nodes.ask_all_to_close(reason);
        let patience =
            if self.abilities.may_be_lost { CLOSE_PATIENCE } else { SURE_CLOSE_PATIENCE };
        let mut waited = Stopwatch::start();
        while !self.nodes.is_empty() && waited.elapsed() < patience {
            if let Some(message) = self.next_message(TICK) {
                self.take_late_message(message);
            }
        }
        self.nodes.abandon_all();
    }

    /// The driver has ended, but the record still wants to know.
    fn take_late_message(&mut self, message: Message) {
        match message {
            Message::Closed(node, report) => {
                self.nodes.remove(node);
                self.take_report(node, &report);
            }
            Message::Report(node, report) => self.take_report(node, &report),
            Message::Event(Event::Finished { attempt, mut result }) => {
                self.note_finished(attempt, &mut result);
            }
            Message::Unreachable { link, .. } => drop(self.nodes.remove_link(link)),
            _ => {}
        }
    }
}
