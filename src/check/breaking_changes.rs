//! Finds what a new version of a case type breaks for the callers, subscribers and peers of the old one.

use std::fmt::Display;
use std::hash::Hash;
use std::ops::Deref;

use indexmap::IndexMap;
use serde_json::Value;

use super::schema_changes::{input_changes, output_changes};
use crate::config::{Finding, Mistake, Severity};
use crate::definition::{
    Access, CREATE, CaseType, Definition, DocumentKind, Grant, InputSchema, Protection,
};
use crate::message::{heard_messages, sent_messages};
use crate::names::{Role, StateName};

pub fn breaking_changes(old: &Definition, new: &Definition) -> Vec<Mistake> {
    if new.says_the_same_as(&old.file.text) {
        return Vec::new();
    }
    let mut comparison = Comparison {
        old: &old.case_type,
        new: &new.case_type,
        audience: "callers",
        findings: Vec::new(),
    };
    if new.case_type.version <= old.case_type.version {
        let message = format!(
            "the type has changed, so its version must be above {}",
            old.case_type.version
        );
        let parts = new.file.parts().collect::<Vec<_>>().join(", ");
        let note = (!parts.is_empty()).then(|| format!("a version holds its parts too: {parts}"));
        comparison.findings.push(Finding {
            note,
            ..Finding::new(["version"], message)
        });
    }
    comparison.reads();
    comparison.actions();
    comparison.tasks();
    comparison.documents();
    comparison.messages();
    new.file.place(comparison.findings, Severity::Error)
}

struct Comparison<'a> {
    old: &'a CaseType,
    new: &'a CaseType,
    /// Who loses by the changes that are being looked for.
    audience: &'static str,
    findings: Vec<Finding>,
}

impl<'a> Comparison<'a> {
    fn reads(&mut self) {
        let (old, new) = (self.old, self.new);
        self.kept("states", "state", &old.states, &new.states);
        self.kept("lookups", "lookup", &old.lookups, &new.lookups);
        for (name, before, after) in self.kept("links", "link", &old.links, &new.links) {
            self.lost_roles(
                &["links", name, "roles"],
                name,
                old.linkers(before),
                new.linkers(after),
            );
            let takes_less = before.type_name != after.type_name
                || (before.many && !after.many)
                || (!before.visible && after.visible);
            if takes_less {
                self.report(
                    &["links", name],
                    format!("`{name}` may refuse cases that it took"),
                );
            }
        }
        for (name, after) in &new.links {
            if after.required && old.links.get(name).is_none_or(|before| !before.required) {
                self.report(
                    &["links", name, "required"],
                    format!("a new case now needs the link `{name}`"),
                );
            }
        }
        self.kept("deadlines", "deadline", &old.deadlines, &new.deadlines);
        self.lost(&["search"], &old.search, &new.search, |field| {
            format!("lists can no longer filter by `{field}`")
        });
        let (before, after) = (&old.access, &new.access);
        self.lost(
            &["access", "all"],
            &roles(&[&before.all]),
            &roles(&[&after.all]),
            |role| format!("`{role}` no longer sees all"),
        );
        self.lost(
            &["access", "own"],
            &roles(&[&before.own]),
            &roles(&[&after.own, &after.all]),
            |role| format!("`{role}` sees no case any more"),
        );
        self.lost_roles(&["access", "work"], "claim", &before.work, &after.work);
        self.lost_roles(
            &["access", "assign"],
            "assign",
            &before.assign,
            &after.assign,
        );
        self.still_gives(
            &["data"],
            "data",
            &old.data.outward(&Protection::is_none),
            &new.data.outward(&Protection::is_none),
        );
    }

    fn actions(&mut self) {
        let (old, new) = (self.old, self.new);
        if let Some(before) = &old.create {
            if let Some(after) = &new.create {
                self.lost_roles(&[CREATE, "roles"], CREATE, &before.roles, &after.roles);
                self.still_takes(
                    &["data"],
                    "data",
                    &old.data.inward(&Protection::is_none),
                    &new.data.inward(&Protection::is_none),
                );
            } else {
                self.report(&["type"], "`create` is gone".into());
            }
        }
        for (name, before, after) in self.kept("actions", "action", &old.actions, &new.actions) {
            self.lost_roles(
                &["actions", name, "roles"],
                name,
                &before.roles,
                &after.roles,
            );
            let is_lost = |state: &&StateName| {
                new.states.contains_key(*state)
                    && old.fits(&before.from, state)
                    && !new.fits(&after.from, state)
            };
            for state in old.states.keys().filter(is_lost) {
                self.report(
                    &["actions", name, "from"],
                    format!("`{name}` is no longer possible in `{state}`"),
                );
            }
            self.still_takes(
                &["actions", name, "input"],
                "input",
                &InputSchema::json(&before.input),
                &InputSchema::json(&after.input),
            );
        }
    }

    fn tasks(&mut self) {
        let (old, new) = (self.old, self.new);
        for (name, before) in old.tasks() {
            let Some((_, after)) = new.tasks().find(|(other, _)| *other == name) else {
                self.report(&["steps"], format!("the task `{name}` is gone"));
                continue;
            };
            self.lost_roles(
                &["steps", name, "task", "roles"],
                name,
                &before.roles,
                &after.roles,
            );
            self.still_takes(
                &["steps", name, "task", "input"],
                "input",
                &InputSchema::json(&before.input),
                &InputSchema::json(&after.input),
            );
        }
    }

    fn documents(&mut self) {
        let (old, new) = (self.old, self.new);
        for (name, before, after) in self.kept(
            "documents",
            "kind of document",
            &old.documents,
            &new.documents,
        ) {
            self.lost_roles(
                &["documents", name, "upload"],
                "upload",
                &before.upload,
                &after.upload,
            );
            self.lost_roles(
                &["documents", name, "verify"],
                "verify",
                &before.verify,
                &after.verify,
            );
            let readers = |kind: &DocumentKind, access: &Access| {
                kind.read.clone().unwrap_or_else(|| roles(&[&access.all]))
            };
            self.lost_roles(
                &["documents", name, "read"],
                "read",
                &readers(before, &new.access),
                &readers(after, &new.access),
            );
            let takes_less = !after.media.is_empty()
                && (before.media.is_empty()
                    || before
                        .media
                        .iter()
                        .any(|media| !after.media.contains(media)));
            if takes_less || after.max_size < before.max_size {
                self.report(
                    &["documents", name],
                    format!("`{name}` may refuse files that it took"),
                );
            }
        }
    }

    fn messages(&mut self) {
        self.audience = "subscribers";
        let sent = sent_messages(self.new);
        for before in sent_messages(self.old) {
            match sent
                .iter()
                .find(|after| after.kind == before.kind && after.exchange == before.exchange)
            {
                Some(after) => {
                    let path: Vec<&str> = after.path.iter().map(String::as_str).collect();
                    self.still_gives(&path, "data", &before.data, &after.data);
                }
                None => self.report(
                    &[before.path.first().map_or("", String::as_str)],
                    format!("`{}` is no longer sent", before.kind),
                ),
            }
        }
        self.audience = "peers";
        let heard = heard_messages(self.new);
        for before in heard_messages(self.old) {
            match heard.iter().find(|after| after.kind == before.kind) {
                Some(after) => self.still_takes(
                    &["events", before.kind, "schema"],
                    "data",
                    &before.data,
                    &after.data,
                ),
                None => self.report(
                    &["events"],
                    format!("`{}` is no longer listened for", before.kind),
                ),
            }
        }
    }

    fn still_takes(&mut self, path: &[&str], name: &str, old: &Value, new: &Value) {
        for change in input_changes(name, old, new) {
            self.add(change.below(path));
        }
    }

    fn still_gives(&mut self, path: &[&str], name: &str, old: &Value, new: &Value) {
        for change in output_changes(name, old, new) {
            self.add(change.below(path));
        }
    }

    /// Reports the entries that are gone, and returns each of the others with its old and new value.
    fn kept<Name: Deref<Target = str> + Display + Hash + Eq, T>(
        &mut self,
        key: &str,
        kind: &str,
        old: &'a IndexMap<Name, T>,
        new: &'a IndexMap<Name, T>,
    ) -> Vec<(&'a str, &'a T, &'a T)> {
        for name in old.keys().filter(|name| !new.contains_key(*name)) {
            self.report(&[key], format!("the {kind} `{name}` is gone"));
        }
        old.iter()
            .filter_map(|(name, before)| Some((&**name, before, new.get(name)?)))
            .collect()
    }

    fn lost_roles(&mut self, path: &[&str], verb: &str, old: &[Role], new: &[Role]) {
        self.lost(path, old, new, |role| {
            format!("`{role}` may no longer do `{verb}`")
        });
    }

    fn lost<Name: Deref<Target = str> + PartialEq>(
        &mut self,
        path: &[&str],
        old: &[Name],
        new: &[Name],
        message: impl Fn(&str) -> String,
    ) {
        for name in old.iter().filter(|name| !new.contains(name)) {
            self.report(path, message(name));
        }
    }

    fn report(&mut self, path: &[&str], what: String) {
        self.add(Finding::new(path, what));
    }

    fn add(&mut self, mut finding: Finding) {
        finding.message = format!("breaks {}: {}", self.audience, finding.message);
        if !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }
}

fn roles(grants: &[&Vec<Grant>]) -> Vec<Role> {
    grants
        .iter()
        .copied()
        .flatten()
        .map(|grant| grant.role.clone())
        .collect()
}
