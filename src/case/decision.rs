//! What `decide` answers: plain data, for the engine to carry out.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::{Case, Event, GateRequest, GateVerdict, MessageId};
use crate::calendar::Time;
use crate::definition::FieldError;
use crate::expr::ExpressionError;
use crate::telemetry::Trace;

#[derive(Debug)]
pub enum Decision {
    /// Ask these gates, side by side, then decide again.
    Ask {
        requests: Vec<GateRequest>,
        budget: Duration,
    },
    /// Nothing changes, but the history may keep a record.
    Refuse {
        refusal: Refusal,
        record: Option<Box<Change>>,
    },
    /// A message that leaves the case as it is.
    Dismiss(Disposition),
    Commit(Box<Change>),
}

impl From<Refusal> for Decision {
    fn from(refusal: Refusal) -> Self {
        Self::Refuse { refusal, record: None }
    }
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("this case type has no action `{0}`")]
    UnknownAction(String),
    #[error("none of your roles may do `{0}`")]
    Forbidden(String),
    #[error("the case has changed; its version is now {0}")]
    StaleVersion(i64),
    #[error("`{action}` is not possible in the state `{state}`")]
    InvalidTransition { action: String, state: String, allowed: Vec<String> },
    #[error("you did `{0}` on this case, so someone else must do this")]
    FourEyes(String),
    #[error("{}", FieldError::summary(.0))]
    InvalidInput(Vec<FieldError>),
    #[error("{0}")]
    RequirementFailed(String),
    #[error("{reason}")]
    GateRefused { gate: String, reason: String },
    #[error("the check `{gate}` got no usable answer from `{peer}`: {reason}")]
    GateUnavailable { gate: String, peer: String, reason: String },
    #[error(transparent)]
    Fault(#[from] Fault),
}

impl Refusal {
    pub fn invalid(pointer: &str, detail: impl ToString) -> Self {
        Self::InvalidInput(vec![FieldError { pointer: pointer.into(), detail: detail.to_string() }])
    }
}

/// A rule of the case type could not be carried out.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Expression(#[from] ExpressionError),
    #[error("the data would not fit its schema: {}", FieldError::summary(.0))]
    Misfit(Vec<FieldError>),
    #[error("{0}")]
    Impossible(String),
}

#[derive(Debug)]
pub struct Change {
    pub case: Case,
    pub entries: Vec<Entry>,
    /// What became of the message that was the input.
    pub disposition: Option<Disposition>,
    /// Held events that this change applied or gave up on.
    pub released: Vec<(Event, Disposition)>,
    /// The gates whose outage made the action take its `unavailable` outcome.
    pub degraded: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Disposition {
    pub status: MessageStatus,
    pub reason: Option<String>,
    /// Whether an error event tells the sender.
    pub tell_sender: bool,
}

impl Disposition {
    pub const APPLIED: Self = Self { status: MessageStatus::Applied, reason: None, tell_sender: false };

    pub fn new(status: MessageStatus, reason: impl ToString) -> Self {
        let tell_sender = matches!(status, MessageStatus::Rejected | MessageStatus::Expired | MessageStatus::Parked);
        Self { status, reason: Some(reason.to_string()), tell_sender }
    }

    pub fn rejected(reason: impl ToString) -> Self {
        Self::new(MessageStatus::Rejected, reason)
    }

    pub fn past_expiry() -> Self {
        Self::new(MessageStatus::Expired, "it is past its `expirytime`")
    }
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr, strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MessageStatus {
    Applied,
    Duplicate,
    Held,
    Late,
    Expired,
    Ignored,
    Rejected,
    Parked,
}

impl MessageStatus {
    /// Whether a later message with the same id is a repeat.
    pub fn uses_up_id(self) -> bool {
        !matches!(self, Self::Rejected | Self::Ignored | Self::Duplicate)
    }
}

/// One line of a case's history.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub sequence: i64,
    pub at: Time,
    /// The case's version after the commit that this entry is part of.
    pub version: i64,
    pub origin: Origin,
    pub from: Option<String>,
    /// The state entered, if any.
    pub to: Option<String>,
    /// The new value of each top-level field that changed; null for one that was removed.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub changes: Map<String, Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gates: Vec<GateVerdict>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remark: Option<String>,
    /// Kept with the entry, so that they can be sent again as they were.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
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
    pub(super) fn of_event(event: &Event) -> Self {
        let (actor, causation_id) = (Some(event.source.clone()), Some(event.id.clone()));
        Self { cause: Cause::Message, name: event.kind.clone(), actor, causation_id, trace: event.trace.clone() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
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
    pub data: Value,
}
