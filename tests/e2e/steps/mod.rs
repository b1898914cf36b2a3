//! Jobs of several steps.

mod mistakes;
mod random;
mod running;
mod settings;
mod shown;

use std::collections::BTreeMap;

use crate::support::Sandbox;

/// A sandbox with this `job.yaml`, and a few lines in `in`.
fn with_job(text: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in", "b\t2\na\t1\nb\t3\n");
    sandbox.write("job.yaml", text);
    sandbox
}

#[test]
fn the_tfidf_example() {
    let sandbox = Sandbox::new();
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/tfidf/.");
    sandbox.command("cp").args(["-R", example, "."]).succeeds();

    let mut documents = BTreeMap::new();
    for name in sandbox.names("docs") {
        let text = String::from_utf8(sandbox.read(format!("docs/{name}"))).unwrap().to_lowercase();
        let words = text.split(|letter: char| !letter.is_alphabetic()).filter(|it| !it.is_empty());
        documents.insert(name, words.map(str::to_owned).collect::<Vec<_>>());
    }
    let mut lines = String::new();
    for (name, words) in &documents {
        for word in words {
            let occurrences = words.iter().filter(|other| *other == word).count();
            let spread = documents.values().filter(|others| others.contains(word)).count();
            let rarity = (documents.len() as f64 / spread as f64).ln();
            let weight = occurrences as f64 / words.len() as f64 * rarity;
            lines += &format!("{name}\t{word}\t{weight:.4}\n");
        }
    }
    sandbox.write("expected", lines);
    let expected = sandbox.shell("sort -u expected | sort -k1,1 -k3,3nr").succeeds().text();
    assert!(expected.starts_with("fleet.txt\ttide\t0.1831\n"), "{expected}");
    for flags in ["", "--split-size 40 --cores 3"] {
        sandbox.plimsoll(&format!("run job.yaml {flags}")).succeeds();
        assert_eq!(String::from_utf8(sandbox.read("tfidf.tsv")).unwrap(), expected);
    }
}
