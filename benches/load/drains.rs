//! Backlogs that are there when the service starts. A subscriber counts the facts that come of them.

use std::cell::Cell;
use std::time::{Duration, Instant};

use itertools::Itertools;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::fill;
use crate::peers::{ELIGIBLE, Replier, Reply, each_group, subscribe};
use crate::rig::Rig;

const ORIGINALS: usize = 1000;
const REVIEWED: &str = "case.permit.state.under_review";
const PARTS: usize = 5;
const LONGEST: Duration = Duration::from_secs(1800);

/// Four facts for each case.
pub async fn facts(rig: &mut Rig, count: usize) -> anyhow::Result<Value> {
    rig.stop_service().await?;
    let sql = "insert into outbox (line, position, id, case_id, due_at, awaited, tenant, correlation_id, exchange, type, body)
        select line, position, id, line, clock_timestamp(), false, 'default', id, 'events', 'case.permit.state.under_review',
            json_build_object('id', id, 'type', 'case.permit.state.under_review', 'subject', line, 'casesequence', position, 'data', repeat(md5(id::text), 16))
        from (select (lpad(to_hex(n / 4), 12, '0') || left(md5((n / 4)::text), 20))::uuid as line, n % 4 + 1 as position, gen_random_uuid() as id
              from generate_series(0, $1 - 1) n) facts";
    sqlx::query(sql)
        .bind(count as i32)
        .execute(&rig.database)
        .await?;
    drain(rig, REVIEWED, count).await
}

pub async fn messages(rig: &mut Rig, count: usize) -> anyhow::Result<Value> {
    let (replier, cases) = (
        Replier::connect(&rig.broker).await?,
        waiting_permits(rig, count).await?,
    );
    for group in cases.chunks(2000) {
        replier
            .send(group.iter().map(|case| Reply {
                case: *case,
                cause: None,
                answer: ELIGIBLE,
            }))
            .await?;
    }
    drain(rig, REVIEWED, cases.len()).await
}

pub async fn timers(rig: &mut Rig, count: usize) -> anyhow::Result<Value> {
    let count = waiting_permits(rig, count).await?.len();
    let overdue = "update cases set wake_at = updated_at, progress = jsonb_set(progress::jsonb, '{timers,0,due}', to_jsonb(updated_at))::json";
    sqlx::query(overdue).execute(&rig.database).await?;
    drain(rig, REVIEWED, count).await
}

/// Leaves the service stopped.
async fn waiting_permits(rig: &mut Rig, count: usize) -> anyhow::Result<Vec<Uuid>> {
    let data = || {
        serde_json::from_str::<Value>(&crate::saga::application())
            .map(|mut body| body["data"].take())
    };
    let case = |n: usize| {
        anyhow::Ok(
            json!({"reference": n.to_string(), "state": "waiting_eligibility", "data": data()?}),
        )
    };
    rig.job(
        "/v1/ops/imports?type=permit",
        &(0..ORIGINALS)
            .map(case)
            .process_results(|mut cases| cases.join("\n"))?,
    )
    .await?;
    rig.stop_service().await?;
    fill::copy(rig, &(count / ORIGINALS).saturating_sub(1).to_string()).await?;
    Ok(sqlx::query_scalar("select id from cases order by id")
        .fetch_all(&rig.database)
        .await?)
}

/// The rate, and the most memory so far, over each fifth of the work.
pub async fn drain(rig: &mut Rig, fact: &str, count: usize) -> anyhow::Result<Value> {
    let (link, heard) = (
        subscribe(&rig.broker, "audit", &[fact]).await?,
        Cell::new(0),
    );
    sqlx::query("checkpoint").execute(&rig.database).await?;
    rig.start_service().await?;
    let counting = each_group(link, "audit", |facts| {
        heard.update(|heard| heard + facts.len());
        std::future::ready(Ok(()))
    });
    let timing = async {
        let (mut rates, mut memory, started) = (Vec::new(), Vec::new(), Instant::now());
        for part in 1..=PARTS {
            let began = Instant::now();
            while heard.get() < count * part / PARTS {
                anyhow::ensure!(started.elapsed() < LONGEST, "it does not drain");
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            rates.push(((count / PARTS) as f64 / began.elapsed().as_secs_f64()).round());
            memory.push(rig.peak_memory_mb());
        }
        Ok(
            json!({"count": count, "per_s": (count as f64 / started.elapsed().as_secs_f64()).round(), "per_s_by_fifth": rates, "rss_mb_by_fifth": memory}),
        )
    };
    tokio::select! {
        ended = counting => ended.map(|()| Value::Null),
        result = timing => result,
    }
}
