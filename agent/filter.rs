//! Seccomp filters: the system calls that no step gets to make.

use std::io;

use crate::sys::{self, Instruction};

const LOAD: u16 = 0x20;
const IF_EQUAL: u16 = 0x15;
const IF_AT_LEAST: u16 = 0x35;
const IF_ANY_BIT: u16 = 0x45;
const RETURN: u16 = 0x06;
const ALLOW: Instruction = Instruction(RETURN, 0, 0, 0x7fff_0000);
const LOAD_CALL: Instruction = Instruction(LOAD, 0, 0, 0);
const LOAD_ARCHITECTURE: Instruction = Instruction(LOAD, 0, 0, 4);

const EPERM: u32 = 1;
const ENOSYS: u32 = 38;
const EAFNOSUPPORT: u32 = 97;

const ARCHITECTURE: u32 = native(0xc000_003e, 0xc000_00b7);
/// The 32-bit calls of the same processor, which any program can make.
const COMPATIBLE: u32 = native(0x4000_0003, 0x4000_0028);
const X32_CALLS: u32 = 0x4000_0000;
const CLONE: u32 = native(56, 220);
const UNSHARE: u32 = native(272, 97);
const SOCKET: u32 = native(41, 198);
const KILL: u32 = native(62, 129);
const PRLIMIT: u32 = native(302, 261);
/// `add_key`, `request_key` and `keyctl`, whose keyrings outlive a cell and lead to the person's
/// own; then `bpf`, `perf_event_open`, `userfaultfd`, `syslog` and `setns`.
const FORBIDDEN: [u32; 8] = [
    native(248, 217),
    native(249, 218),
    native(250, 219),
    native(321, 280),
    native(298, 241),
    native(323, 282),
    native(103, 116),
    native(308, 268),
];
/// `clone3` and `io_uring_setup` hide their arguments from a filter. Programs fall back.
const OPAQUE: [u32; 2] = [435, 425];
/// `memfd_create`, `memfd_secret` and `vmsplice` hold memory that only a cgroup can count.
const UNCOUNTED: [u32; 3] = [native(319, 279), 447, native(278, 75)];

const fn native(x86_64: u32, aarch64: u32) -> u32 {
    if cfg!(target_arch = "aarch64") {
        aarch64
    } else {
        x86_64
    }
}

const fn fail(errno: u32) -> Instruction {
    Instruction(RETURN, 0, 0, 0x0005_0000 | errno)
}

/// Loads the low (0) or high (1) half of an argument.
const fn argument(index: u32, half: u32) -> Instruction {
    Instruction(LOAD, 0, 0, 16 + 8 * index + 4 * half)
}

/// What else stands between a step and the machine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Backing {
    /// A container runtime, with its own filter and cgroups, and perhaps an emulator.
    Runtime,
    Nothing,
}

/// Binds this process and all that it starts.
pub fn restrict(backing: Backing) -> io::Result<()> {
    let alone = backing == Backing::Nothing;
    let foreign = if alone { fail(ENOSYS) } else { ALLOW };
    let mut program = vec![
        LOAD_ARCHITECTURE,
        Instruction(IF_EQUAL, 0, 1, COMPATIBLE),
        fail(ENOSYS),
    ];
    program.extend([Instruction(IF_EQUAL, 1, 0, ARCHITECTURE), foreign]);
    program.extend([
        LOAD_CALL,
        Instruction(IF_AT_LEAST, 0, 1, X32_CALLS),
        fail(ENOSYS),
    ]);
    let mut on = |call: u32, body: &[Instruction]| {
        program.push(Instruction(IF_EQUAL, 0, body.len() as u8, call));
        program.extend(body);
    };
    for call in FORBIDDEN {
        on(call, &[fail(EPERM)]);
    }
    for call in OPAQUE
        .into_iter()
        .chain(UNCOUNTED.into_iter().filter(|_| alone))
    {
        on(call, &[fail(ENOSYS)]);
    }
    for call in [CLONE, UNSHARE] {
        on(
            call,
            &[
                argument(0, 0),
                Instruction(IF_ANY_BIT, 0, 1, sys::NEW_USER as u32),
                fail(EPERM),
                ALLOW,
            ],
        );
    }
    // Unix, IPv4, IPv6 and netlink. A virtual machine's sockets, for one, ignore network namespaces.
    let family = |to_allow, number| Instruction(IF_EQUAL, to_allow, 0, number);
    let [unix, v4, v6, netlink] = [family(4, 1), family(3, 2), family(2, 10), family(1, 16)];
    on(
        SOCKET,
        &[
            argument(0, 0),
            unix,
            v4,
            v6,
            netlink,
            fail(EAFNOSUPPORT),
            ALLOW,
        ],
    );
    // In a sandbox the agent shares its user with the steps. The kernel drops their signals to it
    // without saying so, and would let them set its limits.
    on(
        KILL,
        &[
            argument(0, 0),
            Instruction(IF_EQUAL, 0, 1, 1),
            fail(EPERM),
            ALLOW,
        ],
    );
    let if_zero = |then, otherwise| Instruction(IF_EQUAL, then, otherwise, 0);
    let own = [argument(0, 0), if_zero(5, 0)];
    let only_reads = [argument(2, 0), if_zero(0, 2), argument(2, 1), if_zero(1, 0)];
    on(
        PRLIMIT,
        &[&own[..], &only_reads, &[fail(EPERM), ALLOW]].concat(),
    );
    program.push(ALLOW);
    // Emulators refuse every filter.
    sys::install_filter(&program).or_else(|error| if alone { Err(error) } else { Ok(()) })
}

/// Makes `unlink` and `unlinkat` return success without running. It allocates nothing.
pub fn ignore_deletions() -> io::Result<()> {
    let [unlink, unlinkat] = [(2, native(87, 35)), (1, native(263, 35))]
        .map(|(to_ignore, call)| Instruction(IF_EQUAL, to_ignore, 0, call));
    sys::install_filter(&[LOAD_CALL, unlink, unlinkat, ALLOW, fail(0)])
}
