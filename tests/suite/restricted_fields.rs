//! `x-read`: who supplies a restricted field, where else its value shows, and what `check` says of it.

use casework::check::{Coverage, Scenarios, warnings};
use casework::config::YamlFile;
use nix::sys::signal::Signal;

use crate::support::*;

const FILE: &str = r#"
type: file
version: 1
data:
  properties:
    name: {type: string}
    code: {type: string, x-read: [doctor]}
    score: {type: integer, readOnly: true, x-read: [doctor]}
    lines: {items: {properties: {cents: {}, why: {x-read: [doctor]}}}}
search: [name, code]
access: {all: [clerk, doctor]}
create: {roles: [clerk, doctor], to: open}
states:
  open: {}
  closed: {final: true}
actions:
  edit: {from: [open], roles: [clerk, doctor], input: {additionalProperties: true}, set: "${input}"}
  type_in: {from: [open], roles: [clerk], input: {additionalProperties: true}, set: "${input}"}
  weigh: {from: [open], roles: [clerk], input: {properties: {kilos: {}, scale: {}}}, set: {score: "${input.kilos * 2}"}}
  tidy: {from: [open], roles: [clerk], input: {properties: {text: {}}}, set: {code: "${has(input.text) ? input.text : data.code}"}}
  close: {from: [open], roles: [clerk], to: closed}
lookups:
  meaning: {peer: parties, get: "/${data.code}"}
"#;

async fn start(text: &str) -> (TestApp, Case) {
    let app = TestApp::start_with(Setup {
        types: vec![("file", text.into())],
        ..Setup::default()
    })
    .await;
    let data = json!({"name": "Ada", "code": "PLANTED", "lines": [{"cents": 1, "why": "PLANTED"}]});
    let case = app
        .as_role("doctor")
        .create("file", data)
        .await
        .expect(201)
        .case();
    (app, case)
}

#[tokio::test]
async fn only_its_readers_supply_wipe_out_or_search_a_restricted_field() {
    let (app, case) = start(FILE).await;
    let (clerk, doctor) = (app.as_role("clerk"), app.as_role("doctor"));
    assert_eq!(
        clerk.read(&case).await.body["data"],
        json!({"name": "Ada", "lines": [{"cents": 1}]})
    );
    clerk
        .create("file", json!({"code": "x"}))
        .await
        .assert_problem(422, "invalid_input");
    for (input, pointer) in [
        (json!({"code": "x"}), "/code"),
        (json!({"code": null}), "/code"),
        (json!({"lines": [{"why": "x"}]}), "/lines/0/why"),
        (json!({"lines": []}), "/lines"),
    ] {
        let refused = clerk
            .act_with(&case, "edit", input)
            .await
            .assert_problem(422, "invalid_input");
        assert_eq!(refused.body["errors"][0]["pointer"], pointer);
    }
    clerk
        .act_with(&case, "tidy", json!({"text": "x"}))
        .await
        .expect(422);
    // One role may do the action and the other reads the field, which together is not enough.
    let both = app.as_user("both", &["clerk", "doctor"], None);
    both.act_with(&case, "type_in", json!({"code": "x"}))
        .await
        .expect(422);
    both.act_with(&case, "edit", json!({"code": "PLANTED-2", "name": "Bea"}))
        .await
        .expect(200);
    clerk
        .act_with(&case, "weigh", json!({"kilos": 70, "scale": "old"}))
        .await
        .expect(200);

    let history = clerk.history(&case).await;
    assert_eq!(
        (&history[1]["input"], &history[2]["input"]),
        (&json!({"name": "Bea"}), &json!({"scale": "old"}))
    );
    assert!(!history.to_string().contains("PLANTED"));
    assert_eq!(doctor.history(&case).await[2]["input"]["kilos"], 70);

    assert_eq!(
        doctor
            .numbers("/v1/cases/file?data.code=PLANTED-2&sort=data.code")
            .await,
        json!([case.number])
    );
    for query in ["data.code=PLANTED-2", "data.code.gte=P", "sort=data.code"] {
        clerk
            .get(&format!("/v1/cases/file?{query}"))
            .await
            .assert_problem(422, "invalid_input");
    }
    assert_eq!(clerk.numbers("/v1/cases?q=planted").await, json!([]));
    assert_eq!(clerk.numbers("/v1/cases?q=bea").await, json!([case.number]));

    app.stub
        .on("/parties", Reaction::Json(json!({"means": "PLANTED"})));
    let lookup = format!("{}?include=meaning", case.path);
    assert_eq!(
        clerk.get(&lookup).await.body["meta"]["missingFragments"],
        json!(["meaning"])
    );
    assert_eq!(
        doctor.get(&lookup).await.body["included"]["meaning"]["means"],
        "PLANTED"
    );
}

#[tokio::test]
async fn a_restriction_holds_for_older_cases_and_outlasts_the_version_that_made_it() {
    let open = FILE.replace(
        "code: {type: string, x-read: [doctor]}",
        "code: {type: string}",
    );
    let (mut app, case) = start(&open).await;
    let mut deploy = async |version: u32, text: &str| {
        app.stop_instance(0, Signal::SIGTERM).await;
        app.write_type(
            "file",
            &text.replace("version: 1", &format!("version: {version}")),
        );
        app.add_instance().await;
        let clerk = app.as_role("clerk");
        let seen = [
            clerk.read(&case).await.body["data"]["code"].take(),
            clerk.history(&case).await[0]["changes"]["code"].take(),
        ];
        (seen, clerk.numbers("/v1/cases?q=planted").await)
    };
    let hidden = ([Value::Null, Value::Null], json!([]));
    assert_eq!(deploy(2, FILE).await, hidden);
    assert_eq!(deploy(3, &open).await, hidden);
    let widened = FILE.replace(
        "string, x-read: [doctor]",
        "string, x-read: [doctor, clerk]",
    );
    assert_eq!(
        deploy(4, &widened).await.0,
        [json!("PLANTED"), json!("PLANTED")]
    );

    let migration = |set: Value| json!({"type": "file", "to": 4, "set": set, "reason": "Copy"});
    for set in [
        json!({"name": "${data.code}"}),
        json!({"name": "${string(size(data))}"}),
        json!({"code": null}),
    ] {
        app.as_operator()
            .post("/v1/ops/migrations", migration(set))
            .await
            .assert_problem(422, "invalid_input");
    }
    let trusted = app.as_user("trusted", &["operator", "doctor"], None);
    let job = trusted
        .job(
            "/v1/ops/migrations",
            migration(json!({"name": "${data.code}"})),
        )
        .await;
    assert_eq!(job["summary"], json!({"migrated": 1}));
}

#[test]
fn check_warns_where_the_type_passes_on_what_it_hides() {
    // The type reads optional fields without a guard, which other tests need.
    let warned = |text: &str| {
        let mut found = warnings(&definition(text).unwrap());
        found.retain(|each| !each.message.contains("can be absent"));
        format!("{found:?}")
    };
    assert_eq!(warned(FILE), "[]");
    assert_eq!(warned(INSURANCE), "[]");
    let close = |outcome: &str| FILE.replace("to: closed}", &format!("to: closed, {outcome}}}"));
    assert_eq!(
        warned(&close(r#"set: {code: "${data.code + data.name}"}"#)),
        "[]"
    );
    for (text, warning) in [
        (
            close(r#"set: {name: "${data.code}"}"#),
            "more roles can read the field",
        ),
        (
            close(r#"set: {name: "${data.lines[0].why}"}"#),
            "more roles can read the field",
        ),
        (
            close(r#"assign: "${data.code}""#),
            "all staff see who holds",
        ),
        (
            FILE.replace(
                "{properties: {text: {}}}",
                "{required: [text], properties: {text: {}}}",
            ),
            "none of its roles may supply",
        ),
        (
            close(r#"emit: {file.closed: {all: "${data}"}}"#),
            "every subscriber would get it",
        ),
        (
            format!(r#"{FILE}publish: {{code: "${{data.code}}"}}"#),
            "every subscriber would get it",
        ),
        (
            FILE.replace("string, x-read: [doctor]", "string, x-read: [docter]"),
            "did you mean `doctor`",
        ),
        (
            INSURANCE.replace("runs_in: [assessing, advising, ", "runs_in: [assessing, "),
            "can tell them apart",
        ),
        (
            INSURANCE.replace(
                "result.diagnosis}\"}",
                "result.diagnosis}\", reason: \"${steps.medical_advice.result.remarks}\"}",
            ),
            "more roles can read",
        ),
    ] {
        assert!(
            warned(&text).contains(warning),
            "{warning}: {}",
            warned(&text)
        );
    }
}

#[test]
fn a_mark_that_would_hide_nothing_is_refused() {
    for (old, new, mistake) in [
        (
            "x-read: [siu, manager]",
            "x-read: siu",
            "is a list of roles",
        ),
        (
            "x-read: [siu, manager]",
            "x-reads: [siu]",
            "did you mean `x-read`",
        ),
        (
            "x-read: [siu, manager]",
            "x-readers: [siu]",
            "did you mean `x-read`",
        ),
        (
            "5000, x-read: [medical_adviser]}",
            "5000, xread: [medical_adviser]}",
            "did you mean `x-read`",
        ),
        (
            "investigation, shown_as: assessing",
            "investigation, shown_as: asessing",
            "did you mean `assessing`",
        ),
        (
            "investigation, shown_as: assessing",
            "investigation, shown_as: proposed",
            "has `shown_as` itself",
        ),
        (
            "investigation, shown_as: assessing",
            "investigation, shown_as: paid",
            "only as a final one",
        ),
        (
            "Being assessed}",
            "Being assessed, retain: 1 year}",
            "only a final state",
        ),
        (
            "{role: medical_adviser, when: tasked}",
            "medical_adviser, {role: siu, when: tasked}",
            "no task is for this role",
        ),
        ("when: tasked", "when: asked", "tasked"),
        (
            "audit: [privacy_officer, manager]",
            "audit: [holder]",
            "role in `all`",
        ),
        ("audit: [reads]", "audit: [writes]", "reads"),
    ] {
        assert!(INSURANCE.contains(old), "{old}");
        let said = definition(&INSURANCE.replace(old, new))
            .err()
            .expect(new)
            .to_string();
        assert!(said.contains(mistake), "{said}");
    }
}

#[test]
fn a_scenario_cannot_pass_by_expecting_the_absence_of_something_misspelt() {
    let definitions = [definition(INSURANCE).unwrap()];
    let scenarios = include_str!("../../examples/scenarios/claim.yaml");
    for (old, new, meant) in [
        (
            "medical_adviser: null\n",
            "medical_advisor: null\n",
            "medical_adviser",
        ),
        (
            "hanna: {data: {medical: null}}",
            "hanna: {data: {medicl: null}}",
            "medical",
        ),
        (
            "hanna: {data: {medical: null}}",
            "hanna: {dta: null}",
            "data",
        ),
    ] {
        let file = YamlFile::new("claim.yaml", &scenarios.replacen(old, new, 1));
        let verdicts =
            Scenarios::run(&file, &config(), &definitions, &mut Coverage::default()).unwrap();
        assert!(
            format!("{:?}", verdicts[0].failure).contains(&format!("did you mean `{meant}`")),
            "{new}"
        );
    }
}
