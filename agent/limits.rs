//! Notices when a run sits idle, and which limit it ran into.

use std::time::{Duration, Instant};

use crate::protocol::{Resource, WORK};
use crate::{budget, proc, sys};

const IDLE_WINDOW: Duration = Duration::from_millis(400);

/// The kernel's counters of refusals, under cgroup v2 and v1.
const KILLS: Counter = &[
    ("/sys/fs/cgroup/memory.events", "oom_kill "),
    ("/sys/fs/cgroup/memory/memory.oom_control", "oom_kill "),
];
const FORKS: Counter = &[
    ("/sys/fs/cgroup/pids.events", "max "),
    ("/sys/fs/cgroup/pids/pids.events", "max "),
];
const REFUSALS: [(Resource, Counter); 2] =
    [(Resource::Memory, KILLS), (Resource::Processes, FORKS)];
/// Grows when a cgroup is at its own memory limit. A kill without that means that the machine
/// ran out of memory.
const AT_LIMIT: Counter = &[
    ("/sys/fs/cgroup/memory.events", "max "),
    ("/sys/fs/cgroup/memory/memory.failcnt", ""),
    ("/sys/fs/cgroup/memory/memory.memsw.failcnt", ""),
];

/// Under cgroup v1: the most memory that the container has ever used, and its limit.
const PEAK_V1: &str = "/sys/fs/cgroup/memory/memory.max_usage_in_bytes";
const LIMIT_V1: &str = "/sys/fs/cgroup/memory/memory.limit_in_bytes";
/// The kernel charges memory in pieces as large as a huge page, so a peak can stop this short of the limit.
const LARGEST_CHARGE: u64 = 4 << 20;

/// The files that may hold a counter, each with the key in front of the number.
type Counter = &'static [(&'static str, &'static str)];

/// The counters at the start of a run, to compare with those at its end.
pub struct Meter {
    refusals: [u64; 2],
    kills: u64,
    at_limit: u64,
    /// When processor time was last read, and what it was; `None` once idleness was reported.
    sample: Option<(Instant, Option<u64>)>,
}

impl Meter {
    pub fn start() -> Self {
        Self {
            refusals: refusals(),
            kills: count(KILLS),
            at_limit: count(AT_LIMIT),
            sample: Some((Instant::now(), None)),
        }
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

    /// Whether a process was killed although its container was within its limit.
    pub fn machine_ran_out_of_memory(&self) -> bool {
        count(KILLS) > self.kills && count(AT_LIMIT) == self.at_limit && !has_peaked_at_limit()
    }

    /// The limit that the run exceeded, if any.
    pub fn exceeded(&self) -> Option<Resource> {
        budget::enforce();
        let grown = refusals()
            .into_iter()
            .zip(self.refusals)
            .position(|(now, before)| now > before);
        let full = || (sys::space(WORK).full || sys::space("/tmp").full).then_some(Resource::Disk);
        grown.map(|index| REFUSALS[index].0).or_else(full)
    }
}

/// Whether the container has ever reached its memory limit under cgroup v1, where newer kernels do
/// not count refusals. The peak cannot be reset, so such a worker must not serve another cell.
pub fn has_peaked_at_limit() -> bool {
    let number = |file: &str| proc::field(&proc::read(file), "");
    match (number(PEAK_V1), number(LIMIT_V1)) {
        (Some(peak), Some(limit)) => peak + LARGEST_CHARGE >= limit,
        _ => false,
    }
}

fn refusals() -> [u64; 2] {
    REFUSALS.map(|(resource, counter)| budget::stops(resource) + count(counter))
}

fn count(counter: Counter) -> u64 {
    counter
        .iter()
        .filter_map(|(file, key)| proc::field(&proc::read(file), key))
        .sum()
}

fn processor_ticks() -> u64 {
    let times = proc::processes().flat_map(|(_, stat)| stat.into_iter().skip(11).take(4));
    times.filter_map(|ticks| ticks.parse::<u64>().ok()).sum()
}
