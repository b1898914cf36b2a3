//! A sink at work: the jobs that make its persisted datasets, and then its own, on one thread.

use std::{
    collections::HashSet,
    fs::File,
    sync::Arc,
    thread::{self, JoinHandle},
    time::Duration,
};

use parking_lot::{Condvar, Mutex};
use plimsoll_common::{
    Context, Error, Result,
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
        self.make_persisted(node, &mut HashSet::new())?;
        let (end, output) = sink.into_parts();
        let is_resumed = self.session.0.options.saved_work == SavedWorkUse::Resume;
        // A reader may stop at any record. That is no interruption that the next job should hear of.
        let saves_nothing = stdout.is_some() && (!is_resumed || end.1.is_some());
        let is_written = stdout.is_none();
        let options = JobOptions {
            stdout,
            inputs_are_temporary: saves_nothing,
            ..self.session.0.options.clone()
        };
        let summary = self.run_job(self.compile(node, end, output)?, options)?;
        if is_written && !summary.was_current && !self.session.0.settings.quiet {
            terminal::say(Closing(&summary));
        }
        Ok(())
    }

    /// Makes each persisted dataset that `node` needs and that is not yet there.
    fn make_persisted(&self, node: &Node, seen: &mut HashSet<usize>) -> Result<()> {
        let parents = node.0.origin.parents();
        for parent in &parents {
            if seen.insert(parent.id()) {
                self.make_persisted(parent, seen)?;
            }
        }
        if let (Origin::Persisted(state), [parent]) = (&node.0.origin, &parents[..]) {
            let stored = self.store(parent)?;
            let mut state = state.lock();
            // Where two threads have made it at once, all must go on to read the same.
            if let Persisted::Pending(_) = *state {
                *state = Persisted::Ready(stored);
            }
        }
        Ok(())
    }

    fn store(&self, node: &Node) -> Result<Arc<Stored>> {
        let shared = &self.session.0;
        let mut compiled = self.compile(node, (End::Values, None), unwritten(Layout::Parts))?;
        // A program that is resumed must find the folder again.
        let is_resumed = shared.options.saved_work == SavedWorkUse::Resume;
        let name = if is_resumed {
            let steps = compiled.steps.iter().map(|step| (&step.from, step.spec.without_code()));
            hash(&(std::env::current_dir()?.as_os_str(), steps.collect::<Vec<_>>()))
        } else {
            rand::random()
        };
        let folder = ScratchFolder::new(&shared.scratch_root, &format!("persisted-{name:032x}"));
        let path = folder.create()?.join("records");
        let output = &mut compiled.steps.last_mut().expect("a job has a step").spec.output;
        output.target = Target::Folder { location: path.clone().into(), overwrite: true };
        output.parts = Parts::All;
        let stored = Arc::new(Stored { folder, path, may_be_opaque: compiled.may_be_opaque });
        if is_resumed {
            stored.folder.keep()?;
            shared.kept.lock().push(stored.clone());
        }
        self.run_job(
            compiled,
            JobOptions { inputs_are_temporary: !is_resumed, ..shared.options.clone() },
        )?;
        Ok(stored)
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
