//! The part of the reconciliation that compares cases with each other: links have both ends, and children a parent.

use std::collections::HashMap;

use futures_util::{StreamExt, stream};
use itertools::Itertools;

use crate::case::{Attempt, Case, CaseId, ChildStatus, Link};
use crate::engine::{Engine, Failure};

const LOADED_AT_ONCE: usize = 32;

/// What one case holds to be true of another.
enum Expectation<'a> {
    OtherEnd(&'a Link),
    Child(&'a Attempt),
}

/// A problem for each of these cases that has one. Two cases may differ while a message between them is on its way.
pub async fn problems(
    engine: &Engine,
    cases: &[&Case],
) -> Result<HashMap<CaseId, String>, Failure> {
    let mut by_other: HashMap<CaseId, Vec<(&Case, Expectation)>> = HashMap::new();
    for &case in cases {
        for link in &case.runtime.links {
            by_other
                .entry(link.case.id)
                .or_default()
                .push((case, Expectation::OtherEnd(link)));
        }
        for attempt in case
            .runtime
            .attempts
            .iter()
            .filter(|attempt| attempt.is_pending() && !attempt.is_queued())
        {
            if let Some(child) = attempt.child {
                by_other
                    .entry(child)
                    .or_default()
                    .push((case, Expectation::Child(attempt)));
            }
        }
    }
    let checks = by_other
        .iter()
        .map(|(id, expected)| check_other(engine, *id, expected))
        .collect_vec();
    let mut checks = stream::iter(checks).buffer_unordered(LOADED_AT_ONCE);
    let mut problems = HashMap::new();
    while let Some(found) = checks.next().await {
        problems.extend(found?);
    }
    Ok(problems)
}

async fn check_other(
    engine: &Engine,
    id: CaseId,
    expected: &[(&Case, Expectation<'_>)],
) -> Result<Vec<(CaseId, String)>, Failure> {
    let other = match engine.load(id).await {
        Ok(other) => other,
        Err(Failure::Store(error)) if error.is_outage() => return Err(error.into()),
        // That case has a finding of its own.
        Err(_) => return Ok(Vec::new()),
    };
    let mut problems = Vec::new();
    for (case, expectation) in expected {
        if let Some(problem) = problem(case, expectation, other.as_deref())
            && !engine
                .session()
                .has_unsettled_messages(&[case.id, id])
                .await?
        {
            problems.push((case.id, problem));
        }
    }
    Ok(problems)
}

fn problem(case: &Case, expectation: &Expectation, other: Option<&Case>) -> Option<String> {
    match expectation {
        Expectation::OtherEnd(link) => {
            let other_end = other.and_then(|other| other.link_to(&link.back, case.id));
            other_end
                .is_none()
                .then(|| format!("its link `{}` has no other end", link.name))
        }
        Expectation::Child(attempt) => {
            let parent = other.and_then(|child| child.runtime.parent.as_ref());
            let will_answer = parent.is_some_and(|parent| {
                parent.id == case.id && parent.status == ChildStatus::Working
            });
            (!will_answer).then(|| {
                format!(
                    "{} waits for a child case that will not answer",
                    attempt.label()
                )
            })
        }
    }
}
