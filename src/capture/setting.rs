//! Detects the operating system, the versions in use and the environment variables of a failing folder.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;

use super::Draft;
use crate::axis::{
    Axis, Component, Pick, Product, ProviderId, Selection, Selections, Value, Version,
};
use crate::configuration::{LOCK_FILE, Requirements, parse};
use crate::error::bad_input;
use crate::scenario::{EnvName, File, Files};
use crate::secrets::{Scrubber, is_harmless_variable};
use crate::text::{list, regex};

const VERSION_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) fn image(draft: &mut Draft) {
    let release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    let field = |name: &str| {
        release
            .lines()
            .find_map(|line| line.strip_prefix(name))
            .map(|value| value.trim_matches('"'))
    };
    let has_loader = ["/lib64/ld-linux-x86-64.so.2", "/lib/ld-linux-aarch64.so.1"]
        .iter()
        .any(|path| Path::new(path).exists());
    let system = field("ID=").unwrap_or(std::env::consts::OS);
    let image = match system {
        "alpine" if has_loader => "alpine-compat",
        "alpine" => "alpine",
        "ubuntu" => "ubuntu",
        other => {
            draft.notes.push(format!(
                "This system is {other}; the nearest image is ubuntu."
            ));
            "ubuntu"
        }
    };
    let tag = if image.starts_with(system) {
        field("VERSION_ID=")
    } else {
        None
    };
    draft.run_on(image, tag);
}

pub(super) async fn core(draft: &mut Draft, root: &Path, program: Option<&str>) {
    let lock = std::fs::read_to_string(root.join(LOCK_FILE)).unwrap_or_default();
    let is_tofu = program.map_or_else(
        || {
            lock.contains(Product::OpenTofu.registry())
                || draft
                    .scenario
                    .files
                    .0
                    .keys()
                    .any(|path| path.as_str().ends_with(".tofu"))
        },
        |program| {
            program
                .rsplit('/')
                .next()
                .is_some_and(|name| name.contains("tofu"))
        },
    );
    let products = if is_tofu {
        [Product::OpenTofu, Product::Terraform]
    } else {
        Product::ALL
    };
    for product in products
        .into_iter()
        .take(if program.is_some() { 1 } else { 2 })
    {
        let program = program.unwrap_or(product.executable());
        // A version manager chooses by the working folder, and the core is asked in an empty one.
        let found = match pinned(root, product) {
            Some(version) if is_shim(program) => Some((product, version)),
            _ => ask(program)
                .await
                .or_else(|| Some((product, pinned(root, product)?))),
        };
        if let Some((product, version)) = found {
            return draft.run_with(Component::Core(product), version);
        }
    }
    let product = products[0];
    draft.notes.push(format!(
        "No {} on PATH told its version. Name it with --set {product}=VERSION.",
        product.executable()
    ));
    if is_tofu {
        let newest = Selection(vec![Pick::Latest]);
        draft
            .scenario
            .matrix
            .0
            .insert(Axis::Version(Component::Core(product)), newest);
    }
}

fn is_shim(program: &str) -> bool {
    let real = which::which(program)
        .ok()
        .and_then(|path| Some([path.canonicalize().ok()?, path]));
    real.iter()
        .flatten()
        .any(|path| regex!(r"tfenv|tofuenv|tenv|asdf|mise|shims").is_match(&path.to_string_lossy()))
}

/// The version that a version manager's file asks for.
fn pinned(root: &Path, product: Product) -> Option<Version> {
    root.ancestors().find_map(|folder| {
        version_files(product).iter().find_map(|name| {
            read_version_file(&std::fs::read_to_string(folder.join(name)).ok()?, product)
        })
    })
}

/// The files in which version managers look for the version of `product`.
pub(crate) fn version_files(product: Product) -> [String; 2] {
    [format!(".{product}-version"), ".tool-versions".to_owned()]
}

/// The version of `product` in the text of one of its [`version_files`].
pub(crate) fn read_version_file(text: &str, product: Product) -> Option<Version> {
    let listed = || {
        let mut lines = text.lines();
        lines.find_map(|line| line.strip_prefix(&format!("{product} "))?.parse().ok())
    };
    text.parse().ok().or_else(listed)
}

/// Asks in an empty folder, where there is nothing for the core to load, and forbids it to look for updates.
async fn ask(program: &str) -> Option<(Product, Version)> {
    let empty = tempfile::tempdir().ok()?;
    let mut command =
        tokio::process::Command::new(std::path::absolute(which::which(program).ok()?).ok()?);
    command
        .arg("version")
        .current_dir(&empty)
        .env("CHECKPOINT_DISABLE", "1")
        .env_remove("TF_CLI_ARGS");
    command.envs(
        [
            "TFENV_AUTO_INSTALL",
            "TOFUENV_AUTO_INSTALL",
            "TENV_AUTO_INSTALL",
            "MISE_AUTO_INSTALL",
        ]
        .map(|name| (name, "false")),
    );
    let said = tokio::time::timeout(VERSION_TIMEOUT, crate::host::run(&mut command))
        .await
        .ok()?
        .ok()?;
    super::words::core_banner(&String::from_utf8_lossy(&said))
}

pub(super) fn providers(draft: &mut Draft, root: &Path) {
    let lock = std::fs::read(root.join(LOCK_FILE))
        .ok()
        .and_then(|lock| Some((LOCK_FILE.parse().ok()?, File::plain(lock))));
    let locked = Requirements::of(&Files(lock.into_iter().collect())).locked;
    let mut unknown = Vec::new();
    for provider in Requirements::of(&draft.scenario.files).providers {
        match locked
            .get(&provider)
            .cloned()
            .or_else(|| installed(root, &provider))
        {
            Some(version) => draft.run_with(Component::Provider(provider), version),
            None => unknown.push(provider),
        }
    }
    if !unknown.is_empty() {
        let unknown = list(unknown, "and");
        draft.notes.push(format!(
            "No lock file gives the version of {unknown}, so unless `matrix` names one, the newest that is allowed will run."
        ));
    }
}

/// The newest version under `.terraform`, for a folder with no lock file.
fn installed(root: &Path, provider: &ProviderId) -> Option<Version> {
    let folders = ["providers", "plugins"]
        .iter()
        .cartesian_product(Product::ALL)
        .map(|(kind, core)| {
            root.join(format!(
                ".terraform/{kind}/{}/{}/{}",
                provider.host_for(core),
                provider.namespace,
                provider.name
            ))
        });
    let entries = folders.flat_map(std::fs::read_dir).flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .max()
}

/// The selected workspace, unless it is the default one.
pub(super) fn workspace(root: &Path, given: &[(EnvName, String)]) -> Option<String> {
    let typed = given
        .iter()
        .rfind(|(name, _)| name.as_str() == "TF_WORKSPACE");
    let name = typed
        .map_or_else(
            || std::env::var("TF_WORKSPACE"),
            |(_, name)| Ok(name.clone()),
        )
        .or_else(|_| std::fs::read_to_string(root.join(".terraform/environment")));
    name.ok()
        .map(|name| name.trim().to_owned())
        .filter(|name| name != "default" && regex!(r"^\w[\w.-]*$").is_match(name))
}

/// Takes the variables that were `given` with the command or `asked` for, and those known to be
/// harmless that change what a core does. Of two with one name, the later in `given` wins.
pub(super) fn env(
    draft: &mut Draft,
    given: &[(EnvName, String)],
    asked: &[EnvName],
    workspace: Option<String>,
) -> Result<()> {
    let providers = Requirements::of(&draft.scenario.files).providers;
    let matters = |name: &str| {
        let of = |prefix, provider| {
            name.starts_with(prefix)
                && providers
                    .iter()
                    .any(|required| required.name.starts_with(provider))
        };
        is_harmless_variable(name)
            && (name == "GODEBUG"
                || of("AWS_", "aws")
                || of("GOOGLE_", "google")
                || of("ARM_", "azure"))
    };
    let host = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let mut taken = host
        .filter(|(name, _)| matters(name))
        .sorted()
        .collect_vec();
    taken.extend(workspace.map(|name| ("TF_WORKSPACE".to_owned(), name)));
    for name in asked {
        let value =
            std::env::var(name.as_str()).map_err(|error| bad_input!("--env {name}: {error}"))?;
        taken.push((name.to_string(), value));
    }
    taken.extend(
        given
            .iter()
            .map(|(name, value)| (name.to_string(), value.clone())),
    );
    let sources = draft
        .scenario
        .files
        .texts()
        .filter(|(path, _)| path.is_configuration());
    let roots = sources
        .filter_map(|(path, text)| parse(path, text))
        .collect_vec();
    for variable in roots
        .iter()
        .flat_map(|root| root.under("variable"))
        .unique_by(|variable| &variable.name)
    {
        let name = format!("TF_VAR_{}", variable.name);
        let Ok(value) = std::env::var(&name) else {
            continue;
        };
        if taken.iter().any(|(asked, _)| *asked == name) {
            continue;
        }
        match Scrubber::fake_variable(&draft.scenario.files, &name, &value) {
            Some(made_up) => {
                draft
                    .notes
                    .push(format!("{name} is a secret, so it got a made-up value."));
                draft.scenario.made_up_values = true;
                taken.push((name, made_up));
            }
            None => draft.notes.push(format!(
                "{name} is set here, and was left out. If the bug needs it, pass --env {name}"
            )),
        }
    }
    draft.scenario.env = taken
        .iter()
        .filter_map(|(name, value)| name.parse().ok().zip(value.parse().ok()))
        .collect();
    Ok(())
}

impl Draft {
    /// Sets the image, and the tag of its base.
    pub fn run_on(&mut self, image: &str, tag: Option<&str>) {
        let name: crate::axis::Name = image.parse().expect("a built-in image's name is valid");
        let repository = name.without_compat().to_owned();
        self.place(&Selections(
            [(Axis::Image, Selection::exactly(Value::Name(name)))].into(),
        ));
        self.scenario
            .tags
            .extend(tag.and_then(|tag| Some((repository, tag.parse().ok()?))));
    }

    pub fn run_with(&mut self, component: Component, version: Version) {
        self.place(&Selections(
            [(Axis::Version(component), Selection::exactly(version.into()))].into(),
        ));
    }
}
