//! The system calls that the standard library lacks. All unsafe code but `pre_exec` is here.

use std::ffi::{CStr, CString, c_char, c_int, c_long, c_ulong, c_void};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::ptr;

use crate::protocol::STEP_USER;

/// As a process id: every process but the caller.
pub const EVERYONE: i32 = -1;
pub const SIGKILL: i32 = 9;

#[repr(C)]
struct PollFd(c_int, i16, i16);

/// One instruction of a seccomp filter.
#[repr(C)]
struct Instruction(u16, u8, u8, u32);

#[repr(C)]
struct Filter(u16, *const Instruction);

unsafe extern "C" {
    safe fn kill(pid: c_int, signal: c_int) -> c_int;
    safe fn setsid() -> c_int;
    safe fn setgid(gid: u32) -> c_int;
    safe fn setuid(uid: u32) -> c_int;
    safe fn umask(mask: u32) -> u32;
    safe fn shutdown(fd: c_int, how: c_int) -> c_int;
    safe fn close(fd: c_int) -> c_int;
    fn setgroups(count: usize, groups: *const u32) -> c_int;
    fn setrlimit(resource: c_int, limit: *const [u64; 2]) -> c_int;
    fn prctl(option: c_int, ...) -> c_int;
    fn ioctl(fd: c_int, request: c_ulong, ...) -> c_int;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn write(fd: c_int, data: *const c_void, length: usize) -> isize;
    fn poll(fds: *mut PollFd, count: c_ulong, timeout: c_int) -> c_int;
    fn waitid(kind: c_int, id: u32, info: *mut [u64; 16], options: c_int) -> c_int;
    fn wait4(pid: c_int, status: *mut c_int, options: c_int, usage: *mut [c_long; 18]) -> c_int;
    fn statvfs(path: *const c_char, stats: *mut [u64; 16]) -> c_int;
    fn setsockopt(fd: c_int, level: c_int, name: c_int, value: *const c_void, length: u32) -> c_int;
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

fn checked(result: c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Closes `/proc/1` to steps, and keeps their core dumps out of the host's crash handler.
pub fn harden() -> io::Result<()> {
    const PR_SET_DUMPABLE: c_int = 4;
    const RLIMIT_CORE: c_int = 4;
    umask(0o022);
    // SAFETY: the option takes a number, and the limit is a pair of 64-bit numbers.
    unsafe {
        checked(prctl(PR_SET_DUMPABLE, 0 as c_ulong))?;
        checked(setrlimit(RLIMIT_CORE, &[0, 0]))
    }
}

/// Turns a forked child into a step. It allocates nothing, as is required between fork and exec.
pub fn become_step(terminal: bool, keep_files: bool) -> io::Result<()> {
    const PR_SET_DUMPABLE: c_int = 4;
    const PR_SET_NO_NEW_PRIVS: c_int = 38;
    const TIOCSCTTY: c_ulong = 0x540e;
    checked(setsid())?;
    // SAFETY: each call takes numbers, or a pointer that is valid for the length given.
    unsafe {
        if terminal {
            checked(ioctl(0, TIOCSCTTY, 0))?;
        }
        // When memory runs out, the kernel is to kill a step and never the agent.
        checked(prctl(PR_SET_DUMPABLE, 1 as c_ulong))?;
        write_file(c"/proc/self/oom_score_adj", b"1000");
        checked(setgroups(0, ptr::null()))?;
        checked(setgid(STEP_USER))?;
        checked(setuid(STEP_USER))?;
        checked(prctl(PR_SET_NO_NEW_PRIVS, 1 as c_ulong, 0 as c_ulong, 0 as c_ulong, 0 as c_ulong))?;
    }
    if keep_files { ignore_deletions() } else { Ok(()) }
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

/// Makes `unlink` and `unlinkat` return success without running.
fn ignore_deletions() -> io::Result<()> {
    const PR_SET_SECCOMP: c_int = 22;
    const MODE_FILTER: c_ulong = 2;
    const CALLS: [u32; 2] = if cfg!(target_arch = "aarch64") { [35, 35] } else { [87, 263] };
    let (load_number, jump_if_equal, finish) = (0x20, 0x15, 0x06);
    let (allow, errno_zero) = (0x7fff_0000, 0x0005_0000);
    let program = [
        Instruction(load_number, 0, 0, 0),
        Instruction(jump_if_equal, 2, 0, CALLS[0]),
        Instruction(jump_if_equal, 1, 0, CALLS[1]),
        Instruction(finish, 0, 0, allow),
        Instruction(finish, 0, 0, errno_zero),
    ];
    // SAFETY: the filter points at as many instructions as it says.
    checked(unsafe { prctl(PR_SET_SECCOMP, MODE_FILTER, &Filter(program.len() as u16, program.as_ptr())) })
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
        code: if status & 0x7f == 0 { (status >> 8) & 0xff } else { 128 + (status & 0x7f) },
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

/// Whether the filesystem at `path` has no block or no inode left.
pub fn is_full(path: &str) -> bool {
    let (path, mut stats) = (CString::new(path).unwrap_or_default(), [0; 16]);
    // SAFETY: the buffer is larger than a struct statvfs.
    let known = unsafe { statvfs(path.as_ptr(), &mut stats) == 0 };
    let [_, _, _, _, free_blocks, inodes, free_inodes, ..] = stats;
    known && (free_blocks == 0 || (inodes > 0 && free_inodes == 0))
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
    unsafe { setsockopt(socket.as_raw_fd(), SOL_SOCKET, SO_LINGER, linger.as_ptr().cast(), 8) };
}

/// A terminal's two ends: the agent's, and the step's.
pub fn terminal(rows: u16, columns: u16) -> io::Result<(File, File)> {
    let (mut leader, mut follower) = (0, 0);
    // SAFETY: openpty fills in two descriptors, which the files then own.
    let (leader, follower) = unsafe {
        checked(openpty(&mut leader, &mut follower, ptr::null_mut(), ptr::null(), &[rows, columns, 0, 0]))?;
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
