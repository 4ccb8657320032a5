//! Rewrites the HCL that Terraform accepts and the parser does not. The text keeps its length, so
//! positions in the parsed tree are still positions in the original.

use hcl_edit::parser::Error;

use crate::text::short_regex;

/// Changes `text` at the place of `error`, and returns whether that was possible. `round` counts
/// the repairs so far.
pub(super) fn repair(text: &mut String, error: &Error, round: usize) -> bool {
    let start = error.location().offset();
    let Some(rest) = text.get(start..) else {
        return false;
    };
    let replacement = if error.message().contains("redefined object key") {
        let key = short_regex!(r#"^(?:"[^"\n]*"|\([^()\n]*\)|[^\s=:]+)"#).find(rest);
        other_key(key.map_or(0, |key| key.len()), round)
    } else if error.message().contains("chained binary operators") {
        " ".repeat(rest_of_chain(rest))
    } else {
        return false;
    };
    text.replace_range(start..start + replacement.len(), &replacement);
    !replacement.is_empty()
}

/// A key of `length` capitals that differs from round to round.
fn other_key(length: usize, round: usize) -> String {
    let mut key = String::new();
    let mut number = round;
    for _ in 0..length {
        key.push(char::from(b'A' + (number % 26) as u8));
        number /= 26;
    }
    key
}

/// The length of the operators and operands that `text` starts with.
fn rest_of_chain(text: &str) -> usize {
    let mut depth = 0;
    let tokens = short_regex!(
        r#""(?:[^"\\\n]|\\.)*"|(?:#|//)[^\n]*|\n\s*(?:&&|\|\||[-+*/<>])|(?:&&|\|\||[-+*/<>])\s+|::|[(\[{)\]},?:\n]"#
    );
    for token in tokens.find_iter(text) {
        match token.as_str() {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" | "," | "?" | ":" | "\n" if depth == 0 => return token.start(),
            ")" | "]" | "}" => depth -= 1,
            _ => {}
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::super::{parse, syntax_error};

    #[test]
    fn repeated_keys_and_long_chains_parse() {
        let chain = vec!["var.a == \"(\""; 300].join(" || ");
        let broken_over_lines = vec!["1"; 300].join(" +\n");
        let text = format!(
            "a = {{ b = 1, b = 2, \"c\" = 3, \"c\" = 4 }}\nd = {chain} ? 1 : 2\ne = ({broken_over_lines})\nf = \"last\"\n"
        );
        let root = parse(&"main.tf".parse().unwrap(), &text).unwrap();
        let last = root.named("f").next().unwrap();
        assert_eq!(&text[last.span.clone().unwrap()], "f = \"last\"");
    }

    #[test]
    fn a_repeated_attribute_is_still_an_error() {
        assert!(syntax_error("a = 1\na = 2\n").is_some());
    }
}
