//! The facts that a case type's cases publish.

use super::CaseType;

/// A kind of fact that casework publishes by itself.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum OwnFact {
    State,
    Deadline,
    Changed,
    Assigned,
    Noted,
    Attention,
    Erased,
}

impl CaseType {
    pub fn fact_type(&self, suffix: &str) -> String {
        format!("case.{}.{suffix}", self.name)
    }

    pub fn state_fact_type(&self, state: &str) -> String {
        self.fact_type(&format!("state.{state}"))
    }

    /// The type and kind of each.
    pub fn own_facts(&self) -> Vec<(String, OwnFact)> {
        let mut facts = Vec::new();
        for state in self.states.keys() {
            facts.push((self.state_fact_type(state), OwnFact::State));
        }
        let mut add = |suffix: &str, kind| facts.push((self.fact_type(suffix), kind));
        for (name, deadline) in &self.deadlines {
            if deadline.warn.is_some() {
                add(&format!("deadline.{name}.warning"), OwnFact::Deadline);
            }
            add(&format!("deadline.{name}.expired"), OwnFact::Deadline);
        }
        add("changed", OwnFact::Changed);
        add("assigned", OwnFact::Assigned);
        add("noted", OwnFact::Noted);
        add("attention", OwnFact::Attention);
        add("erased", OwnFact::Erased);
        facts
    }

    /// The types of casework's own facts, and of those that outcomes emit.
    pub fn fact_types(&self) -> Vec<String> {
        let own = self.own_facts().into_iter().map(|(kind, _)| kind);
        own.chain(self.emits().into_iter().map(|(kind, ..)| kind.into()))
            .collect()
    }
}
