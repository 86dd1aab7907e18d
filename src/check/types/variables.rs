//! The shapes of the variables that `case/variables.rs` gives to expressions.

use std::rc::Rc;

use indexmap::IndexMap;
use itertools::Itertools;

use super::inference::{Inference, Scope};
use super::templates::shape_of;
use crate::definition::{Action, CREATE, CaseType, Choices, Field, Record, Shape, Step, Trigger};
use crate::expr::Template;

const STEP_STATUSES: [&str; 7] = [
    "pending",
    "done",
    "failed",
    "abandoned",
    "undoing",
    "undone",
    "stuck",
];
const DEADLINE_STATUSES: [&str; 4] = ["running", "paused", "met", "expired"];

/// The variables that exist everywhere, and `actor`. `validate` has refused one that is out of place.
pub fn common_scope(case_type: &CaseType) -> Scope {
    let granted = case_type.access.grants().map(|grant| &grant.role);
    let readers = case_type
        .protections()
        .flat_map(|each| each.readers.iter().flatten());
    // A role that the type names nowhere else can be a qualification, such as `senior`.
    let roles = Choices {
        what: "role",
        values: granted
            .chain(readers)
            .unique()
            .map(ToString::to_string)
            .collect(),
        is_open: true,
    };
    let case = Shape::record([
        ("id", Shape::Text),
        ("number", Shape::Text),
        ("tenant", Shape::Text),
        ("reference", Shape::Text),
        ("state", Shape::choice("state", case_type.states.keys())),
        ("createdBy", Shape::Text),
        ("createdAt", Shape::Time),
        ("assignee", Shape::Text),
        (
            "team",
            Shape::choice(
                "role in `all`",
                case_type.access.all.iter().map(|grant| &grant.role),
            ),
        ),
    ]);
    let document = Shape::record([
        ("id", Shape::Text),
        (
            "kind",
            Shape::choice("kind of document", case_type.documents.keys()),
        ),
        ("name", Shape::Text),
        ("media", Shape::Text),
        ("size", Shape::Integer),
        ("uploadedBy", Shape::Text),
        ("verified", Shape::Bool),
    ]);
    let deadline = Shape::record([
        (
            "status",
            Shape::choice("status of a deadline", DEADLINE_STATUSES),
        ),
        ("dueAt", Shape::Time),
        ("extensions", Shape::Integer),
    ]);
    let linked = Shape::list(Shape::record([
        ("id", Shape::Text),
        ("number", Shape::Text),
        ("type", Shape::Text),
    ]));
    let link = |name: &str| Field {
        shape: linked.clone(),
        most: case_type
            .links
            .get(name)
            .filter(|rule| !rule.many)
            .map(|_| 1.0),
        ..Field::default()
    };
    let expressions = case_type.expressions();
    let link_names = expressions
        .iter()
        .flat_map(|each| each.paths())
        .filter(|path| path[0] == "links")
        .filter_map(|path| path.get(1));
    let variables = [
        ("data", Shape::of_schema(&case_type.data.schema)),
        ("now", Shape::Time),
        ("case", case),
        (
            "actor",
            Shape::record([
                ("id", Shape::Text),
                ("roles", Shape::list(Shape::Choice(Rc::new(roles)))),
                ("claims", Shape::Any),
            ]),
        ),
        ("documents", Shape::list(document)),
        (
            "deadlines",
            Shape::record(
                case_type
                    .deadlines
                    .keys()
                    .map(|name| (name.as_str(), deadline.clone())),
            ),
        ),
        (
            "steps",
            Shape::record(
                case_type
                    .steps
                    .iter()
                    .map(|(name, step)| (name.as_str(), of_step(step))),
            ),
        ),
        (
            "links",
            Shape::Record(Rc::new(Record {
                fields: link_names.map(|name| (name.clone(), link(name))).collect(),
                is_closed: true,
            })),
        ),
        (
            "settings",
            Shape::record(
                case_type
                    .settings
                    .iter()
                    .map(|(name, value)| (name.as_str(), Shape::of_value(value))),
            ),
        ),
    ];
    Scope {
        variables: variables
            .into_iter()
            .map(|(name, shape)| (name.into(), shape))
            .collect(),
        present: None,
    }
}

fn of_step(step: &Step) -> Shape {
    let status = Shape::choice("status of a step", STEP_STATUSES);
    let input = step.task().and_then(|task| task.input.as_ref());
    let result = input
        .map(|input| Shape::of_schema(&input.0))
        .unwrap_or_default();
    match step.each {
        Some(_) => {
            let item = Shape::record([
                ("key", Shape::Any),
                ("status", status.clone()),
                ("result", result),
            ]);
            Shape::record([("status", status), ("items", Shape::list(item))])
        }
        None => Shape::record([("status", status), ("result", result)]),
    }
}

pub fn action_of<'a>(case_type: &'a CaseType, trigger: Trigger) -> Option<&'a Action> {
    match trigger {
        Trigger::Action(CREATE) | Trigger::Unavailable(CREATE) => case_type.create.as_ref(),
        Trigger::Action(name) | Trigger::Unavailable(name) => case_type.actions.get(name),
        _ => None,
    }
}

/// Adds the `input` or the `event` that this trigger brings.
pub fn with_trigger(scope: Scope, case_type: &CaseType, trigger: Trigger) -> Scope {
    let input = match trigger {
        Trigger::Action(CREATE) | Trigger::Unavailable(CREATE) => scope.variable("data"),
        _ => action_of(case_type, trigger)
            .and_then(|action| action.input.as_ref())
            .map(|input| Shape::of_schema(&input.0))
            .unwrap_or_default(),
    };
    let schema = match trigger {
        Trigger::Event(kind) => case_type
            .events
            .get(kind)
            .and_then(|rule| rule.schema.as_ref()),
        _ => None,
    };
    let texts = ["id", "source", "type", "subject"].map(|name| (name, Shape::Text));
    let others = [
        ("time", Shape::Time),
        ("case", Shape::Any),
        ("data", schema.map(Shape::of_schema).unwrap_or_default()),
    ];
    scope
        .with("input", input)
        .with("event", Shape::record(texts.into_iter().chain(others)))
}

/// The `with` of a step. A value that only some of its starts hand it is optional.
pub fn handed_to(case_type: &CaseType, step: &str) -> Shape {
    let outcomes = case_type.placed_outcomes();
    let mut starts: Vec<Option<&Template>> = outcomes
        .iter()
        .flat_map(|placed| &placed.outcome.start.0)
        .filter(|(name, _)| name == step)
        .map(|(_, start)| start.with.as_ref())
        .collect();
    if case_type
        .states
        .values()
        .any(|state| state.awaits.iter().any(|name| name == step))
    {
        starts.push(None);
    }
    let mut counts: IndexMap<String, usize> = IndexMap::new();
    for with in starts.iter().flatten() {
        let Shape::Record(record) = shape_of(&mut Inference::default(), with, &Scope::default())
        else {
            return Shape::Any;
        };
        for name in record.fields.keys() {
            *counts.entry(name.clone()).or_default() += 1;
        }
    }
    let fields = counts.into_iter().map(|(name, count)| {
        (
            name,
            Field {
                is_optional: count < starts.len(),
                ..Field::default()
            },
        )
    });
    Shape::Record(Rc::new(Record {
        fields: fields.collect(),
        is_closed: true,
    }))
}
