//! When a step's input is read.
//!
//! A step is opened once the results that it reads are complete, and is then fed its splits. It is
//! fed again if a map task must be redone whose chunk of a stream has been let go.

use plimsoll_common::{Error, ErrorKind, Result, ids::StepId};

use super::{Driver, Halt, InputRequest, Instruction};
use crate::{scheduler::Event, splits::PackedSplit};

#[derive(Default)]
pub(super) struct Input {
    state: State,
    has_been_fed: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Closed,
    Opening(InputRequest),
    Open,
    Feeding {
        request: InputRequest,
        splits: u32,
    },
}

impl Input {
    fn is_feeding(&self) -> bool {
        matches!(self.state, State::Feeding { .. })
    }

    fn close(&mut self) {
        self.state = State::Closed;
    }
}

impl Driver {
    pub(super) fn advance_input(&mut self, step: StepId) {
        let graph = self.scheduler.graph();
        let input = &mut self.steps[step.index()].input;
        if !graph.step(step).has_work() {
            if input.is_feeding() {
                input.state = State::Open;
                self.instructions.push(Instruction::StopFeed(step));
            }
            return;
        }
        let opens = input.state == State::Closed;
        let feeds = input.state == State::Open && self.scheduler.needs_splits(step);
        if !(opens || feeds) || !graph.has_sources(step) {
            return;
        }
        if input.has_been_fed && !self.settings.steps[step.index()].is_repeatable {
            let problem = "work was lost, and the pipe that it came from cannot be read again";
            return self.halt(Halt::StepFailed(step, Error::input(problem)));
        }
        self.next_request += 1;
        let (request, datasets) =
            (InputRequest { step, serial: self.next_request }, graph.datasets(step));
        if opens {
            input.state = State::Opening(request);
            let guesses_cuts = graph.step(step).shape.guesses_cuts;
            self.instructions.push(Instruction::Open { request, datasets, guesses_cuts });
        } else {
            (input.state, input.has_been_fed) = (State::Feeding { request, splits: 0 }, true);
            self.instructions.push(Instruction::Feed { request, datasets });
        }
    }

    /// Has a step opened again, and leaves none of its tasks in the journal.
    pub(super) fn reopen(&mut self, step: StepId) {
        let input = &mut self.steps[step.index()].input;
        if input.is_feeding() {
            self.instructions.push(Instruction::StopFeed(step));
        }
        input.close();
        self.checkpoints.reset(step);
    }

    pub(super) fn on_opened(&mut self, request: InputRequest, result: Result<()>) {
        let input = &mut self.steps[request.step.index()].input;
        if input.state != State::Opening(request) {
            return;
        }
        match result {
            Ok(()) => {
                input.state = State::Open;
                self.schedule(Event::StepOpened(request.step));
            }
            Err(error) => {
                input.state = State::Closed;
                self.on_unreadable(request.step, error);
            }
        }
    }

    pub(super) fn on_split(
        &mut self,
        request: InputRequest,
        split: PackedSplit,
        hosts: Vec<String>,
    ) {
        let step = request.step;
        let Some(number) = self.splits_fed(request) else { return };
        self.steps[step.index()].input.state = State::Feeding { request, splits: number + 1 };
        let graph = self.graph().step(step);
        let is_as_before = match graph.maps().get(number as usize) {
            Some(&map) => graph.task(map).bytes == split.bytes(),
            None => !graph.has_input_ended(),
        };
        if is_as_before {
            self.schedule(Event::Split { step, number, split, hosts });
        } else {
            self.on_cut_differently();
        }
    }

    pub(super) fn on_fed(&mut self, request: InputRequest, result: Result<()>) {
        let step = request.step;
        let Some(splits) = self.splits_fed(request) else { return };
        self.steps[step.index()].input.state = State::Open;
        match result {
            Ok(()) if (splits as usize) < self.graph().step(step).maps().len() => {
                self.on_cut_differently();
            }
            Ok(()) => self.schedule(Event::InputEnded(step)),
            Err(error) => self.on_unreadable(step, error),
        }
    }

    /// `None` unless `request` is the feed that is going on.
    fn splits_fed(&self, request: InputRequest) -> Option<u32> {
        match self.steps[request.step.index()].input.state {
            State::Feeding { request: current, splits } if current == request => Some(splits),
            _ => None,
        }
    }

    fn on_unreadable(&mut self, reader: StepId, error: Error) {
        match error.kind() {
            ErrorKind::RunLost(run) => self.schedule(Event::DatasetLost { reader, run, error }),
            _ => self.halt_if_running(Halt::StepFailed(reader, error)),
        }
    }

    fn on_cut_differently(&mut self) {
        let problem = "the input is not cut as it was before; the same command now starts afresh";
        self.halt_if_running(Halt::SavedWorkIsWrong(Error::input(problem)));
    }
}
