//! If a program lacked its dynamic loader, try the same image with libc6-compat.

use super::{Boundary, Experiment, Setup, Trial};
use crate::axis::{Axis, Value};
use crate::explain::{CauseKind, Side};
use crate::message::FindingKind;

pub struct Loader;

impl Experiment for Loader {
    fn propose<'a>(&self, boundary: &Boundary<'a>) -> Vec<Vec<Trial<'a>>> {
        let [before, after] = boundary.sides;
        [(before, after), (after, before)]
            .into_iter()
            .filter_map(|(side, other)| trial(boundary, side, other))
            .map(|trial| vec![trial])
            .collect()
    }
}

fn trial<'a>(boundary: &Boundary, side: &'a Side, other: &'a Side) -> Option<Trial<'a>> {
    let mut findings = side.result.findings.iter();
    let finding = findings.find(|finding| finding.kind == FindingKind::MissingLoader)?;
    let image = side.cell.axes.image()?;
    let compat = image.with_compat();
    let images = boundary.session.images.names();
    if side.outcome.is_fine() || compat == *image || images.iter().all(|(name, _)| *name != compat)
    {
        return None;
    }
    Some(Trial {
        kind: CauseKind::Loader,
        side,
        other,
        changed: Setup::plain(side.cell.at(&Axis::Image, Value::Name(compat))),
        control: Setup::plain(side.cell.clone()),
        difference: finding.to_string(),
        change: "libc6-compat".to_owned(),
        parts: Vec::new(),
        reports_progress: true,
    })
}
