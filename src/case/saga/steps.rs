//! The life of an attempt: it is started, and then succeeds, fails or is abandoned, and may be undone.

use serde_json::{Value, json};

use crate::case::draft::Draft;
use crate::case::variables::{Extras, scope};
use crate::case::{
    Attempt, AttemptStatus, CaseId, Concern, Dispatch, Fault, MessageId, OperationId, Route,
    StepItem,
};
use crate::definition::{Leg, LegKind, PeerStep, Step, StepKind};
use crate::expr::JsonText;

/// Older attempts are dropped once nothing can come of them. Replies to those are still recognised as late.
const KEPT_ATTEMPTS_OF_A_STEP: u32 = 10;

/// Whether the case's state waits for an attempt, or an outcome's `start` began it.
#[derive(Clone, Copy, PartialEq)]
pub enum Awaited {
    Yes,
    No,
}

/// What an attempt starts with.
pub struct NewAttempt<'a> {
    pub step: &'a str,
    pub round: u32,
    pub awaited: Awaited,
    pub with: Value,
    pub item: Option<Box<StepItem>>,
}

/// What a failed attempt may have done at the peer.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    None,
    Unknown,
}

/// The fields in which peers commonly say why they refuse. `detail` and `title` are those of RFC 9457.
const REASON_FIELDS: [&str; 5] = ["reason", "detail", "title", "message", "error"];
const MAX_REASON_BYTES: usize = 1000;

fn refusal_in(reply: &Value) -> Option<(String, String)> {
    REASON_FIELDS.into_iter().find_map(|field| {
        let text = reply[field].as_str()?;
        let (start, _) = text.split_at(text.floor_char_boundary(MAX_REASON_BYTES));
        Some((field.into(), start.into()))
    })
}

fn operation_variable(attempt: &Attempt) -> Value {
    json!({"id": attempt.operation, "data": attempt.data, "result": attempt.result})
}

impl<'a> Draft<'a> {
    pub fn step_of(&self, operation: OperationId) -> Option<&'a Step> {
        self.case_type
            .steps
            .get(&self.case.attempt(operation)?.step)
    }

    pub fn edit(&mut self, operation: OperationId, change: impl FnOnce(&mut Attempt)) {
        if let Some(attempt) = self.case.attempt_mut(operation) {
            change(attempt);
        }
    }

    pub fn attempts_where(&self, wanted: impl Fn(&Attempt) -> bool) -> Vec<OperationId> {
        let attempts = self.case.runtime.attempts.iter();
        attempts
            .filter(|attempt| wanted(attempt))
            .map(|attempt| attempt.operation)
            .collect()
    }

    /// Starts an attempt that the case's state waits for.
    pub fn start_awaited(&mut self, name: &str) -> Result<(), Fault> {
        self.start_attempt(name, Awaited::Yes, Value::Null)
    }

    /// Nothing is sent yet. That happens when the change is finished.
    pub fn start_attempt(
        &mut self,
        name: &str,
        awaited: Awaited,
        with: Value,
    ) -> Result<(), Fault> {
        let Some(step) = self.case_type.steps.get(name) else {
            return Ok(());
        };
        if let Some(each) = &step.each {
            return self.start_items(name, step, each, awaited, &with);
        }
        if !self.holds(&step.condition, Extras::of_step(&with))? {
            return Ok(());
        }
        let round = self.next_round(name);
        // An earlier version of the step may have had `each`.
        self.case.runtime.runs.remove(name);
        self.forget_old_attempts(name, step, round);
        self.add_attempt(
            step,
            NewAttempt {
                step: name,
                round,
                awaited,
                with,
                item: None,
            },
        )
    }

    pub fn next_round(&self, step: &str) -> u32 {
        let runtime = &self.case.runtime;
        let rounds = runtime
            .attempts
            .iter()
            .filter(|attempt| attempt.step == step)
            .map(|attempt| attempt.round);
        rounds
            .chain(runtime.runs.get(step).map(|run| run.round))
            .max()
            .unwrap_or(0)
            + 1
    }

    pub fn add_attempt(&mut self, step: &Step, new: NewAttempt) -> Result<(), Fault> {
        let name = new.step;
        let operation = OperationId(self.make_id());
        let mut attempt = Attempt {
            step: name.into(),
            round: new.round,
            item: new.item,
            child: step.child_type().map(|_| CaseId(self.make_timed_id())),
            operation,
            message: MessageId(operation.0),
            status: AttemptStatus::Pending,
            awaited: new.awaited == Awaited::Yes,
            started_at: self.now,
            with: new.with,
            later_facts: Vec::new(),
            data: JsonText::NULL,
            result: Value::Null,
            refusal: None,
            unanswered: false,
            task: None,
            dispatch: None,
            undo: None,
            call_ends_at: None,
        };
        match &step.kind {
            StepKind::Task(task) => {
                attempt.task = Some(self.open_task(name, task, Extras::of_attempt(&attempt))?)
            }
            StepKind::Peer(step) => match step.forward.kind {
                LegKind::Reaction => self.prepare_reaction(&mut attempt),
                _ => self.prepare_request(step, &mut attempt)?,
            },
        }

        self.case.runtime.attempts.push(attempt);
        if step.task().is_some() {
            self.arm_overdue(name);
        }
        Ok(())
    }

    /// Keeps a case bounded when a step runs again and again. The history has all attempts.
    fn forget_old_attempts(&mut self, name: &str, step: &Step, round: u32) {
        self.case.runtime.attempts.retain(|earlier| {
            let is_old = earlier.step == name && earlier.round + KEPT_ATTEMPTS_OF_A_STEP <= round;
            let may_be_undone = earlier.status == AttemptStatus::Done && step.undo().is_some();
            let is_over = earlier.is_settled() && !may_be_undone && !earlier.is_in_doubt(step);
            !(is_old && is_over)
        });
    }

    /// A reaction answers the fact that was published last, which is the state's own.
    fn prepare_reaction(&self, attempt: &mut Attempt) {
        let Some(fact) = self.entry.content.facts.last() else {
            return;
        };
        attempt.message = fact.id;
        let route = Route::Fact {
            kind: fact.kind.clone(),
            sequence: fact.sequence,
        };
        attempt.data = fact.data.clone();
        attempt.dispatch = Some(self.new_dispatch(fact.id, route));
    }

    fn prepare_request(&self, step: &PeerStep, attempt: &mut Attempt) -> Result<(), Fault> {
        attempt.data = match &step.data {
            Some(data) => JsonText::of(&self.render(
                data,
                Extras::of_operation(&operation_variable(attempt), attempt),
            )?),
            None => JsonText::empty_object(),
        };
        let mut dispatch = self.dispatch_for(attempt.message, step, &step.forward, attempt)?;
        if attempt.awaited {
            // The request is of no use once the state has timed out.
            dispatch.expires_at = self.case.timeout_at();
        }
        attempt.dispatch = Some(dispatch);
        Ok(())
    }

    pub fn dispatch_for(
        &self,
        id: MessageId,
        step: &PeerStep,
        leg: &Leg,
        attempt: &Attempt,
    ) -> Result<Box<Dispatch>, Fault> {
        Ok(self.new_dispatch(id, self.route(id, step, leg, attempt)?))
    }

    /// Asks under the same operation id, since the peer may have done the work.
    pub fn ask_again(&mut self, operation: OperationId) -> Result<(), Fault> {
        let (Some(attempt), Some(step)) = (
            self.case.attempt(operation),
            self.step_of(operation).and_then(Step::as_peer_step),
        ) else {
            return Ok(());
        };
        let mut dispatch = self.dispatch_for(attempt.message, step, &step.forward, attempt)?;
        dispatch.is_uncertain = true;
        self.conclude(operation, AttemptStatus::Pending);
        self.edit(operation, |attempt| {
            attempt.dispatch = Some(dispatch);
            attempt.awaited = false;
            if let Some(item) = &mut attempt.item {
                item.has_failed = false;
            }
        });
        Ok(())
    }

    fn new_dispatch(&self, id: MessageId, route: Route) -> Box<Dispatch> {
        Box::new(Dispatch {
            id,
            route,
            origin: self.entry.origin.clone(),
            sent: None,
            expires_at: None,
            due: None,
            give_up_at: None,
            tries: 0,
            is_calling: false,
            is_uncertain: false,
            last_error: None,
        })
    }

    /// Where a leg's own message or call goes.
    fn route(
        &self,
        id: MessageId,
        step: &PeerStep,
        leg: &Leg,
        attempt: &Attempt,
    ) -> Result<Route, Fault> {
        match &leg.kind {
            LegKind::Reaction => Err(Fault::Impossible(
                "a reaction has no message of its own".into(),
            )),
            LegKind::Open { .. } | LegKind::Action(_) => {
                self.route_to_child(&leg.kind, attempt, id)
            }
            LegKind::Request(kind) => Ok(Route::Request { kind: kind.clone() }),
            LegKind::Mail { attach } => Ok(Route::Mail {
                peer: step.peer.clone(),
                kinds: attach.clone(),
                documents: None,
            }),
            LegKind::Post {
                path,
                status,
                attach,
            } => {
                let operation = operation_variable(attempt);
                let scope = scope(
                    self.case_type,
                    &self.case,
                    Extras::of_operation(&operation, attempt),
                    self.now,
                );
                let status = status
                    .as_ref()
                    .map(|status| status.render(&scope))
                    .transpose()?;
                Ok(Route::Post {
                    peer: step.peer.clone(),
                    path: path.render(&scope)?,
                    status,
                    attach: attach.clone(),
                })
            }
        }
    }

    pub fn abandon_awaited(&mut self) {
        for operation in self.attempts_where(|attempt| attempt.awaited && attempt.is_pending()) {
            self.abandon(operation);
        }
    }

    /// If the attempt was sent, the peer may have done it, so it is undone if it can be.
    pub fn abandon(&mut self, operation: OperationId) {
        let was_sent = self
            .case
            .attempt(operation)
            // One that is asked again was sent before, even if its repeat has not left yet.
            .is_some_and(|attempt| !attempt.is_queued() || attempt.unanswered);
        self.conclude(operation, AttemptStatus::Abandoned);
        self.edit(operation, |attempt| attempt.unanswered = was_sent);
        if was_sent {
            self.want_undo(operation);
        }
    }

    pub fn undo_step(&mut self, step: &str) {
        for operation in self.attempts_where(|attempt| attempt.step == step && attempt.is_pending())
        {
            self.abandon(operation);
        }
        for operation in self
            .attempts_where(|attempt| attempt.step == step && attempt.status == AttemptStatus::Done)
        {
            self.want_undo(operation);
        }
    }

    /// Queues the attempt's undo, in place of any that is under way. False if the step has none.
    pub fn want_undo(&mut self, operation: OperationId) -> bool {
        let can_undo = self
            .step_of(operation)
            .is_some_and(|step| step.undo().is_some());
        if can_undo {
            let batch = self.case.revision;
            self.conclude(operation, AttemptStatus::Undoing);
            self.edit(operation, |attempt| {
                attempt.undo.get_or_insert_default().batch = batch
            });
        }
        can_undo
    }

    /// Gives the attempt its new status, and stops asking the peer.
    pub fn conclude(&mut self, operation: OperationId, status: AttemptStatus) {
        self.edit(operation, |attempt| {
            attempt.status = status;
            if let Some(dispatch) = attempt.dispatch.take()
                && dispatch.is_calling
            {
                attempt.call_ends_at = attempt.call_ends_at.max(dispatch.due);
            }
        });
        self.drop_concern(&Concern::Attempt(operation));
        if let Some(task) = self
            .case
            .attempt(operation)
            .filter(|attempt| attempt.task.is_some())
        {
            self.arm_overdue(&task.step.clone());
        }
    }

    pub fn get_stuck(&mut self, operation: OperationId, what: &str) {
        let Some(attempt) = self.case.attempt_mut(operation) else {
            return;
        };
        attempt.status = AttemptStatus::Stuck;
        let reason = format!("{} is stuck: {what}", attempt.label());
        self.raise(Concern::Attempt(operation), reason);
    }

    pub fn succeed(
        &mut self,
        operation: OperationId,
        result: Value,
        extras: Extras,
    ) -> Result<(), Fault> {
        self.conclude(operation, AttemptStatus::Done);
        let Some(attempt) = self.case.attempt_mut(operation) else {
            return Ok(());
        };
        attempt.result = result;
        attempt.refusal = None;
        attempt.unanswered = false;
        self.go_on_after(operation, extras)
    }

    /// Takes the state's `done` if this attempt was the last one that it waited for.
    fn go_on_after(&mut self, operation: OperationId, extras: Extras) -> Result<(), Fault> {
        let is_awaited = self
            .case
            .attempt(operation)
            .is_some_and(|attempt| attempt.awaited);
        if is_awaited && let Some(outcomes) = self.done_outcomes() {
            return self.take(outcomes, extras);
        }
        if self.case.has_suspended(operation) {
            self.defer_end(operation, None, extras.event);
        } else {
            self.end_entry();
        }
        Ok(())
    }

    pub fn fail(
        &mut self,
        operation: OperationId,
        result: Value,
        effect: Effect,
        extras: Extras,
    ) -> Result<(), Fault> {
        self.conclude(operation, AttemptStatus::Failed);
        let outcomes = self.state().and_then(|state| state.failed.as_ref());
        let Some(attempt) = self.case.attempt_mut(operation) else {
            return Ok(());
        };
        attempt.refusal = refusal_in(&result);
        attempt.result = result;
        attempt.unanswered = effect == Effect::Unknown;
        let step = attempt.step.clone();
        let outcomes = outcomes.filter(|_| attempt.awaited);
        if let Some(item) = &mut attempt.item {
            item.has_failed = true;
        }
        if attempt.counts_as_done() {
            let remark = format!("{} has failed", attempt.label());
            self.remark(remark);
            self.go_on_after(operation, extras)?;
            if effect == Effect::Unknown {
                self.undo_or_get_stuck(operation);
            }
            return Ok(());
        }
        if self.case.has_suspended(operation) {
            self.defer_end(operation, Some(effect), extras.event);
            return Ok(());
        }
        if let Some(outcomes) = outcomes {
            // The first failure ends the wait, even if its outcome stays in the state.
            self.abandon_awaited();
            self.take(outcomes, extras)?;
        }
        // This comes after the outcome, so that its expressions see the step as failed.
        let is_handled = outcomes.is_some();
        match effect {
            Effect::None if is_handled => {}
            Effect::None => self.get_stuck(operation, "it failed, and nothing waits for it"),
            Effect::Unknown => {
                if self.undo_or_get_stuck(operation) && !is_handled {
                    let reason = format!("the step `{step}` failed, and is being undone");
                    self.raise(Concern::Step(step), reason);
                }
            }
        }
        Ok(())
    }

    /// For an attempt that has failed, though the peer may have done it. Tells whether it is undone.
    pub fn undo_or_get_stuck(&mut self, operation: OperationId) -> bool {
        let is_undone = self.want_undo(operation);
        if !is_undone {
            self.get_stuck(
                operation,
                "it failed, but the peer may have done it, and it has no undo",
            );
        }
        is_undone
    }

    /// The success of an attempt that had ended without the peer's word. It never moves the case.
    pub fn succeed_late(&mut self, operation: OperationId, result: Value) {
        if !self.case.runtime.erased {
            self.edit(operation, |attempt| attempt.result = result);
        }
        let is_stuck_without_undo = self.case.attempt(operation).is_some_and(|attempt| {
            attempt.status == AttemptStatus::Stuck && attempt.undo.is_none()
        });
        if self.want_undo(operation) {
            self.remark("late: it succeeded after all, and is undone again");
            self.end_entry();
        } else if is_stuck_without_undo {
            self.get_stuck(operation, "it was given up, and then succeeded after all");
        } else {
            // The next run of its step must know that the item's effect stands.
            self.edit(operation, |attempt| {
                if attempt.item.is_some() {
                    (attempt.status, attempt.awaited, attempt.unanswered) =
                        (AttemptStatus::Done, false, false);
                }
            });
            self.remark("late: it succeeded after all");
            self.end_entry();
        }
    }

    pub fn undo_succeeded(&mut self, operation: OperationId) {
        self.conclude(operation, AttemptStatus::Undone);
        self.remark("undone");
        self.end_entry();
    }

    pub fn undo_refused(&mut self, operation: OperationId, reply: &Value) {
        if !self.case.runtime.erased {
            self.edit(operation, |attempt| attempt.refusal = refusal_in(reply));
        }
        self.conclude(operation, AttemptStatus::Stuck);
        let has_child = self
            .case
            .attempt(operation)
            .is_some_and(|attempt| attempt.child.is_some());
        let refuser = if has_child {
            "its child case"
        } else {
            "the peer"
        };
        self.get_stuck(operation, &format!("{refuser} refused its undo"));
    }
}
