//! A caller's commands: hands each to its rules, once it is clear which of the caller's roles count.

pub mod action;
mod checks;
mod create;
pub mod documents;
pub mod gates;
pub mod import;
mod interventions;
pub mod migration;
pub mod notes;
pub mod tasks;
pub mod withdrawal;
pub mod work;

pub use create::check_may_create;

use crate::calendar::Time;
use crate::case::draft::Draft;
use crate::case::related::links;
use crate::case::{
    Case, Command, Decision, Intervention, Origin, Refusal, Rights, Verb, Verdicts, Visibility,
};
use crate::definition::CaseType;

pub fn decide(
    case_type: &CaseType,
    case: &Case,
    command: &Command,
    verdicts: &Verdicts,
    now: Time,
) -> Result<Decision, Refusal> {
    if case.is_unopened() && matches!(command.verb, Verb::Action(_)) {
        return create::decide(case_type, case, command, verdicts, now);
    }
    let rights =
        &Rights::on(&case_type.access, &command.actor, case).ok_or(Refusal::Unknown("case"))?;
    let mut draft = Draft::new(case_type, case, Origin::of_command(command), now).knowing(verdicts);
    draft.entry.content.reason.clone_from(&command.reason);
    draft.record_command(command, rights);
    if rights.visibility() == Visibility::Own {
        draft.witness = Some(rights.id().into());
    }
    // An action checks the version itself, after it has checked the role.
    if !matches!(command.verb, Verb::Action(_)) {
        checks::check_version(case, rights, command)?;
    }
    match &command.verb {
        Verb::Action(name) => return action::decide(draft, rights, command, name, verdicts),
        Verb::Claim => work::claim(&mut draft, rights)?,
        Verb::ClaimFor(action) => work::claim_for(&mut draft, rights, action.as_deref())?,
        Verb::Release => work::release(&mut draft, rights)?,
        Verb::Assign(assignment) => work::assign(&mut draft, rights, assignment)?,
        Verb::Task(task, what) => tasks::decide(&mut draft, rights, task, what, &command.input)?,
        Verb::Link => {
            checks::check_open(case_type, case, None)?;
            links::link(&mut draft, rights, &command.links)?
        }
        Verb::Unlink => {
            checks::check_open(case_type, case, None)?;
            links::unlink(&mut draft, rights, &command.links)?
        }
        Verb::Note(note) => notes::note(&mut draft, rights, note)?,
        Verb::Upload(document) => documents::upload(&mut draft, rights, document)?,
        Verb::Verify(document) => documents::verify(&mut draft, rights, *document)?,
        Verb::Withdraw(item) => withdrawal::withdraw(&mut draft, rights, item)?,
        Verb::Import(imported) => import::import(&mut draft, command, imported)?,
        Verb::Operate(intervention, reason) => {
            draft.entry.reason = Some(reason.clone());
            match intervention {
                Intervention::Migrate(plan) => migration::migrate(&mut draft, plan)?,
                repair => interventions::intervene(&mut draft, rights, command, repair)?,
            }
        }
    }
    Ok(Decision::Commit(draft.into_change()))
}
