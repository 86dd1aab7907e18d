//! The probes, and the report of what works. Anyone may read the status words. The reasons name
//! hosts, queues and errors, so they are only for the roles `monitor` and `operator`.

use std::collections::BTreeMap;

use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::api::request::authenticate;
use crate::api::response::{Code, Problem};
use crate::api::{Api, State};
use crate::health::Part;
use crate::peers::{BreakerState, Peer};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Up,
    Degraded,
    Down,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Condition {
    pub status: Level,
    /// Only for the roles `monitor` and `operator`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Condition {
    const UP: Self = Self {
        status: Level::Up,
        reason: None,
    };

    fn down(reason: String) -> Self {
        Self {
            status: Level::Down,
            reason: Some(reason),
        }
    }

    /// Degraded if there is a reason, and else up.
    fn degraded_by(reason: Option<String>) -> Self {
        match reason {
            Some(_) => Self {
                status: Level::Degraded,
                reason,
            },
            None => Self::UP,
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct HealthReport {
    /// Down if commands are; else degraded if anything is not up.
    pub status: Level,
    /// `commands`, `reads`, `publishing`, `consuming`, `timers`, and with an OIDC issuer `tokens`.
    pub capabilities: BTreeMap<String, Condition>,
    /// The peers that are called over HTTP or SMTP, going by this instance's latest calls.
    pub peers: BTreeMap<String, Condition>,
    /// Degraded while a fact has failed a try, or has waited for a minute. Absent if none is declared.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(required = false)]
    pub webhooks: BTreeMap<String, Condition>,
}

/// Liveness
///
/// Depends on nothing outside the process.
#[utoipa::path(get, path = "/health/live", tag = "health", security(()), responses((status = 200, description = "Alive", body = Condition)))]
pub async fn live() -> Json<Condition> {
    Json(Condition::UP)
}

/// Readiness
///
/// Fails during start-up, while draining and without the database; not for the broker or a peer.
#[utoipa::path(get, path = "/health/ready", tag = "health", security((), ("bearer" = [])), responses((status = 200, description = "Ready", body = Condition)))]
pub async fn ready(api: State, headers: HeaderMap) -> Result<Json<Condition>, Problem> {
    let Some(mut reason) = api.health.unreadiness() else {
        return Ok(Json(Condition::UP));
    };
    if !may_read_reasons(&api, &headers).await {
        reason = "this instance is not ready; the roles `monitor` and `operator` see why".into();
    }
    Err(Problem::new(Code::DependencyUnavailable, reason))
}

/// What works right now
#[utoipa::path(
    get, path = "/health", tag = "health", security((), ("bearer" = [])),
    responses(
        (status = 200, description = "Up or degraded", body = HealthReport),
        (status = 503, description = "Down", body = HealthReport),
    ),
)]
pub async fn report(api: State, headers: HeaderMap) -> (StatusCode, Json<HealthReport>) {
    let mut report = HealthReport::new(&api);
    if !may_read_reasons(&api, &headers).await {
        for condition in report
            .capabilities
            .values_mut()
            .chain(report.peers.values_mut())
            .chain(report.webhooks.values_mut())
        {
            condition.reason = None;
        }
    }
    let code = match report.status {
        Level::Down => StatusCode::SERVICE_UNAVAILABLE,
        Level::Up | Level::Degraded => StatusCode::OK,
    };
    (code, Json(report))
}

/// A bad token counts as none, so that a probe does not fail because its token has expired.
async fn may_read_reasons(api: &Api, headers: &HeaderMap) -> bool {
    match authenticate(headers, api).await {
        Ok(actor) => actor.has_role("monitor") || actor.has_role("operator"),
        Err(_) => false,
    }
}

impl HealthReport {
    fn new(api: &Api) -> Self {
        let peers = api.engine.peers.iter();
        let peers: BTreeMap<_, _> = peers
            .map(|(name, peer)| (name.clone(), of_peer(peer)))
            .collect();
        let capabilities = capabilities(api, &peers);
        let webhooks = api.engine.config.webhooks.keys();
        let webhooks: BTreeMap<_, _> = webhooks
            .map(|name| {
                (
                    name.clone(),
                    Condition::degraded_by(api.health.webhook_trouble(name)),
                )
            })
            .collect();
        let mut conditions = capabilities
            .values()
            .chain(peers.values())
            .chain(webhooks.values());
        let status = if api.health.fault(Part::Database).is_some() {
            Level::Down
        } else if conditions.all(|condition| condition.status == Level::Up) {
            Level::Up
        } else {
            Level::Degraded
        };
        Self {
            status,
            capabilities,
            peers,
            webhooks,
        }
    }
}

fn capabilities(api: &Api, peers: &BTreeMap<String, Condition>) -> BTreeMap<String, Condition> {
    let is_down = |name: &&String| {
        peers
            .get(*name)
            .is_some_and(|peer| peer.status == Level::Down)
    };
    let case_types = api.engine.catalog.every_version(None);
    let gates = case_types.iter().flat_map(|each| each.gates.values());
    let gate_fault = gates
        .map(|gate| &gate.peer)
        .find(is_down)
        .map(|peer| format!("gates that ask `{peer}` get no answer"));
    let lookups = case_types.iter().flat_map(|each| each.lookups.values());
    let lookup_fault = lookups
        .map(|lookup| &lookup.peer)
        .find(is_down)
        .map(|peer| format!("lookups that ask `{peer}` get no answer"));

    let mut capabilities = BTreeMap::from([
        (
            "commands".into(),
            Condition::degraded_by(api.health.shedding().or(gate_fault)),
        ),
        (
            "reads".into(),
            Condition::degraded_by(api.health.shedding().or(lookup_fault)),
        ),
        ("publishing".into(), of_part(api, Part::Publishing)),
        ("consuming".into(), of_part(api, Part::Consuming)),
        ("timers".into(), of_part(api, Part::Timers)),
    ]);
    // Each of those needs the database.
    if let Some(fault) = api.health.fault(Part::Database) {
        for condition in capabilities.values_mut() {
            *condition = Condition::down(fault.clone());
        }
    }
    if let Some(issuer) = api.authenticator.issuer() {
        capabilities.insert("tokens".into(), Condition::degraded_by(issuer.fault()));
    }
    capabilities
}

fn of_part(api: &Api, part: Part) -> Condition {
    match api.health.fault(part) {
        Some(fault) => Condition::down(fault),
        None if part == Part::Timers => {
            Condition::degraded_by(api.health.impairment(part).or_else(|| short_calendar(api)))
        }
        None => Condition::degraded_by(api.health.impairment(part)),
    }
}

/// Dates beyond a calendar's holidays are provisional, and nothing expires on them.
fn short_calendar(api: &Api) -> Option<String> {
    let now = api.engine.clock.now();
    api.engine.config.every_calendar().find_map(|(name, _, calendar)| {
        let last = calendar.runs_out_soon(now)?;
        Some(format!("the calendar `{name}` has holidays only until {last}, and later dates are provisional"))
    })
}

fn of_peer(peer: &Peer) -> Condition {
    let last = peer.last_failure().unwrap_or_default();
    match peer.breaker_state() {
        BreakerState::Closed { failures, calls } if failures * 10 > calls => {
            let reason = format!("{failures} of the last {calls} calls failed; lastly {last}");
            Condition::degraded_by(Some(reason))
        }
        BreakerState::Closed { .. } => Condition::UP,
        BreakerState::Open => Condition::down(format!("the breaker is open; lastly {last}")),
        BreakerState::HalfOpen => {
            Condition::down(format!("the breaker is half-open; lastly {last}"))
        }
    }
}
