//! Starts, pauses and ends the clocks of a case's deadlines, and keeps their timers in step.

use serde_json::{Value, json};

use crate::calendar::{Period, Time};
use crate::case::draft::Draft;
use crate::case::variables::Extras;
use crate::case::{ClockStatus, Concern, DeadlineClock, Extension, Fault, TimerKind};
use crate::definition::{Deadline, Within};
use crate::expr::Template;

impl Draft<'_> {
    /// Starts, pauses, resumes or stops each clock for the state that the case is in now.
    pub fn move_clocks(&mut self) -> Result<(), Fault> {
        let calendar = self.calendar();
        for (name, deadline) in &self.case_type.deadlines {
            let runs = self.case.state.is_among(&deadline.runs_in);
            let pauses = self.case.state.is_among(&deadline.paused_in);
            let mut clock = match self.case.runtime.clocks.get(name) {
                Some(clock) if clock.ended_at.is_none() => clock.clone(),
                earlier if runs => {
                    self.new_clock(deadline, earlier)
                        .map_err(|fault| match fault {
                            Fault::Impossible(why) => Fault::Impossible(format!(
                                "the deadline `{name}` cannot start: {why}"
                            )),
                            other => other,
                        })?
                }
                _ => continue,
            };
            if clock.status == ClockStatus::Paused && !pauses {
                clock.resume(calendar, self.now);
            }
            if clock.status == ClockStatus::Running && !runs {
                if clock.has_run_out(self.now) {
                    // Its timer has not fired yet, but the deadline was missed all the same.
                    clock.status = ClockStatus::Expired;
                    self.publish_about_deadline(
                        TimerKind::Expiry(name.clone()),
                        name,
                        clock.term.due,
                    )?;
                } else if pauses {
                    clock.pause(calendar, self.now);
                } else {
                    clock.status = ClockStatus::Met;
                }
            }
            clock.ended_at = (!runs && !pauses).then_some(self.now);
            self.set_clock(name, clock);
        }
        Ok(())
    }

    /// A case that comes back counts from `since` only if that has changed. The old date has had its term.
    fn new_clock(
        &self,
        deadline: &Deadline,
        earlier: Option<&DeadlineClock>,
    ) -> Result<DeadlineClock, Fault> {
        let since = self.date_of("since", &deadline.since)?;
        let is_unchanged = earlier
            .is_some_and(|earlier| since == Some(earlier.since.unwrap_or(earlier.started_at)));
        let started_at = since.filter(|_| !is_unchanged).unwrap_or(self.now);
        let before = self.date_of("before", &deadline.before)?;
        let mut clock = DeadlineClock::start(
            self.calendar(),
            started_at,
            before,
            self.length_of(&deadline.within)?,
        );
        clock.since = since.filter(|since| *since != started_at);
        clock.earlier = earlier
            .into_iter()
            .flat_map(DeadlineClock::endings)
            .collect();
        Ok(clock)
    }

    /// The value of a key such as `since`, if the file has that key.
    pub fn date_of(&self, key: &str, template: &Option<Template>) -> Result<Option<Time>, Fault> {
        let Some(template) = template else {
            return Ok(None);
        };
        let value = self.render(template, Extras::default())?;
        match value.as_str().and_then(|text| self.calendar().read(text)) {
            Some(time) => Ok(Some(time)),
            None => Err(Fault::Impossible(format!(
                "`{key}` gave no date such as 2027-03-01, nor a time"
            ))),
        }
    }

    pub fn length_of(&self, within: &Within) -> Result<Period, Fault> {
        match within {
            Within::Fixed(period) => Ok(*period),
            Within::Computed(template) => {
                period_in("within", &self.render(template, Extras::default())?)
            }
        }
    }

    /// Stores the clock, and sets its timers. Those of an unchanged clock stay as they are, even if
    /// the calendar has been edited since.
    pub fn set_clock(&mut self, name: &str, mut clock: DeadlineClock) {
        if self.case.runtime.clocks.get(name) == Some(&clock) {
            return;
        }
        let warning = TimerKind::Warning(name.into());
        let expiry = TimerKind::Expiry(name.into());
        self.case
            .runtime
            .timers
            .retain(|timer| timer.kind != warning && timer.kind != expiry);
        self.drop_concern(&Concern::Timer(expiry.clone()));
        if clock.status == ClockStatus::Running {
            self.arm(expiry, clock.term.due);
            if let Some(notice) = self
                .case_type
                .deadlines
                .get(name)
                .and_then(|deadline| deadline.warn)
            {
                let warn_at = self.calendar().before(clock.term.due, notice);
                // A date that has moved far enough away gets a new warning.
                clock.has_warned &= warn_at <= self.now;
                if !clock.has_warned {
                    self.arm(warning, warn_at);
                }
            }
        }
        self.case.runtime.clocks.insert(name.into(), clock);
    }

    pub fn extend(&mut self, name: &str, length: Value) -> Result<(), Fault> {
        let by = period_in("extend", &length)?;
        let mut clock = match self.case.runtime.clocks.get(name) {
            Some(clock) if clock.is_open() && !clock.has_run_out(self.now) => clock.clone(),
            _ => {
                return Err(Fault::Impossible(format!(
                    "the deadline `{name}` has expired or is not running, and cannot be extended"
                )));
            }
        };
        clock.extend(self.calendar(), Extension { at: self.now, by });
        self.remark(format!("the deadline `{name}` is extended by {by}"));
        self.set_clock(name, clock);
        Ok(())
    }

    pub fn warn(&mut self, name: &str) -> Result<(), Fault> {
        let Some(clock) = self.case.runtime.clocks.get_mut(name) else {
            return Ok(());
        };
        clock.has_warned = true;
        let due = clock.term.due;
        self.publish_about_deadline(TimerKind::Warning(name.into()), name, due)?;
        self.end_quiet_entry();
        Ok(())
    }

    pub fn expire(&mut self, name: &str) -> Result<(), Fault> {
        let Some(clock) = self.case.runtime.clocks.get(name).cloned() else {
            return Ok(());
        };
        if clock.term.provisional {
            return Err(provisional_date());
        }
        self.publish_about_deadline(TimerKind::Expiry(name.into()), name, clock.term.due)?;
        self.set_clock(
            name,
            DeadlineClock {
                status: ClockStatus::Expired,
                ..clock
            },
        );
        match self
            .case_type
            .deadlines
            .get(name)
            .and_then(|deadline| deadline.expired.as_ref())
        {
            Some(outcomes) => self.take(outcomes, Extras::default())?,
            None => self.end_entry(),
        }
        Ok(())
    }

    fn publish_about_deadline(
        &mut self,
        timer: TimerKind,
        name: &str,
        due: Time,
    ) -> Result<(), Fault> {
        self.publish_about_case(
            self.case_type.fact_type(&timer.to_string()),
            [("deadline", name.into()), ("dueAt", json!(due))],
        )
    }
}

/// Parks the timer, so that nothing expires on a day that may turn out to be too early.
pub fn provisional_date() -> Fault {
    Fault::Impossible("its date is provisional, because the calendar's holidays do not reach that far; add them to casework.yaml".into())
}

fn period_in(key: &str, value: &Value) -> Result<Period, Fault> {
    let period = value
        .as_str()
        .and_then(|text| Period::try_from(text.to_owned()).ok());
    period.ok_or_else(|| {
        Fault::Impossible(format!(
            "`{key}` gave no duration such as `5 business days`"
        ))
    })
}
