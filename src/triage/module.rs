//! Calls the module that an issue is about, and reads the files of the modules that a candidate calls.

use anyhow::Result;
use hcl_edit::Span;
use itertools::Itertools;

use super::candidate::Candidate;
use crate::axis::Version;
use crate::configuration::parse_native;
use crate::import::{Claim, Reading, ReportedDiagnostic};
use crate::runner::Session;
use crate::scenario::Files;
use crate::source::{ModulePicks, VersionedCall};
use crate::text::{collapse, regex};

/// The header of the call that is made for an issue with no configuration.
pub const CALL: &str = "module \"this\"";
/// How many releases of a module are fetched in search of the line that an error quotes.
const MAX_RELEASES: usize = 25;

/// Fetches the remote modules of `candidate`, and keeps their files with it.
pub async fn fetch(session: &Session, candidate: &mut Candidate) -> Result<()> {
    let scenario = &candidate.scenario;
    let core = scenario.matrix.default_core();
    let (modules, no_axes) = (session.resolver.modules(), ModulePicks::new());
    let vendored = modules.vendor(scenario, core, &no_axes).await?;
    let mut files = vendored.map_or_else(Files::default, |vendored| vendored.files);
    files
        .0
        .retain(|path, _| !scenario.files.0.contains_key(path));
    candidate.module_files = files;
    Ok(())
}

/// If `reading` is about a module: a call of it, and then the block that the reported diagnostic is
/// about, by itself. That block runs even if the whole module needs what cannot be had.
pub async fn candidates(session: &Session, reading: &Reading) -> Result<Vec<Candidate>> {
    let Some(module) = &reading.module else {
        return Ok(Vec::new());
    };
    let reported = match &reading.claim {
        Some(Claim::Diagnostic(reported)) => Some(reported),
        _ => None,
    };
    let mut source = module.source.clone();
    if let Some(folder) = reported.and_then(submodule) {
        source = format!("{source}//{folder}");
    }
    let unpinned = calling(reading, &source, module.version.as_ref());
    let Some(reported) = reported.filter(|reported| reported.place.is_some()) else {
        return Ok(vec![unpinned]);
    };
    let mut releases = Vec::from_iter(module.version.clone());
    let core = unpinned.scenario.matrix.default_core();
    if releases.is_empty()
        && let Some(call) = VersionedCall::all(&unpinned.scenario.files, core).pop()
    {
        releases = session.resolver.modules().versions(&call).await?;
    }
    for release in likeliest(&releases, &module.mentioned) {
        let mut call = calling(reading, &source, Some(release));
        if fetch(session, &mut call).await.is_ok()
            && let Some(block) = quoted_block(&call.module_files, reported)
        {
            let origin =
                format!("the block that its message quotes was taken from {source} {release}");
            if module.version.is_none() {
                call.assumed.push(format!(
                    "The issue gives no version of the module. {release} has the line that its message quotes."
                ));
            }
            return Ok(vec![call, Candidate::built(reading, block, &origin)]);
        }
    }
    Ok(vec![unpinned])
}

fn calling(reading: &Reading, source: &str, version: Option<&Version>) -> Candidate {
    let mut text = format!("{CALL} {{\n  source = \"{source}\"\n");
    if let Some(version) = version {
        text += &format!("  version = \"{version}\"\n");
    }
    let origin = format!("the module {source} was called");
    Candidate::built(reading, text + "}\n", &origin)
}

/// The folder of the submodule that `reported` is in, such as `modules/table`.
fn submodule(reported: &ReportedDiagnostic) -> Option<String> {
    let file = &reported.place.as_ref()?.file;
    let found = regex!(r"\.terraform/modules/.+?/(modules/[\w/-]+)/[^/]+$").captures(file)?;
    Some(found[1].to_owned())
}

/// The releases that the issue mentions, each with the next one, and then the others from the newest.
fn likeliest<'a>(releases: &'a [Version], mentioned: &[Version]) -> Vec<&'a Version> {
    let positions = releases
        .iter()
        .positions(|release| mentioned.contains(release));
    positions
        .flat_map(|at| releases[at..].iter().take(2))
        .chain(releases.iter().rev())
        .unique()
        .take(MAX_RELEASES)
        .collect()
}

/// The block around the quoted line, if a file of the reported name has that at the reported number.
fn quoted_block(files: &Files, reported: &ReportedDiagnostic) -> Option<String> {
    let (place, quoted) = (reported.place.as_ref()?, reported.source.first()?);
    files.texts().find_map(|(path, text)| {
        let mut lines = text.split_inclusive('\n');
        let before = lines.by_ref().take(place.line.checked_sub(1)?);
        let offset: usize = before.map(str::len).sum();
        if place.file.rsplit('/').next() != Some(path.name())
            || collapse(lines.next()?) != collapse(quoted)
        {
            return None;
        }
        let body = parse_native(text).ok()?;
        let mut spans = body.blocks().filter_map(Span::span);
        let span = spans.find(|span| span.end > offset)?;
        Some(format!("{}\n", text.get(span)?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_release_after_one_that_is_mentioned_comes_before_the_newest() {
        let releases = ["1.0.0", "1.1.0", "1.2.0", "2.0.0"].map(|text| text.parse().unwrap());
        let order = likeliest(&releases, &["1.0.0".parse().unwrap()]);
        assert_eq!(order.iter().join(" "), "1.0.0 1.1.0 2.0.0 1.2.0");
    }
}
