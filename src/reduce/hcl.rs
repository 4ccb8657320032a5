//! Small questions about HCL text that the rewrites share.

use std::ops::Range;

use hcl_edit::Span;
use hcl_edit::structure::{Attribute, Block};
use itertools::Itertools;

/// The address by which expressions refer to `block`, if it is a resource, a data source or a module call.
pub fn address(block: &Block) -> Option<String> {
    let labels = block.labels.iter().map(|label| label.as_str()).join(".");
    match block.ident.as_str() {
        "resource" => Some(labels),
        kind @ ("data" | "ephemeral" | "module") => Some(format!("{kind}.{labels}")),
        _ => None,
    }
}

/// The value of `attribute` as it is written in `text`.
pub fn value_text<'a>(text: &'a str, attribute: &Attribute) -> Option<&'a str> {
    Some(text.get(attribute.value.span()?)?.trim())
}

/// The bytes of each use of `address` in `text`.
pub fn uses(text: &str, address: &str) -> Vec<Range<usize>> {
    let is_in_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    let mut found = Vec::new();
    for (start, _) in text.match_indices(address) {
        let end = start + address.len();
        if !text[..start].ends_with(|letter| is_in_name(letter) || letter == '.')
            && !text[end..].starts_with(|letter| is_in_name(letter) || letter == '-')
        {
            found.push(start..end);
        }
    }
    found
}

/// The bytes of the index that `text` has at `start`, with its brackets. A splat is no index.
pub fn index_at(text: &str, start: usize) -> Option<Range<usize>> {
    let rest = &text[start..];
    if !rest.starts_with('[') || rest.starts_with("[*]") {
        return None;
    }
    let mut depth = 0;
    for (offset, letter) in rest.char_indices() {
        match letter {
            '[' => depth += 1,
            ']' if depth == 1 => return Some(start..start + offset + 1),
            ']' => depth -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_use_is_a_whole_name() {
        let text = "var.a + var.ab + x.var.a + var.a-b + var.a.c";
        assert_eq!(uses(text, "var.a"), [0..5, 37..42]);
    }

    #[test]
    fn an_index_ends_at_its_own_bracket() {
        assert_eq!(index_at("a.b[c[0]].d[1]", 3), Some(3..9));
        assert_eq!(index_at("a.b[*].d", 3), None);
    }
}
