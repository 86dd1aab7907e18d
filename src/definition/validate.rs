//! The mistakes that show between sections: a name that nothing declares, a key without its partner.

use indexmap::IndexMap;

use super::{Action, CREATE, CaseType, FromStates, Gate, Outcomes, PREVIOUS, State, Step};
use crate::config::{Config, Finding, NAME_RULE, is_name, suggestion};
use crate::expr::{Expression, Template, UrlTemplate};

const EVERYWHERE: &[&str] = &["data", "case", "steps", "now"];
const IN_A_COMMAND: &[&str] = &["actor", "input"];
const AFTER_GATES: &[&str] = &["actor", "input", "gates"];
const AFTER_ANY_INPUT: &[&str] = &["actor", "input", "gates", "event"];

pub fn findings(case_type: &CaseType, config: &Config) -> Vec<Finding> {
    let mut check = Check { case_type, config, path: Vec::new(), findings: Vec::new() };
    check.header();
    check.each("states", &case_type.states, Check::state);
    check.each("actions", &case_type.actions, |check, name, action| {
        check.name(name);
        check.require(name != CREATE, "`create` is a section of its own, beside `actions`");
        check.require(action.from.is_some(), "an action needs `from`: a list of states, or `any`");
        check.action(action);
    });
    check.each("events", &case_type.events, |check, name, event| {
        check.event_type(name);
        check.require(!case_type.is_reply(name), "this event is a step's reply too; it can be only one of them");
        check.peer(&event.peer);
        check.from(&event.from);
        check.at("then", |check| check.outcomes(&event.then, &["event"]));
    });
    check.each("steps", &case_type.steps, Check::step);
    check.each("gates", &case_type.gates, Check::gate);
    check.each("lookups", &case_type.lookups, |check, name, lookup| {
        check.name(name);
        check.http_peer(&lookup.peer);
        check.url("get", Some(&lookup.get), &[]);
    });
    check.findings
}

struct Check<'a> {
    case_type: &'a CaseType,
    config: &'a Config,
    path: Vec<String>,
    findings: Vec<Finding>,
}

impl Check<'_> {
    fn header(&mut self) {
        let case_type = self.case_type;
        self.at("type", |check| check.name(&case_type.name));
        self.at("version", |check| check.require(case_type.version >= 1, "versions count from 1"));
        self.at("prefix", |check| check.name(&case_type.prefix()));
        self.template("publish", &case_type.publish, &[]);
        self.require(case_type.create.is_some(), "nothing opens a case of this type: `create` is missing");
        if let Some(create) = &case_type.create {
            self.at(CREATE, |check| {
                let is_plain = create.from.is_none() && create.input.is_none() && create.not_by.is_empty();
                check.require(is_plain, "`create` takes no `from`, `input` or `not_by`: its input is the data");
                let mut outcomes = create.outcomes().flat_map(|outcomes| &outcomes.0);
                let opens = outcomes.all(|outcome| outcome.to.as_ref().is_some_and(|to| to != PREVIOUS));
                check.require(opens, "every outcome of `create` needs `to`, the case's first state");
                check.action(create);
            });
        }
    }

    fn state(&mut self, name: &str, state: &State) {
        self.name(name);
        self.require(name != PREVIOUS && name != "any", "`previous` and `any` are keywords; choose another name");
        self.all_known("await", "step", &state.awaits, &self.case_type.steps);
        let awaits = !state.awaits.is_empty();
        self.require(awaits == state.done.is_some(), "`await` and `done` go together");
        self.require(awaits || state.failed.is_none(), "`failed` needs `await`");
        let can_fail = |step: &String| self.case_type.steps.get(step).is_some_and(|step| step.failed.is_some());
        let handles_failure = state.failed.is_some() || !state.awaits.iter().any(can_fail);
        self.require(handles_failure, "an awaited step can fail, so this state needs `failed`");
        self.require(!(awaits && state.next.is_some()), "a state has `next` or `await`, not both");
        let moves_on = awaits || state.next.is_some() || state.timeout.is_some();
        self.require(!(state.is_final && moves_on), "a final state has no `next`, `await` or `timeout`");
        self.at("next", |check| {
            check.require(!check.case_type.loops_at_once(name), "`next` leads back here without end")
        });
        for (key, outcomes) in state.exits() {
            let variables = match key {
                "next" => AFTER_ANY_INPUT,
                "timeout" => &[],
                _ => &["event"],
            };
            self.at(key, |check| check.at("then", |check| check.outcomes(outcomes, variables)));
        }
    }

    fn action(&mut self, action: &Action) {
        let access = &self.case_type.access;
        let seeing = || access.all.iter().chain(&access.own).map(|role| role.0.as_str());
        self.at("roles", |check| check.require(!action.roles.is_empty(), "without a role, no one can do this"));
        self.items("roles", &action.roles, |check, role| check.known("role in `access`", role, seeing()));
        action.from.iter().for_each(|from| self.from(from));
        self.items("require", &action.require, |check, requirement| {
            check.at("that", |check| check.expression(&requirement.that, IN_A_COMMAND));
        });
        let actions = &self.case_type.actions;
        self.items("not_by", &action.not_by, |check, name| {
            check.known("action", name, actions.keys().map(String::as_str).chain([CREATE]));
        });
        self.all_known("gates", "gate", &action.gates, &self.case_type.gates);
        if let Some(unavailable) = &action.unavailable {
            self.at("unavailable", |check| {
                check.require(!action.gates.is_empty(), "`unavailable` is for when a gate is, and there is no gate");
                check.outcomes(unavailable, AFTER_GATES);
            });
        }
        self.at("then", |check| check.outcomes(&action.then, AFTER_GATES));
    }

    fn step(&mut self, name: &str, step: &Step) {
        self.name(name);
        self.peer(&step.peer);
        step.condition.iter().for_each(|condition| self.at("if", |check| check.expression(condition, &[])));
        for (key, event_type, meaning) in step.replies() {
            self.at(key, |check| {
                check.event_type(event_type);
                check.require(step.reply(event_type) == Some(meaning), "one event cannot mean two things to a step");
            });
        }
    }

    fn gate(&mut self, name: &str, gate: &Gate) {
        self.name(name);
        self.http_peer(&gate.peer);
        self.require(gate.get.is_some() != gate.post.is_some(), "a gate has either `get` or `post`");
        self.require(gate.body.is_none() || gate.post.is_some(), "`body` needs `post`");
        self.url("get", gate.get.as_ref(), IN_A_COMMAND);
        self.url("post", gate.post.as_ref(), IN_A_COMMAND);
        self.template("body", &gate.body, IN_A_COMMAND);
        self.at("pass", |check| check.expression(&gate.pass, &["actor", "input", "response"]));
        self.items("refuse_on", &gate.refuse_on, |check, status| {
            check.require((400..500).contains(status), "`refuse_on` takes statuses from 400 to 499");
        });
    }

    fn outcomes(&mut self, outcomes: &Outcomes, variables: &[&str]) {
        self.require(!outcomes.0.is_empty(), "a list of outcomes cannot be empty; `{}` changes nothing");
        for (index, outcome) in outcomes.0.iter().enumerate() {
            self.at(index, |check| {
                let is_last = index + 1 == outcomes.0.len();
                check.require(!is_last || outcome.condition.is_none(), "a list of outcomes ends with one without `if`");
                check.require(
                    is_last || outcome.condition.is_some(),
                    "without `if`, the outcomes after this one are never taken",
                );
                outcome
                    .condition
                    .iter()
                    .for_each(|condition| check.at("if", |check| check.expression(condition, variables)));
                let sets_fields = !matches!(outcome.set, Some(Template::Literal(_) | Template::List(_)));
                check.at("set", |check| check.require(sets_fields, "`set` takes fields with their values"));
                check.template("set", &outcome.set, variables);
                check.each("emit", &outcome.emit, |check, event_type, data| {
                    check.event_type(event_type);
                    check.require(!event_type.starts_with("case."), "types that start with `case.` are casework's own");
                    data.expressions().into_iter().for_each(|expression| check.expression(expression, variables));
                });
                if let Some(to) = outcome.to.as_ref().filter(|to| *to != PREVIOUS) {
                    check.at("to", |check| check.known("state", to, check.case_type.states.keys().map(String::as_str)));
                }
            });
        }
    }

    fn url(&mut self, key: &str, url: Option<&UrlTemplate>, variables: &[&str]) {
        self.at(key, |check| {
            url.iter().flat_map(|url| url.expressions()).for_each(|each| check.expression(each, variables))
        });
    }

    fn template(&mut self, key: &str, template: &Option<Template>, variables: &[&str]) {
        self.at(key, |check| match template {
            Some(Template::Object(fields)) => {
                for (name, field) in fields {
                    check.at(name, |check| {
                        field.expressions().iter().for_each(|each| check.expression(each, variables))
                    });
                }
            }
            other => other.iter().flat_map(Template::expressions).for_each(|each| check.expression(each, variables)),
        });
    }

    fn expression(&mut self, expression: &Expression, variables: &[&str]) {
        let case_type = self.case_type;
        for variable in expression.variables() {
            self.known("variable at this place", variable, EVERYWHERE.iter().chain(variables).copied());
        }
        for path in expression.paths() {
            match path.as_slice() {
                [root, name, ..] if root == "steps" => {
                    self.known("step", name, case_type.steps.keys().map(String::as_str))
                }
                [root, name, ..] if root == "gates" => {
                    self.known("gate", name, case_type.gates.keys().map(String::as_str))
                }
                _ => {}
            }
        }
    }

    fn from(&mut self, from: &FromStates) {
        if let FromStates::Named(states) = from {
            self.at("from", |check| check.require(!states.is_empty(), "`from` needs a state"));
            self.all_known("from", "state", states, &self.case_type.states);
        }
    }

    fn peer(&mut self, peer: &str) {
        let peers = self.config.peers.keys().map(String::as_str);
        self.at("peer", |check| check.known("peer in casework.yaml", peer, peers));
    }

    fn http_peer(&mut self, name: &str) {
        self.peer(name);
        let has_url = self.config.peers.get(name).is_none_or(|peer| peer.url.is_some());
        self.at("peer", |check| {
            check.require(has_url, "this peer is called over HTTP, so it needs a `url` in casework.yaml")
        });
    }

    fn name(&mut self, name: &str) {
        self.require(is_name(name), NAME_RULE);
    }

    fn event_type(&mut self, name: &str) {
        let is_routable = (1..=255).contains(&name.len()) && !name.contains(char::is_control);
        self.require(is_routable, "an event's type has 1 to 255 bytes, and no control characters");
    }

    fn all_known<T>(&mut self, key: &str, kind: &str, names: &[String], declared: &IndexMap<String, T>) {
        self.items(key, names, |check, name| {
            check.known(kind, name, declared.keys().map(String::as_str));
            check.require(names.iter().filter(|other| *other == name).count() == 1, "this is in the list twice");
        });
    }

    fn known<'n>(&mut self, kind: &str, name: &str, declared: impl Iterator<Item = &'n str> + Clone) {
        if !declared.clone().any(|declared| declared == name) {
            let (message, help) = (format!("there is no {kind} named `{name}`"), suggestion(name, declared));
            self.findings.push(Finding { path: self.path.clone(), message, help: Some(help) });
        }
    }

    fn require(&mut self, holds: bool, message: &str) {
        if !holds {
            self.findings.push(Finding { path: self.path.clone(), message: message.into(), help: None });
        }
    }

    fn each<T>(&mut self, key: &str, section: &IndexMap<String, T>, mut visit: impl FnMut(&mut Self, &str, &T)) {
        self.at(key, |check| section.iter().for_each(|(name, item)| check.at(name, |check| visit(check, name, item))));
    }

    fn items<T>(&mut self, key: &str, list: &[T], mut visit: impl FnMut(&mut Self, &T)) {
        self.at(key, |check| {
            list.iter().enumerate().for_each(|(index, item)| check.at(index, |check| visit(check, item)))
        });
    }

    fn at(&mut self, step: impl ToString, visit: impl FnOnce(&mut Self)) {
        self.path.push(step.to_string());
        visit(self);
        self.path.pop();
    }
}
