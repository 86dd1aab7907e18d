//! Which states lead to which, whatever the conditions.

use std::collections::HashSet;

use super::{Action, CaseType, FromStates, PREVIOUS};

impl CaseType {
    /// Whether a case in `state` can, by any number of moves, be in one of the `wanted` states.
    pub fn can_reach(&self, state: &str, wanted: &Option<FromStates>) -> bool {
        reachable([state], |state| self.successors(state)).iter().any(|state| self.fits(wanted, state))
    }

    /// Whether `next`s without a condition lead from `state` back to it.
    pub(super) fn loops_at_once<'a>(&'a self, state: &'a str) -> bool {
        let certain_next = |state: &str| {
            let next = self.states.get(state).and_then(|state| state.next.as_ref());
            next.filter(|next| next.0.len() == 1).into_iter().flat_map(|next| next.targets()).collect::<Vec<_>>()
        };
        reachable(certain_next(state), certain_next).contains(state)
    }

    fn successors(&self, state: &str) -> Vec<&str> {
        let mut targets = self.written_targets(state);
        if targets.contains(&PREVIOUS) {
            targets.retain(|target| *target != PREVIOUS);
            targets.extend(
                self.states.keys().map(String::as_str).filter(|other| self.written_targets(other).contains(&state)),
            );
        }
        targets
    }

    fn written_targets(&self, state: &str) -> Vec<&str> {
        let actions = self.actions.values().filter(|action| self.fits(&action.from, state));
        let events = self.events.values().filter(|event| self.fits(&event.from, state));
        (self.states.get(state).into_iter().flat_map(|state| state.exits().map(|(_, outcomes)| outcomes)))
            .chain(actions.flat_map(Action::outcomes))
            .chain(events.map(|event| &event.then))
            .chain(
                self.deadlines
                    .values()
                    .filter(|deadline| deadline.runs_in.iter().any(|each| each == state))
                    .flat_map(|deadline| &deadline.expired),
            )
            .flat_map(|outcomes| outcomes.targets())
            .collect()
    }
}

fn reachable<'a>(
    start: impl IntoIterator<Item = &'a str>,
    successors: impl Fn(&str) -> Vec<&'a str>,
) -> HashSet<&'a str> {
    let mut open: Vec<&str> = start.into_iter().collect();
    let mut seen = HashSet::new();
    while let Some(state) = open.pop() {
        if seen.insert(state) {
            open.extend(successors(state));
        }
    }
    seen
}
