//! Each line of docs/security.md that concerns a cell or an engine, on each engine.
#![cfg(target_os = "linux")]

#[path = "../engines/rig.rs"]
mod rig;
#[path = "../engines/servers.rs"]
mod servers;
#[path = "../support/mod.rs"]
mod support;

/// Runs the function `$test(On)` as one test for each engine named, or else for the four.
macro_rules! on_engines {
    ($test:ident) => {
        on_engines!($test: docker Docker, embedded Embedded, rootless Rootless, kubernetes Kubernetes);
    };
    ($test:ident: $($name:ident $on:ident),*) => {
        mod $test {$(
            #[test]
            fn $name() {
                super::$test(crate::rig::On::$on);
            }
        )*}
    };
}

mod chaos;
mod containment;
mod keys;
mod limits;
mod model;
mod stopping;

/// The program `name`.rs of this folder, as a scenario's file.
fn compiled(name: &str) -> serde_json::Value {
    use base64::Engine;
    let folder = support::Folder::new();
    let mut rustc = std::process::Command::new("rustc");
    rustc
        .arg(support::repository(&format!("tests/safety/{name}.rs")))
        .arg("--edition=2024");
    rig::output(
        rustc
            .arg("-o")
            .arg(folder.path(name))
            .args(include_str!("../../agent/flags").split_whitespace()),
    );
    let encoded =
        base64::prelude::BASE64_STANDARD.encode(std::fs::read(folder.path(name)).unwrap());
    serde_json::json!({ "base64": encoded, "executable": true })
}
