//! Warns of cases that open each other without end, and of two cases that each wait for the other.

use std::collections::{BTreeSet, VecDeque};

use indexmap::IndexMap;
use itertools::Itertools;

use crate::config::{Finding, Mistake, Severity};
use crate::definition::{
    CaseType, Definition, FromStates, Outcome, PREVIOUS, Relation, Trigger, Way,
};

/// The search of two types together ends here. Real pairs have a few hundred situations.
const MAX_SITUATIONS: usize = 20_000;

pub fn cycle_warnings(definitions: &[Definition]) -> Vec<Mistake> {
    let types: IndexMap<&str, &CaseType> = definitions
        .iter()
        .map(|each| (each.case_type.name.as_str(), &*each.case_type))
        .collect();
    let mut warnings = Vec::new();
    for definition in definitions {
        let case_type = &*definition.case_type;
        let mut findings = Vec::from_iter(endless_opening(case_type, &types));
        for relation in case_type.relations() {
            if let Some(other) = types.get(relation.other_type) {
                findings.extend(Pair::new(case_type, other, relation).mutual_wait());
            }
        }
        warnings.extend(definition.file.place(findings, Severity::Warning));
    }
    warnings
}

/// The steps that an outcome starts, and those that its state awaits.
fn started_by<'a>(
    case_type: &'a CaseType,
    outcome: &'a Outcome,
) -> impl Iterator<Item = &'a String> {
    let entered = outcome
        .to
        .as_deref()
        .and_then(|state| case_type.states.get(state));
    outcome
        .start
        .steps()
        .chain(entered.into_iter().flat_map(|state| &state.awaits))
}

/// The `case` steps that a new case comes to with no person and no condition on the way, each with that way.
fn certain_children(case_type: &CaseType) -> Vec<(&str, &str, String)> {
    let mut children = Vec::new();
    let mut seen = BTreeSet::new();
    let mut open = VecDeque::from_iter(
        case_type
            .create
            .iter()
            .map(|create| (&create.then, "create".to_owned())),
    );
    while let Some((outcomes, way)) = open.pop_front() {
        let [outcome] = outcomes.0.as_slice() else {
            continue;
        };
        let way = outcome
            .to
            .as_ref()
            .map_or(way.clone(), |to| format!("{way} -> {to}"));
        for (name, step) in
            started_by(case_type, outcome).filter_map(|name| case_type.steps.get_key_value(name))
        {
            if let Some(child) = step.child_type()
                && step.condition.is_none()
                && step.each.is_none()
            {
                children.push((name.as_str(), child, way.clone()));
            }
        }
        let entered = outcome.to.as_deref().filter(|state| seen.insert(*state));
        let exits = entered
            .and_then(|state| case_type.states.get(state))
            .into_iter()
            .flat_map(|state| state.exits());
        open.extend(
            exits
                .filter(|(key, _)| ["next", "done"].contains(key))
                .map(|(_, outcomes)| (outcomes, way.clone())),
        );
    }
    children
}

fn endless_opening(start: &CaseType, types: &IndexMap<&str, &CaseType>) -> Option<Finding> {
    let mut seen = BTreeSet::new();
    let mut open = VecDeque::from([(start, None, Vec::new())]);
    while let Some((case_type, first_step, lines)) = open.pop_front() {
        for (step, child, way) in certain_children(case_type) {
            let first_step = first_step.unwrap_or(step);
            let mut lines: Vec<String> = lines.clone();
            lines.push(format!(
                "{}: {way}, where `{step}` opens a `{child}`",
                case_type.name
            ));
            if child == start.name {
                let finding = Finding::new(
                    ["steps", first_step, "case"],
                    "cases open each other without end, until the limit on depth fails the step",
                );
                return Some(
                    finding
                        .note(numbered(lines))
                        .help("give one of these steps an `if`"),
                );
            }
            if let Some(child) = types.get(child).filter(|_| seen.insert(child)) {
                open.push_back((child, Some(first_step), lines));
            }
        }
    }
    None
}

fn numbered(lines: impl IntoIterator<Item = String>) -> String {
    let lines = lines
        .into_iter()
        .zip(1..)
        .map(|(line, number)| format!("\n{number}. {line}"));
    format!("the shortest way there:{}", lines.format(""))
}

/// Two cases that are linked, or are parent and child. The first exists before the second.
struct Pair<'a> {
    types: [&'a CaseType; 2],
    /// What each calls the link.
    links: [&'a str; 2],
    /// The step of the first that opens the second, if it is a child.
    step: Option<&'a str>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Situation<'a> {
    /// Absent before the case is opened.
    states: [Option<&'a str>; 2],
    /// The facts that each has been sent, and has not taken yet.
    held: [BTreeSet<String>; 2],
    may_open_second: bool,
}

impl<'a> Pair<'a> {
    fn new(declaring: &'a CaseType, other: &'a CaseType, relation: Relation<'a>) -> Self {
        if relation.opens_child {
            Self {
                types: [declaring, other],
                links: [relation.name, relation.back],
                step: Some(relation.name),
            }
        } else {
            Self {
                types: [other, declaring],
                links: [relation.back, relation.name],
                step: None,
            }
        }
    }

    /// The search is breadth-first, and takes every condition to go either way.
    fn mutual_wait(&self) -> Option<Finding> {
        let mut found: IndexMap<Situation, (usize, String)> =
            IndexMap::from([(Situation::default(), (0, String::new()))]);
        for index in 0..MAX_SITUATIONS {
            let situation = found.get_index(index)?.0.clone();
            if let [Some(first), Some(second)] = situation.states
                && self.waits(&situation, 0)
                && self.waits(&situation, 1)
            {
                let earlier = |index: &usize| Some(found.get_index(*index)?.1.0);
                let way =
                    std::iter::successors(Some(index), earlier).take_while(|index| *index > 0);
                let lines = way
                    .filter_map(|index| Some(found.get_index(index)?.1.1.clone()))
                    .collect_vec();
                let [one, other] = self.types.map(|each| &each.name);
                let message = format!(
                    "a `{one}` in `{first}` and a `{other}` in `{second}` wait for each other for ever"
                );
                let own_state = if self.step.is_some() { first } else { second };
                let finding = Finding::new(["states", own_state], message)
                    .note(numbered(lines.into_iter().rev()));
                return Some(finding.help(
                    "give one of the two states a `timeout`, or let one of the cases go first",
                ));
            }
            for side in 0..2 {
                for (next, line) in self.moves(&situation, side) {
                    found.entry(next).or_insert((index, line));
                }
            }
        }
        None
    }

    fn ways(&self, situation: &Situation<'a>, side: usize) -> Vec<Way<'a>> {
        match situation.states[side] {
            Some(state) => self.types[side].ways_out(state),
            None if side == 0 || situation.may_open_second => self.types[side].ways_in(),
            None => Vec::new(),
        }
    }

    /// Whether this way needs something of the other case that has not happened.
    fn is_blocked(&self, situation: &Situation, side: usize, trigger: Trigger) -> bool {
        match trigger {
            Trigger::Event(kind) => {
                self.types[side].hears_through(self.links[side], kind)
                    && !situation.held[side].contains(kind)
            }
            Trigger::Exit("done" | "failed") if side == 0 => {
                let state = situation.states[0].and_then(|state| self.types[0].states.get(state));
                let awaited = state.map_or(&[][..], |state| &state.awaits);
                let step = self
                    .step
                    .filter(|step| awaited.iter().any(|each| each == step))
                    .and_then(|step| self.types[0].steps.get(step));
                let has_no_limit = step
                    .and_then(|step| step.forward())
                    .is_some_and(|leg| leg.give_up.is_none());
                has_no_limit
                    && !situation.states[1].is_some_and(|state| self.types[1].is_final(state))
            }
            _ => false,
        }
    }

    /// What is possible in any state, such as withdrawing, does not count as a way on.
    fn waits(&self, situation: &Situation<'a>, side: usize) -> bool {
        let case_type = self.types[side];
        let is_from_any = |trigger: &Trigger| {
            let from = match trigger {
                Trigger::Action(name) | Trigger::Unavailable(name) => {
                    case_type.actions.get(*name).map(|action| &action.from)
                }
                Trigger::Event(name) => case_type
                    .events
                    .get(*name)
                    .filter(|rule| rule.link.is_none())
                    .map(|rule| &rule.from),
                _ => None,
            };
            matches!(from, Some(Some(FromStates::Any | FromStates::All)))
        };
        let ways = self.ways(situation, side);
        let ways_on = ways
            .iter()
            .filter(|(trigger, outcomes)| {
                !is_from_any(trigger) && outcomes.targets().next().is_some()
            })
            .collect_vec();
        let is_open = situation.states[side].is_some_and(|state| !case_type.is_final(state));
        is_open
            && !ways_on.is_empty()
            && ways_on
                .iter()
                .all(|(trigger, _)| self.is_blocked(situation, side, *trigger))
    }

    fn moves(&self, situation: &Situation<'a>, side: usize) -> Vec<(Situation<'a>, String)> {
        let case_type = self.types[side];
        let mut moves = Vec::new();
        for (trigger, outcomes) in self.ways(situation, side) {
            if self.is_blocked(situation, side, trigger) {
                continue;
            }
            for outcome in &outcomes.0 {
                let targets = match (outcome.to.as_deref(), situation.states[side]) {
                    (Some(PREVIOUS), Some(state)) => {
                        case_type.predecessors(state).map(Some).collect()
                    }
                    (to, _) => vec![to],
                };
                for to in targets {
                    let line = format!(
                        "{}: {trigger} -> {}",
                        case_type.name,
                        to.unwrap_or("(stays)")
                    );
                    moves.push((self.after(situation, side, trigger, outcome, to), line));
                }
            }
        }
        moves
    }

    fn after(
        &self,
        before: &Situation<'a>,
        side: usize,
        trigger: Trigger,
        outcome: &'a Outcome,
        to: Option<&'a str>,
    ) -> Situation<'a> {
        let (case_type, other) = (self.types[side], 1 - side);
        let mut next = before.clone();
        next.states[side] = to.or(before.states[side]);
        if let Trigger::Event(kind) = trigger {
            next.held[side].remove(kind);
        }
        next.may_open_second |= side == 0
            && self
                .step
                .is_none_or(|step| started_by(case_type, outcome).contains(&step.to_owned()));
        // What a case has published before the two were linked is not heard.
        if next.states[other].is_some() {
            let own = to.map_or(case_type.fact_type("changed"), |state| {
                case_type.state_fact_type(state)
            });
            let facts = outcome.emit.keys().cloned().chain([own]);
            next.held[other].extend(
                facts.filter(|kind| self.types[other].hears_through(self.links[other], kind)),
            );
        }
        next
    }
}
