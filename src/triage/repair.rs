//! Supplies what a core says that a configuration lacks. Everything here is pure.

use hcl_edit::Span;
use itertools::Itertools;
use serde_json::Value as Type;

use super::candidate::{Candidate, Insertion, MadeUpValue, Source, header_of};
use super::excerpt::drop_placeholders;
use super::required::complete;
use super::{module, values};
use crate::configuration::parse_native;
use crate::import::Claim;
use crate::outcome::StepResult;
use crate::scenario::{Action, CommandLine};
use crate::terraform::{self, Diagnostic, ProviderSchema, Severity};
use crate::text::{collapse, regex, shorten};

/// Whether the `summary` of a diagnostic says that a block lacks an argument or a nested block.
pub fn needs_schema(summary: &str) -> bool {
    regex!(r"^(?:Missing required (?:argument|attribute)|Insufficient \w+ blocks|Missing Configuration for Required|Invalid combination of arguments|ExactlyOne|AtLeastOne)|required field is not set")
        .is_match(summary)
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
        if source.is_in_module {
            let assumed = before.assumptions_behind(&source.code);
            if assumed.is_empty() {
                self.set_module_input(source, &message);
            } else {
                self.correct_value(&message, assumed);
            }
        } else if let Some(name) = named(regex!(
            r#"An input variable with the name "([\w-]+)" has not been declared"#
        )) {
            self.declare_variable(folder, &name);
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
        } else if let Some(target) = named(regex!(r"import target (\S+) does not exist")) {
            self.declare_import_target(folder, &target);
        } else if found.summary == "Invalid index"
            && let Some(indexed) = regex!(r"var\.([\w-]+)\[").captures(&source.code)
            && self.drop_empty_default(folder, &indexed[1])
        {
            self.give_default(folder, &indexed[1]);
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

    /// Declares a variable, with a default unless a variables file gives it a value.
    fn declare_variable(&mut self, folder: &str, name: &str) {
        let is_given = self.candidate.scenario.files.texts().any(|(path, text)| {
            path.as_str().ends_with(".tfvars")
                && parse_native(text).is_ok_and(|values| values.has_attribute(name))
        });
        let mut block = format!("variable \"{name}\" {{\n");
        if !is_given {
            block += &format!(
                "  {}\n",
                self.value_line("default", &format!("var.{name}"), None)
            );
        }
        self.candidate.declare(folder, &(block + "}"));
    }

    /// The input `name` of a called module, with the type that the module declares or its uses suggest.
    fn required_input(&self, name: &str) -> terraform::Attribute {
        let declared = self.candidate.all_files().texts().find_map(|(path, text)| {
            if path.folder().is_empty() || !path.is_configuration() {
                return None;
            }
            let body = parse_native(text).ok()?;
            let mut variables = body.get_blocks("variable");
            let variable = variables.find(|block| block.has_exact_labels(&[name]))?;
            Some(values::declared_type(
                &variable.body.get_attribute("type")?.value,
            ))
        });
        let value_type = declared
            .filter(|kind| kind != "any")
            .unwrap_or_else(|| values::used_type(&format!("var.{name}"), &self.code));
        terraform::Attribute {
            required: true,
            value_type,
            ..Default::default()
        }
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
        let reference = format!("var.{name}");
        let kind = kind
            .filter(|kind| kind != "any")
            .map(|kind| values::with_used_keys(kind, &reference, &self.code));
        let line = self.value_line("default", &reference, kind);
        self.candidate.add_to_block(folder, &header, |block| {
            Insertion::at(block, vec![line.clone()])
                .into_iter()
                .collect()
        });
    }

    /// An empty collection that is indexed has to get its value from a file that the report lacks.
    /// Removes such a default of the variable `name`, and says whether it had one.
    fn drop_empty_default(&mut self, folder: &str, name: &str) -> bool {
        let mut is_dropped = false;
        self.candidate.rewrite(|path, text| {
            let body = parse_native(text).unwrap_or_default();
            let default = body
                .get_blocks("variable")
                .find(|block| path.folder() == folder && block.has_exact_labels(&[name]))
                .and_then(|block| block.body.get_attribute("default")?.span());
            let mut text = text.to_owned();
            if let Some(span) = default
                && regex!(r"= *(?:\{\s*\}|\[\s*\])$").is_match(&text[span.clone()])
            {
                text.replace_range(span, "");
                is_dropped = true;
            }
            text
        });
        is_dropped
    }

    /// Where an error in a called module is about an input that the call leaves at its default, makes
    /// up a value for it. Only a call that was itself made up is changed.
    fn set_module_input(&mut self, source: &Source, message: &str) {
        let Some((_, after)) = self.code.split_once(&source.code) else {
            return;
        };
        // Older providers point at the block, and name the argument only in the message.
        let block = after.split("\n}").next().unwrap_or_default();
        let passes_input = regex!(r"(?m)^ *([\w-]+) *= *var\.([\w-]+) *$");
        let input = passes_input.captures(&source.code).or_else(|| {
            let mut arguments = passes_input.captures_iter(block);
            arguments.find(|argument| message.contains(&format!("\"{}\"", &argument[1])))
        });
        let (Some(input), true) = (input, self.candidate.is_excerpt) else {
            return;
        };
        let name = input[2].to_owned();
        let mut schema = terraform::Block::default();
        schema
            .attributes
            .insert(name.clone(), self.required_input(&name));
        self.complete_with("", module::CALL, &schema);
    }

    /// Declares the resource that an `import` block names, in the same module as that block.
    fn declare_import_target(&mut self, folder: &str, target: &str) {
        let Some(found) = regex!(r"([\w-]+)\.([\w-]+)(?:\[.*\])?$").captures(target) else {
            return;
        };
        let (address, [kind, name]) = found.extract();
        self.candidate
            .rewrite(|_, text| text.replace(target, address));
        self.declare_resource(folder, kind, name);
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
            if path.folder() != folder {
                return text.to_owned();
            }
            // Nothing can wait for a local.
            let waits = regex!(r"(?m)^ *depends_on *= *\[[^\]]*\] *\n");
            let text = waits.replace_all(text, |list: &regex::Captures| {
                if uses.is_match(&list[0]) {
                    String::new()
                } else {
                    list[0].to_owned()
                }
            });
            uses.replace_all(&text, format!("local.{name}$1"))
                .into_owned()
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
                let input = self.required_input(&name);
                schema.attributes.insert(name, input);
            } else if let Some(attribute) = schema.attributes.get_mut(&name)
                && message.contains("one of `")
            {
                attribute.required = true;
            }
        }
        self.complete_with(folder, &found.block, &schema);
    }

    /// Makes up what `schema` requires and the block with `header` lacks.
    fn complete_with(&mut self, folder: &str, header: &str, schema: &terraform::Block) {
        let mut added = Vec::new();
        self.candidate.add_to_block(folder, header, |block| {
            let mut insertions = Vec::new();
            complete(
                block,
                schema,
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
