//! Finds words that are written as people write passwords, such as `Autumn2031` and `Tr0ub4dor`.
//!
//! No list of commands and formats is complete, so such a word is a secret wherever it stands,
//! unless it is known to be a name.

use super::{Found, Kind, names, values};
use crate::text::regex;

/// How far around a word its line is read.
const CONTEXT: usize = 160;
/// A number after one of these words is a version, a size or a position.
const NUMBERED: &str = "windows win server ubuntu debian centos redhat linux fedora python java jdk node \
    nodejs ruby php dotnet net sql mysql postgres oracle office studio route base system int uint float sha aes \
    tls ssl rsa utf iso rfc latin curve group dhgroup port version gen level tier class type plan zone subnet \
    vnet network stmt statement sid rule policy col collection gateway instance host disk pool step part \
    basic standard premium error http https ethernet";

pub(super) fn find(text: &str) -> Vec<Found> {
    let mut found = Vec::new();
    // An escape is matched so that its letter does not become the start of a word.
    let words = regex!(r#"(?-u)\\[nrt]|[$%]\{|(?:[[:graph:]--["'`\\=:,;()\[\]{}<>|/]]){8,}"#);
    for word in words.find_iter(text) {
        let mut written = word.as_str().trim_end_matches('.');
        // A `$` before a brace starts an interpolation, and `user:password@host` goes on with a host.
        if text[word.end()..].starts_with('{') {
            continue;
        }
        // An `&` may start the next field of a form, or an entity of XML.
        if text[word.end()..].starts_with(['=', ';'])
            && let Some((value, _)) = written.rsplit_once('&')
        {
            written = value;
        }
        if let Some((before, host)) = written.rsplit_once('@')
            && host.contains('.')
        {
            written = before;
        }
        if !(8..=40).contains(&written.len()) || !written.contains(char::is_numeric) {
            continue;
        }
        let span = word.start()..word.start() + written.len();
        let earlier =
            &text[text.ceil_char_boundary(span.start.saturating_sub(CONTEXT))..span.start];
        let before = earlier.rsplit('\n').next().unwrap_or_default();
        let after = &text[span.end..text.floor_char_boundary(span.end + CONTEXT)];
        let is_about_login = || {
            let line = [before, after.split('\n').next().unwrap_or_default()];
            // A prompt or a table's heading stands on an earlier line.
            earlier.contains("assword")
                || line.iter().any(|side| {
                    names::mentions_secret(side)
                        || regex!(r"(?i)log ?[io]n|admin|root|account").is_match(side)
                })
        };
        let looks_chosen = is_chosen(written) || (is_word_and_number(written) && is_about_login());
        if looks_chosen
            && !is_name(written, before, after)
            && values::is_secret(written, names::Evidence::Strong)
        {
            found.push(Found {
                span,
                kind: Kind::Chosen,
            });
        }
    }
    found
}

/// Whether `word` has a form that names seldom have.
fn is_chosen(word: &str) -> bool {
    let words_and_number =
        regex!(r"^[A-Z][a-z]{2,}(?:[-.]?[A-Z][a-z]{2,}|-[a-z]{3,})*[-.]?[0-9]{2,6}$");
    let digits_for_letters =
        regex!(r"^[A-Z](?:[a-z]*[a-z]{2}|[a-z]?)[013457]{1,2}[a-z]{2}[A-Za-z0-9]*$");
    // `@2024-05-01` and `@v4` choose a version, `#name` is part of a link, and `%2F` is an escape.
    let has_symbol = word[1..].contains(['!', '@', '#', '$', '%', '^', '&', '*'])
        && regex!("[A-Za-z]{3}|[A-Za-z][@$0-9][A-Za-z]").is_match(word)
        && !regex!(r"^[$%&*@#^-]|\*$|@(?:v?[0-9]+[-.]|v[0-9]+$|sha)|[#&][a-z0-9]+[-_]|%[0-9A-F]{2}|%[a-zA-Z].*%|\$[A-Za-z_]\w{2}|[.*]\w*\*|\.\w+[#&]").is_match(word);
    words_and_number.is_match(word)
        || has_symbol
        || (digits_for_letters.is_match(word) && word.len() < 20)
}

/// Whether `word` is like `welcome1`, which only its surroundings tell from a name.
fn is_word_and_number(word: &str) -> bool {
    regex!(r"^[A-Za-z][a-z]{4,}[0-9]{1,6}[a-z]*$").is_match(word)
}

/// Whether `word` is a product, part of a path or of code, or the value of a name or a setting.
fn is_name(word: &str, before: &str, after: &str) -> bool {
    let has_symbol = word.contains(['!', '@', '#', '$', '%', '^', '&', '*']);
    let is_numbered = names::words(word)
        .last()
        .is_some_and(|last| names::among(NUMBERED, last));
    // One slash may only part a user's name from its password.
    let is_in_path = after.starts_with('/')
        || (regex!(r"[/.][^\s\x22']*/$").is_match(before) && !after.starts_with('@'));
    let is_code = after.starts_with(['(', '[']) || before.ends_with("::");
    let name = regex!(r#"(?:([\w.-]+)[\\"']*\s*(?:[=>]|:[ "'\\])[\s\\"'\[(]*|(-[\w-]+) +["']?)$"#)
        .captures(before);
    let name = name.and_then(|name| name.get(1).or(name.get(2)));
    let is_described = name.is_some_and(|name| {
        names::is_identifier(name.as_str()) || names::is_setting(name.as_str())
    });
    let is_whole_value = regex!(r#"^(?:\\?["'<]|[ \t\r]*(?:\n|$)| +-)"#).is_match(after);
    is_code || (is_described && is_whole_value) || is_in_path || (is_numbered && !has_symbol)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("send \"Autumn2031\\r\"", Some("Autumn2031"))]
    #[case("| Kibana | ops | Tr0ub4dor |", Some("Tr0ub4dor"))]
    #[case("x sunny!day7 y", Some("sunny!day7"))]
    #[case("log in as admin with welcome1.", Some("welcome1"))]
    #[case("login=branch:Autumn2031", Some("Autumn2031"))]
    #[case("user=a&x=Autumn2031&next=1", Some("Autumn2031"))]
    #[case("Action=CreateVpc&Ipv6Block=false&GroupId.1=sg-12&Version=2", None)]
    #[case("<ETag>&quot;abc123def&quot;</ETag> and logs-eu-1*", None)]
    #[case("say welcome1", None)]
    #[case("offer Windows-10 or UbuntuServer1804", None)]
    #[case("name = \"Blue-Team01\"", None)]
    #[case("type Clusters@2024-05-01", None)]
    #[case("bucket-s3-${var.a} and [Convert]::ToBase64String(x)", None)]
    #[case("see https://example.test/Release2024/page#step-2", None)]
    fn a_chosen_password_is_told_from_a_name(#[case] text: &str, #[case] want: Option<&str>) {
        assert_eq!(
            find(text).first().map(|found| &text[found.span.clone()]),
            want
        );
    }
}
