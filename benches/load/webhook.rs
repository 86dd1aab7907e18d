//! The saga beside a webhook whose endpoint is down, and then the delivery of all that has waited.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use axum::body::Bytes;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use uuid::Uuid;

use crate::peers::Peers;
use crate::rig::Rig;
use crate::{Options, saga};

const FACTS_OF_A_CASE: u64 = 3;
const KILLS_WHILE_DELIVERING: u32 = 3;

#[derive(Deserialize)]
struct Fact {
    subject: Uuid,
    casesequence: u64,
}

#[derive(Default)]
struct Received {
    /// The last fact of each case.
    latest: HashMap<Uuid, u64>,
    new: u64,
    repeated: u64,
    /// Those that came before an earlier one of their case.
    early: u64,
}

/// The instances are killed after each of the `rounds`.
pub async fn outage(rig: &mut Rig, options: &Options, rounds: usize) -> anyhow::Result<Value> {
    let peers = Peers::start(&rig.broker).await?;
    let without = saga::speed(rig, &peers, options).await?;
    let earlier_cases = rig.count(None).await?;

    let address = format!("127.0.0.1:{}", casework::dev::free_port()?);
    rig.add_to_config(&format!(
        "webhooks: {{crm: {{url: 'http://{address}', facts: ['#'], secret: {}}}}}",
        "A".repeat(32)
    ))?;
    let mut speeds = Vec::new();
    for _ in 0..rounds {
        rig.start_service().await?;
        speeds.push(saga::speed(rig, &peers, options).await?);
    }
    let facts = (rig.count(None).await? - earlier_cases) * FACTS_OF_A_CASE;

    let received = Arc::new(Mutex::new(Received::default()));
    let noted = received.clone();
    let endpoint =
        axum::Router::new().fallback(async move |body: Bytes| note(&mut noted.lock(), &body));
    tokio::spawn(axum::serve(TcpListener::bind(&address).await?, endpoint).into_future());
    let (started, mut kills) = (Instant::now(), 0);
    let mut progress = (0, Instant::now());
    while progress.0 < facts {
        tokio::time::sleep(Duration::from_millis(200)).await;
        let new = received.lock().new;
        if new > progress.0 {
            progress = (new, Instant::now());
        }
        ensure!(
            progress.1.elapsed() < Duration::from_secs(330),
            "only {new} of {facts} facts have arrived"
        );
        if kills < KILLS_WHILE_DELIVERING && new > facts / 4 * u64::from(kills + 1) {
            rig.start_service().await?;
            kills += 1;
        }
    }
    let Received {
        repeated, early, ..
    } = *received.lock();
    ensure!(early == 0, "{early} facts came out of order");
    Ok(json!({
        "cases_per_s_without": without,
        "cases_per_s_by_round": speeds,
        "facts": facts,
        "repeated": repeated,
        "delivered_per_s": (facts as f64 / started.elapsed().as_secs_f64()).round(),
        "rss_mb": rig.peak_memory_mb(),
    }))
}

fn note(received: &mut Received, body: &[u8]) {
    let Ok(fact) = serde_json::from_slice::<Fact>(body) else {
        return;
    };
    let latest = received.latest.entry(fact.subject).or_default();
    if fact.casesequence <= *latest {
        received.repeated += 1;
        return;
    }
    received.early += u64::from(fact.casesequence > *latest + 1);
    received.new += 1;
    *latest = fact.casesequence;
}
