//! What happens when time passes.

use crate::calendar::{Period, Time};
use crate::case::draft::Draft;
use crate::case::time::deadlines::provisional_date;
use crate::case::time::moved_dates::Recalculation;
use crate::case::variables::Extras;
use crate::case::{
    Attempt, Case, Cause, Concern, Decision, Fault, OperationId, Origin, Recorded, Tick, Timeout,
    Timer, TimerKind, Verdicts,
};
use crate::definition::{CaseType, FromStates, Remind, State, Step};
use crate::expr::Template;

/// A timeout with `since` can be overdue as soon as it is set, and so lead round in circles.
const MAX_FIRINGS: usize = 200;
/// The items of one step are given up together. Those beyond this many are left to the next tick, to keep each short.
const MAX_GIVE_UPS: usize = 100;

/// Something that is done once its time has come.
enum Due {
    Timer(Timer),
    Resend(OperationId),
    GiveUp(OperationId),
    Erasure,
}

/// Fires all that is due, earliest first.
pub fn decide(
    case_type: &CaseType,
    case: &Case,
    tick: &Tick,
    verdicts: &Verdicts,
    now: Time,
) -> Decision {
    let mut draft = Draft::new(
        case_type,
        case,
        Origin::new(Cause::Timer, "", None, &tick.trace),
        now,
    )
    .knowing(verdicts);
    draft.record(Recorded::Tick(now.min(tick.heard_until)));
    if draft.recalculate(Recalculation::Provisional) {
        draft.entry.origin.name = "recalculate".into();
        draft.end_entry();
    }
    let (mut firings, mut give_ups, mut was_any_due) = (0, 0, false);
    while give_ups < MAX_GIVE_UPS
        && let Some(due) = earliest_due(&draft, tick)
    {
        was_any_due = true;
        match due {
            Due::Timer(Timer { kind, due }) => {
                firings += 1;
                draft.entry.origin.name = kind.to_string();
                draft.case.runtime.timers.retain(|timer| timer.kind != kind);
                let fired = if firings > MAX_FIRINGS {
                    Err(Fault::Impossible(
                        "timers keep setting each other off".into(),
                    ))
                } else {
                    draft.all_or_nothing(|draft| draft.fire(&kind, due))
                };
                if let Err(fault) = fired {
                    draft.raise(
                        Concern::Timer(kind.clone()),
                        format!("the timer `{kind}` is parked: {fault}"),
                    );
                }
            }
            Due::Resend(operation) => draft.send(operation),
            Due::GiveUp(operation) => {
                give_ups += 1;
                draft.entry.origin.name = "give_up".into();
                draft.give_up(operation);
            }
            Due::Erasure => {
                draft.entry.origin.name = "erase".into();
                draft.erase();
            }
        }
    }
    // Something is due but has to wait for the inbox. Without a commit the case keeps its lease,
    // and is looked at again when that ends.
    let waits_for_inbox =
        !was_any_due && draft.entries.is_empty() && case.wakes_at().is_some_and(|due| due <= now);
    if waits_for_inbox {
        Decision::Nothing
    } else {
        Decision::Commit(draft.into_change())
    }
}

/// A wait for a message ends only once the inbox has been read up to that time, since the message
/// may have come in time and still be in the queue.
fn earliest_due(draft: &Draft, tick: &Tick) -> Option<Due> {
    let now = draft.now;
    let heard_until = now.min(tick.heard_until);
    let mut due = Vec::new();
    let mut consider = |time: Option<Time>, horizon: Time, what: Due| {
        if let Some(time) = time
            && time <= horizon
        {
            due.push((time, what));
        }
    };
    for timer in &draft.case.runtime.timers {
        let ends_a_wait = timer.kind == TimerKind::Timeout && waits_for_messages(draft);
        consider(
            Some(timer.due),
            if ends_a_wait { heard_until } else { now },
            Due::Timer(timer.clone()),
        );
    }
    for attempt in &draft.case.runtime.attempts {
        let Some(dispatch) = &attempt.dispatch else {
            continue;
        };
        let is_retrying_call = dispatch.route.is_call() && dispatch.due.is_some();
        consider(
            dispatch.give_up_at,
            if is_retrying_call { now } else { heard_until },
            Due::GiveUp(attempt.operation),
        );
        consider(dispatch.due, now, Due::Resend(attempt.operation));
    }
    consider(draft.case.erases_at(), now, Due::Erasure);
    due.into_iter()
        .min_by_key(|(time, _)| *time)
        .map(|(_, what)| what)
}

/// Whether a peer's reply or event could move the case out of its state.
fn waits_for_messages(draft: &Draft) -> bool {
    let awaits_reply = |attempt: &Attempt| {
        let leg = draft
            .case_type
            .steps
            .get(&attempt.step)
            .and_then(Step::forward);
        attempt.awaited
            && attempt.is_pending()
            && (attempt.child.is_some() || leg.is_some_and(|leg| leg.done.is_some()))
    };
    let mut rules = draft.case_type.events.values();
    draft.case.runtime.attempts.iter().any(awaits_reply)
        || rules.any(|rule| FromStates::lists_state(&rule.from, draft.case.state.as_str()))
}

impl Draft<'_> {
    pub fn arm(&mut self, kind: TimerKind, due: Time) {
        self.case.runtime.timers.retain(|timer| timer.kind != kind);
        self.case.runtime.timers.push(Timer { kind, due });
    }

    /// Arms the state's timeout and reminder, unless they are running or have fired.
    pub fn arm_state_timers(&mut self, state: &State) -> Result<(), Fault> {
        let runtime = &self.case.runtime;
        let known = || {
            runtime
                .timers
                .iter()
                .map(|timer| &timer.kind)
                .chain(&runtime.fired)
        };
        let has_timeout = known().any(|kind| *kind == TimerKind::Timeout);
        let has_reminder = known().any(|kind| matches!(kind, TimerKind::Remind(_)));
        if !has_timeout && let Some(timeout) = &state.timeout {
            let since = self.start_of_timer(&timeout.since)?;
            self.arm_timeout(timeout.after, since);
        }
        if !has_reminder && let Some(remind) = &state.remind {
            let since = self.start_of_timer(&remind.since)?;
            self.arm(
                TimerKind::Remind(1),
                self.calendar().term(since, remind.every).due,
            );
        }
        Ok(())
    }

    /// A date from which this state has timed out has had its term, so a case that comes back counts from now.
    fn start_of_timer(&self, since: &Option<Template>) -> Result<Time, Fault> {
        // A timeout that leads back to its own state is a mistake in the type, and is left to be parked.
        let is_brought_back = self.entry.origin.cause != Cause::Timer;
        let used = self
            .case
            .runtime
            .timed_out_since
            .get(self.case.state.as_str())
            .filter(|_| is_brought_back);
        let since = self.date_of("since", since)?;
        Ok(since
            .filter(|since| Some(since) != used)
            .unwrap_or(self.now))
    }

    /// Gives its date.
    pub fn arm_timeout(&mut self, after: Period, since: Time) -> Time {
        let term = self.case.runtime.pauses.term(self.calendar(), since, after);
        self.case.runtime.timeout = match after {
            Period::Exact(_) => None,
            _ => Some(Timeout { since, term }),
        };
        self.arm(TimerKind::Timeout, term.due);
        term.due
    }

    fn fire(&mut self, kind: &TimerKind, due: Time) -> Result<(), Fault> {
        let state = self.state();
        let outcomes = match kind {
            TimerKind::Warning(deadline) => return self.warn(deadline),
            TimerKind::Expiry(deadline) => return self.expire(deadline),
            TimerKind::Overdue(step) => return self.become_overdue(step),
            TimerKind::Timeout
                if self
                    .case
                    .runtime
                    .timeout
                    .is_some_and(|timeout| timeout.term.provisional) =>
            {
                return Err(provisional_date());
            }
            TimerKind::Timeout => {
                let timeout = state.and_then(|state| state.timeout.as_ref());
                if let Some(timeout) = timeout
                    && let Ok(Some(since)) = self.date_of("since", &timeout.since)
                {
                    self.case
                        .runtime
                        .timed_out_since
                        .insert(self.case.state.as_str().into(), since);
                }
                timeout.map(|timeout| &timeout.then)
            }
            TimerKind::Remind(count) => {
                let remind = state.and_then(|state| state.remind.as_ref());
                if let Some(remind) = remind
                    && *count < remind.times
                {
                    self.arm(
                        TimerKind::Remind(count + 1),
                        self.next_reminder(remind, due),
                    );
                }
                remind.map(|remind| &remind.then)
            }
        };
        let fired = &mut self.case.runtime.fired;
        fired.retain(|earlier| std::mem::discriminant(earlier) != std::mem::discriminant(kind));
        fired.push(kind.clone());
        match outcomes {
            Some(outcomes) => self.take(outcomes, Extras::default()),
            None => Ok(()),
        }
    }

    /// Counted from when the last one was due, so that the days do not slip. If that has passed
    /// too, as after an outage, it is counted from now, so that the missed ones do not come in a burst.
    fn next_reminder(&self, remind: &Remind, last: Time) -> Time {
        let after = |start| self.calendar().term(start, remind.every).due;
        let next = after(last);
        if next > self.now {
            next
        } else {
            after(self.now)
        }
    }
}
