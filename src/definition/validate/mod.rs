//! The mistakes that show between sections: a name that nothing declares, a key without its partner.

mod annotations;
mod fields;
mod outcomes;
mod people;
mod relations;
mod saga;
mod states;

use std::ops::Deref;

use indexmap::IndexMap;

use super::{CaseType, Schema};
use crate::config::{Config, Finding, NAME_RULE, is_name};

/// `project` has every type of the project, this one too. Without it, what concerns other types is not checked.
pub fn findings(
    case_type: &CaseType,
    config: &Config,
    project: Option<&[&CaseType]>,
) -> Vec<Finding> {
    let mut check = Check {
        case_type,
        config,
        project,
        path: Vec::new(),
        findings: Vec::new(),
    };
    check.header();
    check.at("data", Check::data);
    check.at("access", Check::access);
    check.each("links", &case_type.links, Check::link);
    check.create();
    check.each("states", &case_type.states, Check::state);
    check.each("deadlines", &case_type.deadlines, Check::deadline);
    check.each("actions", &case_type.actions, Check::action);
    check.each("documents", &case_type.documents, Check::document);
    check.each("events", &case_type.events, Check::event);
    check.each("steps", &case_type.steps, Check::step);
    check.each("gates", &case_type.gates, Check::gate);
    check.each("lookups", &case_type.lookups, Check::lookup);
    check.findings
}

/// Walks a case type, and keeps the path to where it is.
struct Check<'a> {
    case_type: &'a CaseType,
    config: &'a Config,
    project: Option<&'a [&'a CaseType]>,
    path: Vec<String>,
    findings: Vec<Finding>,
}

impl<'a> Check<'a> {
    fn header(&mut self) {
        let (case_type, config) = (self.case_type, self.config);
        self.at("type", |check| check.name(&case_type.name));
        self.at("version", |check| {
            check.require(case_type.version >= 1, "versions count from 1")
        });
        self.at("include", |check| {
            check.require(
                case_type.include.is_empty(),
                "parts can be included only by a file of a project",
            )
        });
        self.each("settings", &case_type.settings, |check, name, _| {
            check.name(name)
        });
        self.at("prefix", |check| check.name(&case_type.prefix()));
        if let Some(name) = case_type.missing_calendar(config) {
            self.at("calendar", |check| {
                check.known(
                    "calendar in casework.yaml",
                    name,
                    config.calendars.keys().map(String::as_str),
                )
            });
        }
        self.items("search", &case_type.search, |check, field| {
            check.known(
                "field in `data`",
                field,
                case_type.data.schema.fields().into_iter(),
            )
        });
        self.template("publish", &case_type.publish, &[]);
    }

    fn peer(&mut self, peer: &str) {
        let peers = self.config.peers.keys().map(String::as_str);
        self.at("peer", |check| {
            check.known("peer in casework.yaml", peer, peers)
        });
    }

    fn http_peer(&mut self, name: &str) {
        self.peer(name);
        let has_url = self
            .config
            .peers
            .get(name)
            .is_none_or(|peer| peer.url.is_some());
        self.at("peer", |check| {
            check.require(
                has_url,
                "this peer is called over HTTP, so it needs a `url` in casework.yaml",
            )
        });
    }

    fn mail_peer(&mut self, name: &str) {
        self.peer(name);
        let has_smtp = self
            .config
            .peers
            .get(name)
            .is_none_or(|peer| peer.smtp.is_some());
        self.at("peer", |check| {
            check.require(
                has_smtp,
                "this peer takes mail, so it needs `smtp` and `from` in casework.yaml",
            )
        });
    }

    fn name(&mut self, name: &str) {
        self.require(is_name(name), NAME_RULE);
    }

    fn event_type(&mut self, name: &str) {
        let is_routable = (1..=255).contains(&name.len()) && !name.contains(char::is_control);
        self.require(
            is_routable,
            "an event's type has 1 to 255 bytes, and no control characters",
        );
    }

    fn all_known<Name: Deref<Target = str> + PartialEq, T>(
        &mut self,
        key: &str,
        kind: &str,
        names: &[Name],
        declared: &IndexMap<Name, T>,
    ) {
        self.items(key, names, |check, name| {
            check.known(kind, name, declared.keys().map(Name::deref));
            let mentions = names.iter().filter(|other| *other == name).count();
            check.require(mentions == 1, "this is in the list twice");
        });
    }

    fn known<'n>(&mut self, kind: &str, name: &str, declared: impl Iterator<Item = &'n str>) {
        self.findings
            .extend(Finding::unless_known(&self.path, kind, name, declared));
    }

    fn require(&mut self, holds: bool, message: &str) {
        if !holds {
            self.report(message);
        }
    }

    fn report(&mut self, message: &str) {
        self.findings.push(Finding::new(&self.path, message));
    }

    /// The schema of `input` or `event.data` in the section that it is in, if it has one.
    fn given(&self) -> Option<&'a Schema> {
        let case_type = self.case_type;
        match self
            .path
            .iter()
            .map(String::as_str)
            .take(2)
            .collect::<Vec<_>>()
            .as_slice()
        {
            [super::CREATE, ..] => Some(&case_type.data.schema),
            ["actions", name] => case_type
                .actions
                .get(*name)?
                .input
                .as_ref()
                .map(|input| &input.0),
            ["events", name] => case_type.events.get(*name)?.schema.as_ref(),
            _ => None,
        }
    }

    fn each<Name: Deref<Target = str>, T>(
        &mut self,
        key: &str,
        section: &IndexMap<Name, T>,
        mut visit: impl FnMut(&mut Self, &str, &T),
    ) {
        self.at(key, |check| {
            for (name, item) in section {
                check.at(&**name, |check| visit(check, name, item));
            }
        });
    }

    fn items<T>(&mut self, key: &str, list: &[T], mut visit: impl FnMut(&mut Self, &T)) {
        self.at(key, |check| {
            for (index, item) in list.iter().enumerate() {
                check.at(index, |check| visit(check, item));
            }
        });
    }

    fn at(&mut self, step: impl ToString, visit: impl FnOnce(&mut Self)) {
        self.path.push(step.to_string());
        visit(self);
        self.path.pop();
    }
}
