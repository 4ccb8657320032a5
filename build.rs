//! Provides the agent's static executables and its source code, which the library embeds.
//!
//! On Linux the agent is compiled for the target's processor. Releases instead set `TFREPRO_AGENTS`
//! to a folder that holds `agent-x86_64` and `agent-aarch64`, made by `scripts/build-agent`. An
//! agent that is not embedded is compiled in a container on first use.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const PROCESSORS: [&str; 2] = ["x86_64", "aarch64"];

fn main() {
    println!("cargo::rerun-if-changed=agent");
    println!("cargo::rerun-if-env-changed=TFREPRO_AGENTS");
    // `#[files]` lists the scenarios at compile time, so a new one has to cause a rebuild. Cargo
    // takes a missing path as always changed, and the published crate has no such folder.
    if Path::new("scenarios").is_dir() {
        println!("cargo::rerun-if-changed=scenarios");
    }

    let out = PathBuf::from(variable("OUT_DIR"));
    fs::write(out.join("agent-sources.rs"), source_list()).expect("OUT_DIR is writable");
    for processor in PROCESSORS {
        let name = format!("agent-{processor}");
        let agent = out.join(&name);
        if let Some(folder) = env::var_os("TFREPRO_AGENTS") {
            let prebuilt = Path::new(&folder).join(name);
            println!("cargo::rerun-if-changed={}", prebuilt.display());
            if let Err(error) = fs::copy(&prebuilt, agent) {
                panic!(
                    "TFREPRO_AGENTS: cannot copy {}: {error}",
                    prebuilt.display()
                );
            }
        } else if variable("CARGO_CFG_TARGET_OS") == "linux"
            && variable("CARGO_CFG_TARGET_ARCH") == processor
        {
            compile(&agent);
        } else {
            fs::write(agent, "").expect("OUT_DIR is writable");
        }
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

/// A Rust expression that lists the name and text of each file in `agent/`.
fn source_list() -> String {
    let mut entries = Vec::new();
    for file in fs::read_dir("agent").expect("agent/ is packaged").flatten() {
        let text = fs::read_to_string(file.path()).expect("the agent's source is text");
        entries.push(format!("({:?}, {text:?}),", file.file_name()));
    }
    entries.sort();
    format!("&[{}]", entries.concat())
}

fn compile(agent: &Path) {
    let mut rustc = Command::new(variable("RUSTC"));
    rustc
        .args(["agent/main.rs", "--edition=2024"])
        .args(include_str!("agent/flags").split_whitespace())
        .args(["--target", &variable("TARGET"), "-o"])
        .arg(agent);
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    assert!(
        rustc.status().expect("rustc runs").success(),
        "the agent did not build; a static C library (glibc-static) may be missing"
    );
}
