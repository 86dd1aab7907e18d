//! JSON Schemas for a case's data, an action's input and an event's data.

use std::sync::Arc;

use jsonschema::error::ValidationErrorKind as Kind;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::marks::{self, DEFAULT, INTERNAL, Position, READ_ONLY};
use crate::expr::json::pointer;

const MAX_ERRORS: usize = 20;

#[derive(Debug, Clone, PartialEq, Serialize, utoipa::ToSchema)]
pub struct FieldError {
    /// A JSON Pointer into the request's body.
    pub pointer: String,
    pub detail: String,
}

impl FieldError {
    pub fn summary(errors: &[Self]) -> String {
        let line = |error: &Self| format!("{} {}", error.pointer, error.detail).trim().to_owned();
        errors.iter().map(line).collect::<Vec<_>>().join("; ")
    }
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct Schema {
    pub json: Value,
    validator: Option<jsonschema::Validator>,
}

impl TryFrom<Value> for Schema {
    type Error = String;

    fn try_from(json: Value) -> Result<Self, String> {
        // The linear-time engine: callers choose the text that a pattern runs on.
        let options = jsonschema::draft202012::options().with_pattern_options(jsonschema::PatternOptions::regex());
        match options.should_validate_formats(true).should_ignore_unknown_formats(false).build(&json) {
            Ok(validator) => Ok(Self { json, validator: Some(validator) }),
            Err(error) => Err(format!("this is not a valid JSON Schema: at `{}`, {error}", error.instance_path())),
        }
    }
}

impl Schema {
    /// No detail quotes a value, which may be internal.
    pub fn errors(&self, value: &Value) -> Vec<FieldError> {
        let Some(validator) = self.validator.as_ref().filter(|validator| !validator.is_valid(value)) else {
            return Vec::new();
        };
        let field_errors = validator.iter_errors(value).flat_map(|error| {
            let at = error.instance_path().to_string();
            let about = |name: &str, detail: &str| FieldError { pointer: pointer(&at, name), detail: detail.into() };
            match error.kind() {
                Kind::Required { property } => vec![about(property.as_str().unwrap_or_default(), REQUIRED)],
                Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
                    unexpected.iter().take(MAX_ERRORS).map(|name| about(name, "is not a known field")).collect()
                }
                _ => vec![FieldError { detail: error.masked_with("").to_string().trim().into(), pointer: at }],
            }
        });
        field_errors.take(MAX_ERRORS).collect()
    }
}

const REQUIRED: &str = "is required";

/// An action's input: an object, closed to other properties unless it says otherwise.
#[derive(Debug, Deserialize)]
#[serde(try_from = "serde_json::Map<String, Value>")]
pub struct InputSchema(pub Schema);

impl TryFrom<serde_json::Map<String, Value>> for InputSchema {
    type Error = String;

    fn try_from(mut keywords: serde_json::Map<String, Value>) -> Result<Self, String> {
        if !keywords.contains_key("additionalProperties") && !keywords.contains_key("unevaluatedProperties") {
            let is_composed = marks::IN_PLACE.iter().chain(&["$ref"]).any(|keyword| keywords.contains_key(*keyword));
            keywords.insert(
                if is_composed { "unevaluatedProperties" } else { "additionalProperties" }.into(),
                false.into(),
            );
        }
        keywords.entry("type").or_insert("object".into());
        Schema::try_from(Value::Object(keywords)).map(Self)
    }
}

/// The schema of a case's data, with what `default`, `readOnly` and `x-internal` mean to casework.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct DataSchema {
    pub schema: Schema,
    has_defaults: bool,
    has_read_only: bool,
    has_internal: bool,
}

impl Default for DataSchema {
    fn default() -> Self {
        let schema = Schema { json: json!({"type": "object"}), validator: None };
        Self { schema, has_defaults: false, has_read_only: false, has_internal: false }
    }
}

impl TryFrom<Value> for DataSchema {
    type Error = String;

    fn try_from(json: Value) -> Result<Self, String> {
        let schema = Schema::try_from(json)?;
        marks::refuse_unreachable(&schema.json)?;
        let has = |mark| marks::occurs(&schema.json, mark);
        Ok(Self { has_defaults: has(DEFAULT), has_read_only: has(READ_ONLY), has_internal: has(INTERNAL), schema })
    }
}

impl DataSchema {
    fn root(&self) -> Position<'_> {
        Position::root(&self.schema.json)
    }

    pub fn with_defaults(&self, supplied: &Arc<Value>) -> Arc<Value> {
        let mut data = supplied.clone();
        if self.has_defaults {
            self.root().fill_defaults(Arc::make_mut(&mut data));
        }
        data
    }

    /// The `readOnly` fields that a caller has supplied.
    pub fn read_only_errors(&self, supplied: &Value) -> Vec<FieldError> {
        let found =
            if self.has_read_only { self.root().remove_marked(READ_ONLY, &mut supplied.clone()) } else { Vec::new() };
        found
            .into_iter()
            .take(MAX_ERRORS)
            .map(|pointer| FieldError { pointer, detail: "is read-only".into() })
            .collect()
    }

    /// The errors that are a caller's to mend: a required `readOnly` field is for `set` to fill in.
    pub fn callers_errors(&self, data: &Value) -> Vec<FieldError> {
        let mut errors = self.schema.errors(data);
        errors.retain(|error| error.detail != REQUIRED || !self.root().at(&error.pointer).is_marked(READ_ONLY));
        errors
    }

    pub fn is_internal(&self, field: &str) -> bool {
        self.has_internal && self.root().at(&pointer("", field)).is_marked(INTERNAL)
    }

    /// The top-level properties that it declares.
    pub fn fields(&self) -> Vec<&str> {
        self.root()
            .keyword("properties")
            .filter_map(Value::as_object)
            .flat_map(|fields| fields.keys().map(String::as_str))
            .collect()
    }

    /// A keyword of a top-level field, such as its `title`.
    pub fn about(&self, field: &str, keyword: &str) -> Option<&Value> {
        self.root().at(&pointer("", field)).keyword(keyword).next()
    }

    /// Whether the field's `type` is, or includes, one of these.
    pub fn has_type(&self, field: &str, types: &[&str]) -> bool {
        let declared = self
            .about(field, "type")
            .map_or(&[][..], |given| given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice));
        declared.iter().any(|declared| types.iter().any(|wanted| declared == wanted))
    }

    pub fn has_internal(&self) -> bool {
        self.has_internal
    }

    pub fn remove_internal(&self, data: &mut Value) {
        self.root().remove_marked(INTERNAL, data);
    }
}
