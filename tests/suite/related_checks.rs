//! What `casework check` says about case types that belong together.

const FIRST: &str = "
type: first
version: 1
access: {all: [officer]}
create: {roles: [officer], to: open}
states:
  open: {}
  waiting: {await: [child], done: {to: closed}, failed: {to: closed}}
  closed: {final: true}
actions:
  go: {from: [open], roles: [officer], to: waiting}
steps:
  child: {case: second, data: {size: 1}, failed: [dropped]}
";

const SECOND: &str = "
type: second
version: 1
access: {all: [officer]}
data: {type: object, additionalProperties: false, required: [size], properties: {size: {}}}
links: {about: {type: first, back: seconds}}
create: {roles: [officer], to: open}
states: {open: {}, ready: {}, closed: {final: true}, dropped: {final: true}}
actions:
  prepare: {from: [open], roles: [officer], to: ready}
  close: {from: [ready], roles: [officer], to: closed}
  drop: {from: any, roles: [officer], to: dropped}
";

fn project(first: &str, second: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("case-types")).unwrap();
    for (name, text) in [
        ("casework.yaml", "peers: {ledger: {}}"),
        ("case-types/first.yaml", first),
        ("case-types/second.yaml", second),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

fn check(first: &str, second: &str) -> String {
    let folder = project(first, second);
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_casework"));
    String::from_utf8(
        command
            .arg("check")
            .current_dir(folder.path())
            .output()
            .unwrap()
            .stdout,
    )
    .unwrap()
}

#[test]
fn each_mistake_between_two_types_is_named() {
    assert_eq!(check(FIRST, SECOND), "");
    let hearing = |rule: &str| format!("events: {{{rule}}}\nsteps:");
    for (old, new, expected) in [
        ("case: second", "case: secnd", "no case type named `secnd`"),
        ("[dropped]", "[ready]", "final state of `second`"),
        ("{size: 1}", "{size: 1, colour: 1}", "named `colour`"),
        ("{size: 1}", "{}", "`second` requires `size`"),
        ("failed: [dropped]", "undo: {action: dorp}", "`drop`"),
        (
            "failed: [dropped]",
            "undo: {request: x, done: y}",
            "{action: NAME}",
        ),
        ("failed: [dropped]", "peer: ledger", "has no `peer`"),
        (
            "failed: [dropped]",
            "each: '${[1]}'",
            "`each` and `key` go together",
        ),
        (
            "failed: [dropped]",
            "each: '${[1]}', key: one",
            "must tell the items apart",
        ),
        ("{size: 1}", "{size: '${item}'}", "named `item`"),
        ("{size: 1}", "{size: '${size(links.second)}'}", "`seconds`"),
        (", failed: {to: closed}", "", "needs `failed`"),
        (
            "steps:",
            &hearing("case.second.state.redy: {link: seconds, from: any}"),
            "`case.second.state.ready`",
        ),
        (
            "steps:",
            &hearing("case.second.state.ready: {link: about, from: any}"),
            "no link named `about`",
        ),
        (
            "steps:",
            &hearing("x: {peer: ledger, link: seconds, from: any}"),
            "either `peer` or `link`",
        ),
        (
            "steps:",
            &hearing("x: {peer: ledger, match: {size: '${event.data.n}'}, from: any}"),
            "field in `search`",
        ),
        (
            "steps:",
            "links: {seconds: {type: second}}\nsteps:",
            "choose another `back`",
        ),
    ] {
        let found = check(&FIRST.replace(old, new), SECOND);
        assert!(
            found.contains("error") && found.contains(expected),
            "{new}: {found}"
        );
    }
}

#[test]
fn cases_that_wait_for_each_other_are_shown_with_the_way_there() {
    let waits_for = |state: &str| {
        let event = format!(
            "events: {{case.first.state.{state}: {{link: parent, from: [ready], to: closed}}}}"
        );
        format!(
            "{}{event}",
            SECOND.replace(
                "  close: {from: [ready], roles: [officer], to: closed}\n",
                ""
            )
        )
    };
    let found = check(FIRST, &waits_for("closed"));
    assert!(
        found.contains("a `first` in `waiting` and a `second` in `ready` wait for each other"),
        "{found}"
    );
    for line in [
        "1. first: create -> open",
        "2. first: go -> waiting",
        "3. second: create -> open",
        "4. second: prepare -> ready",
    ] {
        assert!(found.contains(line), "{found}");
    }
    let with_timeout = FIRST.replace(
        "failed: {to: closed}",
        "failed: {to: closed}, timeout: {after: 1h, to: closed}",
    );
    assert_eq!(check(&with_timeout, &waits_for("closed")), "");
}

#[test]
fn cases_that_open_each_other_are_shown_with_the_way_there() {
    let first = FIRST.replace("  open: {}", "  open: {next: {to: waiting}}");
    let second = |step: &str| {
        format!(
            "{}steps: {{back: {step}}}",
            SECOND.replace(
                "[officer], to: open}",
                "[officer], start: [back], to: open}"
            )
        )
    };
    let found = check(&first, &second("{case: first}"));
    assert!(
        found.contains("1. first: create -> open -> waiting, where `child` opens a `second`"),
        "{found}"
    );
    assert!(
        found.contains("2. second: create -> open, where `back` opens a `first`"),
        "{found}"
    );
    assert_eq!(
        check(&first, &second("{case: first, if: data.size > 1}")),
        ""
    );
    assert_eq!(check(FIRST, &second("{case: first}")), "");
}

#[test]
fn restricted_data_that_goes_into_a_childs_open_field_is_warned_of() {
    let parent = FIRST
        .replace("create:", "data: {type: object, required: [crew], properties: {crew: {type: array, items: {required: [name, age], properties: {name: {x-read: [officer]}, age: {}}}}}}\ncreate:")
        .replace("data: {size: 1}", "each: '${data.crew}', key: '${item.age}', data: {size: '${item.age}'}");
    assert_eq!(check(&parent, SECOND), "");
    let leaking = parent.replace("size: '${item.age}'", "size: '${item.name}'");
    assert!(check(&leaking, SECOND).contains("more roles can read its field in `second`"));
    assert_eq!(
        check(
            &leaking,
            &SECOND.replace("size: {}", "size: {x-read: [officer]}")
        ),
        ""
    );
}

#[test]
fn a_scenario_fails_the_step_whose_child_cannot_be_opened() {
    let folder = project(FIRST, &SECOND.replace("size: {}", "size: {minimum: 2}"));
    let scenario = "{type: first, scenarios: {refused: [{as: officer, do: create}, {as: officer, do: go, expect: {state: closed}}]}}";
    std::fs::create_dir(folder.path().join("scenarios")).unwrap();
    std::fs::write(folder.path().join("scenarios/first.yaml"), scenario).unwrap();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_casework"));
    let output = command
        .arg("test")
        .current_dir(folder.path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
}
