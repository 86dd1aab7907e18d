//! The periodic tasks that keep the tables bounded and the cases checked. Each is safe on any number of instances.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use strum::IntoEnumIterator;
use tokio_util::sync::CancellationToken;

use crate::engine::{Engine, Failure};
use crate::jobs::reconciliation;
use crate::store::{CaseSelection, Sweep};

const EXPIRED_AT_ONCE: usize = 200;
const POLL: Duration = Duration::from_millis(250);
const WITHDRAWALS_POLL: Duration = Duration::from_secs(1);
const FOLD_EVERY: Duration = Duration::from_secs(5);
/// How often an instance asks whether the reconciliation is due.
const RECONCILIATION_POLL: Duration = Duration::from_secs(10);
/// Between batches, so that upkeep yields to callers.
const PAUSE: Duration = Duration::from_millis(50);

pub async fn keep_up(engine: Arc<Engine>, stop: CancellationToken) {
    let engine = &*engine;
    let limits = &engine.config.limits;
    let tasks = async {
        tokio::join!(
            repeat("clean-up", limits.clean_every.0, || clean_up(engine)),
            repeat("folding the counters", FOLD_EVERY, || fold_counters(engine)),
            repeat(
                "reconciliation",
                limits.verify_every.0.min(RECONCILIATION_POLL),
                || reconcile(engine)
            ),
            repeat("purging erased cases", POLL, || purge_erased(engine)),
            repeat("removing withdrawn content", WITHDRAWALS_POLL, || engine
                .remove_withdrawn()),
            repeat("storing people", POLL, || engine.store_people()),
            repeat("looking for names", FOLD_EVERY, || look_for_names(engine)),
            link_old_messages(engine),
        )
    };
    stop.run_until_cancelled(tasks).await;
}

async fn repeat<Work: Future<Output = Result<(), Failure>>>(
    name: &str,
    every: Duration,
    work: impl Fn() -> Work,
) {
    let mut was_failing = false;
    loop {
        tokio::time::sleep(every).await;
        let result = work().await;
        // An outage is logged once, and not at every poll.
        if let Err(failure) = &result
            && !was_failing
        {
            tracing::warn!(%failure, "{name} is put off");
        }
        was_failing = result.is_err();
    }
}

async fn fold_counters(engine: &Engine) -> Result<(), Failure> {
    Ok(engine.session().fold_counters().await?)
}

async fn look_for_names(engine: &Engine) -> Result<(), Failure> {
    Ok(engine.people.look_for_names().await?)
}

async fn purge_erased(engine: &Engine) -> Result<(), Failure> {
    while engine.purge_erased().await? {
        tokio::time::sleep(PAUSE).await;
    }
    Ok(())
}

/// Ends once all are linked, since no new message has format 1.
async fn link_old_messages(engine: &Engine) {
    loop {
        match engine.link_old_messages().await {
            Ok(false) => return,
            Ok(true) => tokio::time::sleep(PAUSE).await,
            Err(failure) => {
                tracing::warn!(%failure, "linking the messages of format 1 is put off");
                tokio::time::sleep(FOLD_EVERY).await;
            }
        }
    }
}

async fn clean_up(engine: &Engine) -> Result<(), Failure> {
    let limits = &engine.config.limits;
    loop {
        let overdue = engine
            .session()
            .held_too_long(limits.hold.0, EXPIRED_AT_ONCE)
            .await?;
        let expiring: Vec<_> = overdue
            .iter()
            .map(|message| engine.expire_held(message))
            .collect();
        // One that loses a race has found its case, or expires the next time.
        if !join_all(expiring).await.iter().any(Result::is_ok) {
            break;
        }
    }
    for sweep in Sweep::iter() {
        while engine.session().sweep(sweep, limits).await? {
            tokio::time::sleep(PAUSE).await;
        }
    }
    Ok(())
}

/// Checks batches of open cases for as long as a round is under way.
async fn reconcile(engine: &Engine) -> Result<(), Failure> {
    loop {
        let Some(from) = engine.session().claim_reconciliation().await? else {
            return Ok(());
        };
        let checked = reconciliation::check(engine, from, CaseSelection::Open).await?;
        for finding in &checked.findings {
            reconciliation::flag(engine, finding).await?;
        }
        let pause = match checked.next {
            Some(_) => Duration::ZERO,
            None => engine.config.limits.verify_every.0,
        };
        engine
            .session()
            .pause_reconciliation(checked.next, pause)
            .await?;
        tokio::time::sleep(5 * PAUSE).await;
    }
}
