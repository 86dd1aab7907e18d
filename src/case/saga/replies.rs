//! A peer's answer to a step or to its undo: which attempt it is about, and what that does to the case.

use crate::case::draft::Draft;
use crate::case::saga::Received;
use crate::case::saga::inbound_events::park;
use crate::case::saga::items::KEPT_RUNS;
use crate::case::saga::steps::Effect;
use crate::case::variables::Extras;
use crate::case::{
    Attempt, AttemptStatus, Concern, Disposition, Event, MessageId, MessageStatus, SharedList,
};
use crate::definition::{CaseType, Direction, Reply, Step};

/// A message that the case has sent, and that the event could be the answer to.
struct Question<'a> {
    attempt: &'a Attempt,
    message: MessageId,
    reply: Reply,
    direction: Direction,
}

pub fn apply_reply(draft: &mut Draft, event: &Event) -> Received {
    let case_type = draft.case_type;
    if !case_type
        .steps
        .values()
        .any(|step| meaning(step, event).is_some())
    {
        return Received::Dismissed(Disposition::rejected(
            "it is not from the peer that the step asks",
        ));
    }
    let questions = questions(case_type, &draft.before.runtime.attempts, event);
    let Some(first) = questions.first() else {
        return Received::Dismissed(Disposition::rejected(
            "the case has not asked what this answers",
        ));
    };
    if event.has_expired(draft.now) {
        return Received::Dismissed(Disposition::past_expiry());
    }
    let cause = event
        .causation_id
        .as_ref()
        .map(|cause| cause.parse().ok().map(MessageId));
    let is_named = |question: &&Question| match cause {
        Some(cause) => cause.is_some_and(|cause| {
            cause == question.message || question.attempt.later_facts.contains(&cause)
        }),
        None => true,
    };
    let named: Vec<&Question> = questions.iter().filter(is_named).collect();
    Received::Recorded(match named[..] {
        [question] => take_reply(draft, question, event),
        [] => answer_unknown(draft, first, event),
        _ => park(
            draft,
            event,
            "it fits more than one attempt; a `causationid` must say which".into(),
        ),
    })
}

/// A child case names the request that it answers, and the parent has worked out what the answer means.
pub fn answer_from_child(
    draft: &mut Draft,
    attempt: &Attempt,
    message: MessageId,
    direction: Direction,
    reply: Reply,
    event: &Event,
) -> Disposition {
    take_reply(
        draft,
        &Question {
            attempt,
            message,
            reply,
            direction,
        },
        event,
    )
}

fn take_reply(draft: &mut Draft, question: &Question, event: &Event) -> Disposition {
    draft.record_reply(event, question.attempt, question.direction);
    match question.direction {
        Direction::Forward => answer(draft, question, event),
        Direction::Undo => answer_undo(draft, question, event),
    }
}

/// What the event would say about this step or its undo, if it is a reply to either.
fn meaning(step: &Step, event: &Event) -> Option<(Reply, Direction)> {
    if !event.is_from(step.peer()?) {
        return None;
    }
    step.legs()
        .find_map(|leg| Some((leg.reply(&event.kind)?, leg.direction)))
}

fn questions<'a>(
    case_type: &CaseType,
    attempts: &'a SharedList<Attempt>,
    event: &Event,
) -> Vec<Question<'a>> {
    let meanings: Vec<_> = case_type
        .steps
        .iter()
        .filter_map(|(name, step)| Some((name, meaning(step, event)?)))
        .collect();
    let mut questions = Vec::new();
    for attempt in attempts {
        let Some(&(_, (reply, direction))) =
            meanings.iter().find(|(step, _)| **step == attempt.step)
        else {
            continue;
        };
        let is_unsent = attempt.is_pending() && attempt.is_queued() && !attempt.unanswered;
        let messages = match direction {
            Direction::Undo => attempt.undo.as_ref().map_or(&[][..], |undo| &undo.messages),
            Direction::Forward if is_unsent => &[],
            Direction::Forward => std::slice::from_ref(&attempt.message),
        };
        for &message in messages {
            questions.push(Question {
                attempt,
                message,
                reply,
                direction,
            });
        }
    }
    questions
}

/// The event names a message that the case does not know. A case keeps only a step's latest
/// attempts, so it may be one of those that were dropped. `similar` is another question of that step.
fn answer_unknown(draft: &mut Draft, similar: &Question, event: &Event) -> Disposition {
    let name = &similar.attempt.step;
    let attempts = draft.before.runtime.attempts.iter();
    let kept = attempts.filter(|attempt| attempt.step == *name);
    let has_dropped_some = match draft.case.runtime.runs.get(name) {
        Some(run) => run.round > KEPT_RUNS,
        None => kept.clone().map(|attempt| attempt.round).max() > Some(kept.count() as u32),
    };
    if !has_dropped_some {
        return park(
            draft,
            event,
            "its `causationid` names no message that this step sent".into(),
        );
    }
    let can_be_undone = draft
        .case_type
        .steps
        .get(name)
        .is_some_and(|step| step.undo().is_some());
    if similar.reply == Reply::Done && similar.direction == Direction::Forward && can_be_undone {
        return park(
            draft,
            event,
            "it reports an effect of an attempt of long ago, which may need undoing".into(),
        );
    }
    record_late(draft, "it answers an attempt of long ago".into())
}

fn answer(draft: &mut Draft, question: &Question, event: &Event) -> Disposition {
    let Question { attempt, reply, .. } = *question;
    let step = &attempt.step;
    let operation = attempt.operation;
    if attempt.is_pending() {
        let extras = Extras::of_event(event);
        let ended = draft.all_or_nothing(|draft| match reply {
            Reply::Done => draft.succeed(operation, event.data.clone(), extras),
            Reply::Failed => draft.fail(operation, event.data.clone(), Effect::None, extras),
            Reply::Error => {
                draft.raise(
                    Concern::Attempt(operation),
                    format!("the peer reported an error for {}", attempt.label()),
                );
                Ok(())
            }
        });
        return match ended {
            Ok(()) => Disposition::APPLIED,
            Err(fault) => park(draft, event, fault.to_string()),
        };
    }
    if attempt.unanswered || attempt.status == AttemptStatus::Abandoned {
        let reason = format!("the case no longer waits for this attempt of `{step}`");
        if reply == Reply::Done
            && draft
                .step_of(operation)
                .is_some_and(|step| !step.is_reaction())
        {
            draft.succeed_late(operation, event.data.clone());
            return Disposition::new(MessageStatus::Late, reason);
        }
        if reply == Reply::Failed
            && attempt.item.is_some()
            && attempt.status == AttemptStatus::Abandoned
        {
            // The next run of its step can start afresh with this item.
            draft.edit(operation, |attempt| attempt.unanswered = false);
        }
        return record_late(draft, reason);
    }
    // An attempt that has an undo must have succeeded: a certain failure is never undone.
    let succeeded = attempt.status == AttemptStatus::Done || attempt.undo.is_some();
    let opposite = if succeeded {
        Reply::Failed
    } else {
        Reply::Done
    };
    if reply == opposite {
        contradiction(draft, event, step)
    } else {
        superseded(draft, step)
    }
}

fn answer_undo(draft: &mut Draft, question: &Question, event: &Event) -> Disposition {
    let Question {
        attempt,
        message,
        reply,
        ..
    } = *question;
    let is_awaited = attempt
        .dispatch
        .as_ref()
        .is_some_and(|dispatch| dispatch.id == message);
    if !is_awaited {
        let is_latest =
            attempt.undo.as_ref().and_then(|undo| undo.messages.last()) == Some(&message);
        let opposite = if attempt.status == AttemptStatus::Undone {
            Reply::Failed
        } else {
            Reply::Done
        };
        if is_latest && !attempt.is_queued() && reply == opposite {
            return contradiction(draft, event, &attempt.step);
        }
        return superseded(draft, &attempt.step);
    }
    match reply {
        Reply::Done => draft.undo_succeeded(attempt.operation),
        Reply::Failed => draft.undo_refused(attempt.operation, &event.data),
        Reply::Error => draft.raise(
            Concern::Attempt(attempt.operation),
            format!(
                "the peer reported an error for the undo of `{}`",
                attempt.step
            ),
        ),
    }
    Disposition::APPLIED
}

fn superseded(draft: &mut Draft, step: &str) -> Disposition {
    record_late(
        draft,
        format!("what it answers about the step `{step}` is settled or superseded"),
    )
}

fn contradiction(draft: &mut Draft, event: &Event, step: &str) -> Disposition {
    let reason = format!(
        "`{}` contradicts the earlier answer about the step `{step}`",
        event.kind
    );
    draft.raise(Concern::Message(event.record), reason.clone());
    Disposition::new(MessageStatus::Late, reason)
}

fn record_late(draft: &mut Draft, reason: String) -> Disposition {
    draft.remark(format!("late: {reason}"));
    draft.end_quiet_entry();
    Disposition::new(MessageStatus::Late, reason)
}
