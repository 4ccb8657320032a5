//! Replaces expressions with their values, after which what they referred to can go.
//!
//! The core works the values out: one run of a copy of the scenario has an output for each expression.

use std::collections::HashSet;
use std::fmt::Write;
use std::ops::Range;

use hcl_edit::Span;
use hcl_edit::expr::{Expression, ForIntro};
use hcl_edit::structure::{Attribute, Block};
use hcl_edit::template::ForTemplateExpr;
use hcl_edit::visit::{self, Visit};
use itertools::Itertools;
use serde_json::Value;

use super::blocks::Blocks;
use super::cut::{Cut, Part, Pointer, Source, configurations, without};
use super::hcl::value_text;
use crate::runner::Attempt;
use crate::scenario::{Action, CommandLine, Scenario, Step, Watch};
use crate::terraform::{Subcommand, UNKNOWN};
use crate::text::regex;

/// Each expression repeats those inside it in the copy, so only this many are asked for at once.
const MAX_EXPRESSIONS: usize = 400;
/// A value that is longer than this and than its expression would not make the scenario smaller.
const SHORT_VALUE: usize = 200;
/// The file that the copy has its outputs in.
const FILE: &str = "tfrepro_values.tf";
/// What stands for a value that is known only after an apply.
const PLACEHOLDER: &str = "\"text0\"";

/// Which expressions may be replaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Replaceable {
    Nothing,
    /// Those that depend on no provider.
    Constants,
    Everything,
}

/// A copy of a scenario that prints the values of some of its expressions.
pub struct Probe {
    pub scenario: Scenario,
    /// The number of each expression's output, with the expression's file and bytes.
    expressions: Vec<(usize, Pointer, Range<usize>)>,
    replaceable: Replaceable,
}

impl Probe {
    /// The probe for the expressions of the module in the folder `root`, if it has any.
    pub fn new(document: &Value, root: &str, replaceable: Replaceable) -> Option<Self> {
        if replaceable == Replaceable::Nothing {
            return None;
        }
        let mut files = configurations(document);
        files.retain(|(source, _)| source.path.folder() == root);
        let mut known_names = HashSet::from(["var", "local", "data", "module"]);
        for (_, body) in &files {
            let types = body
                .get_blocks("resource")
                .filter_map(|block| block.labels.first());
            known_names.extend(types.map(|label| label.as_str()));
        }

        let (mut outputs, mut expressions, mut guards) = (String::new(), Vec::new(), Vec::new());
        for (source, body) in &files {
            let mut finder = Finder {
                known_names: &known_names,
                found: Vec::new(),
            };
            finder.visit_body(body);
            for span in finder
                .found
                .into_iter()
                .take(MAX_EXPRESSIONS - expressions.len())
            {
                write_output(&mut outputs, expressions.len(), &source.text[span.clone()]);
                expressions.push((expressions.len(), source.at.clone(), span));
            }
            let locals = body
                .get_blocks("locals")
                .flat_map(|block| block.body.attributes());
            guards.extend(locals.filter_map(|local| guard(source, local)));
        }
        let mut copy = without(document, &[guards.into()], vec![0]);
        let path = if root.is_empty() {
            FILE.to_owned()
        } else {
            format!("{root}/{FILE}")
        };
        copy["files"][path] = outputs.into();

        // Only what the outputs need stays, which leaves out the block that fails.
        let blocks = Blocks::of(&copy);
        let addresses = blocks.addresses_in(root);
        let output_of =
            |number: usize| addresses.get(&*format!("output.{}", name(number))).copied();
        expressions.retain(|(number, ..)| {
            output_of(*number).is_some_and(|output| {
                replaceable == Replaceable::Everything || blocks.is_constant(output)
            })
        });
        if expressions.is_empty() {
            return None;
        }
        let wanted = expressions
            .iter()
            .filter_map(|(number, ..)| output_of(*number));
        let copy = without(&copy, &blocks.parts, blocks.unrelated(wanted.collect()));
        Some(Self {
            scenario: only_reporting_outputs(serde_json::from_value(copy).ok()?, root),
            expressions,
            replaceable,
        })
    }

    /// A part for each expression whose value `run` shows. An expression comes before those inside it.
    pub fn parts(&self, run: &Attempt) -> Vec<Part> {
        let Some(step) = run.steps.iter().rfind(|step| !step.outputs.is_empty()) else {
            return Vec::new();
        };
        let mut parts = Vec::new();
        for (number, file, span) in &self.expressions {
            let text = match step.outputs.get(&name(*number)).and_then(Value::as_str) {
                Some(UNKNOWN) if self.replaceable == Replaceable::Everything => {
                    PLACEHOLDER.to_owned()
                }
                Some(json) => match serde_json::from_str(json) {
                    Ok(value) => literal(&value),
                    Err(_) => continue,
                },
                None => continue,
            };
            if text.len() <= SHORT_VALUE.max(span.len()) {
                parts.push(Cut::Replace(file.clone(), span.clone(), text).into());
            }
        }
        parts
    }
}

fn name(number: usize) -> String {
    format!("tfrepro_value_{number}")
}

/// Writes an output that has the value of `expression` as JSON. It is null if that fails or is
/// sensitive. Cores before 1.8 lack `issensitive`, and their `nonsensitive` fails on a plain value.
fn write_output(outputs: &mut String, number: usize, expression: &str) {
    let name = name(number);
    writeln!(
        outputs,
        "locals {{\n  {name} = try(jsonencode(\n{expression}\n), null)\n}}\n\
         output \"{name}\" {{\n  value = [try(nonsensitive(local.{name}), local.{name}), null]\
         [try(issensitive(local.{name}), can(nonsensitive(local.{name}))) ? 1 : 0]\n}}"
    )
    .expect("a string takes any text");
}

/// The cut that keeps an error in `local` from stopping the run.
fn guard(source: &Source, local: &Attribute) -> Option<Cut> {
    let text = format!("try(\n{}\n, null)", value_text(source.text, local)?);
    Some(source.replace(local.value.span()?, text))
}

fn only_reporting_outputs(mut scenario: Scenario, root: &str) -> Scenario {
    (scenario.watch, scenario.symptom) = (Some(vec![Watch::Outputs]), None);
    scenario.expect.clear();
    scenario.mask.clear();
    let reports = |step: &Step| Subcommand::of(&step.action).reports_outputs();
    scenario
        .steps
        .retain(|step| matches!(step.action, Action::Shell(_)) || reports(step));
    if !scenario.steps.iter().any(reports) {
        let folder = (!root.is_empty()).then(|| format!("-chdir={root}"));
        let words = folder.into_iter().chain(["plan".to_owned()]);
        scenario.steps.push(Step::core(CommandLine::of(words)));
    }
    scenario
}

/// `value` in HCL, on one line.
fn literal(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(literal).join(", ")),
        Value::Object(entries) if entries.is_empty() => "{}".to_owned(),
        Value::Object(entries) => {
            let entry = |(key, value): (&String, &Value)| {
                if regex!(r"^[A-Za-z_][\w-]*$").is_match(key) && key != "for" {
                    format!("{key} = {}", literal(value))
                } else {
                    format!("{} = {}", literal(&key.as_str().into()), literal(value))
                }
            };
            format!("{{ {} }}", entries.iter().map(entry).join(", "))
        }
        Value::String(_) => value.to_string().replace("${", "$${").replace("%{", "%%{"),
        Value::Null | Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

/// Finds the expressions that compute something, and that mean the same anywhere in their module.
struct Finder<'a> {
    known_names: &'a HashSet<&'a str>,
    found: Vec<Range<usize>>,
}

impl Visit for Finder<'_> {
    /// The expressions of these blocks and arguments are addresses, types or rules, and not values.
    fn visit_block(&mut self, block: &Block) {
        let skipped = ["terraform", "variable", "moved", "removed", "import"];
        if !skipped.contains(&block.ident.as_str()) {
            visit::visit_block(self, block);
        }
    }

    fn visit_attr(&mut self, attribute: &Attribute) {
        let skipped = [
            "depends_on",
            "provider",
            "providers",
            "ignore_changes",
            "replace_triggered_by",
            "iterator",
        ];
        if !skipped.contains(&attribute.key.as_str()) {
            visit::visit_attr(self, attribute);
        }
    }

    fn visit_expr(&mut self, expression: &Expression) {
        let mut names = Names::default();
        names.visit_expr(expression);
        let is_known =
            |name: &String| self.known_names.contains(name.as_str()) || names.bound.contains(name);
        if names.computes
            && !expression.is_variable()
            && !expression.is_heredoc_template()
            && names.used.iter().all(is_known)
        {
            self.found.extend(expression.span());
        }
        // The places inside an indented heredoc are those of its text without the indent.
        if !expression.is_heredoc_template() {
            visit::visit_expr(self, expression);
        }
    }
}

/// The names in one expression.
#[derive(Default)]
struct Names {
    used: Vec<String>,
    /// The variables of its own loops.
    bound: Vec<String>,
    /// Whether it is more than literals.
    computes: bool,
}

impl Visit for Names {
    fn visit_expr(&mut self, expression: &Expression) {
        match expression {
            Expression::Variable(name) => self.used.push(name.as_str().to_owned()),
            Expression::Traversal(_)
            | Expression::FuncCall(_)
            | Expression::Conditional(_)
            | Expression::BinaryOp(_)
            | Expression::ForExpr(_)
            | Expression::Parenthesis(_)
            | Expression::StringTemplate(_) => self.computes = true,
            _ => {}
        }
        visit::visit_expr(self, expression);
    }

    fn visit_for_intro(&mut self, intro: &ForIntro) {
        let names = intro.key_var.iter().chain([&intro.value_var]);
        self.bound
            .extend(names.map(|name| name.as_str().to_owned()));
        visit::visit_for_intro(self, intro);
    }

    fn visit_for_template_expr(&mut self, intro: &ForTemplateExpr) {
        let names = intro.key_var.iter().chain([&intro.value_var]);
        self.bound
            .extend(names.map(|name| name.as_str().to_owned()));
        visit::visit_for_template_expr(self, intro);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_literal_is_never_read_as_a_template() {
        let value = json!({ "a": ["${b}", 1, null], "c d": { "for": "%{x}" } });
        assert_eq!(
            literal(&value),
            r#"{ a = ["$${b}", 1, null], "c d" = { "for" = "%%{x}" } }"#
        );
    }

    #[test]
    fn only_expressions_that_stand_alone_are_asked_for() {
        let main = "variable \"v\" {}\nresource \"a_b\" \"c\" {}\nresource \"a_b\" \"d\" {\n  x = [for n in var.v : upper(n)]\n  \
                    y = max(count.index, 1 + 1)\n  z = a_b.c.id\n  depends_on = [a_b.c]\n}\n";
        let asked = |replaceable| {
            let probe =
                Probe::new(&json!({ "files": { "main.tf": main } }), "", replaceable).unwrap();
            probe
                .expressions
                .into_iter()
                .map(|(.., span)| &main[span])
                .collect_vec()
        };
        let constants = ["[for n in var.v : upper(n)]", "var.v", "1 + 1"];
        assert_eq!(asked(Replaceable::Constants), constants);
        assert_eq!(
            asked(Replaceable::Everything),
            [&constants[..], &["a_b.c.id"]].concat()
        );
    }
}
