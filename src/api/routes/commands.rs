//! Opening a case and acting on one, and the steps that every other command shares with those.

use axum::response::Response;
use serde::Deserialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::links::Links;
use crate::api::contract::openapi::{CasePath, IfMatch, Repeatable, TypePath, Wait};
use crate::api::request::{Body, Caller, Path, typed};
use crate::api::response::{Answer, Problem, RequestKind, answer};
use crate::api::{Admitted, Api, Priority, State};
use crate::case::{Command, MAX_REFERENCE_BYTES, Refusal, Verb, is_reference};
use crate::definition::CREATE;
use crate::engine::{Done, Locator, NewCase};
use crate::jobs::Reason;
use crate::queries;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = NewCase)]
struct CreateBody {
    /// Must fit the case type's schema.
    #[schema(value_type = Object)]
    data: Map<String, Value>,
    /// The caller's own id for the case, unique within the type and the tenant.
    #[schema(min_length = 1, max_length = 255)]
    reference: Option<String>,
    /// The numbers or ids of the cases to link it to, by the name of the link.
    #[serde(default)]
    #[schema(value_type = HashMap<String, Vec<String>>)]
    links: Links,
}

/// Open a case
#[utoipa::path(
    post, path = "/v1/cases/{type}", tag = "commands", params(TypePath, Repeatable, Wait), request_body = CreateBody,
    responses(
        (status = 201, description = "Opened", body = Answer),
        (status = 202, description = "Opened, and waiting for a peer: follow `statusUrl`", body = Answer),
    ),
)]
pub async fn create(
    api: State,
    caller: Caller,
    Path(type_name): Path<String>,
    body: Body,
) -> Result<Response, Problem> {
    let admitted = api.admit_body(&caller, Priority::Opening, &body).await?;
    let body = body.json()?;
    let key = caller.idempotency_key(&body)?;
    let CreateBody {
        data,
        reference,
        links,
    } = typed(body)?;
    if let Some(reference) = &reference
        && !is_reference(reference)
    {
        let detail = format!("must have 1 to {MAX_REFERENCE_BYTES} bytes");
        return Err(Refusal::invalid("/reference", detail).into());
    }
    let new_case = NewCase::new(&caller.actor.tenant, &caller.actor.id, reference.as_deref());
    let command = Command {
        links: api
            .engine
            .find_links(&caller.actor, links.into_pairs())
            .await?,
        ..caller.command(Verb::Action(CREATE.into()), data.into())
    };
    let done = api
        .engine
        .create(&type_name, new_case, &command, key)
        .await?;
    // The input must not stay in memory during a long poll.
    drop(command);
    Ok(finish(&api, caller, admitted, RequestKind::Create, done).await)
}

/// Act on a case
#[utoipa::path(
    post, path = "/v1/cases/{type}/{case}/actions/{action}", tag = "commands",
    params(CasePath, ("action" = String, Path, description = "The action's name"), Repeatable, IfMatch, Wait),
    request_body(content = Option<Object>, description = "The action's input, if it takes one"),
    responses(
        (status = 200, description = "Done", body = Answer),
        (status = 202, description = "Done, and now waiting for a peer: follow `statusUrl`", body = Answer),
    ),
)]
pub async fn act(
    api: State,
    caller: Caller,
    Path((type_name, case, action)): Path<(String, String, String)>,
    body: Body,
) -> Result<Response, Problem> {
    execute(&api, caller, &Locator { type_name, case }, body, |input| {
        Ok(Parsed::new(Verb::Action(action), input))
    })
    .await
}

/// What a request's body says.
pub struct Parsed {
    pub verb: Verb,
    pub input: Value,
    pub reason: Option<Reason>,
    /// The name of each link, with the number or id of its case.
    pub links: Vec<(String, String)>,
}

impl Parsed {
    pub fn new(verb: Verb, input: Value) -> Self {
        Self {
            verb,
            input,
            reason: None,
            links: Vec::new(),
        }
    }

    pub fn because(verb: Verb, reason: Option<Reason>) -> Self {
        Self {
            reason,
            ..Self::new(verb, Value::Null)
        }
    }
}

/// Runs any command on an existing case.
pub async fn execute(
    api: &Api,
    caller: Caller,
    locator: &Locator,
    body: Body,
    parse: impl FnOnce(Value) -> Result<Parsed, Refusal>,
) -> Result<Response, Problem> {
    let admitted = api.admit_body(&caller, Priority::Ongoing, &body).await?;
    let body = body.json()?;
    let key = caller.idempotency_key(&body)?;
    let Parsed {
        verb,
        input,
        reason,
        links,
    } = parse(body)?;
    let asked = if matches!(verb, Verb::Note(_)) {
        RequestKind::Note
    } else {
        RequestKind::Act
    };
    let command = Command {
        reason: reason.map(|reason| reason.0),
        links: api.engine.find_links(&caller.actor, links).await?,
        ..caller.command(verb, input)
    };
    let done = api.engine.act(locator, &command, key).await?;
    // The input must not stay in memory during a long poll.
    drop(command);
    Ok(finish(api, caller, admitted, asked, done).await)
}

/// The `parse` of a command that takes no body.
pub fn without_body(verb: Verb) -> impl FnOnce(Value) -> Result<Parsed, Refusal> {
    |body| {
        if body.as_object().is_some_and(Map::is_empty) {
            Ok(Parsed::new(verb, body))
        } else {
            Err(Refusal::invalid("", "this takes no body"))
        }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Why {
    pub reason: Reason,
}

/// The `parse` of a command whose body holds only the reason.
pub fn with_reason(verb: Verb) -> impl FnOnce(Value) -> Result<Parsed, Refusal> {
    |body| {
        let Why { reason } = typed(body)?;
        Ok(Parsed::because(verb, Some(reason)))
    }
}

/// Gives up the slot, waits for the case to be completed if the caller prefers that, and answers.
pub async fn finish(
    api: &Api,
    caller: Caller,
    admitted: Admitted,
    asked: RequestKind<'_>,
    mut done: Done,
) -> Response {
    drop(admitted);
    let holder = caller.holder;
    let (actor, wait) = caller.into_waiter();
    // The change is committed, so a wait that fails must not make the command look as if it had.
    if let Some(wait) = wait
        && let Ok(case) = &done.case
        && !case.is_completed()
        && let Some(_place) = api.admission.long_poll(holder, case.footprint())
        && let Ok(later) =
            queries::when_completed(&api.engine, &actor, &case.case_type.name, case.id(), wait)
                .await
    {
        done.case = Ok(later);
    }
    answer(&api.engine, asked, &done).await
}
