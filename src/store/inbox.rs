//! Reads the inbox, which has a record of every message that arrived and of what became of it.

use std::time::Duration;

use sqlx::postgres::PgRow;
use sqlx::types::Json;
use sqlx::{FromRow, Postgres, QueryBuilder, Row};
use uuid::Uuid;

use super::{
    BATCH_BYTES, FORMAT, LEASE, MatchCounts, MessageFilter, Session, StoreError, column, statement,
};
use crate::calendar::Time;
use crate::case::{CaseId, Event, InboxId, MessageStatus};
use crate::message::Delivery;
use crate::names::Tenant;

/// A new case starts with the events that were held for one of its names only if they are this small together.
const HELD_BYTES: i64 = 128 << 10;
/// What one claim of deferred messages may have in bodies. Parsed, they take many times as much.
const DEFERRED_BYTES: i64 = 1 << 20;

/// A record of the inbox, without its bytes.
#[derive(Debug, sqlx::FromRow, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct StoredMessage {
    pub id: Uuid,
    #[serde(skip)]
    pub identity: Option<Uuid>,
    #[serde(rename = "case")]
    pub case_id: Option<Uuid>,
    #[schema(value_type = String, format = DateTime)]
    pub received_at: Time,
    #[serde(skip)]
    pub revision: i32,
    #[sqlx(try_from = "String")]
    pub status: MessageStatus,
    #[serde(skip)]
    pub tenant: Tenant,
    /// It names no tenant and has found no case, so `tenant` is only the default.
    #[serde(skip)]
    pub unattributed: bool,
    #[serde(skip)]
    pub format: i16,
    pub source: Option<String>,
    pub event_id: Option<String>,
    #[sqlx(rename = "type")]
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub correlation_id: String,
    pub reason: Option<String>,
    /// The operator who last retried or discarded it: `action`, `by`, `reason` and `at`.
    pub handled: Option<serde_json::Value>,
    /// While it is held without a case: the number, or the type and reference.
    pub waits_for: Option<String>,
    /// For an event with `match`.
    #[sqlx(json(nullable))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counts: Option<MatchCounts>,
}

impl TryFrom<String> for MessageStatus {
    type Error = strum::ParseError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// The events that are held for a case that does not exist yet.
pub struct HeldEvents {
    pub count: usize,
    /// Oldest first. Absent if they are too large to take at once, or if one cannot be read.
    pub events: Option<Vec<Event>>,
}

const COLUMNS: &str = "id, identity, case_id, received_at, revision, status, tenant, unattributed, format, \
    source, event_id, type, correlation_id, reason, handled, waits_for, counts";

fn select(columns: &str, filter: &MessageFilter<MessageStatus>) -> QueryBuilder<Postgres> {
    let mut sql = QueryBuilder::new(format!("select {columns} from inbox"));
    filter.push(&mut sql, "received_at");
    if let Some(status) = filter.status {
        // As a literal, which is how the planner knows that the partial index fits.
        sql.push(format_args!(" and status = '{}'", <&str>::from(status)));
    }
    sql
}

fn delivery_of(row: &PgRow) -> Result<Option<Delivery>, StoreError> {
    let body = row.try_get("raw")?;
    let envelope = row.try_get::<Json<Delivery>, _>("envelope").ok();
    Ok(envelope.map(|Json(envelope)| Delivery { body, ..envelope }))
}

impl Session {
    /// `key` is the `name_key` of the number or reference that they wait for.
    pub async fn held_for(&mut self, tenant: &Tenant, key: &str) -> Result<HeldEvents, StoreError> {
        let query = statement!("inbox/held_for")
            .bind(tenant)
            .bind(key)
            .bind(HELD_BYTES)
            .bind(FORMAT);
        let rows = self.rows(query).await?;
        let events = rows
            .iter()
            .map(|row| Some(row.try_get::<Json<Event>, _>(0).ok()?.0));
        Ok(HeldEvents {
            count: rows.len(),
            events: events.collect(),
        })
    }

    pub async fn held_too_long(
        &mut self,
        hold: Duration,
        limit: usize,
    ) -> Result<Vec<StoredMessage>, StoreError> {
        self.fetch(
            statement!("inbox/held_too_long")
                .bind(hold)
                .bind(limit as i64)
                .bind(FORMAT),
        )
        .await
    }

    /// Leases the messages that are due for a try, oldest first. One that is erased comes without its delivery.
    pub async fn claim_deferred(
        &mut self,
        limit: usize,
    ) -> Result<Vec<(StoredMessage, Option<Delivery>)>, StoreError> {
        let query = statement!("inbox/claim_deferred")
            .bind(limit as i64)
            .bind(LEASE)
            .bind(FORMAT)
            .bind(DEFERRED_BYTES);
        let mut claimed = Vec::new();
        for row in self.rows(query).await? {
            claimed.push((StoredMessage::from_row(&row)?, delivery_of(&row)?));
        }
        claimed.sort_by_key(|(message, _)| message.id);
        Ok(claimed)
    }

    /// Whether a message from another case to one of these is still on its way, or is parked.
    pub async fn has_unsettled_messages(&mut self, cases: &[CaseId]) -> Result<bool, StoreError> {
        Ok(self
            .count_of(statement!("inbox/has_unsettled").bind(column(cases, |id| id.0)))
            .await?
            > 0)
    }

    /// Oldest first.
    pub async fn inbox(
        &mut self,
        filter: &MessageFilter<'_, MessageStatus>,
        after: Option<Uuid>,
        limit: usize,
    ) -> Result<Vec<StoredMessage>, StoreError> {
        let mut sql = select(COLUMNS, filter);
        if let Some(after) = after {
            sql.push(" and id > ").push_bind(after);
        }
        sql.push(" order by id limit ").push_bind(limit as i64);
        self.fetch(sql.build()).await
    }

    pub async fn count_inbox(
        &mut self,
        filter: &MessageFilter<'_, MessageStatus>,
    ) -> Result<i64, StoreError> {
        self.count_of(select("count(*)", filter).build()).await
    }

    /// The message as it arrived. Nothing if it is gone or erased.
    pub async fn delivery(
        &mut self,
        message: &StoredMessage,
    ) -> Result<Option<Delivery>, StoreError> {
        if message.format > FORMAT {
            return Err(StoreError::NewerFormat);
        }
        let found = self
            .fetch_optional(statement!("inbox/delivery").bind(message.id))
            .await?;
        Ok(found.map(|(Json(envelope), body)| Delivery { body, ..envelope }))
    }

    /// Messages of format 1 whose mentions are still to be recorded. One that was erased has no delivery.
    pub async fn unlinked_messages(
        &mut self,
        limit: usize,
    ) -> Result<Vec<(InboxId, Option<Delivery>)>, StoreError> {
        let query = statement!("inbox/unlinked")
            .bind(limit as i64)
            .bind(BATCH_BYTES);
        let mut messages = Vec::new();
        for row in self.rows(query).await? {
            messages.push((InboxId(row.try_get("id")?), delivery_of(&row)?));
        }
        Ok(messages)
    }

    /// Records the names that each of the `unlinked_messages` mentions.
    pub async fn link_messages(
        &mut self,
        messages: &[(InboxId, Vec<String>)],
    ) -> Result<(), StoreError> {
        let mut mentions = Vec::new();
        for (message, names) in messages {
            mentions.extend(names.iter().map(|name| (message.0, name.as_str())));
        }
        let query = statement!("inbox/link")
            .bind(column(messages, |(message, _)| message.0))
            .bind(column(&mentions, |(message, _)| *message))
            .bind(column(&mentions, |(_, name)| *name));
        self.execute(query).await
    }
}
