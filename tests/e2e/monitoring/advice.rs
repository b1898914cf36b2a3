//! Each piece of advice is followed: the records must stay the same, and the symptom must go.

use serde_json::Value;

use super::{read_json, text};
use crate::support::{Sandbox, assert_same, seeded, sorted_lines, table};

const SUM: &str = "awk -F '\\t' '{ s[$1] += $2 } END { for (k in s) print k \"\\t\" s[k] }'";

/// Holds 60 MiB for a while, and passes its input on.
const HUNGRY: &str =
    "#!/bin/sh\n{ head -c 60M /dev/zero; sleep 1; } | tail -c 60M >/dev/null; cat\n";

struct Run {
    records: Vec<u8>,
    summary: Value,
}

fn sandbox_with(lines: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in", table(&mut seeded(5), lines, 100_000));
    sandbox.script("hungry", HUNGRY);
    sandbox.script("sum", &format!("#!/bin/sh\n{SUM}\n"));
    sandbox
}

/// `command` is shell text for a job that writes `out`.
fn run(sandbox: &Sandbox, command: &str) -> Run {
    sandbox.shell(&format!("rm -rf out; {command} --summary s.json")).succeeds();
    let is_folder = sandbox.path("out").is_dir();
    let records = if is_folder { sandbox.joined("out") } else { sandbox.read("out") };
    Run { records: sorted_lines(records), summary: read_json(sandbox, "s.json") }
}

impl Run {
    fn advice(&self, symptom: &str) -> Option<&Value> {
        let mut all = self.summary["advice"].as_array().unwrap().iter();
        all.find(|advice| text(&advice["symptom"]).contains(symptom))
    }

    /// What the remedy says to type.
    #[track_caller]
    fn settings(&self, symptom: &str) -> Vec<String> {
        let advice =
            self.advice(symptom).unwrap_or_else(|| panic!("no {symptom:?} in {:#}", self.summary));
        text(&advice["remedy"]).split('`').skip(1).step_by(2).map(String::from).collect()
    }

    #[track_caller]
    fn is_cured_in(&self, after: &Self, symptom: &str) {
        assert_same(&after.records, &self.records, symptom);
        assert_eq!(after.advice(symptom), None);
    }
}

/// Runs the job, and again with the advised flag, which as the last one wins.
#[track_caller]
fn follow_flag(sandbox: &Sandbox, command: &str, symptom: &str, flag: &str) -> Run {
    let before = run(sandbox, command);
    let setting = before.settings(symptom).remove(0);
    assert!(setting.starts_with(flag), "{setting}");
    let after = run(sandbox, &format!("{command} {setting}"));
    before.is_cured_in(&after, symptom);
    after
}

#[test]
fn more_memory_ends_spilling() {
    let sandbox = sandbox_with(400_000);
    for job in ["sort in -o out", "shuf in --seed 1 -o out"] {
        let after =
            follow_flag(&sandbox, &format!("plimsoll {job} --memory 48M"), "to disk", "--memory");
        assert_eq!(after.summary["spilled_bytes"], 0);
    }
    let job = "plimsoll streaming -input in -output out -mapper cat";
    let before = run(&sandbox, &format!("PLIMSOLL_MEMORY=48M {job}"));
    let after = run(&sandbox, &format!("{} {job}", before.settings("to disk")[0]));
    before.is_cured_in(&after, "to disk");
    assert_eq!(after.summary["spilled_bytes"], 0);
}

#[test]
fn where_the_config_is_the_cause_of_spilling_its_keys_are_named() {
    let sandbox = sandbox_with(400_000);
    let job = "plimsoll sort in -o out --config c.yaml";
    for config in ["memory: 48M", "mr_shm_max: 2M"] {
        sandbox.write("c.yaml", config);
        let before = run(&sandbox, job);
        sandbox.write("c.yaml", before.settings("to disk").join("\n"));
        let after = run(&sandbox, job);
        before.is_cured_in(&after, "to disk");
        assert_eq!(after.summary["spilled_bytes"], 0);
    }
}

#[test]
fn on_a_cluster_the_memory_goes_to_the_servers() {
    let sandbox = sandbox_with(400_000);
    let on_server = |flags: &str| {
        let server = sandbox.serve(flags);
        run(
            &sandbox,
            &format!("plimsoll run -i in -o out --reducer @identity --nodes {}", server.address),
        )
    };
    let before = on_server("--memory 48M");
    let after = on_server(before.settings("to disk")[0].strip_prefix("plimsoll serve").unwrap());
    before.is_cured_in(&after, "to disk");
    assert_eq!(after.summary["spilled_bytes"], 0);
}

#[test]
fn a_task_memory_that_overstates_is_lowered() {
    let job = "plimsoll run -i in -o out --mapper 'sleep 1; cat' --cores 3 --map-tasks 3 \
               --memory 400M --task-memory 200M";
    follow_flag(&sandbox_with(100), job, "waited for memory", "--task-memory");
}

#[test]
fn programs_that_do_not_fit_side_by_side_get_more_memory() {
    let job = "plimsoll run -i in -o out --mapper ./hungry --cores 3 --map-tasks 3 \
               --memory 160M --task-memory 70M";
    follow_flag(&sandbox_with(100), job, "waited for memory", "--memory");
}

#[test]
fn programs_that_grow_late_are_declared() {
    let job = "plimsoll run -i in -o out --mapper 'sleep 1; ./hungry' --cores 3 --map-tasks 3 --memory 160M";
    follow_flag(&sandbox_with(100), job, "grew after", "--task-memory");
}

#[test]
fn a_slow_mapper_gets_more_splits() {
    let job = "plimsoll run -i in -o out --mapper 'sleep 1; cat' --cores 3";
    let after = follow_flag(&sandbox_with(100), job, "map task left", "--map-tasks");
    assert_eq!(after.summary["map_tasks"], 3);
}

#[test]
fn a_slow_reducer_gets_more_partitions_in_its_verbs_own_words() {
    let sandbox = sandbox_with(1000);
    let reducer = "sh -c 'sleep 1; ./sum'";
    let job = format!("plimsoll run -i in -o out --reducer \"{reducer}\" --cores 3");
    let before = run(&sandbox, &format!("{job} --partitions 1"));
    let after = run(&sandbox, &format!("{job} {}", before.settings("partition left")[0]));
    before.is_cured_in(&after, "partition left");

    let job = format!(
        "PLIMSOLL_CORES=3 plimsoll streaming -input in -output out -mapper cat -reducer \"{reducer}\""
    );
    let after = follow_flag(&sandbox, &job, "partition left", "-numReduceTasks");
    assert_eq!(after.summary["parts"], 3);
}

#[test]
fn a_hot_key_is_combined_and_never_split() {
    let sandbox = sandbox_with(1000);
    sandbox.write("hot", "tanker\t2\n".repeat(20_000));
    let reducer = "awk '1; NR == 10000 { system(\"sleep 1.5\") }' | ./sum";
    sandbox.script("slow", &format!("#!/bin/sh\n{reducer}\n"));
    let job = "plimsoll run -i in hot -o out --reducer ./slow --cores 2";
    let before = run(&sandbox, job);
    assert_eq!(before.settings("\"tanker\""), ["--combiner CMD"]);
    let after = run(&sandbox, &format!("{job} --combiner ./sum"));
    before.is_cured_in(&after, "tanker");
    let shuffled = |run: &Run| run.summary["shuffled_bytes"].as_u64().unwrap();
    assert!(shuffled(&after) < shuffled(&before) / 2);
}

#[test]
fn extra_passes_are_traced_to_the_flags_that_asked_for_them() {
    let sandbox = sandbox_with(5000);
    let job = "plimsoll sort in -o out --map-tasks 9";
    let after = follow_flag(&sandbox, &format!("{job} --merge-limit 2"), "rounds", "--merge-limit");
    assert_eq!(after.summary["steps"][0]["shuffle_rounds"], 1);

    let before = run(&sandbox, &format!("{job} --no-emap"));
    assert_eq!(before.settings("Sorting apart"), ["--no-emap"]);
    before.is_cured_in(&run(&sandbox, job), "Sorting apart");
}

#[test]
fn a_step_of_a_job_file_is_advised_in_the_files_words() {
    let sandbox = sandbox_with(5000);
    let with = |setting: &str| {
        let step = format!("{{verb: sort, input: in, output: out, map_tasks: 9, {setting}}}");
        sandbox.write("job.yaml", format!("steps:\n  ordered: {step}\n"));
        run(&sandbox, "plimsoll run job.yaml")
    };
    let before = with("merge_limit: 2");
    before.is_cured_in(&with(&before.settings("Step ordered: ")[0]), "rounds");
}

#[test]
fn where_no_setting_would_help_there_is_no_advice() {
    let sandbox = sandbox_with(1);
    sandbox.shell("seq 500 | gzip >in.gz").succeeds();
    for job in [
        "run -i in --mapper 'sleep 0.5; cat' --reducer 'sleep 0.5; cat' --partitions 2",
        "run -i in.gz --mapper 'sleep 0.5; cat'",
    ] {
        let run = run(&sandbox, &format!("plimsoll {job} -o out --cores 4"));
        assert_eq!(run.summary["advice"], Value::Array(Vec::new()), "{job}");
    }
}
