//! What the cores' commands are called, and how the cores say what they are.

use crate::axis::{Product, Version};
use crate::text::regex;

/// Whether `word` is a subcommand that can be a step.
pub(crate) fn is_subcommand(word: &str) -> bool {
    "init validate plan apply destroy refresh import console fmt test output show state taint untaint workspace \
     providers graph get version query"
        .split(' ')
        .any(|listed| listed == word)
}

/// The core that a program, a heading or a banner names.
pub(crate) fn product(name: &str) -> Product {
    if name.to_lowercase().contains("tofu") {
        Product::OpenTofu
    } else {
        Product::Terraform
    }
}

/// The first line of what `terraform version` or `tofu version` prints.
pub(crate) fn core_banner(text: &str) -> Option<(Product, Version)> {
    let banner = regex!(r"(Terraform|OpenTofu) v([0-9]+\.[0-9]+\.[0-9]+(?:-[a-z]+[0-9]*)?)")
        .captures(text)?;
    Some((product(&banner[1]), banner[2].parse().ok()?))
}
