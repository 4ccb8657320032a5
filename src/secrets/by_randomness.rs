//! Finds tokens that look random. Each is a secret, unless it is known to be an identifier.

use std::ops::Range;

use itertools::Itertools;

use super::{Found, Kind, names, packed, values};
use crate::text::regex;

/// How far before a token its name is looked for.
const CONTEXT: usize = 160;

pub(super) fn find(text: &str) -> Vec<Found> {
    let mut found = Vec::new();
    let mut public = public_blocks(text).into_iter().peekable();
    // Escapes are matched so that their letters do not become the start of a token.
    for run in regex!(r"(?-u)\\u[0-9a-f]{4}|\\[nrt]|%[23][0-9A-F]|[A-Za-z0-9+/_-]{14,}={0,2}")
        .find_iter(text)
    {
        while public.next_if(|block| block.end <= run.start()).is_some() {}
        let is_public = public.peek().is_some_and(|block| block.start < run.end());
        if is_public || run.len() < 14 || packed::is_public_data(run.as_str()) {
            continue;
        }
        for span in random_parts(run.as_str()) {
            let span = run.start() + span.start..run.start() + span.end;
            if !is_identifier(text, &span) {
                found.push(Found {
                    span,
                    kind: Kind::Random,
                });
            }
        }
    }
    found
}

/// PEM blocks, public keys, embedded images and the base64 that is read from within, in order.
fn public_blocks(text: &str) -> Vec<Range<usize>> {
    let blocks = regex!(
        r#"(?x-u) -----BEGIN\x20[A-Z0-9\x20]+----- (?: [A-Za-z0-9+/=\s\\:.,"'\#()]+ -? )*? -----END
        | (?:ssh-(?:rsa|dss|ed25519)|ecdsa-sha2-\w+)\x20+AAAA[A-Za-z0-9+/=]+
        | v=DKIM1[A-Za-z0-9+/=;\x20"\\]+ | data:(?:image|font)/[\w+.-]+;base64,[A-Za-z0-9+/=]+
        | <X509Certificate>[A-Za-z0-9+/=\s]+ | :X509Certificate>[A-Za-z0-9+/=\s]+"#
    );
    let blocks = blocks.find_iter(text).map(|block| block.range());
    blocks
        .chain(packed::find(text).into_iter().map(|packed| packed.span))
        .sorted_by_key(|span| span.start)
        .collect()
}

/// The random stretches of `run`, which may be a path or a name with a token in it.
fn random_parts(run: &str) -> Vec<Range<usize>> {
    let is_base64 =
        run.len() >= 32 && (run.ends_with('=') || run.contains('+')) && !run.contains(['-', '_']);
    if is_base64 && is_random(run) {
        return Vec::from_iter(Some(0..run.len()));
    }
    let is_word = |segment: &regex::Match| {
        segment.len() >= 3
            && values::is_readable(segment.as_str())
            && natural_percent(segment.as_str()) >= 60
    };
    let segments = regex!("[A-Za-z0-9]+=*").find_iter(run).collect_vec();
    let mut parts = Vec::new();
    for group in segments.split(is_word).filter(|group| !group.is_empty()) {
        let whole = group[0].start()..group[group.len() - 1].end();
        let written = &run[whole.clone()];
        let is_mixed = written.contains(char::is_uppercase) && written.contains(char::is_lowercase);
        let has_long_segment = group
            .iter()
            .any(|segment| segment.len() >= 10 && !values::is_readable(segment.as_str()));
        if is_mixed && has_long_segment && is_random(written) {
            parts.push(whole);
        } else {
            parts.extend(
                group
                    .iter()
                    .filter(|segment| is_random(segment.as_str()))
                    .map(regex::Match::range),
            );
        }
    }
    parts
}

/// Whether the letters and digits of `token` look generated, and not chosen by a person.
pub(super) fn is_random(token: &str) -> bool {
    if token.len() < 14 {
        return false;
    }
    let count = |test: fn(&u8) -> bool| token.bytes().filter(test).count();
    let (lower, upper) = (count(u8::is_ascii_lowercase), count(u8::is_ascii_uppercase));
    let digits = count(u8::is_ascii_digit);
    let length = lower + upper + digits;
    if length < 14 || digits == length || token.bytes().unique().count() < 8 {
        return false;
    }
    // Shorter hex numbers are nearly always the ids of resources.
    if count(u8::is_ascii_hexdigit) == length {
        return length >= 28 && digits > 0 && length == token.len();
    }
    // About a fifth of the pairs in a random token of mixed case are natural, a third in one case,
    // and most in a name. The longer the token, the surer the difference.
    let (shortest, limit) = match (lower > 0 && upper > 0, digits > 0) {
        (true, true) => (14, 42),
        (true, false) => (16, 38),
        (false, true) => (16, 40),
        (false, false) => (20, 42),
    };
    length >= shortest && natural_percent(token) < limit + (length - shortest).min(12)
}

/// For each letter from `a` to `z`, the letters that often follow it in English and in technical names.
const FOLLOWERS: [&str; 26] = [
    "bcdgilmnprstuvy",
    "aeilouy",
    "acehiklortu",
    "abeiosu",
    "acdeflmnprstvwxy",
    "aeiloru",
    "aehilor",
    "aeiot",
    "acdefglmnoprstv",
    "o",
    "eis",
    "adeilostuy",
    "abeiop",
    "acdefgiost",
    "bcdflmnoprstuvw",
    "aeiloprtu",
    "u",
    "acdeimnorstuvy",
    "acehiopstuy",
    "aehiorstuy",
    "bcelmnprst",
    "aei",
    "aehios",
    "pt",
    "ps",
    "eo",
];

/// The share of neighbouring characters in `token` that could stand together in a word or a number.
fn natural_percent(token: &str) -> usize {
    let is_natural = |(first, second): &(u8, u8)| {
        if first.is_ascii_digit() || second.is_ascii_digit() {
            return first.is_ascii_digit() && second.is_ascii_digit();
        }
        let followers = FOLLOWERS[usize::from(first.to_ascii_lowercase() - b'a')];
        let starts_word = first.is_ascii_lowercase() && second.is_ascii_uppercase();
        !starts_word && followers.as_bytes().contains(&second.to_ascii_lowercase())
    };
    let pairs = token.bytes().tuple_windows::<(u8, u8)>();
    let pairs = pairs
        .filter(|(first, second)| first.is_ascii_alphanumeric() && second.is_ascii_alphanumeric())
        .collect_vec();
    pairs.iter().copied().filter(is_natural).count() * 100 / pairs.len().max(1)
}

/// Whether a whole value looks like a generated password with punctuation in it.
pub(super) fn is_generated_password(value: &str) -> bool {
    let has = |test: fn(char) -> bool| value.contains(test);
    let is_mixed = has(char::is_uppercase) && has(char::is_lowercase) && has(char::is_numeric);
    let has_symbol = value.contains(['!', '@', '#', '$', '%', '^', '&', '*']);
    // Regular expressions, templates, time formats and URLs mix characters too.
    let signs_of_code = [" ", "\\", "/", "a-z", "A-Z", "0-9", "${", "%Y", "%2"];
    let is_code = signs_of_code.iter().any(|sign| value.contains(sign));
    if !(12..=64).contains(&value.len()) || !is_mixed || !has_symbol || is_code {
        return false;
    }
    regex!("[A-Z]?[a-z]+|[A-Z]+|[0-9]+|.")
        .find_iter(value)
        .count()
        * 2
        > value.len()
}

/// Whether the token at `span` is an id, a hash or another public value, by its form or its place.
fn is_identifier(text: &str, span: &Range<usize>) -> bool {
    let token = &text[span.clone()];
    let before = &text[text.ceil_char_boundary(span.start.saturating_sub(CONTEXT))..span.start];
    let before = before.rsplit('\n').next().unwrap_or_default();
    let after = &text[span.end..text.floor_char_boundary(span.end + CONTEXT)];
    let word = before
        .rsplit([' ', '"', '\'', '>'])
        .next()
        .unwrap_or_default();

    // AWS principals, hosted zones and CloudFront distributions; ULIDs; Okta, Stripe and age ids.
    let known_form = regex!(
        r"^(?:A(?:ROA|IDA|GPA|NPA|IPA)[A-Z0-9]{16,17}|[ZE][A-Z0-9]{12,21}|01[0-9A-HJKMNP-TV-Z]{24}|0[0o][a-z]\w{17}|age1\w{58})$"
    );
    let known_prefix = regex!(
        r"(?x) (?:\b(?:h1|zh|(?i:sha-?[0-9]+|md5))[:=-] | \b(?:ws|org|prj|ot|oc|run|sv|mrk|price|prod|cus|acct)[_-]
        | verification[=:]\w* | \bMS= )$ | \barn:[\w-]+: | ^/subscriptions/ | ^ocid1\. | ^projects/"
    );
    let is_host_label = regex!(r"^(?:\.[a-z0-9-]+)*\.(?:com|net|org|io|aws|dev|cloud|goog)\b")
        .is_match(after)
        && !token.contains('/');
    let is_in_link = regex!(
        r"^\(?https?://(?:[\w.-]+\.)?(?:github|githubusercontent|gitlab|stackoverflow|medium|youtube)\.com/[^?@]*$"
    )
    .is_match(word);
    if known_form.is_match(token) || known_prefix.is_match(word) || is_host_label || is_in_link {
        return true;
    }
    if token.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        let is_about_hashes = regex!(
            r"(?i)\b(?:git|commit|sha-?[0-9]*|sha[0-9]*sum|md5(?:sum)?|checksum|digest|fingerprint|thumbprint|recv-keys?)\b"
        );
        let is_in_checksum_list =
            before.is_empty() && (after.starts_with("  ") || after.starts_with(" *"));
        let line = [before, after.split('\n').next().unwrap_or_default()];
        let is_hash = [32, 40, 64, 96, 128].contains(&token.len())
            && !names::mentions_secret(word)
            && !after.starts_with('@')
            && line.iter().any(|side| is_about_hashes.is_match(side));
        // A commit in the tag of an image, or in the path of a download.
        let is_image_tag = word.ends_with(':') && word.contains('/') && !word.contains("://");
        let is_download = regex!(r"^[A-Za-z0-9_./-]*\.(?:zip|tgz|gz|jar|deb|rpm|sh|ya?ml)(?-u:\b)")
            .is_match(after);
        let is_commit = token.len() == 40 && (is_image_tag || is_download);
        if is_hash || is_commit || is_in_checksum_list || word.ends_with('@') {
            return true;
        }
    }
    // The name that it is assigned to, the option before it, or the previous segment of a path.
    let name = regex!(r#"([\w.-]+)(?:[\\"']*\s*[=:>][\s\\"'\[(]*(?:[\w-]*[_-])?|[/_-]| +["']?)$"#)
        .captures(before);
    name.is_some_and(|name| names::is_identifier(&name[1]) || &name[1] == "hostedzone")
}
