//! A change while it is being decided: the case so far, with the entries and requests that go with it.

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::calendar::{Calendar, Time};
use crate::case::variables::{Extras, scope};
use crate::case::{
    Attention, Case, CaseMessage, Concern, Content, Disposition, Entry, Event, Fact, Fault, Item,
    MessageId, Origin, Request, Verdicts,
};
use crate::definition::{CaseType, OutcomeId, State};
use crate::expr::{Expression, JsonText, Template, json};
use crate::names::Role;

const MAX_ATTENTION: usize = 50;

#[derive(Clone)]
pub struct Draft<'a> {
    pub case_type: &'a CaseType,
    /// The case as it was before this change.
    pub before: &'a Case,
    pub case: Case,
    pub now: Time,
    /// The entry being written.
    pub entry: Entry,
    pub entries: Vec<Entry>,
    pub requests: Vec<Request>,
    pub case_messages: Vec<CaseMessage>,
    pub released: Vec<(Event, Disposition)>,
    pub outcomes: Vec<OutcomeId>,
    pub erases: bool,
    pub withdraws: Option<Item>,
    /// What the engine has found out for this decision so far.
    pub verdicts: Option<&'a Verdicts>,
    /// A team whose members must be looked up before the change can be decided.
    pub wants_roster: Option<Role>,
    /// An `own` caller who sees this change even if the others do not.
    pub witness: Option<String>,
    ids_made: u32,
    /// Whether an entry so far is about something that raises the case's version.
    pub raises_version: bool,
}

impl<'a> Draft<'a> {
    pub fn new(case_type: &'a CaseType, case: &'a Case, origin: Origin, now: Time) -> Self {
        Self {
            case_type,
            before: case,
            witness: None,
            case: case.clone(),
            now,
            entry: blank_entry(origin, case, now),
            entries: Vec::new(),
            requests: Vec::new(),
            case_messages: Vec::new(),
            released: Vec::new(),
            outcomes: Vec::new(),
            erases: false,
            withdraws: None,
            verdicts: None,
            wants_roster: None,
            ids_made: 0,
            raises_version: false,
        }
    }

    pub fn knowing(self, verdicts: &'a Verdicts) -> Self {
        Self {
            verdicts: Some(verdicts),
            ..self
        }
    }

    pub fn calendar(&self) -> &'a Calendar {
        self.case_type.calendar(&self.case.tenant)
    }

    pub fn state(&self) -> Option<&'a State> {
        self.case_type.states.get(self.case.state.as_str())
    }

    /// Keeps what `work` did only if all of it succeeded.
    pub fn all_or_nothing(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mut trial = self.clone();
        work(&mut trial)?;
        *self = trial;
        Ok(())
    }

    pub fn render(&self, template: &Template, extras: Extras) -> Result<Value, Fault> {
        let value = template.render(&scope(self.case_type, &self.case, extras, self.now))?;
        json::check(&value)
            .map_err(|error| Fault::Impossible(format!("a computed value is unusable: {error}")))?;
        Ok(value)
    }

    /// An absent condition holds.
    pub fn holds(&self, condition: &Option<Expression>, extras: Extras) -> Result<bool, Fault> {
        let Some(condition) = condition else {
            return Ok(true);
        };
        Ok(condition.holds(&scope(self.case_type, &self.case, extras, self.now))?)
    }

    /// Remembers who did an action or a task, for `not_by`.
    pub fn record_performer(&mut self, action: &str, actor: &str) {
        let runtime = &mut self.case.runtime;
        let people = runtime.performed.entry(action.into()).or_default();
        people.insert(actor.into());
        if people.len() > 1 {
            runtime.performed_last.insert(action.into(), actor.into());
        }
    }

    /// A fact of casework's own, with what the type's `publish` says and `more` beside it.
    pub fn publish_about_case(
        &mut self,
        kind: String,
        more: impl IntoIterator<Item = (&'static str, Value)>,
    ) -> Result<(), Fault> {
        let published = match &self.case_type.publish {
            Some(template) => self.render(template, Extras::default())?,
            None => Map::new().into(),
        };
        let mut data = json!({"from": self.entry.from, "to": self.case.state, "cause": self.entry.origin.cause});
        data["case"] = published;
        for (name, value) in more {
            data[name] = value;
        }
        self.publish(kind, data);
        Ok(())
    }

    pub fn publish(&mut self, kind: String, data: Value) {
        let id = MessageId(self.make_id());
        let data = JsonText::of(&data);
        self.tell_linked_cases(&kind, &data);
        self.case.runtime.facts += 1;
        self.entry.content.facts.push(Fact {
            id,
            sequence: self.case.runtime.facts,
            kind,
            data,
        });
    }

    /// Puts all of the case's data into the entry, as for a case that is new.
    pub fn record_all_data(&mut self) {
        let fields = self.case.data.as_object().into_iter().flatten();
        self.entry.content.changes = fields
            .map(|(name, value)| (name.clone(), JsonText::of(value)))
            .collect();
    }

    /// The id is derived from the case and the time, because `decide` must be deterministic. The time
    /// keeps it from repeating when a backup is restored and a revision comes round again.
    pub fn make_id(&mut self) -> Uuid {
        self.ids_made += 1;
        let digest = Sha256::new()
            .chain_update(self.case.id.0)
            .chain_update(self.case.revision.to_be_bytes())
            .chain_update(self.now.timestamp_micros().to_be_bytes())
            .chain_update(self.ids_made.to_be_bytes())
            .finalize();
        uuid::Builder::from_random_bytes(digest.first_chunk().copied().unwrap_or_default())
            .into_uuid()
    }

    /// An id that sorts by the time, as those of cases and of the inbox do.
    pub fn make_timed_id(&mut self) -> Uuid {
        let millis = self.now.timestamp_millis().try_into().unwrap_or_default();
        let random = self.make_id().into_bytes();
        uuid::Builder::from_unix_timestamp_millis(
            millis,
            &random.last_chunk().copied().unwrap_or_default(),
        )
        .into_uuid()
    }

    pub fn remark(&mut self, remark: impl Into<String>) {
        self.entry.remarks.push(remark.into());
    }

    /// Makes the case need attention, and says so in an entry and a fact. The fact does not carry the
    /// `publish` data, since working that out may be what failed.
    pub fn raise(&mut self, about: Concern, reason: String) {
        self.drop_concern(&about);
        let attention = &mut self.case.runtime.attention;
        // Peers can send any number of messages, so the oldest reason about a message makes room.
        if attention.len() >= MAX_ATTENTION
            && let Some(oldest) = attention
                .iter()
                .position(|each| matches!(each.about, Concern::Message(_)))
        {
            attention.remove(oldest);
        }
        attention.push(Attention {
            about,
            reason: reason.clone(),
            since: self.now,
        });
        self.publish(
            self.case_type.fact_type("attention"),
            json!({"state": self.case.state, "reason": reason}),
        );
        self.remark(reason);
        self.end_entry();
    }

    pub fn drop_concern(&mut self, about: &Concern) {
        self.case
            .runtime
            .attention
            .retain(|attention| attention.about != *about);
    }

    /// Ends an entry about a change that raises the case's version.
    pub fn end_entry(&mut self) {
        self.raises_version = true;
        self.end_quiet_entry();
    }

    /// Ends an entry that leaves the case's version as it is.
    pub fn end_quiet_entry(&mut self) {
        self.case.runtime.entries += 1;
        self.entry.sequence = self.case.runtime.entries;
        let next = blank_entry(self.entry.origin.clone(), &self.case, self.now);
        self.entries.push(std::mem::replace(&mut self.entry, next));
    }

    /// The version that the case will have after this change.
    pub fn coming_version(&self) -> i64 {
        self.case.version + i64::from(self.raises_version)
    }
}

fn blank_entry(origin: Origin, case: &Case, at: Time) -> Entry {
    Entry {
        sequence: 0,
        at,
        version: 0,
        type_version: 0,
        origin,
        from: case.state.name().cloned(),
        to: None,
        gates: Vec::new(),
        refused: None,
        remarks: Vec::new(),
        asked: Vec::new(),
        reason: None,
        document: None,
        entered_at: None,
        starts_over: false,
        is_note: false,
        shared: None,
        content: Content::default(),
    }
}
