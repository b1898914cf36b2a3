//! Files as the codecs' and the archivers' own tools write them.

use crate::support::Sandbox;

const LINES: &str = "ant\nbee\ncat\n";

#[test]
fn what_the_codecs_own_tools_decode_is_read() {
    let sandbox = Sandbox::new();
    let helpers = r"first() { printf 'ant\n'; }; rest() { printf 'bee\ncat\n'; }
        zeros() { head -c $1 /dev/zero; }; skippable() { printf 'S*M\x18\x03\0\0\0abc'; }";
    for (name, commands) in [
        ("a.gz", "first | gzip; rest | gzip; zeros 10001"),
        ("b.bz2", "first | bzip2 -1; rest | bzip2 -9; zeros 7"),
        ("c.xz", "first | xz -0; zeros 8; xz </dev/null; rest | xz -9 -C sha256; zeros 512"),
        ("d.xz", "{ first; rest; } | xz --block-size=5 -C none --x86 --delta --lzma2"),
        ("e.lz4", "first | lz4 -l; lz4 -l </dev/null; rest | lz4 -l"),
        ("f.lz4", "skippable; first | lz4 -l; skippable; rest | lz4 -BD -BX; skippable"),
        ("g.zst", "skippable; first | zstd --long=31; skippable; rest | zstd; skippable"),
        ("h.zst", "first | zstd; xz </dev/null; lz4 </dev/null; rest | gzip"),
    ] {
        sandbox.shell(&format!("{helpers}; {{ {commands}; }} >{name}")).succeeds();
        let from_file = sandbox.plimsoll(&format!("sort {name} --memory 64M")).succeeds();
        assert_eq!(from_file.text(), LINES, "{name}");
        let from_pipe = sandbox.plimsoll("sort").stdin(sandbox.read(name)).succeeds();
        assert_eq!(from_pipe.text(), LINES, "{name} in a pipe");
    }
}

#[test]
fn files_of_many_blocks_are_read_whole() {
    let sandbox = Sandbox::new();
    sandbox.shell("seq 1300000 >text").succeeds();
    for tool in ["lz4 -l", "lz4 -B4 -BD --content-size", "xz -0 --block-size=1M"] {
        sandbox.shell(&format!("{tool} -c text >packed")).succeeds();
        sandbox.plimsoll("run -i packed -o out --overwrite").succeeds();
        assert!(sandbox.joined("out") == sandbox.read("text"), "{tool}");
    }
}

#[test]
fn archives_and_twice_packed_files_are_refused_by_name() {
    let sandbox = Sandbox::new();
    sandbox.write("text", LINES);
    for (commands, format) in [
        ("tar -c text", "a tar archive"),
        ("tar -c --format=v7 text", "a tar archive"),
        ("tar -c --format=pax text | xz", "a tar archive inside xz"),
        ("python3 -m zipfile -c zipped text; cat zipped", "a zip archive"),
        ("xz -F lzma <text", "lzma data"),
        ("gzip <text | gzip", "gzip inside gzip"),
        ("bzip2 <text | zstd", "bzip2 inside zstd"),
    ] {
        sandbox.shell(&format!("{{ {commands}; }} >packed")).succeeds();
        sandbox.plimsoll("sort packed").fails(2, &["packed: ", format]);
        sandbox
            .plimsoll("count")
            .stdin(sandbox.read("packed"))
            .fails(1, &["standard input", format]);
    }
}

#[test]
fn an_archive_is_refused_before_it_is_split() {
    let sandbox = Sandbox::new();
    sandbox.shell("seq 50000 >text; tar -cf packed text").succeeds();
    sandbox.plimsoll("plan -i packed --split-size 10K").fails(1, &["tar archive"]);
    let streaming = "streaming -input packed -output out -mapper cat";
    sandbox.plimsoll(streaming).run().says(&["tar archive"]);
    assert!(!sandbox.path("out").exists());
}

#[test]
fn an_archive_can_be_taken_as_bytes_or_given_whole_to_a_mapper() {
    let sandbox = Sandbox::new();
    sandbox.write("text", LINES);
    sandbox.shell("tar -cf in.tar text; gzip -k in.tar").succeeds();
    sandbox.plimsoll("run -i in.tar -o bytes --no-decompress").succeeds();
    assert!(sandbox.joined("bytes").starts_with(&sandbox.read("in.tar")));
    sandbox.plimsoll("run -i in.tar.gz -o unpacked --whole-files --mapper 'tar -xO'").succeeds();
    assert_eq!(sandbox.joined("unpacked"), LINES.as_bytes());
}

/// The value that an error recommends for `--memory`.
fn recommended_memory(stderr: &str) -> &str {
    let (_, rest) = stderr.split_once("--memory ").expect("a recommendation");
    rest.split(' ').next().unwrap()
}

#[test]
fn a_later_window_that_cannot_fit_is_refused_with_the_memory_that_does() {
    let sandbox = Sandbox::new();
    let rows = "(yes $(printf %0999d 7) || true) | head -n 70000";
    for (small, large) in [("zstd", "zstd -1 --long=26"), ("xz -0", "xz --lzma2=preset=0,dict=64M")]
    {
        sandbox.shell(&format!("{{ echo 1 | {small}; {rows} | {large}; }} >in")).succeeds();
        let expected = format!("{:0999}\t70000\n1\t1\n", 7);
        for command in ["plimsoll count in", "cat in | plimsoll count"] {
            let refused =
                sandbox.shell(&format!("{command} --memory 64M")).fails(1, &["window of 64 MiB"]);
            let memory = recommended_memory(&refused.stderr);
            let counted = sandbox.shell(&format!("{command} --memory {memory}")).succeeds();
            assert_eq!(counted.text(), expected);
        }
        // The window fits once in the 96 MiB that tasks share, but not twice.
        assert_eq!(sandbox.plimsoll("count in --memory 128M").succeeds().text(), expected);
    }
}
