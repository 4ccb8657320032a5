//! The positions of names and list items, for callers that edit a file and must keep it valid.

use std::ops::Range;

use hcl_edit::expr::{Expression, ObjectKey};
use hcl_edit::structure::BlockLabel;
use hcl_edit::visit::{self, Visit};
use hcl_edit::{Decorated, Ident, Span};

use super::syntax::parse_native;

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
    if let Ok(body) = parse_native(text) {
        names.visit_body(&body);
    }
    names.0
}

/// The bytes of each item of a list, entry of an object and argument of a function, however deep
/// it lies in a file of the native syntax.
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
            for (key, entry) in value.as_object().into_iter().flatten() {
                if let (Some(key), Some(entry)) = (key.span(), entry.expr().span()) {
                    self.0.push(key.start..entry.end);
                }
            }
            if let Some(call) = value.as_func_call() {
                self.0.extend(call.args.iter().filter_map(Span::span));
            }
            if !value.is_heredoc_template() {
                visit::visit_expr(self, value);
            }
        }
    }
    let mut items = Items(Vec::new());
    if let Ok(body) = parse_native(text) {
        items.visit_body(&body);
    }
    // An item then comes right before those inside it, so the search can drop them as one run.
    items
        .0
        .sort_by_key(|span| (span.start, std::cmp::Reverse(span.end)));
    items.0
}

/// The bytes of each call, conditional, operation and template in a file of the native syntax, each
/// with the bytes of one of its operands. An expression comes before those inside it.
pub fn operands(text: &str) -> Vec<(Range<usize>, Range<usize>)> {
    struct Operands(Vec<(Range<usize>, Range<usize>)>);

    impl Visit for Operands {
        fn visit_expr(&mut self, value: &Expression) {
            let operands = match value {
                Expression::HeredocTemplate(_) => return,
                Expression::FuncCall(call) => call.args.iter().collect(),
                Expression::Conditional(choice) => {
                    vec![&choice.true_expr, &choice.false_expr, &choice.cond_expr]
                }
                Expression::BinaryOp(operation) => vec![&operation.lhs_expr, &operation.rhs_expr],
                Expression::Parenthesis(inner) => vec![inner.inner()],
                Expression::StringTemplate(template) => {
                    let holes = template.iter().filter_map(|part| part.as_interpolation());
                    holes.map(|hole| &hole.expr).collect()
                }
                _ => Vec::new(),
            };
            for operand in operands {
                self.0.extend(value.span().zip(operand.span()));
            }
            visit::visit_expr(self, value);
        }
    }
    let mut operands = Operands(Vec::new());
    if let Ok(body) = parse_native(text) {
        operands.visit_body(&body);
    }
    operands.0
}
