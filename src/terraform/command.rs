//! The flags that the harness adds, for each version that takes them.

use super::{Change, Subcommand};
use crate::axis::{Product, Version};
use crate::engine::protocol::SCRATCH;
use crate::scenario::{CommandLine, FilePath, Files};
use crate::text::regex;

/// A core, as far as its flags are concerned.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Core {
    pub product: Product,
    pub version: Version,
}

/// How a command's standard output is to be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OutputFormat {
    /// One JSON message on each line.
    Stream,
    /// The document of `validate -json`.
    Validation,
    /// Prose for people, with warnings and progress in it.
    Text,
    /// The result itself, as of `console` or a shell script.
    Data,
}

/// A command as it is really run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Invocation {
    pub arguments: Vec<String>,
    pub output_format: OutputFormat,
    /// Where a plan is saved.
    pub plan_file: Option<String>,
}

impl Core {
    fn since(&self, major: u64, minor: u64, patch: u64) -> bool {
        self.product == Product::OpenTofu || self.version.at_least(major, minor, patch)
    }

    /// Whether it installs providers from a mirror, rather than finding them in a flat folder.
    pub fn has_mirrors(&self) -> bool {
        self.since(0, 13, 0)
    }

    /// Whether `show -json` exists.
    pub fn shows_json(&self) -> bool {
        self.since(0, 12, 0)
    }

    /// How `subcommand` prints with `-json`, if this version has that flag for it.
    fn json_format(&self, subcommand: &Subcommand) -> Option<OutputFormat> {
        let (format, supported) = match subcommand {
            Subcommand::Plan | Subcommand::Apply | Subcommand::Destroy | Subcommand::Refresh => {
                (OutputFormat::Stream, self.since(0, 15, 3))
            }
            Subcommand::Test => (OutputFormat::Stream, self.since(1, 6, 0)),
            Subcommand::Init => {
                let first = if self.product == Product::OpenTofu {
                    7
                } else {
                    9
                };
                (OutputFormat::Stream, self.version.at_least(1, first, 0))
            }
            // Before 0.15 the JSON does not say which block a diagnostic is about, and the text does.
            Subcommand::Validate => (OutputFormat::Validation, self.since(0, 15, 0)),
            _ => return None,
        };
        supported.then_some(format)
    }

    /// Adds the harness's flags to `line`. A flag that the scenario gives itself, such as
    /// `-json=false`, is left as it is.
    pub fn invocation(&self, line: &CommandLine) -> Invocation {
        let (global, name, arguments) = line.parts();
        let subcommand = Subcommand::of_line(line);
        let given = |flag: &str| flag_value(arguments, flag);
        let mut added = Vec::new();
        let mut add = |flag: &str, value: &str| {
            if given(flag).is_none() {
                added.push(format!("-{flag}{value}"));
            }
        };
        if subcommand.has_colour() {
            add("no-color", "");
        }
        let mut output_format = if subcommand.narrates() {
            OutputFormat::Text
        } else {
            OutputFormat::Data
        };
        if let Some(format) = self.json_format(&subcommand)
            && given("json") != Some("false")
        {
            add("json", "");
            output_format = format;
        }
        if matches!(subcommand, Subcommand::Apply | Subcommand::Destroy) {
            add("auto-approve", "");
        }
        let mut plan_file = None;
        if subcommand == Subcommand::Plan {
            let path = given("out").map_or_else(|| format!("{SCRATCH}/plan"), str::to_owned);
            add("out", &format!("={path}"));
            plan_file = Some(path);
        }
        Invocation {
            arguments: [global, &[name.to_owned()], &added, arguments].concat(),
            output_format,
            plan_file,
        }
    }

    /// The files among `files` that this core passes over although `subcommand` is about them.
    pub fn unread_files<'a>(&self, subcommand: &Subcommand, files: &'a Files) -> Vec<&'a FilePath> {
        let reads_tofu_files = self.product == Product::OpenTofu && self.version.at_least(1, 8, 0);
        let mut unread = Vec::new();
        if !reads_tofu_files && subcommand.narrates() {
            unread.extend(files.only_for_opentofu());
        }
        if *subcommand == Subcommand::Test && !self.since(1, 6, 0) {
            unread.extend(
                files
                    .0
                    .keys()
                    .filter(|path| regex!(r"\.tftest\.(?:hcl|json)$").is_match(path.as_str())),
            );
        }
        unread
    }

    /// Drops the changes that only this version would list: before 0.14, those of data sources.
    pub fn drop_data_source_reads(&self, changes: &mut Vec<Change>) {
        if !self.since(0, 14, 0) {
            changes.retain(|change| !is_data_source(&change.address));
        }
    }
}

fn is_data_source(address: &str) -> bool {
    regex!(r#"^(?:module\.[\w-]+(?:\[(?:[0-9]+|"(?:[^"\\]|\\.)*")\])?\.)*data\."#).is_match(address)
}

/// The value of `-flag=value` or `-flag value`; for a flag that takes none, whatever follows it.
fn flag_value<'a>(arguments: &'a [String], flag: &str) -> Option<&'a str> {
    arguments.iter().enumerate().find_map(|(index, argument)| {
        match argument
            .strip_prefix('-')?
            .trim_start_matches('-')
            .strip_prefix(flag)?
        {
            "" => Some(arguments.get(index + 1).map_or("", String::as_str)),
            rest => rest.strip_prefix('='),
        }
    })
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("data.a.b", true)]
    #[case("module.m[\"x.y\"].module.n.data.a.b", true)]
    #[case("random_id.data", false)]
    #[case("module.data.random_id.a", false)]
    fn only_a_data_source_is_one(#[case] address: &str, #[case] want: bool) {
        assert_eq!(is_data_source(address), want);
    }

    #[rstest]
    #[case("terraform", "0.13.7", "apply", "apply -no-color -auto-approve")]
    #[case(
        "terraform",
        "1.3.9",
        "apply saved",
        "apply -no-color -json -auto-approve saved"
    )]
    #[case("terraform", "1.8.5", "init", "init -no-color")]
    #[case("opentofu", "1.7.0", "init", "init -no-color -json")]
    #[case(
        "terraform",
        "1.9.8",
        "-chdir=a plan -out p",
        "-chdir=a plan -no-color -json -out p"
    )]
    #[case(
        "terraform",
        "1.9.8",
        "destroy -json=false",
        "destroy -no-color -auto-approve -json=false"
    )]
    #[case("terraform", "1.9.8", "state list", "state list")]
    fn flags_are_added_where_they_exist(
        #[case] product: &str,
        #[case] version: &str,
        #[case] line: &str,
        #[case] want: &str,
    ) {
        let core = Core {
            product: product.parse().unwrap(),
            version: version.parse().unwrap(),
        };
        assert_eq!(
            core.invocation(&line.parse().unwrap()).arguments.join(" "),
            want
        );
    }
}
