//! The operator's jobs over many cases: replays, backtests, migrations, erasures and imports.

use axum::response::Response;
use serde_json::json;

use crate::api::contract::openapi::{FileContent, Repeatable, Wait};
use crate::api::request::{Body, ImportForm, ImportUpload, Operator, Query, Upload, typed};
use crate::api::response::Problem;
use crate::api::routes::jobs::{JobAnswer, start, submit};
use crate::api::{Priority, State};
use crate::jobs::import::{Options, prepare};
use crate::jobs::{Backtest, Erase, Migrate, Recalculate, Replay, Work};

/// Send stored facts again, to one queue
#[utoipa::path(
    post, path = "/v1/ops/replays", tag = "operations", params(Repeatable, Wait), request_body = Replay,
    responses((status = "2XX", description = "202 until they are all in the outbox", body = JobAnswer)),
)]
pub async fn replay(
    api: State,
    Operator(caller): Operator,
    body: Body,
) -> Result<Response, Problem> {
    start(&api, &caller, body, |body| typed(body).map(Work::Replay)).await
}

/// Find the stored cases that a changed case type would have ended otherwise
#[utoipa::path(
    post, path = "/v1/ops/backtests", tag = "operations", params(Repeatable, Wait), request_body = Backtest,
    responses((status = "2XX", description = "202 until it has ended; its result has a line for each case that is not the same", body = JobAnswer)),
)]
pub async fn backtest(
    api: State,
    Operator(caller): Operator,
    body: Body,
) -> Result<Response, Problem> {
    start(&api, &caller, body, |body| typed(body).map(Work::Backtest)).await
}

/// Move cases to a newer version of their type
#[utoipa::path(
    post, path = "/v1/ops/migrations", tag = "operations", params(Repeatable, Wait), request_body = Migrate,
    responses((status = "2XX", description = "202 until it has ended; its result has a line for each case", body = JobAnswer)),
)]
pub async fn migrate(
    api: State,
    Operator(caller): Operator,
    body: Body,
) -> Result<Response, Problem> {
    api.engine.catalog.refresh().await?;
    start(&api, &caller, body, |body| typed(body).map(Work::Migration)).await
}

/// Apply a changed calendar to the deadlines and timeouts that are running
#[utoipa::path(
    post, path = "/v1/ops/recalculations", tag = "operations", params(Repeatable, Wait), request_body = Recalculate,
    responses((status = "2XX", description = "202 until it has ended; its result has a line for each case whose dates move", body = JobAnswer)),
)]
pub async fn recalculate(
    api: State,
    Operator(caller): Operator,
    body: Body,
) -> Result<Response, Problem> {
    start(&api, &caller, body, |body| {
        typed(body).map(Work::Recalculation)
    })
    .await
}

/// Erase the closed cases that match a filter
#[utoipa::path(
    post, path = "/v1/ops/erasures", tag = "operations", params(Repeatable, Wait), request_body = Erase,
    responses((status = "2XX", description = "202 until it has ended; its result has a line for each case", body = JobAnswer)),
)]
pub async fn erase_all(
    api: State,
    Operator(caller): Operator,
    body: Body,
) -> Result<Response, Problem> {
    start(&api, &caller, body, |body| typed(body).map(Work::Erasure)).await
}

/// Import cases
#[utoipa::path(
    post, path = "/v1/ops/imports", tag = "operations", params(Options, Repeatable, Wait),
    request_body(
        description = "CSV, .xlsx, JSON or JSON Lines; the content tells which. Send it alone, or in a form with a map",
        content(
            (inline(FileContent) = "application/octet-stream"), (inline(FileContent) = "text/csv"),
            (inline(FileContent) = "application/x-ndjson"), (inline(ImportForm) = "multipart/form-data"),
        ),
    ),
    responses((status = "2XX", description = "202 until it has ended; its result has a line for each row that failed or differs", body = JobAnswer)),
)]
pub async fn import(
    api: State,
    Operator(caller): Operator,
    Query(options): Query<Options>,
    headers: axum::http::HeaderMap,
    body: axum::body::Body,
) -> Result<Response, Problem> {
    let mut upload =
        Upload::begin(&api, &caller, body, api.engine.config.limits.import_size).await?;
    let ImportUpload {
        file,
        disk,
        map,
        sha256,
    } = ImportUpload::receive(&api, &caller, &mut upload, &headers).await?;
    let key = caller.idempotency_key(&json!(sha256))?;
    let reader = api.admission.import_reader(caller.holder).await?;
    let import = prepare(&api.engine, caller.actor.tenant.clone(), options, map, file).await?;
    drop((reader, disk, upload));
    let rows = import.rows;
    let admitted = api.admit(&caller, Priority::Ongoing).await?;
    let answer = submit(&api, &caller, admitted, Work::Import(import), key).await?;
    // A repeat leaves its own copy of the rows behind.
    api.engine.drop_unclaimed_blob(rows).await;
    Ok(answer)
}
