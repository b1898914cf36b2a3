//! A sink at work: the jobs that make its persisted datasets, and then its own, on one thread.

use std::{
    collections::HashSet,
    fs::File,
    sync::{Arc, Weak},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};
use plimsoll_common::{
    Context, Error, ErrorKind, Result,
    calls::End,
    step::{Layout, OutputSpec, Parts, Target},
    summary::JobSummary,
};
use plimsoll_functions::counters;
use plimsoll_memory::ScratchFolder;
use plimsoll_planner::{Job, JobOptions, SavedWorkUse, Stopper, identity::hash};

use super::{
    compile::{Circumstances, Compiled, Sink, Workers, compile},
    graph::{Node, Origin, Persisted},
    results::Results,
    session::Session,
    stored::Stored,
};
use crate::{
    steps::{self, inner::unwritten},
    terminal::{self, count, log, progress::Display, summary::Closing},
};

/// Compiling goes as deep as the chain of calls.
const STACK_BYTES: usize = 64 << 20;
/// A persisted dataset that took less than this is as well made again.
const WORTH_KEEPING: Duration = Duration::from_secs(2);

/// Dropping it stops the job, and waits until it has.
pub struct RunningJob {
    control: Arc<Control>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Control {
    state: Mutex<State>,
    ended: Condvar,
}

#[derive(Default)]
struct State {
    is_stopped: bool,
    stopper: Option<Stopper>,
    result: Option<Result<()>>,
}

impl RunningJob {
    /// `None` if it has not ended within `patience`.
    pub fn wait(&self, patience: Duration) -> Option<Result<()>> {
        let mut state = self.control.state.lock();
        self.control.ended.wait_while_for(&mut state, |state| state.result.is_none(), patience);
        state.result.clone()
    }

    /// Stops it as Ctrl-C stops a command.
    pub fn interrupt(&self) {
        self.stop(Stopper::interrupt);
    }

    fn stop(&self, how: fn(&Stopper)) {
        let mut state = self.control.state.lock();
        state.is_stopped = true;
        if let Some(stopper) = &state.stopper {
            how(stopper);
        }
    }
}

impl Drop for RunningJob {
    fn drop(&mut self) {
        self.stop(Stopper::dismiss);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

impl Session {
    /// Starts to make the records of `node`, and to send them to `sink`.
    pub fn start(&self, node: &Node, sink: Sink, mut workers: Workers) -> Result<Results> {
        node.check_depth()?;
        let stream = match sink {
            Sink::Folder { .. } => None,
            _ => Some(Arc::new(self.new_scratch_file()?)),
        };
        let control = Arc::new(Control::default());
        let worker_key = self.settle_workers(&mut workers);
        let run = SinkRun { session: self.clone(), workers, worker_key, control: control.clone() };
        let (node, stdout) = (node.clone(), stream.clone());
        let work = move || {
            let work = || log::with_warnings_shown(|| run.run(&node, sink, stdout));
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work))
                .unwrap_or_else(|_| {
                    Err(Error::io("the planner panicked; this is a fault in Plimsoll"))
                });
            run.control.state.lock().result = Some(result);
            run.control.ended.notify_all();
        };
        let builder = thread::Builder::new().name("planner".into()).stack_size(STACK_BYTES);
        let thread = builder.spawn(work).context(|| "cannot start a thread")?;
        Ok(Results::new(RunningJob { control, thread: Some(thread) }, stream))
    }

    fn new_scratch_file(&self) -> Result<File> {
        let folder =
            ScratchFolder::new(&self.0.scratch_root, &format!("{:016x}", rand::random::<u64>()));
        tempfile::tempfile_in(folder.create()?).context(|| folder.path().display())
    }
}

struct SinkRun {
    session: Session,
    workers: Workers,
    worker_key: u128,
    control: Arc<Control>,
}

impl SinkRun {
    fn run(&self, node: &Node, sink: Sink, stdout: Option<Arc<File>>) -> Result<()> {
        let mut persisted = Vec::new();
        let made = self.make_persisted(node, &mut HashSet::new(), &mut persisted);
        let result = made.and_then(|()| self.run_sink(node, sink, stdout));
        // After a failure the program may end, and be run again once it is mended.
        let has_failed = result.as_ref().is_err_and(|error| error.kind() != ErrorKind::Closed);
        for stored in persisted.iter().filter_map(Weak::upgrade) {
            stored.spare(has_failed);
        }
        result
    }

    fn run_sink(&self, node: &Node, sink: Sink, stdout: Option<Arc<File>>) -> Result<()> {
        // A reader that stops is no interruption that the next job should hear of.
        let inputs_are_temporary = match sink {
            Sink::Some { limit } => limit.is_some() || !self.is_resumed(),
            _ => false,
        };
        let (end, output) = sink.into_parts();
        let is_written = stdout.is_none();
        let options = JobOptions { stdout, inputs_are_temporary, ..self.session.0.options.clone() };
        let summary = self.run_job(self.compile(node, end, output)?, options)?;
        if is_written && !summary.was_current && !self.session.0.settings.quiet {
            terminal::say(Closing(&summary));
        }
        Ok(())
    }

    fn is_resumed(&self) -> bool {
        self.session.0.options.saved_work == SavedWorkUse::Resume
    }

    /// Makes each persisted dataset that `node` needs and that is not yet there, and lists all that
    /// it needs.
    fn make_persisted(
        &self,
        node: &Node,
        seen: &mut HashSet<usize>,
        needed: &mut Vec<Weak<Stored>>,
    ) -> Result<()> {
        let parents = node.0.origin.parents();
        for parent in &parents {
            if seen.insert(parent.id()) {
                self.make_persisted(parent, seen, needed)?;
            }
        }
        let Origin::Persisted(state) = &node.0.origin else { return Ok(()) };
        let made = parents.first().map(|parent| self.store(parent)).transpose()?;
        let mut state = state.lock();
        // Where two threads have made it at once, all must go on to read the same.
        if let (Persisted::Pending(_), Some(made)) = (&*state, made) {
            *state = Persisted::Ready(made);
        }
        if let Persisted::Ready(stored) = &*state {
            needed.push(Arc::downgrade(stored));
        }
        Ok(())
    }

    fn store(&self, node: &Node) -> Result<Arc<Stored>> {
        let (shared, start) = (&self.session.0, Instant::now());
        let mut compiled = self.compile(node, (End::Values, None), unwritten(Layout::Parts))?;
        let steps = compiled.steps.iter().map(|step| (&step.from, step.spec.without_code()));
        let identity = hash(&(std::env::current_dir()?.as_os_str(), steps.collect::<Vec<_>>()));
        let mut stored = Stored::claim(&shared.scratch_root, identity)?;
        stored.may_be_opaque = compiled.may_be_opaque;
        let stored = Arc::new(stored);
        let output = &mut compiled.steps.last_mut().expect("a job has a step").spec.output;
        output.target = Target::Folder { location: stored.path.clone().into(), overwrite: true };
        output.parts = Parts::All;
        if self.is_resumed() {
            stored.keep()?;
            shared.kept.lock().push(stored.clone());
        }
        let result = self.run_job(compiled, shared.options.clone());
        if start.elapsed() > WORTH_KEEPING && !self.is_resumed() {
            stored.keep()?;
        }
        stored.spare(result.is_err());
        result.map(|_| stored)
    }

    fn compile(
        &self,
        node: &Node,
        end: (End, Option<u64>),
        output: OutputSpec,
    ) -> Result<Compiled> {
        let shared = &self.session.0;
        let circumstances = Circumstances {
            workers: &self.workers,
            worker_key: self.worker_key,
            env: &shared.settings.env,
            max_bad_records: shared.settings.max_bad_records,
            scratch_root: &shared.scratch_root,
            has_task_nodes: self.session.has_task_nodes(),
        };
        compile(node, end, output, circumstances)
    }

    fn run_job(&self, compiled: Compiled, options: JobOptions) -> Result<JobSummary> {
        let shared = &self.session.0;
        let pipeline = steps::pipeline(compiled.steps)?;
        let job = Job::prepare(&pipeline, options, shared.server.clone())?;
        let mut state = self.control.state.lock();
        if state.is_stopped {
            return Err(Error::cancelled());
        }
        state.stopper = Some(job.stopper());
        drop(state);
        let mut display = (!shared.settings.quiet).then(Display::for_job);
        let summary = job.run(&mut |progress| {
            if let Some(display) = &mut display {
                display.update(progress);
            }
        })?;
        drop(display);
        self.note(&summary);
        Ok(summary)
    }

    /// Keeps what the program may ask for later.
    fn note(&self, summary: &JobSummary) {
        let mut rejects = Vec::new();
        for step in &summary.steps {
            rejects.extend_from_slice(&step.counters.rejects);
            for (name, &amount) in step.counters.user.get(counters::GROUP).into_iter().flatten() {
                counters::add(name, amount);
            }
        }
        if !rejects.is_empty() {
            let records = count(rejects.len() as u64, "bad record");
            terminal::say(format_args!("plimsoll: set aside {records}; the session lists them"));
        }
        rejects.sort();
        self.session.0.rejects.lock().extend(rejects);
    }
}
