//! What each commit changes, compared with its first parent.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use itertools::Itertools;

use super::{History, LoggedCommit, excluding};

/// A larger file is generated, and is not compared.
const MAX_FILE: u64 = 4 << 20;
/// The most versions of files that are fetched for one range.
const MAX_FILE_VERSIONS: usize = 50_000;
/// If more files than this are missing, no file is compared.
const MAX_MISSING_FILES: usize = 500;

/// A line that a commit adds or removes.
#[derive(Debug, Clone, Copy)]
pub struct ChangedLine<'a> {
    pub path: &'a str,
    /// The nearest line above that starts in the first column, which in Go declares the function.
    pub heading: &'a str,
    pub is_added: bool,
    pub text: &'a str,
}

/// A file that a commit changes.
pub struct ChangedFile {
    /// The position of the commit in the list that was given.
    pub commit: usize,
    pub path: String,
    /// The hashes of the file before and after. A file that is added or deleted has just one.
    blobs: Vec<String>,
}

impl History {
    /// The files that fit `pathspecs` and that each of `commits` changes.
    pub async fn changed_files(
        &self,
        commits: &[LoggedCommit],
        pathspecs: &[&str],
    ) -> Result<Vec<ChangedFile>> {
        let ends = commits
            .iter()
            .flat_map(|commit| [&commit.hash, &commit.parent]);
        self.fetch_trees(&ends.unique().collect_vec()).await?;
        let mut files = Vec::new();
        let add = |commit: usize, line: &str| {
            if let Some((fields, path)) = line.split_once('\t') {
                let hashes = fields.split(' ').skip(2).take(2);
                let blobs = hashes.filter(|hash| hash.contains(|digit| digit != '0'));
                files.push(ChangedFile {
                    commit,
                    path: path.to_owned(),
                    blobs: blobs.map(str::to_owned).collect(),
                });
            }
        };
        self.diff_tree(commits, &["--raw", "--no-renames"], pathspecs, add)
            .await?;
        Ok(files)
    }

    /// Gives `visit` each changed line of `files`, with the position of its commit. The arguments
    /// are those of [`Self::changed_files`], and its result. It returns the paths that it could not read.
    pub async fn changed_lines<'a>(
        &self,
        commits: &[LoggedCommit],
        pathspecs: &[&str],
        files: &'a [ChangedFile],
        mut visit: impl FnMut(usize, ChangedLine),
    ) -> Result<BTreeSet<&'a str>> {
        let every_path = || files.iter().map(|file| file.path.as_str()).collect();
        if files.len() > MAX_FILE_VERSIONS {
            return Ok(every_path());
        }
        let blobs = files
            .iter()
            .flat_map(|file| &file.blobs)
            .map(String::as_str);
        let sizes = self.fetch_objects(blobs).await?;
        let is_readable = |blob: &String| sizes.get(blob).is_some_and(|size| *size <= MAX_FILE);
        let unread: BTreeSet<&str> = files
            .iter()
            .filter(|file| !file.blobs.iter().all(is_readable))
            .map(|file| file.path.as_str())
            .collect();
        if unread.len() > MAX_MISSING_FILES {
            return Ok(every_path());
        }
        let left_out = unread.iter().map(|path| excluding(path)).collect_vec();
        let mut pathspecs = pathspecs.to_vec();
        pathspecs.extend(left_out.iter().map(String::as_str));

        let mut patch = PatchReader::default();
        let read = |commit: usize, line: &str| {
            if let Some(changed) = patch.read(line) {
                visit(commit, changed);
            }
        };
        let options = [
            "--patch",
            "--unified=0",
            "--no-prefix",
            "--find-renames",
            "-l50",
        ];
        self.diff_tree(commits, &options, &pathspecs, read).await?;
        Ok(unread)
    }

    /// Runs one `git diff-tree` for all of `commits`, and says which commit each line is about.
    async fn diff_tree(
        &self,
        commits: &[LoggedCommit],
        options: &[&str],
        pathspecs: &[&str],
        mut visit: impl FnMut(usize, &str),
    ) -> Result<()> {
        let hashes = commits.iter().map(|commit| commit.hash.as_str());
        let positions: HashMap<&str, usize> = hashes.zip(0..).collect();
        let input = commits
            .iter()
            .map(|commit| format!("{} {}\n", commit.hash, commit.parent));
        let start = ["-c", "core.quotePath=false", "diff-tree", "--stdin", "-r"];
        let arguments = [&start[..], options, &["--"], pathspecs].concat();
        let mut current = 0;
        let read = |line: &str| {
            // No line of a diff is a bare hash: the lines of files start with a sign.
            let is_content = line.starts_with(['+', '-']);
            if !is_content && let Some(position) = positions.get(line) {
                current = *position;
            } else {
                visit(current, line);
            }
        };
        self.git.stream(&arguments, input.collect(), read).await
    }
}

/// Follows a patch line by line.
#[derive(Default)]
struct PatchReader {
    path: String,
    heading: String,
    is_in_hunk: bool,
}

impl PatchReader {
    fn read<'a>(&'a mut self, line: &'a str) -> Option<ChangedLine<'a>> {
        if line.starts_with("diff ") {
            self.is_in_hunk = false;
        } else if let Some(rest) = line.strip_prefix("@@ ") {
            self.is_in_hunk = true;
            let heading = rest.split_once("@@ ").map_or("", |(_, heading)| heading);
            heading.clone_into(&mut self.heading);
        } else if !self.is_in_hunk {
            let path = line.strip_prefix("--- ").or(line.strip_prefix("+++ "))?;
            if path != "/dev/null" {
                path.trim_end_matches('\t').clone_into(&mut self.path);
            }
        } else if let Some(text) = line.strip_prefix(['+', '-']) {
            // A hunk may itself start a function, and its later lines then belong to that one.
            if text.starts_with(char::is_alphabetic) {
                text.clone_into(&mut self.heading);
            }
            return Some(ChangedLine {
                path: &self.path,
                heading: &self.heading,
                is_added: line.starts_with('+'),
                text,
            });
        }
        None
    }
}
