//! What S3 and HDFS must both do.

use nix::sys::signal::Signal;

use super::{WORD_COUNT, local_word_count};
use crate::support::{Invocation, Sandbox, assert_same, seeded, table, wait_until};

/// A service, and its own client to check Plimsoll's work with. Paths start at [`Store::url`].
pub trait Store {
    fn sandbox(&self) -> &Sandbox;
    fn url(&self) -> String;
    fn configure(&self, command: Invocation) -> Invocation;
    fn upload(&self, file: &str, path: &str);
    fn download(&self, path: &str) -> Vec<u8>;
    /// Every file below a folder, hidden ones too, in order.
    fn files(&self, folder: &str) -> Vec<String>;

    /// `%` in the arguments stands for the store's URL.
    fn plimsoll(&self, arguments: &str) -> Invocation {
        self.configure(self.sandbox().plimsoll(&arguments.replace('%', &self.url())))
    }
}

pub fn jobs_give_the_local_result(store: &impl Store) {
    let sandbox = store.sandbox();
    let expected = local_word_count(sandbox);
    for path in ["jobs/in/deep/words.txt", "jobs/in/_hidden", "jobs/input.txt"] {
        store.upload("words.txt", path);
    }
    let job = format!("run -i %/jobs/in -o %/jobs/out {WORD_COUNT}");
    store.plimsoll(&job).succeeds();
    let names = ["_SUCCESS", "part-00000", "part-00001", "part-00002"];
    assert_eq!(store.files("jobs/out"), names);
    for (name, part) in names[1..].iter().zip(&expected) {
        assert_same(store.download(&format!("jobs/out/{name}")), part, name);
    }
    store.plimsoll(&job).fails(2, &["already exists"]);
    store.plimsoll("run -i %/jobs/out -o %/jobs/in --overwrite").fails(2, &["only a job's output"]);
    store.plimsoll("count %/jobs/nothing").fails(1, &["jobs/nothing: no such file"]);

    let in_place = "run -i %/jobs/out -o %/jobs/out --overwrite --reducer cat --partitions 1";
    store.plimsoll(&format!("{in_place} --mapper 'cat; exit 3'")).fails(1, &["3"]);
    assert_eq!(store.files("jobs/out"), names);
    store.plimsoll(in_place).succeeds();
    assert_eq!(store.files("jobs/out"), names[..2]);
    sandbox.write("counts", expected.concat());
    assert_same(store.download("jobs/out/part-00000"), sandbox.gnu_sort("counts"), "in place");
    assert!(!store.files("jobs").iter().any(|path| path.contains(".plimsoll")));

    let sorted = store.plimsoll("sort '%/jobs/i?/*/w*.txt'").succeeds().stdout;
    assert_same(sorted, sandbox.gnu_sort("words.txt"), "a glob");
}

pub fn large_and_compressed_files_travel_whole(store: &impl Store) {
    let sandbox = store.sandbox();
    let rows = table(&mut seeded(2), 40_000, 5000).replace('\n', &format!("{:500}\n", ""));
    sandbox.write("rows", &rows);
    sandbox.shell("gzip -1k rows").succeeds();
    store.upload("rows", "large/rows");
    store.upload("rows.gz", "large/rows.gz");
    let expected = sandbox.gnu_sort("rows");
    store.plimsoll("sort %/large/rows -o %/large/sorted").succeeds();
    assert_same(store.download("large/sorted"), &expected, "sort -o");
    store
        .plimsoll("run -i %/large/rows.gz -o %/large/out --reducer @identity --partitions 1")
        .succeeds();
    assert_same(
        store.download("large/out/part-00000"),
        sandbox.gnu_sort("-s -k1,1 rows"),
        "a part",
    );
}

pub fn a_changed_input_fails_the_job(store: &impl Store) {
    let sandbox = store.sandbox();
    sandbox.write("before", "a\n");
    sandbox.write("after", "b\n");
    store.upload("before", "changing/1");
    store.upload("before", "changing/2");
    let mapper = "touch started; until test -e changed; do sleep 0.1; done; cat";
    let job = format!("run -i %/changing -o unwritten --cores 1 --per-file --mapper '{mapper}'");
    let job = store.plimsoll(&job).spawn();
    wait_until("the mapper runs", || sandbox.path("started").exists());
    store.upload("after", "changing/2");
    sandbox.write("changed", "");
    job.wait().exited(1).says(&["changing/2 changed"]);
}

pub fn runs_exclude_each_other_and_a_killed_one_is_cleared(store: &impl Store) {
    let sandbox = store.sandbox();
    sandbox.write("line", "a\n");
    let job = "run -i line -o %/locked/out --mapper";
    let first = store.plimsoll(&format!("{job} 'cat; touch holding; sleep 600'")).spawn();
    wait_until("the mapper runs", || sandbox.path("holding").exists());
    store.plimsoll(&format!("{job} cat")).fails(2, &["another job is writing"]);
    first.signal(Signal::SIGKILL);
    first.wait();
    store.plimsoll(&format!("{job} cat")).succeeds();
    assert_eq!(store.files("locked"), ["out/_SUCCESS", "out/part-00000"]);
    assert_eq!(store.download("locked/out/part-00000"), b"a\n");
}

pub fn a_resumed_job_keeps_its_own_parts_and_no_others(store: &impl Store) {
    let sandbox = store.sandbox();
    let job = |name: &str, output: &str| {
        // The second reducer to run waits for `go`.
        let reducer = format!(
            "echo >>{name}.runs; \
             test $(wc -l <{name}.runs) = 1 || test -e go || {{ touch waiting; sleep 600; }}; cat"
        );
        store.plimsoll(&format!(
            "run -i {name}.txt -o %/resumed/{output} --resume --work-dir {name}.work --cores 1 \
             --partitions 2 --reducer '{reducer}'"
        ))
    };
    let stop_halfway = |name: &str, output: &str| {
        sandbox
            .shell(&format!("rm -f go waiting; seq 100 | sed s/^/{name}/ >{name}.txt"))
            .succeeds();
        let running = job(name, output).spawn();
        wait_until("the second reducer runs", || sandbox.path("waiting").exists());
        running.signal(Signal::SIGTERM);
        running.wait();
    };
    let finish = |name: &str, output: &str| {
        sandbox.write("go", "");
        job(name, output).succeeds();
        let result = store.plimsoll(&format!("sort %/resumed/{output}")).succeeds().stdout;
        assert_same(result, sandbox.gnu_sort(&format!("{name}.txt")), name);
    };

    stop_halfway("alone", "own");
    finish("alone", "own");
    assert_eq!(sandbox.read("alone.runs").len(), 3);

    stop_halfway("first", "shared");
    stop_halfway("other", "shared");
    finish("first", "shared");
}
