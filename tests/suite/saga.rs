//! Effects and their compensation, on the real servers.

use std::collections::HashMap;
use std::sync::Arc;

use casework::broker::quorum;
use futures_util::future::join_all;
use nix::sys::signal::Signal;
use parking_lot::Mutex;

use crate::support::*;

#[tokio::test]
async fn a_withdrawal_releases_the_payment_and_a_late_success_is_released_again() {
    let app = TestApp::start().await;
    let (case, mut requests, payment) = app.licence_awaiting_payment().await;
    assert_eq!(
        payment["data"],
        json!({"applicantId": "applicant-1", "amountCents": 13000})
    );
    assert!(payment["expirytime"].is_string() && payment.get("casesequence").is_none());
    app.as_applicant()
        .act(&case, "withdraw")
        .await
        .expect(202)
        .assert_state("withdrawn");
    let release = requests.expect("payment.release-requested").await;
    assert_eq!(
        (&release["operationid"], &release["data"]),
        (
            &payment["operationid"],
            &json!({"request": payment["data"], "result": null})
        )
    );
    assert!(release.get("expirytime").is_none());
    app.bus.answer(&release, "payment.released").await;
    assert_eq!(
        app.as_officer().waiting().status(&case).await.body["case"]["steps"]["payment"]["status"],
        "undone"
    );

    app.until_recorded(
        &app.bus.answer(&payment, "payment.authorized").await,
        "late",
    )
    .await;
    let again = requests.expect("payment.release-requested").await;
    assert_eq!(
        (&again["operationid"], &again["data"]["result"]["score"]),
        (&payment["operationid"], &json!(1))
    );
    app.until_recorded(&app.bus.answer(&release, "payment.released").await, "late")
        .await;
    assert_eq!(
        app.as_officer().status(&case).await.body["completed"],
        false,
        "only its own reply settles it"
    );
    app.bus.answer(&again, "payment.released").await;
    assert_eq!(
        app.until(&case, "/steps/payment/status", "undone").await["needsAttention"],
        false
    );
    app.assert_sound().await;
}

#[tokio::test]
async fn a_repeated_success_on_a_good_payment_releases_nothing() {
    let app = TestApp::start().await;
    let (case, mut requests, payment) = app.licence_awaiting_payment().await;
    app.bus.answer(&payment, "payment.authorized").await;
    app.bus
        .answer(
            &requests.expect("registration.requested").await,
            "registration.completed",
        )
        .await;
    app.until_state(&case, "active").await;
    app.until_recorded(
        &app.bus.answer(&payment, "payment.authorized").await,
        "late",
    )
    .await;
    let status = app.as_officer().status(&case).await.body;
    assert_eq!(
        json!([
            status["completed"],
            status["case"]["steps"]["payment"]["status"],
            status["case"]["needsAttention"]
        ]),
        json!([true, "done", false])
    );
}

#[tokio::test]
async fn a_retry_of_payment_waits_for_the_earlier_release() {
    let app = TestApp::start().await;
    let (case, mut requests, payment) = app.licence_awaiting_payment().await;
    app.time_out(&case).await;
    let release = requests.expect("payment.release-requested").await;
    app.as_role("manager")
        .act(&case, "retry_payment")
        .await
        .expect(202);
    let explained = app.as_officer().get(&case.below("explain")).await.body;
    assert_eq!(
        (
            each(&explained["attempts"], "status"),
            each(&explained["attempts"], "queued")
        ),
        (json!(["undoing", "pending"]), json!([false, true]))
    );
    assert!(
        !each(&explained["unsent"], "type")
            .to_string()
            .contains("payment.requested")
    );
    app.bus.answer(&release, "payment.released").await;
    assert_ne!(
        requests.expect("payment.requested").await["operationid"],
        payment["operationid"]
    );
}

#[tokio::test]
async fn an_undo_that_is_refused_or_never_answered_is_stuck_until_an_operator_retries() {
    let app = TestApp::start().await;
    for is_refused in [true, false] {
        let (case, mut requests, payment) = app.licence_awaiting_payment().await;
        app.bus.answer(&payment, "payment.authorized").await;
        app.bus
            .answer(
                &requests.expect("registration.requested").await,
                "registration.failed",
            )
            .await;
        let release = requests.expect("payment.release-requested").await;
        if is_refused {
            app.bus.answer(&release, "payment.release-failed").await;
        } else {
            app.make_due(&case, |progress, now| {
                progress
                    .attempts
                    .edit_where(|_| true)
                    .flat_map(|attempt| &mut attempt.dispatch)
                    .for_each(|dispatch| {
                        (dispatch.due, dispatch.give_up_at) = (Some(now), Some(now))
                    })
            })
            .await;
            assert_eq!(
                requests.next_delivery().await.0,
                release,
                "it is sent again as it was"
            );
        }
        assert_eq!(
            app.until(&case, "/steps/payment/status", "stuck").await["needsAttention"],
            true
        );
        assert_eq!(
            app.as_officer()
                .numbers("/v1/cases?needsAttention=true")
                .await,
            json!([case.number])
        );

        let retry = case.ops(&format!(
            "attempts/{}/retry",
            payment["operationid"].as_str().unwrap()
        ));
        app.as_officer()
            .post(&retry, json!({"reason": "the bank is back"}))
            .await
            .assert_problem(403, "forbidden");
        app.as_operator()
            .post(&retry, json!({}))
            .await
            .assert_problem(422, "invalid_input");
        app.as_operator()
            .post(&retry, json!({"reason": "the bank is back"}))
            .await
            .expect(202);
        app.bus
            .answer(
                &requests.expect("payment.release-requested").await,
                "payment.released",
            )
            .await;
        assert_eq!(
            app.until(&case, "/steps/payment/status", "undone").await["needsAttention"],
            false
        );
        let history = app.as_officer().history(&case).await;
        let repair = history
            .as_array()
            .unwrap()
            .iter()
            .find(|entry| entry["cause"] == "operator")
            .unwrap();
        assert_eq!(
            (&repair["actor"], &repair["reason"]),
            (&json!("operator-1"), &json!("the bank is back"))
        );
    }
    app.assert_sound().await;
}

#[tokio::test]
async fn after_a_timeout_and_a_recheck_the_first_rounds_reply_does_not_decide_the_second() {
    let app = TestApp::start().await;
    let mut peer = app
        .bus
        .subscribe("events", "case.licence.state.waiting_eligibility")
        .await;
    let (case, first) = (app.licence().await, peer.next().await);
    app.time_out(&case).await;
    app.until_state(&case, "manual_review").await;
    app.as_officer().act(&case, "recheck").await.expect(202);
    app.until_recorded(&app.bus.answer(&first, "eligibility.failed").await, "late")
        .await;
    let second = peer.next().await;
    app.bus.answer(&second, "eligibility.passed").await;
    app.bus.answer(&second, "risk.calculated").await;
    app.until_state(&case, "under_review").await;
}

pub async fn approved_enforcement(app: &TestApp) -> Case {
    let case = app
        .as_officer()
        .create(
            "enforcement",
            json!({"subjectId": "s", "region": "north", "measure": "fine"}),
        )
        .await
        .case();
    app.as_role("manager")
        .act(&case, "approve")
        .await
        .expect(200);
    case
}

#[tokio::test]
async fn a_post_whose_answer_is_lost_has_its_effect_once() {
    // An open breaker would add tries, and so doublings of the pause, by the luck of the calls' order.
    let mut app = TestApp::start_with(Setup {
        config: json!({"peers": {
            "regulator": {"breaker": {"min_calls": 1000, "window": 1000}},
            // All the approvals ask their gates at once, and one that found no room would not post.
            "registry": {"max_concurrent": 256},
        }}),
        ..Setup::default()
    })
    .await;
    app.add_instance().await;
    // This peer does not drop repeats: only asking for the status first keeps an effect from doubling.
    let effects = Arc::new(Mutex::new(HashMap::<String, u32>::new()));
    let done = effects.clone();
    // The peer loses the answers to an operation's first none, one or two calls, by turns.
    let mut losses_left = HashMap::<String, usize>::new();
    app.stub.decide("/regulator", move |call| {
        let operation = match call.headers.get("idempotency-key") {
            Some(key) => {
                let key = key.to_str().unwrap();
                *done.lock().entry(key.into()).or_default() += 1;
                key
            }
            None => call.target.rsplit('/').next().unwrap(),
        };
        let losses = losses_left.len() % 3;
        let losses = losses_left.entry(operation.into()).or_insert(losses);
        if *losses > 0 {
            *losses -= 1;
            Reaction::Status(504)
        } else if done.lock().contains_key(operation) {
            Reaction::Status(200)
        } else {
            Reaction::Status(404)
        }
    });
    let cases = join_all((0..40).map(|_| approved_enforcement(&app))).await;
    for case in &cases {
        let step = app
            .until(case, "/steps/regulator_feed/status", "done")
            .await["steps"]["regulator_feed"]
            .take();
        assert_eq!(effects.lock()[step["operationId"].as_str().unwrap()], 1);
    }
    assert!(!app.stub.calls("/regulator/actions/").is_empty());
}

#[tokio::test]
async fn a_call_whose_worker_dies_is_asked_after_and_not_made_twice() {
    let mut app = TestApp::start_with(Setup {
        config: json!({"peers": {"regulator": {"deadline": "2s"}}}),
        ..Setup::default()
    })
    .await;
    app.stub.decide("/regulator", |call| {
        if call.method == "POST" {
            Reaction::Hang
        } else {
            Reaction::Json(json!({"filed": 7}))
        }
    });
    let case = approved_enforcement(&app).await;
    assert_eq!(
        app.stub.until_called("/regulator", 1).await[0].body,
        json!({"number": "ENF-1", "measure": "fine"})
    );
    app.stop_instance(0, Signal::SIGKILL).await;
    app.add_instance().await;
    app.until(&case, "/steps/regulator_feed/result/filed", 7)
        .await;
    assert_eq!(
        app.stub
            .calls("/regulator")
            .iter()
            .filter(|call| call.method == "POST")
            .count(),
        1
    );
}

#[tokio::test]
async fn a_request_arrives_once_its_binding_is_restored() {
    let app = TestApp::start().await;
    let (queue, exchange) = (
        app.bus.bind("requests", "payment.*", quorum()).await,
        format!("{}.requests", app.prefix),
    );
    app.bus
        .channel()
        .queue_unbind(
            queue.as_str().into(),
            exchange.as_str().into(),
            "payment.*".into(),
            Default::default(),
        )
        .await
        .unwrap();
    let case = app.licence_under_review().await;
    app.as_officer().act(&case, "recommend").await.expect(200);
    app.as_role("manager")
        .act(&case, "approve")
        .await
        .expect(202);
    let says_why = async || {
        app.as_officer().get(&case.below("explain")).await.body["summary"]
            .to_string()
            .contains("`payment.requested` is not sent: no queue took it")
            .then_some(())
    };
    eventually("the explanation", says_why).await;

    app.bus
        .channel()
        .queue_bind(
            queue.as_str().into(),
            exchange.into(),
            "payment.*".into(),
            Default::default(),
            Default::default(),
        )
        .await
        .unwrap();
    let (request, delivery) = app.bus.consume(&queue).await.next_delivery().await;
    let expiration: u32 = delivery
        .properties
        .expiration()
        .as_ref()
        .unwrap()
        .as_str()
        .parse()
        .unwrap();
    assert!(request["subject"] == case.id && (3_500_000..3_600_000).contains(&expiration));
}

#[tokio::test]
async fn a_timely_reply_in_the_queue_beats_a_timeout_that_passed_during_an_outage() {
    let mut app = TestApp::start().await;
    let (answered, unanswered) = (app.permit().await, app.permit().await);
    app.stop_instance(0, Signal::SIGTERM).await;
    join_all((0..1500).map(|_| app.bus.send("ledger", "noise", "none", json!({})))).await;
    app.bus
        .tell("eligibility", "eligibility.failed", &answered)
        .await;
    app.time_out(&answered).await;
    app.time_out(&unanswered).await;
    app.add_instance().await;
    app.until_state(&unanswered, "under_review").await;
    app.as_officer()
        .read(&answered)
        .await
        .assert_state("rejected");
}

#[tokio::test]
async fn without_the_broker_a_timeout_waits_only_for_the_grace() {
    let mut app = TestApp::prepare(Setup {
        config: json!({"limits": {"timeout_grace": "1s"}}),
        ..Setup::default()
    })
    .await;
    Proxy::before(&mut app.amqp_url).await.stall(true);
    app.add_instance().await;
    let case = app.permit().await;
    app.time_out(&case).await;
    app.until_state(&case, "under_review").await;
}

#[tokio::test]
async fn the_documented_python_peer_takes_and_releases_a_payment() {
    assert!(
        include_str!("../../docs/peers.md")
            .contains(include_str!("../../examples/peers/payments.py"))
    );
    let app = TestApp::start().await;
    let _peer = python("examples/peers/payments.py")
        .env("AMQP_URL", &app.amqp_url)
        .env("PREFIX", &app.prefix)
        .spawn()
        .expect("scripts/test installs Python with pika");
    let case = app.licence_under_review().await;
    app.as_officer().act(&case, "recommend").await.expect(200);
    app.as_role("manager")
        .act(&case, "approve")
        .await
        .expect(202);
    app.until_state(&case, "activating").await;
    app.bus.tell("ledger", "registration.failed", &case).await;
    app.until(&case, "/steps/payment/status", "undone").await;
}
