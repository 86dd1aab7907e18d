//! What a case type's rules read of events, results, gates' answers and tokens. The history keeps just that, so that
//! a case can be played again.

use std::collections::HashMap;

use serde_json::Value;

use super::{CREATE, CaseType, Outcomes};
use crate::expr::{Expression, Template};

/// The fields that are read within one value. An empty path stands for all of it.
#[derive(Debug, Clone, Default)]
pub struct Paths(Vec<Vec<String>>);

const CLAIMS: [&str; 2] = ["actor", "claims"];
static NOTHING: Paths = Paths(Vec::new());

impl Paths {
    /// Adds what the expressions read below `prefix`, as lying below `within`.
    fn add<'a>(
        &mut self,
        expressions: impl IntoIterator<Item = &'a Expression>,
        prefix: &[&str],
        within: &[&str],
    ) {
        for path in expressions.into_iter().flat_map(Expression::paths) {
            if path.iter().zip(prefix).all(|(name, wanted)| name == wanted) {
                self.add_path(
                    within
                        .iter()
                        .copied()
                        .chain(path.iter().skip(prefix.len()).map(String::as_str)),
                );
            }
        }
    }

    fn add_path<'a>(&mut self, path: impl IntoIterator<Item = &'a str>) {
        let path: Vec<String> = path.into_iter().map(String::from).collect();
        if !self.0.contains(&path) {
            self.0.push(path);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One of the other's paths that these do not take in.
    pub fn lacks<'a>(&self, other: &'a Self) -> Option<&'a [String]> {
        other
            .0
            .iter()
            .find(|wanted| !self.0.iter().any(|own| wanted.starts_with(own)))
            .map(Vec::as_slice)
    }

    /// The parts of the value that are read.
    pub fn keep(&self, value: &Value) -> Value {
        let paths: Vec<&[String]> = self.0.iter().map(Vec::as_slice).collect();
        if paths.is_empty() {
            Value::Null
        } else {
            keep(value, &paths)
        }
    }
}

fn keep(value: &Value, paths: &[&[String]]) -> Value {
    let Some(fields) = value
        .as_object()
        .filter(|_| paths.iter().all(|path| !path.is_empty()))
    else {
        return value.clone();
    };
    let kept = fields.iter().filter_map(|(name, field)| {
        let within: Vec<&[String]> = paths
            .iter()
            .filter_map(|path| path.strip_prefix(std::slice::from_ref(name)))
            .collect();
        (!within.is_empty()).then(|| (name, keep(field, &within)))
    });
    kept.collect()
}

/// Events and steps are read as `{time, subject, data}`.
#[derive(Debug, Default)]
pub struct Recording {
    events: HashMap<String, Paths>,
    steps: HashMap<String, Paths>,
    gates: HashMap<String, Paths>,
    /// All that is kept of a token, whichever action it does.
    pub claims: Paths,
    claims_of_grants: Paths,
    claims_of_actions: HashMap<String, Paths>,
}

impl Recording {
    pub(super) fn of(case_type: &CaseType) -> Self {
        let all = case_type.expressions();
        // A state's `next` sees whichever event has led to it.
        let of_next: Vec<&Expression> = case_type
            .states
            .values()
            .flat_map(|state| &state.next)
            .flat_map(Outcomes::expressions)
            .collect();
        let of_event = |expressions: Vec<&Expression>| {
            let mut paths = Paths::default();
            for part in ["time", "subject", "data"] {
                paths.add(
                    expressions.iter().chain(&of_next).copied(),
                    &["event", part],
                    &[part],
                );
            }
            paths
        };
        let mut recording = Self::default();
        recording.claims.add(all.iter().copied(), &CLAIMS, &[]);
        recording.add_claims_by_action(case_type);
        for (kind, rule) in &case_type.events {
            let keys = rule
                .reference
                .iter()
                .chain(rule.matches.iter().flat_map(|fields| fields.values()))
                .flat_map(Template::expressions);
            let mut paths = of_event(
                rule.create
                    .iter()
                    .chain([&rule.then])
                    .flat_map(Outcomes::expressions)
                    .chain(keys)
                    .collect(),
            );
            if rule.schema.is_some() {
                paths.add_path(["data"]);
            }
            recording.events.insert(kind.clone(), paths);
        }
        for (name, step) in &case_type.steps {
            let awaiting = case_type
                .states
                .values()
                .filter(|state| state.awaits.contains(name));
            let mut paths = of_event(
                awaiting
                    .flat_map(|state| state.done.iter().chain(&state.failed))
                    .flat_map(Outcomes::expressions)
                    .collect(),
            );
            paths.add(all.iter().copied(), &["steps", name, "result"], &["data"]);
            paths.add(
                step.urls().flat_map(|(_, url)| url.expressions()),
                &["operation", "result"],
                &["data"],
            );
            // Which part of an item's result a macro reads cannot be told from its paths.
            let reads_results = |each: &&Expression| {
                each.source().contains("result")
                    && each
                        .paths()
                        .iter()
                        .any(|path| path.starts_with(&["steps", name, "items"].map(String::from)))
            };
            if all.iter().any(reads_results) {
                paths.add_path(["data"]);
            }
            recording.steps.insert(name.clone(), paths);
        }
        for (name, gate) in &case_type.gates {
            let paths = recording.gates.entry(name.clone()).or_default();
            paths.add([&gate.pass], &["response"], &[]);
            paths.add(all.iter().copied(), &["gates", name], &[]);
        }
        recording
    }

    fn add_claims_by_action(&mut self, case_type: &CaseType) {
        let conditions = case_type
            .access
            .grants()
            .flat_map(|grant| grant.conditions.values());
        self.claims_of_grants
            .add(conditions.flat_map(Template::expressions), &CLAIMS, &[]);
        let create = case_type.create.iter().map(|create| (CREATE, create));
        for (name, action) in case_type
            .actions
            .iter()
            .map(|(name, action)| (name.as_str(), action))
            .chain(create)
        {
            let mut paths = self.claims_of_grants.clone();
            paths.add(action.require.iter().map(|each| &each.that), &CLAIMS, &[]);
            paths.add(
                action
                    .unavailable
                    .iter()
                    .chain([&action.then])
                    .flat_map(Outcomes::expressions),
                &CLAIMS,
                &[],
            );
            for gate in action
                .gates
                .iter()
                .filter_map(|name| case_type.gates.get(name))
            {
                paths.add(gate.expressions(), &CLAIMS, &[]);
            }
            self.claims_of_actions.insert(name.into(), paths);
        }
    }

    /// Any command that is no action is judged by the grants alone.
    pub fn claims_read_by(&self, command: &str) -> &Paths {
        self.claims_of_actions
            .get(command)
            .unwrap_or(&self.claims_of_grants)
    }

    pub fn event(&self, kind: &str) -> &Paths {
        self.events.get(kind).unwrap_or(&NOTHING)
    }

    pub fn step(&self, name: &str) -> &Paths {
        self.steps.get(name).unwrap_or(&NOTHING)
    }

    pub fn gate(&self, name: &str) -> &Paths {
        self.gates.get(name).unwrap_or(&NOTHING)
    }
}
