//! `plimsoll sort` beside `LC_ALL=C sort`.

use rand::{Rng, rngs::SmallRng, seq::IndexedRandom};

use crate::support::{Sandbox, assert_same, seeded, table, word};

fn pick<'a>(rng: &mut SmallRng, choices: &[&'a str]) -> &'a str {
    choices.choose(rng).unwrap()
}

/// Records of up to four fields of mixed kinds. The last one may lack its terminator.
fn records(rng: &mut SmallRng, count: usize, terminator: u8) -> Vec<u8> {
    let mut bytes = Vec::new();
    for _ in 0..count {
        for _ in 0..rng.random_range(0..5) {
            let number = rng.random_range(-120..120);
            match rng.random_range(0..9) {
                0 | 1 => bytes.extend(number.to_string().bytes()),
                2 => {
                    bytes.extend(format!("{number}{}", pick(rng, &[".50", "e2", "K", "M"])).bytes())
                }
                3 => bytes.extend(format!("v1.{}{}", number % 12, pick(rng, &["", "~rc"])).bytes()),
                4 => bytes.extend(word(rng, 50).to_uppercase().bytes()),
                5 => bytes.extend(b"\0\x01\n\r\xc3\xfe".choose(rng)),
                6 => bytes.extend(b"https://example.org/a/long/shared/prefix/"),
                7 => bytes.extend(pick(rng, &["jan", "FEB", " March", "0x1f", "-0x.8p3"]).bytes()),
                _ => bytes.extend(word(rng, 50).bytes()),
            }
            bytes.extend(pick(rng, &[",", ",", " ", ", ", "\t"]).bytes());
        }
        bytes.push(terminator);
    }
    bytes.truncate(bytes.len().saturating_sub(rng.random_range(0..2)));
    bytes
}

const RANDOM: &str = "-R --random-source=/dev/zero";

fn order_flags(rng: &mut SmallRng) -> String {
    let keys = [
        "",
        "",
        "",
        "-k2",
        "-k1,1",
        "-k2,2",
        "-k2,2n -k1,1",
        "-k3,3gr -k1.2,1.3",
        "-k2b,2f -k1,1hr",
        "-k2,3 -k1r",
        "-k2,2M -k1,1dr",
    ];
    let orders = ["", "", "", "-n", "-g", "-h", "-V", "-f", "-b", "-d", "-fi", "-M", RANDOM];
    let ties = ["", "", "-r", "-s", "-u", "-ru", "-rs"];
    [&keys[..], &orders, &ties, &["", "-t,"], &["", "", "", "-z"]]
        .map(|set| pick(rng, set))
        .join(" ")
}

/// Flags that must not change the output.
fn tuning_flags(rng: &mut SmallRng) -> String {
    let sets: [&[&str]; 7] = [
        &["", "--split-size 3K", "--split-size 40K", "--map-tasks 7"],
        &["", "--memory 64M"],
        &["", "--cores 1", "--cores 5", "--parallel 1"],
        &["", "", "--no-emap"],
        &["", "--merge-limit 2", "--merge-limit 5"],
        &["", "", "--split-limit 2"],
        &["", "-S 1"],
    ];
    sets.map(|set| pick(rng, set)).join(" ")
}

fn terminator(flags: &str) -> u8 {
    if flags.contains("-z") { 0 } else { b'\n' }
}

#[test]
fn files_and_pipes_sort_as_in_gnu_sort() {
    let sandbox = Sandbox::new();
    for seed in 0..120 {
        let rng = &mut seeded(seed);
        let (flags, tuning) = (order_flags(rng), tuning_flags(rng));
        for name in ["a", "b", "c"] {
            let count = *[0, 1, 50, 700, 4000].choose(rng).unwrap();
            sandbox.write(name, records(rng, count, terminator(&flags)));
        }
        let inputs = pick(rng, &["a b c", "a b a", "a - c"]);
        let command = format!("sort {flags} {tuning} {inputs}");
        let actual = sandbox.plimsoll(&command).stdin(sandbox.read("b")).succeeds();
        let expected = sandbox.gnu_sort(&format!("{flags} {}", inputs.replace('-', "b")));
        assert_same(&actual.stdout, expected, &format!("seed {seed}: {command}"));
        assert_eq!(actual.stderr, "", "seed {seed}: {command}");
    }
    assert_eq!(sandbox.scratch_files(), Vec::<std::path::PathBuf>::new());
}

#[test]
fn input_that_outgrows_the_sort_buffer_sorts_the_same() {
    let sandbox = Sandbox::new();
    sandbox.write("in", table(&mut seeded(1), 150_000, 5000));
    for flags in ["", "-k2,2n -k1,1", "-u -k1,1", "-s -k2,2nr"] {
        let actual =
            sandbox.plimsoll(&format!("sort {flags} -S 512 --merge-limit 3 in")).succeeds();
        assert_same(actual.stdout, sandbox.gnu_sort(&format!("{flags} in")), flags);
    }
}

#[test]
fn runs_that_are_freed_during_their_merge_lose_no_record() {
    let sandbox = Sandbox::new();
    let line = |number: u64| format!("{:016x}{:x<983}\n", number.wrapping_mul(u64::MAX / 7919), "");
    // Each of the two runs fills several segments of the pool.
    sandbox.write("in", (0..24_000).map(line).collect::<String>());
    let actual = sandbox.plimsoll("sort --map-tasks 2 --cores 2 in").succeeds();
    assert_same(actual.stdout, sandbox.gnu_sort("in"), "24 MB in two runs");
}

#[test]
fn merging_is_as_in_gnu_sort_even_where_a_file_or_pipe_is_out_of_order() {
    let sandbox = Sandbox::new();
    for seed in 0..50 {
        let rng = &mut seeded(seed);
        let (flags, tuning) = (order_flags(rng), tuning_flags(rng));
        for name in ["a", "b", "c"] {
            sandbox.write(name, records(rng, 600, terminator(&flags)));
            if rng.random_bool(0.8) {
                sandbox.write(
                    name,
                    sandbox.gnu_sort(&format!(
                        "{} {name}",
                        flags.replace("-u", "-s").replace("-ru", "-rs")
                    )),
                );
            }
        }
        let inputs = pick(rng, &["a b c", "<(cat a) b <(gzip <c)", "a - c < <(cat b)"]);
        let command = format!("plimsoll sort -m {flags} {tuning} {inputs}");
        let actual = sandbox.shell(&command).succeeds().stdout;
        let expected = sandbox.gnu_sort(&format!("-m {flags} a b c"));
        assert_same(actual, expected, &format!("seed {seed}: {command}"));
    }
}

#[test]
fn one_writer_may_feed_all_the_pipes_of_a_merge() {
    let sandbox = Sandbox::new();
    let rows: String = (0..90_000).map(|id| format!("{id:07}\n")).collect();
    sandbox.write("in", &rows);
    // The pipes are opened last to first, and each gets more than it can hold.
    let writer = r#"awk 'NR == 1 { print "id" >"2"; print "id" >"1"; print "id" >"0" }
                         { print >(NR % 3 "") }' in"#;
    let script = format!("mkfifo 0 1 2; {writer} & plimsoll sort -m --header 0 1 2");
    assert_same(sandbox.shell(&script).succeeds().stdout, format!("id\n{rows}"), "three pipes");
    assert_eq!(sandbox.scratch_files(), Vec::<std::path::PathBuf>::new());

    let cut_short =
        sandbox.shell("gzip <in | (head -c 9000; cat >/dev/null) | plimsoll sort -m in -");
    cut_short.fails(2, &["standard input: "]);
}

#[test]
fn an_outputs_extension_chooses_its_compression() {
    let sandbox = Sandbox::new();
    sandbox.write("in", table(&mut seeded(3), 30_000, 5000));
    sandbox.write("empty", "");
    for (flags, decoder) in [
        ("-o out.GZ", "gzip -dc <out.GZ"),
        ("-o out.gz --compress bgzf", "gzip -dc out.gz"),
        ("-o out.bgz", "gzip -dc <out.bgz"),
        ("-o out.zst", "plimsoll sort -m out.zst"),
        ("-o out.bz2", "plimsoll sort -m out.bz2"),
        ("-o out.txt --compress gzip", "gzip -dc <out.txt"),
    ] {
        for input in ["in", "empty"] {
            sandbox.plimsoll(&format!("sort --split-size 50K {input} {flags}")).succeeds();
            assert_same(sandbox.shell(decoder).succeeds().stdout, sandbox.gnu_sort(input), flags);
        }
    }
    for (flags, cause) in [
        ("-o no.xz", "does not write .xz"),
        ("-o no.gz --compress zstd", "contradicts"),
        ("-o no.bgz --compress gzip", "contradicts"),
        ("-o no.gz --index-output", "not compressed"),
    ] {
        sandbox.plimsoll(&format!("count in {flags}")).fails(2, &[cause]);
    }
    assert!(!sandbox.names("").iter().any(|name| name.starts_with("no.")));
}

#[test]
fn checking_gives_the_status_and_message_of_gnu_sort() {
    let sandbox = Sandbox::new();
    for seed in 0..60 {
        let rng = &mut seeded(seed);
        let flags = order_flags(rng).replace("-z", "");
        sandbox.write("in", records(rng, 200, b'\n'));
        let sorted_with = pick(rng, &["", "", "-s", "-u"]);
        let mut input = sandbox.gnu_sort(&format!("{flags} {sorted_with} in"));
        input.extend(pick(rng, &["", "", "7"]).bytes());
        sandbox.write("in", &input);
        let check = pick(rng, &["-c", "-c", "-C", "--check", "--check=quiet"]);
        let command =
            format!("sort {check} {flags} {}", pick(rng, &["in", "< in", "- < <(cat in)"]));
        let [actual, expected] = ["plimsoll ", ""].map(|program| {
            let outcome = sandbox.shell(&format!("{program}{command}")).run();
            (outcome.status.code(), outcome.stdout, outcome.stderr)
        });
        assert_eq!(actual, expected, "seed {seed}: {command}");
    }
}

#[test]
fn a_disorder_below_a_header_has_its_line_number() {
    let sandbox = Sandbox::new();
    let check = sandbox.plimsoll("sort -c --csv --header -k price:n");
    check.stdin("n,Price\r\n\"x,1\",10\r\ny,9\r\n").fails(1, &["-:3: disorder: y,9"]);
}

#[test]
fn the_output_may_be_an_input() {
    let sandbox = Sandbox::new();
    sandbox.write("data", table(&mut seeded(2), 5000, 100));
    let expected = sandbox.gnu_sort("data");
    sandbox.plimsoll("sort -o data data --split-size 8K").succeeds();
    assert_same(sandbox.read("data"), expected, "-o data data");
}

#[test]
fn flags_may_be_written_as_for_gnu_sort() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "\u{feff}b=10-x\r\na=9-y\r\nA=9-z\\1\0 2\n");
    sandbox.write("-n", "2\n10\n");
    sandbox.write("two\nlines", "x\n");
    sandbox.write("names", "in\0-n\0two\nlines\0in");
    for flags in [
        "in -t= -nrk2",
        "-st= -k 2,2 -r in",
        "-t - -k2r in",
        r"-t '\' -k2 in",
        r"-t '\0' -k2 in",
        "--field-separator== --key=2,2 --numeric --rev --stable in",
        "--sort=version --ignore-case --unique -r -r in",
        "--buffer-size=10% -S1G --temporary-directory=. --parallel=2 --parallel=64 in",
        "--compress-program=gzip --batch-size=2 --batch-size=4 -dt= -k2 in",
        "--sort=random --version-sort --random-source=in in",
        "--files0-from=names",
        "-- -n",
    ] {
        let actual = sandbox.plimsoll(&format!("sort {flags}")).succeeds().stdout;
        assert_same(actual, sandbox.gnu_sort(flags), flags);
    }
}

#[test]
fn a_faulty_list_of_names_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a\n");
    for (names, cause) in [("", "no input"), ("in\0\0", "name 2 is empty"), ("-\0", "name 1 is -")]
    {
        sandbox.plimsoll("sort --files0-from=-").stdin(names).fails(2, &[cause]);
    }
}

#[test]
fn each_shuffle_has_its_own_order_and_keeps_equal_keys_together() {
    let sandbox = Sandbox::new();
    sandbox.write("in", (0..6000).map(|n| format!("{}\n", n % 300)).collect::<String>());
    let shuffle = || sandbox.shell("plimsoll sort -R --split-size 2K in | uniq").succeeds().text();
    let (first, second) = (shuffle(), shuffle());
    assert_eq!((first.lines().count(), second.lines().count()), (300, 300));
    assert_ne!(first, second);
}

#[test]
fn every_failure_has_status_two_and_names_its_cause() {
    let sandbox = Sandbox::new();
    sandbox.write("in", "a\n");
    for (flags, cause) in [
        ("--debug", "--debug"),
        ("-nd", "incompatible"),
        ("--sort=month --sort=numeric", "incompatible"),
        ("-R --random-source=in", "fewer than 16 bytes"),
        ("-R --random-source=absent", "absent"),
        ("--compress-program=gzip --compress-program=xz", "--compress-program is given twice"),
        ("--batch-size=1", "--batch-size"),
        ("--files0-from=in", "--files0-from"),
        ("-k1,1x", "'x'"),
        ("-k0", "count from 1"),
        ("-kprice", "--header"),
        ("-n -g", "incompatible"),
        ("-t, -t:", "-t is given twice"),
        ("-t ''", "empty"),
        ("-T a --tmpdir b", "one setting"),
        ("-S lots", "lots"),
        ("-c -o out", "-c"),
        ("-c in", "checks one"),
        ("absent", "absent"),
        ("-o absent/out", "absent"),
    ] {
        let outcome = sandbox.plimsoll(&format!("sort {flags} in")).fails(2, &[cause]);
        assert_eq!(outcome.text(), "");
    }
}
