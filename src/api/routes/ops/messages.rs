//! The operator's view of the inbox, the outbox and the webhooks, and their repair.

use axum::Json;
use axum::response::Response;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::api::contract::openapi::{MessageSearch, Paged, Repeatable, Wait};
use crate::api::request::{Body, MessageOperator, Path, Query, id_or_nil, typed};
use crate::api::response::Problem;
use crate::api::routes::jobs::{JobAnswer, start};
use crate::api::{Priority, State};
use crate::case::{MessageStatus, Refusal};

use crate::jobs::{Handling, Repair, Work};
use crate::queries::{self, InboxQuery, OutboxQuery, Page, WebhookQuery, WholeMessage};
use crate::store::{DeliveryStatus, OutboxStatus, StoredMessage, Undelivered, Unsent};

/// Search the inbox
#[utoipa::path(
    get, path = "/v1/ops/inbox", tag = "operations", params(MessageSearch, Paged),
    responses((status = 200, description = "Oldest first", body = Page<StoredMessage>)),
)]
pub async fn inbox(
    api: State,
    MessageOperator(caller): MessageOperator,
    Query(query): Query<InboxQuery>,
) -> Result<Json<Page<StoredMessage>>, Problem> {
    let _admitted = api.admit(&caller, Priority::Bulk).await?;
    Ok(Json(
        queries::inbox(&api.engine, &caller.actor, &query).await?,
    ))
}

/// Read a message of the inbox, as it arrived
#[utoipa::path(
    get, path = "/v1/ops/inbox/{id}", tag = "operations", params(("id" = String, Path, description = "Its record")),
    responses((status = 200, description = "The record, and the bytes for a caller who may read all of the case", body = WholeMessage)),
)]
pub async fn inbox_message(
    api: State,
    MessageOperator(caller): MessageOperator,
    Path(id): Path<String>,
) -> Result<Json<WholeMessage>, Problem> {
    let _admitted = api.admit(&caller, Priority::Bulk).await?;
    Ok(Json(
        queries::inbox_message(&api.engine, &caller.actor, id_or_nil(&id)).await?,
    ))
}

/// Search the outbox
#[utoipa::path(
    get, path = "/v1/ops/outbox", tag = "operations", params(MessageSearch, Paged),
    responses((status = 200, description = "The messages that the broker has not confirmed", body = Page<Unsent>)),
)]
pub async fn outbox(
    api: State,
    MessageOperator(caller): MessageOperator,
    Query(query): Query<OutboxQuery>,
) -> Result<Json<Page<Unsent>>, Problem> {
    let _admitted = api.admit(&caller, Priority::Bulk).await?;
    Ok(Json(
        queries::outbox(&api.engine, &caller.actor, &query).await?,
    ))
}

/// Search the facts that wait for webhooks
#[utoipa::path(
    get, path = "/v1/ops/webhooks", tag = "operations",
    params(MessageSearch, ("webhook" = Option<String>, Query, description = "Only those for this one"), Paged),
    responses((status = 200, description = "Those of the oldest cases first", body = Page<Undelivered>)),
)]
pub async fn undelivered(
    api: State,
    MessageOperator(caller): MessageOperator,
    Query(query): Query<WebhookQuery>,
) -> Result<Json<Page<Undelivered>>, Problem> {
    let _admitted = api.admit(&caller, Priority::Bulk).await?;
    Ok(Json(
        queries::undelivered(&api.engine, &caller.actor, &query).await?,
    ))
}

fn repair<Status: Copy + DeserializeOwned>(
    body: Value,
    path: &str,
) -> Result<Repair<Status>, Refusal> {
    let repair: Repair<Status> = typed(body)?;
    if repair.webhook.is_some() && !path.starts_with("/v1/ops/webhooks/") {
        return Err(Refusal::invalid("/webhook", "is for /v1/ops/webhooks"));
    }
    if !repair.selects_something() {
        return Err(Refusal::invalid(
            "",
            "say which messages, by `id`, `status`, `case` or `correlationId`",
        ));
    }
    if repair.causation_id.is_some() && repair.id.is_none() {
        Err(Refusal::invalid(
            "/causationId",
            "is for one message, by its `id`",
        ))
    } else {
        Ok(repair)
    }
}

/// Defines a handler for each way to repair messages.
macro_rules! repairs {
    ($($(#[doc = $doc:literal])+ $name:ident: $path:literal, $work:ident($handling:ident, $status:ident);)+) => {$(
        $(#[doc = $doc])+
        #[utoipa::path(
            post, path = $path, tag = "operations", params(Repeatable, Wait), request_body = Repair<$status>,
            responses((status = "2XX", description = "202 until it has ended", body = JobAnswer)),
        )]
        pub async fn $name(api: State, MessageOperator(caller): MessageOperator, body: Body) -> Result<Response, Problem> {
            start(&api, &caller, body, |body| Ok(Work::$work(Handling::$handling, repair(body, $path)?))).await
        }
    )+};
}

repairs! {
    /// Try parked, rejected, ignored or expired messages again
    retry_inbox: "/v1/ops/inbox/retry", Inbox(Retry, MessageStatus);
    /// Discard inbound messages that were not applied
    discard_inbox: "/v1/ops/inbox/discard", Inbox(Discard, MessageStatus);
    /// Send unsent messages now, with all their tries
    retry_outbox: "/v1/ops/outbox/retry", Outbox(Retry, OutboxStatus);
    /// Discard unsent messages, which leaves subscribers a gap
    discard_outbox: "/v1/ops/outbox/discard", Outbox(Discard, OutboxStatus);
    /// Send facts to their webhook now
    retry_webhooks: "/v1/ops/webhooks/retry", Webhooks(Retry, DeliveryStatus);
    /// Discard facts that wait for a webhook, which leaves its endpoint a gap
    discard_webhooks: "/v1/ops/webhooks/discard", Webhooks(Discard, DeliveryStatus);
}
