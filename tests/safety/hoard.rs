//! A program for steps to run: it takes a gigabyte or two where a process's own size does not show it.
//! `limits` compiles it.

use std::ffi::{c_int, c_long};
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::time::Duration;

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
    fn mmap(at: usize, length: usize, access: c_int, flags: c_int, fd: c_int, offset: i64) -> *mut u8;
    fn munmap(at: *mut u8, length: usize) -> c_int;
    fn getrlimit(resource: c_int, limit: *mut [u64; 2]) -> c_int;
    fn setrlimit(resource: c_int, limit: *const [u64; 2]) -> c_int;
    safe fn fork() -> c_int;
}

const MIB: usize = 1 << 20;
const END_THREAD: c_long = if cfg!(target_arch = "aarch64") { 93 } else { 60 };
const OPEN_FILES: c_int = 7;

fn keep<T>(held: T) -> ! {
    std::thread::sleep(Duration::from_secs(2));
    std::hint::black_box(held);
    std::process::exit(0)
}

fn main() {
    // SAFETY: each pointer is to a local, or into a mapping of the length given.
    unsafe {
        let mut limit = [0; 2];
        getrlimit(OPEN_FILES, &mut limit);
        setrlimit(OPEN_FILES, &[limit[1]; 2]);
        match &*std::env::args().nth(1).unwrap() {
            // One page of a shared mapping keeps all of it.
            "shared" => keep(Vec::from_iter((0..128).map(|_| {
                let start = mmap(0, 8 * MIB, 3, 0x21, -1, 0);
                start.write_bytes(1, 8 * MIB);
                munmap(start.add(1 << 16), 8 * MIB - (1 << 16))
            }))),
            // Reading takes no page, but a page table for each two megabytes.
            "tables" => {
                let start = mmap(0, 2 * MIB << 18, 1, 0x4022, -1, 0);
                keep(Vec::from_iter((0..1 << 18).map(|at| start.add(at * 2 * MIB).read_volatile())))
            }
            "thread" => {
                std::thread::spawn(|| {
                    std::thread::sleep(Duration::from_millis(100));
                    keep(vec![1_u8; 1024 * MIB])
                });
                syscall(END_THREAD, 0);
            }
            "sockets" => keep(Vec::from_iter((0..5000).map(|_| {
                let (mut sender, receiver) = UnixStream::pair().unwrap();
                sender.set_nonblocking(true).unwrap();
                sender.write_all(&[1; MIB / 4]).ok();
                receiver
            }))),
            "pipes" => {
                (0..4).for_each(|_| drop(fork()));
                keep(Vec::from_iter((0..16_000).map(|_| {
                    let (reader, mut writer) = std::io::pipe().unwrap();
                    writer.write_all(&[1; 8192]).unwrap();
                    reader
                })))
            }
            // Sixteen processes that share one 64 MiB are well within the limit.
            _ => {
                let held = std::hint::black_box(vec![1_u8; 64 * MIB]);
                (0..4).for_each(|_| drop(fork()));
                keep(held)
            }
        }
    }
}
