//! The jobs on the live page: how far each is, and then how it ended.

use maud::{Markup, html};
use plimsoll_common::{
    progress::{JobState, JobStatus, PhaseProgress, StepProgress, StepState},
    text::{count, printable, time},
};

use super::roughly;

const SHOWN_ENDED_JOBS: usize = 8;
/// Of a job with more steps, only those that run are listed.
const SHOWN_STEPS: usize = 12;

pub(super) fn section(jobs: &[JobStatus], now_ms: u64) -> Markup {
    let (running, ended): (Vec<_>, Vec<_>) =
        jobs.iter().partition(|job| job.state == JobState::Running);
    html! {
        section #jobs {
            h2 { "Jobs" }
            @if jobs.is_empty() { p.muted { "No job has run in the last hour." } }
            @for job in &running { (card(job, true, now_ms)) }
            @for (index, job) in ended.iter().take(SHOWN_ENDED_JOBS).enumerate() {
                (card(job, index == 0 && running.is_empty(), now_ms))
            }
            @if ended.len() > SHOWN_ENDED_JOBS {
                p.muted { "And " (count((ended.len() - SHOWN_ENDED_JOBS) as u64, "earlier job")) "." }
            }
        }
    }
}

fn card(job: &JobStatus, shows_steps: bool, now_ms: u64) -> Markup {
    let state = job.state.name();
    html! {
        article.job.(state) id={ "job-" (job.id) } {
            div.heading {
                h3 { (printable(&job.name)) } code.muted { (job.id) }
                span.badge.(state) { (state) }
                span.aside { (timing(job, now_ms)) }
            }
            @if job.state == JobState::Running {
                progress.whole max="100" value=[job.percent] aria-label="The whole job" {}
            }
            @if let Some(wait) = job.waiting { p.waiting { "Waiting for " (wait.subject()) "." } }
            @if job.state == JobState::Lost {
                p.muted { "Its planner is out of reach, and has not said how it ended." }
            } @else if job.failed_attempts > 0 || job.state == JobState::Failed {
                p.muted {
                    @if job.failed_attempts > 0 { (count(job.failed_attempts, "attempt")) " failed. " }
                    code { "plimsoll logs " (job.id) } " says why."
                }
            }
            @if shows_steps { (steps(&job.steps)) }
        }
    }
}

fn timing(job: &JobStatus, now_ms: u64) -> String {
    if job.state != JobState::Running {
        let ago = roughly(now_ms.saturating_sub(job.started_ms + job.elapsed_ms));
        return format!("after {} · {ago} ago", time(job.elapsed()));
    }
    let percent = job.percent.map(|percent| format!("{percent}%"));
    let so_far = format!("{} so far", roughly(job.elapsed_ms));
    let parts: Vec<_> = percent.into_iter().chain([so_far]).chain(job.time_left()).collect();
    parts.join(" · ")
}

fn steps(steps: &[StepProgress]) -> Markup {
    let is_listed =
        |step: &&StepProgress| steps.len() <= SHOWN_STEPS || step.state == StepState::Running;
    let done = steps.iter().filter(|step| step.state == StepState::Done).count();
    html! {
        @if steps.len() > SHOWN_STEPS { p.muted { (done) " of " (steps.len()) " steps are done." } }
        ol.steps {
            @for step in steps.iter().filter(is_listed).take(SHOWN_STEPS) {
                li {
                    @if steps.len() > 1 || !step.name.is_empty() {
                        b { (match step.name.trim_start_matches(':') { "" => "write", name => name }) }
                    }
                    @if step.map.total_tasks == 0 && step.state != StepState::Running {
                        span.muted { @if step.state == StepState::Done { "done" } @else { "not started" } }
                    } @else {
                        (phase("map", &step.map))
                        @if step.shuffle.total_tasks > 0 { (phase("shuffle", &step.shuffle)) }
                    }
                }
            }
        }
    }
}

fn phase(name: &str, phase: &PhaseProgress) -> Markup {
    let permille = phase.fraction().map(|done| (done * 1000.0) as u32);
    html! {
        label.phase.(name) {
            span { (name) } span.aside { (phase.describe()) }
            progress max="1000" value=[permille] {}
        }
    }
}
