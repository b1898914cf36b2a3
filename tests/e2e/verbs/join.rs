//! `join` beside GNU's.

use rand::Rng;

use crate::support::{Sandbox, assert_same, seeded, table, tuning};

#[test]
fn every_kind_agrees_with_gnu_join_under_any_tuning() {
    let sandbox = Sandbox::new();
    let pairs = |flags| format!("join -t $'\\t' -1 2 -2 1 -o auto {flags} l r");
    let filter =
        |sign| format!("awk -F '\\t' 'NR == FNR {{ seen[$1]; next }} {sign}($2 in seen)' r l");
    let kinds = [
        ("inner", pairs("")),
        ("left", pairs("-a1")),
        ("right", pairs("-a2")),
        ("full", pairs("-a1 -a2")),
        ("semi", filter("")),
        ("anti", filter("!")),
    ];
    for (seed, (how, reference)) in (0..12).zip(kinds.iter().cycle()) {
        let mut rng = seeded(seed);
        sandbox.write("left", table(&mut rng, 4000, 100));
        let right = (0..3000).map(|id| format!("{}\tr{id}\n", rng.random_range(-500..1500)));
        sandbox.write("right", right.collect::<String>());
        let sorts = "sort -s -t $'\\t' -k2,2 left > l; sort -s -t $'\\t' -k1,1 right > r";
        let expected = sandbox.shell(&format!("{sorts}; {reference}")).succeeds().stdout;
        let inputs = if rng.random() { "left right" } else { "<(cat left) <(gzip < right)" };
        let job = format!("plimsoll join -1 2 -2 1 --how {how} {} {inputs}", tuning(&mut rng));
        assert_same(sandbox.shell(&job).succeeds().stdout, expected, &job);
    }
}

#[test]
fn a_key_may_have_more_rows_than_memory_on_either_side() {
    let sandbox = Sandbox::new();
    let padding = "x".repeat(4000);
    let many: String = (0..9000).map(|id| format!("hot\t{id}{padding}\n")).collect();
    sandbox.write("many", format!("{many}last\tm\n"));
    sandbox.write("few", "hot\ta\nhot\tb\nlast\tf\n");
    sandbox.write("other", "cold\ta\n");
    for inputs in ["few many", "many few", "other many"] {
        let job = format!(
            "plimsoll join --how full --memory 32M {inputs} | cmp - <(join -t $'\\t' -a1 -a2 -o auto {inputs})"
        );
        sandbox.shell(&job).succeeds();
    }
}

#[test]
fn tables_are_joined_by_value_with_their_headers() {
    let sandbox = Sandbox::new();
    sandbox.write("ships", "name,id,\"home, port\"\r\n\"Ann, II\",\"7\",Ayr\r\nBea,10\r\n");
    sandbox.write("trips", "ship,note\n07,\"two\nlines\"\n9,lost\n7,ok\n");
    let run = |flags: &str| {
        sandbox.plimsoll(&format!("join --csv --header ships trips {flags}")).succeeds().text()
    };
    let header = "id,name,\"home, port\",note\n";
    assert_eq!(run("-1 id -2 ship"), format!("{header}\"7\",\"Ann, II\",Ayr,ok\n"));
    assert_eq!(
        run("-1 id:n -2 ship:n --how full"),
        format!(
            "{header}\"7\",\"Ann, II\",Ayr,\"two\nlines\"\n\"7\",\"Ann, II\",Ayr,ok\n\
             9,,,lost\n10,Bea,,\n"
        )
    );
    assert_eq!(run("-1 id -2 ship --how anti"), "name,id,\"home, port\"\nBea,10\n");
}

#[test]
fn a_key_may_have_several_fields() {
    let sandbox = Sandbox::new();
    sandbox.write("left", "x::a::1\ny::a::2\n");
    sandbox.write("right", "1::a::p\n2::b::q\n");
    let outcome = sandbox.plimsoll("join -t :: -1 2,3 -2 2 -2 1 --how left left right").succeeds();
    assert_eq!(outcome.text(), "a::1::x::p\na::2::y::\n");
}

#[test]
fn mistakes_are_named() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "id,x\n1,2\n");
    sandbox.write("b", "id;y\n1;2\n");
    for (arguments, status, phrase) in [
        ("a", 2, "two inputs"),
        ("- -", 2, "standard input"),
        ("-1 1n a a", 2, "the same flags"),
        ("-k 1.2 a a", 2, "whole fields"),
        ("-k 1 -2 2 a a", 2, "not both"),
        ("--record-length 4 a a", 2, "needs rows"),
        ("--csv --header a b", 1, "the same separator"),
        ("--csv --header -k x a b", 2, "b: no column is named \"x\""),
        ("a a", 1, "give -t ','"),
    ] {
        sandbox.plimsoll(&format!("join {arguments}")).fails(status, &[phrase]);
    }
    assert_eq!(sandbox.plimsoll("join -t '\\t' a a").succeeds().text(), "1,2\nid,x\n");
}

#[test]
fn json_objects_are_merged_and_no_value_hides_another() {
    let sandbox = Sandbox::new();
    sandbox.write("left", "{\"id\": 2, \"v\": \"a\" }\n{}\n{\"id\":10,\"v\":1,\"v_right\":2}\n");
    sandbox.write(
        "right",
        " {\"\\u0076\":[1, 2],\"id\":2.0}\n{\"id\":\"2\"}\n{\"id\":null}\n{\"id\":1e1,\"v\":3,\"w\":4}\n",
    );
    let run = |how| sandbox.plimsoll(&format!("join --jsonl -k id --how {how} left right"));
    let pairs = "{\"id\":null}\n{\"id\": 2, \"v\": \"a\",\"\\u0076_right\":[1, 2]}\n\
                 {\"id\":10,\"v\":1,\"v_right\":2,\"v_right_right\":3,\"w\":4}\n";
    assert_eq!(run("inner").succeeds().text(), pairs);
    assert_eq!(run("full").succeeds().text(), format!("{pairs}{{\"id\":\"2\"}}\n"));
    assert!(run("semi").succeeds().text().starts_with("{}\n{\"id\": 2, \"v\": \"a\" }\n"));
    sandbox.write("right", "{\"id\":1}\n[2]\n");
    run("inner").fails(1, &["right, line 2: join merges objects"]);
}
