//! Listing and reading local files.

use std::{
    ffi::OsStr,
    fs,
    io::Read,
    os::unix::{ffi::OsStrExt, fs::symlink},
};

use nix::{sys::stat::Mode, unistd::mkfifo};
use plimsoll_common::{ErrorKind, Result};

use crate::{ListOptions, ListRules, testing::Scratch};

const FILES: &[&str] =
    &["d/b.txt", "d/a/x.log", "d/a.txt", "d/_SUCCESS", "d/.git/y.log", "e/B", "e/c", "s[1]", "s1"];

fn names(scratch: &Scratch, location: &str, options: &ListOptions) -> Result<String> {
    let files = scratch.storage.list(&[location.into()], options)?;
    Ok(files.iter().map(|file| file.location.to_string()).collect::<Vec<_>>().join(" "))
}

#[test]
fn folders_and_globs_give_visible_files_in_byte_order() {
    let scratch = Scratch::with(FILES);
    for (location, expected) in [
        ("d", "d/a.txt d/a/x.log d/b.txt"),
        ("e/", "e/B e/c"),
        ("d/*.txt", "d/a.txt d/b.txt"),
        ("d/*", "d/a.txt d/a/x.log d/b.txt"),
        ("d/_S*", "d/_SUCCESS"),
        ("d/_SUCCESS", "d/_SUCCESS"),
        ("?/[^a].txt", "d/b.txt"),
        ("**/*.log", "d/a/x.log"),
        ("d/**/*", "d/a.txt d/a/x.log d/b.txt"),
        ("{e/c,d/{a,b,z}.txt}", "d/a.txt d/b.txt e/c"),
        ("s[1]", "s[1]"),
        ("s[12]", "s1"),
        (r"s\[?]", "s[1]"),
    ] {
        assert_eq!(names(&scratch, location, &Default::default()).unwrap(), expected, "{location}");
    }
}

#[test]
fn what_is_missing_is_named() {
    let scratch = Scratch::with(FILES);
    symlink("gone", scratch.path("e/link")).unwrap();
    for (location, expected) in [
        ("nope", "nope: no such file or folder"),
        ("d/*.csv", "d/*.csv: no file matches"),
        ("", "an input has an empty name"),
        ("e", "e/link: No such file"),
    ] {
        let error = scratch.list(location).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input);
        assert!(error.to_string().starts_with(expected), "{error}");
    }
    let error = scratch.list(&"{a,b}".repeat(40)).unwrap_err();
    assert!(error.to_string().contains("more than 100000 names"));
}

#[test]
fn hadoop_rules_hold() {
    let scratch = Scratch::with(FILES);
    let list = |location, recursive| {
        let options = ListOptions { rules: ListRules::Hadoop { recursive }, output: None };
        names(&scratch, location, &options).unwrap_or_else(|error| error.to_string())
    };
    assert_eq!(list("e/c,e/{B,c},e/c", false), "e/c e/B e/c e/c");
    assert_eq!(list("d/*", false), "d/a.txt d/a/x.log d/b.txt");
    assert_eq!(list("d", true), "d/a.txt d/a/x.log d/b.txt");
    assert!(list("d", false).starts_with("d/a is a folder"));
    assert!(list("d/_SUCCESS", false).contains("starts with . or _"));
}

#[test]
fn a_folder_does_not_pass_for_empty_when_its_files_are_skipped() {
    let scratch = Scratch::with(&["a/sub/.x", "b/_SUCCESS", "b/._SUCCESS.crc", "c/_x", "c/sub/y"]);
    fs::create_dir(scratch.path("empty")).unwrap();
    let error = scratch.list("a").unwrap_err().to_string();
    assert!(error.starts_with("a: ") && error.ends_with("skipped, such as a/sub/.x"), "{error}");
    assert_eq!(scratch.list("b").unwrap(), []);
    assert_eq!(scratch.list("empty").unwrap(), []);
    assert_eq!(names(&scratch, "c", &Default::default()).unwrap(), "c/sub/y");
}

#[test]
fn sparks_partitions_hold_data_except_for_hadoop() {
    let scratch = Scratch::with(&["t/_c0=7/_c1=x/p", "t/_temporary/_c0=7/p", "t/.c=1/p"]);
    for location in ["t", "t/*", "t/**/p"] {
        assert_eq!(names(&scratch, location, &Default::default()).unwrap(), "t/_c0=7/_c1=x/p");
    }
    let hadoop = ListOptions { rules: ListRules::Hadoop { recursive: true }, output: None };
    assert!(names(&scratch, "t", &hadoop).unwrap_err().to_string().contains("skipped"));
}

#[test]
fn links_are_followed_but_never_in_a_circle() {
    let scratch = Scratch::with(&["d/sub/x", "e/y"]);
    symlink("..", scratch.path("d/sub/up")).unwrap();
    symlink("../e", scratch.path("d/other")).unwrap();
    assert_eq!(names(&scratch, "d", &Default::default()).unwrap(), "d/other/y d/sub/x");
    assert_eq!(names(&scratch, "d/**/x", &Default::default()).unwrap(), "d/sub/x");
}

#[test]
fn the_output_is_read_only_where_it_is_named() {
    let scratch = Scratch::with(&["d/x", "d/out/part-00000"]);
    let options = ListOptions { output: Some("./d/out/".into()), ..Default::default() };
    for (location, expected) in [
        ("d", "d/x"),
        ("d/*", "d/x"),
        ("d/out", "d/out/part-00000"),
        ("d/out/p*", "d/out/part-00000"),
    ] {
        assert_eq!(names(&scratch, location, &options).unwrap(), expected);
    }
}

#[test]
fn names_need_not_be_utf8() {
    let scratch = Scratch::with(&["-"]);
    let name = OsStr::from_bytes(b"caf\xe9 1");
    scratch.write(name, "x");
    let glob = OsStr::from_bytes(b"*\xe9*").into();
    assert_eq!(scratch.storage.list(&[glob], &Default::default()).unwrap()[0].location.0, name);
    assert_eq!(scratch.list("?").unwrap()[0].location.0, "./-");
}

#[test]
fn what_has_no_true_size_is_a_stream() {
    let scratch = Scratch::with(&[]);
    scratch.write("empty", "");
    mkfifo(&scratch.path("fifo"), Mode::S_IRWXU).unwrap();
    assert_eq!(scratch.list("empty").unwrap()[0].size, Some(0));
    assert_eq!(scratch.list("fifo").unwrap()[0].size, None);
    if cfg!(target_os = "linux") {
        let file = &scratch.list("/proc/self/status").unwrap()[0];
        let mut text = String::new();
        scratch.storage.open_stream(file).unwrap().read_to_string(&mut text).unwrap();
        assert!(file.size.is_none() && text.starts_with("Name:"));
    }
}

#[test]
fn any_change_is_an_input_error() {
    let changes: [fn(&fs::File); 3] = [
        |file| file.set_len(2).unwrap(),
        |file| file.set_len(9).unwrap(),
        |file| file.set_modified(std::time::UNIX_EPOCH).unwrap(),
    ];
    for change in changes {
        let scratch = Scratch::with(&["hello"]);
        let file = &scratch.list("hello").unwrap()[0];
        let reader = scratch.storage.open(file).unwrap();
        let mut buffer = [0; 8];
        assert_eq!(reader.read_at(&mut buffer, 1), Ok(4));
        assert_eq!(&buffer[..4], b"ello");
        change(&fs::File::options().write(true).open(scratch.path("hello")).unwrap());
        assert_eq!(reader.read_at(&mut buffer, 0).unwrap_err().kind(), ErrorKind::Input);
        assert_eq!(scratch.storage.check_unchanged(file).unwrap_err().kind(), ErrorKind::Input);
        assert!(scratch.storage.fingerprint(file).is_err());
    }
}

#[test]
fn fingerprints_tell_apart_files_of_one_size_and_time() {
    let fingerprint = |last: &str| {
        let scratch = Scratch::with(&[]);
        scratch.write("f", &("x".repeat(100_000) + last));
        fs::File::open(scratch.path("f")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        scratch.storage.fingerprint(&scratch.list("f").unwrap()[0]).unwrap()
    };
    assert_eq!(fingerprint("a"), fingerprint("a"));
    assert_ne!(fingerprint("a"), fingerprint("b"));
}
