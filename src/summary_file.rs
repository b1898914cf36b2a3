//! `--summary`: how a job ended, for scripts.

use bstr::ByteSlice;
use plimsoll_common::{
    ids::ShortId,
    progress::JobState,
    summary::{Counters, JobTotals, StepSummary, UserCounters},
};
use plimsoll_planner::record::JobAccount;
use serde::Serialize;

use crate::{
    report::advice::{self, Advice},
    side_file::Kind,
};

pub const KIND: Kind = Kind { name: "a summary", recognises };

/// Raised when a field goes, or changes its meaning.
const VERSION: u32 = 1;

fn recognises(head: &[u8]) -> bool {
    head.trim_ascii_start().starts_with(b"{") && head.contains_str("\"plimsoll_summary\":")
}

#[derive(Serialize)]
struct Summary<'a> {
    plimsoll_summary: u32,
    id: &'a ShortId,
    name: &'a str,
    state: JobState,
    error: Option<&'a str>,
    started: String,
    elapsed_ms: u64,
    command: &'a str,
    was_current: bool,
    #[serde(flatten)]
    totals: JobTotals,
    peak_measured_bytes: u64,
    failed_attempts: u64,
    resumed_tasks: u64,
    lost_nodes: Vec<&'a str>,
    counters: UserCounters,
    steps: Vec<Step<'a>>,
    advice: Vec<Advice>,
}

#[derive(Serialize)]
struct Step<'a> {
    name: &'a str,
    output: Option<String>,
    input_bytes: u64,
    map_tasks: u64,
    mapped_records: u64,
    shuffled_bytes: u64,
    shuffle_rounds: u32,
    spilled_bytes: u64,
    output_bytes: u64,
    counters: &'a UserCounters,
    hot_keys: Vec<HotKey<'a>>,
}

#[derive(Serialize)]
struct HotKey<'a> {
    key: &'a str,
    share: f64,
}

pub fn text(account: &JobAccount) -> String {
    let JobAccount { record, summary } = account;
    let (steps, mut all) = (summary.outer_steps(), Counters::default());
    for step in &steps {
        all.add(&step.counters);
    }
    let summary = Summary {
        plimsoll_summary: VERSION,
        id: &record.status.id,
        name: &record.status.name,
        state: record.status.state,
        error: record.error.as_deref(),
        started: humantime::format_rfc3339_seconds(record.status.started()).to_string(),
        elapsed_ms: record.status.elapsed_ms,
        command: &record.command,
        was_current: summary.was_current,
        totals: summary.totals(),
        peak_measured_bytes: summary.fullest_node().map_or(0, |node| node.peak_bytes),
        failed_attempts: summary.failed_attempts,
        resumed_tasks: summary.resumed_tasks,
        lost_nodes: summary.lost_nodes.iter().map(|node| node.name.as_str()).collect(),
        counters: all.user,
        steps: steps.iter().map(step).collect(),
        advice: advice::for_job(account),
    };
    serde_json::to_string_pretty(&summary).expect("every key is text") + "\n"
}

fn step(step: &StepSummary) -> Step<'_> {
    let shares = step.usage.hot_keys.shares();
    let hot_keys = shares
        .map(|(key, share)| HotKey { key: &key.text, share: (share * 1000.0).round() / 1000.0 });
    Step {
        name: &step.name,
        output: step.output.as_ref().map(ToString::to_string),
        input_bytes: step.counters.input_bytes,
        map_tasks: step.map_tasks,
        mapped_records: step.counters.mapped_records,
        shuffled_bytes: step.counters.run_bytes,
        shuffle_rounds: step.shuffle_rounds,
        spilled_bytes: step.counters.spilled_bytes,
        output_bytes: step.counters.output_bytes,
        counters: &step.counters.user,
        hot_keys: hot_keys.take(crate::report::HOTTEST_KEYS).collect(),
    }
}
