//! What people write for an axis: names, versions, ranges, `latest`, local builds and git ranges.

use std::fmt;

use indexmap::IndexMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::de::{self, DeserializeSeed, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Axes, Axis, Component, Constraint, Product, Profile, Revision, Value, Version};
use crate::yaml;

/// The commits between two refs, each built in a container.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GitRange {
    /// The repository: a path or a URL.
    pub git: String,
    /// The oldest commit.
    pub from: String,
    /// The newest commit.
    pub to: String,
    /// A shell command, run in the checkout, that writes the executable to `$OUT`.
    pub build: String,
    /// The image to build in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
}

/// One entry of a [`Selection`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Pick {
    Exact(Value),
    Latest,
    Range(Constraint),
    Git(GitRange),
}

impl Pick {
    fn parse(axis: &Axis, text: &str) -> Result<Self, String> {
        let text = text.trim();
        if *axis == Axis::Profile && text.parse::<Profile>().is_err() {
            return Err(format!(
                "`{text}` is not a profile: use upstream or stand-in"
            ));
        }
        match Value::parse(axis, text) {
            Ok(value) => Ok(Self::Exact(value)),
            Err(error) if !axis.is_ordered() => Err(error),
            Err(_) if text == "latest" => Ok(Self::Latest),
            Err(_) => text.parse().map(Self::Range),
        }
    }

    /// Whether this makes the host read a path or build code, which a scenario file may not ask.
    pub fn reaches_host(&self) -> bool {
        matches!(
            self,
            Self::Git(_) | Self::Exact(Value::Revision(Revision::Local(_) | Revision::Commit(_)))
        )
    }

    /// Those of `versions`, which are in ascending order, that this selects.
    pub fn among<'a>(&self, versions: impl IntoIterator<Item = &'a Version>) -> Vec<&'a Version> {
        let versions = versions.into_iter();
        match self {
            Self::Exact(value) => versions.filter(|at| Some(*at) == value.release()).collect(),
            Self::Latest => Vec::from_iter(versions.filter(|at| !at.is_prerelease()).last()),
            Self::Range(range) => versions.filter(|at| range.selects(at)).collect(),
            Self::Git(_) => Vec::new(),
        }
    }

    fn holds(&self, value: &Value) -> bool {
        match (self, value.revision()) {
            (Self::Exact(exact), _) => exact == value,
            (Self::Range(range), Some(Revision::Release(version))) => range.contains(version),
            // A build from source counts as newer than every release.
            (Self::Range(range), Some(_)) => range.contains(&Version::UNRELEASED),
            _ => false,
        }
    }
}

impl fmt::Display for Pick {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exact(value) => value.fmt(f),
            Self::Latest => f.write_str("latest"),
            Self::Range(range) => range.fmt(f),
            Self::Git(range) => write!(f, "{}..{}", range.from, range.to),
        }
    }
}

/// The values chosen on one axis.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Selection(pub Vec<Pick>);

impl Selection {
    pub fn exactly(value: Value) -> Self {
        Self(vec![Pick::Exact(value)])
    }

    /// The value, if this names just one outright.
    pub fn single(&self) -> Option<&Value> {
        match &self.0[..] {
            [Pick::Exact(value)] => Some(value),
            _ => None,
        }
    }

    pub fn holds(&self, value: &Value) -> bool {
        self.0.iter().any(|pick| pick.holds(value))
    }

    /// Parses the right side of `--set AXIS=VALUE`. A constraint needs no YAML quotes there.
    pub fn from_argument(axis: &Axis, text: &str) -> Result<Self, String> {
        if !text.trim_start().starts_with(['[', '{', '"', '\'']) {
            return Pick::parse(axis, text).map(|pick| Self(vec![pick]));
        }
        let parsed = yaml::parse::<Selections>(&format!("'{axis}': {text}"), "the value");
        parsed
            .map_err(|error| error.to_string())?
            .0
            .0
            .swap_remove(axis)
            .ok_or_else(|| "it is empty".to_owned())
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.0[..] {
            [one] => one.fmt(f),
            picks => write!(f, "[{}]", picks.iter().format(", ")),
        }
    }
}

impl Serialize for Selection {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match &self.0[..] {
            [Pick::Git(range)] => range.serialize(out),
            [one] => out.collect_str(one),
            picks => out.collect_seq(picks.iter().map(Pick::to_string)),
        }
    }
}

/// Deserializes a selection on an axis, which decides whether the words are names or versions.
struct SelectionOn<'a>(&'a Axis);

impl<'de> DeserializeSeed<'de> for SelectionOn<'_> {
    type Value = Selection;

    fn deserialize<D: Deserializer<'de>>(self, yaml: D) -> Result<Selection, D::Error> {
        yaml.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for SelectionOn<'_> {
    type Value = Selection;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a value for `{}`, or a list of values", self.0)
    }
    fn visit_str<E: de::Error>(self, text: &str) -> Result<Selection, E> {
        Pick::parse(self.0, text)
            .map(|pick| Selection(vec![pick]))
            .map_err(E::custom)
    }
    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Selection, E> {
        self.visit_str(&number.to_string())
    }
    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Selection, E> {
        self.visit_str(&value.to_string())
    }
    fn visit_seq<A: de::SeqAccess<'de>>(self, mut seq: A) -> Result<Selection, A::Error> {
        let mut picks = Vec::new();
        while let Some(Selection(more)) = seq.next_element_seed(SelectionOn(self.0))? {
            picks.extend(more);
        }
        if picks.is_empty() {
            Err(de::Error::custom(format!("`{}` has no values", self.0)))
        } else {
            Ok(Selection(picks))
        }
    }
    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Selection, A::Error> {
        if !self.0.is_ordered() {
            return Err(de::Error::invalid_type(de::Unexpected::Map, &self));
        }
        GitRange::deserialize(de::value::MapAccessDeserializer::new(map))
            .map(|range| Selection(vec![Pick::Git(range)]))
    }
}

/// Selections by axis: a matrix, or a condition on cells.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Selections(pub IndexMap<Axis, Selection>);

impl Selections {
    /// Exactly `axes`, without the builds that a scenario cannot name.
    pub fn released(axes: &Axes) -> Self {
        let named = axes.iter().filter(|(_, value)| {
            value
                .revision()
                .is_none_or(|revision| revision.release().is_some())
        });
        Self(
            named
                .map(|(axis, value)| (axis.clone(), Selection::exactly(value.clone())))
                .collect(),
        )
    }

    pub fn get(&self, axis: &Axis) -> Option<&Selection> {
        self.0.get(axis)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first core that is named, else Terraform. Its registry is asked for providers and modules.
    pub fn default_core(&self) -> Product {
        let named = self.0.keys().find_map(|axis| match axis {
            Axis::Version(Component::Core(product)) => Some(*product),
            _ => None,
        });
        named.unwrap_or(Product::Terraform)
    }

    /// Replaces each axis that `other` names. Naming either core replaces both.
    pub fn overlay(&mut self, other: &Self) {
        if other.0.keys().any(Axis::is_core) {
            self.0.retain(|axis, _| !axis.is_core());
        }
        self.0.extend(other.0.clone());
    }

    /// Whether a cell meets this condition. If both cores are named, either may fit.
    pub fn fits(&self, axes: &Axes, profile: Profile) -> bool {
        let holds = |(axis, selection): (&Axis, &Selection)| match axis {
            Axis::Profile => self.allows_profile(profile),
            _ => axes.get(axis).is_some_and(|value| selection.holds(value)),
        };
        let mut cores = self.0.iter().filter(|(axis, _)| axis.is_core()).peekable();
        (cores.peek().is_none() || cores.any(holds))
            && self.0.iter().filter(|(axis, _)| !axis.is_core()).all(holds)
    }

    /// Whether this condition can hold under `profile`.
    pub fn allows_profile(&self, profile: Profile) -> bool {
        let named = |pick: &Pick| pick.to_string() == profile.to_string();
        self.get(&Axis::Profile)
            .is_none_or(|profiles| profiles.0.iter().any(named))
    }
}

impl From<&Axes> for Selections {
    fn from(axes: &Axes) -> Self {
        let exactly =
            |(axis, value): (&Axis, &Value)| (axis.clone(), Selection::exactly(value.clone()));
        Self(axes.iter().map(exactly).collect())
    }
}

impl fmt::Display for Selections {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let pairs = self
            .0
            .iter()
            .map(|(axis, selection)| format!("{axis}: {selection}"));
        write!(f, "{{ {} }}", pairs.format(", "))
    }
}

impl<'de> Deserialize<'de> for Selections {
    fn deserialize<D: Deserializer<'de>>(yaml: D) -> Result<Self, D::Error> {
        struct ByAxis;

        impl<'de> Visitor<'de> for ByAxis {
            type Value = Selections;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a map from axes to values")
            }
            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Selections, A::Error> {
                let mut selections = IndexMap::new();
                while let Some(axis) = map.next_key::<Axis>()? {
                    let selection = map.next_value_seed(SelectionOn(&axis))?;
                    if selections.insert(axis.clone(), selection).is_some() {
                        return Err(de::Error::custom(format!("`{axis}` is named twice")));
                    }
                }
                Ok(Selections(selections))
            }
        }
        yaml.deserialize_map(ByAxis)
    }
}

impl JsonSchema for Selections {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Selections".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let scalar = generator.subschema_for::<Revision>();
        schemars::json_schema!({
            "description": "Values by axis: image, terraform, opentofu, variant, or a provider.",
            "type": "object",
            "additionalProperties": { "anyOf": [
                scalar,
                { "type": "array", "items": scalar },
                generator.subschema_for::<GitRange>(),
            ] },
        })
    }
}
