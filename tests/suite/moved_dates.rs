//! Dates that follow the data and the calendar. Every case here is opened on Monday, 4 January 2027.

use std::sync::Arc;

use casework::calendar::Time;
use casework::case::{ClockStatus, Input, Intervention, Tick, TimerKind};
use casework::config::{Config, YamlFile};
use casework::definition::CaseType;
use casework::telemetry::Trace;
use nix::sys::signal::Signal;

use crate::support::*;

const APPEAL: &str = r#"
type: appeal
version: 1
calendar: listed
access: {all: [officer, applicant]}
create: {roles: [applicant], to: open}
states:
  open: {}
  paused: {}
  waiting:
    timeout: {after: 10 business days, since: "${data.received}", to: open}
    remind: {every: 2 days, times: 3, since: "${data.received}", emit: {appeal.reminded: {}}}
  decided: {final: true}
actions:
  correct: {from: any, roles: [officer], input: {additionalProperties: true}, set: "${input}"}
  pause: {from: [open], roles: [officer], to: paused}
  wait: {from: [open], roles: [officer], to: waiting}
  extend: {from: any, roles: [officer], extend: {term: 5 days}}
  decide: {from: any, roles: [officer], to: decided}
  open: {from: [paused, decided], roles: [officer], input: {additionalProperties: true}, set: "${input}", to: open}
deadlines:
  term: {within: "${data.term}", since: "${data.received}", runs_in: [open], paused_in: [paused], expired: {emit: {appeal.late: {}}}}
  papers: {within: 3 business days, before: "${data.hearing}", runs_in: [open]}
"#;

fn calendar(holidays: &[&str]) -> Value {
    json!({"calendars": {"listed": {"zone": "Europe/Amsterdam", "holidays": holidays}}})
}

fn appeal(holidays: &[&str]) -> Arc<CaseType> {
    let config = Config::from_file(&YamlFile::new("", &calendar(holidays).to_string())).unwrap();
    Arc::new(CaseType::read(&YamlFile::new("", APPEAL), &config).unwrap())
}

fn open(received: &str, term: &str) -> World {
    let mut world = World::unopened(appeal(&["2027-01-01"]));
    let data = json!({"received": received, "term": term, "hearing": "2027-06-15"});
    world.act_with("applicant", "create", data).unwrap();
    world
}

fn date(world: &World, time: Time) -> String {
    world.case_type.calendar("default").date(time).to_string()
}

fn due(world: &World, deadline: &str) -> String {
    date(world, world.case.runtime.clocks[deadline].due().unwrap())
}

fn timer(world: &World, kind: TimerKind) -> String {
    date(
        world,
        world
            .case
            .runtime
            .timers
            .iter()
            .find(|timer| timer.kind == kind)
            .unwrap()
            .due,
    )
}

fn correct(world: &mut World, input: Value) {
    world.act_with("officer", "correct", input).unwrap();
}

#[test]
fn a_running_deadline_follows_its_since_with_an_entry_in_the_history() {
    let mut world = open("2027-01-03", "20 days");
    assert_eq!(due(&world, "term"), "2027-01-23");
    correct(&mut world, json!({"received": "2026-12-24"}));
    assert_eq!(due(&world, "term"), "2027-01-13");
    assert_eq!(
        timer(&world, TimerKind::Expiry("term".into())),
        "2027-01-13"
    );
    assert_eq!(
        world.history.last().unwrap().remarks,
        ["the deadline `term` was due on 2027-01-23, and is now due on 2027-01-13"]
    );
    correct(&mut world, json!({"term": "4 weeks"}));
    assert_eq!(due(&world, "term"), "2027-01-21");
    // A value that is no date moves nothing.
    correct(&mut world, json!({"received": null}));
    assert_eq!(due(&world, "term"), "2027-01-21");
}

#[test]
fn a_corrected_deadline_is_the_one_that_the_right_date_would_have_given() {
    let moves = [
        "24h", "pause", "48h", "extend", "24h", "open", "24h", "extend", "pause", "72h", "open",
    ];
    let play = |world: &mut World, moves: &[&str]| {
        for next in moves {
            if next.ends_with('h') {
                world.wait(next)
            } else {
                world.act("officer", next).unwrap()
            }
        }
    };
    for term in ["20 days", "15 business days", "1 month", "480h"] {
        for right in ["2026-12-24", "2027-01-06", "2027-01-20"] {
            let mut expected = open(right, term);
            play(&mut expected, &moves);
            for corrected_after in 0..=moves.len() {
                let mut world = open("2027-01-03", term);
                play(&mut world, &moves[..corrected_after]);
                correct(&mut world, json!({"received": right}));
                play(&mut world, &moves[corrected_after..]);
                assert_eq!(
                    world.case.runtime.clocks["term"], expected.case.runtime.clocks["term"],
                    "{term} from {right}, after move {corrected_after}"
                );
            }
        }
    }
}

#[test]
fn a_paused_deadline_that_turns_out_to_have_been_missed_expires() {
    let mut world = open("2027-01-03", "20 days");
    world.act("officer", "pause").unwrap();
    correct(&mut world, json!({"received": "2026-11-01"}));
    world.wait("1s");
    assert_eq!(
        world.case.runtime.clocks["term"].status,
        ClockStatus::Expired
    );
}

#[test]
fn a_timeout_and_a_reminder_follow_their_since() {
    let mut world = open("2027-01-03", "20 days");
    world.act("officer", "wait").unwrap();
    assert_eq!(
        [
            timer(&world, TimerKind::Timeout),
            timer(&world, TimerKind::Remind(1))
        ],
        ["2027-01-15", "2027-01-05"]
    );
    world.wait("48h");
    correct(&mut world, json!({"received": "2027-01-05"}));
    assert_eq!(
        [
            timer(&world, TimerKind::Timeout),
            timer(&world, TimerKind::Remind(2))
        ],
        ["2027-01-19", "2027-01-09"]
    );
}

#[test]
fn a_case_that_comes_back_counts_from_now_unless_its_since_has_changed() {
    let mut world = open("2027-01-03", "20 days");
    for (input, expected) in [
        (json!({}), "2027-03-05"),
        (json!({}), "2027-04-14"),
        (json!({"received": "2027-05-01"}), "2027-05-21"),
    ] {
        world.act("officer", "decide").unwrap();
        world.wait("960h");
        world.act_with("officer", "open", input).unwrap();
        assert_eq!(due(&world, "term"), expected);
    }
}

#[test]
fn a_deadline_with_before_counts_back_and_follows_its_date() {
    let mut world = open("2027-01-03", "20 days");
    assert_eq!(due(&world, "papers"), "2027-06-10");
    correct(&mut world, json!({"hearing": "2027-02-05"}));
    assert_eq!(due(&world, "papers"), "2027-02-02");
    for (wrong, message) in [
        ("before:", "since: '${now}', before:"),
        ("before:", "paused_in: [paused], before:"),
    ] {
        let text = APPEAL
            .replace("calendar: listed", "")
            .replace(wrong, message);
        assert!(
            case_type(&text)
                .unwrap_err()
                .to_string()
                .contains("`before`")
        );
    }
}

#[test]
fn a_provisional_date_never_expires_and_is_settled_once_the_calendar_covers_it() {
    for (state, kind) in [
        ("open", TimerKind::Expiry("term".into())),
        ("waiting", TimerKind::Timeout),
    ] {
        let mut world = open("2027-12-20", "10 business days");
        if state == "waiting" {
            world.act("officer", "wait").unwrap();
        }
        assert_eq!(timer(&world, kind.clone()), "2028-01-03");
        world.wait_until("2028-01-04T09:00:00Z".parse().unwrap());
        assert!(
            world.case.runtime.attention[0]
                .reason
                .contains("provisional")
        );
        assert!(world.case.state == state && !world.fact_types().contains(&"appeal.late"));

        world.case_type = appeal(&["2027-01-01", "2028-01-03", "2028-12-25"]);
        world
            .apply(&Input::Tick(Tick {
                trace: Trace::fresh(),
                heard_until: world.now,
            }))
            .unwrap();
        assert_eq!(timer(&world, kind), "2028-01-04");
        assert!(!world.case.needs_attention());
    }
}

#[test]
fn only_a_recalculation_applies_a_new_holiday_to_a_settled_date() {
    let mut world = open("2027-01-03", "10 business days");
    world.case_type = appeal(&["2027-01-01", "2027-01-06"]);
    correct(&mut world, json!({"other": 1}));
    assert_eq!(due(&world, "term"), "2027-01-15");
    world.operate(Intervention::Recalculate).unwrap();
    assert_eq!(due(&world, "term"), "2027-01-18");
    assert!(world.operate(Intervention::Recalculate).is_err());
}

#[tokio::test]
async fn a_longer_calendar_settles_dates_by_itself_and_a_job_applies_other_changes() {
    let setup = Setup {
        config: calendar(&["2020-01-01"]),
        types: vec![("appeal", APPEAL.into())],
        ..Setup::default()
    };
    let mut app = TestApp::start_with(setup).await;
    let data =
        json!({"received": "2090-01-02", "term": "2 business days", "hearing": "2090-06-15"});
    let opened = app.as_applicant().create("appeal", data).await.expect(201);
    let (case, term) = (opened.case(), &opened.body["case"]["deadlines"]["term"]);
    assert_eq!(
        [&term["dueOn"], &term["zone"], &term["provisional"]],
        [
            &json!("2090-01-04"),
            &json!("Europe/Amsterdam"),
            &json!(true)
        ]
    );
    app.until_health("timers", "degraded").await;
    let health = app.as_operator().get("/health").await.body;
    assert!(
        health["capabilities"]["timers"]["reason"]
            .as_str()
            .unwrap()
            .contains("`listed`"),
        "{health}"
    );

    let mut restart_with = async |holidays: &[&str]| {
        app.stop_instance(0, Signal::SIGTERM).await;
        app.configure(&calendar(holidays));
        app.add_instance().await;
        (
            app.until(&case, "/deadlines/term/dueOn", "2090-01-05")
                .await,
            app.as_operator(),
            app.as_officer(),
        )
    };
    let (settled, ..) = restart_with(&["2090-01-03"]).await;
    assert_eq!(settled["deadlines"]["term"].get("provisional"), None);
    let (_, operator, officer) = restart_with(&["2090-01-03", "2090-01-04"]).await;
    for (dry_run, outcome, due_on) in [
        (true, "recalculable", "2090-01-05"),
        (false, "recalculated", "2090-01-06"),
    ] {
        let job = operator
            .job(
                "/v1/ops/recalculations",
                json!({"dryRun": dry_run, "reason": "a new holiday"}),
            )
            .await;
        assert_eq!(job["summary"][outcome], 1);
        assert_eq!(
            operator.report(&job).await[0]["effects"][0],
            "the deadline `term` was due on 2090-01-05, and is now due on 2090-01-06"
        );
        assert_eq!(
            officer.read(&case).await.body["deadlines"]["term"]["dueOn"],
            due_on
        );
    }
}

fn tick(world: &mut World) {
    let tick = Tick {
        trace: Trace::fresh(),
        heard_until: world.now,
    };
    world.apply(&Input::Tick(tick)).unwrap();
}

#[test]
fn a_case_that_comes_back_after_a_timeout_gets_a_new_term() {
    let mut world = open("2026-11-02", "1 year");
    world.act_with("officer", "wait", json!({})).unwrap();
    tick(&mut world);
    assert_eq!(world.case.state, "open");
    world.act_with("officer", "wait", json!({})).unwrap();
    assert_eq!(timer(&world, TimerKind::Timeout), "2027-01-18");
    assert_eq!(timer(&world, TimerKind::Remind(1)), "2027-01-06");
}

#[test]
fn correcting_a_mistyped_year_mends_a_deadline_that_has_expired() {
    let mut world = open("2025-12-21", "20 days");
    tick(&mut world);
    for (received, status, date) in [
        ("2026-01-21", ClockStatus::Expired, "2026-02-10"),
        ("2026-12-21", ClockStatus::Running, "2027-01-10"),
        ("no date", ClockStatus::Running, "2027-01-10"),
    ] {
        correct(&mut world, json!({"received": received}));
        assert_eq!(world.case.runtime.clocks["term"].status, status);
        assert_eq!(due(&world, "term"), date);
    }
}
