//! Where the values that outcomes write into a case's data come from.

use itertools::Itertools;

use super::{CREATE, CaseType, Outcome, Trigger};
use crate::expr::{Expression, Template};

/// What an expression reads a value from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Source<'a> {
    Data,
    /// The input of the action with this name, or the result of the step.
    Given(&'a str),
}

#[derive(Debug, Clone)]
pub struct Read<'a> {
    pub source: Source<'a>,
    /// The fields that it selects within the source.
    pub path: &'a [String],
    /// The whole of it, as the file has it.
    pub written: &'a [String],
}

/// One value that a `set` reads, and the field that it writes with it.
pub struct Flow<'a> {
    pub from: Read<'a>,
    pub to: Vec<String>,
    /// The value arrives unchanged.
    pub is_copy: bool,
    /// Where the file has the field that is written.
    pub place: Vec<String>,
}

/// An outcome, with what leads to it and where the file has it.
pub struct PlacedOutcome<'a> {
    pub outcome: &'a Outcome,
    pub state: Option<&'a str>,
    pub trigger: Trigger<'a>,
    pub place: Vec<String>,
}

impl CaseType {
    /// Every outcome that a case can take, once.
    pub fn placed_outcomes(&self) -> Vec<PlacedOutcome<'_>> {
        let ways = self
            .ways()
            .unique_by(|(state, (trigger, _))| trigger.path(*state));
        let mut placed = Vec::new();
        for (state, (trigger, outcomes)) in ways {
            for (index, outcome) in outcomes.0.iter().enumerate() {
                let mut place = trigger.path(state);
                place.push(index.to_string());
                placed.push(PlacedOutcome {
                    outcome,
                    state,
                    trigger,
                    place,
                });
            }
        }
        placed
    }

    pub fn flows(&self) -> Vec<Flow<'_>> {
        let mut flows = Vec::new();
        for placed in self.placed_outcomes() {
            for (to, value) in placed.outcome.set.iter().flat_map(Template::leaves) {
                for from in self.reads_of(&value.expressions(), Some(&placed)) {
                    flows.push(Flow {
                        from,
                        is_copy: value.copied_path().is_some(),
                        place: [&placed.place[..], &["set".into()], &to].concat(),
                        to: to.clone(),
                    });
                }
            }
        }
        flows
    }

    /// What the expressions read of the data, of inputs and of results. `within` is the outcome that they are part of.
    pub fn reads_of<'a>(
        &'a self,
        expressions: &[&'a Expression],
        within: Option<&PlacedOutcome<'a>>,
    ) -> Vec<Read<'a>> {
        let mut reads = Vec::new();
        for written in expressions.iter().flat_map(|each| each.paths()) {
            let (sources, selected) = self.sources_of(written, within);
            let path = written.get(selected..).unwrap_or_default();
            reads.extend(sources.into_iter().map(|source| Read {
                source,
                path,
                written,
            }));
        }
        reads
    }

    /// What the path may read from, and how many of its names select that.
    fn sources_of<'a>(
        &'a self,
        path: &'a [String],
        within: Option<&PlacedOutcome<'a>>,
    ) -> (Vec<Source<'a>>, usize) {
        let given =
            |names: Vec<&'a String>| names.into_iter().map(|name| Source::Given(name)).collect();
        let trigger = within.map(|placed| placed.trigger);
        let names: Vec<&str> = path.iter().map(String::as_str).collect();
        match names.as_slice() {
            ["data", ..] => (vec![Source::Data], 1),
            ["input", ..] => match trigger {
                Some(Trigger::Action(CREATE) | Trigger::Unavailable(CREATE)) => {
                    (vec![Source::Data], 1)
                }
                Some(Trigger::Action(name) | Trigger::Unavailable(name)) => {
                    (vec![Source::Given(name)], 1)
                }
                // A state's `next` sees the input of whichever action has led to it.
                _ => (given(self.actions.keys().collect()), 1),
            },
            ["steps"] => (given(self.steps.keys().collect()), 3),
            // Which item is read, and which part of it, cannot be told.
            ["steps", name, "items", ..] => (vec![Source::Given(name)], path.len()),
            ["steps", name] | ["steps", name, "result", ..] => (vec![Source::Given(name)], 3),
            ["event"] | ["event", "data", ..] => match trigger {
                Some(Trigger::Exit("done" | "failed")) => {
                    let state = within.and_then(|placed| self.states.get(placed.state?));
                    (
                        given(state.iter().flat_map(|state| &state.awaits).collect()),
                        2,
                    )
                }
                Some(Trigger::Exit(_)) => (given(self.steps.keys().collect()), 2),
                _ => (Vec::new(), 0),
            },
            _ => (Vec::new(), 0),
        }
    }
}
