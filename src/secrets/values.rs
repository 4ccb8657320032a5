//! What a value looks like, and whether that makes it a secret given the evidence around it.

use super::by_randomness::is_random;
use super::names::{Evidence, among};
use crate::text::{regex, short_regex};

/// Whether `value` is a secret, given what its surroundings say.
pub(super) fn is_secret(value: &str, evidence: Evidence) -> bool {
    if is_placeholder(value) || is_setting(value) || is_file_path(value) || is_public_key(value) {
        return false;
    }
    match evidence {
        Evidence::Declared => true,
        _ if is_locator(value) => false,
        Evidence::Strong => true,
        Evidence::Weak => value.len() >= 6 && !is_readable(value),
        Evidence::Faint => !is_readable(value) && !is_uuid(value) && is_password_like(value),
    }
}

/// Whether `value` is a setting, a blank to fill in, or too short to hide anything.
pub(super) fn is_placeholder(value: &str) -> bool {
    let lower = value.trim().to_ascii_lowercase();
    let wrapped = |open, close| lower.starts_with(open) && lower.ends_with(close);
    let shell = value.strip_prefix('$').is_some_and(|name| {
        let name = name.trim_start_matches('$');
        name.starts_with('(')
            || short_regex!(r"^(?:[A-Z_][A-Z0-9_]*|[a-z_]+|[A-Za-z]+|env:\w+)$").is_match(name)
    });
    lower.len() < 4
        || shell
        || is_template(&lower)
        || wrapped('<', '>')
        || wrapped('%', '%')
        || ["redacted", "(sensitive", "(known after"]
            .iter()
            .any(|part| lower.contains(part))
        || lower.bytes().all(|byte| b"x*.-_ ".contains(&byte))
        || among(
            "true false null none string number bool required optional enabled disabled default auto \
             password secret token sensitive example test dummy mock fake basic bearer \
             unused ignored anything invalid wrong expired missing unknown empty placeholder \
             pass list object tuple dynamic latest undefined",
            &lower,
        )
}

/// A generated password can hold `${` too, but hardly ever around a name.
fn is_template(value: &str) -> bool {
    ["${", "%{", "{{"]
        .iter()
        .filter_map(|opening| value.split_once(opening))
        .any(|(_, rest)| {
            let name = rest
                .split(['}', '(', '[', '|', ':'])
                .next()
                .unwrap_or_default();
            name.len() > 1
                && name.len() < rest.len()
                && name
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"._- ".contains(&byte))
        })
}

/// Whether `value` is a word that means something elsewhere too, so that only the place where it
/// is given as a secret may be changed.
pub(super) fn is_common_word(value: &str) -> bool {
    let small_number = value.len() < 6 && value.bytes().all(|byte| byte.is_ascii_digit());
    small_number
        || among(
            "admin administrator root user postgres mysql redis mongo oracle guest vault terraform \
             production prod staging development main name value data type error warning crash timeout \
             create read update replace delete move import forget no-op plan apply",
            &value.to_ascii_lowercase(),
        )
}

/// Whether `value` is only words of one case, such as `AWS_IAM` or `user-id`.
pub(super) fn is_wordy(value: &str) -> bool {
    let only = |case: fn(&u8) -> bool| {
        value
            .bytes()
            .all(|byte| case(&byte) || b"_-. ".contains(&byte))
    };
    only(u8::is_ascii_lowercase) || only(u8::is_ascii_uppercase)
}

/// Whether `value` is made of words and short numbers, as a name or a sentence is.
pub(super) fn is_readable(value: &str) -> bool {
    let words: Vec<&str> = value
        .split(|letter: char| " _-./:,".contains(letter))
        .collect();
    let is_word = |word: &&str| {
        short_regex!(r"^(?:[A-Z]*|[a-z]*(?:[A-Z]{1,4}[a-z]{2,})*[A-Z]{0,3})$").is_match(word)
            && !is_random(word)
    };
    // Only one of several words may have a number in it, so that `hunter2` is no name.
    let is_numbered = |word: &&str| {
        words.len() > 1
            && short_regex!(r"^(?:[A-Za-z][a-z]*|[A-Z]*)[0-9]{1,3}[a-z]?$|^[0-9]{1,4}$")
                .is_match(word)
    };
    // Names are written in one case. `Winter-Harbor24` is how a person writes a password.
    let is_capitalised =
        short_regex!(r"^[A-Z][a-z]{2,}(?:[-._][A-Za-z][a-z]{2,})*[-._]?[0-9]{2,4}$")
            .is_match(value);
    !is_capitalised && words.iter().all(|word| is_word(word) || is_numbered(word))
}

/// Whether `value` is one word that mixes kinds of characters as a password does.
fn is_password_like(value: &str) -> bool {
    let has = |test: fn(char) -> bool| value.contains(test);
    let is_mixed = has(char::is_uppercase) && has(char::is_lowercase);
    let has_symbol = value.contains(['!', '@', '#', '$', '%', '^', '&', '*']);
    let is_one_word =
        value.len() >= 8 && !value.contains([' ', '/', '(', '{', '[']) && !is_email(value);
    is_random(value) || (is_one_word && has(char::is_numeric) && (is_mixed || has_symbol))
}

fn is_email(value: &str) -> bool {
    short_regex!(r"^[\w.+:-]+@[a-z0-9.-]+\.[a-z]{2,}$").is_match(value)
}

pub(super) fn is_uuid(value: &str) -> bool {
    value.len() == 36
        && short_regex!(r"^[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$").is_match(value)
}

/// Whether `value` is a region, a time, a private network or another value that hides nothing and
/// that providers validate.
fn is_setting(value: &str) -> bool {
    let shapes = regex!(
        r"(?x-u) ^(?:
          (?:us|eu|ap|sa|ca|me|af|il|mx|cn)(?:-gov)?-(?:north|south|east|west|central){1,2}-[0-9][a-z]?
        | (?:us|europe|asia|australia|northamerica|southamerica|me|africa)-(?:north|south|east|west|central){1,2}[0-9]{1,2}(?:-[a-z])?
        | (?i: (?:(?:north|south|east|west|central)\x20?){1,2}(?:us|europe|asia|india)\x20?[0-9]?
             | (?:uk|japan|canada|australia|france|germany|sweden|korea|brazil|norway|switzerland)(?:\x20?(?:north|south|east|west|central)){1,2} )
        | [0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T\x20][0-9:.]+(?:Z|[+-][0-9:]+)?)? | [0-9]{2}:[0-9]{2}(?::[0-9]{2})?
        | (?:[0-9]{1,6}(?:ms|s|m|h|d)){1,3} | P(?:T?[0-9]{1,4}[YMDHS]){1,3} | (?:cron|rate)\([[:print:]]*\)
        | (?:(?:10|127|0)\.[0-9]+|192\.168|172\.(?:1[6-9]|2[0-9]|3[01]))\.[0-9]+\.[0-9]+(?:/[0-9]+)? | ::/0
        | v?[0-9]{1,2}(?:\.[0-9]{1,3}){1,2}
        | (?:db\.|cache\.)?[a-z][0-9][a-z]{0,3}\.(?:nano|micro|small|medium|[0-9]*x?large) | Standard_[A-Z]\w{1,12}
        | (?:RSA|AES|ECC|HMAC|SHA|HS|RS|ES)[_-]?(?:NIST_P)?[0-9]{3,4} | SYMMETRIC_DEFAULT | AWS(?:CURRENT|PREVIOUS|PENDING)
        | 1433|1521|3306|3389|5432|5439|5672|6379|8080|8443|9200|27017
        | (?i:seconds|minutes|hours|days|primary|secondary|opaque|securestring|localhost)
        )$"
    );
    value.len() <= 40 && shapes.is_match(value)
}

fn is_public_key(value: &str) -> bool {
    ["ssh-rsa ", "ssh-ed25519 ", "ecdsa-sha2-"]
        .iter()
        .any(|start| value.contains(start))
}

fn is_file_path(value: &str) -> bool {
    let starts = [
        "./", "../", "~/", "/etc/", "/var/", "/run/", "/home/", "/tmp/", "/opt/",
    ];
    let ends = [
        ".json", ".pem", ".key", ".txt", ".yaml", ".yml", ".pub", ".crt", ".pfx", ".p12", ".sh",
        ".zip",
    ];
    let is_path = starts.iter().any(|start| value.starts_with(start))
        || ends.iter().any(|end| value.ends_with(end));
    is_path && !value.contains([' ', '@', '=', ':'])
}

/// Whether `value` says where a secret is kept, and is not the secret.
fn is_locator(value: &str) -> bool {
    let starts = [
        "arn:",
        "projects/",
        "alias/",
        "/subscriptions/",
        "@Microsoft.KeyVault(",
        "op://",
        "vault:",
        "var.",
        "local.",
        "data.",
        "module.",
        "each.",
        "self.",
        "os.environ",
        "process.env.",
    ];
    starts.iter().any(|start| value.starts_with(start))
        || (value.contains('/') && is_readable(value))
}
