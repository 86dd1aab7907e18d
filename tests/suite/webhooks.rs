//! Facts that are posted to HTTP endpoints.

use itertools::Itertools;
use nix::sys::signal::Signal;

use crate::support::*;

const OLD_SECRET: &str = "whsec_b2xkIG9sZCBvbGQgb2xkIG9sZCBvbGQgb2xk";
const NEW_SECRET: &str = "whsec_bmV3IG5ldyBuZXcgbmV3IG5ldyBuZXcgbmV3";

const DIARY: &str = "
type: diary
version: 1
access: {all: [officer], own: [applicant]}
publish: {name: '${data.name}'}
create: {roles: [applicant], to: open}
states: {open: {}, busy: {}, closed: {final: true}}
actions:
  begin: {from: [open], roles: [officer], to: busy}
  close: {from: any, roles: [officer], to: closed}
";

/// Each posts to the stub below its own name, and takes every fact unless it says otherwise.
pub async fn with_webhooks(webhooks: Value) -> TestApp {
    let mut app = TestApp::prepare(Setup {
        types: vec![("diary", DIARY.into())],
        env: vec![("HOOK_SECRET", NEW_SECRET.into())],
        ..Setup::default()
    })
    .await;
    for name in webhooks.as_object().unwrap().keys() {
        let usual = json!({"url": format!("{}/{name}", app.stub.url), "facts": ["#"], "secret": "${env.HOOK_SECRET}"});
        app.configure(&json!({"webhooks": {name: usual}}));
    }
    app.configure(&json!({"webhooks": webhooks}));
    app.add_instance().await;
    app
}

/// It has three facts.
async fn closed_diary(app: &TestApp, name: &str, tenant: Option<&str>) -> Case {
    let case = app
        .as_user("ann", &["applicant"], tenant)
        .create("diary", json!({"name": name}))
        .await
        .expect(201)
        .case();
    for action in ["begin", "close"] {
        app.as_user("olga", &["officer"], tenant)
            .act(&case, action)
            .await
            .expect(200);
    }
    case
}

fn sequences(app: &TestApp, path: &str, case: &Case) -> Vec<u64> {
    let calls = app
        .stub
        .calls(path)
        .into_iter()
        .filter(|call| call.body["subject"] == case.id);
    calls
        .map(|call| call.body["casesequence"].as_u64().unwrap())
        .collect()
}

#[tokio::test]
async fn the_reference_library_verifies_a_delivery_with_either_secret() {
    let app = with_webhooks(json!({
        "crm": {"secret": [OLD_SECRET, "${env.HOOK_SECRET}"], "facts": ["case.diary.state.closed"], "tenant": "north"},
        "all": {},
    }))
    .await;
    closed_diary(&app, "south", Some("south")).await;
    closed_diary(&app, "Zoë", Some("north")).await;
    app.stub.until_called("/all", 6).await;
    app.until_count("webhook_messages", 0).await;
    let [call] = &app.stub.calls("/crm")[..] else {
        panic!("one fact fits")
    };
    assert_eq!(
        (
            &call.body["data"]["case"]["name"],
            &call.body["specversion"]
        ),
        (&json!("Zoë"), &json!("1.0"))
    );
    let headers: Value = call
        .headers
        .iter()
        .map(|(name, value)| (name.as_str(), value.to_str().unwrap()))
        .collect();
    for (secret, body, verifies) in [
        (OLD_SECRET, &*call.text, true),
        (NEW_SECRET, &call.text, true),
        (NEW_SECRET, "{}", false),
    ] {
        let output = python("tests/python/verify_webhook.py")
            .args([secret, &headers.to_string(), body])
            .output()
            .await
            .unwrap();
        assert_eq!(output.status.success(), verifies, "{output:?}");
    }
}

#[tokio::test]
async fn a_dead_endpoint_delays_no_other_and_gets_all_in_order_after_its_instance_is_killed() {
    let mut app = with_webhooks(json!({"dead": {}, "well": {}})).await;
    app.stub.on("/dead", Reaction::Status(503));
    let mut cases = Vec::new();
    for _ in 0..15 {
        cases.push(closed_diary(&app, "x", None).await);
    }
    app.stub.until_called("/well", 45).await;
    let operator = app.as_operator();
    let reason = eventually("health to tell", async || {
        operator.get("/health").await.body["webhooks"]["dead"]["reason"]
            .as_str()
            .map(String::from)
    });
    assert!(reason.await.ends_with("lastly it answered 503"));
    assert_eq!(
        operator.get("/health").await.body["webhooks"]["well"]["status"],
        "up"
    );

    app.add_instance().await;
    app.stop_instance(0, Signal::SIGKILL).await;
    app.stub.on("/dead", Reaction::Status(204));
    app.until_count("webhook_messages", 0).await;
    for case in &cases {
        assert_eq!(
            sequences(&app, "/dead", case)
                .into_iter()
                .dedup()
                .collect_vec(),
            [1, 2, 3]
        );
    }
}

#[tokio::test]
async fn a_refused_fact_holds_up_only_its_case_and_can_be_discarded_and_replayed() {
    let app = with_webhooks(json!({"crm": {}})).await;
    app.stub.decide("/crm", |call| {
        match (
            call.body["data"]["case"]["name"].as_str(),
            call.body["casesequence"].as_u64(),
        ) {
            (Some("odd"), Some(2)) => Reaction::With(429, "retry-after", "3600".into()),
            _ => Reaction::Status(200),
        }
    });
    let (odd, usual) = (
        closed_diary(&app, "odd", None).await,
        closed_diary(&app, "usual", None).await,
    );
    app.until_count(
        "webhook_messages where due_at > now() + interval '50 minutes'",
        2,
    )
    .await;
    app.until_count("webhook_messages", 2).await;
    assert_eq!(
        (
            sequences(&app, "/crm", &odd),
            sequences(&app, "/crm", &usual)
        ),
        (vec![1, 2], vec![1, 2, 3])
    );
    let operator = app.as_operator();
    let waiting = operator.get("/v1/ops/webhooks?webhook=crm").await.body["items"].take();
    assert_eq!(each(&waiting, "status"), json!(["retrying", "waiting"]));
    assert!(
        app.as_officer().get(&odd.below("explain")).await.body["summary"]
            .to_string()
            .contains("The webhook `crm`")
    );
    let stranger = app.as_user("op", &["operator"], Some("south"));
    assert_eq!(
        stranger.get("/v1/ops/webhooks").await.body["items"],
        json!([])
    );
    stranger
        .job(
            "/v1/ops/webhooks/discard",
            json!({"webhook": "crm", "reason": "r"}),
        )
        .await;
    operator
        .post(
            "/v1/ops/outbox/discard",
            json!({"webhook": "crm", "reason": "r"}),
        )
        .await
        .expect(422);

    operator
        .job(
            "/v1/ops/webhooks/retry",
            json!({"status": "retrying", "reason": "r"}),
        )
        .await;
    app.until_count("webhook_messages where tries = 2", 1).await;
    operator
        .job(
            "/v1/ops/webhooks/discard",
            json!({"id": waiting[0]["id"], "reason": "r"}),
        )
        .await;
    app.until_count("webhook_messages", 0).await;
    assert_eq!(sequences(&app, "/crm", &odd), [1, 2, 2, 3]);
    assert!(
        app.as_officer()
            .history(&odd)
            .await
            .to_string()
            .contains("for the webhook `crm`")
    );

    operator
        .job(
            "/v1/ops/replays",
            json!({"webhook": "crm", "case": usual.id, "reason": "r"}),
        )
        .await;
    app.until_count("webhook_messages", 0).await;
    assert_eq!(sequences(&app, "/crm", &usual), [1, 2, 3, 1, 2, 3]);
}

#[tokio::test]
async fn erasure_empties_the_facts_that_wait_and_leaves_no_gap() {
    let app = with_webhooks(json!({"crm": {}})).await;
    app.stub.on("/crm", Reaction::Status(500));
    let case = closed_diary(&app, "Private Person", None).await;
    app.as_operator()
        .post(&case.ops("erasure"), json!({"reason": "asked"}))
        .await
        .expect(200);
    assert_eq!(
        app.count("webhook_messages where body like '%Private%'")
            .await,
        0
    );
    let before = app.stub.calls("/crm").len();
    app.stub.on("/crm", Reaction::Status(200));
    app.until_count("webhook_messages", 0).await;
    assert!(
        app.stub.calls("/crm")[before..]
            .iter()
            .all(|call| !call.text.contains("Private"))
    );
    assert_eq!(
        sequences(&app, "/crm", &case)
            .into_iter()
            .dedup()
            .collect_vec(),
        [1, 2, 3, 4]
    );
}

#[tokio::test]
async fn a_weak_secret_stops_the_start_and_check_warns_of_a_pattern_that_nothing_fits() {
    let webhook = json!({"url": "http://127.0.0.1:9", "facts": ["case.licence.*.*.*.*"], "secret": "hunter22"});
    let app = TestApp::prepare(Setup {
        config: json!({"webhooks": {"crm": webhook}}),
        ..Setup::default()
    })
    .await;
    let served = String::from_utf8(app.command("serve").output().await.unwrap().stderr).unwrap();
    assert!(
        served.contains("24 or more random bytes") && !served.contains("hunter22"),
        "{served}"
    );
    let checked = app.command("check").output().await.unwrap();
    assert!(
        String::from_utf8(checked.stdout)
            .unwrap()
            .contains("no case type has a fact that fits")
    );
}
