//! What the driver is told, and what it asks for.

use plimsoll_common::{
    Error, Result,
    checksum::Checksum,
    ids::{AttemptId, NodeId, RunId, StepId, TaskRef},
    task::{DatasetRuns, Outcome, RunInfo, RunRef},
};

use crate::{
    journal::{Record, SavedWork},
    scheduler::{NodeEvent, TaskFailure},
    splits::PackedSplit,
};

/// One request to read a step's input. Answers to an earlier one are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InputRequest {
    pub step: StepId,
    pub serial: u64,
}

#[derive(Debug)]
pub enum Event {
    /// Time has passed.
    Tick,
    Node(NodeEvent),
    /// Answers [`Instruction::Open`].
    Opened {
        request: InputRequest,
        result: Result<()>,
    },
    /// Answers [`Instruction::Feed`], once for each split in input order.
    Split {
        request: InputRequest,
        split: PackedSplit,
        hosts: Vec<String>,
    },
    /// Comes after the last split.
    Fed {
        request: InputRequest,
        result: Result<()>,
    },
    /// Answers [`Instruction::Start`].
    Finished {
        attempt: AttemptId,
        result: Result<Outcome>,
    },
    /// Answers [`Instruction::Emit`] and [`Instruction::Place`]: the stream now has `bytes`.
    Emitted {
        step: StepId,
        attempt: AttemptId,
        bytes: u64,
    },
    /// Answers [`Instruction::Place`]: the run cannot be read, and the stream is as it was.
    NotPlaced {
        step: StepId,
        run: RunId,
        error: Error,
    },
    /// Answers [`Instruction::SaveRuns`]. Without an error, the others can never be saved.
    RunsSaved {
        node: NodeId,
        saved: Vec<RunId>,
        error: Option<Error>,
    },
    /// Answers [`Instruction::SyncParts`].
    PartsSynced {
        step: StepId,
        result: Result<()>,
    },
    /// Answers [`Instruction::SyncStream`].
    StreamSynced {
        step: StepId,
        result: Result<Checksum>,
    },
    /// Answers [`Instruction::WriteJournal`].
    JournalWritten(Result<()>),
    /// Answers [`Instruction::Seal`] and [`Instruction::Publish`].
    Committed(Result<()>),
    Halt(Halt),
}

#[derive(Debug, PartialEq)]
pub enum Instruction {
    /// Reads what the step's settings need of its input, such as a header, and plans its splits.
    Open {
        request: InputRequest,
        datasets: Vec<DatasetRuns>,
        /// Replaces what the step's shape said at the start.
        guesses_cuts: bool,
    },
    /// Lists the splits of a step that is open. It ends any earlier feed of that step.
    Feed {
        request: InputRequest,
        datasets: Vec<DatasetRuns>,
    },
    StopFeed(StepId),
    /// The feed may read one more chunk.
    ChunkUsed {
        step: StepId,
        number: u32,
        is_kept: bool,
    },

    /// [`super::Driver::work`] says what the task has to do, until the next event.
    Start {
        node: NodeId,
        task: TaskRef,
        attempt: AttemptId,
    },
    Cancel {
        node: NodeId,
        attempt: AttemptId,
    },
    Release {
        node: NodeId,
        runs: Vec<RunId>,
    },
    /// These runs are saved, and need not stay in memory.
    Shelve {
        node: NodeId,
        runs: Vec<RunId>,
    },
    /// No task will read the keys before `key` from these runs again.
    Trim {
        node: NodeId,
        runs: Vec<RunInfo>,
        key: Vec<u8>,
    },

    /// This attempt's part is the next of the step's stream. The attempt may still be running.
    Emit {
        step: StepId,
        attempt: AttemptId,
    },
    /// Takes back every [`Self::Emit`] of the step from this attempt's on.
    Withdraw {
        step: StepId,
        attempt: AttemptId,
    },
    /// This attempt's part will never be emitted.
    Discard {
        step: StepId,
        attempt: AttemptId,
    },
    /// Adds the part that this run holds to the step's stream. An empty part has no run.
    Place {
        step: StepId,
        attempt: AttemptId,
        run: Option<RunRef>,
    },
    /// Empties the step's stream.
    RestartStream(StepId),

    SaveRuns {
        node: NodeId,
        runs: Vec<RunId>,
    },
    SyncParts {
        step: StepId,
        files: Vec<(AttemptId, String)>,
    },
    /// Syncs the stream, and takes the checksum of its first `bytes`.
    SyncStream {
        step: StepId,
        bytes: u64,
    },
    /// Appends the records, or with `replaces`, makes them the whole journal.
    WriteJournal {
        records: Vec<Record>,
        replaces: bool,
    },

    /// Does all of every output's commit that can be done out of sight.
    Seal,
    /// Makes every output appear.
    Publish,

    Tell(Notice),
    /// The last instruction.
    End(Ending),
}

/// What the user should hear of while the job goes on.
#[derive(Debug, PartialEq)]
pub enum Notice {
    Retrying { task: TaskRef, node: NodeId, error: Error },
    SetAside(NodeId),
    CannotSave(Error),
}

/// Why a job ends before it is done.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    TaskFailed(TaskFailure),
    /// The step's input cannot be read.
    StepFailed(StepId, Error),
    Failed(Error),
    /// What was saved does not fit the input, and must go.
    SavedWorkIsWrong(Error),
    /// By the user, who is waiting. A short job just ends.
    Interrupted,
    /// By a batch system or a closed terminal. Even a short job saves its work.
    Terminated,
}

#[derive(Debug, PartialEq)]
pub struct Ending {
    /// `None` if the outputs are published.
    pub halt: Option<Halt>,
    /// Where set, the journal, the staged outputs and the saved runs must stay.
    pub saved: Option<SavedWork>,
}
