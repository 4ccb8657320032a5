//! What a step is shown: its core, a mirror of just its own providers, and the settings for both.

use super::Core;
use crate::axis::{Component, Platform, Product, ProviderId};
use crate::engine::protocol::{HOME, STAGE, Staged};
use crate::source::Program;
use crate::store::Blob;

/// A provider in the mirror, with its zip if the mirror is packed.
#[derive(Debug, Clone)]
pub struct MirrorEntry {
    pub program: Program,
    pub zip: Option<Blob>,
}

/// The files under the stage, and the variables that point a core at them.
#[derive(Debug, Clone, Default)]
pub struct Layout {
    pub entries: Vec<(String, Staged)>,
    pub env: Vec<(String, String)>,
}

impl Layout {
    /// Where the core is, unless the image brings its own.
    pub const BIN: &str = "bin";

    /// `providers` are put in the mirror. The core asks the registry for those in `mocked`.
    pub fn new(
        core: &Core,
        executable: Option<&Blob>,
        providers: &[MirrorEntry],
        mocked: &[ProviderId],
        platform: Platform,
    ) -> Self {
        let mut layout = Self::default();
        // `terraform` names either core, so that one shell step serves both.
        for name in [core.product.executable(), "terraform"].into_iter().take(
            if core.product == Product::Terraform {
                1
            } else {
                2
            },
        ) {
            executable
                .into_iter()
                .for_each(|blob| layout.link(format!("{}/{name}", Self::BIN), blob));
        }
        layout.entries.push(("mirror".to_owned(), Staged::Folder));
        providers
            .iter()
            .for_each(|provider| layout.add(core, provider, platform));

        let mirror = format!("{STAGE}/mirror");
        let settings = if core.has_mirrors() {
            let direct = direct_installation(core, mocked);
            format!(
                "provider_installation {{\n  filesystem_mirror {{\n    path = \"{mirror}\"\n  }}\n{direct}}}\n"
            )
        } else {
            // Before 0.13, a core uses either a folder or the registry, for all providers.
            if mocked.is_empty() || !providers.is_empty() {
                layout.set("TF_CLI_ARGS_init", &format!("-plugin-dir={mirror}"));
            }
            String::new()
        };
        layout.entries.push((
            "terraformrc".to_owned(),
            Staged::File {
                data: settings.into_bytes(),
            },
        ));
        layout.set("TF_CLI_CONFIG_FILE", &format!("{STAGE}/terraformrc"));
        layout.set("CHECKPOINT_DISABLE", "1");
        layout.set("TF_INPUT", "0");
        layout.set("HOME", HOME);
        layout.set("USER", "nobody");
        layout
    }

    /// A folder under the stage that holds the unpacked provider `id`.
    pub fn provider_folder(id: &ProviderId, provider: &MirrorEntry, platform: Platform) -> String {
        format!(
            "mirror/{}/{}/{}/{}/linux_{}",
            id.host_for(Product::Terraform),
            id.namespace,
            id.name,
            provider.program.version(),
            platform.arch()
        )
    }

    fn add(&mut self, core: &Core, provider: &MirrorEntry, platform: Platform) {
        let MirrorEntry { program, zip } = provider;
        let Component::Provider(id) = &program.component else {
            return;
        };
        if !core.has_mirrors() {
            return self.link(
                format!("mirror/{}", program.file_name()),
                &program.package.main,
            );
        }
        // A configuration or a state may spell out either public registry.
        let hosts = id.host.as_deref().map_or_else(
            || Product::ALL.map(Product::registry).to_vec(),
            |own| vec![own],
        );
        // 0.13 files the providers of an older state under the namespace `-`.
        let legacy =
            (core.version.line() == (0, 13) && &*id.namespace == "hashicorp").then_some("-");
        let (version, target) = (program.version(), format!("linux_{}", platform.arch()));
        for (host, namespace) in
            itertools::iproduct!(hosts, [&*id.namespace].into_iter().chain(legacy))
        {
            let folder = format!("mirror/{host}/{namespace}/{}", id.name);
            if let Some(zip) = zip {
                self.link(
                    format!("{folder}/{}_{version}_{target}.zip", id.program()),
                    zip,
                );
                continue;
            }
            // A core ignores a linked folder at this depth, so each file is linked.
            let others = program
                .package
                .others
                .iter()
                .map(|(name, blob)| (name.to_string(), blob));
            for (name, blob) in others.chain([(program.file_name(), &program.package.main)]) {
                self.link(format!("{folder}/{version}/{target}/{name}"), blob);
            }
        }
    }

    fn link(&mut self, path: String, blob: &Blob) {
        self.entries.push((
            path,
            Staged::Blob {
                digest: blob.digest.to_string(),
            },
        ));
    }

    fn set(&mut self, name: &str, value: &str) {
        self.env.push((name.to_owned(), value.to_owned()));
    }
}

/// The CLI setting that has `core` install `providers` from their registries. It is empty for none.
fn direct_installation(core: &Core, providers: &[ProviderId]) -> String {
    if providers.is_empty() {
        return String::new();
    }
    let address =
        |id: &ProviderId| format!("{}/{}/{}", id.host_for(core.product), id.namespace, id.name);
    let addresses: Vec<String> = providers.iter().map(address).collect();
    format!("  direct {{\n    include = {addresses:?}\n  }}\n")
}
