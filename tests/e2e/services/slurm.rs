//! `--slurm` inside real allocations on three nodes of one host.

use std::{
    collections::BTreeSet,
    fs::{self, Permissions},
    net::ToSocketAddrs,
    os::unix::fs::PermissionsExt,
};

use nix::unistd::{User, gethostname, getuid};
use tempfile::TempDir;

use super::{WORD_COUNT, free_ports, local_word_count, wait_for};
use crate::support::{Invocation, Running, Sandbox, assert_same, sorted_lines, wait_until};

struct Slurm {
    daemons: Vec<Running>,
    /// Its path is short enough for a socket, and munged wants everyone to be able to reach it.
    state: TempDir,
    sandbox: Sandbox,
}

impl Slurm {
    fn start() -> Self {
        let state = TempDir::new_in("/tmp").unwrap();
        fs::set_permissions(&state, Permissions::from_mode(0o755)).unwrap();
        let folder = state.path().display().to_string();
        let host = gethostname().unwrap().into_string().unwrap();
        let mut addresses = (&*host, 0).to_socket_addrs().unwrap();
        assert!(
            addresses.all(|at| at.ip().is_loopback()),
            "Slurm would listen on {host}'s address"
        );
        let host = host.split('.').next().unwrap();
        let user = User::from_uid(getuid()).unwrap().unwrap().name;
        let [controller, ports @ ..] = free_ports::<4>();
        let mut config = format!(
            "ClusterName=test\nSlurmctldHost={host}(127.0.0.1)\nSlurmctldPort={controller}\n\
             SlurmUser={user}\nSlurmdUser={user}\nAuthInfo=socket={folder}/munge\n\
             CommunicationParameters=NoCtldInAddrAny,NoInAddrAny\nStateSaveLocation={folder}\n\
             SlurmdSpoolDir={folder}/spool-%n\nSlurmctldPidFile={folder}/controller.pid\n\
             SlurmdPidFile={folder}/%n.pid\nProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\n\
             SelectType=select/cons_tres\nSelectTypeParameters=CR_CPU_Memory\n\
             SlurmdParameters=config_overrides\nDefMemPerCPU=500\nSchedulerParameters=bf_interval=1\n"
        );
        for (number, port) in ports.iter().enumerate() {
            config += &format!(
                "NodeName=n{number} NodeHostname={host} NodeAddr=127.0.0.1 Port={port} CPUs=4 RealMemory=4000\n"
            );
        }
        config += "PartitionName=all Nodes=ALL Default=YES\n";
        fs::write(state.path().join("slurm.conf"), config).unwrap();

        let mut slurm = Self { daemons: Vec::new(), state, sandbox: Sandbox::new() };
        slurm.shell(&format!("mungekey -ck {folder}/key")).succeeds();
        let files = format!("--pid-file={folder}/munge.pid --seed-file={folder}/seed");
        let munged =
            format!("exec munged -F --key-file={folder}/key --socket={folder}/munge {files}");
        let mut munged = slurm.shell(&munged).spawn();
        wait_for(&mut munged, || slurm.state.path().join("munge").exists());
        let mut controller = slurm.shell("exec slurmctld -D").spawn();
        let nodes = (0..3).map(|number| slurm.shell(&format!("exec slurmd -DN n{number}")).spawn());
        slurm.daemons = nodes.collect();
        wait_for(&mut controller, || slurm.shell("sinfo -ho '%D %t'").run().text() == "3 idle\n");
        slurm.daemons.extend([controller, munged]);
        slurm
    }

    fn shell(&self, text: &str) -> Invocation {
        self.sandbox.shell(text).env("SLURM_CONF", self.state.path().join("slurm.conf"))
    }

    fn is_idle(&self) -> bool {
        self.shell("squeue -h").run().stdout.is_empty()
    }

    /// Returns what the batch script printed.
    #[track_caller]
    fn submit(&self, options: &str, script: &str) -> String {
        self.sandbox.script("job.sh", &format!("#!/bin/sh\n{script}\n"));
        let outcome = self.shell(&format!("sbatch -W -o log {options} job.sh")).run();
        let log = fs::read_to_string(self.sandbox.path("log")).unwrap_or_default();
        assert!(outcome.status.success(), "{}{log}", outcome.stderr);
        log
    }
}

impl Drop for Slurm {
    fn drop(&mut self) {
        self.shell("scancel -p all").run();
        if !self.daemons.is_empty() {
            wait_until("Slurm's jobs have ended", || self.is_idle());
        }
    }
}

#[test]
#[ignore = "needs Slurm"]
fn each_node_gets_one_server_of_its_grant() {
    let slurm = Slurm::start();
    let sandbox = &slurm.sandbox;
    let expected = local_word_count(sandbox);
    sandbox.plimsoll("count --slurm words.txt").fails(2, &["sbatch or salloc"]);
    let steps_left = "squeue -hs -o %i | grep -v batch | sed 's/^/left: /'";
    let job = format!("plimsoll run --slurm -i words.txt -o out {WORD_COUNT} && {steps_left}");
    assert!(!slurm.submit("-N3", &job).contains("left: "));
    assert!(sandbox.parts("out") == expected);
    assert!(!sandbox.home().join(".config").exists());

    let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/slurm/job.sbatch");
    slurm.shell(&format!("sbatch -W '{sample}' words.txt sample")).succeeds();
    let counts = sandbox.shell(r"tr ' ' '\n' <words.txt | plimsoll count").succeeds().stdout;
    assert_same(sorted_lines(sandbox.joined("sample")), sorted_lines(counts), "the sample script");

    // Tasks, cores a task and memory a core all add up to one grant on each node.
    let mapper = "sleep 1; echo $SLURMD_NODENAME $(plimsoll probe --json | tr -d \" \\n\")";
    let job =
        format!("plimsoll run --slurm -i words.txt -o grants --map-tasks 16 --mapper '{mapper}'");
    slurm.submit("-N2 --ntasks-per-node=2 -c2 --mem-per-cpu=200", &job);
    let grants = String::from_utf8(sandbox.joined("grants")).unwrap();
    assert!(grants.contains("n0 ") && grants.contains("n1 "), "{grants}");
    assert_eq!(grants.matches("\"total_bytes\":838860800").count(), 16, "{grants}");
}

#[test]
#[ignore = "needs Slurm"]
fn a_job_that_met_its_time_limit_resumes() {
    let slurm = Slurm::start();
    let sandbox = &slurm.sandbox;
    let expected = local_word_count(sandbox);
    let job = "exec plimsoll run --slurm --resume --work-dir work -i words.txt -o out --map-tasks 8 \
               --mapper 'echo >>maps; tr \" \" \"\\n\"' --partitions 3 \
               --reducer 'touch reducing; test -e go || sleep 600; uniq -c'";
    sandbox.script("job.sh", &format!("#!/bin/sh\n{job}\n"));
    let id =
        slurm.shell("sbatch --parsable -o first-log -N2 -w n0,n1 -t 5 job.sh").succeeds().text();
    wait_until("a reducer runs", || sandbox.path("reducing").exists());
    // Slurm looks at time limits twice a minute, so the journal has long been written by then.
    slurm.shell(&format!("sleep 10; scontrol update TimeLimit=0:01 JobId={id}")).succeeds();
    wait_until("the time limit has ended the job", || slurm.is_idle());
    let state = slurm.shell(&format!("squeue -ht all -o %T -j {id}")).succeeds().text();
    assert_eq!(state, "TIMEOUT\n");

    let first_log = String::from_utf8(sandbox.read("first-log")).unwrap();
    assert_eq!(sandbox.read("maps").len(), 8, "{first_log}");

    sandbox.write("go", "");
    let log = slurm.submit("-N2 -w n1,n2", job);
    assert_same(sandbox.joined("out"), expected.concat(), "the resumed job");
    assert_eq!(sandbox.read("maps").len(), 8, "{first_log}{log}");
}

/// Runs on every server, and writes each one's node and memory to the folder `grants`.
const SHOW_GRANTS: &str = "plimsoll run --slurm -i words.txt -o grants --overwrite --map-tasks 12 \
    --mapper 'sleep 1; echo $SLURMD_NODENAME $(plimsoll probe --json | grep total_bytes | tr -dc 0-9)'";

/// Each node's name and its memory in MiB.
fn grants(sandbox: &Sandbox) -> Vec<String> {
    let mut grants = BTreeSet::new();
    for line in String::from_utf8(sandbox.joined("grants")).unwrap().lines() {
        let (node, bytes) = line.trim_end().split_once(' ').unwrap();
        grants.insert(format!("{node} {}", bytes.parse::<u64>().unwrap() >> 20));
    }
    grants.into_iter().collect()
}

#[test]
#[ignore = "needs Slurm"]
fn inherited_variables_and_components_leave_each_server_its_own_grant() {
    let slurm = Slurm::start();
    let sandbox = &slurm.sandbox;
    local_word_count(sandbox);
    let inherited = "SLURM_MEM_PER_NODE=50,SLURM_EXACT=1,SLURM_DEBUG=2,SLURM_HINT=nomultithread,\
                     SLURM_STDOUTMODE=none,SLURM_GPUS=2,SLURM_HET_SIZE=2,SQUEUE_PARTITION=other";
    slurm.submit(&format!("-w n0,n1 -c2 --mem-per-cpu=350 --export=ALL,{inherited}"), SHOW_GRANTS);
    assert_eq!(grants(sandbox), ["n0 700", "n1 700"]);

    slurm.submit("-w n0 -c1 --mem=600 : -w n1,n2 -c2 --mem=900", SHOW_GRANTS);
    assert_eq!(grants(sandbox), ["n0 600", "n1 900", "n2 900"]);
}

#[test]
#[ignore = "needs Slurm"]
fn the_sample_script_outlives_a_node_that_fails_before_or_during_the_job() {
    let slurm = Slurm::start();
    let sandbox = &slurm.sandbox;
    let expected = local_word_count(sandbox);
    let sample = include_str!("../../../deploy/slurm/job.sbatch");
    let directives: Vec<_> = sample.lines().filter(|line| line.starts_with("#SBATCH")).collect();
    let mapper = "if test $SLURMD_NODENAME = n2; then \
                      scontrol update NodeName=n2 State=down Reason=test; sleep 600; \
                  fi; sleep 1; tr \" \" \"\\n\"";
    let script = format!(
        "{}\nplimsoll run --slurm -i words.txt -o out --map-tasks 24 --mapper '{mapper}' \
             --reducer 'uniq -c' --partitions 3 && {SHOW_GRANTS}",
        directives.join("\n")
    );
    slurm.submit("-N3 --no-requeue", &script);
    assert_same(sandbox.joined("out"), expected.concat(), "the job that lost a node");
    assert_eq!(grants(sandbox), ["n0 2048", "n1 2048"]);
}

#[test]
#[ignore = "needs Slurm, and the environment that tests/python/run makes"]
fn a_python_script_runs_on_every_node_of_its_allocation() {
    let slurm = Slurm::start();
    let script = "import os, time, plimsoll\n\
                  node = lambda _: time.sleep(0.001) or os.environ['SLURMD_NODENAME']\n\
                  with plimsoll.session(slurm=True):\n\
                  \x20   nodes = plimsoll.from_items(range(20_000)).map(node).count_by().collect()\n\
                  print(*dict(nodes), sum(dict(nodes).values()))\n";
    slurm.sandbox.write("job.py", script);
    let python = concat!(env!("CARGO_TARGET_TMPDIR"), "/../python-tests/bin/python");
    let log = slurm.submit("-N3", &format!("'{python}' job.py"));
    assert!(log.contains("n0 n1 n2 20000"), "{log}");
}
