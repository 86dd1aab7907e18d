//! Works out the shape of a template's value.

use itertools::Itertools;
use serde_json::Value;

use super::inference::{Inference, Scope};
use crate::config::Finding;
use crate::definition::Shape;
use crate::expr::{Part, Template};

const VARIABLES: [&str; 11] = [
    "input",
    "data",
    "event",
    "steps",
    "case",
    "actor",
    "item",
    "with",
    "settings",
    "gates",
    "deadlines",
];

pub fn shape_of(inference: &mut Inference, template: &Template, scope: &Scope) -> Shape {
    match template {
        Template::Literal(Value::String(text)) => {
            inference.findings.extend(forgotten_braces(text));
            Shape::Literal(vec![text.clone()])
        }
        Template::Literal(other) => Shape::of_value(other),
        Template::Text(parts) => {
            let shapes = parts.iter().map(|part| match part {
                Part::Expression(expression) => inference.shape_of(expression.tree(), scope),
                Part::Literal(_) => Shape::Text,
            });
            shapes
                .collect_vec()
                .into_iter()
                .exactly_one()
                .unwrap_or(Shape::Text)
        }
        Template::List(items) => Shape::list(
            items
                .iter()
                .map(|item| shape_of(inference, item, scope))
                .fold(Shape::Null, Shape::or),
        ),
        Template::Object(fields) => Shape::record(
            fields
                .iter()
                .map(|(name, field)| (name.as_str(), shape_of(inference, field, scope))),
        ),
    }
}

/// Text such as `input.cents`, `$input.cents` or `Dear {data.name}` is hardly meant as it stands.
fn forgotten_braces(text: &str) -> Option<Finding> {
    let starts_with_field = |rest: &str| {
        let field = rest
            .trim_start_matches([' ', '('])
            .split_once('.')
            .filter(|(variable, _)| VARIABLES.contains(variable));
        field.is_some_and(|(_, name)| name.starts_with(char::is_alphabetic))
    };
    // The types of casework's own facts begin with `case.` too.
    let is_fact = text.starts_with("case.") && text.split('.').count() > 2;
    (!is_fact && text.split(['{', '$']).any(starts_with_field)).then(|| {
        Finding::here(format!("`{text}` is plain text here")).help("put an expression in `${...}`")
    })
}
