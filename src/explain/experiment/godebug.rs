//! If Go's default for a GODEBUG setting differs between the builds, try the other side's value.

use itertools::Itertools;

use super::{Boundary, Experiment, Setup, Trial};
use crate::explain::godebug::{Difference, differences};
use crate::explain::side::differing_lines;
use crate::explain::{CauseKind, builds};
use crate::runner::{RunOverrides, ScopedGodebug};

pub struct Godebug;

impl Experiment for Godebug {
    fn propose<'a>(&self, boundary: &Boundary<'a>) -> Vec<Vec<Trial<'a>>> {
        let [before, after] = boundary.sides;
        let (Some(old), Some(new)) = (before.go(), after.go()) else {
            return Vec::new();
        };
        let symptom = differing_lines(before, after);
        let mut untried = differences(old, new);
        // Curing the failing side comes first. If its Go lacks a setting, break the other side.
        let older_fails = after.outcome.is_fine() && !before.outcome.is_fine();
        let mut rounds = Vec::new();
        for side in if older_fails { [0, 1] } else { [1, 0] } {
            let settings = untried
                .extract_if(.., |setting| setting.settable[side])
                .collect_vec();
            let (related, others): (Vec<_>, Vec<_>) = settings
                .iter()
                .partition(|setting| setting.concerns(&symptom));
            let one_by_one = |settings: &[&Difference]| {
                let trials = settings
                    .iter()
                    .map(|setting| trial(boundary, side, &[setting]));
                trials.collect_vec()
            };
            rounds.push(one_by_one(&related));
            if !others.is_empty() {
                // One run with every setting rules them all out, as it nearly always does.
                rounds.push(vec![Trial {
                    parts: one_by_one(&others),
                    ..trial(boundary, side, &settings.iter().collect_vec())
                }]);
            }
        }
        rounds
    }
}

/// Gives the side at `index` the other side's value of each of `settings`.
fn trial<'a>(boundary: &Boundary<'a>, index: usize, settings: &[&Difference]) -> Trial<'a> {
    let (side, other) = (&boundary.sides[index], &boundary.sides[1 - index]);
    let setup = |setting: &str| Setup {
        cell: side.cell.clone(),
        overrides: RunOverrides {
            godebug: Some(ScopedGodebug {
                component: boundary.component.clone(),
                revision: side.revision.clone(),
                setting: setting.to_owned(),
            }),
            ..RunOverrides::default()
        },
    };
    let setting = settings
        .iter()
        .map(|setting| format!("{}={}", setting.name, setting.values[1 - index]))
        .join(",");
    let [before, after] = boundary.sides;
    let difference = builds::toolchain_change(before, after)
        .unwrap_or_else(|| "its GODEBUG defaults changed".to_owned());
    Trial {
        kind: CauseKind::Godebug,
        side,
        other,
        changed: setup(&setting),
        control: setup(""),
        difference: format!("{difference};"),
        change: format!("GODEBUG={setting}"),
        parts: Vec::new(),
        reports_progress: false,
    }
}
