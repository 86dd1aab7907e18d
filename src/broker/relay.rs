//! Empties the outbox: this instance's own messages straight from memory, and any whose lease has run out.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::lines::Lines;
use super::publisher::{Sent, publish};
use super::{Broker, Link, PATIENCE, Supervisor, in_time};
use crate::engine::{Engine, Failure};
use crate::health::{Health, Part};
use crate::message::Outgoing;
use crate::store::{Retry, Session};

const BATCH: usize = 1000;
const MAX_BYTES: usize = 4 << 20;
const SWEEP_EVERY: Duration = Duration::from_millis(250);
/// Confirmed messages are removed in groups. A crash before that only repeats them.
const REMOVE_EVERY: Duration = Duration::from_millis(25);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const SLOWEST_RETRY: Duration = Duration::from_secs(30);

struct Relay {
    engine: Arc<Engine>,
    supervisor: Supervisor,
    session: Session,
    lines: Lines,
    sent: Vec<(Uuid, i64)>,
    retries: Vec<Retry>,
    remove_at: Instant,
    sweep_at: Instant,
}

/// After `stop` it still sends what it has in hand.
pub async fn relay(engine: Arc<Engine>, broker: Broker, health: Arc<Health>, stop: CancellationToken) {
    let mut relay = Relay {
        supervisor: Supervisor { broker, health, part: Part::Publishing, stop },
        session: engine.store.session(),
        engine,
        lines: Lines::default(),
        sent: Vec::new(),
        retries: Vec::new(),
        remove_at: Instant::now(),
        sweep_at: Instant::now(),
    };
    while let Some(link) = relay.supervisor.link("outbox").await {
        let result = relay.run(&link).await;
        let _ = relay.record().await;
        relay.supervisor.ended(link, result).await;
    }
}

impl Relay {
    async fn run(&mut self, link: &Link) -> anyhow::Result<()> {
        in_time(link.channel.confirm_select(Default::default())).await?;
        loop {
            anyhow::ensure!(link.channel.status().connected(), "the connection closed");
            let is_stopping = self.supervisor.stop.is_cancelled();
            match self.gather(is_stopping).await {
                Ok(()) => self.supervisor.health.up(Part::Publishing),
                Err(failure) => {
                    self.supervisor.health.down(Part::Publishing, failure);
                    // The database may come back as an older copy, in which positions mean other facts.
                    (self.lines, self.sent, self.retries) = Default::default();
                    self.sweep_at = Instant::now() + SWEEP_EVERY;
                }
            }
            if self.send(link).await? > 0 {
                continue;
            }
            if is_stopping {
                return Ok(());
            }
            let has_work = !(self.sent.is_empty() && self.retries.is_empty() && self.lines.is_empty());
            let until = if has_work { self.sweep_at.min(Instant::now() + REMOVE_EVERY) } else { self.sweep_at };
            let arrival = tokio::time::timeout_at(
                until.max(Instant::now() + Duration::from_millis(1)),
                self.engine.handoff().arrival(),
            );
            self.supervisor.stop.run_until_cancelled(arrival).await;
        }
    }

    async fn gather(&mut self, is_stopping: bool) -> Result<(), Failure> {
        let now = Instant::now();
        if now >= self.remove_at {
            self.record().await?;
        }
        if self.lines.bytes() < MAX_BYTES && now >= self.sweep_at && !is_stopping {
            let claimed = self.session.claim_outbox(BATCH, MAX_BYTES).await?;
            self.sweep_at = if claimed.is_empty() { now + SWEEP_EVERY } else { now };
            let wanted = self.without_needless(claimed).await?;
            self.lines.accept(wanted);
        }
        if self.lines.bytes() < 2 * MAX_BYTES {
            self.lines.accept(self.engine.handoff().take());
        }
        let in_doubt = self.lines.in_doubt(now);
        if !in_doubt.is_empty() {
            for (line, head) in self.session.heads(&in_doubt).await? {
                self.lines.learn_head(line, head, now);
            }
        }
        Ok(())
    }

    /// A message that was kept only to reach a peer goes once its case has stopped waiting for the answer.
    async fn without_needless(&mut self, claimed: Vec<Outgoing>) -> Result<Vec<Outgoing>, Failure> {
        let engine = &self.engine;
        let is_needed =
            async |message: &Outgoing| match message.case.filter(|case| message.awaited && message.line != case.0) {
                Some(case) => {
                    Ok::<_, Failure>(engine.load(case).await?.is_some_and(|case| case.awaits_answer_to(message.id)))
                }
                None => Ok(true),
            };
        let checks: Vec<_> = claimed.iter().map(is_needed).collect();
        let mut needed = try_join_all(checks).await?.into_iter();
        let (wanted, needless): (Vec<_>, Vec<_>) = claimed.into_iter().partition(|_| needed.next().unwrap_or(true));
        self.sent.extend(needless.iter().map(|message| (message.line, message.position)));
        Ok(wanted)
    }

    /// Tells how many messages it tried.
    async fn send(&mut self, link: &Link) -> anyhow::Result<usize> {
        let batch = self.lines.ready(BATCH);
        let outcomes = {
            let mut publishing = pin!(publish(&link.channel, &self.supervisor.broker.topology, &batch));
            loop {
                match tokio::time::timeout(PATIENCE, &mut publishing).await {
                    Ok(outcomes) => break outcomes?,
                    // Sending the batch again on a new connection would only add to what the broker cannot take.
                    Err(_) if link.connection.status().blocked() && !self.supervisor.stop.is_cancelled() => {
                        self.supervisor
                            .health
                            .down(Part::Publishing, "the broker blocks publishers: it is short of memory or disk");
                    }
                    Err(_) => anyhow::bail!("it did not confirm in time"),
                }
            }
        };
        let fates: Vec<_> = batch
            .iter()
            .zip(outcomes)
            .map(|(message, sent)| (message.line, message.position, sent, retry(message, sent)))
            .collect();
        let tried = fates.len();
        for (line, position, sent, retry) in fates {
            match sent {
                Sent::Refused => self.lines.forget(line),
                Sent::Confirmed | Sent::Unroutable => self.lines.confirm(line, position),
            }
            match retry {
                Some(retry) => self.retries.push(retry),
                None => self.sent.push((line, position)),
            }
        }
        Ok(tried)
    }

    async fn record(&mut self) -> Result<(), Failure> {
        if !self.sent.is_empty() {
            self.session.remove_sent(&std::mem::take(&mut self.sent)).await?;
        }
        if !self.retries.is_empty() {
            self.session.retry_later(&std::mem::take(&mut self.retries)).await?;
        }
        self.remove_at = Instant::now() + REMOVE_EVERY;
        Ok(())
    }
}

fn retry(message: &Outgoing, sent: Sent) -> Option<Retry> {
    let reason = match sent {
        Sent::Unroutable if message.awaited => "no queue took it",
        Sent::Refused => "the broker refused it",
        Sent::Confirmed | Sent::Unroutable => return None,
    };
    tracing::warn!(id = %message.id, r#type = message.kind, tries = message.tries + 1, reason, "message not sent");
    let pause = FIRST_RETRY.saturating_mul(2_u32.saturating_pow(message.tries.unsigned_abs())).min(SLOWEST_RETRY);
    let after = pause.mul_f64(rand::random_range(0.75..1.0));
    Some(Retry { line: message.line, position: message.position, after, reason, steps_aside: sent == Sent::Unroutable })
}
