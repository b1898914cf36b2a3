//! Random pipelines give what their steps give as separate commands.
//!
//! `PLIMSOLL_TEST_PIPELINES=500` tries that many rather than a few.

use std::{env, fmt::Write, ops::Range};

use rand::{
    Rng,
    rngs::SmallRng,
    seq::{IndexedRandom, SliceRandom},
};
use serde_json::json;

use crate::support::{Sandbox, assert_same, nodes, seeded, table, tuning, word};

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// A word, a tab, an integer, and perhaps more fields.
    Tabs,
    /// The columns `name`, `amount` and `note`, under a header.
    Csv,
}

type Flags = &'static [(&'static str, &'static str)];

/// A step whose result does not depend on how its input is split. A flag without a value is a switch.
#[derive(Clone, Copy)]
struct Recipe {
    verb: &'static str,
    reads: Form,
    writes: Form,
    flags: Flags,
}

const fn on_tabs(verb: &'static str, flags: Flags) -> Recipe {
    Recipe { verb, reads: Form::Tabs, writes: Form::Tabs, flags }
}

const fn on_csv(verb: &'static str, flags: Flags) -> Recipe {
    Recipe { verb, reads: Form::Csv, writes: Form::Csv, flags }
}

const TO_CSV: &str =
    r#"awk 'BEGIN { print "name,amount,note" } { print $1 "," $2 ",\"line\nof, " NR "\"" }'"#;

const RECIPES: &[Recipe] = &[
    on_tabs("run", &[]),
    on_tabs("run", &[("mapper", "awk '$2 % 3'")]),
    on_tabs("run", &[("mapper", "sed 's/$/\tleft/'")]),
    on_tabs("run", &[("mapper", "awk '{ print; print \"x\" $0 }'")]),
    on_tabs("run", &[("reducer", "@identity"), ("partitions", "3")]),
    on_tabs("run", &[("reducer", "@identity"), ("total-order", "")]),
    on_tabs("run", &[("reducer", "@first"), ("partitions", "40")]),
    on_tabs("run", &[("reducer", "@sum"), ("partitions", "2")]),
    on_tabs("run", &[("mapper", "@words"), ("reducer", "@count"), ("partitions", "4")]),
    on_tabs("run", &[("mapper", "cut -c2- | sed s/^/k/"), ("reducer", "tac"), ("partitions", "2")]),
    on_tabs("run", &[("combiner", "uniq"), ("reducer", "uniq"), ("key", "1"), ("partitions", "3")]),
    on_tabs("sort", &[("key", "2,2n")]),
    on_tabs("sort", &[("key", "1,1"), ("stable", "")]),
    on_tabs("sort", &[("key", "1,1r"), ("unique", "")]),
    on_tabs("count", &[("key", "1,1")]),
    on_tabs("count", &[("key", "1,1"), ("sum", "2")]),
    Recipe { writes: Form::Csv, ..on_tabs("run", &[("reducer", TO_CSV), ("partitions", "2")]) },
    on_csv("sort", &[("key", "amount:n"), ("stable", "")]),
    on_csv("sort", &[("key", "name"), ("unique", "")]),
    Recipe {
        writes: Form::Tabs,
        ..on_csv("run", &[("key", "name"), ("reducer", "@count"), ("partitions", "3")])
    },
    Recipe { writes: Form::Tabs, ..on_csv("count", &[("key", "name"), ("sum", "amount")]) },
];

struct Step {
    name: String,
    recipe: Recipe,
    from: Vec<String>,
    input: Option<&'static str>,
    has_output: bool,
}

impl Step {
    fn flags(&self) -> Vec<(&str, &str)> {
        let mut flags = self.recipe.flags.to_vec();
        if self.recipe.reads == Form::Csv {
            flags.extend([("csv", ""), ("header", "")]);
        }
        flags
    }

    /// Reads and writes under `apart/`.
    fn as_command(&self) -> Vec<String> {
        let mut words = vec![self.recipe.verb.to_owned(), format!("--output=apart/{}", self.name)];
        for (flag, value) in self.flags() {
            let equals = if value.is_empty() { "" } else { "=" };
            words.push(format!("--{flag}{equals}{value}"));
        }
        if self.recipe.verb == "run" {
            words.push("-i".into());
        }
        words.extend(self.from.iter().map(|source| format!("apart/{source}")));
        words.extend(self.input.map(str::to_owned));
        words
    }

    fn as_settings(&self) -> serde_json::Value {
        let mut settings = json!({"verb": self.recipe.verb});
        for (flag, value) in self.flags() {
            settings[flag] = if value.is_empty() { json!(true) } else { json!(value) };
        }
        if !self.from.is_empty() {
            settings["from"] = json!(self.from);
        }
        if let Some(input) = self.input {
            settings["input"] = json!(input);
        }
        if self.has_output {
            settings["output"] = json!(format!("whole/{}", self.name));
        }
        settings
    }

    fn result(&self, sandbox: &Sandbox, folder: &str) -> Vec<u8> {
        let path = format!("{folder}/{}", self.name);
        if self.recipe.verb == "run" { sandbox.joined(path) } else { sandbox.read(path) }
    }
}

/// Each step comes after those that it reads.
fn random_steps(rng: &mut SmallRng) -> Vec<Step> {
    // A job file lists the steps by name, which is then not the order in which they run.
    let mut names = ["a", "b", "c", "d", "e", "f", "g"];
    names.shuffle(rng);
    let mut steps: Vec<Step> = Vec::new();
    for name in &names[..rng.random_range(2..=names.len())] {
        let recipe = *RECIPES.choose(rng).unwrap();
        let fitting: Vec<_> = steps.iter().filter(|it| it.recipe.writes == recipe.reads).collect();
        let mut from = Vec::new();
        for _ in 0..rng.random_range(1..=3) {
            from.extend(
                fitting.choose(rng).filter(|_| rng.random_bool(0.8)).map(|it| it.name.clone()),
            );
        }
        let file = match recipe.reads {
            Form::Tabs => *["tabs", "tabs/1", "tabs/2.gz"].choose(rng).unwrap(),
            Form::Csv => "table.csv",
        };
        let input = (from.is_empty() || rng.random_bool(0.2)).then_some(file);
        steps.push(Step { name: name.to_string(), recipe, from, input, has_output: false });
    }
    let sources: Vec<_> = steps.iter().flat_map(|step| step.from.clone()).collect();
    for step in &mut steps {
        step.has_output = !sources.contains(&step.name) || rng.random_bool(0.3);
    }
    steps
}

fn write_inputs(sandbox: &Sandbox, rng: &mut SmallRng) {
    let lines = *[30, 1000, 6000].choose(rng).unwrap();
    sandbox.write("tabs/1", table(rng, lines, 300));
    sandbox.write("tabs/2", table(rng, lines / 2, 50));
    sandbox.command("gzip").args(["tabs/2"]).succeeds();
    let mut csv = String::from("name,amount,note\n");
    for row in 0..lines {
        let (name, amount) = (word(rng, 100), rng.random_range(-99..99));
        writeln!(csv, "{name},{amount},\"a \"\"row\"\",\n{row}\"").unwrap();
    }
    sandbox.write("table.csv", csv);
}

fn check(seed: u64, node_count: usize) {
    let (sandbox, rng) = (Sandbox::new(), &mut seeded(seed));
    write_inputs(&sandbox, rng);
    let steps = random_steps(rng);
    let settings: serde_json::Map<_, _> =
        steps.iter().map(|step| (step.name.clone(), step.as_settings())).collect();
    let job = serde_yaml::to_string(&json!({"steps": settings})).unwrap();
    sandbox.write("job.yaml", &job);

    let sizes = ["--cores 1 --memory 48M", "--cores 2 --memory 100M", "--cores 2"];
    let servers: Vec<_> = sizes[..node_count].iter().map(|size| sandbox.serve(size)).collect();
    let mut flags = tuning(rng);
    if !servers.is_empty() {
        flags += &format!(" --nodes {}", nodes(&servers));
    }
    println!("seed {seed}: run job.yaml {flags}\n{job}");

    sandbox.command("mkdir").args(["apart", "whole"]).succeeds();
    for step in &steps {
        sandbox.plimsoll("").args(step.as_command()).succeeds();
    }
    sandbox.plimsoll(&format!("run job.yaml {flags}")).succeeds();
    let mut outputs = Vec::new();
    for step in steps.iter().filter(|step| step.has_output) {
        let case = format!("step {} of seed {seed}", step.name);
        assert_same(step.result(&sandbox, "whole"), step.result(&sandbox, "apart"), &case);
        outputs.push(step.name.clone());
    }
    outputs.sort();
    assert_eq!(sandbox.names("whole"), outputs);
}

fn seeds(first: u64, default_count: u64) -> Range<u64> {
    let count = env::var("PLIMSOLL_TEST_PIPELINES").map(|count| count.parse().unwrap());
    first..first + count.unwrap_or(default_count)
}

#[test]
fn a_pipeline_equals_its_commands_on_one_machine() {
    for seed in seeds(0, 8) {
        check(seed, 0);
    }
}

#[test]
fn a_pipeline_equals_its_commands_on_three_nodes() {
    for seed in seeds(1_000_000, 4) {
        check(seed, 3);
    }
}
