//! The reconciliation: checks that what is stored about each case keeps the guarantees.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use uuid::Uuid;

use super::related_audit;
use crate::case::{
    Actor, Attempt, AttemptStatus, Case, CaseId, Command, Concern, Intervention, TimerKind, Verb,
    WaitsFor,
};
use crate::definition::CaseType;
use crate::engine::{Engine, Failure};
use crate::store::{Audit, AuditDepth, CaseLabel, HistorySummary, PendingWork, StoreError};
use crate::telemetry::Trace;

pub use crate::store::CaseSelection;

/// The id at which a round starts.
pub const FIRST: CaseId = CaseId(Uuid::nil());

const BATCH: usize = 200;
/// Confirmed messages are removed a little later, so a gap in the outbox counts only if it stays.
const SECOND_LOOK: Duration = Duration::from_millis(500);

pub struct Finding {
    pub case: CaseLabel,
    pub problem: String,
    /// The case needs attention for a finding already.
    is_flagged: bool,
}

pub struct Checked {
    pub cases: usize,
    pub findings: Vec<Finding>,
    /// Where to go on, if there are more cases.
    pub next: Option<CaseId>,
}

/// Checks one batch, in the order of ids.
pub async fn check(
    engine: &Engine,
    from: CaseId,
    selection: CaseSelection,
) -> Result<Checked, Failure> {
    let (batch, next) = engine
        .session()
        .cases_to_audit(from, selection, BATCH)
        .await?;
    let suspects = findings_among(engine, &batch).await?;
    let mut findings = Vec::new();
    if !suspects.is_empty() {
        tokio::time::sleep(SECOND_LOOK).await;
        engine.catalog.refresh().await?;
        let ids: Vec<CaseId> = suspects
            .iter()
            .map(|finding| CaseId(finding.case.id))
            .collect();
        findings = findings_among(engine, &ids).await?;
    }
    Ok(Checked {
        cases: batch.len(),
        findings,
        next,
    })
}

/// If the cases take too long together, each is read alone, so that no case keeps another from being checked.
async fn findings_among(engine: &Engine, cases: &[CaseId]) -> Result<Vec<Finding>, Failure> {
    let mut session = engine.session();
    let audits = match session.audit(cases, AuditDepth::WithHistory).await {
        Err(StoreError::TimedOut | StoreError::Refused(_)) => {
            let mut audits = Vec::new();
            for case in cases {
                audits.extend(match session.audit(&[*case], AuditDepth::WithHistory).await {
                    Err(error @ (StoreError::TimedOut | StoreError::Refused(_))) => {
                        tracing::warn!(%case, %error, "the history of this case cannot be checked");
                        session.audit(&[*case], AuditDepth::WithoutHistory).await?
                    }
                    audited => audited?,
                });
            }
            audits
        }
        audits => audits?,
    };
    drop(session);
    let cases: Vec<&Case> = audits
        .iter()
        .filter_map(|audit| audit.case.as_ref().ok())
        .collect();
    let mut between_cases = related_audit::problems(engine, &cases).await?;
    Ok(audits
        .into_iter()
        .filter_map(|audit| {
            let known = between_cases.remove(&CaseId(audit.label.id));
            finding(engine, audit, known)
        })
        .collect())
}

/// Makes the case need attention, unless it does so for this already.
pub async fn flag(engine: &Engine, finding: &Finding) -> Result<(), Failure> {
    let Finding {
        case,
        problem,
        is_flagged,
    } = finding;
    tracing::error!(case = %case.id, problem, "reconciliation found a fault");
    if *is_flagged {
        return Ok(());
    }
    let actor = Arc::new(Actor {
        id: "casework".into(),
        tenant: case.tenant.clone(),
        roles: Vec::new(),
        claims: Value::Null,
        is_operating: true,
        languages: Vec::new(),
    });
    let verb = Verb::Operate(Intervention::Flag(problem.clone()), "reconciliation".into());
    let command = Command::new(&actor, verb, Value::Null, &Trace::fresh());
    match engine
        .execute_with(CaseId(case.id), None, &command, None, |_| {})
        .await
    {
        Err(Failure::Store(error)) if error.is_outage() => Err(error.into()),
        // It may be too broken to take an entry. The log has it, and the other cases must still be checked.
        _ => Ok(()),
    }
}

fn finding(engine: &Engine, audit: Audit, between_cases: Option<String>) -> Option<Finding> {
    let case = match &audit.case {
        Ok(case) => case,
        Err(StoreError::NewerFormat) => return None,
        Err(_) => {
            return Some(Finding {
                case: audit.label,
                problem: "its stored JSON cannot be read".into(),
                is_flagged: false,
            });
        }
    };
    let problem = match engine.catalog.version(&case.type_name, case.type_version) {
        None => format!(
            "version {} of its type is not stored, or cannot be read",
            case.type_version
        ),
        Some(case_type) => audit
            .history
            .as_ref()
            .and_then(|history| history_problem(case, history))
            .or_else(|| outbox_problem(case, &audit.pending))
            .or_else(|| standstill(&case_type, case, &audit.pending))
            .or(between_cases)?,
    };
    Some(Finding {
        is_flagged: is_flagged(case, &Concern::Audit),
        case: audit.label,
        problem,
    })
}

fn is_flagged(case: &Case, about: &Concern) -> bool {
    case.runtime
        .attention
        .iter()
        .any(|attention| attention.about == *about)
}

fn history_problem(case: &Case, history: &HistorySummary) -> Option<String> {
    let runtime = &case.runtime;
    if history.last_state.as_deref() != Some(case.state.as_str()) {
        let last_state = history.last_state.as_deref().unwrap_or("no state");
        return Some(format!(
            "it is in `{}`, but its history ends in `{last_state}`",
            case.state
        ));
    }
    if history.entries != runtime.entries || history.last_sequence != runtime.entries {
        return Some(format!(
            "its history has {} entries, and should have {}",
            history.entries, runtime.entries
        ));
    }
    if let Some(sequence) = history.broken_move {
        return Some(format!(
            "its history does not join up: entry {sequence} leaves a state that the case was not in"
        ));
    }
    if history.facts != runtime.facts && !runtime.erased {
        return Some(format!(
            "its history has {} facts, and should have {}",
            history.facts, runtime.facts
        ));
    }
    None
}

/// Facts leave in order, so those that wait are the last ones. One that is being sent again is not among them.
fn outbox_problem(case: &Case, pending: &PendingWork) -> Option<String> {
    let first = *pending.waiting.first()?;
    let expected =
        (first..=case.runtime.facts).filter(|position| !pending.resent.contains(position));
    if pending.waiting.iter().copied().eq(expected) {
        return None;
    }
    Some("a fact is neither waiting nor confirmed, since an earlier one still waits".into())
}

/// Looks for a timer or an attempt that nothing will move.
fn standstill(case_type: &CaseType, case: &Case, pending: &PendingWork) -> Option<String> {
    let runtime = &case.runtime;
    if case.wakes_at().is_some() && !pending.has_wake_up {
        return Some("it has a timer, but nothing will wake it".into());
    }
    let needs_timeout = case_type
        .states
        .get(case.state.as_str())
        .is_some_and(|state| state.timeout.is_some());
    let has_timeout = case.timeout_at().is_some()
        || runtime.fired.contains(&TimerKind::Timeout)
        || is_flagged(case, &Concern::Timer(TimerKind::Timeout));
    if needs_timeout && !has_timeout {
        return Some("its state's timeout is neither running nor has fired".into());
    }
    let stranded = runtime.attempts.iter().find(|attempt| {
        !will_move(case_type, case, attempt)
            && !is_flagged(case, &Concern::Attempt(attempt.operation))
    })?;
    Some(format!("nothing will move {}", stranded.label()))
}

fn will_move(case_type: &CaseType, case: &Case, attempt: &Attempt) -> bool {
    match attempt.status {
        AttemptStatus::Stuck => false,
        _ if attempt.is_settled() || attempt.waits_for() == WaitsFor::Person => true,
        _ if attempt.is_queued() => case
            .runtime
            .attempts
            .iter()
            .any(|other| other.operation != attempt.operation && other.is_in_the_way()),
        _ if attempt.wakes_at().is_some() || attempt.waits_for() == WaitsFor::Child => true,
        // Only the peer's reply can, which needs the state to be listening.
        _ => {
            let is_call = attempt
                .dispatch
                .as_ref()
                .is_some_and(|dispatch| dispatch.route.is_call());
            let state = case_type.states.get(case.state.as_str());
            let is_awaited =
                attempt.awaited && state.is_some_and(|state| state.awaits.contains(&attempt.step));
            attempt.is_pending()
                && !is_call
                && (is_awaited || case.has_suspended(attempt.operation))
        }
    }
}
