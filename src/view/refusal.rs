//! What a caller is told when their command is refused.

use std::sync::Arc;

use super::Mask;
use crate::case::{Actor, Case, Fault, Refusal, Rights};
use crate::definition::CaseType;

pub(super) const CHECK_UNAVAILABLE: &str = "a check cannot be made right now; try again later";

/// The refusal without what it says of things that this caller may not see on this case.
pub fn refusal_for(
    case_type: &CaseType,
    case: &Case,
    actor: &Arc<Actor>,
    refusal: Refusal,
) -> Refusal {
    let rights = if !case.is_unopened() {
        Rights::on(&case_type.access, actor, case)
    } else if actor.is_operating {
        Rights::at_best(&case_type.access, actor)
    } else {
        // There is no case to tell which roles cover it, so only those that may create count.
        let rights = Rights::at_best(&case_type.access, actor).zip(case_type.create.as_ref());
        rights.and_then(|(rights, create)| rights.acting_as(&create.roles))
    };
    let mask = Mask::or_public(case_type, rights.as_ref());
    match mask.refusal(refusal) {
        Refusal::Misfit(errors) if case.is_unopened() => Refusal::invalid_data(errors),
        told => told,
    }
}

impl Mask<'_> {
    pub(super) fn refusal(self, refusal: Refusal) -> Refusal {
        match refusal {
            Refusal::Misfit(mut errors) => {
                errors.retain(|error| self.shows(&error.pointer));
                if errors.is_empty() {
                    rule_failed()
                } else {
                    Refusal::Misfit(errors)
                }
            }
            Refusal::GateRefused { gate, reason } => Refusal::GateRefused {
                reason: self.refusal_of_gate(&gate).map_or(reason, String::from),
                gate,
            },
            _ if self.is_staff_view() => refusal,
            Refusal::GateUnavailable { .. } => Refusal::Unavailable(CHECK_UNAVAILABLE.into()),
            // An expression's text and a schema's errors name steps and internal fields.
            Refusal::Fault(_) => rule_failed(),
            Refusal::WithTeam(_) => Refusal::AlreadyAssigned("case"),
            Refusal::InvalidTransition {
                action,
                state,
                allowed,
            } => Refusal::InvalidTransition {
                action,
                state: self.state(&state).into(),
                allowed,
            },
            other => other,
        }
    }
}

fn rule_failed() -> Refusal {
    Fault::Impossible("a rule of this case type cannot be carried out with this data".into()).into()
}
