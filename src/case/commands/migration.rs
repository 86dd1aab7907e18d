//! Moves a case to another version of its type. The entry's remarks say what became of each timer and attempt.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;
use std::sync::Arc;

use crate::case::draft::Draft;

use crate::case::variables::Extras;
use crate::case::{Attempt, AttemptStatus, Refusal, Timer, TimerKind};
use crate::definition::{CaseType, State, Step};
use crate::expr::Template;
use crate::names::StateName;

#[derive(Debug, Clone)]
pub struct Migration {
    pub target: Arc<CaseType>,
    /// Old name to new. Other states keep theirs.
    pub states: BTreeMap<String, String>,
    pub patch: Option<Arc<Template>>,
}

pub fn migrate<'a>(draft: &mut Draft<'a>, plan: &'a Migration) -> Result<(), Refusal> {
    draft.case.check_not_erased()?;
    let old = draft.case_type;
    let target = &*plan.target;
    if old.version >= target.version {
        return Err(Refusal::NotNow(format!(
            "the case is at version {} already",
            old.version
        )));
    }
    let renamed =
        |state: &str| StateName::from(plan.states.get(state).map_or(state, String::as_str));
    let name = renamed(draft.case.state.as_str());
    let state = target.states.get(&name).ok_or_else(|| {
        Refusal::NotNow(format!(
            "version {} has no state `{name}`; map it",
            target.version
        ))
    })?;
    if let Some(previous) = draft.case.runtime.previous_state.as_deref().map(renamed)
        && !target.states.contains_key(&previous)
        && target.can_go_back(&name)
    {
        return Err(Refusal::NotNow(format!(
            "version {} has no state `{previous}`, to which the case can return; map it",
            target.version
        )));
    }
    for attempt in &draft.case.runtime.attempts {
        check_attempt(attempt, old, target)?;
    }
    let patch = plan
        .patch
        .as_ref()
        .map(|patch| draft.render(patch, Extras::default()))
        .transpose()?;

    draft.remark(format!(
        "from version {} to {}",
        old.version, target.version
    ));
    draft.case_type = target;
    draft.case.type_version = target.version;
    if let Some(patch) = patch {
        draft.set(patch)?;
    }
    draft.check_data()?;
    draft.carry_links()?;
    let former = draft.case.runtime.previous_state.take();
    draft.case.runtime.previous_state = former.as_deref().map(renamed);
    if draft.case.runtime.suspension.is_some() {
        let awaits = |version: &'a CaseType, state: &Option<StateName>| {
            Some(BTreeSet::from_iter(
                &version.states.get(state.as_ref()?)?.awaits,
            ))
        };
        if !state.suspends
            || awaits(old, &former) != awaits(target, &draft.case.runtime.previous_state)
        {
            draft.remark(
                "what was suspended is abandoned, since the new version cannot go on with it",
            );
            draft.give_up_suspension();
        }
    }
    let old_state = draft.case.state.clone();
    let is_new_state = old_state != name.as_str();
    draft.put_in(&name, state);
    draft.entry.to = is_new_state.then(|| name.clone());
    carry_timers(draft, state)?;

    for operation in
        draft.attempts_where(|attempt| attempt.awaited && !state.awaits.contains(&attempt.step))
    {
        if let Some(attempt) = draft
            .case
            .attempt(operation)
            .filter(|attempt| attempt.is_pending())
        {
            draft.remark(format!("{} is abandoned", attempt.label()));
            draft.abandon(operation);
        }
        draft.edit(operation, |attempt| attempt.awaited = false);
    }
    let is_running = |step: &&String| {
        draft
            .case
            .runtime
            .attempts
            .iter()
            .any(|attempt| attempt.awaited && attempt.step == **step)
    };
    let (kept, added): (Vec<&String>, Vec<&String>) = state.awaits.iter().partition(is_running);
    // A new reaction needs a fact to react to.
    let needs_fact = added
        .iter()
        .any(|step| target.steps.get(*step).is_some_and(Step::is_reaction));
    let kind = if is_new_state || needs_fact {
        target.state_fact_type(&name)
    } else {
        target.fact_type("changed")
    };
    draft.publish_about_case(kind, [])?;
    for step in kept {
        draft.remark(format!("the step `{step}` goes on"));
    }
    for step in added {
        draft.remark(format!("the step `{step}` is started"));
        draft.start_awaited(step)?;
    }
    draft.end_entry();
    // A `done` that was taken already, and stayed in the state, is not taken again.
    let had_finished = old
        .states
        .get(old_state.as_str())
        .is_some_and(|before| before.awaits == state.awaits);
    let at_once = state
        .next
        .as_ref()
        .or(draft.done_outcomes().filter(|_| !had_finished));
    if let Some(outcomes) = at_once {
        draft.take(outcomes, Extras::default())?;
    }
    Ok(())
}

/// Refuses a migration that drops or changes a step whose attempt is running or can be undone.
fn check_attempt(attempt: &Attempt, old: &CaseType, target: &CaseType) -> Result<(), Refusal> {
    let before = old.steps.get(&attempt.step);
    let after = target.steps.get(&attempt.step);
    let can_undo = |step: Option<&Step>| step.is_some_and(|step| step.undo().is_some());
    let is_lost = if attempt.is_settled() {
        let keeps_its_child = after.and_then(Step::child_type) == before.and_then(Step::child_type);
        attempt.status == AttemptStatus::Done
            && can_undo(before)
            && !(can_undo(after) && keeps_its_child)
    } else if let Some(after) = after {
        before.is_some_and(|before| !asks_the_same_way(before, after))
    } else {
        let has_effect =
            before.is_some_and(|step| step.as_peer_step().is_some() && !step.is_reaction());
        has_effect || !attempt.awaited
    };
    if is_lost {
        Err(Refusal::NotNow(format!(
            "the step `{}` is under way or can be undone, and the new version changes its kind or lacks it",
            attempt.step
        )))
    } else {
        Ok(())
    }
}

/// Whether each leg of the old step is of the same kind in the new one, which may add an undo.
fn asks_the_same_way(before: &Step, after: &Step) -> bool {
    let kinds =
        |step: &Step| -> Vec<_> { step.legs().map(|leg| discriminant(&leg.kind)).collect() };
    discriminant(&before.kind) == discriminant(&after.kind)
        && kinds(after).starts_with(&kinds(before))
        && before.child_type() == after.child_type()
        && before.each.is_some() == after.each.is_some()
}

fn carry_timers(draft: &mut Draft, state: &State) -> Result<(), Refusal> {
    let target = draft.case_type;
    let before = draft.case.runtime.timers.clone();
    draft
        .case
        .runtime
        .clocks
        .retain(|name, _| target.deadlines.contains_key(name));
    draft.case.runtime.timers.retain(|timer| match &timer.kind {
        TimerKind::Timeout => state.timeout.is_some(),
        TimerKind::Remind(count) => state
            .remind
            .as_ref()
            .is_some_and(|remind| *count <= remind.times),
        TimerKind::Warning(name) | TimerKind::Expiry(name) => target.deadlines.contains_key(name),
        TimerKind::Overdue(_) => false,
    });
    for (step, _) in target.tasks() {
        draft.arm_overdue(step);
    }
    if state.timeout.is_none() {
        draft.case.runtime.timeout = None;
    }
    draft.move_clocks()?;
    draft.arm_state_timers(state)?;
    let runtime = draft.case.runtime.clone();
    for timer @ Timer { kind, due } in &runtime.timers {
        draft.remark(format!(
            "the timer `{kind}` {} {}",
            if before.contains(timer) {
                "keeps its date,"
            } else {
                "is armed for"
            },
            due.to_rfc3339()
        ));
    }
    for gone in before
        .iter()
        .filter(|old| runtime.timers.iter().all(|timer| timer.kind != old.kind))
    {
        draft.remark(format!("the timer `{}` is dropped", gone.kind));
    }
    for kind in &runtime.fired {
        draft.remark(format!("the timer `{kind}` stays fired"));
    }
    Ok(())
}
