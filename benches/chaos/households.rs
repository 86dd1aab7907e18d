//! A caller whose cases have items, children and links, and the audit of those.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use casework::case::{AttemptStatus, Case, CaseId};
use casework::config::Config;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::audit::Findings;
use crate::callers::Callers;
use crate::peers::{Peers, Records};
use crate::system::System;

const STREETS: u32 = 5;

pub async fn keep_working(
    callers: Arc<Callers>,
    peers: Peers,
    seed: u64,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let mut random = StdRng::seed_from_u64(seed);
    let mut earlier: Vec<Uuid> = Vec::new();
    while !stop.is_cancelled() {
        // The largest has enough attempts to be stored apart.
        let lines = Vec::from_iter(0..*[1, 2, 3, 20].choose(&mut random).unwrap_or(&1));
        let links =
            |random: &mut StdRng| json!({"neighbour": Vec::from_iter(earlier.choose(random))});
        let body = json!({"data": {"lines": lines, "street": random.random_range(0..STREETS)}, "links": links(&mut random)});
        let case = callers.send("/v1/cases/household", 0, body, None).await?;
        let path = format!("/v1/cases/household/{}", case.case.unwrap_or_default());
        if !earlier.is_empty() && random.random_bool(0.5) {
            callers
                .send(
                    &format!("{path}/links"),
                    0,
                    json!({"links": links(&mut random)}),
                    None,
                )
                .await?;
        }
        tokio::time::sleep(Duration::from_millis(random.random_range(0..1500))).await;
        if random.random_bool(0.4) {
            callers
                .send(&format!("{path}/actions/cancel"), 1, json!({}), None)
                .await?;
        }
        if random.random_bool(0.2) {
            // While the broker is down there is no event, and nothing to audit.
            let _ = peers
                .tell(
                    "ledger",
                    "street.counted",
                    json!({"street": random.random_range(0..STREETS)}),
                )
                .await;
        }
        earlier.extend(case.case);
    }
    Ok(())
}

pub struct Households {
    cases: HashMap<CaseId, Arc<Case>>,
    /// For each event with `match`: how often its record says that it was applied, and how often it was.
    matches: Vec<(String, i64, i64, i64)>,
}

impl Households {
    pub async fn read(system: &System) -> anyhow::Result<Self> {
        let engine =
            casework::app::inspect(Config::default(), &system.postgres.url("postgres")).await?;
        let ids: Vec<Uuid> = sqlx::query_scalar("select id from cases where type = 'household'")
            .fetch_all(&system.database)
            .await?;
        let mut cases = HashMap::new();
        for id in ids.into_iter().map(CaseId) {
            cases.extend(engine.load(id).await?.map(|case| (id, case)));
        }
        let matches = "select event_id, (counts->>'applied')::bigint + (counts->>'setAside')::bigint, count(h.case_id), count(distinct h.case_id)
            from inbox i left join (
                select case_id, entry->'origin'->>'causation_id' as cause from history
                where case_id in (select id from cases where type = 'household')) h on cause = event_id
            where counts is not null group by 1, 2";
        Ok(Self {
            cases,
            matches: sqlx::query_as(matches).fetch_all(&system.database).await?,
        })
    }

    pub fn audit(&self, records: &Records, findings: &mut Findings) {
        for case in self.cases.values() {
            let number = &case.number;
            for link in &case.runtime.links {
                let other_end = self
                    .cases
                    .get(&link.case.id)
                    .and_then(|other| other.link_to(&link.back, case.id));
                findings.check("one end only", other_end.is_some(), || {
                    format!("{number}: {link:?}")
                });
            }
            if let Some(parent) = &case.runtime.parent {
                let attempts = self
                    .cases
                    .get(&parent.id)
                    .into_iter()
                    .flat_map(|parent| &parent.runtime.attempts);
                let own = attempts.filter(|attempt| {
                    attempt.child == Some(case.id) && attempt.message == parent.request
                });
                findings.check("orphaned or opened twice", own.count() == 1, || {
                    number.clone()
                });
            }
            for attempt in &case.runtime.attempts {
                let stands = match attempt.child {
                    Some(child) => self
                        .cases
                        .get(&child)
                        .is_some_and(|child| child.state != "cancelled"),
                    None => records
                        .effects
                        .get(&attempt.operation.0)
                        .is_some_and(|(.., stands)| *stands),
                };
                let is_true =
                    attempt.is_settled() && stands == (attempt.status == AttemptStatus::Done);
                let is_left = stands && case.state == "cancelled";
                findings.check(
                    "item left standing or untrue",
                    (is_true && !is_left) || case.needs_attention(),
                    || format!("{number}: {} is {:?}", attempt.label(), attempt.status),
                );
            }
        }
        for (id, counted, entries, cases) in &self.matches {
            findings.check("doubled", entries == cases, || {
                format!("the event {id} was taken twice")
            });
            findings.check("untrue", counted == cases, || {
                format!("the event {id} counts {counted} cases, and reached {cases}")
            });
        }
        let children = self
            .cases
            .values()
            .filter(|case| case.runtime.parent.is_some())
            .count();
        println!(
            "{} households with {children} children; {} events with match",
            self.cases.len() - children,
            self.matches.len()
        );
    }
}
