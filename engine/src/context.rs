//! Everything that a task server lends to one attempt.

use std::{
    ffi::OsString,
    io::{Read, Write},
    path::PathBuf,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use plimsoll_common::{
    Result,
    calls::WorkerSpec,
    ids::{AttemptId, TaskId},
    input::Piece,
    keyed::Payload,
    step::{Command, Mapper, Reducer, StepSpec},
    task::{PlannedStep, RunRef},
};
use plimsoll_format::{
    input::{Block, Inputs, LineReader, OutputFraming, SplitReader},
    json::Scanner,
};
use plimsoll_memory::Budget;
use plimsoll_worker::{Launcher, Program, Trail, Watch, Worker};

use crate::{
    output::Outputs,
    record::Record,
    rejects::Sieve,
    run::{Extent, RunReader, Scratch},
};

pub struct TaskContext<'a> {
    pub step: &'a PlannedStep,
    pub id: TaskId,
    pub attempt: AttemptId,
    pub budget: Budget,
    pub sizes: Sizes,
    pub inputs: &'a dyn Inputs,
    pub scratch: &'a dyn Scratch,
    pub outputs: &'a dyn Outputs,
    pub home: ProgramHome,
    pub watch: &'a Watch,
    /// Bytes of the task's input that it has read.
    pub progress: &'a AtomicU64,
}

/// How a task shares out its budget.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    pub io_bytes: usize,
    pub sort_bytes: usize,
    pub tight_sort_bytes: usize,
    pub table_bytes: usize,
    pub merge_bytes: usize,
    /// Memory in use that no buffer of the task's stands for.
    pub unseen_bytes: usize,
}

/// Where users' programs run.
pub struct ProgramHome {
    pub launcher: Launcher,
    pub folder: PathBuf,
    pub log: Option<PathBuf>,
    pub echo_stderr: bool,
}

impl TaskContext<'_> {
    /// Reports progress, and fails if the task has been stopped.
    pub fn advance(&self, bytes: u64) -> Result<()> {
        self.progress.fetch_add(bytes, Relaxed);
        self.watch.check()
    }

    /// The form of the mapper's output.
    pub fn framing(&self) -> OutputFraming {
        mapped_framing(&self.step.spec)
    }

    /// Reads `pieces` as blocks of whole records, and reports the progress. Bad records are set
    /// aside, where the step allows that.
    pub fn read_input(
        &self,
        pieces: &[Piece],
        mut take: impl FnMut(Block<'_>) -> Result<()>,
    ) -> Result<()> {
        let input = &self.step.spec.input;
        let reader = self.reader(pieces)?;
        if self.step.spec.tuning.max_bad_records > 0 {
            let mut sieve = Sieve::new(self, pieces);
            let read =
                self.read_blocks(reader.unchecked(), &mut |block| sieve.sift(block, &mut take));
            return sieve.finish(read);
        }
        // Finding the keys of a line checks it too.
        let spec = &self.step.spec;
        let reducer = spec.shuffle.as_ref().map(|shuffle| &shuffle.reducer);
        let is_keyed = spec.mapper == Mapper::Identity
            && spec.has_json_keys()
            && reducer != Some(&Reducer::Deferred(Payload::Record));
        self.read_blocks(reader, &mut |block| {
            if input.is_json && !is_keyed {
                Scanner::check(&block)?;
            }
            take(block)
        })
    }

    /// Reads `pieces` that an earlier step has read and checked in the same form.
    pub(crate) fn read_input_again(
        &self,
        pieces: &[Piece],
        mut take: impl FnMut(Block<'_>) -> Result<()>,
    ) -> Result<()> {
        self.read_blocks(self.reader(pieces)?.unchecked(), &mut take)
    }

    fn reader<'a>(&'a self, pieces: &'a [Piece]) -> Result<SplitReader<'a>> {
        let input = &self.step.spec.input;
        SplitReader::new(input, pieces, self.inputs, &self.budget, self.sizes.io_bytes)
    }

    fn read_blocks(
        &self,
        mut reader: SplitReader<'_>,
        take: &mut dyn FnMut(Block<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut reported = 0;
        while let Some(block) = reader.next_block()? {
            take(block)?;
            let read = reader.bytes_read();
            self.advance(read - reported)?;
            reported = read;
        }
        Ok(())
    }

    /// Calls `take` with each record of one slice of a run.
    pub(crate) fn read_run(
        &self,
        run: &RunRef,
        (slice, slices): (u32, u32),
        mut take: impl FnMut(Record<'_>) -> Result<()>,
    ) -> Result<()> {
        let (chain, extent) = (std::slice::from_ref(run), Extent::Slice { slice, slices });
        let mut memory =
            self.budget.buffer(RunReader::min_bytes(chain).max(self.sizes.io_bytes))?;
        let mut reader = RunReader::new(chain, extent, self.scratch, &mut memory);
        while reader.advance()? {
            take(reader.record())?;
        }
        Ok(())
    }

    pub fn run_program(
        &self,
        command: &Command,
        role: &str,
        env: &[(OsString, OsString)],
        feed: impl FnOnce(&mut dyn Write) -> Result<()>,
        drain: impl FnOnce(&mut dyn Read) -> Result<()> + Send,
    ) -> Result<()> {
        self.launch(command, role, None, env, feed, drain)
    }

    /// `feed` notes in `trail` what it writes, so that a failure can say how far the mapper read.
    pub fn run_mapper(
        &self,
        command: &Command,
        trail: &Trail<'_>,
        env: &[(OsString, OsString)],
        feed: impl FnOnce(&mut dyn Write) -> Result<()>,
        drain: impl FnOnce(&mut dyn Read) -> Result<()> + Send,
    ) -> Result<()> {
        self.launch(command, "mapper", Some(trail), env, feed, drain)
    }

    fn launch(
        &self,
        command: &Command,
        role: &str,
        trail: Option<&Trail<'_>>,
        env: &[(OsString, OsString)],
        feed: impl FnOnce(&mut dyn Write) -> Result<()>,
        drain: impl FnOnce(&mut dyn Read) -> Result<()> + Send,
    ) -> Result<()> {
        let mut env = env.to_vec();
        env.push(("PLIMSOLL_TASK".into(), self.id.to_string().into()));
        env.push(("PLIMSOLL_ATTEMPT".into(), self.attempt.to_string().into()));
        let program = Program { env: &env, trail, ..self.program(command, role) };
        self.home.launcher.run(&program, self.watch, feed, drain)
    }

    /// The worker that the server has lent the task, or else a new one.
    pub fn engage_worker<'w>(&'w self, spec: &'w WorkerSpec) -> Result<Worker<'w>> {
        let program = Program { env: &spec.env, ..self.program(&spec.command, "worker") };
        Worker::engage(&self.home.launcher, &program, self.watch)
    }

    fn program<'p>(&'p self, command: &'p Command, role: &'p str) -> Program<'p> {
        Program {
            command,
            role,
            folder: &self.home.folder,
            env: &[],
            settings: &self.step.spec.programs,
            log: self.home.log.as_deref(),
            echo_stderr: self.home.echo_stderr,
            trail: None,
        }
    }

    /// Reads a program's output as blocks of whole lines.
    pub fn read_lines(
        &self,
        output: &mut dyn Read,
        mut take: impl FnMut(Block<'_>) -> Result<()>,
    ) -> Result<()> {
        let limit = self.step.spec.input.max_record_bytes;
        let mut lines = LineReader::new(output, &self.budget, self.sizes.io_bytes, limit)?;
        while let Some(block) = lines.next_block()? {
            take(block)?;
        }
        Ok(())
    }
}

pub(crate) fn mapped_framing(spec: &StepSpec) -> OutputFraming {
    match spec.mapper {
        Mapper::Identity | Mapper::Keyed(_) => OutputFraming::of(&spec.input),
        _ => OutputFraming::lines(),
    }
}
