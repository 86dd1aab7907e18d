//! What a scenario expects after a move, and how that differs from what happened.

use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use utoipa::PartialSchema;

use super::player::{Effects, Player};
use super::require_known;
use crate::api::Problem;
use crate::case::{MessageStatus, run_of};
use crate::config::Finding;
use crate::definition::even_if_null;
use crate::expr::json::plain;
use crate::message::sent_messages;
use crate::view::{CaseView, DeadlineView, Visible};

/// Only what it names is compared. Null stands for absent.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Expectation {
    state: Option<String>,
    data: Option<Map<String, Value>>,
    /// The status of each step's latest attempt.
    steps: Option<Map<String, Value>>,
    /// For each step with `each`: the status of its items, by key.
    items: Option<Map<String, Value>>,
    /// The numbers of the linked cases, by the name of the link.
    links: IndexMap<String, Vec<String>>,
    /// As the API shows them.
    deadlines: Option<Map<String, Value>>,
    #[serde(deserialize_with = "even_if_null")]
    assignee: Option<Value>,
    #[serde(deserialize_with = "even_if_null")]
    team: Option<Value>,
    /// By actor: the case as the API shows it to them, or null if they cannot see it.
    seen_by: IndexMap<String, Value>,
    /// False unless it says otherwise.
    needs_attention: bool,
    /// Among the messages of this move, in any order. An empty list means that there are none.
    sent: Option<Vec<Sent>>,
    not_sent: Vec<String>,
    /// Words that a shared note of this move has.
    told: Option<String>,
    /// The problem's `code`, or some of its words. Without this, the move must succeed.
    refused: Option<String>,
    /// What becomes of the event. `applied` by default.
    message: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a message's type, or `{TYPE: DATA}`")]
enum Sent {
    Type(String),
    WithData(IndexMap<String, Value>),
}

impl Expectation {
    /// Refuses names that the case type lacks. A misspelt one would pass any test for absence.
    pub fn check_names(&self, player: &Player) -> Result<(), Finding> {
        let case_type = &*player.driver.case_type;
        self.check_seen_by(player)?;
        let sendable = sent_messages(case_type);
        for kind in self.not_sent.iter().filter(|kind| {
            !["POST /", "MAIL", "OPEN ", "DO "]
                .iter()
                .any(|verb| kind.starts_with(verb))
        }) {
            let declared = sendable.iter().map(|message| &*message.kind);
            require_known(&["expect", "not_sent"], "message", kind, declared)?;
        }
        let require_entry = |section: &str, name: &str, declared: Vec<&str>| {
            require_known(
                &["expect", section, name],
                &format!("entry of `{section}`"),
                name,
                declared.into_iter(),
            )
        };
        for name in self.steps.iter().flat_map(Map::keys) {
            require_entry(
                "steps",
                name,
                case_type.steps.keys().map(String::as_str).collect(),
            )?;
        }
        for name in self.items.iter().flat_map(Map::keys) {
            let with_items = case_type
                .steps
                .iter()
                .filter(|(_, step)| step.each.is_some());
            require_entry(
                "items",
                name,
                with_items.map(|(name, _)| name.as_str()).collect(),
            )?;
        }
        let types = player.types();
        for name in self.links.keys() {
            require_entry(
                "links",
                name,
                case_type
                    .link_ends(&types)
                    .into_iter()
                    .map(|(name, _)| name)
                    .collect(),
            )?;
        }
        for name in self.deadlines.iter().flat_map(Map::keys) {
            require_entry(
                "deadlines",
                name,
                case_type.deadlines.keys().map(String::as_str).collect(),
            )?;
        }
        for name in self.data.iter().flat_map(Map::keys) {
            if let Some((_, declared)) = case_type.data.schema.first_undeclared(&[name]) {
                require_entry("data", name, declared)?;
            }
        }
        Ok(())
    }

    fn check_seen_by(&self, player: &Player) -> Result<(), Finding> {
        let case_type = &player.driver.case_type;
        for (id, view) in &self.seen_by {
            let roles = case_type.access.grants().map(|grant| grant.role.as_str());
            let place = ["expect", "seen_by", id.as_str()];
            require_known(
                &place,
                "actor or role",
                id,
                player.actors.keys().map(String::as_str).chain(roles),
            )?;
            let keys = |object: &Value| {
                object
                    .as_object()
                    .into_iter()
                    .flat_map(Map::keys)
                    .cloned()
                    .collect_vec()
            };
            let parts = keys(&json!(CaseView::schema())["properties"]);
            for name in keys(view) {
                require_known(
                    &place,
                    "part of a case",
                    &name,
                    parts.iter().map(String::as_str),
                )?;
            }
            for name in keys(&view["steps"]) {
                require_known(
                    &place,
                    "step",
                    &name,
                    case_type.steps.keys().map(String::as_str),
                )?;
            }
            for name in keys(&view["data"]) {
                if let Some((_, declared)) = case_type.data.schema.first_undeclared(&[&name]) {
                    require_known(&place, "field in `data`", &name, declared.into_iter())?;
                }
            }
        }
        Ok(())
    }

    pub fn compare(&self, player: &Player, effects: &Effects) -> Result<(), Finding> {
        let (case_type, case) = (&player.driver.case_type, &player.driver.case);
        self.compare_refusal(effects)?;
        self.compare_message_status(effects)?;
        let mut steps: Value = case
            .latest_attempts()
            .into_iter()
            .map(|(name, attempt)| (name, json!(attempt.status)))
            .collect();
        let mut items = json!({});
        for name in case.runtime.runs.keys() {
            let Some(run) = run_of(case, name) else {
                continue;
            };
            steps[name] = json!(run.status);
            items[name] = run
                .items
                .iter()
                .map(|item| {
                    (
                        item.key().map(plain).unwrap_or_default(),
                        json!(item.status),
                    )
                })
                .collect();
        }
        let numbers = |name: &str| {
            json!(
                case.links_named(name)
                    .map(|link| &link.case.number)
                    .collect_vec()
            )
        };
        let links: Value = self
            .links
            .keys()
            .map(|name| (name, numbers(name)))
            .collect();
        let deadlines: Value = case
            .runtime
            .clocks
            .iter()
            .map(|(name, clock)| {
                (
                    name,
                    json!(DeadlineView::new(clock, case_type.calendar(&case.tenant))),
                )
            })
            .collect();
        let mut differences = Vec::new();
        for (key, expected, found) in [
            (
                "state",
                self.state.as_ref().map(|state| json!(state)),
                json!(case.state),
            ),
            (
                "data",
                self.data.clone().map(Value::from),
                Value::clone(&case.data),
            ),
            ("steps", self.steps.clone().map(Value::from), steps),
            (
                "deadlines",
                self.deadlines.clone().map(Value::from),
                deadlines,
            ),
            ("items", self.items.clone().map(Value::from), items),
            ("links", Some(json!(self.links)), links),
            ("assignee", self.assignee.clone(), json!(case.assignee)),
            ("team", self.team.clone(), json!(case.runtime.team)),
            (
                "needs_attention",
                Some(self.needs_attention.into()),
                case.needs_attention().into(),
            ),
        ] {
            if let Some(expected) = expected {
                differences.extend(differences_at(key, &expected, &found));
            }
        }
        if !self.needs_attention {
            differences.extend(
                case.runtime
                    .attention
                    .iter()
                    .map(|attention| format!("  because {}", attention.reason)),
            );
        }
        differences.extend(self.differences_in_sent(&effects.sent));
        if let Some(words) = &self.told
            && !effects.told.iter().any(|note| note.contains(words))
        {
            differences.push(format!(
                "told: expected {words:?}, found {:?}",
                effects.told
            ));
        }
        for (id, expected) in &self.seen_by {
            let visible =
                Visible::new(Arc::new(case.clone()), case_type.clone(), &player.actor(id));
            let seen = json!(
                visible
                    .as_ref()
                    .ok()
                    .map(|visible| visible.view(player.driver.now))
            );
            differences.extend(differences_at(&format!("seen_by.{id}"), expected, &seen));
        }
        if differences.is_empty() {
            Ok(())
        } else {
            Err(Finding::new(["expect"], "this is not what happened").note(differences.join("\n")))
        }
    }

    fn compare_refusal(&self, effects: &Effects) -> Result<(), Finding> {
        let refusal = effects
            .refusal
            .as_ref()
            .map(|refusal| format!("{}: {refusal}", Problem::from(refusal.clone()).code()));
        let Some(expected) = &self.refused else {
            return match refusal {
                Some(refusal) => Err(Finding::here("this was refused").note(refusal)),
                None => Ok(()),
            };
        };
        let wrong = |message: &str| Finding::new(["expect", "refused"], message);
        match refusal {
            Some(refusal) if refusal.contains(expected) => Ok(()),
            Some(refusal) => Err(wrong("it was refused for another reason").note(refusal)),
            None => Err(wrong("it was not refused")),
        }
    }

    fn compare_message_status(&self, effects: &Effects) -> Result<(), Finding> {
        let expected = self
            .message
            .as_deref()
            .unwrap_or(MessageStatus::Applied.into());
        match &effects.disposition {
            Some(found) if expected != <&str>::from(found.status) => {
                let message = format!(
                    "the event is `{}`, not `{expected}`",
                    <&str>::from(found.status)
                );
                Err(Finding {
                    note: found.reason.clone(),
                    ..Finding::new(["expect", "message"], message)
                })
            }
            None if self.message.is_some() => Err(Finding::new(
                ["expect", "message"],
                "`message` goes with `hear`",
            )),
            _ => Ok(()),
        }
    }

    fn differences_in_sent(&self, sent: &[(String, Value)]) -> Vec<String> {
        let mut differences = Vec::new();
        for expected in self.sent.iter().flatten() {
            match expected {
                Sent::Type(kind) => differences.extend(differences_from_nearest(kind, None, sent)),
                Sent::WithData(messages) => {
                    for (kind, data) in messages {
                        differences.extend(differences_from_nearest(kind, Some(data), sent));
                    }
                }
            }
        }
        let expects_none = self.sent.as_ref().is_some_and(Vec::is_empty);
        for (kind, _) in sent {
            if expects_none || self.not_sent.contains(kind) {
                differences.push(format!("sent: did not expect {kind}"));
            }
        }
        differences
    }
}

/// How the sent message of this type that is most like the expected one differs from it.
fn differences_from_nearest(
    kind: &str,
    data: Option<&Value>,
    sent: &[(String, Value)],
) -> Vec<String> {
    let candidates = sent.iter().filter(|(other, _)| other == kind);
    let differences =
        candidates.map(|(_, found)| differences_at(kind, data.unwrap_or(found), found));
    differences.min_by_key(Vec::len).unwrap_or_else(|| {
        let found = sent.iter().map(|(kind, _)| kind).join(", ");
        vec![format!("sent: expected {kind}, found [{found}]")]
    })
}

fn differences_at(path: &str, expected: &Value, found: &Value) -> Vec<String> {
    match (expected, found) {
        (Value::Object(fields), Value::Object(_)) => fields
            .iter()
            .flat_map(|(name, field)| {
                differences_at(&format!("{path}.{name}"), field, &found[name])
            })
            .collect(),
        _ if expected == found || (expected.is_f64() && expected.as_f64() == found.as_f64()) => {
            Vec::new()
        }
        _ => vec![format!("{path}: expected {expected}, found {found}")],
    }
}
