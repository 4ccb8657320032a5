//! Notices when the machine, or the container that tfrepro is in, runs out of memory. The kernel
//! then kills a step first, and that must not pass for what the step did.

use std::fs;
use std::path::PathBuf;

/// The file that counts such kills in this process's cgroup, which its sandboxes share.
pub struct Shortages(Option<PathBuf>);

impl Shortages {
    pub fn find() -> Self {
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let files = groups.lines().filter_map(|line| {
            let (top, file, own) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
                [_, "memory", own] => ("/sys/fs/cgroup/memory", "memory.oom_control", own),
                [_, "", own] => ("/sys/fs/cgroup", "memory.events", own),
                _ => return None,
            };
            // The nearest that counts memory. In a container, only its own part of the tree is there.
            let own = PathBuf::from(format!("{top}{own}"));
            own.ancestors()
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
