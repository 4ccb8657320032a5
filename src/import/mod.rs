//! `import`: the text of an issue as a scenario. Nothing in it is run, and no command in it other
//! than a core's becomes a step.

mod claim;
mod code;
mod console;
mod diagnostic;
mod files;
mod gaps;
mod github;
mod image;
mod logs;
mod markdown;
mod module;
mod steps;
mod symptom;
mod thread;
mod upgrade;
mod versions;

use anyhow::Result;
pub use claim::{Claim, ReportedChange, ReportedCrash};
pub use diagnostic::ReportedDiagnostic;
pub use github::IssueUrl;
use itertools::Itertools;
pub use module::ReportedModule;
pub use symptom::expect;
pub use thread::Thread;
pub use versions::is_mentioned;

use self::files::CodeChoice;
use self::thread::{Post, Section};
use crate::capture::Draft;
use crate::error::bad_input;
use crate::scenario::Scenario;
use crate::text::{regex, shorten};

/// How many comments with configuration are offered as other readings.
const MAX_OTHER_POSTS: usize = 4;

/// What is said of a report whose configuration is Terragrunt's.
pub const TERRAGRUNT: &str = "This is a Terragrunt report, and tfrepro runs only Terraform and OpenTofu. \
    It needs the module's own .tf files, and the inputs that Terragrunt gives it.";

/// One way to read a thread.
#[derive(Debug, Clone, Default)]
pub struct Reading {
    pub draft: Draft,
    pub claim: Option<Claim>,
    /// The notes of `draft` that say what was guessed, chosen or left out.
    pub assumptions: Vec<String>,
    /// Whether the thread lists no commands.
    pub steps_are_guessed: bool,
    /// Whether someone pasted the scenario whole.
    pub is_pasted: bool,
    /// Whether the issue has Terragrunt's configuration or version.
    pub is_terragrunt: bool,
    pub module: Option<ReportedModule>,
}

/// Makes a scenario of an issue's text. It fails only if the text has nothing to make one from.
pub fn parse(text: &str) -> Result<Draft> {
    Thread::from_text(text).draft(None)
}

impl Thread {
    /// The scenario that the thread describes. `comment` is the post to believe first: 0 is the issue.
    pub fn draft(&self, comment: Option<usize>) -> Result<Draft> {
        let reading = self.read(
            &self.posts_in_order(comment)?,
            comment.is_some(),
            CodeChoice::Usual,
        );
        let scenario = &reading.draft.scenario;
        if scenario.files.0.is_empty() && reading.is_terragrunt {
            return Err(bad_input!("{TERRAGRUNT}"));
        }
        if scenario.files.0.is_empty() && scenario.matrix.is_empty() && scenario.expect.is_empty() {
            return Err(bad_input!(
                "the text has no configuration, no version and no error; is it a bug report?"
            ));
        }
        Ok(reading.draft)
    }

    /// The reading that [`Self::draft`] takes, then the others that give another scenario. They have
    /// the first one's claim, since a comment's own error may be another bug, or else the title's.
    pub fn readings(&self, comment: Option<usize>) -> Result<Vec<Reading>> {
        let (posts, chosen) = (self.posts_in_order(comment)?, comment.is_some());
        let first = self.read(&posts, chosen, CodeChoice::Usual);
        if first.is_pasted {
            return Ok(vec![first]);
        }
        let mut others = Vec::new();
        if let Some(post) = posts.first() {
            let mut upgraded = first.clone();
            if upgraded
                .draft
                .scenario
                .steps
                .iter()
                .all(|step| step.with.is_empty())
            {
                let title = self.title.as_deref().unwrap_or_default();
                let prose = post.text(&[Section::Other, Section::Actual, Section::Expected]);
                upgrade::read(&format!("{title}\n{prose}"), &mut upgraded.draft);
            }
            others.push((
                upgraded,
                "The upgrade that the issue tells of is one of the steps.".to_owned(),
            ));
        }
        for (choice, departure) in [
            (
                CodeChoice::LastForm,
                "Of a block that is given twice, the last form was taken.",
            ),
            (
                CodeChoice::Everywhere,
                "Code from all parts of the issue was taken.",
            ),
        ] {
            others.push((self.read(&posts, chosen, choice), departure.to_owned()));
        }
        let with_code = posts
            .iter()
            .skip(1)
            .filter(|post| !code::configuration(post).is_empty());
        for post in with_code.take(MAX_OTHER_POSTS) {
            let mut reading = self.read(
                &self.posts_in_order(Some(post.number))?,
                true,
                CodeChoice::Usual,
            );
            if first.claim.is_some() {
                reading.claim.clone_from(&first.claim);
                reading
                    .draft
                    .scenario
                    .expect
                    .clone_from(&first.draft.scenario.expect);
                reading
                    .draft
                    .scenario
                    .symptom
                    .clone_from(&first.draft.scenario.symptom);
            }
            others.push((
                reading,
                format!("What {} says was preferred to the issue.", post.place()),
            ));
        }
        let mut readings = vec![first];
        for (mut reading, departure) in others {
            if readings
                .iter()
                .all(|known| known.draft.scenario != reading.draft.scenario)
            {
                reading.assumptions.insert(0, departure);
                readings.push(reading);
            }
        }
        let with_crash = self.with_crash_of_title(&readings);
        readings.extend(with_crash);
        Ok(readings)
    }

    /// If the title tells of a crash and the text shows something else, `readings` with that crash.
    fn with_crash_of_title(&self, readings: &[Reading]) -> Vec<Reading> {
        let Some(crash) = self.title.as_deref().and_then(claim::told_crash) else {
            return Vec::new();
        };
        let mut readings = readings.to_vec();
        readings.retain(|reading| matches!(reading.claim, Some(Claim::Diagnostic(_))));
        for reading in &mut readings {
            symptom::expect(&crash, &mut reading.draft);
            reading.claim = Some(crash.clone());
            reading.assumptions.push(
                "The symptom is the crash that the title tells of, and not the message in the text."
                    .to_owned(),
            );
        }
        readings
    }

    /// The posts that people wrote, with `comment` first.
    fn posts_in_order(&self, comment: Option<usize>) -> Result<Vec<&Post>> {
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
        Ok(posts)
    }

    /// `chosen` says that the first of `posts` is to be believed even where another looks fuller.
    fn read(&self, posts: &[&Post], chosen: bool, choice: CodeChoice) -> Reading {
        let Some(first) = posts.first() else {
            return Reading::default();
        };
        let mut draft = Draft::default();
        if let Some(scenario) = pasted(if chosen { &posts[..1] } else { posts }, &mut draft.notes) {
            return Reading {
                draft: Draft { scenario, ..draft },
                is_pasted: true,
                ..Reading::default()
            };
        }
        draft.scenario.title = self.title.clone();
        draft.scenario.issue = self.url.clone();
        let steps_are_guessed = steps::read(posts, &mut draft);
        files::read(posts, chosen, choice, &mut draft);
        console::read(first, steps_are_guessed, &mut draft);
        image::read(posts, &mut draft);
        versions::read(posts, self.url.as_deref(), &mut draft);
        upgrade::read(&first.text(&[Section::Steps]), &mut draft);
        let assumptions = draft.notes.clone();
        let claim = self.claim(posts, &mut draft);
        let text = first.text(&[]);
        let is_terragrunt = code::named_parts(first).iter().any(code::is_terragrunt)
            || regex!(r"(?im)^\W*terragrunt(?: version)?\W+v?[0-9]|terragrunt\.hcl")
                .is_match(&text);
        if is_terragrunt {
            draft.notes.push(TERRAGRUNT.to_owned());
        }
        gaps::note(&mut draft);
        draft.add_clouds();
        let url = self.url.as_deref().unwrap_or_default();
        let module = ReportedModule::of(url, &text);
        Reading {
            draft,
            claim,
            assumptions,
            steps_are_guessed,
            is_pasted: false,
            is_terragrunt,
            module,
        }
    }

    /// Finds what the thread says goes wrong, and makes the scenario expect it.
    fn claim(&self, posts: &[&Post], draft: &mut Draft) -> Option<Claim> {
        let shown = posts
            .iter()
            .find_map(|post| Some((post, claim::shown_in(post, &draft.scenario)?)));
        let told = || {
            let post = posts.first()?;
            Some((
                post,
                claim::told_in(self.title.as_deref().unwrap_or_default(), post)?,
            ))
        };
        let Some((post, claim)) = shown.or_else(told) else {
            draft.notes.push(
                "Not found: an error. Nothing tells the bug from a good run until you add `match` or `expect`."
                    .to_owned(),
            );
            return None;
        };
        draft.notes.push(format!(
            "Reported in {}: {}",
            post.place(),
            shorten(&claim.to_string(), 400)
        ));
        symptom::expect(&claim, draft);
        Some(claim)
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
