//! A peer's answer to a step: which attempt it is about, and what that does to the case.

use super::draft::Draft;
use super::facts::park;
use super::scope::Extras;
use super::{Attempt, AttemptStatus, Case, Concern, Decision, Disposition, Event, Fault, MessageStatus, Origin};
use crate::calendar::Time;
use crate::definition::{CaseType, Reply};

enum Match {
    Attempt(usize, Reply),
    /// One so old that the case no longer lists it.
    Forgotten,
    Ambiguous(&'static str),
}

pub(super) fn decide(case_type: &CaseType, case: &Case, event: &Event, now: Time) -> Decision {
    let found = match find_attempt(case_type, case, event) {
        Ok(_) if event.has_expired(now) => return Decision::Dismiss(Disposition::past_expiry()),
        Ok(found) => found,
        Err(reason) => return Decision::Dismiss(Disposition::rejected(reason)),
    };
    let mut draft = Draft::new(case_type, case, Origin::of_event(event), now);
    let disposition = match found {
        Match::Attempt(index, reply) => answer(&mut draft, index, reply, event),
        Match::Forgotten => record_late(&mut draft, "it answers an attempt of long ago".into()),
        Match::Ambiguous(reason) => park(&mut draft, event, reason.into()),
    };
    draft.into_decision(disposition)
}

fn find_attempt(case_type: &CaseType, case: &Case, event: &Event) -> Result<Match, String> {
    let meaning = |step: &str| case_type.steps.get(step).filter(|step| event.is_from(&step.peer))?.reply(&event.kind);
    if !case_type.steps.keys().any(|step| meaning(step).is_some()) {
        return Err("it is not from the peer that the step asks".into());
    }
    let attempts = case.progress.attempts.iter().enumerate();
    let candidates: Vec<(usize, &Attempt, Reply)> =
        attempts.filter_map(|(index, attempt)| Some((index, attempt, meaning(&attempt.step)?))).collect();
    let Some((_, oldest, _)) = candidates.first() else {
        return Err("the case has not started the step that this answers".into());
    };
    let cause = event.causation_id.as_deref().map(|id| id.parse().ok());
    let named: Vec<_> =
        candidates.iter().filter(|(_, attempt, _)| cause.is_none_or(|id| id == Some(attempt.message.0))).collect();
    Ok(match named[..] {
        [&(index, _, reply)] => Match::Attempt(index, reply),
        [] if oldest.round > 1 => Match::Forgotten,
        [] => Match::Ambiguous("its `causationid` names no message that this step sent"),
        _ => Match::Ambiguous("it fits more than one attempt; a `causationid` must say which"),
    })
}

fn answer(draft: &mut Draft, index: usize, reply: Reply, event: &Event) -> Disposition {
    let Some(Attempt { step, status, operation, .. }) = draft.case.progress.attempts.get(index).cloned() else {
        return Disposition::rejected("its attempt is gone");
    };
    match (status, reply) {
        (AttemptStatus::Pending, Reply::Error) => {
            draft.raise(Concern::Attempt(operation), format!("the peer reported an error for the step `{step}`"));
            Disposition::APPLIED
        }
        (AttemptStatus::Pending, _) => match draft.all_or_nothing(|draft| end_attempt(draft, index, reply, event)) {
            Ok(()) => Disposition::APPLIED,
            Err(fault) => park(draft, event, fault.to_string()),
        },
        (AttemptStatus::Done, Reply::Failed) | (AttemptStatus::Failed, Reply::Done) => {
            let reason = format!("`{}` contradicts the peer's earlier answer to the step `{step}`", event.kind);
            draft.raise(Concern::Message(event.record), reason.clone());
            Disposition::new(MessageStatus::Late, reason)
        }
        (AttemptStatus::Done | AttemptStatus::Failed, _) => {
            record_late(draft, format!("the step `{step}` was answered already"))
        }
        (AttemptStatus::Abandoned, _) => {
            record_late(draft, format!("the case no longer waits for this attempt of `{step}`"))
        }
    }
}

fn end_attempt(draft: &mut Draft, index: usize, reply: Reply, event: &Event) -> Result<(), Fault> {
    if let Some(attempt) = draft.case.progress.attempts.get_mut(index) {
        attempt.status = if reply == Reply::Done { AttemptStatus::Done } else { AttemptStatus::Failed };
        attempt.result = event.data.clone();
        let operation = attempt.operation;
        draft.drop_concern(&Concern::Attempt(operation));
    }
    if reply == Reply::Failed {
        // The first failure ends the wait, also if its outcome stays in the state.
        draft.abandon_awaited();
    }
    let outcomes = draft.state().and_then(|state| match reply {
        Reply::Done => state.done.as_ref().filter(|_| draft.case.is_completed()),
        _ => state.failed.as_ref(),
    });
    match outcomes {
        Some(outcomes) => draft.take(outcomes, Extras { event: Some(event), ..Extras::default() })?,
        None => draft.end_entry(),
    }
    Ok(())
}

fn record_late(draft: &mut Draft, reason: String) -> Disposition {
    draft.entry.remark = Some(format!("late: {reason}"));
    draft.end_quiet_entry();
    Disposition::new(MessageStatus::Late, reason)
}
