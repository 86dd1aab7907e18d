//! Works off what waits in the inbox: messages between cases, deferred messages, and events with `match`.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use crate::engine::{Engine, Failure};

/// There are several, so that a slow case or a large event does not keep all others waiting.
const DELIVERERS: usize = 2;
const BROADCASTERS: usize = 4;
/// A worker is woken for what this instance stores. The poll finds what others have left.
const POLL: Duration = Duration::from_millis(500);

pub async fn work_off_inbox(engine: Arc<Engine>, stop: CancellationToken) {
    let engine = &*engine;
    let deliver = || {
        keep_working(
            "delivering waiting messages",
            || engine.retry_deferred(),
            || engine.case_message_stored(),
        )
    };
    let broadcast = || {
        keep_working(
            "matching events to cases",
            || broadcast_some(engine),
            || engine.broadcast_stored(),
        )
    };
    let workers = async {
        tokio::join!(
            join_all(std::iter::repeat_with(deliver).take(DELIVERERS)),
            join_all(std::iter::repeat_with(broadcast).take(BROADCASTERS)),
        )
    };
    stop.run_until_cancelled(workers).await;
}

async fn broadcast_some(engine: &Engine) -> Result<bool, Failure> {
    Ok(engine.catalog.has_match_rules() && engine.broadcast_some().await?)
}

/// `work` tells whether there may be more to do.
async fn keep_working<Work: Future<Output = Result<bool, Failure>>, Wake: Future>(
    name: &str,
    work: impl Fn() -> Work,
    wake: impl Fn() -> Wake,
) {
    let mut was_failing = false;
    loop {
        let result = work().await;
        // An outage is logged once, and not at every poll.
        if let Err(failure) = &result
            && !was_failing
        {
            tracing::warn!(%failure, "{name} is put off");
        }
        was_failing = result.is_err();
        if !result.unwrap_or(false) {
            let _ = tokio::time::timeout(POLL, wake()).await;
        }
    }
}
