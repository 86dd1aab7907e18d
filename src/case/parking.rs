//! Parks an input whose change cannot be stored. An operator can try it again once the cause is gone.

use super::draft::Draft;
use super::{
    Case, Cause, Concern, Decision, Disposition, MessageStatus, OperationId, Origin, Unstorable,
    Unstored,
};
use crate::calendar::Time;
use crate::definition::CaseType;

pub fn decide(case_type: &CaseType, case: &Case, input: &Unstorable, now: Time) -> Decision {
    let reason = &input.reason;
    let start = |cause, name: &str| {
        Draft::new(
            case_type,
            case,
            Origin::new(cause, name, None, &input.trace),
            now,
        )
    };
    let change = match &input.what {
        // The message is wiped, so there is nothing to attend to.
        Unstored::Message { .. } if case.runtime.erased => return Decision::Nothing,
        Unstored::Message { record, kind } => {
            let mut draft = start(Cause::Message, kind);
            draft.raise(
                Concern::Message(*record),
                format!("`{kind}` is parked: {reason}"),
            );
            let mut change = draft.into_change();
            change.disposition = Some(Disposition::new(MessageStatus::Parked, reason));
            change
        }
        Unstored::CallResult(operation) => {
            let Some(attempt) = case.attempt(*operation) else {
                return Decision::Nothing;
            };
            let mut draft = start(Cause::Message, &attempt.step);
            draft.park_attempt(
                *operation,
                format!("the answer to {} is parked: {reason}", attempt.label()),
            );
            draft.into_change()
        }
        Unstored::Timers => {
            let mut draft = start(Cause::Timer, "park");
            for timer in case.runtime.timers.iter().filter(|timer| timer.due <= now) {
                let kind = &timer.kind;
                draft
                    .case
                    .runtime
                    .timers
                    .retain(|other| other.kind != *kind);
                draft.raise(
                    Concern::Timer(kind.clone()),
                    format!("the timer `{kind}` is parked: {reason}"),
                );
            }
            for attempt in &case.runtime.attempts {
                if attempt.wakes_at().is_some_and(|due| due <= now) {
                    draft.park_attempt(
                        attempt.operation,
                        format!("{} is parked: {reason}", attempt.label()),
                    );
                }
            }
            if draft.entries.is_empty() {
                return Decision::Nothing;
            }
            draft.into_change()
        }
    };
    Decision::Commit(change)
}

impl Draft<'_> {
    /// Stops asking the peer, which may have done the work.
    fn park_attempt(&mut self, operation: OperationId, reason: String) {
        self.edit(operation, |attempt| {
            if let Some(dispatch) = &mut attempt.dispatch {
                dispatch.is_calling = false;
                dispatch.is_uncertain = true;
                dispatch.due = None;
                dispatch.give_up_at = None;
            }
        });
        self.raise(Concern::Attempt(operation), reason);
    }
}
