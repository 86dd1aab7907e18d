//! Works off one webhook's facts, while this instance has its lease. The facts of a case are a line, and go one after
//! the other. A fact that fails holds up its own line and no other.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::Endpoint;
use crate::engine::{ERASURE_CHECK_LASTS, Engine};
use crate::store::{DueOrder, LEASE, PutOff, StoreError, WebhookMessage};
use crate::telemetry::metric;

const POLL: Duration = Duration::from_millis(100);
const RENEW_EVERY: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// The endpoint counts as down once this many facts in a row have failed their first try. Later tries do not count,
/// or a few facts that it always refuses would slow down all others.
const FAILURES_OF_AN_OUTAGE: u32 = 10;
/// An endpoint that is down gets one try in this time.
const PROBE_EVERY: Duration = Duration::from_secs(1);
/// How long a shutdown waits for answers. A fact that is cut off is sent again.
const TIME_TO_FINISH: Duration = Duration::from_secs(2);

struct Deliverer {
    engine: Arc<Engine>,
    endpoint: Arc<Endpoint>,
    holder: Uuid,
    has_lease: bool,
    renew_at: Instant,
    running: JoinSet<LineResult>,
    /// The cases whose lines are running, or whose results are not stored yet.
    busy: HashSet<Uuid>,
    unrecorded: Unrecorded,
    failures_in_a_row: u32,
    probe_at: Instant,
}

/// What the database is still to be told.
#[derive(Default)]
struct Unrecorded {
    cases: Vec<Uuid>,
    delivered: Vec<(Uuid, i64)>,
    put_off: Vec<PutOff>,
    has_recovered: bool,
}

struct LineResult {
    case: Uuid,
    /// Their positions.
    delivered: Vec<i64>,
    put_off: Option<PutOff>,
    has_failed_first_try: bool,
}

pub async fn deliver(engine: Arc<Engine>, endpoint: Endpoint, stop: CancellationToken) {
    let mut deliverer = Deliverer {
        engine,
        endpoint: Arc::new(endpoint),
        holder: Uuid::new_v4(),
        has_lease: false,
        renew_at: Instant::now(),
        running: JoinSet::new(),
        busy: HashSet::new(),
        unrecorded: Unrecorded::default(),
        failures_in_a_row: 0,
        probe_at: Instant::now(),
    };
    let mut was_failing = false;
    while !stop.is_cancelled() {
        let result = deliverer.step().await;
        // An outage is logged once, and not at every poll.
        if let Err(error) = &result
            && !was_failing
        {
            tracing::warn!(%error, webhook = deliverer.endpoint.name, "delivering is put off");
        }
        was_failing = result.is_err();
        if !result.unwrap_or(false) {
            deliverer.wait_for_results(POLL).await;
        }
        deliverer.take_results();
    }
    deliverer.finish().await;
}

impl Deliverer {
    /// Tells whether it has started lines, so that more may be due.
    async fn step(&mut self) -> Result<bool, StoreError> {
        self.record().await?;
        let now = Instant::now();
        if now >= self.renew_at {
            self.has_lease = self
                .engine
                .session()
                .lease_webhook(&self.endpoint.name, self.holder, LEASE)
                .await?;
            self.renew_at = now + RENEW_EVERY;
        }
        let (most, order) = if !self.is_down() {
            (
                self.endpoint.settings.max_concurrent.get() as usize,
                DueOrder::OldestFirst,
            )
        } else if now >= self.probe_at {
            // The oldest may be one that the endpoint always refuses.
            (1, DueOrder::NewestFirst)
        } else {
            return Ok(false);
        };
        let room = most.saturating_sub(self.running.len());
        if !self.has_lease || room == 0 {
            return Ok(false);
        }
        let busy = self.busy.iter().copied().collect_vec();
        let due = self
            .engine
            .session()
            .due_for_webhook(&self.endpoint.name, &busy, room, order)
            .await?;
        let has_found_some = !due.is_empty();
        for (case, line) in due.into_iter().into_group_map_by(|message| message.case_id) {
            self.busy.insert(case);
            self.running.spawn(send_line(
                self.engine.clone(),
                self.endpoint.clone(),
                case,
                line,
                now,
            ));
        }
        Ok(has_found_some)
    }

    fn is_down(&self) -> bool {
        self.failures_in_a_row >= FAILURES_OF_AN_OUTAGE
    }

    async fn wait_for_results(&mut self, patience: Duration) {
        if self.running.is_empty() {
            tokio::time::sleep(patience).await;
        } else if let Ok(Some(Ok(result))) =
            tokio::time::timeout(patience, self.running.join_next()).await
        {
            self.note(result);
        }
    }

    fn take_results(&mut self) {
        while let Some(Ok(result)) = self.running.try_join_next() {
            self.note(result);
        }
    }

    fn note(&mut self, result: LineResult) {
        if !result.delivered.is_empty() {
            self.unrecorded.has_recovered |= self.is_down();
            self.failures_in_a_row = 0;
        }
        self.failures_in_a_row = self
            .failures_in_a_row
            .saturating_add(result.has_failed_first_try.into());
        if result
            .put_off
            .as_ref()
            .is_some_and(|line| line.error.is_some())
        {
            self.probe_at = Instant::now() + PROBE_EVERY;
        }
        let unrecorded = &mut self.unrecorded;
        unrecorded.cases.push(result.case);
        unrecorded.delivered.extend(
            result
                .delivered
                .into_iter()
                .map(|position| (result.case, position)),
        );
        unrecorded.put_off.extend(result.put_off);
    }

    async fn record(&mut self) -> Result<(), StoreError> {
        let (mut session, name, unrecorded) =
            (self.engine.session(), &self.endpoint.name, &self.unrecorded);
        if !unrecorded.delivered.is_empty() {
            session
                .remove_delivered(name, &unrecorded.delivered)
                .await?;
        }
        if !unrecorded.put_off.is_empty() {
            session.put_off_lines(name, &unrecorded.put_off).await?;
        }
        if unrecorded.has_recovered {
            session.hasten_webhook(name).await?;
        }
        for case in std::mem::take(&mut self.unrecorded).cases {
            self.busy.remove(&case);
        }
        Ok(())
    }

    /// Stores what has been delivered, and lets another instance take over at once.
    async fn finish(mut self) {
        let until = Instant::now() + TIME_TO_FINISH;
        while let Ok(Some(Ok(result))) =
            tokio::time::timeout_at(until, self.running.join_next()).await
        {
            self.note(result);
        }
        self.running.abort_all();
        if self.record().await.is_ok() && self.has_lease {
            let _ = self
                .engine
                .session()
                .lease_webhook(&self.endpoint.name, self.holder, Duration::ZERO)
                .await;
        }
    }
}

async fn send_line(
    engine: Arc<Engine>,
    endpoint: Arc<Endpoint>,
    case: Uuid,
    line: Vec<WebhookMessage>,
    read_at: Instant,
) -> LineResult {
    let mut result = LineResult {
        case,
        delivered: Vec::new(),
        put_off: None,
        has_failed_first_try: false,
    };
    for message in line {
        let put_off = |pause, error| {
            Some(PutOff {
                case,
                position: message.position,
                pause,
                error,
            })
        };
        // A newer fact has made the line look due, but must wait behind this one.
        if message.tries > 0 && message.due_in > 0.0 {
            result.put_off = put_off(
                Duration::try_from_secs_f64(message.due_in).unwrap_or_default(),
                None,
            );
            break;
        }
        // The case may have been erased since, or the lease lost. The rest of the line is read again.
        if read_at.elapsed() > ERASURE_CHECK_LASTS {
            break;
        }
        let posted = endpoint
            .post(message.id, message.body, engine.clock.now())
            .await;
        let outcome = if posted.is_ok() {
            "delivered"
        } else {
            "failed"
        };
        metrics::counter!(metric::WEBHOOK_TRIES, "webhook" => endpoint.name.clone(), "outcome" => outcome).increment(1);
        if let Err(error) = posted {
            let pause = pause_after(message.tries).max(error.retry_after.unwrap_or_default());
            result.put_off = put_off(pause, Some(error.reason));
            result.has_failed_first_try = message.tries == 0;
            break;
        }
        result.delivered.push(message.position);
    }
    result
}

/// It doubles with each try, less up to a quarter, so that facts that failed together do not come back together.
fn pause_after(earlier_tries: i32) -> Duration {
    let doubled = FIRST_PAUSE * (1 << earlier_tries.clamp(0, 16));
    doubled
        .min(LONGEST_PAUSE)
        .mul_f64(rand::random_range(0.75..=1.0))
}
