//! The snapshot of a case: all that a decision needs, and nothing that grows with its history.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::calendar::{DueDate, Time};
use crate::case::{
    Attempt, CaseId, Conversation, DeadlineClock, Document, Event, InboxId, Link, MessageId,
    OperationId, OwnChanges, Parent, Pauses, Refusal, RunStart, SharedList, Suspension, WaitsFor,
    Withdrawals,
};
use crate::definition::{CaseType, NotBy};
use crate::names::{Role, StateName, Tenant};

#[derive(Debug, Clone, PartialEq)]
pub struct Case {
    pub id: CaseId,
    pub tenant: Tenant,
    pub type_name: String,
    pub type_version: i32,
    pub number: String,
    pub reference: Option<String>,
    pub state: CaseState,
    pub closed: bool,
    /// When it was closed, unless it is open, or open again.
    pub closed_at: Option<Time>,
    /// Counts every commit. The database compares it to keep a case's changes serial.
    pub revision: i64,
    /// Counts the changes that staff can see.
    pub version: i64,
    pub data: Arc<Value>,
    pub assignee: Option<String>,
    pub created_by: String,
    pub created_at: Time,
    pub updated_at: Time,
    pub runtime: RuntimeState,
}

/// What the engine keeps about a case beside its data. It is stored in the column `progress`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RuntimeState {
    /// The sequence of the last history entry.
    pub entries: i64,
    /// By state, the `since` from which its timeout last ran out.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub timed_out_since: BTreeMap<String, Time>,
    /// The `casesequence` of the last fact.
    pub facts: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_state: Option<StateName>,
    /// Who ever did each action.
    pub performed: BTreeMap<String, BTreeSet<String>>,
    /// Who last did each action that several people have done.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub performed_last: BTreeMap<String, String>,
    /// The role in whose queue the case is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub team: Option<Role>,
    /// Oldest first.
    #[serde(skip_serializing_if = "SharedList::is_empty")]
    pub attempts: SharedList<Attempt>,
    /// The latest run of each `each` step. A run over an empty list has no attempt to tell of it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub runs: BTreeMap<String, RunStart>,
    /// Oldest first.
    #[serde(skip_serializing_if = "SharedList::is_empty")]
    pub links: SharedList<Link>,
    /// Present if the attempts and links are so many that each is stored in a row of its own: what they weigh together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stored_apart: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<Parent>,
    /// The id of its last message to another case.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_message: Option<MessageId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub timers: Vec<Timer>,
    /// How the state's timeout came about, if it goes by the calendar.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Timeout>,
    /// How long the state's timeout has stood still.
    #[serde(skip_serializing_if = "Pauses::is_empty")]
    pub pauses: Pauses,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspension: Option<Box<Suspension>>,
    /// Peers' events that came early, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held: Vec<Event>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attention: Vec<Attention>,
    /// The timers that have fired since the state was entered. A migration does not arm them again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fired: Vec<TimerKind>,
    /// By deadline.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub clocks: BTreeMap<String, DeadlineClock>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub documents: Vec<Document>,
    #[serde(skip_serializing_if = "Withdrawals::is_empty")]
    pub withdrawals: Withdrawals,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<Conversation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub erase_at: Option<Time>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub legal_hold: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub erased: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub imported: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub import_mark: Option<ImportMark>,
    /// The reference is its creator's alone. It takes no events, and another case may have it too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub private_reference: bool,
    #[serde(skip_serializing_if = "OwnChanges::is_empty")]
    pub own: OwnChanges,
    /// The fingerprint of the search index under which its terms were made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub indexed_as: Option<String>,
}

/// Tells a later import whether its row is the same, and whether the case has been touched since.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ImportMark {
    /// A digest of the row. Erasure removes it, since a row's values could be guessed from it.
    pub fingerprint: String,
    /// The length of the history when the import ended.
    pub entries: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Timer {
    pub kind: TimerKind,
    pub due: Time,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TimerKind {
    Timeout,
    /// The first, second... of the state's reminders.
    Remind(u32),
    #[strum(to_string = "deadline.{0}.warning")]
    Warning(String),
    #[strum(to_string = "deadline.{0}.expired")]
    Expiry(String),
    #[strum(to_string = "task.{0}.overdue")]
    Overdue(String),
}

impl TimerKind {
    /// Whether it ends when the case leaves its state.
    pub fn is_of_state(&self) -> bool {
        matches!(self, Self::Timeout | Self::Remind(_))
    }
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
    /// A step that nothing waited for has failed.
    Step(String),
    /// A required link has lost its case.
    Link(String),
    /// The case is open, and nothing can move it.
    Stranded,
    /// What is stored does not add up.
    Audit,
}

impl Case {
    /// A case that only `create` can decide on: it has an identity, but no state yet.
    pub fn unopened(
        case_type: &CaseType,
        id: CaseId,
        number: String,
        tenant: &Tenant,
        creator: &str,
        now: Time,
    ) -> Self {
        Self {
            id,
            tenant: tenant.clone(),
            type_name: case_type.name.clone(),
            type_version: case_type.version,
            number,
            reference: None,
            state: CaseState::Unopened,
            closed: false,
            closed_at: None,
            revision: 0,
            version: 0,
            data: Arc::new(Value::Object(serde_json::Map::new())),
            assignee: None,
            created_by: creator.into(),
            created_at: now,
            updated_at: now,
            runtime: RuntimeState::default(),
        }
    }

    pub fn is_unopened(&self) -> bool {
        self.state == CaseState::Unopened
    }

    pub fn check_not_erased(&self) -> Result<(), Refusal> {
        if self.runtime.erased {
            return Err(Refusal::NotNow("the case has been erased".into()));
        }
        Ok(())
    }

    /// Refuses someone whom one of these rules bars.
    pub fn check_four_eyes(&self, rules: &[NotBy], person: &str) -> Result<(), Refusal> {
        for rule in rules {
            // Where it is not known who was last, as in an imported case, all who did it are barred.
            let last = match rule {
                NotBy::Ever(_) => None,
                NotBy::Latest { latest } => self.runtime.performed_last.get(latest),
            };
            let people = self.runtime.performed.get(rule.name());
            if people.is_some_and(|people| people.contains(person))
                && last.is_none_or(|last| last == person)
            {
                return Err(Refusal::FourEyes(rule.name().into()));
            }
        }
        Ok(())
    }

    /// False while it waits for a peer's step or for an undo.
    pub fn is_completed(&self) -> bool {
        let waits = |attempt: &Attempt| {
            attempt.is_being_undone()
                || (attempt.awaited
                    && attempt.is_pending()
                    && attempt.waits_for() == WaitsFor::Peer)
        };
        !self.runtime.attempts.iter().any(waits)
    }

    /// Whether the state to which the case can return awaits this attempt.
    pub fn has_suspended(&self, operation: OperationId) -> bool {
        self.runtime
            .suspension
            .as_ref()
            .is_some_and(|suspension| suspension.awaited.contains(&operation))
    }

    pub fn awaits_answer_to(&self, message: MessageId) -> bool {
        self.runtime.attempts.iter().any(|attempt| {
            (attempt.message == message && attempt.is_pending())
                || attempt
                    .dispatch
                    .as_ref()
                    .is_some_and(|dispatch| dispatch.id == message)
        })
    }

    pub fn open_tasks(&self) -> impl Iterator<Item = &Attempt> {
        self.runtime
            .attempts
            .iter()
            .filter(|attempt| attempt.is_pending() && attempt.task.is_some())
    }

    pub fn attempt(&self, operation: OperationId) -> Option<&Attempt> {
        self.runtime
            .attempts
            .iter()
            .find(|attempt| attempt.operation == operation)
    }

    pub fn attempt_mut(&mut self, operation: OperationId) -> Option<&mut Attempt> {
        self.runtime
            .attempts
            .edit_where(move |attempt| attempt.operation == operation)
            .next()
    }

    /// The earliest of its running deadlines and open tasks.
    pub fn due_at(&self) -> Option<Time> {
        let tasks = self
            .open_tasks()
            .filter_map(|attempt| attempt.task.as_ref()?.due);
        tasks.chain(self.earliest_deadline()).min()
    }

    pub fn earliest_deadline(&self) -> Option<Time> {
        self.runtime
            .clocks
            .values()
            .filter_map(DeadlineClock::presses_at)
            .min()
    }

    /// Erasure waits for unsettled attempts, for calls that are still under way, and for the end of a legal hold.
    pub fn erases_at(&self) -> Option<Time> {
        let wanted_at = self.runtime.erase_at?;
        let attempts = &self.runtime.attempts;
        if self.runtime.legal_hold || !attempts.iter().all(Attempt::is_settled) {
            return None;
        }
        let calls_end_at = attempts.iter().filter_map(|attempt| attempt.call_ends_at);
        calls_end_at.chain([wanted_at]).max()
    }

    /// When its state times out.
    pub fn timeout_at(&self) -> Option<Time> {
        let mut timers = self.runtime.timers.iter();
        Some(timers.find(|timer| timer.kind == TimerKind::Timeout)?.due)
    }

    pub fn shared_notes(&self) -> i64 {
        self.runtime
            .conversation
            .map_or(0, |conversation| conversation.notes)
    }

    /// Whether the applicant has written last.
    pub fn awaits_reply(&self) -> bool {
        self.runtime
            .conversation
            .is_some_and(|conversation| conversation.awaits_reply)
    }

    pub fn needs_attention(&self) -> bool {
        !self.runtime.attention.is_empty()
    }

    pub fn wakes_at(&self) -> Option<Time> {
        let dispatches = self.runtime.attempts.iter().filter_map(Attempt::wakes_at);
        self.runtime
            .timers
            .iter()
            .map(|timer| timer.due)
            .chain(dispatches)
            .chain(self.erases_at())
            .min()
    }

    /// The latest attempt of each step that has had one, but for the `each` steps.
    pub fn latest_attempts(&self) -> BTreeMap<&str, &Attempt> {
        let plain = self
            .runtime
            .attempts
            .iter()
            .filter(|attempt| !self.runtime.runs.contains_key(&attempt.step));
        plain
            .map(|attempt| (attempt.step.as_str(), attempt))
            .collect()
    }

    pub fn links_named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Link> {
        self.runtime
            .links
            .iter()
            .filter(move |link| link.name == name)
    }

    pub fn link_to<'a>(&'a self, name: &'a str, other: CaseId) -> Option<&'a Link> {
        self.links_named(name).find(|link| link.case.id == other)
    }
}

/// Where a case is in its type's state machine.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum CaseState {
    /// The case has an identity, but nothing has opened it yet. It is never stored like this.
    Unopened,
    In(StateName),
}

impl CaseState {
    pub fn name(&self) -> Option<&StateName> {
        match self {
            Self::Unopened => None,
            Self::In(name) => Some(name),
        }
    }

    pub fn is_among(&self, states: &[StateName]) -> bool {
        self.name().is_some_and(|name| states.contains(name))
    }

    /// For an unopened case, this is text that no state can have as its name.
    pub fn as_str(&self) -> &str {
        self.name().map_or("(unopened)", StateName::as_str)
    }
}

impl PartialEq<&str> for CaseState {
    fn eq(&self, name: &&str) -> bool {
        self.name().is_some_and(|own| own == name)
    }
}

impl std::fmt::Display for CaseState {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.as_str())
    }
}

impl Serialize for CaseState {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.name().serialize(serializer)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Timeout {
    pub since: Time,
    pub term: DueDate,
}
