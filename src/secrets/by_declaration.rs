//! Finds the values that a configuration, a state or a provider's schema declares secret.

use std::collections::HashMap;

use super::by_structure::is_flagged;
use super::flow::{Mark, Step, Target};
use super::modules::{Modules, Source, SourceId};
use super::names::{self, Evidence};
use super::{Reading, find_in_text};
use crate::configuration::{Value, read_template};
use crate::text::{regex, splice};

/// The attributes that providers mark as sensitive, by the type of the resource or data source, or
/// by the name of the provider.
#[derive(Debug, Clone, Default)]
pub struct SensitiveAttributes(HashMap<String, Vec<Vec<Step>>>);

impl SensitiveAttributes {
    /// `path` leads through nested blocks to the attribute.
    pub fn add(&mut self, kind: &str, path: &[&str]) {
        let path = path
            .iter()
            .map(|key| Step::Key((*key).to_owned()))
            .collect();
        self.0.entry(kind.to_owned()).or_default().push(path);
    }
}

/// The targets found so far, and the root variables that are secret as a whole.
pub(super) struct Declarations<'a> {
    modules: &'a Modules<'a>,
    schemas: &'a SensitiveAttributes,
    /// The attributes that a state marks, by the type and the name of their resource.
    marked_in_state: HashMap<(&'a str, &'a str), Vec<Vec<Step>>>,
    pub targets: Vec<(SourceId, Target<'a>)>,
    pub variables: Vec<(String, Vec<Step>, Mark)>,
}

impl<'a> Declarations<'a> {
    pub fn find(modules: &'a Modules<'a>, schemas: &'a SensitiveAttributes) -> Self {
        let mut found = Self {
            modules,
            schemas,
            marked_in_state: HashMap::new(),
            targets: Vec::new(),
            variables: Vec::new(),
        };
        for (id, source) in modules.sources().filter(|(_, source)| source.is_state()) {
            found.in_state(id, source);
        }
        for (id, source) in modules
            .sources()
            .filter(|(_, source)| source.is_configuration())
        {
            found.in_configuration(id, source);
        }
        found
    }

    fn add(&mut self, id: SourceId, value: &'a Value, path: Vec<Step>, mark: Mark) {
        self.targets.push((id, Target { value, path, mark }));
    }

    fn in_state(&mut self, id: SourceId, source: &'a Source<'a>) {
        let items = |value: &'a Value, key| value.get(key).map_or(&[][..], Value::items);
        for output in source.tree.blocks("outputs") {
            self.output(id, &output.key, &output.value);
        }
        for resource in items(&source.tree, "resources") {
            let [kind, name] = ["type", "name"]
                .map(|key| resource.literal_of(key, source.text).unwrap_or_default());
            for instance in items(resource, "instances") {
                let Some(attributes) = instance.get("attributes") else {
                    continue;
                };
                let marked: Vec<Vec<Step>> = items(instance, "sensitive_attributes")
                    .iter()
                    .map(|path| state_path(path, source.text))
                    .collect();
                self.resource(id, kind, attributes, &marked);
                self.marked_in_state.entry((kind, name)).or_insert(marked);
            }
        }
    }

    fn in_configuration(&mut self, id: SourceId, source: &'a Source<'a>) {
        for variable in source.tree.blocks("variable") {
            self.variable(id, &variable.key, &variable.value);
        }
        for output in source.tree.blocks("output") {
            self.output(id, &output.key, &output.value);
        }
        for provider in source.tree.blocks("provider") {
            self.resource(id, &provider.key, &provider.value, &[]);
        }
        for kind in ["resource", "data", "ephemeral"]
            .into_iter()
            .flat_map(|block| source.tree.blocks(block))
        {
            for resource in kind.value.entries() {
                let marked = self
                    .marked_in_state
                    .get(&(&*kind.key, &*resource.key))
                    .cloned()
                    .unwrap_or_default();
                self.resource(id, &kind.key, &resource.value, &marked);
                self.written_file(id, &kind.key, &resource.value);
            }
        }
        for value in source.tree.descendants() {
            self.template(id, value);
        }
    }

    fn variable(&mut self, id: SourceId, name: &str, block: &'a Value) {
        let mark = if is_flagged(block, self.modules.text(id)) {
            Mark::new(&format!("var.{name}"), Evidence::Declared)
        } else if let Some(evidence) = names::evidence(name) {
            Mark::new(name, evidence)
        } else {
            return;
        };
        for (source, value) in self.modules.definitions(id, &format!("var.{name}")) {
            self.add(source, value, Vec::new(), mark.clone());
        }
        // The defaults of optional attributes are written in the type.
        if let Some(kind) = block.get("type") {
            let objects = kind
                .descendants()
                .into_iter()
                .filter(|part| matches!(part, Value::Object(_)));
            self.targets
                .extend(objects.map(|object| (id, Target::new(object, mark.clone()))));
        }
        self.variables.push((name.to_owned(), Vec::new(), mark));
    }

    fn output(&mut self, id: SourceId, name: &str, block: &'a Value) {
        let is_sensitive = is_flagged(block, self.modules.text(id));
        let evidence = if is_sensitive {
            Some(Evidence::Strong)
        } else {
            names::evidence(name)
        };
        if let (Some(value), Some(evidence)) = (block.get("value"), evidence) {
            self.add(
                id,
                value,
                Vec::new(),
                Mark::new(&format!("output.{name}"), evidence),
            );
        }
    }

    fn resource(&mut self, id: SourceId, kind: &str, body: &'a Value, marked: &[Vec<Step>]) {
        let is_plain_parameter = body
            .literal_of("type", self.modules.text(id))
            .is_some_and(|kind| kind.starts_with("String"));
        let by_schema = self.schemas.0.get(kind).into_iter().flatten();
        let by_kind = body
            .entries()
            .iter()
            .filter(|entry| !entry.is_block && holds_secret(kind, &entry.key));
        let paths = by_schema
            .chain(marked)
            .cloned()
            .chain(by_kind.map(|entry| vec![Step::Key(entry.key.clone())]));
        for path in paths {
            let Some(Step::Key(attribute)) = path.first() else {
                continue;
            };
            // A provider marks every parameter's value, but one of type String is stored in the clear.
            let evidence = if is_plain_parameter {
                Evidence::Weak
            } else {
                Evidence::Declared
            };
            let mark = Mark::new(&format!("{kind}.{attribute}"), evidence);
            self.add(id, body, path, mark);
        }
        for block in body
            .entries()
            .iter()
            .filter(|entry| entry.key == "set_sensitive")
        {
            let path = vec![Step::Key("value".to_owned())];
            self.add(
                id,
                &block.value,
                path,
                Mark::new(&block.key, Evidence::Declared),
            );
        }
    }

    /// A file that an earlier `apply` wrote may be among the scenario's files.
    fn written_file(&mut self, id: SourceId, kind: &str, body: &'a Value) {
        let ("local_file" | "local_sensitive_file", Some(name)) = (kind, body.get("filename"))
        else {
            return;
        };
        let content = body
            .get("content")
            .map(Value::descendants)
            .unwrap_or_default();
        let has_secret = content
            .iter()
            .any(|part| matches!(part, Value::Name(root) if names::is_secret_name(root)));
        if kind == "local_sensitive_file" || has_secret || body.get("sensitive_content").is_some() {
            for file in self.modules.files_named(id, name) {
                self.add(
                    file,
                    self.modules.content(file),
                    Vec::new(),
                    Mark::new(kind, Evidence::Declared),
                );
            }
        }
    }

    /// A value is secret if a template puts it where a secret stands, as in `mysql -p${var.x}`.
    fn template(&mut self, id: SourceId, value: &'a Value) {
        match value {
            Value::Template(..) => {
                for (part, mark) in secret_holes(value, self.modules.text(id)) {
                    self.add(id, part, Vec::new(), mark);
                }
            }
            Value::Call(function, arguments)
                if function == "templatefile" && arguments.len() == 2 =>
            {
                for file in self.modules.files_named(id, &arguments[0]) {
                    let text = self.modules.text(file);
                    for (part, mark) in secret_holes(&read_template(text, 0..text.len()), text) {
                        if let Value::Name(variable) = part {
                            self.add(id, &arguments[1], vec![Step::Key(variable.clone())], mark);
                        }
                    }
                }
            }
            _ => {}
        }
    }
}

/// Fills each interpolation with a numbered word, and asks the finders which of them are secrets.
fn secret_holes<'v>(template: &'v Value, text: &str) -> Vec<(&'v Value, Mark)> {
    let Value::Template(span, holes) = template else {
        return Vec::new();
    };
    let numbered = holes.iter().enumerate();
    let edits = numbered.map(|(index, (hole, _))| {
        (
            hole.start - span.start..hole.end - span.start,
            format!("hole{index}"),
        )
    });
    let filled = splice(&text[span.clone()], edits.collect());
    let mut secret = Vec::new();
    for found in find_in_text(&filled, Reading::Template) {
        let number = regex!("^hole([0-9]+)$").captures(&filled[found.span]);
        if let Some((_, value)) =
            number.and_then(|number| holes.get(number[1].parse::<usize>().ok()?))
        {
            secret.push((value, Mark::new(&found.kind.to_string(), Evidence::Strong)));
        }
    }
    secret
}

/// Reads one path of a state's `sensitive_attributes`.
fn state_path(path: &Value, text: &str) -> Vec<Step> {
    let step = |step: &Value| {
        let key = step.get("value").map(|key| key.get("value").unwrap_or(key));
        key.and_then(|key| key.literal(text))
            .map_or(Step::Any, |key| Step::Key(key.to_owned()))
    };
    path.items().iter().map(step).collect()
}

/// Whether this is the attribute in which a resource that exists to hold a secret holds it. It
/// covers the common cases when the store does not have the provider's schema.
fn holds_secret(kind: &str, attribute: &str) -> bool {
    let is_holder = [
        "secret",
        "sensitive",
        "_password",
        "random_bytes",
        "ssm_parameter",
        "_api_key",
    ];
    let contents = "data data_json binary_data string_data value value_wo plaintext_value secret_string result \
                    content content_base64 base64 hex secret_data";
    (is_holder.iter().any(|word| kind.contains(word)) && names::among(contents, attribute))
        || attribute.starts_with("sensitive_")
        || names::among(
            "kube_config_raw kube_admin_config_raw secure_environment_variables",
            attribute,
        )
}
