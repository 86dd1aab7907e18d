//! An event with `match`, which goes to many cases.

use nix::sys::signal::Signal;

use crate::support::*;

fn listener(name: &str) -> String {
    format!("
type: {name}
version: 1
access: {{all: [officer]}}
data: {{type: object, properties: {{person: {{}}, heard: {{type: array, default: []}}, by: {{type: integer, default: 1}}}}}}
search: [person]
create: {{roles: [officer], to: open}}
states: {{open: {{}}, closed: {{final: true}}}}
actions:
  close: {{from: any, roles: [officer], to: closed}}
  mend: {{from: any, roles: [officer], set: {{by: 1}}}}
events:
  person.moved:
    peer: ledger
    match: {{person: '${{event.data.id}}'}}
    from: any
    set: {{heard: '${{data.heard + [event.data.n / data.by]}}'}}
")
}

async fn start() -> TestApp {
    TestApp::start_with(Setup {
        types: vec![("grant", listener("grant")), ("fine", listener("fine"))],
        ..Setup::default()
    })
    .await
}

async fn tell(app: &TestApp, id: Value, n: u32) -> String {
    app.bus
        .send(
            "ledger",
            "person.moved",
            "",
            json!({"data": {"id": id, "n": n}}),
        )
        .await
}

async fn record(app: &TestApp, id: &str) -> Value {
    app.until_recorded(id, "applied").await;
    let operator = app.as_user("operator-1", &["operator"], None);
    let page = operator.get("/v1/ops/inbox?limit=500").await.body;
    page["items"]
        .as_array()
        .unwrap()
        .iter()
        .find(|record| record["eventId"] == id)
        .unwrap()
        .clone()
}

#[tokio::test]
async fn it_reaches_each_matching_case_of_its_tenant_once_and_in_order() {
    let app = start().await;
    let officer = app.as_officer();
    let open = async |kind: &str, person: Value| {
        officer
            .create(kind, json!({"person": person}))
            .await
            .expect(201)
            .case()
    };
    let (grant, fine) = (
        open("grant", json!("p")).await,
        open("fine", json!(["q", "p"])).await,
    );
    officer
        .act(&open("fine", json!("p")).await, "close")
        .await
        .expect(200);
    open("fine", json!("P")).await;
    open("fine", json!("")).await;
    app.as_user("officer-1", &["officer"], Some("north"))
        .create("fine", json!({"person": "p"}))
        .await
        .expect(201);

    let first = tell(&app, json!("p"), 1).await;
    assert_eq!(
        record(&app, &first).await["counts"],
        json!({"matched": 2, "applied": 2, "skipped": 0, "setAside": 0})
    );
    app.bus
        .send(
            "ledger",
            "person.moved",
            "",
            json!({"id": first, "data": {"id": "p", "n": 1}}),
        )
        .await;
    app.until_recorded(&first, "duplicate").await;
    let empty = tell(&app, json!(""), 9).await;
    assert_eq!(record(&app, &empty).await["counts"]["matched"], 0);
    let stranger = app
        .bus
        .send(
            "risk",
            "person.moved",
            "",
            json!({"data": {"id": "p", "n": 9}}),
        )
        .await;
    app.until_recorded(&stranger, "rejected").await;

    for n in 2..=6 {
        tell(&app, json!("p"), n).await;
    }
    for case in [&grant, &fine] {
        app.until(case, "/data/heard", json!([1, 2, 3, 4, 5, 6]))
            .await;
    }
    assert_eq!(app.count("cases where data->>'heard' <> '[]'").await, 2);
}

#[tokio::test]
async fn a_case_that_cannot_take_it_gets_a_record_of_its_own_to_retry() {
    let app = start().await;
    let officer = app.as_officer();
    let sound = officer.create("grant", json!({"person": "p"})).await.case();
    let broken = officer
        .create("grant", json!({"person": "p", "by": 0}))
        .await
        .case();
    let id = tell(&app, json!("p"), 1).await;
    assert_eq!(
        record(&app, &id).await["counts"],
        json!({"matched": 2, "applied": 1, "skipped": 0, "setAside": 1})
    );
    assert_eq!(officer.read(&broken).await.body["needsAttention"], true);

    officer.act(&broken, "mend").await.expect(200);
    let operator = app.as_user("operator-1", &["operator"], None);
    operator
        .job(
            "/v1/ops/inbox/retry",
            json!({"status": "parked", "reason": "mended"}),
        )
        .await;
    for case in [&sound, &broken] {
        let case = officer.read(case).await.body;
        assert_eq!(
            (&case["data"]["heard"], &case["needsAttention"]),
            (&json!([1]), &json!(false))
        );
    }
}

#[tokio::test]
async fn it_waits_for_the_index_and_goes_on_after_a_crash() {
    let mut app = start().await;
    let officer = app.as_officer();
    let opening = (0..1200).map(|_| officer.create("grant", json!({"person": "p"})));
    use futures_util::StreamExt;
    futures_util::stream::iter(opening)
        .buffer_unordered(16)
        .for_each(async |answer| drop(answer.expect(201)))
        .await;

    app.stop_instance(0, Signal::SIGTERM).await;
    app.sql(
        "update search_indexes set is_complete = false, due_at = 'infinity' where type = 'grant'",
    )
    .await;
    app.add_instance().await;
    let id = tell(&app, json!("p"), 1).await;
    app.until_count("broadcasts where lease > 1", 1).await;
    assert_eq!(app.count("cases where data->>'heard' <> '[]'").await, 0);

    app.sql("update search_indexes set is_complete = true, due_at = null")
        .await;
    eventually("the first cases", async || {
        (app.count("idempotency_keys").await > 0).then_some(())
    })
    .await;
    app.stop_instance(0, Signal::SIGKILL).await;
    app.add_instance().await;
    assert_eq!(record(&app, &id).await["counts"]["applied"], 1200);
    assert_eq!(app.count("cases where data->>'heard' = '[1]'").await, 1200);
}
