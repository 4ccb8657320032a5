//! What a name says about its value, and which values are plainly no secret.

/// How sure a name makes it that its value is a secret.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Hint {
    /// `password`: whatever the value is.
    Strong,
    /// `auth`, `primary_key`: unless the value is just words.
    Weak,
}

fn among(words: &str, word: &str) -> bool {
    words.split(' ').any(|own| own == word)
}

/// `dbPassword`, `DB_PASSWORD` and `db-password` as `db`, `password`.
pub(super) fn words(name: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut after_lower = false;
    for letter in name.chars() {
        if !letter.is_ascii_alphanumeric() || (after_lower && letter.is_ascii_uppercase()) {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| letter.is_ascii_alphabetic()) {
            word.push(letter.to_ascii_lowercase());
        }
        after_lower = letter.is_ascii_lowercase();
    }
    words.retain(|word| !word.is_empty());
    words
}

pub(super) fn hint(name: &str) -> Option<Hint> {
    let mut words = words(name);
    // These say how the value is given, not what it is.
    while words.len() > 1
        && among(
            "wo b base pem data value string hash json plain openssh pkcs",
            words.last()?,
        )
    {
        words.pop();
    }
    let last = words.pop()?;
    let before = words.pop().unwrap_or_default();
    let strong_key =
        "api access secret private license encryption signing master shared preshared auth";
    let weak_key = "account client app application admin integration service subscription primary \
                    secondary storage ssh tls deploy session hmac write routing";
    match last.as_str() {
        "token"
            if among(
                "next page continuation client idempotency creation sync change lock",
                &before,
            ) =>
        {
            None
        }
        "key" if among(strong_key, &before) => Some(Hint::Strong),
        "key" if among(weak_key, &before) => Some(Hint::Weak),
        "id" if before == "secret" && words.last().is_some_and(|word| word.ends_with("role")) => {
            Some(Hint::Strong)
        }
        "pass" | "pw" | "pwd" if !before.is_empty() && before != "old" => Some(Hint::Strong),
        word if among(
            "pass pwd pw pat auth authorization cookie credential credentials sig signature passwords",
            word,
        ) =>
        {
            Some(Hint::Weak)
        }
        word => [
            "password",
            "passwd",
            "passphrase",
            "secret",
            "token",
            "apikey",
            "secretkey",
            "accountkey",
            "psk",
        ]
        .iter()
        .any(|end| word.ends_with(end))
        .then_some(Hint::Strong),
    }
}

/// Whether an attribute, header or variable called `name` usually holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    hint(name).is_some()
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

/// Whether `value` is a setting, a blank to fill in, or too short to hide anything.
pub(super) fn is_placeholder(value: &str) -> bool {
    let lower = value.trim().to_ascii_lowercase();
    let wrapped = |open, close| lower.starts_with(open) && lower.ends_with(close);
    let shell = value.strip_prefix('$').is_some_and(|name| {
        let name = name.trim_start_matches('$');
        name.starts_with('(')
            || name
                .bytes()
                .all(|byte| byte.is_ascii_uppercase() || byte == b'_')
    });
    lower.len() < 4
        || shell
        || is_template(&lower)
        || wrapped('<', '>')
        || ["redacted", "(sensitive", "(known after"]
            .iter()
            .any(|part| lower.contains(part))
        || lower.bytes().all(|byte| b"x*.-_ ".contains(&byte))
        || among(
            "true false null none string number bool required optional enabled disabled default auto \
             password secret token sensitive example test dummy mock fake basic bearer \
             unused ignored anything invalid wrong expired missing unknown empty placeholder",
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

/// Whether `value` says where a secret is kept, and is not the secret.
pub(super) fn is_locator(value: &str) -> bool {
    let path = value.starts_with('/')
        && !value.contains(|letter: char| letter.is_uppercase() || letter == '+');
    path || [
        "./",
        "../",
        "~/",
        "arn:",
        "projects/",
        "alias/",
        "ssh-rsa ",
        "ssh-ed25519 ",
        "/subscriptions/",
    ]
    .iter()
    .any(|start| value.starts_with(start))
        || [".json", ".pem", ".key", ".txt", ".yaml", ".yml"]
            .iter()
            .any(|end| value.ends_with(end))
}

/// Whether `value` is a secret, given that it is called `name`.
pub(super) fn is_secret(name: &str, value: &str) -> bool {
    let possible = |hint| {
        !is_placeholder(value) && !is_locator(value) && (hint == Hint::Strong || !is_wordy(value))
    };
    hint(name).is_some_and(possible)
}
