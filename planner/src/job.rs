//! A job, from its pipeline to the moment it starts.

use std::{path::Path, sync::Arc};

use plimsoll_common::{
    Error, Result,
    ids::{JobId, ShortId},
    pipeline::Pipeline,
    summary::{JobSummary, Progress},
};
use plimsoll_storage::{Storage, StorageSettings};
use plimsoll_wire::{planner_end::Cluster, session::LocalServer};

use crate::{
    journal::SavedStep,
    listing::Listing,
    options::JobOptions,
    plan::{Circumstances, Plan, choose_shapes},
    plan_memory::PlanMemory,
    preview::Preview,
    record::Recorder,
    replay::{Replay, Subject},
    resume::{EarlierRun, OutputState, output_states},
    shape::{Fleet, Reasons, Shape},
    shell::{self, Mailbox, Stopper, Surroundings},
};

/// Chunks are planned to take a sixth of the pool, so they still fit a pool of a quarter the size.
const MOST_CHUNK_SHRINKAGE: u64 = 4;

pub struct Job {
    /// `None` if every output is complete and current.
    plan: Option<Plan>,
    earlier: EarlierRun,
    surroundings: Surroundings,
}

impl Job {
    /// Lists the inputs, looks for saved work, and plans the job. No output is touched yet.
    pub fn prepare(
        pipeline: &Pipeline,
        options: JobOptions,
        server: impl LocalServer + 'static,
    ) -> Result<Self> {
        let surroundings = surroundings(pipeline, options, Arc::new(server));
        let recorder = surroundings.recorder.clone();
        recorder.start();
        let prepared = recorder.capturing(|| Self::plan(pipeline, surroundings));
        prepared.or_else(|error| recorder.finish(Err(error)))
    }

    fn plan(pipeline: &Pipeline, mut surroundings: Surroundings) -> Result<Self> {
        let replay =
            surroundings.options.replay.as_deref().map(str::parse::<Replay>).transpose()?;
        if let Some(replay) = &replay {
            replay.check(pipeline)?;
        }
        let Surroundings { options, storage, server, .. } = &surroundings;
        let memory = plan_memory(server.as_ref());
        let listing = Listing::of(pipeline, storage, &memory)?;
        let mut earlier = EarlierRun::find(pipeline, &listing, options, storage, server.tmpdir())?;
        let outputs = output_states(pipeline, &listing, options, storage);
        let mut wanted = pipeline.steps().filter(|&(id, _)| pipeline.is_wanted(id));
        if wanted.all(|(id, _)| outputs[id.index()] == OutputState::Current) {
            return Ok(Self { plan: None, earlier, surroundings });
        }

        if let Some(replay) = &replay {
            earlier.narrow_to(pipeline, replay);
            // A reducer is replayed where its saved runs are. Anything else runs here.
            if earlier.saved.is_none() || matches!(replay.subject, Subject::Map(_)) {
                surroundings.options.nodes.clear();
                surroundings.cluster = None;
            }
        }
        let mut shapes = shapes(pipeline, &surroundings, replay.as_ref())?;
        keep_saved_shapes(&mut shapes, &earlier)?;
        let circumstances = Circumstances {
            job: earlier.saved.as_ref().map_or_else(|| JobId(rand::random()), |saved| saved.job),
            shapes,
            outputs,
            replay,
            storage: &surroundings.storage,
            memory,
        };
        let plan = Plan::new(pipeline, listing, circumstances)?;
        Ok(Self { plan: Some(plan), earlier, surroundings })
    }

    /// Plans the job as if it had never run, for [`Self::preview`].
    pub fn prepare_preview(
        pipeline: &Pipeline,
        options: JobOptions,
        server: impl LocalServer + 'static,
    ) -> Result<Self> {
        let surroundings = surroundings(pipeline, options, Arc::new(server));
        let memory = plan_memory(surroundings.server.as_ref());
        let listing = Listing::of(pipeline, &surroundings.storage, &memory)?;
        let circumstances = Circumstances {
            job: JobId::default(),
            shapes: shapes(pipeline, &surroundings, None)?,
            outputs: vec![OutputState::Stale; listing.steps.len()],
            replay: None,
            storage: &surroundings.storage,
            memory,
        };
        let plan = Plan::new(pipeline, listing, circumstances)?;
        Ok(Self { plan: Some(plan), earlier: EarlierRun::default(), surroundings })
    }

    /// The tasks to expect, if each step's result is as large as its input.
    pub fn preview(&self) -> Preview {
        let Surroundings { server, options, .. } = &self.surroundings;
        let mut most_sort_bytes = server.sort_bytes();
        if !options.has_task_nodes() {
            most_sort_bytes = most_sort_bytes.min(crate::shape::core_share(&server.status()));
        }
        self.plan.as_ref().map(|plan| Preview::of(plan, most_sort_bytes)).unwrap_or_default()
    }

    pub fn reads(&self, path: &Path) -> bool {
        let mut steps = self.plan.iter().flat_map(|plan| &plan.steps);
        steps.any(|step| self.surroundings.storage.is_among(path, &step.files))
    }

    pub fn stopper(&self) -> Stopper {
        self.surroundings.mailbox.stopper()
    }

    /// What `plimsoll jobs`, `logs`, `cancel` and `report` know this run of the job by.
    pub fn id(&self) -> &ShortId {
        self.surroundings.recorder.id()
    }

    /// Runs the job to its end, and calls `on_progress` ten times a second.
    pub fn run(self, on_progress: &mut dyn FnMut(&Progress)) -> Result<JobSummary> {
        let recorder = self.surroundings.recorder.clone();
        recorder.finish(recorder.capturing(|| self.drive(on_progress)))
    }

    fn drive(mut self, on_progress: &mut dyn FnMut(&Progress)) -> Result<JobSummary> {
        let Some(plan) = self.plan else {
            // The run before was killed between its commit and its cleaning up.
            self.earlier.remove_all(&self.surroundings.options, self.surroundings.server.tmpdir());
            let recorder = &self.surroundings.recorder;
            let id = recorder.id().clone();
            let summary = JobSummary { id, was_current: true, ..JobSummary::default() };
            tracing::info!(job = %summary.id, "every output is complete and current");
            recorder.set_summary(summary.clone());
            return Ok(summary);
        };
        let server = self.surroundings.server.clone();
        let result = shell::run(plan, self.earlier, self.surroundings, on_progress);
        server.release_guards();
        result
    }
}

fn surroundings(
    pipeline: &Pipeline,
    options: JobOptions,
    server: Arc<dyn LocalServer>,
) -> Surroundings {
    let cluster = options.secret.as_ref().filter(|_| options.has_task_nodes()).map(|secret| {
        let buffers = server.buffers().clone();
        Cluster::new(options.nodes.clone(), secret, options.node_timeout(), buffers)
    });
    let storage = Storage::new(StorageSettings::here(&options.config));
    let mailbox = Mailbox::new();
    let recorder = Recorder::new(pipeline, &options, server.status().node, mailbox.stopper());
    Surroundings { options, server, cluster, storage, mailbox, recorder }
}

fn plan_memory(server: &dyn LocalServer) -> PlanMemory {
    PlanMemory::new(server.buffers().clone(), server.status().memory.total_bytes)
}

fn shapes(
    pipeline: &Pipeline,
    Surroundings { options, server, cluster, recorder, .. }: &Surroundings,
    replay: Option<&Replay>,
) -> Result<Vec<(Shape, Reasons)>> {
    let declares_memory = pipeline.steps().any(|(_, it)| it.spec.programs.memory_bytes.is_some());
    let remote = match cluster {
        Some(cluster) if options.load_limit.is_none() || declares_memory => {
            shell::survey(cluster, options, recorder)?
        }
        _ => Vec::new(),
    };
    let fleet = Fleet {
        local: &server.status(),
        remote_count: options.nodes.len(),
        remote: &remote,
        load_limit: options.load_limit,
        sort_bytes: server.sort_bytes(),
    };
    choose_shapes(pipeline, &fleet, replay)
}

/// A step with saved work must be cut as it was before, and its chunks must still fit in memory.
fn keep_saved_shapes(shapes: &mut [(Shape, Reasons)], earlier: &EarlierRun) -> Result<()> {
    let Some(saved) = &earlier.saved else { return Ok(()) };
    let is_too_large = |(step, (shape, _)): (&Option<SavedStep>, &(Shape, Reasons))| {
        step.as_ref().is_some_and(|step| {
            step.shape.has_chunks
                && step.shape.chunk_bytes > MOST_CHUNK_SHRINKAGE * shape.chunk_bytes
        })
    };
    if saved.steps.iter().zip(&*shapes).any(is_too_large) {
        return Err(Error::usage(
            "cannot resume the interrupted job: its compressed input was cut for more memory per \
             core; give it that again, or use --fresh to start again",
        ));
    }
    for (step, (shape, _)) in saved.steps.iter().zip(shapes) {
        if let Some(step) = step {
            *shape = step.shape.clone();
        }
    }
    Ok(())
}
