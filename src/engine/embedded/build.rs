//! Builds recipes into root filesystems. Each is named by its inputs, so it is built only once.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use globset::GlobBuilder;
use tokio::task::spawn_blocking;

use super::dockerfile::{Action, Copy, Dockerfile, Settings};
use super::root::{Root, make_mount_points};
use super::tree::{self, Archive, Tree};
use super::unsupported::unsupported;
use super::words::Variables;
use super::{Embedded, sandbox};
use crate::image::{Base, Recipe};
use crate::store::{Blob, ensure_intact};

/// The value of `BASE` that stands for the recipe's file_name base.
const RECIPE_BASE: &str = "localhost/tfrepro/base";
/// How archives that Docker would unpack begin: xz, bzip2 and zstd.
const OTHER_COMPRESSION: [&[u8]; 3] = [b"\xfd7zXZ", b"BZh", b"\x28\xb5\x2f\xfd"];

/// An image as an unpacked root filesystem.
pub struct Built {
    pub root: Arc<Root>,
    pub settings: Settings,
    pub base_digest: Option<String>,
}

impl Embedded {
    pub(super) async fn build(&self, recipe: &Recipe) -> Result<Built> {
        let failed = || format!("cannot build the image {}", recipe.name);
        let mut arguments = Variables::new();
        if !matches!(recipe.base, Base::Unmanaged) {
            arguments.insert("BASE".into(), RECIPE_BASE.into());
        }
        let dockerfile = Dockerfile::parse(&recipe.dockerfile, arguments).with_context(failed)?;
        let base = match (
            dockerfile.base().with_context(failed)?.as_str(),
            &recipe.base,
        ) {
            ("scratch", _) => None,
            (RECIPE_BASE, Base::Built(base)) => Some(Box::pin(self.build(base)).await?),
            (RECIPE_BASE, Base::Pulled(reference)) => Some(self.pull(reference).await?),
            (named, _) => {
                let reference = named.parse().map_err(anyhow::Error::msg);
                Some(self.pull(&reference.with_context(failed)?).await?)
            }
        };
        let (base_root, mut settings, base_digest) = base
            .map(|base| (Some(base.root), base.settings, base.base_digest))
            .unwrap_or_default();
        let actions = dockerfile.plan(&mut settings).with_context(failed)?;
        if actions.is_empty()
            && let Some(root) = base_root.clone()
        {
            return Ok(Built {
                root,
                settings,
                base_digest,
            });
        }
        let inputs = format!(
            "{:?} {actions:?}",
            base_root.as_ref().map(|root| &root.name)
        );
        let fill = async |tree: Tree| {
            let _task = self
                .engine_context
                .events
                .task(format!("Building the image {}", recipe.name));
            let (agent, context, offline) = (
                self.agent.clone(),
                recipe.context.clone(),
                self.engine_context.offline,
            );
            let build = move || {
                if let Some(base_root) = &base_root {
                    tree.copy_from(&base_root.files())?;
                }
                for action in &actions {
                    apply(action, &tree, &context, &agent, offline)?;
                }
                anyhow::Ok(())
            };
            spawn_blocking(build).await??;
            ensure_intact(recipe.context.values())?;
            Ok(settings.clone())
        };
        let key = format!("root {}", recipe.digest(&inputs));
        let root = Root::obtain(&self.engine_context.store, &key, fill)
            .await
            .with_context(failed)?;
        Ok(Built {
            root,
            settings,
            base_digest,
        })
    }
}

fn apply(
    action: &Action,
    tree: &Tree,
    context: &BTreeMap<String, Blob>,
    agent: &Blob,
    offline: bool,
) -> Result<()> {
    match action {
        Action::Folder(folder) => tree.folder(folder).map(drop),
        Action::Copy(instruction) => {
            for source in &instruction.sources {
                copy(instruction, source, tree, context)?;
            }
            Ok(())
        }
        Action::Run(run) => {
            make_mount_points(tree)?;
            tree.folder(Path::new(&run.folder))?;
            // A RUN uses the machine's network, so it needs the machine's DNS settings.
            for file in ["/etc/resolv.conf", "/etc/hosts"] {
                tree.write(file, fs::read(file).unwrap_or_default())?;
            }
            sandbox::run(tree.path(), agent, run, offline)
        }
    }
}

/// Copies the files that `source` matches, and the contents of the folders that it matches.
fn copy(copy: &Copy, source: &str, tree: &Tree, context: &BTreeMap<String, Blob>) -> Result<()> {
    let pattern: Vec<_> = source
        .split('/')
        .filter(|part| !matches!(*part, "" | "."))
        .collect();
    let pattern = GlobBuilder::new(&pattern.join("/"))
        .literal_separator(true)
        .build()?
        .compile_matcher();
    let matches = context.iter().filter_map(|(name, blob)| {
        let name = Path::new(name);
        Some((
            name,
            name.strip_prefix(name.ancestors().find(|part| pattern.is_match(part))?)
                .ok()?,
            blob,
        ))
    });
    let matches: Vec<_> = matches.collect();
    ensure!(
        !matches.is_empty(),
        "{source} is not in the Dockerfile's folder"
    );
    let into = copy.into || matches.len() > 1 || tree.resolve(&copy.target)?.is_dir();
    for (name, in_folder, blob) in matches {
        let named_itself = in_folder.as_os_str().is_empty();
        if named_itself && copy.unpacks {
            if tree::is_archive(&blob.path)? {
                tree.unpack(File::open(&blob.path)?, &copy.target, Archive::Plain)?;
                continue;
            }
            let mut start = Vec::new();
            File::open(&blob.path)?.take(8).read_to_end(&mut start)?;
            let compressed = OTHER_COMPRESSION
                .iter()
                .any(|magic| start.starts_with(magic));
            ensure!(
                !compressed,
                unsupported("ADD of an archive that is neither plain nor gzipped")
            );
        }
        let target = match name.file_name() {
            Some(file_name) if named_itself && into => copy.target.join(file_name),
            _ if named_itself => copy.target.clone(),
            _ => copy.target.join(in_folder),
        };
        tree.add(&target, File::open(&blob.path)?, copy.mode.unwrap_or(0o755))?;
    }
    Ok(())
}
