//! Letters, and mail through a real SMTP server.

use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use casework::case::{AttemptStatus, CallOutcome, Route};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::support::*;

const NOTICE: &str = "
type: notice
version: 1
access: {all: [officer], own: [applicant]}
data: {type: object, properties: {to: {}, subject: {default: Hello}}}
documents: {letter: {media: [application/pdf], max_size: 1 MB}}
create: {roles: [applicant], to: open}
states:
  open: {}
  mailing: {await: [mail], done: {to: open}, failed: {to: failed}}
  writing: {await: [write], done: {to: open}, failed: {to: failed}}
  failed: {final: true}
actions:
  mail: {from: [open], roles: [officer], to: mailing}
  write: {from: [open], roles: [officer], to: writing}
  both: {from: [open], roles: [officer], start: [mail, write]}
steps:
  write: {peer: regulator, post: /letter, attach: letter}
  mail: {peer: mail, mail: {to: '${data.to}', subject: '${data.subject}', text: \"Grüße\\n.\\nBye\", attach: [letter]}}
";

/// A Python program whose first line ends in its port.
struct Server {
    port: String,
    lines: Lines<BufReader<ChildStdout>>,
    _process: Child,
}

impl Server {
    async fn start(command: &mut Command) -> Self {
        let mut process = command
            .stdout(Stdio::piped())
            .spawn()
            .expect("scripts/test installs Python");
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let first = in_time("a port", lines.next_line()).await.unwrap().unwrap();
        Self {
            port: first.rsplit(' ').next().unwrap().into(),
            lines,
            _process: process,
        }
    }

    async fn next_mail(&mut self) -> Value {
        serde_json::from_str(
            &in_time("a mail", self.lines.next_line())
                .await
                .unwrap()
                .unwrap(),
        )
        .unwrap()
    }
}

async fn with_mail_server(password: &str, more_peers: Value) -> (TestApp, Server) {
    let mut app = TestApp::prepare(Setup {
        types: vec![("notice", NOTICE.into())],
        ..Setup::default()
    })
    .await;
    let mut own = CertificateParams::default();
    own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    own.distinguished_name
        .push(DnType::CommonName, "test authority");
    let authority = CertifiedIssuer::self_signed(own, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new(["127.0.0.1".into()])
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    let (trusted, presented) = (
        app.folder.path().join("ca.pem"),
        app.folder.path().join("server.pem"),
    );
    std::fs::write(&trusted, authority.pem()).unwrap();
    std::fs::write(&presented, key.serialize_pem() + &leaf.pem()).unwrap();
    let server = Server::start(python("tests/python/mail_server.py").arg(presented)).await;
    app.env.push((
        "SMTP_URL",
        format!(
            "smtp://office:{password}@127.0.0.1:{}?tls=required",
            server.port
        ),
    ));
    app.configure(&json!({"peers": {"mail": {"smtp": "${env.SMTP_URL}", "ca_file": trusted}}}));
    app.configure(&json!({"peers": more_peers}));
    app.add_instance().await;
    (app, server)
}

async fn notice(app: &TestApp, data: Value, action: &str) -> Case {
    let case = app
        .as_applicant()
        .create("notice", data)
        .await
        .expect(201)
        .case();
    assert!(app.as_officer().act(&case, action).await.status < 300);
    case
}

#[tokio::test]
async fn an_applicant_is_asked_answers_and_gets_the_decision_as_a_typeset_letter() {
    let letters = Server::start(python("examples/peers/letters.py").env("PORT", "0")).await;
    let (app, mut server) = with_mail_server("p%40ss", json!({"letters": {"url": format!("http://127.0.0.1:{}", letters.port), "deadline": "30s"}})).await;
    let (applicant, officer) = (app.as_applicant(), app.as_officer());
    let data = json!({"applicantId": "applicant-1", "activity": "Café #panic() *x*", "floorArea": 80, "email": "ann@example.org"});
    let case = applicant.create("licence", data).await.expect(202).case();
    app.bus
        .tell("eligibility", "eligibility.passed", &case)
        .await;
    app.bus
        .send(
            "risk",
            "risk.calculated",
            &case.id,
            json!({"data": {"score": 1}}),
        )
        .await;
    app.until_state(&case, "under_review").await;

    officer
        .act_with(
            &case,
            "request_information",
            json!({"question": "A terrace?"}),
        )
        .await
        .expect(200);
    assert_eq!(
        server.next_mail().await["headers"]["subject"],
        "A question about your application LIC-1"
    );
    assert_eq!(
        applicant.get(&case.below("notes")).await.body["items"][0]["text"],
        "A terrace?"
    );
    applicant
        .act_with(&case, "provide_information", json!({"details": "Yes"}))
        .await
        .expect(200);
    officer
        .act_with(
            &case,
            "reject",
            json!({"reason": "The pavement is too narrow for a terrace."}),
        )
        .await
        .expect(200);

    let mail = server.next_mail().await;
    assert_eq!(mail["to"], json!(["ann@example.org"]));
    let pdf = BASE64_STANDARD
        .decode(mail["attachments"]["LIC-1-decision.pdf"].as_str().unwrap())
        .unwrap();
    assert!(pdf.starts_with(b"%PDF-"));
    let documents = applicant.get(&case.below("documents")).await.body["items"].take();
    assert_eq!(
        applicant
            .get(documents[0]["href"].as_str().unwrap())
            .await
            .bytes,
        pdf
    );
    app.until(&case, "/steps/send_decision/status", "done")
        .await;
    app.assert_sound().await;
}

#[tokio::test]
async fn a_4xx_and_a_lost_answer_are_retried_as_the_same_mail_and_a_5xx_fails() {
    let (app, mut server) = with_mail_server("p%40ss", json!({})).await;
    for to in ["busy@example.org", "lost@example.org"] {
        let case = notice(&app, json!({"to": to}), "mail").await;
        let first = server.next_mail().await;
        assert_eq!(first, server.next_mail().await);
        assert_eq!(
            first["text"].as_str().unwrap().replace('\r', "").trim_end(),
            "Grüße\n.\nBye"
        );
        let done = app.until_state(&case, "open").await;
        assert_eq!(
            done["steps"]["mail"]["result"]["messageId"],
            first["headers"]["message-id"]
        );
    }
    let case = notice(&app, json!({"to": "nobody@example.org"}), "mail").await;
    let failed = app.until_state(&case, "failed").await;
    assert!(
        failed["steps"]["mail"]["reason"]
            .as_str()
            .unwrap()
            .contains("no such mailbox")
    );
}

#[tokio::test]
async fn a_users_text_adds_no_header_and_no_recipient() {
    let (app, mut server) = with_mail_server("p%40ss", json!({})).await;
    for to in [
        json!("a@example.org, b@example.org"),
        json!("a@example.org\r\nBcc: b@example.org"),
        json!("\"a@example.org\" <b@example.org>"),
        json!(["a@example.org", "b@example.org"]),
        json!(""),
    ] {
        let case = notice(&app, json!({"to": to}), "mail").await;
        assert_eq!(
            app.until_state(&case, "failed").await["steps"]["mail"]["reason"],
            "a recipient is not one mail address"
        );
    }
    notice(
        &app,
        json!({"to": " a@example.org ", "subject": "Hi\r\nBcc: b@example.org"}),
        "mail",
    )
    .await;
    let mail = server.next_mail().await;
    assert_eq!(
        (&mail["to"], &mail["headers"]["bcc"]),
        (&json!(["a@example.org"]), &Value::Null)
    );
    assert_eq!(mail["headers"]["subject"], "Hi  Bcc: b@example.org");
}

#[tokio::test]
async fn a_wrong_password_keeps_the_mail_waiting_and_explain_says_so() {
    let (app, _server) = with_mail_server("wrong", json!({})).await;
    let case = notice(&app, json!({"to": "a@example.org"}), "mail").await;
    let error = eventually("an error", async || {
        let explained = app.as_officer().get(&case.below("explain")).await.body;
        explained["attempts"][0]["lastError"]
            .as_str()
            .map(String::from)
    });
    assert_eq!(
        error.await,
        "it answered 535 to the greeting or the password"
    );
}

#[tokio::test]
async fn a_letter_is_stored_once_replaces_the_one_before_and_must_fit_its_kind() {
    let (app, mut server) = with_mail_server("p%40ss", json!({})).await;
    let pdf = |size: usize| {
        Reaction::File(
            "application/pdf",
            [PDF.as_bytes(), &vec![b'x'; size]].concat(),
        )
    };
    let mut answers = vec![pdf(600_000), pdf(1), Reaction::Status(500)];
    app.stub
        .decide("/regulator", move |_| answers.pop().unwrap());
    let case = notice(&app, json!({"to": "a@example.org"}), "write").await;
    app.until_state(&case, "open").await;
    app.as_officer().act(&case, "both").await.expect(200);
    let attachments = server.next_mail().await["attachments"].take();
    assert_eq!(attachments.as_object().unwrap().len(), 1);
    assert!(attachments["NOTICE-1-letter.pdf"].as_str().unwrap().len() > 600_000);
    let documents = app.as_officer().get(&case.below("documents")).await.body["items"].take();
    assert_eq!(
        each(&documents, "replaces"),
        json!([null, documents[0]["id"]])
    );
    assert_eq!(
        app.as_applicant().get(&case.below("documents")).await.body["items"],
        json!([])
    );

    for (answer, cause) in [
        (pdf(1_000_000), "larger than its limit"),
        (Reaction::Json(json!({})), "does not take application/json"),
        (
            Reaction::File("application/pdf", b"<html>".into()),
            "not application/pdf",
        ),
        (Reaction::File("application/pdf", Vec::new()), "is empty"),
    ] {
        app.stub.on("/regulator", answer);
        let case = notice(&app, json!({}), "write").await;
        let failed = app.until_state(&case, "failed").await;
        assert!(
            failed["steps"]["write"]["reason"]
                .as_str()
                .unwrap()
                .contains(cause),
            "{failed}"
        );
    }
    app.until_count("blobs", 2).await;
}

#[test]
fn a_mail_waits_for_a_letter_that_is_stuck() {
    let mut world = World::open(NOTICE, json!({"to": "a@example.org"}));
    world.act("officer", "both").unwrap();
    world.end_call(
        "write",
        CallOutcome::Refused {
            status: 422,
            body: Value::Null,
        },
    );
    assert_eq!(world.attempt("write").status, AttemptStatus::Stuck);
    assert!(
        world
            .requests
            .iter()
            .all(|request| !matches!(request.dispatch.route, Route::Mail { .. }))
    );
}

#[test]
fn check_names_each_mistake_of_a_letter_or_a_mail() {
    for (old, new, expected) in [
        ("attach: letter", "attach: leter", "`letter`"),
        ("attach: [letter]", "attach: [leter]", "`letter`"),
        ("peer: mail", "peer: regulator", "needs `smtp`"),
        ("peer: regulator", "peer: mail", "needs a `url`"),
        (
            "peer: mail,",
            "peer: mail, attach: letter,",
            "within `mail`",
        ),
        ("peer: mail,", "peer: mail, done: sent,", "takes no `done`"),
        ("${data.to}", "${input.to}", "`input`"),
        ("${data.to}", "nonsense", "not one mail address"),
    ] {
        let mistakes = definition(&NOTICE.replace(old, new))
            .err()
            .unwrap()
            .to_string();
        assert!(mistakes.contains(expected), "{new}: {mistakes}");
    }
}

#[test]
fn each_mail_carries_its_own_letter_and_none_goes_without() {
    let mut world = World::open(NOTICE, json!({"to": "a@example.org"}));
    let letter = |n: u128| {
        let letter = json!({
            "id": uuid::Uuid::from_u128(n), "kind": "letter", "name": "l", "media": "application/pdf", "size": 1, "sha256": "",
            "uploaded_by": casework::case::CASEWORK, "uploaded_at": "2027-01-04T09:00:00Z",
        });
        CallOutcome::Delivered(serde_json::from_value(letter).unwrap())
    };
    for _ in 0..3 {
        world.act("officer", "both").unwrap();
        world.wait("1ms");
    }
    for outcome in [
        letter(1),
        letter(2),
        CallOutcome::Refused {
            status: 422,
            body: Value::Null,
        },
    ] {
        let mut calls = world
            .requests
            .iter()
            .filter(|request| matches!(request.dispatch.route, Route::Post { .. }));
        let call = calls.next_back().unwrap().clone();
        let result = casework::case::CallResult {
            operation: call.operation,
            call: call.dispatch.id,
            tries: 1,
            outcome,
            trace: casework::telemetry::Trace::fresh(),
        };
        world
            .apply(&casework::case::Input::CallResult(result))
            .unwrap();
    }
    let failed = world.attempt("write").operation;
    world
        .operate(casework::case::Intervention::ResolveAttempt(
            failed,
            casework::case::Resolution::Failed,
        ))
        .unwrap();
    let attached = world
        .requests
        .iter()
        .filter_map(|request| match &request.dispatch.route {
            Route::Mail { documents, .. } => Some(
                documents
                    .as_ref()
                    .map(|ids| ids.iter().map(|id| id.0.as_u128()).collect::<Vec<_>>()),
            ),
            _ => None,
        });
    assert_eq!(
        attached.collect::<Vec<_>>(),
        [Some(vec![1]), Some(vec![2]), None]
    );
}

#[test]
fn check_warns_of_hidden_data_in_a_mail_or_a_letter() {
    let warnings = |text: &str| {
        casework::check::warnings(&definition(text).unwrap())
            .into_iter()
            .filter(|each| each.message.contains("hidden"))
            .count()
    };
    let internal = NOTICE
        .replace(
            "subject: {default: Hello}",
            "subject: {default: Hello, x-internal: true}",
        )
        .replace(
            "post: /letter,",
            "post: /letter, data: {s: '${data.subject}'},",
        );
    assert_eq!((warnings(NOTICE), warnings(&internal)), (0, 1));
    assert_eq!(
        warnings(&internal.replace("max_size: 1 MB", "read: [applicant]")),
        2
    );
}
