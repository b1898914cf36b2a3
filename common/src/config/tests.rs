//! The configuration as its users write it.

use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::*;
use crate::{
    size::{GIB, MIB},
    status::Marks,
};

const EXAMPLE: &str = include_str!("../../../config.example.yaml");

fn parse(text: &str) -> Result<Config> {
    Config::parse(Path::new("c.yaml"), text)
}

fn settings(text: &str, node: &str) -> NodeSettings {
    parse(text).unwrap().node_settings(node, 8 * GIB).unwrap()
}

fn mebibytes(marks: Marks) -> [u64; 3] {
    [marks.low, marks.high, marks.max].map(|bytes| bytes / MIB)
}

#[test]
fn an_empty_file_gives_the_defaults() {
    for text in ["", "\u{feff}", "# nothing\r\n", "---\n", "mr_buf_max:\n"] {
        let node = settings(text, "a");
        assert_eq!(mebibytes(node.buf), [2048, 4096, 6144]);
        assert_eq!(mebibytes(node.shm), [256, 512, 768]);
        let buffers = [node.buffer_bytes, node.tight_buffer_bytes, node.sort_bytes];
        assert_eq!(buffers, [64 * MIB, 16 * MIB, 128 * MIB]);
    }
}

#[test]
fn the_example_has_every_key_at_its_default() {
    let example = parse(EXAMPLE).unwrap();
    for key in CLUSTER_KEYS.into_iter().chain(node::KEYS) {
        assert!(example.document.entries().iter().any(|entry| entry.key == key), "{key}");
    }
    assert_eq!(settings(EXAMPLE, "a"), settings("", "a"));
    assert_eq!((example.task_port, example.status_port), (TASK_PORT, STATUS_PORT));
    assert!(example.task_nodes.is_empty());
}

#[test]
fn nodes_get_the_task_port() {
    let text = "\u{feff}mr_task_nodes: [a, 'b:9', '::1']\r\nmr_task_port: 80\r\n\
                mr_task_load_limit: 2\r\nnn_nodes: nn\r\nmr_task_bind: 0.0.0.0\r\n";
    let config = parse(text).unwrap();
    assert_eq!(config.task_nodes, ["a:80", "b:9", "[::1]:80"]);
    assert_eq!(config.name_nodes, ["nn:8020"]);
    assert_eq!(config.load_limit, Some(2.0));
    assert_eq!(settings(text, "a").task_bind.unwrap(), "0.0.0.0:80");
}

#[test]
fn unset_marks_scale_only_when_out_of_order() {
    for (text, expected) in [
        ("mr_buf_max: 300M", [100, 200, 300]),
        ("mr_buf_max: 5 GiB", [2048, 4096, 5120]),
        ("mr_buf_high: 1gb", [512, 1024, 6144]),
        ("mr_buf_low: 100M\nmr_buf_max: 120M", [100, 110, 120]),
        ("mr_buf_low: 5G\nmr_buf_max: 7G", [5120, 6144, 7168]),
        ("mr_buf_max: 314572800\nmr_buf_max_factor: 0.9", [100, 200, 300]),
    ] {
        assert_eq!(mebibytes(settings(text, "a").buf), expected, "{text}");
    }
    assert_eq!(mebibytes(settings("mr_shm_low: 600M", "a").shm), [600, 1200, 1800]);
    assert_eq!(mebibytes(settings("mr_shm_max: 0", "a").shm), [0, 0, 0]);
    assert_eq!(settings("mr_buffer_size: 1M", "a").tight_buffer_bytes, MIB);
}

#[test]
fn completed_marks_are_always_in_order_and_keep_what_was_set() {
    let mut random = SmallRng::seed_from_u64(1);
    for _ in 0..10_000 {
        let mut values = [(); 3].map(|()| random.random_range(0..60));
        values.sort();
        let set = values.map(|value| random.random_bool(0.5).then_some(value));
        let marks = marks::complete(set, random.random_range(0..60));
        let all = [marks.low, marks.high, marks.max];
        assert!(all.is_sorted(), "{set:?} gave {all:?}");
        assert!(set.iter().zip(all).all(|(set, mark)| set.is_none_or(|set| set == mark)));
    }
}

#[test]
fn the_last_matching_override_wins_in_either_form() {
    let text = "mr_buf_max: 300M\nnode_overrides:\n  'big*':\n    mr_buf_max_factor: 0.875\n    \
                mr_task_tmpdir: /ssd\n  big2:\n    mr_buf_max: 600M\n";
    assert_eq!(settings(text, "small").buf.max, 300 * MIB);
    assert_eq!(settings(text, "big1").buf.max, 7 * GIB);
    let big2 = settings(text, "BIG2.example.org");
    assert_eq!((big2.buf.max, big2.tmpdir), (600 * MIB, Some("/ssd".into())));
}

#[test]
fn a_mistake_names_the_file_line_key_and_fix() {
    for (text, expected) in [
        (
            "\n\nmr_buf_maxx: 1G",
            "c.yaml, line 3: mr_buf_maxx: unknown key; did you mean mr_buf_max?",
        ),
        ("MR_SORT_SIZE: 1G", "did you mean mr_sort_size?"),
        ("mr_sort_size: 1M\n#\nmr_sort_size: 2M", "line 3: mr_sort_size: repeats line 1"),
        ("#\nmr_sort_size: lots", "line 2: mr_sort_size: \"lots\" is not a size"),
        ("nn_clustername: ''", "the name is empty"),
        ("mr_sort_size: 0", "must be above 0"),
        ("mr_sort_size: [1, 2]", "expected one value"),
        ("mr_buf_low_factor: 25%", "line 1: mr_buf_low_factor: \"25%\" is not a fraction"),
        ("mr_task_port: 70000", "line 1: mr_task_port: \"70000\" is not a port"),
        ("cores: 1.5", "line 1: cores: \"1.5\" is not a count of cores"),
        ("node_overrides:\n  b:\n    memory: 512", "line 3: memory: that is 512 bytes"),
        ("mr_task_nodes: [a, 'a:7420']", "a:7420 is listed twice"),
        ("mr_task_nodes: ['-oProxyCommand']", "is not an address"),
        ("mr_task_load_limit: .nan", "is not a number above 0"),
        ("node_overrides:\n  b:\n    mr_buf_mx: 1G", "line 3: mr_buf_mx: unknown key"),
        ("node_overrides:\n  b:\n    mr_buf_max: x", "line 3: mr_buf_max: \"x\" is not a size"),
        ("node_overrides:\n  b:\n    mr_task_port: 1", "move it to the top level"),
        ("node_overrides:\n  'a[':\n    mr_buf_max: 1G", "line 2: a[: unclosed character class"),
        ("mr_buf_max:1G", "a space after the colon"),
        ("a: b\n\tc: d", "indent with spaces"),
        ("a: b\nc:\u{a0}d\ne: f", "line 2 has a no-break space"),
        (
            "mr_buf_low: 2M\nmr_buf_max: 1M",
            "line 1: mr_buf_low: 2097152 bytes (2 MiB) is above mr_buf_max on line 2, 1048576 bytes",
        ),
        ("mr_buffer_size: 1M\nmr_buffer_size_tight: 2M", "line 2: mr_buffer_size_tight: 2097152"),
        ("#\nmr_buf_max: 8G", "line 2: mr_buf_max: the maxima of buf, 8589934592 bytes"),
        ("mr_shm_max: 3G", "line 1: mr_shm_max: the maxima"),
    ] {
        let error = parse(text).and_then(|config| config.node_settings("a", 8 * GIB)).unwrap_err();
        assert_eq!(error.kind(), crate::ErrorKind::Usage);
        assert!(error.to_string().contains(expected), "{text:?} gave: {error}");
    }
}

#[test]
fn a_key_without_effect_is_named() {
    assert_eq!(parse(EXAMPLE).unwrap().warnings(), [""; 0]);
    assert_eq!(parse("mr_buf_max: 1G\nmr_buf_max_factor: 0.75").unwrap().warnings(), [""; 0]);
    for (text, expected) in [
        ("#\nmr_sort_size: # 1G", "line 2: mr_sort_size: has no effect: it has no value"),
        ("mr_task_tmpdir: ~", "write ~/"),
        ("node_overrides:\n  b:\n    mr_buf_max:", "line 3: mr_buf_max: has no effect"),
        ("mr_shm_low_factor: 0.1\nmr_shm_low: 1M", "line 1: mr_shm_low_factor: has no effect"),
    ] {
        let warnings = parse(text).unwrap().warnings();
        assert!(warnings.len() == 1 && warnings[0].contains(expected), "{text:?}: {warnings:?}");
    }
}

#[test]
fn scalars_keep_their_spelling() {
    let document = Document::parse(Path::new("c.yaml"), "a: [3.10, 0x10, true, 007]").unwrap();
    assert_eq!(document.entries()[0].value.texts().unwrap(), ["3.10", "0x10", "true", "007"]);
}
