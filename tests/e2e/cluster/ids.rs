//! A job whose mapper picks random keys, and which can be held in either phase.

use std::fs;

use crate::support::{Invocation, Sandbox, assert_same, sorted_lines, wait_until};

pub const MAP_TASKS: usize = 12;
const IDS: u32 = 24_000;
/// Tasks of a held phase pass until this many have begun.
pub const LET_THROUGH: usize = 6;

/// Notes that a task has begun, and waits while its phase is held.
const GATE: &str = r#"#!/bin/sh
touch "begun/$1.$PLIMSOLL_ATTEMPT"
n=1
while [ -e "hold.$1" ] && ! mkdir "passed/$1.$n" 2>/dev/null; do
    if [ $n -lt 6 ]; then n=$((n + 1)); else touch "held/$1.$PLIMSOLL_ATTEMPT"; sleep 0.05; fi
done
"#;
const MAPPER: &str = r#"./gate map; awk -v seed=$$ 'BEGIN { srand(seed) }
    { print int(rand() * 1000) "\t" $0 } END { print "reporter:counter:test,ids," NR > "/dev/stderr" }'"#;

pub struct IdJob<'a>(pub &'a Sandbox);

impl<'a> IdJob<'a> {
    pub fn new(sandbox: &'a Sandbox) -> Self {
        sandbox.write("in", (0..IDS).map(|id| format!("{id}\n")).collect::<String>());
        sandbox.script("gate", GATE);
        for folder in ["begun", "passed", "held"] {
            fs::create_dir(sandbox.path(folder)).unwrap();
        }
        Self(sandbox)
    }

    pub fn arguments(more: &str) -> Vec<String> {
        let job = format!("run -i in -o out --map-tasks {MAP_TASKS} --partitions 12 {more}");
        let programs = ["--mapper", MAPPER, "--reducer", "./gate reduce; cut -f2"];
        job.split_whitespace().chain(programs).map(String::from).collect()
    }

    pub fn command(&self, more: &str) -> Invocation {
        self.0.plimsoll("").args(Self::arguments(more))
    }

    pub fn hold(&self, phase: &str) {
        self.0.write(format!("hold.{phase}"), "");
    }

    /// Waits until each of `slots` has a task that is held. All that passed are then done.
    pub fn await_held(&self, phase: &str, slots: usize) {
        wait_until("the tasks are held", || self.count("held", phase) >= slots);
    }

    pub fn release(&self, phase: &str) {
        fs::remove_file(self.0.path(format!("hold.{phase}"))).unwrap();
    }

    pub fn begun(&self, phase: &str) -> usize {
        self.count("begun", phase)
    }

    fn count(&self, folder: &str, phase: &str) -> usize {
        self.0.names(folder).iter().filter(|name| name.starts_with(phase)).count()
    }

    #[track_caller]
    pub fn check(&self, stderr: &str, case: &str) {
        assert_same(sorted_lines(self.0.joined("out")), sorted_lines(self.0.read("in")), case);
        assert!(stderr.contains(&format!("ids={IDS}\n")), "{case}: {stderr}");
    }
}
