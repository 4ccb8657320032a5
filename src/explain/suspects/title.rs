//! The title and pull request of a commit, by the conventions of GitHub and of backport tools.

use crate::axis::CommitId;
use crate::text::{collapse, regex, shorten};

const MAX_TITLE: usize = 200;

/// What a commit's message says about it.
#[derive(Debug, PartialEq, Eq)]
pub struct Heading {
    pub title: String,
    pub pull: Option<u64>,
}

impl Heading {
    pub fn of(message: &str) -> Self {
        let mut lines = message.lines().filter(|line| !line.trim().is_empty());
        let subject = lines.next().unwrap_or_default();
        let merge = regex!(r"^Merge pull request #([0-9]+) from ").captures(subject);
        let squash = regex!(r"^(.*?)\s*\(#([0-9]+)\)\s*$").captures(subject);
        let (title, pull) = match (&merge, &squash) {
            (Some(merge), _) => (lines.next().unwrap_or(subject), merge[1].parse().ok()),
            (_, Some(squash)) => (&squash[1], squash[2].parse().ok()),
            _ => (subject, None),
        };
        let title = regex!(r"^Backport of (.+) into \S+$").replace(title.trim(), "$1");
        Self {
            title: shorten(&collapse(&title), MAX_TITLE),
            pull,
        }
    }

    /// The commit that has the real title, if this title only says that it is a backport.
    pub fn original(&self) -> Option<CommitId> {
        originals(&self.title).next()
    }
}

/// The commits that `message` says were copied.
pub fn originals(message: &str) -> impl Iterator<Item = CommitId> {
    regex!(r"(?i)(?:backport of|cherry[ -]picked from) commit ([0-9a-f]{40,64})")
        .captures_iter(message)
        .filter_map(|found| found[1].parse().ok())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("Fix a thing (#12)\n\nBecause.", "Fix a thing", Some(12))]
    #[case(
        "Merge pull request #7 from a/b\n\nFix a thing",
        "Fix a thing",
        Some(7)
    )]
    #[case(
        "Merge pull request #7 from a/b\n\nBackport of Fix a thing into v1.9",
        "Fix a thing",
        Some(7)
    )]
    #[case("Fix #3 at last", "Fix #3 at last", None)]
    #[case("", "", None)]
    fn a_message_gives_its_title_and_pull_request(
        #[case] message: &str,
        #[case] title: &str,
        #[case] pull: Option<u64>,
    ) {
        let title = title.to_owned();
        assert_eq!(Heading::of(message), Heading { title, pull });
    }
}
