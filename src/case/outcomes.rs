//! Taking an outcome, key by key, and entering the state that it names.

use std::sync::Arc;

use serde_json::Value;

use crate::case::draft::Draft;
use crate::case::saga::steps::Awaited;
use crate::case::variables::Extras;
use crate::case::{CaseState, Concern, Fault, Pauses, Suspension, Timer, TimerKind};
use crate::definition::{Outcome, Outcomes, PREVIOUS, State};
use crate::expr::JsonText;

/// Conditional `next`s can loop in ways that no check of the file can see.
const MAX_STATES_AT_ONCE: usize = 100;

/// What a case does at once after an outcome.
enum Following<'a> {
    Nothing,
    Outcomes(&'a Outcomes),
    /// It has returned from a suspension, during which its wait may have ended.
    Return(Box<Suspension>),
}

impl<'a> Draft<'a> {
    /// Takes the first outcome that holds, and then whatever the states that it enters do at once.
    pub fn take(&mut self, first: &'a Outcomes, extras: Extras) -> Result<(), Fault> {
        self.follow(first, extras)?;
        if self.is_stranded()
            && self
                .case
                .runtime
                .attention
                .iter()
                .all(|attention| attention.about != Concern::Stranded)
        {
            self.raise(
                Concern::Stranded,
                format!(
                    "nothing is left that could move the case out of `{}`",
                    self.case.state
                ),
            );
        }
        Ok(())
    }

    /// Whether nothing can move the case on, as when a `failed` stays in a state with no other way out.
    fn is_stranded(&self) -> bool {
        let case_type = self.case_type;
        let case = &self.case;
        let fits = |from| case_type.fits(from, case.state.as_str());
        let has_outcome = |timer: &Timer| match &timer.kind {
            TimerKind::Timeout | TimerKind::Overdue(_) => true,
            TimerKind::Expiry(name) => case_type
                .deadlines
                .get(name)
                .is_some_and(|deadline| deadline.expired.is_some()),
            TimerKind::Remind(_) | TimerKind::Warning(_) => false,
        };
        let can_move = case
            .runtime
            .attempts
            .iter()
            .any(|attempt| attempt.awaited && attempt.is_pending())
            || case_type.actions.values().any(|action| fits(&action.from))
            || case_type.events.values().any(|rule| fits(&rule.from))
            || case.runtime.timers.iter().any(has_outcome);
        !case.closed && !can_move
    }

    fn follow(&mut self, first: &'a Outcomes, extras: Extras) -> Result<(), Fault> {
        let mut outcomes = first;
        for hop in 0..MAX_STATES_AT_ONCE {
            let outcome = self.choose(outcomes, extras)?;
            self.outcomes.push(outcome.id());
            if hop > 0 && outcome.is_empty() {
                return Ok(());
            }
            let following = self.apply(outcome, extras)?;
            self.end_entry();
            match following {
                Following::Outcomes(next) => outcomes = next,
                Following::Return(suspension) => return self.catch_up(&suspension),
                Following::Nothing => return Ok(()),
            }
        }
        Err(Fault::Impossible(format!(
            "the case would pass through more than {MAX_STATES_AT_ONCE} states at once"
        )))
    }

    fn choose(&self, outcomes: &'a Outcomes, extras: Extras) -> Result<&'a Outcome, Fault> {
        for outcome in &outcomes.0 {
            if self.holds(&outcome.condition, extras)? {
                return Ok(outcome);
            }
        }
        Err(Fault::Impossible("no outcome of the list holds".into()))
    }

    /// Carries out one outcome's keys in their order.
    fn apply(&mut self, outcome: &'a Outcome, extras: Extras) -> Result<Following<'a>, Fault> {
        if let Some(patch) = &outcome.set {
            self.set(self.render(patch, extras)?)?;
        }
        // A new case is checked even without `set`, since its caller was allowed to leave out the
        // required fields that only `set` can fill in.
        if outcome.set.is_some() || self.case.is_unopened() {
            self.check_data()?;
        }
        let (assignee, team) = (self.case.assignee.clone(), self.case.runtime.team.clone());
        if let Some(assign) = &outcome.assign {
            self.assign(outcome, &self.render(assign, extras)?)?;
        }
        for (deadline, length) in &outcome.extend {
            self.extend(deadline, self.render(length, extras)?)?;
        }
        for (kind, data) in &outcome.emit {
            self.publish(kind.clone(), self.render(data, extras)?);
        }
        for step in &outcome.undo {
            self.undo_step(step);
        }
        for (step, start) in &outcome.start.0 {
            let with = start.with.as_ref().map(|with| self.render(with, extras));
            self.start_attempt(step, Awaited::No, with.transpose()?.unwrap_or_default())?;
        }
        let following = match &outcome.to {
            Some(target) => self.enter(target, outcome)?,
            None => {
                if !self.entry.content.changes.is_empty() {
                    self.publish_about_case(self.case_type.fact_type("changed"), [])?;
                }
                Following::Nothing
            }
        };
        // After the state's own fact, so that a new case has a state by the time of this one.
        if let Some(text) = &outcome.tell {
            self.tell_applicant(&self.render(text, extras)?, extras.actor)?;
        }
        if !self.case.is_held_like(&assignee, &team) {
            self.announce_assignee()?;
        }
        Ok(following)
    }

    pub fn set(&mut self, patch: Value) -> Result<(), Fault> {
        let fields = patch
            .as_object()
            .ok_or_else(|| Fault::Impossible("`set` did not give an object".into()))?;
        let before = self.case.data.clone();
        let anchors = self.anchors();
        json_patch::merge(Arc::make_mut(&mut self.case.data), &patch);
        let changed = fields
            .keys()
            .filter(|name| before.get(name) != self.case.data.get(name));
        let content = &mut self.entry.content;
        for name in changed {
            content
                .changes
                .insert(name.clone(), JsonText::of(&self.case.data[name]));
            if !self.case.is_unopened() {
                content
                    .before
                    .entry(name.clone())
                    .or_insert_with(|| JsonText::of(&before[name]));
            }
        }
        self.follow_anchors(anchors);
        Ok(())
    }

    pub fn check_data(&self) -> Result<(), Fault> {
        let errors = self.case_type.data.schema.errors(&self.case.data);
        if errors.is_empty() {
            Ok(())
        } else {
            Err(Fault::Misfit(errors))
        }
    }

    fn enter(&mut self, target: &str, outcome: &Outcome) -> Result<Following<'a>, Fault> {
        let name = if target == PREVIOUS {
            self.case.runtime.previous_state.as_deref()
        } else {
            Some(target)
        };
        let (name, state) = name
            .and_then(|name| self.case_type.states.get_key_value(name))
            .ok_or_else(|| {
                Fault::Impossible(format!(
                    "the case has no state `{}` to go to",
                    name.unwrap_or(target)
                ))
            })?;
        if target == PREVIOUS
            && let Some(suspension) = self.case.runtime.suspension.take()
        {
            self.change_state(name, state)?;
            self.publish_about_case(self.case_type.state_fact_type(name), [])?;
            self.resume(state, &suspension)?;
            return Ok(Following::Return(suspension));
        }
        let suspension = if !state.suspends {
            None
        } else if self.case_type.suspends(self.case.state.as_str()) {
            self.case.runtime.suspension.take()
        } else {
            self.is_interrupted_by(outcome).then(|| self.suspend())
        };
        self.arrive(name, state)?;
        self.case.runtime.suspension = suspension;
        self.publish_about_case(self.case_type.state_fact_type(name), [])?;
        for step in &state.awaits {
            self.start_awaited(step)?;
        }
        let at_once = state.next.as_ref().or(self.done_outcomes());
        Ok(at_once.map_or(Following::Nothing, Following::Outcomes))
    }

    /// A state that is left by its own `next`, `done`, `failed` or `timeout` has run its course, and leaves nothing to go on with.
    fn is_interrupted_by(&self, outcome: &Outcome) -> bool {
        self.state().is_some_and(|state| {
            let mut own = state.exits().flat_map(|(_, outcomes)| &outcomes.0);
            !state.is_final && own.all(|each| each.id() != outcome.id())
        })
    }

    /// All that entering a state afresh does without sending anything of its own.
    pub fn arrive(&mut self, name: &str, state: &State) -> Result<(), Fault> {
        self.change_state(name, state)?;
        self.arm_state_timers(state)
    }

    /// Ends what belongs to the present state, and moves the deadlines' clocks.
    fn change_state(&mut self, name: &str, state: &State) -> Result<(), Fault> {
        self.give_up_suspension();
        self.abandon_awaited();
        self.drop_concern(&Concern::Stranded);
        let runtime = &mut self.case.runtime;
        for attempt in runtime.attempts.edit_where(|attempt| attempt.awaited) {
            attempt.awaited = false;
        }
        runtime.timers.retain(|timer| !timer.kind.is_of_state());
        runtime.attention.retain(
            |attention| !matches!(&attention.about, Concern::Timer(kind) if kind.is_of_state()),
        );
        runtime.fired.clear();
        runtime.timeout = None;
        runtime.pauses = Pauses::default();
        if !self
            .case_type
            .keeps_previous(self.case.state.as_str(), name)
        {
            runtime.previous_state = self.entry.from.clone();
        }
        self.put_in(name, state);
        self.entry.to = Some(name.into());
        self.move_clocks()
    }

    /// Sets the state, and with it whether the case is closed and when `retain` erases it.
    pub fn put_in(&mut self, name: &str, state: &State) {
        let retain_in = |state: &State| {
            state
                .retain
                .or(self.case_type.retain)
                .filter(|_| state.is_final)
        };
        let retain = retain_in(state);
        let is_kept_otherwise = self.state().and_then(retain_in) != retain;
        let calendar = self.calendar();
        let erase_at = &mut self.case.runtime.erase_at;
        // An erasure that is due, and only waits, is not put off by a move to another final state.
        if !state.is_final || (is_kept_otherwise && erase_at.is_some_and(|at| at > self.now)) {
            *erase_at = None;
        }
        if let Some(retain) = retain {
            erase_at.get_or_insert(calendar.term(self.now, retain).due);
        }
        self.end_withdrawals_by_authors(name);
        self.case.state = CaseState::In(name.into());
        self.case.closed = state.is_final;
        self.case.closed_at = self
            .case
            .closed_at
            .or(Some(self.now))
            .filter(|_| state.is_final);
    }

    /// The state's `done`, if all that it awaited has succeeded.
    pub fn done_outcomes(&self) -> Option<&'a Outcomes> {
        let all_done = self
            .case
            .runtime
            .attempts
            .iter()
            .all(|attempt| !attempt.awaited || attempt.counts_as_done());
        self.state()?.done.as_ref().filter(|_| all_done)
    }
}
