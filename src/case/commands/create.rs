//! Opening a case by the action `create`.

use std::sync::Arc;

use serde_json::Value;

use crate::calendar::Time;
use crate::case::commands::action::{self, Performed};
use crate::case::commands::checks::{act_as, require_role};
use crate::case::draft::Draft;
use crate::case::related::links::link_new_case;
use crate::case::{Actor, Case, Command, Decision, Origin, Refusal, Rights, Verdicts, Visibility};
use crate::definition::{Action, CREATE, CaseType, FieldError, Protection};
use crate::expr::JsonText;

/// The checks that need no case, so that a `create` can be refused before it takes a number.
pub fn check_may_create<'a>(
    case_type: &'a CaseType,
    actor: &Arc<Actor>,
) -> Result<(&'a Action, Rights), Refusal> {
    let create = case_type
        .create
        .as_ref()
        .ok_or(Refusal::Unknown("action"))?;
    let rights = Rights::at_best(&case_type.access, actor).ok_or_else(forbidden)?;
    require_role(&rights, &create.roles, CREATE)?;
    Ok((create, rights))
}

/// Which roles cover the new case is known only once it is made, since `set` may fill in the field
/// that a grant goes by. So all are assumed to, and if one does not, it is made again without that one.
pub fn decide(
    case_type: &CaseType,
    unopened: &Case,
    command: &Command,
    verdicts: &Verdicts,
    now: Time,
) -> Result<Decision, Refusal> {
    let (create, mut rights) = check_may_create(case_type, &command.actor)?;
    loop {
        let acting = act_as(&rights, &create.roles, CREATE)?;
        let data = first_data(case_type, &command.input, &acting)?;
        let mut draft =
            Draft::new(case_type, unopened, Origin::of_command(command), now).knowing(verdicts);
        draft.case.data = data.clone();
        draft.record_all_data();
        draft.record_command(command, &rights);
        link_new_case(&mut draft, &command.links)?;
        let unavailable_gates =
            match action::perform(&mut draft, &rights, CREATE, create, &data, verdicts)? {
                Performed::Done { unavailable_gates } => unavailable_gates,
                Performed::AskGates(requests) => {
                    return Ok(Decision::AskGates {
                        requests,
                        budget: create.budget.0,
                    });
                }
                Performed::Refused(refusal, _) => return Err(refusal),
            };
        let on_new_case =
            Rights::on(&case_type.access, &command.actor, &draft.case).ok_or_else(forbidden)?;
        if let Some(narrower) = rights.narrowed_to(&on_new_case) {
            rights = narrower;
            continue;
        }
        record_submitted(&mut draft, &command.input);
        let may_share =
            acting.visibility() == Visibility::All || rights.has_any(&create.references);
        draft.case.runtime.private_reference = unopened.reference.is_some() && !may_share;
        let mut change = draft.into_change();
        change.degraded = unavailable_gates;
        return Ok(Decision::Commit(change));
    }
}

/// Keeps the data as it was submitted beside what defaults and `set` have made of it, unless the two are the same.
fn record_submitted(draft: &mut Draft, submitted: &Arc<Value>) {
    let Some(first) = draft.entries.first_mut() else {
        return;
    };
    if Arc::ptr_eq(&draft.case.data, submitted) {
        first.content.is_as_submitted = true;
    } else {
        first.content.input = JsonText::of(submitted);
    }
}

fn first_data(
    case_type: &CaseType,
    supplied: &Arc<Value>,
    acting: &Rights,
) -> Result<Arc<Value>, Refusal> {
    // Hidden fields come first, since "is read-only" would tell that the field exists.
    let reader = &|protection: &Protection| acting.may_read(protection);
    let mut errors = case_type
        .data
        .protected()
        .supply_errors(supplied, reader, None);
    if errors.is_empty() {
        errors = case_type.data.read_only_errors(supplied, None);
    }
    let data = case_type.data.with_defaults(supplied);
    // The schema's verdict on a protected field would tell what that field may hold.
    let about_others =
        |error: &FieldError| errors.iter().all(|known| !error.is_within(&known.pointer));
    let others: Vec<FieldError> = case_type
        .data
        .callers_errors(&data)
        .into_iter()
        .filter(about_others)
        .collect();
    errors.extend(others);
    if errors.is_empty() {
        Ok(data)
    } else {
        Err(Refusal::invalid_data(errors))
    }
}

fn forbidden() -> Refusal {
    Refusal::Forbidden(CREATE.into())
}
