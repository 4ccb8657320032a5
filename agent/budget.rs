//! The limits that the agent enforces itself, where no cgroup of the cell's own does.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, thread};

use crate::children;
use crate::memory::{self, Process, Totals};
use crate::protocol::Resource;

const INTERVAL: Duration = Duration::from_millis(50);
/// Between `vfork` and `exec`, a process's memory shows twice. A second look tells.
const SECOND_LOOK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub struct Budget {
    pub memory: u64,
    pub processes: u64,
}

impl Budget {
    pub fn parse(memory: &str, processes: &str) -> io::Result<Self> {
        let number = |text: &str| text.parse().map_err(io::Error::other);
        Ok(Self {
            memory: number(memory)?,
            processes: number(processes)?,
        })
    }

    /// From now on, kills a cell's processes when they pass this.
    pub fn watch(self) {
        *watch() = Some(Watch {
            budget: self,
            start: Totals::now(),
            stops: Vec::new(),
        });
        thread::spawn(|| {
            loop {
                thread::sleep(INTERVAL);
                enforce();
            }
        });
    }
}

struct Watch {
    budget: Budget,
    start: Totals,
    /// What the cell's processes have been killed over.
    stops: Vec<Resource>,
}

static WATCH: Mutex<Option<Watch>> = Mutex::new(None);

fn watch() -> MutexGuard<'static, Option<Watch>> {
    WATCH.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Watch {
    fn passed(&self) -> Option<Resource> {
        let processes = Process::all();
        if processes.iter().map(Process::threads).sum::<u64>() > self.budget.processes {
            return Some(Resource::Processes);
        }
        memory::is_over(&processes, self.start, self.budget.memory).then_some(Resource::Memory)
    }
}

/// A pod serves one cell after another, and each answers only for its own time.
pub fn start_cell() {
    watch()
        .iter_mut()
        .for_each(|watch| watch.start = Totals::now());
}

/// The lock is held until all are dead, so that no run starts in time to die with them.
pub fn enforce() {
    let Some(watch) = &mut *watch() else { return };
    if children::any() && watch.passed().is_some() {
        thread::sleep(SECOND_LOOK);
        if let Some(resource) = watch.passed() {
            watch.stops.push(resource);
            children::kill_all();
        }
    }
}

/// How often processes have been killed over `resource`.
pub fn stops(resource: Resource) -> u64 {
    watch()
        .iter()
        .flat_map(|watch| &watch.stops)
        .filter(|own| **own == resource)
        .count() as u64
}
