//! Calls one peer: takes a place in its bulkhead, asks its breaker, sends, and retries where that is safe.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::breaker::{Breaker, BreakerState, CallHealth};
use super::http::Http;
use super::retry_budget::RetryBudget;
use super::smtp::Smtp;
use super::{Call, CallError, Medium, Response};
use crate::config;
use crate::pool::{Claim, Holder, Pool, Priority};
use crate::telemetry::{Span, SpanKind, metric};

const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(10))
    .with_jitter();
/// Of one tenant's calls that wait for a place in the bulkhead.
const MAX_WAITING: usize = 4096;
pub enum Transport {
    Http(Box<Http>),
    Smtp(Smtp),
}

pub struct Peer {
    transport: Transport,
    settings: config::Peer,
    bulkhead: Arc<Pool>,
    breaker: Breaker,
    retry_budget: RetryBudget,
    last_failure: Mutex<Option<String>>,
}

impl Peer {
    pub(super) fn new(transport: Transport, settings: &config::Peer) -> Self {
        Self {
            transport,
            settings: settings.clone(),
            bulkhead: Pool::new(settings.max_concurrent.get() as usize, MAX_WAITING),
            breaker: Breaker::new(settings.breaker.clone()),
            retry_budget: RetryBudget::new(settings.retry_budget.0),
            last_failure: Mutex::default(),
        }
    }

    pub fn breaker_state(&self) -> BreakerState {
        self.breaker.state(Instant::now())
    }

    pub fn bulkhead_use(&self) -> f64 {
        self.bulkhead.used_ratio()
    }

    pub fn last_failure(&self) -> Option<String> {
        self.last_failure.lock().clone()
    }

    pub(super) async fn call(&self, call: &Call<'_>) -> Result<Response, CallError> {
        let mut deadline = Instant::now() + self.settings.deadline().0;
        if let Some(callers_deadline) = call.deadline {
            deadline = deadline.min(callers_deadline);
        }
        if deadline <= Instant::now() {
            return Err(CallError::unsent("no time was left to ask it"));
        }
        let Some(place) = self.place_in_bulkhead(call).await else {
            count(call, "bulkhead_full");
            return Err(CallError::unsent("too many calls to it are under way"));
        };
        self.retry_budget.earn();
        let retries = self.settings.attempts.get() as usize - 1;
        let mut pauses = BACKOFF.with_max_times(retries).build();
        loop {
            let error = match self.try_once(call, deadline).await {
                Ok(mut response) => {
                    if let Some(download) = &mut response.download {
                        download.place_in_bulkhead = Some(place);
                    }
                    return Ok(response);
                }
                Err(error) => error,
            };
            let Some(pause) = pauses.next() else {
                return Err(error);
            };
            let retry_at = Instant::now() + pause.max(error.retry_after.unwrap_or_default());
            if retry_at >= deadline || !self.may_retry(call, &error) {
                return Err(error);
            }
            tokio::time::sleep_until(retry_at).await;
            metrics::counter!(metric::PEER_RETRIES, "peer" => call.peer.to_owned()).increment(1);
        }
    }

    async fn place_in_bulkhead(&self, call: &Call<'_>) -> Option<Claim> {
        let holder = Holder::new(call.tenant, call.caller);
        if !call.has_effect() {
            return self.bulkhead.try_claim(holder, 1);
        }
        // No request waits for a call with an effect, so that one may wait for its place.
        let deadline = Instant::now() + self.settings.deadline().0 / 2;
        self.bulkhead
            .claim(holder, 1, Priority::Ongoing, deadline)
            .await
    }

    /// If it says yes, it has spent a retry from the budget.
    fn may_retry(&self, call: &Call<'_>, error: &CallError) -> bool {
        let could_double_an_effect = error.may_have_arrived && call.has_effect();
        error.is_transient
            && !could_double_an_effect
            && matches!(self.breaker_state(), BreakerState::Closed { .. })
            && self.retry_budget.spend()
    }

    /// Makes one try, and reports it to the breaker, the metrics and the trace.
    async fn try_once(&self, call: &Call<'_>, deadline: Instant) -> Result<Response, CallError> {
        let started = Instant::now();
        let admission = self.breaker.admit(started).map_err(|until_probe| {
            count(call, "breaker_open");
            CallError {
                retry_after: Some(until_probe),
                ..CallError::unsent("its circuit breaker is open")
            }
        })?;
        let mut span = Span::below(call.trace, SpanKind::Client, || {
            format!("call {}", call.peer)
        });
        let result = match (&self.transport, call.medium) {
            (Transport::Http(http), Medium::Json | Medium::File) => {
                http.send(call, span.traceparent(), deadline).await
            }
            (Transport::Smtp(smtp), Medium::Mail(mail)) => smtp.send(mail, deadline).await,
            _ => Err(CallError::unsent(
                "the configuration has it as another kind of peer",
            )),
        };
        metrics::histogram!(metric::PEER_TIME, "peer" => call.peer.to_owned())
            .record(started.elapsed());
        let failure = match &result {
            Ok(response) => {
                count(call, "answered");
                span.set("http.response.status_code", || i64::from(response.status));
                self.flaw_of(call, response, started.elapsed())
            }
            Err(error) => {
                let is_late = Instant::now() >= deadline;
                count(call, if is_late { "timeout" } else { "failed" });
                span.fail(error);
                Some(error.reason.clone())
            }
        };
        match failure {
            None => admission.record(CallHealth::Success, Instant::now()),
            Some(reason) => {
                admission.record(CallHealth::Failure, Instant::now());
                let correlation_id = &call.trace.correlation_id;
                tracing::warn!(peer = call.peer, correlation_id, reason, "call failed");
                *self.last_failure.lock() = Some(reason);
            }
        }
        result
    }

    /// Why the breaker should count this answer as a failure, if it should.
    fn flaw_of(&self, call: &Call<'_>, response: &Response, took: Duration) -> Option<String> {
        let slow_call = match self.settings.breaker.slow_call {
            Some(limit) => limit.0,
            None => self.settings.deadline().0 * 4 / 5,
        };
        match &response.body {
            Err(reason) if !call.has_effect() => Some(reason.clone()),
            _ if took > slow_call => Some("it answered slowly".into()),
            _ => None,
        }
    }
}

fn count(call: &Call, outcome: &'static str) {
    metrics::counter!(metric::PEER_CALLS, "peer" => call.peer.to_owned(), "outcome" => outcome)
        .increment(1);
}
