//! The closing summary of a job that wrote a folder, or that has steps.

use std::{borrow::Cow, fmt};

use plimsoll_common::{
    files::parse_slice_name,
    ids::outer_name,
    location::Location,
    size::Size,
    summary::{JobSummary, PartFile, StepSummary},
};

use super::{
    table::Table,
    text::{count, printable, time},
};

pub struct Closing<'a>(pub &'a JobSummary);

impl fmt::Display for Closing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let job = self.0;
        let mut table = Table::default();
        let mut row = |name: &str, value: String| table.row([format!("  {name}"), value]);
        for step in job.steps.iter().filter(|step| outer_name(&step.name) == step.name) {
            let step = &with_inner_steps(step, &job.steps);
            if step.name.is_empty() {
                for (name, value) in figures(step) {
                    row(name, value);
                }
            } else {
                row(&format!("step {}", step.name), in_brief(step));
            }
        }
        if let Some(node) = job.fullest_node() {
            let (peak, total) = (Size(node.peak_bytes), Size(node.memory_bytes));
            let place = match job.nodes.len() {
                1 => String::new(),
                nodes => format!(" on {}, the fullest of {nodes} nodes", node.name),
            };
            row("peak memory", format!("{peak} of {total}{place}"));
        }
        if job.failed_attempts > 0 {
            row("retried", count(job.failed_attempts, "failed attempt"));
        }
        if job.resumed_tasks > 0 {
            row("resumed", format!("{} from an earlier run", count(job.resumed_tasks, "task")));
        }

        let output = outputs(job.steps.iter().filter_map(|step| step.output.as_ref()));
        write!(
            f,
            "plimsoll: wrote {output} in {}\n{}",
            time(job.elapsed),
            table.to_string().trim_end()
        )?;
        for step in &job.steps {
            let owner =
                if step.name.is_empty() { String::new() } else { format!("step {}: ", step.name) };
            for (group, values) in &step.counters.user {
                write!(f, "\n  {owner}{}", printable(group))?;
                for (name, value) in values {
                    write!(f, "\n    {}={value}", printable(name))?;
                }
            }
        }
        Ok(())
    }
}

/// The names of a job's outputs, on one line.
pub fn outputs<'a>(locations: impl Iterator<Item = &'a Location>) -> String {
    let names: Vec<_> = locations.map(|location| printable(&location.to_string())).collect();
    names.join(", ")
}

/// The figures of a whole verb: it reads in the inner steps that have no shuffle, and the first
/// shuffle is the one that counts its records.
fn with_inner_steps<'a>(step: &'a StepSummary, all: &[StepSummary]) -> Cow<'a, StepSummary> {
    let is_inner =
        |other: &&StepSummary| other.name != step.name && outer_name(&other.name) == step.name;
    if !all.iter().any(|other| is_inner(&other)) {
        return Cow::Borrowed(step);
    }
    let mut whole = step.clone();
    (whole.counters.input_bytes, whole.map_tasks) = (0, 0);
    for inner in all.iter().filter(is_inner) {
        whole.counters.run_bytes += inner.counters.run_bytes;
        whole.counters.spilled_bytes += inner.counters.spilled_bytes;
        if inner.shuffle_rounds == 0 {
            whole.counters.input_bytes += inner.counters.input_bytes;
            whole.map_tasks += inner.map_tasks;
        } else if whole.shuffle_rounds == 0 {
            whole.shuffle_rounds = inner.shuffle_rounds;
            whole.counters.mapped_records = inner.counters.mapped_records;
        }
    }
    Cow::Owned(whole)
}

fn figures(step: &StepSummary) -> Vec<(&'static str, String)> {
    let counters = &step.counters;
    let maps = count(step.map_tasks, "map task");
    let mut rows = vec![("input", format!("{} in {maps}", Size(counters.input_bytes)))];
    if step.shuffle_rounds > 0 {
        let records = count(counters.mapped_records, "record");
        let rounds = count(step.shuffle_rounds.into(), "round");
        let (bytes, spilled) = (Size(counters.run_bytes), Size(counters.spilled_bytes));
        rows.push(("shuffle", format!("{records}, {rounds}, {bytes} of runs, {spilled} spilled")));
    }
    let files: usize = step.parts.iter().map(|part| part.files.len()).sum();
    let is_sliced = step.parts.iter().flat_map(|part| &part.files).any(is_slice);
    let parts =
        count(if is_sliced || files == 0 { files } else { step.parts.len() } as u64, "part");
    rows.push(("output", format!("{} in {parts}", Size(counters.output_bytes))));
    rows
}

fn is_slice(file: &PartFile) -> bool {
    file.name.rsplit('/').next().and_then(parse_slice_name).is_some()
}

fn in_brief(step: &StepSummary) -> String {
    let counters = &step.counters;
    let mut text = format!("read {}", Size(counters.input_bytes));
    if step.shuffle_rounds > 0 {
        text += &format!(", shuffled {}", count(counters.mapped_records, "record"));
    }
    if counters.spilled_bytes > 0 {
        text += &format!(", spilled {}", Size(counters.spilled_bytes));
    }
    let size = Size(counters.output_bytes);
    match &step.output {
        Some(output) => format!("{text}, wrote {size} to {output}"),
        None => format!("{text}, made {size}"),
    }
}
