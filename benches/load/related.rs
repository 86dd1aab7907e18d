//! Cases that belong together: one event for many cases, a step with many items, and many children or links.

use std::time::{Duration, Instant};

use anyhow::ensure;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::drains::drain;
use crate::fill;
use crate::http::Connection;
use crate::peers::{Replier, Reply, each_group, subscribe};
use crate::rig::Rig;

const ORIGINALS: usize = 1000;
const ROUNDS: usize = 5;

const LISTENER: &str = "
type: listener
version: 1
access: {all: [officer]}
data: {type: object, properties: {score: {type: integer}, name: {type: string}}}
search: [score]
create: {roles: [officer], to: open}
states: {open: {}, told: {}}
events:
  risk.changed: {peer: risk, match: {score: '${event.data.score}'}, from: [open], to: told}
";

const BATCH: &str = "
type: batch
version: 1
access: {all: [officer]}
data: {type: object, properties: {lines: {type: array}, by: {type: string}}}
links: {about: {type: batch, back: others}}
create: {roles: [officer], then: [{if: data.by == 'pay', to: paying}, {if: data.by == 'open', to: opening}, {to: closed}]}
states:
  paying: {await: [pay], done: {to: closed}}
  opening: {await: [open], done: {to: closed}, failed: {to: opening}}
  closed: {final: true}
steps:
  pay: {each: '${data.lines}', key: '${item.id}', peer: payments, request: payment.requested, data: '${item}', done: payment.authorized}
  open: {each: '${data.lines}', key: '${item.id}', case: batch, data: {by: parent}}
";

pub async fn one_event(rig: &mut Rig, count: usize) -> anyhow::Result<Value> {
    rig.write_type("listener", LISTENER)?;
    rig.start_service().await?;
    let case = |n: usize| json!({"reference": n.to_string(), "state": "open", "data": {"score": 1, "name": fill::street()}});
    rig.job(
        "/v1/ops/imports?type=listener",
        &(0..ORIGINALS).map(case).join("\n"),
    )
    .await?;
    rig.stop_service().await?;
    fill::copy(rig, &(count / ORIGINALS).saturating_sub(1).to_string()).await?;
    let event = Reply {
        case: uuid::Uuid::nil(),
        cause: None,
        answer: ("risk", "risk.changed"),
    };
    Replier::connect(&rig.broker)
        .await?
        .send([event].into_iter())
        .await?;
    drain(rig, "case.listener.state.told", count).await
}

pub async fn items(rig: &mut Rig) -> anyhow::Result<Value> {
    rig.write_type("batch", BATCH)?;
    rig.start_service().await?;
    let replier = Replier::connect(&rig.broker).await?;
    let answering = each_group(
        subscribe(&rig.broker, "payments", &["payment.requested"]).await?,
        "payments",
        |requests| {
            replier.send(
                requests
                    .into_iter()
                    .map(|request| request.answered_with(("payments", "payment.authorized"))),
            )
        },
    );
    let measuring = async {
        let mut result = json!({});
        for (name, by) in [("items", "pay"), ("children", "open"), ("links", "link")] {
            let (few, many) = (median(rig, by, 100).await?, median(rig, by, 1000).await?);
            result[name] = json!({"ms_100": few.as_millis(), "ms_1000": many.as_millis(), "ratio": (many.div_duration_f64(few) * 10.0).round() / 10.0});
        }
        result["rss_mb"] = json!(rig.peak_memory_mb());
        Ok(result)
    };
    tokio::select! {
        ended = answering => ended.map(|()| Value::Null),
        result = measuring => result,
    }
}

async fn median(rig: &Rig, by: &str, count: usize) -> anyhow::Result<Duration> {
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        times.push(one_case(rig, by, count).await?);
    }
    times.sort();
    Ok(times[ROUNDS / 2])
}

/// From opening the case until all of its items have ended, or all of the other cases are linked to it.
async fn one_case(rig: &Rig, by: &str, count: usize) -> anyhow::Result<Duration> {
    let (mut connection, token) = (
        Connection::open(rig.address).await?,
        rig.token("olga", "officer", None)?,
    );
    let lines = (0..count)
        .filter(|_| by != "link")
        .map(|n| json!({"id": n, "cents": 100 + n, "payee": fill::street()}));
    let body = json!({"data": {"by": by, "lines": lines.collect_vec()}}).to_string();
    let started = Instant::now();
    let answer: Value =
        serde_json::from_slice(connection.post("/v1/cases/batch", &token, &body).await?.1)?;
    let id: uuid::Uuid = serde_json::from_value(answer["case"]["id"].clone())?;
    let other = json!({"data": {"by": "other"}, "links": {"about": [id]}}).to_string();
    for _ in (0..count).filter(|_| by == "link") {
        ensure!(
            connection.post("/v1/cases/batch", &token, &other).await?.0 == 201,
            "a link was refused"
        );
    }
    let has_ended = "select from case_snapshots where id = $1 and closed and revision > $2";
    while sqlx::query(has_ended)
        .bind(id)
        .bind(count as i64)
        .fetch_optional(&rig.database)
        .await?
        .is_none()
    {
        ensure!(
            started.elapsed() < Duration::from_secs(120),
            "it does not end"
        );
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    Ok(started.elapsed())
}
