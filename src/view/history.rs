//! A case's history as the API shows it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::refusal::CHECK_UNAVAILABLE;
use super::{LinkChangeView, Visible};
use crate::calendar::Time;
use crate::case::{
    BlobId, Cause, Document, Entry, FieldValues, GateResult, GateVerdict, Origin, Side,
};

use crate::names::StateName;

type Fields = Map<String, Value>;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = HistoryEntry)]
pub struct EntryView {
    pub sequence: i64,
    #[schema(value_type = String, format = DateTime)]
    pub at: Time,
    /// A caller's id or a peer's source.
    pub actor: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actor_name: Option<String>,
    pub cause: EntryCause,
    /// The action, the event's type or the timer.
    pub name: String,
    #[schema(value_type = Option<String>)]
    pub from: Option<StateName>,
    /// The state entered, if any.
    #[schema(value_type = Option<String>)]
    pub to: Option<StateName>,
    /// The new value of each top-level field that changed; null for one that was removed.
    #[schema(value_type = Object)]
    pub changes: Value,
    /// The value that each of those had; null for one that is new. Absent where the case begins, and from the staff's
    /// entries that version 0.1.0 wrote.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub before: Option<Value>,
    /// What the caller sent. For `create`, the data as it was submitted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Value>,
    pub gates: Vec<GateVerdict>,
    /// Present if the action was refused: why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused: Option<String>,
    /// What else happened, in words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
    /// The facts, requests and calls that it gave rise to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sent: Vec<String>,
    /// Why an operator did it, or the `reason` that a caller gave.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// Present if `own` callers see the note: whose it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared_by: Option<Side>,
    /// The note or the document of this entry has been withdrawn.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub withdrawn: bool,
    /// The document that was uploaded, verified or withdrawn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub document: Option<uuid::Uuid>,
    /// The links that were made or removed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<LinkChangeView>,
    /// Null for an `own` caller, unless the request was theirs.
    pub correlation_id: Option<String>,
}

/// What brought an entry about.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = Cause)]
pub enum EntryCause {
    Action,
    Message,
    Timer,
    Operator,
    /// For an `own` caller: anything that they did not do themselves.
    Office,
}

impl From<Cause> for EntryCause {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::Action => Self::Action,
            Cause::Message => Self::Message,
            Cause::Timer => Self::Timer,
            Cause::Operator => Self::Operator,
        }
    }
}

/// Turns a case's entries, given oldest first, into those that its caller sees.
///
/// An `own` caller gets an entry only if it shows them something new, and those are numbered without
/// gaps. That depends on all earlier entries, so their history is always read from its start.
pub struct HistoryReader<'a> {
    case: &'a Visible,
    shown: i64,
    /// The data as the entries so far have shown it.
    data: Fields,
    /// The time and origin of the last entry. The entries of one input share them.
    last_input: Option<(Time, Origin)>,
}

impl Visible {
    pub fn history(&self) -> HistoryReader<'_> {
        HistoryReader {
            case: self,
            shown: 0,
            data: Map::new(),
            last_input: None,
        }
    }
}

impl HistoryReader<'_> {
    /// The stored entry after which to begin reading, for the caller's entries after this one.
    pub fn start_for(&self, sequence: i64) -> i64 {
        self.case.for_staff(sequence).unwrap_or(0)
    }

    pub fn show(&mut self, entry: Entry) -> Option<EntryView> {
        if self.case.mask().is_staff_view() {
            Some(self.case.staff_entry(entry))
        } else {
            self.own_part(entry)
        }
    }

    fn own_part(&mut self, entry: Entry) -> Option<EntryView> {
        let input = Some((entry.at, entry.origin.clone()));
        let begins_input = std::mem::replace(&mut self.last_input, input) != self.last_input;
        let is_theirs = entry.origin.cause == Cause::Action
            && entry.origin.actor.as_deref() == Some(self.case.viewer());
        let note = self.case.text_of_note(&entry);
        let is_withdrawn_note = entry.shared.is_some() && self.case.is_withdrawn_note(&entry);
        let mask = self.case.mask();
        let input = self.case.input_of(&entry).filter(|_| is_theirs);
        let (changes, before) = self.new_values(self.case.values(&entry.content.changes));
        let shown =
            |state: Option<StateName>| state.map(|state| StateName::from(mask.state(&state)));
        let from = shown(entry.from);
        let to = shown(entry.to).filter(|to| Some(to) != from.as_ref());
        let document = self
            .case
            .document_of(entry.document)
            .filter(|document| self.case.may_read(document));
        let is_their_command = is_theirs && begins_input && !entry.is_note;
        if !is_their_command
            && to.is_none()
            && changes.is_empty()
            && document.is_none()
            && entry.shared.is_none()
        {
            return None;
        }
        self.shown += 1;
        let mut view = EntryView {
            sequence: self.shown,
            at: entry.at,
            actor: None,
            actor_name: None,
            cause: EntryCause::Office,
            name: "update".into(),
            before: (from.is_some() && !before.is_empty()).then_some(before.into()),
            from,
            to,
            changes: changes.into(),
            input: None,
            gates: Vec::new(),
            refused: None,
            remarks: Vec::new(),
            sent: Vec::new(),
            reason: None,
            note,
            shared_by: entry.shared.map(|shared| shared.from),
            withdrawn: is_withdrawn_note || document.is_some_and(|document| document.is_withdrawn),
            document: document.map(|document| document.id.0),
            links: Vec::new(),
            correlation_id: None,
        };
        // Callers may see what they sent, and were told, themselves.
        if is_theirs {
            view.actor = entry.origin.actor;
            view.cause = EntryCause::Action;
            view.name = entry.origin.name;
            view.input = input;
            view.reason = entry.content.reason;
            view.links = entry.content.links.into_iter().map(Into::into).collect();
            view.refused = entry.refused.map(|reason| as_told(reason, &entry.gates));
            view.correlation_id = Some(entry.origin.trace.correlation_id);
        }
        Some(view)
    }

    /// Leaves out a field in which only a hidden part has changed. Gives the others' earlier values too.
    fn new_values(&mut self, mut changes: Fields) -> (Fields, Fields) {
        changes.retain(|name, value| self.data.get(name) != Some(value));
        let mut before = Fields::new();
        for (name, value) in &changes {
            let earlier = self.data.insert(name.clone(), value.clone());
            before.insert(name.clone(), earlier.unwrap_or_default());
        }
        (changes, before)
    }
}

/// The stored reason for a gate's outage names the peer.
fn as_told(reason: String, gates: &[GateVerdict]) -> String {
    let has = |result| gates.iter().any(|verdict| verdict.result == result);
    if has(GateResult::Unavailable) && !has(GateResult::Refused) {
        CHECK_UNAVAILABLE.into()
    } else {
        reason
    }
}

impl Visible {
    fn staff_entry(&self, entry: Entry) -> EntryView {
        let input = self.input_of(&entry).filter(|_| self.mask().shows_file());
        let mut changes = self.values(&entry.content.changes);
        let mut before = self.values(&entry.content.before);
        // Only a hidden part of these has changed.
        changes.retain(|name, value| before.get(name) != Some(value));
        before.retain(|name, _| changes.contains_key(name));
        let is_withdrawn_note = self.is_withdrawn_note(&entry);
        let note = self.text_of_note(&entry);
        let document = self.document_of(entry.document);
        let facts = entry.content.facts.into_iter().map(|fact| fact.kind);
        EntryView {
            sequence: entry.sequence,
            at: entry.at,
            actor: entry.origin.actor,
            actor_name: None,
            cause: entry.origin.cause.into(),
            name: entry.origin.name,
            from: entry.from,
            to: entry.to,
            changes: changes.into(),
            before: (!before.is_empty()).then_some(before.into()),
            input,
            gates: entry.gates,
            refused: entry.refused,
            remarks: entry.remarks,
            sent: facts.chain(entry.asked).collect(),
            reason: entry
                .reason
                .or(self.for_file_readers(entry.content.reason).flatten()),
            note,
            shared_by: entry.shared.map(|shared| shared.from),
            withdrawn: is_withdrawn_note || document.is_some_and(|document| document.is_withdrawn),
            document: entry.document.map(|id| id.0),
            links: entry.content.links.into_iter().map(Into::into).collect(),
            correlation_id: Some(entry.origin.trace.correlation_id),
        }
    }

    fn input_of(&self, entry: &Entry) -> Option<Value> {
        if entry.content.is_as_submitted {
            return Some(self.values(&entry.content.changes).into());
        }
        if entry.content.input.is_null() {
            return None;
        }
        let input = Cow::Owned(entry.content.input.parse());
        Some(self.mask().given(&entry.origin.name, input).into_owned())
    }

    /// What the caller may see of these values of the data.
    fn values(&self, values: &FieldValues) -> Fields {
        let parsed = values
            .iter()
            .map(|(name, value)| (name.clone(), value.parse()));
        match self.mask().data(Cow::Owned(parsed.collect())).into_owned() {
            Value::Object(shown) => shown,
            _ => Fields::new(),
        }
    }

    fn document_of(&self, id: Option<BlobId>) -> Option<&Document> {
        let id = id?;
        self.case
            .runtime
            .documents
            .iter()
            .find(|document| document.id == id)
    }
}
