//! How much memory a cell holds, where no cgroup counts it.
//!
//! Most of it is visible in the cell's own processes and files. Two kinds are visible only in the
//! machine's totals: anonymous shared mappings, which keep their pages after a process unmaps them,
//! and the kernel's buffers for descriptors. A cell is charged for the growth of those totals only
//! up to what its own mappings and descriptors could hold. So other programs on the machine cannot
//! push an ordinary cell over its limit.

use std::path::PathBuf;

use crate::proc::{self, field};
use crate::protocol::WORK;
use crate::sys;

const KIB: u64 = 1024;
/// About what the kernel holds for one file of a tmpfs.
const FILE: u64 = KIB;
/// The same for one System V message or semaphore.
const IPC_ITEM: u64 = 64;
/// How many of each are not charged, and the most bytes that the kernel holds for each further one.
const DESCRIPTORS: (u64, u64) = (256, 64 * KIB);
const SOCKETS: (u64, u64) = (64, 8 * KIB * KIB);
const MAPPINGS: (u64, u64) = (1024, KIB);

/// The machine's memory that is not private to a process, in bytes.
#[derive(Clone, Copy)]
pub struct Totals {
    shared: u64,
    kernel: u64,
}

impl Totals {
    pub fn now() -> Self {
        let table = proc::read("/proc/meminfo");
        let [total, available, private, shared] =
            ["MemTotal:", "MemAvailable:", "AnonPages:", "Shmem:"]
                .map(|key| field(&table, key).unwrap_or(0) * KIB);
        // `MemAvailable` leaves out the per-CPU lists of free pages, which can be hundreds of megabytes.
        let pages: u64 = proc::read("/proc/zoneinfo")
            .lines()
            .filter_map(|line| field(line.trim(), "count:"))
            .sum();
        Self {
            shared,
            kernel: total.saturating_sub(available + pages * sys::page_size() + private + shared),
        }
    }
}

/// A process, read through one of its living threads, since its main thread may have ended.
pub struct Process {
    folder: PathBuf,
    thread: PathBuf,
    status: String,
}

impl Process {
    pub fn threads(&self) -> u64 {
        field(&self.status, "Threads:").unwrap_or(1)
    }

    pub fn all() -> Vec<Self> {
        let read = |folder: PathBuf| {
            let living = |thread: PathBuf| {
                let status = proc::read(thread.join("status"));
                status.contains("\nRssAnon:").then_some((thread, status))
            };
            let found = living(folder.clone()).or_else(|| proc::threads(&folder).find_map(living));
            let (thread, status) = found.unwrap_or_else(|| (folder.clone(), String::new()));
            Self {
                folder,
                thread,
                status,
            }
        };
        proc::folders().map(read).collect()
    }

    fn kibibytes(&self, keys: [&str; 2]) -> u64 {
        keys.iter().filter_map(|key| field(&self.status, key)).sum()
    }

    /// Its page tables and private pages. Pages that it shares since a fork count in full.
    fn at_most(&self) -> u64 {
        (self.kibibytes(["RssAnon:", "VmSwap:"]) + field(&self.status, "VmPTE:").unwrap_or(0)) * KIB
    }

    /// The same, but shared pages are divided among the processes that share them.
    fn share(&self) -> u64 {
        let parts = proc::read(self.thread.join("smaps_rollup"));
        let (Some(resident), Some(swapped)) =
            (field(&parts, "Pss_Anon:"), field(&parts, "SwapPss:"))
        else {
            return self.at_most();
        };
        let whole = self.kibibytes(["RssAnon:", "VmSwap:"]);
        self.at_most() - whole.saturating_sub(resident + swapped) * KIB
    }

    /// The most that the kernel may hold for its descriptors. A thread can have a table of its own.
    fn for_descriptors(&self) -> u64 {
        let sizes = proc::threads(&self.folder)
            .filter_map(|thread| field(&proc::read(thread.join("status")), "FDSize:"));
        sizes.map(|size| beyond(size, DESCRIPTORS)).sum()
    }
}

fn beyond(count: u64, (free, each): (u64, u64)) -> u64 {
    count.saturating_sub(free) * each
}

/// Files, and System V segments, messages and semaphores.
fn without_a_process() -> u64 {
    let files = [WORK, "/tmp", "/dev/shm"]
        .map(sys::space)
        .map(|space| space.bytes + space.files * FILE);
    let columns = [
        ("shm", 14, 1),
        ("msg", 3, 1),
        ("msg", 4, IPC_ITEM),
        ("sem", 3, IPC_ITEM),
    ];
    let objects = columns
        .map(|(kind, column, each)| proc::ipc_column(kind, column).iter().sum::<u64>() * each);
    files.iter().chain(&objects).sum()
}

/// Whether the cell with `processes` holds more than `limit`. It began when the totals were `start`.
pub fn is_over(processes: &[Process], start: Totals, limit: u64) -> bool {
    let (now, files_and_ipc) = (Totals::now(), without_a_process());
    let (shared, kernel) = (
        now.shared.saturating_sub(start.shared),
        now.kernel.saturating_sub(start.kernel),
    );
    // The careful count walks every page table, so it is made only when the rough one is over.
    if processes.iter().map(Process::at_most).sum::<u64>() + files_and_ipc.max(shared) + kernel
        <= limit
    {
        return false;
    }
    let sockets = field(&proc::read("/proc/net/sockstat"), "sockets: used").unwrap_or(0);
    let (mut private, mut kernel_cap, mut maps_shared) = (0, beyond(sockets, SOCKETS), false);
    for process in processes {
        let mappings = proc::read(process.thread.join("maps"));
        maps_shared |=
            mappings.contains("/dev/zero (deleted)") || mappings.contains("[anon_shmem:");
        // In a pod, the agent may not read the mappings, so any shared memory counts.
        maps_shared |= mappings.is_empty() && field(&process.status, "RssShmem:") > Some(0);
        kernel_cap += process.for_descriptors() + beyond(mappings.lines().count() as u64, MAPPINGS);
        private += process.share();
    }
    private + files_and_ipc.max(if maps_shared { shared } else { 0 }) + kernel.min(kernel_cap)
        > limit
}
