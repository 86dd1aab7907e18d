//! Steps and peers' events.

use itertools::Itertools;

use super::Check;
use crate::definition::{
    Direction, EventRule, Leg, LegKind, NO_ADDRESS, PeerStep, Step, StepKind, Task, mail_address,
};
use crate::expr::{Expression, Template};

impl Check<'_> {
    pub(super) fn event(&mut self, name: &str, event: &EventRule) {
        self.event_type(name);
        self.require(
            !self.case_type.is_reply(name),
            "this event is a step's reply too; it can be only one of them",
        );
        self.require(
            event.peer.is_some() != event.link.is_some(),
            "an event has either `peer` or `link`",
        );
        if let Some(peer) = &event.peer {
            self.peer(peer);
        }
        if let Some(link) = &event.link {
            self.linked_event(name, link, event);
        }
        if let Some(matches) = &event.matches {
            self.matched_event(name, matches, event);
        }
        self.require(
            event.from.is_some() != event.create.is_some(),
            "an event has either `from` or `create`",
        );
        let has_outcome = event.then.0.iter().any(|outcome| !outcome.is_empty());
        self.require(
            event.create.is_none() || !has_outcome,
            "the outcome of an event that creates goes under `create`",
        );
        if let Some(reference) = &event.reference {
            self.at("reference", |check| check.reads_only(reference, "event"));
        }
        self.at("create", |check| check.must_open(event.create.iter()));
        self.from(&event.from);
        self.outcomes("create", event.create.as_ref(), &["event"]);
        self.outcomes("then", Some(&event.then), &["event"]);
    }

    pub(super) fn step(&mut self, name: &str, step: &Step) {
        self.name(name);
        let mut variables = vec!["with"];
        if let Some(each) = &step.each {
            self.at("each", |check| {
                let may_be_list = matches!(&each.items, Template::List(_) | Template::Text(_));
                check.require(may_be_list, "`each` takes a list, such as `${data.lines}`");
                check.expressions(&each.items, &variables);
            });
            variables.push("item");
            self.at("key", |check| {
                let mut read = each
                    .key
                    .expressions()
                    .into_iter()
                    .flat_map(Expression::variables);
                check.require(
                    read.contains("item"),
                    "`key` must tell the items apart, as `${item.id}` does",
                );
                check.expressions(&each.key, &variables);
            });
        }
        self.condition("if", step.condition.as_ref(), &variables);
        self.key_mistakes(step, Direction::Forward);
        match &step.kind {
            StepKind::Task(task) => self.task(name, task, &variables),
            StepKind::Peer(as_peer_step) => {
                variables.push("operation");
                if let LegKind::Open { type_name, failed } = &as_peer_step.forward.kind {
                    self.child_step(name, as_peer_step, type_name, failed);
                }
                self.peer_step(step, as_peer_step, &variables);
            }
        }
    }

    fn key_mistakes(&mut self, step: &Step, direction: Direction) {
        for mistake in step
            .mistakes
            .iter()
            .filter(|mistake| mistake.direction == direction)
        {
            self.report(mistake.message);
        }
    }

    fn task(&mut self, name: &str, task: &Task, variables: &[&str]) {
        self.require(
            !self.case_type.actions.contains_key(name),
            "an action has this name too, and `not_by` could not tell them apart",
        );
        self.require(
            !task.roles.is_empty(),
            "without a role, no one can do this task",
        );
        self.at("task", |check| {
            check.roles("roles", &task.roles);
            check.input(task.input.as_ref());
            check.template("assignee", &task.assignee, variables);
            check.not_by(&task.not_by);
            check.at("overdue", |check| {
                check.require(
                    task.overdue.is_none() || task.due.is_some(),
                    "`overdue` needs `due`",
                )
            });
            check.outcomes("overdue", task.overdue.as_ref(), &[]);
        });
    }

    fn peer_step(&mut self, step: &Step, as_peer_step: &PeerStep, variables: &[&str]) {
        match as_peer_step.peer.as_str() {
            // A missing `peer` is among the step's own mistakes.
            "" if !step.mistakes.is_empty() || step.child_type().is_some() => {}
            peer if step.is_mail() => self.mail_peer(peer),
            peer if step.legs().any(Leg::is_post) => self.http_peer(peer),
            peer => self.peer(peer),
        }
        let is_mail = step.is_mail();
        self.template(
            if is_mail { "mail" } else { "data" },
            &as_peer_step.data,
            variables,
        );
        self.leg(&as_peer_step.forward, step, variables);
        if let Some(undo) = &as_peer_step.undo {
            self.at("undo", |check| {
                check.key_mistakes(step, Direction::Undo);
                check.leg(undo, step, variables);
            });
        }
    }

    fn leg(&mut self, leg: &Leg, step: &Step, variables: &[&str]) {
        match &leg.kind {
            LegKind::Reaction | LegKind::Open { .. } | LegKind::Action(_) => {}
            LegKind::Request(event_type) => {
                self.at("request", |check| check.event_type(event_type))
            }
            LegKind::Mail { attach } => {
                let fields = step
                    .as_peer_step()
                    .iter()
                    .flat_map(|step| &step.data)
                    .flat_map(Template::leaves)
                    .collect_vec();
                if let Some((_, Template::List(recipients))) = fields.first() {
                    let is_wrong = |each: &Template| matches!(each, Template::Literal(text) if mail_address(text).is_none());
                    self.at("mail", |check| {
                        check.at("to", |check| {
                            check.require(!recipients.iter().any(is_wrong), NO_ADDRESS)
                        })
                    });
                }
                let kinds = &self.case_type.documents;
                self.at("mail", |check| {
                    check.all_known("attach", "kind of document", attach, kinds)
                });
            }
            LegKind::Post {
                path,
                status,
                attach,
            } => {
                if let Some(kind) = attach {
                    let kinds = self.case_type.documents.keys().map(String::as_str);
                    self.at("attach", |check| {
                        check.known("kind of document", kind, kinds)
                    });
                }
                self.url("post", Some(path), variables);
                self.url("status", status.as_ref(), variables);
            }
        }
        for (key, event_type, _) in leg.replies() {
            let replies = step.legs().flat_map(Leg::replies);
            let meanings = replies.filter(|(_, other, _)| *other == event_type).count();
            self.at(key, |check| {
                check.event_type(event_type);
                check.require(meanings == 1, "one event cannot mean two things to a step");
            });
        }
    }
}
