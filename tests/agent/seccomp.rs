//! Runs the agent's seccomp filters in a small BPF interpreter. The expected values are `libc`'s.

use std::collections::BTreeMap;

use libc::{EAFNOSUPPORT, ENOSYS, EPERM, c_int, c_long};

use crate::abi::{AUDIT_ARCH, AUDIT_ARCH_32_BIT, SockFilter};
use crate::filter::{IGNORE_DELETIONS, Isolation, for_steps};

const BOTH: [Isolation; 2] = [Isolation::Container, Isolation::Sandbox];

/// What a filter decides about a system call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Allow,
    Errno(c_int),
}
use Verdict::{Allow, Errno};

/// It panics, where the kernel would refuse the program, on a jump past the end or a bad load.
fn interpret(
    program: &[SockFilter],
    architecture: u32,
    call: c_long,
    arguments: &[u64],
) -> Verdict {
    // A struct seccomp_data as 32-bit words: the call, the architecture, an address, six arguments.
    let mut data = vec![call as u32, architecture, 0, 0];
    for argument in arguments {
        data.extend([*argument as u32, (argument >> 32) as u32]);
    }
    data.resize(16, 0);
    let (mut next, mut loaded) = (0, 0);
    loop {
        let SockFilter { code, jt, jf, k } = program[next];
        next += 1;
        let code = u32::from(code);
        if code == libc::BPF_LD | libc::BPF_W | libc::BPF_ABS {
            assert_eq!(k % 4, 0);
            loaded = data[k as usize / 4];
        } else if code == libc::BPF_RET | libc::BPF_K {
            return match k & libc::SECCOMP_RET_ACTION_FULL {
                libc::SECCOMP_RET_ALLOW => Allow,
                libc::SECCOMP_RET_ERRNO => Errno((k & libc::SECCOMP_RET_DATA) as c_int),
                action => panic!("an unexpected action {action:#x}"),
            };
        } else {
            let holds = match code ^ libc::BPF_JMP {
                libc::BPF_JEQ => loaded == k,
                libc::BPF_JGE => loaded >= k,
                libc::BPF_JSET => loaded & k != 0,
                _ => panic!("an unexpected instruction {code:#x}"),
            };
            next += usize::from(if holds { jt } else { jf });
        }
    }
}

/// The calls that `program` does not allow when all their arguments are zero.
fn refused(program: &[SockFilter]) -> BTreeMap<c_long, Verdict> {
    (0..1024)
        .map(|call| (call, interpret(program, AUDIT_ARCH, call, &[])))
        .filter(|(_, verdict)| *verdict != Allow)
        .collect()
}

#[track_caller]
fn assert_verdict(call: c_long, arguments: &[u64], want: Verdict) {
    for isolation in BOTH {
        let verdict = interpret(&for_steps(isolation), AUDIT_ARCH, call, arguments);
        assert_eq!(verdict, want, "call {call} with {arguments:x?}");
    }
}

#[test]
fn exactly_the_listed_calls_are_refused() {
    let mut want = BTreeMap::from([
        (libc::SYS_add_key, Errno(EPERM)),
        (libc::SYS_request_key, Errno(EPERM)),
        (libc::SYS_keyctl, Errno(EPERM)),
        (libc::SYS_bpf, Errno(EPERM)),
        (libc::SYS_perf_event_open, Errno(EPERM)),
        (libc::SYS_userfaultfd, Errno(EPERM)),
        (libc::SYS_syslog, Errno(EPERM)),
        (libc::SYS_setns, Errno(EPERM)),
        (libc::SYS_clone3, Errno(ENOSYS)),
        (libc::SYS_io_uring_setup, Errno(ENOSYS)),
        (libc::SYS_socket, Errno(EAFNOSUPPORT)),
    ]);
    assert_eq!(refused(&for_steps(Isolation::Container)), want);
    for call in [
        libc::SYS_memfd_create,
        libc::SYS_memfd_secret,
        libc::SYS_vmsplice,
    ] {
        want.insert(call, Errno(ENOSYS));
    }
    assert_eq!(refused(&for_steps(Isolation::Sandbox)), want);
}

#[test]
fn no_user_namespace_can_be_made() {
    let (thread, user) = (libc::CLONE_VM | libc::CLONE_THREAD, libc::CLONE_NEWUSER);
    for call in [libc::SYS_clone, libc::SYS_unshare] {
        assert_verdict(call, &[thread as u64], Allow);
        assert_verdict(call, &[user as u64], Errno(EPERM));
        assert_verdict(call, &[(thread | user) as u64], Errno(EPERM));
    }
}

#[test]
fn only_four_socket_families_are_allowed() {
    let allowed = [
        libc::AF_UNIX,
        libc::AF_INET,
        libc::AF_INET6,
        libc::AF_NETLINK,
    ];
    for family in 0..64 {
        let want = if allowed.contains(&family) {
            Allow
        } else {
            Errno(EAFNOSUPPORT)
        };
        assert_verdict(libc::SYS_socket, &[family as u64], want);
    }
}

#[test]
fn the_agent_cannot_be_signalled_or_limited() {
    assert_verdict(libc::SYS_kill, &[1, 9], Errno(EPERM));
    // The kernel reads only the low half of a process id.
    assert_verdict(libc::SYS_kill, &[1 << 32 | 1, 9], Errno(EPERM));
    assert_verdict(libc::SYS_kill, &[2, 9], Allow);
    for new_limit in [0x1000, 1 << 32, 1 << 32 | 0x1000] {
        assert_verdict(libc::SYS_prlimit64, &[1, 7, new_limit], Errno(EPERM));
        assert_verdict(libc::SYS_prlimit64, &[0, 7, new_limit], Allow);
    }
    assert_verdict(libc::SYS_prlimit64, &[1, 7, 0, 0x1000], Allow);
}

#[test]
fn other_call_conventions_do_not_bypass_the_filter() {
    assert_verdict(0x4000_0000 | libc::SYS_getpid, &[], Errno(ENOSYS));
    for isolation in BOTH {
        assert_eq!(
            interpret(&for_steps(isolation), AUDIT_ARCH_32_BIT, 20, &[]),
            Errno(ENOSYS)
        );
    }
    // Only a container may be running under an emulator.
    let foreign = crate::declarations::audit_arch(libc::EM_RISCV, 64);
    let verdicts = BOTH.map(|isolation| interpret(&for_steps(isolation), foreign, 0, &[]));
    assert_eq!(verdicts, [Allow, Errno(ENOSYS)]);
}

#[test]
fn only_deletions_are_ignored() {
    let want = BTreeMap::from([
        (libc::SYS_unlinkat, Errno(0)),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_unlink, Errno(0)),
    ]);
    assert_eq!(refused(&IGNORE_DELETIONS), want);
}
