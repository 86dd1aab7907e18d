use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use crate::engine::Engine;
use crate::health::{Health, Part};

const BATCH: usize = 256;
const POLL: Duration = Duration::from_millis(200);

/// A case whose timer could not be fired stays leased, and is claimed again when the lease ends.
pub async fn fire_timers(engine: Arc<Engine>, health: Arc<Health>, stop: CancellationToken) {
    let mut session = engine.store.session();
    while !stop.is_cancelled() {
        let claimed = session.claim_due_cases(engine.clock.now(), BATCH).await;
        match &claimed {
            Ok(_) => health.up(Part::Timers),
            Err(error) => health.down(Part::Timers, error),
        }
        let due = claimed.unwrap_or_default();
        let ticks: Vec<_> = due.iter().map(|id| engine.tick(*id)).collect();
        for (case, result) in due.iter().zip(join_all(ticks).await) {
            if let Err(failure) = result {
                tracing::warn!(%case, %failure, "timer not fired");
            }
        }
        if due.len() < BATCH {
            stop.run_until_cancelled(tokio::time::sleep(POLL)).await;
        }
    }
}
