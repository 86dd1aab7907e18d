//! Warns of what a case type is allowed to do, but its author hardly meant.

use std::collections::HashSet;

use itertools::Itertools;
use serde_json::Value;

use super::reachability::{Reachable, StateGraph};
use super::{futile, leaks, schemas, terms, translations, types};
use crate::config::{Finding, Mistake, Severity};
use crate::definition::{CaseType, Definition, FromStates, State};
use crate::expr::Template;

pub fn warnings(definition: &Definition) -> Vec<Mistake> {
    let case_type = &*definition.case_type;
    let graph = StateGraph::new(case_type);
    let reachable = graph.explore(None);
    let mut findings = unreachable_states(case_type, &reachable);
    findings.extend(dead_ends(case_type, &reachable));
    findings.extend(endless_waits(case_type, &reachable));
    for (name, step) in &case_type.steps {
        if step.undo().is_some() {
            findings.extend(closings_without_undo(case_type, &graph, name));
        }
    }
    findings.extend(leaks::findings(case_type));
    findings.extend(roles_as_assignees(case_type));
    findings.extend(translations::findings(case_type));
    findings.extend(types::findings(case_type));
    findings.extend(schemas::findings(case_type));
    findings.extend(terms::findings(case_type));
    findings.extend(futile::findings(case_type));
    findings.extend(unused_sections(case_type));
    definition.file.place(findings, Severity::Warning)
}

fn unreachable_states(case_type: &CaseType, reachable: &Reachable) -> Vec<Finding> {
    let mut findings = Vec::new();
    for state in case_type.states.keys() {
        if reachable
            .nodes
            .keys()
            .all(|node| node.state != state.as_str())
        {
            let message = format!("no case can reach the state `{state}`");
            findings.push(
                Finding::new(["states", state], message)
                    .help("give an outcome `to` it, or take it out"),
            );
        }
    }
    findings
}

fn dead_ends(case_type: &CaseType, reachable: &Reachable) -> Vec<Finding> {
    if !case_type.states.values().any(|state| state.is_final) {
        return vec![
            Finding::new(["states"], "no case can ever be closed")
                .help("give a state `final: true`"),
        ];
    }
    let can_close = reachable.leading_to(|node| case_type.is_final(node.state));
    let mut reported = HashSet::new();
    let mut findings = Vec::new();
    for (edge, can_close) in reachable.nodes.values().zip(can_close) {
        let state = edge.to.state;
        if !can_close && reported.insert(state) {
            findings.push(
                Finding::new(
                    ["states", state],
                    format!("from `{state}`, no final state can be reached"),
                )
                .note(reachable.describe_route(edge))
                .help("add an action, an event or a `timeout` that leads on"),
            );
        }
    }
    findings
}

fn endless_waits(case_type: &CaseType, reachable: &Reachable) -> Vec<Finding> {
    let mut findings = Vec::new();
    for edge in reachable.nodes.values().unique_by(|edge| edge.to.state) {
        let Some((name, state)) = case_type.states.get_key_value(edge.to.state) else {
            continue;
        };
        let has_deadline = case_type
            .deadlines
            .values()
            .any(|deadline| deadline.runs_in.contains(name));
        if state.is_final || state.timeout.is_some() || has_deadline {
            continue;
        }
        if let Some(peer) = awaited_peer(case_type, name, state) {
            findings.push(
                Finding::new(
                    ["states", name],
                    format!("`{name}` waits for ever if the peer `{peer}` stays silent"),
                )
                .note(reachable.describe_route(edge))
                .help("give the state a `timeout`, or a deadline that `runs_in` it"),
            );
        }
    }
    findings
}

/// A peer whose reply the state awaits with no `give_up`, or whose event is the state's only way on.
fn awaited_peer<'a>(case_type: &'a CaseType, name: &str, state: &State) -> Option<&'a String> {
    for step in state
        .awaits
        .iter()
        .filter_map(|step| case_type.steps.get(step))
    {
        if step.child_type().is_none()
            && let Some(step) = step.as_peer_step()
            && step.forward.give_up.is_none()
            && !step.forward.is_call()
        {
            return Some(&step.peer);
        }
    }
    let has_exit = state
        .exits()
        .any(|(_, outcomes)| outcomes.targets().next().is_some());
    let has_action = case_type
        .actions
        .values()
        .any(|action| FromStates::lists_state(&action.from, name));
    if has_exit || has_action {
        return None;
    }
    let event = case_type
        .events
        .values()
        .find(|event| FromStates::lists_state(&event.from, name))?;
    event.peer.as_ref()
}

/// The outcomes that close a case while this step's effect may still stand.
fn closings_without_undo(case_type: &CaseType, graph: &StateGraph, step: &str) -> Vec<Finding> {
    let reachable = graph.explore(Some(step));
    let mut findings: Vec<Finding> = Vec::new();
    for edge in &reachable.edges {
        let before = reachable.state_before(edge);
        let closes = before.is_some_and(|state| !case_type.is_final(state))
            && case_type.is_final(edge.to.state);
        if !closes || !edge.leaves_it_standing() {
            continue;
        }
        let mut path = edge.trigger.path(before);
        path.extend([edge.branch.to_string(), "to".into()]);
        if findings.iter().all(|finding| finding.path != path) {
            let message = format!(
                "this closes a case as `{}` while the step `{step}` may still stand",
                edge.to.state
            );
            findings.push(
                Finding::new(path, message)
                    .note(reachable.describe_route(edge))
                    .help(format!("if it is meant to stand, add `keep: [{step}]`; to take it back, add `undo: [{step}]`. Either can be here or on the way")),
            );
        }
    }
    findings
}

fn roles_as_assignees(case_type: &CaseType) -> Vec<Finding> {
    let mut findings = Vec::new();
    for placed in case_type.placed_outcomes() {
        if let Some(Template::Literal(Value::String(name))) = &placed.outcome.assign
            && case_type
                .access
                .grants()
                .any(|grant| grant.role == name.as_str())
        {
            let message = format!(
                "this gives the case to a person whose id is `{name}`, and not to that role"
            );
            let place = placed.place.iter().map(String::as_str).chain(["assign"]);
            findings.push(
                Finding::new(place, message).help(format!("write `assign: {{team: {name}}}`")),
            );
        }
    }
    findings
}

fn unused_sections(case_type: &CaseType) -> Vec<Finding> {
    let mut findings = Vec::new();
    for name in case_type.steps.keys() {
        if !case_type
            .states
            .keys()
            .any(|state| case_type.may_run_in(name, state))
        {
            findings.push(Finding::new(
                ["steps", name],
                format!("no state awaits the step `{name}`, and no outcome starts it"),
            ));
        }
    }
    for name in case_type.gates.keys() {
        let mut actions = case_type.actions.values().chain(&case_type.create);
        if !actions.any(|action| action.gates.contains(name)) {
            findings.push(Finding::new(
                ["gates", name],
                format!("no action has the gate `{name}`"),
            ));
        }
    }
    findings
}
