//! The commits between two releases that most likely changed the outcome.
//!
//! [`clues`] gathers what is known about the bug, [`digest`] reads each commit against that, and
//! [`rank`] orders them. With `--to-commit`, [`confirm`] then builds and runs commits.

mod clues;
mod confirm;
mod digest;
mod options;
mod rank;
mod reference;
mod search;
mod terms;
mod title;

use std::collections::HashSet;

use anyhow::{Context, Result};
use itertools::Itertools;
pub use options::HistoryOptions;
use serde::{Deserialize, Serialize};

use self::clues::Clues;
use self::digest::{CommitDigest, PATHSPECS};
use self::rank::Ranked;
use self::reference::Reference;
use self::title::Heading;
use super::schema::SchemaChange;
use super::{Cause, Side, builds};
use crate::axis::{Axis, CommitId, Component, Product, Version};
use crate::binary::Module;
use crate::runner::{Interrupted, Scheduler, Session};
use crate::source::{CommitRange, History, LoggedCommit, Origin};
use crate::text::count;
use crate::yaml::is_default;

const MAX_SUSPECTS: usize = 3;

/// A commit that may have changed the outcome.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Suspect {
    /// The whole hash.
    pub commit: CommitId,
    pub title: String,
    /// The number of its pull request.
    pub pull: Option<u64>,
    /// The reasons to suspect it, the strongest first.
    pub why: Vec<String>,
    /// The pull request's page, else the commit's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub link: Option<String>,
    /// Little sets it apart from the other commits.
    #[serde(default)]
    pub weak: bool,
    /// It was built and run, and so was its parent, and the outcome changes between the two.
    #[serde(default)]
    pub confirmed: bool,
    /// If it upgrades a dependency in the panic's stack, the likely commit in that dependency.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upstream: Option<Box<Suspect>>,
}

/// What the source repository says about a boundary.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Suspects {
    /// The most likely first.
    pub suspects: Vec<Suspect>,
    /// How many commits between the two releases change the program.
    #[serde(skip_serializing_if = "is_default")]
    pub ranked_commits: usize,
    /// What could not be read or built, and why.
    #[serde(skip_serializing_if = "is_default")]
    pub history_notes: Vec<String>,
    /// Whether `--to-commit` was given, and no commit could be confirmed.
    #[serde(skip_serializing_if = "is_default")]
    pub commit_unconfirmed: bool,
}

/// Looks for the commit behind one boundary.
pub(super) struct Investigation<'a> {
    pub scheduler: &'a Scheduler<'a>,
    pub axis: &'a Axis,
    pub component: &'a Component,
    pub sides: &'a [Side; 2],
    pub options: &'a HistoryOptions,
}

/// The commits of one repository between two versions, in order of suspicion.
struct Ranking {
    history: History,
    /// Such as `github.com/a/b`, for links.
    repository: Option<String>,
    range: CommitRange,
    /// For each commit of the range.
    headings: Vec<Heading>,
    digests: Vec<CommitDigest>,
    ranked: Vec<Ranked>,
}

impl Investigation<'_> {
    /// Ranks the commits, and confirms one if asked to. A repository that cannot be read is noted,
    /// and is no error. `causes` has what was found so far, and gains the confirmed commit.
    pub async fn run(
        &self,
        schema_changes: &[SchemaChange],
        causes: &mut Vec<Cause>,
    ) -> Result<Suspects> {
        let mut found = Suspects::default();
        let [Some(older), Some(newer)] = self.sides.each_ref().map(|side| side.revision.release())
        else {
            return Ok(found);
        };
        // A history can take minutes to fetch, which a confirmed cause makes needless.
        let is_asked_for = self.options.repo.is_some() || self.options.to_commit;
        if !is_asked_for && causes.iter().any(|cause| cause.confirmed) {
            return Ok(found);
        }
        let mut clues = self.clues(None);
        clues.add_findings(schema_changes, causes);
        let ranking = self.rank_releases([older, newer], &clues, &mut found);
        let ranking = self.session().interrupt.run_until_cancelled(ranking).await;
        let ranking = match ranking.ok_or(Interrupted)? {
            Ok(ranking) => ranking,
            Err(error) => {
                found
                    .history_notes
                    .push(format!("No commits were ranked: {error:#}."));
                found.commit_unconfirmed = self.options.to_commit;
                return Ok(found);
            }
        };
        if self.options.to_commit {
            confirm::confirm(self, &ranking, &mut found, causes).await?;
        }
        Ok(found)
    }

    fn session(&self) -> &Session {
        self.scheduler.session
    }

    fn clues(&self, module: Option<&str>) -> Clues {
        Clues::of(self.sides, self.component, self.session().profile, module)
    }

    /// Ranks the program's own commits, and puts the first of them into `found`.
    async fn rank_releases(
        &self,
        versions: [&Version; 2],
        clues: &Clues,
        found: &mut Suspects,
    ) -> Result<Ranking> {
        let repository = self.repository();
        let origin = match &self.options.repo {
            Some(origin) => origin.clone(),
            None => {
                let unnamed = "the binary names no source repository; pass --repo PATH_OR_URL";
                self.public_origin(repository.as_deref().context(unnamed)?, "--repo PATH")?
            }
        };
        let [older, newer] = versions.map(Reference::of_release);
        let mut ranking = self
            .read(
                &origin,
                repository,
                [&older, &newer],
                clues,
                &mut found.history_notes,
            )
            .await
            .with_context(|| format!("cannot read {origin}"))?;

        let mut upstream = None;
        if let Some((module, _)) = clues.dependencies.first() {
            match self
                .follow_dependency(module, &mut ranking, &mut found.history_notes)
                .await
            {
                Ok(followed) => upstream = followed,
                Err(error) => found.history_notes.push(format!(
                    "The commits of {module} were not ranked: {error:#}."
                )),
            }
            ranking.rank(clues);
        }
        found.ranked_commits = ranking.ranked.len();
        if ranking.ranked.is_empty() {
            found
                .history_notes
                .push("No commit between the two releases changes Go code.".to_owned());
        }
        for ranked in ranking.ranked.iter().take(MAX_SUSPECTS) {
            let mut suspect = ranking.suspect(ranked.commit);
            if let Some((_, commit)) = upstream.take_if(|(upgrade, _)| *upgrade == ranked.commit) {
                suspect.upstream = Some(Box::new(commit));
            }
            found.suspects.push(suspect);
        }
        Ok(ranking)
    }

    /// Ranks the commits of a dependency that changed. Returns its most likely commit, and the
    /// position in `ranking` of the upgrade that brought that in. Other upgrades stop counting.
    async fn follow_dependency(
        &self,
        module: &str,
        ranking: &mut Ranking,
        notes: &mut Vec<String>,
    ) -> Result<Option<(usize, Suspect)>> {
        let [before, after] = self.sides;
        let changes = builds::changed_dependencies(before, after);
        let change = changes.iter().find(|change| change.path == module);
        let Some((old, new)) = change.and_then(|change| change.old.zip(change.new)) else {
            return Ok(None);
        };
        let repository =
            Origin::repository_of(&new.path).context("its path names no repository")?;
        let origin = match self.options.dependency_repository(module) {
            Some(origin) => origin.clone(),
            None => self.public_origin(repository, &format!("--dependency-repo {module}=PATH"))?,
        };
        let ends = [old, new].map(Reference::of_module);
        let clues = self.clues(Some(module));
        let dependency = self
            .read(
                &origin,
                Some(repository.to_owned()),
                ends.each_ref(),
                &clues,
                notes,
            )
            .await
            .with_context(|| format!("cannot read {origin}"))?;
        let Some(first) = dependency.ranked.first() else {
            return Ok(None);
        };
        let suspect = dependency.suspect(first.commit);

        let mut upgrade = None;
        for (position, digest) in ranking.digests.iter().enumerate() {
            let Some(version) = digest.upgrades.get(module) else {
                continue;
            };
            let upgraded = Module {
                path: new.path.clone(),
                version: version.clone(),
            };
            let commit = Reference::of_module(&upgraded)
                .resolve(&dependency.history)
                .await?;
            if dependency
                .history
                .is_ancestor(&suspect.commit, &commit)
                .await
            {
                upgrade = Some(position);
                break;
            }
        }
        let Some(upgrade) = upgrade else {
            return Ok(None);
        };
        for (position, digest) in ranking.digests.iter_mut().enumerate() {
            if position != upgrade && !suspect.weak {
                digest.upgrades.remove(module);
            }
        }
        Ok(Some((upgrade, suspect)))
    }

    /// Reads and ranks the commits between the two `ends`.
    async fn read(
        &self,
        origin: &Origin,
        repository: Option<String>,
        [older, newer]: [&Reference; 2],
        clues: &Clues,
        notes: &mut Vec<String>,
    ) -> Result<Ranking> {
        let session = self.session();
        let _task = session
            .events
            .task(format!("Reading the commits of {origin}"));
        let history = History::open(&session.store, origin, session.options.offline).await?;
        let (older, newer) = (
            older.resolve(&history).await?,
            newer.resolve(&history).await?,
        );
        let range = history.between(&older, &newer).await?;
        let commits = &range.commits;

        let headings = headings(&history, commits).await?;
        let mut digests = std::iter::zip(commits, &headings)
            .map(|(commit, heading)| CommitDigest::new(commit, &heading.title, clues))
            .collect_vec();
        let files = history.changed_files(commits, &PATHSPECS).await?;
        for file in &files {
            digests[file.commit].add_file(&file.path, clues);
        }
        let lines = history.changed_lines(commits, &PATHSPECS, &files, |commit, line| {
            digests[commit].add_line(line, clues)
        });
        match lines.await {
            Ok(unread) if unread.is_empty() => {}
            Ok(unread) => notes.push(format!(
                "The ranking did not see the changes to {} of {origin}, missing or too large.",
                count(unread.len(), "file")
            )),
            Err(error) => notes.push(format!(
                "The ranking saw only messages and file names: {error:#}."
            )),
        }
        digest::assign_changelog(&mut digests, commits, clues);
        let mut ranking = Ranking {
            history,
            repository,
            range,
            headings,
            digests,
            ranked: Vec::new(),
        };
        ranking.rank(clues);
        Ok(ranking)
    }

    /// The program's repository, such as `github.com/a/b`: by its build information, else by the
    /// naming rule of the public registries.
    fn repository(&self) -> Option<String> {
        let main_module = self.sides[1].go().and_then(|go| go.main.as_deref());
        if let Some(repository) = main_module.and_then(Origin::repository_of) {
            return Some(repository.to_owned());
        }
        match self.component {
            Component::Core(Product::Terraform) => {
                Some("github.com/hashicorp/terraform".to_owned())
            }
            Component::Core(Product::OpenTofu) => Some("github.com/opentofu/opentofu".to_owned()),
            Component::Provider(id) if id.host.is_none() => {
                Some(format!("github.com/{}/{}", id.namespace, id.program()))
            }
            Component::Provider(_) => None,
        }
    }

    /// `flag` is how to name a clone instead.
    fn public_origin(&self, repository: &str, flag: &str) -> Result<Origin> {
        let session = self.session();
        let sources = &session.project.settings.sources;
        Origin::named_by_binary(
            repository,
            session.profile,
            sources,
            &session.options.grants,
        )
        .map_err(|error| anyhow::anyhow!("{error}; or name a clone of {repository} with {flag}"))
    }
}

impl Ranking {
    fn rank(&mut self, clues: &Clues) {
        let messages = self.range.only_in_older.iter();
        let backported: HashSet<CommitId> = messages
            .flat_map(|message| title::originals(message))
            .collect();
        let is_in_both = |position: usize| {
            let LoggedCommit { hash, merged, .. } = &self.range.commits[position];
            backported.contains(hash) || merged.iter().any(|(hash, _)| backported.contains(hash))
        };
        self.ranked = rank::rank(&self.digests, clues, is_in_both);
    }

    /// Describes the commit at `position` in the range.
    fn suspect(&self, position: usize) -> Suspect {
        let commit = &self.range.commits[position];
        let heading = &self.headings[position];
        let link = self
            .repository
            .as_ref()
            .map(|repository| match heading.pull {
                Some(number) if repository.starts_with("github.com/") => {
                    format!("https://{repository}/pull/{number}")
                }
                _ => format!("https://{repository}/commit/{}", commit.hash),
            });
        let ranked = self.ranked.iter().find(|ranked| ranked.commit == position);
        Suspect {
            commit: commit.hash.clone(),
            title: heading.title.clone(),
            pull: heading.pull,
            why: ranked.map(|ranked| ranked.why.clone()).unwrap_or_default(),
            link,
            weak: ranked.is_none_or(|ranked| ranked.is_weak),
            confirmed: false,
            upstream: None,
        }
    }
}

/// The heading of each of `commits`. A backport gets the title of its original.
async fn headings(history: &History, commits: &[LoggedCommit]) -> Result<Vec<Heading>> {
    let mut headings = commits
        .iter()
        .map(|commit| Heading::of(&commit.message))
        .collect_vec();
    let originals = headings.iter().filter_map(Heading::original).collect_vec();
    let messages = history.messages(&originals).await?;
    for heading in &mut headings {
        if let Some(message) = heading
            .original()
            .and_then(|original| messages.get(&original))
        {
            heading.title = Heading::of(message).title;
        }
    }
    Ok(headings)
}
