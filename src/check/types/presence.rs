//! Which optional fields are certain to be there: after a guard, and in a state that every way into has set them.

use std::collections::{BTreeSet, HashMap};

use cel::IdedExpr;
use cel::common::ast::{Expr, LiteralValue, operators};

use super::variables::action_of;
use crate::definition::{CaseType, Outcome, Outcomes, PREVIOUS, Shape, Trigger};
use crate::expr::{Template, selected_path};

/// Each is a variable with the fields selected from it.
pub type Present = BTreeSet<Vec<String>>;

/// What is present if the condition has turned out so.
pub fn guarded_by(condition: &IdedExpr, holds: bool) -> Present {
    let call = match &condition.expr {
        Expr::Select(select) if select.test && holds => {
            return with_parents(selected_path(&condition.expr));
        }
        Expr::Call(call) => call,
        _ => return Present::new(),
    };
    match (call.func_name.as_str(), call.args.as_slice()) {
        (operators::LOGICAL_NOT, [operand]) => guarded_by(operand, !holds),
        (operator @ (operators::LOGICAL_AND | operators::LOGICAL_OR), [left, right]) => {
            let (left, right) = (guarded_by(left, holds), guarded_by(right, holds));
            let both_are_so = holds == (operator == operators::LOGICAL_AND);
            if both_are_so {
                &left | &right
            } else {
                &left & &right
            }
        }
        (
            operators::IN,
            [
                IdedExpr {
                    expr: Expr::Literal(LiteralValue::String(name)),
                    ..
                },
                object,
            ],
        ) if holds => with_parents(
            selected_path(&object.expr).map(|path| [path, vec![name.inner().into()]].concat()),
        ),
        // Whoever writes `data.?x.orValue(0) > 5` has thought of its absence.
        (operators::OPT_SELECT, _) => with_parents(selected_path(&condition.expr)),
        _ => call
            .target
            .as_deref()
            .into_iter()
            .chain(&call.args)
            .filter(|operand| matches!(operand.expr, Expr::Call(_)))
            .flat_map(|operand| guarded_by(operand, holds))
            .collect(),
    }
}

fn with_parents(path: Option<Vec<String>>) -> Present {
    let path = path.unwrap_or_default();
    (1..=path.len())
        .map(|length| path[..length].to_vec())
        .collect()
}

/// Of the data. What no case reaches has no entry.
#[derive(Default)]
pub struct Presence<'a> {
    pub in_state: HashMap<&'a str, Present>,
    pub at_start_of_step: HashMap<&'a str, Present>,
}

impl<'a> Presence<'a> {
    /// Goes over every outcome until nothing changes. The sets only shrink, so that ends.
    pub fn of(case_type: &'a CaseType) -> Self {
        let ways: Vec<_> = case_type.ways().collect();
        let mut presence = Self::default();
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for &(state, (trigger, outcomes)) in &ways {
                let Some(start) = state.map_or(Some(Present::new()), |state| {
                    presence.in_state.get(state).cloned()
                }) else {
                    continue;
                };
                for (index, outcome) in outcomes.0.iter().enumerate() {
                    let mut present = &start | &guarded_before(case_type, trigger, outcomes, index);
                    apply_set(case_type, trigger, outcome, &mut present);
                    present.retain(|path| path.first().is_some_and(|root| root == "data"));
                    let entered = outcome.to.as_deref().filter(|to| *to != PREVIOUS);
                    let awaited = entered
                        .and_then(|to| case_type.states.get(to))
                        .into_iter()
                        .flat_map(|state| &state.awaits);
                    for step in outcome.start.steps().chain(awaited) {
                        narrow(&mut presence.at_start_of_step, step, &present);
                    }
                    if let Some(state) = entered.or(state) {
                        has_changed |= narrow(&mut presence.in_state, state, &present);
                    }
                }
            }
        }
        presence
    }

    /// Nothing if no case is ever in one of them.
    pub fn in_all<'s>(&self, states: impl IntoIterator<Item = &'s str>) -> Option<Present> {
        states
            .into_iter()
            .filter_map(|state| self.in_state.get(state).cloned())
            .reduce(|one, other| &one & &other)
    }
}

/// Tells whether that has changed anything.
fn narrow<'a>(known: &mut HashMap<&'a str, Present>, name: &'a str, present: &Present) -> bool {
    let narrowed = known
        .get(name)
        .map_or_else(|| present.clone(), |earlier| earlier & present);
    known.insert(name, narrowed.clone()) != Some(narrowed)
}

/// By the time that this outcome of the list is taken, the requirements hold, and the earlier conditions do not.
pub fn guarded_before(
    case_type: &CaseType,
    trigger: Trigger,
    outcomes: &Outcomes,
    index: usize,
) -> Present {
    let requirements = action_of(case_type, trigger)
        .into_iter()
        .flat_map(|action| &action.require);
    let mut present: Present = requirements
        .flat_map(|each| guarded_by(each.that.tree(), true))
        .collect();
    for (at, outcome) in outcomes.0.iter().enumerate().take(index + 1) {
        present.extend(
            outcome
                .condition
                .iter()
                .flat_map(|condition| guarded_by(condition.tree(), at == index)),
        );
    }
    if trigger == Trigger::Action(crate::definition::CREATE) {
        // A new case's input is its data.
        let of_either = present
            .iter()
            .filter(|path| matches!(path[0].as_str(), "data" | "input"));
        let twins: Vec<_> = of_either
            .flat_map(|path| {
                ["data", "input"].map(|root| [&[root.to_owned()], &path[1..]].concat())
            })
            .collect();
        present.extend(twins);
    }
    present
}

pub fn apply_set(case_type: &CaseType, trigger: Trigger, outcome: &Outcome, present: &mut Present) {
    for (field, value) in outcome.set.iter().flat_map(Template::leaves) {
        let path = [vec!["data".to_owned()], field].concat();
        if matches!(value, Template::Literal(serde_json::Value::Null)) {
            present.retain(|known| !known.starts_with(&path));
            continue;
        }
        let input = action_of(case_type, trigger).and_then(|action| action.input.as_ref());
        if value
            .copied_path()
            .is_some_and(|source| source == ["input"])
            && let Some(Shape::Record(input)) = input.map(|input| Shape::of_schema(&input.0))
        {
            let given = input.fields.iter().filter(|(name, field)| {
                !field.is_optional || present.contains(&vec!["input".to_owned(), (*name).clone()])
            });
            let given: Vec<_> = given
                .map(|(name, _)| [&path[..], std::slice::from_ref(name)].concat())
                .collect();
            present.extend(given);
        }
        present.extend(with_parents(Some(path)));
    }
}
