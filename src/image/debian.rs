//! The stand-in profile's root filesystems, made from Debian's packages.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use crate::axis::Platform;
use crate::event::Events;
use crate::host::{self, OrLog};
use crate::store::{Blob, Digest, Fetched, Store, ensure_online};

const APK: &str = include_str!("../../images/stand-in/apk");
/// Part of the store's key: raise it when the layout below changes.
const LAYOUT: u32 = 1;

/// Which C library a base has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Flavour {
    /// For Alpine: musl, busybox and a CA store.
    Musl,
    /// For Ubuntu: glibc, bash and busybox, and like Ubuntu no CA store.
    Glibc,
}

impl Flavour {
    fn packages(self) -> &'static [&'static str] {
        match self {
            Self::Musl => &["musl", "busybox-static", "ca-certificates"],
            Self::Glibc => &["libc6", "libgcc-s1", "libtinfo6", "bash", "busybox-static"],
        }
    }
}

/// A tar archive of the root filesystem, made on first use.
pub async fn root_filesystem(
    flavour: Flavour,
    platform: Platform,
    store: &Store,
    offline: bool,
    events: &Events,
) -> Result<Blob> {
    ensure!(
        platform == Platform::HOST,
        "the stand-in profile has bases for {} only",
        Platform::HOST
    );
    let key = format!(
        "stand-in {flavour} root {platform} {LAYOUT} {}",
        Digest::of(APK)
    );
    let make = async |folder: PathBuf| {
        ensure_online(offline, "it")?;
        let _task = events.task(format!("Making the stand-in {flavour} base"));
        let root = folder.join("root");
        unpack(flavour.packages(), &folder, &root).await?;
        complete_root(flavour, &root).await?;
        let path = folder.join("root.tar");
        let mut archive = tar::Builder::new(File::create(&path)?);
        archive.follow_symlinks(false);
        archive.mode(tar::HeaderMode::Deterministic);
        archive.append_dir_all(".", &root)?;
        // The deterministic mode would drop the sticky bit.
        let mut tmp = super::tar_header(0, 0o1777);
        tmp.set_entry_type(tar::EntryType::Directory);
        archive.append_data(&mut tmp, "tmp", std::io::empty())?;
        archive.finish()?;
        Ok(Fetched::built(path))
    };
    let made = store.package(&key, make).await;
    Ok(made
        .with_context(|| format!("cannot make the stand-in {flavour} base"))?
        .main)
}

async fn unpack(packages: &[&str], folder: &Path, root: &Path) -> Result<()> {
    let apt = |options: &[String], verb: &str| {
        let mut command = Command::new("apt-get");
        command
            .args(options)
            .args(["-qq", verb])
            .current_dir(folder);
        command
    };
    if host::run(apt(&[], "download").args(packages))
        .await
        .is_err()
    {
        // The machine's package lists are missing or old. Updating a private copy needs no root.
        fs::create_dir_all(folder.join("lists/partial"))?;
        let private_lists = [("State::lists", "lists"), ("Cache", ".")]
            .map(|(setting, path)| format!("-oDir::{setting}={}", folder.join(path).display()));
        // One unreachable source fails the update, and may not be the one that is needed.
        host::run(&mut apt(&private_lists, "update"))
            .await
            .or_log("apt-get update failed");
        host::run(apt(&private_lists, "download").args(packages)).await?;
    }
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "deb") {
            host::run(
                Command::new("dpkg-deb")
                    .arg("--extract")
                    .arg(path)
                    .arg(root),
            )
            .await?;
        }
    }
    Ok(())
}

/// Adds the links and files that the unpacked packages need in order to run a shell.
async fn complete_root(flavour: Flavour, root: &Path) -> Result<()> {
    let arch = std::env::consts::ARCH;
    for folder in [
        "bin",
        "sbin",
        "lib",
        "usr/bin",
        "etc/ssl/certs",
        "root",
        "var",
    ] {
        fs::create_dir_all(root.join(folder))?;
    }
    // Newer Debian keeps under /usr what programs still look for at the top.
    let link = |target: &str, name: &str| match root.join(name).symlink_metadata() {
        Ok(_) => Ok(()),
        Err(_) => symlink(target, root.join(name)),
    };
    link("../usr/bin/busybox", "bin/busybox")?;
    let applets = host::run(Command::new(root.join("bin/busybox")).arg("--list")).await?;
    for applet in String::from_utf8_lossy(&applets)
        .lines()
        .filter(|applet| *applet != "busybox")
    {
        link("/bin/busybox", &format!("bin/{applet}"))?;
    }
    link("/bin/busybox", "usr/bin/env")?;
    let write = |name: &str, text: &str| fs::write(root.join(name), text);
    write(
        "etc/passwd",
        "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n",
    )?;
    write("etc/group", "root:x:0:\nnogroup:x:65534:\n")?;
    write(
        "etc/os-release",
        &format!("ID=tfrepro-stand-in\nPRETTY_NAME=\"tfrepro stand-in ({flavour})\"\n"),
    )?;
    if flavour == Flavour::Musl {
        link(
            &format!("/usr/lib/ld-musl-{arch}.so.1"),
            &format!("lib/ld-musl-{arch}.so.1"),
        )?;
        link(
            &format!("ld-musl-{arch}.so.1"),
            &format!("lib/libc.musl-{arch}.so.1"),
        )?;
        // Debian's musl keeps out of glibc's folders. Alpine's searches /lib.
        write(
            &format!("etc/ld-musl-{arch}.path"),
            "/lib\n/usr/local/lib\n/usr/lib\n",
        )?;
        write("sbin/apk", APK)?;
        fs::set_permissions(root.join("sbin/apk"), PermissionsExt::from_mode(0o755))?;
        let mut bundle = String::new();
        for certificate in fs::read_dir(root.join("usr/share/ca-certificates/mozilla"))? {
            bundle += &fs::read_to_string(certificate?.path())?;
        }
        write("etc/ssl/certs/ca-certificates.crt", &bundle)?;
    } else {
        link("/usr/bin/bash", "bin/bash")?;
        link("usr/lib64", "lib64")?;
        let loader = format!("lib/ld-linux-{arch}.so.1");
        if root.join("usr").join(&loader).is_symlink() {
            link(&format!("/usr/{loader}"), &loader)?;
        }
    }
    for unused in ["usr/share", &format!("usr/lib/{arch}-linux-gnu/gconv")] {
        fs::remove_dir_all(root.join(unused)).ok();
    }
    Ok(())
}
