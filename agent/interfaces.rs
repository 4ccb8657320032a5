//! The worker's network interfaces. With only loopback up, no packet can leave.

use std::ffi::c_ulong;
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::AsRawFd;
use std::{fs, io};

use crate::abi::{IFF_UP, Ifreq, SIOCGIFFLAGS, SIOCSIFFLAGS};
use crate::sys::{checked, ioctl};

/// Performs `operation` on the interface `name` with `flags`, and returns the resulting flags.
fn control(name: &str, operation: c_ulong, flags: u16) -> io::Result<u16> {
    let mut request = Ifreq::default();
    // The last byte stays NUL.
    let length = name.len().min(request.ifr_name.len() - 1);
    request.ifr_name[..length].copy_from_slice(&name.as_bytes()[..length]);
    request.ifr_flags = flags;
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    // SAFETY: both operations take a struct ifreq.
    checked(unsafe { ioctl(socket.as_raw_fd(), operation, &mut request) })?;
    Ok(request.ifr_flags)
}

pub fn set(name: &str, up: bool) -> io::Result<()> {
    let others = control(name, SIOCGIFFLAGS, 0)? & !IFF_UP;
    control(name, SIOCSIFFLAGS, others | u16::from(up)).map(drop)
}

/// Every interface that is up, except loopback.
fn external() -> io::Result<Vec<String>> {
    let mut up = Vec::new();
    for (name, _) in fs::read_to_string("/proc/net/dev")?
        .lines()
        .filter_map(|row| row.split_once(':'))
    {
        let name = name.trim();
        if name != "lo" && control(name, SIOCGIFFLAGS, 0)? & IFF_UP != 0 {
            up.push(name.to_owned());
        }
    }
    Ok(up)
}

/// Takes a pod off its network. It needs `NET_ADMIN`, which the container with the steps lacks.
pub fn unplug() -> io::Result<()> {
    for name in external()? {
        set(&name, false)?;
    }
    Ok(())
}

pub fn ensure_cut_off() -> io::Result<()> {
    match &external()?[..] {
        [] => Ok(()),
        up => Err(io::Error::other(format!(
            "the worker's network is not cut off: {} is up",
            up.join(", ")
        ))),
    }
}
