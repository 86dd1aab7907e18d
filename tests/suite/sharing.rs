//! Parts, schema files, settings and languages.

use crate::support::cli::{edited, project, run};
use crate::support::*;

const STALL: &str = "
type: stall
version: 1
calendar: office
title: {en: Stall, nl: Kraam}
settings: {fees: {base: 100, extra: 1}}
data:
  type: object
  properties:
    size: {title: Size, x-titles: {nl: Maat}, enum: [small], x-labels: {small: {en: Small, nl: Klein}}}
    fee: {type: integer, readOnly: true}
    place: {type: string, readOnly: true}
    day: {type: string, readOnly: true}
access: {all: [officer]}
create:
  roles: [officer]
  set: {fee: '${settings.fees.base + settings.fees.extra}', place: '${case.tenant}', day: '${dateOf(now)}'}
  to: booked
states:
  booked: {title: {en: Booked, nl: Geboekt}}
  closed: {final: true}
actions:
  close: {from: [booked], roles: [officer], require: [{that: 'false', else: {en: Not yet, nl: Nog niet}}], to: closed}
";

const CONFIG: &str = "
calendars: {office: {zone: UTC}}
settings:
  fees: [{from: 2027-07-01, value: {base: 200}}, {from: 2028-01-01, value: {base: 300}}]
tenants:
  north:
    settings: {fees: {extra: 7}}
    calendars: {office: {zone: Pacific/Auckland}}
";

#[test]
fn a_setting_goes_by_the_tenant_and_the_day_in_its_calendar() {
    for (tenant, start, fee) in [
        ("default", "2027-06-30T23:00", 101),
        ("default", "2027-07-01T00:00", 201),
        ("south", "2028-01-01T09:00", 301),
        ("north", "2027-06-30T23:00", 107),
        ("north", "2027-07-01T00:30", 207),
    ] {
        let expect = json!({"data": {"fee": fee, "place": tenant, "day": &start[..10]}});
        let moves = json!([{"as": "officer", "do": "create", "with": {}, "expect": expect}]);
        let scenarios =
            json!({"type": "stall", "tenant": tenant, "start": start, "scenarios": {"Fee": moves}});
        let folder = project(&[
            ("casework.yaml", CONFIG),
            ("case-types/stall.yaml", STALL),
            ("scenarios/stall.yaml", &scenarios.to_string()),
        ]);
        let (passed, printed) = run(folder.path(), "test");
        assert!(passed, "{tenant} at {start}: {printed}");
    }
}

#[test]
fn an_override_that_fits_no_setting_is_reported() {
    for (old, new, says) in [
        ("{fees: {extra", "{fess: {extra", "did you mean `fees`"),
        ("extra: 7", "extre: 7", "has no `extre`"),
        (
            "extra: 7",
            "extra: seven",
            "does not fit the setting in `stall`",
        ),
        ("2028-01-01", "2027-07-01", "the same `from`"),
        ("2028-01-01", "1-1-2028", "write each dated value as"),
    ] {
        let folder = project(&[
            ("casework.yaml", &edited(CONFIG, old, new)),
            ("case-types/stall.yaml", STALL),
        ]);
        let (is_clean, printed) = run(folder.path(), "check --strict");
        assert!(!is_clean && printed.contains(says), "{new}: {printed}");
    }
}

#[tokio::test]
async fn texts_follow_accept_language_and_codes_do_not() {
    let app = TestApp::start_with(Setup {
        types: vec![("stall", STALL.into())],
        ..Setup::default()
    })
    .await;
    let case = app.as_officer().create("stall", json!({})).await.case();
    let (english, dutch) = (
        ["Stall", "Size", "Small", "Not yet"],
        ["Kraam", "Maat", "Klein", "Nog niet"],
    );
    for (header, texts) in [
        ("nl-BE", dutch),
        ("fr, en;q=0.3, NL;q=0.5", dutch),
        ("fr", english),
        ("nl;q=0", english),
        (";;=,", english),
    ] {
        let caller = app.as_officer().with("accept-language", header);
        let described = caller.get("/v1/case-types/stall").await.expect(200);
        assert!(
            described
                .header("vary")
                .unwrap()
                .to_lowercase()
                .contains("accept-language")
        );
        let refused = caller.act(&case, "close").await.body;
        let size = &described.body["data"]["properties"]["size"];
        assert_eq!(
            json!([
                described.body["title"],
                size["title"],
                size["x-labels"]["small"],
                refused["detail"]
            ]),
            json!(texts),
            "{header}: {}",
            described.body
        );
        assert_eq!(size["enum"], json!(["small"]));
    }
}

const GRANT: &str = "type: grant
version: 1
include: [../parts/appeal.yaml]
data:
  type: object
  properties:
    address: {$ref: ../schemas/address.yaml}
access: {all: [officer]}
create: {roles: [officer], to: decided}
states:
  decided: {}
";

const APPEAL: &str = "data:
  properties:
    office: {$ref: '../schemas/address.yaml#/$defs/postcode'}
states:
  appealed: {final: true}
actions:
  appeal: {from: [decided], roles: [officer], to: appealed}
";

const ADDRESS: &str = "type: object
properties:
  postcode: {$ref: '#/$defs/postcode'}
$defs:
  postcode: {type: string, pattern: '^[0-9]{4}$'}
";

#[test]
fn a_mistake_in_a_part_is_shown_in_its_own_file() {
    for (old, new, says) in [
        (
            "to: appealed",
            "to: apealed",
            vec!["parts/appeal.yaml:7", "did you mean `appealed`"],
        ),
        (
            "  appealed:",
            "  decided: {}\n  appealed:",
            vec!["parts/appeal.yaml:5", "case-types/grant.yaml:11", "twice"],
        ),
        (
            "actions:",
            "access:",
            vec!["parts/appeal.yaml:6", "section of a part"],
        ),
        (
            "address.yaml",
            "adress.yaml",
            vec!["parts/appeal.yaml:3", "no such file"],
        ),
    ] {
        let folder = project(&[
            ("casework.yaml", "{}"),
            ("case-types/grant.yaml", GRANT),
            ("parts/appeal.yaml", &edited(APPEAL, old, new)),
            ("schemas/address.yaml", ADDRESS),
        ]);
        let (is_clean, printed) = run(folder.path(), "check");
        assert!(
            !is_clean && says.iter().all(|words| printed.contains(words)),
            "{new}: {printed}"
        );
    }
}

#[test]
fn broken_yaml_is_reported_before_a_schema_file_is_missed() {
    let broken = edited(GRANT, "decided: {}", "decided: {");
    let folder = project(&[("casework.yaml", "{}"), ("case-types/grant.yaml", &broken)]);
    let printed = run(folder.path(), "check").1;
    assert!(
        printed.contains("grant.yaml:1") && !printed.contains("JSON Schema"),
        "{printed}"
    );
}

#[tokio::test]
async fn a_stored_version_holds_its_parts_and_schemas() {
    let mut app = TestApp::prepare(Setup {
        types: vec![("grant", GRANT.into())],
        ..Setup::default()
    })
    .await;
    let folder = app.folder.path().to_owned();
    for (name, file, text) in [
        ("parts", "appeal.yaml", APPEAL),
        ("schemas", "address.yaml", ADDRESS),
    ] {
        std::fs::create_dir(folder.join(name)).unwrap();
        std::fs::write(folder.join(name).join(file), text).unwrap();
    }
    assert!(
        run(&folder, "check")
            .1
            .contains("appeal.yaml needs a new version of: grant")
    );
    app.add_instance().await;
    let officer = app.as_officer();
    for data in [
        json!({"address": {"postcode": "12"}}),
        json!({"office": "12"}),
    ] {
        officer.create("grant", data).await.expect(422);
    }
    let case = officer
        .create("grant", json!({"office": "1234"}))
        .await
        .case();

    std::fs::write(
        folder.join("parts/appeal.yaml"),
        APPEAL.replace("appealed", "heard"),
    )
    .unwrap();
    let refused = app.command("serve").output().await.unwrap();
    assert!(
        String::from_utf8(refused.stderr)
            .unwrap()
            .contains("version 1 of `grant` is stored with other content")
    );
    app.write_type("grant", &edited(GRANT, "version: 1", "version: 2"));
    app.add_instance().await;
    officer
        .on(&app, 1)
        .act(&case, "appeal")
        .await
        .assert_state("appealed");
}
