//! Enforces the memory and process limits in workers that have no cgroup for that.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, thread};

use crate::children;
use crate::memory::{self, Process, Totals};
use crate::protocol::Resource;

const INTERVAL: Duration = Duration::from_millis(50);
/// Between `vfork` and `exec`, a process's memory is counted twice, so an excess is checked again.
const RECHECK_DELAY: Duration = Duration::from_millis(10);

/// A cell's limits on bytes of memory and on threads.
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

    /// From now on, kills a cell's processes when they exceed this budget.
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

/// The budget that is being enforced.
struct Watch {
    budget: Budget,
    start: Totals,
    /// The resource that was exceeded, for each time that the cell's processes were killed.
    stops: Vec<Resource>,
}

static WATCH: Mutex<Option<Watch>> = Mutex::new(None);

fn watch() -> MutexGuard<'static, Option<Watch>> {
    WATCH.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Watch {
    fn exceeded(&self) -> Option<Resource> {
        let processes = Process::all();
        if processes.iter().map(Process::threads).sum::<u64>() > self.budget.processes {
            return Some(Resource::Processes);
        }
        memory::is_over(&processes, self.start, self.budget.memory).then_some(Resource::Memory)
    }
}

/// Takes a new baseline. A pod runs one cell after another, and each is charged only for its exceeded.
pub fn start_cell() {
    if let Some(watch) = &mut *watch() {
        watch.start = Totals::now();
    }
}

/// Kills the cell's processes if they exceed the budget. The lock is held until all are dead, so
/// that a program that starts meanwhile is not killed with them.
pub fn enforce() {
    let Some(watch) = &mut *watch() else { return };
    if children::any() && watch.exceeded().is_some() {
        thread::sleep(RECHECK_DELAY);
        if let Some(resource) = watch.exceeded() {
            watch.stops.push(resource);
            children::kill_all();
        }
    }
}

/// How often processes have been killed for exceeding `resource`.
pub fn stops(resource: Resource) -> u64 {
    watch()
        .iter()
        .flat_map(|watch| &watch.stops)
        .filter(|exceeded| **exceeded == resource)
        .count() as u64
}
