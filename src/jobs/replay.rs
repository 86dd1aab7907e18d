//! Sends stored facts again, to one queue or webhook, so that a new or damaged subscriber can catch up.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::Instant;
use utoipa::ToSchema;

use super::Reason;
use super::pace::Pace;
use super::runner::{Halt, Runner};
use crate::calendar::Time;
use crate::case::{Actor, Case, CaseId, Entry, Intervention, Refusal};
use crate::config::Config;
use crate::engine::{Engine, Failure, IdempotencyKey, digest};
use crate::message::{self, Outgoing};
use crate::queries::{ListQuery, Sort};
use crate::store::{EntryKind, ListFilter, Output, Write};

const PAGE: usize = 500;
/// Each holds a page of its history in memory.
const CASES_AT_ONCE: usize = 16;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Replay {
    /// One of the tenant's `broker.replay_queues`. No other subscriber gets the facts.
    queue: Option<String>,
    /// In place of `queue`: a webhook, which gets those of the facts that it takes.
    webhook: Option<String>,
    #[schema(value_type = Option<uuid::Uuid>)]
    case: Option<CaseId>,
    #[serde(rename = "type")]
    type_name: Option<String>,
    /// Only facts from this time on.
    #[schema(value_type = Option<String>, format = DateTime)]
    from: Option<Time>,
    /// Only facts from before this time.
    #[schema(value_type = Option<String>, format = DateTime)]
    until: Option<Time>,
    /// Facts a second.
    #[serde(default)]
    per_second: Pace,
    reason: Reason,
}

impl Replay {
    pub(super) async fn check(&self, engine: &Engine, actor: &Arc<Actor>) -> Result<(), Failure> {
        match (&self.queue, &self.webhook) {
            (Some(queue), None) => check_queue(&engine.config, actor, queue)?,
            (None, Some(name))
                if engine
                    .config
                    .webhooks
                    .get(name)
                    .is_some_and(|webhook| webhook.is_for(&actor.tenant)) => {}
            (None, Some(_)) => {
                return Err(Refusal::invalid(
                    "/webhook",
                    "must name a webhook in casework.yaml that is for this tenant",
                )
                .into());
            }
            _ => {
                return Err(
                    Refusal::invalid("/queue", "a replay has either `queue` or `webhook`").into(),
                );
            }
        }
        self.filter(engine, actor).await.map(drop)
    }

    async fn filter(&self, engine: &Engine, actor: &Arc<Actor>) -> Result<ListFilter, Failure> {
        let query = ListQuery {
            sort: Sort::OLDEST,
            created_before: self.until.map(|time| time.to_rfc3339()),
            ..ListQuery::default()
        };
        query.filter(engine, actor, self.type_name.as_deref()).await
    }

    pub(super) async fn run(&self, runner: &mut Runner<'_>) -> Result<(), Halt> {
        // The configuration may have changed while the job waited.
        self.check(runner.engine, runner.actor).await?;
        let engine = runner.engine;
        let filter = self.filter(engine, runner.actor).await?;
        loop {
            let started = Instant::now();
            let (cases, next) = match self.case {
                Some(id) => {
                    let case = engine.load(id).await?.ok_or(Failure::NotFound("case"))?;
                    (vec![engine.visible(case, runner.actor).await?], None)
                }
                None => runner.next_cases(&filter, self.per_second.batch()).await?,
            };
            let replays: Vec<_> = cases
                .iter()
                .filter_map(crate::view::Visible::unmasked)
                .map(|case| self.replay(runner, case))
                .collect();
            let counts: Vec<usize> = stream::iter(replays)
                .buffer_unordered(CASES_AT_ONCE)
                .try_collect()
                .await?;
            let facts = counts.into_iter().sum();
            runner.add_to_summary("facts", facts);
            if runner.save(cases.len(), Output::default(), next).await? {
                return Ok(());
            }
            self.per_second.keep(started, facts).await;
        }
    }

    /// Puts the case's facts into the outbox as a line of their own. Each page of its history goes in one commit,
    /// which also records who did so. Tells how many facts there were.
    async fn replay(&self, runner: &Runner<'_>, case: &Case) -> Result<usize, Failure> {
        let job = runner.job.id.to_string();
        let line = digest(&[&job, &case.id.to_string()]);
        let mut version = case.version;
        let mut sent = 0;
        let mut after = 0;
        while after < case.runtime.entries {
            let page = runner
                .engine
                .session()
                .history(case.id, EntryKind::Any, after, PAGE)
                .await?;
            let mut messages = self.facts_in(case, &page.entries);
            match self
                .webhook
                .as_ref()
                .and_then(|name| runner.engine.config.webhooks.get(name))
            {
                // They keep their places, and so join whatever still waits in the case's line.
                Some(webhook) => messages.retain(|fact| webhook.takes(&fact.tenant, &fact.kind)),
                None => {
                    for (position, message) in (sent as i64 + 1..).zip(&mut messages) {
                        message.stream = line;
                        message.position = position;
                    }
                }
            }
            if !messages.is_empty() {
                let target = self
                    .queue
                    .as_deref()
                    .or(self.webhook.as_deref())
                    .unwrap_or_default();
                let record = format!("replayed {} facts to `{target}`", messages.len());
                let mut command = runner.operate(Intervention::Record(record), &self.reason);
                // The page was read after this version. If the case has been erased since, it must not be sent.
                command.expected_versions = Some(vec![version]);
                // A step that is done again after a takeover does nothing twice.
                let key = IdempotencyKey::new(
                    runner.actor,
                    &format!("{line} {after}"),
                    &job,
                    &Value::Null,
                );
                let attach = |write: &mut Write| match &self.webhook {
                    Some(name) => write
                        .webhook_messages
                        .extend(messages.iter().map(|fact| (name.clone(), fact.clone()))),
                    None => write.outbox.extend(messages.iter().cloned()),
                };
                match runner
                    .engine
                    .execute_with(case.id, None, &command, Some(key), attach)
                    .await
                {
                    Err(Failure::Refused(Refusal::StaleVersion(newer))) => {
                        version = newer;
                        continue;
                    }
                    result => result?,
                };
            }
            sent += messages.len();
            after = page.entries.last().map_or(i64::MAX, |last| last.sequence);
        }
        Ok(sent)
    }

    fn facts_in(&self, case: &Case, entries: &[Entry]) -> Vec<Outgoing> {
        let mut messages = Vec::new();
        for entry in entries {
            if self.from.is_some_and(|from| entry.at < from)
                || self.until.is_some_and(|until| entry.at >= until)
            {
                continue;
            }
            for fact in &entry.content.facts {
                messages.push(Outgoing {
                    queue: self.queue.clone(),
                    awaited: false,
                    ..message::fact(case, entry, fact)
                });
            }
        }
        messages
    }
}

fn check_queue(config: &Config, actor: &Actor, queue: &String) -> Result<(), Refusal> {
    if *queue == format!("{}.inbox", config.broker.prefix) {
        return Err(Refusal::invalid("/queue", "must name a subscriber's queue"));
    }
    let allowed = config.broker.replay_queues.get(&actor.tenant);
    if !allowed.is_some_and(|queues| queues.contains(queue)) {
        let detail = format!(
            "must be one of the queues under `broker.replay_queues.{}` in casework.yaml",
            actor.tenant
        );
        return Err(Refusal::invalid("/queue", detail));
    }
    Ok(())
}
