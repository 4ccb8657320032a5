//! Reads "apply with 4.0.6, then upgrade" as steps that run different versions.

use itertools::Itertools;

use crate::axis::{Axis, Component, Selection, Version};
use crate::capture::Draft;
use crate::configuration::Requirements;
use crate::scenario::{CommandLine, Step};
use crate::text::regex;

/// If `text` tells of an upgrade, makes the steps up to the first `apply` run the older version.
pub(super) fn read(text: &str, draft: &mut Draft) {
    let Some(word) = regex!(
        r"(?i-u)\b(?:upgrad|bump|switch|(?:updat|chang)\w* (?:the )?(?:\w+ )?(?:provider|version))"
    )
    .find(text) else {
        return;
    };
    let versions = |text: &str| {
        let numbers = regex!(r"(?:^|[^\w.])v?([0-9]+\.[0-9]+\.[0-9]+)(?:$|[^\w./]|\.(?:\s|$))")
            .captures_iter(text);
        numbers
            .filter_map(|found| found[1].parse::<Version>().ok())
            .take(20)
            .collect_vec()
    };
    let sentence = text[word.start()..].lines().next().unwrap_or_default();
    let (before, after) = (versions(&text[..word.start()]), versions(sentence));
    let (old, new) = match (before.last(), &after[..]) {
        (_, [old, new, ..]) if old < new => (old, Some(new)),
        (_, [old]) if sentence.contains(" from ") => (old, None),
        (Some(old), after) if after.first() != Some(old) => (old, after.first()),
        _ => return,
    };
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
