//! Turns values into the text that a person reads. The templates call these.

use chrono::Utc;
use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;

use crate::calendar::Time;
use crate::expr::json::plain;
use crate::view::CaseTypeView;
pub use crate::view::{in_words, sentence};

/// The API gives a thing's name as its title if the author gave none. Such a name is put into words.
pub fn title(title: &str, name: &str) -> String {
    if title == name {
        in_words(name)
    } else {
        title.into()
    }
}

/// The title that a JSON Schema gives to a field.
pub fn schema_title(schema: &Value, name: &str) -> String {
    title(schema["title"].as_str().unwrap_or(name), name)
}

pub fn type_title(case_type: &CaseTypeView) -> String {
    title(case_type.title, case_type.name)
}

pub fn field_title(case_type: &CaseTypeView, name: &str) -> String {
    schema_title(&case_type.data["properties"][name], name)
}

pub fn state_title(case_type: &CaseTypeView, name: &str) -> String {
    title(
        case_type.states.get(name).map_or(name, |state| state.title),
        name,
    )
}

pub fn action_title(case_type: &CaseTypeView, name: &str) -> String {
    title(
        case_type
            .actions
            .get(name)
            .map_or(name, |action| action.title),
        name,
    )
}

pub fn task_title(case_type: &CaseTypeView, name: &str) -> String {
    title(
        case_type.tasks.get(name).map_or(name, |task| task.title),
        name,
    )
}

pub fn document_title(case_type: &CaseTypeView, name: &str) -> String {
    title(
        case_type
            .documents
            .get(name)
            .map_or(name, |kind| kind.title),
        name,
    )
}

/// A status, or another of the API's enums, as the API spells it.
pub fn name(variant: &impl Serialize) -> String {
    value(&serde_json::to_value(variant).unwrap_or_default())
}

/// Case data, or other JSON of no fixed shape. Null is shown as nothing.
pub fn value(json: &Value) -> String {
    match json {
        Value::Null => String::new(),
        Value::Bool(true) => "Yes".into(),
        Value::Bool(false) => "No".into(),
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        Value::Array(items) => {
            let separator = if items.iter().any(Value::is_object) {
                "\n"
            } else {
                ", "
            };
            items.iter().map(value).join(separator)
        }
        Value::Object(fields) => fields
            .iter()
            .map(|(name, field)| format!("{}: {}", in_words(name), value(field)))
            .join("; "),
    }
}

/// One value of an `enum`, by its `x-labels`, or else in words.
pub fn choice(chosen: &Value, labels: &Value) -> String {
    match chosen {
        _ if let Some(label) = labels[plain(chosen)].as_str() => label.into(),
        Value::String(name) if *name == name.to_lowercase() => in_words(name),
        _ => value(chosen),
    }
}

/// The value of one of a case's own fields.
pub fn field_value(case_type: &CaseTypeView, name: &str, json: &Value) -> String {
    let schema = &case_type.data["properties"][name];
    if schema["enum"].is_array() {
        choice(json, &schema["x-labels"])
    } else {
        value(json)
    }
}

/// Someone's name, or their id if no name is known.
pub fn person<'a>(id: &'a str, name: &'a Option<String>) -> &'a str {
    name.as_deref().unwrap_or(id)
}

/// In UTC, until the page's script has made it local.
pub fn time(time: &Time) -> String {
    format!("{} UTC", time.format("%Y-%m-%d %H:%M"))
}

/// How long ago that was, in its largest whole unit.
pub fn age(time: &Time) -> String {
    let age = Utc::now() - *time;
    for (count, unit) in [
        (age.num_days(), "d"),
        (age.num_hours(), "h"),
        (age.num_minutes(), "min"),
    ] {
        if count > 0 {
            return format!("{count} {unit}");
        }
    }
    format!("{} s", age.num_seconds().max(0))
}

pub fn is_past(time: &Time) -> bool {
    *time < Utc::now()
}
