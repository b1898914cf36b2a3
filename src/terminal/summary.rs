//! The closing summary of a job that wrote a folder, or that has steps.

use std::fmt;

use plimsoll_common::{
    location::Location,
    size::Size,
    summary::{JobSummary, StepSummary},
};

use super::{count, printable, table::Table, time};

pub struct Closing<'a>(pub &'a JobSummary);

impl fmt::Display for Closing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let job = self.0;
        let mut table = Table::default();
        let mut row = |name: &str, value: String| table.row([format!("  {name}"), value]);
        for step in &job.outer_steps() {
            if step.name.is_empty() {
                for (name, value) in figures(step) {
                    row(name, value);
                }
            } else {
                row(&format!("step {}", step.name), in_brief(step));
            }
        }
        if let Some(node) = job.fullest_node() {
            let (peak, total) = (Size(node.peak_bytes), Size(node.memory.total_bytes));
            let place = match job.nodes.len() {
                1 => String::new(),
                nodes => format!(" on {}, the fullest of {nodes} nodes", node.name),
            };
            row("peak memory", format!("{peak} of {total}{place}, measured"));
        }
        if job.failed_attempts > 0 {
            row("retried", count(job.failed_attempts, "failed attempt"));
        }
        if job.resumed_tasks > 0 {
            row("resumed", format!("{} from an earlier run", count(job.resumed_tasks, "task")));
        }
        row("job", job.id.to_string());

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
    let mut parts = count(step.part_count, "part");
    if !step.outline.has_shuffle {
        parts += &format!(", {}", count(counters.mapped_records, "record"));
    }
    rows.push(("output", format!("{} in {parts}", Size(counters.output_bytes))));
    rows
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
