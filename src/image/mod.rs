//! Images as recipes: a Dockerfile, its context and its base. An engine builds them.

mod debian;
mod recipe;
mod reference;
mod server;
mod service;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
pub use recipe::{Base, Recipe, header as tar_header};
pub use reference::Reference;
pub use server::{CondaBuild, ServerImage};

use self::debian::Flavour;
use crate::axis::{Component, Name, Platform, Product, Profile, Revision};
use crate::binary::Linkage;
use crate::disk;
use crate::error::bad_input;
use crate::event::Events;
use crate::matrix::{Cell, Project};
use crate::source::{Catalog, ProgramRef, RemoteHost};
use crate::store::Store;
use crate::text::short_regex;

const BUILT_IN: [(&str, &str); 5] = [
    ("alpine", include_str!("../../images/alpine/Dockerfile")),
    (
        "alpine-compat",
        include_str!("../../images/alpine-compat/Dockerfile"),
    ),
    ("ubuntu", include_str!("../../images/ubuntu/Dockerfile")),
    (
        "terraform",
        include_str!("../../images/terraform/Dockerfile"),
    ),
    (
        "terraform-compat",
        include_str!("../../images/terraform-compat/Dockerfile"),
    ),
];
/// The repository whose images bring their own core, tagged with its version.
const CORE_REPOSITORY: &str = "hashicorp/terraform";
/// The path of the core in those images.
pub const OWN_CORE: &str = "/bin/terraform";

/// The `PATH` of an image that sets none.
pub const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Splits the `NAME=VALUE` entries of an image's configuration.
pub fn parse_env(entries: &[String]) -> Vec<(String, String)> {
    let pairs = entries.iter().filter_map(|entry| entry.split_once('='));
    pairs
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect()
}

/// An image as matrix.yaml or the built-in list defines it. A cell may choose its base's tag.
#[derive(Debug, Clone)]
struct Definition {
    name: Name,
    dockerfile: String,
    context: Option<std::path::PathBuf>,
    base: Option<Reference>,
}

impl Definition {
    fn own_core(&self) -> Option<Product> {
        let follows_core = |base: &Reference| base.repository() == CORE_REPOSITORY;
        self.base
            .as_ref()
            .is_some_and(follows_core)
            .then_some(Product::Terraform)
    }
}

/// The built-in images and the project's own.
pub struct Images {
    definitions: Vec<Definition>,
    project: Arc<Project>,
    profile: Profile,
    store: Store,
    offline: bool,
    events: Events,
}

impl Images {
    pub fn new(
        project: Arc<Project>,
        profile: Profile,
        store: Store,
        offline: bool,
        events: Events,
    ) -> Result<Self> {
        let define = |name: Name, dockerfile: String, context, base: Option<&str>| {
            let default = short_regex!(r#"(?m)^ARG BASE=["']?([^\s"']+)"#).captures(&dockerfile);
            let base = base
                .or(default.as_ref().map(|default| &default[1]))
                .map(str::parse)
                .transpose();
            let base = base.map_err(|error| bad_input!("the image {name}: {error}"))?;
            anyhow::Ok(Definition {
                name,
                dockerfile,
                context,
                base,
            })
        };
        let mut definitions = Vec::new();
        for (name, dockerfile) in BUILT_IN {
            let name: Name = name.parse().expect("a valid name");
            if !project.settings.images.contains_key(&name) {
                definitions.push(define(name, dockerfile.to_owned(), None, None)?);
            }
        }
        for (name, image) in &project.settings.images {
            let path = image
                .dockerfile
                .as_deref()
                .map(|path| project.resolve(path));
            let built_in = BUILT_IN
                .iter()
                .find(|(built_in, _)| *built_in == name.as_str());
            let dockerfile = match &path {
                Some(path) => disk::read_text(path)?,
                None => built_in
                    .map_or("ARG BASE\nFROM ${BASE}\n", |(_, text)| text)
                    .to_owned(),
            };
            let context = path.as_deref().and_then(Path::parent).map(Path::to_owned);
            definitions.push(define(
                name.clone(),
                dockerfile,
                context,
                image.base.as_deref(),
            )?);
        }
        Ok(Self {
            definitions,
            project,
            profile,
            store,
            offline,
            events,
        })
    }

    /// Each image, with the core that it brings itself, if any.
    pub fn names(&self) -> Vec<(Name, Option<Product>)> {
        self.definitions
            .iter()
            .map(|image| (image.name.clone(), image.own_core()))
            .collect()
    }

    /// Whether the image of `cell` has the cell's core at [`OWN_CORE`].
    pub fn brings_core(&self, cell: &Cell) -> bool {
        self.definition(cell)
            .is_ok_and(|image| image.own_core().is_some())
    }

    /// The base that the upstream profile would pull for `cell`.
    pub fn reference(&self, cell: &Cell) -> Result<Option<Reference>> {
        let image = self.definition(cell)?;
        let Some(base) = &image.base else {
            return Ok(None);
        };
        // A base of the project's own may be private, or pinned for a reason.
        let is_public = base.digest().is_none() && !base.repository().contains('/');
        ensure!(
            is_public
                || image.own_core().is_some()
                || !cell.scenario().tags.contains_key(base.repository())
                || self.project.has_scenario(&cell.file.path),
            "only the project's own scenarios may choose another tag of {base}; put it under `tags` in matrix.yaml"
        );
        let tags = [&cell.scenario().tags, &self.project.settings.tags];
        let tag = match cell.axes.core() {
            Some((_, version)) if image.own_core().is_some() => Some(version.to_string()),
            _ => tags
                .iter()
                .find_map(|tags| tags.get(base.repository()))
                .map(ToString::to_string),
        };
        Ok(Some(
            tag.map_or_else(|| base.clone(), |tag| base.tagged(&tag)),
        ))
    }

    /// The registries that the bases are pulled from, after the project's mirrors.
    pub fn registries(&self) -> Result<Vec<RemoteHost>> {
        let mut hosts = Vec::new();
        if self.profile == Profile::Upstream {
            for base in self
                .definitions
                .iter()
                .filter_map(|image| image.base.as_ref())
            {
                hosts.push(RemoteHost {
                    purpose: "images".to_owned(),
                    url: base
                        .mirrored(&self.project.settings.sources.images)
                        .registry_api()?,
                });
            }
        }
        Ok(hosts)
    }

    /// How to build the image of `cell`.
    pub async fn recipe(
        &self,
        cell: &Cell,
        platform: Platform,
        catalog: &Catalog,
    ) -> Result<Recipe> {
        let image = self.definition(cell)?;
        let base = match (self.reference(cell)?, self.profile) {
            (None, _) => Base::Unmanaged,
            (Some(reference), Profile::Upstream) => Base::Pulled(reference),
            (Some(reference), Profile::StandIn) => Base::Built(Box::new(
                self.stand_in(&reference, platform, catalog).await?,
            )),
        };
        let mut recipe = Recipe::new(image.name.as_str(), &image.dockerfile, base, platform);
        if let Some(folder) = &image.context {
            recipe.add_folder(folder, &self.store)?;
        }
        Ok(recipe)
    }

    /// The stand-in for a base image. There is one for each repository, whatever the tag.
    pub async fn stand_in(
        &self,
        base: &Reference,
        platform: Platform,
        catalog: &Catalog,
    ) -> Result<Recipe> {
        let flavour = match base.repository() {
            "alpine" | CORE_REPOSITORY => Flavour::Musl,
            "ubuntu" | "debian" => Flavour::Glibc,
            _ => bail!("the stand-in profile has no stand-in for the image {base}"),
        };
        let root =
            debian::root_filesystem(flavour, platform, &self.store, self.offline, &self.events)
                .await?;
        let dockerfile = "FROM scratch\nADD root.tar /\nLABEL tfrepro.profile=stand-in\n";
        let mut recipe = Recipe::new(
            &format!("stand-in-{flavour}"),
            dockerfile,
            Base::Unmanaged,
            platform,
        );
        recipe.context.insert("root.tar".into(), root);
        if base.repository() != CORE_REPOSITORY {
            return Ok(recipe);
        }
        let version = base.tag().parse().map_err(anyhow::Error::msg)?;
        let wanted = ProgramRef {
            component: &Component::Core(Product::Terraform),
            core: Product::Terraform,
        };
        let core = catalog
            .program(wanted, &Revision::Release(version), platform)
            .await?
            .package
            .main;
        if let Some(loader) = Linkage::of_file(&core.path)?.loader {
            bail!(
                "there is no stand-in for {base}: the real image runs the vendor's static binary, \
                 and conda-forge's rebuild of this version needs {loader}"
            );
        }
        let dockerfile = format!(
            "ARG BASE\nFROM ${{BASE}}\nCOPY terraform {OWN_CORE}\nENTRYPOINT [\"{OWN_CORE}\"]\n"
        );
        let mut recipe = Recipe::new(
            "stand-in-terraform",
            &dockerfile,
            Base::Built(Box::new(recipe)),
            platform,
        );
        recipe.context.insert("terraform".into(), core);
        Ok(recipe)
    }

    fn definition(&self, cell: &Cell) -> Result<&Definition> {
        let found = self
            .definitions
            .iter()
            .find(|image| Some(&image.name) == cell.axes.image());
        found.with_context(|| format!("{} names no known image", cell.axes))
    }
}
