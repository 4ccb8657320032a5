//! Stands in for `hashicorp/boundary`, a static program that runs a dynamically linked KMS plugin.

use super::{StandIn, Version};
use crate::plugin::{Attribute, Kind, Object, Provider, Resource};
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{env, iter, process::Command, thread, time::Duration};

pub(super) static STAND_IN: StandIn = StandIn {
    namespace: "hashicorp",
    name: "boundary",
    versions: || {
        (5..=12)
            .map(|patch| Version(1, 0, patch))
            .chain([EXECUTION_DIR])
            .collect()
    },
    provider,
};

const PLUGINS_EXPECTED: Version = Version(1, 0, 7);
const PLUGINS_BUNDLED: Version = Version(1, 0, 8);
const RANDOM_NAMES: Version = Version(1, 0, 11);
const EXECUTION_DIR: Version = Version(1, 1, 0);

const PLUGIN_KINDS: [&str; 6] = [
    "alicloudkms",
    "awskms",
    "azurekeyvault",
    "gcpckms",
    "ocikms",
    "transit",
];
const PACKED_HELPER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/kms_helper.deflate"));

/// A real plugin is a whole Go program, which takes a moment to write out and check. Without a
/// pause, this helper of a few kilobytes would be on disk for far less time than a real one.
const TIME_ON_DISK: Duration = Duration::from_millis(50);

fn provider(version: Version) -> Provider {
    let mut attributes = vec![
        Attribute::required("addr", Kind::Text),
        Attribute::optional("recovery_kms_hcl", Kind::Text),
    ];
    if version >= EXECUTION_DIR {
        attributes.push(Attribute::optional("plugin_execution_dir", Kind::Text));
    }
    Provider {
        attributes,
        configure: Box::new(move |config| {
            configure_kms(version, config)
                .context(r#"error reading wrappers from "recovery_kms_hcl": Error configuring kms"#)
        }),
        resources: vec![Box::new(Scope)],
    }
}

fn configure_kms(version: Version, config: &Object) -> Result<()> {
    // The setting is HCL, or the path of a file that holds it.
    let setting = config.text("recovery_kms_hcl");
    let hcl = fs::read_to_string(setting).unwrap_or_else(|_| setting.to_owned());
    let Some(kind) = kms_kind(&hcl) else {
        ensure!(
            hcl.is_empty(),
            "the stand-in found no line that starts a kms block"
        );
        return Ok(());
    };
    if version < PLUGINS_EXPECTED || kind == "aead" {
        return Ok(());
    }
    ensure!(
        version >= PLUGINS_BUNDLED && PLUGIN_KINDS.contains(&kind),
        "plugin is nil"
    );

    let parent = match config.text("plugin_execution_dir") {
        "" => env::temp_dir(),
        chosen => PathBuf::from(chosen),
    };
    let folder = parent.join(fastrand::u32(..).to_string());
    DirBuilder::new()
        .mode(0o700)
        .create(&folder)
        .map_err(in_go_words("mkdir", &folder))?;
    let result = run_helper(&folder.join(helper_name(version, kind)));
    fs::remove_dir_all(&folder).map_err(in_go_words("remove", &folder))?;
    result.context("error fetching kms plugin rpc client")
}

/// The label of the first `kms "LABEL" {` line.
fn kms_kind(hcl: &str) -> Option<&str> {
    hcl.lines().find_map(|line| {
        line.trim_start()
            .strip_prefix("kms")?
            .trim_start()
            .strip_prefix('"')?
            .split('"')
            .next()
    })
}

fn helper_name(version: Version, kind: &str) -> String {
    if version >= RANDOM_NAMES {
        let suffix: String = iter::repeat_with(fastrand::alphanumeric).take(5).collect();
        format!("boundary-plugin-kms-{kind}-{suffix}")
    } else {
        format!("boundary-plugin-kms-{kind}.gz")
    }
}

fn run_helper(path: &Path) -> Result<()> {
    let program = miniz_oxide::inflate::decompress_to_vec(PACKED_HELPER)
        .map_err(|error| anyhow!("cannot unpack the helper: {error}"))?;
    OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o700)
        .open(path)
        .and_then(|mut file| file.write_all(&program))
        .map_err(in_go_words("open", path))?;
    thread::sleep(TIME_ON_DISK);
    let output = Command::new(path)
        .output()
        .map_err(in_go_words("fork/exec", path))?;
    ensure!(
        output.status.success(),
        "plugin exited before we could connect: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}

/// Words a system call's error as Go does: the C library's text in lower case, with no number.
fn in_go_words(operation: &str, path: &Path) -> impl FnOnce(io::Error) -> anyhow::Error {
    move |error| {
        let text = error.to_string().to_lowercase();
        let reason = text.split(" (os error").next().unwrap_or_default();
        anyhow!("{operation} {}: {reason}", path.display())
    }
}

struct Scope;

impl Resource for Scope {
    fn name(&self) -> &'static str {
        "boundary_scope"
    }

    fn attributes(&self) -> Vec<Attribute> {
        vec![
            Attribute::required("scope_id", Kind::Text).forcing_replacement(),
            Attribute::optional("name", Kind::Text),
            Attribute::optional("description", Kind::Text),
            Attribute::optional("global_scope", Kind::Flag),
            Attribute::optional("auto_create_admin_role", Kind::Flag),
            Attribute::optional("auto_create_default_role", Kind::Flag),
        ]
    }

    fn create(&self, _planned: Object) -> Result<Object> {
        bail!("the Boundary stand-in can plan a scope but not create one")
    }
}
