//! Work queues, people and notes.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::commands::{Parsed, Why, execute, finish, with_reason, without_body};
use crate::api::contract::openapi::{CasePath, IfMatch, Paged, Repeatable, TypePath};
use crate::api::request::{Body, Caller, Path, Query, typed};
use crate::api::response::{Answer, Problem, RequestKind};
use crate::api::{Priority, State};
use crate::case::{Assignment, NewNote, Verb};
use crate::definition::even_if_null;
use crate::engine::Locator;
use crate::jobs::Reason;
use crate::names::Role;
use crate::queries::{self, Page, Paging, PeopleQuery};
use crate::store::StaffMember;
use crate::view::NoteView;

/// Claim a case
#[utoipa::path(
    post, path = "/v1/cases/{type}/{case}/claim", tag = "work", params(CasePath, Repeatable, IfMatch),
    responses((status = "2XX", description = "The caller holds it", body = Answer)),
)]
pub async fn claim(
    api: State,
    caller: Caller,
    Path(locator): Path<Locator>,
    body: Body,
) -> Result<Response, Problem> {
    execute(&api, caller, &locator, body, without_body(Verb::Claim)).await
}

/// Release a case
#[utoipa::path(
    post, path = "/v1/cases/{type}/{case}/release", tag = "work", params(CasePath, Repeatable, IfMatch),
    responses((status = "2XX", description = "No one holds it", body = Answer)),
)]
pub async fn release(
    api: State,
    caller: Caller,
    Path(locator): Path<Locator>,
    body: Body,
) -> Result<Response, Problem> {
    execute(&api, caller, &locator, body, without_body(Verb::Release)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Assignment)]
struct AssignBody {
    /// Someone's id, `me`, `least_busy`, or null for no one. Without it, a case that is given to a team waits in its queue.
    #[serde(default, deserialize_with = "even_if_null")]
    #[schema(value_type = Option<String>)]
    assignee: Option<Option<String>>,
    /// A role in `access.all`, or null for none. Without it, the case stays with its team.
    #[serde(default, deserialize_with = "even_if_null")]
    #[schema(value_type = Option<String>)]
    team: Option<Option<Role>>,
    reason: Option<Reason>,
}

/// Assign a case to a person or a team
#[utoipa::path(
    post, path = "/v1/cases/{type}/{case}/assign", tag = "work", params(CasePath, Repeatable, IfMatch), request_body = AssignBody,
    responses((status = "2XX", description = "Done", body = Answer)),
)]
pub async fn assign(
    api: State,
    caller: Caller,
    Path(locator): Path<Locator>,
    body: Body,
) -> Result<Response, Problem> {
    let parse = |body| {
        let AssignBody {
            assignee,
            team,
            reason,
        } = typed(body)?;
        Ok(Parsed::because(
            Verb::Assign(Assignment { assignee, team }),
            reason,
        ))
    };
    execute(&api, caller, &locator, body, parse).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ClaimNextQuery {
    /// Only a case on which the caller may do this action.
    action: Option<String>,
}

/// Claim the most urgent case that the caller can act on
#[utoipa::path(
    post, path = "/v1/cases/{type}/claim-next", tag = "work", params(TypePath, ClaimNextQuery, Repeatable),
    responses((status = "2XX", description = "The caller holds it", body = Answer), (status = 204, description = "There is none")),
)]
pub async fn claim_next(
    api: State,
    caller: Caller,
    Path(type_name): Path<String>,
    Query(wanted): Query<ClaimNextQuery>,
    body: Body,
) -> Result<Response, Problem> {
    let admitted = api.admit_body(&caller, Priority::Ongoing, &body).await?;
    let Parsed { verb, input, .. } = without_body(Verb::ClaimFor(wanted.action))(body.json()?)?;
    let key = caller.idempotency_key(&input)?;
    let command = caller.command(verb, input);
    match queries::claim_next(&api.engine, &type_name, &command, key).await? {
        Some(done) => Ok(finish(&api, caller, admitted, RequestKind::Act, done).await),
        None => Ok(StatusCode::NO_CONTENT.into_response()),
    }
}

/// Find colleagues
#[utoipa::path(
    get, path = "/v1/people", tag = "work", params(PeopleQuery),
    responses((status = 200, description = "The tenant's staff who have been seen, by name. For staff", body = Page<StaffMember>)),
)]
pub async fn people(
    api: State,
    caller: Caller,
    Query(query): Query<PeopleQuery>,
) -> Result<Json<Page<StaffMember>>, Problem> {
    let _admitted = api.admit(&caller, Priority::Bulk).await?;
    Ok(Json(
        queries::people(&api.engine, &caller.actor, query).await?,
    ))
}

/// Read a case's notes
#[utoipa::path(
    get, path = "/v1/cases/{type}/{case}/notes", tag = "work", params(CasePath, Paged),
    responses((status = 200, description = "Oldest first", body = Page<NoteView>)),
)]
pub async fn notes(
    api: State,
    caller: Caller,
    Path(locator): Path<Locator>,
    Query(paging): Query<Paging<i64>>,
) -> Result<Json<Page<NoteView>>, Problem> {
    let _admitted = api.admit(&caller, Priority::Bulk).await?;
    let case = queries::open(&api.engine, &caller.actor, &locator).await?;
    Ok(Json(queries::notes(&api.engine, &case, paging).await?))
}

/// Add a note
#[utoipa::path(
    post, path = "/v1/cases/{type}/{case}/notes", tag = "work", params(CasePath, Repeatable), request_body = NewNote,
    responses((status = 201, description = "Added; the case's version stays as it is", body = Answer)),
)]
pub async fn add_note(
    api: State,
    caller: Caller,
    Path(locator): Path<Locator>,
    body: Body,
) -> Result<Response, Problem> {
    let parse = |body| Ok(Parsed::new(Verb::Note(typed(body)?), Value::Null));
    execute(&api, caller, &locator, body, parse).await
}

/// Withdraw a note, and remove its text for good
#[utoipa::path(
    post, path = "/v1/cases/{type}/{case}/notes/{sequence}/withdraw", tag = "work",
    params(CasePath, ("sequence" = i64, Path, description = "The note's place in the history"), Repeatable), request_body = Why,
    responses((status = "2XX", description = "Done; the history keeps the entry", body = Answer)),
)]
pub async fn withdraw_note(
    api: State,
    caller: Caller,
    Path((type_name, case, sequence)): Path<(String, String, String)>,
    body: Body,
) -> Result<Response, Problem> {
    let locator = Locator { type_name, case };
    let admitted = api.admit(&caller, Priority::Ongoing).await?;
    // Text that is no number is "not found", like any entry that is no note.
    let note = api
        .engine
        .find_note(&caller.actor, &locator, sequence.parse().unwrap_or(0))
        .await?;
    drop(admitted);
    execute(
        &api,
        caller,
        &locator,
        body,
        with_reason(Verb::Withdraw(note)),
    )
    .await
}
