//! `check`, `test`, `graph`, `failures` and `init`.

use std::path::Path;

use casework::check::{breaking_changes, warnings};

use crate::support::cli::{edited, project, run};
use crate::support::*;

const EXPENSE: &str = include_str!("../../examples/starter/case-types/expense.yaml");

fn starter() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    assert!(run(folder.path(), "init").0);
    folder
}

#[test]
fn the_examples_are_clean_and_their_scenarios_pass() {
    for (folder, line) in
        itertools::iproduct!(["examples", "examples/starter"], ["check --strict", "test"])
    {
        let (succeeded, printed) = run(&Path::new(ROOT).join(folder), line);
        assert!(succeeded, "{line} in {folder}:\n{printed}");
    }
    // Of the two steps that the licence awaits there, only one can fail, and the branch above takes that.
    let (succeeded, printed) = run(&Path::new(ROOT).join("examples"), "test --strict");
    assert!(
        !succeeded
            && printed.contains("waiting_eligibility: failed -> manual_review")
            && printed.contains(", 1 transition")
    );
}

#[test]
fn a_payment_that_is_never_released_is_shown_with_the_shortest_way_there() {
    let text = edited(LICENCE, "failed: {undo: [payment], to", "failed: {to");
    let found = warnings(&definition(&text).unwrap());
    assert_eq!(found.len(), 1, "{found:?}");
    assert_eq!(
        found[0].message,
        "this closes a case as `rejected` while the step `payment` may still stand"
    );
    assert_eq!(
        found[0].place.as_ref().unwrap().source_line,
        "    to: rejected"
    );
    let way = "the shortest way there:
1. create -> submitted -> waiting_eligibility
2. done -> under_review
3. recommend -> recommended
4. approve -> approved -> payment_pending
5. done -> activating
6. failed -> approval_requires_review
7. reject -> rejected";
    assert_eq!(found[0].note.as_deref(), Some(way));
}

#[test]
fn each_kind_of_warning_is_found() {
    let order = include_str!("../../examples/case-types/order.yaml");
    for (text, old, new, says) in [
        (
            LICENCE,
            "  recommended: {}",
            "  recommended: {}\n  limbo: {}",
            "no case can reach the state `limbo`",
        ),
        (
            order,
            "  completed: {final: true}\n  refused: {final: true}\n  cancelled: {final: true}",
            "  completed:\n  refused:\n  cancelled:",
            "ever be closed",
        ),
        (
            include_str!("../../examples/case-types/permit.yaml"),
            "to: approved}",
            "to: under_review}",
            "from `under_review`, no final state",
        ),
        (
            LICENCE,
            "    timeout: {after: 1h, to: approval_requires_review}\n",
            "",
            "`payment_pending` waits for ever if the peer `payments`",
        ),
        (
            order,
            "[verifying, producing], warn",
            "[verifying], warn",
            "`producing` waits for ever if the peer `production`",
        ),
        (
            LICENCE,
            "undo: [registration, payment]",
            "undo: [registration]",
            "as `withdrawn` while the step `payment`",
        ),
        (
            LICENCE,
            "1h, undo: [payment], to: approval_requires_review",
            "1h, to: rejected",
            "as `rejected` while the step `payment`",
        ),
        (
            LICENCE,
            "await: [payment]",
            "await: [payment, registration]",
            "while the step `payment`",
        ),
        (
            LICENCE,
            "activity: ${data.activity}",
            "risk: ${data.riskScore}",
            "`data.riskScore` holds `x-internal`",
        ),
        (
            LICENCE,
            "{question: \"${input.question}\"}",
            "${data}",
            "`data` holds `x-internal`",
        ),
        (
            CLAIM,
            "{amount: \"${data.amount}\"}",
            "{who: \"${data.contact}\"}",
            "`data.contact` holds `x-internal`",
        ),
    ] {
        let found = warnings(&definition(&edited(text, old, new)).unwrap());
        assert!(
            found
                .iter()
                .any(|warning| warning.message.contains(says) && warning.place.is_some()),
            "{says}: {found:?}"
        );
    }
}

#[test]
fn a_new_version_is_told_what_it_breaks() {
    let (old, newer) = (
        definition(LICENCE).unwrap(),
        LICENCE.replace("version: 1", "version: 2"),
    );
    for (was, is, says) in [
        (
            "version: 2",
            "version: 1\nretain: 1 year",
            "its version must be above 1",
        ),
        (
            "  clear:\n",
            "  cleared:\n",
            "breaks callers: the action `clear` is gone",
        ),
        (
            "roles: [applicant, manager]",
            "roles: [manager]",
            "`applicant` may no longer do `withdraw`",
        ),
        (
            "from: [manual_review, under_review, recommended]",
            "from: [manual_review, under_review]",
            "no longer possible in `recommended`",
        ),
        (
            "assign: [manager]",
            "assign: []",
            "`manager` may no longer do `assign`",
        ),
        ("image/png, ", "", "may refuse files that it took"),
        (
            "maximum: 30",
            "maximum: 20",
            "`input.days` may refuse what it took",
        ),
        (
            "[applicantId, activity, floorArea]",
            "[applicantId, activity, floorArea, details]",
            "`data.details` is now required",
        ),
        (
            "reason: {type: string, readOnly",
            "reason: {type: object, readOnly",
            "`data.reason` was \"string\"",
        ),
        (
            "search: [applicantId, activity]",
            "search: [applicantId]",
            "filter by `activity`",
        ),
        (
            "  activity: ${data.activity}\n",
            "",
            "breaks subscribers: `data.case.activity` is gone",
        ),
        (
            "licence.reminder-due",
            "licence.reminder",
            "`licence.reminder-due` is no longer sent",
        ),
        (
            "done: risk.calculated",
            "done: risk.scored",
            "breaks peers: `risk.calculated` is no longer listened for",
        ),
    ] {
        let found = breaking_changes(&old, &definition(&edited(&newer, was, is)).unwrap());
        assert!(
            found.len() == 1 && found[0].message.contains(says),
            "{says}: {found:?}"
        );
    }
    let wider = newer.replace("maximum: 30", "maximum: 60").replace(
        "    details: {type",
        "    note: {type: string}\n    details: {type",
    );
    assert_eq!(breaking_changes(&old, &definition(&wider).unwrap()), []);
    let sharing = |text: &str, length| {
        definition(&edited(
            text,
            "  properties:",
            &format!("  $defs: {{a: {{maxLength: {length}}}}}\n  properties:\n    shared: {{$ref: '#/$defs/a'}}"),
        ))
        .unwrap()
    };
    assert_eq!(
        [9, 1].map(|length| breaking_changes(&sharing(LICENCE, 5), &sharing(&newer, length)).len()),
        [0, 1]
    );
}

#[test]
fn check_fails_on_errors_and_breaks_and_can_answer_in_json() {
    let folder = starter();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    assert!(run(folder.path(), "init").1.contains("exists already"));
    std::fs::remove_file(folder.path().join("case-types/expense.yaml")).unwrap();
    write("old.yaml", EXPENSE);
    write(
        "case-types/expense.YML",
        &format!("\u{feff}{}", EXPENSE.replace('\n', "\r\n")),
    );
    assert_eq!(
        run(folder.path(), "check --strict --against old.yaml"),
        (true, "0 error(s), 0 warning(s)\n".into())
    );
    write(
        "case-types/expense.YML",
        &edited(EXPENSE, "to: rejected", "to: paid"),
    );
    assert!(
        run(folder.path(), "check").0
            && !run(folder.path(), "check --strict").0
            && !run(folder.path(), "check --against old.yaml").0
    );

    write(
        "case-types/expense.YML",
        &edited(
            EXPENSE,
            "gates: [employed]",
            "gates: [employed], budget: 100ms",
        ),
    );
    let (succeeded, printed) = run(folder.path(), "check --format json");
    let found = &serde_json::Deserializer::from_str(&printed)
        .into_iter::<Value>()
        .next()
        .unwrap()
        .unwrap()["findings"][0];
    assert_eq!(
        (
            succeeded,
            &found["severity"],
            &found["line"],
            &found["column"]
        ),
        (false, &json!("error"), &json!(34), &json!(76))
    );
    assert_eq!(
        found["message"],
        "the peer `staff` may take 500ms, but this action's budget is 100ms"
    );
}

#[test]
fn a_failing_scenario_says_where_and_how() {
    let folder = starter();
    let created = "{as: employee, do: create, with: {purpose: Bus, amount: 2}}";
    for (last, says) in [
        (
            "{expect: {state: paid, data: {amount: 3}}}",
            "state: expected \"paid\", found \"submitted\"\n          data.amount: expected 3, found 2",
        ),
        ("{as: manager, do: aprove}", "did you mean `approve`?"),
        (
            "{as: manager, do: approve}",
            "the gate `employed`, which has no answer",
        ),
        (
            "{as: manager, do: approve, gates: {employed: {employed: false}}}",
            "gate_refused: The claimant no longer works here",
        ),
        ("{as: stranger, do: reject}", "not_found"),
        (
            "{as: manager, do: reject, expect: {refused: forbidden}}",
            "it was not refused",
        ),
        (
            "{as: manager, do: reject, expect: {sent: [x]}}",
            "expected x, found [case.expense.state.rejected]",
        ),
        (
            "{as: manager, do: reject, expect: {sent: []}}",
            "did not expect case.expense.state.rejected",
        ),
        (
            "{expect: {not_sent: [payout.requestd]}}",
            "did you mean `payout.requested`?",
        ),
        ("{expect: {steps: {payot: null}}}", "did you mean `payout`?"),
        ("{hear: payout.made}", "has asked nothing"),
        ("{wait: 1h, do: reject}", "only one of"),
        ("{wait: 1h, with: {}}", "`with` means nothing"),
        ("{expect: {stat: paid}}", "did you mean `state`?"),
    ] {
        std::fs::write(
            folder.path().join("one.yaml"),
            format!("type: expense\nscenarios:\n  One:\n    - {created}\n    - {last}\n"),
        )
        .unwrap();
        let (succeeded, printed) = run(folder.path(), "test one.yaml");
        assert!(
            !succeeded && printed.contains(says) && printed.contains("--> one.yaml:5:"),
            "{last}:\n{printed}"
        );
        assert!(
            printed.contains("paying: timeout -> submitted"),
            "{printed}"
        );
    }
}

#[test]
fn every_example_can_be_drawn_and_its_titles_stay_text() {
    let examples = Path::new(ROOT).join("examples");
    for name in [
        "building",
        "enforcement",
        "licence",
        "loan",
        "order",
        "permit",
    ] {
        assert!(
            run(&examples, &format!("graph {name} --format svg"))
                .1
                .trim_end()
                .ends_with("</svg>"),
            "{name}"
        );
    }
    assert!(run(&examples, "graph").1.contains("name one case type"));
    let folder = starter();
    let hostile = edited(
        EXPENSE,
        "submitted: {}",
        "submitted: {title: \"<script>\\\" & --> x\\n\"}",
    );
    std::fs::write(folder.path().join("case-types/expense.yaml"), hostile).unwrap();
    let mermaid = run(folder.path(), "graph").1;
    assert!(
        mermaid.contains("\"#60;script#62;#34; #38; --#62; x#10;\" as s1")
            && mermaid.contains("s2 --> s1: failed, timeout"),
        "{mermaid}"
    );
    assert!(
        run(folder.path(), "graph --format svg")
            .1
            .contains("&lt;script&gt;")
    );
}

#[test]
fn the_failure_table_comes_from_the_files() {
    let table = run(&Path::new(ROOT).join("examples"), "failures").1;
    for row in [
        "| `approve` (budget 800ms), gate `no_hold` | registry | critical | 250ms | up to 1, within 10% of calls | fails closed",
        "goes to `manual_review`; the answer is `degraded` |",
        "| `?include=party` | parties | optional | 300ms |",
        "| step `payment` | payments | deferrable | 1h in `payment_pending` | resent after 2m,",
        "| undo of `payment` | payments | deferrable | gives up after 24h | resent after 2m, then with backoff | the case needs attention |",
    ] {
        assert!(table.contains(row), "{row}\n{table}");
    }
}

#[test]
fn the_committed_schemas_for_editors_take_the_examples_and_no_misspelling() {
    for (kind, files) in [
        ("case-type", "case-types/*.yaml"),
        ("config", "casework.yaml"),
        ("import-map", "import/import.yaml"),
        ("scenarios", "scenarios/*.yaml"),
    ] {
        let schema = run(Path::new(ROOT), &format!("schema {kind}")).1;
        assert_committed(&format!("openapi/{kind}.schema.json"), &schema);
        let validator = jsonschema::validator_for(&serde_json::from_str(&schema).unwrap()).unwrap();
        for path in glob::glob(&format!("{ROOT}/examples/**/{files}")).unwrap() {
            let mut file: Value = casework::config::YamlFile::read(&path.unwrap())
                .unwrap()
                .parse()
                .unwrap();
            validator.validate(&file).unwrap();
            file["tpye"] = "x".into();
            assert!(!validator.is_valid(&file));
        }
    }
}

#[tokio::test]
async fn the_tutorial_prints_what_it_says() {
    let tutorial = std::fs::read_to_string(format!("{ROOT}/docs/tutorial.md")).unwrap();
    let blocks = |language: &str| {
        tutorial
            .split(&format!("```{language}\n"))
            .skip(1)
            .map(|rest| rest.split("```").next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let address = format!("127.0.0.1:{}", casework::dev::free_port().unwrap());
    let script = format!(
        "trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT\n{}",
        blocks("sh").concat().replace("localhost:8080", &address)
    );
    let (folder, binary) = (
        tempfile::tempdir().unwrap(),
        Path::new(env!("CARGO_BIN_EXE_casework")),
    );
    let mut shell = tokio::process::Command::new("bash");
    shell
        .args(["-c", &script])
        .current_dir(folder.path())
        .env("CASEWORK_LISTEN", address)
        .env_remove("DATABASE_URL")
        .env_remove("AMQP_URL");
    shell.env(
        "PATH",
        format!(
            "{}:{}",
            binary.with_file_name("").display(),
            std::env::var("PATH").unwrap()
        ),
    );
    let output = shell.output().await.unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    for line in blocks("text").concat().lines() {
        assert!(
            line.split("...").all(|part| printed.contains(part.trim())),
            "{line}\n{printed}"
        );
    }
}

#[test]
fn no_command_panics_when_its_reader_has_gone() {
    let folder = starter();
    for (line, status) in [
        ("test", 0),
        ("check", 0),
        ("graph", 0),
        ("failures", 0),
        ("schema config", 0),
        ("init more", 0),
        ("--help", 0),
        ("init", 1),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ended = std::process::Command::new(env!("CARGO_BIN_EXE_casework"))
            .args(line.split(' '))
            .current_dir(folder.path())
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .status();
        assert_eq!(ended.unwrap().code(), Some(status), "{line}");
    }
}

#[test]
fn the_recipes_are_clean_and_their_scenarios_pass() {
    let blocks = include_str!("../../docs/recipes.md")
        .split("```yaml\n# ")
        .skip(1);
    let files: Vec<_> = blocks
        .map(|block| block.split("```").next().unwrap().split_once('\n').unwrap())
        .collect();
    let folder = project(&files);
    let (is_clean, printed) = run(folder.path(), "check --strict");
    assert!(is_clean, "{printed}");
    let (_, printed) = run(folder.path(), "test");
    assert!(printed.contains("\n6 passed, 0 failed"), "{printed}");
}
