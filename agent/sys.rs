//! The system calls that the standard library lacks.

use std::ffi::{CStr, CString, c_char, c_int, c_ulong, c_void};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::ptr;

use crate::abi::{
    self, Linger, PollFd, Rlimit, Rusage, Siginfo, SockFilter, SockFprog, Statvfs, Timeval, Winsize,
};
use crate::protocol::STEP_USER;

/// As a process id, this means every process except the caller.
pub const EVERYONE: i32 = -1;

unsafe extern "C" {
    safe fn kill(pid: c_int, signal: c_int) -> c_int;
    pub safe fn getuid() -> u32;
    safe fn dup2(old: c_int, new: c_int) -> c_int;
    safe fn setsid() -> c_int;
    safe fn setgid(gid: u32) -> c_int;
    safe fn setuid(uid: u32) -> c_int;
    safe fn setfsuid(uid: u32) -> u32;
    safe fn setfsgid(gid: u32) -> u32;
    safe fn getpagesize() -> c_int;
    safe fn umask(mask: u32) -> u32;
    safe fn shutdown(fd: c_int, how: c_int) -> c_int;
    safe fn close(fd: c_int) -> c_int;
    #[link_name = "signal"]
    fn set_handler(signal: c_int, handler: usize) -> usize;
    fn setgroups(count: usize, groups: *const u32) -> c_int;
    fn setrlimit(resource: c_int, limit: *const Rlimit) -> c_int;
    #[link_name = "prctl"]
    fn raw_prctl(option: c_int, ...) -> c_int;
    pub fn ioctl(fd: c_int, request: c_ulong, ...) -> c_int;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn write(fd: c_int, data: *const c_void, length: usize) -> isize;
    fn poll(fds: *mut PollFd, count: c_ulong, timeout: c_int) -> c_int;
    fn waitid(kind: c_int, id: u32, info: *mut Siginfo, options: c_int) -> c_int;
    fn wait4(pid: c_int, status: *mut c_int, options: c_int, usage: *mut Rusage) -> c_int;
    fn statvfs(path: *const c_char, stats: *mut Statvfs) -> c_int;
    fn setsockopt(fd: c_int, level: c_int, name: c_int, value: *const c_void, length: u32)
    -> c_int;
    fn openpty(
        leader: *mut c_int,
        follower: *mut c_int,
        name: *mut c_char,
        settings: *const c_void,
        size: *const Winsize,
    ) -> c_int;
    fn shmctl(id: c_int, command: c_int, data: *mut c_void) -> c_int;
    fn msgctl(id: c_int, command: c_int, data: *mut c_void) -> c_int;
    fn semctl(id: c_int, number: c_int, command: c_int, ...) -> c_int;
}

/// Turns a C function's negative result into the current `errno`.
pub fn checked(result: c_int) -> io::Result<()> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

/// For the options that take one number.
pub fn prctl(option: c_int, value: c_ulong) -> io::Result<()> {
    // SAFETY: no argument is a pointer.
    checked(unsafe { raw_prctl(option, value, 0 as c_ulong, 0 as c_ulong, 0 as c_ulong) })
}

pub fn limit(resource: c_int, most: u64) -> io::Result<()> {
    let limit = Rlimit {
        rlim_cur: most,
        rlim_max: most,
    };
    // SAFETY: the pointer is to a struct rlimit.
    checked(unsafe { setrlimit(resource, &limit) })
}

pub fn page_size() -> u64 {
    getpagesize() as u64
}

pub fn reset_umask() {
    umask(0o022);
}

pub fn new_session() -> io::Result<()> {
    checked(setsid())
}

pub fn make_standard_streams(socket: &impl AsRawFd) -> io::Result<()> {
    checked(dup2(socket.as_raw_fd(), 0))?;
    checked(dup2(socket.as_raw_fd(), 1))
}

/// Closes `/proc/1` to steps, and keeps their core dumps out of the host's crash handler.
pub fn harden() -> io::Result<()> {
    // Reset every signal to its default action. PID 1 then receives none of them, and steps do not
    // inherit signals that tfrepro's caller ignored, as a shell does for a background job.
    for signal in (1..32).filter(|signal| *signal != abi::SIGPIPE) {
        // SAFETY: the default action is not a function that could be called.
        unsafe { set_handler(signal, abi::SIG_DFL) };
    }
    reset_umask();
    prctl(abi::PR_SET_DUMPABLE, 0)?;
    limit(abi::RLIMIT_CORE, 0)
}

/// Keeps the agent's threads in one heap and on small stacks, so that each step's fork has few page
/// tables to copy. Call it before there is a second thread.
pub fn stay_small() {
    // SAFETY: no other thread reads the environment.
    unsafe { std::env::set_var("RUST_MIN_STACK", "131072") };
    #[cfg(target_env = "gnu")]
    {
        unsafe extern "C" {
            safe fn mallopt(setting: c_int, value: c_int) -> c_int;
        }
        mallopt(abi::M_ARENA_MAX, 1);
    }
}

pub fn become_nobody() -> io::Result<()> {
    // SAFETY: an empty list is not read.
    checked(unsafe { setgroups(0, ptr::null()) })?;
    checked(setgid(STEP_USER))?;
    checked(setuid(STEP_USER))
}

/// Does `work` with a step's rights to files. Returns `None` if this thread cannot switch to them.
pub fn with_step_files<T>(work: impl FnOnce() -> T) -> Option<T> {
    let (group, user) = (setfsgid(STEP_USER), setfsuid(STEP_USER));
    // These calls never fail. Each returns the previous id, so a second call checks the first.
    let result = (setfsgid(STEP_USER) == STEP_USER && setfsuid(STEP_USER) == STEP_USER).then(work);
    setfsuid(user);
    setfsgid(group);
    // A change of ids can reset this flag, which would open `/proc/1` to steps.
    prctl(abi::PR_SET_DUMPABLE, 0).ok();
    result
}

/// Turns a forked child into a step. It allocates nothing, as is required between fork and exec.
pub fn become_step(terminal: bool) -> io::Result<()> {
    new_session()?;
    if terminal {
        // SAFETY: the request takes a number.
        checked(unsafe { ioctl(0, abi::TIOCSCTTY, 0) })?;
    }
    // In a sandbox the agent is that user already, and exec takes its capability away.
    if getuid() != STEP_USER {
        // When memory runs out, the kernel must kill a step and never the agent.
        prctl(abi::PR_SET_DUMPABLE, 1)?;
        write_file(c"/proc/self/oom_score_adj", b"1000");
        become_nobody()?;
    }
    prctl(abi::PR_SET_NO_NEW_PRIVS, 1)
}

fn write_file(path: &CStr, data: &[u8]) {
    // SAFETY: the path ends in NUL, and the length is that of the data.
    unsafe {
        let fd = open(path.as_ptr(), abi::O_WRONLY);
        write(fd, data.as_ptr().cast(), data.len());
        close(fd);
    }
}

/// Applies a seccomp filter to this process and its future children. It allocates nothing.
pub fn install_filter(program: &[SockFilter]) -> io::Result<()> {
    prctl(abi::PR_SET_NO_NEW_PRIVS, 1)?;
    let filter = SockFprog {
        len: program.len() as u16,
        filter: program.as_ptr(),
    };
    // SAFETY: the filter points at as many instructions as it says.
    checked(unsafe { raw_prctl(abi::PR_SET_SECCOMP, abi::SECCOMP_MODE_FILTER, &filter) })
}

pub fn signal(pid: i32, signal: i32) {
    kill(pid, signal);
}

/// A child that has ended.
pub struct Reaped {
    pub pid: u32,
    pub code: i32,
    pub cpu_millis: u64,
    pub peak_memory: u64,
}

/// Blocks until a child has ended, without collecting it. False if there is no child.
pub fn await_child() -> bool {
    // SAFETY: the buffer has the size of a siginfo_t.
    unsafe {
        waitid(
            abi::P_ALL,
            0,
            &mut Siginfo::default(),
            abi::WEXITED | abi::WNOWAIT | abi::WALL,
        ) == 0
    }
}

/// Collects one ended child. An error means that there is no child at all.
pub fn reap() -> io::Result<Option<Reaped>> {
    let (mut status, mut usage) = (0, Rusage::default());
    // SAFETY: the buffer has the size of a struct rusage.
    let pid = unsafe { wait4(EVERYONE, &mut status, abi::WNOHANG | abi::WALL, &mut usage) };
    checked(pid)?;
    let micros = |time: Timeval| (time.tv_sec * 1_000_000 + time.tv_usec) as u64;
    Ok((pid > 0).then_some(Reaped {
        pid: pid as u32,
        code: if status & 0x7f == 0 {
            (status >> 8) & 0xff
        } else {
            128 + (status & 0x7f)
        },
        cpu_millis: (micros(usage.ru_utime) + micros(usage.ru_stime)) / 1000,
        peak_memory: usage.ru_maxrss as u64 * 1024,
    }))
}

/// Which of `fds` can be read within `millis`. A negative one is ignored.
pub fn readable<const N: usize>(fds: [RawFd; N], millis: i32) -> [bool; N] {
    let mut polled = fds.map(|fd| PollFd {
        fd,
        events: abi::POLLIN,
        revents: 0,
    });
    // SAFETY: the array has N entries.
    unsafe { poll(polled.as_mut_ptr(), N as c_ulong, millis) };
    polled.map(|entry| entry.revents != 0)
}

/// How much of a filesystem is taken.
#[derive(Default)]
pub struct Space {
    pub bytes: u64,
    pub files: u64,
    /// No block or no inode is left.
    pub full: bool,
}

pub fn space(path: &str) -> Space {
    let (path, mut stats) = (CString::new(path).unwrap_or_default(), Statvfs::default());
    // SAFETY: the path ends in NUL, and the buffer is a struct statvfs.
    if unsafe { statvfs(path.as_ptr(), &mut stats) } != 0 {
        return Space::default();
    }
    Space {
        bytes: (stats.f_blocks - stats.f_bfree) * stats.f_frsize,
        files: stats.f_files - stats.f_ffree,
        full: stats.f_bfree == 0 || (stats.f_files > 0 && stats.f_ffree == 0),
    }
}

pub fn is_mounted(folder: &str) -> bool {
    let device = |path: &str| std::fs::metadata(path).map(|metadata| metadata.dev()).ok();
    device(folder) != device(&format!("{folder}/.."))
}

/// Wakes a thread that is blocked reading from, or accepting on, `socket`.
pub fn interrupt(socket: &impl AsRawFd) {
    shutdown(socket.as_raw_fd(), abi::SHUT_RD);
}

/// Makes closing `socket` send a reset.
pub fn reset_on_close(socket: &impl AsRawFd) {
    let linger = Linger {
        l_onoff: 1,
        l_linger: 0,
    };
    // SAFETY: the value is a struct linger, of the length given.
    unsafe {
        setsockopt(
            socket.as_raw_fd(),
            abi::SOL_SOCKET,
            abi::SO_LINGER,
            ptr::from_ref(&linger).cast(),
            size_of::<Linger>() as u32,
        )
    };
}

/// A terminal's two ends: the agent's, and the step's.
pub fn terminal(rows: u16, columns: u16) -> io::Result<(File, File)> {
    let (mut leader, mut follower) = (0, 0);
    // SAFETY: openpty fills in two descriptors, which the files then own.
    let (leader, follower) = unsafe {
        checked(openpty(
            &mut leader,
            &mut follower,
            ptr::null_mut(),
            ptr::null(),
            &Winsize {
                ws_row: rows,
                ws_col: columns,
                ..Winsize::default()
            },
        ))?;
        (File::from_raw_fd(leader), File::from_raw_fd(follower))
    };
    // Unlike the originals, clones are closed on exec.
    Ok((leader.try_clone()?, follower.try_clone()?))
}

/// Removes the System V object `id` of the kind that `/proc/sysvipc` calls `kind`.
pub fn remove_ipc(kind: &str, id: i32) -> io::Result<()> {
    // SAFETY: IPC_RMID reads no buffer.
    checked(unsafe {
        match kind {
            "shm" => shmctl(id, abi::IPC_RMID, ptr::null_mut()),
            "msg" => msgctl(id, abi::IPC_RMID, ptr::null_mut()),
            _ => semctl(id, 0, abi::IPC_RMID),
        }
    })
}
