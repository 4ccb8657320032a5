//! Each constant and struct in `agent/abi.rs` agrees with `libc`, or with the kernel's headers where
//! `libc` lacks it. One that is not checked is unused in this program, which fails clippy.

use std::mem::offset_of;

use linux_raw_sys::general;

use crate::abi;

/// Asserts that each constant of the agent equals the expression after it, whatever their types.
macro_rules! assert_constants {
    ($($name:ident = $reference:expr),* $(,)?) => {
        $(assert_eq!(abi::$name as i128, $reference as i128, stringify!($name));)*
    };
}

/// The same, for constants that `libc` has under the same name.
macro_rules! assert_same_in_libc {
    ($($name:ident)*) => { assert_constants!($($name = libc::$name),*) };
}

/// Asserts that two structs have the same size and alignment, and these fields at the same offsets.
macro_rules! assert_layout {
    ($ours:ty, $reference:ty: $($field:ident)*) => {
        assert_eq!(size_of::<$ours>(), size_of::<$reference>(), stringify!($ours));
        assert_eq!(align_of::<$ours>(), align_of::<$reference>(), stringify!($ours));
        $(assert_eq!(offset_of!($ours, $field), offset_of!($reference, $field), stringify!($field));)*
    };
}

/// How `linux/audit.h` identifies a little-endian processor, from its ELF machine number.
pub fn audit_arch(machine: u16, bits: u8) -> u32 {
    let is_64_bit = if bits == 64 { 0x8000_0000 } else { 0 };
    u32::from(machine) | 0x4000_0000 | is_64_bit
}

#[test]
fn system_call_numbers_are_those_of_libc() {
    assert_constants!(
        SYS_ADD_KEY = libc::SYS_add_key,
        SYS_BPF = libc::SYS_bpf,
        SYS_CLONE = libc::SYS_clone,
        SYS_CLONE3 = libc::SYS_clone3,
        SYS_IO_URING_SETUP = libc::SYS_io_uring_setup,
        SYS_KEYCTL = libc::SYS_keyctl,
        SYS_KILL = libc::SYS_kill,
        SYS_MEMFD_CREATE = libc::SYS_memfd_create,
        SYS_MEMFD_SECRET = libc::SYS_memfd_secret,
        SYS_MOUNT_SETATTR = libc::SYS_mount_setattr,
        SYS_PERF_EVENT_OPEN = libc::SYS_perf_event_open,
        SYS_PRLIMIT64 = libc::SYS_prlimit64,
        SYS_REQUEST_KEY = libc::SYS_request_key,
        SYS_SETNS = libc::SYS_setns,
        SYS_SOCKET = libc::SYS_socket,
        SYS_SYSLOG = libc::SYS_syslog,
        SYS_UNLINKAT = libc::SYS_unlinkat,
        SYS_UNSHARE = libc::SYS_unshare,
        SYS_USERFAULTFD = libc::SYS_userfaultfd,
        SYS_VMSPLICE = libc::SYS_vmsplice,
    );
    #[cfg(target_arch = "x86_64")]
    assert_constants!(
        SYS_UNLINK = libc::SYS_unlink,
        AUDIT_ARCH = audit_arch(libc::EM_X86_64, 64),
        AUDIT_ARCH_32_BIT = audit_arch(libc::EM_386, 32),
        X32_SYSCALL_BIT = general::__X32_SYSCALL_BIT,
    );
    #[cfg(target_arch = "aarch64")]
    assert_constants!(
        SYS_UNLINK = libc::SYS_unlinkat,
        AUDIT_ARCH = audit_arch(libc::EM_AARCH64, 64),
        AUDIT_ARCH_32_BIT = audit_arch(libc::EM_ARM, 32),
    );
}

#[test]
fn constants_are_those_of_libc() {
    assert_same_in_libc!(
        SECCOMP_MODE_FILTER SECCOMP_RET_ALLOW SECCOMP_RET_ERRNO EPERM ENOSYS EAFNOSUPPORT
        AF_UNIX AF_INET AF_INET6 AF_NETLINK SHUT_RD SOL_SOCKET SO_LINGER SIOCGIFFLAGS
        SIOCSIFFLAGS IFF_UP SIGKILL SIGPIPE SIG_DFL P_ALL WNOHANG WEXITED WNOWAIT CLONE_NEWUSER
        RLIMIT_CORE RLIMIT_NPROC RLIMIT_NOFILE PR_SET_DUMPABLE PR_SET_KEEPCAPS PR_SET_SECCOMP
        PR_CAPBSET_DROP PR_SET_NO_NEW_PRIVS MS_RDONLY MS_NOSUID MS_NODEV MS_NOEXEC MS_BIND
        MOUNT_ATTR_RDONLY AT_FDCWD AT_RECURSIVE O_WRONLY POLLIN TIOCSCTTY IPC_RMID M_ARENA_MAX
    );
    assert_constants!(
        WALL = libc::__WALL,
        BPF_LOAD_WORD = libc::BPF_LD | libc::BPF_W | libc::BPF_ABS,
        BPF_JUMP_IF_EQUAL = libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K,
        BPF_JUMP_IF_AT_LEAST = libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K,
        BPF_JUMP_IF_ANY_BIT = libc::BPF_JMP | libc::BPF_JSET | libc::BPF_K,
        BPF_RETURN = libc::BPF_RET | libc::BPF_K,
        CAP_SYS_PTRACE = general::CAP_SYS_PTRACE,
        LINUX_CAPABILITY_VERSION_3 = general::_LINUX_CAPABILITY_VERSION_3,
    );
}

#[test]
fn structs_have_the_layout_of_libc() {
    assert_layout!(abi::SockFilter, libc::sock_filter: code jt jf k);
    assert_layout!(abi::SockFprog, libc::sock_fprog: len filter);
    assert_layout!(abi::SeccompData, libc::seccomp_data: nr arch instruction_pointer args);
    assert_layout!(abi::PollFd, libc::pollfd: fd events revents);
    assert_layout!(abi::Rlimit, libc::rlimit: rlim_cur rlim_max);
    assert_layout!(abi::Timeval, libc::timeval: tv_sec tv_usec);
    assert_layout!(abi::Siginfo, libc::siginfo_t:);
    assert_layout!(abi::Statvfs, libc::statvfs: f_frsize f_blocks f_bfree f_files f_ffree);
    assert_layout!(abi::Linger, libc::linger: l_onoff l_linger);
    assert_layout!(abi::Winsize, libc::winsize: ws_row ws_col ws_xpixel ws_ypixel);
    assert_layout!(abi::MountAttr, libc::mount_attr: attr_set attr_clr propagation userns_fd);
    assert_layout!(abi::CapHeader, general::__user_cap_header_struct: version pid);
    assert_layout!(abi::CapData, general::__user_cap_data_struct: effective permitted inheritable);
    assert_layout!(abi::Ifreq, libc::ifreq: ifr_name);
    assert_eq!(
        offset_of!(abi::Ifreq, ifr_flags),
        offset_of!(libc::ifreq, ifr_ifru)
    );

    // This one is large enough for any C library's.
    assert!(size_of::<abi::Rusage>() >= size_of::<libc::rusage>());
    assert_eq!(
        [
            offset_of!(abi::Rusage, ru_utime),
            offset_of!(abi::Rusage, ru_stime),
            offset_of!(abi::Rusage, ru_maxrss)
        ],
        [
            offset_of!(libc::rusage, ru_utime),
            offset_of!(libc::rusage, ru_stime),
            offset_of!(libc::rusage, ru_maxrss)
        ],
    );
}
