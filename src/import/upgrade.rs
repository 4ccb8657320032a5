//! Reads "apply with 4.0.6, then upgrade" as steps that run different versions.

use itertools::Itertools;

use crate::axis::{Axis, Component, Selection, Version};
use crate::capture::Draft;
use crate::configuration::Requirements;
use crate::scenario::{CommandLine, Step};
use crate::text::regex;

/// The version numbers in `text`.
pub(super) fn versions(text: &str) -> Vec<Version> {
    let numbers = regex!(r"(?:^|[^\w.])v?([0-9]+\.[0-9]+\.[0-9]+)(?:$|[^\w./]|\.(?:\s|$))")
        .captures_iter(text);
    numbers
        .filter_map(|found| found[1].parse().ok())
        .take(20)
        .collect()
}

/// The version before an upgrade that `text` tells of, and the one after it if that is given.
fn told(text: &str) -> Option<(Version, Option<Version>)> {
    let verb = regex!(
        r"(?i-u)\b(?:upgrad|bump|switch|(?:updat|chang)\w* (?:the )?(?:\w+ )?(?:provider|version))"
    );
    let mut applied_with: Option<Version> = None;
    for line in text.lines() {
        let (named, is_upgrade) = (versions(line), verb.is_match(line));
        let is_range = regex!(r"[0-9]`? (?:to|->|→) `?\S*v?[0-9]").is_match(line);
        let upgrade = match (&applied_with, &named[..]) {
            (_, [old, new, ..]) if old < new && (is_upgrade || is_range) => Some((old, Some(new))),
            (Some(old), [new, ..]) if old < new => Some((old, Some(new))),
            (Some(old), []) if is_upgrade => Some((old, None)),
            (None, [old])
                if regex!(r"(?i)upgrad\w* from|appl.*upgrad|(?:revert|downgrad|roll\w* back)")
                    .is_match(line) =>
            {
                Some((old, None))
            }
            _ => None,
        };
        if let Some((old, new)) = upgrade {
            return Some((old.clone(), new.cloned()));
        }
        if regex!(r"(?i)appl|creat|install|init|us(?:e|ing) |with ").is_match(line) {
            applied_with = applied_with.or(named.into_iter().next());
        }
    }
    None
}

/// If `text` tells of an upgrade, makes the steps up to the first `apply` run the older version.
pub(super) fn read(text: &str, draft: &mut Draft) {
    let Some((old, new)) = told(text) else { return };
    let (old, new) = (&old, new.as_ref());
    // The version of a database or a chart is an argument, and no upgrade of a program.
    let is_argument = |line: &str| {
        versions(line)
            .iter()
            .any(|version| version == old || Some(version) == new)
            && !regex!(r"(?:^|[\s#{,])(?:required_)?version *=").is_match(line)
    };
    if draft
        .scenario
        .files
        .texts()
        .flat_map(|(_, text)| text.lines())
        .any(is_argument)
    {
        return;
    }
    let Some(component) = upgraded(text, [Some(old), new], draft) else {
        return;
    };
    let axis = Axis::Version(component.clone());
    let with_old = Selection::exactly(old.clone().into());
    match new {
        Some(new) => draft.run_with(component.clone(), new.clone()),
        None if draft.scenario.matrix.get(&axis) == Some(&with_old) => {
            draft
                .scenario
                .matrix
                .0
                .insert(axis.clone(), Selection(vec![crate::axis::Pick::Latest]));
            draft.scenario.reported.0.shift_remove(&axis);
        }
        None => {}
    }
    let steps = &mut draft.scenario.steps;
    let is_apply = |step: &Step| step.action.name() == "apply";
    let first_apply = steps.iter().position(is_apply).unwrap_or_else(|| {
        steps.insert(0, Step::core(CommandLine::of(["apply"])));
        0
    });
    if first_apply + 1 == steps.len() {
        steps.push(Step::core(CommandLine::of(["plan"])));
    }
    for step in &mut steps[..=first_apply] {
        step.with.0.insert(axis.clone(), with_old.clone());
    }
    draft.notes.push(format!(
        "The first `apply` runs {component} {old}, and the later steps are the upgrade."
    ));
}

/// The program that was upgraded: the one that the report gives one of `versions` for, else the
/// only provider that `text` names or that there is, else the core.
fn upgraded(text: &str, versions: [Option<&Version>; 2], draft: &Draft) -> Option<Component> {
    let matrix = &draft.scenario.matrix;
    let stated = matrix.0.iter().find(|(_, selection)| {
        let version = selection.single().and_then(|value| value.release());
        version.is_some() && versions.contains(&version)
    });
    if let Some((axis, _)) = stated {
        return axis.component().cloned();
    }
    let providers = Requirements::of(&draft.scenario.files).providers;
    let text = text.to_lowercase();
    let named = providers
        .iter()
        .filter(|id| text.contains(&*id.name))
        .exactly_one()
        .ok();
    let names_core = regex!(r"(?:terraform|tofu)(?: to| from)? v?[0-9]").is_match(&text);
    match named.or(providers.iter().exactly_one().ok()) {
        Some(id) if !names_core => Some(Component::Provider(id.clone())),
        _ if names_core || providers.is_empty() => Some(Component::Core(matrix.default_core())),
        _ => None,
    }
}
