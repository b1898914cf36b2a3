//! Time as timeouts count it: without the time in which this process was stopped.

use std::time::{Duration, Instant};

/// A longer gap between two readings means that the process did not run.
const LONGEST_GAP: Duration = Duration::from_secs(1);

/// It must be read several times a second.
#[derive(Clone, Copy, Debug)]
pub struct Stopwatch {
    last_reading: Instant,
    elapsed: Duration,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { last_reading: Instant::now(), elapsed: Duration::ZERO }
    }

    pub fn elapsed(&mut self) -> Duration {
        self.elapsed_at(Instant::now())
    }

    fn elapsed_at(&mut self, now: Instant) -> Duration {
        self.elapsed += (now - self.last_reading).min(LONGEST_GAP);
        self.last_reading = now;
        self.elapsed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_stop_counts_as_a_second() {
        let mut watch = Stopwatch::start();
        let start = watch.last_reading;
        let mut read = |millis| watch.elapsed_at(start + Duration::from_millis(millis)).as_millis();
        assert_eq!([100, 300, 60_300, 60_400].map(&mut read), [100, 300, 1300, 1400]);
    }
}
