//! Reading cases: one case, its status, explanation and history, and lists.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::api::contract::openapi::{CasePath, Paged, TypePath, Wait};
use crate::api::request::{Caller, Path, Query};
use crate::api::response::{Answer, Problem, RequestKind, TaggedView, answer};
use crate::api::{Api, Priority, State};
use crate::calendar::Time;
use crate::engine::{Access, Done, Locator};
use crate::queries::{self, Explained, Included, ListQuery, Page, Paging};
use crate::store::StoredAccess;
use crate::view::{CaseView, EntryView};

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReadQuery {
    /// Lookups to add, with commas between them.
    include: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct CaseWithLookups<'a> {
    #[serde(flatten)]
    case: CaseView<'a>,
    #[serde(flatten)]
    #[schema(value_type = Included)]
    lookups: Option<Included>,
}

/// Read a case
#[utoipa::path(
    get, path = "/v1/cases/{type}/{case}", tag = "cases",
    params(
        CasePath, ReadQuery, Wait,
        ("If-None-Match" = Option<String>, Header, description = "An earlier `ETag`. With `Prefer: wait`, the answer waits for a change"),
    ),
    responses(
        (status = 200, description = "The case", body = CaseWithLookups),
        (status = 304, description = "Unchanged; never with `include`"),
    ),
)]
pub async fn read(
    api: State,
    caller: Caller,
    Path(locator): Path<Locator>,
    Query(query): Query<ReadQuery>,
) -> Result<Response, Problem> {
    let mut admitted = Some(api.admit(&caller, Priority::Ongoing).await?);
    let tags: Vec<String> = caller.cached_tags().into_iter().map(String::from).collect();
    let (holder, trace) = (caller.holder, caller.trace.clone());
    let (actor, wait) = caller.into_waiter();
    if let Some(wait) = wait.filter(|_| !tags.is_empty())
        && let Some(_place) = api
            .admission
            .long_poll(holder, tags.iter().map(String::len).sum())
    {
        let id = api.engine.locate(&actor, &locator).await?;
        admitted = None;
        let is_known = |view: &CaseView| TaggedView::new(view).is_among(&tags);
        Box::pin(queries::until_changed(
            &api.engine,
            &actor,
            &locator.type_name,
            id,
            wait,
            is_known,
        ))
        .await?;
    }
    let case = queries::open(&api.engine, &actor, &locator).await?;
    // The lookups wait for peers without a slot; each peer's bulkhead bounds them.
    drop(admitted);
    let view = queries::view(&api.engine, &case).await;
    let tagged = TaggedView::new(&view);
    if let Some(names) = &query.include {
        let lookups = api
            .lookups
            .include(&api.engine, &case, names, &trace)
            .await?;
        let body = CaseWithLookups {
            case: view,
            lookups: Some(lookups),
        };
        return Ok((tagged.header(), Json(body)).into_response());
    }
    if tagged.is_among(&tags) {
        return Ok((StatusCode::NOT_MODIFIED, tagged.header()).into_response());
    }
    Ok((tagged.header(), Json(tagged.json())).into_response())
}

/// See whether a case still waits for a peer
#[utoipa::path(
    get, path = "/v1/cases/{type}/{case}/status", tag = "commands", params(CasePath, Wait),
    responses((status = 200, description = "With `Retry-After` until it is completed", body = Answer)),
)]
pub async fn status(
    api: State,
    caller: Caller,
    Path(locator): Path<Locator>,
) -> Result<Response, Problem> {
    let admitted = api.admit(&caller, Priority::Ongoing).await?;
    let engine = &api.engine;
    let holder = caller.holder;
    let (actor, wait) = caller.into_waiter();
    let case = if let Some(wait) = wait
        && let Some(_place) = api.admission.long_poll(holder, 0)
    {
        let id = engine.locate(&actor, &locator).await?;
        drop(admitted);
        queries::when_completed(engine, &actor, &locator.type_name, id, wait).await?
    } else {
        queries::read(engine, &actor, &locator).await?
    };
    engine.record_access([&case], Access::Opened).await?;
    let done = Done {
        case: Ok(case),
        replayed: false,
        degraded: Vec::new(),
    };
    Ok(answer(engine, RequestKind::Status, &done).await)
}

/// See why a case stands still
#[utoipa::path(
    get, path = "/v1/cases/{type}/{case}/explain", tag = "cases", params(CasePath),
    responses((status = 200, description = "What it waits for, and who can act", body = Explained)),
)]
pub async fn explain(
    api: State,
    caller: Caller,
    Path(locator): Path<Locator>,
) -> Result<Response, Problem> {
    let _admitted = api.admit(&caller, Priority::Ongoing).await?;
    let case = queries::open(&api.engine, &caller.actor, &locator).await?;
    Ok(Json(queries::explain(&api.engine, &case).await?).into_response())
}

/// Read a case's history
#[utoipa::path(
    get, path = "/v1/cases/{type}/{case}/history", tag = "cases", params(CasePath, Paged),
    responses((status = 200, description = "Oldest first", body = Page<EntryView>)),
)]
pub async fn history(
    api: State,
    caller: Caller,
    Path(locator): Path<Locator>,
    Query(paging): Query<Paging<i64>>,
) -> Result<Json<Page<EntryView>>, Problem> {
    let _admitted = api.admit(&caller, Priority::Bulk).await?;
    let case = queries::open(&api.engine, &caller.actor, &locator).await?;
    Ok(Json(queries::history(&api.engine, &case, paging).await?))
}

/// See who has read a case
#[utoipa::path(
    get, path = "/v1/cases/{type}/{case}/accesses", tag = "cases", params(CasePath, Paged),
    responses((status = 200, description = "Oldest first. For the roles in `access.audit`", body = Page<StoredAccess>)),
)]
pub async fn accesses(
    api: State,
    caller: Caller,
    Path(locator): Path<Locator>,
    Query(paging): Query<Paging<(Time, Uuid)>>,
) -> Result<Json<Page<StoredAccess>>, Problem> {
    let _admitted = api.admit(&caller, Priority::Bulk).await?;
    let case = queries::read(&api.engine, &caller.actor, &locator).await?;
    Ok(Json(queries::accesses(&api.engine, &case, paging).await?))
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
    Query(query): Query<Vec<(String, String)>>,
) -> Result<Response, Problem> {
    page(&api, &caller, Some(&type_name), query).await
}

/// List the cases of every type
#[utoipa::path(
    get, path = "/v1/cases", tag = "cases", params(ListQuery),
    responses((status = 200, description = "The cases that the caller can see", body = Page<CaseView>)),
)]
pub async fn list_all(
    api: State,
    caller: Caller,
    Query(query): Query<Vec<(String, String)>>,
) -> Result<Response, Problem> {
    page(&api, &caller, None, query).await
}

pub async fn page(
    api: &Api,
    caller: &Caller,
    type_name: Option<&str>,
    query: Vec<(String, String)>,
) -> Result<Response, Problem> {
    let _admitted = api.admit(caller, Priority::Bulk).await?;
    let query = ListQuery::from_pairs(query).map_err(Problem::malformed)?;
    let filter = query.filter(&api.engine, &caller.actor, type_name).await?;
    let page = queries::list(&api.engine, &caller.actor, &filter, &query).await?;
    api.engine
        .record_access(&page.items, Access::Listed)
        .await?;
    let now = api.engine.clock.now();
    let mut views: Vec<CaseView> = page.items.iter().map(|case| case.view(now)).collect();
    api.engine.add_names(&caller.actor.tenant, &mut views).await;
    Ok(Json(page.with_items(views)).into_response())
}
