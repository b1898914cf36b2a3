//! `dedup`, `shuf` and `join`, and what they share.

mod dedup;
mod join;
mod shaped;
mod shuf;

use nix::sys::signal::Signal;

use crate::support::{Sandbox, assert_same, nodes, seeded, sorted_lines, table, wait_until};

#[test]
fn nodes_give_the_result_of_one_machine() {
    let sandbox = Sandbox::new();
    sandbox.write("in", table(&mut seeded(1), 20_000, 5000));
    sandbox.write("few", table(&mut seeded(2), 100, 5000));
    let servers = ["--cores 1 --memory 48M", "--cores 2"].map(|size| sandbox.serve(size));
    for job in [
        "dedup -k1,1 in",
        "dedup -k2,2 < <(cat in)",
        "shuf --seed 3 in",
        "join --how full few - < <(cat in)",
    ] {
        let run = |place: &str| sandbox.shell(&format!("plimsoll {job} {place}")).succeeds().stdout;
        assert_same(run(&format!("--split-size 40K --nodes {}", nodes(&servers))), run(""), job);
    }
}

#[test]
fn an_empty_input_gives_nothing_and_a_header_stays() {
    let sandbox = Sandbox::new();
    sandbox.write("empty", "");
    sandbox.write("top", "id,name\n");
    for verb in ["dedup", "shuf", "join --how full empty"] {
        for (input, expected) in [("empty", ""), ("top", "id,name\n")] {
            for source in [input.to_owned(), format!("- < <(cat {input})")] {
                let job = format!("plimsoll {verb} --csv --header {source}");
                let outcome = sandbox.shell(&job).succeeds();
                assert_eq!((outcome.text().as_str(), &*outcome.stderr), (expected, ""), "{job}");
            }
        }
    }
}

#[test]
fn every_record_form_comes_through_whole() {
    let sandbox = Sandbox::new();
    let long = "x".repeat(700_000) + "\n";
    for (flags, records) in [
        ("--lines-per-record 2", ["a\nb\n", "a\nc\n"]),
        ("--record-start '>'", [">a\nb\nc\n", ">a\n"]),
        ("--record-delimiter '\\0'", ["a\nb\0", "\0"]),
        ("--record-length 2", ["ab", "\n\n"]),
        ("--record-open '<' --record-close '>'", ["<a>", "<b\n>"]),
        ("--csv", ["a,\"b\nc\"\n", "a,b\n"]),
        ("", [&long, "\n"]),
    ] {
        let [first, second] = records;
        sandbox.write("in", [first, second, first].concat());
        let run = |verb: &str| sandbox.plimsoll(&format!("{verb} in {flags}")).succeeds().text();
        assert_same(run("dedup"), records.concat(), flags);
        let orders = [[first, first, second], [first, second, first], [second, first, first]];
        assert!(orders.map(|order| order.concat()).contains(&run("shuf")), "{flags}");
    }
}

#[test]
fn an_output_may_replace_its_input() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "b\na\nb\n");
    sandbox.plimsoll("dedup in -o in").succeeds();
    assert_eq!(sandbox.read("in"), b"b\na\n");
    sandbox.plimsoll("shuf in -o in.gz").succeeds();
    assert_eq!(sorted_lines(sandbox.shell("gzip -dc in.gz").succeeds().stdout), b"a\nb\n");
}

#[test]
fn each_is_a_step_that_others_read_as_one_file() {
    let sandbox = Sandbox::new();
    sandbox.write("in", format!("word\tfee\tid\n{}", table(&mut seeded(4), 5000, 900)));
    sandbox.write(
        "job.yaml",
        "header: true\nsteps:\n  \
         unique: {verb: dedup, input: in, key: word, split_size: 9K}\n  \
         mixed: {verb: shuf, from: unique, seed: 5}\n  \
         joined: {verb: join, from: mixed, input: in, key: word, output: out}\n",
    );
    sandbox.plimsoll("plan job.yaml --svg plan.svg").succeeds();
    sandbox.plimsoll("run job.yaml --report report.html").succeeds();
    let commands = "plimsoll dedup --header -k word in | plimsoll shuf --header --seed 5 \
                    | plimsoll join --header -k word - in";
    assert_same(sandbox.read("out"), sandbox.shell(commands).succeeds().stdout, "the job file");
}

#[test]
fn messages_name_the_input_and_no_inner_step() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "id,fee\na,1\nb,x2\n");
    let job = sandbox.plimsoll("dedup --csv --header -k fee:n in");
    let outcome = job.fails(1, &["plimsoll: in, line 3"]);
    assert!(!outcome.stderr.contains("step"), "{}", outcome.stderr);
    sandbox.plimsoll("shuf in --replay map:0").fails(2, &["cannot be replayed"]);
    sandbox.write("job.yaml", "steps:\n  mixed: {verb: shuf, from: other, output: out}\n");
    sandbox.plimsoll("run job.yaml").fails(2, &["step mixed: ", "the steps are mixed\n"]);
}

#[test]
fn a_resumed_job_keeps_its_drawn_order() {
    let sandbox = Sandbox::new();
    sandbox.write("in", table(&mut seeded(5), 2000, 900));
    let job = |shuf_tasks: u32| {
        let mapper = "tee seen; touch held; test -e go || sleep 600";
        let text = format!(
            "steps:\n  \
             unique: {{verb: dedup, input: in, key: '1,1', split_size: 5K}}\n  \
             mixed: {{verb: shuf, from: unique, map_tasks: {shuf_tasks}}}\n  \
             last: {{from: mixed, map_tasks: 1, output: out, mapper: '{mapper}'}}\n"
        );
        sandbox.write("job.yaml", text);
    };
    job(1);
    let first = sandbox.plimsoll("run job.yaml").spawn();
    wait_until("the last step runs", || sandbox.path("held").exists());
    first.signal(Signal::SIGTERM);
    first.wait();
    let seen = sandbox.read("seen");

    // The change has the records shuffled again.
    job(3);
    sandbox.write("go", "");
    sandbox.plimsoll("run job.yaml --resume --cores 3").succeeds().says(&["step mixed"]);
    assert_same(sandbox.joined("out"), &seen, "the order");
    let unique = sandbox.plimsoll("dedup -k1,1 in").succeeds().stdout;
    assert_same(sorted_lines(seen), sorted_lines(unique), "the records");
}

#[test]
fn long_records_reach_a_pipe_under_a_tight_limit() {
    let sandbox = Sandbox::new();
    let padding = "x".repeat(4_000_000);
    let line = |number| format!("k{}\t{padding}\n", number % 3);
    sandbox.write("in", (0..6).map(line).collect::<String>());
    for (job, lines) in [("dedup in", "3"), ("shuf in", "6"), ("join in in", "12")] {
        let outcome = sandbox.shell(&format!("plimsoll {job} --memory 80M | wc -l")).succeeds();
        assert_eq!(outcome.text().trim(), lines, "{job}");
    }
}
