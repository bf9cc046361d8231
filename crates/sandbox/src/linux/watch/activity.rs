//! Whether any process in the sandbox has run lately.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::linux::{processes, sys};

pub(in crate::linux) const INTERVAL_MILLISECONDS: u8 = 100;
/// The time of a running process lags by up to one tick of the kernel's.
const CLOCK_LAG: Duration = Duration::from_millis(20);

pub(super) struct Activity {
    /// The processor time of each process, at the last sample.
    times: BTreeMap<i32, Option<Duration>>,
    sampled: Instant,
    /// Whether they had changed since the sample before that.
    has_run: bool,
}

impl Activity {
    pub(super) fn new() -> Self {
        Self { times: BTreeMap::new(), sampled: Instant::now(), has_run: true }
    }

    pub(super) fn keep_up(&mut self) {
        if self.sampled.elapsed().as_millis() >= INTERVAL_MILLISECONDS.into() {
            self.sample();
        }
    }

    /// Covers the time since the last sample but one, since a file may have appeared just before the last.
    pub(super) fn is_recent(&mut self) -> bool {
        self.has_run || self.sample() || {
            std::thread::sleep(CLOCK_LAG);
            self.sample()
        }
    }

    fn sample(&mut self) -> bool {
        self.sampled = Instant::now();
        // While none of them runs, there can be no new one to look for.
        if self.has_run || self.times.iter().any(|(pid, time)| sys::processor_time(*pid) != *time) {
            let times = BTreeMap::from_iter(processes::members().map(|pid| (pid, sys::processor_time(pid))));
            self.has_run = times != self.times;
            self.times = times;
        }
        self.has_run
    }
}
