//! Warns of rules that are well formed, but that the rest of their type keeps from ever working.

use std::collections::HashSet;

use itertools::Itertools;

use crate::config::Finding;
use crate::definition::{CaseType, FromStates, Outcomes, Trigger};
use crate::expr::Expression;

pub fn findings(case_type: &CaseType) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (state, (trigger, outcomes)) in case_type.ways() {
        findings.extend(repeated_conditions(&trigger.path(state), outcomes));
        // An action or an event can start from several states, of which one is enough.
        if let (Some(state), Trigger::Exit(_)) = (state, trigger) {
            findings.extend(early_results(case_type, state, trigger, outcomes));
        }
    }
    for (name, action) in &case_type.actions {
        let starts_in = |state: &str| {
            action
                .from
                .as_ref()
                .is_none_or(|from| !matches!(from, FromStates::Named(_)))
                || FromStates::lists_state(&action.from, state)
        };
        for (index, requirement) in action.require.iter().enumerate() {
            let place = ["actions", name, "require", &index.to_string(), "that"];
            let that = &requirement.that;
            let names = |name: &str| that.literals().iter().any(|literal| literal == name);
            let reads = |path: [&str; 2]| that.paths().iter().any(|each| *each == path);
            for (kind, _) in case_type.documents.iter().filter(|(kind, rule)| {
                names(kind) && rule.verify.is_empty() && that.source().contains(".verified")
            }) {
                findings.push(Finding::new(
                    place,
                    format!("no role may verify a document of the kind `{kind}`"),
                ));
            }
            for state in case_type.states.keys().filter(|state| {
                reads(["case", "state"]) && names(state) && !starts_in(state) && !reads_data(that)
            }) {
                findings.push(Finding::new(
                    place,
                    format!("this action never starts from `{state}`"),
                ));
            }
        }
    }
    findings
        .into_iter()
        .unique_by(|finding| (finding.path.clone(), finding.message.clone()))
        .collect()
}

/// Then a text in it may be a value of the data, and only happen to be a state's name.
fn reads_data(expression: &Expression) -> bool {
    expression
        .variables()
        .any(|name| name == "data" || name == "input")
}

fn repeated_conditions(path: &[String], outcomes: &Outcomes) -> Vec<Finding> {
    let mut seen = HashSet::new();
    let conditions = outcomes
        .0
        .iter()
        .enumerate()
        .filter_map(|(index, outcome)| Some((index, outcome.condition.as_ref()?.source())));
    conditions
        .filter(|(_, source)| !seen.insert(*source))
        .map(|(index, _)| {
            Finding::new(
                [index.to_string(), "if".into()],
                "an earlier outcome has the same condition, so this one is never taken",
            )
            .below(path)
        })
        .collect()
}

/// The steps that these outcomes read, and that no case in this state has started yet.
fn early_results(
    case_type: &CaseType,
    state: &str,
    trigger: Trigger,
    outcomes: &Outcomes,
) -> Vec<Finding> {
    let paths = outcomes.expressions().flat_map(Expression::paths);
    let read = paths
        .filter(|path| path[0] == "steps")
        .filter_map(|path| path.get(1));
    let here = Some(FromStates::Named(vec![state.into()]));
    let may_have_started = |step: &String| {
        let mut awaiting = case_type
            .states
            .iter()
            .filter(|(_, each)| each.awaits.contains(step));
        awaiting.any(|(name, _)| name == state || case_type.can_reach(name, &here))
            || case_type
                .placed_outcomes()
                .iter()
                .any(|placed| placed.outcome.start.steps().contains(step))
    };
    read.filter(|step| !may_have_started(step))
        .map(|step| {
            Finding::new(
                trigger.path(Some(state)),
                format!("this reads the step `{step}`, which has not started by `{state}`"),
            )
        })
        .collect()
}
