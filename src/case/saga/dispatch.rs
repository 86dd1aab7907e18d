//! Asking a peer: when a message or a call goes out, when it goes out again, and when it is given up.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use serde_json::json;

use crate::calendar::{Exact, Time};
use crate::case::draft::Draft;
use crate::case::saga::steps::Effect;
use crate::case::variables::Extras;
use crate::case::{
    Attempt, Concern, Dispatch, Fault, MessageId, OperationId, Purpose, Request, Route, Sending,
    SharedList,
};
use crate::definition::{
    DEFAULT_RESENDS, Direction, FIRST_DEFAULT_RESEND, Leg, LegKind, PeerStep, Step,
};
use crate::expr::JsonText;

/// A resend's pause doubles up to this many times.
const DOUBLINGS: u32 = 5;
const FIRST_CALL_RETRY: Duration = Duration::from_millis(500);
const CALL_DOUBLINGS: u32 = 9;
/// A call's lease lasts this much longer than asking for the status and posting can take.
const CALL_LEASE_MARGIN: Duration = Duration::from_secs(5);
const KEPT_UNDO_MESSAGES: usize = 20;

impl Dispatch {
    /// Doubles with each try, less up to a quarter. The jitter is derived from the id, because
    /// `decide` must be deterministic.
    fn pause(&self, first: Duration, doublings: u32) -> Duration {
        let jitter = f64::from(self.id.0.as_bytes()[self.tries as usize % 6]) / 255.0;
        let factor = 1 << self.tries.saturating_sub(1).min(doublings);
        first.saturating_mul(factor).mul_f64(1.0 - jitter / 4.0)
    }

    pub fn retry_call(&mut self, now: Time, not_before: Option<Duration>) {
        let pause = self
            .pause(FIRST_CALL_RETRY, CALL_DOUBLINGS)
            .max(not_before.unwrap_or_default());
        self.is_calling = false;
        self.due = Some(Exact(pause).after(now));
    }

    /// Counts a try, and sets when the next one is due.
    fn begin_try(&mut self, step: &PeerStep, leg: &Leg, now: Time) {
        self.tries += 1;
        if let Route::Child { .. } = self.route {
            // It is stored in the inbox by the same commit, and so cannot be lost.
            self.due = None;
        } else if leg.is_call() {
            // If a call is under way, its lease has run out. Its worker died, perhaps after the
            // peer had received it.
            self.is_uncertain |= self.is_calling;
            self.is_calling = true;
            self.due = Some(Exact(2 * step.call_time + CALL_LEASE_MARGIN).after(now));
        } else {
            let by_default = (self.tries <= DEFAULT_RESENDS).then_some(FIRST_DEFAULT_RESEND);
            let first = step.resend_after(leg).or(by_default);
            self.due = first.map(|first| Exact(self.pause(first.0, DOUBLINGS)).after(now));
        }
    }
}

impl<'a> Draft<'a> {
    /// The leg that the attempt is on: the step itself, or by now its undo.
    pub fn leg_of(&self, operation: OperationId) -> Option<&'a Leg> {
        let step = self.step_of(operation)?;
        match self.case.attempt(operation)?.undo {
            Some(_) => step.undo(),
            None => step.forward(),
        }
    }

    /// Sends the queued attempts and undos that nothing blocks, at the end of a change.
    pub fn send_unblocked(&mut self) {
        for operation in unblocked(&self.case.runtime.attempts) {
            if self.waits_for_a_letter(operation) {
                continue;
            }
            match self.prepare_undo(operation) {
                Ok(()) => self.send_first(operation),
                Err(fault) => {
                    self.get_stuck(operation, &format!("its undo cannot be sent: {fault}"))
                }
            }
        }
    }

    /// Gives an attempt that is to be undone a new message for that. Any other stays as it is.
    fn prepare_undo(&mut self, operation: OperationId) -> Result<(), Fault> {
        let id = MessageId(self.make_id());
        let Some(attempt) = self
            .case
            .attempt(operation)
            .filter(|attempt| attempt.undo.is_some())
        else {
            return Ok(());
        };
        let step = self.step_of(operation).and_then(Step::as_peer_step);
        let (Some(step), Some(leg)) = (step, self.leg_of(operation)) else {
            return Err(Fault::Impossible("the step has none".into()));
        };
        let dispatch = self.dispatch_for(id, step, leg, attempt)?;
        self.edit(operation, |attempt| {
            let messages = &mut attempt.undo.get_or_insert_default().messages;
            messages.drain(..messages.len().saturating_sub(KEPT_UNDO_MESSAGES));
            messages.push(id);
            attempt.dispatch = Some(dispatch);
        });
        Ok(())
    }

    /// Sends the attempt's message or call, and starts the time after which it is given up.
    pub fn send_first(&mut self, operation: OperationId) {
        let Some(leg) = self.leg_of(operation) else {
            return;
        };
        let sending = Sending {
            at: self.now,
            version: self.coming_version(),
        };
        self.choose_attachments(operation);
        let is_suspended = self.case.has_suspended(operation);
        self.edit(operation, |attempt| {
            let limit = leg.give_up_limit(attempt.awaited || is_suspended);
            if let Some(dispatch) = &mut attempt.dispatch {
                dispatch.sent.get_or_insert(sending);
                dispatch.give_up_at = limit.map(|limit| limit.after(sending.at));
            }
        });
        self.send(operation);
    }

    pub fn send(&mut self, operation: OperationId) {
        let step = self.step_of(operation).and_then(Step::as_peer_step);
        let (Some(step), Some(leg)) = (step, self.leg_of(operation)) else {
            return;
        };
        let Some(attempt) = self.case.attempt_mut(operation) else {
            return;
        };
        let data = request_data(attempt, leg);
        let Some(dispatch) = attempt.dispatch.as_deref_mut() else {
            return;
        };
        dispatch.begin_try(step, leg, self.now);
        if let Route::Child { id, purpose } = dispatch.route.clone() {
            let is_repeat = dispatch.tries > 1 || dispatch.is_uncertain;
            return match purpose {
                Purpose::Open { request, .. } if is_repeat => {
                    self.tell(id, Purpose::AskAgain { request }, JsonText::NULL)
                }
                Purpose::Open { .. } => self.tell(id, purpose, data),
                _ => self.tell(id, purpose, JsonText::NULL),
            };
        }
        // A reaction's first message is the state's own fact, which is published anyway.
        if !matches!(dispatch.route, Route::Fact { .. }) || dispatch.tries > 1 {
            self.requests.push(Request {
                operation,
                dispatch: dispatch.clone(),
                data,
            });
        }
    }

    /// A step that is given up fails. An undo gets stuck, and is still sent again until it is answered.
    pub fn give_up(&mut self, operation: OperationId) {
        let is_reaction = self.step_of(operation).is_some_and(Step::is_reaction);
        let Some(attempt) = self.case.attempt_mut(operation) else {
            return;
        };
        let Some(dispatch) = attempt.dispatch.as_deref_mut() else {
            return;
        };
        dispatch.give_up_at = None;
        let reason = dispatch
            .last_error
            .clone()
            .unwrap_or_else(|| "it did not answer".into());
        let may_have_arrived = dispatch.is_uncertain
            || dispatch.is_calling
            || matches!(dispatch.route, Route::Request { .. } | Route::Child { .. });
        let effect = if may_have_arrived {
            Effect::Unknown
        } else {
            Effect::None
        };
        if attempt.undo.is_some() {
            self.get_stuck(
                operation,
                &format!("its undo was not answered in time: {reason}"),
            );
            return;
        }
        let failed = self.all_or_nothing(|draft| {
            draft.fail(
                operation,
                json!({"error": reason}),
                effect,
                Extras::default(),
            )?;
            // A reaction has no effect to be unsure of, but an answer that still comes is late, and
            // does not contradict anything.
            draft.edit(operation, |attempt| attempt.unanswered |= is_reaction);
            Ok(())
        });
        if let Err(fault) = failed {
            self.raise(
                Concern::Attempt(operation),
                format!("a step cannot be given up: {fault}"),
            );
        }
    }
}

/// The queued attempts that can go now. The undos of one change go latest first, one after the other, but the items of
/// one step go together. A new attempt goes only when no earlier one of its step, or of its item, is being undone or stuck.
fn unblocked(attempts: &SharedList<Attempt>) -> Vec<OperationId> {
    if !attempts.iter().any(Attempt::is_queued) {
        return Vec::new();
    }
    let batch = |attempt: &Attempt| attempt.undo.as_ref().map(|undo| undo.batch);
    let in_the_way = attempts.iter().filter(|attempt| attempt.is_in_the_way());
    let latest_of_batch: HashMap<i64, &Attempt> = in_the_way
        .filter_map(|attempt| Some((batch(attempt)?, attempt)))
        .collect();

    let mut blocked = HashSet::new();
    let mut operations = Vec::new();
    for attempt in attempts {
        let work = (&attempt.step, attempt.key());
        let is_free = || match batch(attempt).and_then(|batch| latest_of_batch.get(&batch)) {
            Some(latest) => {
                latest.operation == attempt.operation
                    || (attempt.item.is_some() && latest.step == attempt.step)
            }
            None => !blocked.contains(&work),
        };
        if attempt.is_queued() && is_free() {
            operations.push(attempt.operation);
        }
        if attempt.is_in_the_way() {
            blocked.insert(work);
        }
    }
    operations
}

fn request_data(attempt: &Attempt, leg: &Leg) -> JsonText {
    if leg.direction == Direction::Forward {
        return attempt.data.clone();
    }
    let mut data = json!({"request": attempt.data, "result": attempt.result});
    // A message has the operation's id among its attributes, and a call has only its body.
    if let LegKind::Post { .. } = leg.kind {
        data["operationId"] = json!(attempt.operation);
    }
    JsonText::of(&data)
}
