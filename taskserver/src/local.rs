//! The server as a planner in the same process sees it. Its futures block their own threads.

use std::{path::Path, pin::Pin, sync::Arc, thread};

use async_trait::async_trait;
use plimsoll_common::{
    Context, Result,
    ids::RunId,
    io::ReadAt,
    status::NodeStatus,
    task::{Outcome, TaskSpec},
};
use plimsoll_memory::{Pool, ScratchFolder, Spooler};
use plimsoll_wire::{
    runtime::block_on,
    session::{Abilities, Control, Host, LocalServer, NodeSession, OpenJob, Reply, TaskNode},
};

use crate::{Server, session::JobSession};

#[async_trait]
impl TaskNode for Server {
    fn abilities(&self) -> Abilities {
        Abilities { may_be_lost: false, shares_process: true }
    }

    fn address(&self) -> Option<&str> {
        None
    }

    fn spawn(&self, name: &str, work: Pin<Box<dyn Future<Output = ()> + Send>>) -> Result<()> {
        let spawned = thread::Builder::new().name(name.into()).spawn(|| block_on(work));
        spawned.map(drop).context(|| "cannot start a thread")
    }

    async fn open(&self, job: OpenJob, host: Arc<dyn Host>) -> Result<Arc<dyn NodeSession>> {
        Ok(JobSession::open(&self.0, job, &*host, false)?)
    }
}

#[async_trait]
impl NodeSession for JobSession {
    async fn run(&self, task: TaskSpec, host: Arc<dyn Host>) -> Result<Outcome> {
        self.run_local(&task, &*host)
    }

    async fn control(&self, control: Control) -> Result<Reply> {
        JobSession::control(self, control)
    }

    fn open_run(&self, run: RunId) -> Result<Arc<dyn ReadAt>> {
        Ok(self.runs.get(run)?)
    }
}

impl LocalServer for Server {
    fn status(&self) -> NodeStatus {
        self.0.status()
    }

    fn tmpdir(&self) -> &Path {
        &self.0.tmpdir
    }

    fn sort_bytes(&self) -> u64 {
        self.0.setup.read().settings.sort_bytes
    }

    fn buffers(&self) -> &Pool {
        &self.0.buf
    }

    fn planner_spooler(&self) -> Spooler {
        let name = format!("{:016x}", rand::random::<u64>());
        Spooler {
            pool: self.0.buf.clone(),
            folder: Arc::new(ScratchFolder::new(&self.0.tmpdir, &name)),
            disk: self.0.disk.clone(),
            under_high_mark: true,
        }
    }

    fn release_guards(&self) {
        self.0.launcher.release_idle();
    }
}
