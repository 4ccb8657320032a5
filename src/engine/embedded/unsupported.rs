//! The error for a Dockerfile feature that only Docker can build.

pub fn unsupported(what: &str) -> anyhow::Error {
    anyhow::anyhow!(
        "the embedded engine does not support {what}; change the Dockerfile, or use --engine docker"
    )
}
