//! Playing stored cases through a changed type, and writing one as a scenario.

use crate::support::cli::edited;
use crate::support::*;

const GRANT: &str = "
type: grant
version: 1
prefix: GR
data:
  type: object
  required: [amount]
  properties:
    amount: {type: integer}
    secret: {type: string, x-read: [doctor]}
access: {all: [officer, doctor], audit: [doctor]}
create: {roles: [officer, doctor], gates: [solvent], budget: 10s, to: scoring}
states:
  scoring:
    await: [risk]
    done: [{if: steps.risk.result.score > 50, to: refused}, {to: open}]
    timeout: {after: 24h, to: open}
  open: {}
  granted: {final: true}
  refused: {final: true}
actions:
  grant: {from: [open], roles: [officer, doctor], require: [{that: data.amount < 1000, else: Too much}], to: granted}
gates:
  solvent: {peer: registry, get: /solvent, pass: response.limit >= data.amount, else: Not solvent}
steps:
  risk: {peer: risk, done: risk.calculated}
";

/// GR-1 to GR-4 have the amounts 100 to 400, and the scores 15 to 60. All but the last are granted.
async fn with_four_cases() -> (TestApp, Vec<Case>) {
    let app = TestApp::start_with(Setup {
        types: vec![("grant", GRANT.into())],
        ..Setup::default()
    })
    .await;
    app.stub.on(
        "/registry/solvent",
        Reaction::Json(json!({"limit": 500, "debts": "UNREAD"})),
    );
    let mut asked = app
        .bus
        .subscribe("events", "case.grant.state.scoring")
        .await;
    let mut cases = Vec::new();
    for count in 1..=4 {
        let case = app
            .as_officer()
            .create("grant", json!({"amount": count * 100}))
            .await
            .case();
        app.bus
            .reply(
                "risk",
                "risk.calculated",
                &asked.next().await,
                json!({"score": count * 15}),
            )
            .await;
        app.until_state(&case, if count < 4 { "open" } else { "refused" })
            .await;
        if count < 4 {
            app.as_officer().act(&case, "grant").await.expect(200);
        }
        cases.push(case);
    }
    (app, cases)
}

async fn backtest(caller: &Caller, old: &str, new: &str) -> (Value, Value) {
    let job = caller
        .job(
            "/v1/ops/backtests",
            json!({"definition": edited(GRANT, old, new)}),
        )
        .await;
    (job["summary"].clone(), caller.report(&job).await)
}

#[tokio::test]
async fn exactly_the_cases_that_a_new_rule_reaches_differ_and_nothing_changes() {
    let (app, _) = with_four_cases().await;
    let operator = app.as_user("op", &["operator", "doctor"], None);
    let entries = app.count("history").await;
    for (old, new, numbers, endings, input) in [
        ("version: 1", "version: 2", json!([]), Value::Null, ""),
        (
            "score > 50",
            "score > 20",
            json!(["GR-2", "GR-3"]),
            json!({"granted -> refused": 2}),
            "risk.calculated",
        ),
        (
            "score > 50",
            "score > 60",
            json!(["GR-4"]),
            json!({"refused -> open": 1}),
            "risk.calculated",
        ),
        (
            "amount < 1000",
            "amount < 300",
            json!(["GR-3"]),
            json!({"granted -> open": 1}),
            "grant",
        ),
    ] {
        let (summary, report) = backtest(&operator, old, new).await;
        assert_eq!(
            (each(&report, "number"), &summary["endings"]),
            (numbers, &endings),
            "{new}: {report}"
        );
        let lines = report.as_array().unwrap();
        assert!(
            lines
                .iter()
                .all(|line| line["outcome"] == "differ" && line["parting"]["input"] == input),
            "{report}"
        );
        assert_eq!(summary["same"], 4 - lines.len());
    }
    let (summary, report) = backtest(&operator, ">= data.amount", ">= data.amount * 2").await;
    assert_eq!(
        (each(&report, "number"), &summary["differ"]),
        (json!(["GR-3", "GR-4"]), &json!(2)),
        "{report}"
    );
    assert_eq!(app.count("history").await, entries);
    assert_eq!(app.stub.calls("/registry/solvent").len(), 4);
}

#[tokio::test]
async fn what_was_never_recorded_is_not_guessed() {
    let (app, cases) = with_four_cases().await;
    let operator = app.as_user("op", &["operator", "doctor"], None);
    assert_eq!(
        app.count("history h where h::text like '%UNREAD%'").await,
        0
    );
    for (old, new, count, says) in [
        ("data.amount < 1000", "actor.claims.level > 2", 3, "level"),
        (
            ">= data.amount",
            ">= data.amount && !has(response.debts)",
            4,
            "debts",
        ),
        ("get: /solvent", "get: /bankrupt", 4, "never asked"),
        ("score > 50", "level > 50", 4, "level"),
        (
            "to: granted}",
            "gates: [solvent], budget: 10s, to: granted}",
            3,
            "the gate `solvent`",
        ),
    ] {
        let (summary, report) = backtest(&operator, old, new).await;
        assert!(
            summary["unknown"] == count
                && summary["differ"] == 0
                && report[0]["reason"].as_str().unwrap().contains(says),
            "{new}: {report}"
        );
    }
    operator
        .post(&cases[0].ops("erasure"), json!({"reason": "asked"}))
        .await
        .expect(200);
    let (_, report) = backtest(&operator, "version: 1", "version: 2").await;
    assert_eq!(each(&report, "reason"), json!(["it has been erased"]));
}

#[tokio::test]
async fn only_who_reads_all_of_a_case_may_play_it_and_that_is_recorded() {
    let (app, cases) = with_four_cases().await;
    let body = json!({"definition": GRANT});
    app.as_role("doctor")
        .post("/v1/ops/backtests", body.clone())
        .await
        .expect(403);
    for roles in [&["operator"][..], &["operator", "officer"]] {
        let caller = app.as_user("op", roles, None);
        let (summary, _) = backtest(&caller, "amount < 1000", "amount < 300").await;
        assert_eq!(
            json!([summary["refused"], summary["differ"], summary["same"]]),
            json!([4, 0, 0])
        );
        caller.get(&cases[0].ops("scenario")).await.expect(403);
    }
    let stranger = app.as_user("op", &["operator", "doctor"], Some("other"));
    assert_eq!(
        stranger.job("/v1/ops/backtests", &body).await["summary"]["same"],
        0
    );
    let operator = app.as_user("op", &["operator", "doctor"], None);
    operator
        .post("/v1/ops/backtests", json!({"definition": "type: ["}))
        .await
        .expect(422);
    operator.job("/v1/ops/backtests", &body).await;
    let accesses = operator
        .get(&cases[0].below("accesses"))
        .await
        .expect(200)
        .body;
    assert_eq!(each(&accesses["items"], "kind"), json!(["played"]));
}

#[tokio::test]
async fn the_commands_backtest_a_file_and_write_a_case_as_a_scenario_that_passes() {
    let (app, _) = with_four_cases().await;
    app.licence_awaiting_payment().await;
    let run = async |name, arguments: &[&str]| {
        let output = app
            .command(name)
            .args(arguments)
            .env("CASEWORK_URL", &app.instances[0].url)
            .output()
            .await
            .unwrap();
        (
            output.status.success(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    };
    for number in ["GR-2", "GR-4", "LIC-1"] {
        let (passed, printed) = run("test", &["--from", number]).await;
        assert!(passed && printed.contains("1 passed"), "{printed}");
    }
    let people = app.as_officer().get("/v1/people").await.expect(200).body;
    assert!(
        !each(&people["items"], "id")
            .as_array()
            .unwrap()
            .contains(&json!("test")),
        "{people}"
    );
    assert!(
        run("test", &["--from", "GR-2"])
            .await
            .1
            .contains("exists already")
    );
    assert!(
        run("backtest", &["case-types/licence.yaml"])
            .await
            .1
            .contains("1 same, 0 differ, 0 unknown")
    );

    app.write_type("grant", &edited(GRANT, "score > 50", "score > 20"));
    let (_, printed) = run(
        "backtest",
        &["case-types/grant.yaml", "--filter", "state=granted"],
    )
    .await;
    assert!(
        printed.contains("GR-2: granted -> refused") && printed.contains("1 same, 2 differ"),
        "{printed}"
    );
    assert!(!run("test", &["scenarios/GR-2.yaml"]).await.0);
}

#[tokio::test]
async fn a_scenario_keeps_who_was_picked_and_which_document_was_meant() {
    let text = "
type: file
version: 1
data: {type: object}
access: {all: [officer], work: [officer]}
documents: {proof: {upload: [officer], verify: [officer]}}
create: {roles: [officer], to: open}
states: {open: {}, closed: {final: true}}
actions:
  deal: {from: [open], roles: [officer], assign: {team: officer, to: least_busy}}
  close:
    from: [open]
    roles: [officer]
    require: [{that: 'documents.exists(d, d.verified && d.size > 5)', else: Verify first}]
    to: closed
";
    let app = TestApp::start_with(Setup {
        types: vec![("file", text.into())],
        ..Setup::default()
    })
    .await;
    let [olga, otto] = ["olga", "otto"].map(|id| app.as_user(id, &["officer"], None));
    let busy = olga.create("file", json!({})).await.case();
    olga.post(&busy.below("claim"), json!({})).await.expect(200);
    let case = olga.create("file", json!({})).await.case();
    let upload = async |bytes: &str| {
        let sent = olga.with("content-type", "text/plain");
        sent.post_bytes(&case.below("documents?kind=proof&name=proof.txt"), bytes)
            .await
            .expect(201)
            .header("location")
            .unwrap()
            .to_owned()
    };
    let first = upload("long enough").await;
    upload("tiny").await;
    otto.post(&format!("{first}/verify"), json!({}))
        .await
        .expect(200);
    olga.act(&case, "deal").await.expect(200);
    otto.act(&case, "close").await.assert_state("closed");

    let number = otto.read(&case).await.body["number"].take();
    let output = app
        .command("test")
        .args(["--from", number.as_str().unwrap()])
        .env("CASEWORK_URL", &app.instances[0].url)
        .output()
        .await
        .unwrap();
    assert!(output.status.success(), "{output:?}");
}
