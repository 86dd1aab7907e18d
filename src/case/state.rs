//! The snapshot of a case: all that a decision needs, and nothing that grows with its history.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{CaseId, Event, InboxId, MessageId, OperationId};
use crate::calendar::Time;
use crate::definition::CaseType;

#[derive(Debug, Clone, PartialEq)]
pub struct Case {
    pub id: CaseId,
    pub tenant: String,
    pub type_name: String,
    pub type_version: i32,
    pub number: String,
    pub reference: Option<String>,
    pub state: String,
    pub closed: bool,
    /// Counts every commit. The database compares it to keep a case's changes serial.
    pub revision: i64,
    /// Counts the changes that a caller can see; the ETag.
    pub version: i64,
    pub data: Arc<Value>,
    pub assignee: Option<String>,
    pub created_by: String,
    pub created_at: Time,
    pub updated_at: Time,
    pub progress: Progress,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The sequence of the last history entry.
    pub entries: i64,
    /// The `casesequence` of the last fact.
    pub facts: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_state: Option<String>,
    /// Who ever did each action.
    pub performed: BTreeMap<String, BTreeSet<String>>,
    /// Oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<Attempt>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub timers: Vec<Timer>,
    /// Facts that came early, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held: Vec<Event>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attention: Vec<Attention>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub step: String,
    /// 1 for the step's first attempt on this case.
    pub round: u32,
    pub operation: OperationId,
    /// What a reply names as its cause.
    pub message: MessageId,
    pub status: AttemptStatus,
    /// Whether the state that the case is in now started it.
    pub awaited: bool,
    pub started_at: Time,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub result: Value,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AttemptStatus {
    Pending,
    Done,
    Failed,
    Abandoned,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Timer {
    pub kind: TimerKind,
    pub due: Time,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimerKind {
    /// Of the current state.
    Timeout,
}

/// A reason for a person to look at the case.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attention {
    pub about: Concern,
    pub reason: String,
    pub since: Time,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Concern {
    Message(InboxId),
    Attempt(OperationId),
    Timer(TimerKind),
}

impl Case {
    /// A case that only `create` can decide on: it has an identity, but no state yet.
    pub fn unopened(case_type: &CaseType, id: CaseId, number: String, tenant: &str, creator: &str, now: Time) -> Self {
        Self {
            id,
            tenant: tenant.into(),
            type_name: case_type.name.clone(),
            type_version: case_type.version,
            number,
            reference: None,
            state: String::new(),
            closed: false,
            revision: 0,
            version: 0,
            data: Arc::new(Value::Object(serde_json::Map::new())),
            assignee: None,
            created_by: creator.into(),
            created_at: now,
            updated_at: now,
            progress: Progress::default(),
        }
    }

    pub fn is_unopened(&self) -> bool {
        self.revision == 0
    }

    /// False while it waits for a peer.
    pub fn is_completed(&self) -> bool {
        !self.progress.attempts.iter().any(|attempt| attempt.awaited && attempt.status == AttemptStatus::Pending)
    }

    pub fn awaits_answer_to(&self, message: MessageId) -> bool {
        self.progress
            .attempts
            .iter()
            .any(|attempt| attempt.message == message && attempt.status == AttemptStatus::Pending)
    }

    pub fn needs_attention(&self) -> bool {
        !self.progress.attention.is_empty()
    }

    pub fn wakes_at(&self) -> Option<Time> {
        self.progress.timers.iter().map(|timer| timer.due).min()
    }

    /// The latest attempt of each step that has had one.
    pub fn latest_attempts(&self) -> BTreeMap<&str, &Attempt> {
        self.progress.attempts.iter().map(|attempt| (attempt.step.as_str(), attempt)).collect()
    }
}
