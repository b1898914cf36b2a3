//! The folder that programs run in: what is shipped to it, and what they leave there.

use std::os::unix::fs::symlink;

use super::{map, sandbox};
use crate::support::{assert_same, nodes};

#[test]
fn warnings_from_nodes_reach_the_user_once() {
    let sandbox = sandbox(1000);
    sandbox.write("notes", "");
    sandbox.write("untouched", "");
    let servers = ["a", "b"].map(|_| sandbox.serve("--cores 2 --secret-file secret"));
    let mapper = "mkdir -p side __pycache__; tee side/copy __pycache__/m.pyc; echo >>notes; \
                  sleep 300 >/dev/null &";
    let job = format!(
        "run -i in -o out --map-tasks 4 --file notes --file untouched --secret-file secret \
         --nodes {} --mapper",
        nodes(&servers)
    );
    let stderr = sandbox.plimsoll(&job).args([mapper]).succeeds().stderr;
    for warning in ["now removed: notes, side/copy.", "left background processes"] {
        assert_eq!(stderr.matches(warning).count(), 1, "{stderr}");
    }
}

#[test]
fn links_in_a_shipped_folder_stay_links() {
    let sandbox = sandbox(1);
    let inside = sandbox.write("kit/data/word", "inside\n");
    let outside = sandbox.write("private", "outside\n").canonicalize().unwrap();
    for (link, target) in [
        ("kit/data/near", "word".as_ref()),
        ("kit/absolute", inside.as_path()),
        ("kit/data/circle", "..".as_ref()),
        ("kit/away", "../private".as_ref()),
        ("kit/dangling", "no/such".as_ref()),
        ("named", "kit".as_ref()),
    ] {
        symlink(target, sandbox.path(link)).unwrap();
    }
    let mapper = "cd named; find . -type f; cat data/circle/data/near; \
                  for link in absolute away dangling; do readlink $link; done";
    map(&sandbox, mapper).args(["--file", "named"]).succeeds();
    let expected = format!("./data/word\ninside\ndata/word\n{}\nno/such\n", outside.display());
    assert_same(sandbox.joined("out"), expected, mapper);
}

#[test]
fn an_archive_ships_nothing_from_outside_it() {
    let sandbox = sandbox(1);
    let outside = sandbox.write("private", "outside\n");
    sandbox.write("kit/word", "inside\n");
    symlink(&outside, sandbox.path("kit/away")).unwrap();
    let zip = "import os, zipfile
with zipfile.ZipFile('kit.zip', 'w') as archive:
    archive.write('kit/word', 'word')
    link = zipfile.ZipInfo('away')
    link.external_attr = 0o120777 << 16
    archive.writestr(link, os.readlink('kit/away'))";
    sandbox.command("python3").args(["-c", zip]).succeeds();
    sandbox.shell("tar czf kit.tgz -C kit .").succeeds();
    for archive in ["kit.tgz", "kit.zip"] {
        let job = format!("streaming -input in -output out --overwrite -archives {archive}#kit");
        let mapper = "sh -c 'find kit -type f; find kit -type l'";
        sandbox.plimsoll(&job).args(["-mapper", mapper, "-reducer", "NONE"]).succeeds();
        assert_same(sandbox.joined("out"), "kit/word\t\nkit/away\t\n", archive);
    }
}
