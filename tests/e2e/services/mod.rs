//! Jobs on real services, which each test starts on loopback. `.ci/services` installs and runs them.

mod hdfs;
mod mock_s3;
mod s3;
mod s3_faults;
mod slurm;
mod ssh;
mod store;

use std::net::{TcpListener, TcpStream};

use crate::support::{Running, Sandbox, prose, seeded, wait_until};

/// A job with users' programs whose parts do not depend on where it runs.
const WORD_COUNT: &str = r#"--mapper 'tr " " "\n"' --reducer 'uniq -c' --partitions 3"#;

fn free_ports<const N: usize>() -> [u16; N] {
    let listeners = [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    listeners.map(|listener| listener.local_addr().unwrap().port())
}

fn listens(port: u16) -> bool {
    TcpStream::connect(("127.0.0.1", port)).is_ok()
}

#[track_caller]
fn wait_for(service: &mut Running, mut is_ready: impl FnMut() -> bool) {
    wait_until("the service is ready", || {
        assert!(!service.has_ended(), "the service has ended:\n{}", service.stderr());
        is_ready()
    });
}

/// Writes `words.txt`, and returns the parts that [`WORD_COUNT`] makes of it in one process.
fn local_word_count(sandbox: &Sandbox) -> Vec<Vec<u8>> {
    sandbox.write("words.txt", prose(&mut seeded(1), 20_000, 2000));
    sandbox.plimsoll(&format!("run -i words.txt -o local {WORD_COUNT}")).succeeds();
    sandbox.parts("local")
}
