//! Odd keys, odd answers and the AWS tools' settings, on a mock of S3.

use std::{
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use super::mock_s3::{MockS3, Request, Response};

fn sound_store() -> MockS3 {
    MockS3::start(|_| None)
}

fn completes(request: &Request, key: &str) -> bool {
    request.method == "POST" && request.key == key && request.query.contains_key("uploadId")
}

#[test]
fn a_store_without_bulk_delete_or_conditional_writes_takes_an_output() {
    let refuses_conditions = MockS3::start(|request| {
        let has_condition = request.headers.contains_key("if-none-match");
        has_condition.then(|| Response::error(501, "NotImplemented"))
    });
    for store in [sound_store(), refuses_conditions] {
        store.put("in", "pear\nfig\n");
        let job = "run -i s3://bucket/in -o s3://bucket/out --reducer cat --overwrite";
        store.plimsoll(&format!("{job} --partitions 3")).succeeds();
        store.plimsoll(&format!("{job} --partitions 1")).succeeds();
        assert_eq!(store.keys(), ["in", "out/_SUCCESS", "out/part-00000"]);
        assert_eq!(store.get("out/part-00000"), b"fig\npear\n");
    }
}

#[test]
fn an_upload_that_completes_without_its_object_fails_the_job() {
    let is_faulty = Arc::new(AtomicBool::new(true));
    let loses_objects = is_faulty.clone();
    let store = MockS3::start(move |request| {
        let is_lost = ["new/part-00000", "old/part-00000", "file"].map(|it| completes(request, it));
        (loses_objects.load(Relaxed) && is_lost.contains(&true))
            .then(|| Response::new(200, "<Result><ETag>lost</ETag></Result>"))
    });
    store.put("in", "plum\n");
    store.put("old/part-00000", "stale\n");
    store.put("old/_SUCCESS", "");
    let job = "run -i s3://bucket/in --reducer cat --partitions 1 --overwrite -o s3://bucket";
    for output in ["new", "old"] {
        store.plimsoll(&format!("{job}/{output}")).fails(1, &["part-00000", "deleted or replaced"]);
        assert!(!store.keys().contains(&format!("{output}/_SUCCESS")));
    }
    store.plimsoll("sort s3://bucket/in -o s3://bucket/file").fails(2, &["deleted or replaced"]);

    is_faulty.store(false, Relaxed);
    store.plimsoll(&format!("{job}/old")).succeeds();
    assert_eq!(store.get("old/part-00000"), b"plum\n");
}

#[test]
fn a_folder_is_told_from_an_object_of_its_name_and_from_nothing() {
    let store = sound_store();
    for (key, text) in [("marked", ""), ("marked/a", "below\n"), ("marked/", "")] {
        store.put(key, text);
    }
    for (key, text) in [("both", "object\n"), ("both/a", "below\n"), ("plain", "object\n")] {
        store.put(key, text);
    }
    let sort = |key| store.plimsoll(&format!("sort s3://bucket/{key}"));
    for folder in ["marked", "marked/", "both/", "/both//"] {
        assert_eq!(sort(folder).succeeds().text(), "below\n", "{folder}");
    }
    assert_eq!(sort("both").succeeds().text(), "object\n");
    assert_eq!(sort("").succeeds().text(), "below\nbelow\nobject\nobject\n");
    for missing in ["plain/", "absent", "absent/"] {
        sort(missing).fails(2, &["no such file"]);
    }
    store.plimsoll("sort s3://bucket/both -o s3://bucket/new/").fails(2, &["folder"]);
}

#[test]
fn any_key_is_read_once() {
    let store = sound_store();
    let keys = ["d/a.log", "d//a.log", "d///a.log", "d/e//f/a.log", "d/\u{1}.log", "d/t\tb/a.log"];
    for (number, key) in keys.iter().enumerate() {
        store.put(key, &format!("{number}\n"));
    }
    store.put("d/ padded\r ", "6\n");
    store.put("d/e/plain.csv", "7\n");
    store.put("/top.csv", "8\n");
    for (pattern, expected) in [
        ("d", "01234567"),
        ("", "012345678"),
        ("d/*.log", "04"),
        ("d/**/*.log", "012345"),
        ("d/t*/a.log", "5"),
        ("d/**/*.csv", "7"),
        ("d//a.log", "0"),
        ("d/{,e}/*.{csv,log}", "047"),
    ] {
        let sorted = store.plimsoll(&format!("sort 's3://bucket/{pattern}'")).succeeds().text();
        assert_eq!(sorted.replace('\n', ""), expected, "{pattern}");
    }
    store.put("d/../a.log", "9\n");
    store.plimsoll("count s3://bucket/d").fails(2, &["d/..", "must not hold"]);
}

#[test]
fn a_listing_that_is_cut_short_or_is_none_fails_the_job() {
    for page in ["<R><IsTruncated>true</IsTruncated></R>", "<html>Sign in</html>"] {
        let store = MockS3::start(move |request| {
            request.query.contains_key("delimiter").then(|| Response::new(200, page))
        });
        store.put("in/a", "a\n");
        store.plimsoll("count s3://bucket/in").fails(1, &["cannot read the store's listing"]);
    }
}

#[test]
fn an_upload_may_take_longer_than_the_limit_on_silence() {
    let pieces = Arc::new(AtomicU32::new(0));
    let counted = pieces.clone();
    let store = MockS3::start(move |request| {
        if request.query.contains_key("partNumber") && counted.fetch_add(1, Relaxed) == 0 {
            thread::sleep(Duration::from_secs(3));
        }
        None
    });
    let lines = "a line\n".repeat(20_000);
    let job = store.plimsoll("sort -o s3://bucket/out").env("AWS_READ_TIMEOUT", "2s");
    job.stdin(lines.clone()).succeeds();
    assert!(store.get("out") == lines.as_bytes());
    assert_eq!(pieces.load(Relaxed), 1);
}

#[test]
fn a_bucket_is_followed_to_its_region_or_the_region_is_named() {
    let moved =
        || Response::error(301, "PermanentRedirect").with("x-amz-bucket-region", "ap-east-1");
    let store = MockS3::start(move |request| {
        (!request.headers["authorization"].contains("/ap-east-1/s3/")).then(moved)
    });
    store.put("in//a", "far\n");
    let sort = "sort s3://bucket/in";
    assert_eq!(store.plimsoll(sort).env("AWS_REGION", "eu-west-2").succeeds().text(), "far\n");
    MockS3::start(move |_| Some(moved())).plimsoll(sort).fails(2, &["in the region ap-east-1"]);
}

#[test]
#[ignore = "waits out a dozen retries"]
fn a_slow_down_is_waited_out() {
    let refusals = AtomicU32::new(0);
    let store = MockS3::start(move |request| {
        let is_refused = request.key == "in" && refusals.fetch_add(1, Relaxed) < 12;
        is_refused.then(|| Response::error(503, "SlowDown"))
    });
    store.put("in", "late\n");
    assert_eq!(store.plimsoll("sort s3://bucket/in").succeeds().text(), "late\n");
}

#[test]
fn an_endpoint_that_never_answers_is_given_up_after_a_few_tries() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || listener.incoming().for_each(drop));
    let store = sound_store();
    let job = store.plimsoll("sort s3://bucket/in").env("AWS_ENDPOINT_URL", endpoint);
    job.fails(2, &["s3://bucket", "after 5 retries"]);
}

#[test]
fn profiles_are_read_as_the_aws_tools_read_them() {
    let store = MockS3::start(|request| {
        let is_known = request.headers["authorization"].contains("Credential=good/");
        let has_token = request.headers.contains_key("x-amz-security-token");
        (!is_known || has_token).then(|| Response::error(403, "AccessDenied"))
    });
    store.put("in", "read\n");
    let keys = "aws_access_key_id = good\naws_secret_access_key = s";
    let endpoint = format!("endpoint_url = {}", store.endpoint);
    let services = format!("[services near]\nsts =\n  {endpoint}/wrong\ns3 =\n  {endpoint}");
    let indented = format!("[default]\n{keys}\n{endpoint}").replace('\n', "\n  ");
    let nothing = ("AWS_PROFILE", "");
    for (config, (variable, value)) in [
        (
            format!("[default]\n{endpoint}\nAWS_ACCESS_KEY_ID=good\nAWS_SECRET_ACCESS_KEY=s"),
            nothing,
        ),
        (format!("[profile default]\n{keys}\n{endpoint}"), nothing),
        (format!("[default]\n{keys}\n{endpoint}\naws_session_token ="), nothing),
        (format!("[default]\n{keys}\n{endpoint}"), ("AWS_SESSION_TOKEN", "")),
        (format!("[default]\n{keys}\n{endpoint}"), ("AWS_ACCESS_KEY_ID", "")),
        (
            format!("[default]\n{endpoint}\n[profile b]\n{keys}\n{endpoint}"),
            ("AWS_DEFAULT_PROFILE", "b"),
        ),
        (format!("[default]\n{keys}\nservices = near\n{endpoint}/wrong\n{services}"), nothing),
        (indented, nothing),
        (format!("[default]\n{keys}\n{endpoint}").replace(" =", ":"), nothing),
    ] {
        store.sandbox.write(store.sandbox.home().join(".aws/config"), &config);
        let outcome = store.without_keys("sort s3://bucket/in").env(variable, value).run();
        assert_eq!(outcome.text(), "read\n", "{config}\n{variable}\n{}", outcome.stderr);
    }
    let with_empty_token = store.plimsoll("sort s3://bucket/in").env("AWS_SESSION_TOKEN", "");
    with_empty_token.env("AWS_ACCESS_KEY_ID", "good").succeeds();
}

#[test]
fn an_output_with_a_folder_for_each_value_is_replaced_whole() {
    let store = sound_store();
    let job = "run -i s3://bucket/in -o s3://bucket/out --output-by 1 --map-tasks 1 --overwrite";
    store.put("in", "old\t1\na/b\t2\n");
    store.plimsoll(job).succeeds();
    store.put("in", "a/b\t3\n");
    store.plimsoll(job).succeeds();
    assert_eq!(store.keys(), ["in", "out/1=a%2Fb/part-00000-0000000000", "out/_SUCCESS"]);
    assert_eq!(store.plimsoll("sort s3://bucket/out").succeeds().stdout, b"a/b\t3\n");
}
