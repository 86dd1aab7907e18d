//! An operator's reads of the inbox, the outbox, and what waits for webhooks.

use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Cursor, Limit, Page};
use crate::case::{Actor, CaseId, MessageStatus, Refusal, Rights};
use crate::definition::CaseType;
use crate::engine::{Access, Engine, Failure};
use crate::expr::json;
use crate::store::{
    DeliveryStatus, MessageFilter, OutboxStatus, StoredMessage, Undelivered, UndeliveredKey, Unsent,
};
use crate::view::{Mask, outline};

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    rename_all = "camelCase",
    bound = "Status: DeserializeOwned, Place: DeserializeOwned"
)]
pub struct MessageQuery<Status, Place> {
    status: Option<Status>,
    case: Option<Uuid>,
    correlation_id: Option<String>,
    webhook: Option<String>,
    #[serde(default)]
    limit: Limit,
    cursor: Option<Cursor<Place>>,
}

pub type InboxQuery = MessageQuery<MessageStatus, Uuid>;
pub type OutboxQuery = MessageQuery<OutboxStatus, (Uuid, i64)>;

pub type WebhookQuery = MessageQuery<DeliveryStatus, UndeliveredKey>;

impl<Status: Copy, Place: Clone> MessageQuery<Status, Place> {
    async fn filter(
        &self,
        engine: &Engine,
        actor: &Actor,
    ) -> Result<MessageFilter<'_, Status>, Failure> {
        Ok(MessageFilter {
            status: self.status,
            case: self.case.map(CaseId),
            correlation_id: self.correlation_id.as_deref(),
            webhook: self.webhook.as_deref(),
            ..MessageFilter::of(engine.message_scope(actor).await?)
        })
    }

    fn after(&self) -> Option<Place> {
        self.cursor.clone().map(|cursor| cursor.0)
    }

    fn check_no_webhook(&self) -> Result<(), Refusal> {
        match self.webhook {
            Some(_) => Err(Refusal::invalid("", "`webhook` is for /v1/ops/webhooks")),
            None => Ok(()),
        }
    }
}

pub async fn inbox(
    engine: &Engine,
    actor: &Actor,
    query: &InboxQuery,
) -> Result<Page<StoredMessage>, Failure> {
    query.check_no_webhook()?;
    let filter = query.filter(engine, actor).await?;
    let messages = engine
        .session()
        .inbox(&filter, query.after(), query.limit.and_one_more())
        .await?;
    Ok(Page::new(messages, query.limit, |message| message.id))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct WholeMessage {
    #[serde(flatten)]
    pub record: StoredMessage,
    /// Its exchange, routing key, headers and properties. Null once it is erased.
    #[schema(value_type = Option<Object>)]
    pub envelope: Value,
    /// Its body, if that is UTF-8.
    pub body: Option<String>,
    /// Its body, if that is not UTF-8.
    pub body_base64: Option<String>,
    /// The caller may not read all of the case's data, so there is no body, and the headers show only their types.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub withheld: bool,
    /// For a withheld body that is JSON: its fields, each with its type in place of its value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outline: Option<Value>,
}

/// A record of the inbox, and the message as it arrived unless that is erased.
pub async fn inbox_message(
    engine: &Engine,
    actor: &Arc<Actor>,
    id: Uuid,
) -> Result<WholeMessage, Failure> {
    let filter = MessageFilter {
        id: Some(id),
        ..MessageFilter::of(engine.message_scope(actor).await?)
    };
    let mut session = engine.session();
    let record = session
        .inbox(&filter, None, 1)
        .await?
        .pop()
        .ok_or(Failure::NotFound("message"))?;
    let delivery = session.delivery(&record).await?;
    drop(session);
    let mut whole = WholeMessage {
        record,
        envelope: Value::Null,
        body: None,
        body_base64: None,
        withheld: false,
        outline: None,
    };
    let Some(mut delivery) = delivery else {
        return Ok(whole);
    };
    let body = std::mem::take(&mut delivery.body);
    if may_read_raw(engine, actor, &whole.record).await? {
        match String::from_utf8(body) {
            Ok(text) => whole.body = Some(text),
            Err(binary) => whole.body_base64 = Some(BASE64_STANDARD.encode(binary.as_bytes())),
        }
    } else {
        whole.withheld = true;
        whole.outline = json::parse_from_peer(&body).ok().as_ref().map(outline);
        delivery.headers = outline(&delivery.headers);
    }
    whole.envelope = json!(delivery);
    Ok(whole)
}

/// A message can hold any of its case's data. One without a case could be about any case of a type that listens for it.
async fn may_read_raw(
    engine: &Engine,
    actor: &Arc<Actor>,
    record: &StoredMessage,
) -> Result<bool, Failure> {
    if let Some(id) = record.case_id
        && let Some(case) = engine.load(CaseId(id)).await?
    {
        let case = engine
            .visible(case, actor)
            .await
            .ok()
            .filter(|case| case.mask().shows_everything());
        engine.record_access(case.as_ref(), Access::Opened).await?;
        return Ok(case.is_some());
    }
    let mut types = engine.catalog.every_version(None);
    let listens = |case_type: &Arc<CaseType>| {
        case_type
            .heard_event_types()
            .any(|heard| Some(heard) == record.kind.as_deref())
    };
    if types.iter().any(listens) {
        types.retain(listens);
    }
    Ok(types.iter().all(|case_type| {
        let rights = Rights::at_least(&case_type.access, actor);
        Mask::or_public(case_type, rights.as_ref()).shows_everything()
    }))
}

pub async fn outbox(
    engine: &Engine,
    actor: &Actor,
    query: &OutboxQuery,
) -> Result<Page<Unsent>, Failure> {
    query.check_no_webhook()?;
    let filter = query.filter(engine, actor).await?;
    let messages = engine
        .session()
        .outbox(&filter, query.after(), query.limit.and_one_more())
        .await?;
    Ok(Page::new(messages, query.limit, |message| {
        (message.line, message.position)
    }))
}

pub async fn undelivered(
    engine: &Engine,
    actor: &Actor,
    query: &WebhookQuery,
) -> Result<Page<Undelivered>, Failure> {
    let filter = query.filter(engine, actor).await?;
    let messages = engine
        .session()
        .undelivered(&filter, query.after(), query.limit.and_one_more())
        .await?;
    Ok(Page::new(messages, query.limit, Undelivered::key))
}
