//! The noise that is known beforehand.
//!
//! Each pattern needs a context that only noise has. Anything that could be the signal, such as a
//! timestamp or a UUID, is left to [`super::Noise`], which removes it only once it has seen it vary.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::{Regex, RegexSet};

use crate::text::{collapse, regex};

/// Patterns with their replacements, applied in order.
struct Rules {
    any: RegexSet,
    each: Vec<(LazyRegex, &'static str)>,
}

type LazyRegex = LazyLock<Regex, Box<dyn Fn() -> Regex + Send>>;

impl Rules {
    fn new(rules: &[(&'static str, &'static str)]) -> Self {
        let lazy = |pattern: &'static str| {
            LazyRegex::new(Box::new(move || Regex::new(pattern).expect("valid")))
        };
        Self {
            any: RegexSet::new(rules.iter().map(|(pattern, _)| pattern)).expect("valid"),
            each: rules
                .iter()
                .map(|(pattern, replacement)| (lazy(pattern), *replacement))
                .collect(),
        }
    }

    fn apply(&self, text: &str) -> String {
        self.any
            .matches(text)
            .iter()
            .fold(text.to_owned(), |text, index| {
                let (pattern, replacement) = &self.each[index];
                pattern.replace_all(&text, *replacement).into_owned()
            })
    }
}

/// Noise in any text: where the harness put things.
static PATHS: LazyLock<Rules> = LazyLock::new(|| {
    Rules::new(&[
        (r"/tfrepro/(?:store|received)/[0-9a-f]{64}", "<binary>"),
        (r"registry\.opentofu\.org/", "registry.terraform.io/"),
        (
            r"/[0-9]+\.[0-9]+\.[0-9]+[A-Za-z0-9.+-]*/linux_(?:amd|arm)64",
            "/<version>/<platform>",
        ),
        (
            r"(terraform-provider-[a-z0-9-]+)_v?[0-9]+\.[0-9]+\.[0-9]+(?:-[A-Za-z0-9.]+)?(?:_x[0-9]+)?",
            "${1}_<version>",
        ),
    ])
});

/// Noise in what a core or a provider says.
static MESSAGES: LazyLock<Rules> = LazyLock::new(|| {
    Rules::new(&[
        (r"OpenTofu", "Terraform"),
        (r"^On [^ ]+ line [0-9]+: ", ""),
        (r"(^|[^A-Za-z0-9/._-])tofu ([a-z])", "${1}terraform ${2}"),
        (
            r"((?:Terraform|OpenTofu)(?: version)?(?: is)?|[a-z0-9-]+/[a-z0-9-]+) v?[0-9]+\.[0-9]+\.[0-9]+(?:-[A-Za-z0-9]+)?",
            "${1} <version>",
        ),
        (r"0xc[0-9a-f]{9}|0x[0-9a-f]{10,12}", "0x<address>"),
        (r"(?:127\.[0-9.]+|\[::1\]):[0-9]+->", "<client>->"),
        // Whether `localhost` has an IPv6 address depends on the engine and its version.
        (r"(tcp |udp |->)\[::1\]:", "${1}127.0.0.1:"),
        (r"127\.(?:[1-9][0-9]*)\.[0-9]+\.[0-9]+", "<address>"),
    ])
});

/// One scalar. A path with digits in it may be the point; if it is random, that is learned.
pub fn value(text: &str) -> String {
    if text.contains(['/', '_']) {
        PATHS.apply(text)
    } else {
        text.to_owned()
    }
}

/// What a script printed.
pub fn data(text: &str) -> String {
    if !text.contains("/tmp/") {
        return value(text);
    }
    let temporary = regex!(
        r"/tmp/(?:[A-Za-z0-9_.-]+/)*(?:[A-Za-z0-9_.-]*[0-9]{6}|tmp\.[A-Za-z0-9]{6})[A-Za-z0-9_./-]*"
    );
    value(&temporary.replace_all(text, "/tmp/<temporary>"))
}

/// A summary, a detail or a panic message, on one line and without its stack trace.
pub fn message(text: &str) -> String {
    let mut text = collapse(text);
    // A cycle is listed from a random member, and only some versions label the members.
    if let Some(members) = text.strip_prefix("Cycle: ") {
        text = format!(
            "Cycle: {}",
            members
                .split(", ")
                .map(|member| member.trim_end_matches(" (expand)"))
                .sorted()
                .join(", ")
        );
    }
    let text = regex!(r"goroutine [0-9]+ \[.*\.go:[0-9]+(?: \+0x[0-9a-f]+)?")
        .replace(&text, "<stack trace>");
    MESSAGES.apply(&data(&text))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(
        "exec /tmp/2607004110/plugin.gz: no",
        "exec /tmp/17469073/plugin-eQQGf: no"
    )]
    #[case(
        "Terraform v1.9.8 cannot\nrun \"terraform init\"",
        "OpenTofu v1.11.5 cannot run\n\"tofu init\""
    )]
    #[case(
        "boom goroutine 7 [running]: a.b() /x/a.go:1 +0x5e .",
        "boom goroutine 92 [running]:\nc.d(0xc000123456)\n/y/c.go:22 ."
    )]
    #[case(
        "p/registry.terraform.io/a/b/1.0.0/linux_amd64/terraform-provider-b_v1.0.0",
        "p/registry.opentofu.org/a/b/2.1.0/linux_amd64/terraform-provider-b_v2.1.0_x5"
    )]
    #[case("dial tcp [::1]:82: refused", "dial tcp 127.0.0.1:82: refused")]
    #[case(
        "read tcp [::1]:4001->[::1]:82: reset",
        "read tcp 127.0.0.1:5002->127.0.0.1:82: reset"
    )]
    fn noise_is_removed(#[case] one: &str, #[case] other: &str) {
        assert_eq!(message(one), message(other));
    }

    #[rstest]
    #[case("open /tmp/a.txt: no", "open /tmp/b.txt: no")]
    #[case("needs at least 1.2.0", "needs at least 1.3.0")]
    #[case("expires 2030-05-01T00:00:00Z", "expires 2030-05-01T00:45:00Z")]
    #[case("index 5 of 3", "index 6 of 3")]
    #[case(
        "nil map goroutine 1 [running]: a.go:1",
        "nil pointer goroutine 1 [running]: a.go:1"
    )]
    #[case("Cycle: a.b, a.c", "Cycle: a.b, a.d")]
    fn signal_is_kept(#[case] one: &str, #[case] other: &str) {
        assert_ne!(message(one), message(other));
    }
}
