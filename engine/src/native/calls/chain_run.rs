//! One task's run of a chain: it gathers records in frames, has them taken through the calls here or
//! in a worker, and says where a record that failed came from.

use plimsoll_common::{
    Error, ErrorKind, Result,
    calls::{Chain, Grouping},
    input::Piece,
    summary::Position,
};
use plimsoll_format::input::Mark;
use plimsoll_functions::{
    FRAME_BYTES, Language, NoLanguage, Runner,
    protocol::{Assignment, Fault, Kind, Reply, Report, Start, Subject},
    value::SKIP_MARK,
};

use super::connection::Connection;
use crate::{context::TaskContext, rejects::Rejects};

/// Takes a frame that has left the chain, and the number of its records.
pub(super) type Output<'a> = dyn FnMut(&[u8], u64) -> Result<()> + 'a;

pub(super) struct ChainRun<'a> {
    backend: Backend<'a>,
    listener: Listener<'a>,
    /// Values that are yet to be sent.
    pub frame: Vec<u8>,
}

enum Backend<'a> {
    Here(Box<Runner<'static, NoLanguage>>),
    Worker(Box<Connection<'a>>),
}

struct Listener<'a> {
    task: &'a TaskContext<'a>,
    /// Empty unless the records come from the user's files.
    pieces: &'a [Piece],
    output: &'a mut Output<'a>,
    /// The first record of each frame from such a file.
    marks: Vec<Mark>,
    /// In any order: where each is, its text and the cause.
    bad_records: Vec<(Option<Mark>, String, Error)>,
    is_full: bool,
}

impl<'a> ChainRun<'a> {
    /// The frame, a worker's inbox or a runner's output, and as much again for a vector's growth.
    pub const MEMORY_BYTES: usize = 4 * Connection::INBOX_BYTES;

    pub fn start(
        task: &'a TaskContext<'a>,
        (chain, grouping): (&'a Chain, Option<&Grouping>),
        assignment: Assignment,
        pieces: &'a [Piece],
        output: &'a mut Output<'a>,
    ) -> Result<Self> {
        let backend = match &chain.worker {
            Some(worker) => {
                let (chain, grouping) = (chain.clone(), grouping.cloned());
                let job_folder = task.home.folder.clone().into();
                let start = Start { job: task.step.job, chain, grouping, assignment, job_folder };
                Backend::Worker(Box::new(Connection::open(task, worker, &start)?))
            }
            None => {
                let mut load = |_: &_| NoLanguage.load(&[]);
                Backend::Here(Box::new(Runner::new(&NoLanguage, chain, &assignment, &mut load)?))
            }
        };
        let (marks, bad_records) = Default::default();
        let listener = Listener { task, pieces, output, marks, bad_records, is_full: false };
        Ok(Self { backend, listener, frame: Vec::new() })
    }

    /// Fails with [`ErrorKind::Closed`] once the chain needs no more.
    pub fn send(&mut self, frame: &[u8]) -> Result<()> {
        let Self { backend, listener, .. } = self;
        let mut replies = |reply: Reply<'_>| listener.hear(reply);
        match backend {
            Backend::Here(runner) => runner.feed(frame, &mut replies)?,
            Backend::Worker(connection) => connection.send(Kind::Records, frame, &mut replies)?,
        }
        if listener.is_full {
            return Err(Error::new(ErrorKind::Closed, "the chain needs no more records"));
        }
        listener.task.advance(0)
    }

    /// Sends the frame, whose first record is at `mark` in the user's files.
    pub fn send_from(&mut self, mark: Mark) -> Result<()> {
        self.listener.marks.push(mark);
        self.flush()
    }

    #[inline(always)]
    pub fn send_if_full(&mut self) -> Result<()> {
        if self.frame.len() >= FRAME_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let mut frame = std::mem::take(&mut self.frame);
        let usual_bytes = 2 * Connection::INBOX_BYTES;
        let _long_record =
            self.listener.task.budget.lease(frame.len().saturating_sub(usual_bytes))?;
        self.send(&frame)?;
        frame.clear();
        frame.shrink_to(usual_bytes);
        self.frame = frame;
        Ok(())
    }

    /// For a record that cannot be made a value. It takes that record's place in the frame.
    pub fn refuse(&mut self, mark: Mark, record: String, cause: Error) -> Result<()> {
        self.frame.push(SKIP_MARK);
        if self.listener.task.step.spec.tuning.max_bad_records > 0 {
            return self.listener.set_aside(Some(mark), record, cause);
        }
        Err(self.listener.explain(cause, Some(mark), &record, false))
    }

    /// `fed` is how the feeding of records ended.
    pub fn finish(mut self, fed: Result<()>) -> Result<()> {
        let fed = fed.and_then(|()| if self.frame.is_empty() { Ok(()) } else { self.flush() });
        match fed {
            Err(error) if error.kind() == ErrorKind::Closed && self.listener.is_full => {}
            fed => fed?,
        }
        let Self { backend, mut listener, .. } = self;
        let mut replies = |reply: Reply<'_>| listener.hear(reply);
        match backend {
            Backend::Here(runner) => runner.finish(&mut replies)?,
            Backend::Worker(connection) => connection.finish(&mut replies)?,
        }
        listener.report_bad_records()
    }
}

impl Listener<'_> {
    fn hear(&mut self, reply: Reply<'_>) -> Result<()> {
        match reply {
            Reply::Records { bytes, count } => (self.output)(bytes, count),
            Reply::Report(Report::Full | Report::Done { .. }) => {
                self.is_full = true;
                Ok(())
            }
            Reply::Report(Report::SetAside(Fault { error, subject })) => {
                let mark = self.mark_of(&subject);
                let Subject::Record { excerpt, .. } = subject else { return Err(error) };
                // The first line says what went wrong, and a traceback follows it.
                let cause = Error::input(error.to_string().lines().next().unwrap_or_default());
                self.set_aside(mark, excerpt, cause)
            }
            Reply::Report(Report::Failed(Fault { error, subject })) => Err(match &subject {
                Subject::Unknown => error,
                Subject::Group { key } => error.with_note(format_args!("  key: {key}")),
                Subject::Record { excerpt, ends_batch, .. } => {
                    self.explain(error, self.mark_of(&subject), excerpt, *ends_batch)
                }
            }),
        }
    }

    fn mark_of(&self, subject: &Subject) -> Option<Mark> {
        let &Subject::Record { frame, index, .. } = subject else { return None };
        let first = self.marks.get(frame as usize)?;
        Some(Mark { records_before: first.records_before + index, ..*first })
    }

    fn explain(&self, error: Error, mark: Option<Mark>, record: &str, ends_batch: bool) -> Error {
        let label = if ends_batch { "last record of the batch" } else { "record" };
        let error = error.with_note(format_args!("  {label}: {record}"));
        let Some(mark) = mark else { return error };
        let file = self.pieces[mark.piece].source.location();
        let positions = Rejects::new(self.task, self.pieces).positions(&[mark]);
        let position = positions.map_or(Position::Unknown, |positions| positions[0]);
        error.with_note(format_args!("  from: {file}{position}"))
    }

    fn set_aside(&mut self, mark: Option<Mark>, record: String, cause: Error) -> Result<()> {
        self.bad_records.push((mark, record, cause));
        let is_too_many =
            self.bad_records.len() as u64 > self.task.step.spec.tuning.max_bad_records;
        if is_too_many { self.report_bad_records() } else { Ok(()) }
    }

    /// Fails if they are too many.
    fn report_bad_records(&mut self) -> Result<()> {
        self.bad_records.sort_by_key(|(mark, ..)| *mark);
        let mut rejects = Rejects::new(self.task, self.pieces);
        for (mark, record, cause) in self.bad_records.drain(..) {
            match mark {
                Some(mark) => rejects.add(mark, record.as_bytes(), &cause)?,
                None => rejects.add_unplaced(record.as_bytes(), &cause)?,
            }
        }
        rejects.finish()
    }
}
