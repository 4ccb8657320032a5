//! conda-forge's builds, through `micromamba`.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use crate::axis::{Platform, Version};
use crate::host;
use crate::store::{Digest, Fetched, Store};

const CHANNEL: &str = "conda-forge";
/// How long a search is trusted to name the newest build of a version.
const SEARCH_LIFE: Duration = Duration::from_hours(1);

/// One build of one version.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Build {
    version: String,
    build_number: u64,
    url: String,
    sha256: Option<Digest>,
    md5: Option<String>,
}

/// The conda-forge channel.
#[derive(Debug, Clone)]
pub struct Conda {
    store: Store,
}

impl Conda {
    pub fn new(store: Store) -> Self {
        Self { store }
    }

    /// The versions of `package`. A package that does not exist has none.
    pub async fn versions(&self, package: &str) -> Result<Vec<Version>> {
        let builds = self.search(package, Duration::ZERO).await?;
        Ok(builds
            .iter()
            .filter_map(|build| build.version.parse().ok())
            .collect())
    }

    /// Unpacks `package` in `folder`, and returns its file whose name starts with `program`.
    pub async fn fetch(
        &self,
        package: &str,
        version: &Version,
        platform: Platform,
        program: &str,
        folder: &Path,
    ) -> Result<Fetched> {
        ensure!(
            platform == Platform::HOST,
            "the stand-in profile has builds for {} only",
            Platform::HOST
        );
        let builds = self.search(package, SEARCH_LIFE).await?.into_iter();
        let build = builds
            .filter(|build| build.version.parse().as_ref() == Ok(version))
            .max_by_key(|build| build.build_number)
            .with_context(|| format!("{CHANNEL} has no {package} {version}"))?;
        // An explicit URL skips the solver and its index. micromamba checks the hash after the `#`.
        let hash = build
            .sha256
            .as_ref()
            .map(ToString::to_string)
            .or(build.md5)
            .unwrap_or_default();
        let (list, prefix) = (folder.join("explicit.txt"), folder.join("prefix"));
        std::fs::write(&list, format!("@EXPLICIT\n{}#{hash}\n", build.url))?;
        // Give it a package cache and root inside `folder`, so that nothing is left elsewhere.
        let mut create = Command::new("micromamba");
        create
            .args(["create", "--yes", "--quiet", "--prefix"])
            .arg(&prefix)
            .arg("--file")
            .arg(list);
        create
            .env("CONDA_PKGS_DIRS", folder.join("cache"))
            .env("MAMBA_ROOT_PREFIX", folder.join("root"));
        host::run(create.env("MAMBA_REGISTER_ENVS", "false")).await?;

        let files = walkdir::WalkDir::new(&prefix).into_iter().flatten();
        let main = files
            .filter(|entry| {
                entry.file_type().is_file()
                    && entry.file_name().to_string_lossy().starts_with(program)
            })
            .map(walkdir::DirEntry::into_path)
            .max_by_key(|path| path.metadata().map_or(0, |metadata| metadata.len()))
            .with_context(|| format!("{CHANNEL}'s {package} {version} holds no {program}"))?;
        // The file is a hard link into the package cache. Removing that link later would change
        // the stored file's stamp.
        tokio::fs::remove_dir_all(folder.join("cache")).await?;
        Ok(Fetched {
            main,
            others: BTreeMap::new(),
            checksum: build.sha256,
        })
    }

    /// Installs the Python `packages` with all that they depend on, and packs the result as one
    /// tar archive in `folder`. Python finds its files wherever that is unpacked.
    pub async fn python(
        &self,
        packages: &[&str],
        platform: Platform,
        folder: &Path,
    ) -> Result<Fetched> {
        ensure!(
            platform == Platform::HOST,
            "the stand-in profile has builds for {} only",
            Platform::HOST
        );
        let (prefix, archive) = (folder.join("prefix"), folder.join("python.tar"));
        let mut create = Command::new("micromamba");
        create
            .args([
                "create",
                "--yes",
                "--quiet",
                "--no-pyc",
                "--override-channels",
            ])
            .args(["--channel", CHANNEL, "--prefix"])
            .arg(&prefix)
            .args(packages)
            .env("CONDA_PKGS_DIRS", folder.join("cache"))
            .env("MAMBA_ROOT_PREFIX", folder.join("root"));
        host::run(create.env("MAMBA_REGISTER_ENVS", "false")).await?;
        // An image is read-only and need not keep dates, so its bytecode must not depend on them.
        let mut compile = Command::new(prefix.join("bin/python3"));
        compile
            .args(["-I", "-m", "compileall", "-qq", "-f", "-x", "/tests?/"])
            .args(["--invalidation-mode", "unchecked-hash"])
            .arg(prefix.join("lib"));
        host::run(&mut compile).await?;
        let file = std::fs::File::create(&archive)?;
        let pack = move || {
            let mut tar = tar::Builder::new(std::io::BufWriter::new(file));
            tar.follow_symlinks(false);
            tar.mode(tar::HeaderMode::Deterministic);
            for part in ["bin", "lib"] {
                tar.append_dir_all(part, prefix.join(part))?;
            }
            std::io::Write::flush(&mut tar.into_inner()?)
        };
        tokio::task::spawn_blocking(pack).await??;
        Ok(Fetched::built(archive))
    }

    async fn search(&self, package: &str, max_age: Duration) -> Result<Vec<Build>> {
        let key = format!("{CHANNEL} builds of {package}");
        self.store
            .cached(&key, max_age, self.ask_micromamba(package))
            .await
    }

    async fn ask_micromamba(&self, package: &str) -> Result<Vec<Build>> {
        #[derive(Deserialize)]
        struct Answer {
            result: Found,
        }
        #[derive(Deserialize)]
        struct Found {
            pkgs: Vec<Build>,
        }
        ensure!(
            host::has("micromamba"),
            "the stand-in profile needs micromamba on PATH"
        );
        // Searches share micromamba's index, which two at once can leave unreadable.
        let _one_search = self.store.exclusive("micromamba search").await?;
        let mut search = Command::new("micromamba");
        search.args([
            "search",
            "--json",
            "--override-channels",
            "--channel",
            CHANNEL,
            package,
        ]);
        let answer: Answer = serde_json::from_slice(&host::run(&mut search).await?)
            .context("cannot read what `micromamba search` printed")?;
        Ok(answer.result.pkgs)
    }
}
