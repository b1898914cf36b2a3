//! `plan` as text, JSON and SVG.

use std::fs::File;

use serde_json::Value;

use crate::support::Sandbox;

/// Three sparse files of 300 MB, and a capacity of 6.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    for name in ["in/a<b>&\u{1}", "in/b", "in/c"] {
        let file = File::options().write(true).open(sandbox.write(name, "x\n")).unwrap();
        file.set_len(300_000_000).unwrap();
    }
    sandbox.write(sandbox.home().join(".config/plimsoll/config.yaml"), "mr_task_load_limit: 6");
    sandbox
}

fn tasks<'a>(plan: &'a Value, kind: &str) -> Vec<&'a Value> {
    plan["tasks"].as_array().unwrap().iter().filter(|task| task["kind"] == kind).collect()
}

#[test]
fn splits_are_equal_and_nothing_is_written() {
    let sandbox = sandbox();
    let flags = "-i in -o out --mapper cat --reducer cat --partitions 4";
    let plan = sandbox.plimsoll(&format!("plan {flags} --json")).succeeds().json();
    assert_eq!((&plan["capacity"], &plan["partitions"]), (&6.into(), &4.into()));
    let lengths: Vec<_> =
        tasks(&plan, "emap").iter().map(|it| &it["inputs"][0]["length"]).collect();
    assert_eq!(lengths, [150_000_000; 6]);
    assert_eq!(plan["tasks"][3]["inputs"][0]["path"], "in/b");
    assert_eq!(plan["tasks"][3]["inputs"][0]["offset"], 150_000_000);
    assert!(!tasks(&plan, "shuffle").is_empty());

    let text = sandbox.plimsoll(&format!("plan {flags}")).succeeds().text();
    for phrase in ["capacity", "emap: 6 tasks", "in/b 150000000..300000000", "shuffle, round 1"] {
        assert!(text.contains(phrase), "{phrase} in {text}");
    }
    assert_eq!(sandbox.names(""), ["in"]);
}

#[test]
fn the_graph_groups_many_tasks_and_names_stay_text() {
    let sandbox = sandbox();
    let draw = |flags| {
        sandbox.plimsoll(&format!("plan -i in --reducer cat --svg g.svg {flags}")).succeeds();
        String::from_utf8(sandbox.read("g.svg")).unwrap()
    };
    let few = draw("");
    assert!(few.contains(">task 5<") && few.contains(r"in/a&lt;b&gt;&amp;\u{1}"), "{few}");
    let many = draw("--map-tasks 600 --no-emap --merge-limit 30");
    for phrase in ["map: 600 tasks", "tasks 0-49", "sort: ", "shuffle, round 2"] {
        assert!(many.contains(phrase), "{phrase} in {many}");
    }
    assert!(many.matches("<rect").count() < 70);
}
