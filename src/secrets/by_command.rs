//! Finds passwords by their position in a command, a SQL statement or a file of credentials.

use std::sync::{LazyLock, OnceLock};

use itertools::Itertools;
use regex::Regex;

use super::names::{self, Evidence};
use super::{Found, Kind, values};
use crate::text::regex;

/// In a rule, `VALUE` stands for one shell word or quoted string, which is the secret.
const VALUE: &str = r#"(?:'([^'\n]+)'|\\?"([^"\\\n]+)\\?"|([^\s'"\\;|<>`-][^\s'"\\;|<>`]*))"#;
/// In a rule, `ARGS` stands for the other arguments of the same command.
const ARGS: &str = r"(?:[^\n|;]|\\\r?\n)*?\s";

/// In a rule, `LINE` stands for the start of a line, which may be written in a string.
const LINE: &str = r#"(?m:^|["'`]|\\n)[ \t]*"#;

/// Each rule has clues and a pattern, whose groups are the secrets. A pattern is compiled only once
/// a text holds one of its clues, so most runs compile few.
const RULES: &[(&str, &str)] = &[
    (
        "mysql mariadb 7z",
        r"\b(?:mysql\w*|mariadb[\w-]*|7za?)ARGS-pVALUE",
    ),
    (
        "login sshpass mongo rabbitmq useradd usermod cqlsh jfrog twine",
        r"\b(?:(?:docker|podman|buildah|skopeo|oras|registry|az|acr|oc|cf|argocd|fly) login|sshpass|mongo\w*|rabbitmqadmin|useradd|usermod|cqlsh|jfrog|twine)ARGS-p\s*VALUE",
    ),
    (
        "sqlcmd bcp osql isql ipmitool mosquitto zip",
        r"\b(?:sqlcmd|bcp|osql|isql|ipmitool|mosquitto_\w+|zip|unzip)ARGS-P\s*VALUE",
    ),
    ("-cli", r"\b(?:redis|valkey|keydb)-cliARGS-a\s+VALUE"),
    ("ldap", r"\bldap[a-z]+ARGS-w\s*VALUE"),
    (
        "slappasswd openssl ssh-keygen",
        r"\b(?:slappasswdARGS-s|openssl encARGS-k|ssh-keygenARGS-N)\s+VALUE",
    ),
    (
        "curl --user",
        r#"\b(?:curl|wget)ARGS(?:-u|-U|--user|--proxy-user)[ =]*\\?['"]?[^\s:'"]*:([^\s'"\\]+)"#,
    ),
    (
        "smbclient rpcclient",
        r#"\b(?:smbclient|rpcclient)ARGS-U\s*['"]?[^\s%]+%([^\s'"\\]+)"#,
    ),
    (
        "htpasswd",
        r"\bhtpasswd(?: +-\w+)* +-\w*n\w*(?: +-\w+)* +\S+ +VALUE",
    ),
    (
        "htpasswd mosquitto_passwd",
        r"\b(?:htpasswd|mosquitto_passwd)(?: +-[a-mo-zA-Z]+)+ +[^\s-]\S* +\S+ +VALUE",
    ),
    (
        "rabbitmqctl user",
        r"\b(?:rabbitmqctl +(?:add_user|change_password)|(?i:net +user)) +\S+ +VALUE",
    ),
    (
        "mysqladmin vault openssl wpa_",
        r"\b(?:mysqladminARGSpassword|vault +(?:login|operator +unseal)|openssl +passwd(?: +-\w+)*|wpa_passphrase +\S+) +VALUE",
    ),
    (
        "sqlplus rman impdp expdp",
        r#"\b(?:sqlplus|rman|impdp|expdp)ARGS\w+/([^\s@'"]+)"#,
    ),
    ("pass:", r#"-pass\w* +['"]?pass:([^\s'"\\]+)"#),
    (
        "chpasswd",
        r#"\b(?:echo|printf)(?: +-\w+)? +\\?['"]?[\w.${}-]+:([^\n'"\\|]*[^\s'"\\|])[^\n|]*\|[^\n|]*\bchpasswd"#,
    ),
    (
        "chpasswd",
        r#"\bchpasswd[^\n<]*<<< *['"]?[\w.-]+:([^\s'"\\]+)"#,
    ),
    (
        "echo printf",
        r"\b(?:echo|printf)(?: +-\w+)? +VALUE *\|[^\n|]*(?:\bpasswd\b|smbpasswd|-(?:password|passphrase)-(?:stdin|fd)|--with-token|sudo +-S|\bkinit\b|realm +join|cryptsetup|secrets? +(?:create|versions))",
    ),
    (
        "passwd",
        r#"\b(?:echo|printf)(?: +-\w+)? +['"]([^\s'"\\]+)\\+n([^\s'"\\]+)(?:\\+n)?['"] *\|[^\n|]*passwd\b"#,
    ),
    (
        "echo printf",
        r"\b(?:echo|printf)(?: +-\w+)? +VALUE *(?:>|\| *(?:sudo +)?tee) *\S*(?i:passw(?:or)?d|secret|token|[._]pass)(?:\.txt)?(?:\s|$)",
    ),
    (
        "put-parameter secret",
        r"\b(?:put-parameterARGS--value|secret +setARGS(?:--value|--body|-b))[ =]+VALUE",
    ),
    (
        "securestring",
        r"(?i)\bConvertTo-SecureString(?: +-(?:AsPlainText|Force|String))* +VALUE",
    ),
    (
        "securestring",
        r#"(?i)["']([^"'\n]+)["'] *\| *ConvertTo-SecureString"#,
    ),
    (
        "identified",
        r#"(?i)\bidentified +(?:with +\w+ +)?(?:by|as) +(?:password +)?VALUE"#,
    ),
    (
        "password secret",
        r#"(?i)(?:\bpassword|\bsecret|\bwith +password *=|\bset +password +for +\S+ *=) *\(? *[NE]?\\?'+([^'\\\n]+)\\?'"#,
    ),
    (
        "password credential auth login",
        r#"(?i)\b(?:set_?password|NetworkCredential|\w*BasicAuth|\.login|auth *=) *\((?: *["'][^"'\n]*["'] *,)? *["']([^"'\n]+)["'] *\)"#,
    ),
    (
        "login",
        r"\b(?:machine +\S+|default)\s+login +\S+\s+password +(\S+)",
    ),
    (
        "base64",
        r#"(?:Basic[^\n]*base64encode\(|\becho +-n +)["'][\w.@-]+:([^\s'"]+)["'](?:\)| *\| *base64)"#,
    ),
    (
        "--from-literal",
        r#"\bcreate +secretARGS--from-literal[= ]['"]?[\w.-]+=VALUE"#,
    ),
    ("vault", r"\bvault +kv +(?:put|patch)ARGS[\w-]+=VALUE"),
    ("lftp", r#"\blftpARGS-u +['"]?[\w.@-]+,([^\s'"]+)"#),
    ("/user:", r"(?i)\bnet +useARGS/user:\S+ +VALUE"),
    (
        "debconf password",
        r#"/[\w-]*pass[\w-]* +password +([^\s'"]+)"#,
    ),
    (
        "sed",
        r#"\bsedARGS['"]?s[/|][\w{}@%<>]*(?i:password|secret|token)[\w{}@%<>]*[/|]([^\s/|'"]+)[/|]"#,
    ),
    (
        "%3d",
        r"(?i)(?:password|secret|token|api_?key)%3D([^\s%&'\x22]+)",
    ),
    (
        "insert",
        r"(?i)\binsert +into +\S+ *\([^()]*pass\w*`? *\)\s*values *\([^()]*'([^'\n]+)' *\)",
    ),
    // A line of Postfix's sasl_passwd.
    (
        ":",
        r"LINE\[?[\w-]+\.[\w.-]+\]?:(?:25|465|587)[ \t]+[\w.@+-]+:VALUE",
    ),
    // A line of .pgpass, of ipsec.secrets, and of HAProxy's or a router's list of users.
    (":", r"LINE[\w.*-]+:(?:[0-9]{4,5}|\*):[\w*-]+:[\w*-]+:VALUE"),
    ("psk eap xauth", r": +(?:PSK|EAP|XAUTH) +VALUE"),
    (
        "auth password secret community isakmp -server",
        r"LINE(?:stats auth +\w+:|(?:user(?:name)? +\S+(?: +privilege +[0-9]+)?|enable) +(?:insecure-password|password|secret) +(?:[0-9] +)?|snmp-server community +|r[ow]community +|crypto isakmp key +|(?:tacacs|radius)-server key +(?:[0-9] +)?)VALUE",
    ),
    // The id by which a generated secret is imported is that secret.
    (
        "random_password random_bytes",
        r#"\b(?:to *= *\S*random_(?:password|bytes)\.\S+\s+id *=|importARGS\S*random_(?:password|bytes)\.\S+) *VALUE"#,
    ),
    (
        "random_password random_bytes",
        r#"\bid *= *VALUE\s+to *= *\S*random_(?:password|bytes)\."#,
    ),
    // ODBC allows braces around a value.
    (
        "pwd={ password={",
        r"(?i)\b(?:pwd|password)=\{([^\s{}$]+)\}(?:;|$|['\x22])",
    ),
    // A Go data source name, and Oracle's JDBC address.
    ("@tcp( @unix(", r#"\b\w+:([^\s'"]+)@(?:tcp|unix)\("#),
    ("jdbc:", r#"jdbc:oracle:\w+:\w+/([^\s@'"]+)@"#),
];

fn compile(rule: &str) -> Regex {
    let expanded = rule
        .replace("VALUE", VALUE)
        .replace("ARGS", ARGS)
        .replace("LINE", LINE);
    // ASCII classes compile much faster than Unicode ones.
    let ascii = expanded
        .replace(r"\b", r"(?-u:\b)")
        .replace(r"\w", "[A-Za-z0-9_]");
    Regex::new(&ascii).expect("a valid pattern")
}

pub(super) fn find(text: &str) -> Vec<Found> {
    static COMPILED: [OnceLock<Regex>; RULES.len()] = [const { OnceLock::new() }; RULES.len()];
    let mut found = Vec::new();
    if text.len() < 12 {
        return found;
    }
    let mut add = |secret: regex::Match, offset: usize, evidence| {
        if values::is_secret(secret.as_str(), evidence) {
            let span = offset + secret.start()..offset + secret.end();
            found.push(Found {
                span,
                kind: Kind::Token("password in a command", 0),
            });
        }
    };
    let lower = text.to_ascii_lowercase();
    // A command may be written as a list of its words. Blanks keep each word in its place.
    let blanks = |gap: &regex::Captures| " ".repeat(gap[0].len());
    let joined = regex!(r#"",\s*"|',\s*'"#).replace_all(text, blanks);
    let spellings = [text, &joined].into_iter().dedup().collect_vec();
    for ((clues, rule), compiled) in RULES.iter().zip(&COMPILED) {
        if !clues.split(' ').any(|clue| lower.contains(clue)) {
            continue;
        }
        let pattern = compiled.get_or_init(|| compile(rule));
        for groups in spellings
            .iter()
            .flat_map(|text| pattern.captures_iter(text))
        {
            for secret in groups.iter().skip(1).flatten() {
                add(secret, 0, Evidence::Strong);
            }
        }
    }
    // The `user:password` lines of a heredoc for chpasswd, or of cloud-init's module of that name.
    let lists = regex!(
        r"chpasswd(?:[^\n]*<<[^\n]*|:(?:\s+\w+: \w+)?\s+list:[^\n]*)((?:\n[ \t-]*[\w.-]+:\S+)+)"
    );
    for list in lists.captures_iter(text).filter_map(|groups| groups.get(1)) {
        for secret in regex!(r":(\S+)")
            .captures_iter(list.as_str())
            .filter_map(|groups| groups.get(1))
        {
            add(secret, list.start(), Evidence::Strong);
        }
    }
    for (name, value, evidence) in named_arguments(text) {
        if values::is_secret(&text[value.clone()], evidence) {
            found.push(Found {
                span: value,
                kind: Kind::Named(name.to_owned()),
            });
        }
    }
    found
}

/// Values that follow a secret name with no `=` between them: `--api-key VALUE`, `requirepass
/// VALUE`, `define('DB_PASSWORD', 'VALUE')` and `the password is VALUE`.
fn named_arguments(text: &str) -> Vec<(&str, std::ops::Range<usize>, Evidence)> {
    static NEXT: LazyLock<Regex> = LazyLock::new(|| {
        let separator = r#"^(?:\\?["'],\s*|\\?["']\] *= *|[ \t]*\\\r?\n[ \t]*|[ \t]+(?:(?:is|was|to|now|password|string) +)*)"#;
        Regex::new(&format!("{separator}{VALUE}")).expect("a valid pattern")
    });
    let mut arguments = Vec::new();
    for word in regex!("[A-Za-z0-9_.-]{2,}").find_iter(text) {
        let Some(evidence) = names::evidence(word.as_str()) else {
            continue;
        };
        let rest = &text[word.end()..text.floor_char_boundary(word.end() + 400)];
        let Some(groups) = NEXT.captures(rest) else {
            continue;
        };
        let Some(value) = groups.iter().skip(1).flatten().next() else {
            continue;
        };
        if value.as_str().starts_with(['=', ':', '{', '(', '[']) {
            continue;
        }
        let before = text[..word.start()].trim_end_matches([' ', '\t']);
        let after = rest[groups[0].len()..].trim_start_matches([' ', '\t', ';', '\r']);
        let is_option = word.as_str().starts_with('-') && !rest.starts_with("\",\n");
        let setters = [
            " set", "ENV", "SetEnv", "setx", "setx /M", "setenv", "_header", "_param",
        ];
        let starts_directive = before.is_empty()
            || before.ends_with('\n')
            || setters.iter().any(|setter| before.ends_with(setter));
        // A subcommand such as `reset-admin-password` takes the password as its last argument.
        let is_subcommand = word.as_str().ends_with("-password");
        let is_directive =
            (starts_directive || is_subcommand) && (after.is_empty() || after.starts_with('\n'));
        let is_definition = regex!(r#"(?:define|[Ss]et\w*|put\w*|getenv|\.get)\( *["']$|\[["']$"#)
            .is_match(&before[before.ceil_char_boundary(before.len().saturating_sub(40))..])
            && (after.starts_with(')') || rest[1..].starts_with(']'));
        let mut span = word.end() + value.start()..word.end() + value.end();
        if is_option || is_directive || is_definition {
            arguments.push((word.as_str(), span, evidence));
        } else if evidence == Evidence::Strong && !rest.starts_with(['"', '\'', '\\']) {
            // In a sentence, the next word is seldom the secret.
            let written = value.as_str().trim_end_matches(['.', ',', ')', ':']);
            span.end = span.start + written.len();
            let has_digit =
                written.contains(char::is_numeric) && written.contains(char::is_alphabetic);
            arguments.push((
                word.as_str(),
                span,
                if has_digit {
                    Evidence::Weak
                } else {
                    Evidence::Faint
                },
            ));
        }
    }
    arguments
}
