//! `plimsoll streaming`, against what Hadoop wrote and what it should have written.

mod cases;
mod options;
mod traps;

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::support::{Invocation, Sandbox, assert_same, prose, seeded, sorted_lines};

fn recorded(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/hadoop").join(name)
}

/// A recorded job, with its files in a sandbox.
struct Case {
    sandbox: Sandbox,
    description: Value,
}

impl Case {
    fn load(folder: &Path) -> Self {
        let sandbox = Sandbox::new();
        sandbox.command("cp").args(["-R".as_ref(), &*folder.join("."), ".".as_ref()]).succeeds();
        let description = serde_json::from_slice(&sandbox.read("case.json")).unwrap();
        Self { sandbox, description }
    }

    fn command(&self) -> Invocation {
        let arguments = self.description["args"].as_array().unwrap();
        self.sandbox.plimsoll("streaming").args(arguments.iter().map(|word| word.as_str().unwrap()))
    }
}

#[test]
#[ignore = "needs mrjob from PyPI"]
fn an_mrjob_job_gives_the_result_of_its_inline_runner() {
    let sandbox = Sandbox::new();
    sandbox.write("initials.py", fs::read(recorded("initials.py")).unwrap());
    sandbox.write("text", prose(&mut seeded(1), 3000, 900) + "über \"quoted\"\n");
    let task = |step, role| format!("-{role} 'python3 initials.py --step-num={step} --{role}'");
    let streaming = "streaming -files initials.py#initials.py -D mapreduce.job.reduces=3";
    let first = ["mapper", "combiner", "reducer"].map(|role| task(0, role)).join(" ");
    let counted = sandbox.plimsoll(&format!("{streaming} -input text -output counts {first}"));
    counted.succeeds().says(&["Words", "distinct="]);
    let second = format!("-mapper cat {}", task(1, "reducer"));
    sandbox.plimsoll(&format!("{streaming} -input counts -output out {second}")).succeeds();

    let inline = sandbox.shell("python3 initials.py -r inline text").succeeds().stdout;
    assert!(!inline.is_empty());
    assert_same(sorted_lines(sandbox.joined("out")), sorted_lines(inline), "mrjob");
}
