//! Retries or discards messages of the inbox, the outbox or a webhook, at a pace that their peers can take.

use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use utoipa::ToSchema;
use uuid::Uuid;

use super::Reason;
use super::pace::Pace;
use super::runner::{Halt, Runner};
use crate::case::{CaseId, Intervention, MessageStatus, Retry};
use crate::engine::Failure;

use crate::store::{
    DeliveryStatus, Handling, MessageFilter, OutboxStatus, Output, Session, StoreError,
    StoredMessage, Undelivered, UndeliveredKey, Unsent,
};

/// It is for the messages that fit all of `id`, `status`, `case`, `correlationId` and `webhook` that it has, and it needs one.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Repair<Status> {
    pub id: Option<Uuid>,
    status: Option<Status>,
    case: Option<Uuid>,
    correlation_id: Option<String>,
    /// Only under `/v1/ops/webhooks`.
    pub webhook: Option<String>,
    /// For one ambiguous reply: the id of the message that it answers.
    pub causation_id: Option<String>,
    /// Messages a second.
    #[serde(default)]
    per_second: Pace,
    reason: Reason,
}

impl<Status> Repair<Status> {
    pub fn selects_something(&self) -> bool {
        self.id.is_some()
            || self.status.is_some()
            || self.case.is_some()
            || self.correlation_id.is_some()
            || self.webhook.is_some()
    }
}

/// What differs between the inbox, the outbox and the webhooks. Each is known by the type of its messages' status.
pub(super) trait Mailbox: Copy + Sized {
    type Message;
    /// Where a message stands in the order in which they are handled.
    type Position: Serialize + DeserializeOwned;

    fn position(message: &Self::Message) -> Self::Position;

    async fn count(
        session: &mut Session,
        filter: &MessageFilter<'_, Self>,
    ) -> Result<i64, StoreError>;

    async fn page(
        session: &mut Session,
        filter: &MessageFilter<'_, Self>,
        after: Option<Self::Position>,
        limit: usize,
    ) -> Result<Vec<Self::Message>, StoreError>;

    /// Gives what became of each message, as the job's summary counts it.
    async fn handle(
        repair: &Repair<Self>,
        runner: &Runner<'_>,
        handling: Handling,
        messages: &[Self::Message],
    ) -> Vec<Result<&'static str, Failure>>;
}

pub(super) async fn run<Status: Mailbox>(
    runner: &mut Runner<'_>,
    repair: &Repair<Status>,
    handling: Handling,
) -> Result<(), Halt> {
    let engine = runner.engine;
    let filter = MessageFilter {
        scope: engine.message_scope(runner.actor).await?,
        id: repair.id,
        status: repair.status,
        case: repair.case.map(CaseId),
        correlation_id: repair.correlation_id.as_deref(),
        webhook: repair.webhook.as_deref(),
        until: Some(runner.job.created_at),
    };
    let is_for_one = repair.id.is_some();
    if runner.job.total.is_none() {
        runner.job.total = Status::count(&mut engine.session(), &filter).await.ok();
    }
    loop {
        let started = Instant::now();
        let limit = repair.per_second.batch().get();
        let messages =
            Status::page(&mut engine.session(), &filter, runner.checkpoint(), limit).await?;
        for outcome in Status::handle(repair, runner, handling, &messages).await {
            match outcome {
                Ok(outcome) => runner.count(outcome),
                Err(Failure::Store(error)) if error.is_outage() => return Err(error.into()),
                Err(failure) if is_for_one => return Err(Halt::Failed(failure.to_string())),
                Err(_) => runner.count("skipped"),
            }
        }
        let next = if is_for_one {
            None
        } else {
            messages.last().map(Status::position)
        };
        if runner.save(messages.len(), Output::default(), next).await? {
            return Ok(());
        }
        repair.per_second.keep(started, messages.len()).await;
    }
}

impl Mailbox for MessageStatus {
    type Message = StoredMessage;
    type Position = Uuid;

    fn position(message: &StoredMessage) -> Uuid {
        message.id
    }

    async fn count(
        session: &mut Session,
        filter: &MessageFilter<'_, Self>,
    ) -> Result<i64, StoreError> {
        session.count_inbox(filter).await
    }

    async fn page(
        session: &mut Session,
        filter: &MessageFilter<'_, Self>,
        after: Option<Uuid>,
        limit: usize,
    ) -> Result<Vec<StoredMessage>, StoreError> {
        session.inbox(filter, after, limit).await
    }

    /// One after the other, because the messages of one case must keep their order.
    async fn handle(
        repair: &Repair<Self>,
        runner: &Runner<'_>,
        handling: Handling,
        messages: &[StoredMessage],
    ) -> Vec<Result<&'static str, Failure>> {
        let mut outcomes = Vec::new();
        for message in messages {
            outcomes.push(handle_inbound(repair, runner, handling, message).await);
        }
        outcomes
    }
}

async fn handle_inbound(
    repair: &Repair<MessageStatus>,
    runner: &Runner<'_>,
    handling: Handling,
    message: &StoredMessage,
) -> Result<&'static str, Failure> {
    let engine = runner.engine;
    let reason = &repair.reason.0;
    match handling {
        Handling::Discard => {
            engine
                .discard_message(message, runner.actor, reason, runner.trace)
                .await?;
            Ok("discarded")
        }
        Handling::Retry => {
            let by = Retry {
                operator: runner.actor.id.clone(),
                reason: reason.clone(),
            };
            let disposition = engine
                .retry_message(message, by, repair.causation_id.clone())
                .await?;
            Ok(disposition.status.into())
        }
    }
}

impl Mailbox for OutboxStatus {
    type Message = Unsent;
    type Position = (Uuid, i64);

    fn position(message: &Unsent) -> (Uuid, i64) {
        (message.line, message.position)
    }

    async fn count(
        session: &mut Session,
        filter: &MessageFilter<'_, Self>,
    ) -> Result<i64, StoreError> {
        session.count_outbox(filter).await
    }

    async fn page(
        session: &mut Session,
        filter: &MessageFilter<'_, Self>,
        after: Option<(Uuid, i64)>,
        limit: usize,
    ) -> Result<Vec<Unsent>, StoreError> {
        session.outbox(filter, after, limit).await
    }

    async fn handle(
        repair: &Repair<Self>,
        runner: &Runner<'_>,
        handling: Handling,
        messages: &[Unsent],
    ) -> Vec<Result<&'static str, Failure>> {
        let handled: Vec<_> = messages
            .iter()
            .map(|message| async move {
                let what = format!("the unsent `{}` {}", message.kind, message.id);
                let outcome =
                    record(&repair.reason, runner, handling, message.case_id, &what).await?;
                runner.engine.session().release(message, handling).await?;
                Ok(outcome)
            })
            .collect();
        join_all(handled).await
    }
}

impl Mailbox for DeliveryStatus {
    type Message = Undelivered;
    type Position = UndeliveredKey;

    fn position(message: &Undelivered) -> UndeliveredKey {
        message.key()
    }

    async fn count(
        session: &mut Session,
        filter: &MessageFilter<'_, Self>,
    ) -> Result<i64, StoreError> {
        session.count_undelivered(filter).await
    }

    async fn page(
        session: &mut Session,
        filter: &MessageFilter<'_, Self>,
        after: Option<UndeliveredKey>,
        limit: usize,
    ) -> Result<Vec<Undelivered>, StoreError> {
        session.undelivered(filter, after, limit).await
    }

    async fn handle(
        repair: &Repair<Self>,
        runner: &Runner<'_>,
        handling: Handling,
        messages: &[Undelivered],
    ) -> Vec<Result<&'static str, Failure>> {
        let handled: Vec<_> = messages
            .iter()
            .map(|message| async move {
                let what = format!(
                    "`{}` {} for the webhook `{}`",
                    message.kind, message.id, message.webhook
                );
                let outcome = record(
                    &repair.reason,
                    runner,
                    handling,
                    Some(message.case_id),
                    &what,
                )
                .await?;
                runner
                    .engine
                    .session()
                    .release_undelivered(message, handling)
                    .await?;
                Ok(outcome)
            })
            .collect();
        join_all(handled).await
    }
}

/// The entry in the case's history comes before the handling itself: after a crash in between, both are done again.
async fn record(
    reason: &Reason,
    runner: &Runner<'_>,
    handling: Handling,
    case: Option<Uuid>,
    what: &str,
) -> Result<&'static str, Failure> {
    let outcome = match handling {
        Handling::Retry => "retried",
        Handling::Discard => "discarded",
    };
    if let Some(case) = case {
        let command = runner.operate(Intervention::Record(format!("{outcome} {what}")), reason);
        runner
            .engine
            .execute_with(CaseId(case), None, &command, None, |_| {})
            .await?;
    }
    tracing::info!(
        what,
        outcome,
        operator = runner.actor.id,
        correlation_id = runner.trace.correlation_id,
        "unsent message handled"
    );
    Ok(outcome)
}
