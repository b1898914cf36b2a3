//! The end of a job: its output is published, or kept for a resume, or removed without a trace.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use plimsoll_common::{Error, ErrorKind, Result, job::Parts, summary::JobSummary};
use plimsoll_taskserver::session::Ending;

use super::{Driver, Halt, Message, Stop, link::Order};

/// A node that takes longer to close cleans up by itself, when it sees that the planner is gone.
const CLOSE_PATIENCE: Duration = Duration::from_secs(3);

impl Driver {
    pub(super) fn end(mut self, mut result: Result<(), Halt>) -> Result<JobSummary> {
        if result.is_ok() {
            result = self.check_inputs().map_err(Halt::Failed);
        }
        if let Err(Halt::Stopped(Stop::Terminate)) = result {
            self.end_checkpoint();
            // Failing to save only leaves less to resume.
            let _ = self.begin_checkpoint();
            self.end_checkpoint();
        }
        let may_resume = matches!(result, Err(Halt::Stopped(_) | Halt::Stranded(_)))
            && self.checkpoints.as_ref().is_some_and(|saved| saved.exists || saved.is_writing());
        self.close_nodes(match result {
            Ok(()) => Ending::Done,
            Err(_) if may_resume => Ending::Suspended,
            Err(_) => Ending::Failed,
        });
        self.end_checkpoint();
        self.spooler.discard();

        let Self {
            job, started, scheduler, holdings, destination, mut checkpoints, chronicle, ..
        } = self;
        let destination = Arc::into_inner(destination).expect("only a checkpoint shares it");
        if !may_resume {
            checkpoints.iter_mut().for_each(super::Checkpoints::discard);
        }
        let error = match result {
            Ok(()) => {
                let results =
                    scheduler.graph().tasks().filter_map(|(_, task)| task.result.as_ref());
                let parts = results.flat_map(|result| {
                    result
                        .parts
                        .iter()
                        .filter(|part| part.output_bytes > 0 || job.spec.output.parts == Parts::All)
                        .flat_map(|part| holdings.job.part_names(part.number))
                        .map(|name| (result.attempt, name))
                });
                destination.commit(&parts.collect::<Vec<_>>())?;
                return Ok(chronicle.into_summary(scheduler.graph(), started.elapsed()));
            }
            Err(Halt::Failed(error) | Halt::Stranded(error)) => error,
            Err(Halt::Stopped(_)) => Error::new(ErrorKind::Cancelled, "interrupted"),
        };
        if !may_resume {
            return Err(error);
        }
        destination.keep();
        let how = match job.spec.runs_programs() {
            true => "add --resume to the same command to go on, if its programs have not changed",
            false => "the same command goes on from here",
        };
        Err(error.with_note(format_args!("finished work is saved: {how}")))
    }

    /// Every read checks its file, which is enough for a consistent result. But a program may take
    /// long after its input was read, and its user should learn if that has changed meanwhile.
    fn check_inputs(&self) -> Result<()> {
        let mut files = self.job.files.iter().filter(|_| self.job.spec.runs_programs());
        files.try_for_each(|file| self.job.storage.check_unchanged(file))
    }

    fn close_nodes(&mut self, ending: Ending) {
        // Nodes that had just come when the job ended.
        for message in
            std::mem::take(&mut self.backlog).into_iter().chain(self.job.receiver.try_iter())
        {
            if let Message::Connected(connection) = message {
                self.nodes.insert(connection.id, *connection);
            }
        }
        self.nodes.retain(|_, connection| connection.orders.send(Order::Close(ending)).is_ok());
        let patience = if self.job.options.nodes.is_empty() {
            Duration::from_secs(3600)
        } else {
            CLOSE_PATIENCE
        };
        let deadline = Instant::now() + patience;
        while !self.nodes.is_empty()
            && let Ok(message) =
                self.job.receiver.recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            match message {
                Message::Closed(node, report) => {
                    self.nodes.remove(&node);
                    report.inspect(|report| {
                        self.chronicle.report(node, report, self.started.elapsed())
                    });
                }
                Message::Unreachable { link, .. } => self.nodes.retain(|_, node| node.link != link),
                _ => {}
            }
        }
        self.nodes.values().for_each(|connection| connection.node.abandon());
    }
}
