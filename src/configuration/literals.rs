//! What stands inside expressions, for those who must change values and leave the code alone.

use std::ops::Range;

use hcl_edit::expr::{Expression, ObjectKey};
use hcl_edit::structure::BlockLabel;
use hcl_edit::template::Element;
use hcl_edit::visit::{self, Visit};
use hcl_edit::{Decorated, Ident, Span};

use super::syntax::parse_native;
use crate::text::regex;

/// Something that an attribute's value is made from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Literal {
    /// The bytes of a number, or of a string without its quotes.
    Value(Range<usize>),
    /// The name of a variable or a local.
    Reference(String),
    /// The name of a file that is read, without its folder.
    File(String),
}

impl Literal {
    pub fn value(self) -> Option<Range<usize>> {
        if let Self::Value(span) = self {
            Some(span)
        } else {
            None
        }
    }
}

/// What ends up in the value of the attribute or object entry at `span`. Keys, conditions and the
/// arguments of functions that only look something up do not.
pub fn literals(text: &str, span: Range<usize>) -> Vec<Literal> {
    // As an object's entry, it may have a quoted key or a colon.
    const OPENING: &str = "x = {\n";
    let wrapped = format!("{OPENING}{}\n}}\n", &text[span.clone()]);
    let mut found = Vec::new();
    if let Some(body) = parse_native(&wrapped).ok().filter(|body| body.len() == 1) {
        body.attributes()
            .for_each(|attribute| collect(&attribute.value, &wrapped, &mut found));
    }
    for literal in &mut found {
        if let Literal::Value(own) = literal {
            *own = own.start + span.start - OPENING.len()..own.end + span.start - OPENING.len();
        }
    }
    found
}

fn collect(value: &Expression, text: &str, found: &mut Vec<Literal>) {
    let Some(span) = value.span() else { return };
    let written = &text[span.clone()];
    let inner: Vec<&Expression> = match value {
        Expression::String(_) => return found.push(Literal::Value(span.start + 1..span.end - 1)),
        Expression::Number(_) => return found.push(Literal::Value(span)),
        Expression::HeredocTemplate(_) => {
            let lines = written
                .find('\n')
                .zip(written.trim_end().rfind('\n'))
                .filter(|(first, last)| first < last);
            return found
                .extend(lines.map(|(first, last)| {
                    Literal::Value(span.start + first + 1..span.start + last)
                }));
        }
        Expression::Traversal(_) => {
            let name = written
                .strip_prefix("var.")
                .or(written.strip_prefix("local."));
            let name = name.filter(|name| !name.contains(['.', '[']));
            return found.extend(name.map(|name| Literal::Reference(name.to_owned())));
        }
        Expression::StringTemplate(template)
            if template.len() == 1 && template.iter().all(Element::is_interpolation) =>
        {
            template
                .iter()
                .filter_map(Element::as_interpolation)
                .map(|only| &only.expr)
                .collect()
        }
        Expression::StringTemplate(template) => {
            // The words around an interpolation are seldom the secret.
            let own = template
                .iter()
                .filter(|element| element.is_literal())
                .filter_map(Element::span);
            let own = own.filter(|own| {
                own.len() >= 8
                    && text
                        .get(own.clone())
                        .is_some_and(|own| own.contains(char::is_numeric))
            });
            return found.extend(own.map(Literal::Value));
        }
        Expression::Array(items) => items.iter().collect(),
        Expression::Object(object) => object.iter().map(|(_, entry)| entry.expr()).collect(),
        Expression::Parenthesis(inner) => vec![inner.inner()],
        Expression::Conditional(choice) => vec![&choice.true_expr, &choice.false_expr],
        Expression::FuncCall(call) => match call.name.name.as_str() {
            "file" | "filebase64" => {
                let name = regex!(r#"([^/"}]+)"\)*\s*$"#).captures(written);
                return found.extend(name.map(|name| Literal::File(name[1].to_owned())));
            }
            "sensitive" | "nonsensitive" | "base64encode" | "base64decode" | "jsonencode"
            | "yamlencode" | "tostring" | "tomap" | "tolist" | "toset" | "trimspace" | "chomp"
            | "coalesce" | "merge" | "try" | "bcrypt" => call.args.iter().collect(),
            _ => return,
        },
        _ => return,
    };
    inner
        .into_iter()
        .for_each(|value| collect(value, text, found));
}

/// The bytes of every name and label in a file of the native syntax.
pub fn identifiers(text: &str) -> Vec<Range<usize>> {
    struct Names(Vec<Range<usize>>);

    impl Visit for Names {
        fn visit_ident(&mut self, name: &Decorated<Ident>) {
            self.0.extend(name.span());
        }
        fn visit_block_label(&mut self, label: &BlockLabel) {
            self.0.extend(label.span());
        }
        fn visit_object_key(&mut self, key: &ObjectKey) {
            match key {
                ObjectKey::Ident(_) => self.0.extend(key.span()),
                ObjectKey::Expression(_) => visit::visit_object_key(self, key),
            }
        }
        fn visit_expr(&mut self, value: &Expression) {
            match value {
                // The places inside an indented heredoc are those of its text without the indent.
                Expression::HeredocTemplate(_) => {}
                Expression::Variable(_) => self.0.extend(value.span()),
                _ => visit::visit_expr(self, value),
            }
        }
    }
    let mut names = Names(Vec::new());
    parse_native(text)
        .iter()
        .for_each(|body| names.visit_body(body));
    names.0
}

/// The bytes of each item of each list in a file of the native syntax.
pub fn list_items(text: &str) -> Vec<Range<usize>> {
    struct Items(Vec<Range<usize>>);

    impl Visit for Items {
        fn visit_expr(&mut self, value: &Expression) {
            self.0.extend(
                value
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(Span::span),
            );
            if !value.is_heredoc_template() {
                visit::visit_expr(self, value);
            }
        }
    }
    let mut items = Items(Vec::new());
    parse_native(text)
        .iter()
        .for_each(|body| items.visit_body(body));
    items.0
}
