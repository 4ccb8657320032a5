//! Follows a value back to the literals that it is made from, through variables, locals,
//! collections, loops, modules, functions and the files that they read.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::modules::{Modules, SourceId};
use super::names::{self, Evidence};
use crate::configuration::{Accessor, Value};

/// A longer path is cut, which ends every cycle of references.
const LONGEST_PATH: usize = 8;
/// How many different parts of one value are followed. After that, all of it is.
const MOST_PATHS: usize = 256;

/// Functions whose result has the structure of their arguments.
const TRANSPARENT: &str = "sensitive nonsensitive ephemeralasnull tostring tonumber tomap tolist toset try coalesce \
                           coalescelist merge concat compact distinct sort reverse slice values setunion \
                           jsonencode jsondecode yamlencode yamldecode csvdecode base64encode base64decode \
                           base64gzip urlencode trimspace chomp";
/// Functions whose result is made from their first argument.
const FROM_FIRST: &str = "trim trimprefix trimsuffix replace lower upper substr bcrypt md5 sha1 sha256 sha512 \
                          textencodebase64 templatestring";

/// One step from a collection to a part of it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Step {
    Key(String),
    Any,
}

/// Why a value is followed: the name to report, and how strong the evidence is.
#[derive(Debug, Clone)]
pub(super) struct Mark {
    pub name: String,
    pub evidence: Evidence,
}

impl Mark {
    pub fn new(name: &str, evidence: Evidence) -> Self {
        Self {
            name: name.to_owned(),
            evidence,
        }
    }

    pub fn at_most(&self, evidence: Evidence) -> Self {
        Self::new(&self.name, self.evidence.min(evidence))
    }

    /// The mark for the field `key` of a secret object. A `region` or a `host` in it is no secret.
    fn for_field(&self, key: &str) -> Self {
        match self.evidence {
            // In a Google key file, this is the domain of every API that the provider calls.
            _ if key == "universe_domain" => self.at_most(Evidence::Faint),
            Evidence::Declared if names::is_description(key) => self.at_most(Evidence::Weak),
            _ if names::is_description(key) => self.at_most(Evidence::Faint),
            _ if names::among("user key", key) => self.at_most(Evidence::Weak),
            _ => self.clone(),
        }
    }
}

/// The part of `value` that is at `path`.
pub(super) struct Target<'a> {
    pub value: &'a Value,
    pub path: Vec<Step>,
    pub mark: Mark,
}

impl<'a> Target<'a> {
    pub fn new(value: &'a Value, mark: Mark) -> Self {
        Self {
            value,
            path: Vec::new(),
            mark,
        }
    }
}

/// A literal that a target is made from. If `path` is not empty, the literal is a document that is
/// decoded, and only that part of it counts.
pub(super) struct Origin {
    pub source: SourceId,
    pub span: Range<usize>,
    pub path: Vec<Step>,
    pub mark: Mark,
}

#[derive(Default)]
pub(super) struct Origins {
    pub literals: Vec<Origin>,
    /// The root variables that were reached, which the environment or a command may set.
    pub variables: Vec<(String, Vec<Step>, Mark)>,
}

pub(super) fn follow<'a>(
    modules: &'a Modules<'a>,
    targets: Vec<(SourceId, Target<'a>)>,
) -> Origins {
    let mut flow = Flow {
        modules,
        pending: targets,
        origins: Origins::default(),
    };
    flow.pending.reverse();
    let mut seen = HashSet::new();
    let mut visits = HashMap::new();
    while let Some((source, mut target)) = flow.pending.pop() {
        let address = std::ptr::from_ref(target.value);
        let count: &mut usize = visits.entry(address).or_default();
        target
            .path
            .truncate(if *count < MOST_PATHS { LONGEST_PATH } else { 0 });
        if seen.insert((address, target.path.clone(), target.mark.evidence)) {
            *count += 1;
            flow.visit(source, target);
        }
    }
    flow.origins
}

struct Flow<'a> {
    modules: &'a Modules<'a>,
    pending: Vec<(SourceId, Target<'a>)>,
    origins: Origins,
}

impl<'a> Flow<'a> {
    fn push(&mut self, source: SourceId, value: &'a Value, path: &[Step], mark: &Mark) {
        self.pending.push((
            source,
            Target {
                value,
                path: path.to_vec(),
                mark: mark.clone(),
            },
        ));
    }

    fn push_all(&mut self, source: SourceId, values: &'a [Value], path: &[Step], mark: &Mark) {
        for value in values {
            self.push(source, value, path, mark);
        }
    }

    fn visit(&mut self, source: SourceId, Target { value, path, mark }: Target<'a>) {
        let rest = path.get(1..).unwrap_or_default();
        match value {
            Value::Text(span) | Value::Number(span) => {
                self.origins.literals.push(Origin {
                    source,
                    span: span.clone(),
                    path,
                    mark,
                });
            }
            Value::Template(span, holes) => {
                if let [(hole, only)] = &holes[..]
                    && hole == span
                {
                    return self.push(source, only, &path, &mark);
                }
                // What is put together into a secret is often a host or a user, too.
                for (_, part) in holes {
                    self.push(source, part, &[], &mark.at_most(Evidence::Weak));
                }
                self.origins.literals.push(Origin {
                    source,
                    span: span.clone(),
                    path,
                    mark,
                });
            }
            // A state writes a block as a list, and a schema's path has no step for that.
            Value::List(items) if matches!(path.first(), Some(Step::Key(_))) => {
                self.push_all(source, items, &path, &mark);
            }
            Value::List(items) => self.push_all(source, items, rest, &mark),
            Value::Object(entries) => {
                for entry in entries {
                    match path.first() {
                        None => self.push(source, &entry.value, &[], &mark.for_field(&entry.key)),
                        Some(Step::Key(key)) if *key != entry.key && !entry.key.is_empty() => {}
                        Some(_) => self.push(source, &entry.value, rest, &mark),
                    }
                }
                // A state writes a value of dynamic type as `{ "value": ..., "type": ... }`.
                if let ([inner, kind], false) = (&entries[..], path.is_empty())
                    && (inner.key == "value" && kind.key == "type")
                {
                    self.push(source, &inner.value, &path, &mark);
                }
            }
            Value::Bound(bound) => self.push(source, bound, &path, &mark),
            Value::Choice { results, .. } => self.push_all(source, results, &path, &mark),
            Value::Access(base, accessors) => self.access(source, base, accessors, path, mark),
            Value::Call(function, arguments) => {
                self.call(source, function, arguments, &path, &mark)
            }
            Value::Bool(_) | Value::Name(_) | Value::Equality(_) | Value::Other(_) => {}
        }
    }

    fn access(
        &mut self,
        source: SourceId,
        base: &'a Value,
        accessors: &[Accessor],
        rest: Vec<Step>,
        mut mark: Mark,
    ) {
        let steps = accessors.iter().map(|accessor| match accessor {
            Accessor::Key(key) => Step::Key(key.clone()),
            Accessor::Index(_) | Accessor::Any => Step::Any,
        });
        // `secret = var.secret_name` refers to a secret, and does not hold one.
        if let Some(Accessor::Key(last)) = accessors.last()
            && (rest.is_empty()
                && mark.evidence < Evidence::Declared
                && names::is_description(last))
        {
            mark = mark.at_most(Evidence::Faint);
        }
        let path: Vec<Step> = steps.chain(rest).collect();
        match base {
            Value::Name(root) => self.reference(source, root, &path, &mark),
            _ => self.push(source, base, &path, &mark),
        }
    }

    fn reference(&mut self, source: SourceId, root: &str, path: &[Step], mark: &Mark) {
        let [Step::Key(name), rest @ ..] = path else {
            return;
        };
        let modules = self.modules;
        let mut rest = rest;
        let mut mark = mark.clone();
        let address = match (root, rest) {
            ("var" | "local", _) => format!("{root}.{name}"),
            ("data", [Step::Key(label), attributes @ ..]) => {
                rest = attributes;
                format!("data.{name}.{label}")
            }
            _ => format!("{root}.{name}"),
        };
        if root == "var" && modules.is_root(source) {
            self.origins
                .variables
                .push((name.clone(), rest.to_vec(), mark.clone()));
        }
        if !names::among("var local", root) {
            // The instance of a resource or a module makes no difference.
            rest = rest.strip_prefix(&[Step::Any]).unwrap_or(rest);
            if rest.is_empty() {
                mark = mark.at_most(Evidence::Faint);
            }
        }
        let definitions = match (root, rest) {
            ("module", [Step::Key(output), inner @ ..]) => {
                rest = inner;
                modules.outputs(source, name, output)
            }
            _ => modules.definitions(source, &address),
        };
        for (source, value) in definitions {
            self.push(source, value, rest, &mark);
        }
    }

    fn call(
        &mut self,
        source: SourceId,
        function: &str,
        arguments: &'a [Value],
        path: &[Step],
        mark: &Mark,
    ) {
        let inside = |step: Step| [&[step], path].concat();
        match (function, arguments) {
            ("file" | "filebase64" | "templatefile", [name, ..]) => {
                let files = self.modules.files_named(source, name);
                for file in files {
                    self.push(file, self.modules.content(file), path, mark);
                }
            }
            ("lookup", [map, key, default @ ..]) => {
                let key = key.literal(self.modules.text(source));
                self.push(
                    source,
                    map,
                    &inside(key.map_or(Step::Any, |key| Step::Key(key.to_owned()))),
                    mark,
                );
                self.push_all(source, default, path, mark);
            }
            ("optional", [_, default]) => self.push(source, default, path, mark),
            ("element" | "one", [list, ..]) => self.push(source, list, &inside(Step::Any), mark),
            ("flatten", [lists]) => {
                self.push(source, lists, path, mark);
                self.push(source, lists, &inside(Step::Any), mark);
            }
            ("zipmap", [_, values]) => {
                self.push(
                    source,
                    values,
                    &[&[Step::Any], path.get(1..).unwrap_or_default()].concat(),
                    mark,
                );
            }
            ("format", [_, only]) => self.push(source, only, path, mark),
            ("format" | "join" | "split", [_, parts @ ..]) => {
                self.push_all(source, parts, &[], &mark.at_most(Evidence::Weak));
            }
            (_, [first, ..]) if names::among(FROM_FIRST, function) => {
                self.push(source, first, path, mark)
            }
            _ if names::among(TRANSPARENT, function) => {
                self.push_all(source, arguments, path, mark)
            }
            _ => {}
        }
    }
}
