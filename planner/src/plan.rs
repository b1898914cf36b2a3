//! A pipeline with the planner's choices made. Once made, a plan never changes.

use std::sync::Arc;

use plimsoll_common::{
    Error, Result,
    file_list::FileList,
    ids::{AttemptId, JobId, StepId, outer_name},
    location::InputFile,
    pipeline::Pipeline,
    size::KIB,
    step::{Layout, Parts, StepSpec, Target},
    task::PlannedStep,
    totals::Totals,
};
use plimsoll_storage::Storage;
use plimsoll_wire::session::Shipment;

use crate::{
    driver::{JournalUse, Settings, Sink, StepSettings},
    identity::Identity,
    listing::{Listing, StepFiles},
    output_by,
    plan_memory::{Held, PlanMemory},
    replay::{Replay, Subject},
    resume::OutputState,
    scheduler::Policy,
    shape::{self, Cut, Fleet, Reasons, Shape},
    splits::{Cutting, SplitPlan},
};

/// On one machine, a disk that failed once will fail again.
const CLUSTER_IO_ATTEMPTS: u32 = 8;
const MIN_CHUNK_BYTES: u64 = 64 * KIB;

pub(crate) struct Plan {
    pub job: JobId,
    pub steps: Vec<StepPlan>,
    /// For each step that reads only files. The others are opened when their sources are complete.
    pub opened: Vec<Option<Arc<OpenStep>>>,
    pub memory: PlanMemory,
}

pub(crate) struct StepPlan {
    pub id: StepId,
    pub name: String,
    /// Its target is what this run of the job writes, which may be nothing.
    pub spec: StepSpec,
    pub sources: Vec<StepId>,
    /// Whether its parts are kept for other steps.
    pub is_read: bool,
    /// Whether it runs even if no other step needs it.
    pub is_wanted: bool,
    pub files: FileList,
    _files_memory: Held,
    pub shipments: Vec<Shipment>,
    pub identity: Identity,
    pub shape: Shape,
    pub reasons: Reasons,
    /// Set for the step that a replay runs one task of.
    pub replay: Option<Replay>,
}

/// A step with what its input says, such as a header, and its splits.
pub(crate) struct OpenStep {
    pub planned: Arc<PlannedStep>,
    pub splits: SplitPlan,
}

/// What a plan is made from, besides the pipeline and its listing.
pub(crate) struct Circumstances<'a> {
    pub job: JobId,
    /// One for each step. A step that has saved work keeps the shape that it began with.
    pub shapes: Vec<(Shape, Reasons)>,
    pub outputs: Vec<OutputState>,
    pub replay: Option<Replay>,
    pub storage: &'a Storage,
    pub memory: PlanMemory,
}

/// The shape that each step would get on this fleet.
pub(crate) fn choose_shapes(
    pipeline: &Pipeline,
    fleet: &Fleet<'_>,
    replay: Option<&Replay>,
) -> Result<Vec<(Shape, Reasons)>> {
    let readers =
        pipeline.steps().filter(|(_, step)| !step.spec.input.locations.is_empty()).count();
    let mut shapes = Vec::new();
    for (_, step) in pipeline.steps() {
        let replay = replay.filter(|replay| replay.step == step.name);
        let chosen = Shape::choose(&step.spec, fleet, replay.and_then(|task| task.capacity));
        let (mut shape, reasons) = chosen.map_err(|error| error.in_step(&step.name))?;
        // Steps may read streams side by side, and then share the room for chunks.
        let share = (shape.chunk_bytes / readers.max(1) as u64).max(MIN_CHUNK_BYTES);
        shape.chunk_bytes = replay.and_then(|task| task.chunk_bytes).unwrap_or(share);
        shapes.push((shape, reasons));
    }
    Ok(shapes)
}

impl Plan {
    pub fn new(pipeline: &Pipeline, listing: Listing, given: Circumstances<'_>) -> Result<Self> {
        let mut steps = Vec::new();
        // The size of the files that each step reads, itself or through other steps.
        let mut input_bytes: Vec<Option<u64>> = Vec::new();
        let listed = listing.steps.into_iter().zip(listing.identities);
        for ((id, step), ((files, identity), (shape, reasons))) in
            pipeline.steps().zip(listed.zip(given.shapes))
        {
            let StepFiles { inputs, shipments, memory, .. } = files;
            let mut spec = step.spec.clone();
            // They are listed now, and every task gets a copy of the spec.
            spec.input.locations = Vec::new();
            let mut step = StepPlan {
                id,
                name: step.name.clone(),
                spec,
                sources: pipeline.sources(id).to_vec(),
                is_read: pipeline.is_read(id),
                is_wanted: pipeline.is_wanted(id),
                files: inputs,
                _files_memory: memory,
                shipments,
                identity,
                shape,
                reasons,
                replay: None,
            };
            let sizes = step.files.iter().map(|file| file.size);
            let behind = step.sources.iter().map(|source| input_bytes[source.index()]);
            let bytes = sizes.chain(behind).try_fold(0u64, |sum, size| sum.checked_add(size?));
            input_bytes.push(bytes);
            step.fit_ranges_to_part_size(bytes);
            step.shape.guesses_cuts &= step.is_repeatable();
            match &given.replay {
                Some(replay) => step.narrow_to(replay)?,
                None => step.follow(given.outputs[id.index()]),
            }
            steps.push(step);
        }
        let mut opened = Vec::new();
        for step in &mut steps {
            let guesses_cuts = step.shape.guesses_cuts;
            let open =
                || step.open(given.job, Vec::new(), guesses_cuts, given.storage, &given.memory);
            let open = step.sources.is_empty().then(open).transpose();
            let open = open.map_err(|error| error.in_step(&step.name))?;
            step.shape.has_chunks = open.as_ref().is_some_and(|open| open.splits.has_streams());
            step.shape.guesses_cuts &= open.as_ref().is_none_or(|open| open.splits.has_guesses());
            opened.push(open.map(Arc::new));
        }
        Ok(Self { job: given.job, steps, opened, memory: given.memory })
    }

    pub fn step(&self, id: StepId) -> &StepPlan {
        &self.steps[id.index()]
    }

    /// The files that a step reads, itself or through its inner steps.
    pub fn files_behind(&self, step: &StepPlan) -> FileList {
        let is_own = |other: &&StepPlan| outer_name(&other.name) == step.name;
        let lists = self.steps.iter().filter(is_own).map(|other| &other.files);
        match lists.filter(|files| !files.is_empty()).collect::<Vec<_>>()[..] {
            [only] => only.clone(),
            ref several => several.iter().copied().flatten().collect(),
        }
    }

    /// `sinks` has one for each step. `loses_nodes` is true where tasks run on other machines.
    pub fn driver_settings(
        &self,
        sinks: &[Sink],
        journal: JournalUse,
        loses_nodes: bool,
    ) -> Settings {
        let steps = self.steps.iter().zip(sinks);
        Settings {
            job: self.job,
            // Random, so that no attempt has the number of one from before an interruption.
            first_attempt: AttemptId(u64::from(rand::random::<u32>()) << 28),
            journal,
            steps: steps.map(|(step, &sink)| step.settings(sink, loses_nodes)).collect(),
        }
    }
}

impl StepPlan {
    pub fn is_inner(&self) -> bool {
        outer_name(&self.name) != self.name
    }

    /// Each key range ends a file, so a small input gets no more ranges than it fills parts.
    fn fit_ranges_to_part_size(&mut self, input_bytes: Option<u64>) {
        let is_asked = self.spec.shuffle.iter().any(|it| it.partitioning.partitions.is_some());
        if self.shape.cut == Cut::ByRange
            && !is_asked
            && let Some(part_bytes) = self.spec.output.shape.part_bytes
            && let Some(bytes) = input_bytes
            && let Some(ranges) = &mut self.shape.partitions
        {
            // Ranges are uneven, and one that is just too large would leave a tiny file.
            let filled = bytes.div_ceil(part_bytes - part_bytes / 8);
            *ranges = filled.clamp(1, u64::from(*ranges)) as u32;
        }
    }

    fn follow(&mut self, output: OutputState) {
        match (output, &mut self.spec.output.target) {
            (OutputState::Current, _) => self.write_nothing(),
            (OutputState::Entangled, Target::Folder { overwrite, .. }) => *overwrite = true,
            _ => {}
        }
    }

    fn write_nothing(&mut self) {
        self.spec.output.target = Target::Unwritten(self.spec.output.target.layout());
        self.is_wanted = false;
    }

    /// In a replay one step writes, to standard output, and the others run only as it needs them.
    fn narrow_to(&mut self, replay: &Replay) -> Result<()> {
        self.write_nothing();
        if replay.step != self.name {
            return Ok(());
        }
        match replay.subject {
            Subject::Map(_) => {
                let combines = self.spec.shuffle.as_ref().is_some_and(|it| it.combiner.is_some());
                self.shape.cut = if combines { Cut::Stream } else { Cut::BySplit };
                self.shape.guesses_cuts = false;
            }
            Subject::Part(part) if part >= self.shape.partitions.unwrap_or(0) => {
                return Err(Error::usage(format_args!("no reducer writes part {part}")));
            }
            Subject::Part(_) => {}
        }
        (self.is_wanted, self.is_read, self.replay) = (true, false, Some(replay.clone()));
        Ok(())
    }

    /// Reads what it must of the step's input. `datasets` are the files of the steps that it reads.
    pub fn open(
        &self,
        job: JobId,
        datasets: Vec<InputFile>,
        guesses_cuts: bool,
        storage: &Storage,
        memory: &PlanMemory,
    ) -> Result<OpenStep> {
        let files = if datasets.is_empty() {
            self.files.clone()
        } else {
            datasets.into_iter().chain(&self.files).collect()
        };
        let cutting = Cutting {
            capacity: self.shape.capacity,
            parts: self.shape.partitions.unwrap_or(0),
            guesses_cuts,
            decodes_in_tasks: self.shape.decodes_in_tasks,
            key_sets: self.shape.key_sets,
        };
        let mut spec = self.spec.clone();
        let splits = SplitPlan::new(&mut spec, files, cutting, storage, memory)?;
        // A step that is cut again has said this already.
        if guesses_cuts == self.shape.guesses_cuts {
            for reason in splits.skipped() {
                tracing::warn!("left out {reason}");
            }
        }
        if let Some(replay) = &self.replay {
            replay.narrow(&mut spec);
        }
        let header = match Totals::of(&spec) {
            Some(totals) => totals.header(&spec),
            None => splits.output_header().to_vec(),
        };
        output_by::resolve(&mut spec, &header)?;
        let part_count = match self.shape.cut {
            Cut::BySplit if !splits.has_streams() => Some(splits.splits().count() as u32),
            _ => self.shape.partitions,
        };
        let planned = PlannedStep {
            job,
            id: self.id,
            hash_partitions: self.shape.hash_partitions(),
            merge_limit: self.shape.merge_limit,
            sort_bytes: shape::sort_bytes(&spec, splits.total_bytes()),
            samples_per_run: self.shape.samples_per_run(splits.splits().count()),
            part_count,
            header,
            is_read: self.is_read,
            is_placed: false,
            spec: spec.salted(job),
        };
        Ok(OpenStep { planned: Arc::new(planned), splits })
    }

    /// The name of one file of the step's result, for messages and for mappers that ask.
    pub fn file_name(&self, number: u32) -> String {
        match self.spec.output.target.layout() {
            Layout::Parts => format!("{}/part-{number:05}", self.name),
            Layout::OneFile => format!("{}/output", self.name),
        }
    }

    /// Whether the output gets a file for a part of this size.
    pub fn publishes_part(&self, output_bytes: u64) -> bool {
        output_bytes > 0 || self.spec.output.parts == Parts::All
    }

    /// Whether its input can be read a second time.
    fn is_repeatable(&self) -> bool {
        self.files.iter().all(|file| file.size.is_some() && !file.location.is_stdin())
    }

    fn settings(&self, sink: Sink, loses_nodes: bool) -> StepSettings {
        let programs = &self.spec.programs;
        let is_replayed = self.replay.is_some();
        let has_runs = self.shape.cut != Cut::BySplit || self.is_read;
        let policy = Policy {
            attempts: if is_replayed { 1 } else { programs.attempts },
            reduce_attempts: programs.reduce_attempts.filter(|_| !is_replayed),
            io_attempts: if loses_nodes { CLUSTER_IO_ATTEMPTS } else { 1 },
            backups: loses_nodes && (programs.backups || !self.spec.runs_programs()),
            maps_per_node: self.spec.tuning.maps_per_node,
            keeps_chunks: loses_nodes && has_runs,
        };
        let only_part = match self.replay.as_ref().map(|replay| replay.subject) {
            Some(Subject::Part(part)) => Some(part),
            _ => None,
        };
        StepSettings {
            name: self.name.clone(),
            identity: self.identity.clone(),
            shape: Shape { keeps_runs: loses_nodes, ..self.shape.clone() },
            sources: self.sources.clone(),
            sink,
            policy,
            is_repeatable: self.is_repeatable(),
            trims: !loses_nodes && !self.spec.runs_programs(),
            only_part,
        }
    }
}
