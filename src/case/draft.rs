//! A change in the making: takes outcomes, enters states, and writes down what happened.

use std::sync::Arc;

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::scope::{Extras, scope};
use super::*;
use crate::definition::{Outcome, Outcomes, PREVIOUS, State};
use crate::expr::{Template, json};

/// Conditional `next`s can loop in ways that no check of the file can see.
const MAX_STATES_AT_ONCE: usize = 100;
const MAX_ATTENTION: usize = 50;
/// Replies to older attempts are still recognised as late, by their round.
const KEPT_ATTEMPTS_OF_A_STEP: u32 = 10;

#[derive(Clone)]
pub(super) struct Draft<'a> {
    pub case_type: &'a CaseType,
    pub case: Case,
    pub now: Time,
    /// The entry being written.
    pub entry: Entry,
    pub released: Vec<(Event, Disposition)>,
    entries: Vec<Entry>,
    ids_made: u32,
    is_visible: bool,
}

impl<'a> Draft<'a> {
    pub fn new(case_type: &'a CaseType, case: &Case, origin: Origin, now: Time) -> Self {
        let entry = blank_entry(origin, case, now);
        Self {
            case_type,
            case: case.clone(),
            now,
            entry,
            released: Vec::new(),
            entries: Vec::new(),
            ids_made: 0,
            is_visible: false,
        }
    }

    pub fn state(&self) -> Option<&'a State> {
        self.case_type.states.get(&self.case.state)
    }

    /// Takes the first outcome that holds, and then whatever the states that it enters do at once.
    pub fn take(&mut self, first: &'a Outcomes, extras: Extras) -> Result<(), Fault> {
        let mut outcomes = first;
        for hop in 0..MAX_STATES_AT_ONCE {
            let outcome = self.choose(outcomes, extras)?;
            if hop > 0 && outcome.is_empty() {
                return Ok(());
            }
            let following = self.apply(outcome, extras)?;
            self.end_entry();
            match following {
                Some(next) => outcomes = next,
                None => return Ok(()),
            }
        }
        Err(Fault::Impossible(format!("the case would pass through more than {MAX_STATES_AT_ONCE} states at once")))
    }

    /// Keeps what `work` did only if all of it succeeded.
    pub fn all_or_nothing(&mut self, work: impl FnOnce(&mut Self) -> Result<(), Fault>) -> Result<(), Fault> {
        let mut trial = self.clone();
        work(&mut trial)?;
        *self = trial;
        Ok(())
    }

    fn choose(&self, outcomes: &'a Outcomes, extras: Extras) -> Result<&'a Outcome, Fault> {
        let scope = scope(self.case_type, &self.case, extras, self.now);
        for outcome in &outcomes.0 {
            if outcome.condition.as_ref().map_or(Ok(true), |condition| condition.holds(&scope))? {
                return Ok(outcome);
            }
        }
        Err(Fault::Impossible("no outcome of the list holds".into()))
    }

    fn apply(&mut self, outcome: &'a Outcome, extras: Extras) -> Result<Option<&'a Outcomes>, Fault> {
        if let Some(patch) = &outcome.set {
            self.set(self.render(patch, extras)?)?;
        }
        // `create` may leave required fields for its `set`; without one they are still missing.
        if outcome.set.is_some() || self.case.state.is_empty() {
            let errors = self.case_type.data.schema.errors(&self.case.data);
            if !errors.is_empty() {
                return Err(Fault::Misfit(errors));
            }
        }
        for (kind, data) in &outcome.emit {
            self.publish(kind.clone(), self.render(data, extras)?);
        }
        match &outcome.to {
            Some(target) => return self.enter(target),
            None if self.entry.changes.is_empty() => {}
            None => drop(self.publish_state_of_case(self.case_type.fact_type("changed"))?),
        }
        Ok(None)
    }

    fn render(&self, template: &Template, extras: Extras) -> Result<Value, Fault> {
        let value = template.render(&scope(self.case_type, &self.case, extras, self.now))?;
        json::check(&value).map_err(|error| Fault::Impossible(format!("a computed value is unusable: {error}")))?;
        Ok(value)
    }

    fn set(&mut self, patch: Value) -> Result<(), Fault> {
        let fields = patch.as_object().ok_or_else(|| Fault::Impossible("`set` did not give an object".into()))?;
        let before = self.case.data.clone();
        json_patch::merge(Arc::make_mut(&mut self.case.data), &patch);
        let changed = fields.keys().filter(|name| before.get(name) != self.case.data.get(name));
        self.entry.changes.extend(changed.map(|name| (name.clone(), self.case.data[name].clone())));
        Ok(())
    }

    /// Gives the outcomes that the new state takes at once.
    fn enter(&mut self, target: &str) -> Result<Option<&'a Outcomes>, Fault> {
        let name = if target == PREVIOUS { self.case.progress.previous_state.as_deref() } else { Some(target) };
        let (name, state) = name
            .and_then(|name| self.case_type.states.get_key_value(name))
            .ok_or_else(|| Fault::Impossible(format!("the case has no state `{target}` to go to")))?;
        self.leave_state();
        if *name != self.case.state {
            self.case.progress.previous_state = self.entry.from.clone();
        }
        self.case.state.clone_from(name);
        self.case.closed = state.is_final;
        self.entry.to = Some(name.clone());
        let fact = self.publish_state_of_case(self.case_type.state_fact_type(name))?;

        if let Some(timeout) = &state.timeout {
            self.case.progress.timers.push(Timer { kind: TimerKind::Timeout, due: timeout.after.after(self.now) });
        }
        for (step_name, step) in state.awaits.iter().filter_map(|name| self.case_type.steps.get_key_value(name)) {
            let holds = |condition: &crate::expr::Expression| {
                condition.holds(&scope(self.case_type, &self.case, Extras::default(), self.now))
            };
            if step.condition.as_ref().map_or(Ok(true), holds)? {
                self.start_attempt(step_name, fact);
            }
        }
        Ok(state.next.as_ref().or(state.done.as_ref().filter(|_| self.case.is_completed())))
    }

    fn leave_state(&mut self) {
        self.abandon_awaited();
        self.case.progress.attempts.iter_mut().for_each(|attempt| attempt.awaited = false);
        self.case.progress.timers.retain(|timer| timer.kind != TimerKind::Timeout);
        self.drop_concern(&Concern::Timer(TimerKind::Timeout));
    }

    pub fn abandon_awaited(&mut self) {
        let progress = &mut self.case.progress;
        for attempt in
            progress.attempts.iter_mut().filter(|attempt| attempt.awaited && attempt.status == AttemptStatus::Pending)
        {
            attempt.status = AttemptStatus::Abandoned;
            progress.attention.retain(|attention| attention.about != Concern::Attempt(attempt.operation));
        }
    }

    fn start_attempt(&mut self, step: &str, message: MessageId) {
        let round = self.case.latest_attempts().get(step).map_or(0, |latest| latest.round) + 1;
        let operation = OperationId(self.make_id());
        let attempts = &mut self.case.progress.attempts;
        attempts.retain(|earlier| earlier.step != step || earlier.round + KEPT_ATTEMPTS_OF_A_STEP > round);
        attempts.push(Attempt {
            step: step.into(),
            round,
            operation,
            message,
            status: AttemptStatus::Pending,
            awaited: true,
            started_at: self.now,
            result: Value::Null,
        });
    }

    fn publish_state_of_case(&mut self, kind: String) -> Result<MessageId, Fault> {
        let published = self.case_type.publish.as_ref().map(|publish| self.render(publish, Extras::default()));
        let published = published.transpose()?.unwrap_or_else(|| Map::new().into());
        let mut data = json!({"from": self.entry.from, "to": self.case.state, "cause": self.entry.origin.cause});
        data["case"] = published;
        Ok(self.publish(kind, data))
    }

    fn publish(&mut self, kind: String, data: Value) -> MessageId {
        let id = MessageId(self.make_id());
        self.case.progress.facts += 1;
        self.entry.facts.push(Fact { id, sequence: self.case.progress.facts, kind, data });
        id
    }

    /// Unique, yet a function of the decision's arguments. The time keeps ids apart after a restored backup.
    fn make_id(&mut self) -> Uuid {
        self.ids_made += 1;
        let digest = Sha256::new()
            .chain_update(self.case.id.0)
            .chain_update(self.case.revision.to_be_bytes())
            .chain_update(self.now.timestamp_micros().to_be_bytes())
            .chain_update(self.ids_made.to_be_bytes())
            .finalize();
        uuid::Builder::from_random_bytes(digest.first_chunk().copied().unwrap_or_default()).into_uuid()
    }

    /// Flags the case, and says so in an entry and a fact. The fact has no `publish` data: that may be what failed.
    pub fn raise(&mut self, about: Concern, reason: String) {
        self.drop_concern(&about);
        let attention = &mut self.case.progress.attention;
        if attention.len() == MAX_ATTENTION {
            attention.remove(0);
        }
        attention.push(Attention { about, reason: reason.clone(), since: self.now });
        self.publish(self.case_type.fact_type("attention"), json!({"state": self.case.state, "reason": reason}));
        self.entry.remark = Some(reason);
        self.end_entry();
    }

    pub fn drop_concern(&mut self, about: &Concern) {
        self.case.progress.attention.retain(|attention| attention.about != *about);
    }

    /// Ends an entry about something that callers can see.
    pub fn end_entry(&mut self) {
        self.is_visible = true;
        self.end_quiet_entry();
    }

    /// Ends an entry that leaves the case's version as it is.
    pub fn end_quiet_entry(&mut self) {
        self.case.progress.entries += 1;
        self.entry.sequence = self.case.progress.entries;
        let next = blank_entry(self.entry.origin.clone(), &self.case, self.now);
        self.entries.push(std::mem::replace(&mut self.entry, next));
    }

    pub fn into_refusal(mut self, refusal: &Refusal, gates: Vec<GateVerdict>) -> Box<Change> {
        self.entry.refused = Some(refusal.to_string());
        self.entry.gates = gates;
        self.end_quiet_entry();
        self.into_change()
    }

    pub fn into_decision(self, disposition: Disposition) -> Decision {
        let mut change = self.into_change();
        change.disposition = Some(disposition);
        Decision::Commit(change)
    }

    pub fn into_change(mut self) -> Box<Change> {
        if self.is_visible {
            facts::release_held(&mut self);
            self.case.version += 1;
            self.case.updated_at = self.now;
        }
        let Self { mut case, mut entries, released, .. } = self;
        case.revision += 1;
        entries.iter_mut().for_each(|entry| entry.version = case.version);
        Box::new(Change { case, entries, disposition: None, released, degraded: Vec::new() })
    }
}

fn blank_entry(origin: Origin, case: &Case, at: Time) -> Entry {
    Entry {
        sequence: 0,
        at,
        version: 0,
        origin,
        from: (!case.state.is_empty()).then(|| case.state.clone()),
        to: None,
        changes: Map::new(),
        input: None,
        gates: Vec::new(),
        refused: None,
        remark: None,
        facts: Vec::new(),
    }
}
