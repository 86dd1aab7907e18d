//! Each alert's metric moves under the fault that it is for.

use casework::config::YamlFile;
use casework::telemetry::metric;
use futures_util::future::join_all;
use itertools::Itertools;
use nix::sys::signal::Signal;
use sqlx::{AssertSqlSafe, Postgres, Transaction};

use crate::support::*;

const RULES: &str = include_str!("../../examples/monitoring/alerts.yaml");
const DASHBOARD: &str = include_str!("../../examples/monitoring/dashboard.json");
const MANUAL: &str = include_str!("../../docs/monitoring.md");

fn rules() -> Vec<Value> {
    YamlFile::new("", RULES).parse::<Value>().unwrap()["groups"][0]["rules"]
        .as_array()
        .unwrap()
        .clone()
}

/// Each metric that a query reads, with its matchers.
fn selectors(query: &str) -> impl Iterator<Item = (&str, &str)> {
    query.match_indices("casework_").map(|(at, _)| {
        let (name, rest) = query[at..].split_at(
            query[at..]
                .find(|c: char| c != '_' && !c.is_alphanumeric())
                .unwrap(),
        );
        (
            name,
            rest.strip_prefix('{')
                .map_or("", |rest| rest.split('}').next().unwrap()),
        )
    })
}

/// The sum of the series that an alert reads first; nothing if the instance cannot be scraped.
async fn reading(scraper: &Caller, alert: &str) -> Option<f64> {
    let rule = rules()
        .into_iter()
        .find(|rule| rule["alert"] == alert)
        .unwrap();
    let (name, matcher) = selectors(rule["expr"].as_str().unwrap()).next().unwrap();
    let fits = |series: &str| {
        matcher.split_once('=').is_none_or(|(label, values)| {
            values
                .trim_matches(['~', '"'])
                .split('|')
                .any(|value| series.contains(&format!("{label}=\"{value}\"")))
        })
    };
    let text =
        String::from_utf8(scraper.try_send("GET", "/metrics", None).await.ok()?.bytes).unwrap();
    let samples = text.lines().filter_map(|line| line.rsplit_once(' '));
    let wanted =
        samples.filter(|(series, _)| series.split('{').next() == Some(name) && fits(series));
    Some(wanted.map(|(_, value)| value.parse::<f64>().unwrap()).sum())
}

/// What `fault` gives is kept until the metric has changed by that much.
async fn moves<T>(app: &TestApp, alerts: &[(&str, f64)], fault: impl Future<Output = T>) -> T {
    let scraper = app.as_role("monitor");
    let before = join_all(alerts.iter().map(|(alert, _)| reading(&scraper, alert))).await;
    let lasting = fault.await;
    for ((alert, by), before) in alerts.iter().zip(before) {
        let has_moved =
            async || ((reading(&scraper, alert).await? - before?) / by >= 1.0).then_some(());
        eventually(&format!("{alert} to move by {by}"), has_moved).await;
    }
    lasting
}

async fn holding(app: &TestApp, statement: &str) -> Transaction<'static, Postgres> {
    let mut transaction = app.database.begin().await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(statement))
        .execute(&mut *transaction)
        .await
        .unwrap();
    transaction
}

#[test]
fn the_rules_and_the_dashboard_are_valid_and_all_is_documented_and_tested() {
    let panels = serde_json::from_str::<Value>(DASHBOARD).unwrap()["panels"].take();
    let targets = panels
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap());
    let queries = targets
        .map(|target| {
            target["expr"]
                .as_str()
                .unwrap()
                .replace("$__rate_interval", "1m")
        })
        .collect_vec();
    let as_rules = queries
        .iter()
        .enumerate()
        .map(|(n, query)| json!({"record": format!("panel{n}"), "expr": query}));
    let folder = tempfile::tempdir().unwrap();
    let of_panels =
        json!({"groups": [{"name": "panels", "rules": as_rules.collect_vec()}]}).to_string();
    for text in [RULES, &of_panels] {
        std::fs::write(folder.path().join("rules.yaml"), text).unwrap();
        let mut promtool = std::process::Command::new("promtool");
        let checked = promtool
            .args(["check", "rules", "rules.yaml"])
            .current_dir(folder.path())
            .output()
            .unwrap();
        assert!(
            checked.status.success(),
            "{}",
            String::from_utf8_lossy(&checked.stderr)
        );
    }

    let family = |name: &'static str| {
        ["_bucket", "_sum", "_count"]
            .iter()
            .find_map(|end| name.strip_suffix(end))
            .unwrap_or(name)
    };
    let shown = selectors(DASHBOARD)
        .map(|(name, _)| family(name))
        .sorted()
        .dedup()
        .collect_vec();
    assert_eq!(shown, metric::ALL.iter().copied().sorted().collect_vec());
    assert!(selectors(RULES).all(|(name, _)| shown.contains(&family(name))));
    for name in shown {
        assert!(
            MANUAL.contains(&format!("`{}`", name.trim_start_matches("casework_"))),
            "{name}"
        );
    }
    for alert in rules().iter().map(|rule| rule["alert"].as_str().unwrap()) {
        assert!(
            MANUAL.contains(&format!("| {alert} |")),
            "{alert} has no runbook entry"
        );
        assert!(
            include_str!("alerts.rs").contains(&format!("\"{alert}\"")),
            "{alert} has no test"
        );
    }
}

#[tokio::test]
async fn servers_that_go_away() {
    let mut app = TestApp::prepare(Setup::default()).await;
    let (database, broker) = (
        Proxy::before(&mut app.database_url).await,
        Proxy::before(&mut app.amqp_url).await,
    );
    app.add_instance().await;
    for part in ["publishing", "consuming"] {
        app.until_health(part, "up").await;
    }
    moves(
        &app,
        &[("CaseworkBrokerDown", -2.0), ("CaseworkOutboxOld", 0.5)],
        async {
            broker.stall(true);
            broker.cut();
            app.claim().await
        },
    )
    .await;
    moves(
        &app,
        &[("CaseworkDatabaseDown", -1.0), ("CaseworkErrors", 1.0)],
        async {
            database.stall(true);
            app.as_officer().get("/v1/cases").await.expect(503)
        },
    )
    .await;
    let scraper = app.as_role("monitor");
    assert!(reading(&scraper, "CaseworkGone").await.is_some());
    app.stop_instance(0, Signal::SIGKILL).await;
    assert!(reading(&scraper, "CaseworkGone").await.is_none());
}

#[tokio::test]
async fn a_database_that_holds_work_up() {
    let config = json!({"limits": {"database_connections": 1}});
    let app = TestApp::start_with(Setup {
        config,
        ..Setup::default()
    })
    .await;
    let (case, officer) = (app.claim().await, app.as_officer());

    moves(&app, &[("CaseworkCommitsSlow", 0.4)], async {
        let _lock = holding(&app, "lock history").await;
        officer.act(&case, "raise").await.expect(409)
    })
    .await;
    moves(
        &app,
        &[("CaseworkPoolExhausted", 0.4), ("CaseworkShedding", 1.0)],
        async {
            let (_lock, path) = (
                holding(&app, "lock case_names").await,
                format!("/v1/cases/claim/{}", case.number),
            );
            let (reads, lists) = (
                (0..12).map(|_| officer.get(&path)),
                (0..3).map(|_| officer.get("/v1/cases?reference=a")),
            );
            tokio::join!(join_all(reads), join_all(lists))
        },
    )
    .await;
    moves(&app, &[("CaseworkInboxBehind", 1.0)], async {
        let lock = holding(&app, "lock inbox").await;
        join_all((0..600).map(|_| app.bus.tell("ledger", "unheard.of", &case))).await;
        lock
    })
    .await;
    app.until_count("inbox", 600).await;
    moves(&app, &[("CaseworkJobOld", 0.5)], async {
        let lock = holding(&app, "lock blob_chunks").await;
        officer
            .post("/v1/exports", json!({"type": "claim"}))
            .await
            .expect(202);
        lock
    })
    .await;
    moves(&app, &[("CaseworkTimersLate", 0.5)], async {
        app.sql("update cases set wake_at = now() + interval '1s'")
            .await;
        holding(&app, "select from cases for update").await
    })
    .await;
}

#[tokio::test]
async fn peers_that_misbehave() {
    let peers =
        json!({"adviser": {"max_concurrent": 1}, "registry": {"breaker": {"min_calls": 2}}});
    let config = json!({"peers": peers, "limits": {"publish_tries": 1}});
    let app = TestApp::start_with(Setup {
        config,
        ..Setup::default()
    })
    .await;
    let (case, officer) = (app.claim().await, app.as_officer());

    app.stub.on("/registry", Reaction::Status(503));
    moves(
        &app,
        &[
            ("CaseworkPeerFailing", 2.0),
            ("CaseworkPeerBreakerOpen", 1.0),
        ],
        officer.act(&case, "approve"),
    )
    .await;
    moves(&app, &[("CaseworkPeerSaturated", 1.0)], async {
        let (release, path) = (
            app.stub.hold("/adviser", json!({})),
            format!("{}?include=news", case.path),
        );
        tokio::join!(officer.get(&path), async {
            app.stub.until_called("/adviser", 1).await;
            officer.get(&path).await;
            release.add_permits(1);
        })
    })
    .await;
    moves(
        &app,
        &[("CaseworkMessagesUnused", 1.0)],
        app.bus.send_raw(b"not JSON", Default::default()),
    )
    .await;
    moves(&app, &[("CaseworkOutboxParked", 1.0)], async {
        app.bus.refuse("case.claim.state.withdrawn").await;
        officer.act(&case, "withdraw").await.expect(200)
    })
    .await;
    moves(
        &app,
        &[("CaseworkCasesNeedAttention", 1.0)],
        app.bus.tell("ledger", "claim.paid", &case),
    )
    .await;

    // Nothing of a caller's own text becomes a label.
    officer
        .try_send("BREW", "/v1/secret-path", None)
        .await
        .unwrap()
        .expect(404);
    let text = String::from_utf8(app.as_role("monitor").get("/metrics").await.bytes).unwrap();
    assert!(
        text.contains("casework_cases{type=\"claim\",state=\"withdrawn\"} 1"),
        "{text}"
    );
    assert!(
        ["BREW", "secret", &case.id, "default"]
            .iter()
            .all(|word| !text.contains(word)),
        "{text}"
    );
}

#[tokio::test]
async fn messages_that_cannot_be_read() {
    let app = TestApp::start().await;
    let unreadable = format!("{}.unreadable", app.prefix);
    let publishing = app.bus.publish(&unreadable, "any", b"", Default::default());
    moves(&app, &[("CaseworkMessagesUnreadable", 1.0)], publishing).await;
    app.until_health("consuming", "degraded").await;
}

#[tokio::test]
async fn a_webhook_that_is_behind() {
    let app = crate::webhooks::with_webhooks(json!({"crm": {}})).await;
    app.stub.on("/crm", Reaction::Status(503));
    moves(&app, &[("CaseworkWebhookBehind", 0.5)], app.claim()).await;
}
