//! Starts, collects and kills processes. As PID 1 the agent also inherits every orphan.

use std::collections::BTreeMap;
use std::io;
use std::process::{Child, Command};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use crate::abi::SIGKILL;
use crate::sys::{self, Reaped};

/// What to call when each child ends, by its process id.
type Waiters = BTreeMap<u32, Box<dyn FnOnce(Reaped) + Send>>;

/// Held while spawning, because the standard library collects a child whose exec fails.
static WAITERS: Mutex<Waiters> = Mutex::new(BTreeMap::new());
static SPAWNED: Condvar = Condvar::new();

fn waiters() -> MutexGuard<'static, Waiters> {
    WAITERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts `command`, and calls `ended` from another thread when it is over.
pub fn spawn(
    mut command: Command,
    ended: impl FnOnce(Reaped) + Send + 'static,
) -> io::Result<Child> {
    let mut waiters = waiters();
    let child = command.spawn()?;
    waiters.insert(child.id(), Box::new(ended));
    SPAWNED.notify_one();
    Ok(child)
}

pub fn start_reaper() {
    thread::spawn(|| {
        loop {
            sys::await_child();
            let mut waiters = waiters();
            if !collect(&mut waiters) {
                drop(SPAWNED.wait(waiters));
            }
        }
    });
}

/// Whether the cell has any process. Each is a child of the agent's, or descends from one.
pub fn any() -> bool {
    collect(&mut waiters())
}

/// Returns when no other process is left.
pub fn kill_all() {
    while any() {
        sys::signal(sys::EVERYONE, SIGKILL);
        thread::sleep(Duration::from_millis(1));
    }
}

/// Collects the children that have ended, and says whether any is left.
fn collect(waiters: &mut Waiters) -> bool {
    loop {
        match sys::reap() {
            Ok(Some(child)) => {
                if let Some(ended) = waiters.remove(&child.pid) {
                    ended(child);
                }
            }
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}
