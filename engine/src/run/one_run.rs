//! A pretend disk that holds one run. The tests use it, and `fuzz/targets/runs.rs` compiles it in.

use std::sync::{Arc, Mutex};

use plimsoll_common::{
    Result,
    ids::{NodeId, RunId},
    io::ReadAt,
    task::{RunInfo, RunRef},
};

use super::{RunSink, Scratch};

pub struct OneRun {
    pub bytes: Mutex<Vec<u8>>,
    pub compresses: bool,
}

impl Scratch for OneRun {
    fn create(&self) -> Result<Box<dyn RunSink + '_>> {
        Ok(Box::new(self))
    }

    fn open(&self, _: &RunRef) -> Result<Arc<dyn ReadAt>> {
        Ok(Arc::new(self.bytes.lock().unwrap().clone()))
    }

    fn locate(&self, info: RunInfo) -> RunRef {
        RunRef { info, node: NodeId(0) }
    }

    fn remove(&self, _: RunId) {}
}

impl RunSink for &OneRun {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes.lock().unwrap().extend_from_slice(bytes);
        Ok(())
    }

    fn wants_compression(&self) -> bool {
        self.compresses
    }

    fn finish(self: Box<Self>) -> Result<RunId> {
        Ok(RunInfo::default().id)
    }
}
