//! Makes a form's fields from a JSON Schema, and turns what was typed into them into JSON.

use itertools::Itertools;
use jsonptr::{Pointer, PointerBuf};
use serde_json::{Value, json};

use crate::console::display;
use crate::expr::json::parse;

/// A schema may contain itself. What lies deeper than this, or beyond so many fields, is typed as JSON.
const MAX_DEPTH: usize = 3;
const MAX_FIELDS: usize = 500;
const LONGEST_ON_ONE_LINE: u64 = 255;

pub struct Field {
    /// Its place in the input. That is also its name in the form, and in the API's errors.
    pub pointer: PointerBuf,
    pub label: String,
    pub hint: String,
    pub is_required: bool,
    pub control: Control,
    pub typed: String,
    pub error: Option<String>,
}

pub enum Control {
    /// One line of text, with the `type` of its `<input>`.
    Line(&'static str),
    Paragraphs,
    /// A list of texts, one on each line.
    Lines,
    Json,
    /// Each value as JSON, with its label.
    Choice(Vec<(String, String)>),
}

/// The fields that a caller can supply. One with a default is filled with what `current` has there, or else with that.
pub fn fields_of(schema: &Value, current: &Value) -> Vec<Field> {
    let mut fields = Vec::new();
    collect(
        schema,
        &with_reference_resolved(schema, schema),
        None,
        &mut fields,
    );
    for field in fields.iter_mut().filter(|field| !field.typed.is_empty()) {
        if let Some(value) = current.pointer(field.pointer.as_str()) {
            field.typed = field.control.text_of(value);
        }
    }
    fields
}

/// Adds a field for each property of `object`. A nested object gives a field for each of its own.
fn collect(root: &Value, object: &Value, parent: Option<&Field>, fields: &mut Vec<Field>) {
    let required = object["required"].as_array();
    for (name, written) in object["properties"].as_object().into_iter().flatten() {
        let schema = with_reference_resolved(root, written);
        if schema["readOnly"] == true {
            continue;
        }
        let mut field = Field::new(name, &schema);
        field.is_required = required.is_some_and(|required| required.contains(&json!(name)));
        if let Some(parent) = parent {
            field.pointer = parent.pointer.concat(&field.pointer);
            field.label = format!("{}: {}", parent.label, field.label);
            field.is_required &= parent.is_required;
            if !parent.is_required {
                // Otherwise an object that the user has left out would be sent half filled.
                field.typed.clear();
            }
        }
        let has_properties = schema["properties"]
            .as_object()
            .is_some_and(|all| !all.is_empty());
        if has_properties && field.pointer.count() < MAX_DEPTH && fields.len() < MAX_FIELDS {
            collect(root, &schema, Some(&field), fields);
        } else {
            fields.push(field);
        }
    }
}

/// The schema that a local `$ref` points at, overlaid with the keywords beside the `$ref`.
fn with_reference_resolved(root: &Value, written: &Value) -> Value {
    let target = written["$ref"]
        .as_str()
        .and_then(|target| target.strip_prefix('#'));
    let mut schema = target
        .and_then(|pointer| root.pointer(pointer))
        .cloned()
        .unwrap_or_default();
    json_patch::merge(&mut schema, written);
    schema
}

impl Control {
    fn of(schema: &Value) -> Self {
        if let Some(values) = schema["enum"].as_array() {
            return Self::choice(values, &schema["x-labels"]);
        }
        match main_type(schema) {
            Some("boolean") => Self::choice(&[true.into(), false.into()], &Value::Null),
            Some("integer" | "number") => Self::Line("number"),
            Some("string") => match schema["format"].as_str() {
                Some("date") => Self::Line("date"),
                Some("email") => Self::Line("email"),
                _ if schema["maxLength"].as_u64() > Some(LONGEST_ON_ONE_LINE) => Self::Paragraphs,
                _ => Self::Line("text"),
            },
            Some("array") if schema["items"]["type"] == "string" => Self::Lines,
            _ => Self::Json,
        }
    }

    fn choice(values: &[Value], labels: &Value) -> Self {
        Self::Choice(
            values
                .iter()
                .map(|value| (value.to_string(), display::choice(value, labels)))
                .collect(),
        )
    }

    fn hint(&self, schema: &Value) -> &'static str {
        match self {
            Self::Lines => "One on each line.",
            Self::Json => "As JSON.",
            _ if schema["format"] == "date-time" => "As 2027-03-01T09:30:00+01:00.",
            _ => "",
        }
    }

    /// What a user would type into this control to give that value.
    fn text_of(&self, value: &Value) -> String {
        match self {
            Self::Json | Self::Choice(_) => value.to_string(),
            Self::Lines if let Value::Array(items) = value => {
                items.iter().map(display::value).join("\n")
            }
            _ => display::value(value),
        }
    }
}

/// A schema's `type`. Of a list of types, it is the first that is not `null`.
fn main_type(schema: &Value) -> Option<&str> {
    match &schema["type"] {
        Value::Array(types) => types
            .iter()
            .filter_map(Value::as_str)
            .find(|name| *name != "null"),
        single => single.as_str(),
    }
}

impl Field {
    fn new(name: &str, schema: &Value) -> Self {
        let control = Control::of(schema);
        let hint = format!(
            "{} {}",
            display::value(&schema["description"]),
            control.hint(schema)
        );
        Self {
            pointer: PointerBuf::from_tokens([name]),
            label: display::schema_title(schema, name),
            hint: hint.trim().into(),
            is_required: false,
            typed: schema
                .get("default")
                .map(|default| control.text_of(default))
                .unwrap_or_default(),
            control,
            error: None,
        }
    }

    /// Whether the pointer is to this field, or to something inside it.
    pub fn holds(&self, pointer: &str) -> bool {
        Pointer::parse(pointer).is_ok_and(|pointer| pointer.starts_with(&self.pointer))
    }

    /// What cannot be parsed stays text, so that the schema refuses it in its own words.
    fn value(&self) -> Option<Value> {
        let typed = self.typed.trim().replace("\r\n", "\n");
        if typed.is_empty() {
            return None;
        }
        Some(match self.control {
            Control::Line("number") | Control::Json | Control::Choice(_) => {
                parse(typed.as_bytes()).unwrap_or(typed.into())
            }
            Control::Lines => typed
                .lines()
                .map(str::trim)
                .filter(|line| !line.is_empty())
                .collect(),
            Control::Line(_) | Control::Paragraphs => typed.into(),
        })
    }
}

/// The input that the fields stand for. An empty field is left out.
pub fn input_of(fields: &[Field]) -> Value {
    let mut input = json!({});
    for field in fields {
        let Some(value) = field.value() else { continue };
        // Each step is taken as a name, because the library would make a list for a field called `0`.
        let mut place = &mut input;
        for name in field.pointer.tokens() {
            place = &mut place[name.decoded().as_ref()];
        }
        *place = value;
    }
    input
}
