//! Deals with providers that a configuration declares and does not use. Everything here is pure.

use hcl_edit::structure::{Block, Body};
use itertools::Itertools;

use super::candidate::Candidate;
use crate::axis::ProviderId;
use crate::configuration::parse_native;
use crate::terraform::ProviderSchema;
use crate::text::regex;

/// Whether a resource, a data source or a function call in `code` may belong to `id`.
pub fn is_used(id: &ProviderId, code: &str) -> bool {
    let uses = regex!(
        r#"(?m)^\s*(?:resource|data|ephemeral|action)\s+"?([a-z0-9]+)|provider(?:::|\s*=\s*"?)([a-z0-9]+)"#
    );
    let first_word = id.name.split('-').next().unwrap_or_default();
    uses.captures_iter(code)
        .any(|found| found.extract::<1>().1 == [first_word])
}

/// Removes the `provider` blocks of `id`, and its entry in `required_providers`.
pub fn remove(candidate: &mut Candidate, id: &ProviderId) {
    candidate.rewrite(|_, text| {
        let Ok(mut body) = text.parse::<Body>() else {
            return text.to_owned();
        };
        let mut is_changed = false;
        for terraform in body.get_blocks_mut("terraform") {
            for required in terraform.body.get_blocks_mut("required_providers") {
                is_changed |= required.body.remove_attribute(&id.name).is_some();
            }
        }
        let configures = |body: &Body| {
            body.iter()
                .position(|item| item.as_block().is_some_and(|block| is_block_of(id, block)))
        };
        while let Some(position) = configures(&body) {
            body.remove(position);
            is_changed = true;
        }
        if is_changed {
            body.to_string()
        } else {
            text.to_owned()
        }
    });
    candidate.absent_providers.push(id.clone());
    candidate.assumed.push(format!(
        "{id} cannot be had and nothing uses it, so it was left out."
    ));
}

fn is_block_of(id: &ProviderId, block: &Block) -> bool {
    block.has_ident("provider") && block.has_exact_labels(&[&id.name])
}

/// The configurations of `id` in `code`, as a `provider` argument names them: `aws`, `aws.west`.
pub fn configurations(id: &ProviderId, code: &str) -> Vec<String> {
    let body = parse_native(code).unwrap_or_default();
    let reference = |block: &Block| {
        let alias = block.body.get_attribute("alias");
        match alias.and_then(|alias| alias.value.as_str()) {
            Some(alias) => format!("{}.{alias}", id.name),
            None => id.name.to_string(),
        }
    };
    body.blocks()
        .filter(|block| is_block_of(id, block))
        .map(reference)
        .collect()
}

/// Makes the core configure `id`, which it does only if a block uses that provider. The block is
/// the simplest data source in `schema`, with no instances, so nothing is read.
pub fn put_to_use(candidate: &mut Candidate, id: &ProviderId, schema: &ProviderSchema) {
    let data_sources = schema
        .types()
        .filter_map(|(name, _)| Some((name, &schema.of_block("data", name)?.block)));
    let simplest = data_sources.min_by_key(|(_, block)| {
        let attributes = block.attributes.values();
        let counts = attributes.counts_by(|attribute| (attribute.required, attribute.optional));
        let count = |key| counts.get(&key).copied().unwrap_or(0);
        (
            count((true, false)),
            block.block_types.len(),
            count((false, true)),
        )
    });
    let Some((kind, _)) = simplest else { return };
    for reference in configurations(id, &candidate.code()) {
        let name = reference.replace('.', "_");
        candidate.declare(
            "",
            &format!("data \"{kind}\" \"{name}\" {{\n  provider = {reference}\n  count = 0\n}}"),
        );
    }
    candidate.assumed.push(format!(
        "Nothing uses {id}, so a data source with no instances was added to have it configured."
    ));
}
