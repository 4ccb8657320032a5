//! Finds secrets by their form: an issuer's prefix, a PEM block, or the password in a URL.

use regex::Regex;

use super::{Found, Kind, values};
use crate::text::regex;

/// A pattern is compiled only once a text holds one of its `clues`, so most runs compile none.
struct Shape {
    what: &'static str,
    clues: &'static [&'static str],
    /// Group 1 is the secret, and group 2, if there is one, the prefix that says what it is.
    pattern: fn() -> &'static Regex,
}

macro_rules! shapes {
    ($($what:literal, $clues:expr, $pattern:literal;)*) => {
        &[$(Shape { what: $what, clues: &$clues, pattern: || regex!(concat!("(?-u)", $pattern)) }),*]
    };
}

const SHAPES: &[Shape] = shapes! {
    "AWS access key", ["AKIA", "ASIA"], r"((A[KS]IA)[A-Z0-9]{16})\b";
    "AWS session token", ["JpZ2luX2", "GZXIvYXdz"], r"((IQoJb3JpZ2luX2|FwoGZXIvYXdz)[A-Za-z0-9+/=%]{40,})";
    "GitHub token", ["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"], r"((gh[pousr]_|github_pat_)\w{20,})";
    "GitLab token", ["glpat-", "glrt-", "gldt-"], r"((gl(?:pat|rt|dt)-)[\w-]{20,})";
    "Slack token", ["xox", "xapp-"], r"((xox[abeprs]-|xapp-)[A-Za-z0-9-]{10,})";
    "webhook", ["hooks.slack.com", "/api/webhooks/"], r"(?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks)/([\w/-]{20,})";
    "Google key", ["AIza", "ya29.", "GOCSPX-"], r"((AIza|ya29\.|GOCSPX-)[\w.-]{24,})";
    "Vault token", ["hvs.", "hvb.", "hvr."], r"((hv[sbr]\.)[\w-]{20,})";
    "HCP Terraform token", [".atlasv1."], r"(([A-Za-z0-9]{14}\.atlasv1\.)[\w-]{30,})";
    "Stripe key", ["k_live_", "k_test_", "whsec_"], r"(([sr]k_(?:live|test)_|whsec_)[A-Za-z0-9]{16,})";
    "API key", ["sk-"], r"\b((sk-(?:proj-|ant-)?)[\w-]*[A-Za-z0-9]{20}[\w-]*)";
    "SendGrid key", ["SG."], r"\b((SG\.)[\w-]{16,}\.[\w-]{16,})";
    "registry token", ["npm_", "pypi-", "dckr_pat_"], r"\b((npm_|pypi-|dckr_pat_)[\w-]*[A-Za-z0-9]{16}[\w-]*)";
    "DigitalOcean token", ["_v1_"], r"((do[opr]_v1_)[0-9a-f]{64})";
    "Databricks token", ["dapi"], r"\b((dapi)[0-9a-f]{32})";
    "Azure client secret", ["Q~"], r"(([\w~.]{3}[0-9]Q~)[\w~.-]{31,34})";
    "age key", ["AGE-SECRET-KEY-1"], r"((AGE-SECRET-KEY-1)[A-Z0-9]{58})";
    "password hash", ["$1$", "$2a$", "$2b$", "$2y$", "$5$", "$6$", "$y$", "$apr1$", "$argon2"], r"((\$(?:[156y]|2[aby]\$[0-9]{2}|apr1|argon2\w+)\$(?:rounds=[0-9]+\$)?)[\w./$=,+]{20,})";
    "bearer token", ["earer "], r"[Bb]earer ([\w.~+/-]*[0-9][\w.~+/-]*=*)";
    "basic credentials", ["Basic "], r"Basic ([A-Za-z]*[0-9+/][A-Za-z0-9+/]*=*|[A-Za-z]+[A-Z][A-Za-z]*=+|[A-Za-z]+[a-z][A-Z][A-Za-z]+[a-z][A-Z][A-Za-z]*)";
    "password in a command", ["--password ", "--token "], r#"--(?:password|token) +['"]?([[:graph:]--['"\\$<-]][[:graph:]--['"\\]]*)"#;
    "password in a command", ["curl "], r#"curl [[:print:]]*?(?:-u|--user) +['"]?[\w.@-]+:([[:graph:]--['"\\]]+)"#;
};

/// No shape is shorter.
const SHORTEST: usize = 12;

pub(super) fn find(text: &str) -> Vec<Found> {
    let mut found = Vec::new();
    if text.len() < SHORTEST {
        return found;
    }
    if text.contains("PRIVATE KEY") {
        found.extend(private_keys(text));
    }
    if text.contains(".eyJ") {
        let tokens = regex!(r"(?-u)eyJ[\w-]{6,}\.eyJ[\w-]{6,}\.[\w-]*").find_iter(text);
        found.extend(tokens.map(|token| Found {
            span: token.range(),
            kind: Kind::WebToken,
        }));
    }
    for shape in SHAPES
        .iter()
        .filter(|shape| shape.clues.iter().any(|clue| text.contains(clue)))
    {
        for parts in (shape.pattern)().captures_iter(text) {
            let secret = parts
                .get(1)
                .filter(|secret| secret.len() >= 6 && !values::is_placeholder(secret.as_str()));
            let kind = Kind::Token(shape.what, parts.get(2).map_or(0, |prefix| prefix.len()));
            found.extend(secret.map(|secret| Found {
                span: secret.range(),
                kind,
            }));
        }
    }
    found.extend(url_passwords(text));
    found
}

/// The bodies of PEM blocks, however their lines are broken, and even if the end is cut off.
fn private_keys(text: &str) -> impl Iterator<Item = Found> {
    let block = regex!(concat!(
        r"-----BEGIN ([A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?)-----",
        r"((?:(?:[ \t\r\n│#>]|\\+[nr])*(?:(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]*|[A-Za-z0-9+/=]{16,}))+)",
        r"(?:((?:(?:[ \t\r\n│#>]|\\+[nr])+[A-Za-z0-9+/=]+){1,2})(?:[ \t\r\n│#>]|\\+[nr])*-----END)?"
    ));
    block.captures_iter(text).filter_map(|parts| {
        let body = parts.get(2)?;
        let end = parts.get(3).map_or(body.end(), |tail| tail.end());
        Some(Found {
            span: body.start()..end,
            kind: Kind::PrivateKey(parts[1].to_owned()),
        })
    })
}

/// The password of `scheme://user:password@host`. URLs are common, so this needs no pattern.
fn url_passwords(text: &str) -> impl Iterator<Item = Found> {
    text.match_indices("://").filter_map(|(at, _)| {
        let start = at + 3;
        let authority = text[start..]
            .split(|letter: char| letter.is_whitespace() || "/\"\\".contains(letter))
            .next()?;
        let (user, password) = authority.rsplit_once('@')?.0.split_once(':')?;
        let start = start + user.len() + 1;
        let kind = Kind::Token("password in a URL", 0);
        (!values::is_placeholder(password)).then(|| Found {
            span: start..start + password.len(),
            kind,
        })
    })
}
