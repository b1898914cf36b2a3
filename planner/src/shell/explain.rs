//! Puts what the driver reports into words: what failed where, and how to go on.

use std::fmt::Write;

use plimsoll_common::{
    Error, ErrorKind,
    ids::{NodeId, StepId, TaskRef},
    input::{Piece, Source},
};

use super::Shell;
use crate::{
    driver::{Halt, Notice},
    graph::Role,
    journal::SavedWork,
    record::REPORTED,
    replay::{Replay, Subject},
    resume,
    scheduler::TaskFailure,
};

const SHOWN_PIECES: usize = 3;

impl Shell {
    pub(super) fn show(&mut self, notice: Notice) {
        match notice {
            Notice::Retrying { task, node, error } => {
                if self.log.shows_retry() {
                    let (task, error) = (self.task_on_node(task, node), error.to_string());
                    tracing::warn!(target: REPORTED, "{task} will run again: {}", error.lines().next().unwrap_or(""));
                }
            }
            Notice::SetAside(node) => {
                tracing::warn!("{} keeps failing, and gets no more tasks", self.log.name(node));
            }
            Notice::CannotSave(error) => {
                tracing::warn!("cannot save finished work in case the job is interrupted: {error}");
            }
        }
    }

    pub(super) fn explain(&self, halt: Halt, saved: Option<SavedWork>) -> Error {
        let error = match halt {
            Halt::TaskFailed(failure) => self.explain_task(failure),
            Halt::StepFailed(step, error) => error.in_step(&self.plan.step(step).name),
            Halt::Failed(error) | Halt::SavedWorkIsWrong(error) => error,
            Halt::Interrupted | Halt::Terminated => match self.surroundings.recorder.cancelled_by()
            {
                Some(by) => Error::new(ErrorKind::Cancelled, format_args!("cancelled by {by}")),
                None => Error::new(ErrorKind::Cancelled, "interrupted"),
            },
        };
        let error = self.surroundings.recorder.mention_in(error);
        let Some(saved) = saved else { return error };
        let runs_programs = self.plan.steps.iter().any(|step| step.spec.runs_programs());
        let how = match (&self.surroundings.options.command_line, runs_programs) {
            (Some(command), true) => format!("to go on, run\n  {command} --resume"),
            (Some(command), false) => format!("the same command goes on from here:\n  {command}"),
            (None, _) => "to go on, set the session's resume to true".into(),
        };
        error.with_note(format_args!("saved {}; {how}", resume::describe(saved)))
    }

    /// Errors in the data or the output name their own place. The others need their task's.
    fn explain_task(&self, TaskFailure { task, node, attempts, error }: TaskFailure) -> Error {
        let names_its_place = match error.kind() {
            ErrorKind::Input | ErrorKind::Output | ErrorKind::Closed => true,
            ErrorKind::Program | ErrorKind::Memory => false,
            _ => !self.surroundings.options.has_task_nodes(),
        };
        if names_its_place {
            return error.in_step(&self.plan.step(task.step).name);
        }
        let times = if attempts > 1 { format!(" {attempts} times") } else { String::new() };
        let (name, details) = (self.task_on_node(task, node), self.task_details(task, &error));
        Error::new(error.kind(), format_args!("{name} failed{times}: {error}{details}"))
    }

    /// "map task 3", or "step unique: shuffle task 17 on a1:7420".
    fn task_on_node(&self, task: TaskRef, node: NodeId) -> String {
        let mut name = match self.driver.graph().task(task).role {
            Role::Map { number } => format!("map task {number}"),
            Role::Sort => format!("sort task {}", task.id),
            Role::Shuffle(_) => format!("shuffle task {}", task.id),
        };
        if self.surroundings.options.has_task_nodes() {
            name = format!("{name} on {}", self.log.name(node));
        }
        match plimsoll_common::ids::outer_name(&self.plan.step(task.step).name) {
            "" => name,
            step => format!("step {step}: {name}"),
        }
    }

    /// The lines that say what a failed task read, and how to run it again.
    fn task_details(&self, task: TaskRef, error: &Error) -> String {
        let (graph, step) = (self.driver.graph().step(task.step), self.plan.step(task.step));
        let origin = match graph.task(task.id).role {
            Role::Sort => graph.input_tasks(task.id).next().unwrap_or(task.id),
            _ => task.id,
        };
        let mut text = String::new();
        let subject = match (&graph.task(origin).role, error.part()) {
            (&Role::Map { number }, _) => {
                for input in self.split_inputs(task.step, number) {
                    let _ = write!(text, "\n  input: {input}");
                }
                Subject::Map(number)
            }
            (_, Some(part)) => {
                let _ = write!(text, "\n  input: partition {part}");
                Subject::Part(part)
            }
            (_, None) => return text,
        };
        let options = &self.surroundings.options;
        if let Some(command) = &options.command_line
            && error.kind() == ErrorKind::Program
            && options.replay.is_none()
        {
            let replay = Replay {
                step: step.name.clone(),
                subject,
                capacity: Some(step.shape.capacity),
                chunk_bytes: step.shape.has_chunks.then_some(step.shape.chunk_bytes),
            };
            let _ = write!(text, "\n  replay: {command} --replay {replay}");
        }
        text
    }

    /// What a map task reads, a line for each of its first few pieces.
    pub(super) fn split_inputs(&self, step: StepId, number: u32) -> Vec<String> {
        let Some(split) = self.driver.split(step, number) else { return Vec::new() };
        let pieces = split.unpack().pieces;
        let mut lines: Vec<_> = pieces.iter().take(SHOWN_PIECES).map(describe_piece).collect();
        if pieces.len() > SHOWN_PIECES {
            lines.push(format!("{} more files", pieces.len() - SHOWN_PIECES));
        }
        lines
    }
}

fn describe_piece(piece: &Piece) -> String {
    let start = match piece.source {
        Source::File(_) => piece.offset,
        Source::Chunk { bytes_before, .. } => bytes_before,
    };
    format!("{}, bytes {start}-{}", piece.source.location(), start + piece.length)
}
