//! Compares a value with the field that it is written into.

use serde_json::Value;

use super::inference::Inference;
use crate::config::Finding;
use crate::definition::{Field, Schema, Shape};
use crate::expr::json::pointer_to;

pub fn misfit_of_literal(schema: &Schema, field: &[String], literal: &Value) -> Option<Finding> {
    // Null takes the field out, which only a required one minds.
    let (holder, value) = match field.split_last() {
        Some((_, parents)) if literal.is_null() => (parents, serde_json::json!({})),
        _ => (field, literal.clone()),
    };
    let data = holder
        .iter()
        .rfold(value, |inner, name| serde_json::json!({name: inner}));
    let error = schema
        .errors(&data)
        .into_iter()
        .find(|error| error.is_within(&pointer_to(field)))?;
    Some(Finding::here(format!(
        "this cannot fit its field: it {}",
        error.detail
    )))
}

pub fn check_fits(inference: &mut Inference, value: &Shape, target: &Shape) {
    match (value, target) {
        (Shape::Literal(texts), Shape::Choice(choices)) => inference.check_among(texts, choices),
        (Shape::Choice(given), Shape::Choice(choices)) => {
            inference.check_among(&given.values, choices)
        }
        (Shape::List(value), Shape::List(target)) => check_fits(inference, value, target),
        (Shape::Record(value), Shape::Record(target)) => {
            for (name, field) in &value.fields {
                if let Some(target) = target.fields.get(name) {
                    let mut of_field = Inference::default();
                    check_range(&mut of_field, field, target);
                    check_fits(&mut of_field, &field.shape, &target.shape);
                    for mut finding in of_field.findings {
                        finding.message = format!("for `{name}`, {}", finding.message);
                        inference.findings.push(finding);
                    }
                }
            }
        }
        (Shape::Number, Shape::Integer) => {
            inference.findings.push(
                Finding::here("this can have a fraction, and its field takes a whole number")
                    .help("put it in `round()`"),
            );
        }
        (Shape::Time | Shape::DateTime, Shape::Date) => {
            inference.findings.push(
                Finding::here("this gives a time, and its field takes a date")
                    .help("put it in `dateOf()`"),
            );
        }
        // In the data, these are text.
        (Shape::Time, Shape::Text | Shape::DateTime) | (Shape::Duration, Shape::Text) => {}
        _ if value.is_comparable_with(target)
            && (value, target) != (&Shape::Date, &Shape::DateTime) => {}
        _ => inference.note(format!("this gives {value}, and its field takes {target}")),
    }
}

/// A bound that only one of the two states says nothing of what the author meant.
pub fn check_range(inference: &mut Inference, value: &Field, target: &Field) {
    if let Some((allowed, most)) = value.most.zip(target.most)
        && allowed > most
    {
        inference.note(format!(
            "this allows up to {allowed}, and its field only {most}"
        ));
    }
    if let Some((allowed, least)) = value.least.zip(target.least)
        && allowed < least
    {
        inference.note(format!(
            "this allows as little as {allowed}, and its field only {least}"
        ));
    }
}
