//! Moves dates that are set already: after a correction of the data that they are counted from, and
//! after a change of the calendar.

use crate::calendar::{Period, Time};
use crate::case::draft::Draft;
use crate::case::{ClockStatus, Concern, DeadlineClock, StateAnchors, Timeout, TimerKind};
use crate::expr::Template;

/// What a case's dates are counted from, as its data has it at one moment. A value that cannot be
/// worked out is absent, and moves nothing.
#[derive(PartialEq)]
pub struct Anchors {
    /// In the order of the type's deadlines.
    deadlines: Vec<DeadlineAnchors>,
    state: StateAnchors,
}

#[derive(Default, PartialEq)]
struct DeadlineAnchors {
    since: Option<Time>,
    before: Option<Time>,
    within: Option<Period>,
}

/// Which dates a change of the calendar is applied to.
#[derive(Clone, Copy, PartialEq)]
pub enum Recalculation {
    /// The provisional ones that the calendar covers by now.
    Provisional,
    All,
}

/// The new value, if there is one and it differs from the old.
fn changed<T: PartialEq>(old: Option<T>, new: Option<T>) -> Option<T> {
    new.filter(|new| old.as_ref() != Some(new))
}

fn is_lost<T>(old: Option<T>, new: Option<T>) -> bool {
    old.is_some() && new.is_none()
}

impl Draft<'_> {
    pub fn anchors(&self) -> Anchors {
        let mut anchors = Anchors {
            deadlines: Vec::new(),
            state: self.state_anchors(),
        };
        for (name, deadline) in &self.case_type.deadlines {
            let clock = self.case.runtime.clocks.get(name);
            // A clock that has expired still follows a correction, for as long as the case stays in its states.
            let follows = clock.is_some_and(|clock| {
                clock.is_open()
                    || (clock.ended_at.is_none() && self.case.state.is_among(&deadline.runs_in))
            });
            anchors.deadlines.push(if follows {
                DeadlineAnchors {
                    since: self.anchor(&deadline.since),
                    before: self.anchor(&deadline.before),
                    within: self.length_of(&deadline.within).ok(),
                }
            } else {
                DeadlineAnchors::default()
            });
        }
        anchors
    }

    fn anchor(&self, template: &Option<Template>) -> Option<Time> {
        self.date_of("", template).ok().flatten()
    }

    pub fn state_anchors(&self) -> StateAnchors {
        let state = self.state();
        StateAnchors {
            timeout: state.and_then(|state| self.anchor(&state.timeout.as_ref()?.since)),
            remind: state.and_then(|state| self.anchor(&state.remind.as_ref()?.since)),
        }
    }

    /// Moves each running date whose anchor is no longer what it was in `old`.
    pub fn follow_anchors(&mut self, old: Anchors) {
        let new = self.anchors();
        let pairs = old.deadlines.into_iter().zip(new.deadlines);
        for (name, (old, new)) in self.case_type.deadlines.keys().zip(pairs) {
            let Some(mut clock) = self
                .case
                .runtime
                .clocks
                .get(name)
                .filter(|_| old != new)
                .cloned()
            else {
                continue;
            };
            if is_lost(old.since, new.since)
                || is_lost(old.before, new.before)
                || is_lost(old.within, new.within)
            {
                self.remark(format!("the deadline `{name}` goes by its earlier data, since the new is no date or duration"));
            }
            if let Some(since) = changed(old.since, new.since) {
                clock.started_at = since;
                clock.since = None;
            }
            clock.before = changed(old.before, new.before).or(clock.before);
            clock.within = changed(old.within, new.within).unwrap_or(clock.within);
            if self.case.runtime.clocks.get(name) != Some(&clock) {
                let mut moved = clock.recalculated(self.calendar());
                // It has expired once, and must not do so again for the same term.
                if clock.status == ClockStatus::Expired && moved.has_run_out(self.now) {
                    moved.status = ClockStatus::Expired;
                }
                self.move_clock(name, moved);
            }
        }
        self.follow_state_anchors(old.state, new.state);
    }

    /// The same for the state's timeout and reminder alone.
    pub fn follow_state_anchors(&mut self, old: StateAnchors, new: StateAnchors) {
        if is_lost(old.timeout, new.timeout) {
            self.remark("the timeout goes by its earlier data, since the new is no date");
        }
        if let Some(since) = changed(old.timeout, new.timeout) {
            self.move_timeout(since);
        }
        if let Some(since) = changed(old.remind, new.remind) {
            self.move_reminder(since);
        }
    }

    /// Works dates out again by today's calendar, and tells whether any has changed.
    pub fn recalculate(&mut self, which: Recalculation) -> bool {
        let calendar = self.calendar();
        let remarks = self.entry.remarks.len();
        let is_wanted = |clock: &DeadlineClock| {
            clock.is_open() && (which == Recalculation::All || clock.term.provisional)
        };
        for name in self.case_type.deadlines.keys() {
            let Some(clock) = self
                .case
                .runtime
                .clocks
                .get(name)
                .filter(|clock| is_wanted(clock))
            else {
                continue;
            };
            let recalculated = clock.recalculated(calendar);
            if recalculated != *clock
                && (which == Recalculation::All || !recalculated.term.provisional)
            {
                self.move_clock(name, recalculated);
            }
        }
        let period = self
            .state()
            .and_then(|state| state.timeout.as_ref())
            .map(|timeout| timeout.after);
        if let (Some(Timeout { since, term }), Some(period)) = (self.case.runtime.timeout, period) {
            let recalculated = self.case.runtime.pauses.term(calendar, since, period);
            let is_settled_now = term.provisional && !recalculated.provisional;
            if recalculated != term && (which == Recalculation::All || is_settled_now) {
                self.move_timeout(since);
            }
        }
        self.entry.remarks.len() > remarks
    }

    fn move_clock(&mut self, name: &str, clock: DeadlineClock) {
        let before = self
            .case
            .runtime
            .clocks
            .get(name)
            .map(|clock| self.standing(clock));
        let after = self.standing(&clock);
        self.remark(format!(
            "the deadline `{name}` was {}, and is now {after}",
            before.unwrap_or_default()
        ));
        self.set_clock(name, clock);
    }

    fn standing(&self, clock: &DeadlineClock) -> String {
        let provisional = if clock.term.provisional {
            " (provisional)"
        } else {
            ""
        };
        match clock.remaining.first() {
            Some(remaining) => format!("paused with {remaining} left{provisional}"),
            None => format!(
                "due on {}{provisional}",
                self.calendar().date(clock.term.due)
            ),
        }
    }

    fn move_timeout(&mut self, since: Time) {
        let timeout = self.state().and_then(|state| state.timeout.as_ref());
        let Some(timeout) =
            timeout.filter(|_| !self.case.runtime.fired.contains(&TimerKind::Timeout))
        else {
            return;
        };
        let calendar = self.calendar();
        let was = match self.case.timeout_at() {
            Some(due) => format!("on {}", calendar.date(due)),
            None => "parked".into(),
        };
        let due = self.arm_timeout(timeout.after, since);
        self.drop_concern(&Concern::Timer(TimerKind::Timeout));
        self.remark(format!(
            "the timeout was {was}, and is now on {}",
            calendar.date(due)
        ));
    }

    fn move_reminder(&mut self, since: Time) {
        let next = self
            .case
            .runtime
            .timers
            .iter()
            .find_map(|timer| match timer.kind {
                TimerKind::Remind(count) => Some(count),
                _ => None,
            });
        let remind = self.state().and_then(|state| state.remind.as_ref());
        let (Some(count), Some(remind)) = (next, remind) else {
            return;
        };
        let mut due = since;
        for _ in 0..count {
            due = self.calendar().term(due, remind.every).due;
        }
        self.arm(TimerKind::Remind(count), due);
        self.remark(format!(
            "the next reminder is now on {}",
            self.calendar().date(due)
        ));
    }
}
