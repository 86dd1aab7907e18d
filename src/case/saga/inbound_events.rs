//! An event that a peer publishes of its own accord, as opposed to a reply. It is applied now, held until it fits, or too late.

use serde_json::Value;

use crate::calendar::Time;
use crate::case::draft::Draft;
use crate::case::saga::Received;
use crate::case::saga::matching::check_match;
use crate::case::variables::{self, Extras};
use crate::case::{
    Concern, Disposition, Event, Fault, MAX_REFERENCE_BYTES, MessageStatus, Origin, Purpose,
    is_reference,
};
use crate::definition::{CaseType, EventRule, FieldError, Late, Outcomes};

pub const MAX_HELD: usize = 100;

/// The rule for this event, if the event is from the right peer, in the right shape, and in time.
pub fn admit<'a>(
    case_type: &'a CaseType,
    event: &Event,
    now: Time,
) -> Result<&'a EventRule, Disposition> {
    let rule = case_type.events.get(&event.kind).ok_or_else(|| {
        Disposition::rejected(format!(
            "version {} of `{}` does not listen for this type",
            case_type.version, case_type.name
        ))
    })?;
    let link = match event.from_case.as_ref().map(|from| &from.purpose) {
        Some(Purpose::Fact { link, .. }) => Some(link),
        _ => None,
    };
    if link != rule.link.as_ref() {
        return Err(Disposition::rejected(format!(
            "this is heard only from `{}`",
            rule.sender()
        )));
    }
    if let Some(peer) = &rule.peer
        && !event.is_from(peer)
    {
        return Err(Disposition::rejected(format!(
            "only the peer `{peer}` may send this: its `source`, or who sent it, is not that peer's"
        )));
    }
    let errors = rule
        .schema
        .as_ref()
        .map(|schema| schema.errors(&event.data))
        .unwrap_or_default();
    if !errors.is_empty() {
        return Err(Disposition::rejected(format!(
            "its data does not fit the schema: {}",
            FieldError::summary(&errors)
        )));
    }
    if event.has_expired(now) {
        Err(Disposition::past_expiry())
    } else {
        Ok(rule)
    }
}

/// The reference by which this rule finds the event's case, if it goes by one.
pub fn reference_of(rule: &EventRule, event: &Event) -> Result<Option<String>, Disposition> {
    let Some(template) = &rule.reference else {
        return Ok(None);
    };
    let rendered = template.render(&|name| (name == "event").then(|| variables::event(event)));
    match rendered.map_err(|error| Disposition::new(MessageStatus::Parked, error))? {
        Value::Number(number) => Ok(Some(number.to_string())),
        Value::String(text) if is_reference(&text) => Ok(Some(text)),
        _ => Err(Disposition::rejected(format!(
            "its reference must be text of 1 to {MAX_REFERENCE_BYTES} bytes"
        ))),
    }
}

pub fn apply_peer_event(draft: &mut Draft, event: &Event) -> Received {
    let rule = match admit(draft.case_type, event, draft.now) {
        Ok(rule) => rule,
        Err(disposition) => return Received::Dismissed(disposition),
    };
    if rule.matches.is_some()
        && let Err(disposition) = check_match(draft.case_type, &draft.case, rule, event)
    {
        return Received::Dismissed(disposition);
    }
    if let Some(outcomes) = &rule.create {
        return open(draft, outcomes, event);
    }
    Received::Recorded(settle(draft, event).unwrap_or_else(|| hold(draft, event)))
}

fn hold(draft: &mut Draft, event: &Event) -> Disposition {
    if draft.case.runtime.held.len() >= MAX_HELD {
        return park(
            draft,
            event,
            format!("the case holds {MAX_HELD} early events already"),
        );
    }
    draft.case.runtime.held.push(event.clone());
    Disposition::new(
        MessageStatus::Held,
        format!("it came early: the case is in `{}`", draft.case.state),
    )
}

fn open<'a>(draft: &mut Draft<'a>, outcomes: &'a Outcomes, event: &Event) -> Received {
    if !draft.case.is_unopened() {
        return Received::Dismissed(Disposition::new(
            MessageStatus::Duplicate,
            "a case with its reference exists",
        ));
    }
    draft.case.data = draft.case_type.data.with_defaults(&draft.case.data);
    draft.record_all_data();
    draft.record_event(event);
    match draft.take(outcomes, Extras::of_event(event)) {
        Ok(()) => Received::Recorded(Disposition::APPLIED),
        Err(fault @ Fault::Misfit(_)) => Received::Dismissed(Disposition::rejected(fault)),
        Err(fault) => Received::Dismissed(Disposition::new(MessageStatus::Parked, fault)),
    }
}

/// Settles every held event that no longer has to wait, oldest first. Applying one may free an older one.
pub fn release_held(draft: &mut Draft) {
    let mut index = 0;
    while let Some(event) = draft.case.runtime.held.get(index).cloned() {
        match settle(draft, &event) {
            Some(disposition) => {
                draft.case.runtime.held.remove(index);
                draft.released.push((event, disposition));
                index = 0;
            }
            None => index += 1,
        }
    }
}

/// Applies the event, or finds it too late. An event that is still early gives `None`.
fn settle(draft: &mut Draft, event: &Event) -> Option<Disposition> {
    let case_type = draft.case_type;
    let rule = match admit(case_type, event, draft.now) {
        Ok(rule) => rule,
        Err(disposition) => return Some(disposition),
    };
    let fits = case_type.fits(&rule.from, draft.case.state.as_str()) && !draft.case.runtime.erased;
    if !fits && !draft.case.closed && case_type.can_reach(draft.case.state.as_str(), &rule.from) {
        return None;
    }
    draft.entry.origin = Origin::of_event(event);
    draft.record_event(event);
    if !fits {
        return Some(late(draft, event, rule));
    }
    let extras = Extras::of_event(event);
    Some(
        match draft.all_or_nothing(|draft| draft.take(&rule.then, extras)) {
            Ok(()) => Disposition::APPLIED,
            Err(fault) => park(draft, event, fault.to_string()),
        },
    )
}

fn late(draft: &mut Draft, event: &Event, rule: &EventRule) -> Disposition {
    let reason = format!(
        "`{}` came too late: the case is in `{}`",
        event.kind, draft.case.state
    );
    if rule.late == Late::Ignore {
        draft.remark(reason.clone());
        draft.end_quiet_entry();
    } else {
        draft.raise(Concern::Message(event.record), reason.clone());
    }
    Disposition {
        tell_sender: true,
        ..Disposition::new(MessageStatus::Late, reason)
    }
}

pub fn park(draft: &mut Draft, event: &Event, reason: String) -> Disposition {
    draft.raise(
        Concern::Message(event.record),
        format!("`{}` is parked: {reason}", event.kind),
    );
    Disposition::new(MessageStatus::Parked, reason)
}
