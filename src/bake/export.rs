//! Writes a baked image as a folder that `docker build` takes on any machine.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::Baked;
use crate::disk;
use crate::image::{Base, Recipe};
use crate::text::regex;

impl Baked {
    /// Writes the Dockerfile and its files into `folder`, over any of the same names.
    pub fn export(&self, folder: &Path) -> Result<()> {
        let chain = std::iter::successors(Some(&self.recipe), |recipe| match &recipe.base {
            Base::Built(base) => Some(base),
            Base::Pulled(_) | Base::Unmanaged => None,
        });
        let chain = chain.collect_vec().into_iter().rev().collect_vec();
        for recipe in &chain {
            for (name, blob) in &recipe.context {
                write(&folder.join(name), |path| {
                    fs::copy(&blob.path, path).map(drop)
                })?;
            }
            for (name, bytes) in &recipe.literals {
                write(&folder.join(name), |path| fs::write(path, bytes))?;
            }
        }
        disk::replace(
            &folder.join("Dockerfile"),
            stages(&chain, self.base_digest.as_deref()),
        )
    }
}

fn write(path: &Path, fill: impl FnOnce(&Path) -> std::io::Result<()>) -> Result<()> {
    let write = || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        // What is there may be a link to something else.
        fs::remove_file(path).ok();
        fill(path)?;
        fs::set_permissions(path, PermissionsExt::from_mode(0o755))
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// One Dockerfile for recipes that are each built on the one before.
fn stages(chain: &[&Recipe], base_digest: Option<&str>) -> String {
    let (mut global, mut stages, mut previous) = (String::new(), String::new(), String::new());
    for (index, recipe) in chain.iter().enumerate() {
        let base = match &recipe.base {
            Base::Pulled(image) => {
                let digest = base_digest
                    .map(|digest| format!("@{digest}"))
                    .unwrap_or_default();
                format!(
                    "--platform={} {}:{}{digest}",
                    recipe.platform,
                    image.repository(),
                    image.tag()
                )
            }
            Base::Built(_) | Base::Unmanaged => previous.clone(),
        };
        let mut lines = recipe.dockerfile.lines().map(str::to_owned).collect_vec();
        if !matches!(recipe.base, Base::Unmanaged) {
            lines.retain(|line| !regex!(r"^\s*(?i:ARG)\s+BASE(=|\s*$)").is_match(line));
            let from_base = regex!(r"^\s*(?i:FROM)\s+(--platform=\S+\s+)?\$(\{BASE\}|BASE\b)");
            for line in &mut lines {
                *line = from_base.replace(line, format!("FROM {base}")).into_owned();
            }
        }
        let is_from = |line: &String| regex!(r"^\s*(?i:FROM)\s").is_match(line);
        if let Some(last) = lines.iter_mut().rfind(|line| is_from(line)) {
            let named = regex!(r"\s(?i:AS)\s+(\S+)")
                .captures(last)
                .map(|found| found[1].to_owned());
            previous = named.clone().unwrap_or_else(|| format!("layer-{index}"));
            if named.is_none() {
                *last = format!("{last} AS {previous}");
            }
        }
        // Arguments that a FROM may use have to come before the first one.
        let (before, rest) = lines.split_at(lines.iter().position(is_from).unwrap_or_default());
        global.extend(before.iter().map(|line| format!("{line}\n")));
        stages += &format!("\n{}\n", rest.join("\n"));
    }
    format!("{global}# docker build -t repro . && docker run --rm --network none repro\n{stages}")
}
