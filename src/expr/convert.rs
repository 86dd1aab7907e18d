//! Converts between JSON and CEL's values. CEL's own conversion would make every JSON integer unsigned.

use std::borrow::Cow;
use std::collections::HashMap;

use cel::common::types::{
    CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelTimestamp,
    CelUInt,
};
use cel::common::value::Val;
use chrono::{DateTime, SecondsFormat, Utc};
use itertools::Itertools;
use serde_json::Value;

use crate::calendar::Calendar;

type FieldOf<'a> = dyn Fn(&str) -> Option<Binding<'a>> + 'a;

/// What a variable holds.
pub enum Binding<'a> {
    Json(Cow<'a, Value>),
    Time(DateTime<Utc>),
    Fields(Vec<(&'a str, Binding<'a>)>),
    /// An object whose fields are worked out only when they are read. It has `names`, and any other that is asked for.
    Lazy {
        names: Vec<&'a str>,
        field: Box<FieldOf<'a>>,
    },
    /// It is no value, but what the functions in `dates` go by.
    Calendar(&'a Calendar),
}

impl<'a> From<&'a Value> for Binding<'a> {
    fn from(value: &'a Value) -> Self {
        Self::Json(Cow::Borrowed(value))
    }
}

impl Binding<'_> {
    pub fn of(value: impl Into<Value>) -> Self {
        Self::Json(Cow::Owned(value.into()))
    }

    /// Converts only the fields that these paths lead into, so that an expression does not pay for
    /// large data that it never reads. An empty path stands for all of it.
    pub(super) fn to_cel(&self, paths: &[&[String]]) -> Box<dyn Val> {
        let wanted = |name: &str| {
            paths
                .iter()
                .any(|path| path.first().is_none_or(|first| first == name))
        };
        match self {
            Self::Json(value) => match value.as_object() {
                Some(fields) => {
                    let fields = fields.iter().filter(|(name, _)| wanted(name));
                    map(fields.map(|(name, field)| (name.as_str(), to_cel(field))))
                }
                None => to_cel(value),
            },
            Self::Calendar(_) => Box::new(CelNull),
            Self::Time(time) => Box::new(CelTimestamp::from(time.fixed_offset())),
            Self::Fields(fields) => {
                let fields = fields.iter().filter(|(name, _)| wanted(name));
                map(fields.map(|(name, field)| (*name, field.to_cel(&[&[]]))))
            }
            Self::Lazy { names, field } => {
                let selected = paths
                    .iter()
                    .filter_map(|path| path.first().map(String::as_str));
                let names = names
                    .iter()
                    .copied()
                    .filter(|name| wanted(name))
                    .chain(selected);
                map(names.unique().filter_map(|name| {
                    Some((name, field(name)?.to_cel(&paths_within(paths, name))))
                }))
            }
        }
    }
}

/// What is left of the paths that lead into this field.
pub(super) fn paths_within<'p>(
    paths: &'p [impl AsRef<[String]>],
    field: &str,
) -> Vec<&'p [String]> {
    let within = paths
        .iter()
        .filter_map(|path| match path.as_ref().split_first() {
            Some((first, rest)) => (first == field).then_some(rest),
            None => Some(&[][..]),
        });
    within.collect()
}

fn map<'a>(fields: impl Iterator<Item = (&'a str, Box<dyn Val>)>) -> Box<dyn Val> {
    let fields = fields.map(|(name, field)| (CelMapKey::from(name.to_owned()), field));
    Box::new(CelMap::from(fields.collect::<HashMap<_, _>>()))
}

fn to_cel(value: &Value) -> Box<dyn Val> {
    match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(flag) => Box::new(CelBool::from(*flag)),
        Value::Number(number) => number_to_cel(number),
        Value::String(text) => Box::new(CelString::from(text.clone())),
        Value::Array(items) => {
            Box::new(CelList::from(items.iter().map(to_cel).collect::<Vec<_>>()))
        }
        Value::Object(fields) => map(fields
            .iter()
            .map(|(name, field)| (name.as_str(), to_cel(field)))),
    }
}

fn number_to_cel(number: &serde_json::Number) -> Box<dyn Val> {
    if let Some(int) = number.as_i64() {
        Box::new(CelInt::from(int))
    } else if let Some(uint) = number.as_u64() {
        Box::new(CelUInt::from(uint))
    } else {
        Box::new(CelDouble::from(number.as_f64().unwrap_or(f64::NAN)))
    }
}

pub(super) fn to_json(value: &cel::Value) -> Result<Value, String> {
    Ok(match value {
        cel::Value::Null => Value::Null,
        cel::Value::Bool(flag) => (*flag).into(),
        cel::Value::Int(int) => (*int).into(),
        cel::Value::UInt(uint) => (*uint).into(),
        cel::Value::Float(float) => serde_json::Number::from_f64(*float)
            .ok_or("the result is not finite")?
            .into(),
        cel::Value::String(text) => text.as_str().into(),
        cel::Value::Timestamp(time) => time
            .to_utc()
            .to_rfc3339_opts(SecondsFormat::AutoSi, true)
            .into(),
        cel::Value::Duration(duration) => format!("{}s", duration.as_seconds_f64()).into(),
        cel::Value::List(items) => items.iter().map(to_json).collect::<Result<_, _>>()?,
        cel::Value::Map(fields) => {
            let fields = fields
                .map
                .iter()
                .map(|(name, field)| Ok((name.to_string(), to_json(field)?)));
            let mut object: serde_json::Map<String, Value> =
                fields.collect::<Result<_, String>>()?;
            // The keys are sorted because `decide` must be deterministic, and a hash map's order is not.
            object.sort_keys();
            object.into()
        }
        cel::Value::Opaque(_) => return Err("the result is optional; end it with orValue()".into()),
        other => {
            return Err(format!(
                "the result is a {}, which JSON cannot hold",
                other.type_of()
            ));
        }
    })
}
