//! Seccomp filters, which refuse the system calls that no step may make.
//!
//! This module only builds the BPF programs. `tests/agent` runs them in an interpreter.

use std::mem::offset_of;

use crate::abi::{self, SeccompData, SockFilter};

/// These fail with EPERM. The first three use keyrings, which outlive a cell and are shared with
/// the user's own processes.
const FORBIDDEN: [u32; 8] = [
    abi::SYS_ADD_KEY,
    abi::SYS_REQUEST_KEY,
    abi::SYS_KEYCTL,
    abi::SYS_BPF,
    abi::SYS_PERF_EVENT_OPEN,
    abi::SYS_USERFAULTFD,
    abi::SYS_SYSLOG,
    abi::SYS_SETNS,
];
/// A filter cannot see the arguments of these. After ENOSYS, programs use an older call.
const OPAQUE: [u32; 2] = [abi::SYS_CLONE3, abi::SYS_IO_URING_SETUP];
/// These hold memory that only a cgroup can count.
const UNCOUNTED: [u32; 3] = [
    abi::SYS_MEMFD_CREATE,
    abi::SYS_MEMFD_SECRET,
    abi::SYS_VMSPLICE,
];
/// Other families, such as a virtual machine's sockets, may ignore network namespaces.
const SOCKET_FAMILIES: [u32; 4] = [abi::AF_UNIX, abi::AF_INET, abi::AF_INET6, abi::AF_NETLINK];
const AGENT_PID: u32 = 1;

const ALLOW: SockFilter = statement(abi::BPF_RETURN, abi::SECCOMP_RET_ALLOW);
const LOAD_CALL: SockFilter = load(offset_of!(SeccompData, nr));
const LOAD_ARCHITECTURE: SockFilter = load(offset_of!(SeccompData, arch));

/// What else isolates a step from the machine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Isolation {
    /// A container runtime, which has its own filter and cgroups, and may use an emulator.
    Container,
    /// Only the embedded engine's namespaces.
    Sandbox,
}

const fn statement(code: u16, k: u32) -> SockFilter {
    jump(code, k, 0, 0)
}

const fn jump(code: u16, k: u32, jt: u8, jf: u8) -> SockFilter {
    SockFilter { code, jt, jf, k }
}

const fn load(offset: usize) -> SockFilter {
    statement(abi::BPF_LOAD_WORD, offset as u32)
}

/// Loads the low 32 bits of an argument. Both processors are little-endian.
const fn load_argument(index: usize) -> SockFilter {
    load(offset_of!(SeccompData, args) + 8 * index)
}

const fn load_argument_high(index: usize) -> SockFilter {
    load(offset_of!(SeccompData, args) + 8 * index + 4)
}

const fn fail(errno: u32) -> SockFilter {
    statement(abi::BPF_RETURN, abi::SECCOMP_RET_ERRNO | errno)
}

/// Runs `body` if the loaded word passes `test` against `value`, and otherwise skips it.
fn when(test: u16, value: u32, body: &[SockFilter]) -> Vec<SockFilter> {
    [&[jump(test, value, 0, body.len() as u8)], body].concat()
}

fn when_equal(value: u32, body: &[SockFilter]) -> Vec<SockFilter> {
    when(abi::BPF_JUMP_IF_EQUAL, value, body)
}

/// The filter for the agent and for everything that it starts.
pub fn for_steps(isolation: Isolation) -> Vec<SockFilter> {
    let mut program = vec![LOAD_ARCHITECTURE];
    program.extend(when_equal(abi::AUDIT_ARCH_32_BIT, &[fail(abi::ENOSYS)]));
    // Under an emulator the kernel sees another processor's calls, whose numbers differ.
    program.push(jump(abi::BPF_JUMP_IF_EQUAL, abi::AUDIT_ARCH, 1, 0));
    program.push(match isolation {
        Isolation::Container => ALLOW,
        Isolation::Sandbox => fail(abi::ENOSYS),
    });

    program.push(LOAD_CALL);
    program.extend(when(
        abi::BPF_JUMP_IF_AT_LEAST,
        abi::X32_SYSCALL_BIT,
        &[fail(abi::ENOSYS)],
    ));
    // Each body ends by returning, so the call's number is still loaded for the next test.
    let mut on_call = |call: u32, body: &[SockFilter]| program.extend(when_equal(call, body));
    for call in FORBIDDEN {
        on_call(call, &[fail(abi::EPERM)]);
    }
    for call in OPAQUE {
        on_call(call, &[fail(abi::ENOSYS)]);
    }
    if isolation == Isolation::Sandbox {
        for call in UNCOUNTED {
            on_call(call, &[fail(abi::ENOSYS)]);
        }
    }
    on_call(abi::SYS_CLONE, &refuse_user_namespace());
    on_call(abi::SYS_UNSHARE, &refuse_user_namespace());
    on_call(abi::SYS_SOCKET, &refuse_other_socket_families());
    on_call(abi::SYS_KILL, &refuse_signal_to_agent());
    on_call(abi::SYS_PRLIMIT64, &refuse_limit_on_other_process());
    program.push(ALLOW);
    program
}

fn refuse_user_namespace() -> Vec<SockFilter> {
    let mut body = vec![load_argument(0)];
    body.extend(when(
        abi::BPF_JUMP_IF_ANY_BIT,
        abi::CLONE_NEWUSER as u32,
        &[fail(abi::EPERM)],
    ));
    body.push(ALLOW);
    body
}

fn refuse_other_socket_families() -> Vec<SockFilter> {
    let mut body = vec![load_argument(0)];
    for family in SOCKET_FAMILIES {
        body.extend(when_equal(family, &[ALLOW]));
    }
    body.push(fail(abi::EAFNOSUPPORT));
    body
}

/// In a sandbox the agent has the same user as the steps. The kernel would drop their signals to
/// it but report success, whereas in a container they get EPERM.
fn refuse_signal_to_agent() -> Vec<SockFilter> {
    let mut body = vec![load_argument(0)];
    body.extend(when_equal(AGENT_PID, &[fail(abi::EPERM)]));
    body.push(ALLOW);
    body
}

/// A step could otherwise lower the agent's limits. It may set its own (pid 0), and may read any
/// process's (a null pointer for the new limit).
fn refuse_limit_on_other_process() -> Vec<SockFilter> {
    let mut body = vec![load_argument(0)];
    body.extend(when_equal(0, &[ALLOW]));
    let mut high_half_is_null = vec![load_argument_high(2)];
    high_half_is_null.extend(when_equal(0, &[ALLOW]));
    body.push(load_argument(2));
    body.extend(when_equal(0, &high_half_is_null));
    body.push(fail(abi::EPERM));
    body
}

/// Makes `unlink` and `unlinkat` return success without deleting anything. It is a constant,
/// because it is installed between fork and exec, where nothing may allocate.
pub const IGNORE_DELETIONS: [SockFilter; 6] = [
    LOAD_CALL,
    jump(abi::BPF_JUMP_IF_EQUAL, abi::SYS_UNLINK, 0, 1),
    fail(0),
    jump(abi::BPF_JUMP_IF_EQUAL, abi::SYS_UNLINKAT, 0, 1),
    fail(0),
    ALLOW,
];
