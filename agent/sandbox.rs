//! Finishes the embedded engine's sandbox from inside, where the agent starts as root.
//!
//! An ordinary user can map only one id into a user namespace, so the agent and the steps share it.
//! Two things keep them apart. They run in a second user namespace, from which no mount can be
//! changed. And only the agent holds a capability there, and the kernel lets no process trace or
//! renice one that has more capabilities than itself.

use std::ffi::{CString, c_char, c_int, c_long, c_ulong};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::abi::{self, CapData, CapHeader, MountAttr};
use crate::budget::Budget;
use crate::filter::{self, Isolation};
use crate::interfaces;
use crate::protocol::{MOUNTED, STAGE, STEP_USER, WORK};
use crate::sys::{self, checked, prctl};

const NO_SUID_DEVICES_OR_PROGRAMS: c_ulong = abi::MS_NOSUID | abi::MS_NODEV | abi::MS_NOEXEC;
/// How far a fork bomb gets past the limit before the kernel stops it, if the agent has not.
const SPARE_PROCESSES: u64 = 1024;
/// This also limits descriptors that are in transit on a socket, which no process holds.
const MAX_DESCRIPTORS: u64 = 1 << 16;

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
    fn capget(header: *mut CapHeader, sets: *mut [CapData; 2]) -> c_int;
    fn capset(header: *mut CapHeader, sets: *const [CapData; 2]) -> c_int;
}

/// Prepares the sandbox for a cell. Afterwards the stage is writable only as the current folder.
pub fn enter(budget: Budget) -> io::Result<()> {
    interfaces::set("lo", true)?;
    fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")?;
    // When the machine runs out of memory, the kernel kills a cell before the user's programs.
    fs::write("/proc/self/oom_score_adj", "1000")?;
    fs::create_dir("/dev/mqueue")?;
    add_mount("mqueue", "/dev/mqueue", NO_SUID_DEVICES_OR_PROGRAMS, "")?;
    let stage = File::open(STAGE)?;
    // Only the machine's root can switch to a second user. Steps are then not root on the host.
    let has_nobody = [WORK, STAGE, "/tmp"]
        .iter()
        .all(|path| chown(path, Some(STEP_USER), None).is_ok());
    add_mount(STAGE, STAGE, abi::MS_BIND, "")?;
    set_writable(STAGE, false)?;
    set_writable(MOUNTED, false)?;
    seal_system_folders()?;
    if has_nobody {
        // Some systems allow user namespaces only to a process with capabilities.
        prctl(abi::PR_SET_KEEPCAPS, 1)?;
        sys::become_nobody()?;
        keep_capabilities(u64::MAX)?;
    }
    enter_user_namespace(STEP_USER)?;
    checked(fchdir(stage.as_raw_fd()))?;
    // The call fails at the first number that is not a capability.
    let mut capability = 0;
    while prctl(abi::PR_CAPBSET_DROP, capability).is_ok() {
        capability += 1;
    }
    keep_capabilities(1 << abi::CAP_SYS_PTRACE)?;
    // These fail only if the hard limit is lower already.
    sys::limit(abi::RLIMIT_NPROC, budget.processes + SPARE_PROCESSES).ok();
    sys::limit(abi::RLIMIT_NOFILE, MAX_DESCRIPTORS).ok();
    sys::install_filter(&filter::for_steps(Isolation::Sandbox))
}

/// Executes a Dockerfile's `RUN` command, as root over the image's files and nothing else.
pub fn build(folder: &str, program: &str, arguments: &[String]) -> io::Result<()> {
    seal_system_folders()?;
    enter_user_namespace(0)?;
    std::env::set_current_dir(folder)?;
    sys::install_filter(&filter::for_steps(Isolation::Sandbox))?;
    sys::reset_umask();
    Err(named(program)(Command::new(program).args(arguments).exec()))
}

/// Covers `/proc` with a read-only one that hides the agent, and keeps the writable one as the
/// current folder.
fn seal_system_folders() -> io::Result<()> {
    // Detach from the user's terminal, which /dev/tty would open.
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
        abi::MS_RDONLY | NO_SUID_DEVICES_OR_PROGRAMS,
        "hidepid=ptraceable",
    )?;
    // This file would list the user's keys, since steps have the user's id. Some kernels lack it.
    if fs::exists("/proc/keys")? {
        add_mount("/dev/null", "/proc/keys", abi::MS_BIND, "")
    } else {
        Ok(())
    }
}

/// Enters a user namespace in which this process is `user`. Call it from a writable `/proc`.
fn enter_user_namespace(user: u32) -> io::Result<()> {
    let (uid, gid) = (sys::getuid(), getgid());
    checked(unshare(abi::CLONE_NEWUSER)).map_err(named("a user namespace"))?;
    prctl(abi::PR_SET_DUMPABLE, 1)?;
    let [users, groups] = [uid, gid].map(|outside| format!("{user} {outside} 1"));
    let settings = [
        ("self/setgroups", "deny"),
        ("self/uid_map", &users),
        ("self/gid_map", &groups),
    ];
    for (file, text) in settings {
        fs::write(file, text).map_err(named(file))?;
    }
    Ok(())
}

/// Drops every capability except those in the bit mask `wanted`.
fn keep_capabilities(wanted: u64) -> io::Result<()> {
    let mut header = CapHeader {
        version: abi::LINUX_CAPABILITY_VERSION_3,
        pid: 0,
    };
    let mut sets: [CapData; 2] = Default::default();
    // SAFETY: version 3 takes a header and two sets.
    checked(unsafe { capget(&mut header, &mut sets) })?;
    for (set, wanted) in sets.iter_mut().zip([wanted as u32, (wanted >> 32) as u32]) {
        set.permitted &= wanted;
        set.effective = set.permitted;
        set.inheritable = 0;
    }
    // SAFETY: as above.
    checked(unsafe { capset(&mut header, &sets) })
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
    let path = CString::new(target)?;
    let mut change = MountAttr::default();
    if writable {
        change.attr_clr = abi::MOUNT_ATTR_RDONLY;
    } else {
        change.attr_set = abi::MOUNT_ATTR_RDONLY;
    }
    // SAFETY: the path ends in NUL, and the change is a struct mount_attr of the size given.
    let result = unsafe {
        syscall(
            c_long::from(abi::SYS_MOUNT_SETATTR),
            abi::AT_FDCWD,
            path.as_ptr(),
            abi::AT_RECURSIVE,
            &change,
            size_of_val(&change),
        )
    };
    checked(result as c_int).map_err(named(target))
}

/// Puts `what` in front of an error's message.
fn named(what: &str) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::other(format!("{what}: {error}"))
}
