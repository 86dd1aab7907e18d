//! What a change leaves on the record.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use utoipa::ToSchema;

use crate::calendar::Time;
use crate::case::{
    BlobId, Command, Event, GateVerdict, LinkChange, MessageId, Recorded, SharedNote, Verb,
};
use crate::expr::JsonText;
use crate::names::{Role, StateName};
use crate::telemetry::Trace;

/// One line of a case's history.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub sequence: i64,
    pub at: Time,
    /// The case's version after the commit that this entry is part of.
    pub version: i64,
    pub type_version: i32,
    pub origin: Origin,
    pub from: Option<StateName>,
    /// The state entered, if any.
    pub to: Option<StateName>,
    /// For the entry of an import: when the case entered that state in the earlier system.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entered_at: Option<Time>,
    /// An import has replaced the case, so the entries before this one no longer say what happened.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub starts_over: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gates: Vec<GateVerdict>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused: Option<String>,
    /// What happened, in casework's words. Holds no case data.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
    /// The type of each request, or the peer of each call, that went out with this change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub asked: Vec<String>,
    /// Why an operator did it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub document: Option<BlobId>,

    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_note: bool,
    /// Present if `own` callers see its note.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared: Option<SharedNote>,
    #[serde(default)]
    pub content: Content,
}

/// Values of the data's top-level fields, by name.
pub type FieldValues = IndexMap<String, JsonText>;

/// All of an entry that erasure removes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Content {
    /// The new value of each top-level field that changed; null for one that was removed.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub changes: FieldValues,
    /// The value that each of those had; null for one that is new. A case's first entry has none, nor has format 1.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub before: FieldValues,
    #[serde(skip_serializing_if = "JsonText::is_null")]
    pub input: JsonText,
    /// The input of this `create` is the same as its changes, and so is not stored again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_as_submitted: bool,
    /// Why someone who works on the case did it. Unlike an operator's reason, it may be about the case's content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<LinkChange>,
    /// Present in the first entry of an input that the rules have read, unless format 1 has stored it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recorded: Option<Box<Recorded>>,
    /// The member of each team whom `least_busy` has picked, if any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub picked: Vec<(Role, Option<String>)>,
    /// Kept with the entry, so that they can be sent again as they were.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub facts: Vec<Fact>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub cause: Cause,
    /// The action, the event's type or the timer.
    pub name: String,
    /// A caller's id or a peer's source.
    pub actor: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub causation_id: Option<String>,
    pub trace: Trace,
}

impl Origin {
    pub fn new(cause: Cause, name: &str, actor: Option<&str>, trace: &Trace) -> Self {
        Self {
            cause,
            name: name.into(),
            actor: actor.map(str::to_owned),
            causation_id: None,
            trace: trace.clone(),
        }
    }

    pub fn of_command(command: &Command) -> Self {
        let cause = match command.verb {
            Verb::Operate(..) | Verb::Import(_) => Cause::Operator,
            _ => Cause::Action,
        };
        Self::new(
            cause,
            command.name(),
            Some(&command.actor.id),
            &command.trace,
        )
    }

    pub fn of_event(event: &Event) -> Self {
        Self {
            causation_id: Some(event.id.clone()),
            ..Self::new(
                Cause::Message,
                &event.kind,
                Some(&event.source),
                &event.trace,
            )
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    Action,
    Message,
    Timer,
    Operator,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fact {
    pub id: MessageId,
    pub sequence: i64,
    #[serde(rename = "type")]
    pub kind: String,
    pub data: JsonText,
}
