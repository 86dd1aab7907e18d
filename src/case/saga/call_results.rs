//! What the result of a `post` or a mail does to its attempt.

use serde_json::json;

use crate::calendar::Time;
use crate::case::draft::Draft;
use crate::case::saga::steps::Effect;
use crate::case::variables::Extras;
use crate::case::{
    CallOutcome, CallResult, Case, Cause, Concern, Decision, Dispatch, Fault, OperationId, Origin,
    Verdicts,
};
use crate::definition::{CaseType, Direction, Leg, Step};

pub fn decide(
    case_type: &CaseType,
    case: &Case,
    result: &CallResult,
    verdicts: &Verdicts,
    now: Time,
) -> Decision {
    let operation = result.operation;
    let Some(attempt) = case.attempt(operation) else {
        return Decision::Nothing;
    };
    let peer = case_type.steps.get(&attempt.step).and_then(Step::peer);
    let mut draft = Draft::new(
        case_type,
        case,
        Origin::new(Cause::Message, &attempt.step, peer, &result.trace),
        now,
    )
    .knowing(verdicts);
    let is_of_step = result.call == attempt.message;
    if !matches!(result.outcome, CallOutcome::TryAgain { .. }) {
        draft.record_call(attempt, !is_of_step, &result.outcome);
    }
    // Erasure no longer has to wait for this call.
    let ends_abandoned_call = is_of_step && attempt.call_ends_at.is_some();
    if ends_abandoned_call {
        draft.edit(operation, |attempt| attempt.call_ends_at = None);
    }
    let awaited_call = attempt
        .dispatch
        .as_deref()
        .filter(|dispatch| dispatch.id == result.call);
    if let Some(dispatch) = awaited_call
        && let Some(leg) = draft.leg_of(operation)
    {
        if dispatch.tries == result.tries {
            edit_dispatch(&mut draft, operation, |dispatch| {
                dispatch.is_calling = false
            });
        }
        if let Err(fault) = draft.all_or_nothing(|draft| apply(draft, result, dispatch, leg)) {
            edit_dispatch(&mut draft, operation, stop_calling);
            let reason = format!("the answer to {} is parked: {fault}", attempt.label());
            draft.raise(Concern::Attempt(operation), reason);
        }
    } else if let CallOutcome::Accepted(body) = &result.outcome
        && is_of_step
        && attempt.unanswered
    {
        draft.succeed_late(operation, body.clone());
    } else if !ends_abandoned_call {
        return Decision::Nothing;
    }
    Decision::Commit(draft.into_change())
}

/// `dispatch` is the call as it was before this result.
fn apply(
    draft: &mut Draft,
    result: &CallResult,
    dispatch: &Dispatch,
    leg: &Leg,
) -> Result<(), Fault> {
    let operation = result.operation;
    let now = draft.now;
    let is_undo = leg.direction == Direction::Undo;
    let effect = if dispatch.is_uncertain {
        Effect::Unknown
    } else {
        Effect::None
    };
    match &result.outcome {
        // A later try is under way, which assumes already that this one may have arrived.
        CallOutcome::TryAgain { .. } if result.tries != dispatch.tries => {}
        CallOutcome::TryAgain {
            reason,
            may_have_arrived,
            not_before,
        } => edit_dispatch(draft, operation, |dispatch| {
            dispatch.is_uncertain |= may_have_arrived;
            dispatch.last_error = Some(reason.clone());
            dispatch.retry_call(now, *not_before);
        }),
        // The peer has only accepted the work. Its `done` event will end the attempt.
        CallOutcome::Accepted(_) if leg.done.is_some() => {
            edit_dispatch(draft, operation, |dispatch| {
                stop_calling(dispatch);
                dispatch.last_error = None;
            })
        }
        CallOutcome::Accepted(_) if is_undo => draft.undo_succeeded(operation),
        CallOutcome::Accepted(body) => draft.succeed(operation, body.clone(), Extras::default())?,
        CallOutcome::Delivered(letter) => draft.attach_letter(operation, letter)?,
        CallOutcome::Impossible(reason) => draft.fail(
            operation,
            json!({"error": reason}),
            effect,
            Extras::default(),
        )?,
        CallOutcome::Refused { body, .. } if is_undo => draft.undo_refused(operation, body),
        CallOutcome::Refused { status, body } => {
            let result = if body.is_null() {
                json!({"status": status})
            } else {
                body.clone()
            };

            draft.remark(format!("the peer answered {status}"));
            draft.fail(operation, result, effect, Extras::default())?;
        }
    }
    Ok(())
}

/// The peer has the call, so it is not made again, and may have had its effect.
fn stop_calling(dispatch: &mut Dispatch) {
    dispatch.is_calling = false;
    dispatch.is_uncertain = true;
    dispatch.due = None;
}

fn edit_dispatch(draft: &mut Draft, operation: OperationId, change: impl FnOnce(&mut Dispatch)) {
    if let Some(attempt) = draft.case.attempt_mut(operation)
        && let Some(dispatch) = &mut attempt.dispatch
    {
        change(dispatch);
    }
}
