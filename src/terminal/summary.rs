//! The closing summary of a job that wrote a folder.

use std::fmt;

use plimsoll_common::{location::Location, size::Size, summary::JobSummary};

use super::{Table, count, printable, time};

pub struct Closing<'a> {
    pub summary: &'a JobSummary,
    pub output: &'a Location,
}

impl fmt::Display for Closing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (job, counters) = (self.summary, &self.summary.last_step().counters);
        let mut table = Table::default();
        let mut row = |name: &str, value: String| table.row([format!("  {name}"), value]);
        let maps = count(job.last_step().map_tasks, "map task");
        row("input", format!("{} in {maps}", Size(counters.input_bytes)));
        if job.last_step().shuffle_rounds > 0 {
            let records = count(counters.mapped_records, "record");
            let rounds = count(job.last_step().shuffle_rounds.into(), "round");
            let (bytes, spilled) = (Size(counters.run_bytes), Size(counters.spilled_bytes));
            row("shuffle", format!("{records}, {rounds}, {bytes} of runs, {spilled} spilled"));
        }
        let parts = count(job.last_step().parts.len() as u64, "part");
        row("output", format!("{} in {parts}", Size(counters.output_bytes)));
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

        let output = printable(&self.output.to_string());
        write!(
            f,
            "plimsoll: wrote {output} in {}\n{}",
            time(job.elapsed),
            table.to_string().trim_end()
        )?;
        for (group, values) in &counters.user {
            write!(f, "\n  {}", printable(group))?;
            for (name, value) in values {
                write!(f, "\n    {}={value}", printable(name))?;
            }
        }
        Ok(())
    }
}
