//! Reads HCL into a [`Value`] tree.

use std::ops::Range;
use std::rc::Rc;

use hcl_edit::Span;
use hcl_edit::expr::{BinaryOperator, Expression, ForExpr, ObjectKey, TraversalOperator};
use hcl_edit::structure::{Block, Body, Structure};

use super::read_data::read_data_in;
use super::syntax::parse_native;
use super::value::{Accessor, Entry, Value};
use crate::text::regex;

/// Reads a file in the native syntax, or returns `None` if it does not parse.
pub fn read_hcl(text: &str) -> Option<Value> {
    let body = parse_native(text).ok()?;
    Some(Reader::at(text, 0).body(&body))
}

/// Reads a file that does not parse, one top-level block or attribute at a time. Those that are
/// broken are read as plain data.
pub fn read_broken_hcl(text: &str) -> Value {
    let mut starts = vec![0];
    starts.extend(
        regex!(r#"(?m)^[\w-]+[ \t]+(?:= |"|\{)"#)
            .find_iter(text)
            .map(|found| found.start()),
    );
    starts.push(text.len());
    let mut entries = Vec::new();
    for bounds in starts.windows(2) {
        let part = match parse_native(&text[bounds[0]..bounds[1]]) {
            Ok(body) => Reader::at(text, bounds[0]).body(&body),
            Err(_) => read_data_in(text, bounds[0]..bounds[1]),
        };
        match part {
            Value::Object(more) => entries.extend(more),
            other => entries.push(Entry::attribute("", other)),
        }
    }
    Value::Object(entries)
}

/// Reads `span` as a template, as `templatefile` and the JSON syntax do.
pub fn read_template(text: &str, span: Range<usize>) -> Value {
    Reader::at(text, 0).template(span)
}

/// The bytes of each `${...}` and `%{...}` in `text`.
pub fn interpolations(text: &str) -> Vec<Range<usize>> {
    let bytes = text.as_bytes();
    let (mut found, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, byte) in bytes.iter().enumerate() {
        match byte {
            b'{' if depth > 0 => depth += 1,
            b'{' if at > 0 && b"$%".contains(&bytes[at - 1]) => (start, depth) = (at - 1, 1),
            b'}' if depth > 0 => {
                depth -= 1;
                if depth == 0 {
                    found.push(start..at + 1);
                }
            }
            _ => {}
        }
    }
    found
}

#[derive(Clone)]
struct Reader<'t> {
    text: &'t str,
    /// Where in `text` the parser's input began.
    offset: usize,
    /// The loop variables that are in scope, innermost last.
    bindings: Vec<(String, Rc<Value>)>,
}

impl<'t> Reader<'t> {
    fn at(text: &'t str, offset: usize) -> Self {
        Self {
            text,
            offset,
            bindings: Vec::new(),
        }
    }

    fn with(&self, name: &str, value: Value) -> Self {
        let mut inner = self.clone();
        inner.bindings.push((name.to_owned(), Rc::new(value)));
        inner
    }

    fn body(&self, body: &Body) -> Value {
        let entries = body.iter().map(|structure| match structure {
            Structure::Attribute(attribute) => {
                Entry::attribute(attribute.key.as_str(), self.expression(&attribute.value))
            }
            Structure::Block(block) => self.block(block),
        });
        Value::Object(entries.collect())
    }

    fn block(&self, block: &Block) -> Entry {
        let labels: Vec<&str> = block.labels.iter().map(|label| label.as_str()).collect();
        let Some(for_each) = block.body.get_attribute("for_each") else {
            return Entry::block(block.ident.as_str(), &labels, self.body(&block.body));
        };
        let collection = self.expression(&for_each.value);
        let iterator = Value::Object(vec![Entry::attribute(
            "value",
            element_of(collection.clone()),
        )]);
        let content = block.body.get_blocks("content").next();
        if let ("dynamic", [kind], Some(content)) = (block.ident.as_str(), &labels[..], content) {
            let renamed = block
                .body
                .get_attribute("iterator")
                .and_then(|name| name.value.as_variable());
            let inner = self.with(renamed.map_or(kind, |name| name.as_str()), iterator);
            let value = Value::Choice {
                results: vec![inner.body(&content.body)],
                inputs: vec![collection],
            };
            return Entry::block(kind, &[], value);
        }
        Entry::block(
            block.ident.as_str(),
            &labels,
            self.with("each", iterator).body(&block.body),
        )
    }

    fn all<'e>(&self, expressions: impl IntoIterator<Item = &'e Expression>) -> Vec<Value> {
        expressions
            .into_iter()
            .map(|expression| self.expression(expression))
            .collect()
    }

    fn expression(&self, expression: &Expression) -> Value {
        let span = expression
            .span()
            .map(|span| span.start + self.offset..span.end + self.offset);
        match (expression, span) {
            (Expression::Bool(flag), _) => Value::Bool(*flag.value()),
            (Expression::Number(_), Some(span)) => Value::Number(span),
            (Expression::String(_) | Expression::StringTemplate(_), Some(span)) => {
                self.template(span.start + 1..span.end - 1)
            }
            (Expression::HeredocTemplate(_), Some(span)) => {
                let written = self.text[span.clone()].trim_end();
                match (written.find('\n'), written.rfind('\n')) {
                    (Some(first), Some(last)) if first < last => {
                        self.template(span.start + first + 1..span.start + last)
                    }
                    _ => Value::Other(Vec::new()),
                }
            }
            (Expression::Array(items), _) => Value::List(self.all(items.iter())),
            (Expression::Object(object), _) => {
                let entries = object.iter().map(|(key, entry)| {
                    let key = match key {
                        // The parser was given another name for a repeated key, so the text is asked.
                        ObjectKey::Ident(name) => name.span().map_or(name.as_str(), |span| {
                            self.text[span.start + self.offset..span.end + self.offset]
                                .trim_matches('"')
                        }),
                        ObjectKey::Expression(name) => name.as_str().unwrap_or_default(),
                    };
                    Entry::attribute(key, self.expression(entry.expr()))
                });
                Value::Object(entries.collect())
            }
            (Expression::Parenthesis(inner), _) => self.expression(inner.inner()),
            (Expression::Variable(name), _) => {
                match self
                    .bindings
                    .iter()
                    .rfind(|(bound, _)| bound == name.as_str())
                {
                    Some((_, value)) => Value::Bound(value.clone()),
                    None => Value::Name(name.as_str().to_owned()),
                }
            }
            (Expression::Traversal(traversal), _) => {
                let accessors = traversal
                    .operators
                    .iter()
                    .map(|operator| self.accessor(operator.value()));
                Value::Access(
                    Box::new(self.expression(&traversal.expr)),
                    accessors.collect(),
                )
            }
            (Expression::FuncCall(call), _) => Value::Call(
                call.name.name.as_str().to_owned(),
                self.all(call.args.iter()),
            ),
            (Expression::Conditional(choice), _) => Value::Choice {
                results: self.all([&choice.true_expr, &choice.false_expr]),
                inputs: self.all([&choice.cond_expr]),
            },
            (Expression::ForExpr(each), _) => self.for_expression(each),
            (Expression::BinaryOp(operation), _) => {
                let operands = self.all([&operation.lhs_expr, &operation.rhs_expr]);
                match operation.operator.value() {
                    BinaryOperator::Eq => Value::Equality(operands),
                    _ => Value::Other(operands),
                }
            }
            (Expression::UnaryOp(operation), _) => Value::Other(self.all([&operation.expr])),
            _ => Value::Other(Vec::new()),
        }
    }

    fn accessor(&self, operator: &TraversalOperator) -> Accessor {
        match operator {
            TraversalOperator::GetAttr(name) => Accessor::Key(name.as_str().to_owned()),
            TraversalOperator::Index(Expression::String(key)) => Accessor::Key(key.value().clone()),
            TraversalOperator::Index(index) => Accessor::Index(self.expression(index)),
            _ => Accessor::Any,
        }
    }

    fn for_expression(&self, each: &ForExpr) -> Value {
        let collection = self.expression(&each.intro.collection_expr);
        let inner = self.with(
            each.intro.value_var.as_str(),
            element_of(collection.clone()),
        );
        let mut inputs = inner.all(
            each.key_expr
                .iter()
                .chain(each.cond.as_ref().map(|test| &test.expr)),
        );
        inputs.push(collection);
        // A computed key matches every key and every position.
        let result = Value::Object(vec![Entry::attribute(
            "",
            inner.expression(&each.value_expr),
        )]);
        Value::Choice {
            results: vec![result],
            inputs,
        }
    }

    /// The parser's positions inside an indented heredoc are those of the text without its
    /// indent, so each interpolation is parsed again where it stands.
    fn template(&self, span: Range<usize>) -> Value {
        let mut holes = Vec::new();
        for hole in interpolations(&self.text[span.clone()]) {
            let hole = span.start + hole.start..span.start + hole.end;
            let code = self.text[hole.start + 2..hole.end - 1].trim_end_matches(['~', ' ']);
            let trimmed = code.trim_start_matches(['~', ' ']);
            let inner = Self {
                offset: hole.start + 2 + code.len() - trimmed.len(),
                ..self.clone()
            };
            let value = match hcl_edit::parser::parse_expr(trimmed) {
                Ok(expression) => inner.expression(&expression),
                Err(_) => Value::Other(Vec::new()),
            };
            holes.push((hole, value));
        }
        if holes.is_empty() {
            Value::Text(span)
        } else {
            Value::Template(span, holes)
        }
    }
}

fn element_of(collection: Value) -> Value {
    Value::Access(Box::new(collection), vec![Accessor::Any])
}
