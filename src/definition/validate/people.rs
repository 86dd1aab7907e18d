//! What callers may see and do.

use super::Check;
use crate::calendar::{Exact, Period};
use crate::config::Finding;
use crate::definition::{
    Action, CREATE, DocumentKind, Gate, LEAST_BUSY, LIMITED_TEAM, Lookup, NotBy,
};
use crate::expr::Template;
use crate::names::Role;

const IN_A_COMMAND: &[&str] = &["actor", "input"];
const AFTER_GATES: &[&str] = &["actor", "input", "gates"];

impl Check<'_> {
    pub(super) fn access(&mut self) {
        let case_type = self.case_type;
        for (key, grants) in [
            ("all", &case_type.access.all),
            ("own", &case_type.access.own),
        ] {
            self.items(key, grants, |check, grant| {
                check.each("where", &grant.conditions, |check, field, value| {
                    check.known(
                        "field in `search`",
                        field,
                        case_type.search.iter().map(String::as_str),
                    );
                    check.reads_only(value, "actor");
                });
                let has_task = case_type
                    .tasks()
                    .any(|(_, task)| task.roles.contains(&grant.role));
                check.require(
                    grant.when.is_none() || has_task,
                    "no task is for this role, so `when: tasked` would open no case",
                );
            });
        }
        self.items("reply", &case_type.access.reply, |check, role| {
            check.known(
                "role in `own`",
                role,
                case_type.access.own.iter().map(|grant| &*grant.role),
            )
        });
        for (key, roles) in [
            ("work", &case_type.access.work),
            ("assign", &case_type.access.assign),
            ("audit", &case_type.access.audit),
        ] {
            self.items(key, roles, |check, role| {
                check.known(
                    "role in `all`",
                    role,
                    case_type.access.all.iter().map(|grant| &*grant.role),
                )
            });
        }
    }

    pub(super) fn create(&mut self) {
        let case_type = self.case_type;
        let is_opened = case_type.create.is_some()
            || case_type
                .events
                .values()
                .any(|event| event.create.is_some());
        self.require(
            is_opened,
            "nothing opens a case of this type: add `create`, or an event that has it",
        );
        if let Some(create) = &case_type.create {
            self.at(CREATE, |check| {
                let is_plain =
                    create.from.is_none() && create.input.is_none() && create.not_by.is_empty();
                check.require(
                    is_plain,
                    "`create` takes no `from`, `input` or `not_by`: its input is the data",
                );
                check.must_open(create.outcomes());
                check.items("references", &create.references, |check, role| {
                    check.known(
                        "role in `create`",
                        role,
                        create.roles.iter().map(Role::as_str),
                    );
                });
                check.command(create);
            });
        }
    }

    pub(super) fn action(&mut self, name: &str, action: &Action) {
        self.name(name);
        self.require(
            name != CREATE,
            "`create` is a section of its own, beside `actions`",
        );
        self.require(
            action.from.is_some(),
            "an action needs `from`: a list of states, or `any`",
        );
        self.require(
            action.references.is_empty(),
            "only `create` takes `references`",
        );
        self.from(&action.from);
        self.input(action.input.as_ref());
        self.command(action);
    }

    fn command(&mut self, action: &Action) {
        let case_type = self.case_type;
        // A child's parent needs no role to open it, or to undo it.
        let is_for_someone = !action.roles.is_empty() || self.is_for_a_parent();
        self.at("roles", |check| {
            check.require(is_for_someone, "without a role, no one can do this")
        });
        self.roles("roles", &action.roles);
        let has_input = action.input.is_some() || action.from.is_none();
        let after_gates = if has_input {
            AFTER_GATES
        } else {
            &["actor", "gates"]
        };
        self.items("require", &action.require, |check, requirement| {
            check.condition(
                "that",
                Some(&requirement.that),
                if has_input { IN_A_COMMAND } else { &["actor"] },
            )
        });
        self.not_by(&action.not_by);
        self.all_known("gates", "gate", &action.gates, &case_type.gates);
        self.items("gates", &action.gates, |check, gate| {
            check.fits_budget(gate, action.budget)
        });
        let can_be_unavailable = action.unavailable.is_none() || !action.gates.is_empty();
        self.at("unavailable", |check| {
            check.require(
                can_be_unavailable,
                "`unavailable` is for when a gate is, and there is no gate",
            )
        });
        self.outcomes("unavailable", action.unavailable.as_ref(), after_gates);
        self.outcomes("then", Some(&action.then), after_gates);
    }

    pub(super) fn not_by(&mut self, barred: &[NotBy]) {
        let case_type = self.case_type;
        let tasks = case_type.tasks().map(|(name, _)| name);
        let performable: Vec<&str> = case_type
            .actions
            .keys()
            .map(String::as_str)
            .chain(tasks)
            .chain([CREATE])
            .collect();
        self.items("not_by", barred, |check, each| {
            check.known("action", each.name(), performable.iter().copied())
        });
    }

    /// The `assign` of an outcome. What an expression gives is checked when the case runs.
    pub(super) fn assignment(&mut self, assign: &Template) {
        let Template::Object(keys) = assign else {
            return;
        };
        let literal = |wanted: &str| match keys.iter().find(|(key, _)| key == wanted) {
            Some((_, Template::Literal(value))) => value.as_str(),
            _ => None,
        };
        for (key, _) in keys {
            self.at(key, |check| {
                check.known("key of `assign`", key, ["team", "to"].into_iter())
            });
        }
        self.require(
            keys.iter().any(|(key, _)| key == "team"),
            "`assign` takes someone's id, null, or `{team, to}`",
        );
        let Some(team) = literal("team") else { return };
        let staff = &self.case_type.access.all;
        self.at("team", |check| {
            check.known(
                "role in `all`",
                team,
                staff.iter().map(|grant| grant.role.as_str()),
            )
        });
        let is_dealt = literal("to") == Some(LEAST_BUSY);
        let may_not_see = is_dealt && self.case_type.access.is_limited(team);
        self.at("to", |check| check.require(!may_not_see, LIMITED_TEAM));
    }

    fn fits_budget(&mut self, gate: &str, budget: Exact) {
        let peer = self
            .case_type
            .gates
            .get(gate)
            .and_then(|gate| self.config.peers.get_key_value(&gate.peer));
        if let Some((name, peer)) = peer.filter(|(_, peer)| peer.deadline() > budget) {
            let [deadline, budget] = [peer.deadline(), budget].map(Period::Exact);
            let message = format!(
                "the peer `{name}` may take {deadline}, but this action's budget is {budget}"
            );
            let help = "raise `budget`, or lower the peer's `deadline` in casework.yaml";
            self.findings
                .push(Finding::new(&self.path, message).help(help));
        }
    }

    pub(super) fn document(&mut self, name: &str, kind: &DocumentKind) {
        self.name(name);
        self.roles("upload", &kind.upload);
        self.roles("verify", &kind.verify);
        self.roles("withdraw", kind.withdraw.as_deref().unwrap_or_default());
        self.roles("read", kind.read.as_deref().unwrap_or_default());
        self.items("media", &kind.media, |check, media| {
            check.require(
                media.contains('/') && *media == media.to_lowercase(),
                "write a media type as `application/pdf` or `image/*`",
            );
        });
    }

    pub(super) fn gate(&mut self, name: &str, gate: &Gate) {
        self.name(name);
        self.http_peer(&gate.peer);
        self.require(
            gate.get.is_some() != gate.post.is_some(),
            "a gate has either `get` or `post`",
        );
        self.require(
            gate.body.is_none() || gate.post.is_some(),
            "`body` needs `post`",
        );
        self.url("get", gate.get.as_ref(), IN_A_COMMAND);
        self.url("post", gate.post.as_ref(), IN_A_COMMAND);
        self.template("body", &gate.body, IN_A_COMMAND);
        self.condition("pass", Some(&gate.pass), &["actor", "input", "response"]);
        self.items("refuse_on", &gate.refuse_on, |check, status| {
            let is_answer = (400..500).contains(status) && ![408, 429].contains(status);
            check.require(
                is_answer,
                "`refuse_on` takes statuses from 400 to 499, but not 408 and 429, which mean: try again",
            );
        });
    }

    pub(super) fn lookup(&mut self, name: &str, lookup: &Lookup) {
        self.name(name);
        self.http_peer(&lookup.peer);
        self.url("get", Some(&lookup.get), &[]);
    }

    /// No one acts on a case that they cannot see.
    pub(super) fn roles(&mut self, key: &str, roles: &[Role]) {
        let access = &self.case_type.access;
        self.items(key, roles, |check, role| {
            check.known(
                "role in `access`",
                role,
                access.grants().map(|grant| &*grant.role),
            )
        });
    }
}
