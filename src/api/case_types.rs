use axum::Json;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use utoipa::IntoParams;

use super::extract::{Caller, Path, Query};
use super::openapi::TypePath;
use super::problem::Problem;
use super::{Priority, State};
use crate::engine::Failure;
use crate::queries::{self, Page, Stats};
use crate::view::CaseTypeView;

/// List the case types
#[utoipa::path(
    get, path = "/v1/case-types", tag = "case types",
    responses((status = 200, description = "The newest version of each type that the caller has access to", body = Page<CaseTypeView>)),
)]
pub async fn case_types(api: State, caller: Caller) -> Result<Response, Problem> {
    let _admitted = api.admit(&caller, Priority::Bulk).await?;
    let types = api.engine.catalog.versions(None);
    let views = types.iter().filter_map(|versions| CaseTypeView::new(versions.last()?, &caller.actor));
    Ok(Json(Page::whole(views.collect())).into_response())
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Version {
    /// A case's `typeVersion`. The newest by default.
    version: Option<i32>,
}

/// Read a case type
#[utoipa::path(
    get, path = "/v1/case-types/{type}", tag = "case types", params(TypePath, Version),
    responses((status = 200, description = "With the schemas for its forms", body = CaseTypeView)),
)]
pub async fn case_type(
    api: State,
    caller: Caller,
    Path(name): Path<String>,
    Query(wanted): Query<Version>,
) -> Result<Response, Problem> {
    let catalog = &api.engine.catalog;
    let case_type = wanted.version.map_or_else(|| catalog.newest(&name), |version| catalog.version(&name, version));
    let view = case_type.as_ref().and_then(|case_type| CaseTypeView::new(case_type, &caller.actor));
    Ok(Json(view.ok_or(Failure::NotFound("case type"))?).into_response())
}

/// Count a type's cases by state
#[utoipa::path(
    get, path = "/v1/case-types/{type}/stats", tag = "case types", params(TypePath),
    responses((status = 200, description = "Counts and ages", body = Stats)),
)]
pub async fn stats(api: State, caller: Caller, Path(name): Path<String>) -> Result<Json<Stats>, Problem> {
    let _admitted = api.admit(&caller, Priority::Bulk).await?;
    Ok(Json(queries::stats(&api.engine, &caller.actor, &name).await?))
}
