//! What a name says about its value. Every finder uses the lists here, and no other.

/// How strongly the surroundings of a value say that it is a secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Evidence {
    /// It is a secret only if it looks like a strong password or a generated key.
    Faint,
    /// It is a secret unless it reads as a name or as words. `auth` and `primary_key` say this much.
    Weak,
    /// It is a secret unless it is a setting or says where a secret is kept. `password` says this much.
    Strong,
    /// The configuration, a state, a provider's schema or a secret store marks it.
    Declared,
}

/// A word that ends with one of these names a password, wherever it stands in a name.
const PASSWORDS: &str = "password passwd passphrase passcode pswd pwd psk requirepass masterauth \
                         passwort kennwort wachtwoord motdepasse mdp contrasena senha";
/// These name a secret at the end of a name. Earlier in a name, they may also name a feature.
const SECRETS: &str = "secret token apikey secretkey accesskey accountkey authkey privatekey licensekey \
                       masterkey sharedkey plaintext mnemonic";
/// These often name a secret, and often a setting.
const AMBIGUOUS: &str = "pass pw pat auth authorization cookie credential cred sig signature salt pepper seed \
                         phrase pin otp totp sas dsn bearer hmac jwt community webhook kubeconfig";
/// Before `key`, these make it a secret.
const STRONG_KEYS: &str =
    "api access secret private license licence encryption signing master shared preshared auth";
const WEAK_KEYS: &str = "account client app application admin integration service subscription primary secondary \
                         storage ssh tls deploy session hmac write routing readonly consumer activation unseal \
                         gossip host function ingest ingestion instrumentation";
/// Before `key` or `token`, these make it an identifier.
const PUBLIC_KEYS: &str = "public pub partition sort hash range index kms crypto object tag label state cache \
                           topology next page continuation idempotency creation sync change lock pagination skip";
/// Words that end in `pass` and have nothing to do with passwords.
const OTHER_PASSES: &str = "bypass compass surpass overpass underpass encompass trespass multipass";
/// These say how a value is written, and not what it is.
const ENCODINGS: &str = "wo b base pem data value string json plain openssh pkcs text binary raw encoded content list map";
/// The last word of a name whose value is one of a fixed set.
const SETTINGS: &str = "type kind tier sku size class engine protocol mode region location zone version algorithm \
                        unit format level method scheme action effect status strategy family edition runtime \
                        permission scope usage spec encoding port env environment stage operator driver";
/// The last word of a name whose value identifies something.
const IDENTIFIERS: &str = "id identifier uid uuid guid arn name hash sha md digest checksum sum etag fingerprint \
                           thumbprint ref commit revision rev version ami image bucket lineage serial marker \
                           integrity certificate cert ca zone branch tag sid kid suffix prefix cname verification";
/// Other words that describe a secret, or stand beside one.
const DESCRIPTIONS: &str = "description path file filename dir directory folder url uri endpoint host hostname \
                            server address domain username email database dbname namespace project account \
                            length count ttl lifetime duration expiration expiry expire validity age day hour \
                            minute second timeout interval window period date time at policy role rotation enabled \
                            required source from provider issuer audience header field label annotation \
                            reference encryption attribute selector alias pattern regex special character char metadata manager \
                            store vault mount template reset authentication flow replication accessor member \
                            condition principal resource group message parameter link command";
/// The first word of a name whose value is a switch.
const SWITCHES: &str =
    "enable disable use create manage has is allow require generate rotate min max num skip";

/// Whether `word` is in the space-separated `list`.
pub(super) fn among(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}

/// Like [`among`], and also for the plural of a listed word.
fn listed(list: &str, word: &str) -> bool {
    let singular = word.strip_suffix('s').unwrap_or(word);
    list.split_ascii_whitespace()
        .any(|listed| listed == word || listed == singular)
}

fn ends_with_listed(list: &str, word: &str) -> bool {
    let singular = word.strip_suffix('s').unwrap_or(word);
    list.split_ascii_whitespace()
        .any(|end| word.ends_with(end) || singular.ends_with(end))
}

/// Splits `dbPassword`, `DB_PASSWORD2` and `db.password` into `db` and `password`.
pub(super) fn words(name: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word = String::new();
    let bytes = name.as_bytes();
    for (at, byte) in bytes.iter().enumerate() {
        let after_lower = at > 0 && bytes[at - 1].is_ascii_lowercase();
        let before_lower = bytes
            .get(at + 1..at + 3)
            .is_some_and(|next| next.iter().all(u8::is_ascii_lowercase));
        let starts_word = byte.is_ascii_uppercase() && (after_lower || before_lower);
        if (starts_word || !byte.is_ascii_alphabetic()) && !word.is_empty() {
            words.push(std::mem::take(&mut word));
        }
        if byte.is_ascii_alphabetic() {
            word.push(byte.to_ascii_lowercase().into());
        }
    }
    if !word.is_empty() {
        words.push(word);
    }
    words
}

/// The words of `name`, without those at its end that only say how the value is written.
fn stem(name: &str) -> Vec<String> {
    let mut words = words(name);
    while words.len() > 1 && listed(ENCODINGS, &words[words.len() - 1]) {
        words.pop();
    }
    words
}

fn describes(word: &str) -> bool {
    [SETTINGS, IDENTIFIERS, DESCRIPTIONS]
        .iter()
        .any(|list| listed(list, word))
}

/// What `name` says about its value, or `None` if it says nothing of secrets.
pub(super) fn evidence(name: &str) -> Option<Evidence> {
    if !mentions_secret(name) {
        return None;
    }
    let words = stem(name);
    let last = words.last()?.as_str();
    let before_last = words.iter().rev().nth(1).map_or("", String::as_str);
    let is_vault_login =
        last == "id" && before_last == "secret" && words.iter().any(|word| word.ends_with("role"));
    if is_vault_login || (last == "hash" && ends_with_listed(PASSWORDS, before_last)) {
        return Some(Evidence::Strong);
    }
    let strongest = (0..words.len())
        .filter_map(|at| evidence_of_word(&words, at))
        .max()?;
    // `db_password_stage` and `api_token_env` may still be the secret of one environment.
    if listed("stage env environment database server host account", last) {
        return Some(strongest.min(Evidence::Weak));
    }
    if describes(last) || among(SWITCHES, &words[0]) {
        return None;
    }
    Some(strongest)
}

fn evidence_of_word(words: &[String], at: usize) -> Option<Evidence> {
    let word = words[at].as_str();
    let before = if at > 0 { words[at - 1].as_str() } else { "" };
    let is_last = at + 1 == words.len();
    let at_end = if is_last {
        Evidence::Strong
    } else {
        Evidence::Weak
    };
    match word {
        "key" | "keys" | "token" | "tokens" if among(PUBLIC_KEYS, before) => None,
        "token" if before == "client" && is_last => Some(Evidence::Faint),
        "key" | "keys" if among(STRONG_KEYS, before) => Some(at_end),
        "key" | "keys" if among(WEAK_KEYS, before) && is_last => Some(Evidence::Weak),
        "key" | "keys" if words.iter().any(|word| word == "public") => None,
        "key" | "keys" => Some(Evidence::Faint),
        // The shell's `PWD` and `OLDPWD` are folders.
        "pwd" | "oldpwd" if words.len() == 1 => Some(Evidence::Weak),
        "pass" | "pw" if before == "proxy" => Some(Evidence::Weak),
        "pass" | "pw" if !before.is_empty() => Some(at_end),
        _ if ends_with_listed(PASSWORDS, word) => Some(Evidence::Strong),
        _ if ends_with_listed(SECRETS, word) => Some(at_end),
        _ if listed(AMBIGUOUS, word) => Some(if is_last {
            Evidence::Weak
        } else {
            Evidence::Faint
        }),
        _ if ends_with_listed("pass pw", word) && !among(OTHER_PASSES, word) => Some(at_end),
        _ => None,
    }
}

/// Whether `text` holds any word that can name a secret. It is a quick test that spares most
/// names from being split, and it is built from the same lists as [`evidence`].
pub(super) fn mentions_secret(text: &str) -> bool {
    static WORDS: std::sync::LazyLock<aho_corasick::AhoCorasick> = std::sync::LazyLock::new(|| {
        let words = [PASSWORDS, SECRETS, AMBIGUOUS, "key"]
            .into_iter()
            .flat_map(str::split_ascii_whitespace);
        let mut builder = aho_corasick::AhoCorasick::builder();
        builder
            .ascii_case_insensitive(true)
            .kind(Some(aho_corasick::AhoCorasickKind::NoncontiguousNFA));
        builder.build(words).expect("the lists are short")
    });
    WORDS.is_match(text)
}

/// Whether an attribute, header or variable called `name` usually holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    evidence(name) >= Some(Evidence::Weak)
}

/// Whether `name` describes a secret or stands beside one, as `secret_name` and `region` do.
pub(super) fn is_description(name: &str) -> bool {
    stem(name).last().is_some_and(|last| describes(last)) && !is_secret_name(name)
}

/// Whether the value of `name` is usually one of a fixed set of words.
pub(super) fn is_setting(name: &str) -> bool {
    words(name)
        .last()
        .is_some_and(|last| listed(SETTINGS, last))
        && !is_secret_name(name)
}

/// Whether the value of `name` is public even when it looks random.
pub(super) fn is_identifier(name: &str) -> bool {
    let words = stem(name);
    let is_public = match &words[..] {
        [.., before, last] if listed("key token", last) => {
            among(PUBLIC_KEYS, before) || before == "authorized"
        }
        [.., before, last] if last == "user" => before == "canonical",
        [.., before, last] if last == "authority" => before == "certificate",
        [.., last] => listed(IDENTIFIERS, last) || ends_with_listed("hash sum pubkey", last),
        [] => false,
    };
    is_public && evidence(name) < Some(Evidence::Strong)
}

/// Whether the value of this environment variable may be shown. Any other may be a secret.
pub fn is_harmless_variable(name: &str) -> bool {
    among(
        "TZ LANG LC_ALL CI GODEBUG GOMAXPROCS GOGC GOMEMLIMIT TF_LOG TF_LOG_CORE TF_LOG_PROVIDER TF_INPUT \
         TF_IN_AUTOMATION TF_WORKSPACE CHECKPOINT_DISABLE AWS_REGION AWS_DEFAULT_REGION AWS_RETRY_MODE \
         AWS_MAX_ATTEMPTS AWS_STS_REGIONAL_ENDPOINTS AWS_USE_FIPS_ENDPOINT AWS_USE_DUALSTACK_ENDPOINT \
         AWS_EC2_METADATA_DISABLED GOOGLE_REGION GOOGLE_ZONE ARM_ENVIRONMENT",
        name,
    )
}
