//! Makes up values. Each comes in two forms, so that a run can show that the choice does not matter.

use hcl_edit::expr::Expression;
use itertools::Itertools;
use serde_json::{Value as Type, json};

use crate::text::regex;

/// How deep a type is inferred from its uses.
const MAX_DEPTH: usize = 5;

/// One of the two forms of every made-up value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    First,
    Second,
}

/// Both forms of a value for something called `name`, as HCL on one line. `kind` is a type in the
/// core's JSON form, such as `["list", "string"]`.
pub fn made_up(name: &str, kind: &Type) -> [String; 2] {
    [Form::First, Form::Second].map(|form| value(name, kind, form))
}

fn value(name: &str, kind: &Type, form: Form) -> String {
    let number = if form == Form::First { 1 } else { 2 };
    match kind.as_str().or(kind[0].as_str()) {
        Some("number") => number.to_string(),
        // Terraform's own idiom is a flag that turns a resource on, so both forms keep it on.
        Some("bool") => "true".to_owned(),
        Some("list" | "set") => format!("[{}]", value(name.trim_end_matches('s'), &kind[1], form)),
        Some("map") => format!("{{ key{number} = {} }}", value("value", &kind[1], form)),
        Some("object") => {
            let fields = kind[1].as_object().into_iter().flatten();
            let fields =
                fields.map(|(field, kind)| format!("{field} = {}", value(field, kind, form)));
            format!("{{ {} }}", fields.format(", "))
        }
        _ => json!(text(name, number)).to_string(),
    }
}

/// A string that a provider is likely to accept for an argument called `name`.
fn text(name: &str, number: u8) -> String {
    let has = |word: &str| name.split(['_', '-']).any(|part| part == word);
    if has("arn") || has("role") {
        format!("arn:aws:iam::123456789012:role/example{number}")
    } else if has("cidr") {
        format!("10.{number}.0.0/16")
    } else if has("account") {
        "123456789012".to_owned()
    } else if has("region") {
        format!("us-east-{number}")
    } else if has("zone") {
        format!("us-east-{number}a")
    } else if has("email") {
        format!("user{number}@example.com")
    } else if has("url") || has("endpoint") {
        format!("https://example.com/{number}")
    } else if has("domain") {
        format!("host{number}.example.com")
    } else if has("algorithm") {
        "RSA".to_owned()
    } else if name.ends_with("policy") {
        let statement = json!({
            "Sid": format!("S{number}"),
            "Effect": "Allow",
            "Action": "sts:AssumeRole",
            "Principal": { "Service": "ec2.amazonaws.com" },
        });
        json!({ "Version": "2012-10-17", "Statement": [statement] }).to_string()
    } else {
        format!("example{number}")
    }
}

/// The type that a variable's `type` argument names.
pub fn declared_type(expression: &Expression) -> Type {
    match expression {
        Expression::Variable(name) if matches!(name.as_str(), "list" | "map") => {
            json!([name.as_str(), "string"])
        }
        Expression::Variable(name) => json!(name.as_str()),
        Expression::FuncCall(call) => match (call.name.name.as_str(), call.args.iter().next()) {
            ("object", Some(Expression::Object(fields))) => {
                let is_optional = |kind: &Expression| {
                    kind.as_func_call()
                        .is_some_and(|call| call.name.name.as_str() == "optional")
                };
                let required = fields.iter().filter(|(_, kind)| !is_optional(kind.expr()));
                let fields = required.filter_map(|(name, kind)| {
                    Some((
                        name.as_ident()?.as_str().to_owned(),
                        declared_type(kind.expr()),
                    ))
                });
                json!(["object", fields.collect::<serde_json::Map<_, _>>()])
            }
            (collection, Some(element)) => json!([collection, declared_type(element)]),
            _ => Type::Null,
        },
        _ => Type::Null,
    }
}

/// The type that `reference`, such as `var.zones`, seems to have from its name and its uses in `code`.
pub fn used_type(reference: &str, code: &str) -> Type {
    if reference.matches(['.', '[']).count() > MAX_DEPTH {
        return json!("string");
    }
    let uses = code.match_indices(reference).take(100).map(|(at, _)| {
        let before = code[..at].rsplit('\n').next().unwrap_or_default();
        (before, &code[at + reference.len()..])
    });
    let uses = uses
        .filter(|(_, after)| !after.starts_with(|next: char| next.is_alphanumeric() || next == '_'))
        .collect_vec();
    let fields: serde_json::Map<_, _> = uses
        .iter()
        .filter_map(|(_, after)| {
            Some(regex!(r"^\.([A-Za-z_][\w-]*)").captures(after)?[1].to_owned())
        })
        .unique()
        .map(|field| {
            (
                field.clone(),
                used_type(&format!("{reference}.{field}"), code),
            )
        })
        .collect();
    let follows = |pattern: &regex::Regex| uses.iter().any(|(before, _)| pattern.is_match(before));
    let index = uses
        .iter()
        .find_map(|(_, after)| regex!(r"^\[[^\]\n]*\]").find(after));
    if let Some(index) = index {
        let element = used_type(&format!("{reference}{}", index.as_str()), code);
        with_used_keys(json!(["list", element]), reference, code)
    } else if !fields.is_empty() {
        json!(["object", fields])
    } else if uses
        .iter()
        .any(|(_, after)| regex!(r#"^ *[!=]= *""#).is_match(after))
    {
        json!("string")
    } else if follows(regex!(r"(?:for_each *= *|(?:merge|lookup|keys|values)\()$"))
        || regex!(r"(?:tags|labels)$").is_match(reference)
    {
        json!(["map", "string"])
    } else if follows(regex!(
        r"(?:(?:toset|concat|element|length|contains)\(| in )$"
    )) || regex!(r"(?:ids|arns|zones|names|list|subnets)$").is_match(reference)
    {
        json!(["list", "string"])
    } else if uses
        .iter()
        .any(|(before, after)| after.starts_with(" ?") && !before.ends_with("== "))
        || regex!(r"[._](?:enabled?|create)(?:_|$)").is_match(reference)
    {
        json!("bool")
    } else if follows(regex!(r"(?:count|length) *= *$"))
        || regex!(r"(?:count|size|port|length|days)$").is_match(reference)
    {
        json!("number")
    } else {
        json!("string")
    }
}

/// `collection` as an object with the keys by which `code` indexes `reference`, if there are any.
pub fn with_used_keys(collection: Type, reference: &str, code: &str) -> Type {
    let keys = code.split(reference).skip(1).filter_map(|after| {
        let key = regex!(r#"^\["([A-Za-z_][\w-]*)"\]"#).captures(after)?;
        Some((key[1].to_owned(), collection[1].clone()))
    });
    let fields: serde_json::Map<_, _> = keys.take(100).collect();
    if fields.is_empty() || collection[0] == "object" {
        return collection;
    }
    json!(["object", fields])
}

/// The type that a diagnostic asks for, as in "list of string required".
pub fn required_type(detail: &str) -> Option<Type> {
    let found =
        regex!(r"(?:(list|set|map) of )?(string|number|bool) (?:is )?required").captures(detail)?;
    Some(match found.get(1) {
        Some(collection) => json!([collection.as_str(), &found[2]]),
        None => json!(&found[2]),
    })
}

/// The first two of the values that a diagnostic lists as allowed.
pub fn allowed_values(message: &str) -> Option<[String; 2]> {
    let listed = regex!(r"one of:? \[([^\]]+)\]").captures(message)?;
    let mut values = regex!(r"[\w./:-]+")
        .find_iter(&listed[1])
        .map(|value| json!(value.as_str()).to_string());
    let first = values.next()?;
    Some([first.clone(), values.next().unwrap_or(first)])
}

/// The HCL for a value that a diagnostic describes in full, as in `var.size is 3`.
pub fn reported_value(description: &str) -> Option<String> {
    match description.split(' ').collect_vec()[..] {
        ["empty", "list" | "tuple" | "set", ..] => Some("[]".to_owned()),
        ["empty", "map" | "object", ..] => Some("{}".to_owned()),
        _ => serde_json::from_str::<Type>(description)
            .is_ok()
            .then(|| description.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("for_each = var.a", r#"{ key1 = "example1" }"#)]
    #[case("count = var.a ? 1 : 0", "true")]
    #[case("count = var.a", "1")]
    #[case(r#"count = var.a != "" ? 1 : 0"#, r#""example1""#)]
    #[case(r#"x = var.a["blue"]"#, r#"{ blue = "example1" }"#)]
    #[case("x = var.a[0].port", "[{ port = 1 }]")]
    #[case("x = toset(var.a)\ny = var.ab.c", r#"["example1"]"#)]
    #[case(
        "x = var.a.port\ny = var.a.cidr",
        r#"{ port = 1, cidr = "10.1.0.0/16" }"#
    )]
    fn a_value_fits_its_uses(#[case] code: &str, #[case] want: &str) {
        assert_eq!(made_up("a", &used_type("var.a", code))[0], want);
    }

    #[test]
    fn a_value_fits_its_declared_type() {
        let kind = declared_type(
            &"list(object({ a = number, b = optional(string) }))"
                .parse()
                .unwrap(),
        );
        assert_eq!(made_up("x", &kind), ["[{ a = 1 }]", "[{ a = 2 }]"]);
    }
}
