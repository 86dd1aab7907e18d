//! The command line, and what holds for the source tree.

use std::path::Path;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::*;

#[test]
fn each_module_uses_only_those_above_it() {
    let layers = [
        "names calendar health pool telemetry terminal tls",
        "expr",
        "config",
        "definition",
        "case",
        "message view backtest",
        "store peers",
        "auth",
        "engine",
        "queries",
        "jobs",
        "broker workers api webhooks",
        "console",
        "app check",
        "dev",
        "cli",
    ];
    let layer = |module: &str| {
        layers
            .iter()
            .position(|layer| layer.split(' ').any(|name| name == module))
            .expect(module)
    };
    for file in glob::glob(&format!("{ROOT}/src/**/*.rs"))
        .unwrap()
        .map(Result::unwrap)
    {
        let module = file
            .strip_prefix(Path::new(ROOT).join("src"))
            .unwrap()
            .iter()
            .next()
            .unwrap()
            .to_str()
            .unwrap()
            .trim_end_matches(".rs");
        let source = std::fs::read_to_string(&file).unwrap();
        if ["lib", "main"].contains(&module) {
            continue;
        }
        for rest in source.split("crate::").skip(1) {
            let used = if rest.starts_with('{') {
                rest.split('}').next()
            } else {
                rest.split([':', ';', ')']).next()
            };
            for used in used
                .unwrap()
                .split(['{', ',', ' '])
                .filter(|used| !used.is_empty() && *used != module)
            {
                assert!(
                    layer(used) < layer(module),
                    "{} uses {used}",
                    file.display()
                );
            }
        }
        let impure = [
            "async ", "tokio", "sqlx", "::now()", "std::fs", "rand::", "new_v4", "now_v7",
        ];
        assert!(
            module != "case" || !impure.iter().any(|word| source.contains(word)),
            "{} is not pure",
            file.display()
        );
        assert!(
            ["store", "dev", "names"].contains(&module) || !source.contains("sqlx"),
            "{} has SQL",
            file.display()
        );
        let squeezed: String = source.split_whitespace().collect();
        assert!(
            !["api", "console"].contains(&module) || !squeezed.contains("engine.session()"),
            "{} reaches past the engine into the store",
            file.display()
        );
    }
}

async fn failure(command: &mut tokio::process::Command) -> String {
    let output = in_time("the command to fail", command.output())
        .await
        .unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[tokio::test]
async fn serve_stops_with_a_message_when_it_cannot_be_right() {
    let mut app = TestApp::start().await;
    assert!(
        failure(app.command("serve").env_remove("CASEWORK_JWT_SECRET"))
            .await
            .contains("CASEWORK_JWT_SECRET")
    );
    assert!(
        failure(app.command("serve").env("CASEWORK_JWT_SECRET", "short"))
            .await
            .contains("32 bytes")
    );
    assert!(
        failure(
            app.command("serve")
                .env("DATABASE_URL", format!("{}x", app.database_url))
        )
        .await
        .contains("does not exist")
    );
    app.write_type("claim", &CLAIM.replace("to: checking", "to: cheking"));
    assert!(
        failure(&mut app.command("serve"))
            .await
            .contains("--> case-types/claim.yaml:")
    );
    app.write_type("claim", &CLAIM.replace("after: 1h", "after: 2h"));
    assert!(
        failure(&mut app.command("serve"))
            .await
            .contains("raise `version`")
    );
    app.write_type(
        "claim",
        &format!(
            "# A comment.\n{}",
            CLAIM.replace("  open: {}", "  open:    { }")
        ),
    );
    app.add_instance().await;
}

/// Starts a command, and gives the first line of its output that has `marker`, with all before it.
pub async fn until_printed(
    command: &mut tokio::process::Command,
    marker: &str,
) -> (tokio::process::Child, Vec<String>) {
    let mut child = command
        .env("RUST_LOG", "warn,lapin=off")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut lines, mut printed) = (
        BufReader::new(child.stdout.take().unwrap()).lines(),
        Vec::<String>::new(),
    );
    while !printed.last().is_some_and(|line| line.contains(marker)) {
        printed.push(
            in_time(marker, lines.next_line())
                .await
                .unwrap()
                .expect("it exited"),
        );
    }
    tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
    (child, printed)
}

pub async fn interrupt(mut child: tokio::process::Child) {
    kill(Pid::from_raw(child.id().unwrap() as i32), Signal::SIGINT).unwrap();
    assert!(in_time("it to stop", child.wait()).await.unwrap().success());
}

#[tokio::test]
async fn the_demo_walks_a_case_and_leaves_a_curl_line_that_works() {
    let app = TestApp::prepare(Setup::default()).await;
    let (demo, printed) = until_printed(&mut app.command("demo"), "curl ").await;
    for state in ["submitted", "waiting_eligibility", "approved", "active"] {
        assert!(
            printed
                .iter()
                .any(|line| line.contains(&format!("case.loan.state.{state}"))),
            "{state}"
        );
    }
    let words: Vec<&str> = printed
        .last()
        .unwrap()
        .split([' ', '\''])
        .filter(|word| !word.is_empty())
        .collect();
    let token = words[words.iter().position(|word| *word == "Bearer").unwrap() + 1];
    Caller::new(words[1])
        .with_token(token)
        .waiting()
        .post_bytes("", *words.last().unwrap())
        .await
        .expect(201);
    interrupt(demo).await;
}

/// The address that `dev` names in its first line.
pub fn url_in(printed: &[String]) -> &str {
    printed[0]
        .split([' ', ','])
        .find(|word| word.starts_with("http"))
        .unwrap()
}

#[tokio::test]
async fn dev_simulates_the_peers_keeps_its_data_reloads_and_stops_its_servers() {
    let app = TestApp::prepare(Setup::default()).await;
    let private = |name| {
        let mut command = app.command(name);
        command
            .env_remove("DATABASE_URL")
            .env_remove("CASEWORK_JWT_SECRET");
        command
    };
    let mut case = None;
    for is_first_run in [true, false] {
        let (dev, printed) = until_printed(&mut private("dev"), "DATABASE_URL=").await;
        let url = url_in(&printed);
        let caller = async |id| {
            let token = private("token")
                .args(["--sub", id, "--role", "officer"])
                .output()
                .await
                .unwrap()
                .stdout;
            Caller::new(url)
                .with_token(String::from_utf8(token).unwrap().trim())
                .waiting()
        };
        let (first, second) = (caller("first").await, caller("second").await);
        if is_first_run {
            let case = case.insert(first.create("claim", json!({"amount": 1})).await.case());
            assert_eq!(
                first.act(case, "check").await.expect(200).body["case"]["steps"]["fraud"]["status"],
                "done"
            );
            first.act(case, "withdraw").await.expect(200);
            let gated = first.create("claim", json!({"amount": 1})).await.case();
            second.act(&gated, "hurry").await.expect(200);
        }
        if !is_first_run {
            app.write_type("claim", "type: [");
            app.write_type("claim", &CLAIM.replace("  settle:", "  close:"));
            let has_reloaded = async || {
                second
                    .try_send("GET", "/v1/case-types/claim", None)
                    .await
                    .ok()
                    .filter(|answer| answer.body["actions"]["close"].is_object())
            };
            eventually("the reload", has_reloaded).await;
        }
        second
            .read(case.as_ref().unwrap())
            .await
            .assert_state("withdrawn");
        interrupt(dev).await;
        let database: url::Url = printed.last().unwrap()["DATABASE_URL=".len()..]
            .parse()
            .unwrap();
        assert!(std::net::TcpStream::connect(("127.0.0.1", database.port().unwrap())).is_err());
    }
}

#[tokio::test]
async fn in_dev_a_lower_version_and_a_new_search_take_effect() {
    let app = TestApp::prepare(Setup::default()).await;
    let private = |name| {
        let mut command = app.command(name);
        command.env_remove("DATABASE_URL");
        command
    };
    app.write_type("claim", &CLAIM.replace("version: 1", "version: 2"));
    let (dev, printed) = until_printed(&mut private("dev"), "DATABASE_URL=").await;
    let url = url_in(&printed);
    let officer = Caller::new(url).with_token(&app.token("olga", &["officer"], None));
    let case = officer.create("claim", json!({"amount": 7})).await.case();

    app.write_type(
        "claim",
        &format!(
            "{}search: [amount]\n",
            CLAIM.replace("  settle:", "  close:")
        ),
    );
    let is_found = async || {
        let page = officer
            .try_send("GET", "/v1/cases/claim?data.amount=7", None)
            .await
            .ok()?;
        page.body["items"].get(0).cloned()
    };
    eventually("the new index", is_found).await;
    officer.act(&case, "close").await.assert_state("approved");
    interrupt(dev).await;
}

#[tokio::test]
async fn devs_simulated_peers_come_back_after_the_broker_was_lost() {
    let mut app = TestApp::prepare(Setup::default()).await;
    let proxy = Proxy::before(&mut app.amqp_url).await;
    let (_dev, printed) = until_printed(&mut app.command("dev"), "http").await;
    let url = url_in(&printed);
    let officer = Caller::new(url).with_token(&app.token("o", &["officer"], None));
    proxy.cut();
    let case = officer.create("claim", json!({"amount": 1})).await.case();
    officer.act(&case, "check").await;
    eventually("the simulated answer", async || {
        (officer.read(&case).await.body["steps"]["fraud"]["status"] == "done").then_some(())
    })
    .await;
}
