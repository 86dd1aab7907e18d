//! Everything that can happen to a case, whichever door it came through.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::calendar::Time;
use crate::case::{
    Assignment, BlobId, Document, FromCase, Imported, InboxId, Item, MessageId, Migration, NewNote,
    OperationId, TaskCommand, TaskName, WantedLink,
};
use crate::names::{Role, Tenant};
use crate::telemetry::Trace;

#[derive(Debug, Clone)]
pub enum Input {
    Command(Command),
    /// `Retry` is present if an operator has retried the event.
    Event(Arc<Event>, Option<Box<Retry>>),
    CallResult(CallResult),
    Tick(Tick),
    Unstorable(Unstorable),
}

impl Input {
    pub fn trace(&self) -> &Trace {
        match self {
            Self::Command(Command { trace, .. })
            | Self::CallResult(CallResult { trace, .. })
            | Self::Tick(Tick { trace, .. })
            | Self::Unstorable(Unstorable { trace, .. }) => trace,
            Self::Event(event, _) => &event.trace,
        }
    }
}

/// What another input led to cannot be stored, so that input is parked and the case needs attention.
#[derive(Debug, Clone)]
pub struct Unstorable {
    pub what: Unstored,
    pub reason: String,
    pub trace: Trace,
}

#[derive(Debug, Clone)]
pub enum Unstored {
    Message {
        record: InboxId,
        kind: String,
    },
    /// All that are due.
    Timers,
    CallResult(OperationId),
}

/// Time has passed: fire the timers that are due.
#[derive(Debug, Clone)]
pub struct Tick {
    pub trace: Trace,
    /// The inbox counts as read up to this time. Later timeouts that wait for a message do not fire yet. A wait for one times out only up to here.
    pub heard_until: Time,
}

#[derive(Debug, Clone)]
pub struct Retry {
    pub operator: String,
    pub reason: String,
}

#[derive(Debug, Clone)]
pub struct CallResult {
    pub operation: OperationId,
    pub call: MessageId,
    /// Which try of the call this was.
    pub tries: u32,
    pub outcome: CallOutcome,
    pub trace: Trace,
}

#[derive(Debug, Clone)]
pub enum CallOutcome {
    Accepted(Value),
    /// The answer is this document, whose bytes are stored.
    Delivered(Box<Document>),
    Refused {
        status: u16,
        body: Value,
    },
    /// casework cannot make the call, or cannot use its answer, for this reason.
    Impossible(String),
    TryAgain {
        reason: String,
        may_have_arrived: bool,
        not_before: Option<std::time::Duration>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Actor {
    pub id: String,
    pub tenant: Tenant,
    pub roles: Vec<Role>,
    pub claims: Value,
    /// An operator under `/v1/ops`, who there sees every case of the tenant.
    pub is_operating: bool,
    /// From the request's `Accept-Language`, most wanted first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub languages: Vec<String>,
}

impl Actor {
    pub fn has_any(&self, roles: &[Role]) -> bool {
        roles.iter().any(|role| self.has_role(role))
    }

    pub fn has_role(&self, role: &str) -> bool {
        self.roles.iter().any(|held| held == role)
    }
}

#[derive(Debug, Clone)]
pub struct Command {
    pub actor: Arc<Actor>,
    pub verb: Verb,
    pub input: Arc<Value>,
    /// From `If-Match`: the case must have one of these versions.
    pub expected_versions: Option<Vec<i64>>,
    /// For `create`, `Link` and `Unlink`.
    pub links: Vec<WantedLink>,
    /// Why the caller does it, for the history.
    pub reason: Option<String>,
    pub trace: Trace,
}

#[derive(Debug, Clone, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Verb {
    /// One of the case type's own; `create` for an unopened case.
    Action(String),
    Claim,
    /// Claims the case only if the caller may do this action. With `None`, any action for its state will do.
    #[strum(serialize = "claim")]
    ClaimFor(Option<String>),
    Release,
    Assign(Assignment),
    Task(TaskName, TaskCommand),
    Link,
    Unlink,
    Note(NewNote),
    Upload(Document),
    Verify(BlobId),
    Withdraw(Item),
    Import(Box<Imported>),
    /// With the operator's reason.
    Operate(Intervention, String),
}

#[derive(Debug, Clone, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Intervention {
    RetryAttempt(OperationId),
    /// Says how it really ended; the command's input is its result.
    ResolveAttempt(OperationId, Resolution),
    RetryTimers,
    /// Applies today's calendar to the running deadlines and the timeout.
    Recalculate,
    DiscardMessage(InboxId),
    ClearAttention,
    /// Puts on the record what was done outside the case, such as a replay.
    #[strum(serialize = "outbox")]
    Record(String),
    /// From the reconciliation.
    Flag(String),
    Migrate(Migration),
    Erase,
    LegalHold(bool),
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, utoipa::ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Resolution {
    Done,
    Failed,
    Undone,
}

impl Verb {
    /// Completes the open task of this step.
    pub fn complete(step: &str) -> Self {
        Self::Task(
            TaskName {
                step: step.into(),
                operation: None,
            },
            TaskCommand::Complete,
        )
    }
}

impl Command {
    pub fn new(actor: &Arc<Actor>, verb: Verb, input: Value, trace: &Trace) -> Self {
        Self {
            actor: actor.clone(),
            verb,
            input: Arc::new(input),
            expected_versions: None,
            links: Vec::new(),
            reason: None,
            trace: trace.clone(),
        }
    }

    /// As the history has it.
    pub fn name(&self) -> &str {
        match &self.verb {
            Verb::Action(name) => name,
            Verb::Task(task, TaskCommand::Complete) => &task.step,
            Verb::Task(_, other) => other.into(),
            Verb::Operate(intervention, _) => intervention.into(),
            Verb::Withdraw(Item::Document(_)) => "withdraw_document",
            Verb::Withdraw(Item::Note { .. }) => "withdraw_note",
            other => other.into(),
        }
    }
}

/// A peer's message, out of its envelope.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub record: InboxId,
    pub id: String,
    pub source: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub subject: Option<String>,
    pub tenant: Option<Tenant>,
    pub time: Option<Time>,
    pub expires_at: Option<Time>,
    pub causation_id: Option<String>,
    pub trace: Trace,
    /// The configured peers that this can be from, going by its source and by who sent it.
    pub peers: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from_case: Option<Box<FromCase>>,
    pub data: Value,
}

impl Event {
    pub fn is_from(&self, peer: &str) -> bool {
        self.peers.iter().any(|sender| sender == peer)
    }

    pub fn has_expired(&self, now: Time) -> bool {
        self.expires_at.is_some_and(|expiry| expiry < now)
    }
}
