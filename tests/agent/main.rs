//! The agent's declarations of Linux's interface, and its seccomp filter.
//!
//! It needs only `libc` and `linux-raw-sys`, so that `scripts/check-arm64` can run it for arm64 too.
#![cfg(target_os = "linux")]

#[path = "../../agent/abi.rs"]
mod abi;
mod declarations;
#[path = "../../agent/filter.rs"]
mod filter;
mod seccomp;
