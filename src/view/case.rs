use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;
use uuid::Uuid;

use super::Visible;
use crate::calendar::Time;
use crate::case::{Attempt, AttemptStatus, Case, offered_actions};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Case)]
pub struct CaseView<'a> {
    pub id: Uuid,
    #[schema(example = "PER-1")]
    pub number: &'a str,
    /// The caller's own id for the case.
    pub reference: Option<&'a str>,
    #[serde(rename = "type")]
    pub type_name: &'a str,
    pub type_version: i32,
    pub state: &'a str,
    pub closed: bool,
    /// The `ETag`.
    pub version: i64,
    #[schema(value_type = Object)]
    pub data: Cow<'a, Value>,
    pub assignee: Option<&'a str>,
    pub created_by: Option<&'a str>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Time,
    #[schema(value_type = String, format = DateTime)]
    pub updated_at: Time,
    pub needs_attention: bool,
    /// The latest attempt of each step.
    pub steps: BTreeMap<&'a str, StepView<'a>>,
    /// What the caller's roles can do in this state.
    pub actions: Vec<ActionView<'a>>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Step)]
pub struct StepView<'a> {
    pub status: AttemptStatus,
    pub operation_id: Uuid,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Time,
    /// The data of the peer's reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<&'a Value>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Action)]
pub struct ActionView<'a> {
    pub name: &'a str,
    pub title: &'a str,
    pub href: String,
    pub allowed: bool,
    /// Why a local check would refuse it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

pub fn case_url(case: &Case) -> String {
    format!("/v1/cases/{}/{}", case.type_name, case.id)
}

impl Visible {
    pub fn view(&self, now: Time) -> CaseView<'_> {
        let case = &*self.case;
        let actions =
            offered_actions(&self.case_type, case, &self.actor, now).map(|(name, action, check)| ActionView {
                name,
                title: action.title.as_deref().unwrap_or(name),
                href: format!("{}/actions/{name}", case_url(case)),
                allowed: check.is_ok(),
                reason: check.err().map(|refusal| refusal.to_string()),
            });
        CaseView {
            id: case.id.0,
            number: &case.number,
            reference: case.reference.as_deref(),
            type_name: &case.type_name,
            type_version: case.type_version,
            state: &case.state,
            closed: case.closed,
            version: case.version,
            data: self.data(Cow::Borrowed(&case.data)),
            assignee: case.assignee.as_deref().and_then(|id| self.person(id)),
            created_by: self.person(&case.created_by),
            created_at: case.created_at,
            updated_at: case.updated_at,
            needs_attention: case.needs_attention(),
            steps: case.latest_attempts().into_iter().map(|(name, attempt)| (name, self.step(attempt))).collect(),
            actions: actions.collect(),
        }
    }

    fn step<'a>(&self, attempt: &'a Attempt) -> StepView<'a> {
        StepView {
            status: attempt.status,
            operation_id: attempt.operation.0,
            started_at: attempt.started_at,
            result: self.for_staff(&attempt.result).filter(|result| !result.is_null()),
        }
    }
}
