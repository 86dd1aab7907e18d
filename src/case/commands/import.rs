//! Opens a case that is imported from another system, or puts a mended row in the place of one that nothing
//! has touched since its import. No gate runs, and nothing is sent.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::calendar::Time;
use crate::case::assignment::check_person;
use crate::case::draft::Draft;

use crate::case::{
    Assignment, Case, CaseState, Cause, Command, Fault, ImportMark, Refusal, RuntimeState,
    TimerKind,
};
use crate::config::suggestion;
use crate::definition::{CREATE, CaseType, State, Step};
use crate::names::{Role, StateName};

/// The name of an imported entry whose action is not known.
pub const IMPORTED: &str = "imported";

/// The command's input is the data, and the number is the unopened case's.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Imported {
    pub state: StateName,
    /// Where `to: previous` leads, if the history does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous_state: Option<StateName>,
    pub assignee: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub team: Option<Role>,
    /// When it entered its state, if the history does not say.
    pub updated_at: Option<Time>,
    /// When it entered its state, if that is final and the history does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub closed_at: Option<Time>,
    /// Oldest first.
    pub history: Vec<PastEntry>,
    /// Who did each action, beside those in the history. It counts for `not_by`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub performed: BTreeMap<String, BTreeSet<String>>,
    /// The job fills in these three from the rest of its row.
    #[serde(skip)]
    pub created_by: Option<String>,
    #[serde(skip)]
    pub created_at: Option<Time>,
    #[serde(skip)]
    pub fingerprint: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PastEntry {
    pub at: Time,
    pub actor: Option<String>,
    /// Counts for `not_by`.
    pub action: Option<String>,
    pub to: Option<StateName>,
    pub note: Option<String>,
}

impl Case {
    /// Whether it was imported, and nothing has happened to it since.
    pub fn is_as_imported(&self) -> bool {
        match &self.runtime.import_mark {
            Some(mark) => mark.entries == self.runtime.entries && self.runtime.held.is_empty(),
            None => self.runtime.imported && self.revision == 1,
        }
    }
}

pub fn import(draft: &mut Draft, command: &Command, imported: &Imported) -> Result<(), Refusal> {
    let now = draft.now;
    let replaced_state = draft.case.state.name().cloned();
    if replaced_state.is_some() {
        start_over(draft, imported)?;
    }
    let state = resting_state(draft.case_type, &imported.state)?;
    if imported.closed_at.is_some() && !state.is_final {
        return Err(Refusal::invalid(
            "/closedAt",
            "is given, but the state is not final",
        ));
    }
    let assignment = Assignment {
        assignee: Some(imported.assignee.clone()),
        team: Some(imported.team.clone()),
    };
    assignment.check(draft.case_type)?;
    check_people_and_times(&draft.case, imported, now)?;
    draft.case.data = draft.case_type.data.with_defaults(&command.input);
    draft.check_data().map_err(|fault| match fault {
        Fault::Misfit(errors) => Refusal::InvalidInput(errors),
        other => other.into(),
    })?;
    draft.record_performer(CREATE, &draft.case.created_by.clone());

    let entered_at = replay_history(draft, imported)?;
    let last_known = imported
        .closed_at
        .map_or(entered_at, |closed_at| closed_at.max(entered_at));
    let updated_at = imported.updated_at.unwrap_or(last_known);
    if draft.case.state != imported.state.as_str() {
        // With no history, the deadlines run from its creation.
        if draft.case.is_unopened() {
            draft.now = draft.case.created_at;
            draft.case.state = CaseState::In(imported.state.clone());
            draft.move_clocks()?;
        }
        draft.now = imported.closed_at.unwrap_or(updated_at);
        draft.arrive(&imported.state, state)?;
        draft.entry.entered_at = Some(draft.now);
    }
    // The earlier system is taken to have asked the peers, whose replies still count.
    for step in &state.awaits {
        draft.start_awaited(step)?;
    }
    for (action, actors) in &imported.performed {
        let runtime = &mut draft.case.runtime;
        let known = runtime.performed.entry(action.clone()).or_default();
        // This list has no order, so it cannot say who was last.
        if !known.is_superset(actors) {
            known.extend(actors.iter().cloned());
            runtime.performed_last.remove(action);
        }
        draft.remark(format!(
            "`{action}` was done earlier, by {}",
            actors.iter().join(", ")
        ));
    }
    if replaced_state.is_some() {
        draft.remark("this replaces what was imported before");
    }
    if imported.previous_state.is_some() {
        draft
            .case
            .runtime
            .previous_state
            .clone_from(&imported.previous_state);
    }
    draft.case.assignee.clone_from(&imported.assignee);
    draft.case.runtime.team.clone_from(&imported.team);
    draft.record_all_data();
    draft.entry.at = now;
    draft.end_entry();

    silence(draft, now);
    // The first entries of a replacement go on from where the earlier import left the case.
    for entry in draft
        .entries
        .iter_mut()
        .filter(|entry| entry.from.is_none())
    {
        entry.from.clone_from(&replaced_state);
    }
    let runtime = &mut draft.case.runtime;
    runtime.imported = true;
    runtime.import_mark = Some(ImportMark {
        fingerprint: imported.fingerprint.clone(),
        entries: runtime.entries,
    });
    draft.now = updated_at;
    Ok(())
}

/// Takes the case back to before it was opened. Its history stays, and the new entries follow it.
fn start_over(draft: &mut Draft, imported: &Imported) -> Result<(), Refusal> {
    let case = &mut draft.case;
    if !case.is_as_imported() {
        return Err(Refusal::NotNow(
            "the case has changed since its import, so it cannot be replaced".into(),
        ));
    }
    case.state = CaseState::Unopened;
    case.closed_at = None;
    case.runtime = RuntimeState {
        entries: case.runtime.entries,
        own: std::mem::take(&mut case.runtime.own),
        ..RuntimeState::default()
    };
    case.created_at = imported.created_at.unwrap_or(case.created_at);
    if let Some(creator) = &imported.created_by {
        case.created_by.clone_from(creator);
    }
    draft.entry.from = None;
    draft.entry.starts_over = true;
    Ok(())
}

/// A case can be imported only into a state that it can rest in, as nothing is sent to move it on.
fn resting_state<'a>(case_type: &'a CaseType, name: &StateName) -> Result<&'a State, Refusal> {
    let state = case_type.states.get(name).ok_or_else(|| {
        let help = suggestion(name, case_type.states.keys().map(StateName::as_str));
        Refusal::invalid("/state", format!("is not a state; {help}"))
    })?;
    let mut awaited = state
        .awaits
        .iter()
        .filter_map(|step| case_type.steps.get(step));
    // A reply about one of several items must name its request, and none was sent.
    let needs_sending = |step: &Step| {
        step.forward()
            .is_some_and(|leg| leg.done.is_none() || step.each.is_some())
    };
    if state.next.is_some() || awaited.any(needs_sending) {
        return Err(Refusal::invalid(
            "/state",
            "is one that only sending something would move a case out of; import it into the state before",
        ));
    }
    Ok(state)
}

fn check_people_and_times(case: &Case, imported: &Imported, now: Time) -> Result<(), Refusal> {
    check_person("/createdBy", Some(&case.created_by))?;
    for actor in imported.performed.values().flatten() {
        check_person("/performed", Some(actor))?;
    }
    let mut times = vec![case.created_at];
    times.extend(imported.history.iter().map(|entry| entry.at));
    times.extend(imported.updated_at);
    times.push(now);
    let is_closing_in_order = imported
        .closed_at
        .is_none_or(|closed_at| (case.created_at..=now).contains(&closed_at));
    if !times.is_sorted() || !is_closing_in_order {
        return Err(Refusal::invalid(
            "",
            "its dates must run forward: createdAt, the history, closedAt or updatedAt, and none in the future",
        ));
    }
    Ok(())
}

/// Lives through the given history at its own times, which sets the clocks. Returns the time of its last entry.
fn replay_history(draft: &mut Draft, imported: &Imported) -> Result<Time, Refusal> {
    let case_type = draft.case_type;
    let own_origin = draft.entry.origin.clone();
    for past in &imported.history {
        draft.now = past.at;
        let entry = &mut draft.entry;
        entry.at = past.at;
        entry.origin.cause = Cause::Action;
        entry.origin.name = past.action.clone().unwrap_or_else(|| IMPORTED.into());
        entry.origin.actor.clone_from(&past.actor);
        entry.is_note = past.note.is_some();
        entry.content.note.clone_from(&past.note);
        if let Some(action) = &past.action
            && let Some(actor) = &past.actor
        {
            draft.record_performer(action, actor);
        }
        if let Some(to) = &past.to {
            match case_type.states.get(to) {
                Some(state) => draft.arrive(to, state)?,
                None => draft.remark(format!("entered `{to}`, a state of the earlier system")),
            }
        }
        draft.end_entry();
    }
    draft.entry.origin = own_origin;
    Ok(imported
        .history
        .last()
        .map_or(draft.case.created_at, |last| last.at))
}

/// Drops all that would tell others of the case's past: facts, requests, and warnings and reminders that are overdue.
fn silence(draft: &mut Draft, now: Time) {
    let runtime = &mut draft.case.runtime;
    for attempt in runtime.attempts.edit_where(|_| true) {
        attempt.dispatch = None;
    }
    runtime.timers.retain(|timer| {
        timer.due > now || !matches!(timer.kind, TimerKind::Warning(_) | TimerKind::Remind(_))
    });
    runtime.facts = 0;
    for entry in &mut draft.entries {
        entry.content.facts.clear();
    }
}
