//! What an operator can do to a case. Each leaves an entry with who and why.

use serde_json::Value;

use crate::case::commands::checks::check_input;
use crate::case::draft::Draft;
use crate::case::saga::steps::{Awaited, Effect, NewAttempt};
use crate::case::time::moved_dates::Recalculation;
use crate::case::variables::Extras;
use crate::case::{
    Attempt, AttemptStatus, Cause, Command, Concern, Event, Fault, InboxId, Intervention,
    OperationId, Origin, Refusal, Resolution, Retry, Rights,
};
use crate::definition::Step;

pub fn intervene(
    draft: &mut Draft,
    rights: &Rights,
    command: &Command,
    intervention: &Intervention,
) -> Result<(), Refusal> {
    match intervention {
        Intervention::RetryAttempt(operation) => retry_attempt(draft, *operation)?,
        Intervention::ResolveAttempt(operation, resolution) => {
            // An operator who stands in for a person is held to that person's form.
            if *resolution == Resolution::Done
                && let Some(attempt) = draft.case.attempt(*operation)
                && let Some(task) = draft.case_type.task(&attempt.step)
            {
                check_input(
                    draft.case_type,
                    &attempt.step,
                    task.input.as_ref(),
                    &command.input,
                    rights,
                )?;
            }
            return resolve(draft, *operation, *resolution, Value::clone(&command.input));
        }
        Intervention::Recalculate => {
            if !draft.recalculate(Recalculation::All) {
                return Err(Refusal::NotNow("no date of this case changes".into()));
            }
        }
        Intervention::RetryTimers => retry_timers(draft)?,
        Intervention::DiscardMessage(record) => {
            draft
                .case
                .runtime
                .held
                .retain(|event| event.record != *record);
            draft.drop_concern(&Concern::Message(*record));
            draft.remark(format!("discarded the message {record}"));
        }
        Intervention::ClearAttention => {
            // A stuck attempt blocks its step's later attempts, so it must go on asking for attention.
            let stuck = draft.attempts_where(|attempt| attempt.status == AttemptStatus::Stuck);
            draft.case.runtime.attention.retain(
                |attention| matches!(attention.about, Concern::Attempt(operation) if stuck.contains(&operation)),
            );
        }
        Intervention::Record(what) => {
            draft.remark(what);
            draft.end_quiet_entry();
            return Ok(());
        }
        Intervention::Flag(finding) => {
            draft.raise(Concern::Audit, finding.clone());
            return Ok(());
        }
        Intervention::Erase => return draft.request_erasure(),
        Intervention::LegalHold(is_held) => {
            draft.case.runtime.legal_hold = *is_held;
            draft.remark(if *is_held {
                "put under a legal hold"
            } else {
                "released from its legal hold"
            });
        }
        Intervention::Migrate(_) => {}
    }
    draft.end_entry();
    Ok(())
}

impl Draft<'_> {
    /// The operator's entry, before those of the event that they had tried again.
    pub fn note_retry(&mut self, event: &Event, retry: &Retry) {
        self.entry.origin = Origin::new(
            Cause::Operator,
            "retry_message",
            Some(&retry.operator),
            &event.trace,
        );
        self.entry.reason = Some(retry.reason.clone());
        self.drop_concern(&Concern::Message(event.record));
        self.remark(format!("retried the message {}", event.record));
        self.end_entry();
        self.entry.origin = Origin::of_event(event);
    }
}

fn unsettled(draft: &Draft, operation: OperationId) -> Result<Attempt, Refusal> {
    let attempt = draft
        .case
        .attempt(operation)
        .ok_or(Refusal::Unknown("attempt"))?;
    if attempt.is_settled() {
        Err(Refusal::NotNow("this attempt is settled".into()))
    } else {
        Ok(attempt.clone())
    }
}

fn retry_attempt(draft: &mut Draft, operation: OperationId) -> Result<(), Refusal> {
    let attempt = unsettled(draft, operation)?;
    draft.remark(format!("retried {}", attempt.label()));
    if attempt.is_queued() {
        return Err(Refusal::NotNow(
            "this attempt waits for another one's undo".into(),
        ));
    }
    if attempt.undo.is_some() {
        // The undo gets a new message, since the peer would drop a repeat of the one that it refused.
        draft.conclude(operation, AttemptStatus::Undoing);
    } else if attempt.is_pending() {
        if attempt.dispatch.is_none() {
            return Err(Refusal::NotNow(
                "this step has no message of its own to send again; resolve it, or replay its fact"
                    .into(),
            ));
        }
        draft.drop_concern(&Concern::Attempt(operation));
        draft.send_first(operation);
    } else if attempt.unanswered
        && draft
            .step_of(operation)
            .is_some_and(|step| step.forward().is_some() && !step.is_reaction())
    {
        draft.ask_again(operation)?;
        draft.replace_successor(operation);
    } else {
        draft.conclude(operation, AttemptStatus::Failed);
        start_afresh(draft, attempt)?;
    }
    Ok(())
}

fn start_afresh(draft: &mut Draft, failed: Attempt) -> Result<(), Fault> {
    let (Some(step), Some(mut item)) = (draft.step_of(failed.operation), failed.item.clone())
    else {
        return draft.start_attempt(&failed.step, Awaited::No, failed.with);
    };
    let latest = draft
        .case
        .runtime
        .attempts
        .iter()
        .rfind(|other| other.step == failed.step && other.key() == failed.key());
    // A later run has an attempt for this item already, which can go now.
    if latest.is_some_and(|latest| latest.operation != failed.operation) {
        return Ok(());
    }
    item.has_failed = false;

    draft.add_attempt(
        step,
        NewAttempt {
            step: &failed.step,
            round: failed.round,
            awaited: Awaited::No,
            with: failed.with,
            item: Some(item),
        },
    )
}

fn resolve(
    draft: &mut Draft,
    operation: OperationId,
    resolution: Resolution,
    result: Value,
) -> Result<(), Refusal> {
    let attempt = unsettled(draft, operation)?;
    draft.remark(format!("resolved {} as {resolution}", attempt.label()));
    let ends_a_wait = resolution == Resolution::Done
        && !attempt.is_pending()
        && draft.replace_successor(operation);
    // For a pending attempt, the operator's word stands in for the peer's reply.
    if attempt.is_pending() || ends_a_wait {
        let reply = reply_in_place_of_peer(draft, &attempt, resolution, &result);
        let extras = Extras::of_event(&reply);
        match resolution {
            Resolution::Done => return Ok(draft.succeed(operation, result, extras)?),
            Resolution::Failed if attempt.awaited || draft.case.has_suspended(operation) => {
                return Ok(draft.fail(operation, result, Effect::None, extras)?);
            }
            Resolution::Failed => {}
            Resolution::Undone => {
                return Err(Refusal::NotNow(
                    "a pending attempt is resolved as done or failed".into(),
                ));
            }
        }
    }
    let status = match resolution {
        Resolution::Done => AttemptStatus::Done,
        Resolution::Failed => AttemptStatus::Failed,
        Resolution::Undone => AttemptStatus::Undone,
    };
    draft.conclude(operation, status);
    draft.edit(operation, |attempt| {
        attempt.unanswered =
            status != AttemptStatus::Done && (attempt.unanswered || attempt.undo.is_none());
        if let Some(item) = &mut attempt.item {
            item.has_failed = status == AttemptStatus::Failed
                || (item.has_failed && status == AttemptStatus::Undone);
        }
    });
    draft.end_entry();
    Ok(())
}

/// What the state's `done` and `failed` see as `event`. It is not stored.
fn reply_in_place_of_peer(
    draft: &Draft,
    attempt: &Attempt,
    resolution: Resolution,
    result: &Value,
) -> Event {
    let leg = draft.step_of(attempt.operation).and_then(Step::forward);
    let kind = leg.and_then(|leg| match resolution {
        Resolution::Done => leg.done.clone(),
        Resolution::Failed | Resolution::Undone => leg.failed.clone(),
    });
    let origin = &draft.entry.origin;
    Event {
        record: InboxId(attempt.operation.0),
        id: attempt.operation.0.to_string(),
        source: origin.actor.clone().unwrap_or_default(),
        kind: kind.unwrap_or_default(),
        subject: Some(draft.case.id.0.to_string()),
        tenant: Some(draft.case.tenant.clone()),
        time: Some(draft.now),
        expires_at: None,
        causation_id: None,
        trace: origin.trace.clone(),
        peers: Vec::new(),
        from_case: None,
        data: result.clone(),
    }
}

fn retry_timers(draft: &mut Draft) -> Result<(), Refusal> {
    let mut kinds = Vec::new();
    for attention in &draft.case.runtime.attention {
        if let Concern::Timer(kind) = &attention.about {
            kinds.push(kind.clone());
        }
    }
    if kinds.is_empty() {
        return Err(Refusal::NotNow("no timer of this case is parked".into()));
    }
    for kind in kinds {
        draft.drop_concern(&Concern::Timer(kind.clone()));
        draft.arm(kind, draft.now);
    }
    Ok(())
}
