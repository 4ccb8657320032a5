//! Notices when a run sits idle, and which limit it ran into.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use crate::protocol::{Resource, WORK};
use crate::{children, sys};

const IDLE_WINDOW: Duration = Duration::from_millis(400);
const WATCH_INTERVAL: Duration = Duration::from_millis(50);
/// Between `vfork` and `exec`, a process's memory shows twice. A second look tells.
const SECOND_LOOK: Duration = Duration::from_millis(10);
/// About what the kernel holds for one file of a tmpfs.
const BYTES_PER_FILE: u64 = 1024;

/// The kernel's counters of refusals, under cgroup v2 and v1.
const COUNTERS: [(Resource, &str, [&str; 2]); 2] = [
    (
        Resource::Memory,
        "oom_kill ",
        ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"],
    ),
    (Resource::Processes, "max ", ["/sys/fs/cgroup/pids.events", "/sys/fs/cgroup/pids/pids.events"]),
];

/// Limits that the agent enforces itself.
#[derive(Clone, Copy)]
pub struct Budget {
    pub memory: u64,
    pub processes: u64,
}

impl Budget {
    pub fn parse(memory: &str, processes: &str) -> io::Result<Self> {
        let number = |text: &str| text.parse().map_err(io::Error::other);
        Ok(Self { memory: number(memory)?, processes: number(processes)? })
    }

    /// Which limit the cell is over, as an index into [`COUNTERS`].
    fn passed(self) -> Option<usize> {
        let (mut kibibytes, mut threads) = (0, 0);
        for (_, status) in process_files("status") {
            let field = |name: &str| counter(&status, name).unwrap_or(0);
            kibibytes += field("RssAnon:") + field("RssShmem:") + field("VmSwap:");
            threads += field("Threads:");
        }
        let files = [WORK, "/tmp", "/dev/shm"].map(sys::space);
        let files: u64 = files.iter().map(|space| space.bytes + space.files * BYTES_PER_FILE).sum();
        let segments = fs::read_to_string("/proc/sysvipc/shm").unwrap_or_default();
        let resident = |row: &str| row.split_whitespace().nth(14)?.parse::<u64>().ok();
        let memory = kibibytes * 1024 + files + segments.lines().filter_map(resident).sum::<u64>();
        [threads > 0 && memory > self.memory, threads > self.processes].iter().rposition(|over| *over)
    }
}

/// The agent's own budget, and how often it has ended a cell's processes over each limit.
static WATCH: Mutex<(Option<Budget>, [u64; 2])> = Mutex::new((None, [0; 2]));

fn watched() -> MutexGuard<'static, (Option<Budget>, [u64; 2])> {
    WATCH.lock().unwrap_or_else(PoisonError::into_inner)
}

/// From now on, kills a cell's processes when they pass `budget`.
pub fn watch(budget: Budget) {
    watched().0 = Some(budget);
    thread::spawn(|| {
        loop {
            thread::sleep(WATCH_INTERVAL);
            enforce();
        }
    });
}

/// The lock is held until all are dead, so that no run starts in time to die with them.
fn enforce() {
    let (Some(budget), stops) = &mut *watched() else { return };
    if budget.passed().is_some() {
        thread::sleep(SECOND_LOOK);
        if let Some(limit) = budget.passed() {
            stops[limit] += 1;
            children::kill_all();
        }
    }
}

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
        enforce();
        let grown = refusals().into_iter().zip(self.refusals).position(|(now, before)| now > before);
        let full = || (sys::space(WORK).full || sys::space("/tmp").full).then_some(Resource::Disk);
        grown.map(|index| COUNTERS[index].0).or_else(full)
    }
}

fn refusals() -> [u64; 2] {
    let own = watched().1;
    std::array::from_fn(|index| {
        let (_, key, files) = COUNTERS[index];
        let text = files.iter().find_map(|file| fs::read_to_string(file).ok()).unwrap_or_default();
        own[index] + counter(&text, key).unwrap_or(0)
    })
}

/// The number after `key`, in one of the kernel's tables.
fn counter(table: &str, key: &str) -> Option<u64> {
    table.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok())
}

/// The file `name` of each process but the agent.
fn process_files(name: &str) -> impl Iterator<Item = (u32, String)> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let pid = entry.file_name().to_str()?.parse().ok().filter(|pid| *pid != 1)?;
        Some((pid, String::from_utf8_lossy(&fs::read(entry.path().join(name)).ok()?).into_owned()))
    })
}

/// Each process but the agent, with the fields of its `stat` from the third on.
pub fn processes() -> impl Iterator<Item = (u32, Vec<String>)> {
    let fields = |stat: &str| Some(stat.rsplit_once(") ")?.1.split(' ').map(str::to_owned).collect());
    process_files("stat").filter_map(move |(pid, stat)| Some((pid, fields(&stat)?)))
}

fn processor_ticks() -> u64 {
    let times = processes().flat_map(|(_, stat)| stat.into_iter().skip(11).take(4));
    times.filter_map(|ticks| ticks.parse::<u64>().ok()).sum()
}
