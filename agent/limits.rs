//! Notices when a run sits idle, and which limit it ran into.

use std::fs;
use std::time::{Duration, Instant};

use crate::protocol::{Resource, WORK};
use crate::{budget, proc, sys};

const IDLE_WINDOW: Duration = Duration::from_millis(400);

/// The kernel's counters of refusals, under cgroup v2 and v1.
const COUNTERS: [(Resource, &str, [&str; 2]); 2] = [
    (
        Resource::Memory,
        "oom_kill ",
        ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"],
    ),
    (Resource::Processes, "max ", ["/sys/fs/cgroup/pids.events", "/sys/fs/cgroup/pids/pids.events"]),
];

pub struct Meter {
    refusals: [u64; 2],
    /// When processor time was last read, and what it was; `None` once idleness was reported.
    sample: Option<(Instant, Option<u64>)>,
}

impl Meter {
    pub fn start() -> Self {
        Self { refusals: refusals(), sample: Some((Instant::now(), None)) }
    }

    /// True once: the first time that the cell uses next to no processor time for a while.
    pub fn became_idle(&mut self) -> bool {
        let Some((_, before)) = self.sample.filter(|(at, _)| at.elapsed() >= IDLE_WINDOW) else {
            return false;
        };
        let now = processor_ticks();
        let idle = before.is_some_and(|before| now.abs_diff(before) <= 1);
        self.sample = (!idle).then(|| (Instant::now(), Some(now)));
        idle
    }

    pub fn exceeded(&self) -> Option<Resource> {
        budget::enforce();
        let grown = refusals().into_iter().zip(self.refusals).position(|(now, before)| now > before);
        let full = || (sys::space(WORK).full || sys::space("/tmp").full).then_some(Resource::Disk);
        grown.map(|index| COUNTERS[index].0).or_else(full)
    }
}

fn refusals() -> [u64; 2] {
    COUNTERS.map(|(resource, key, files)| {
        let text = files.iter().find_map(|file| fs::read_to_string(file).ok()).unwrap_or_default();
        budget::stops(resource) + proc::field(&text, key).unwrap_or(0)
    })
}

fn processor_ticks() -> u64 {
    let times = proc::processes().flat_map(|(_, stat)| stat.into_iter().skip(11).take(4));
    times.filter_map(|ticks| ticks.parse::<u64>().ok()).sum()
}
