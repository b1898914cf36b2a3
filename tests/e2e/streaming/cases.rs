//! Every recorded job gives the parts that Hadoop wrote.

use std::{collections::BTreeMap, fs, io::Read, path::Path};

use bstr::{BString, ByteSlice};

use super::{Case, recorded};
use crate::support::{Sandbox, files_under, nodes, sorted_lines};

#[test]
fn every_case_passes_in_one_process() {
    check_all(&[]);
}

#[test]
fn every_case_passes_over_two_task_servers() {
    let cluster = Sandbox::new();
    let servers = ["a", "b"].map(|_| cluster.serve("--cores 2 --secret-file secret"));
    let secret = cluster.path("secret");
    check_all(&[
        ("PLIMSOLL_NODES", &nodes(&servers)),
        ("PLIMSOLL_SECRET_FILE", secret.to_str().unwrap()),
    ]);
    assert!(servers.iter().all(|server| server.status()["tasks"]["completed"].as_u64() > Some(0)));
}

fn check_all(env: &[(&str, &str)]) {
    let folders: Vec<_> =
        fs::read_dir(recorded("cases")).unwrap().map(|e| e.unwrap().path()).collect();
    assert!(!folders.is_empty());
    folders.iter().for_each(|folder| check(folder, env));
}

fn check(folder: &Path, env: &[(&str, &str)]) {
    let case = Case::load(folder);
    let (out, text) = (case.sandbox.path("out"), |key| case.description[key].as_str());
    let before = files_under(&out);
    let command =
        env.iter().fold(case.command(), |command, (name, value)| command.env(name, value));
    let outcome = command.run();
    let context = format!("{}:\n{}", folder.display(), outcome.stderr);
    if text("exit") == Some("fail") {
        assert!(matches!(outcome.status.code(), Some(1 | 2)), "{context}");
        return assert_eq!(files_under(&out), before, "{context}");
    }
    assert!(outcome.status.success() && out.join("_SUCCESS").exists(), "{context}");
    let (suffix, compare) = (text("part_suffix").unwrap_or(""), text("compare").unwrap());
    let expected = parts(&folder.join("expected"), "", compare);
    assert_eq!(parts(&out, suffix, compare), expected, "{context}");
    for group in case.description["counters"].as_object().into_iter().flat_map(|all| all.values()) {
        for (name, value) in group.as_object().unwrap() {
            let wanted = format!("{name}={value}");
            assert!(outcome.stderr.lines().any(|line| line.trim() == wanted), "{context}");
        }
    }
}

/// The decompressed parts by name, without whatever order the case leaves free.
fn parts(folder: &Path, suffix: &str, compare: &str) -> BTreeMap<String, BString> {
    let mut parts = BTreeMap::new();
    for path in files_under(folder).iter().filter(|path| !path.ends_with("_SUCCESS")) {
        let (stored, mut bytes) = (fs::File::open(path).unwrap(), Vec::new());
        let mut decoder: Box<dyn Read> = match suffix {
            ".gz" => Box::new(flate2::read::MultiGzDecoder::new(stored)),
            ".deflate" => Box::new(flate2::read::ZlibDecoder::new(stored)),
            _ => Box::new(stored),
        };
        decoder.read_to_end(&mut bytes).unwrap();
        let name = path.file_name().unwrap().to_str().unwrap().strip_suffix(suffix).unwrap();
        let name = if compare == "sorted-all" { "all" } else { name };
        parts.entry(name.to_owned()).or_insert_with(BString::default).extend(bytes);
    }
    if compare != "exact" {
        parts.values_mut().for_each(|part| *part = sorted_lines(part.as_bytes()).into());
    }
    parts
}
