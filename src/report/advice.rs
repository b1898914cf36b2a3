//! Where a setting cost time, and what to set it to.
//!
//! A rule speaks only if its remedy would remove the symptom, exists for this kind of job, and
//! leaves the records of the output as they are. Each has a test that follows it.

use std::time::Duration;

use plimsoll_common::{
    ids::outer_name,
    progress::JobState,
    size::{MIB, Size},
    status::{FROM_CONFIG, FROM_MEMORY_FLAG, Pools},
    summary::{JobSummary, NodeSummary, StepSummary},
    task::MAX_MERGE_LIMIT,
    text::{count, printable, time},
};
use plimsoll_planner::record::{JobAccount, JobRecord};
use serde::Serialize;

/// A loss of less than this is not worth the reader's time.
const NOTICEABLE: Duration = Duration::from_millis(300);
const NOTICEABLE_SPILL_BYTES: u64 = MIB;
/// A key with fewer records holds nothing up.
const HOT_KEY_RECORDS: u64 = 1000;
/// About what a task's buffers need at the least, and the server itself.
const TASK_BYTES: u64 = 16 * MIB;
const SERVER_BYTES: u64 = 32 * MIB;

#[derive(Serialize)]
pub struct Advice {
    pub symptom: String,
    /// Text between backticks is to be typed as it stands.
    pub remedy: String,
}

/// One job, as the rules look at it.
struct Job<'a> {
    record: &'a JobRecord,
    summary: &'a JobSummary,
    /// The node with the least RAM, and its marks.
    smallest: &'a NodeSummary,
    pools: Pools,
}

pub fn for_job(JobAccount { record, summary }: &JobAccount) -> Vec<Advice> {
    let smallest = summary.nodes.iter().min_by_key(|node| node.memory.total_bytes);
    let Some((smallest, last)) = smallest.and_then(|node| Some((node, node.samples.last()?)))
    else {
        return Vec::new();
    };
    let job = Job { record, summary, smallest, pools: last.pools };
    // The other rules go by totals, which a job that ended early does not have.
    let is_whole = record.status.state == JobState::Succeeded && summary.resumed_tasks == 0;
    let mut advice: Vec<_> = job.spills().filter(|_| is_whole).into_iter().collect();
    for step in &summary.steps {
        let mut own = vec![job.idle_for_memory(step), job.evictions(step), job.hot_key(step)];
        if is_whole {
            own.extend([job.few_maps(step), job.few_partitions(step)]);
            own.extend([job.rounds(step), job.separate_sorts(step)]);
        }
        for mut found in own.into_iter().flatten() {
            let name = outer_name(&step.name);
            if !name.is_empty() {
                found.symptom = format!("Step {name}: {}", found.symptom);
            }
            advice.push(found);
        }
    }
    advice
}

impl Job<'_> {
    fn spills(&self) -> Option<Advice> {
        let totals = self.summary.totals();
        if totals.spilled_bytes < NOTICEABLE_SPILL_BYTES.max(totals.shuffled_bytes / 10) {
            return None;
        }
        let handed_on = self.summary.steps.iter().filter(|step| self.is_read(step));
        let held =
            handed_on.map(|step| step.counters.output_bytes).sum::<u64>() + totals.shuffled_bytes;
        let most_cores = self.summary.nodes.iter().map(|node| u64::from(node.cores)).max()?;
        // A spilled run may have been compressed, and takes more room in memory.
        let high =
            (held + totals.spilled_bytes) * most_cores / self.summary.cores().max(1) + 4 * MIB;
        // By default the high mark of shm is a sixteenth of the RAM.
        let remedy = self.more_memory(16 * high).or_else(|| self.larger_shm(high))?;
        let symptom = format!(
            "{} of runs had no room in memory, and went to disk.",
            Size(totals.spilled_bytes)
        );
        Some(Advice { symptom, remedy })
    }

    fn larger_shm(&self, high: u64) -> Option<String> {
        let (ram, max) = (self.smallest.memory.total_bytes, whole_mib(high + high / 4));
        // Any more would take buf below its own high mark.
        if max > ram * 2 / 5 || high <= self.pools.shm.high_bytes {
            return None;
        }
        let mut keys = format!("`mr_shm_high: {}` and `mr_shm_max: {}`", size(high), size(max));
        if self.pools.buf.max_bytes + max > ram {
            keys += &format!(", with `mr_buf_max: {}M` to make room", (ram - max) / MIB);
        }
        let whose = if self.record.nodes.is_empty() { "the" } else { "the task servers'" };
        Some(format!("In {whose} configuration, set {keys}."))
    }

    /// Cores were idle because tasks did not fit side by side.
    fn idle_for_memory(&self, step: &StepSummary) -> Option<Advice> {
        let wait = step.usage.memory_wait / self.summary.nodes.len() as u32;
        let measured = step.usage.program_bytes;
        if wait < NOTICEABLE.max(self.summary.elapsed / 10) || measured == 0 {
            return None;
        }
        let enough = whole_mib(measured + measured / 4 + 4 * MIB);
        let at_once = |bytes: u64| {
            self.pools.buf.max_bytes.saturating_sub(SERVER_BYTES) / (bytes + TASK_BYTES)
        };
        let idle = format!("Cores waited for memory for {}", time(wait));
        if let Some(declared) = step.outline.task_memory
            && declared > enough + enough / 4
            && at_once(enough) > at_once(declared).max(1)
        {
            let (declared, measured) = (Size(declared), Size(measured));
            return Some(Advice {
                symptom: format!(
                    "{idle}: each task reserved {declared}, but no program held more than {measured}."
                ),
                remedy: format!(
                    "Reserve less: {}.",
                    self.setting(step, "task-memory", &size(enough))?
                ),
            });
        }
        let each = enough.max(step.outline.task_memory.unwrap_or(0)) + TASK_BYTES;
        let buf_bytes = u64::from(self.smallest.cores) * each + SERVER_BYTES;
        Some(Advice {
            symptom: format!("{idle}: one task's programs hold up to {}.", Size(measured)),
            // By default the maximum of buf is three quarters of the RAM.
            remedy: self.more_memory(buf_bytes / 3 * 4)?,
        })
    }

    fn evictions(&self, step: &StepSummary) -> Option<Advice> {
        let (usage, cores) = (&step.usage, u64::from(self.smallest.cores));
        let is_cause = usage.program_bytes > step.outline.task_memory.unwrap_or(0)
            && (usage.program_bytes + TASK_BYTES) * cores > self.pools.buf.max_bytes;
        if usage.evictions == 0 || !is_cause {
            return None;
        }
        let setting = self.setting(step, "task-memory", &size(usage.program_bytes))?;
        Some(Advice {
            symptom: format!(
                "Programs grew after they had started, which cost {} and {} of work.",
                count(usage.evictions, "attempt"),
                time(usage.evicted_time)
            ),
            remedy: format!("Say what one needs, so that only as many start as fit: {setting}."),
        })
    }

    fn hot_key(&self, step: &StepSummary) -> Option<Advice> {
        let (key, share) = step.usage.hot_keys.shares().next()?;
        // A key holds the job up only if it is well over one core's share.
        let is_hot = key.records >= HOT_KEY_RECORDS && share * self.summary.cores() as f64 >= 1.25;
        let can_shrink = step.outline.reduces_by_program && !step.outline.has_combiner;
        if !is_hot || !can_shrink || !self.is_slow(step.usage.longest_shuffle) {
            return None;
        }
        let setting = match self.record.verb.as_deref() {
            Some("streaming") => "`-combiner CMD`".into(),
            _ => self.setting(step, "combiner", "CMD")?,
        };
        Some(Advice {
            symptom: format!(
                "The key \"{}\" has about {:.0}% of the records, and one reducer must read them all.",
                printable(&key.text),
                100.0 * share
            ),
            remedy: format!(
                "If the reducer gives the same result from partial ones, as a sum or a maximum does, \
                 make those on the map side: {setting}. Otherwise no setting helps."
            ),
        })
    }

    fn few_maps(&self, step: &StepSummary) -> Option<Advice> {
        let cores = self.summary.cores();
        let can_share = step.outline.is_divisible
            && step.outline.tuning.map_tasks.is_none_or(|asked| u64::from(asked) < cores)
            && step.counters.mapped_records >= 2 * cores
            && step.counters.input_bytes >= 8 * cores;
        if step.map_tasks >= cores || !can_share || !self.is_slow(step.usage.longest_map) {
            return None;
        }
        let setting = self.setting(step, "map-tasks", &cores.to_string())?;
        let caveat = if step.outline.maps_by_program {
            " It is safe if the mapper treats each record alone."
        } else {
            ""
        };
        Some(Advice {
            symptom: format!(
                "{} left some of {cores} cores idle.",
                count(step.map_tasks, "map task")
            ),
            remedy: format!("Cut the input finer: {setting}.{caveat}"),
        })
    }

    fn few_partitions(&self, step: &StepSummary) -> Option<Advice> {
        let (cores, keys) = (self.summary.cores(), &step.usage.hot_keys);
        let partitions = u64::from(step.outline.partitions?);
        let hottest = keys.shares().next().map_or(0.0, |(_, share)| share);
        let can_share = step.outline.reduces_by_program
            && keys.records >= 2 * cores
            && hottest * (partitions as f64) < 0.6;
        if partitions >= cores || !can_share || !self.is_slow(step.usage.longest_shuffle) {
            return None;
        }
        let setting = match self.record.verb.as_deref() {
            Some("streaming") => format!("`-numReduceTasks {cores}`"),
            _ => self.setting(step, "partitions", &cores.to_string())?,
        };
        Some(Advice {
            symptom: format!("{} left some of {cores} cores idle.", count(partitions, "partition")),
            remedy: format!(
                "If the reducer treats each key alone, share the keys out: {setting}. \
                 The same records then lie in more parts."
            ),
        })
    }

    /// The default limit is what the memory allows, so only one that the user set can be raised.
    fn rounds(&self, step: &StepSummary) -> Option<Advice> {
        let (asked, runs) = (step.outline.tuning.merge_limit?, step.counters.runs);
        // What a core's share of buf can read at once.
        let most = self.pools.buf.high_bytes / u64::from(self.smallest.cores.max(1)) / (64 << 10);
        if step.shuffle_rounds <= 1
            || runs <= asked.into()
            || runs > most.min(MAX_MERGE_LIMIT.into())
        {
            return None;
        }
        Some(Advice {
            symptom: format!(
                "The shuffle took {} rounds, as one merge may read only {asked} runs.",
                step.shuffle_rounds
            ),
            remedy: format!(
                "Let it read them all: {}.",
                self.setting(step, "merge-limit", &runs.to_string())?
            ),
        })
    }

    fn separate_sorts(&self, step: &StepSummary) -> Option<Advice> {
        let took = step.usage.sort_time;
        let declared = step.outline.task_memory.unwrap_or(0);
        if !step.outline.tuning.no_emap || took.is_zero() || declared > self.pools.buf.max_bytes / 2
        {
            return None;
        }
        let name = if outer_name(&step.name).is_empty() { "--no-emap" } else { "no_emap" };
        Some(Advice {
            symptom: format!("Sorting apart from mapping took {} of work.", time(took)),
            remedy: format!("Leave out `{name}`."),
        })
    }

    /// How to get this much RAM, if a setting has lowered it and the marks follow it.
    fn more_memory(&self, bytes: u64) -> Option<String> {
        let (node, Pools { buf, shm }) = (self.smallest, self.pools);
        let ram = node.memory.total_bytes;
        let follow_ram =
            buf.max_bytes.abs_diff(ram / 4 * 3) < MIB && shm.high_bytes.abs_diff(ram / 16) < MIB;
        if !follow_ram || bytes <= ram || whole_mib(bytes) > node.machine_bytes {
            return None;
        }
        let follows_flags = self.record.nodes.is_empty() || self.record.owns_servers;
        let (size, verb) = (size(bytes), self.record.verb.as_deref());
        Some(match (node.memory.source.as_str(), follows_flags, verb) {
            (FROM_CONFIG, true, _) => format!("In the configuration, set `memory: {size}`."),
            (FROM_CONFIG, false, _) => {
                format!("In the task servers' configuration, set `memory: {size}`.")
            }
            (FROM_MEMORY_FLAG, false, _) => {
                format!("Give the task servers more: `plimsoll serve --memory {size}`.")
            }
            (FROM_MEMORY_FLAG, true, Some("streaming")) => {
                format!("Give the job more: `PLIMSOLL_MEMORY={size}`.")
            }
            (FROM_MEMORY_FLAG, true, Some(_)) => format!("Give the job more: `--memory {size}`."),
            (FROM_MEMORY_FLAG, true, None) => format!("Raise the session's memory to {size}."),
            _ => return None,
        })
    }

    /// How the user writes one of a step's settings. `streaming` and the library have no such flags.
    fn setting(&self, step: &StepSummary, flag: &str, value: &str) -> Option<String> {
        self.record.verb.as_deref().filter(|&verb| verb != "streaming")?;
        Some(match outer_name(&step.name) {
            "" => format!("`--{flag} {value}`"),
            _ => format!("`{}: {value}` in that step", flag.replace('-', "_")),
        })
    }

    fn is_read(&self, step: &StepSummary) -> bool {
        self.summary.steps.iter().any(|other| other.outline.from.contains(&step.name))
    }

    /// Whether one attempt took long enough that sharing it out would show.
    fn is_slow(&self, attempt: Duration) -> bool {
        attempt > NOTICEABLE.max(self.summary.elapsed / 4)
    }
}

fn whole_mib(bytes: u64) -> u64 {
    bytes.next_multiple_of(MIB)
}

/// As flags and keys take it, rounded up.
fn size(bytes: u64) -> String {
    format!("{}M", bytes.div_ceil(MIB))
}
