//! An outcome is what a case does when something moves it: set data, send things, enter a state.

use std::fmt;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserialize, Deserializer};

use super::starts::Starts;
use crate::expr::{Expression, Template};

/// As a target: the state before the current one.
pub const PREVIOUS: &str = "previous";
/// As the `to` of an `assign`: the member of its team who has the fewest open cases.
pub const LEAST_BUSY: &str = "least_busy";
/// Why `least_busy` is refused for some teams.
pub const LIMITED_TEAM: &str =
    "this team's grant has `where` or `when`, so its least busy member might not see the case";

#[derive(Debug, Default, serde::Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Outcome {
    #[serde(rename = "if")]
    pub condition: Option<Expression>,
    pub set: Option<Template>,
    /// Someone's id, null for no one, or `{team, to}`.
    #[serde(deserialize_with = "even_if_null")]
    pub assign: Option<Template>,
    /// By deadline.
    pub extend: IndexMap<String, Template>,
    pub emit: IndexMap<String, Template>,
    /// The text of a note that `own` callers see.
    pub tell: Option<Template>,
    pub undo: Vec<String>,
    /// Steps whose effect is meant to stand. It changes nothing but what `check` warns of.
    pub keep: Vec<String>,
    pub start: Starts,
    pub to: Option<String>,
}

/// `assign: null` says something, and so is not the same as leaving it out.
pub fn even_if_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

/// Tells outcomes apart for as long as their case type is loaded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct OutcomeId(usize);

impl Outcome {
    pub fn id(&self) -> OutcomeId {
        OutcomeId(std::ptr::from_ref(self).addr())
    }

    pub fn is_empty(&self) -> bool {
        self.templates().next().is_none()
            && self.undo.is_empty()
            && self.keep.is_empty()
            && self.start.0.is_empty()
            && self.to.is_none()
    }

    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.set
            .iter()
            .chain(&self.assign)
            .chain(self.extend.values())
            .chain(self.emit.values())
            .chain(&self.tell)
            .chain(self.start.handed().map(|(_, with)| with))
    }
}

/// The first whose `if` holds is taken. Written as one outcome or as a list.
#[derive(Debug)]
pub struct Outcomes(pub Vec<Outcome>);

impl Outcomes {
    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.0.iter().flat_map(|outcome| {
            outcome
                .templates()
                .flat_map(Template::expressions)
                .chain(&outcome.condition)
        })
    }

    pub fn targets(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|outcome| outcome.to.as_deref())
    }
}

impl<'de> Deserialize<'de> for Outcomes {
    // An untagged enum would lose both the cause of a mistake and its line.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OneOrList)
    }
}

impl JsonSchema for Outcomes {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Outcomes".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [generator.subschema_for::<Outcome>(), generator.subschema_for::<Vec<Outcome>>()]})
    }
}

struct OneOrList;

impl<'de> de::Visitor<'de> for OneOrList {
    type Value = Outcomes;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an outcome such as `{to: STATE}`, or a list of them")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, one: A) -> Result<Outcomes, A::Error> {
        Ok(Outcomes(vec![Outcome::deserialize(
            MapAccessDeserializer::new(one),
        )?]))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Outcomes, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list)).map(Outcomes)
    }
}

/// Declares a section that has an outcome's keys beside its own, or a list of outcomes under `then`.
/// `#[serde(flatten)]` would let unknown keys through.
macro_rules! section_with_outcome {
    ($(#[doc = $doc:literal])* pub struct $name:ident { $($(#[serde($($serde:tt)*)])? pub $field:ident: $type:ty,)* }) => {
        $(#[doc = $doc])*
        #[derive(Debug)]
        pub struct $name {
            $(pub $field: $type,)*
            pub then: Outcomes,
        }

        const _: () = {
            $(#[doc = $doc])*
            #[derive(Deserialize, JsonSchema)]
            #[serde(deny_unknown_fields)]
            struct Written {
                $($(#[serde($($serde)*)])? $field: $type,)*
                then: Option<Outcomes>,
                set: Option<Template>,
                #[serde(default, deserialize_with = "super::outcome::even_if_null")]
                assign: Option<Template>,
                #[serde(default)]
                extend: IndexMap<String, Template>,
                #[serde(default)]
                emit: IndexMap<String, Template>,
                tell: Option<Template>,
                #[serde(default)]
                undo: Vec<String>,
                #[serde(default)]
                keep: Vec<String>,
                #[serde(default)]
                start: super::starts::Starts,
                to: Option<String>,
            }

            impl<'de> Deserialize<'de> for $name {
                fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                    let Written { $($field,)* then, set, assign, extend, emit, tell, undo, keep, start, to } = Written::deserialize(deserializer)?;
                    let beside = Outcome { condition: None, set, assign, extend, emit, tell, undo, keep, start, to };
                    if then.is_some() && !beside.is_empty() {
                        return Err(serde::de::Error::custom("with `then`, every key of an outcome belongs in its list"));
                    }
                    Ok(Self { $($field,)* then: then.unwrap_or(Outcomes(vec![beside])) })
                }
            }

            impl JsonSchema for $name {
                fn schema_name() -> std::borrow::Cow<'static, str> {
                    stringify!($name).into()
                }

                fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                    Written::json_schema(generator)
                }
            }
        };
    };
}

pub(super) use section_with_outcome;
