//! Fetches one module package: the module registry protocol, git, and archives.

use std::io::{BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use tokio_util::io::SyncIoBridge;
use url::Url;

use super::Modules;
use super::address::{Address, Remote};
use super::tree;
use crate::axis::{CommitId, Constraint, Product, Version};
use crate::configuration::join;
use crate::error::bad_input;
use crate::scenario::Files;
use crate::source::access::host_of;
use crate::source::commits::without_password;
use crate::source::git::{self, Git, Trust};
use crate::source::max_listing_age;
use crate::source::registry::Service;
use crate::source::web::{follow, shown};
use crate::store::{Digest, Fetched, ensure_online};

/// A package's files, and the folder that is its module.
#[derive(Serialize, Deserialize)]
pub struct Module {
    pub files: Files,
    pub folder: String,
}

/// Who named a git repository or an archive.
#[derive(Clone, Copy, PartialEq, Eq)]
enum NamedBy {
    Scenario,
    Registry,
}

impl Modules {
    pub(super) async fn fetch(&self, address: &Address, constraint: &Constraint) -> Result<Module> {
        let package = &address.package;
        // Check this before looking in the store, which may hold another scenario's private module.
        self.registries.access.check(&package.host())?;
        let module = match package {
            Remote::Registry { host, path } => {
                let site = shown(&self.registries.site(host)?);
                let version = self.version(host, path, constraint).await?;
                let name = format!("{package} {version}");
                self.stored(&name, &site, self.published(host, path, &version))
                    .await?
            }
            Remote::Git {
                url,
                remote,
                reference,
            } => {
                let trust = self.trust(url, NamedBy::Scenario)?;
                let commit = self.commit(package, remote, reference, trust).await?;
                let name = format!("{} {commit}", shown(url));
                let private = format!("{remote} {trust:?}");
                self.stored(
                    &name,
                    &private,
                    self.checkout(remote, commit.as_str(), trust),
                )
                .await?
            }
            Remote::Archive(url) => {
                let name = format!("{package} {}", Digest::of(url.as_str()).short(8));
                self.stored(&name, url.as_str(), self.archive(url, NamedBy::Scenario))
                    .await?
            }
        };
        module.at(&address.folder)
    }

    /// Fetches `version` from `address`, which has its tag if it is that of a repository.
    pub(super) async fn fetch_version(
        &self,
        version: Version,
        address: Address,
    ) -> Result<(Version, Module)> {
        let exactly = version.to_string().parse().map_err(anyhow::Error::msg)?;
        let module = self.fetch(&address, &exactly).await;
        let module = module.with_context(|| format!("cannot fetch version {version}"))?;
        Ok((version, module))
    }

    /// The module that matrix.lock calls `name`. `origin` keeps it apart from namesakes in the store.
    async fn stored(
        &self,
        name: &str,
        origin: &str,
        fetch: impl Future<Output = Result<Module>>,
    ) -> Result<Module> {
        let name = &format!("module {name}");
        let make = |folder: PathBuf| async move {
            ensure_online(self.offline, "it")?;
            let _task = self.events.task(format!("Fetching the {name}"));
            let (module, path) = (fetch.await?, folder.join("module.json"));
            let mut file = BufWriter::new(std::fs::File::create(&path)?);
            serde_json::to_writer(&mut file, &module)?;
            file.flush()?;
            let checksum = module.checksum();
            self.lock.check_download(name, checksum.as_str())?;
            Ok(Fetched {
                checksum: Some(checksum),
                ..Fetched::built(path)
            })
        };
        let key = format!("{name} from {}", Digest::of(origin));
        let package = self.registries.store.package(&key, make).await?;
        if let Some(checksum) = &package.checksum {
            self.lock.check_download(name, checksum.as_str())?;
        }
        Ok(serde_json::from_reader(BufReader::new(
            std::fs::File::open(&package.main.path)?,
        ))?)
    }

    /// The result of `ask`, from the store while that is recent enough.
    async fn cached<T>(&self, key: &str, ask: impl Future<Output = Result<T>>) -> Result<T>
    where
        T: Serialize + serde::de::DeserializeOwned,
    {
        let ask = async {
            ensure_online(self.offline, "it")?;
            ask.await
        };
        let max_age = max_listing_age(self.offline, self.lock.mode());
        self.registries.store.cached(key, max_age, ask).await
    }

    async fn version(&self, host: &str, path: &str, constraint: &Constraint) -> Result<Version> {
        if let Some(version) = constraint.exact() {
            return Ok(version.clone());
        }
        let key = format!("{host}/{path} {constraint}");
        if let Some(version) = self.lock.module(&key)? {
            return Ok(version);
        }
        let versions = self.published_versions(host, path).await?;
        let newest = versions
            .into_iter()
            .filter(|version| constraint.selects(version))
            .max();
        let newest = newest.with_context(|| format!("it has no version {constraint}"))?;
        self.lock.pin_module(&key, &newest);
        Ok(newest)
    }

    /// The names of the tags of a repository.
    pub(super) async fn tags(&self, url: &Url, remote: &str) -> Result<Vec<String>> {
        let trust = self.trust(url, NamedBy::Scenario)?;
        let ask = async {
            let scratch = self.registries.store.scratch()?;
            let git = Git::open(scratch.path(), trust).await?;
            let listed = git
                .run(&["ls-remote", "--tags", "--refs", "--", remote])
                .await?;
            let names = listed
                .lines()
                .filter_map(|line| line.split_once("\trefs/tags/"));
            Ok(names.map(|(_, name)| name.to_owned()).collect())
        };
        self.cached(&format!("tags of {remote} {trust:?}"), ask)
            .await
    }

    pub(super) async fn published_versions(&self, host: &str, path: &str) -> Result<Vec<Version>> {
        #[derive(Deserialize)]
        struct Listing {
            modules: Vec<Versions>,
        }
        #[derive(Deserialize)]
        struct Versions {
            versions: Vec<Entry>,
        }
        #[derive(Deserialize)]
        struct Entry {
            version: String,
        }
        let list = async {
            let listing = self
                .registries
                .ask(host, Service::Modules, &format!("{path}/versions"))
                .await?;
            let listing: Listing = listing
                .with_context(|| format!("{host} has no such module"))?
                .json()?;
            let entries = listing
                .modules
                .iter()
                .take(1)
                .flat_map(|module| &module.versions);
            Ok(entries
                .filter_map(|entry| entry.version.parse().ok())
                .collect::<Vec<Version>>())
        };
        let site = shown(&self.registries.site(host)?);
        let key = format!("versions of the module {host}/{path} at {site}");
        self.cached(&key, list).await
    }

    async fn published(&self, host: &str, path: &str, version: &Version) -> Result<Module> {
        #[derive(Deserialize)]
        struct Located {
            location: String,
        }
        let ask = async |name: String| {
            self.registries
                .ask(host, Service::Modules, &format!("{path}/{name}/download"))
                .await
        };
        // Some registries keep the `v` of a tag.
        let answer = match ask(version.to_string()).await? {
            None => ask(format!("v{version}")).await?,
            found => found,
        };
        let answer = answer.with_context(|| format!("{host} has no version {version} of it"))?;
        // OpenTofu's registry answers in the body.
        let location = match answer.headers.get("x-terraform-get") {
            Some(header) => header.to_str()?.to_owned(),
            None => answer.json::<Located>()?.location,
        };
        let location = if location.starts_with(['/', '.']) {
            follow(&answer.url, &location)?.into()
        } else {
            location
        };
        let address = Address::parse(&location, Product::Terraform)?;
        let Some(Address { package, folder }) = address else {
            bail!("{host} names no place to fetch it from")
        };
        let module = match &package {
            Remote::Git {
                url,
                remote,
                reference,
            } => {
                self.checkout(remote, reference, self.trust(url, NamedBy::Registry)?)
                    .await
            }
            Remote::Archive(url) => self.archive(url, NamedBy::Registry).await,
            Remote::Registry { .. } => bail!("{host} names another registry"),
        };
        module.with_context(|| package.to_string())?.at(&folder)
    }

    fn trust(&self, url: &Url, named_by: NamedBy) -> Result<Trust> {
        let host = host_of(url);
        let credentials = self.registries.access.lends_credentials(&host);
        if url.scheme() == "ssh" && !credentials {
            return Err(bad_input!(
                "SSH would use your keys; add {host} to `sources.git_credentials` in matrix.yaml to allow that"
            ));
        }
        Ok(Trust::Foreign {
            credentials,
            redirects: named_by == NamedBy::Registry,
        })
    }

    /// The commit that a branch or tag is at.
    async fn commit(
        &self,
        package: &Remote,
        remote: &str,
        reference: &str,
        trust: Trust,
    ) -> Result<CommitId> {
        if reference.len() >= 40
            && let Ok(commit) = reference.parse()
        {
            return Ok(commit);
        }
        if let Some(commit) = self.lock.module(&package.to_string())? {
            return Ok(commit);
        }
        let ask = async {
            let scratch = self.registries.store.scratch()?;
            let names = ["refs/tags/?^{}", "refs/tags/?", "refs/heads/?", "?"]
                .map(|pattern| pattern.replace('?', reference));
            let asked = ["ls-remote", "--", remote]
                .into_iter()
                .chain(names.iter().map(String::as_str))
                .collect_vec();
            let listed = Git::open(scratch.path(), trust).await?.run(&asked).await?;
            let hash = |name: &String| {
                listed
                    .lines()
                    .find_map(|line| line.strip_suffix(&format!("\t{name}")))
            };
            // A name that is not a branch or tag may be an abbreviated hash.
            let commit = names
                .iter()
                .find_map(hash)
                .unwrap_or(reference)
                .parse::<CommitId>();
            commit
                .ok()
                .with_context(|| format!("it has no branch or tag `{reference}`"))
        };
        let commit = self
            .cached(&format!("{reference} of {remote} {trust:?}"), ask)
            .await?;
        self.lock.pin_module(&package.to_string(), &commit);
        Ok(commit)
    }

    async fn checkout(&self, remote: &str, reference: &str, trust: Trust) -> Result<Module> {
        let scratch = self.registries.store.scratch()?;
        let git = Git::open(scratch.path(), trust).await?;
        let shallow = [
            "fetch",
            "--quiet",
            "--depth=1",
            "--no-recurse-submodules",
            "--",
            remote,
            reference,
        ];
        let commit = match git.run(&shallow).await {
            Ok(_) => git.commit("FETCH_HEAD").await?,
            // Some servers do not serve a single commit, and none serves one by an abbreviated hash.
            Err(error) => {
                tracing::debug!(
                    reference,
                    "fetching the whole repository, because {}",
                    without_password(&error.to_string())
                );
                git.fetch_all(remote).await?;
                git.commit(reference).await?
            }
        };
        let mut archive = git.command(&["archive", "--format=tar", &commit]);
        let mut child = archive
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        let output = SyncIoBridge::new(child.stdout.take().context("git has no output")?);
        let files = tokio::time::timeout(
            git::FETCH_TIMEOUT,
            spawn_blocking(move || tree::from_tar(output)),
        )
        .await;
        let files = files.context("git archive did not end in time")???;
        ensure!(
            child.wait().await?.success(),
            "git cannot read the commit {commit}"
        );
        Ok(Module {
            files,
            folder: String::new(),
        })
    }

    async fn archive(&self, url: &Url, named_by: NamedBy) -> Result<Module> {
        let (scratch, task) = (
            self.registries.store.scratch()?,
            self.events.task(shown(url)),
        );
        let path = scratch.path().join("archive");
        let within = (named_by == NamedBy::Scenario).then_some(&self.registries.access);
        self.registries
            .web
            .get(url)
            .within(within)
            .download(&path, tree::MAX_SIZE, &task)
            .await?;
        let files = spawn_blocking(move || tree::from_archive(Path::new(&path))).await??;
        Ok(Module {
            files,
            folder: String::new(),
        })
    }
}

impl Module {
    /// The module in a folder of this one. `*` is an archive's only top folder.
    fn at(self, folder: &str) -> Result<Self> {
        let top = self
            .files
            .0
            .keys()
            .filter_map(|path| Some(path.as_str().split_once('/')?.0))
            .all_equal_value();
        let folder = match (folder.strip_prefix('*'), top) {
            (Some(rest), Ok(top)) => format!("{top}{rest}"),
            _ => folder.to_owned(),
        };
        let inside = join(&self.folder, &folder);
        Ok(Self {
            folder: inside.with_context(|| format!("`{folder}` is not a folder in it"))?,
            ..self
        })
    }

    /// A checksum of the files themselves, which does not depend on how they were packed.
    fn checksum(&self) -> Digest {
        let line = |(path, file): (_, &crate::scenario::File)| {
            format!("{} {} {path}\n", Digest::of(&file.content), file.executable)
        };
        Digest::of(self.files.0.iter().map(line).join("") + &self.folder)
    }
}
