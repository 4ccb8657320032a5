//! Finds the panic message of a core or a provider.

use crate::text::regex;

/// The exit code of a Go program that panics with no handler.
const GO_PANIC: i32 = 2;

pub fn message(stderr: &str, stdout: &str, exit: i32) -> Option<String> {
    if exit == 0 && stderr.is_empty() {
        return None;
    }
    let banner = regex!(r"(?m)^!{10,} \w+ CRASH !{10,}");
    // A trace can also be quoted inside an ordinary error, such as a provisioner's.
    let announced = banner.is_match(stderr)
        || banner.is_match(stdout)
        || stderr.contains("Stack trace from the ");
    let unhandled = exit == GO_PANIC && stderr.contains("goroutine ");
    if !announced && !unhandled {
        return None;
    }
    let labelled =
        regex!(r"(?m)^(?:\S+ \[\w+\] \S+ )?(?:panic|fatal error): (.+)").captures(stderr);
    // Some versions print the message bare, after the banner's closing line.
    let bare = || {
        banner
            .split(stderr)
            .skip(1)
            .last()?
            .lines()
            .find(|line| !line.trim().is_empty())
    };
    let message = labelled
        .and_then(|found| Some(found.get(1)?.as_str()))
        .or_else(bare)
        .unwrap_or("no message");
    Some(
        regex!(r" \[recovered.*\]$")
            .replace(message.trim(), "")
            .into_owned(),
    )
}
