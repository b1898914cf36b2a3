//! From a graph of calls to steps.
//!
//! Calls on single records pile up in a [`Flow`], until a shuffle or a sink needs their result. They
//! then become one chain: in the map tasks that read the flow's files, or in the reducers of the
//! shuffle before it.

use std::{collections::HashMap, ffi::OsString, os::unix::ffi::OsStrExt, path::Path, sync::Arc};

use bstr::ByteSlice;
use plimsoll_common::{
    Result,
    calls::{
        Booleans, Call, CallMap, CallReduce, Chain, Code, End, Field, Grouping, Payload, Selector,
        Source, TextForm, WorkerSpec,
    },
    csv::Dialect,
    files::FileShape,
    input::{Cleaning, Decompression, Header, InputSpec, RecordForm, Table},
    keyed::Side,
    keys::KeySpec,
    location::Location,
    pipeline::Step,
    step::{
        Command, Compression, Layout, Mapper, OutputSpec, Parts, ProgramSettings, Reducer,
        ShippedFile, StepSpec, Target, Tuning,
    },
};

use super::{
    graph::{CsvOptions, Node, Origin, Persisted, Shuffle},
    stored::Stored,
};
use crate::steps::inner::{sorted_by, unwritten};

/// Larger code goes to each node once, as a file, and not with each task.
const MOST_INLINE_BYTES: usize = 32 << 10;

/// How a language's functions are run.
#[derive(Clone)]
pub struct Workers {
    pub command: Command,
    /// What other nodes need in their job folder for `command`.
    pub shipped: Option<ShippedFile>,
    pub env: Vec<(OsString, OsString)>,
    pub setup: Arc<[u8]>,
    /// Workers are shared among jobs for which this is the same.
    pub identity: u128,
    /// Stands for what functions use that has changed since they were given. It is mostly zero.
    pub drift: u128,
    pub booleans: Booleans,
}

#[derive(Clone)]
pub enum Sink {
    Folder {
        location: Location,
        form: TextForm,
        suffix: Option<String>,
        compression: Option<Compression>,
        overwrite: bool,
    },
    /// The caller reads all records.
    All,
    /// The caller may stop at any record, and stops after `limit` of them at the latest.
    Some { limit: Option<u64> },
    /// The caller reads numbers that add up to the count.
    Count,
}

pub(super) struct Circumstances<'a> {
    pub workers: &'a Workers,
    pub worker_key: u128,
    /// The session's variables, for workers and programs alike.
    pub env: &'a [(OsString, OsString)],
    pub max_bad_records: u64,
    pub scratch_root: &'a Path,
    pub has_task_nodes: bool,
}

pub(super) struct Compiled {
    /// The last has the output.
    pub steps: Vec<Step>,
    /// What the steps read in scratch space, which must stay until they have run.
    pub _files: Vec<Arc<Stored>>,
    pub may_be_opaque: bool,
}

/// Records, and the calls that they have yet to go through.
#[derive(Clone)]
struct Flow {
    /// A step that lacks its last chain, its name and its output.
    step: Step,
    /// Set where that chain is the reducer's.
    grouping: Option<Grouping>,
    calls: Vec<Call>,
    may_be_opaque: bool,
}

struct Compiler<'a> {
    given: Circumstances<'a>,
    steps: Vec<Step>,
    files: Vec<Arc<Stored>>,
    /// How many other nodes read each node.
    readers: HashMap<usize, usize>,
    /// The flows of those that several read.
    shared: HashMap<usize, Vec<Flow>>,
}

/// Every persisted dataset that `node` reads must be ready.
pub(super) fn compile(
    node: &Node,
    (end, limit): (End, Option<u64>),
    output: OutputSpec,
    given: Circumstances<'_>,
) -> Result<Compiled> {
    let (steps, files, readers, shared) = Default::default();
    let mut compiler = Compiler { given, steps, files, readers, shared };
    compiler.count_readers(node);
    let flows = compiler.flows(node)?;
    let flow = compiler.merge(flows)?;
    let may_be_opaque = flow.may_be_opaque;
    compiler.close(flow, (end, limit), output)?;
    let Compiler { mut steps, files, .. } = compiler;
    if let [only] = &mut steps[..] {
        only.name.clear();
    }
    Ok(Compiled { steps, _files: files, may_be_opaque })
}

impl Sink {
    pub(super) fn into_parts(self) -> ((End, Option<u64>), OutputSpec) {
        let stream = OutputSpec { target: Target::Stdout, ..unwritten(Layout::OneFile) };
        match self {
            Self::All => ((End::Values, None), stream),
            Self::Some { limit } => ((End::Values, limit), stream),
            Self::Count => ((End::Count, None), stream),
            Self::Folder { location, form, suffix, compression, overwrite } => {
                let output = OutputSpec {
                    target: Target::Folder { location, overwrite },
                    compression,
                    // An empty file is no Parquet.
                    parts: if form == TextForm::Bytes { Parts::NonEmpty } else { Parts::All },
                    indexed: false,
                    shape: FileShape { suffix, ..FileShape::default() },
                };
                ((End::Text(form), None), output)
            }
        }
    }
}

impl Compiler<'_> {
    fn count_readers(&mut self, node: &Node) {
        for parent in node.0.origin.parents() {
            let readers = self.readers.entry(parent.id()).or_default();
            *readers += 1;
            if *readers == 1 {
                self.count_readers(&parent);
            }
        }
    }

    /// The records of `node` are those of these flows, one after another.
    fn flows(&mut self, node: &Node) -> Result<Vec<Flow>> {
        if let Some(flows) = self.shared.get(&node.id()) {
            return Ok(flows.clone());
        }
        let flows = self.new_flows(node)?;
        let is_source = node.0.origin.parents().is_empty();
        if is_source || self.readers.get(&node.id()).is_none_or(|&readers| readers == 1) {
            return Ok(flows);
        }
        // It is made once, so all its readers see the same records even if a function is random.
        let stored = vec![self.store(flows)?];
        self.shared.insert(node.id(), stored.clone());
        Ok(stored)
    }

    fn new_flows(&mut self, node: &Node) -> Result<Vec<Flow>> {
        let flow = match &node.0.origin {
            Origin::Files { source, locations, folder, csv } => {
                let has_moved = std::env::current_dir()? != *folder;
                let locate = |name: &OsString| {
                    let is_url = name.as_bytes().contains_str("://");
                    let is_path = !is_url && !Location::from(name).is_stdin();
                    if has_moved && is_path { folder.join(name).into() } else { name.into() }
                };
                let locations = locations.iter().map(locate).collect();
                self.reading(*source, InputSpec { locations, ..input_of(*source, *csv) })
            }
            Origin::Read(parent) => {
                let mut flows = self.flows(parent)?;
                if self.given.max_bad_records == 0 {
                    return Ok(flows);
                }
                // In one chain with its reader, a bad record would take all of its file along.
                for flow in &mut flows {
                    flow.step.spec.tuning.max_bad_records = 0;
                }
                self.store(flows)?
            }
            Origin::Items(items) => {
                let mut flow = self.reading_stored(items.stored(self.given.scratch_root)?);
                flow.step.spec.tuning.map_tasks = items.tasks;
                flow
            }
            Origin::Persisted(state) => match state.lock().clone() {
                Persisted::Ready(stored) => self.reading_stored(stored),
                Persisted::Pending(_) => unreachable!("it is made before the job that reads it"),
            },
            Origin::Call(parent, call) => return self.call(parent, call),
            Origin::Union(first, second) => {
                return Ok([self.flows(first)?, self.flows(second)?].concat());
            }
            Origin::Pipe(parent, command) => self.pipe(parent, command)?,
            Origin::Shuffle(parent, shuffle) => self.shuffle(parent, shuffle)?,
            Origin::Join { sides: [left, right], kind, marks_present } => {
                let mut keyed = Vec::new();
                for ((node, key), side) in [(right, Side::Right), (left, Side::Left)] {
                    let end = End::Keyed { key: key.clone(), payload: Payload::Joined(side) };
                    keyed.extend(self.flows(node)?.into_iter().map(|flow| (flow, end.clone())));
                }
                let grouping = Grouping::Join { kind: *kind, marks_present: *marks_present };
                self.sort("join", keyed, grouping)?
            }
        };
        Ok(vec![flow])
    }

    fn call(&mut self, parent: &Node, call: &Call) -> Result<Vec<Flow>> {
        let mut flows = self.flows(parent)?;
        // Such a function writes one file in each task, and cannot take records back.
        if let Call::Batches { is_told_of_end: true, .. } = call {
            let could_take_back = self.given.max_bad_records > 0;
            let mut flow = if could_take_back { self.store(flows)? } else { self.merge(flows)? };
            flow.step.spec.tuning.max_bad_records = 0;
            flows = vec![flow];
        }
        for flow in &mut flows {
            flow.calls.push(call.clone());
            flow.may_be_opaque = true;
        }
        Ok(flows)
    }

    fn pipe(&mut self, parent: &Node, command: &OsString) -> Result<Flow> {
        let lines = InputSpec { decompression: Decompression::Never, ..InputSpec::default() };
        let mut step =
            self.new_step("pipe", lines.clone(), Mapper::Program(Command::Shell(command.clone())));
        for flow in self.flows(parent)? {
            let end = End::Text(TextForm::Lines(self.given.workers.booleans));
            step.from.push(self.close(flow, (end, None), unwritten(Layout::Parts))?);
        }
        let name = self.add(step);
        let mut flow = self.reading(Source::Lines, lines);
        flow.step.from.push(name);
        Ok(flow)
    }

    fn shuffle(&mut self, parent: &Node, shuffle: &Shuffle) -> Result<Flow> {
        let flows = self.flows(parent)?;
        let (name, key, payload, grouping) = match shuffle {
            Shuffle::Distinct { key } => return self.distinct(flows, key),
            &Shuffle::Scatter { seed } => {
                // Only stored records can be numbered.
                let stored = self.store(flows)?;
                return self.sort(
                    "shuffle",
                    vec![(stored, End::Scattered { seed })],
                    Grouping::Each,
                );
            }
            Shuffle::Total { key, value } => {
                let name = if value.is_some() { "sum_by" } else { "count_by" };
                (name, key, Payload::Total(value.clone()), Grouping::Total)
            }
            Shuffle::Fold { key, value, function } => {
                let payload = Payload::Folded { value: value.clone(), function: function.clone() };
                ("reduce_by", key, payload, Grouping::Fold(function.clone()))
            }
            Shuffle::Group { key, order_by, function } => {
                let payload = Payload::Grouped { order_by: order_by.clone() };
                ("group_by", key, payload, Grouping::Function(function.clone()))
            }
            &Shuffle::Sort { ref key, is_reversed } => (
                "sort",
                key,
                Payload::Sorted { value: Selector::Record, is_reversed },
                Grouping::Each,
            ),
        };
        let end = End::Keyed { key: key.clone(), payload };
        self.sort(name, flows.into_iter().map(|flow| (flow, end.clone())).collect(), grouping)
    }

    /// Keeps the first record of each key with its position, and then sorts by that.
    fn distinct(&mut self, flows: Vec<Flow>, key: &Selector) -> Result<Flow> {
        let end = |branch| End::Keyed { key: key.clone(), payload: Payload::Positioned { branch } };
        let keyed = flows.into_iter().zip((0..).map(end)).collect();
        let mut firsts = self.sort("distinct", keyed, Grouping::First)?;
        // Taking a pair apart needs no worker, whatever is in it.
        let may_be_opaque = std::mem::take(&mut firsts.may_be_opaque);
        let [position, value] = [0, 1].map(|index| Selector::Field(Field::Index(index)));
        let end =
            End::Keyed { key: position, payload: Payload::Sorted { value, is_reversed: false } };
        Ok(Flow { may_be_opaque, ..self.sort("distinct", vec![(firsts, end)], Grouping::Each)? })
    }

    /// Brings the entries of some flows together, each made by its own end.
    fn sort(
        &mut self,
        name: &str,
        mut keyed: Vec<(Flow, End)>,
        mut grouping: Grouping,
    ) -> Result<Flow> {
        let has_opaque =
            grouping != Grouping::Total && keyed.iter().any(|(flow, _)| flow.may_be_opaque);
        let may_be_opaque = has_opaque || grouping.function_mut().is_some();
        let mut step = match &keyed[..] {
            [(only, _)] if only.grouping.is_none() => {
                let (flow, end) = keyed.remove(0);
                self.complete(flow, (end, None))?
            }
            _ => {
                let mut forward = self
                    .reading(Source::Stored, input_of(Source::Stored, CsvOptions::default()))
                    .step;
                for (flow, end) in keyed {
                    forward.from.push(self.close(flow, (end, None), unwritten(Layout::Parts))?);
                }
                forward
            }
        };
        step.name = name.into();
        Ok(Flow { step, grouping: Some(grouping), calls: Vec::new(), may_be_opaque })
    }

    fn merge(&mut self, mut flows: Vec<Flow>) -> Result<Flow> {
        if flows.len() == 1 { Ok(flows.remove(0)) } else { self.store(flows) }
    }

    /// Has steps make the flows' records, and returns the flow that reads them back.
    fn store(&mut self, flows: Vec<Flow>) -> Result<Flow> {
        let mut stored =
            self.reading(Source::Stored, input_of(Source::Stored, CsvOptions::default()));
        for flow in flows {
            stored.may_be_opaque |= flow.may_be_opaque;
            stored.step.from.push(self.close(
                flow,
                (End::Values, None),
                unwritten(Layout::Parts),
            )?);
        }
        Ok(stored)
    }

    fn reading_stored(&mut self, stored: Arc<Stored>) -> Flow {
        let locations = vec![stored.path.clone().into()];
        let input = InputSpec { locations, ..input_of(Source::Stored, CsvOptions::default()) };
        let flow =
            Flow { may_be_opaque: stored.may_be_opaque, ..self.reading(Source::Stored, input) };
        self.files.push(stored);
        flow
    }

    fn reading(&self, source: Source, input: InputSpec) -> Flow {
        let map = CallMap { source, chain: None, first_numbers: Vec::new() };
        let step = self.new_step("map", input, Mapper::Calls(Box::new(map)));
        Flow { step, grouping: None, calls: Vec::new(), may_be_opaque: false }
    }

    fn new_step(&self, name: &str, input: InputSpec, mapper: Mapper) -> Step {
        let spec = StepSpec {
            input,
            mapper,
            shuffle: None,
            output: unwritten(Layout::Parts),
            programs: ProgramSettings {
                env: self.given.env.to_vec(),
                ..ProgramSettings::default()
            },
            tuning: Tuning { max_bad_records: self.given.max_bad_records, ..Tuning::default() },
            hadoop: None,
        };
        Step { name: name.into(), from: Vec::new(), spec }
    }

    /// Makes a step of the flow, and returns its name.
    fn close(&mut self, flow: Flow, end: (End, Option<u64>), output: OutputSpec) -> Result<String> {
        let mut step = self.complete(flow, end)?;
        step.spec.output = output;
        Ok(self.add(step))
    }

    fn add(&mut self, mut step: Step) -> String {
        step.name = format!("{}-{}", self.steps.len() + 1, step.name);
        let name = step.name.clone();
        self.steps.push(step);
        name
    }

    /// Gives the flow's step its chain.
    fn complete(&mut self, flow: Flow, (end, limit): (End, Option<u64>)) -> Result<Step> {
        let Flow { mut step, mut grouping, calls, may_be_opaque } = flow;
        let looks_inside = matches!(end, End::Text(_) | End::Keyed { .. });
        let mut chain = Chain { calls, end, limit, worker: None };
        let mut functions = chain.functions_mut();
        functions.extend(grouping.as_mut().and_then(Grouping::function_mut));
        let needs_worker = !functions.is_empty() || looks_inside && may_be_opaque;
        for function in functions {
            function.identity ^= self.given.workers.drift;
            self.move_to_file_if_large(&mut function.code, &mut step.spec.programs)?;
        }
        if needs_worker {
            chain.worker = Some(self.worker(&mut step.spec.programs)?);
        }
        match (grouping, &mut step.spec.mapper) {
            (Some(grouping), _) => {
                let reducer = Reducer::Calls(Box::new(CallReduce { grouping, chain }));
                step.spec.shuffle = Some(sorted_by(KeySpec::whole_record(), reducer));
            }
            (None, Mapper::Calls(map)) => map.chain = Some(chain),
            (None, _) => unreachable!("a flow starts at a mapper of calls"),
        }
        Ok(step)
    }

    fn worker(&mut self, programs: &mut ProgramSettings) -> Result<WorkerSpec> {
        let Circumstances { workers, worker_key, .. } = self.given;
        let mut setup = Code::Inline(workers.setup.clone());
        self.move_to_file_if_large(&mut setup, programs)?;
        if let Some(file) = workers.shipped.as_ref().filter(|it| !programs.files.contains(it)) {
            programs.files.push(file.clone());
        }
        Ok(WorkerSpec {
            key: worker_key,
            command: workers.command.clone(),
            env: workers.env.clone(),
            folder: std::env::current_dir()?.into(),
            setup,
        })
    }

    fn move_to_file_if_large(
        &mut self,
        code: &mut Code,
        programs: &mut ProgramSettings,
    ) -> Result<()> {
        let Code::Inline(bytes) = code else { return Ok(()) };
        if bytes.len() <= MOST_INLINE_BYTES {
            return Ok(());
        }
        let stored = Stored::of_content(self.given.scratch_root, "code", bytes, 0)?;
        *code = Code::File(stored.path.clone().into());
        if self.given.has_task_nodes {
            let name = stored.folder.path().file_name().unwrap_or_default().to_owned();
            let file = ShippedFile { path: stored.path.clone().into(), name: name.clone() };
            if !programs.files.contains(&file) {
                programs.files.push(file);
            }
            *code = Code::File(name);
        }
        self.files.push(Arc::new(stored));
        Ok(())
    }
}

fn input_of(source: Source, CsvOptions { separator, skipped_lines }: CsvOptions) -> InputSpec {
    let text = InputSpec { cleaning: Cleaning::Windows, ..InputSpec::default() };
    match source {
        Source::Lines | Source::JsonLines => text,
        Source::Rows => InputSpec {
            form: RecordForm::Csv(Dialect::new(separator.unwrap_or(b','))),
            header: Header { first_record: true, skipped_lines, ..Header::default() },
            table: Table { follows_header: separator.is_none(), ..Table::default() },
            ..text
        },
        Source::Files => InputSpec {
            form: RecordForm::Whole,
            decompression: Decompression::Never,
            ..InputSpec::default()
        },
        // The planner may cut such a file anywhere, as each task finds its own frames.
        Source::Stored => InputSpec {
            form: RecordForm::Fixed { length: 1, delimiter: Vec::new() },
            decompression: Decompression::Never,
            ..InputSpec::default()
        },
    }
}
