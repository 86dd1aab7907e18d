//! What people do with a task: claim it, release it, assign it and complete it.

use itertools::Itertools;
use serde_json::Value;

use crate::case::assignment::{check_person, person_named};
use crate::case::commands::checks::{act_as, check_input, require_role};
use crate::case::draft::Draft;
use crate::case::variables::Extras;
use crate::case::{Attempt, AttemptName, Case, OperationId, RecordedVerb, Refusal, Rights};
use crate::definition::{CaseType, LEAST_BUSY, Task};
use crate::expr::JsonText;

#[derive(Debug, Clone)]
pub struct TaskName {
    pub step: String,
    /// The round that the caller means. Whichever is open, if absent.
    pub operation: Option<OperationId>,
}

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
pub enum TaskCommand {
    Complete,
    #[strum(serialize = "claim_task")]
    Claim,
    #[strum(serialize = "release_task")]
    Release,
    #[strum(serialize = "assign_task")]
    Assign(Option<String>),
}

pub fn decide(
    draft: &mut Draft,
    rights: &Rights,
    name: &TaskName,
    command: &TaskCommand,
    input: &Value,
) -> Result<(), Refusal> {
    let case_type = draft.case_type;
    let task = case_type.task(&name.step).ok_or(Refusal::Unknown("task"))?;
    let assigners = &case_type.access.assign;
    let roles = match command {
        TaskCommand::Assign(_) => assigners,
        TaskCommand::Release if rights.has_any(assigners) => assigners,
        _ => &task.roles,
    };
    require_role(rights, roles, &name.step)?;
    let attempt = open_attempt(draft.before, name, rights.id())?;
    draft.record_task(
        rights,
        RecordedVerb::Task(AttemptName::of(attempt), command.clone()),
    );
    let operation = attempt.operation;
    let assignee = match command {
        TaskCommand::Complete => {
            check_may_complete(case_type, &draft.case, attempt, rights)?;
            return complete(draft, rights, (&name.step, task), operation, input);
        }
        TaskCommand::Claim => {
            draft.case.check_four_eyes(&task.not_by, rights.id())?;
            check_is_for(attempt, rights)?;
            Some(rights.id().into())
        }
        TaskCommand::Release => {
            if !rights.has_any(assigners) {
                check_is_for(attempt, rights)?;
            }
            None
        }
        TaskCommand::Assign(assignee) => {
            check_person("/assignee", assignee.as_deref())?;
            if assignee.as_deref() == Some(LEAST_BUSY) {
                return Err(Refusal::invalid(
                    "/assignee",
                    "must be someone's id; `least_busy` is for cases",
                ));
            }
            let assignee = person_named(assignee.as_deref(), rights);
            if assignee
                .as_ref()
                .is_some_and(|id| draft.case.check_four_eyes(&task.not_by, id).is_err())
            {
                return Err(Refusal::invalid(
                    "/assignee",
                    "is barred from this task by its `not_by`",
                ));
            }
            assignee
        }
    };
    if attempt.assignee() != assignee.as_deref() {
        draft.remark(format!(
            "the task `{}` is assigned to {}",
            name.step,
            assignee.as_deref().unwrap_or("no one")
        ));
        draft.edit(operation, |attempt| {
            if let Some(open) = &mut attempt.task {
                open.assignee = assignee;
            }
        });
        draft.end_entry();
    }
    Ok(())
}

/// Of several open rounds of one task, the caller's own comes first, and then one that is free.
fn open_attempt<'a>(case: &'a Case, name: &TaskName, caller: &str) -> Result<&'a Attempt, Refusal> {
    let open = case.open_tasks().filter(|attempt| {
        attempt.step == name.step
            && name
                .operation
                .is_none_or(|operation| operation == attempt.operation)
    });
    let open: Vec<&Attempt> = open.collect();
    if !open.iter().map(|attempt| attempt.key()).all_equal() {
        return Err(Refusal::NotNow(
            "this task is open for several items; say which with `operationId`".into(),
        ));
    }
    let nearest = open.into_iter().min_by_key(|attempt| {
        (
            attempt.assignee() != Some(caller),
            attempt.assignee().is_some(),
        )
    });
    nearest.ok_or_else(|| match name.operation {
        Some(_) => Refusal::NotNow("this round of the task is not open".into()),
        None => Refusal::NotNow("this task is not open".into()),
    })
}

fn check_is_for(attempt: &Attempt, rights: &Rights) -> Result<(), Refusal> {
    if attempt
        .assignee()
        .is_some_and(|assignee| assignee != rights.id())
    {
        return Err(Refusal::AlreadyAssigned("task"));
    }
    Ok(())
}

/// As with a case, a role that assigns need not hold the task to do it.
pub fn check_may_complete(
    case_type: &CaseType,
    case: &Case,
    attempt: &Attempt,
    rights: &Rights,
) -> Result<(), Refusal> {
    let task = case_type
        .task(&attempt.step)
        .ok_or(Refusal::Unknown("task"))?;
    require_role(rights, &task.roles, &attempt.step)?;
    case.check_four_eyes(&task.not_by, rights.id())?;
    let assigns = rights
        .roles()
        .any(|(role, _)| task.roles.contains(role) && case_type.access.assign.contains(role));
    if assigns {
        Ok(())
    } else {
        check_is_for(attempt, rights)
    }
}

fn complete(
    draft: &mut Draft,
    rights: &Rights,
    (name, task): (&str, &Task),
    operation: OperationId,
    input: &Value,
) -> Result<(), Refusal> {
    let acting = act_as(rights, &task.roles, name)?;
    check_input(draft.case_type, name, task.input.as_ref(), input, &acting)?;
    draft.record_performer(name, rights.id());
    draft.entry.content.input = JsonText::of(input);
    let extras = Extras {
        actor: Some(rights),
        ..Extras::default()
    };
    Ok(draft.succeed(operation, input.clone(), extras)?)
}
