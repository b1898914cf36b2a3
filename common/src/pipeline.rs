//! What the user asked for: steps, each with its sources, operators and output.
//!
//! A step's result is what it would have written, read back. So a step that names others in `from`
//! gets the same bytes, in the same files, as a separate command would get from their outputs.
//!
//! A verb may take several steps. The last has the name that the user gave, and messages name only
//! that. The others are its [inner](crate::ids::inner_name) steps.

use std::{collections::HashMap, fmt};

use crate::{
    Error,
    ids::{StepId, outer_name},
    location::Location,
    step::{Mapper, Parts, StepSpec, Target},
};

/// More steps than this are refused: the planner looks at every step for each decision.
pub const MAX_STEPS: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// Empty for the only step of a job that has no others.
    pub name: String,
    /// The steps whose results it reads, in this order and before its own inputs.
    pub from: Vec<String>,
    pub spec: StepSpec,
}

impl Step {
    pub fn outer_name(&self) -> &str {
        outer_name(&self.name)
    }

    pub fn is_inner(&self) -> bool {
        self.outer_name() != self.name
    }
}

/// Steps that form a graph without cycles. Each comes after all that it reads.
#[derive(Clone, Debug, PartialEq)]
pub struct Pipeline {
    steps: Vec<Step>,
    sources: Vec<Vec<StepId>>,
}

/// A mistake in one step. Whoever read the steps from a file can add its line.
#[derive(Clone, Debug, PartialEq)]
pub struct StepError {
    pub step: String,
    /// The setting that is wrong, as a job file names it.
    pub setting: Option<&'static str>,
    pub message: String,
}

impl StepError {
    pub fn new(step: &Step, setting: Option<&'static str>, message: impl fmt::Display) -> Self {
        Self { step: step.outer_name().into(), setting, message: message.to_string() }
    }
}

impl fmt::Display for StepError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.step.is_empty() {
            write!(f, "step {}: ", self.step)?;
        }
        f.write_str(&self.message)
    }
}

impl From<StepError> for Error {
    fn from(error: StepError) -> Self {
        Self::usage(error)
    }
}

impl Pipeline {
    /// A job of one step.
    pub fn single(spec: StepSpec) -> Self {
        let step = Step { name: String::new(), from: Vec::new(), spec };
        Self { steps: vec![step], sources: vec![Vec::new()] }
    }

    /// Checks the steps, and puts them in an order in which they can run.
    pub fn new(steps: Vec<Step>) -> Result<Self, StepError> {
        check_count(&steps)?;
        for (position, step) in steps.iter().enumerate() {
            check_name(step, &steps[..position], &steps)?;
            check_sources(step, &steps)?;
            check_output(step, &steps[..position])?;
        }
        check_standard_input(&steps)?;
        if !steps.iter().any(|step| step.spec.output.target.is_written()) {
            let last = &steps[steps.len() - 1];
            return Err(StepError::new(
                last,
                None,
                "no step has an output; give this one an output",
            ));
        }
        let steps = sort_by_dependency(steps)?;
        let ids: HashMap<_, _> =
            (0..).zip(&steps).map(|(id, step)| (step.name.as_str(), StepId(id))).collect();
        let sources_of = |step: &Step| step.from.iter().map(|name| ids[name.as_str()]).collect();
        let sources = steps.iter().map(sources_of).collect();
        Ok(Self { steps, sources })
    }

    pub fn steps(&self) -> impl Iterator<Item = (StepId, &Step)> {
        (0..).map(StepId).zip(&self.steps)
    }

    pub fn step(&self, id: StepId) -> &Step {
        &self.steps[id.index()]
    }

    /// The step that has the result of the verb which `step` is part of.
    pub fn outer<'a>(&'a self, step: &'a Step) -> &'a Step {
        self.steps.iter().find(|other| other.name == step.outer_name()).unwrap_or(step)
    }

    /// The steps that `id` reads. One that is named twice is read twice.
    pub fn sources(&self, id: StepId) -> &[StepId] {
        &self.sources[id.index()]
    }

    pub fn is_read(&self, id: StepId) -> bool {
        self.sources.iter().any(|sources| sources.contains(&id))
    }

    /// Whether a step runs for its own sake: it has an output, or nothing reads it.
    pub fn is_wanted(&self, id: StepId) -> bool {
        self.step(id).spec.output.target.is_written() || !self.is_read(id)
    }

    /// The steps that have no output, and that no other step reads.
    pub fn dead_ends(&self) -> impl Iterator<Item = &Step> {
        let unread = self.steps().filter(|(id, _)| !self.is_read(*id)).map(|(_, step)| step);
        unread.filter(|step| !step.spec.output.target.is_written())
    }

    /// Has a step read `copies` in place of its own inputs.
    pub fn replace_inputs(&mut self, id: StepId, copies: Vec<Location>) {
        self.steps[id.index()].spec.input.locations = copies;
    }

    pub fn runs_programs(&self) -> bool {
        self.steps.iter().any(|step| step.spec.runs_programs())
    }
}

fn check_count(steps: &[Step]) -> Result<(), StepError> {
    if steps.is_empty() {
        let message = "there are no steps".into();
        return Err(StepError { step: String::new(), setting: None, message });
    }
    match steps.get(MAX_STEPS) {
        Some(step) => {
            Err(StepError::new(step, None, format!("a job has at most {MAX_STEPS} steps")))
        }
        None => Ok(()),
    }
}

fn check_name(step: &Step, earlier: &[Step], all: &[Step]) -> Result<(), StepError> {
    let is_plain = |letter: char| letter.is_alphanumeric() || "-_.".contains(letter);
    let is_right = if step.is_inner() {
        let is_outer = |other: &Step| other.name == step.outer_name();
        all.iter().any(|other| is_outer(other) && matches!(other.spec.mapper, Mapper::Keyed(_)))
    } else if step.name.is_empty() {
        all.iter().all(|other| other.outer_name().is_empty())
    } else {
        step.name.chars().all(is_plain)
    };
    if !is_right {
        let message = "a name is made of letters, digits, -, _ and .".into();
        return Err(StepError { step: step.name.clone(), setting: None, message });
    }
    if earlier.iter().any(|other| other.name == step.name) {
        return Err(StepError::new(step, None, "two steps have this name"));
    }
    Ok(())
}

fn check_sources(step: &Step, all: &[Step]) -> Result<(), StepError> {
    let wrong = |message: String| Err(StepError::new(step, Some("from"), message));
    if step.from.is_empty() && step.spec.input.locations.is_empty() {
        return Err(StepError::new(step, None, "it reads nothing; give it input or from"));
    }
    if !step.from.is_empty() && step.spec.input.index.is_some() {
        return wrong("a step with an index reads files, not other steps".into());
    }
    // The output appears only when the job ends, so the input would be that of an earlier run.
    for other in all.iter().filter(|other| other.name != step.outer_name()) {
        let Some(output) = other.spec.output.target.location() else { continue };
        if let Some(input) = step.spec.input.locations.iter().find(|input| input.overlaps(output)) {
            let name = &other.name;
            let message = format!(
                "its input {input} overlaps the output of {name}; to read that, write from: {name}"
            );
            return Err(StepError::new(step, Some("input"), message));
        }
    }
    for name in &step.from {
        let is_visible =
            |other: &&Step| !other.is_inner() || other.outer_name() == step.outer_name();
        let Some(source) = all.iter().filter(is_visible).find(|other| other.name == *name) else {
            let outer = all.iter().filter(|other| !other.is_inner());
            let names: Vec<_> = outer.map(|other| other.name.as_str()).collect();
            return wrong(format!("no step is named {name:?}; the steps are {}", names.join(", ")));
        };
        if source.spec.output.indexed || source.spec.output.parts == Parts::None {
            return wrong(format!("{name} writes no records that a step could read"));
        }
        if source.spec.output.shape.by.is_some() {
            return wrong(format!(
                "output-by regroups the records of {name}; move that output to a step of its own, \
                 with from: {name}"
            ));
        }
    }
    Ok(())
}

fn check_output(step: &Step, earlier: &[Step]) -> Result<(), StepError> {
    let wrong = |message: String| Err(StepError::new(step, Some("output"), message));
    let output = &step.spec.output;
    // Nothing else must succeed before such an output appears: its step is all of the job, or is
    // the one that all others of a chain of calls lead to.
    if step.name.is_empty() || matches!(step.spec.mapper, Mapper::Calls(_)) {
        return Ok(());
    }
    if output.indexed && !output.target.is_written() {
        return Err(StepError::new(step, Some("index-output"), "the step has no output"));
    }
    if output.target == Target::Stdout || output.target.location().is_some_and(Location::is_stdin) {
        return wrong("a step cannot write to standard output; name a file".into());
    }
    let Some(location) = step.spec.output.target.location() else { return Ok(()) };
    for other in earlier {
        if other.spec.output.target.location().is_some_and(|taken| taken.overlaps(location)) {
            return wrong(format!("its output {location} overlaps that of {}", other.name));
        }
    }
    Ok(())
}

fn check_standard_input(steps: &[Step]) -> Result<(), StepError> {
    let reads_it = |step: &&Step| step.spec.input.locations.iter().any(|input| input.is_stdin());
    let mut readers = steps.iter().filter(reads_it);
    match (readers.next(), readers.next()) {
        (Some(first), Some(second)) => {
            let name = first.outer_name();
            let message = format!("{name} reads standard input already; use from: {name}");
            Err(StepError::new(second, Some("input"), message))
        }
        _ => Ok(()),
    }
}

/// Keeps the given order wherever that is possible.
fn sort_by_dependency(mut waiting: Vec<Step>) -> Result<Vec<Step>, StepError> {
    let mut sorted: Vec<Step> = Vec::new();
    while !waiting.is_empty() {
        let is_placed = |name: &String| sorted.iter().any(|step| step.name == *name);
        match waiting.iter().position(|step| step.from.iter().all(is_placed)) {
            Some(position) => sorted.push(waiting.remove(position)),
            None => return Err(describe_cycle(&waiting)),
        }
    }
    Ok(sorted)
}

/// Every one of `steps` reads another of them, so following those names must lead round.
fn describe_cycle(steps: &[Step]) -> StepError {
    let mut path = vec![&steps[0]];
    loop {
        let last = path[path.len() - 1];
        let next = steps.iter().find(|step| last.from.contains(&step.name));
        let next = next.expect("a step waits only for steps that wait too");
        if let Some(start) = path.iter().position(|step| step.name == next.name) {
            let outer = path[start..].iter().filter(|step| !step.is_inner());
            let names: Vec<_> = outer.map(|step| step.name.as_str()).collect();
            let first = names.first().copied().unwrap_or(&next.name);
            let cycle = format!("{} reads {first}", names.join(" reads "));
            return StepError::new(next, Some("from"), format!("the steps form a cycle: {cycle}"));
        }
        path.push(next);
    }
}
