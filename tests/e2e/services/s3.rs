//! Jobs on MinIO, always with static keys and its loopback endpoint.

use nix::sys::signal::Signal;

use super::{
    WORD_COUNT, free_ports, local_word_count,
    store::{self, Store},
    wait_for,
};
use crate::support::{
    Invocation, Running, Sandbox, Server, assert_same, nodes, seeded, table, wait_until,
};

const KEY: &str = "testkey";
const SECRET: &str = "testsecret";

struct Minio {
    _server: Running,
    sandbox: Sandbox,
    endpoint: String,
}

impl Minio {
    fn start() -> Self {
        Self::start_in(Sandbox::new(), "http")
    }

    /// Its certificate is signed by an authority of its own, `authority.pem`.
    fn start_with_tls() -> Self {
        let sandbox = Sandbox::new();
        let request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
        let script = format!(
            "mkdir -p ~/.minio/certs &&
             {request} -subj /CN=authority -keyout authority.key -out authority.pem &&
             {request} -subj /CN=minio -CA authority.pem -CAkey authority.key \
                 -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE \
                 -keyout ~/.minio/certs/private.key -out ~/.minio/certs/public.crt"
        );
        sandbox.shell(&script).succeeds();
        Self::start_in(sandbox, "https")
    }

    fn start_in(sandbox: Sandbox, scheme: &str) -> Self {
        let [port] = free_ports();
        let mut server = sandbox
            .command("minio")
            .args(["server", "minio", "--address", &format!("127.0.0.1:{port}")])
            .env("MINIO_ROOT_USER", KEY)
            .env("MINIO_ROOT_PASSWORD", SECRET)
            .env("MINIO_UPDATE", "off")
            .env("MINIO_CALLHOME_ENABLE", "off")
            .env("MINIO_BROWSER", "off")
            .spawn();
        let endpoint = format!("{scheme}://127.0.0.1:{port}");
        let make_bucket = || curl(&sandbox).args(["-XPUT", &format!("{endpoint}/bucket")]).run();
        wait_for(&mut server, || make_bucket().status.success());
        Self { _server: server, sandbox, endpoint }
    }

    fn request(&self, target: &str) -> Invocation {
        curl(&self.sandbox).args([format!("{}/bucket{target}", self.endpoint)])
    }

    fn listed_keys(&self, query: &str) -> Vec<String> {
        let listing = self.request(query).succeeds().text();
        let keys = listing.split("<Key>").skip(1).filter_map(|rest| rest.split_once("</Key>"));
        keys.map(|(key, _)| key.to_owned()).collect()
    }

    fn open_uploads(&self) -> Vec<String> {
        self.listed_keys("?uploads=")
    }

    /// Should the keys ever be missed, the search for a role still ends on loopback.
    fn without_keys(&self, command: Invocation) -> Invocation {
        let command = command.env("AWS_ENDPOINT_URL", &self.endpoint);
        command
            .env("AWS_METADATA_ENDPOINT", &self.endpoint)
            .env("AWS_EC2_METADATA_DISABLED", "true")
    }
}

fn curl(sandbox: &Sandbox) -> Invocation {
    let user = format!("{KEY}:{SECRET}");
    let curl = sandbox.command("curl").env("CURL_CA_BUNDLE", "authority.pem");
    curl.args(["-fsS", "--aws-sigv4", "aws:amz:us-east-1:s3", "-u", &user])
}

impl Store for Minio {
    fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    fn url(&self) -> String {
        "s3://bucket".into()
    }

    fn configure(&self, command: Invocation) -> Invocation {
        self.without_keys(command)
            .env("AWS_ACCESS_KEY_ID", KEY)
            .env("AWS_SECRET_ACCESS_KEY", SECRET)
    }

    fn upload(&self, file: &str, path: &str) {
        let unsigned = "x-amz-content-sha256: UNSIGNED-PAYLOAD";
        self.request(&format!("/{path}")).args(["-H", unsigned, "-T", file]).succeeds();
    }

    fn download(&self, path: &str) -> Vec<u8> {
        self.request(&format!("/{path}")).succeeds().stdout
    }

    fn files(&self, folder: &str) -> Vec<String> {
        let keys = self.listed_keys(&format!("?prefix={}%2F", folder.replace('/', "%2F")));
        keys.iter().map(|key| key[folder.len() + 1..].to_owned()).collect()
    }
}

#[test]
#[ignore = "needs MinIO"]
fn jobs_give_the_local_result_and_leave_no_upload_open() {
    let minio = Minio::start();
    store::jobs_give_the_local_result(&minio);
    store::large_and_compressed_files_travel_whole(&minio);
    store::a_changed_input_fails_the_job(&minio);
    store::runs_exclude_each_other_and_a_killed_one_is_cleared(&minio);
    store::a_resumed_job_keeps_its_own_parts_and_no_others(&minio);
    assert_eq!(minio.open_uploads(), [""; 0]);
}

#[test]
#[ignore = "needs MinIO"]
fn a_node_works_with_its_own_keys_or_through_the_planner() {
    let minio = Minio::start();
    let sandbox = &minio.sandbox;
    let expected = local_word_count(sandbox);
    minio.upload("words.txt", "words.txt");
    let with_keys = Server::start(minio.configure(sandbox.serve_command("")));
    let without_keys = Server::start(minio.without_keys(sandbox.serve_command("")));
    for (output, server) in [("direct", with_keys), ("relayed", without_keys)] {
        let nodes = nodes([&server]);
        minio
            .plimsoll(&format!("run -i %/words.txt -o %/{output} --nodes {nodes} {WORD_COUNT}"))
            .succeeds();
        for (number, part) in expected.iter().enumerate() {
            assert_same(minio.download(&format!("{output}/part-{number:05}")), part, output);
        }
    }
}

#[test]
#[ignore = "needs MinIO"]
fn a_listing_goes_on_past_its_first_page() {
    let minio = Minio::start();
    minio.sandbox.write("line", "a\n");
    minio.upload("line", "many/[1-1100]");
    minio.upload("line", "many/odd%20%25%2B%C3%A9");
    minio.upload("line", "many/tab%09%2B%20%C3%A9/line%0A");
    assert_eq!(minio.plimsoll("count %/many").succeeds().text(), "a\t1102\n");
}

#[test]
#[ignore = "needs MinIO"]
fn a_private_authority_is_trusted_once_it_is_named() {
    let minio = Minio::start_with_tls();
    minio.sandbox.write("line", "a\n");
    minio.upload("line", "line");
    let count = |bundle| minio.plimsoll("count %/line").env("AWS_CA_BUNDLE", bundle);
    count("").fails(1, &["certificate"]);
    count("line").fails(2, &["the CA bundle line"]);
    assert_eq!(count("authority.pem").succeeds().text(), "a\t1\n");
}

#[test]
#[ignore = "needs MinIO"]
fn a_commit_that_was_killed_is_settled_by_the_next_run() {
    let minio = Minio::start();
    minio.sandbox.write("rows", table(&mut seeded(3), 2000, 2000));
    let job = "run -i rows -o %/cut/out --reducer @identity --partitions 100";
    let first = minio.plimsoll(job).spawn();
    wait_until("the first part appears", || !minio.files("cut/out").is_empty());
    first.signal(Signal::SIGKILL);
    first.wait();
    // MinIO spoils an upload whose completion is cut off. Then the job runs again.
    let second = minio.plimsoll(job).run();
    assert!(
        second.status.success() || second.stderr.contains("already exists"),
        "{}",
        second.stderr
    );
    assert_eq!(minio.files("cut").len(), 101);
    let sorted = minio.plimsoll("sort %/cut/out").succeeds().stdout;
    assert_same(sorted, minio.sandbox.gnu_sort("rows"), "the parts");
}

#[test]
#[ignore = "needs MinIO"]
fn keys_come_from_a_profile_and_mistakes_are_named() {
    let minio = Minio::start();
    let sandbox = &minio.sandbox;
    sandbox.write("line", "a\n");
    minio.upload("line", "line");
    let credentials = format!(
        "\u{feff}[lab]\r\naws_access_key_id = {KEY}\r\naws_secret_access_key = {SECRET}\r\n\r\n\
         [stale]\r\naws_access_key_id = {KEY}\r\naws_secret_access_key = wrong\r\n"
    );
    sandbox.write(sandbox.home().join(".aws/credentials"), credentials);
    let count = |profile| {
        minio.without_keys(sandbox.plimsoll("count s3a://bucket/line")).env("AWS_PROFILE", profile)
    };
    assert_eq!(count("lab").succeeds().text(), "a\t1\n");
    count("stale").fails(1, &["s3://bucket/line", "403"]);
    count("").fails(2, &["no credentials"]);
    count("lba").fails(2, &["AWS_PROFILE names lba"]);
    minio.plimsoll("count s3://nowhere/line").fails(1, &["NoSuchBucket"]);
}
