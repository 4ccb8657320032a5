//! The image that a thread names.

use itertools::Itertools;

use super::thread::Post;
use crate::axis::Name;
use crate::capture::Draft;
use crate::text::regex;

/// What the first post mentions, else what a Dockerfile in any post starts from.
pub(super) fn read(posts: &[&Post], draft: &mut Draft) {
    let texts = posts.iter().map(|post| post.text(&[])).collect_vec();
    let base = regex!(
        r"(?m)^\s*FROM +(?:--\S+ +)?(?:\S+/)??(alpine|ubuntu|debian|hashicorp/terraform)(?::([\w.-]+))?"
    );
    let mention = regex!(
        r"(?i-u)\b(alpine|ubuntu)\b(?: linux)?(?:[: ]v?([0-9]+\.[0-9]+(?:\.[0-9]+)?))?|(hashicorp/terraform):(\w+)"
    );
    let prose = posts
        .first()
        .map(|post| {
            post.lines
                .iter()
                .filter(|line| !line.text.contains(['=', '{']))
                .map(|line| &line.text)
                .join("\n")
        })
        .unwrap_or_default();
    let bases = texts
        .iter()
        .filter_map(|text| Some((base.captures(text)?, text)))
        .collect_vec();
    let name = |found: &regex::Captures| {
        found
            .get(1)
            .or(found.get(3))
            .map_or("", |name| name.as_str())
            .to_lowercase()
    };
    let mentioned = mention.captures(&prose);
    let built = bases.iter().find(|(found, text)| {
        **text == texts[0]
            || mentioned
                .as_ref()
                .is_none_or(|mention| name(mention) == name(found))
    });
    let Some(found) = built.map(|(found, _)| found).or(mentioned.as_ref()) else {
        return draft
            .notes
            .push("Not found: an image. The default one will run.".to_owned());
    };
    let tag = found.get(2).map(|tag| tag.as_str());
    let installs_compat =
        built.is_some_and(|(_, text)| regex!(r"RUN .*(?:libc6-compat|gcompat)").is_match(text));
    let musl_image = |base: &str| {
        let base: Name = base.parse().expect("a built-in image's name is valid");
        if installs_compat {
            base.with_compat()
        } else {
            base
        }
    };
    match &*name(found) {
        "alpine" => draft.run_on(musl_image("alpine").as_str(), tag),
        // Its images are tagged 22.04, whatever the point release.
        "ubuntu" => draft.run_on(
            "ubuntu",
            tag.map(|tag| tag.split('.').take(2).join(".")).as_deref(),
        ),
        "debian" => draft.run_on("ubuntu", None),
        _ => draft.run_on(musl_image("terraform").as_str(), None),
    }
}
