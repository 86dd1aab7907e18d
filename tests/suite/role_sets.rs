//! Over generated access rules: a set of roles can do on a case only what one of them could do alone.

use std::collections::BTreeSet;
use std::sync::Arc;

use casework::calendar::Time;
use casework::case::*;
use casework::config::{Config, YamlFile};
use casework::definition::CaseType;
use casework::names::Tenant;
use casework::telemetry::Trace;
use casework::view::Visible;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config as Runs, RngSeed};
use serde_json::{Value, json};
use uuid::Uuid;

const ROLES: [&str; 4] = ["a", "b", "c", "d"];
const NOW: Time = Time::UNIX_EPOCH;
const DOCUMENT: BlobId = BlobId(Uuid::max());

fn roles() -> impl Strategy<Value = Vec<&'static str>> {
    subsequence(ROLES.to_vec(), 0..=3)
}

/// Every role gets one or two grants, each plain or with a `where`.
fn case_type() -> impl Strategy<Value = Value> {
    let grant = (
        select(vec!["all", "own"]),
        select(vec![None, Some("north"), Some("south")]),
    );
    let grants = prop::collection::vec(prop::collection::vec(grant, 1..=2), ROLES.len());
    (grants, prop::array::uniform11(roles()), any::<bool>()).prop_map(|(grants, lists, has_readers)| {
        let [work, assign, create, mut references, act, task, upload, verify, read, withdraw, readers] = lists;
references.retain(|role| create.contains(role));
        let mut access = json!({"all": ["maker"], "own": [], "work": work, "assign": assign});
        for (role, grants) in ROLES.into_iter().zip(grants) {
            for (key, region) in grants {
                let grant = region.map_or(json!(role), |region| json!({"role": role, "where": {"region": region}}));
                access[key].as_array_mut().unwrap().push(grant);
            }
        }
        json!({
            "type": "t", "version": 1, "search": ["region"], "access": access,
            "data": {"properties": {"region": {}, "secret": {"x-internal": true}, "health": {"x-read": readers, "properties": {"inner": {"x-internal": true}}}}},
            "create": {"roles": ([vec!["maker"], create].concat()), "references": references, "to": "open"},
            "states": {"open": {"await": ["task"], "done": {"to": "closed"}}, "closed": {"final": true}},
            "actions": {"act": {"from": ["open"], "roles": act, "input": {"additionalProperties": true}, "set": "${input}"}},
            "steps": {"task": {"task": {"roles": task}}},
            "documents": {"file": {"upload": upload, "verify": verify, "withdraw": withdraw, "read": has_readers.then_some(read)}},
        })
    })
}

fn caller(roles: &[&str]) -> Arc<Actor> {
    let roles = roles.iter().map(|role| (*role).into()).collect();
    Arc::new(Actor {
        id: "me".into(),
        tenant: Tenant::default(),
        roles,
        claims: json!({}),
        is_operating: false,
        languages: Vec::new(),
    })
}

fn document(by: &str) -> Document {
    let fields = json!({"id": DOCUMENT, "kind": "file", "name": "n", "media": "a/b", "size": 1, "sha256": "", "uploaded_by": by, "uploaded_at": NOW});
    serde_json::from_value(fields).unwrap()
}

fn commit(
    case_type: &CaseType,
    case: &Case,
    actor: &Arc<Actor>,
    verb: Verb,
    input: Value,
) -> Option<Case> {
    let input = Input::Command(Command::new(actor, verb, input, &Trace::fresh()));
    match decide(case_type, case, &input, &Verdicts::default(), NOW) {
        Decision::Commit(change) => Some(change.case),
        _ => None,
    }
}

fn create(case_type: &CaseType, actor: &Arc<Actor>, data: Value) -> Option<Case> {
    let mut unopened = Case::unopened(
        case_type,
        CaseId(Uuid::nil()),
        "T-1".into(),
        &actor.tenant,
        &actor.id,
        NOW,
    );
    unopened.reference = Some("r".into());
    commit(
        case_type,
        &unopened,
        actor,
        Verb::Action("create".into()),
        data,
    )
}

/// Everything that these roles can do to the case, or read of it.
fn abilities(case_type: &Arc<CaseType>, case: &Case, roles: &[&str]) -> BTreeSet<&'static str> {
    let actor = caller(roles);
    let does = |verb, input| commit(case_type, case, &actor, verb, input).is_some();
    let seen = Visible::new(Arc::new(case.clone()), case_type.clone(), &actor).ok();
    let created = create(case_type, &actor, json!({"region": case.data["region"]}));
    let tried = [
        ("create", created.is_some()),
        (
            "share a reference",
            created.is_some_and(|case| !case.runtime.private_reference),
        ),
        (
            "create with a secret",
            create(
                case_type,
                &actor,
                json!({"region": case.data["region"], "secret": 1}),
            )
            .is_some(),
        ),
        ("act", does(Verb::Action("act".into()), json!({}))),
        (
            "set a secret",
            does(Verb::Action("act".into()), json!({"secret": 2})),
        ),
        (
            "set health",
            does(Verb::Action("act".into()), json!({"health": {}})),
        ),
        (
            "see internal health",
            seen.iter()
                .any(|seen| seen.view(NOW).data.pointer("/health/inner").is_some()),
        ),
        (
            "withdraw",
            does(Verb::Withdraw(Item::Document(DOCUMENT)), json!({})),
        ),
        ("claim", does(Verb::Claim, json!({}))),
        (
            "claim next",
            does(Verb::ClaimFor(None), json!({})) && does(Verb::Claim, json!({})),
        ),
        ("release", does(Verb::Release, json!({}))),
        (
            "assign",
            does(
                Verb::Assign(Assignment {
                    assignee: Some(None),
                    team: None,
                }),
                json!({}),
            ),
        ),
        (
            "note",
            does(
                Verb::Note(casework::case::NewNote {
                    text: "text".into(),
                    shared: None,
                }),
                json!({}),
            ),
        ),
        ("task", does(Verb::complete("task"), json!({}))),
        ("upload", does(Verb::Upload(document("me")), json!({}))),
        ("verify", does(Verb::Verify(DOCUMENT), json!({}))),
        ("see", seen.is_some()),
        (
            "see the secret",
            seen.iter()
                .any(|seen| seen.view(NOW).data.get("secret").is_some()),
        ),
        (
            "download",
            seen.iter().any(|seen| seen.documents().count() > 0),
        ),
    ];
    let able = tried.into_iter().filter(|(_, is_able)| *is_able);
    // Picking the next case is a claim, by whatever role the case is picked.
    able.map(|(name, _)| if name == "claim next" { "claim" } else { name })
        .collect()
}

proptest! {
    #![proptest_config(Runs { cases: 400, rng_seed: RngSeed::Fixed(13), failure_persistence: None, ..Runs::default() })]

    #[test]
    fn a_set_of_roles_can_do_exactly_what_one_of_them_can(
        file in case_type(),
        held in subsequence(ROLES.to_vec(), 2..=4),
        region in select(vec!["north", "south"]),
        [creator, uploader] in prop::array::uniform2(select(vec!["me", "other"])),
        assignee in select(vec![None, Some("me"), Some("other")]),
    ) {
        let file = YamlFile::new("t.yaml", &file.to_string());
        let case_type = Arc::new(CaseType::read(&file, &Config::default()).unwrap());
        let mut case = create(&case_type, &caller(&["maker"]), json!({"region": region, "secret": 1})).unwrap();
        Arc::make_mut(&mut case.data)["health"] = json!({"inner": 1});
        case.created_by = creator.into();
        case.assignee = assignee.map(Into::into);
        case.runtime.documents.push(document(uploader));

        let alone: BTreeSet<_> = held.iter().flat_map(|role| abilities(&case_type, &case, &[role])).collect();
        prop_assert_eq!(abilities(&case_type, &case, &held), alone);
    }
}
