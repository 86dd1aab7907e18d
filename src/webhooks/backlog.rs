//! Tells health and the metrics what waits for a webhook. Every instance does, whichever one delivers.

use std::sync::Arc;
use std::time::Duration;

use metrics::gauge;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::engine::Engine;
use crate::health::Health;
use crate::store::Backlog;
use crate::telemetry::metric;

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// Counting a large backlog takes at most this part of the time.
const PAUSE_FACTOR: u32 = 100;
const BEHIND_SECONDS: f64 = 60.0;

pub async fn watch_backlog(
    engine: Arc<Engine>,
    health: Arc<Health>,
    webhook: String,
    stop: CancellationToken,
) {
    let watching = async {
        loop {
            let started = Instant::now();
            let mut pause = SHORTEST_PAUSE;
            // Without the database, the last values stand.
            if let Ok(backlog) = engine.session().webhook_backlog(&webhook).await {
                gauge!(metric::WEBHOOK_DEPTH, "webhook" => webhook.clone())
                    .set(backlog.messages as f64);
                gauge!(metric::WEBHOOK_AGE, "webhook" => webhook.clone())
                    .set(backlog.oldest_seconds);
                health.note_webhook(&webhook, trouble(&backlog));
                pause = pause
                    .max(started.elapsed() * PAUSE_FACTOR)
                    .min(10 * SHORTEST_PAUSE);
            }
            tokio::time::sleep(pause).await;
        }
    };
    stop.run_until_cancelled(watching).await;
}

fn trouble(backlog: &Backlog) -> Option<String> {
    let waiting = format!(
        "facts that wait: {}, the oldest for {:.0} s",
        backlog.messages, backlog.oldest_seconds
    );
    match &backlog.last_error {
        Some(error) => Some(format!("{waiting}; lastly {error}")),
        None => (backlog.oldest_seconds > BEHIND_SECONDS).then_some(waiting),
    }
}
