//! Links between cases, and the facts that come through them.

use crate::support::*;

const SITE: &str = "
type: site
version: 1
access: {all: [officer], own: [applicant], work: [officer]}
data: {type: object, properties: {heard: {type: array, default: []}}}
create: {roles: [applicant], to: draft}
states: {draft: {}, open: {}, closed: {final: true}}
actions:
  publish: {from: [draft], roles: [officer], to: open}
  close:
    from: any
    roles: [officer]
    require: [{that: size(links.remarks) < 2, else: It has too many remarks}]
    to: closed
events:
  remark.said: {link: remarks, from: [open], set: {heard: \"${data.heard + [event.case.number + event.data.word]}\"}}
";

const REMARK: &str = "
type: remark
version: 1
access: {all: [officer, clerk], own: [applicant, neighbour], work: [officer]}
data: {type: object, properties: {secret: {type: string}}}
links:
  site: {type: site, back: remarks, required: true, visible: false}
  also: {type: site, back: mentions, many: true, roles: [officer, applicant]}
create: {roles: [applicant, neighbour, officer], to: open}
states: {open: {}, closed: {final: true}}
actions:
  say: {from: any, roles: [officer], input: {properties: {word: {type: string}}}, emit: {remark.said: {word: \"${input.word}\"}}}
  close: {from: any, roles: [officer], to: closed}
";

async fn start() -> TestApp {
    TestApp::start_with(Setup {
        types: vec![("site", SITE.into()), ("remark", REMARK.into())],
        ..Setup::default()
    })
    .await
}

async fn site(app: &TestApp) -> Case {
    app.as_applicant()
        .create("site", json!({}))
        .await
        .expect(201)
        .case()
}

async fn remark(caller: &Caller, links: Value) -> Answer {
    caller
        .post("/v1/cases/remark", json!({"data": {}, "links": links}))
        .await
}

/// As `NAME NUMBER`.
async fn links(caller: &Caller, case: &Case) -> Vec<String> {
    let page = caller.get(&case.below("links")).await.expect(200).body;
    let link = |link: &Value| {
        format!(
            "{} {}",
            link["name"].as_str().unwrap(),
            link["case"]["number"].as_str().unwrap()
        )
    };
    page["items"].as_array().unwrap().iter().map(link).collect()
}

async fn delivered(app: &TestApp) {
    app.until_count("inbox where status = 'pending'", 0).await;
}

#[tokio::test]
async fn both_ends_show_a_link_and_each_caller_sees_only_what_they_may() {
    let app = start().await;
    let (site, officer) = (site(&app).await, app.as_officer());
    let neighbour = app.as_user("neighbour-1", &["neighbour"], None);
    let remark = remark(&neighbour, json!({"site": [site.number]}))
        .await
        .expect(201)
        .case();
    delivered(&app).await;

    assert_eq!(links(&officer, &remark).await, ["site SITE-1"]);
    assert_eq!(links(&officer, &site).await, ["remarks REMARK-1"]);
    assert_eq!(
        officer
            .numbers("/v1/cases?linkedTo=SITE-1&count=true")
            .await,
        json!(["REMARK-1"])
    );
    assert_eq!(
        officer
            .numbers(&format!("/v1/cases/site?linkedTo={}", remark.id))
            .await,
        json!(["SITE-1"])
    );
    assert_eq!(
        officer.history(&site).await[1]["links"][0]["case"]["number"],
        "REMARK-1"
    );

    neighbour.read(&site).await.expect(404);
    assert!(links(&neighbour, &remark).await.is_empty());
    assert_eq!(
        neighbour.numbers("/v1/cases?linkedTo=SITE-1").await,
        json!([])
    );
    assert!(links(&app.as_applicant(), &site).await.is_empty());
    assert_eq!(app.as_applicant().read(&site).await.body["version"], 1);
    let clerk = app.as_user("clerk-1", &["clerk"], None);
    let history = clerk.history(&remark).await;
    assert_eq!(
        history[0]["links"],
        json!([{"name": "site", "removed": false}])
    );
    assert!(!history.to_string().contains("SITE-1"));
}

#[tokio::test]
async fn a_case_that_is_missing_foreign_or_hidden_is_refused_alike() {
    let app = start().await;
    let (mine, applicant) = (site(&app).await, app.as_applicant());
    let hidden = app
        .as_user("other", &["applicant"], None)
        .create("site", json!({}))
        .await
        .case();
    let foreign = app
        .as_user("applicant-1", &["applicant"], Some("north"))
        .create("site", json!({}))
        .await
        .case();
    let claim = app.claim().await;
    for wrong in [
        "SITE-99",
        &hidden.number,
        &foreign.id,
        &claim.number,
        "no number",
    ] {
        let answer = remark(&applicant, json!({"site": [mine.number], "also": [wrong]}))
            .await
            .assert_problem(422, "invalid_input");
        let detail = format!("there is no `site` case {wrong} to link to");
        assert_eq!(
            answer.body["errors"],
            json!([{"pointer": "/links/also", "detail": detail}])
        );
    }
    for wrong in [
        json!({}),
        json!({"site": [mine.number, hidden.number]}),
        json!({"site": [mine.number], "sight": [mine.number]}),
    ] {
        remark(&applicant, wrong)
            .await
            .assert_problem(422, "invalid_input");
    }
    assert_eq!(app.count("inbox").await, 0);
}

#[tokio::test]
async fn a_link_is_changed_by_its_roles_and_the_other_ends_follow() {
    let app = start().await;
    let (first, second) = (site(&app).await, site(&app).await);
    let (officer, applicant) = (app.as_officer(), app.as_applicant());
    let remark = remark(&applicant, json!({"site": ["SITE-1"]})).await.case();
    let path = remark.below("links");
    let delete = async |query: &str| {
        officer
            .try_send("DELETE", &format!("{path}?{query}"), None)
            .await
            .unwrap()
    };

    applicant
        .post(&path, json!({"links": {"site": ["SITE-2"]}}))
        .await
        .expect(403);
    applicant
        .post(&path, json!({"links": {"also": ["SITE-1", "SITE-2"]}}))
        .await
        .expect(200);
    officer
        .post(&path, json!({"links": {"site": ["SITE-2"]}}))
        .await
        .expect(200);
    delete("site=SITE-2").await.expect(422);
    delete("also=SITE-2").await.expect(200);
    delete("also=SITE-2").await.expect(200);
    officer
        .post(
            &first.below("links"),
            json!({"links": {"remarks": ["REMARK-1"]}}),
        )
        .await
        .expect(422);
    delivered(&app).await;

    assert_eq!(
        links(&officer, &remark).await,
        ["also SITE-1", "site SITE-2"]
    );
    assert_eq!(links(&officer, &first).await, ["mentions REMARK-1"]);
    assert_eq!(links(&officer, &second).await, ["remarks REMARK-1"]);
}

#[tokio::test]
async fn facts_come_once_and_in_order_are_held_if_early_and_cannot_be_forged() {
    let mut app = start().await;
    app.add_instance().await;
    let (site, officer) = (site(&app).await, app.as_officer());
    let remark = remark(&officer, json!({"site": ["SITE-1"]})).await.case();
    for n in 0..20 {
        if n == 5 {
            app.until_count("inbox where status = 'held'", 5).await;
            officer.act(&site, "publish").await.expect(200);
        }
        officer
            .on(&app, n % 2)
            .act_with(&remark, "say", json!({"word": format!(" {n}")}))
            .await
            .expect(200);
    }
    let said: Vec<_> = (0..20).map(|n| format!("REMARK-1 {n}")).collect();
    app.until(&site, "/data/heard", json!(said)).await;
    // Facts that nothing listens for are not stored.
    assert_eq!(app.count("inbox where type like 'case.%'").await, 0);

    let forged = app
        .bus
        .send(
            "casework",
            "remark.said",
            &site.id,
            json!({"data": {"word": "x"}}),
        )
        .await;
    assert!(
        app.until_recorded(&forged, "rejected")
            .await
            .contains("only from `remarks`")
    );
}

#[tokio::test]
async fn erasure_removes_both_ends_and_what_the_case_has_sent() {
    let app = start().await;
    let (site, officer) = (site(&app).await, app.as_officer());
    officer.act(&site, "close").await.expect(200);
    let (gone, left) = (
        remark(&officer, json!({"site": ["SITE-1"]})).await.case(),
        remark(&officer, json!({"site": ["SITE-1"]})).await.case(),
    );
    officer
        .act_with(&gone, "say", json!({"word": "personal"}))
        .await
        .expect(200);
    officer.act(&gone, "close").await.expect(200);
    let operator = app.as_user("operator-1", &["operator"], None);
    operator
        .post(&gone.ops("erasure"), json!({"reason": "asked"}))
        .await
        .expect(200);
    delivered(&app).await;
    assert_eq!(links(&officer, &site).await, ["remarks REMARK-2"]);
    assert_eq!(
        app.count("inbox where position('personal' in raw) > 0")
            .await,
        0
    );

    operator
        .post(&site.ops("erasure"), json!({"reason": "asked"}))
        .await
        .expect(200);
    app.until(&left, "/needsAttention", true).await;
    assert!(links(&officer, &left).await.is_empty());
}

#[tokio::test]
async fn a_case_with_many_links_keeps_them_apart_and_verify_finds_a_lost_end() {
    let app = start().await;
    let (site, officer) = (site(&app).await, app.as_officer());
    for _ in 0..60 {
        remark(&officer, json!({"site": ["SITE-1"]}))
            .await
            .expect(201);
    }
    app.until_count("case_parts", 60).await;
    officer
        .act(&site, "close")
        .await
        .assert_problem(422, "requirement_failed");
    let first = officer.get(&site.below("links")).await.body;
    let rest = officer
        .get(&format!(
            "{}?cursor={}",
            site.below("links"),
            first["next"].as_str().unwrap()
        ))
        .await
        .body;
    assert_eq!(rest["items"][9]["case"]["number"], "REMARK-60");
    assert!(
        app.command("verify")
            .output()
            .await
            .unwrap()
            .status
            .success()
    );

    app.sql("delete from case_parts where part like '%\"REMARK-7\"%'")
        .await;
    let report = app.command("verify").output().await.unwrap();
    assert!(
        String::from_utf8_lossy(&report.stdout).contains("REMARK-7"),
        "{report:?}"
    );
}

#[test]
fn a_migration_carries_links_into_the_new_version() {
    use casework::case::*;
    let mut world = World::unopened(case_type(REMARK).unwrap());
    let wanted = |name: &str, n: u128| WantedLink {
        name: name.into(),
        written: String::new(),
        found: Some(OtherCase {
            id: CaseId(uuid::Uuid::from_u128(n)),
            number: format!("SITE-{n}"),
            type_name: "site".into(),
            type_version: 1,
        }),
        is_visible: true,
    };
    let Input::Command(create) = World::command("officer", "create", json!({})) else {
        unreachable!()
    };
    world
        .apply(&Input::Command(Command {
            links: vec![wanted("site", 1), wanted("also", 2), wanted("also", 3)],
            ..create
        }))
        .unwrap();
    world.case_messages.clear();
    let mut migrate = |text: String| {
        let target = case_type(&text.replace("version: 1", "version: 2")).unwrap();
        world.operate(Intervention::Migrate(Migration {
            target,
            states: Default::default(),
            patch: None,
        }))
    };
    assert!(
        migrate(REMARK.replace("many: true", "many: false"))
            .unwrap_err()
            .to_string()
            .contains("several links")
    );
    migrate(
        REMARK
            .replace("also:", "other:")
            .replace("back: remarks", "back: comments"),
    )
    .unwrap();
    let told: Vec<_> = world
        .case_messages
        .iter()
        .filter_map(|message| match &message.purpose {
            Purpose::Link { name, .. } => Some(format!("+{name}")),
            Purpose::Unlink { name } => Some(format!("-{name}")),
            _ => None,
        })
        .collect();
    assert_eq!(told, ["-remarks", "+comments", "-mentions", "-mentions"]);
}
