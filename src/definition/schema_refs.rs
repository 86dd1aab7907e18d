//! Follows and rewrites the `$ref`s within one JSON Schema.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};
use url::Url;

use crate::expr::json::pointer;

/// Keywords whose values are data, in which a key such as `$id` means nothing.
pub const DATA_KEYWORDS: [&str; 4] = ["default", "const", "enum", "examples"];
/// Keywords whose own keys are the author's names, with a subschema under each.
const NAMING_KEYWORDS: [&str; 6] = [
    "properties",
    "patternProperties",
    "dependentSchemas",
    "dependencies",
    "$defs",
    "definitions",
];
/// Relative `$id`s need something to be relative to. Nothing is ever fetched from it.
const BASE: &str = "casework:///schema";

/// The subschema that this one's `$ref` points at.
pub fn referenced<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    let fragment = schema["$ref"].as_str()?.strip_prefix('#')?;
    root.pointer(&percent_decode_str(fragment).decode_utf8_lossy())
}

/// Every object in a value, at any depth, the value itself included.
pub fn objects_in(value: &Value) -> Vec<&Value> {
    match value {
        Value::Object(fields) => fields
            .values()
            .flat_map(objects_in)
            .chain([value])
            .collect(),
        Value::Array(items) => items.iter().flat_map(objects_in).collect(),
        _ => Vec::new(),
    }
}

/// A copy in which every object is changed, outermost first.
pub fn rewritten(schema: &Value, change: &dyn Fn(&mut Map<String, Value>)) -> Value {
    match schema {
        Value::Object(keywords) => {
            let mut keywords = keywords.clone();
            change(&mut keywords);
            keywords
                .into_iter()
                .map(|(key, nested)| (key, rewritten(&nested, change)))
                .collect()
        }
        Value::Array(items) => items.iter().map(|item| rewritten(item, change)).collect(),
        other => other.clone(),
    }
}

/// Within a subschema that has its own `$id`, `#` means that subschema and not the root. This
/// rewrites every `$ref` to start from the root, so that no other code has to know.
pub fn resolve_against_root(mut root: Value) -> Value {
    let Ok(base) = Url::parse(BASE) else {
        return root;
    };
    let mut subschemas = Vec::new();
    list_subschemas(&root, String::new(), &base, &mut subschemas);
    // The first subschema under each URL is the one whose `$id` that is.
    let mut resources: HashMap<&Url, &str> = HashMap::new();
    for (place, url) in &subschemas {
        resources.entry(url).or_insert(place);
    }
    for (place, url) in &subschemas {
        let Some(Value::Object(keywords)) = root.pointer_mut(place) else {
            continue;
        };
        if !place.is_empty() {
            keywords.shift_remove("$id");
        }
        if let Some(Value::String(target)) = keywords.get_mut("$ref") {
            let (address, fragment) = target.split_once('#').unwrap_or((target, ""));
            let is_pointer = fragment.is_empty() || fragment.starts_with('/');
            let resource = if address.is_empty() {
                Some(url.clone())
            } else {
                url.join(address).ok()
            };
            if is_pointer
                && let Some(start) = resource.and_then(|resource| resources.get(&resource))
            {
                *target = format!("#{}{fragment}", start.replace('%', "%25"));
            }
        }
    }
    root
}

/// Each subschema, outermost first, with the keys that lead to it.
pub fn subschemas_of(root: &Value) -> Vec<(Vec<String>, &Value)> {
    let mut places = Vec::new();
    if let Ok(base) = Url::parse(BASE) {
        list_subschemas(root, String::new(), &base, &mut places);
    }
    let with_keys = |(place, _): &(String, Url)| {
        let keys = jsonptr::Pointer::parse(place)
            .ok()?
            .tokens()
            .map(|token| token.decoded().into_owned());
        Some((keys.collect(), root.pointer(place)?))
    };
    places.iter().filter_map(with_keys).collect()
}

/// Lists the JSON Pointer of each subschema, outermost first, with the URL that its `$ref` is relative to.
fn list_subschemas(schema: &Value, place: String, base: &Url, found: &mut Vec<(String, Url)>) {
    if let Some(list) = schema.as_array() {
        for (index, item) in list.iter().enumerate() {
            list_subschemas(item, format!("{place}/{index}"), base, found);
        }
    }
    let Some(keywords) = schema.as_object() else {
        return;
    };
    let own_url = schema["$id"]
        .as_str()
        .and_then(|id| base.join(id.trim_end_matches('#')).ok());
    let base = own_url.as_ref().unwrap_or(base);
    found.push((place.clone(), base.clone()));
    for (keyword, nested) in keywords {
        let place = pointer(&place, keyword);
        if NAMING_KEYWORDS.contains(&keyword.as_str()) {
            for (name, named) in nested.as_object().into_iter().flatten() {
                list_subschemas(named, pointer(&place, name), base, found);
            }
        } else if !DATA_KEYWORDS.contains(&keyword.as_str())
            && !keyword.starts_with("x-")
            && keyword != "dependentRequired"
        {
            list_subschemas(nested, place, base, found);
        }
    }
}

/// Takes out the entries of `$defs` that no `$ref` leads to.
pub fn drop_unused_definitions(root: &mut Value) {
    loop {
        let references = objects_in(root)
            .into_iter()
            .filter_map(|part| part["$ref"].as_str());
        let targets: Vec<String> = references
            .map(|target| format!("{}/", percent_decode_str(target).decode_utf8_lossy()))
            .collect();
        let before = root.clone();
        keep_used_definitions(root, "#", &targets);
        // A definition that was dropped may have held the last `$ref` to another.
        if *root == before {
            return;
        }
    }
}

fn keep_used_definitions(schema: &mut Value, place: &str, targets: &[String]) {
    match schema {
        Value::Object(keywords) => {
            for (keyword, nested) in keywords {
                let below = pointer(place, keyword);
                let is_field = place.ends_with("/properties");
                if let ("$defs" | "definitions", false) = (keyword.as_str(), is_field)
                    && let Some(definitions) = nested.as_object_mut()
                {
                    definitions.retain(|name, _| {
                        let start = pointer(&below, name) + "/";
                        targets.iter().any(|target| target.starts_with(&start))
                    });
                }
                keep_used_definitions(nested, &below, targets);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                keep_used_definitions(item, &format!("{place}/{index}"), targets);
            }
        }
        _ => {}
    }
}
