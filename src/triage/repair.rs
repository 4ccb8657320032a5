//! Supplies what a core says that a configuration lacks. Everything here is pure.

use hcl_edit::structure::Block;
use itertools::Itertools;
use serde_json::{Value as Type, json};

use super::candidate::{Candidate, Insertion, MadeUpValue, Source, closing_brackets, header_of};
use super::values;
use crate::configuration::syntax_error;
use crate::import::{Claim, Reading, ReportedDiagnostic};
use crate::outcome::StepResult;
use crate::scenario::{Action, CommandLine, File};
use crate::terraform::{self, Diagnostic, ProviderSchema, Severity};
use crate::text::{collapse, regex, shorten};

/// How many lines of prose may be dropped from one file.
const MAX_DROPPED_LINES: usize = 20;
/// How deep required blocks are nested.
const MAX_DEPTH: usize = 8;

/// Whether `line` stands for something that the reporter left out.
pub fn is_placeholder(line: &str) -> bool {
    regex!(r"^\s*(?:[\w-]+ *= *)?(?:[(\[<]?(?:\.{2,}|…)[^={}]*|<[^<>=]+>)\s*$").is_match(line)
}

/// Whether the `summary` of a diagnostic says that a block lacks an argument or a nested block.
pub fn needs_schema(summary: &str) -> bool {
    regex!(r"^(?:Missing required (?:argument|attribute)|Insufficient \w+ blocks|Missing Configuration for Required|Invalid combination of arguments|ExactlyOne|AtLeastOne)|required field is not set")
        .is_match(summary)
}

/// Gives a candidate with no configuration one: the lines that the reported diagnostic quotes, or a
/// call of the module that the issue is about. Says whether there was either.
pub fn supply_configuration(candidate: &mut Candidate, reading: &Reading) -> bool {
    let quoted = match &reading.claim {
        Some(Claim::Diagnostic(found)) => quoted_block(found),
        _ => None,
    };
    let (text, assumption) = match (&reading.module, quoted) {
        (Some((source, version)), _) => {
            let version = version
                .iter()
                .map(|version| format!("  version = \"{version}\"\n"))
                .join("");
            let text = format!("module \"this\" {{\n  source = \"{source}\"\n{version}}}\n");
            (
                text,
                format!("The issue has no configuration, so the module {source} was called."),
            )
        }
        (None, Some(text)) => {
            let assumption = "The issue has no configuration, so one was built from the lines that its message quotes.";
            (text, assumption.to_owned())
        }
        (None, None) => return false,
    };
    let path = "main.tf".parse().expect("the path is valid");
    candidate.scenario.files.0.insert(path, File::plain(text));
    candidate.assumed.push(assumption);
    candidate.is_excerpt = true;
    true
}

fn quoted_block(found: &ReportedDiagnostic) -> Option<String> {
    let header = found.block.as_ref()?;
    // A line from a nested block would be unsupported at the top of this one, whatever the bug is.
    let is_nested = found
        .source
        .first()
        .is_some_and(|line| line.starts_with("   "));
    if header.starts_with("module ") || (is_nested && found.summary.starts_with("Unsupported")) {
        return None;
    }
    let lines = found.source.iter().map(|line| line.trim());
    let body = lines
        .filter(|line| !line.starts_with(header))
        .map(|line| format!("  {line}\n"))
        .join("");
    let text = format!("{header} {{\n{body}");
    Some(format!(
        "{text}{}\n",
        closing_brackets(&text).chars().join("\n")
    ))
}

/// Repairs what the errors of `steps` point at, and says whether anything changed.
pub fn repair(
    candidate: &mut Candidate,
    steps: &[StepResult],
    claim: Option<&Claim>,
    schemas: &[ProviderSchema],
) -> bool {
    let before = candidate.clone();
    let errors = steps
        .iter()
        .flat_map(|step| step.diagnostics.iter().map(move |found| (step, found)));
    let errors = errors
        .filter(|(_, found)| found.severity == Severity::Error)
        .take(200)
        .collect_vec();
    if !errors.is_empty() {
        drop_placeholders(candidate);
    }
    if candidate.scenario == before.scenario {
        let mut repairer = Repairer {
            candidate,
            claim,
            schemas,
            code: before.code(),
        };
        let located = errors
            .into_iter()
            .map(|(step, found)| (before.source(step, found), found));
        let distinct = located.unique_by(|(source, found)| {
            let is_undeclared = found.summary.starts_with("Reference to undeclared");
            let folder = source.as_ref().map(|source| source.folder.clone());
            (
                folder,
                &found.detail,
                (!is_undeclared).then_some(&found.block),
            )
        });
        for (source, found) in distinct {
            match source {
                Some(source) => repairer.follow(found, &source, &before),
                None => repairer.drop_missing_variable_file(found),
            }
        }
    }
    candidate.scenario != before.scenario
}

/// Makes each file parse, if dropping `...` and prose, and closing its brackets, is enough for that.
fn drop_placeholders(candidate: &mut Candidate) {
    let mut changed = Vec::new();
    candidate.rewrite(|path, text| {
        if syntax_error(text).is_none() {
            return text.to_owned();
        }
        let emptied = regex!(r"([{\[,]) *(?:\.{3}|…) *([}\]])").replace_all(text, "$1$2");
        let mut lines = emptied
            .lines()
            .filter(|line| !is_placeholder(line))
            .collect_vec();
        for _ in 0..MAX_DROPPED_LINES {
            let mut mended = lines.iter().map(|line| format!("{line}\n")).join("");
            mended.extend(
                closing_brackets(&mended)
                    .chars()
                    .flat_map(|bracket| [bracket, '\n']),
            );
            let Some(error) = syntax_error(&mended) else {
                changed.push(path.to_string());
                return mended;
            };
            let at = error.line.saturating_sub(1);
            if lines
                .get(at)
                .is_none_or(|line| line.contains(['=', '{', '}', '[', ']']))
            {
                break;
            }
            lines.remove(at);
        }
        text.to_owned()
    });
    for path in changed {
        candidate.is_excerpt = true;
        candidate.assumed.push(format!(
            "In {path}, what stands for omitted code was dropped, and open brackets were closed."
        ));
    }
}

/// One round of repairs to a candidate.
struct Repairer<'a> {
    candidate: &'a mut Candidate,
    claim: Option<&'a Claim>,
    schemas: &'a [ProviderSchema],
    /// The configuration as it was when the round began.
    code: String,
}

impl Repairer<'_> {
    fn follow(&mut self, found: &Diagnostic, source: &Source, before: &Candidate) {
        let (message, folder) = (collapse(&found.to_string()), source.folder.as_str());
        let named = |pattern: &regex::Regex| Some(pattern.captures(&message)?[1].to_owned());
        if let Some(name) = named(regex!(
            r#"An input variable with the name "([\w-]+)" has not been declared"#
        )) {
            let line = self.value_line("default", &format!("var.{name}"), None);
            self.candidate
                .declare(folder, &format!("variable \"{name}\" {{\n  {line}\n}}"));
        } else if let Some(name) = named(regex!(r#"input variable "([\w-]+)" is not set"#)) {
            self.give_default(folder, &name);
        } else if let Some(name) = named(regex!(
            r#"A local value with the name "([\w-]+)" has not been declared"#
        )) {
            self.declare_local(folder, &name, None);
        } else if let Some(name) = named(regex!(r#"No module call named "([\w-]+)""#)) {
            self.replace_with_local(folder, &format!("module.{name}"));
        } else if let Some(found) =
            regex!(r#"A (managed|data) resource "([\w-]+)" "([\w-]+)" has not been declared"#)
                .captures(&message)
        {
            let (_, [mode, kind, name]) = found.extract();
            if mode == "data" {
                // A data source would have to find a real object.
                self.replace_with_local(folder, &format!("data.{kind}.{name}"));
            } else {
                self.declare_resource(folder, kind, name);
            }
        } else if needs_schema(&found.summary) {
            self.complete_block(folder, found, &message);
        } else {
            self.correct_value(&message, before.assumptions_behind(&source.code));
        }
    }

    /// The line that sets `argument` to the value of `reference`: the reported one, else a made-up one.
    fn value_line(&mut self, argument: &str, reference: &str, kind: Option<Type>) -> String {
        if let Some(Claim::Diagnostic(found)) = self.claim
            && let Some((_, description)) = found.values.iter().find(|(name, _)| name == reference)
            && let Some(value) = values::reported_value(description)
        {
            self.candidate.assumed.push(format!(
                "{reference} is {value}, as the reported message says."
            ));
            return format!("{argument} = {value}");
        }
        let kind = kind.unwrap_or_else(|| values::used_type(reference, &self.code));
        let name = reference.rsplit('.').next().unwrap_or(reference);
        let value = MadeUpValue {
            subject: reference.to_owned(),
            argument: argument.to_owned(),
            forms: values::made_up(name, &kind),
        };
        let line = value.line(&value.forms[0]);
        self.candidate.made_up.push(value);
        line
    }

    fn give_default(&mut self, folder: &str, name: &str) {
        let (header, mut kind) = (format!("variable \"{name}\""), None);
        self.candidate.add_to_block(folder, &header, |block| {
            kind = block
                .body
                .get_attribute("type")
                .map(|kind| values::declared_type(&kind.value));
            Vec::new()
        });
        let line = self.value_line(
            "default",
            &format!("var.{name}"),
            kind.filter(|kind| kind != "any"),
        );
        self.candidate.add_to_block(folder, &header, |block| {
            Insertion::at(block, vec![line.clone()])
                .into_iter()
                .collect()
        });
    }

    fn declare_local(&mut self, folder: &str, name: &str, kind: Option<Type>) {
        let line = self.value_line(name, &format!("local.{name}"), kind);
        self.candidate
            .declare(folder, &format!("locals {{\n  {line}\n}}"));
    }

    fn replace_with_local(&mut self, folder: &str, reference: &str) {
        let (name, kind) = (
            reference.replace('.', "_"),
            values::used_type(reference, &self.code),
        );
        let Ok(uses) = regex::Regex::new(&format!(r"{}([^\w-])", regex::escape(reference))) else {
            return;
        };
        self.candidate.rewrite(|path, text| {
            if path.folder() == folder {
                uses.replace_all(text, format!("local.{name}$1"))
                    .into_owned()
            } else {
                text.to_owned()
            }
        });
        self.candidate.assumed.push(format!(
            "{reference} is not declared, so local.{name} stands for it."
        ));
        self.declare_local(folder, &name, Some(kind));
    }

    fn declare_resource(&mut self, folder: &str, kind: &str, name: &str) {
        let address = format!("{kind}.{name}");
        let count = if self.code.contains(&format!("{address}[")) {
            "  count = 1\n"
        } else {
            ""
        };
        self.candidate.declare(
            folder,
            &format!("resource \"{kind}\" \"{name}\" {{\n{count}}}"),
        );
        self.candidate.assumed.push(format!(
            "{address} is referred to and not declared, so it was added."
        ));
        self.candidate.added_resources.push(address);
    }

    /// Adds what the schema requires of the block that `found` is about, and what `message` asks for.
    fn complete_block(&mut self, folder: &str, found: &Diagnostic, message: &str) {
        let words = found
            .block
            .split(' ')
            .map(|word| word.trim_matches('"'))
            .collect_vec();
        let schema = match words[..] {
            [keyword, kind, _] => self
                .schemas
                .iter()
                .find_map(|schema| schema.of_block(keyword, kind)),
            _ => None,
        };
        let mut schema = schema
            .map(|nested| nested.block.clone())
            .unwrap_or_default();
        // A module has no schema, and a schema does not say that one of several arguments is needed.
        let asked =
            regex!(r#"one of `(\w+)[,`]|The argument "([\w-]+)" is required"#).captures(message);
        if let Some(name) =
            asked.and_then(|asked| Some(asked.get(1).or(asked.get(2))?.as_str().to_owned()))
            && !message.contains("only one of")
        {
            if let Some(nested) = schema.block_types.get_mut(&name) {
                nested.min_items = 1;
            } else if words[0] == "module" {
                let value_type = values::used_type(&format!("var.{name}"), &self.code);
                schema.attributes.insert(
                    name,
                    terraform::Attribute {
                        required: true,
                        value_type,
                        ..Default::default()
                    },
                );
            } else if let Some(attribute) = schema.attributes.get_mut(&name)
                && message.contains("one of `")
            {
                attribute.required = true;
            }
        }
        let mut added = Vec::new();
        self.candidate.add_to_block(folder, &found.block, |block| {
            let mut insertions = Vec::new();
            complete(
                block,
                &schema,
                &header_of(block),
                &mut added,
                &mut insertions,
            );
            insertions
        });
        self.candidate.made_up.extend(added);
    }

    /// Gives a made-up value the type or one of the values that `message` asks for.
    fn correct_value(&mut self, message: &str, subjects: std::collections::BTreeSet<String>) {
        let mut used = self
            .candidate
            .made_up
            .iter()
            .positions(|value| subjects.contains(&value.subject));
        let (Some(at), None) = (used.next(), used.next()) else {
            return;
        };
        let value = &self.candidate.made_up[at];
        let name = value
            .subject
            .split(' ')
            .next()
            .unwrap_or_default()
            .rsplit('.')
            .next()
            .unwrap_or_default();
        let retyped = || Some(values::made_up(name, &values::required_type(message)?));
        if let Some(forms) = values::allowed_values(message).or_else(retyped) {
            self.candidate.change_value(at, forms);
        }
    }

    fn drop_missing_variable_file(&mut self, found: &Diagnostic) {
        if found.summary != "Failed to read variables file" {
            return;
        }
        let scenario = &mut self.candidate.scenario;
        for step in &mut scenario.steps {
            let Action::Core(line) = &step.action else {
                continue;
            };
            let written = line.to_string();
            let without = regex!(r" --?var-file[= ](?:'[^']*'|\S+)").replace_all(&written, "");
            if let Ok(line) = without.parse::<CommandLine>()
                && without != written
            {
                step.action = Action::Core(line);
                self.candidate.assumed.push(format!(
                    "The variables file in \"{}\" is not in the issue, and was left out.",
                    shorten(&written, 100)
                ));
            }
        }
    }
}

/// Finds what `schema` requires and `block`, or a block in it, lacks.
fn complete(
    block: &Block,
    schema: &terraform::Block,
    place: &str,
    added: &mut Vec<MadeUpValue>,
    insertions: &mut Vec<Insertion>,
) {
    let has = |name: &str| {
        let is_dynamic = |nested: &Block| {
            nested
                .labels
                .first()
                .is_some_and(|label| label.as_str() == name)
        };
        block.body.has_attribute(name)
            || block.body.has_blocks(name)
            || block.body.get_blocks("dynamic").any(is_dynamic)
    };
    insertions.extend(Insertion::at(
        block,
        required_lines(schema, &has, place, added, 0),
    ));
    for nested in block.body.blocks() {
        if let Some(schema) = schema.block_types.get(nested.ident.as_str()) {
            complete(
                nested,
                &schema.block,
                &format!("{} of {place}", nested.ident.as_str()),
                added,
                insertions,
            );
        }
    }
}

fn required_lines(
    schema: &terraform::Block,
    has: &dyn Fn(&str) -> bool,
    place: &str,
    added: &mut Vec<MadeUpValue>,
    depth: usize,
) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, attribute) in &schema.attributes {
        if attribute.required && !has(name) {
            let forms = values::made_up(name, &attribute_type(attribute));
            let value = MadeUpValue {
                subject: format!("{name} in {place}"),
                argument: name.clone(),
                forms,
            };
            lines.push(value.line(&value.forms[0]));
            added.push(value);
        }
    }
    for (name, nested) in &schema.block_types {
        if nested.min_items > 0 && !has(name) && depth < MAX_DEPTH {
            let inner = required_lines(
                &nested.block,
                &|_| false,
                &format!("{name} of {place}"),
                added,
                depth + 1,
            );
            lines.push(format!(
                "{name} {{ {}: {name} in {place}",
                super::candidate::MARK
            ));
            lines.extend(inner.iter().map(|line| format!("  {line}")));
            lines.push("}".to_owned());
        }
    }
    lines
}

fn attribute_type(attribute: &terraform::Attribute) -> Type {
    let Some(nested) = &attribute.nested_type else {
        return attribute.value_type.clone();
    };
    let required = nested.attributes.iter().filter(|(_, field)| field.required);
    let fields: serde_json::Map<_, _> = required
        .map(|(name, field)| (name.clone(), attribute_type(field)))
        .collect();
    json!(["object", fields])
}
