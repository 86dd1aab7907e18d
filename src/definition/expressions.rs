//! Lists all of a case type's schemas and expressions.

use super::{CaseType, LegKind, Schema, Step, Within};
use crate::expr::{Expression, Template, UrlTemplate};

impl CaseType {
    /// Each with its place in the file.
    pub fn schemas(&self) -> Vec<(Vec<String>, &Schema)> {
        let mut schemas = vec![(vec!["data"], &self.data.schema)];
        for (name, action) in &self.actions {
            schemas.extend(
                action
                    .input
                    .iter()
                    .map(|input| (vec!["actions", name, "input"], &input.0)),
            );
        }
        for (name, task) in self.tasks() {
            schemas.extend(
                task.input
                    .iter()
                    .map(|input| (vec!["steps", name, "task", "input"], &input.0)),
            );
        }
        for (name, event) in &self.events {
            schemas.extend(
                event
                    .schema
                    .iter()
                    .map(|schema| (vec!["events", name, "schema"], schema)),
            );
        }
        schemas
            .into_iter()
            .map(|(place, schema)| (place.into_iter().map(String::from).collect(), schema))
            .collect()
    }

    pub fn expressions(&self) -> Vec<&Expression> {
        let mut found: Vec<&Expression> = self
            .outcomes()
            .flat_map(|outcomes| outcomes.expressions())
            .collect();
        let mut templates: Vec<&Template> = self.publish.iter().collect();
        templates.extend(
            self.access
                .grants()
                .flat_map(|grant| grant.conditions.values()),
        );
        for action in self.actions.values().chain(&self.create) {
            found.extend(action.require.iter().map(|requirement| &requirement.that));
        }
        for gate in self.gates.values() {
            found.extend(gate.expressions());
        }
        for state in self.states.values() {
            templates.extend(state.timeout.iter().flat_map(|timeout| &timeout.since));
            templates.extend(state.remind.iter().flat_map(|remind| &remind.since));
        }
        for deadline in self.deadlines.values() {
            templates.extend(deadline.since.iter().chain(&deadline.before));
            if let Within::Computed(within) = &deadline.within {
                templates.push(within);
            }
        }
        for step in self.steps.values() {
            found.extend(&step.condition);
            found.extend(step.urls().flat_map(|(_, url)| url.expressions()));
            templates.extend(step.each.iter().flat_map(|each| [&each.items, &each.key]));
            templates.extend(step.task().and_then(|task| task.assignee.as_ref()));
            templates.extend(step.as_peer_step().and_then(|step| step.data.as_ref()));
        }
        found.extend(templates.into_iter().flat_map(Template::expressions));
        found
    }
}

impl Step {
    /// Each with its key.
    pub fn urls(&self) -> impl Iterator<Item = (&'static str, &UrlTemplate)> {
        self.legs().flat_map(|leg| match &leg.kind {
            LegKind::Post { path, status, .. } => std::iter::once(("post", path))
                .chain(status.iter().map(|status| ("status", status)))
                .collect(),
            _ => Vec::new(),
        })
    }
}

impl super::Gate {
    pub(super) fn expressions(&self) -> impl Iterator<Item = &Expression> {
        let of_path = self.path().into_iter().flat_map(UrlTemplate::expressions);
        let of_body = self.body.iter().flat_map(Template::expressions);
        of_path.chain(of_body).chain([&self.pass])
    }
}
