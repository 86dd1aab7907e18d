//! A peer's own fact: applied now, held until it fits, or too late.

use super::draft::Draft;
use super::scope::Extras;
use super::{Case, Concern, Decision, Disposition, Event, MessageStatus, Origin};
use crate::calendar::Time;
use crate::definition::{CaseType, EventRule, FieldError, Late};

pub const MAX_HELD: usize = 100;

/// The rule for this event, if the event is from the right peer, in the right shape, and in time.
pub fn admit<'a>(case_type: &'a CaseType, event: &Event, now: Time) -> Result<&'a EventRule, Disposition> {
    let rule = case_type.events.get(&event.kind).ok_or_else(|| {
        Disposition::rejected(format!(
            "version {} of `{}` does not listen for this type",
            case_type.version, case_type.name
        ))
    })?;
    if !event.is_from(&rule.peer) {
        return Err(Disposition::rejected(format!("only the peer `{}` may send this", rule.peer)));
    }
    let errors = rule.schema.as_ref().map(|schema| schema.errors(&event.data)).unwrap_or_default();
    if !errors.is_empty() {
        return Err(Disposition::rejected(format!(
            "its data does not fit the schema: {}",
            FieldError::summary(&errors)
        )));
    }
    if event.has_expired(now) { Err(Disposition::past_expiry()) } else { Ok(rule) }
}

pub(super) fn decide(case_type: &CaseType, case: &Case, event: &Event, now: Time) -> Decision {
    if let Err(disposition) = admit(case_type, event, now) {
        return Decision::Dismiss(disposition);
    }
    let mut draft = Draft::new(case_type, case, Origin::of_event(event), now);
    let disposition = match settle(&mut draft, event) {
        Some(disposition) => disposition,
        None if case.progress.held.len() >= MAX_HELD => {
            park(&mut draft, event, format!("the case holds {MAX_HELD} early events already"))
        }
        None => {
            draft.case.progress.held.push(event.clone());
            Disposition::new(MessageStatus::Held, format!("it came early: the case is in `{}`", case.state))
        }
    };
    draft.into_decision(disposition)
}

/// Settles every held event that no longer has to wait, oldest first. Applying one may free an older one.
pub(super) fn release_held(draft: &mut Draft) {
    let mut index = 0;
    while let Some(event) = draft.case.progress.held.get(index).cloned() {
        match settle(draft, &event) {
            Some(disposition) => {
                draft.case.progress.held.remove(index);
                draft.released.push((event, disposition));
                index = 0;
            }
            None => index += 1,
        }
    }
}

/// Does nothing, and gives nothing, for an event that is still early.
fn settle(draft: &mut Draft, event: &Event) -> Option<Disposition> {
    let case_type = draft.case_type;
    let rule = match admit(case_type, event, draft.now) {
        Ok(rule) => rule,
        Err(disposition) => return Some(disposition),
    };
    let fits = case_type.fits(&rule.from, &draft.case.state);
    if !fits && !draft.case.closed && case_type.can_reach(&draft.case.state, &rule.from) {
        return None;
    }
    draft.entry.origin = Origin::of_event(event);
    if !fits {
        return Some(late(draft, event, rule));
    }
    let extras = Extras { event: Some(event), ..Extras::default() };
    Some(match draft.all_or_nothing(|draft| draft.take(&rule.then, extras)) {
        Ok(()) => Disposition::APPLIED,
        Err(fault) => park(draft, event, fault.to_string()),
    })
}

fn late(draft: &mut Draft, event: &Event, rule: &EventRule) -> Disposition {
    let reason = format!("`{}` came too late: the case is in `{}`", event.kind, draft.case.state);
    if rule.late == Late::Ignore {
        draft.entry.remark = Some(reason.clone());
        draft.end_quiet_entry();
    } else {
        draft.raise(Concern::Message(event.record), reason.clone());
    }
    Disposition { tell_sender: true, ..Disposition::new(MessageStatus::Late, reason) }
}

pub(super) fn park(draft: &mut Draft, event: &Event, reason: String) -> Disposition {
    draft.raise(Concern::Message(event.record), format!("`{}` is parked: {reason}", event.kind));
    Disposition::new(MessageStatus::Parked, reason)
}
