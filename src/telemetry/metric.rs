//! Every metric. A label's values come from the code, the configuration or the case types, never from a caller.

use std::sync::LazyLock;

use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};

const SECONDS: &[f64] = &[
    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0,
];
const SIZES: &[f64] = &[1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0, 256.0];

macro_rules! metrics {
    ($($describe:ident $constant:ident = $name:literal, $help:literal;)*) => {
        $(#[doc = $help] pub const $constant: &str = concat!("casework_", $name);)*

        /// A test checks that the dashboard and the manual name exactly these.
        pub const ALL: &[&str] = &[$($constant),*];

        fn describe() {
            $(metrics::$describe!($constant, $help);)*
        }
    };
}

metrics! {
    describe_gauge UP = "up", "1 while this part of the instance works.";
    describe_counter REQUESTS = "http_requests_total", "Requests, by route, status and problem code.";
    describe_histogram REQUEST_TIME = "http_request_seconds", "Time to answer, but for requests that prefer to wait.";
    describe_counter SHED = "shed_requests_total", "Requests turned away for want of room.";
    describe_gauge LONG_POLLS = "long_polls", "Requests that are waiting for a case or a job.";
    describe_histogram POOL_WAIT = "database_pool_wait_seconds", "Time to get a connection.";
    describe_histogram COMMIT_TIME = "commit_seconds", "Time to store one group of inputs.";
    describe_histogram GROUP_SIZE = "commit_group_size", "Inputs in one commit.";
    describe_histogram PEER_TIME = "peer_call_seconds", "Time of one try of a call.";
    describe_counter PEER_CALLS = "peer_calls_total", "Tries of calls, by outcome.";
    describe_counter PEER_RETRIES = "peer_retries_total", "Tries after the first.";
    describe_gauge PEER_BREAKER = "peer_breaker_open", "1 while the breaker is open or half-open.";
    describe_gauge PEER_BULKHEAD = "peer_bulkhead_used_ratio", "The share of max_concurrent that is in use.";
    describe_counter PUBLISHED = "published_messages_total", "Messages given to the broker, by its answer.";
    describe_gauge OUTBOX_DEPTH = "outbox_messages", "Unconfirmed messages of all instances, counted up to 100,000.";
    describe_gauge OUTBOX_AGE = "outbox_oldest_seconds", "Age of the oldest unconfirmed message.";
    describe_gauge OUTBOX_PARKED = "outbox_parked_messages", "Messages that wait for an operator.";
    describe_counter WEBHOOK_TRIES = "webhook_tries_total", "Facts posted to a webhook, by outcome.";
    describe_gauge WEBHOOK_DEPTH = "webhook_messages", "Facts that wait for a webhook, counted up to 100,000.";
    describe_gauge WEBHOOK_AGE = "webhook_oldest_seconds", "Age of the oldest fact that waits for a webhook.";
    describe_gauge INBOX_DEPTH = "inbox_waiting_messages", "Messages in the broker's inbox queue.";
    describe_gauge DEAD_LETTERS = "inbox_dead_messages", "Messages in the broker's queue for those that cannot be read.";
    describe_histogram INBOX_LAG = "inbox_lag_seconds", "From an event's own time until it is stored.";
    describe_counter RECEIVED = "inbox_messages_total", "Inbound messages, by the status that they were stored with.";
    describe_histogram TIMER_LATENESS = "timer_lateness_seconds", "From a timer's date until it was claimed.";
    describe_gauge TIMER_OVERDUE = "timer_overdue_seconds", "Lateness of the most overdue timer that no instance has claimed.";
    describe_gauge JOB_AGE = "job_oldest_seconds", "Age of the oldest job that has not ended.";
    describe_gauge CASES = "cases", "Cases of all tenants, by type and state.";
    describe_gauge NEEDING_ATTENTION = "cases_needing_attention", "Cases of all tenants that need attention, by type.";
}

static REGISTRY: LazyLock<Option<PrometheusHandle>> = LazyLock::new(|| {
    let builder = PrometheusBuilder::new().set_buckets(SECONDS).ok()?;
    let handle = builder
        .set_buckets_for_metric(Matcher::Full(GROUP_SIZE.into()), SIZES)
        .ok()?
        .install_recorder()
        .ok()?;
    describe();
    Some(handle)
});

/// The first call starts the recording. Later calls sort the samples into their buckets, which frees them.
pub fn keep_up() {
    if let Some(registry) = &*REGISTRY {
        registry.run_upkeep();
    }
}

/// Every metric, in Prometheus's text format.
pub fn render() -> String {
    REGISTRY
        .as_ref()
        .map(PrometheusHandle::render)
        .unwrap_or_default()
}
