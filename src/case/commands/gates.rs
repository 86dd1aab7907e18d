//! Which gates an action must ask, and what their answers add up to.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::calendar::Time;
use crate::case::variables::{Extras, scope};
use crate::case::{Case, Fault, Refusal};
use crate::definition::{Action, CaseType, Gate};
use crate::names::Role;

const VERDICT_LIFETIME: TimeDelta = TimeDelta::seconds(5);

#[derive(Debug, Clone, PartialEq)]
pub struct GateRequest {
    pub gate: String,
    pub peer: String,
    pub path: String,
    /// With a body the request is a POST, and otherwise a GET.
    pub body: Option<Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Body(Arc<Value>),
    /// A 4xx status, which is an answer and not an outage.
    Status(u16),
    Unavailable(String),
}

/// What the engine has found out for one input so far.
#[derive(Debug, Default)]
pub struct Verdicts {
    /// Each counts only for the very request that it answered, and not for long.
    answers: Vec<(GateRequest, Answer, Time)>,
    /// By team: its members, least busy first.
    pub rosters: BTreeMap<Role, Vec<String>>,
}

impl Verdicts {
    pub fn record(&mut self, request: GateRequest, answer: Answer, at: Time) {
        self.answers
            .retain(|(earlier, ..)| earlier.gate != request.gate);
        self.answers.push((request, answer, at));
    }

    /// The answer that counts for each gate.
    pub fn latest(&self) -> impl Iterator<Item = (&GateRequest, &Answer)> {
        self.answers
            .iter()
            .map(|(request, answer, _)| (request, answer))
    }

    fn answer(&self, request: &GateRequest, now: Time) -> Option<&Answer> {
        self.answers
            .iter()
            .find(|(asked, _, at)| asked == request && now - *at <= VERDICT_LIFETIME)
            .map(|(_, answer, _)| answer)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GateVerdict {
    pub gate: String,
    pub result: GateResult,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum GateResult {
    Passed,
    Refused,
    Unavailable,
    /// An optional gate that was unavailable.
    Skipped,
}

pub enum Judgement {
    AskGates(Vec<GateRequest>),
    Refused(Refusal, Vec<GateVerdict>),
    Passed(Passed),
}

pub struct Passed {
    pub verdicts: Vec<GateVerdict>,
    /// The bodies by gate, for `gates.NAME`.
    pub responses: Value,
    /// Empty unless the action has an `unavailable` outcome, which must then be taken.
    pub unavailable: Vec<String>,
}

pub fn judge(
    case_type: &CaseType,
    case: &Case,
    action: &Action,
    extras: Extras,
    answers: &Verdicts,
    now: Time,
) -> Result<Judgement, Fault> {
    let mut unanswered = Vec::new();
    let mut verdicts = Vec::new();
    let mut responses = Map::new();
    for (name, gate) in action
        .gates
        .iter()
        .filter_map(|name| case_type.gates.get_key_value(name))
    {
        let request = request(name, gate, &scope(case_type, case, extras, now))?;
        let Some(answer) = answers.answer(&request, now) else {
            unanswered.push(request);
            continue;
        };
        let passes = match answer {
            Answer::Body(body) => {
                let passes = gate.pass.holds(&scope(
                    case_type,
                    case,
                    Extras {
                        response: Some(body),
                        ..extras
                    },
                    now,
                ));
                if passes.is_ok() {
                    responses.insert(name.clone(), Value::clone(body));
                }
                passes.map_err(|error| format!("its answer cannot be read: {error}"))
            }
            Answer::Status(status) if gate.refuse_on.contains(status) => Ok(false),
            Answer::Status(status) => Err(format!("it answered {status}")),
            Answer::Unavailable(reason) => Err(reason.clone()),
        };
        let (result, reason) = match passes {
            Ok(true) => (GateResult::Passed, None),
            Ok(false) => (GateResult::Refused, Some(gate.otherwise.to_string())),
            Err(reason) if gate.optional => (GateResult::Skipped, Some(reason)),
            Err(reason) => (GateResult::Unavailable, Some(reason)),
        };
        verdicts.push(GateVerdict {
            gate: name.clone(),
            result,
            reason,
        });
    }
    if !unanswered.is_empty() {
        return Ok(Judgement::AskGates(unanswered));
    }
    Ok(match refusal(case_type, action, &verdicts) {
        Some(refusal) => Judgement::Refused(refusal, verdicts),
        None => {
            let unavailable = verdicts
                .iter()
                .filter(|verdict| verdict.result == GateResult::Unavailable);
            let unavailable = unavailable.map(|verdict| verdict.gate.clone()).collect();
            Judgement::Passed(Passed {
                verdicts,
                responses: responses.into(),
                unavailable,
            })
        }
    })
}

fn request(name: &str, gate: &Gate, scope: crate::expr::Scope) -> Result<GateRequest, Fault> {
    let path = gate
        .path()
        .map(|path| path.render(scope))
        .transpose()?
        .unwrap_or_default();
    let body = gate
        .body
        .as_ref()
        .map(|body| body.render(scope))
        .transpose()?;
    let body = gate
        .post
        .as_ref()
        .map(|_| body.unwrap_or_else(|| Map::new().into()));
    Ok(GateRequest {
        gate: name.into(),
        peer: gate.peer.clone(),
        path,
        body,
    })
}

/// A refusal outranks another gate's outage.
fn refusal(case_type: &CaseType, action: &Action, verdicts: &[GateVerdict]) -> Option<Refusal> {
    let first = |result| {
        let verdict = verdicts.iter().find(|verdict| verdict.result == result)?;
        Some((
            verdict.gate.clone(),
            verdict.reason.clone().unwrap_or_default(),
        ))
    };
    if let Some((gate, reason)) = first(GateResult::Refused) {
        return Some(Refusal::GateRefused { gate, reason });
    }
    let (gate, reason) = first(GateResult::Unavailable).filter(|_| action.unavailable.is_none())?;
    let peer = case_type
        .gates
        .get(&gate)
        .map(|gate| gate.peer.clone())
        .unwrap_or_default();
    Some(Refusal::GateUnavailable { gate, peer, reason })
}
