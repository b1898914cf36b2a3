//! Where settings come from: the config file, the probe, the environment, job files and flags.

use std::net::TcpListener;

use serde_json::json;

use crate::support::Sandbox;

const MIB: u64 = 1 << 20;

#[test]
fn probe_gives_each_figure_and_its_source() {
    let sandbox = Sandbox::new();
    let found = sandbox.plimsoll("probe --json --memory 256M --cores 64").succeeds().json();
    assert_eq!(found["cores"], json!({"total": 64, "source": "--cores"}));
    assert_eq!(found["memory"], json!({"total_bytes": 256 * MIB, "source": "--memory"}));
    let marks =
        |pool| ["low_bytes", "high_bytes", "max_bytes"].map(|mark| &found["pools"][pool][mark]);
    assert_eq!(marks("buf").map(|mark| mark.as_u64().unwrap() / MIB), [64, 128, 192]);
    assert_eq!(marks("shm").map(|mark| mark.as_u64().unwrap() / MIB), [8, 16, 24]);

    let slurm = sandbox.plimsoll("probe").env("SLURM_CPUS_ON_NODE", "1");
    let text = slurm.env("SLURM_MEM_PER_CPU", "100").succeeds().text();
    assert!(text.contains("100 MiB (slurm)"), "{text}");
}

#[test]
fn the_flag_beats_the_variable_which_beats_the_users_file() {
    let sandbox = Sandbox::new();
    sandbox.write(sandbox.home().join(".config/plimsoll/config.yaml"), "mr_buf_max: 30M");
    sandbox.write("variable.yaml", "mr_buf_max: 60M");
    sandbox.write("flag.yaml", "\u{feff}# saved on Windows\r\nmr_buf_max: 90 MB\r\n");
    for (flag, variable, expected) in
        [("", "", 30), ("", "variable.yaml", 60), ("--config flag.yaml", "variable.yaml", 90)]
    {
        let probe = sandbox.plimsoll(&format!("probe --json {flag}"));
        let found = probe.env("PLIMSOLL_CONFIG", variable).succeeds().json();
        assert_eq!(found["pools"]["buf"]["max_bytes"], expected * MIB);
    }
}

#[test]
fn a_wrong_config_stops_every_verb_with_status_2() {
    let sandbox = Sandbox::new();
    sandbox.write("c.yaml", "mr_sort_size: 1M\nmr_buf_maxx: 1G\n");
    sandbox.write("large.yaml", "mr_buf_max: 1G\n");
    let node = TcpListener::bind("127.0.0.1:0").unwrap();
    let status = format!("status --nodes {}", node.local_addr().unwrap());
    let serve = "serve --listen 0 --status-listen 0";
    for verb in ["probe", "count", "run -i c.yaml -o out", "plan -i c.yaml", serve, &status] {
        let run = |flags| sandbox.plimsoll(&format!("{verb} {flags}"));
        run("--config c.yaml").fails(2, &["c.yaml, line 2: mr_buf_maxx", "mean mr_buf_max?"]);
        run("--config missing.yaml").fails(2, &["missing.yaml"]);
        if verb != status {
            run("--config large.yaml --memory 64M")
                .fails(2, &["1073741824 bytes", "67108864 bytes"]);
        }
    }
    assert_eq!(sandbox.names(""), ["c.yaml", "large.yaml"]);
}

#[test]
fn a_job_file_holds_flags_and_flags_win() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "x\n");
    sandbox.write("b", "y\n");
    sandbox.write(
        "job.yaml",
        "\u{feff}inputs: [a, b]\r\noutput: out\r\nmapper: sed \"s/$/ $V $W/\"\r\n\
         reducer: '@identity'\r\npartitions: 3\r\ntotal_order: yes\r\nok-exit: [1, 3]\r\n\
         env:\r\n  V: 3.10\r\n  W: file\r\n",
    );
    sandbox.plimsoll("run job.yaml").succeeds();
    assert_eq!(sandbox.joined("out"), b"x 3.10 file\ny 3.10 file\n");
    assert_eq!(sandbox.parts("out").len(), 3);

    sandbox.plimsoll("run job.yaml -o other --partitions 1 --env W=flag -i b").succeeds();
    assert_eq!(sandbox.parts("other"), [b"y 3.10 flag\n"]);
}

#[test]
fn a_wrong_job_file_names_its_line() {
    let sandbox = Sandbox::new();
    for (text, phrase) in [
        ("maper: cat", "maper: unknown key; did you mean mapper?"),
        ("partitions: many", "partitions: invalid value 'many'"),
        ("mapper: [cat]", "mapper: expected one value"),
        ("overwrite: maybe", "overwrite: \"maybe\" is neither true nor false"),
        ("keys: [1,1]", "keys: in a list, quote each key"),
        ("record_delimiter: #", "record_delimiter: it has no value"),
        ("overwrite:", "overwrite: it has no value"),
        ("keys: ~", "keys: it has no value"),
        ("tmpdir: ''", "tmpdir: a value is"),
        ("inputs: b", "inputs: is set already"),
    ] {
        sandbox.write("job.yaml", format!("input: a\n{text}\n"));
        sandbox.plimsoll("run job.yaml").fails(2, &[&format!("job.yaml, line 2: {phrase}")]);
    }
}

#[test]
fn a_job_file_is_neither_taken_for_data_nor_overruled_by_a_variable() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "x\n");
    sandbox.write("job.yaml", "slurm: false\n");
    sandbox.write("data.yaml", "colour: red\n");
    sandbox.plimsoll("run -i a job.yaml -o out").fails(2, &["job.yaml is a job file"]);
    let overruled = sandbox.plimsoll("run job.yaml -i a -o out").env("PLIMSOLL_SLURM", "1");
    overruled.fails(2, &["line 1: slurm: is off, but PLIMSOLL_SLURM"]);
    sandbox.plimsoll("run -i a data.yaml -i job.yaml -o out").succeeds();
    assert_eq!(sandbox.joined("out"), b"x\ncolour: red\nslurm: false\n");
}

#[test]
fn wrong_flags_say_what_to_write() {
    let sandbox = Sandbox::new();
    let node = TcpListener::bind("127.0.0.1:0").unwrap();
    for (flags, phrase) in [
        ("-o out", "no input"),
        ("-i a", "no output"),
        ("-i a -o out --reducer @total", "@sum, @min and @max"),
        ("-i a -o out --mapper ''", "--mapper is empty"),
        ("-i a -o out --mapper ' '", "the command is empty"),
        ("-i a -o out --nodes ''", "--nodes is empty"),
        ("-i a -o out --mapper cat --mapper tac", "--mapper is given twice"),
        ("-i a -o out -o other", "--output is given twice"),
        ("-i a -o out --reducer @sum --sum 2 --value 3", "--value is given twice"),
        ("-i a -o out --mapper cat --env A=1 --env A=2", "A to two different values"),
        ("-i a -o out -k 2", "--key needs a reducer"),
        ("-i a -o out --reducer cat --value 3", "--value is for"),
        ("-i a -o out --memory lots", "is not a size"),
        ("-i a -o out --task-timeout soon", "such as 90s"),
        ("-i a -o out --env NAME", "NAME=VALUE"),
        ("-i a -o out --file x/m --file y/m", "same base name"),
        ("-i a -o out --nodes 127.0.0.1:x", "is not an address"),
        (&format!("-i a -o out --nodes {}", node.local_addr().unwrap()), "secret is missing"),
    ] {
        sandbox.plimsoll(&format!("run {flags}")).fails(2, &[phrase]);
    }
}

#[test]
fn the_last_of_a_repeated_flag_wins_only_if_it_cannot_change_the_result() {
    let sandbox = Sandbox::new();
    let probe = sandbox.plimsoll("probe --json --cores 1 --cores 4").succeeds();
    assert_eq!(
        probe.says(&["--cores is given twice", "the last one counts"]).json()["cores"]["total"],
        4
    );
    let sort = sandbox.plimsoll("sort --memory 1M --map-tasks 3 --memory 64M --map-tasks 1");
    assert_eq!(sort.stdin("b\na\n").succeeds().says(&["--memory is given twice"]).text(), "a\nb\n");
    sandbox.plimsoll("count --top 1 --top 2").fails(2, &["--top is given twice"]);
    let count =
        sandbox.plimsoll("count -k1,1 --sum 2 --top 1 --top=1 --no-emap --no-emap").stdin("a\t5\n");
    assert_eq!(count.succeeds().text(), "a\t5\n");
}

#[test]
fn a_setting_without_effect_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a\n");
    sandbox.write("c.yaml", "mr_sort_size: #1G\n");
    for (command, setting) in [
        ("run -i in -o 1 --reducer @count --task-timeout 1h", "--task-timeout"),
        ("run -i in -o 2 --mapper @words --reducer cat --per-file", "--per-file"),
        ("run -i in -o 3 --mapper cat --merge-limit 4", "--merge-limit"),
        ("run -i in -o 4 -t ,", "-t"),
        ("count in -t ,", "-t"),
        ("count --resume", "--resume"),
        ("plan -i in --report r.html", "--report"),
        ("count in --node-timeout 5s", "--node-timeout"),
        ("count in --config c.yaml", "line 1: mr_sort_size:"),
        ("sort -c in --compress gzip", "--compress"),
        ("sort -m in --map-tasks 2", "--map-tasks"),
        ("sort in -T . -T ..", "a second -T"),
    ] {
        let stderr = sandbox.plimsoll(command).succeeds().stderr;
        assert_eq!(stderr.matches(&format!("{setting} has no effect")).count(), 1, "{stderr}");
    }
    let for_all_jobs = sandbox.plimsoll("count in").env("PLIMSOLL_NODE_TIMEOUT", "5s");
    assert_eq!(for_all_jobs.succeeds().stderr, "");
}

#[test]
fn man_pages_and_completions_know_the_flags() {
    let sandbox = Sandbox::new();
    sandbox.plimsoll("generate share").succeeds();
    for file in ["man/plimsoll-run.1", "completions/plimsoll.bash", "completions/_plimsoll"] {
        assert!(
            String::from_utf8(sandbox.read(format!("share/{file}"))).unwrap().contains("combiner")
        );
    }
}
