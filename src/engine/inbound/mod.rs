//! Takes in peers' messages. Each is stored with what became of it, whatever it holds, and only an outage of the
//! database makes one wait in the broker.

mod arrival;
mod between_cases;
mod broadcast;
mod deferred;
mod mentions;
mod routing;
mod stored_messages;
mod watermark;

pub use arrival::Arrival;
pub use broadcast::BroadcastSlots;
pub use stored_messages::{INSTALLATION_OPERATOR, OPERATOR};
pub use watermark::{InboxReading, InboxWatermark};

use std::sync::Arc;
use std::time::Duration;

use crate::case::{CaseId, Disposition, InboxId, Input, MessageStatus, Unstorable, Unstored};
use crate::engine::writer::HELD_UP_FOR;
use crate::engine::{Engine, Failure, MAX_ROUNDS};
use crate::message::Delivery;
use crate::store::{Committed, StoreError, Waiting};
use crate::telemetry::{Span, SpanKind, metric};
use arrival::{Cause, Content, Unused};
use routing::Routed;

const FIRST_DEFERRAL: Duration = Duration::from_millis(250);
/// A deferred message whose commit still times out after this many tries is parked.
const TRIES_OF_A_SLOW_COMMIT: i32 = 8;

/// How long a message is deferred for a newer instance to take it. In a roll-out, one of those soon gets its turn.
const WAIT_FOR_NEWER_INSTANCE: Duration = Duration::from_secs(300);

impl Engine {
    /// Parses a message that has just come, for `take_in`.
    pub fn read_message(&self, delivery: Arc<Delivery>) -> Arrival {
        Arrival::new(InboxId(self.clock.new_id()), delivery, &self.config)
    }

    pub async fn receive_one(&self, delivery: Delivery) -> Result<(InboxId, Disposition), Failure> {
        let mut arrival = self.read_message(Arc::new(delivery));
        let disposition = self.take_in(&mut arrival).await?;
        Ok((arrival.record, disposition))
    }

    /// Stores the message, with its span, its line in the log and its metrics.
    pub async fn take_in(&self, arrival: &mut Arrival) -> Result<Disposition, Failure> {
        let mut span = Span::over(
            &mut arrival.sender.trace,
            SpanKind::Consumer,
            || "process inbox",
        );
        if let Content::Event(event) = &mut arrival.content {
            Arc::make_mut(event).trace.clone_from(&arrival.sender.trace);
            span.set("cloudevents.event_type", || event.kind.clone());
        }
        let disposition = self
            .settle(arrival)
            .await
            .inspect_err(|failure| span.fail(failure))?;
        let status: &str = disposition.status.into();
        span.set("casework.message.status", || status);
        tracing::info!(
            record = %arrival.record,
            r#type = arrival.sender.kind,
            status,
            correlation_id = arrival.sender.trace.correlation_id,
            "message"
        );
        metrics::counter!(metric::RECEIVED, "status" => status).increment(1);
        if let Cause::Received = arrival.cause
            && let Some(sent) = arrival.event().and_then(|event| event.time)
        {
            metrics::histogram!(metric::INBOX_LAG)
                .record((self.clock.now() - sent).as_seconds_f64().max(0.0));
        }
        Ok(disposition)
    }

    async fn settle(&self, arrival: &mut Arrival) -> Result<Disposition, Failure> {
        // The set-aside message, once a try at using it has failed.
        let mut failed: Option<Unused> = None;
        for _ in 0..MAX_ROUNDS {
            let is_first_failure = failed.is_none();
            let routed = match failed.take() {
                Some(unused) => Ok(Routed::Unused(unused)),
                None => self.route(arrival).await,
            };
            let stored = match routed {
                Ok(Routed::Stored(disposition)) => return Ok(disposition),
                Ok(Routed::Unused(unused)) => self.store_unused(arrival, unused).await,
                Err(failure) => Err(failure),
            };
            match stored {
                Ok(Some(disposition)) => return Ok(disposition),
                Ok(None) => {}
                Err(failure) if is_first_failure => {
                    failed = Some(self.set_aside(arrival, failure)?)
                }
                Err(failure) => return Err(failure),
            }
        }
        Err(Failure::Conflict)
    }

    /// Defers a message that this instance's files do not cover, but a newer instance's may. Gives `None` once it
    /// has waited long enough, or if an operator has asked for this try.
    pub(in crate::engine) fn defer_for_newer_instance(&self, arrival: &Arrival) -> Option<Unused> {
        let is_worth_waiting = match arrival.cause {
            Cause::Received => true,
            Cause::Deferred { received_at, .. } => {
                self.clock.now() < received_at + WAIT_FOR_NEWER_INSTANCE
            }
            Cause::Retried { .. } => false,
        };
        // Uneven pauses keep the same instance from being first each time.
        let pause = Duration::from_millis(rand::random_range(100..500));
        is_worth_waiting
            .then(|| arrival.deferred("it waits for an instance with newer files", pause))
    }

    /// What becomes of a message that could not be used. Failing it would hold up every message behind it.
    fn set_aside(&self, arrival: &Arrival, failure: Failure) -> Result<Unused, Failure> {
        if matches!(&failure, Failure::Store(error) if error.is_outage()) {
            return Err(failure);
        }
        let (tries, has_waited_enough) = match arrival.cause {
            Cause::Received => (0, false),
            Cause::Deferred {
                revision,
                received_at,
            } => (
                revision,
                self.config.limits.hold.after(received_at) < self.clock.now(),
            ),
            Cause::Retried { .. } if failure.is_lasting() => (0, false),
            // The operator is told, and can try again.
            Cause::Retried { .. } => return Err(failure),
        };
        let is_too_slow = matches!(failure, Failure::Store(StoreError::TimedOut))
            && tries >= TRIES_OF_A_SLOW_COMMIT;
        if failure.is_lasting() || is_too_slow || has_waited_enough {
            tracing::warn!(record = %arrival.record, %failure, "a message is parked");
            return Ok(Disposition::new(MessageStatus::Parked, failure.for_history()).into());
        }
        // The next try comes while its case still counts as held up, so that later messages stay behind it.
        let pause = FIRST_DEFERRAL
            .saturating_mul(2_u32.saturating_pow(tries.unsigned_abs()))
            .min(HELD_UP_FOR / 2);
        Ok(arrival.deferred(format!("it is tried again, because {failure}"), pause))
    }

    /// Gives nothing if it lost a race, and must be routed again.
    async fn store_unused(
        &self,
        arrival: &mut Arrival,
        mut unused: Unused,
    ) -> Result<Option<Disposition>, Failure> {
        let mentions = if arrival.delivery.between_cases.is_some() {
            Vec::new()
        } else {
            self.mentions(arrival)
        };
        if unused.disposition.status == MessageStatus::Parked {
            match self
                .park_on_case(arrival, &unused.disposition, &mentions)
                .await
            {
                Ok(Routed::Stored(disposition)) => return Ok(Some(disposition)),
                Ok(Routed::Unused(other)) => unused = other,
                // The case is too broken to take even that.
                Err(failure) if failure.is_lasting() => {}
                Err(failure) => unused = self.set_aside(arrival, failure)?,
            }
        }
        if unused.disposition.status == MessageStatus::Rejected {
            arrival.case = self.case_of(arrival, &mentions).await?;
        }
        self.find_tenant(arrival).await?;
        loop {
            let write = arrival.record_alone(&unused, mentions.clone(), self.clock.now());
            match self
                .writer
                .commit(write, None, &arrival.sender.trace)
                .await?
            {
                Committed::Won => {
                    arrival.is_deferred = matches!(unused.waiting, Some(Waiting::ForRetry(_)));
                    return Ok(Some(unused.disposition));
                }
                // A duplicate does not use up an id, so it cannot be a repeat in turn.
                Committed::Repeat => unused = Unused::repeat(),
                Committed::Lost => return Ok(None),
            }
        }
    }

    /// Parks the message in the same commit that makes its case need attention, if it has a case.
    async fn park_on_case(
        &self,
        arrival: &mut Arrival,
        parked: &Disposition,
        mentions: &[String],
    ) -> Result<Routed, Failure> {
        let case = self.case_of(arrival, mentions).await?;
        let input = Input::Unstorable(Unstorable {
            what: Unstored::Message {
                record: arrival.record,
                kind: arrival.sender.kind.clone().unwrap_or_default(),
            },
            reason: parked.reason.clone().unwrap_or_default(),
            trace: arrival.sender.trace.clone(),
        });
        if let Some(id) = case
            && let Some(routed) = self.apply(arrival, &input, id).await?
        {
            return Ok(routed);
        }
        Ok(Routed::Unused(parked.clone().into()))
    }

    /// The case that routing has found for a message, or else one that it mentions.
    async fn case_of(
        &self,
        arrival: &Arrival,
        mentions: &[String],
    ) -> Result<Option<CaseId>, Failure> {
        if arrival.case.is_some() || mentions.is_empty() {
            return Ok(arrival.case);
        }
        let tenant = arrival.sender.tenant.clone().unwrap_or_default();
        let names = self.session().names(&tenant, mentions).await?;
        Ok(mentions.iter().find_map(|key| names.get(key)?.case))
    }

    /// Files a message that names a case by its id with that case's tenant, and not as unattributed.
    async fn find_tenant(&self, arrival: &mut Arrival) -> Result<(), Failure> {
        if arrival.sender.tenant.is_none()
            && let Some(id) = arrival.case
        {
            arrival.sender.tenant = self.session().tenant_of(id).await?;
        }
        Ok(())
    }
}
