//! A state that `suspends`: putting the former state's steps and timers aside, and going on with them or giving them up.

use std::collections::HashSet;
use std::mem::take;

use crate::calendar::{DueDate, Period, Time};
use crate::case::draft::Draft;
use crate::case::saga::steps::Effect;
use crate::case::variables::Extras;
use crate::case::{AttemptStatus, Ending, Event, Fault, OperationId, Route, Suspension, TimerKind};
use crate::definition::{State, Step};

const KEPT_LATER_FACTS: usize = 20;

impl Draft<'_> {
    /// Takes out of the case what leaving its state would end.
    pub fn suspend(&mut self) -> Box<Suspension> {
        let awaited = self.attempts_where(|attempt| attempt.awaited);
        let open = self.attempts_where(|attempt| attempt.awaited && attempt.is_pending());
        for &operation in &awaited {
            self.edit(operation, |attempt| attempt.awaited = false);
        }
        for &operation in &open {
            self.stop_time_of(operation);
        }
        let anchors = self.state_anchors();
        let runtime = &mut self.case.runtime;
        Box::new(Suspension {
            since: self.now,
            awaited,
            open,
            uncertain: Vec::new(),
            late: Vec::new(),
            ending: None,
            timers: runtime
                .timers
                .extract_if(.., |timer| timer.kind.is_of_state())
                .collect(),
            timeout: runtime.timeout.take(),
            pauses: take(&mut runtime.pauses),
            fired: take(&mut runtime.fired),
            anchors,
        })
    }

    fn stop_time_of(&mut self, operation: OperationId) {
        let Some(attempt) = self.case.attempt_mut(operation) else {
            return;
        };
        if let Some(dispatch) = &mut attempt.dispatch {
            dispatch.expires_at = None;
        }
        if let Some(task) = attempt.task.as_mut().filter(|task| !task.was_overdue) {
            task.due = None;
            let step = attempt.step.clone();
            self.arm_overdue(&step);
        }
    }

    /// Keeps the end of a suspended attempt for the case's return. `failure` is absent for a success.
    pub fn defer_end(
        &mut self,
        operation: OperationId,
        failure: Option<Effect>,
        reply: Option<&Event>,
    ) {
        let Some(mut suspension) = self.case.runtime.suspension.take() else {
            return;
        };
        if failure == Some(Effect::Unknown) {
            suspension.uncertain.push(operation);
        }
        let awaited: HashSet<_> = suspension.awaited.iter().collect();
        let all_done = self
            .case
            .runtime
            .attempts
            .iter()
            .all(|attempt| attempt.counts_as_done() || !awaited.contains(&attempt.operation));
        // The first failure ends the wait, so what succeeds after it is late.
        if suspension.ending.is_none() && (failure.is_some() || all_done) {
            suspension.ending = Some(Ending {
                has_failed: failure.is_some(),
                reply: reply.cloned(),
            });
        } else if suspension.ending.is_some() && failure.is_none() {
            suspension.late.push(operation);
        }
        self.case.runtime.suspension = Some(suspension);
        self.remark("this takes effect when the suspension ends");
        self.end_entry();
    }

    /// The case will not go on with its former state, so what that waited for is abandoned.
    pub fn give_up_suspension(&mut self) {
        let Some(suspension) = self.case.runtime.suspension.take() else {
            return;
        };
        for operation in suspension.open {
            self.do_without(operation);
        }
        self.undo_uncertain(&suspension.uncertain);
    }

    fn do_without(&mut self, operation: OperationId) {
        match self.case.attempt(operation).map(|attempt| attempt.status) {
            Some(AttemptStatus::Pending) => self.abandon(operation),
            Some(AttemptStatus::Done) => {
                self.want_undo(operation);
            }
            _ => {}
        }
    }

    fn undo_uncertain(&mut self, uncertain: &[OperationId]) {
        let still_failed = self.attempts_where(|attempt| {
            attempt.status == AttemptStatus::Failed && uncertain.contains(&attempt.operation)
        });
        for operation in still_failed {
            self.undo_or_get_stuck(operation);
        }
    }

    /// Puts back what `suspend` took. The case has just arrived in `state`, and published that.
    pub fn resume(&mut self, state: &State, suspension: &Suspension) -> Result<(), Fault> {
        self.resume_timers(state, suspension)?;
        for &operation in &suspension.awaited {
            self.edit(operation, |attempt| attempt.awaited = true);
            self.resume_attempt(operation, suspension.since);
        }
        self.remark("it goes on from where it was suspended");
        Ok(())
    }

    /// How long the case was suspended, counted as a term of this unit counts.
    fn pause_since(&self, since: Time, unit: Period) -> Period {
        self.calendar()
            .remaining(since, DueDate::at(self.now), unit)
    }

    fn resume_timers(&mut self, state: &State, suspension: &Suspension) -> Result<(), Fault> {
        let calendar = self.calendar();
        self.case.runtime.fired.clone_from(&suspension.fired);
        self.case.runtime.pauses.clone_from(&suspension.pauses);
        for timer in &suspension.timers {
            // A migration may have taken the timer out of the state.
            match (&timer.kind, &state.timeout, &state.remind) {
                (TimerKind::Timeout, Some(timeout), _) => {
                    let pause = self.pause_since(suspension.since, timeout.after);
                    self.case.runtime.pauses.add(pause);
                    match suspension.timeout {
                        Some(earlier) => {
                            self.arm_timeout(timeout.after, earlier.since);
                        }
                        None => self.arm(TimerKind::Timeout, calendar.term(timer.due, pause).due),
                    }
                }
                (TimerKind::Remind(_), _, Some(remind)) => {
                    let pause = self.pause_since(suspension.since, remind.every);
                    self.arm(timer.kind.clone(), calendar.term(timer.due, pause).due);
                }
                _ => {}
            }
        }
        self.follow_state_anchors(suspension.anchors, self.state_anchors());
        self.arm_state_timers(state)
    }

    fn resume_attempt(&mut self, operation: OperationId, since: Time) {
        let step = self.step_of(operation);
        let due = step.and_then(Step::task).and_then(|task| task.due);
        let due = due.map(|period| (period, self.pause_since(since, period)));
        let fact = self
            .entry
            .content
            .facts
            .last()
            .filter(|_| step.is_some_and(Step::is_reaction));
        let timeout = self.case.timeout_at();
        let calendar = self.calendar();
        let Some(attempt) = self.case.attempt_mut(operation) else {
            return;
        };
        if let Some(fact) = fact {
            let facts = &mut attempt.later_facts;
            facts.drain(..facts.len().saturating_sub(KEPT_LATER_FACTS));
            facts.push(fact.id);
        }
        if !attempt.is_pending() {
            return;
        }
        if let Some(dispatch) = &mut attempt.dispatch
            && !matches!(dispatch.route, Route::Fact { .. })
        {
            dispatch.expires_at = timeout;
        }
        if let (Some(task), Some((period, pause))) = (&mut attempt.task, due)
            && !task.was_overdue
        {
            task.pauses.add(pause);
            let term = task.pauses.term(calendar, attempt.started_at, period);
            (task.due, task.is_provisional) = (Some(term.due), term.provisional);
            let step = attempt.step.clone();
            self.arm_overdue(&step);
        }
    }

    /// Takes the state's `done` or `failed`, if its wait has ended while the case was suspended.
    pub fn catch_up(&mut self, suspension: &Suspension) -> Result<(), Fault> {
        let Some(ending) = &suspension.ending else {
            return Ok(());
        };
        let outcomes = if ending.has_failed {
            self.abandon_awaited();
            for &operation in &suspension.late {
                self.do_without(operation);
            }
            self.state().and_then(|state| state.failed.as_ref())
        } else {
            self.done_outcomes()
        };
        if let Some(outcomes) = outcomes {
            self.take(
                outcomes,
                Extras {
                    event: ending.reply.as_ref(),
                    ..Extras::default()
                },
            )?;
        }
        // This comes after the outcome, so that its expressions see the steps as failed.
        self.undo_uncertain(&suspension.uncertain);
        Ok(())
    }
}
