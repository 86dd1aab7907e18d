//! What an `own` caller can learn of a case, through any answer, count, order or cache.

use nix::sys::signal::Signal;

use crate::support::*;

const GRANT: &str = r#"
type: grant
version: 1
data:
  type: object
  properties:
    name: {type: string}
    finding: {type: string, readOnly: true}
    contact: {type: object, properties: {phone: {}, flag: {x-internal: true}}}
search: [name, finding]
access: {all: [officer], own: [applicant], work: [officer]}
documents: {proof: {upload: [applicant, officer], verify: [officer]}}
create: {roles: [applicant], to: open}
states: {open: {}, decided: {}, closed: {final: true}}
actions:
  assess: {from: [open], roles: [officer], set: {finding: suspected}}
  flag: {from: [open], roles: [officer], set: {contact: {flag: PLANTED}}, start: [fraud, PLANTED], to: open}
  decide: {from: [open], roles: [officer], to: decided}
  amend: {from: any, roles: [applicant], input: {additionalProperties: true}, set: "${input}"}
  broken: {from: any, roles: [applicant], require: [{that: steps.fraud.result.PLANTED > 1, else: Refused}]}
  gated: {from: any, roles: [applicant], gates: [hold], budget: 10s}
  later:
    from: any
    roles: [applicant]
    require: [{that: "now > case.createdAt + duration('1h')", else: Too early}]
gates: {hold: {peer: registry, get: /holds, pass: "true", else: Refused}}
steps:
  fraud: {peer: risk, request: fraud.asked, done: fraud.scored, failed: fraud.failed}
  PLANTED: {task: {roles: [officer], due: 1h}}
deadlines: {term: {within: 30 days, runs_in: [open]}}
"#;

async fn start() -> TestApp {
    TestApp::start_with(Setup {
        types: vec![("grant", GRANT.into())],
        ..Setup::default()
    })
    .await
}

async fn open(app: &TestApp) -> Case {
    app.as_applicant()
        .create("grant", json!({"name": "Ada", "contact": {"phone": 1}}))
        .await
        .case()
}

/// All that the office can do to a case without its applicant seeing a change.
async fn work_behind_the_scenes(app: &TestApp, case: &Case) {
    let officer = app.as_officer();
    officer
        .post(&case.below("claim"), json!({}))
        .await
        .expect(200);
    officer
        .post(&case.below("notes"), json!({"text": "PLANTED"}))
        .await
        .expect(201);
    officer
        .upload(case, "kind=proof&name=PLANTED", "text/plain", "x")
        .await
        .expect(201);
    officer.act(case, "flag").await.expect(200);
    app.bus.tell("risk", "fraud.failed", case).await;
    app.until(case, "/needsAttention", true).await;
    let hold = json!({"held": true, "reason": "PLANTED"});
    app.as_operator()
        .post(&case.ops("legal-hold"), hold)
        .await
        .expect(200);
}

#[tokio::test]
async fn hidden_work_changes_no_answer_to_an_applicant() {
    let app = start().await;
    let (applicant, case, younger) = (app.as_applicant(), open(&app).await, open(&app).await);
    let below = [
        "",
        "/status",
        "/history",
        "/explain",
        "/notes",
        "/documents",
    ]
    .map(|rest| format!("{}{rest}", case.path));
    let soon = (chrono::Utc::now() + chrono::TimeDelta::days(1))
        .date_naive()
        .succ_opt()
        .unwrap();
    let lists = [
        "sort=updatedAt&limit=1",
        "sort=-updatedAt&limit=1",
        "sort=-dueAt&limit=1",
        "sort=dueAt&limit=1",
        "needsAttention=true",
        "needsAttention=false",
        "assignee=none",
        &format!("dueBefore={soon}"),
    ]
    .map(|query| format!("/v1/cases/grant?count=true&{query}"));
    let answers = async || {
        let mut answers = Vec::new();
        for path in below.iter().chain(&lists) {
            let answer = applicant.get(path).await.expect(200);
            answers.push((path, answer.header("etag").map(str::to_owned), answer.body));
        }
        answers
    };
    let before = answers().await;
    work_behind_the_scenes(&app, &case).await;
    assert_eq!(answers().await, before);

    let page = applicant
        .get("/v1/cases/grant?sort=updatedAt&limit=1")
        .await
        .body;
    let next = format!(
        "/v1/cases/grant?sort=updatedAt&cursor={}",
        page["next"].as_str().unwrap()
    );
    assert_eq!(applicant.numbers(&next).await, json!([younger.number]));
}

#[tokio::test]
async fn an_applicants_version_and_sequence_count_what_they_see() {
    let app = start().await;
    let (applicant, officer, case) = (app.as_applicant(), app.as_officer(), open(&app).await);
    work_behind_the_scenes(&app, &case).await;
    let upload = applicant
        .upload(&case, "kind=proof&name=mine", "text/plain", "x")
        .await;
    assert_eq!(upload.body["case"]["version"], 2);
    let verify = format!(
        "{}/verify",
        upload.body["document"]["href"].as_str().unwrap()
    );
    officer.post(&verify, json!({})).await.expect(200);
    officer.act(&case, "decide").await.expect(200);

    let stale = applicant
        .with("if-match", "3")
        .act_with(&case, "amend", json!({"name": "B"}))
        .await;
    assert!(
        stale.assert_problem(412, "stale_version").body["detail"]
            .as_str()
            .unwrap()
            .ends_with("now 4")
    );
    applicant
        .with("if-match", "\"4\"")
        .act_with(&case, "amend", json!({"name": "B"}))
        .await
        .expect(200);

    let history = applicant.history(&case).await;
    assert_eq!(each(&history, "sequence"), json!([1, 2, 3, 4, 5]));
    assert_eq!(
        each(&history, "name"),
        json!(["create", "upload", "update", "update", "amend"])
    );
    assert_eq!(
        (&history[3]["cause"], &history[3]["to"]),
        (&json!("office"), &json!("decided"))
    );
    let mut paged = Vec::new();
    let mut query = "limit=2".to_owned();
    loop {
        let page = applicant
            .get(&case.below(&format!("history?{query}")))
            .await
            .body;
        paged.extend(page["items"].as_array().unwrap().clone());
        let Some(next) = page["next"].as_str() else {
            break;
        };
        query = format!("limit=2&cursor={next}");
    }
    assert_eq!(json!(paged), history);
}

#[tokio::test]
async fn a_refusal_names_no_step_peer_or_internal_field_to_an_applicant() {
    let app = start().await;
    let (applicant, case) = (app.as_applicant(), open(&app).await);
    app.stub.on("/registry", Reaction::Status(500));
    let told = json!([
        applicant
            .act(&case, "broken")
            .await
            .assert_problem(422, "expression_failed")
            .body,
        applicant
            .act(&case, "gated")
            .await
            .assert_problem(503, "dependency_unavailable")
            .body,
        applicant.read(&case).await.body,
        applicant.history(&case).await,
        applicant.get("/v1/case-types/grant").await.body["tasks"],
    ]);
    for hidden in ["PLANTED", "fraud", "registry"] {
        assert!(!told.to_string().contains(hidden), "{told}");
    }
    let supplied = applicant
        .act_with(&case, "amend", json!({"contact": {"flag": 1}}))
        .await;
    assert_eq!(
        supplied.expect(422).body["errors"][0]["detail"],
        "is not a known field"
    );
}

#[tokio::test]
async fn a_cached_view_is_good_only_for_the_same_view() {
    let app = start().await;
    let (applicant, officer, case) = (app.as_applicant(), app.as_officer(), open(&app).await);
    let of_officer = officer.read(&case).await;
    assert_eq!(
        of_officer.header("vary"),
        Some("authorization, accept-language")
    );
    let tag = of_officer.header("etag").unwrap();
    officer
        .with("if-none-match", tag)
        .read(&case)
        .await
        .expect(304);
    let of_applicant = applicant
        .with("if-none-match", tag)
        .read(&case)
        .await
        .expect(200);

    // An hour passes, which makes `later` possible and leaves the version as it is.
    app.sql("update cases set created_at = created_at - interval '2 hours'")
        .await;
    let later = applicant
        .with("if-none-match", of_applicant.header("etag").unwrap())
        .read(&case)
        .await
        .expect(200);
    assert_eq!(later.body["version"], of_applicant.body["version"]);
    applicant
        .with("if-match", later.header("etag").unwrap())
        .act(&case, "later")
        .await
        .expect(200);
}

#[tokio::test]
async fn the_words_of_a_field_that_has_become_internal_find_nothing() {
    let mut app = start().await;
    let case = open(&app).await;
    app.as_officer().act(&case, "assess").await.expect(200);
    assert_eq!(
        app.as_applicant().numbers("/v1/cases?q=suspected").await,
        json!([case.number])
    );
    app.stop_instance(0, Signal::SIGTERM).await;
    let second = GRANT
        .replace("version: 1", "version: 2")
        .replace("readOnly: true", "readOnly: true, x-internal: true");
    app.write_type("grant", &second);

    // The lock keeps the case from being indexed again, and so keeps its old words.
    let mut lock = app.database.begin().await.unwrap();
    sqlx::query("select from cases for update")
        .execute(&mut *lock)
        .await
        .unwrap();
    app.add_instance().await;
    let applicant = app.as_applicant();
    let early = applicant.get("/v1/cases?q=suspected&count=true").await.body;
    assert_eq!(
        (&early["total"], &early["meta"]),
        (&json!(0), &json!({"partial": true}))
    );
    let old_type = applicant.get("/v1/case-types/grant?version=1").await.body;
    assert!(!old_type.to_string().contains("finding"), "{old_type}");
    lock.rollback().await.unwrap();

    let complete = async || {
        Some(applicant.get("/v1/cases?q=ada").await.body).filter(|page| page.get("meta").is_none())
    };
    assert_eq!(
        each(&eventually("the index", complete).await["items"], "number"),
        json!([case.number])
    );
    assert_eq!(applicant.numbers("/v1/cases?q=suspected").await, json!([]));
}

#[tokio::test]
async fn an_applicant_neither_writes_nor_wipes_an_internal_part_of_a_field() {
    let text = GRANT.replace("  decide:", "  move: {from: any, roles: [applicant], input: {properties: {contact: {type: object}}}, set: \"${input}\"}\n  decide:");
    let app = TestApp::start_with(Setup {
        types: vec![("grant", text)],
        ..Setup::default()
    })
    .await;
    let case = open(&app).await;
    app.as_officer().act(&case, "flag").await.expect(200);
    for (action, contact, status) in [
        ("move", json!({"flag": "mine"}), 422),
        ("move", json!({"flag": null}), 422),
        ("amend", json!({"flag": "mine"}), 422),
        ("amend", json!(null), 422),
        ("move", json!({"phone": 2}), 200),
        ("amend", json!({"phone": 3}), 200),
    ] {
        app.as_applicant()
            .act_with(&case, action, json!({"contact": contact}))
            .await
            .expect(status);
    }
    app.until(
        &case,
        "/data/contact",
        json!({"phone": 3, "flag": "PLANTED"}),
    )
    .await;
}

#[tokio::test]
async fn an_export_is_not_given_to_a_creator_who_has_lost_a_role() {
    let app = start().await;
    open(&app).await;
    let officer = app.as_user("pat", &["officer", "applicant"], None);
    let job = officer
        .job("/v1/exports", json!({"type": "grant", "format": "jsonl"}))
        .await;
    let result = job["resultUrl"].as_str().unwrap();
    officer.get(result).await.expect(200);
    app.as_user("pat", &["applicant"], None)
        .get(result)
        .await
        .expect(404);
}
