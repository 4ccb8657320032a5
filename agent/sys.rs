//! The system calls that the standard library lacks.

use std::ffi::{CStr, CString, c_char, c_int, c_long, c_ulong, c_void};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::ptr;

use crate::protocol::STEP_USER;

/// As a process id: every process but the caller.
pub const EVERYONE: i32 = -1;
pub const SIGKILL: i32 = 9;
pub const NEW_USER: c_int = 0x1000_0000;
pub const RLIMIT_NPROC: c_int = 6;
pub const RLIMIT_NOFILE: c_int = 7;
const PR_SET_DUMPABLE: c_int = 4;
const PR_SET_NO_NEW_PRIVS: c_int = 38;

#[repr(C)]
struct PollFd(c_int, i16, i16);

/// One instruction of a seccomp filter.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Instruction(pub u16, pub u8, pub u8, pub u32);

#[repr(C)]
struct Filter(u16, *const Instruction);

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
    fn setrlimit(resource: c_int, limit: *const [u64; 2]) -> c_int;
    #[link_name = "prctl"]
    fn raw_prctl(option: c_int, ...) -> c_int;
    pub fn ioctl(fd: c_int, request: c_ulong, ...) -> c_int;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn write(fd: c_int, data: *const c_void, length: usize) -> isize;
    fn poll(fds: *mut PollFd, count: c_ulong, timeout: c_int) -> c_int;
    fn waitid(kind: c_int, id: u32, info: *mut [u64; 16], options: c_int) -> c_int;
    fn wait4(pid: c_int, status: *mut c_int, options: c_int, usage: *mut [c_long; 18]) -> c_int;
    fn statvfs(path: *const c_char, stats: *mut [u64; 16]) -> c_int;
    fn setsockopt(fd: c_int, level: c_int, name: c_int, value: *const c_void, length: u32)
    -> c_int;
    fn openpty(
        leader: *mut c_int,
        follower: *mut c_int,
        name: *mut c_char,
        settings: *const c_void,
        size: *const [u16; 4],
    ) -> c_int;
    fn shmctl(id: c_int, command: c_int, data: *mut c_void) -> c_int;
    fn msgctl(id: c_int, command: c_int, data: *mut c_void) -> c_int;
    fn semctl(id: c_int, number: c_int, command: c_int, ...) -> c_int;
}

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
    // SAFETY: a limit is a pair of 64-bit numbers.
    checked(unsafe { setrlimit(resource, &[most, most]) })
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
    [0, 1]
        .into_iter()
        .try_for_each(|stream| checked(dup2(socket.as_raw_fd(), stream)))
}

/// Closes `/proc/1` to steps, and keeps their core dumps out of the host's crash handler.
pub fn harden() -> io::Result<()> {
    const RLIMIT_CORE: c_int = 4;
    const SIGPIPE: c_int = 13;
    // The first process gets only the signals that it handles. And what tfrepro's caller ignored,
    // as a shell ignores SIGINT for a background job, steps must not.
    for signal in (1..32).filter(|signal| *signal != SIGPIPE) {
        // SAFETY: 0 is the default action.
        unsafe { set_handler(signal, 0) };
    }
    reset_umask();
    prctl(PR_SET_DUMPABLE, 0)?;
    limit(RLIMIT_CORE, 0)
}

/// Keeps the agent's threads in one heap and on small stacks, so that each step's fork has few page
/// tables to copy. Call it before there is a second thread.
pub fn stay_small() {
    // SAFETY: no other thread reads the environment.
    unsafe { std::env::set_var("RUST_MIN_STACK", "131072") };
    #[cfg(target_env = "gnu")]
    {
        const M_ARENA_MAX: c_int = -8;
        unsafe extern "C" {
            safe fn mallopt(setting: c_int, value: c_int) -> c_int;
        }
        mallopt(M_ARENA_MAX, 1);
    }
}

pub fn become_nobody() -> io::Result<()> {
    // SAFETY: an empty list is not read.
    checked(unsafe { setgroups(0, ptr::null()) })?;
    checked(setgid(STEP_USER))?;
    checked(setuid(STEP_USER))
}

/// Does `work` with a step's rights to files. `None` if the kernel will not lend them to a thread.
pub fn with_step_files<T>(work: impl FnOnce() -> T) -> Option<T> {
    let (group, user) = (setfsgid(STEP_USER), setfsuid(STEP_USER));
    // These calls never fail. Each returns the id from before it.
    let result = (setfsgid(STEP_USER) == STEP_USER && setfsuid(STEP_USER) == STEP_USER).then(work);
    setfsuid(user);
    setfsgid(group);
    // A change of ids can open `/proc/1` again.
    prctl(PR_SET_DUMPABLE, 0).ok();
    result
}

/// Turns a forked child into a step. It allocates nothing, as is required between fork and exec.
pub fn become_step(terminal: bool) -> io::Result<()> {
    const TIOCSCTTY: c_ulong = 0x540e;
    new_session()?;
    if terminal {
        // SAFETY: the request takes a number.
        checked(unsafe { ioctl(0, TIOCSCTTY, 0) })?;
    }
    // In a sandbox the agent is that user already, and exec takes its capability away.
    if getuid() != STEP_USER {
        // When memory runs out, the kernel is to kill a step and never the agent.
        prctl(PR_SET_DUMPABLE, 1)?;
        write_file(c"/proc/self/oom_score_adj", b"1000");
        become_nobody()?;
    }
    prctl(PR_SET_NO_NEW_PRIVS, 1)
}

fn write_file(path: &CStr, data: &[u8]) {
    const O_WRONLY: c_int = 1;
    // SAFETY: the path ends in NUL, and the length is that of the data.
    unsafe {
        let fd = open(path.as_ptr(), O_WRONLY);
        write(fd, data.as_ptr().cast(), data.len());
        close(fd);
    }
}

pub fn install_filter(program: &[Instruction]) -> io::Result<()> {
    const PR_SET_SECCOMP: c_int = 22;
    const MODE_FILTER: c_ulong = 2;
    prctl(PR_SET_NO_NEW_PRIVS, 1)?;
    let filter = Filter(program.len() as u16, program.as_ptr());
    // SAFETY: the filter points at as many instructions as it says.
    checked(unsafe { raw_prctl(PR_SET_SECCOMP, MODE_FILTER, &filter) })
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
    const WEXITED_WNOWAIT_WALL: c_int = 0x4 | 0x0100_0000 | 0x4000_0000;
    // SAFETY: the buffer has the size of a siginfo_t.
    unsafe { waitid(0, 0, &mut [0; 16], WEXITED_WNOWAIT_WALL) == 0 }
}

/// Collects one ended child. An error means that there is no child at all.
pub fn reap() -> io::Result<Option<Reaped>> {
    const WNOHANG_WALL: c_int = 0x1 | 0x4000_0000;
    let (mut status, mut usage) = (0, [0; 18]);
    // SAFETY: the buffer has the size of a struct rusage.
    let pid = unsafe { wait4(EVERYONE, &mut status, WNOHANG_WALL, &mut usage) };
    checked(pid)?;
    let [user, user_micros, system, system_micros, resident_kib, ..] = usage;
    Ok((pid > 0).then_some(Reaped {
        pid: pid as u32,
        code: if status & 0x7f == 0 {
            (status >> 8) & 0xff
        } else {
            128 + (status & 0x7f)
        },
        cpu_millis: ((user + system) * 1000 + (user_micros + system_micros) / 1000) as u64,
        peak_memory: resident_kib as u64 * 1024,
    }))
}

/// Which of `fds` can be read within `millis`. A negative one is passed over.
pub fn readable<const N: usize>(fds: [RawFd; N], millis: i32) -> [bool; N] {
    const POLLIN: i16 = 1;
    let mut polled = fds.map(|fd| PollFd(fd, POLLIN, 0));
    // SAFETY: the array has N entries.
    unsafe { poll(polled.as_mut_ptr(), N as c_ulong, millis) };
    polled.map(|PollFd(_, _, events)| events != 0)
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
    let (path, mut stats) = (CString::new(path).unwrap_or_default(), [0; 16]);
    // SAFETY: the buffer is larger than a struct statvfs.
    if unsafe { statvfs(path.as_ptr(), &mut stats) } != 0 {
        return Space::default();
    }
    let [
        _,
        block_size,
        blocks,
        free_blocks,
        _,
        inodes,
        free_inodes,
        ..,
    ] = stats;
    Space {
        bytes: (blocks - free_blocks) * block_size,
        files: inodes - free_inodes,
        full: free_blocks == 0 || (inodes > 0 && free_inodes == 0),
    }
}

pub fn is_mounted(folder: &str) -> bool {
    let device = |path: &str| std::fs::metadata(path).map(|metadata| metadata.dev()).ok();
    device(folder) != device(&format!("{folder}/.."))
}

/// Wakes a thread that is blocked reading from, or accepting on, `socket`.
pub fn interrupt(socket: &impl AsRawFd) {
    const SHUT_RD: c_int = 0;
    shutdown(socket.as_raw_fd(), SHUT_RD);
}

/// Makes closing `socket` send a reset.
pub fn reset_on_close(socket: &impl AsRawFd) {
    const SOL_SOCKET: c_int = 1;
    const SO_LINGER: c_int = 13;
    let linger: [c_int; 2] = [1, 0];
    // SAFETY: the value is a struct linger, of the length given.
    unsafe {
        setsockopt(
            socket.as_raw_fd(),
            SOL_SOCKET,
            SO_LINGER,
            linger.as_ptr().cast(),
            8,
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
            &[rows, columns, 0, 0],
        ))?;
        (File::from_raw_fd(leader), File::from_raw_fd(follower))
    };
    // Unlike the originals, clones are closed on exec.
    Ok((leader.try_clone()?, follower.try_clone()?))
}

/// Removes the System V object `id` of the kind that `/proc/sysvipc` calls `kind`.
pub fn remove_ipc(kind: &str, id: i32) -> io::Result<()> {
    const IPC_RMID: c_int = 0;
    // SAFETY: IPC_RMID reads no buffer.
    checked(unsafe {
        match kind {
            "shm" => shmctl(id, IPC_RMID, ptr::null_mut()),
            "msg" => msgctl(id, IPC_RMID, ptr::null_mut()),
            _ => semctl(id, 0, IPC_RMID),
        }
    })
}
