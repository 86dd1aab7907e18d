//! Shared notes, and waiting for any change.

use casework::case::{NewNote, Refusal, Verb};

use crate::support::*;

const ENQUIRY: &str = "
type: enquiry
version: 1
access: {all: [officer, manager], own: [applicant, visitor], work: [officer], assign: [manager], reply: [applicant]}
data: {type: object, properties: {score: {type: integer, x-internal: true}}}
create: {roles: [applicant, visitor], tell: 'We have ${case.number}.', to: open}
states: {open: {}, closed: {final: true}}
actions:
  ask: {from: [open], roles: [officer, applicant], input: {required: [question], properties: {question: {}}}, tell: '${input.question}'}
  rate: {from: [open], roles: [officer], set: {score: 1}}
  close: {from: [open], roles: [officer], to: closed}
";

async fn enquiry() -> (TestApp, Case) {
    let app = TestApp::start_with(Setup {
        types: vec![("enquiry", ENQUIRY.into())],
        ..Setup::default()
    })
    .await;
    let case = app
        .as_applicant()
        .create("enquiry", json!({}))
        .await
        .expect(201)
        .case();
    (app, case)
}

#[tokio::test]
async fn an_applicant_reads_only_the_shared_notes_and_the_office_sees_who_awaits_a_reply() {
    let (app, case) = enquiry().await;
    let mut noted = app.bus.subscribe("events", "case.enquiry.noted").await;
    let (applicant, officer, notes) = (app.as_applicant(), app.as_officer(), case.below("notes"));
    let awaiting = async |wanted: bool| {
        officer
            .numbers(&format!("/v1/cases/enquiry?awaitsReply={wanted}"))
            .await
    };
    officer
        .post(&notes, json!({"text": "secret"}))
        .await
        .expect(201);
    officer
        .act_with(&case, "ask", json!({"question": "Why?"}))
        .await
        .expect(200);
    let version = officer.read(&case).await.body["version"].take();
    applicant
        .post(&notes, json!({"text": "Because.", "shared": false}))
        .await
        .expect(422);
    applicant
        .post(&notes, json!({"text": "Because."}))
        .await
        .expect(201);
    assert_eq!(officer.read(&case).await.body["version"], version);
    officer
        .post(&notes, json!({"text": "secret too"}))
        .await
        .expect(201);
    assert_eq!(
        (awaiting(true).await, awaiting(false).await),
        (json!(["ENQUIRY-1"]), json!([]))
    );
    officer
        .post(&notes, json!({"text": "Thanks.", "shared": true}))
        .await
        .expect(201);
    assert_eq!(
        (awaiting(true).await, awaiting(false).await),
        (json!([]), json!(["ENQUIRY-1"]))
    );

    let first = applicant.get(&format!("{notes}?limit=3")).await.body;
    let rest = applicant
        .get(&format!(
            "{notes}?cursor={}",
            first["next"].as_str().unwrap()
        ))
        .await
        .body;
    assert_eq!(
        each(&first["items"], "text"),
        json!(["We have ENQUIRY-1.", "Why?", "Because."])
    );
    assert_eq!(each(&first["items"], "sequence"), json!([1, 2, 3]));
    assert_eq!(
        each(&first["items"], "from"),
        json!(["office", "office", "applicant"])
    );
    assert_eq!(
        each(&first["items"], "author"),
        json!([null, null, "applicant-1"])
    );
    assert_eq!(
        (each(&rest["items"], "text"), &rest["next"]),
        (json!(["Thanks."]), &Value::Null)
    );
    let history = applicant.history(&case).await;
    assert_eq!(
        each(&history, "note"),
        json!(["We have ENQUIRY-1.", "Why?", "Because.", "Thanks."])
    );
    assert!(!history.to_string().contains("officer-1"));
    assert_eq!(
        app.as_operator()
            .get(&case.ops("history"))
            .await
            .body
            .to_string()
            .matches("Because")
            .count(),
        0
    );

    let mut authors = Vec::new();
    while authors.last() != Some(&json!("applicant")) {
        let fact = noted.next().await;
        assert!(!fact.to_string().contains("Because") && !fact.to_string().contains("Why"));
        authors.push(fact["data"]["by"].clone());
    }

    // A withdrawal takes only the text from the entry of an action.
    let asked = officer.get(&notes).await.body["items"][2]["sequence"].take();
    app.as_role("manager")
        .post(
            &format!("{notes}/{asked}/withdraw"),
            json!({"reason": "wrong case"}),
        )
        .await
        .expect(200);
    assert_eq!(
        each(&applicant.get(&notes).await.body["items"], "sequence"),
        json!([1, 3, 4])
    );
    assert_eq!(applicant.read(&case).await.body["sharedNotes"], 3);
    assert!(!officer.history(&case).await.to_string().contains("Why?"));
    applicant
        .post(
            &format!("{notes}/{asked}/withdraw"),
            json!({"reason": "mine"}),
        )
        .await
        .expect(404);
    app.assert_sound().await;
}

#[test]
fn only_the_roles_in_reply_write_and_only_while_the_case_is_open() {
    let note = |who| {
        World::verb(
            who,
            Verb::Note(NewNote {
                text: "text".into(),
                shared: None,
            }),
            Value::Null,
        )
    };
    let mut world = World::open(ENQUIRY, json!({}));
    world
        .act_with("officer", "ask", json!({"question": " "}))
        .unwrap();
    assert_eq!(world.case.shared_notes(), 1);
    world.apply(&note("applicant")).unwrap();
    world
        .act_with("applicant", "ask", json!({"question": "Anyone?"}))
        .unwrap();
    assert!(world.case.awaits_reply());
    world.act("officer", "close").unwrap();
    assert!(matches!(
        world.apply(&note("applicant")),
        Err(Refusal::NotNow(_))
    ));
    let mut world = World::open(&ENQUIRY.replace(", reply: [applicant]", ""), json!({}));
    assert!(matches!(
        world.apply(&note("applicant")),
        Err(Refusal::Forbidden(_))
    ));
}

#[test]
fn check_warns_of_telling_hidden_data() {
    let warnings = |text: &str| casework::check::warnings(&definition(text).unwrap());
    assert!(warnings(ENQUIRY).is_empty());
    assert!(
        warnings(&ENQUIRY.replace("${input.question}", "${data.score}"))[0]
            .message
            .contains("hidden data")
    );
    assert!(definition(&ENQUIRY.replace("reply: [applicant]", "reply: [officer]")).is_err());
}

#[tokio::test]
async fn a_read_waits_until_its_callers_own_view_differs_whichever_instance_changes_it() {
    let (mut app, case) = enquiry().await;
    app.add_instance().await;
    let (applicant, officer) = (app.as_applicant(), app.as_officer().on(&app, 1));
    let tag = applicant
        .read(&case)
        .await
        .header("etag")
        .unwrap()
        .to_owned();
    let knowing = applicant.with("if-none-match", &tag);
    let changes = async {
        let monitor = app.as_role("monitor");
        let waits = async || {
            String::from_utf8(monitor.get("/metrics").await.bytes)
                .unwrap()
                .contains("casework_long_polls 1")
                .then_some(())
        };
        eventually("the read to wait", waits).await;
        officer.act(&case, "rate").await.expect(200);
        officer
            .post(&case.below("notes"), json!({"text": "secret"}))
            .await
            .expect(201);
        knowing
            .with("prefer", "wait=1")
            .read(&case)
            .await
            .expect(304);
        officer
            .post(
                &case.below("notes"),
                json!({"text": "Hello", "shared": true}),
            )
            .await
            .expect(201);
    };
    let waiting = knowing.waiting();
    let (answer, ()) = tokio::join!(waiting.read(&case), changes);
    assert_eq!(answer.expect(200).body["sharedNotes"], 2);
    let stranger = app.as_user("applicant-2", &["applicant"], None);
    stranger
        .with("if-none-match", "*")
        .waiting()
        .read(&case)
        .await
        .expect(404);
}
