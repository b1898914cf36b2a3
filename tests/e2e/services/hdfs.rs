//! Jobs on HDFS with two name nodes, of which the first in `nn_nodes` starts on standby.

use std::{env, fs::File, io::Write};

use nix::sys::signal::Signal;
use plimsoll_storage::{Storage, StorageSettings};

use super::{
    free_ports, listens,
    store::{self, Store},
    wait_for,
};
use crate::support::{Invocation, Running, Sandbox, assert_same, seeded, table, wait_until};

const NAME_NODE: &str = "hdfs.server.namenode.NameNode";

struct Hdfs {
    name_nodes: Vec<Running>,
    _data_node: Running,
    ports: [u16; 2],
    sandbox: Sandbox,
}

fn hadoop(sandbox: &Sandbox, id: &str, class: &str) -> Invocation {
    let jars = env::var("PLIMSOLL_TEST_HADOOP_JARS").expect("set by .ci/services");
    let options =
        ["-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", &format!("-Did={id}")];
    let java = sandbox.command("java").env("CLASSPATH", format!("conf:{jars}/*")).args(options);
    java.args([format!("org.apache.hadoop.{class}")])
}

fn write_site(sandbox: &Sandbox, [a, b, web_a, web_b]: [u16; 4], more_settings: &str) {
    let root = sandbox.path("hdfs").display().to_string();
    let provider = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider";
    let settings = format!(
        "fs.defaultFS=hdfs://lab
         hadoop.tmp.dir={root}/${{id}}
         dfs.ha.namenode.id=${{id}}
         dfs.nameservices=lab
         dfs.ha.namenodes.lab=a,b
         dfs.namenode.rpc-address.lab.a=127.0.0.1:{a}
         dfs.namenode.rpc-address.lab.b=127.0.0.1:{b}
         dfs.namenode.http-address.lab.a=127.0.0.1:{web_a}
         dfs.namenode.http-address.lab.b=127.0.0.1:{web_b}
         dfs.namenode.shared.edits.dir=file://{root}/edits
         dfs.client.failover.proxy.provider.lab={provider}
         dfs.replication=1
         dfs.heartbeat.interval=1
         dfs.blocksize=1048576
         dfs.datanode.address=127.0.0.1:0
         dfs.datanode.ipc.address=127.0.0.1:0
         dfs.datanode.http.address=127.0.0.1:0
         dfs.datanode.hostname=localhost
         {more_settings}"
    );
    let property =
        |(name, value)| format!("<property><name>{name}</name><value>{value}</value></property>");
    let pairs = settings.split_whitespace().filter_map(|line| line.split_once('='));
    let site =
        format!("<configuration>{}</configuration>", pairs.map(property).collect::<String>());
    sandbox.write("conf/core-site.xml", &site);
    sandbox.write("conf/hdfs-site.xml", &site);
    for folder in ["hdfs", "datanode", "static"] {
        std::fs::create_dir_all(sandbox.path("conf/webapps").join(folder)).unwrap();
    }
}

impl Hdfs {
    /// Each of the settings is `NAME=VALUE`.
    fn start(more_settings: &str) -> Self {
        let sandbox = Sandbox::new();
        let all_ports @ [a, b, ..] = free_ports::<4>();
        write_site(&sandbox, all_ports, more_settings);
        hadoop(&sandbox, "a", NAME_NODE).args(["-format", "-force"]).succeeds();
        sandbox.shell("cp -r hdfs/a hdfs/b").succeeds();
        let mut name_nodes = ["a", "b"].map(|id| hadoop(&sandbox, id, NAME_NODE).spawn());
        for (name_node, port) in name_nodes.iter_mut().zip([a, b]) {
            wait_for(name_node, || listens(port));
        }
        let data_node = hadoop(&sandbox, "d", "hdfs.server.datanode.DataNode").spawn();
        let config = format!("nn_clustername: lab\nnn_nodes: [127.0.0.1:{a}, 127.0.0.1:{b}]\n");
        sandbox.write("hdfs.yaml", config);
        let hdfs =
            Self { name_nodes: name_nodes.into(), _data_node: data_node, ports: [a, b], sandbox };
        hdfs.plimsoll("count %/x").fails(1, &["no name node is active", "on standby"]);
        hdfs.activate("b");
        let report = || hadoop(&hdfs.sandbox, "a", "hdfs.tools.DFSAdmin").args(["-report"]).run();
        wait_until("the data node has joined", || report().text().contains("Live datanodes (1)"));
        hdfs
    }

    fn activate(&self, id: &str) {
        let admin = hadoop(&self.sandbox, id, "hdfs.tools.DFSHAAdmin");
        admin.args(["-transitionToActive", "--forceactive", id]).succeeds();
    }

    fn shell(&self) -> Invocation {
        hadoop(&self.sandbox, "a", "fs.FsShell")
    }
}

impl Store for Hdfs {
    fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    fn url(&self) -> String {
        "hdfs://lab".into()
    }

    fn configure(&self, command: Invocation) -> Invocation {
        command.env("PLIMSOLL_CONFIG", "hdfs.yaml")
    }

    fn upload(&self, file: &str, path: &str) {
        let (folder, _) = path.rsplit_once('/').unwrap();
        self.shell().args(["-mkdir", "-p", &format!("/{folder}")]).succeeds();
        self.shell().args(["-put", "-f", file, &format!("/{path}")]).succeeds();
    }

    fn download(&self, path: &str) -> Vec<u8> {
        self.shell().args(["-cat", &format!("/{path}")]).succeeds().stdout
    }

    fn files(&self, folder: &str) -> Vec<String> {
        let prefix = format!("/{folder}/");
        let listing = self.shell().args(["-ls", "-R", &prefix]).succeeds().text();
        let files = listing.lines().filter(|line| line.starts_with('-'));
        files.filter_map(|line| Some(line.split_once(&prefix)?.1.to_owned())).collect()
    }
}

#[test]
#[ignore = "needs Hadoop"]
fn jobs_give_the_local_result_past_a_standby_or_dead_name_node() {
    let mut hdfs = Hdfs::start("");
    store::jobs_give_the_local_result(&hdfs);
    store::large_and_compressed_files_travel_whole(&hdfs);
    store::a_changed_input_fails_the_job(&hdfs);
    store::runs_exclude_each_other_and_a_killed_one_is_cleared(&hdfs);
    store::a_resumed_job_keeps_its_own_parts_and_no_others(&hdfs);

    let name_nodes = hdfs.ports.map(|port| format!("127.0.0.1:{port}")).into();
    let storage = Storage::new(StorageSettings { name_nodes, ..Default::default() });
    let files = storage.list(&["hdfs:///large/rows".into()], &Default::default()).unwrap();
    assert_eq!(storage.hosts(&files[0], 5 << 20..7 << 20), ["localhost", "127.0.0.1"]);

    // The active name node dies in the middle of a job.
    let mapper = "touch mapping; until test -e failed-over; do sleep 0.1; done; cat";
    let job = format!("run -i %/jobs/input.txt -o %/later --map-tasks 4 --mapper '{mapper}'");
    let job = hdfs.plimsoll(&job).spawn();
    wait_until("the mapper runs", || hdfs.sandbox.path("mapping").exists());
    hdfs.name_nodes.pop();
    hdfs.activate("a");
    hdfs.sandbox.write("failed-over", "");
    job.wait().exited(0);

    let by_hadoops_config =
        hdfs.sandbox.plimsoll("sort hdfs:///later").env("HADOOP_CONF_DIR", "conf");
    assert_same(by_hadoops_config.succeeds().stdout, hdfs.sandbox.gnu_sort("words.txt"), "later");
    hdfs.name_nodes.clear();
    hdfs.plimsoll("count %/later").fails(1, &["no name node is active", "refused"]);
}

#[test]
#[ignore = "needs Hadoop"]
fn a_file_that_has_a_writer_is_refused_until_it_is_closed() {
    let hdfs = Hdfs::start("");
    hdfs.sandbox.shell("mkfifo feed").succeeds();
    let put = |path| hdfs.shell().args(["-appendToFile", "feed", path]).spawn();
    let feed = || File::options().write(true).open(hdfs.sandbox.path("feed")).unwrap();
    let is_refused = |folder| {
        let outcome = hdfs.plimsoll(&format!("count %/{folder}")).run();
        !outcome.status.success() && outcome.stderr.contains("log: it is open for writing")
    };

    // The name node lists no bytes at first, and then only those of whole blocks.
    let (writer, mut pipe) = (put("/live/log"), feed());
    pipe.write_all(b"entry\n").unwrap();
    wait_until("the file exists", || {
        !hdfs.plimsoll("count %/live/log").run().stderr.contains("no such")
    });
    assert!(is_refused("live"));
    pipe.write_all("entry\n".repeat(299_999).as_bytes()).unwrap();
    assert!(is_refused("live"));
    drop(pipe);
    writer.wait().exited(0);
    assert_eq!(hdfs.plimsoll("count %/live").succeeds().text(), "entry\t300000\n");

    let (writer, mut pipe) = (put("/dead/log"), feed());
    pipe.write_all("entry\n".repeat(300_000).as_bytes()).unwrap();
    writer.signal(Signal::SIGKILL);
    writer.wait();
    assert!(is_refused("dead"));
    let recover = hadoop(&hdfs.sandbox, "a", "hdfs.tools.DebugAdmin");
    recover.args(["recoverLease", "-path", "/dead/log", "-retries", "10"]).succeeds();
    hdfs.plimsoll("count %/dead").succeeds();
}

#[test]
#[ignore = "needs Hadoop"]
fn a_write_waits_for_data_nodes_that_report_their_blocks_late() {
    let hdfs = Hdfs::start("dfs.blockreport.incremental.intervalMsec=1000");
    let rows = table(&mut seeded(4), 12_000, 5000).replace('\n', &format!("{:500}\n", ""));
    hdfs.sandbox.write("rows", rows);
    hdfs.plimsoll("sort rows -o %/sorted").succeeds();
    assert_same(hdfs.download("sorted"), hdfs.sandbox.gnu_sort("rows"), "sort -o");
}
