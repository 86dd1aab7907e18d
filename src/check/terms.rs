//! Warns of deadlines and reminders that do not run as their author expects.

use crate::calendar::{Period, Time};
use crate::config::Finding;
use crate::definition::{CaseType, Deadline, PREVIOUS, Trigger, Within};

/// Lengths in different units are compared by where they end, from a Monday in 2027.
const SOME_MONDAY: i64 = 1_799_053_200;

pub fn findings(case_type: &CaseType) -> Vec<Finding> {
    let start = Time::from_timestamp(SOME_MONDAY, 0).unwrap_or_default();
    let ends = |period: Period| case_type.calendar("").term(start, period).unrolled;
    let mut findings = Vec::new();
    for (name, deadline) in &case_type.deadlines {
        if let (Some(warn), Within::Fixed(within)) = (deadline.warn, &deadline.within)
            && deadline.before.is_none()
            && ends(warn) >= ends(*within)
        {
            findings.push(Finding::new(
                ["deadlines", name, "warn"],
                format!("the term is only {within}, so this warns as soon as it starts"),
            ));
        }
        findings.extend(detours(case_type, name, deadline));
    }
    for (name, state) in &case_type.states {
        if let (Some(remind), Some(timeout)) = (&state.remind, &state.timeout)
            && remind.since.is_none()
            && timeout.then.0.iter().all(|outcome| outcome.to.is_some())
            && ends(remind.every) >= ends(timeout.after)
        {
            findings.push(Finding::new(
                ["states", name, "remind", "every"],
                format!(
                    "the state times out after {}, before the first reminder",
                    timeout.after
                ),
            ));
        }
    }
    findings
}

/// The states that a case passes between two of the deadline's own. The term counts as met there, and then starts anew.
fn detours(case_type: &CaseType, name: &str, deadline: &Deadline) -> Vec<Finding> {
    let is_within = |state: &str| {
        deadline
            .runs_in
            .iter()
            .chain(&deadline.paused_in)
            .any(|own| own == state)
    };
    let mut findings = Vec::new();
    for state in case_type
        .states
        .keys()
        .filter(|state| !is_within(state) && !case_type.is_final(state))
    {
        let ways = case_type.ways_out(state);
        let mut targets = ways
            .iter()
            .filter(|(trigger, _)| !begins_a_new_round(case_type, *trigger))
            .flat_map(|(_, outcomes)| outcomes.targets());
        if let Some(from) = case_type
            .predecessors(state)
            .find(|former| is_within(former))
            && let Some(back) = targets.find(|to| is_within(to) || *to == PREVIOUS)
        {
            let back = if back == PREVIOUS { from } else { back };
            let message = format!(
                "on the way from `{from}` through `{state}` to `{back}`, this term counts as met and starts anew"
            );
            findings.push(
                Finding::new(["deadlines", name, "runs_in"], message)
                    .help(format!("add `{state}` to `runs_in` or to `paused_in`")),
            );
        }
    }
    findings
}

/// A failure, or what another case has decided, overturns a decision that was taken in time.
fn begins_a_new_round(case_type: &CaseType, trigger: Trigger) -> bool {
    match trigger {
        Trigger::Exit(key) => key == "failed",
        Trigger::Event(kind) => case_type
            .events
            .get(kind)
            .is_some_and(|rule| rule.link.is_some()),
        _ => false,
    }
}
