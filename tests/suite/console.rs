//! The console in a real browser. The scenes are in `tests/node/console.js`.

use tokio::process::Command;

use crate::oidc::Provider;
use crate::project::{interrupt, until_printed, url_in};
use crate::support::*;

async fn play(arguments: &[&str], tokens: &[(&str, String)]) {
    let chromium = std::env::var_os("CHROMIUM")
        .map(Into::into)
        .or_else(|| which::which("chromium").ok());
    let mut node = Command::new("node");
    node.arg(format!("{ROOT}/tests/node/console.js"))
        .args(arguments)
        .envs(tokens.iter().cloned())
        .kill_on_drop(true);
    let output = node
        .env(
            "CHROMIUM",
            chromium.expect("scripts/test installs Chromium"),
        )
        .output()
        .await
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

#[tokio::test]
async fn people_take_a_licence_to_active_and_an_operator_repairs_a_stuck_undo() {
    let app = TestApp::prepare(Setup::default()).await;
    std::fs::remove_file(app.folder.path().join("case-types/claim.yaml")).unwrap();
    let (dev, printed) = until_printed(&mut app.command("dev"), "/console").await;
    let url = url_in(&printed);
    let tokens = [
        ("PEER_TOKEN", app.token("risk", &["peer"], None)),
        ("OFFICER_TOKEN", app.token("ivo", &["officer"], None)),
    ];
    play(&["work", url], &tokens).await;
    interrupt(dev).await;
    assert_eq!(
        app.count("cases where state = 'active' or progress::text like '%\"undone\"%'")
            .await,
        2
    );
}

const STALL: &str = "
type: stall
version: 1
calendar: office
data:
  type: object
  properties:
    size: {enum: [small, very_large]}
    days: {type: integer, default: 1}
    since: {type: string, format: date, default: '2099-03-29'}
    place: {type: string, readOnly: true}
    owner: {type: object, required: [name], properties: {name: {type: string}, country: {type: string, default: NL}}}
search: [size, days]
access: {all: [officer, manager], work: [officer], assign: [manager]}
documents: {plan: {upload: [officer]}}
create: {roles: [officer], set: {place: '${case.tenant} ${actor.claims.region}'}, to: open}
states: {open: {}, closed: {final: true}}
actions:
  amend: {from: [open], roles: [officer], input: {properties: {days: {type: integer, default: 1}}}, set: '${input}'}
  close: {from: [open], roles: [officer], to: closed}
deadlines: {term: {within: 1 day, since: '${data.since}', runs_in: [open]}}
";

#[tokio::test]
async fn the_console_loses_no_text_doubles_nothing_and_says_when_it_is_stale() {
    let app = TestApp::prepare(Setup {
        types: vec![("stall", STALL.into())],
        ..Setup::default()
    })
    .await;
    let (dev, printed) = until_printed(&mut app.command("dev"), "/console").await;
    let url = url_in(&printed);
    play(&["faults", url], &[]).await;
    interrupt(dev).await;
    assert_eq!(app.count("cases").await, 1);
}

#[tokio::test]
async fn signing_in_at_a_real_provider_holds_on_every_instance() {
    let provider = Provider::start().await;
    for client in [
        json!({"client_id": "console"}),
        json!({"client_id": "confidential-console", "client_secret": "s3cret +/:"}),
    ] {
        let address = format!("127.0.0.1:{}", casework::dev::free_port().unwrap());
        let url = format!("http://{address}");
        let mut config = json!({
            "auth": {"issuer": provider.url(), "audience": "urn:casework"},
            "console": {"url": url, "parameters": {"resource": "urn:casework"}},
        });
        json_patch::merge(&mut config["console"], &client);
        let mut app = TestApp::start_with(Setup {
            config,
            ..Setup::default()
        })
        .await;
        app.env.push(("CASEWORK_LISTEN", address));
        app.add_instance().await;
        play(&["oidc", &url, &app.instances[0].url], &[]).await;
    }
}
