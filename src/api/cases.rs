//! Reading cases.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use utoipa::IntoParams;

use super::answer::{Answer, Asked, answer, etag};
use super::extract::{Caller, Path, Query};
use super::openapi::{CasePath, TypePath, Wait};
use super::problem::Problem;
use super::{Api, State};
use crate::engine::{Done, Locator};
use crate::queries::{self, Cursor, Limit, ListQuery, Page};
use crate::view::{CaseView, EntryView};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReadQuery {}

/// Read a case
#[utoipa::path(
    get, path = "/v1/cases/{type}/{case}", tag = "cases",
    params(CasePath, ("If-None-Match" = Option<String>, Header, description = "An earlier `ETag`")),
    responses((status = 200, description = "The case", body = CaseView), (status = 304, description = "Unchanged")),
)]
pub async fn read(
    api: State,
    caller: Caller,
    Path(locator): Path<Locator>,
    _: Query<ReadQuery>,
) -> Result<Response, Problem> {
    let case = queries::read(&api.engine, &caller.actor, &locator).await?;
    let version = case.case.version;
    Ok(if caller.has_version(version) {
        (StatusCode::NOT_MODIFIED, etag(version)).into_response()
    } else {
        (etag(version), Json(case.view(api.engine.clock.now()))).into_response()
    })
}

/// See whether a case still waits for a peer
#[utoipa::path(
    get, path = "/v1/cases/{type}/{case}/status", tag = "commands", params(CasePath, Wait),
    responses((status = 200, description = "With `Retry-After` until it is completed", body = Answer)),
)]
pub async fn status(api: State, caller: Caller, Path(locator): Path<Locator>) -> Result<Response, Problem> {
    let (engine, actor) = (&api.engine, &caller.actor);
    let case = match caller.wait() {
        Some(wait) => {
            queries::when_completed(engine, actor, &locator.type_name, engine.locate(actor, &locator).await?, wait)
                .await?
        }
        None => queries::read(engine, actor, &locator).await?,
    };
    Ok(answer(Asked::Status, &Done { case, replayed: false, degraded: Vec::new() }, engine.clock.now()))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields, default)]
#[into_params(parameter_in = Query)]
pub struct HistoryQuery {
    #[param(value_type = Option<u16>, minimum = 1, maximum = 500, default = 50)]
    limit: Limit,
    #[param(value_type = Option<String>)]
    cursor: Option<Cursor<i64>>,
}

/// Read a case's history
#[utoipa::path(
    get, path = "/v1/cases/{type}/{case}/history", tag = "cases", params(CasePath, HistoryQuery),
    responses((status = 200, description = "Oldest first", body = Page<EntryView>)),
)]
pub async fn history(
    api: State,
    caller: Caller,
    Path(locator): Path<Locator>,
    Query(query): Query<HistoryQuery>,
) -> Result<Json<Page<EntryView>>, Problem> {
    let case = queries::read(&api.engine, &caller.actor, &locator).await?;
    Ok(Json(queries::history(&api.engine, &case, query.cursor, query.limit).await?))
}

/// List the cases of one type
#[utoipa::path(
    get, path = "/v1/cases/{type}", tag = "cases", params(TypePath, ListQuery),
    responses((status = 200, description = "The cases that the caller can see", body = Page<CaseView>)),
)]
pub async fn list(
    api: State,
    caller: Caller,
    Path(type_name): Path<String>,
    Query(query): Query<ListQuery>,
) -> Result<Response, Problem> {
    page(&api, &caller, Some(&type_name), &query).await
}

/// List the cases of every type
#[utoipa::path(
    get, path = "/v1/cases", tag = "cases", params(ListQuery),
    responses((status = 200, description = "The cases that the caller can see", body = Page<CaseView>)),
)]
pub async fn list_all(api: State, caller: Caller, Query(query): Query<ListQuery>) -> Result<Response, Problem> {
    page(&api, &caller, None, &query).await
}

async fn page(api: &Api, caller: &Caller, type_name: Option<&str>, query: &ListQuery) -> Result<Response, Problem> {
    let page = queries::list(&api.engine, &caller.actor, type_name, query).await?;
    let now = api.engine.clock.now();
    Ok(Json(page.with_items(page.items.iter().map(|case| case.view(now)).collect())).into_response())
}
