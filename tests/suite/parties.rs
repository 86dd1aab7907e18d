//! Each party to the insurance claim sees its own part, through every route and page.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::privacy::everything;
use crate::project::{interrupt, until_printed, url_in};
use crate::support::*;

/// Each planted value, with the roles that may read it.
const PLANTED: [(&str, &[&str]); 14] = [
    (
        "PLANTED-STORY",
        &[
            "holder",
            "broker",
            "handler",
            "manager",
            "siu",
            "privacy_officer",
            "medical_adviser",
        ],
    ),
    ("PLANTED-INJURY", &["holder", "medical_adviser"]),
    ("PLANTED-AMENDED", &["holder", "medical_adviser"]),
    ("PLANTED-DIAGNOSIS", &["medical_adviser"]),
    ("PLANTED-REMARK", &["medical_adviser"]),
    ("PLANTED-SUSPICION", STAFF),
    ("PLANTED-NOTE", STAFF),
    ("PLANTED-FINDINGS", &["siu", "manager"]),
    (
        "PLANTED-EVIDENCE",
        &["holder", "broker", "handler", "manager", "siu"],
    ),
    ("PLANTED-XRAY", &["holder", "medical_adviser"]),
    ("PLANTED-LETTER", &["holder", "handler", "manager"]),
    ("PLANTED-REPLY", STAFF),
    ("PLANTED-REASON", STAFF_AND_OPERATOR),
    ("investigating", STAFF_AND_OPERATOR),
];
const STAFF: &[&str] = &[
    "handler",
    "manager",
    "siu",
    "privacy_officer",
    "medical_adviser",
];
const STAFF_AND_OPERATOR: &[&str] = &[
    "handler",
    "manager",
    "siu",
    "privacy_officer",
    "medical_adviser",
    "operator",
];
const ROLES: [&str; 8] = [
    "holder",
    "broker",
    "handler",
    "manager",
    "siu",
    "privacy_officer",
    "medical_adviser",
    "operator",
];

/// A claim that has been through every hand, with the ids of its documents and its message.
async fn planted_claim(app: &TestApp) -> (Case, Vec<String>) {
    let [holder, broker, handler, manager, siu, _, adviser, operator] =
        ROLES.map(|role| app.as_role(role));
    let case = app
        .insurance_claim(json!({"description": "PLANTED-STORY", "medical": "PLANTED-INJURY"}))
        .await;
    holder
        .act_with(&case, "amend", json!({"medical": "PLANTED-AMENDED"}))
        .await
        .expect(200);
    handler.act(&case, "ask_advice").await.expect(200);
    let advice =
        json!({"covered": true, "diagnosis": "PLANTED-DIAGNOSIS", "remarks": "PLANTED-REMARK"});
    adviser
        .post(&case.below("tasks/medical_advice"), advice)
        .await
        .expect(200);
    handler
        .act_with(&case, "refer", json!({"suspicion": "PLANTED-SUSPICION"}))
        .await
        .expect(200);
    siu.act_with(&case, "conclude", json!({"findings": "PLANTED-FINDINGS"}))
        .await
        .expect(200);
    handler
        .post(&case.below("notes"), json!({"text": "PLANTED-NOTE"}))
        .await
        .expect(201);
    let mut things = vec![
        broker.file(&case, "evidence", "PLANTED-EVIDENCE").await,
        adviser.file(&case, "medical_report", "PLANTED-XRAY").await,
        handler.file(&case, "letter", "PLANTED-LETTER").await,
    ];
    let mut payments = app
        .bus
        .subscribe("requests", "claim-payment.requested")
        .await;
    handler
        .act_with(&case, "propose", json!({"cents": 100}))
        .await
        .expect(200);
    manager.act(&case, "approve").await.expect(202);
    let refusal = json!({"reason": "PLANTED-REASON", "account": "PLANTED-REPLY"});
    app.bus
        .reply(
            "payments",
            "claim-payment.refused",
            &payments.next().await,
            refusal,
        )
        .await;
    manager
        .waiting()
        .status(&case)
        .await
        .assert_state("proposed");
    manager
        .act_with(&case, "refer", json!({"suspicion": "Again"}))
        .await
        .expect(200);
    things.push(operator.get("/v1/ops/inbox").await.body["items"][0].take());
    (
        case,
        things
            .iter()
            .map(|each| each["id"].as_str().unwrap().into())
            .collect(),
    )
}

#[track_caller]
fn assert_finds_only_its_own(role: &str, seen: &str) {
    let found: BTreeSet<_> = PLANTED
        .iter()
        .map(|(value, _)| *value)
        .filter(|value| seen.contains(value))
        .collect();
    let allowed = PLANTED
        .iter()
        .filter(|(_, readers)| readers.contains(&role));
    assert_eq!(found, allowed.map(|(value, _)| *value).collect(), "{role}");
}

#[tokio::test]
async fn no_route_shows_a_role_what_it_may_not_read() {
    let app = TestApp::insurance().await;
    let (case, ids) = planted_claim(&app).await;
    let ids = ids.iter().map(String::as_str).collect_vec();
    for role in ROLES {
        assert_finds_only_its_own(role, &everything(&app.as_role(role), &case, &ids).await);
    }
    let untasked = app.as_user("another", &["medical_adviser"], None);
    assert!(!everything(&untasked, &case, &ids).await.contains("PLANTED"));
    let operating_handler = app.as_user("both", &["handler", "operator"], None);
    assert_finds_only_its_own(
        "handler",
        &everything(&operating_handler, &case, &ids).await,
    );
}

#[tokio::test]
async fn no_page_shows_a_role_what_it_may_not_read() {
    let app = TestApp::insurance().await;
    let (case, ids) = planted_claim(&app).await;
    // Only `dev` lets a test choose who signs in.
    let (dev, printed) = until_printed(&mut app.command("dev"), "/console").await;
    let url = url_in(&printed);
    let console = format!(
        "{}/console",
        url.trim_end_matches('/').trim_end_matches("/console")
    );
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .redirect(reqwest::redirect::Policy::none());
    let client = client.build().unwrap();
    let of_case = format!("cases/claim/{}", case.id);
    let mut pages = [
        "",
        "/tasks",
        "/jobs",
        "/ops",
        "/ops/types/claim",
        "/ops/types/claim/diagram",
        "/ops/inbox?status=applied",
        "/do/cases/claim",
    ]
    .map(String::from)
    .to_vec();
    pages.extend([
        format!("/{of_case}"),
        format!("/{of_case}/diagram"),
        format!("/ops/{of_case}"),
        format!("/do/{of_case}/actions/amend"),
    ]);
    pages.extend(ids.iter().flat_map(|id| {
        [
            format!("/files/{of_case}/documents/{id}"),
            format!("/ops/inbox/{id}"),
        ]
    }));
    for role in ROLES {
        let form = [("id", &*format!("{role}-1")), ("role", role)];
        let signed_in = client
            .post(format!("{console}/sign-in"))
            .header("sec-fetch-site", "same-origin")
            .form(&form)
            .send()
            .await
            .unwrap();
        let cookies = signed_in.headers().get_all("set-cookie").iter();
        let cookie = cookies
            .map(|cookie| cookie.to_str().unwrap().split(';').next().unwrap())
            .join("; ");
        let mut seen = String::new();
        for page in &pages {
            let answer = client
                .get(format!("{console}{page}"))
                .header("cookie", &cookie)
                .send()
                .await
                .unwrap();
            assert!(
                matches!(answer.status().as_u16(), 200 | 403 | 404),
                "{role} {page}: {}",
                answer.status()
            );
            seen += &answer
                .text()
                .await
                .unwrap()
                .replace("Under investigation", "investigating")
                .replace("Investigating", "investigating");
        }
        assert!(
            seen.contains(&case.number) || seen.contains(&case.id),
            "{role}"
        );
        assert_eq!(seen.contains("PLANTED-STORY"), role != "operator", "{role}");
        for (value, readers) in PLANTED {
            assert!(
                readers.contains(&role) || !seen.contains(value),
                "{role} found {value}"
            );
        }
    }
    interrupt(dev).await;
}

/// An answer without what may differ between two cases: ids, times, `completed` and the allowed actions.
fn comparable(value: &Value, case: &Case) -> Value {
    const MAY_DIFFER: [&str; 12] = [
        "id",
        "number",
        "at",
        "createdAt",
        "updatedAt",
        "startedAt",
        "correlationId",
        "completed",
        "actions",
        "allowedActions",
        "uploadedAt",
        "document",
    ];
    match value {
        Value::Object(fields) => {
            let kept = fields
                .iter()
                .filter(|(name, _)| !MAY_DIFFER.contains(&name.as_str()) && *name != "href");
            kept.map(|(name, field)| (name, comparable(field, case)))
                .collect()
        }
        Value::Array(items) => items.iter().map(|item| comparable(item, case)).collect(),
        Value::String(text) => text.replace(&case.id, "ID").into(),
        other => other.clone(),
    }
}

#[tokio::test]
async fn two_cases_that_differ_only_in_hidden_things_give_an_own_caller_the_same_answers() {
    let app = TestApp::insurance_as(&INSURANCE.replace(
        "from: [assessing, paid]\n    roles: [handler]",
        "from: [paid]\n    roles: [handler, holder, broker]",
    ))
    .await;
    let [holder, broker, handler, manager, siu, _, adviser, operator] =
        ROLES.map(|role| app.as_role(role));
    let (plain, busy) = (
        app.insurance_claim(json!({})).await,
        app.insurance_claim(json!({})).await,
    );
    let before = holder.read(&busy).await;
    let evidence = [
        holder.file(&plain, "evidence", "a").await,
        holder.file(&busy, "evidence", "a").await,
    ];
    assert_ne!(
        holder.read(&busy).await.header("etag"),
        before.header("etag")
    );
    let before = holder.read(&busy).await;

    handler.act(&busy, "ask_advice").await.expect(200);
    adviser
        .post(
            &busy.below("tasks/medical_advice"),
            json!({"covered": false, "diagnosis": "None"}),
        )
        .await
        .expect(200);
    handler
        .act_with(&busy, "refer", json!({"suspicion": "Odd"}))
        .await
        .expect(200);
    siu.post(&busy.below("claim"), json!({})).await.expect(200);
    siu.post(&busy.below("notes"), json!({"text": "Odd indeed"}))
        .await
        .expect(201);
    let report = siu.file(&busy, "investigation_report", "report").await;
    manager.withdraw(&report).await.expect(200);
    operator
        .post(&busy.ops("attention/clear"), json!({"reason": "None"}))
        .await
        .expect(200);

    let after = holder.read(&busy).await;
    assert_eq!(
        (after.header("etag"), &after.body),
        (before.header("etag"), &before.body)
    );
    for (case, evidence) in [&plain, &busy].into_iter().zip(&evidence) {
        holder.withdraw(evidence).await.expect(200);
        holder
            .act_with(case, "amend", json!({"medical": "Worse"}))
            .await
            .expect(200);
    }
    for caller in [&holder, &broker] {
        let answers = async |case: &Case| {
            let mut answers = Vec::new();
            for rest in [
                "",
                "/status",
                "/history",
                "/explain",
                "/notes",
                "/documents",
            ] {
                answers.push(
                    caller
                        .get(&format!("{}{rest}", case.path))
                        .await
                        .expect(200)
                        .body,
                );
            }
            answers.push(
                caller
                    .act_with(case, "propose", json!({"cents": 1}))
                    .await
                    .assert_problem(409, "invalid_transition")
                    .body,
            );
            comparable(&answers.into(), case)
        };
        assert_eq!(answers(&plain).await, answers(&busy).await);
        let both = json!([busy.number, plain.number]);
        for query in [
            "state=assessing",
            "closed=false",
            "sort=-updatedAt&state=assessing,paid",
        ] {
            assert_eq!(
                caller.numbers(&format!("/v1/cases/claim?{query}")).await,
                both,
                "{query}"
            );
        }
        caller
            .get("/v1/cases/claim?state=investigating")
            .await
            .assert_problem(422, "invalid_input");
        let stats = caller.get("/v1/case-types/claim/stats").await.body;
        assert_eq!(
            (
                &stats["states"]["assessing"]["count"],
                stats["states"].get("investigating")
            ),
            (&json!(2), None)
        );
    }
    assert_eq!(
        handler.numbers("/v1/cases/claim?state=assessing").await,
        json!([plain.number])
    );

    // A change that only the holder sees moves the case up in the holder's list alone.
    holder
        .act_with(&plain, "amend", json!({"medical": "Better"}))
        .await
        .expect(200);
    assert_eq!(
        holder.numbers("/v1/cases/claim?sort=-updatedAt").await,
        json!([plain.number, busy.number])
    );
    assert_eq!(
        broker.numbers("/v1/cases/claim?sort=-updatedAt").await,
        json!([busy.number, plain.number])
    );
}

#[tokio::test]
async fn a_tasked_role_sees_a_case_while_it_has_a_task_and_a_person_once_they_did_one() {
    let app = TestApp::insurance().await;
    let (handler, adviser) = (app.as_role("handler"), app.as_role("medical_adviser"));
    let colleague = app.as_user("colleague", &["medical_adviser"], None);
    let (done, dropped) = (
        app.insurance_claim(json!({})).await,
        app.insurance_claim(json!({})).await,
    );
    app.insurance_claim(json!({})).await;
    adviser.read(&done).await.expect(404);
    for case in [&done, &dropped] {
        handler.act(case, "ask_advice").await.expect(200);
    }
    assert_eq!(
        colleague.numbers("/v1/cases").await,
        json!([dropped.number, done.number])
    );

    adviser
        .post(
            &done.below("tasks/medical_advice"),
            json!({"covered": true, "diagnosis": "D"}),
        )
        .await
        .expect(200);
    app.as_role("holder")
        .act(&dropped, "withdraw")
        .await
        .expect(200);
    assert_eq!(adviser.numbers("/v1/cases").await, json!([done.number]));
    assert_eq!(
        adviser.get("/v1/cases/claim?count=true").await.body["total"],
        1
    );
    adviser.read(&dropped).await.expect(404);
    colleague.read(&done).await.expect(404);
    assert_eq!(colleague.numbers("/v1/cases").await, json!([]));
}

#[tokio::test]
async fn the_history_has_the_data_as_submitted_and_each_earlier_value_until_erasure() {
    let app = TestApp::insurance().await;
    let (holder, handler) = (app.as_role("holder"), app.as_role("handler"));
    let case = app
        .insurance_claim(json!({"description": "PLANTED-FIRST"}))
        .await;
    holder
        .act_with(
            &case,
            "amend",
            json!({"description": "Second", "medical": "Worse"}),
        )
        .await
        .expect(200);

    let (own, staff) = (holder.history(&case).await, handler.history(&case).await);
    assert_eq!(
        (
            own[0]["input"].get("paidCents"),
            &own[0]["changes"]["paidCents"]
        ),
        (None, &json!(0))
    );
    assert_eq!(
        (&own[0]["input"]["medical"], own[0].get("before")),
        (&json!("A broken wrist"), None)
    );
    assert_eq!(
        own[1]["before"],
        json!({"description": "PLANTED-FIRST", "medical": "A broken wrist"})
    );
    assert_eq!(staff[0]["input"]["description"], "PLANTED-FIRST");
    assert_eq!(staff[1]["before"], json!({"description": "PLANTED-FIRST"}));
    assert_eq!(
        (&staff[1]["changes"], &staff[1]["input"]),
        (
            &json!({"description": "Second"}),
            &json!({"description": "Second"})
        )
    );

    holder.act(&case, "withdraw").await.expect(200);
    app.as_operator()
        .post(&case.ops("erasure"), json!({"reason": "Asked"}))
        .await
        .expect(200);
    assert_eq!(
        app.lines_of_dump_with("PLANTED-FIRST").await,
        Vec::<String>::new()
    );
}

#[tokio::test]
async fn an_operator_alone_sees_how_a_case_stands_and_the_outline_of_its_messages() {
    let app = TestApp::insurance().await;
    let (case, ids) = planted_claim(&app).await;
    let operator = app.as_operator();
    let read = operator
        .get(case.ops("").trim_end_matches('/'))
        .await
        .expect(200)
        .body;
    assert_eq!(
        (&read["state"], &read["data"]),
        (&json!("investigating"), &json!({}))
    );
    assert_eq!(
        (
            &read["steps"]["payout"]["reason"],
            read["steps"]["payout"].get("result")
        ),
        (&json!("PLANTED-REASON"), None)
    );
    let history = operator.get(&case.ops("history")).await.expect(200).body;
    assert_eq!(
        (
            &history["items"][1]["name"],
            &history["items"][1]["changes"]
        ),
        (&json!("amend"), &json!({}))
    );

    assert_eq!(
        operator
            .numbers(&format!("/v1/ops/cases?q={}", case.number))
            .await,
        json!([case.number])
    );
    assert_eq!(operator.numbers("/v1/ops/cases?q=holder").await, json!([]));
    for query in ["data.policy=P-1", "sort=data.claimedCents"] {
        operator
            .get(&format!("/v1/ops/cases?{query}"))
            .await
            .assert_problem(422, "invalid_input");
    }

    let path = format!("/v1/ops/inbox/{}", ids[3]);
    let message = operator.get(&path).await.body;
    assert_eq!(
        (&message["withheld"], &message["body"]),
        (&json!(true), &Value::Null)
    );
    assert_eq!(
        message["outline"]["data"],
        json!({"reason": "(text)", "account": "(text)"})
    );
    let reads_all = app.as_user(
        "medical_adviser-1",
        &["operator", "manager", "medical_adviser"],
        None,
    );
    assert!(
        reads_all.get(&path).await.body["body"]
            .as_str()
            .unwrap()
            .contains("PLANTED-REPLY")
    );
}

#[tokio::test]
async fn the_contract_has_the_fields_and_states_of_whoever_fetches_it() {
    let app = TestApp::insurance().await;
    let seen_by = async |caller: Caller| {
        let schemas =
            caller.get("/openapi.json").await.expect(200).body["components"]["schemas"].take();
        let has_field = |name: &str| schemas["claim.Data"]["properties"].get(name).is_some();
        let has_state = schemas["claim.Case"].to_string().contains("investigating");
        let supplies = schemas["claim.action.amend"]["properties"]
            .get("medical")
            .is_some();
        [
            has_field("medical"),
            supplies,
            has_field("suspicion"),
            has_field("findings"),
            has_state,
        ]
    };
    assert_eq!(seen_by(app.anonymous()).await, [false; 5]);
    assert_eq!(
        seen_by(app.as_role("holder")).await,
        [true, true, false, false, false]
    );
    assert_eq!(
        seen_by(app.as_role("handler")).await,
        [false, false, true, false, true]
    );
    assert_eq!(
        seen_by(app.as_role("siu")).await,
        [false, false, true, true, true]
    );
    assert_eq!(seen_by(app.as_role("broker")).await, [false; 5]);
    app.anonymous()
        .with_token("nonsense")
        .get("/openapi.json")
        .await
        .expect(401);
}

#[tokio::test]
async fn an_operator_who_resolves_a_task_is_held_to_its_schema_and_its_restrictions() {
    let app = TestApp::insurance().await;
    let case = app.insurance_claim(json!({})).await;
    let asked = app.as_role("handler").act(&case, "ask_advice").await.body;
    let path = case.ops(&format!(
        "attempts/{}/resolve",
        asked["case"]["steps"]["medical_advice"]["operationId"]
            .as_str()
            .unwrap()
    ));
    let resolve = async |caller: Caller, result: Value| {
        caller
            .post(
                &path,
                json!({"status": "done", "result": result, "reason": "By letter"}),
            )
            .await
    };
    let adviser = || app.as_user("both", &["operator", "medical_adviser"], None);
    resolve(
        app.as_operator(),
        json!({"covered": true, "diagnosis": "X"}),
    )
    .await
    .assert_problem(422, "invalid_input");
    resolve(adviser(), json!({"covered": "maybe", "diagnosis": "X"}))
        .await
        .assert_problem(422, "invalid_input");
    resolve(adviser(), json!({"covered": true, "diagnosis": "X"}))
        .await
        .assert_state("assessing");
}
