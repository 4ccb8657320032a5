//! What a cell may do to a real account. Every such decision is made here, and is pure.
//!
//! There are two questions. Before anything runs: may a step of this kind run at all? Then, before
//! each `apply` or `destroy`: may it make the writes in its plan?

use anyhow::{Result, bail};
use itertools::Itertools;
use serde_json::Value;

use super::ledger::Ledger;
use super::object::Object;
use super::plan::Write;
use super::state;
use crate::configuration::has_remote_state;
use crate::matrix::{Cell, WriteAccess};
use crate::scenario::{Action, CommandLine, FilePath, Scenario, Step, step_ids};
use crate::terraform::Subcommand;
use crate::text::list;

const READ_ONLY_WAY: &str = "Most reports need only `plan` over captured state \
    (`tfrepro new --state ADDRESS -- terraform plan`), which only reads";
const MADE_UP: &str = "the scenario holds made-up values, which must not reach an object that existed; \
    a `plan` step shows the change without making it";

/// What a step can do at a real host.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Reads,
    /// It changes the state and nothing else.
    WritesState,
    /// It makes the writes of a plan, which can be checked first.
    AppliesPlan,
    /// It may write, and what it will write cannot be known first.
    Unchecked,
}

impl Effect {
    pub fn of(action: &Action) -> Self {
        match action {
            Action::Core(line) => Self::of_command(line),
            Action::Shell(_) => Self::Unchecked,
        }
    }

    /// A subcommand that the harness does not know counts as one that writes.
    fn of_command(line: &CommandLine) -> Self {
        use Subcommand::*;
        let (_, _, arguments) = line.parts();
        let has = |flag: &str| {
            arguments
                .iter()
                .any(|word| word.trim_start_matches('-') == flag)
        };
        match Subcommand::of_line(line) {
            Init if has("migrate-state") || has("force-copy") => Self::WritesState,
            Init | Validate | Plan | Show | Output | Console | Fmt | Version | Providers
            | Graph | Get | Metadata | Modules | Query => Self::Reads,
            State | Workspace if arguments.first().is_some_and(|word| only_lists(word)) => {
                Self::Reads
            }
            State | Workspace | Import | Refresh | Taint | Untaint | ForceUnlock => {
                Self::WritesState
            }
            Apply | Destroy => Self::AppliesPlan,
            Test | Shell | Other(_) => Self::Unchecked,
        }
    }
}

fn only_lists(word: &str) -> bool {
    matches!(word, "list" | "show" | "pull")
}

/// The rules for one cell that reaches a real host.
#[derive(Debug, Clone)]
pub struct Policy {
    pub access: WriteAccess,
    /// Whether the configuration keeps its state in a backend, which is then a real object too.
    pub remote_state: bool,
    planted_state: bool,
    made_up_values: bool,
    live_names: bool,
    unread_state: bool,
}

impl Policy {
    pub fn new(cell: &Cell, access: WriteAccess) -> Self {
        let scenario = cell.scenario();
        let steps = scenario.steps_of(cell.axes.variant());
        let texts = all_texts(scenario, cell, &steps);
        let has_objects = |text: &str| {
            serde_json::from_str::<Value>(text)
                .is_ok_and(|state| !state::objects(&state).is_empty())
        };
        Self {
            access,
            remote_state: texts
                .iter()
                .any(|(path, text)| has_remote_state(path, text)),
            planted_state: texts.iter().any(|(_, text)| has_objects(text)),
            made_up_values: scenario.made_up_values,
            live_names: scenario.live_infrastructure.is_some(),
            unread_state: scenario
                .live_infrastructure
                .as_ref()
                .is_some_and(|live| live.unread_state),
        }
    }

    /// Fails if any of `steps` is of a kind that may not run.
    pub fn check_steps(&self, steps: &[Step]) -> Result<()> {
        for (step, id) in steps.iter().zip(step_ids(steps)) {
            self.check_effect(&format!("step {id}"), Effect::of(&step.action), false)?;
        }
        Ok(())
    }

    /// Fails if `subject`, such as "step apply", may not have `effect`. `imported` says that earlier
    /// steps have put objects that existed into the state.
    pub fn check_effect(&self, subject: &str, effect: Effect, imported: bool) -> Result<()> {
        let meets_existing = self.remote_state || self.planted_state || imported;
        let needed = match effect {
            Effect::Reads => return Ok(()),
            Effect::WritesState if !self.remote_state => return Ok(()),
            Effect::WritesState => WriteAccess::ExistingObjects,
            Effect::AppliesPlan => WriteAccess::CreatedObjects,
            Effect::Unchecked if self.live_names => bail!(
                "{subject} is refused, even with --allow-write: what it writes cannot be checked first, and \
                 this scenario has the names of live infrastructure. {READ_ONLY_WAY}"
            ),
            Effect::Unchecked if meets_existing && self.made_up_values => {
                bail!("{subject} is refused, even with --allow-write: {MADE_UP}")
            }
            Effect::Unchecked if meets_existing => WriteAccess::ExistingObjects,
            Effect::Unchecked => WriteAccess::CreatedObjects,
        };
        if self.access >= needed {
            Ok(())
        } else if needed == WriteAccess::CreatedObjects {
            bail!(
                "{subject} could write to a real host, and a cell only reads unless you pass --allow-write. \
                 {READ_ONLY_WAY}"
            )
        } else {
            bail!(
                "{subject} could change a state or objects that existed before it, which takes \
                 --allow-destroy and not only --allow-write. {READ_ONLY_WAY}"
            )
        }
    }

    /// Fails, saying what would have happened, unless every one of `writes` is allowed.
    pub fn check_writes(&self, writes: &[Write], ledger: &Ledger) -> Result<()> {
        let (mut created, mut recreated) = (Vec::new(), Vec::new());
        let (mut updated, mut destroyed, mut invoked) = (Vec::new(), Vec::new(), Vec::new());
        let mut sends_values = false;
        for write in writes {
            match write {
                Write::Replace { object, .. } if !ledger.owns(object) => {
                    destroyed.push(object);
                    sends_values = true;
                }
                Write::Create { object, planned } | Write::Replace { object, planned } => {
                    created.push(object);
                    if object.is_among(planned, &ledger.existing) {
                        recreated.push(object);
                    }
                }
                Write::Update(object) if !ledger.owns(object) => {
                    updated.push(object);
                    sends_values = true;
                }
                Write::Destroy(object) if !ledger.owns(object) => destroyed.push(object),
                Write::Invoke(address) => {
                    invoked.push(address);
                    sends_values = true;
                }
                Write::Update(_) | Write::Destroy(_) => {}
            }
        }
        if self.unread_state && !created.is_empty() {
            bail!(
                "it would create {}, which may exist: this scenario has the names of live infrastructure whose \
                 state was not read. `tfrepro new --state-file` reads the output of `terraform state pull`. \
                 {READ_ONLY_WAY}",
                some_of(&created)
            );
        }
        if !recreated.is_empty() {
            bail!(
                "it would create {} again, though the state that this scenario was taken from already has \
                 it. {READ_ONLY_WAY}",
                some_of(&recreated)
            );
        }
        let mut changes = Vec::new();
        if !destroyed.is_empty() {
            changes.push(format!("destroy {}", some_of(&destroyed)));
        }
        if !updated.is_empty() {
            changes.push(format!("update {}", some_of(&updated)));
        }
        if !invoked.is_empty() {
            changes.push(format!("invoke {} on objects", list(&invoked, "and")));
        }
        let changes = changes.join(" and ");
        if sends_values && self.made_up_values {
            bail!("it would {changes}, which this cell did not create, and {MADE_UP}");
        }
        if !changes.is_empty() && self.access < WriteAccess::ExistingObjects {
            bail!(
                "it would {changes}, which this cell did not create; --allow-destroy would let it run"
            );
        }
        Ok(())
    }
}

/// Every text file that `cell` can have at any step.
fn all_texts(scenario: &Scenario, cell: &Cell, steps: &[Step]) -> Vec<(FilePath, String)> {
    let first = scenario.files_of(cell.axes.variant());
    let mut texts = first
        .texts()
        .map(|(path, text)| (path.clone(), text.to_owned()))
        .collect_vec();
    let by_version = scenario.by_version.iter().map(|overlay| &overlay.files);
    for (path, file) in steps
        .iter()
        .map(|step| &step.files)
        .chain(by_version)
        .flatten()
    {
        if let Some(text) = file.as_ref().and_then(|file| file.text()) {
            texts.push((path.clone(), text.to_owned()));
        }
    }
    texts
}

fn some_of(objects: &[&Object]) -> String {
    const SHOWN: usize = 5;
    if objects.len() <= SHOWN {
        return list(objects, "and");
    }
    format!(
        "{} and {} more",
        objects[..SHOWN].iter().join(", "),
        objects.len() - SHOWN
    )
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    /// `traits` lists what is true of the scenario, and `write` or `destroy` for the grant.
    fn policy(traits: &str) -> Policy {
        let has = |word: &str| traits.split(' ').any(|listed| listed == word);
        let access = match (has("write"), has("destroy")) {
            (_, true) => WriteAccess::ExistingObjects,
            (true, _) => WriteAccess::CreatedObjects,
            _ => WriteAccess::None,
        };
        Policy {
            access,
            remote_state: has("remote"),
            planted_state: has("planted"),
            made_up_values: has("made-up"),
            live_names: has("live") || has("unread"),
            unread_state: has("unread"),
        }
    }

    #[rstest]
    #[case("plan -destroy", "", true)]
    #[case("-chdir=a import t.a 1", "", true)]
    #[case("state list", "remote", true)]
    #[case("apply", "", false)]
    #[case("-chdir=a destroy", "", false)]
    #[case("test", "", false)]
    #[case("a-future-subcommand", "", false)]
    #[case("apply", "write live", true)]
    #[case("test", "write", true)]
    #[case("test", "write planted", false)]
    #[case("test", "destroy planted", true)]
    #[case("test", "destroy planted made-up", false)]
    #[case("test", "destroy live", false)]
    #[case("state rm t.a", "write remote", false)]
    #[case("init -force-copy", "remote", false)]
    #[case("force-unlock 1", "destroy remote", true)]
    fn a_step_needs_the_grant_for_what_it_could_do(
        #[case] line: &str,
        #[case] traits: &str,
        #[case] runs: bool,
    ) {
        assert_eq!(
            policy(traits)
                .check_steps(&[Step::core(line.parse().unwrap())])
                .is_ok(),
            runs
        );
    }

    #[rstest]
    #[case("create", "t.new", "write live", true)]
    #[case("create", "t.new", "destroy unread", false)]
    #[case("create", "t.old", "destroy live", false)]
    #[case("update", "t.made", "write made-up", true)]
    #[case("replace", "t.made", "write made-up", true)]
    #[case("destroy", "t.made", "write", true)]
    #[case("update", "t.old", "write", false)]
    #[case("replace", "t.old", "write", false)]
    #[case("destroy", "t.old", "write", false)]
    #[case("invoke", "action.t.a", "write", false)]
    #[case("update", "t.old", "destroy live", true)]
    #[case("replace", "t.old", "destroy live", true)]
    #[case("update", "t.old", "destroy made-up", false)]
    #[case("replace", "t.old", "destroy made-up", false)]
    #[case("destroy", "t.old", "destroy made-up", true)]
    fn a_write_needs_the_grant_for_its_object(
        #[case] action: &str,
        #[case] address: &str,
        #[case] traits: &str,
        #[case] allowed: bool,
    ) {
        let mut ledger = Ledger::default();
        ledger.existing = Object::new("t.old".into(), &json!({})).fingerprints(&json!({}));
        ledger.observe_stdout(b"t.made: Creation complete after 0s [id=t.made]\n");
        let (object, planned) = (
            Object::new(address.into(), &json!({ "id": address })),
            json!({}),
        );
        let write = match action {
            "create" => Write::Create { object, planned },
            "update" => Write::Update(object),
            "replace" => Write::Replace { object, planned },
            "destroy" => Write::Destroy(object),
            _ => Write::Invoke(address.into()),
        };
        assert_eq!(
            policy(traits).check_writes(&[write], &ledger).is_ok(),
            allowed
        );
    }
}
