//! A caller's action: the local checks, then the gates, then its outcome.

use serde_json::Value;

use crate::calendar::Time;
use crate::case::commands::checks::{act_as, check_input, check_version, require_role};
use crate::case::commands::gates::{self, Judgement};
use crate::case::draft::Draft;
use crate::case::variables::{Extras, scope};
use crate::case::{
    Case, Command, Decision, Fault, GateRequest, GateVerdict, Refusal, Rights, Verdicts,
};
use crate::definition::{Action, CaseType};
use crate::expr::JsonText;
use crate::names::Role;

/// The actions that the caller's roles can do in this state, each with the refusal that it would
/// meet before any gate is asked.
pub fn offered_actions<'a>(
    case_type: &'a CaseType,
    case: &'a Case,
    rights: &'a Rights,
    now: Time,
) -> impl Iterator<Item = (&'a String, &'a Action, Result<(), Refusal>)> {
    let check = move |action: &Action| {
        case.check_four_eyes(&action.not_by, rights.id())?;
        acting_roles(case_type, case, action, rights)?;
        let extras = Extras {
            actor: Some(rights),
            ..Extras::default()
        };
        check_requirements(case_type, case, action, extras, now)
    };
    possible_actions(case_type, case, rights)
        .map(move |(name, action)| (name, action, check(action)))
}

pub fn possible_actions<'a>(
    case_type: &'a CaseType,
    case: &'a Case,
    rights: &'a Rights,
) -> impl Iterator<Item = (&'a String, &'a Action)> {
    actions_in_state(case_type, case).filter(|(_, action)| rights.has_any(&action.roles))
}

/// The actions that someone could do as the case is now.
pub fn actions_in_state<'a>(
    case_type: &'a CaseType,
    case: &'a Case,
) -> impl Iterator<Item = (&'a String, &'a Action)> {
    case_type.actions.iter().filter(|(_, action)| {
        !case.runtime.erased && case_type.fits(&action.from, case.state.as_str())
    })
}

pub fn decide(
    mut draft: Draft,
    rights: &Rights,
    command: &Command,
    name: &str,
    verdicts: &Verdicts,
) -> Result<Decision, Refusal> {
    let case_type = draft.case_type;
    let action = case_type
        .actions
        .get(name)
        .ok_or(Refusal::Unknown("action"))?;
    require_role(rights, &action.roles, name)?;
    check_version(&draft.case, rights, command)?;
    check_state(case_type, &draft.case, rights, name)?;
    if let Err(refusal) = draft.case.check_four_eyes(&action.not_by, rights.id()) {
        return Ok(draft.into_refusal(refusal, Vec::new()));
    }
    let roles = acting_roles(case_type, &draft.case, action, rights)?;
    let acting = act_as(rights, &roles, name)?;
    check_input(
        case_type,
        name,
        action.input.as_ref(),
        &command.input,
        &acting,
    )?;
    if action.input.is_some() {
        draft.entry.content.input = JsonText::of(&command.input);
    }
    match perform(&mut draft, rights, name, action, &command.input, verdicts)? {
        Performed::AskGates(requests) => Ok(Decision::AskGates {
            requests,
            budget: action.budget.0,
        }),
        Performed::Refused(refusal, gates) => Ok(draft.into_refusal(refusal, gates)),
        Performed::Done { unavailable_gates } => {
            let mut change = draft.into_change();
            change.degraded = unavailable_gates;
            Ok(Decision::Commit(change))
        }
    }
}

pub enum Performed {
    /// These gates have to answer first.
    AskGates(Vec<GateRequest>),
    /// A gate refused, or could not be asked.
    Refused(Refusal, Vec<GateVerdict>),
    /// The draft has the outcome. It is the `unavailable` one if there are unavailable gates.
    Done { unavailable_gates: Vec<String> },
}

/// What `create` and every other action have in common: the requirements, the gates and the outcome.
pub fn perform<'a>(
    draft: &mut Draft<'a>,
    rights: &Rights,
    name: &str,
    action: &'a Action,
    input: &Value,
    verdicts: &Verdicts,
) -> Result<Performed, Refusal> {
    let case_type = draft.case_type;
    let takes_input = action.input.is_some() || draft.case.is_unopened();
    let extras = Extras {
        actor: Some(rights),
        input: Some(input),
        ..Extras::default()
    };
    check_requirements(case_type, &draft.case, action, extras, draft.now)?;
    let passed = match gates::judge(case_type, &draft.case, action, extras, verdicts, draft.now)? {
        Judgement::AskGates(requests) => return Ok(Performed::AskGates(requests)),
        Judgement::Refused(refusal, gates) => return Ok(Performed::Refused(refusal, gates)),
        Judgement::Passed(passed) => passed,
    };
    let outcomes = match &action.unavailable {
        Some(outcomes) if !passed.unavailable.is_empty() => outcomes,
        _ => &action.then,
    };
    draft.record_performer(name, rights.id());
    draft.entry.gates = passed.verdicts;
    match draft.take(
        outcomes,
        Extras {
            gates: Some(&passed.responses),
            ..extras
        },
    ) {
        Ok(()) => Ok(Performed::Done {
            unavailable_gates: passed.unavailable,
        }),
        Err(Fault::Misfit(errors)) if takes_input => Err(Refusal::Misfit(errors)),
        Err(fault) => Err(fault.into()),
    }
}

fn check_state(
    case_type: &CaseType,
    case: &Case,
    rights: &Rights,
    name: &str,
) -> Result<(), Refusal> {
    let possible = || possible_actions(case_type, case, rights).map(|(name, _)| name);
    if possible().any(|possible| possible == name) {
        return Ok(());
    }
    case.check_not_erased()?;
    Err(Refusal::InvalidTransition {
        action: name.into(),
        state: case.state.to_string(),
        allowed: possible().cloned().collect(),
    })
}

/// The action's roles that may use it now. On a case that someone else or another team holds, a `work` role may
/// not, unless it is also one that assigns.
fn acting_roles<'a>(
    case_type: &CaseType,
    case: &Case,
    action: &'a Action,
    rights: &Rights,
) -> Result<std::borrow::Cow<'a, [Role]>, Refusal> {
    let Err(refusal) = case.check_is_for(rights) else {
        return Ok(action.roles.as_slice().into());
    };
    let access = &case_type.access;
    let mut roles = action.roles.clone();
    roles.retain(|role| !access.work.contains(role) || access.assign.contains(role));
    if rights.has_any(&roles) {
        Ok(roles.into())
    } else {
        Err(refusal)
    }
}

/// Without an input, as for the list of actions, requirements that read it are passed over.
fn check_requirements(
    case_type: &CaseType,
    case: &Case,
    action: &Action,
    extras: Extras,
    now: Time,
) -> Result<(), Refusal> {
    for requirement in &action.require {
        let scope = scope(case_type, case, extras, now);
        let holds = if extras.input.is_some() {
            requirement.that.holds(&scope)
        } else if requirement.that.variables().any(|name| name == "input") {
            continue;
        } else {
            // Every read offers the actions, so a costly condition is left for the attempt, as a gate is.
            requirement
                .that
                .holds_if_cheap(&scope)
                .map(|holds| holds.unwrap_or(true))
        };
        if !holds.map_err(Fault::from)? {
            let language = case_type
                .language_for(extras.actor.map_or(&[], |rights| &rights.actor().languages));
            return Err(Refusal::RequirementFailed(
                requirement.otherwise.in_language(language).into(),
            ));
        }
    }
    Ok(())
}
