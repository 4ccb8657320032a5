//! Finishes the embedded engine's sandbox from inside, where the agent starts as root.
//!
//! An ordinary user has one id to give away, so the agent and the steps share it. What keeps them
//! apart is a second user namespace, from which no mount can be changed, and in which the agent
//! alone holds a capability: the kernel lets no process trace or renice one that has more.

use std::ffi::{CString, c_char, c_int, c_long, c_ulong};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::budget::Budget;
use crate::filter::{self, Backing};
use crate::interfaces;
use crate::protocol::{MOUNTED, STAGE, STEP_USER, WORK};
use crate::sys::{self, checked, prctl};

const READ_ONLY: c_ulong = 1;
const NO_SUID_DEVICES_OR_PROGRAMS: c_ulong = 2 | 4 | 8;
const BIND: c_ulong = 0x1000;
const CAP_SYS_PTRACE: u32 = 19;
const PR_SET_DUMPABLE: c_int = 4;
const PR_SET_KEEPCAPS: c_int = 8;
const PR_CAPBSET_DROP: c_int = 24;
/// How far a fork bomb gets past the limit before the kernel stops it, if the watcher has not.
const SPARE_PROCESSES: u64 = 1024;
/// This also bounds those in transit on a socket, which no process holds.
const DESCRIPTORS: u64 = 1 << 16;

unsafe extern "C" {
    safe fn unshare(flags: c_int) -> c_int;
    safe fn fchdir(fd: c_int) -> c_int;
    safe fn getgid() -> u32;
    fn mount(
        source: *const c_char,
        target: *const c_char,
        kind: *const c_char,
        flags: c_ulong,
        data: *const c_char,
    ) -> c_int;
    fn syscall(number: c_long, ...) -> c_long;
    fn capget(header: *mut [u32; 2], sets: *mut [[u32; 3]; 2]) -> c_int;
    fn capset(header: *mut [u32; 2], sets: *const [[u32; 3]; 2]) -> c_int;
}

/// Makes the sandbox fit for a cell. The current folder is then the only writable way to the stage.
pub fn enter(budget: Budget) -> io::Result<()> {
    interfaces::set("lo", true)?;
    fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")?;
    // When the machine runs out of memory, a cell goes before the person's own programs.
    fs::write("/proc/self/oom_score_adj", "1000")?;
    fs::create_dir("/dev/mqueue")?;
    add_mount("mqueue", "/dev/mqueue", NO_SUID_DEVICES_OR_PROGRAMS, "")?;
    let stage = File::open(STAGE)?;
    // Only the machine's root has a second user to become. Steps are then not root even outside.
    let has_nobody = [WORK, STAGE, "/tmp"]
        .iter()
        .all(|path| chown(path, Some(STEP_USER), None).is_ok());
    add_mount(STAGE, STAGE, BIND, "")?;
    [STAGE, MOUNTED]
        .into_iter()
        .try_for_each(|path| set_writable(path, false))?;
    seal_system_folders()?;
    if has_nobody {
        // Some systems allow user namespaces only to a process with capabilities.
        prctl(PR_SET_KEEPCAPS, 1)?;
        sys::become_nobody()?;
        keep_capabilities(u64::MAX)?;
    }
    descend(STEP_USER)?;
    checked(fchdir(stage.as_raw_fd()))?;
    (0..).all(|capability| prctl(PR_CAPBSET_DROP, capability).is_ok());
    keep_capabilities(1 << CAP_SYS_PTRACE)?;
    sys::limit(sys::RLIMIT_NPROC, budget.processes + SPARE_PROCESSES).ok();
    sys::limit(sys::RLIMIT_NOFILE, DESCRIPTORS).ok();
    filter::restrict(Backing::Nothing)
}

/// Becomes a Dockerfile's `RUN`, which is root over the image's files and nothing else.
pub fn build(folder: &str, program: &str, arguments: &[String]) -> io::Result<()> {
    seal_system_folders()?;
    descend(0)?;
    std::env::set_current_dir(folder)?;
    filter::restrict(Backing::Nothing)?;
    sys::reset_umask();
    Err(named(program)(Command::new(program).args(arguments).exec()))
}

/// Covers `/proc` with a read-only one that hides the agent, and moves into the one beneath.
fn seal_system_folders() -> io::Result<()> {
    // Away from the person's terminal, which /dev/tty would open.
    sys::new_session()?;
    set_writable("/dev", false)?;
    for folder in ["/dev/shm", "/dev/pts", "/dev/mqueue"]
        .into_iter()
        .filter(|path| sys::is_mounted(path))
    {
        set_writable(folder, true)?;
    }
    std::env::set_current_dir("/proc")?;
    add_mount(
        "proc",
        "/proc",
        READ_ONLY | NO_SUID_DEVICES_OR_PROGRAMS,
        "hidepid=ptraceable",
    )?;
    // It names the keys of the person, whose id the steps have. Not every kernel has keys.
    if fs::exists("/proc/keys")? {
        add_mount("/dev/null", "/proc/keys", BIND, "")
    } else {
        Ok(())
    }
}

/// Enters a user namespace in which this process is `user`. Call it from a writable `/proc`.
fn descend(user: u32) -> io::Result<()> {
    let (uid, gid) = (sys::getuid(), getgid());
    checked(unshare(sys::NEW_USER)).map_err(named("a user namespace"))?;
    prctl(PR_SET_DUMPABLE, 1)?;
    let [users, groups] = [uid, gid].map(|outside| format!("{user} {outside} 1"));
    let settings = [
        ("self/setgroups", "deny"),
        ("self/uid_map", &users),
        ("self/gid_map", &groups),
    ];
    settings
        .into_iter()
        .try_for_each(|(file, text)| fs::write(file, text).map_err(named(file)))
}

/// Makes those of `wanted` that this process may have its only capabilities.
fn keep_capabilities(wanted: u64) -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let (mut header, mut sets) = ([VERSION_3, 0], [[0; 3]; 2]);
    // SAFETY: the buffers have the layout of version 3: effective, permitted and inheritable, twice.
    unsafe {
        checked(capget(&mut header, &mut sets))?;
        let kept = [
            sets[0][1] & wanted as u32,
            sets[1][1] & (wanted >> 32) as u32,
        ];
        checked(capset(&mut header, &kept.map(|half| [half, half, 0])))
    }
}

/// For a bind mount `source` is a path; otherwise it is the kind of filesystem.
fn add_mount(source: &str, target: &str, flags: c_ulong, options: &str) -> io::Result<()> {
    let [source, path, options] = [
        CString::new(source)?,
        CString::new(target)?,
        CString::new(options)?,
    ];
    // SAFETY: each string ends in NUL.
    checked(unsafe {
        mount(
            source.as_ptr(),
            path.as_ptr(),
            source.as_ptr(),
            flags,
            options.as_ptr(),
        )
    })
    .map_err(named(target))
}

/// Applies to the mount at `target` and to every mount under it.
fn set_writable(target: &str, writable: bool) -> io::Result<()> {
    const MOUNT_SETATTR: c_long = 442;
    const AT_FDCWD: c_long = -100;
    const AT_RECURSIVE: c_long = 0x8000;
    let path = CString::new(target)?;
    let change: [u64; 4] = [u64::from(!writable), u64::from(writable), 0, 0];
    // SAFETY: the path ends in NUL, and the change is a struct mount_attr of the size given.
    let result = unsafe {
        syscall(
            MOUNT_SETATTR,
            AT_FDCWD,
            path.as_ptr(),
            AT_RECURSIVE,
            &change,
            size_of_val(&change),
        )
    };
    checked(result as c_int).map_err(named(target))
}

fn named(what: &str) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::other(format!("{what}: {error}"))
}
