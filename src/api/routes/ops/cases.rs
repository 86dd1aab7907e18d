//! What an operator can see of any case in the tenant, and do to it.

use axum::Json;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::api::contract::openapi::{AttemptPath, CasePath, Paged, Repeatable, TypePath, Wait};
use crate::api::request::{Body, Operator, Path, Query, id_or_nil, typed};
use crate::api::response::{Answer, Problem};
use crate::api::routes::commands::{Parsed, Why, execute};
use crate::api::routes::{case_types, cases};
use crate::api::{Priority, State};
use crate::case::{Intervention, OperationId, Refusal, Resolution, Verb};
use crate::engine::Locator;
use crate::jobs::Reason;
use crate::queries::{self, Explained, ListQuery, Page, Paging, Stats};
use crate::view::{CaseView, EntryView};

/// The `parse` of an intervention whose body holds only the reason.
fn operate(intervention: Intervention) -> impl FnOnce(Value) -> Result<Parsed, Refusal> {
    |body| {
        let Why { reason } = typed(body)?;
        Ok(Parsed::new(
            Verb::Operate(intervention, reason.0),
            Value::Null,
        ))
    }
}

/// Read any case of the tenant, without the data that the caller's other roles do not read
#[utoipa::path(
    get, path = "/v1/ops/cases/{type}/{case}", tag = "operations", params(CasePath),
    responses((status = 200, description = "Its state, steps and deadlines", body = CaseView)),
)]
pub async fn read_any(
    api: State,
    Operator(caller): Operator,
    locator: Path<Locator>,
) -> Result<Response, Problem> {
    cases::read(api, caller, locator, Query(Default::default())).await
}

/// Read the outline of any case's history
#[utoipa::path(
    get, path = "/v1/ops/cases/{type}/{case}/history", tag = "operations", params(CasePath, Paged),
    responses((status = 200, description = "Oldest first", body = Page<EntryView>)),
)]
pub async fn history_of_any(
    api: State,
    Operator(caller): Operator,
    locator: Path<Locator>,
    paging: Query<Paging<i64>>,
) -> Result<Json<Page<EntryView>>, Problem> {
    cases::history(api, caller, locator, paging).await
}

/// See why any case of the tenant stands still
#[utoipa::path(
    get, path = "/v1/ops/cases/{type}/{case}/explain", tag = "operations", params(CasePath),
    responses((status = 200, description = "What it waits for, and who can act", body = Explained)),
)]
pub async fn explain_any(
    api: State,
    Operator(caller): Operator,
    locator: Path<Locator>,
) -> Result<Response, Problem> {
    cases::explain(api, caller, locator).await
}

/// Retry an attempt that is stuck or pending
#[utoipa::path(
    post, path = "/v1/ops/cases/{type}/{case}/attempts/{operation}/retry", tag = "operations",
    params(CasePath, AttemptPath, Repeatable, Wait), request_body = Why, responses((status = "2XX", description = "Done", body = Answer)),
)]
pub async fn retry_attempt(
    api: State,
    Operator(caller): Operator,
    Path((type_name, case, id)): Path<(String, String, String)>,
    body: Body,
) -> Result<Response, Problem> {
    let retry = Intervention::RetryAttempt(OperationId(id_or_nil(&id)));
    execute(
        &api,
        caller,
        &Locator { type_name, case },
        body,
        operate(retry),
    )
    .await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Resolving {
    /// How it stands at the peer.
    status: Resolution,
    /// For a pending attempt: what the peer's reply would have held.
    result: Option<Value>,
    reason: Reason,
}

/// Say how an attempt really ended
#[utoipa::path(
    post, path = "/v1/ops/cases/{type}/{case}/attempts/{operation}/resolve", tag = "operations",
    params(CasePath, AttemptPath, Repeatable, Wait), request_body = Resolving, responses((status = "2XX", description = "Done", body = Answer)),
)]
pub async fn resolve_attempt(
    api: State,
    Operator(caller): Operator,
    Path((type_name, case, id)): Path<(String, String, String)>,
    body: Body,
) -> Result<Response, Problem> {
    let parse = |body| {
        let Resolving {
            status,
            result,
            reason,
        } = typed(body)?;
        let resolve = Intervention::ResolveAttempt(OperationId(id_or_nil(&id)), status);
        let result = result.unwrap_or_else(|| json!({}));
        Ok(Parsed::new(Verb::Operate(resolve, reason.0), result))
    };
    execute(&api, caller, &Locator { type_name, case }, body, parse).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Hold {
    held: bool,
    reason: Reason,
}

/// Put a case under a legal hold, or release it
#[utoipa::path(
    post, path = "/v1/ops/cases/{type}/{case}/legal-hold", tag = "operations", params(CasePath, Repeatable), request_body = Hold,
    responses((status = "2XX", description = "Done", body = Answer)),
)]
pub async fn legal_hold(
    api: State,
    Operator(caller): Operator,
    Path(locator): Path<Locator>,
    body: Body,
) -> Result<Response, Problem> {
    let parse = |body| {
        let Hold { held, reason } = typed(body)?;
        let hold = Intervention::LegalHold(held);
        Ok(Parsed::new(Verb::Operate(hold, reason.0), Value::Null))
    };
    execute(&api, caller, &locator, body, parse).await
}

/// Defines a handler for each intervention that takes nothing but a reason.
macro_rules! interventions {
    ($($(#[doc = $doc:literal])+ $name:ident: $path:literal, $intervention:ident;)+) => {$(
        $(#[doc = $doc])+
        #[utoipa::path(
            post, path = $path, tag = "operations", params(CasePath, Repeatable, Wait), request_body = Why,
            responses((status = "2XX", description = "Done", body = Answer)),
        )]
        pub async fn $name(api: State, Operator(caller): Operator, Path(locator): Path<Locator>, body: Body) -> Result<Response, Problem> {
            execute(&api, caller, &locator, body, operate(Intervention::$intervention)).await
        }
    )+};
}

interventions! {
    /// Fire a case's parked timers again
    retry_timers: "/v1/ops/cases/{type}/{case}/timers/retry", RetryTimers;
    /// Say that a case needs no more attention, but for its stuck attempts
    clear_attention: "/v1/ops/cases/{type}/{case}/attention/clear", ClearAttention;
    /// Erase a closed case, now or once its attempts are settled
    erase: "/v1/ops/cases/{type}/{case}/erasure", Erase;
}

/// List the tenant's cases, whatever their access
#[utoipa::path(
    get, path = "/v1/ops/cases", tag = "operations", params(ListQuery),
    responses((status = 200, description = "The cases", body = Page<CaseView>)),
)]
pub async fn list_any(
    api: State,
    Operator(caller): Operator,
    Query(query): Query<Vec<(String, String)>>,
) -> Result<Response, Problem> {
    cases::page(&api, &caller, None, query).await
}

/// Count the tenant's cases of a type by state
#[utoipa::path(
    get, path = "/v1/ops/case-types/{type}/stats", tag = "operations", params(TypePath),
    responses((status = 200, description = "Counts and ages", body = Stats)),
)]
pub async fn stats_of_all(
    api: State,
    Operator(caller): Operator,
    name: Path<String>,
) -> Result<Json<Stats>, Problem> {
    case_types::stats(api, caller, name).await
}

/// Write a case as a file of scenarios
#[utoipa::path(
    get, path = "/v1/ops/cases/{type}/{case}/scenario", tag = "operations", params(CasePath),
    responses((status = 200, description = "For a caller who may read all of the case", content((String = "application/yaml")))),
)]
pub async fn scenario(
    api: State,
    Operator(caller): Operator,
    Path(locator): Path<Locator>,
) -> Result<Response, Problem> {
    let _admitted = api.admit(&caller, Priority::Bulk).await?;
    let text = queries::scenario(&api.engine, &caller.actor, &locator).await?;
    Ok(([(CONTENT_TYPE, "application/yaml")], text).into_response())
}
