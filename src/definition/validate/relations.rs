//! Links, child cases, and the events that come through a link or go by `match`. Most of this concerns other types.

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Value, json};

use super::Check;
use crate::definition::{CaseType, EventRule, LegKind, LinkRule, PARENT, PeerStep};
use crate::expr::Template;
use crate::names::StateName;

impl<'a> Check<'a> {
    /// Reports a type that the project lacks.
    fn other_type(&mut self, key: &str, name: &str) -> Option<&'a CaseType> {
        let project = self.project?;
        self.at(key, |check| {
            check.known(
                "case type",
                name,
                project.iter().map(|each| each.name.as_str()),
            )
        });
        project.iter().copied().find(|each| each.name == name)
    }

    /// Whether some `case` step does the `create` or the action that is being checked.
    pub(super) fn is_for_a_parent(&self) -> bool {
        let steps = self
            .project
            .unwrap_or_default()
            .iter()
            .flat_map(|each| each.steps.values());
        let mut opening = steps.filter(|step| step.child_type() == Some(&self.case_type.name));
        opening.any(
            |step| match (self.path.get(1), step.undo().map(|undo| &undo.kind)) {
                (None, _) => true,
                (Some(name), Some(LegKind::Action(action))) => name == action,
                _ => false,
            },
        )
    }

    pub(super) fn link(&mut self, name: &str, rule: &LinkRule) {
        let case_type = self.case_type;
        let back = case_type.back_name(rule);
        self.name(name);
        self.at("back", |check| check.name(back));
        self.require(
            name != PARENT && back != PARENT,
            "`parent` is the link of a child case; choose another name",
        );
        self.require(
            case_type
                .relations()
                .filter(|each| each.name == name)
                .count()
                == 1,
            "a `case` step has this name too, and its children are linked under it",
        );
        self.roles("roles", rule.roles.as_deref().unwrap_or_default());
        self.require(
            !rule.required
                || case_type
                    .events
                    .values()
                    .all(|event| event.create.is_none()),
            "an event opens cases of this type, and cannot give them a link that is `required`",
        );
        if let Some(other) = self.other_type("type", &rule.type_name) {
            self.require(
                other.relations().all(|theirs| theirs.name != back),
                &format!(
                    "`{}` has a link or a `case` step `{back}` of its own; choose another `back`",
                    other.name
                ),
            );
        }
    }

    /// Gives the types that can be at the other end, as far as they are known.
    pub(super) fn link_name(&mut self, name: &str) -> Vec<&'a CaseType> {
        let Some(project) = self.project else {
            return Vec::new();
        };
        let ends = self.case_type.link_ends(project);
        self.known("link", name, ends.iter().map(|(name, _)| *name).unique());
        let others = project.iter().copied();
        others
            .filter(|other| ends.contains(&(name, &other.name)))
            .collect()
    }

    pub(super) fn linked_event(&mut self, kind: &str, link: &str, event: &EventRule) {
        self.require(
            event.reference.is_none() && event.create.is_none() && event.matches.is_none(),
            "the link says which case this is for, so it takes no `reference`, `create` or `match`",
        );
        let mut senders = Vec::new();
        self.at("link", |check| senders = check.link_name(link));
        if !senders.is_empty() {
            let sent = senders
                .iter()
                .flat_map(|sender| sender.fact_types())
                .collect_vec();
            self.known(
                "fact of the linked type",
                kind,
                sent.iter().map(String::as_str),
            );
        }
    }

    pub(super) fn matched_event(
        &mut self,
        kind: &str,
        matches: &IndexMap<String, Template>,
        event: &EventRule,
    ) {
        let search = &self.case_type.search;
        self.require(!matches.is_empty(), "`match` needs a field");
        self.require(
            event.reference.is_none() && event.create.is_none(),
            "`match` finds the cases, so this takes no `reference` or `create`",
        );
        self.each("match", matches, |check, field, value| {
            check.known(
                "field in `search`",
                field,
                search.iter().map(String::as_str),
            );
            check.reads_only(value, "event");
            if let Template::Literal(Value::String(text)) = value {
                check.require(
                    !text.starts_with("event."),
                    &format!("this is plain text; write `${{{text}}}`"),
                );
            }
        });
        for other in self.project.unwrap_or_default() {
            let hears_otherwise = other.is_reply(kind)
                || other
                    .events
                    .get(kind)
                    .is_some_and(|rule| rule.matches.is_none() && rule.link.is_none());
            self.require(
                !hears_otherwise,
                &format!(
                    "`{}` listens for this without `match`; an event goes to many cases or to one",
                    other.name
                ),
            );
        }
    }

    pub(super) fn child_step(
        &mut self,
        name: &str,
        step: &PeerStep,
        type_name: &str,
        failed: &[StateName],
    ) {
        self.require(
            name != PARENT,
            "`parent` is the link of a child case; choose another name",
        );
        let Some(child) = self.other_type("case", type_name) else {
            return;
        };
        self.at("case", |check| check.can_be_opened(child));
        let finals = child.states.keys().filter(|state| child.is_final(state));
        self.items("failed", failed, |check, state| {
            check.known(
                &format!("final state of `{type_name}`"),
                state,
                finals.clone().map(StateName::as_str),
            );
        });
        self.at("data", |check| {
            check.data_of_child(child, step.data.as_ref())
        });
        if let Some(LegKind::Action(action)) = step.undo.as_ref().map(|undo| &undo.kind) {
            self.at("undo", |check| {
                check.at("action", |check| check.undo_of_child(child, action))
            });
        }
    }

    fn can_be_opened(&mut self, child: &CaseType) {
        let name = &child.name;
        let Some(create) = &child.create else {
            return self.report(&format!(
                "`{name}` has no `create`, by which a child case is opened"
            ));
        };
        self.require(
            create.gates.is_empty(),
            &format!("the `create` of `{name}` has gates, which need a caller to wait; ask in a step of its first state"),
        );
        self.require(
            child.links.values().all(|link| !link.required),
            &format!("`{name}` has a `required` link, which a parent cannot give it"),
        );
    }

    fn data_of_child(&mut self, child: &CaseType, data: Option<&Template>) {
        let fields = match data {
            Some(Template::Object(fields)) => fields.as_slice(),
            Some(_) => return,
            None => &[],
        };
        let variable = format!("the data of {}", child.name);
        for (name, _) in fields {
            self.at(name, |check| {
                check.declared(&variable, Some(&child.data.schema), &[name])
            });
        }
        let required = child.data.inward(&|_| true)["required"].take();
        for name in required
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
        {
            let is_given = fields.iter().any(|(given, _)| given == name)
                || child.data.about(name, "default").is_some();
            self.require(is_given, &format!("`{}` requires `{name}`", child.name));
        }
    }

    fn undo_of_child(&mut self, child: &CaseType, name: &str) {
        if name.is_empty() {
            return;
        }
        self.known(
            &format!("action of `{}`", child.name),
            name,
            child.actions.keys().map(String::as_str),
        );
        if let Some(action) = child.actions.get(name) {
            let needs_input = action
                .input
                .as_ref()
                .is_some_and(|input| !input.0.errors(&json!({})).is_empty());
            self.require(
                action.gates.is_empty() && !needs_input,
                "no caller is there when a child is undone, so this action must need no input and no gate",
            );
        }
    }
}
