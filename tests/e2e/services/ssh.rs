//! `cluster` through a real sshd. Each loopback address stands for a host.

use std::{env, fs, os::unix::fs::MetadataExt};

use super::{WORD_COUNT, free_ports, listens, local_word_count, wait_for};
use crate::support::{Invocation, Running, Sandbox, files_under};

struct Hosts {
    _sshd: Running,
    sandbox: Sandbox,
    ports: [u16; 2],
    closed_port: u16,
}

impl Hosts {
    fn start() -> Self {
        let sandbox = Sandbox::new();
        let [port, closed_port, status_port, a, b] = free_ports();
        let folder = sandbox.path("").display().to_string();
        let keys = "ssh-keygen -qt ed25519 -N '' -f host && ssh-keygen -qt ed25519 -N '' -f user";
        sandbox.shell(keys).succeeds();
        let server = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {folder}host\nAuthorizedKeysFile {folder}user.pub\n\
             PidFile none\nStrictModes no\nAuthenticationMethods publickey\nPermitUserRC no\n\
             SetEnv HOME={folder} PATH={folder}bin:/usr/bin:/bin\n"
        );
        sandbox.write("sshd_config", server);
        let client = format!(
            "Host 127.0.0.9\nPort {closed_port}\nHost *\nHostName 127.0.0.1\nPort {port}\n\
             IdentityFile {folder}user\nIdentitiesOnly yes\nUserKnownHostsFile {folder}known_hosts\n"
        );
        sandbox.write("ssh_config", client);
        let known = [format!("[127.0.0.1]:{port} ").into(), sandbox.read("host.pub")];
        sandbox.write("known_hosts", known.concat());
        // Root's sshd needs this empty folder, which only the system's own service creates.
        let _ = fs::create_dir("/run/sshd");
        let path = env::var_os("PATH").unwrap();
        let sshd = env::split_paths(&path).map(|folder| folder.join("sshd")).find(|at| at.exists());
        let mut sshd = sandbox.command(sshd.unwrap()).args(["-De", "-f", "sshd_config"]).spawn();
        wait_for(&mut sshd, || listens(port));
        let base = format!(
            "mr_task_load_limit: 2\nmr_status_port: {status_port}\nmr_task_tmpdir: {folder}node's tmp\n"
        );
        sandbox.write("base.yaml", base);
        let hosts = Self { _sshd: sshd, sandbox, ports: [a, b], closed_port };
        hosts.configure("", "");
        hosts
    }

    fn configure(&self, more_nodes: &str, more_keys: &str) {
        let [a, b] = self.ports;
        let nodes =
            format!("mr_task_nodes: [127.0.0.1:{a}, localhost:{b}{more_nodes}]\n{more_keys}");
        self.sandbox.write("cluster.yaml", [self.sandbox.read("base.yaml"), nodes.into()].concat());
    }

    fn plimsoll(&self, arguments: &str) -> Invocation {
        let command = self.sandbox.plimsoll(arguments).env("PLIMSOLL_CONFIG", "cluster.yaml");
        command.env("PLIMSOLL_SSH", "ssh -F ssh_config")
    }

    #[track_caller]
    fn assert_both(&self, verb: &str, state: &str) {
        let table = self.plimsoll(verb).succeeds().text();
        assert_eq!(table.lines().filter(|line| line.contains(state)).count(), 2, "{table}");
    }
}

impl Drop for Hosts {
    fn drop(&mut self) {
        self.plimsoll("cluster stop").run();
    }
}

#[test]
#[ignore = "needs sshd"]
fn a_cluster_starts_runs_a_job_reloads_and_stops() {
    let hosts = Hosts::start();
    let sandbox = &hosts.sandbox;
    let expected = local_word_count(sandbox);
    hosts.assert_both("cluster stop", "not running");
    hosts.assert_both("cluster start --cores 1", " started");
    hosts.assert_both("cluster start --cores 1", "already running");
    hosts.plimsoll(&format!("run -i words.txt -o out {WORD_COUNT}")).succeeds();
    assert!(sandbox.parts("out") == expected);
    let mut secrets = files_under(&sandbox.path("node's tmp"));
    secrets.retain(|path| path.ends_with("secret"));
    let modes = secrets.iter().map(|path| fs::metadata(path).unwrap().mode() & 0o777);
    assert_eq!(modes.collect::<Vec<_>>(), [0o600; 2]);

    let marks = || hosts.plimsoll("status --json").succeeds().text().matches("314572800").count();
    hosts.configure("", "mr_buf_max: 300M");
    hosts.assert_both("cluster reload", "reloaded");
    assert_eq!(marks(), 2);
    hosts.configure("", "mr_buf_max: 900T");
    hosts.plimsoll("cluster reload").fails(1, &["127.0.0.1:", "localhost:", "mr_buf_max"]);
    assert_eq!(marks(), 2);

    hosts.configure("", "");
    hosts.assert_both("cluster start --cores 2", "restarted");
    hosts.assert_both("cluster stop", "stopped");
    assert!(!hosts.ports.into_iter().any(listens));
    hosts.plimsoll("cluster reload").fails(1, &["not running"]);
}

#[test]
#[ignore = "needs sshd"]
fn a_host_that_fails_is_named_and_the_others_start() {
    let hosts = Hosts::start();
    hosts.configure(&format!(", 127.0.0.9:{}", hosts.closed_port), "");
    let outcome = hosts.plimsoll("cluster start").fails(1, &["127.0.0.9", "Connection refused"]);
    assert_eq!(outcome.text().matches(" started").count(), 2);
}

#[test]
#[ignore = "needs sshd"]
fn another_platform_uses_the_plimsoll_on_its_path() {
    let hosts = Hosts::start();
    let sandbox = &hosts.sandbox;
    sandbox.script(
        "bin/uname",
        "#!/bin/sh\nif [ \"$1\" = -n ]; then echo far; else echo Plan9 mips; fi\n",
    );
    hosts.plimsoll("cluster start").fails(1, &["Plan9 mips", "no plimsoll on its PATH"]);
    std::os::unix::fs::symlink(crate::support::BINARY, sandbox.path("bin/plimsoll")).unwrap();
    hosts.assert_both("cluster start", " started");
    assert!(
        !files_under(&sandbox.path("node's tmp")).iter().any(|path| path.ends_with("plimsoll"))
    );
}
