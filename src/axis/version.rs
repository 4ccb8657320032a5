//! Release versions, and constraints in Terraform's syntax.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use crate::text::short_regex;
use crate::yaml::as_text;

/// A release's version. `v1.9.8` is 1.9.8 and, as in Terraform, `1.10` is 1.10.0.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(semver::Version);

impl Version {
    /// What a build from source is installed as, and compared as: newer than every release.
    pub const UNRELEASED: Self = Self::new(9999, 0, 0);

    pub const fn new(major: u64, minor: u64, patch: u64) -> Self {
        Self(semver::Version::new(major, minor, patch))
    }

    pub fn is_prerelease(&self) -> bool {
        !self.0.pre.is_empty()
    }

    /// The major and minor numbers, which name a release line.
    pub fn line(&self) -> (u64, u64) {
        (self.0.major, self.0.minor)
    }

    /// Whether this can be the very next release after `earlier`.
    pub fn follows(&self, earlier: &Self) -> bool {
        let semver::Version {
            major,
            minor,
            patch,
            ..
        } = earlier.0;
        [
            (major, minor, patch + 1),
            (major, minor + 1, 0),
            (major + 1, 0, 0),
        ]
        .contains(&(self.0.major, self.0.minor, self.0.patch))
    }

    /// Compares without the prerelease tag: 1.9.0-rc1 already has the flags of 1.9.0.
    pub fn at_least(&self, major: u64, minor: u64, patch: u64) -> bool {
        (self.0.major, self.0.minor, self.0.patch) >= (major, minor, patch)
    }

    /// The version, and how many of its numbers were written.
    fn parse(text: &str) -> Option<(Self, usize)> {
        let pattern = short_regex!(r"^[vV]?([0-9]+(?:\.[0-9]+){0,2})([-+][0-9A-Za-z.+-]+)?$");
        let parts = pattern.captures(text.trim())?;
        let written = parts[1].split('.').count();
        let suffix = parts.get(2).map_or("", |suffix| suffix.as_str());
        let full = format!("{}{}{suffix}", &parts[1], ".0".repeat(3 - written));
        Some((Self(full.parse().ok()?), written))
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = Self::parse(text).map(|(version, _)| version);
        parsed.ok_or_else(|| format!("`{text}` is not a version such as 1.9.8"))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
enum Operator {
    #[strum(to_string = "=", serialize = "")]
    Equal,
    #[strum(to_string = "!=")]
    Not,
    #[strum(to_string = ">")]
    Above,
    #[strum(to_string = ">=")]
    AtLeast,
    #[strum(to_string = "<")]
    Below,
    #[strum(to_string = "<=")]
    AtMost,
    #[strum(to_string = "~>")]
    Within,
}

/// One condition of a constraint, such as `>= 4.0.6`.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Term {
    operator: Operator,
    version: Version,
    /// How many numbers were written, which decides what `~>` lets grow.
    written: usize,
}

impl Term {
    fn holds(&self, version: &Version) -> bool {
        let order = version.0.cmp_precedence(&self.version.0);
        match self.operator {
            Operator::Equal => order == Ordering::Equal,
            Operator::Not => order != Ordering::Equal,
            Operator::Above => order == Ordering::Greater,
            Operator::AtLeast => order != Ordering::Less,
            Operator::Below => order == Ordering::Less,
            Operator::AtMost => order != Ordering::Greater,
            Operator::Within => {
                order != Ordering::Less
                    && version.0.major == self.version.0.major
                    && (self.written < 3 || version.0.minor == self.version.0.minor)
            }
        }
    }
}

/// Conditions that must all hold, such as `>= 4.0.6, != 4.2.0`. The default allows every release.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Constraint(Vec<Term>);

impl Constraint {
    /// Whether `version` lies in the range.
    pub fn contains(&self, version: &Version) -> bool {
        self.0.iter().all(|term| term.holds(version))
    }

    /// Whether Terraform would pick `version`: it takes a prerelease only where one is named.
    pub fn selects(&self, version: &Version) -> bool {
        self.contains(version)
            && (!version.is_prerelease() || self.0.iter().any(|term| term.version == *version))
    }

    /// The only version that this can select, if it names one.
    pub fn exact(&self) -> Option<&Version> {
        let mut named = self
            .0
            .iter()
            .filter(|term| term.operator == Operator::Equal);
        named
            .next()
            .map(|term| &term.version)
            .filter(|version| self.contains(version))
    }

    /// The versions that are written in it.
    pub fn bounds(&self) -> impl Iterator<Item = &Version> {
        self.0.iter().map(|term| &term.version)
    }

    /// Whether nothing limits how old a version may be.
    pub fn is_open_below(&self) -> bool {
        let upper = [Operator::Not, Operator::Below, Operator::AtMost];
        self.0.iter().all(|term| upper.contains(&term.operator))
    }

    /// Adds the conditions of `other`.
    pub fn narrow(&mut self, other: &Self) {
        for term in &other.0 {
            if !self.0.contains(term) {
                self.0.push(term.clone());
            }
        }
    }
}

impl FromStr for Constraint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim() == "*" {
            return Ok(Self::default());
        }
        let term = |term: &str| {
            let (operator, version) = term.split_at(term.find(char::is_alphanumeric)?);
            let (version, written) = Version::parse(version)?;
            Some(Term {
                operator: operator.trim().parse().ok()?,
                version,
                written,
            })
        };
        let terms: Option<_> = text.split(',').map(term).collect();
        terms.map(Self).ok_or_else(|| {
            format!("`{text}` is not a version or a constraint such as `>= 1.5.7, < 1.10`")
        })
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("*");
        }
        for (
            index,
            Term {
                operator,
                version,
                written,
            },
        ) in self.0.iter().enumerate()
        {
            f.write_str(if index > 0 { ", " } else { "" })?;
            match (operator, version.line()) {
                (Operator::Within, (major, minor)) if *written < 3 => {
                    write!(f, "~> {major}.{minor}")?;
                }
                _ => write!(f, "{operator} {version}")?,
            }
        }
        Ok(())
    }
}

as_text!(Version, Constraint);

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(">= 1.5.7, <= 1.10", "1.10.0", true)]
    #[case(">= 1.5.7, <= 1.10", "1.10.2", false)]
    #[case("~> 5.0", "5.99.1", true)]
    #[case("~> 5.0", "6.0.0", false)]
    #[case("~> 5.1.2", "5.2.0", false)]
    #[case("~>5.1.2", "5.1.9", true)]
    #[case("!= 1.2.0", "1.2.0", false)]
    #[case("v1.9.8", "1.9.8", true)]
    #[case(">= 1.0", "1.9.0-rc1", false)]
    #[case("1.9.0-rc1", "1.9.0-rc1", true)]
    fn selects_as_terraform_does(#[case] text: &str, #[case] version: &str, #[case] want: bool) {
        let constraint: Constraint = text.parse().unwrap();
        let version = version.parse().unwrap();
        assert_eq!(constraint.selects(&version), want);
        let again: Constraint = constraint.to_string().parse().unwrap();
        assert_eq!(again.selects(&version), want);
    }

    #[rstest]
    fn refuses_what_is_not_a_constraint(#[values("", "=> 1", "1.x", ">= 1 < 2", "1,")] text: &str) {
        assert!(text.parse::<Constraint>().is_err());
    }
}
