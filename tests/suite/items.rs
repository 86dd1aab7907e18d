//! A step with `each`.

use casework::case::*;

use crate::support::*;

const PAYROLL: &str = "
type: payroll
version: 1
access: {all: [officer, clerk], own: [applicant]}
data:
  type: object
  properties: {lines: {type: array, items: {properties: {id: {x-read: [officer, applicant]}}}}, paid: {type: integer}}
create: {roles: [applicant], to: paying}
states:
  paying:
    await: [pay]
    done: {set: {paid: \"${size(steps.pay.items.filter(each, each.status == 'done'))}\"}, to: paid}
    failed: {to: review}
    timeout: {after: 1h, to: review}
  review: {}
  paid: {final: true}
  cancelled: {final: true}
actions:
  again: {from: all, roles: [officer], input: {properties: {lines: {}}}, set: \"${input}\", to: paying}
  cancel: {from: all, roles: [officer], undo: [pay], to: cancelled}
steps:
  pay:
    each: ${data.lines}
    key: ${item.id}
    if: '!has(item.skip)'
    peer: payments
    request: pay.requested
    data: {id: \"${item.id}\"}
    done: pay.made
    failed: pay.failed
    undo: {request: pay.recall, done: pay.recalled}
";

fn lines(ids: &[&str]) -> Value {
    json!({"lines": ids.iter().map(|id| json!({"id": id})).collect::<Value>()})
}

fn without_undo() -> String {
    PAYROLL
        .replace("    undo: {request: pay.recall, done: pay.recalled}\n", "")
        .replace("undo: [pay], ", "")
}

fn item(world: &World, key: &str) -> Attempt {
    world
        .case
        .runtime
        .attempts
        .iter()
        .rfind(|attempt| attempt.key() == Some(&json!(key)))
        .unwrap()
        .clone()
}

fn reply(world: &mut World, kind: &str, key: &str) -> MessageStatus {
    let mut attempts = world
        .case
        .runtime
        .attempts
        .iter()
        .filter(|attempt| attempt.key() == Some(&json!(key)));
    let cause = match kind {
        "pay.recalled" => {
            attempts
                .rfind(|attempt| attempt.undo.is_some())
                .unwrap()
                .undo
                .as_ref()
                .unwrap()
                .messages[0]
        }
        _ => attempts.next_back().unwrap().message,
    };
    drop(attempts);
    world.hear("payments", kind, json!({"causationid": cause}))
}

/// The type and the item of each request since the last look.
fn sent(world: &mut World) -> Vec<String> {
    let requests = std::mem::take(&mut world.requests).into_iter();
    let describe = |request: Request| match request.dispatch.route {
        Route::Request { kind } => format!(
            "{kind} {}",
            world
                .case
                .attempt(request.operation)
                .unwrap()
                .key()
                .unwrap()
                .as_str()
                .unwrap()
        ),
        other => panic!("{other:?}"),
    };
    requests.map(describe).collect()
}

fn status(world: &World) -> AttemptStatus {
    run_of(&world.case, "pay").unwrap().status
}

#[test]
fn the_first_failure_ends_the_wait_and_a_second_run_skips_what_stands() {
    let mut world = World::open(PAYROLL, lines(&["a", "b", "c"]));
    assert_eq!(
        sent(&mut world),
        ["pay.requested a", "pay.requested b", "pay.requested c"]
    );
    reply(&mut world, "pay.made", "a");
    reply(&mut world, "pay.failed", "b");
    assert_eq!(
        (world.case.state.as_str(), status(&world)),
        ("review", AttemptStatus::Failed)
    );
    assert_eq!(sent(&mut world), ["pay.recall c"]);

    world
        .act_with("officer", "again", lines(&["a", "b", "c", "d"]))
        .unwrap();
    assert_eq!(sent(&mut world), ["pay.requested b", "pay.requested d"]);
    reply(&mut world, "pay.recalled", "c");
    assert_eq!(sent(&mut world), ["pay.requested c"]);
    for key in ["b", "c", "d"] {
        assert_eq!(reply(&mut world, "pay.made", key), MessageStatus::Applied);
    }
    assert_eq!(world.case.data["paid"], 4);

    world.act("officer", "cancel").unwrap();
    assert_eq!(
        sent(&mut world).len(),
        4,
        "the items are undone side by side"
    );
}

#[test]
fn with_failures_allowed_it_is_done_when_all_have_ended() {
    let text = PAYROLL.replace(
        "    peer: payments",
        "    failures: allowed\n    give_up: 10m\n    peer: payments",
    );
    let mut world = World::open(&text, lines(&["a", "b", "c"]));
    reply(&mut world, "pay.failed", "a");
    reply(&mut world, "pay.made", "b");
    assert_eq!(world.case.state, "paying");
    world.wait("10m");
    assert_eq!(
        (world.case.state.as_str(), status(&world)),
        ("paid", AttemptStatus::Done)
    );
    assert_eq!(
        (&world.case.data["paid"], item(&world, "c").status),
        (&json!(1), AttemptStatus::Undoing)
    );
    assert!(!world.case.needs_attention());
}

#[test]
fn an_abandoned_item_without_an_undo_is_never_paid_twice() {
    let mut world = World::open(&without_undo(), lines(&["late", "silent", "refused"]));
    let before = ["late", "silent", "refused"].map(|key| item(&world, key).operation);
    world.wait("1h");
    reply(&mut world, "pay.made", "late");
    reply(&mut world, "pay.failed", "refused");
    sent(&mut world);
    world.act("officer", "again").unwrap();
    assert_eq!(
        sent(&mut world),
        ["pay.requested silent", "pay.requested refused"]
    );
    let is_same =
        ["late", "silent", "refused"].map(|key| before.contains(&item(&world, key).operation));
    assert_eq!(is_same, [true, true, false]);
}

#[test]
fn a_stuck_item_that_turns_out_to_stand_takes_the_place_of_its_next_attempt() {
    let mut world = World::open(
        &without_undo().replace("    peer: payments", "    give_up: 10m\n    peer: payments"),
        lines(&["a"]),
    );
    let stuck = item(&world, "a").operation;
    world.wait("10m");
    world.act("officer", "again").unwrap();
    sent(&mut world);
    world
        .operate(Intervention::ResolveAttempt(stuck, Resolution::Done))
        .unwrap();
    assert!(sent(&mut world).is_empty());
    assert_eq!(world.case.state, "paid");
}

#[test]
fn a_list_that_cannot_be_gone_through_is_refused_with_the_reason() {
    let many: Vec<String> = (0..1001).map(|n| n.to_string()).collect();
    for (data, reason) in [
        (lines(&["a", "b", "a"]), "items 1 and 3 have the same key"),
        (
            json!({"lines": [{"id": 1}, {"id": "1"}]}),
            "items 1 and 2 have the same key",
        ),
        (
            json!({"lines": [{"id": null}]}),
            "the key of item 1 must be",
        ),
        (
            lines(&many.iter().map(String::as_str).collect::<Vec<_>>()),
            "takes at most 1000",
        ),
    ] {
        let refusal = World::unopened(case_type(PAYROLL).unwrap())
            .act_with("applicant", "create", data)
            .unwrap_err();
        assert!(refusal.to_string().contains(reason), "{refusal}");
    }
    for data in [lines(&[]), json!({"lines": [{"id": "a", "skip": true}]})] {
        let world = World::open(PAYROLL, data);
        assert_eq!(
            (world.case.state.as_str(), status(&world)),
            ("paid", AttemptStatus::Done)
        );
    }
}

#[test]
fn hundreds_of_resends_in_one_tick_do_not_park_the_timeout() {
    let many: Vec<String> = (0..300).map(|n| n.to_string()).collect();
    let mut world = World::open(
        PAYROLL,
        lines(&many.iter().map(String::as_str).collect::<Vec<_>>()),
    );
    world.now += chrono::TimeDelta::hours(2);
    let tick = Tick {
        trace: casework::telemetry::Trace::fresh(),
        heard_until: world.now,
    };
    world.apply(&Input::Tick(tick)).unwrap();
    assert_eq!(
        (world.case.state.as_str(), world.case.needs_attention()),
        ("review", false)
    );
}

#[tokio::test]
async fn many_items_are_stored_apart_answered_on_two_instances_hidden_and_erased() {
    let mut app = TestApp::start_with(Setup {
        types: vec![("payroll", PAYROLL.into())],
        ..Setup::default()
    })
    .await;
    app.add_instance().await;
    let mut requests = app.bus.subscribe("requests", "pay.requested").await;
    let ids: Vec<String> = (0..100).map(|n| format!("secret-{n}")).collect();
    let data = lines(&ids.iter().map(String::as_str).collect::<Vec<_>>());
    let case = app
        .as_applicant()
        .create("payroll", data)
        .await
        .expect(202)
        .case();
    assert_eq!(app.count("case_parts").await, 100);
    for _ in 0..100 {
        let request = requests.next().await;
        app.bus
            .reply("payments", "pay.made", &request, request["data"].clone())
            .await;
    }
    let paid = app.until_state(&case, "paid").await;
    assert_eq!(paid["data"]["paid"], 100);
    assert_eq!(each(&paid["steps"]["pay"]["items"], "key"), json!(ids));
    assert_eq!(paid["steps"]["pay"]["items"][7]["result"]["id"], "secret-7");
    assert_eq!(
        app.as_officer().get("/v1/cases/payroll").await.body["items"][0]["steps"],
        paid["steps"]
    );
    let of_clerk = app
        .as_user("clerk-1", &["clerk"], None)
        .read(&case)
        .await
        .body;
    assert_eq!(
        (
            &of_clerk["steps"]["pay"]["items"][0]["key"],
            &of_clerk["steps"]["pay"]["status"]
        ),
        (&Value::Null, &json!("done"))
    );

    let operator = app.as_user("operator-1", &["operator"], None);
    operator
        .post(&case.ops("erasure"), json!({"reason": "asked"}))
        .await
        .expect(200);
    assert_eq!(app.count("case_parts where part like '%secret%'").await, 0);
    assert!(
        app.command("verify")
            .output()
            .await
            .unwrap()
            .status
            .success()
    );
}

#[tokio::test]
async fn each_items_task_is_listed_once_and_completed_by_its_own_href() {
    let payroll = without_undo();
    let (start, _) = payroll.split_once("    peer: payments").unwrap();
    let with_tasks = format!("{start}    task: {{roles: [officer]}}\n")
        .replace("    failed: {to: review}\n", "");
    let app = TestApp::start_with(Setup {
        types: vec![("payroll", with_tasks)],
        ..Setup::default()
    })
    .await;
    let case = app
        .as_applicant()
        .create("payroll", lines(&["a", "b", "c"]))
        .await
        .expect(201)
        .case();
    let officer = app.as_officer();
    let tasks = officer.get("/v1/tasks").await.body["items"].take();
    let href = |n: usize| tasks[n]["href"].as_str().unwrap();
    officer
        .post(&href(0).replace('?', "/claim?"), json!({}))
        .await
        .expect(200);
    assert_eq!(
        each(&officer.get("/v1/tasks").await.body["items"], "key"),
        json!(["a", "b", "c"])
    );

    officer
        .post(href(2).split('?').next().unwrap(), json!({}))
        .await
        .expect(409);
    officer.post(href(2), json!({})).await.expect(200);
    officer.post(href(2), json!({})).await.expect(409);
    let items = officer.read(&case).await.body["steps"]["pay"]["items"].take();
    assert_eq!(
        each(&items, "status"),
        json!(["pending", "pending", "done"])
    );
}
