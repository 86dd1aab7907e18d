//! Tasks: list, claim, release, assign and complete.

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::commands::{Parsed, execute, without_body};
use crate::api::contract::openapi::{CasePath, IfMatch, Repeatable, TaskPath, Wait};
use crate::api::request::{Body, Caller, Path, Query, typed};
use crate::api::response::{Answer, Problem};
use crate::api::{Priority, State};
use crate::case::{OperationId, TaskCommand, TaskName, Verb};
use crate::engine::Locator;
use crate::jobs::Reason;
use crate::queries::{self, Page, TaskQuery};
use crate::view::TaskView;

/// List open tasks: the caller's, and everyone's for a role that assigns
#[utoipa::path(
    get, path = "/v1/tasks", tag = "work", params(TaskQuery),
    responses((status = 200, description = "Those of the most urgent cases first", body = Page<TaskView>)),
)]
pub async fn tasks(
    api: State,
    caller: Caller,
    Query(query): Query<TaskQuery>,
) -> Result<Response, Problem> {
    let _admitted = api.admit(&caller, Priority::Bulk).await?;
    let page = queries::with_tasks(&api.engine, &caller.actor, &query).await?;
    let mut views: Vec<TaskView> = page
        .items
        .iter()
        .flat_map(|case| query.tasks_of(case))
        .collect();
    api.engine.add_names(&caller.actor.tenant, &mut views).await;
    Ok(Json(page.with_items(views)).into_response())
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[into_params(parameter_in = Query, rename_all = "camelCase")]
pub struct Round {
    /// The round or the item that is meant. If that is no longer open, the answer is 409. It is required while
    /// several items are open.
    operation_id: Option<Uuid>,
}

fn find(
    Path((type_name, case, step)): Path<(String, String, String)>,
    Query(round): Query<Round>,
) -> (Locator, TaskName) {
    let operation = round.operation_id.map(OperationId);
    (Locator { type_name, case }, TaskName { step, operation })
}

/// Complete a task
#[utoipa::path(
    post, path = "/v1/cases/{type}/{case}/tasks/{step}", tag = "work",
    params(CasePath, TaskPath, Round, Repeatable, IfMatch, Wait),
    request_body(content = Option<Object>, description = "The task's input, if it takes one"),
    responses((status = "2XX", description = "Done", body = Answer)),
)]
pub async fn complete_task(
    api: State,
    caller: Caller,
    path: Path<(String, String, String)>,
    round: Query<Round>,
    body: Body,
) -> Result<Response, Problem> {
    let (locator, task) = find(path, round);
    let parse = |input| Ok(Parsed::new(Verb::Task(task, TaskCommand::Complete), input));
    execute(&api, caller, &locator, body, parse).await
}

/// Claim a task
#[utoipa::path(
    post, path = "/v1/cases/{type}/{case}/tasks/{step}/claim", tag = "work", params(CasePath, TaskPath, Round, Repeatable, IfMatch),
    responses((status = "2XX", description = "The caller holds it", body = Answer)),
)]
pub async fn claim_task(
    api: State,
    caller: Caller,
    path: Path<(String, String, String)>,
    round: Query<Round>,
    body: Body,
) -> Result<Response, Problem> {
    let (locator, task) = find(path, round);
    execute(
        &api,
        caller,
        &locator,
        body,
        without_body(Verb::Task(task, TaskCommand::Claim)),
    )
    .await
}

/// Release a task
#[utoipa::path(
    post, path = "/v1/cases/{type}/{case}/tasks/{step}/release", tag = "work", params(CasePath, TaskPath, Round, Repeatable, IfMatch),
    responses((status = "2XX", description = "No one holds it", body = Answer)),
)]
pub async fn release_task(
    api: State,
    caller: Caller,
    path: Path<(String, String, String)>,
    round: Query<Round>,
    body: Body,
) -> Result<Response, Problem> {
    let (locator, task) = find(path, round);
    execute(
        &api,
        caller,
        &locator,
        body,
        without_body(Verb::Task(task, TaskCommand::Release)),
    )
    .await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct TaskAssignment {
    /// Someone's id, or null for no one.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(required = true)]
    assignee: Option<String>,
    reason: Option<Reason>,
}

/// Assign a task to someone
#[utoipa::path(
    post, path = "/v1/cases/{type}/{case}/tasks/{step}/assign", tag = "work",
    params(CasePath, TaskPath, Round, Repeatable, IfMatch), request_body = TaskAssignment,
    responses((status = "2XX", description = "Done", body = Answer)),
)]
pub async fn assign_task(
    api: State,
    caller: Caller,
    path: Path<(String, String, String)>,
    round: Query<Round>,
    body: Body,
) -> Result<Response, Problem> {
    let (locator, task) = find(path, round);
    let parse = |body| {
        let TaskAssignment { assignee, reason } = typed(body)?;
        Ok(Parsed::because(
            Verb::Task(task, TaskCommand::Assign(assignee)),
            reason,
        ))
    };
    execute(&api, caller, &locator, body, parse).await
}
