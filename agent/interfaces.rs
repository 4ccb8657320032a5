//! The worker's network interfaces. With only loopback up, no packet can leave.

use std::ffi::c_ulong;
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::AsRawFd;
use std::{fs, io};

use crate::sys::{checked, ioctl};

const GET_FLAGS: c_ulong = 0x8913;
const SET_FLAGS: c_ulong = 0x8914;
const UP: u16 = 1;

/// A struct ifreq: a name, then flags and room for the rest of its union.
#[repr(C)]
struct Request([u8; 16], u16, [u8; 22]);

/// Does `operation` with `flags`, and returns the flags that the kernel left.
fn control(name: &str, operation: c_ulong, flags: u16) -> io::Result<u16> {
    let mut request = Request([0; 16], flags, [0; 22]);
    request
        .0
        .iter_mut()
        .zip(name.bytes().take(15))
        .for_each(|(place, byte)| *place = byte);
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    // SAFETY: both operations take a struct ifreq.
    checked(unsafe { ioctl(socket.as_raw_fd(), operation, &mut request) })?;
    Ok(request.1)
}

pub fn set(name: &str, up: bool) -> io::Result<()> {
    let others = control(name, GET_FLAGS, 0)? & !UP;
    control(name, SET_FLAGS, others | u16::from(up)).map(drop)
}

/// Every interface that is up, but loopback.
fn outward() -> io::Result<Vec<String>> {
    let mut up = Vec::new();
    for (name, _) in fs::read_to_string("/proc/net/dev")?
        .lines()
        .filter_map(|row| row.split_once(':'))
    {
        let name = name.trim();
        if name != "lo" && control(name, GET_FLAGS, 0)? & UP != 0 {
            up.push(name.to_owned());
        }
    }
    Ok(up)
}

/// Takes a pod off its network. It needs `NET_ADMIN`, which the container with the steps lacks.
pub fn unplug() -> io::Result<()> {
    outward()?.iter().try_for_each(|name| set(name, false))
}

pub fn ensure_cut_off() -> io::Result<()> {
    match &outward()?[..] {
        [] => Ok(()),
        up => Err(io::Error::other(format!(
            "the worker's network is not cut off: {} is up",
            up.join(", ")
        ))),
    }
}
