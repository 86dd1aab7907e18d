//! What `check` knows of a value without having it: its type, as far as a schema or an expression tells.

use std::fmt;
use std::rc::Rc;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::Value;

use super::Schema;
use super::schema_annotations::{Branches, DEFAULT, Position};

/// A schema can contain itself. What lies beyond so many of its places is of any shape.
const MAX_PLACES: usize = 5000;
const MAX_DEPTH: usize = 8;

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Shape {
    #[default]
    Any,
    /// It is also what an empty list holds.
    Null,
    Bool,
    Integer,
    Number,
    Text,
    /// One of these texts, which the author has written out.
    Literal(Vec<String>),
    Choice(Rc<Choices>),
    /// Text that is a date.
    Date,
    /// Text that is a date and a time.
    DateTime,
    Time,
    Duration,
    List(Rc<Shape>),
    Record(Rc<Record>),
}

#[derive(Debug, PartialEq)]
pub struct Choices {
    /// What one of them is called, such as "state".
    pub what: &'static str,
    pub values: Vec<String>,
    /// There can be others, so only a text that is very near to one of these is a slip.
    pub is_open: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Record {
    pub fields: IndexMap<String, Field>,
    /// It has no other fields.
    pub is_closed: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Field {
    pub shape: Shape,
    pub is_optional: bool,
    /// These bound a number, or the size of a text or a list.
    pub least: Option<f64>,
    pub most: Option<f64>,
}

impl Shape {
    pub fn list(item: Self) -> Self {
        Self::List(Rc::new(item))
    }

    /// With just these fields, none of them optional.
    pub fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        let fields = fields.into_iter().map(|(name, shape)| {
            (
                name.to_owned(),
                Field {
                    shape,
                    ..Field::default()
                },
            )
        });
        Self::Record(Rc::new(Record {
            fields: fields.collect(),
            is_closed: true,
        }))
    }

    pub fn choice(what: &'static str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        Self::Choice(Rc::new(Choices {
            what,
            values: values.into_iter().map(|value| value.to_string()).collect(),
            is_open: false,
        }))
    }

    /// That of any value which is like this one.
    pub fn of_value(value: &Value) -> Self {
        match value {
            Value::Null => Self::Any,
            Value::Bool(_) => Self::Bool,
            Value::Number(number) if number.is_f64() => Self::Number,
            Value::Number(_) => Self::Integer,
            Value::String(_) => Self::Text,
            Value::Array(items) => Self::list(
                items
                    .iter()
                    .map(Self::of_value)
                    .reduce(Self::or)
                    .unwrap_or_default(),
            ),
            Value::Object(fields) if fields.is_empty() => Self::Record(Rc::default()),
            Value::Object(fields) => Self::record(
                fields
                    .iter()
                    .map(|(name, field)| (name.as_str(), Self::of_value(field))),
            ),
        }
    }

    pub fn of_schema(schema: &Schema) -> Self {
        let top = |branches| Position::top([&schema.json], branches);
        of_place(&top(Branches::Certain), &top(Branches::All), 0, &mut 0)
    }

    /// That of a value which has either shape.
    pub fn or(self, other: Self) -> Self {
        match (self, other) {
            (one, other) if one == other => one,
            (Self::Null, other) | (other, Self::Null) => other,
            (Self::Literal(one), Self::Literal(other)) => {
                Self::Literal(one.into_iter().chain(other).unique().collect())
            }
            (Self::List(one), Self::List(other)) => {
                Self::list(Self::clone(&one).or(Self::clone(&other)))
            }
            (one, other) if one.is_number() && other.is_number() => Self::Number,
            (one, other) if one.is_text() && other.is_text() => Self::Text,
            _ => Self::Any,
        }
    }

    pub fn is_known(&self) -> bool {
        !matches!(self, Self::Any | Self::Null)
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Integer | Self::Number)
    }

    pub fn is_text(&self) -> bool {
        matches!(
            self,
            Self::Text | Self::Literal(_) | Self::Choice(_) | Self::Date | Self::DateTime
        )
    }

    /// Whether two such values could be equal.
    pub fn is_comparable_with(&self, other: &Self) -> bool {
        !self.is_known()
            || !other.is_known()
            || (self.is_number() && other.is_number())
            || (self.is_text() && other.is_text())
            || std::mem::discriminant(self) == std::mem::discriminant(other)
    }

    pub fn field(&self, name: &str) -> Self {
        match self {
            Self::Record(record) => record
                .fields
                .get(name)
                .map(|field| field.shape.clone())
                .unwrap_or_default(),
            _ => Self::Any,
        }
    }

    /// The declared field at the end of these names.
    pub fn field_at(&self, names: &[String]) -> Option<&Field> {
        let (Self::Record(record), (name, rest)) = (self, names.split_first()?) else {
            return None;
        };
        let field = record.fields.get(name)?;
        if rest.is_empty() {
            Some(field)
        } else {
            field.shape.field_at(rest)
        }
    }

    pub fn item(&self) -> Self {
        match self {
            Self::List(item) => Self::clone(item),
            _ => Self::Any,
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Any => "anything",
            Self::Null => "null",
            Self::Bool => "true or false",
            Self::Integer => "a whole number",
            Self::Number => "a number",
            Self::Text | Self::Literal(_) | Self::Choice(_) => "text",
            Self::Date => "a date's text",
            Self::DateTime => "a time's text",
            Self::Time => "a time",
            Self::Duration => "a duration",
            Self::List(_) => "a list",
            Self::Record(_) => "an object",
        })
    }
}

/// `certain` has the subschemas that always apply, and `all` those that may.
fn of_place(certain: &Position, all: &Position, depth: usize, places: &mut usize) -> Shape {
    *places += 1;
    if depth > MAX_DEPTH || *places > MAX_PLACES {
        return Shape::Any;
    }
    if let Some(values) = certain.keyword("enum").and_then(Value::as_array) {
        let values = values.iter().filter(|value| !value.is_null());
        return match values
            .clone()
            .map(Value::as_str)
            .collect::<Option<Vec<_>>>()
        {
            Some(texts) => Shape::choice("value of this field", texts),
            None => values
                .map(Shape::of_value)
                .reduce(Shape::or)
                .unwrap_or_default(),
        };
    }
    let declared = match certain.keyword("type") {
        Some(Value::Array(types)) => types
            .iter()
            .filter(|name| *name != "null")
            .exactly_one()
            .ok(),
        single => single,
    };
    let has_fields = declared.is_none()
        && certain.keyword("type").is_none()
        && !certain.field_names().is_empty();
    match declared.and_then(Value::as_str) {
        Some("boolean") => Shape::Bool,
        Some("integer") => Shape::Integer,
        Some("number") => Shape::Number,
        Some("string") => match certain.keyword("format").and_then(Value::as_str) {
            Some("date") => Shape::Date,
            Some("date-time") => Shape::DateTime,
            _ => Shape::Text,
        },
        Some("array") if certain.keyword("prefixItems").is_some() => Shape::list(Shape::Any),
        Some("array") => Shape::list(of_place(
            &certain.child("0"),
            &all.child("0"),
            depth + 1,
            places,
        )),
        Some("object") => of_object(certain, all, depth, places),
        _ if has_fields => of_object(certain, all, depth, places),
        _ => Shape::Any,
    }
}

fn of_object(certain: &Position, all: &Position, depth: usize, places: &mut usize) -> Shape {
    // A field that only some branch requires may be read under that branch's own condition.
    let dependent = all
        .subschemas()
        .filter_map(|keywords| keywords["dependentRequired"].as_object())
        .flat_map(|lists| lists.values());
    let required = all
        .subschemas()
        .map(|keywords| &keywords["required"])
        .chain(dependent)
        .filter_map(Value::as_array)
        .flatten()
        .collect_vec();
    let mut fields = IndexMap::new();
    for name in all.field_names() {
        let place = certain.child(name);
        let is_optional =
            !required.iter().any(|each| *each == name) && place.keyword(DEFAULT).is_none();
        let bound = |keywords: [&str; 3]| {
            keywords
                .iter()
                .find_map(|each| place.keyword(each)?.as_f64())
        };
        fields.insert(
            name.to_owned(),
            Field {
                shape: of_place(&place, &all.child(name), depth + 1, places),
                is_optional,
                least: bound(["minimum", "minLength", "minItems"]),
                most: bound(["maximum", "maxLength", "maxItems"]),
            },
        );
    }
    Shape::Record(Rc::new(Record {
        is_closed: !fields.is_empty() && !all.has_more_fields(),
        fields,
    }))
}
