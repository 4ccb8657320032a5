//! All YAML goes through here: strict parsing with limits, and errors that point at the line.

use std::fmt::{self, Display};
use std::marker::PhantomData;

use anyhow::Result;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, DeserializeOwned, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};
pub use serde_saphyr::path_map::PathKey as KeyPath;
use serde_saphyr::path_map::PathMap;

use crate::error::bad_input;
use crate::text::short_regex;

/// How many nodes aliases may repeat in all. Depth and size have the parser's own limits.
const MAX_ALIASED_NODES: usize = 50_000;

/// Where each key of a parsed file stands, for faults that are found after parsing.
pub struct Places {
    name: String,
    paths: PathMap,
}

impl Places {
    /// A bad-input error at `path`, or at the nearest key above it.
    pub fn error(&self, path: &KeyPath, message: impl Display) -> anyhow::Error {
        let key = self.paths.key_locations_exact(path);
        match key.or_else(|| self.paths.locations_exact_or_ancestor(path)) {
            Some(at) => bad_input!("{}:{}: {message}", self.name, at.reference_location.line()),
            None => bad_input!("{}: {message}", self.name),
        }
    }
}

/// Parses `text`, which errors call `name`. Unknown and duplicate keys are errors.
pub fn parse<T: DeserializeOwned>(text: &str, name: &str) -> Result<(T, Places)> {
    let text = quote_lossy_scalars(text);
    let options = serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        coerce_quoted_scalars: true,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_NODES },
    };
    let parsed = serde_saphyr::with_deserializer_from_str_with_options(&text, options, |yaml| {
        yaml.deserialize_with_path_map()
    });
    match parsed {
        Ok((value, paths)) => Ok((
            value,
            Places {
                name: name.to_owned(),
                paths,
            },
        )),
        Err(error) => {
            let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            Err(match error.location() {
                Some(at) => {
                    let suffix = format!(" at line {}, column {}", at.line(), at.column());
                    let line = text
                        .lines()
                        .nth((at.line() as usize).saturating_sub(1))
                        .unwrap_or_default();
                    bad_input!(
                        "{name}:{}: {}",
                        at.line(),
                        in_plain_words(&message.replace(&suffix, ""), line)
                    )
                }
                None => bad_input!("{name}: {message}"),
            })
        }
    }
}

/// Rewrites the parser's `message` about `line` where it would not tell the user what to change.
fn in_plain_words(message: &str, line: &str) -> String {
    match message {
        _ if line.starts_with("```") => {
            "this is a Markdown fence; remove it, or use `tfrepro import`".to_owned()
        }
        _ if line.contains('\u{a0}') => {
            format!("{message} (this line has a no-break space; retype its spaces)")
        }
        _ if short_regex!("^invalid [iu][0-9]+$").is_match(message) => {
            "expected a whole number".to_owned()
        }
        "unexpected end of file" if line.is_empty() => {
            "the file is empty, or ends too early".to_owned()
        }
        _ if message.starts_with("tabs disallowed") => {
            "this line is indented with a tab; use spaces".to_owned()
        }
        "expected mapping start" => "expected keys with values, as in `key: value`".to_owned(),
        "expected sequence start" => "expected a list, as in `[one, two]`".to_owned(),
        _ => message.replace("invalid type: unit value", "this has no value"),
    }
}

/// Writes `value` with multi-line strings as literal blocks.
pub fn render(value: &impl Serialize) -> Result<String> {
    let options =
        serde_saphyr::ser_options! { compact_list_indent: false, folded_wrap_chars: usize::MAX };
    Ok(serde_saphyr::to_string_with_options(value, options)?)
}

/// Quotes each plain scalar that would lose its spelling as a number or a boolean, so that `1.10`
/// stays `1.10` and `007` stays `007` where a key takes either text or a collection.
fn quote_lossy_scalars(text: &str) -> String {
    let lossy = short_regex!(r"^(?:[-+]?[0-9.][0-9A-Za-z_.+-]*|(?i:true|false))$");
    let mut quoted = String::with_capacity(text.len());
    let mut copied = 0;
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let (
            Event::Scalar {
                value,
                style: ScalarStyle::Plain { .. },
                ..
            },
            Some(range),
        ) = (event, span.byte_range())
        else {
            continue;
        };
        let faithful = matches!(&*value, "true" | "false")
            || value
                .parse::<i64>()
                .is_ok_and(|number| number.to_string() == value);
        if !faithful && lossy.is_match(&value) && text.get(range.clone()) == Some(&value) {
            quoted.extend([&text[copied..range.start], "'", &value, "'"]);
            copied = range.end;
        }
    }
    quoted + &text[copied..]
}

/// A value with a short form, written as a scalar, and a long form, written as a map or a list.
pub trait Shorthand: Sized {
    type Long: DeserializeOwned;
    /// Completes "expected ...".
    const EXPECTED: &'static str;

    fn from_short(text: &str) -> Result<Self, String>;
    fn from_long(long: Self::Long) -> Result<Self, String>;
}

/// Deserializes a [`Shorthand`]. Unlike `#[serde(untagged)]`, it keeps the real error and its line.
pub fn shorthand<'de, T: Shorthand, D: Deserializer<'de>>(yaml: D) -> Result<T, D::Error> {
    struct Either<T>(PhantomData<T>);

    impl<'de, T: Shorthand> Visitor<'de> for Either<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str(T::EXPECTED)
        }
        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            T::from_short(text).map_err(E::custom)
        }
        fn visit_bool<E: de::Error>(self, value: bool) -> Result<T, E> {
            self.visit_str(&value.to_string())
        }
        fn visit_i64<E: de::Error>(self, value: i64) -> Result<T, E> {
            self.visit_str(&value.to_string())
        }
        fn visit_u64<E: de::Error>(self, value: u64) -> Result<T, E> {
            self.visit_str(&value.to_string())
        }
        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
            let long = T::Long::deserialize(MapAccessDeserializer::new(map))?;
            T::from_long(long).map_err(de::Error::custom)
        }
        fn visit_seq<A: SeqAccess<'de>>(self, seq: A) -> Result<T, A::Error> {
            let long = T::Long::deserialize(SeqAccessDeserializer::new(seq))?;
            T::from_long(long).map_err(de::Error::custom)
        }
    }
    yaml.deserialize_any(Either(PhantomData))
}

/// Implements `Deserialize` for a [`Shorthand`].
macro_rules! deserialize_shorthand {
    ($type:ty) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(yaml: D) -> Result<Self, D::Error> {
                $crate::yaml::shorthand(yaml)
            }
        }
    };
}
pub(crate) use deserialize_shorthand;

/// Deserializes through `FromStr` inside the visitor, so that the error gets the scalar's line.
pub fn parsed<'de, T, D>(yaml: D) -> Result<T, D::Error>
where
    T: std::str::FromStr<Err: Display>,
    D: Deserializer<'de>,
{
    struct Parsed<T>(PhantomData<T>);

    impl<T: std::str::FromStr<Err: Display>> Visitor<'_> for Parsed<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("text")
        }
        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(E::custom)
        }
    }
    yaml.deserialize_string(Parsed(PhantomData))
}

/// Gives a type with `FromStr` and `Display` its serde and schema forms: that same text.
macro_rules! as_text {
    ($($type:ty),+) => {$(
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                out.collect_str(self)
            }
        }
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(yaml: D) -> Result<Self, D::Error> {
                $crate::yaml::parsed(yaml)
            }
        }
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }
            fn inline_schema() -> bool {
                true
            }
            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": ["string", "number", "boolean"] })
            }
        }
    )+};
}
pub(crate) use as_text;

/// Declares a newtype over text that matches `$pattern`; `$rule` says so in words.
macro_rules! checked_text {
    ($(#[$doc:meta])* $type:ident, $pattern:literal, $rule:literal) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(std::sync::Arc<str>);

        impl $type {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }
        impl std::str::FromStr for $type {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                if $crate::text::short_regex!(concat!("^(?:", $pattern, ")$")).is_match(text) {
                    Ok(Self(text.into()))
                } else {
                    Err(format!("`{text}` is not {}", $rule))
                }
            }
        }
        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }
        $crate::yaml::as_text!($type);
    };
}
pub(crate) use checked_text;

/// For `skip_serializing_if`, so that written files hold only what was set.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
