//! Compiles the Boundary stand-in's helper against the system's glibc and compresses it, so that,
//! as with the real provider, no second ELF file can be found in the provider's own bytes.

use std::{env, error::Error, fs, path::PathBuf, process::Command};

const SOURCE: &str = "src/providers/kms_helper.c";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={SOURCE}");
    let helper = PathBuf::from(env::var("OUT_DIR")?).join("kms_helper");
    let status = Command::new("cc")
        .args(["-s", SOURCE, "-o"])
        .arg(&helper)
        .status()?;
    if !status.success() {
        return Err(format!("cc could not compile {SOURCE}: {status}").into());
    }
    let packed = miniz_oxide::deflate::compress_to_vec(&fs::read(&helper)?, 6);
    Ok(fs::write(helper.with_extension("deflate"), packed)?)
}
