use super::draft::Draft;
use super::scope::Extras;
use super::{Case, Cause, Concern, Decision, Origin, TimerKind};
use crate::calendar::Time;
use crate::definition::CaseType;
use crate::telemetry::Trace;

/// Fires what is due, earliest first. A timer that this sets is due later, so the loop ends.
pub(super) fn decide(case_type: &CaseType, case: &Case, trace: &Trace, now: Time) -> Decision {
    let origin =
        Origin { cause: Cause::Timer, name: "timeout".into(), actor: None, causation_id: None, trace: trace.clone() };
    let mut draft = Draft::new(case_type, case, origin, now);
    while let Some(kind) = take_due(&mut draft) {
        let outcomes = match kind {
            TimerKind::Timeout => draft.state().and_then(|state| state.timeout.as_ref()).map(|timeout| &timeout.then),
        };
        if let Some(outcomes) = outcomes
            && let Err(fault) = draft.all_or_nothing(|draft| draft.take(outcomes, Extras::default()))
        {
            draft.raise(Concern::Timer(kind), format!("the timeout is parked: {fault}"));
        }
    }
    Decision::Commit(draft.into_change())
}

fn take_due(draft: &mut Draft) -> Option<TimerKind> {
    let timers = &mut draft.case.progress.timers;
    let (index, _) =
        timers.iter().enumerate().filter(|(_, timer)| timer.due <= draft.now).min_by_key(|(_, timer)| timer.due)?;
    Some(timers.remove(index).kind)
}
