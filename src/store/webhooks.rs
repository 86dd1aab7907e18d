//! The facts that wait for webhooks: the deliverer's side, and the operator's.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sqlx::{Postgres, QueryBuilder};
use uuid::Uuid;

use super::{Handling, MessageFilter, Session, StoreError, column, statement};
use crate::calendar::Time;

const HASTENED_AT_ONCE: i64 = 5000;

#[derive(sqlx::FromRow)]
pub struct WebhookMessage {
    pub case_id: Uuid,
    pub position: i64,
    pub id: Uuid,
    pub tries: i32,
    /// Seconds.
    pub due_in: f64,
    pub body: String,
}

/// A line that has to wait, from this position on.
pub struct PutOff {
    pub case: Uuid,
    pub position: i64,
    pub pause: Duration,
    /// Present if the message at that position has just failed a try.
    pub error: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum DueOrder {
    OldestFirst,
    NewestFirst,
}

#[derive(Clone, Default, sqlx::FromRow)]
pub struct Backlog {
    pub messages: i64,
    pub oldest_seconds: f64,
    /// Present while some message waits for another try.
    pub last_error: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, utoipa::ToSchema, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum DeliveryStatus {
    /// Not tried so far.
    Waiting,
    Retrying,
}

/// A fact that a webhook's endpoint has not accepted.
#[derive(Debug, Serialize, Deserialize, sqlx::FromRow, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Undelivered {
    pub webhook: String,
    pub id: Uuid,
    #[serde(rename = "case")]
    pub case_id: Uuid,
    /// Its `casesequence`.
    #[serde(rename = "sequence")]
    pub position: i64,
    #[serde(rename = "type")]
    #[sqlx(rename = "type")]
    pub kind: String,
    pub status: DeliveryStatus,
    pub correlation_id: String,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Time,
    pub tries: i32,
    pub last_error: Option<String>,
}

/// The case, the webhook and the position.
pub type UndeliveredKey = (Uuid, String, i64);

impl Undelivered {
    pub fn key(&self) -> UndeliveredKey {
        (self.case_id, self.webhook.clone(), self.position)
    }
}

fn select(columns: &str, filter: &MessageFilter<DeliveryStatus>) -> QueryBuilder<Postgres> {
    let mut sql = QueryBuilder::new(format!(
        "select {columns} from (select *, false as unattributed from webhook_messages) m"
    ));
    filter.push(&mut sql, "created_at");
    if let Some(webhook) = filter.webhook {
        sql.push(" and webhook = ").push_bind(webhook);
    }
    sql.push(match filter.status {
        None => "",
        Some(DeliveryStatus::Waiting) => " and tries = 0",
        Some(DeliveryStatus::Retrying) => " and tries > 0",
    });
    sql
}

impl Session {
    /// Tells whether `holder` has the lease now. One of no `length` gives it up.
    pub async fn lease_webhook(
        &mut self,
        webhook: &str,
        holder: Uuid,
        length: Duration,
    ) -> Result<bool, StoreError> {
        let query = statement!("webhooks/lease")
            .bind(webhook)
            .bind(holder)
            .bind(length);
        Ok(!self.rows(query).await?.is_empty())
    }

    /// By case, and within a case in their order.
    pub async fn due_for_webhook(
        &mut self,
        webhook: &str,
        except: &[Uuid],
        lines: usize,
        order: DueOrder,
    ) -> Result<Vec<WebhookMessage>, StoreError> {
        let query = statement!("webhooks/due")
            .bind(webhook)
            .bind(except)
            .bind(lines as i64)
            .bind(order == DueOrder::NewestFirst);
        self.fetch(query).await
    }

    pub async fn remove_delivered(
        &mut self,
        webhook: &str,
        delivered: &[(Uuid, i64)],
    ) -> Result<(), StoreError> {
        let query = statement!("webhooks/remove")
            .bind(webhook)
            .bind(column(delivered, |(case, _)| *case))
            .bind(column(delivered, |(_, position)| *position));
        self.execute(query).await
    }

    pub async fn put_off_lines(
        &mut self,
        webhook: &str,
        lines: &[PutOff],
    ) -> Result<(), StoreError> {
        // An interval cannot hold nanoseconds.
        let whole_millis = |line: &PutOff| Duration::from_millis(line.pause.as_millis() as u64 + 1);
        let query = statement!("webhooks/put_off")
            .bind(webhook)
            .bind(column(lines, |line| line.case))
            .bind(column(lines, |line| line.position))
            .bind(column(lines, whole_millis))
            .bind(column(lines, |line| line.error.as_deref()));
        self.execute(query).await
    }

    /// Makes every message due that waits for a later try.
    pub async fn hasten_webhook(&mut self, webhook: &str) -> Result<(), StoreError> {
        while self
            .count_of(
                statement!("webhooks/hasten")
                    .bind(webhook)
                    .bind(HASTENED_AT_ONCE),
            )
            .await?
            == HASTENED_AT_ONCE
        {}
        Ok(())
    }

    pub async fn webhook_backlog(&mut self, webhook: &str) -> Result<Backlog, StoreError> {
        let backlog = self
            .fetch_optional(statement!("webhooks/backlog").bind(webhook))
            .await?;
        Ok(backlog.unwrap_or_default())
    }

    pub async fn undelivered(
        &mut self,
        filter: &MessageFilter<'_, DeliveryStatus>,
        after: Option<UndeliveredKey>,
        limit: usize,
    ) -> Result<Vec<Undelivered>, StoreError> {
        const COLUMNS: &str = "webhook, id, case_id, position, type, correlation_id, created_at, tries, last_error, \
            case when tries > 0 then 'retrying' else 'waiting' end as status";
        let mut sql = select(COLUMNS, filter);
        if let Some((case, webhook, position)) = after {
            sql.push(" and (case_id, webhook, position) > (")
                .push_bind(case)
                .push(", ")
                .push_bind(webhook.replace('\0', ""))
                .push(", ")
                .push_bind(position)
                .push(")");
        }
        sql.push(" order by case_id, webhook, position limit ")
            .push_bind(limit as i64);
        self.fetch(sql.build()).await
    }

    pub async fn count_undelivered(
        &mut self,
        filter: &MessageFilter<'_, DeliveryStatus>,
    ) -> Result<i64, StoreError> {
        self.count_of(select("count(*)", filter).build()).await
    }

    pub async fn release_undelivered(
        &mut self,
        message: &Undelivered,
        handling: Handling,
    ) -> Result<(), StoreError> {
        let query = statement!("webhooks/release")
            .bind(message.case_id)
            .bind(&message.webhook)
            .bind(message.position)
            .bind(handling == Handling::Discard);
        self.execute(query).await
    }
}
