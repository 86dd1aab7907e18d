//! Case types: what one file says, checked against the configuration.

mod graph;
mod load;
mod marks;
mod outcome;
mod schema;
mod sections;
mod validate;

use indexmap::IndexMap;
use serde::Deserialize;

pub use load::{Definition, load_folder};
pub use outcome::{Outcome, Outcomes, PREVIOUS};
pub use schema::{DataSchema, FieldError, InputSchema, Schema};
pub use sections::*;

use crate::config::entries_or_default;
use crate::expr::Template;

/// The name under which `not_by` and the history know the action that opens a case.
pub const CREATE: &str = "create";

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CaseType {
    #[serde(rename = "type")]
    pub name: String,
    pub version: i32,
    pub title: Option<String>,
    prefix: Option<String>,
    #[serde(default)]
    pub data: DataSchema,
    pub publish: Option<Template>,
    pub access: Access,
    pub create: Option<Action>,
    #[serde(deserialize_with = "entries_or_default")]
    pub states: IndexMap<String, State>,
    #[serde(default)]
    pub actions: IndexMap<String, Action>,
    #[serde(default)]
    pub events: IndexMap<String, EventRule>,
    #[serde(default)]
    pub steps: IndexMap<String, Step>,
    #[serde(default)]
    pub gates: IndexMap<String, Gate>,
    #[serde(default)]
    pub lookups: IndexMap<String, Lookup>,
}

impl CaseType {
    pub fn prefix(&self) -> String {
        self.prefix.clone().unwrap_or_else(|| self.name.to_uppercase())
    }

    pub fn is_final(&self, state: &str) -> bool {
        self.states.get(state).is_some_and(|state| state.is_final)
    }

    /// Whether something that may happen `from` these states may happen in this one.
    pub fn fits(&self, from: &FromStates, state: &str) -> bool {
        match from {
            FromStates::Any => !self.is_final(state),
            FromStates::Named(states) => states.iter().any(|named| named == state),
        }
    }

    pub fn is_reply(&self, event_type: &str) -> bool {
        self.steps.values().any(|step| step.reply(event_type).is_some())
    }

    /// The types of the peers' facts and replies that it listens for.
    pub fn heard_event_types(&self) -> impl Iterator<Item = &str> {
        let replies = self.steps.values().flat_map(|step| step.replies().map(|(_, event_type, _)| event_type));
        self.events.keys().map(String::as_str).chain(replies)
    }

    /// Every outcome in the file.
    pub fn outcomes(&self) -> impl Iterator<Item = &Outcomes> {
        (self.create.iter().chain(self.actions.values()).flat_map(Action::outcomes))
            .chain(self.states.values().flat_map(|state| state.exits().map(|(_, outcomes)| outcomes)))
            .chain(self.events.values().map(|event| &event.then))
    }

    pub fn fact_type(&self, suffix: &str) -> String {
        format!("case.{}.{suffix}", self.name)
    }

    pub fn state_fact_type(&self, state: &str) -> String {
        self.fact_type(&format!("state.{state}"))
    }
}
