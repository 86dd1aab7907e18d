//! An input as the history keeps it, beside what its entry says anyway, so that the case can be played again.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::calendar::Time;
use crate::case::{Answer, Assignment, Attempt, FromCase, WantedLink};
use crate::names::Role;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recorded {
    Command(RecordedCommand),
    Event(RecordedEvent),
    /// The answer to a `post` or a mail.
    Call(RecordedCall),
    /// Timers have fired, with the inbox read up to this time.
    Tick(Time),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RecordedCommand {
    /// Those that counted on the case.
    pub roles: Vec<Role>,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub claims: Value,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub gates: BTreeMap<String, Answer>,
    /// Absent for an action, which the entry names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verb: Option<RecordedVerb>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<WantedLink>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RecordedVerb {
    Claim,
    Release,
    Assign(Assignment),
    Task(AttemptName, crate::case::TaskCommand),
    Link,
    Unlink,
    /// These three are about the entry's document.
    Upload,
    Verify,
    Withdraw,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RecordedEvent {
    /// What the rules read of its `time`, `subject` and `data`.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub read: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answers: Option<AttemptName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_case: Option<Box<FromCase>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RecordedCall {
    pub answers: AttemptName,
    /// The status with which the peer has refused, or 0 if casework could not make the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused: Option<u16>,
    /// An earlier try may have arrived.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_uncertain: bool,
    /// What the rules read of the result, as `data`.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub read: Value,
}

/// Names an attempt without its ids, which differ when the case is played again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AttemptName {
    pub step: String,
    pub round: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Value>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_undo: bool,
}

impl AttemptName {
    pub fn of(attempt: &Attempt) -> Self {
        Self {
            step: attempt.step.clone(),
            round: attempt.round,
            key: attempt.key().cloned(),
            is_undo: false,
        }
    }

    pub fn names(&self, attempt: &Attempt) -> bool {
        self.step == attempt.step
            && self.round == attempt.round
            && self.key.as_ref() == attempt.key()
    }
}
