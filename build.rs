//! Compiles the agent as a static executable, which the library embeds.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=agent");
    let variable = |name: &str| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    // `#[files]` lists the scenarios at compile time, so a new one has to cause a rebuild. Cargo
    // takes a missing path as always changed, and the published crate has none.
    if PathBuf::from("scenarios").is_dir() {
        println!("cargo::rerun-if-changed=scenarios");
    }

    let out = PathBuf::from(variable("OUT_DIR"));
    let mut sources: Vec<_> = std::fs::read_dir("agent")
        .expect("agent/ is packaged")
        .flatten()
        .map(|file| file.path())
        .collect();
    sources.sort();
    let listed = sources.iter().map(|path| {
        let text = std::fs::read_to_string(path).expect("the agent's source is text");
        format!("({:?}, {text:?}),", path.file_name().unwrap_or_default())
    });
    let listed = format!("&[{}]", listed.collect::<String>());
    std::fs::write(out.join("agent-sources.rs"), listed).expect("OUT_DIR is writable");

    let agent = out.join("agent");
    if variable("CARGO_CFG_TARGET_OS") != "linux" {
        // There, the agent is compiled in a container on first use.
        return std::fs::write(agent, "").expect("OUT_DIR is writable");
    }
    let mut rustc = Command::new(variable("RUSTC"));
    rustc
        .args([
            "agent/main.rs",
            "--edition=2024",
            "--target",
            &variable("TARGET"),
            "-o",
        ])
        .arg(agent);
    rustc.args(include_str!("agent/flags").split_whitespace());
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    let status = rustc.status().expect("rustc runs");
    assert!(
        status.success(),
        "the agent did not build; a static C library (glibc-static) may be missing"
    );
}
