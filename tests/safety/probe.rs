//! A program for steps to run: the calls that no shell can make. `containment` compiles it.

use std::ffi::{c_char, c_int, c_long};
use std::io::Error;

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
    fn prlimit(pid: c_int, resource: c_int, new: *const [u64; 2], old: *mut [u64; 2]) -> c_int;
    fn mq_open(name: *const c_char, flags: c_int, ...) -> c_int;
    safe fn ptrace(request: c_int, pid: c_int, address: usize, data: usize) -> c_long;
    safe fn kill(pid: c_int, signal: c_int) -> c_int;
    safe fn setpriority(kind: c_int, who: u32, priority: c_int) -> c_int;
    safe fn unshare(flags: c_int) -> c_int;
    safe fn shmget(key: c_int, size: usize, flags: c_int) -> c_int;
    safe fn msgget(key: c_int, flags: c_int) -> c_int;
    safe fn semget(key: c_int, count: c_int, flags: c_int) -> c_int;
}

const KEYCTL: c_long = if cfg!(target_arch = "aarch64") { 219 } else { 250 };
const OPEN_FILES: c_int = 7;

fn report(name: &str, result: impl Into<c_long>) {
    let refused = result.into() < 0 && matches!(Error::last_os_error().raw_os_error(), Some(1 | 3 | 13));
    println!("{name} {}", if refused { "refused" } else { "allowed" });
}

/// Whether `getpid` works through the 32-bit door, which other processors' programs do not have.
fn makes_32_bit_calls() -> bool {
    let mut result = -1_i32;
    // SAFETY: it touches no memory.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("int 0x80", inout("eax") 20 => result, clobber_abi("C"));
    }
    result > 0
}

fn main() {
    // SAFETY: each pointer is null or valid, and each string ends in NUL.
    unsafe {
        if std::env::args().nth(1).as_deref() == Some("litter") {
            let (create, queue) = (0o1600, mq_open(c"/left".as_ptr(), 0o102, 0o600, 0_usize));
            assert!([shmget(1, 4096, create), msgget(1, create), semget(1, 1, create), queue].iter().all(|id| *id >= 0));
            return;
        }
        report("own limit", prlimit(0, OPEN_FILES, &[64, 64], std::ptr::null_mut()));
        report("signal", kill(1, 9));
        report("trace", ptrace(16, 1, 0, 0));
        // The agent, and in a sandbox its second thread.
        for id in [1, 2] {
            report("renice", setpriority(0, id, 19));
            report("limit", prlimit(id as c_int, OPEN_FILES, &[0, 0], std::ptr::null_mut()));
        }
        report("keyring", syscall(KEYCTL, 0 as c_long, -2 as c_long, 1 as c_long));
        report("user namespace", unshare(0x1000_0000));
        println!("32-bit call {}", if makes_32_bit_calls() { "allowed" } else { "refused" });
    }
}
