//! A step that opens a case of its own.

use nix::sys::signal::Signal;

use crate::support::*;

const ORDER: &str = "
type: job
version: 1
access: {all: [officer]}
data: {type: object, properties: {sizes: {type: array}, results: {type: array}}}
create: {roles: [officer], to: working}
states:
  working:
    await: [part]
    done: {set: {results: \"${steps.part.items.map(each, each.result)}\"}, to: finished}
    failed: {to: failed}
  finished: {final: true}
  failed: {final: true}
  cancelled: {final: true}
actions:
  cancel: {from: all, roles: [officer], undo: [part], to: cancelled}
steps:
  part: {each: \"${data.sizes}\", key: \"${item}\", case: part, data: {size: \"${item}\"}, failed: [scrapped], undo: {action: stop}}
";

const PART: &str = "
type: part
version: 1
access: {all: [officer]}
data: {type: object, required: [size], properties: {size: {type: integer, minimum: 0}}}
publish: {double: \"${data.size * 2}\"}
create: {roles: [], then: [{if: data.size >= 100, to: made}, {to: open}]}
states: {open: {}, made: {final: true}, scrapped: {final: true}, stopped: {final: true}}
actions:
  make: {from: [open], roles: [officer], to: made}
  scrap: {from: [open], roles: [officer], to: scrapped}
  stop: {from: [open], roles: [], to: stopped}
";

const NEST: &str = "
type: nest
version: 1
access: {all: [officer]}
create: {roles: [officer], to: waiting}
states: {waiting: {await: [inner], done: {to: closed}, failed: {to: closed}}, closed: {final: true}}
steps: {inner: {case: nest}}
";

async fn start() -> TestApp {
    TestApp::start_with(Setup {
        types: vec![
            ("job", ORDER.into()),
            ("part", PART.into()),
            ("nest", NEST.into()),
        ],
        ..Setup::default()
    })
    .await
}

/// The job, and its children in the order of their sizes.
async fn job(app: &TestApp, sizes: Value) -> (Case, Vec<Case>) {
    let officer = app.as_officer();
    let job = officer
        .create("job", json!({"sizes": sizes}))
        .await
        .expect(201)
        .case();
    app.until_count("inbox where status = 'pending'", 0).await;
    let mut page = officer
        .get(&format!("/v1/cases/part?linkedTo={}", job.number))
        .await
        .body;
    let children = page["items"].as_array_mut().unwrap();
    children.sort_by_key(|child| child["data"]["size"].as_i64());
    (job, children.iter().map(Case::of).collect())
}

#[tokio::test]
async fn the_step_is_done_when_its_children_close_and_has_what_they_publish() {
    let app = start().await;
    let officer = app.as_officer();
    let (job, parts) = job(&app, json!([1, 100])).await;
    let summary = officer.get(&job.below("explain")).await.body["summary"].take();
    assert_eq!(
        summary[0],
        "It waits for the `part` case that `part` (item 1) has opened to close."
    );
    assert_eq!(
        officer.get(&parts[0].below("links")).await.body["items"][0]["name"],
        "parent"
    );
    officer.create("part", json!({"size": 1})).await.expect(403);

    officer.act(&parts[0], "make").await.expect(200);
    let finished = app.until_state(&job, "finished").await;
    assert_eq!(
        finished["data"]["results"],
        json!([{"double": 2, "state": "made"}, {"double": 200, "state": "made"}])
    );
}

#[tokio::test]
async fn a_child_that_fails_ends_the_wait_and_its_siblings_are_undone() {
    let app = start().await;
    let (job, parts) = job(&app, json!([1, 2])).await;
    app.as_officer().act(&parts[0], "scrap").await.expect(200);
    app.until_state(&parts[1], "stopped").await;
    let failed = app
        .until(&job, "/steps/part/items/1/status", "undone")
        .await;
    assert_eq!(
        (&failed["state"], &failed["steps"]["part"]["status"]),
        (&json!("failed"), &json!("failed"))
    );
    assert_eq!(failed["needsAttention"], false);
}

#[tokio::test]
async fn a_child_that_cannot_be_opened_fails_the_step_with_the_reason() {
    let app = start().await;
    let (job, parts) = job(&app, json!([-1])).await;
    assert!(parts.is_empty());
    let failed = app.until_state(&job, "failed").await;
    assert!(
        failed["steps"]["part"]["items"][0]["reason"]
            .as_str()
            .unwrap()
            .contains("/data/size"),
        "{failed}"
    );

    // Opening it after all would make an orphan.
    let operator = app.as_user("operator-1", &["operator"], None);
    operator
        .job(
            "/v1/ops/inbox/retry",
            json!({"status": "rejected", "reason": "a test"}),
        )
        .await;
    assert_eq!(
        app.count("inbox where reason like '%retry its step%'")
            .await,
        1
    );
}

#[tokio::test]
async fn an_undo_that_the_child_refuses_needs_an_operator() {
    let app = start().await;
    let (job, _) = job(&app, json!([100])).await;
    app.until_state(&job, "finished").await;
    app.as_officer().act(&job, "cancel").await.expect(202);
    let stuck = app.until(&job, "/steps/part/status", "stuck").await;
    assert_eq!(
        stuck["steps"]["part"]["items"][0]["reason"],
        "`stop` is not possible in the state `made`"
    );
    assert_eq!(stuck["needsAttention"], true);
}

#[tokio::test]
async fn cases_that_open_each_other_stop_at_the_tenth_generation() {
    let app = start().await;
    let first = app.as_officer().create("nest", json!({})).await.case();
    app.until_state(&first, "closed").await;
    assert_eq!(app.count("cases where type = 'nest'").await, 11);
}

#[tokio::test]
async fn no_child_is_opened_twice_or_lost_when_instances_are_killed() {
    let mut app = start().await;
    app.add_instance().await;
    let sizes: Vec<u32> = (100..300).collect();
    let job = app
        .as_officer()
        .create("job", json!({"sizes": sizes}))
        .await
        .expect(201)
        .case();
    eventually("a first child", async || {
        (app.count("cases where type = 'part'").await > 0).then_some(())
    })
    .await;
    app.stop_instance(0, Signal::SIGKILL).await;
    let finished = app.until_state(&job, "finished").await;
    assert_eq!(finished["data"]["results"][199]["double"], 598);
    assert_eq!(app.count("cases where type = 'part'").await, 200);
    assert!(
        app.command("verify")
            .output()
            .await
            .unwrap()
            .status
            .success()
    );
}
