//! Warns of slips in a JSON Schema, which a validator lets pass.

use serde_json::{Map, Value};

use crate::config::Finding;
use crate::definition::{CaseType, Schema, subschemas_of};
use crate::expr::json::plain;

const KEYWORDS: [&str; 27] = [
    "type",
    "enum",
    "const",
    "default",
    "format",
    "pattern",
    "title",
    "description",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "minItems",
    "maxItems",
    "uniqueItems",
    "minLength",
    "maxLength",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "readOnly",
    "examples",
    "x-titles",
    "x-descriptions",
    "x-labels",
];
/// The keywords that say nothing of a value of another type.
const OF_ONE_TYPE: [(&[&str], &[&str]); 3] = [
    (&["minLength", "maxLength", "pattern"], &["string"]),
    (
        &["minimum", "maximum", "multipleOf"],
        &["integer", "number"],
    ),
    (&["minItems", "maxItems", "items"], &["array"]),
];
const RANGES: [(&str, &str); 3] = [
    ("minimum", "maximum"),
    ("minLength", "maxLength"),
    ("minItems", "maxItems"),
];

pub fn findings(case_type: &CaseType) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (place, schema) in case_type.schemas() {
        for (below, subschema) in subschemas_of(&schema.json) {
            let slips = subschema.as_object().map(slips).unwrap_or_default();
            findings.extend(
                slips
                    .into_iter()
                    .map(|finding| finding.below(place.iter().chain(&below))),
            );
        }
    }
    findings
}

fn slips(keywords: &Map<String, Value>) -> Vec<Finding> {
    let get = |keyword: &str| keywords.get(keyword).unwrap_or(&Value::Null);
    let mut findings = Vec::new();
    for written in keywords
        .keys()
        .filter(|written| !KEYWORDS.contains(&written.as_str()))
    {
        let is_near = |known: &&str| {
            strsim::damerau_levenshtein(
                &written.to_lowercase().replace('_', ""),
                &known.to_lowercase(),
            ) <= known.len() / 8 + 1
        };
        let is_short_for = |known: &&str| {
            ["min", "max"].contains(&written.as_str()) && *known == format!("{written}imum")
        };
        let is_standard =
            ["minProperties", "maxProperties", "writeOnly", "example"].contains(&written.as_str());
        if let Some(meant) = KEYWORDS
            .into_iter()
            .find(|known| !is_standard && (is_near(known) || is_short_for(known)))
        {
            findings.push(
                Finding::new([written], format!("`{written}` means nothing in a schema"))
                    .help(format!("did you mean `{meant}`?")),
            );
        }
    }
    for (names, types) in OF_ONE_TYPE {
        if let Some(declared) = get("type")
            .as_str()
            .filter(|declared| !types.contains(declared))
            && let Some(name) = names.iter().find(|name| keywords.contains_key(**name))
        {
            findings.push(Finding::new(
                [name],
                format!("`{name}` says nothing of the type `{declared}`"),
            ));
        }
    }
    for (least, most) in RANGES {
        if get(least)
            .as_f64()
            .zip(get(most).as_f64())
            .is_some_and(|(least, most)| least > most)
        {
            findings.push(Finding::new(
                [least],
                format!("`{least}` is above `{most}`, so no value fits"),
            ));
        }
    }
    if let Some(fields) = get("properties").as_object().filter(|_| {
        !["allOf", "anyOf", "oneOf", "$ref"]
            .iter()
            .any(|each| keywords.contains_key(*each))
    }) {
        let is_closed = get("additionalProperties") == false;
        for name in get("required")
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
        {
            if is_closed
                || fields
                    .keys()
                    .any(|field| strsim::damerau_levenshtein(field, name) <= 2)
            {
                findings.extend(Finding::unless_known(
                    &["required"],
                    "field here",
                    name,
                    fields.keys().map(String::as_str),
                ));
            }
        }
    }
    let values: Vec<String> = get("enum")
        .as_array()
        .into_iter()
        .flatten()
        .map(plain)
        .collect();
    for value in get("x-labels").as_object().into_iter().flat_map(Map::keys) {
        findings.extend(Finding::unless_known(
            &["x-labels", value],
            "value in `enum`",
            value,
            values.iter().map(String::as_str),
        ));
    }
    // A subschema with a `$ref` cannot be read by itself, and is passed over.
    if let Some(default) = keywords.get("default")
        && let Ok(alone) = Schema::try_from(Value::Object(keywords.clone()))
        && let Some(error) = alone
            .errors(default)
            .first()
            .filter(|error| error.pointer.is_empty())
    {
        findings.push(Finding::new(
            ["default"],
            format!(
                "this default does not fit its own field: it {}",
                error.detail
            ),
        ));
    }
    findings
}
