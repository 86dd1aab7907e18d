//! The sections `settings` and `tenants`: what an installation, or one of its tenants, has otherwise than the case types say.

use indexmap::IndexMap;
use jiff::civil::Date;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::calendar::Calendar;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct TenantSettings {
    pub settings: IndexMap<String, Override>,
    /// Each takes the place of the installation's calendar of that name.
    pub calendars: IndexMap<String, Calendar>,
}

/// A value, or `{from: DATE, value: VALUE}`, or a list of those.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(with = "Value")]
pub struct Override(Vec<DatedValue>);

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct DatedValue {
    from: Option<Date>,
    value: Value,
}

impl TryFrom<Value> for Override {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        let items = written
            .as_array()
            .cloned()
            .unwrap_or_else(|| vec![written.clone()]);
        // A table of fees can have a column `from` of its own, but that holds numbers.
        let is_dated = |item: &Value| item["from"].is_string() && item.get("value").is_some();
        if !items.iter().any(is_dated) {
            return Ok(Self(vec![DatedValue {
                from: None,
                value: written,
            }]));
        }
        let mut values: Vec<DatedValue> = serde_json::from_value(items.into())
            .map_err(|_| "write each dated value as `{from: 2027-07-01, value: ...}`")?;
        values.sort_by_key(|each| each.from);
        if values.windows(2).any(|pair| pair[0].from == pair[1].from) {
            return Err("two values have the same `from`".into());
        }
        Ok(Self(values))
    }
}

impl Override {
    /// Nothing before its first date.
    pub fn on(&self, date: Date) -> Option<&Value> {
        let begun = self
            .0
            .iter()
            .rfind(|each| each.from.is_none_or(|from| from <= date));
        begun.map(|each| &each.value)
    }

    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.0.iter().map(|each| &each.value)
    }
}
