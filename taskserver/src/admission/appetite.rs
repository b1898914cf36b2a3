//! What one job's programs of one kind have been seen to need.

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Appetite {
    peak_bytes: u64,
    has_finished: bool,
}

impl Appetite {
    pub fn see(&mut self, bytes: u64) {
        self.peak_bytes = self.peak_bytes.max(bytes);
    }

    /// One outsized task must not keep the node serial for the rest of the job, so each task that
    /// finishes with less lowers the estimate by an eighth of the difference.
    pub fn learn(&mut self, peak_bytes: u64, succeeded: bool) {
        self.see(peak_bytes);
        if succeeded {
            self.peak_bytes -= (self.peak_bytes - peak_bytes) / 8;
            self.has_finished = true;
        }
    }

    pub fn is_known(self) -> bool {
        self.has_finished
    }

    /// With a margin, as no two tasks are quite alike.
    pub fn bytes(self) -> u64 {
        self.peak_bytes + self.peak_bytes / 16
    }
}
