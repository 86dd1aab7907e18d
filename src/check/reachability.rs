//! Finds every situation that a case can get into, each by the fewest inputs.
//! The search is breadth-first, and takes every condition to go either way.

use std::collections::{HashMap, VecDeque};

use indexmap::IndexMap;

use crate::definition::{CaseType, Outcome, PREVIOUS, Trigger, Way};

/// A state, with as much of the way there as matters to what can follow.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Node<'a> {
    pub state: &'a str,
    /// The state before. It is kept only where `to: previous` can lead back to it.
    previous: Option<&'a str>,
    /// Whether the watched step may have taken effect, with nothing to undo it.
    stands: bool,
    /// Whether the last input was an action, a failure or a timeout that left that effect in place.
    is_left_standing: bool,
}

/// One outcome that leads from a node to another.
#[derive(Clone, Copy)]
pub struct Edge<'a> {
    /// The index of a node; none for the edge that opens the case.
    pub from: Option<usize>,
    pub trigger: Trigger<'a>,
    /// The outcome's index in its list.
    pub branch: usize,
    pub to: Node<'a>,
}

pub struct StateGraph<'a> {
    case_type: &'a CaseType,
    ways_out: HashMap<&'a str, Vec<Way<'a>>>,
}

pub struct Reachable<'a> {
    /// Nearest first, each with the last edge of its shortest route.
    pub nodes: IndexMap<Node<'a>, Edge<'a>>,
    /// Nearest first.
    pub edges: Vec<Edge<'a>>,
}

impl<'a> StateGraph<'a> {
    pub fn new(case_type: &'a CaseType) -> Self {
        Self {
            case_type,
            ways_out: case_type
                .states
                .keys()
                .map(|state| (&**state, case_type.ways_out(state)))
                .collect(),
        }
    }

    pub fn ways_out(&self, state: &str) -> &[Way<'a>] {
        self.ways_out.get(state).map_or(&[], Vec::as_slice)
    }

    /// `watched` is the step whose effect is followed.
    pub fn explore(&self, watched: Option<&str>) -> Reachable<'a> {
        let mut reachable = Reachable {
            nodes: IndexMap::new(),
            edges: Vec::new(),
        };
        let mut open = VecDeque::from(self.edges(None, &self.case_type.ways_in(), watched));
        while let Some(next) = open.pop_front() {
            reachable.edges.push(next);
            if reachable.nodes.contains_key(&next.to) {
                continue;
            }
            let (index, _) = reachable.nodes.insert_full(next.to, next);
            for onward in self.edges(
                Some((index, next.to)),
                self.ways_out(next.to.state),
                watched,
            ) {
                // A `next` takes no input, so what it leads to is as near as where it starts.
                if onward.is_input() {
                    open.push_back(onward)
                } else {
                    open.push_front(onward)
                }
            }
        }
        reachable
    }

    fn edges(
        &self,
        from: Option<(usize, Node<'a>)>,
        ways: &[Way<'a>],
        watched: Option<&str>,
    ) -> Vec<Edge<'a>> {
        let mut edges = Vec::new();
        for &(trigger, outcomes) in ways {
            for (branch, outcome) in outcomes.0.iter().enumerate() {
                if let Some(to) = self.after(from.map(|(_, node)| node), trigger, outcome, watched)
                {
                    edges.push(Edge {
                        from: from.map(|(index, _)| index),
                        trigger,
                        branch,
                        to,
                    });
                }
            }
        }
        edges
    }

    fn after(
        &self,
        from: Option<Node<'a>>,
        trigger: Trigger,
        outcome: &'a Outcome,
        watched: Option<&str>,
    ) -> Option<Node<'a>> {
        let state = match outcome.to.as_deref() {
            Some(PREVIOUS) => from?.previous?,
            Some(state) => state,
            None => from?.state,
        };
        let can_go_back = self
            .ways_out(state)
            .iter()
            .any(|(_, outcomes)| outcomes.targets().any(|to| to == PREVIOUS));
        let previous = from.and_then(|from| {
            if self.case_type.keeps_previous(from.state, state) {
                from.previous
            } else {
                Some(from.state)
            }
        });
        let is_watched = |step: &String| watched == Some(step);
        let stood = !outcome.undo.iter().chain(&outcome.keep).any(is_watched)
            && self.has_effect(from, trigger, watched);
        let is_left_standing = stood
            && match trigger {
                Trigger::Exit("next") => from.is_some_and(|from| from.is_left_standing),
                Trigger::Exit("done") | Trigger::Event(_) => false,
                _ => true,
            };
        Some(Node {
            state,
            previous: previous.filter(|_| can_go_back),
            stands: stood || outcome.start.steps().any(is_watched),
            is_left_standing,
        })
    }

    /// Whether the watched step may have an effect when a case leaves this node by this trigger.
    fn has_effect(&self, from: Option<Node>, trigger: Trigger, watched: Option<&str>) -> bool {
        let (Some(from), Some(step)) = (from, watched) else {
            return false;
        };
        // An effect is reported where the case first closes, and not again after each reopening.
        let was_reported = from.is_left_standing && self.case_type.is_final(from.state);
        !was_reported && (from.stands || self.may_have_succeeded(step, from.state, trigger))
    }

    /// Leaving a state undoes the attempts that it still awaits. It does not undo one that has
    /// already succeeded while the state went on waiting for another step.
    fn may_have_succeeded(&self, step: &str, state: &str, trigger: Trigger) -> bool {
        let awaited = self
            .case_type
            .states
            .get(state)
            .map_or(&[][..], |state| &state.awaits);
        let mut others = awaited
            .iter()
            .filter(|other| *other != step)
            .filter_map(|other| self.case_type.steps.get(other));
        // Some items of a step can have succeeded while the state waited for the rest.
        let has_items = self
            .case_type
            .steps
            .get(step)
            .is_some_and(|step| step.each.is_some());
        awaited.iter().any(|awaited| awaited == step)
            && match trigger {
                _ if has_items => true,
                Trigger::Exit("done") => true,
                Trigger::Exit("failed") => others.any(|other| other.can_fail()),
                _ => others.next().is_some(),
            }
    }
}

impl Edge<'_> {
    fn is_input(&self) -> bool {
        self.trigger != Trigger::Exit("next")
    }

    pub fn leaves_it_standing(&self) -> bool {
        self.to.is_left_standing
    }
}

impl<'a> Reachable<'a> {
    pub fn state_before(&self, last: &Edge) -> Option<&'a str> {
        Some(self.nodes.get_index(last.from?)?.0.state)
    }

    /// The shortest sequence of inputs that ends with this edge, one on each line.
    pub fn describe_route(&self, last: &Edge<'a>) -> String {
        let backwards = std::iter::successors(Some(last), |later| {
            Some(self.nodes.get_index(later.from?)?.1)
        });
        let mut text = String::from("the shortest way there:");
        let mut inputs = 0;
        for step in backwards.collect::<Vec<_>>().into_iter().rev() {
            if step.is_input() {
                inputs += 1;
                text += &format!("\n{inputs}. {}", step.trigger);
            }
            text += &format!(" -> {}", step.to.state);
        }
        text
    }

    /// For each node, whether a case can get from there to one that is `wanted`.
    pub fn leading_to(&self, wanted: impl Fn(&Node) -> bool) -> Vec<bool> {
        let mut sources = vec![Vec::new(); self.nodes.len()];
        for edge in &self.edges {
            if let Some(from) = edge.from
                && let Some(to) = self.nodes.get_index_of(&edge.to)
            {
                sources[to].push(from);
            }
        }
        let mut leads = vec![false; self.nodes.len()];
        let mut open: Vec<usize> =
            itertools::Itertools::positions(self.nodes.keys(), wanted).collect();
        while let Some(index) = open.pop() {
            if !std::mem::replace(&mut leads[index], true) {
                open.extend(&sources[index]);
            }
        }
        leads
    }
}
