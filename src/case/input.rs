//! Everything that can happen to a case, whichever door it came through.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::InboxId;
use crate::calendar::Time;
use crate::telemetry::Trace;

pub const DEFAULT_TENANT: &str = "default";

#[derive(Debug, Clone)]
pub enum Input {
    Command(Command),
    Event(Box<Event>),
    /// Time has passed: fire the timers that are due.
    Tick(Trace),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Actor {
    pub id: String,
    pub tenant: String,
    pub roles: Vec<String>,
    pub claims: Value,
}

impl Actor {
    pub fn has_role(&self, role: &str) -> bool {
        self.roles.iter().any(|held| held == role)
    }
}

#[derive(Debug, Clone)]
pub struct Command {
    pub actor: Arc<Actor>,
    /// An action's name; `create` for an unopened case.
    pub action: String,
    pub input: Arc<Value>,
    /// From `If-Match`: the case must have one of these versions.
    pub expected_versions: Option<Vec<i64>>,
    pub trace: Trace,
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
    pub tenant: Option<String>,
    pub time: Option<Time>,
    pub expires_at: Option<Time>,
    pub causation_id: Option<String>,
    pub trace: Trace,
    /// The configured peers that this can be from, going by its source and by who sent it.
    pub peers: Vec<String>,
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
