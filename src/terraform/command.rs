//! The flags that the harness adds, for each version that takes them.

use crate::axis::{Product, Version};
use crate::engine::protocol::SCRATCH;
use crate::scenario::CommandLine;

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

    /// Whether a plan lists a data source only when output_format it is put off. Older ones list more.
    pub fn defers_reads(&self) -> bool {
        self.since(0, 14, 0)
    }

    fn json_reading(&self, subcommand: &str) -> Option<OutputFormat> {
        let (output_format, supported) = match subcommand {
            "plan" | "apply" | "destroy" | "refresh" => {
                (OutputFormat::Stream, self.since(0, 15, 3))
            }
            "test" => (OutputFormat::Stream, self.since(1, 6, 0)),
            "init" => {
                let first = if self.product == Product::OpenTofu {
                    7
                } else {
                    9
                };
                (OutputFormat::Stream, self.version.at_least(1, first, 0))
            }
            // Before 0.15 the JSON does not say which block a diagnostic is about, and the text does.
            "validate" => (OutputFormat::Validation, self.since(0, 15, 0)),
            _ => return None,
        };
        supported.then_some(output_format)
    }

    /// Completes `line`. A flag that the scenario gives itself, such as `-json=false`, is left.
    pub fn invocation(&self, line: &CommandLine) -> Invocation {
        let (global, subcommand, own) = line.parts();
        let given = |flag: &str| flag_value(own, flag);
        let mut added = Vec::new();
        let mut add = |flag: &str, value: &str| {
            if given(flag).is_none() {
                added.push(format!("-{flag}{value}"));
            }
        };
        let narrates = [
            "init", "validate", "plan", "apply", "destroy", "refresh", "test", "import", "taint",
            "untaint", "get",
        ];
        let narrates = narrates.contains(&subcommand);
        if narrates || ["show", "output", "fmt", "console"].contains(&subcommand) {
            add("no-color", "");
        }
        let json = self
            .json_reading(subcommand)
            .filter(|_| given("json") != Some("false"));
        if json.is_some() {
            add("json", "");
        }
        if matches!(subcommand, "apply" | "destroy") {
            add("auto-approve", "");
        }
        let plan_file = (subcommand == "plan")
            .then(|| given("out").map_or_else(|| format!("{SCRATCH}/plan"), str::to_owned));
        if let Some(path) = &plan_file {
            add("out", &format!("={path}"));
        }
        Invocation {
            arguments: [global, &[subcommand.to_owned()], &added, own].concat(),
            output_format: json.unwrap_or(if narrates {
                OutputFormat::Text
            } else {
                OutputFormat::Data
            }),
            plan_file,
        }
    }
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
