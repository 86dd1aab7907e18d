use casework::case::{AttemptStatus, Intervention, Migration, Refusal};

use crate::support::*;

pub fn second(text: &str, changes: &[(&str, &str)]) -> String {
    changes.iter().fold(
        text.replace("version: 1", "version: 2"),
        |text, (old, new)| {
            assert!(text.contains(old), "{old}");
            text.replace(old, new)
        },
    )
}

pub fn migrate(world: &mut World, text: &str) -> Result<(), Refusal> {
    let target = case_type(text).unwrap();
    world.operate(Intervention::Migrate(Migration {
        target: target.clone(),
        states: Default::default(),
        patch: None,
    }))?;
    world.case_type = target;
    Ok(())
}

#[test]
fn a_fired_timer_stays_fired() {
    let overdue = CLAIM.replace(
        "  open: {}",
        "  open: {timeout: {after: 1h, emit: {claim.overdue: {}}}}",
    );
    let mut world = World::open(&overdue, json!({"amount": 1}));
    world.wait("2h");
    migrate(&mut world, &second(&overdue, &[])).unwrap();
    world.wait("9h");
    assert_eq!(
        world
            .fact_types()
            .iter()
            .filter(|kind| **kind == "claim.overdue")
            .count(),
        1
    );
}

#[test]
fn steps_that_are_no_longer_awaited_are_abandoned_and_the_rest_decide() {
    let mut world = World::open(CLAIM, json!({"amount": 1}));
    world.act("officer", "check").unwrap();
    world.hear("risk", "fraud.scored", json!({"data": {"score": 1}}));
    migrate(
        &mut world,
        &second(CLAIM, &[("await: [fraud, cover]", "await: [fraud]")]),
    )
    .unwrap();
    assert_eq!(
        (world.case.state.as_str(), world.attempt("cover").status),
        ("checked", AttemptStatus::Abandoned)
    );
}

#[tokio::test]
async fn live_cases_move_to_a_newer_version_after_a_dry_run() {
    let mut app = TestApp::start().await;
    let (paying, mut requests, payment) = app.licence_awaiting_payment().await;
    let (reviewed, waiting, officer) = (
        app.licence_under_review().await,
        app.licence().await,
        app.as_officer(),
    );
    let passed = app
        .bus
        .tell("eligibility", "eligibility.passed", &waiting)
        .await;
    app.until_recorded(&passed, "applied").await;
    let before = officer.get(&waiting.below("explain")).await.body["timers"].take();
    let changes = [
        ("under_review", "assessing"),
        (
            "  assessing: {}",
            "  assessing: {timeout: {after: 5 days, to: manual_review}}",
        ),
        ("after: 10m", "after: 99h"),
        ("within: 30 business days", "within: 5 business days"),
        (
            "    details: {type: string, maxLength: 10000}\n    email",
            "    details: {type: string}\n    band: {enum: [small, large]}\n    email",
        ),
    ];
    app.write_type("licence", &second(LICENCE, &changes));
    app.add_instance().await;

    let (operator, mut plan) = (
        app.as_operator(),
        json!({"type": "licence", "to": 2, "dryRun": true, "reason": "new rules"}),
    );
    let unmapped = operator.job("/v1/ops/migrations", &plan).await;
    assert_eq!(unmapped["summary"], json!({"migratable": 2, "refused": 1}));
    json_patch::merge(
        &mut plan,
        &json!({"states": {"under_review": "assessing"}, "set": {"band": "${data.floorArea < 100 ? 'small' : 'large'}"}}),
    );
    let effects = each(
        &operator
            .report(&operator.job("/v1/ops/migrations", &plan).await)
            .await,
        "effects",
    );
    for (index, says) in [
        (0, "the step `payment` goes on"),
        (1, "the timer `timeout` is armed for"),
        (2, "the timer `timeout` keeps its date"),
    ] {
        assert!(effects[index].to_string().contains(says), "{effects}");
    }
    assert_eq!(app.count("cases where type_version = 2").await, 0);

    plan["dryRun"] = false.into();
    assert_eq!(
        operator.job("/v1/ops/migrations", &plan).await["summary"],
        json!({"migrated": 3})
    );
    assert_eq!(
        operator.job("/v1/ops/migrations", &plan).await["summary"],
        json!({})
    );
    let moved = officer.read(&reviewed).await.assert_state("assessing").body;
    assert_eq!(
        (&moved["typeVersion"], &moved["data"]["band"]),
        (&json!(2), &json!("small"))
    );
    assert_eq!(
        officer.get(&waiting.below("explain")).await.body["timers"],
        before
    );
    app.bus
        .send(
            "eligibility",
            "eligibility.passed",
            &waiting.id,
            json!({"id": passed}),
        )
        .await;
    app.until_recorded(&passed, "duplicate").await;
    app.bus.answer(&payment, "payment.authorized").await;
    assert_eq!(
        requests.expect("registration.requested").await["subject"],
        paying.id
    );
    app.assert_sound().await;
}
