//! `import`: the text of an issue as a scenario. Nothing in it is run, and no command in it other
//! than a core's becomes a step.

mod code;
mod files;
mod github;
mod steps;
mod symptom;
mod thread;
mod versions;

use anyhow::Result;
pub use github::IssueUrl;
use itertools::Itertools;
pub use thread::Thread;

use self::thread::Post;
use crate::capture::Draft;
use crate::error::bad_input;
use crate::scenario::Scenario;
use crate::text::regex;

/// Makes a scenario of an issue's text. It fails only if the text has nothing to make one from.
pub fn parse(text: &str) -> Result<Draft> {
    Thread::from_text(text).draft(None)
}

impl Thread {
    /// The scenario that the thread describes. `comment` is the post to believe first: 0 is the issue.
    pub fn draft(&self, comment: Option<usize>) -> Result<Draft> {
        let mut posts = self
            .posts
            .iter()
            .filter(|post| !post.is_by_bot())
            .collect_vec();
        if let Some(number) = comment {
            let last = self.posts.len().saturating_sub(1);
            let chosen = self
                .posts
                .get(number)
                .ok_or_else(|| bad_input!("--comment {number}: the last comment is {last}"))?;
            posts.retain(|post| post.number != number);
            posts.insert(0, chosen);
        }
        let mut draft = Draft::default();
        if let Some(scenario) = pasted(
            &posts[..comment.map_or(posts.len(), |_| 1)],
            &mut draft.notes,
        ) {
            return Ok(Draft { scenario, ..draft });
        }
        draft.scenario.title = self.title.clone();
        draft.scenario.issue = self.url.clone();
        steps::read(&posts, &mut draft);
        files::read(&posts, comment.is_some(), &mut draft);
        versions::read(&posts, &mut draft);
        symptom::read(&posts, &mut draft);
        let scenario = &draft.scenario;
        if scenario.files.0.is_empty() && scenario.matrix.is_empty() && scenario.expect.is_empty() {
            return Err(bad_input!(
                "the text has no configuration, no version and no error; is it a bug report?"
            ));
        }
        files::check(&mut draft);
        draft.add_clouds();
        Ok(draft)
    }
}

/// The last scenario that someone pasted.
fn pasted(posts: &[&Post], notes: &mut Vec<String>) -> Option<Scenario> {
    let fences = posts.iter().rev().flat_map(|post| {
        post.fences()
            .into_iter()
            .rev()
            .map(move |fence| (post, fence.text))
    });
    for (post, text) in fences.filter(|(_, text)| regex!(r"(?m)^files:").is_match(text)) {
        match Scenario::parse(&text, "the fence") {
            Ok(scenario) => {
                notes.push(format!(
                    "This is the scenario that was pasted in {}.",
                    post.place()
                ));
                return Some(scenario);
            }
            Err(error) => notes.push(format!(
                "What looks like a scenario in {} does not load: {error}",
                post.place()
            )),
        }
    }
    None
}
