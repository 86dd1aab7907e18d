//! People's work on a case: who holds it.

use crate::calendar::Time;
use crate::case::assignment::{person_named, team_to_deal_in};
use crate::case::commands::action::{offered_actions, possible_actions};
use crate::case::commands::checks::{check_open, require_role};
use crate::case::draft::Draft;
use crate::case::{Assignment, Case, Refusal, Rights};
use crate::definition::{CaseType, FromStates};
use crate::names::Role;

pub fn claim(draft: &mut Draft, rights: &Rights) -> Result<(), Refusal> {
    require_role(rights, &draft.case_type.access.work, "claim")?;
    check_open(draft.case_type, &draft.case, None)?;
    match draft.case.check_is_for(rights) {
        Err(Refusal::WithTeam(_)) if rights.has_any(&draft.case_type.access.assign) => {}
        other => other?,
    }
    check_not_barred(draft.case_type, &draft.case, rights)?;
    hand_to(
        draft,
        Some(rights.id().into()),
        draft.case.runtime.team.clone(),
    )
}

/// Someone whom `not_by` bars from this state's work would only keep the case from a colleague.
fn check_not_barred(case_type: &CaseType, case: &Case, rights: &Rights) -> Result<(), Refusal> {
    for (_, action) in possible_actions(case_type, case, rights) {
        if FromStates::lists_state(&action.from, case.state.as_str()) {
            case.check_four_eyes(&action.not_by, rights.id())?;
        }
    }
    Ok(())
}

/// Whether the case is free, and the caller may do the `wanted` action, or else any that names the
/// state. An action that is possible from `any` state, such as withdrawing, is not work that waits.
pub fn claimable(
    case_type: &CaseType,
    case: &Case,
    rights: &Rights,
    wanted: Option<&str>,
    now: Time,
) -> bool {
    let mut allowed =
        offered_actions(case_type, case, rights, now).filter(|(.., check)| check.is_ok());
    case.assignee.is_none()
        && case.check_is_for(rights).is_ok()
        && rights.has_any(&case_type.access.work)
        && check_not_barred(case_type, case, rights).is_ok()
        && allowed.any(|(name, action, _)| match wanted {
            Some(wanted) => wanted == name,
            None => FromStates::lists_state(&action.from, case.state.as_str()),
        })
}

pub fn claim_for(draft: &mut Draft, rights: &Rights, wanted: Option<&str>) -> Result<(), Refusal> {
    if !claimable(draft.case_type, &draft.case, rights, wanted, draft.now) {
        return Err(Refusal::NotNow(
            "the case is taken, or you cannot act on it".into(),
        ));
    }
    claim(draft, rights)
}

pub fn release(draft: &mut Draft, rights: &Rights) -> Result<(), Refusal> {
    let access = &draft.case_type.access;
    if !rights.has_any(&access.assign) {
        require_role(rights, &access.work, "release")?;
        draft.case.check_is_for(rights)?;
    }
    check_open(draft.case_type, &draft.case, None)?;
    hand_to(draft, None, draft.case.runtime.team.clone())
}

pub fn assign(draft: &mut Draft, rights: &Rights, assignment: &Assignment) -> Result<(), Refusal> {
    require_role(rights, &draft.case_type.access.assign, "assign")?;
    check_open(draft.case_type, &draft.case, None)?;
    assignment.check(draft.case_type)?;
    let team = assignment
        .team
        .as_ref()
        .unwrap_or(&draft.case.runtime.team)
        .clone();
    let (state, holder) = (draft.case.state.to_string(), draft.case.assignee.clone());
    let assignee = match &assignment.assignee {
        _ if assignment.is_to_least_busy() => draft.least_busy(
            team_to_deal_in(draft.case_type, &team)?,
            &state,
            holder.as_deref(),
        ),
        Some(named) => person_named(named.as_deref(), rights),
        // A case that is given to a team alone goes into that team's queue.
        None => holder.clone().filter(|_| team.is_none()),
    };
    if let (Some(team), Some(id)) = (&team, &assignee)
        && draft.is_barred_from_all(team, &state, id)
    {
        return Err(Refusal::invalid(
            "/assignee",
            "is barred by `not_by` from all of the team's work in this state",
        ));
    }
    hand_to(draft, assignee, team)
}

fn hand_to(draft: &mut Draft, assignee: Option<String>, team: Option<Role>) -> Result<(), Refusal> {
    if !draft.case.is_held_like(&assignee, &team) {
        draft.case.assignee = assignee;
        draft.case.runtime.team = team;
        draft.announce_assignee()?;
        draft.end_entry();
    }
    Ok(())
}
