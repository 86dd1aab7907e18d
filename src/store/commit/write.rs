//! All that one input stores: together, or not at all.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;

use crate::calendar::Time;
use crate::case::{BlobId, Case, CaseId, CaseState, Disposition, InboxId, Item, SearchTerm};
use crate::expr::JsonText;
use crate::message::{Call, CaseEnvelope, Delivery, Outgoing, Sender};
use crate::names::{StateName, Tenant};

/// Storing a search term, with its two index entries, takes about as long as storing this many bytes.
const COST_OF_A_TERM: usize = 256;

/// The same for a message to another case, beside its data.
const COST_OF_A_MESSAGE: usize = 1024;

#[derive(Default)]
pub struct Write {
    pub case: Option<CaseRow>,
    pub names: Vec<NameClaim>,
    /// The names whose held events the new case takes one by one afterwards, as deferred messages.
    pub deferred_names: Vec<NameClaim>,
    pub key: Option<KeyRow>,
    pub message: Option<MessageRow>,
    pub settlements: Vec<Settlement>,
    pub history: Vec<HistoryRow>,
    pub outbox: Vec<Outgoing>,
    /// Facts, each with the name of a webhook that gets it.
    pub webhook_messages: Vec<(String, Outgoing)>,
    /// Messages to other cases, each with its data.
    pub case_messages: Vec<(CaseEnvelope, JsonText)>,
    pub broadcast: Option<BroadcastRow>,
    /// These are not stored: the case keeps what it takes to make them again.
    pub calls: Vec<Call>,
}

pub struct CaseRow {
    pub case: Arc<Case>,
    /// Its runtime state, as JSON.
    pub progress: String,
    /// The attempts and links that have changed, if those are stored apart.
    pub parts: Vec<PartRow>,
    pub stamp: i64,
    pub weight: usize,
    /// The write wins only over this snapshot. Absent for a new case.
    pub replaces: Option<Replaced>,
    /// Absent if unchanged.
    pub data: Option<String>,
    /// Absent if unchanged.
    pub terms: Option<BTreeSet<SearchTerm>>,
    /// The bytes of a document that the case now has.
    pub adopts: Option<BlobId>,
    pub erasure: Option<ErasureRow>,
    /// What the case's last entry withdraws.
    pub withdrawal: Option<Item>,
}

/// An attempt or a link in a row of its own.
pub struct PartRow {
    pub id: Uuid,
    /// Counts only when the row is new.
    pub position: i64,
    /// Absent if it is removed.
    pub json: Option<String>,
}

/// An event with `match` that is to go to its cases.
pub struct BroadcastRow {
    pub message: InboxId,
    pub line: Uuid,
}

/// The snapshot that a change was decided on.
pub struct Replaced {
    pub stamp: i64,
    pub counted_as: CounterKey,
}

pub struct ErasureRow {
    /// The history is erased up to this entry.
    pub sequence: i64,
    /// The `name_key` of the reference that the case had.
    pub reference_key: Option<String>,
}

/// What cases are counted by, within a tenant and a type.
#[derive(Clone, PartialEq)]
pub struct CounterKey {
    pub state: CaseState,
    pub closed: bool,
    pub needs_attention: bool,
}

impl From<&Case> for CounterKey {
    fn from(case: &Case) -> Self {
        Self {
            state: case.state.clone(),
            closed: case.closed,
            needs_attention: case.needs_attention(),
        }
    }
}

/// Wins only if the name is still without a case, and at the revision that was `seen`.
#[derive(Clone)]
pub struct NameClaim {
    pub tenant: Tenant,
    /// A `name_key`.
    pub name: String,
    pub seen: i32,
    pub case: Option<CaseId>,
}

pub struct KeyRow {
    pub key: Uuid,
    pub request: Uuid,
    /// The case or the job.
    pub subject: Uuid,
    pub degraded: Option<String>,
}

/// What has become of a message.
pub struct MessageState {
    pub id: InboxId,
    /// A digest by which a repeat is recognised. Absent if the message does not use up its id.
    pub identity: Option<Uuid>,
    pub case: Option<CaseId>,
    /// Absent if the message names none and has found no case.
    pub tenant: Option<Tenant>,
    pub disposition: Disposition,
    pub waiting: Option<Waiting>,
}

/// What a message waits for that is held outside a case.
#[derive(Clone)]
pub enum Waiting {
    /// For a case with this number or `reference_name`. The event is kept as JSON.
    ForCase { name: String, event: String },
    /// For another try, after this pause.
    ForRetry(Duration),
}

/// A message that has just arrived.
pub struct MessageRow {
    pub state: MessageState,
    pub sender: Sender,
    /// Absent for a message about an erased case.
    pub delivery: Option<Arc<Delivery>>,
    /// For a message that changes no case: the `name_key`s of the cases that it may be about.
    pub mentions: Vec<String>,
}

/// The new state of a message that was stored earlier.
pub struct Settlement {
    pub state: MessageState,
    /// Wins only at this revision. Absent where the case's own revision decides.
    pub seen: Option<i32>,
    /// Who and why, as JSON.
    pub handled: Option<String>,
}

pub struct HistoryRow {
    pub case: CaseId,
    pub sequence: i64,
    pub is_note: bool,
    pub happened_at: Time,
    pub entered: Option<StateName>,
    pub starts_over: bool,
    pub entry: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Committed {
    Won,
    /// Its idempotency key or its message's id is stored already.
    Repeat,
    /// Something that it was decided on has changed.
    Lost,
}

impl Write {
    /// How much work it is to store, in bytes.
    pub fn cost(&self) -> usize {
        let mut cost = 0;
        if let Some(row) = &self.case {
            cost += row.progress.len() + row.data.as_ref().map_or(0, String::len);
            cost += row.terms.as_ref().map_or(0, BTreeSet::len) * COST_OF_A_TERM;
            cost += row
                .parts
                .iter()
                .filter_map(|part| part.json.as_ref())
                .map(String::len)
                .sum::<usize>();
        }
        cost += self.cost_of_case_messages();
        if let Some(delivery) = self.message.as_ref().and_then(|row| row.delivery.as_ref()) {
            cost += delivery.body.len();
        }
        cost += self
            .history
            .iter()
            .map(|row| row.entry.len())
            .sum::<usize>();
        let for_webhooks = self.webhook_messages.iter().map(|(_, fact)| fact);
        cost + self
            .outbox
            .iter()
            .chain(for_webhooks)
            .map(|row| row.body.len())
            .sum::<usize>()
    }

    pub fn cost_of_case_messages(&self) -> usize {
        self.case_messages
            .iter()
            .map(|(_, data)| COST_OF_A_MESSAGE + data.as_str().len())
            .sum()
    }

    /// Whether it is about a message of no known tenant.
    pub(super) fn is_unattributed(&self) -> bool {
        let new = self.message.iter().map(|row| &row.state);
        let mut states = new.chain(self.settlements.iter().map(|row| &row.state));
        states.any(|state| state.tenant.is_none())
    }
}
