//! A case's links to other cases.

use axum::Json;
use axum::response::Response;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::commands::{Parsed, execute, without_body};
use crate::api::contract::openapi::{CasePath, IfMatch, Paged, Repeatable};
use crate::api::request::{Body, Caller, Path, Query, typed};
use crate::api::response::{Answer, Problem};
use crate::api::{Priority, State};
use crate::case::Verb;
use crate::engine::Locator;
use crate::queries::{self, Page, Paging};
use crate::store::Position;
use crate::view::LinkView;

/// The numbers or ids of cases, by the name of the link.
#[derive(Default, Deserialize)]
pub struct Links(IndexMap<String, Vec<String>>);

impl Links {
    pub fn into_pairs(self) -> Vec<(String, String)> {
        let mut pairs = Vec::new();
        for (name, cases) in self.0 {
            pairs.extend(cases.into_iter().map(|case| (name.clone(), case)));
        }
        pairs
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewLinks {
    /// The numbers or ids of cases, by the name of the link.
    #[schema(value_type = HashMap<String, Vec<String>>)]
    links: Links,
}

/// See the cases that a case is linked with
#[utoipa::path(
    get, path = "/v1/cases/{type}/{case}/links", tag = "cases", params(CasePath, Paged),
    responses((status = 200, description = "Those that the caller can see, oldest case first", body = Page<LinkView>)),
)]
pub async fn links(
    api: State,
    caller: Caller,
    Path(locator): Path<Locator>,
    Query(paging): Query<Paging<Position>>,
) -> Result<Json<Page<LinkView>>, Problem> {
    let _admitted = api.admit(&caller, Priority::Bulk).await?;
    let case = queries::open(&api.engine, &caller.actor, &locator).await?;
    Ok(Json(queries::links(&api.engine, &case, paging).await?))
}

/// Link a case to others
#[utoipa::path(
    post, path = "/v1/cases/{type}/{case}/links", tag = "commands", params(CasePath, Repeatable, IfMatch),
    request_body = NewLinks,
    responses((status = "2XX", description = "Linked. A link without `many` has replaced the earlier one", body = Answer)),
)]
pub async fn link(
    api: State,
    caller: Caller,
    Path(locator): Path<Locator>,
    body: Body,
) -> Result<Response, Problem> {
    let parse = |body| {
        let NewLinks { links } = typed(body)?;
        Ok(Parsed {
            links: links.into_pairs(),
            ..Parsed::new(Verb::Link, Value::Null)
        })
    };
    execute(&api, caller, &locator, body, parse).await
}

/// Remove links
#[utoipa::path(
    delete, path = "/v1/cases/{type}/{case}/links", tag = "commands",
    params(
        CasePath,
        ("links" = HashMap<String, String>, Query, style = Form, explode, description = "Each as `NAME=NUMBER`, such as `permit=BLD-7`"),
        Repeatable, IfMatch,
    ),
    responses((status = "2XX", description = "The case no longer has them", body = Answer)),
)]
pub async fn unlink(
    api: State,
    caller: Caller,
    Path(locator): Path<Locator>,
    Query(links): Query<Vec<(String, String)>>,
    body: Body,
) -> Result<Response, Problem> {
    let parse = |body| {
        Ok(Parsed {
            links,
            ..without_body(Verb::Unlink)(body)?
        })
    };
    execute(&api, caller, &locator, body, parse).await
}
