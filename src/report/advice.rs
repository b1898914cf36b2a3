//! Where a setting cost time: each rule pairs something measured with the key that changes it.

use std::time::Duration;

use maud::{Markup, html};
use plimsoll_common::{
    ids::StepId,
    pipeline::Pipeline,
    size::Size,
    status::PoolState,
    step::Layout,
    summary::{AttemptResult, AttemptSummary, JobSummary, StepSummary, TaskKind},
};

use crate::terminal::{count, time};

/// What was seen, and what to do. Text between backticks is a flag or key.
type Advice = Option<(String, &'static str)>;

pub(super) fn section(pipeline: &Pipeline, job: &JobSummary) -> Markup {
    let general = [scarcity(job), evictions(job), failures(job), separate_sorts(job)];
    let mut advice: Vec<_> = general.into_iter().flatten().collect();
    for ((id, step), summary) in pipeline.steps().zip(&job.steps) {
        let mut own = vec![spills(summary), rounds(summary), few_maps(job, id)];
        if step.spec.output.target.layout() == Layout::Parts
            && step.spec.shuffle.is_some()
            && !step.is_inner()
        {
            own.extend([skew(job, summary), few_parts(job, id)]);
        }
        for (seen, remedy) in own.into_iter().flatten() {
            let seen =
                if step.name.is_empty() { seen } else { format!("Step {}: {seen}", step.name) };
            advice.push((seen, remedy));
        }
    }
    html! {
        section #advice {
            h2 { "Advice" }
            @if advice.is_empty() { p.muted { "No setting is seen to have cost time." } }
            ul {
                @for (seen, remedy) in advice {
                    li {
                        b { (seen) } " "
                        @for (index, text) in remedy.split('`').enumerate() {
                            @if index % 2 == 1 { code { (text) } } @else { (text) }
                        }
                    }
                }
            }
        }
    }
}

fn spills(step: &StepSummary) -> Advice {
    let (spilled, all) = (step.counters.spilled_bytes, step.counters.run_bytes);
    (spilled > all / 10).then(|| {
        (
            format!("{} of {} of runs went to disk.", Size(spilled), Size(all)),
            "Raise `--memory` or the `mr_shm_` marks, shrink the runs with `--combiner`, \
             or point `--tmpdir` at a faster disk.",
        )
    })
}

fn scarcity(job: &JobSummary) -> Advice {
    let samples = || job.nodes.iter().flat_map(|node| &node.samples);
    let scarce = samples().filter(|(_, pools)| pools.buf.state != PoolState::Normal).count();
    let percent = 100 * scarce / samples().count().max(1);
    (percent >= 25).then(|| {
        (
            format!("buf was scarce in {percent}% of the samples, so buffers were tight."),
            "Raise `--memory` or `mr_buf_high`, or lower `--cores` so that fewer tasks share it.",
        )
    })
}

fn evictions(job: &JobSummary) -> Advice {
    let (attempts, lost) = spent(job, |attempt| attempt.result == AttemptResult::Evicted)?;
    Some((
        format!("Freeing memory cost {attempts} and {lost} of work."),
        "Declare what one program needs with `--task-memory`, and fewer start at once.",
    ))
}

fn failures(job: &JobSummary) -> Advice {
    let (attempts, lost) = spent(job, |attempt| attempt.result == AttemptResult::Failed)?;
    Some((
        format!("{attempts} failed, after {lost} of work."),
        "The job's messages give each cause. If it was time, raise `--task-timeout`.",
    ))
}

fn rounds(step: &StepSummary) -> Advice {
    (step.shuffle_rounds > 1).then(|| {
        (
            format!("The shuffle took {} rounds, each a pass over the data.", step.shuffle_rounds),
            "Raise `--merge-limit`, or make fewer runs with more `--memory` and `mr_sort_size`.",
        )
    })
}

fn separate_sorts(job: &JobSummary) -> Advice {
    let (attempts, took) = spent(job, |attempt| attempt.kind == TaskKind::Sort)?;
    Some((
        format!("Sorting apart from mapping took {attempts} and {took} of work."),
        "Drop `--no-emap`, or lower `--task-memory` so that a mapper and a sort fit together.",
    ))
}

fn few_maps(job: &JobSummary, id: StepId) -> Advice {
    let step = &job.steps[id.index()];
    let is_map = |attempt: &AttemptSummary| matches!(attempt.kind, TaskKind::Map | TaskKind::Emap);
    (step.map_tasks < cores(job) && is_slow(job, id, is_map)).then(|| {
        (
            format!(
                "{} left some of {} cores idle.",
                count(step.map_tasks, "map task"),
                cores(job)
            ),
            "Raise `--map-tasks` or `mr_task_load_limit`.",
        )
    })
}

fn few_parts(job: &JobSummary, id: StepId) -> Advice {
    let step = &job.steps[id.index()];
    let parts = step.parts.len() as u64;
    (parts < cores(job) && is_slow(job, id, |attempt| attempt.kind == TaskKind::Shuffle)).then(
        || {
            (
                format!("{} left some of {} cores idle.", count(parts, "partition"), cores(job)),
                "Raise `--partitions`.",
            )
        },
    )
}

fn skew(job: &JobSummary, step: &StepSummary) -> Advice {
    let heaviest = step.parts.iter().max_by_key(|part| part.input_bytes)?;
    let total: u64 = step.parts.iter().map(|part| part.input_bytes).sum();
    let others = (step.parts.len() as u64).checked_sub(1).filter(|&others| others > 0)?;
    let typical = (total - heaviest.input_bytes) / others;
    // A partition holds the job up only if it is more than one core's share.
    (heaviest.input_bytes > (3 * typical).max(total / cores(job).max(1))).then(|| {
        let percent = 100.0 * heaviest.input_bytes as f64 / total as f64;
        (
            format!("Partition {} holds {percent:.0}% of the shuffled bytes.", heaviest.number),
            "One key is probably hot. Shrink it with `--combiner` or a built-in reducer, \
             or spread it with a finer `--partition-key`.",
        )
    })
}

fn cores(job: &JobSummary) -> u64 {
    job.nodes.iter().map(|node| u64::from(node.cores)).sum()
}

/// Whether one of these attempts took long enough that sharing it out would show.
fn is_slow(job: &JobSummary, step: StepId, chosen: impl Fn(&AttemptSummary) -> bool) -> bool {
    let long = (job.elapsed / 4).max(Duration::from_millis(500));
    let mut attempts = job.attempts.iter().filter(|attempt| attempt.task.step == step);
    attempts.any(|it| chosen(it) && it.end.saturating_sub(it.start) > long)
}

/// How many such attempts there were and how long they took, if there were any.
fn spent(job: &JobSummary, chosen: impl Fn(&AttemptSummary) -> bool) -> Option<(String, String)> {
    let times =
        job.attempts.iter().filter(|it| chosen(it)).map(|it| it.end.saturating_sub(it.start));
    let (attempts, total) = times.fold((0, Duration::ZERO), |(n, sum), took| (n + 1, sum + took));
    (attempts > 0).then(|| (count(attempts, "attempt"), time(total)))
}
