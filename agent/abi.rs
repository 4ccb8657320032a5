//! Linux's constants and C structs, for x86-64 and arm64.
//!
//! The agent cannot depend on the `libc` crate, so they are written out here under the same names.
//! `tests/agent` checks each value, size and field offset against that crate.

use std::ffi::{c_int, c_long, c_ulong};

/// Chooses the value for the processor that the agent is compiled for.
const fn native(x86_64: u32, aarch64: u32) -> u32 {
    if cfg!(target_arch = "aarch64") {
        aarch64
    } else {
        x86_64
    }
}

pub const SYS_ADD_KEY: u32 = native(248, 217);
pub const SYS_BPF: u32 = native(321, 280);
pub const SYS_CLONE: u32 = native(56, 220);
pub const SYS_CLONE3: u32 = 435;
pub const SYS_IO_URING_SETUP: u32 = 425;
pub const SYS_KEYCTL: u32 = native(250, 219);
pub const SYS_KILL: u32 = native(62, 129);
pub const SYS_MEMFD_CREATE: u32 = native(319, 279);
pub const SYS_MEMFD_SECRET: u32 = 447;
pub const SYS_MOUNT_SETATTR: u32 = 442;
pub const SYS_PERF_EVENT_OPEN: u32 = native(298, 241);
pub const SYS_PRLIMIT64: u32 = native(302, 261);
pub const SYS_REQUEST_KEY: u32 = native(249, 218);
pub const SYS_SETNS: u32 = native(308, 268);
pub const SYS_SOCKET: u32 = native(41, 198);
pub const SYS_SYSLOG: u32 = native(103, 116);
pub const SYS_UNLINKAT: u32 = native(263, 35);
/// arm64 has only `unlinkat`.
pub const SYS_UNLINK: u32 = native(87, SYS_UNLINKAT);
pub const SYS_UNSHARE: u32 = native(272, 97);
pub const SYS_USERFAULTFD: u32 = native(323, 282);
pub const SYS_VMSPLICE: u32 = native(278, 75);

/// How seccomp identifies this processor's 64-bit system calls.
pub const AUDIT_ARCH: u32 = native(0xc000_003e, 0xc000_00b7);
/// The same for its 32-bit system calls, which any program can make.
pub const AUDIT_ARCH_32_BIT: u32 = native(0x4000_0003, 0x4000_0028);
/// Set in the number of a system call of the x32 ABI.
pub const X32_SYSCALL_BIT: u32 = 0x4000_0000;

pub const BPF_LOAD_WORD: u16 = 0x20;
pub const BPF_JUMP_IF_EQUAL: u16 = 0x15;
pub const BPF_JUMP_IF_AT_LEAST: u16 = 0x35;
pub const BPF_JUMP_IF_ANY_BIT: u16 = 0x45;
pub const BPF_RETURN: u16 = 0x06;
pub const SECCOMP_MODE_FILTER: c_ulong = 2;
pub const SECCOMP_RET_ALLOW: u32 = 0x7fff_0000;
pub const SECCOMP_RET_ERRNO: u32 = 0x0005_0000;

pub const EPERM: u32 = 1;
pub const ENOSYS: u32 = 38;
pub const EAFNOSUPPORT: u32 = 97;

pub const AF_UNIX: u32 = 1;
pub const AF_INET: u32 = 2;
pub const AF_INET6: u32 = 10;
pub const AF_NETLINK: u32 = 16;
pub const SHUT_RD: c_int = 0;
pub const SOL_SOCKET: c_int = 1;
pub const SO_LINGER: c_int = 13;
pub const SIOCGIFFLAGS: c_ulong = 0x8913;
pub const SIOCSIFFLAGS: c_ulong = 0x8914;
pub const IFF_UP: u16 = 1;

pub const SIGKILL: c_int = 9;
pub const SIGPIPE: c_int = 13;
pub const SIG_DFL: usize = 0;
pub const P_ALL: c_int = 0;
pub const WNOHANG: c_int = 0x1;
pub const WEXITED: c_int = 0x4;
pub const WNOWAIT: c_int = 0x0100_0000;
pub const WALL: c_int = 0x4000_0000;

pub const CLONE_NEWUSER: c_int = 0x1000_0000;
pub const RLIMIT_CORE: c_int = 4;
pub const RLIMIT_NPROC: c_int = 6;
pub const RLIMIT_NOFILE: c_int = 7;
pub const PR_SET_DUMPABLE: c_int = 4;
pub const PR_SET_KEEPCAPS: c_int = 8;
pub const PR_SET_SECCOMP: c_int = 22;
pub const PR_CAPBSET_DROP: c_int = 24;
pub const PR_SET_NO_NEW_PRIVS: c_int = 38;
pub const CAP_SYS_PTRACE: u32 = 19;
pub const LINUX_CAPABILITY_VERSION_3: u32 = 0x2008_0522;

pub const MS_RDONLY: c_ulong = 1;
pub const MS_NOSUID: c_ulong = 2;
pub const MS_NODEV: c_ulong = 4;
pub const MS_NOEXEC: c_ulong = 8;
pub const MS_BIND: c_ulong = 0x1000;
pub const MOUNT_ATTR_RDONLY: u64 = 1;
pub const AT_FDCWD: c_long = -100;
pub const AT_RECURSIVE: c_long = 0x8000;

pub const O_WRONLY: c_int = 1;
pub const POLLIN: i16 = 1;
pub const TIOCSCTTY: c_ulong = 0x540e;
pub const IPC_RMID: c_int = 0;
#[cfg(target_env = "gnu")]
pub const M_ARENA_MAX: c_int = -8;

/// `struct sock_filter`: one BPF instruction. A jump skips `jt` instructions if its test holds,
/// and otherwise `jf`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SockFilter {
    pub code: u16,
    pub jt: u8,
    pub jf: u8,
    pub k: u32,
}

/// `struct sock_fprog`: a BPF program.
#[repr(C)]
pub struct SockFprog {
    pub len: u16,
    pub filter: *const SockFilter,
}

/// `struct seccomp_data`: the system call that a filter examines.
#[repr(C)]
pub struct SeccompData {
    pub nr: c_int,
    pub arch: u32,
    pub instruction_pointer: u64,
    pub args: [u64; 6],
}

/// `struct pollfd`.
#[repr(C)]
pub struct PollFd {
    pub fd: c_int,
    pub events: i16,
    pub revents: i16,
}

/// `struct rlimit`.
#[repr(C)]
pub struct Rlimit {
    pub rlim_cur: u64,
    pub rlim_max: u64,
}

/// `struct timeval`.
#[repr(C)]
#[derive(Default)]
pub struct Timeval {
    pub tv_sec: c_long,
    pub tv_usec: c_long,
}

/// `struct rusage`. musl's is 16 words longer than the kernel's, so this has space for those.
#[repr(C)]
#[derive(Default)]
pub struct Rusage {
    pub ru_utime: Timeval,
    pub ru_stime: Timeval,
    /// In KiB.
    pub ru_maxrss: c_long,
    _unused: [c_long; 13 + 16],
}

/// `siginfo_t`, of which the agent reads nothing.
#[repr(C)]
#[derive(Default)]
pub struct Siginfo {
    _unused: [u64; 16],
}

/// `struct statvfs`.
#[repr(C)]
#[derive(Default)]
pub struct Statvfs {
    _f_bsize: c_ulong,
    pub f_frsize: c_ulong,
    pub f_blocks: u64,
    pub f_bfree: u64,
    _f_bavail: u64,
    pub f_files: u64,
    pub f_ffree: u64,
    _unused: [u64; 7],
}

/// `struct linger`.
#[repr(C)]
pub struct Linger {
    pub l_onoff: c_int,
    pub l_linger: c_int,
}

/// `struct winsize`.
#[repr(C)]
#[derive(Default)]
pub struct Winsize {
    pub ws_row: u16,
    pub ws_col: u16,
    pub ws_xpixel: u16,
    pub ws_ypixel: u16,
}

/// `struct ifreq`, with the flags member of its union.
#[repr(C, align(8))]
#[derive(Default)]
pub struct Ifreq {
    pub ifr_name: [u8; 16],
    pub ifr_flags: u16,
    _rest_of_union: [u8; 22],
}

/// `struct mount_attr`.
#[repr(C)]
#[derive(Default)]
pub struct MountAttr {
    pub attr_set: u64,
    pub attr_clr: u64,
    pub propagation: u64,
    pub userns_fd: u64,
}

/// `struct __user_cap_header_struct`.
#[repr(C)]
pub struct CapHeader {
    pub version: u32,
    pub pid: c_int,
}

/// `struct __user_cap_data_struct`: 32 capabilities. Version 3 takes two of these.
#[repr(C)]
#[derive(Default)]
pub struct CapData {
    pub effective: u32,
    pub permitted: u32,
    pub inheritable: u32,
}
