//! Notices when the machine, or the container that tfrepro is in, runs out of memory. The kernel
//! then kills a step first, and that must not be reported as the step's outcome.

use std::fs;
use std::path::PathBuf;

/// The file that counts such kills in this process's cgroup, which its sandboxes share.
pub struct Shortages(Option<PathBuf>);

impl Shortages {
    pub fn find() -> Self {
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let files = groups.lines().filter_map(|line| {
            let (top, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
                [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.oom_control", group),
                [_, "", group] => ("/sys/fs/cgroup", "memory.events", group),
                _ => return None,
            };
            // Use the nearest cgroup that counts memory. A container sees only its part of the tree.
            let group = PathBuf::from(format!("{top}{group}"));
            group
                .ancestors()
                .map(|folder| folder.join(file))
                .find(|path| path.exists())
        });
        Self(files.min())
    }

    pub fn count(&self) -> Option<u64> {
        let table = fs::read_to_string(self.0.as_ref()?).ok()?;
        table
            .lines()
            .find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
    }
}
