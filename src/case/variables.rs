//! The variables that expressions see.

use serde_json::{Value, json};

use crate::calendar::Time;
use crate::case::{
    Actor, Attempt, Case, DeadlineClock, Document, Event, OtherCase, Rights, run_of,
};
use crate::definition::CaseType;
use crate::expr::{Binding, CALENDAR};
use crate::names::Role;

/// The variables that exist only in some places.
#[derive(Clone, Copy, Default)]
pub struct Extras<'a> {
    pub actor: Option<&'a Rights>,
    pub input: Option<&'a Value>,
    pub event: Option<&'a Event>,
    pub gates: Option<&'a Value>,
    pub response: Option<&'a Value>,
    pub operation: Option<&'a Value>,
    pub with: Option<&'a Value>,
    pub item: Option<&'a Value>,
}

impl<'a> Extras<'a> {
    pub fn of_event(event: &'a Event) -> Self {
        Self {
            event: Some(event),
            ..Self::default()
        }
    }

    /// For the keys of a step, given what `start` has handed it.
    pub fn of_step(with: &'a Value) -> Self {
        Self {
            with: Some(with),
            ..Self::default()
        }
    }

    pub fn of_attempt(attempt: &'a Attempt) -> Self {
        Self {
            item: attempt.item.as_ref().map(|item| &item.value),
            ..Self::of_step(&attempt.with)
        }
    }

    pub fn of_operation(operation: &'a Value, attempt: &'a Attempt) -> Self {
        Self {
            operation: Some(operation),
            ..Self::of_attempt(attempt)
        }
    }
}

/// Looks a variable up by its name. Each is built only when an expression reads it.
pub fn scope<'a>(
    case_type: &'a CaseType,
    case: &'a Case,
    extras: Extras<'a>,
    now: Time,
) -> impl Fn(&str) -> Option<Binding<'a>> {
    move |name| match name {
        "data" => Some(case.data.as_ref().into()),
        "case" => Some(header(case)),
        "steps" => Some(steps(case_type, case)),
        "deadlines" => Some(deadlines(case_type, case)),
        "documents" => Some(Binding::of(
            case.current_documents().map(document).collect::<Value>(),
        )),
        "links" => Some(links(case_type, case)),
        "item" => extras.item.map(Binding::from),
        "operation" => extras.operation.map(Binding::from),
        "with" => extras.with.map(|with| match with {
            // A step that was handed nothing can still ask `has(with.field)`.
            Value::Null => Binding::Fields(Vec::new()),
            given => given.into(),
        }),
        CALENDAR => Some(Binding::Calendar(case_type.calendar(&case.tenant))),
        "settings" => Some(Binding::Lazy {
            names: case_type.settings.keys().map(String::as_str).collect(),
            field: Box::new(move |name| {
                case_type.setting(name, &case.tenant, now).map(Binding::of)
            }),
        }),
        "now" => Some(Binding::Time(now)),
        "actor" => extras
            .actor
            .map(|rights| actor(rights.actor(), rights.roles().map(|(role, _)| role))),
        "input" => extras.input.map(Binding::from),
        "event" => extras.event.map(event),
        "gates" => extras.gates.map(Binding::from),
        "response" => extras.response.map(Binding::from),
        _ => None,
    }
}

/// The variables that exist in every expression about a case.
pub fn plain_scope<'a>(
    case_type: &'a CaseType,
    case: &'a Case,
    now: Time,
) -> impl Fn(&str) -> Option<Binding<'a>> {
    scope(case_type, case, Extras::default(), now)
}

fn header(case: &Case) -> Binding<'_> {
    Binding::Fields(vec![
        ("id", Binding::of(case.id.to_string())),
        ("number", Binding::of(case.number.clone())),
        ("tenant", Binding::of(case.tenant.as_str())),
        ("reference", Binding::of(case.reference.clone())),
        ("state", Binding::of(case.state.name().cloned())),
        ("createdBy", Binding::of(case.created_by.clone())),
        ("createdAt", Binding::Time(case.created_at)),
        ("assignee", Binding::of(case.assignee.clone())),
        ("team", Binding::of(case.runtime.team.clone())),
    ])
}

/// A step that never started has a null status, so that asking for it is no failure.
fn steps<'a>(case_type: &'a CaseType, case: &'a Case) -> Binding<'a> {
    let step = move |name: &str| {
        if case_type.steps.get(name)?.each.is_some() {
            return Some(each_step(case, name));
        }
        let attempt = case
            .runtime
            .attempts
            .iter()
            .rfind(|attempt| attempt.step == name);
        let status = Binding::of(json!(attempt.map(|attempt| attempt.status)));
        let result = attempt.map_or(&Value::Null, |attempt| &attempt.result);
        Some(Binding::Fields(vec![
            ("status", status),
            ("result", result.into()),
        ]))
    };
    Binding::Lazy {
        names: case_type.steps.keys().map(String::as_str).collect(),
        field: Box::new(step),
    }
}

fn each_step<'a>(case: &'a Case, name: &str) -> Binding<'a> {
    let run = run_of(case, name);
    let field = move |field: &str| match field {
        "status" => Some(Binding::of(json!(run.as_ref().map(|run| run.status)))),
        "items" => {
            let items = run.iter().flat_map(|run| &run.items);
            let items = items.map(
                |item| json!({"key": item.key(), "status": item.status, "result": item.result}),
            );
            Some(Binding::of(items.collect::<Value>()))
        }
        _ => None,
    };
    Binding::Lazy {
        names: vec!["status", "items"],
        field: Box::new(field),
    }
}

/// Any name gives a list, since a case does not know which links other types may make to it.
fn links<'a>(case_type: &'a CaseType, case: &'a Case) -> Binding<'a> {
    let declared = case_type.relations().map(|relation| relation.name);
    let present = case.runtime.links.iter().map(|link| link.name.as_str());
    let linked = |name: &str| {
        Some(Binding::of(
            case.links_named(name)
                .map(|link| other_case(&link.case))
                .collect::<Value>(),
        ))
    };
    Binding::Lazy {
        names: declared.chain(present).collect(),
        field: Box::new(linked),
    }
}

fn other_case(case: &OtherCase) -> Value {
    json!({"id": case.id, "number": case.number, "type": case.type_name})
}

fn deadlines<'a>(case_type: &'a CaseType, case: &'a Case) -> Binding<'a> {
    let deadline = |name: &'a String| {
        let clock = case.runtime.clocks.get(name);
        let fields = vec![
            (
                "status",
                Binding::of(json!(clock.map(|clock| clock.status))),
            ),
            (
                "dueAt",
                clock
                    .and_then(DeadlineClock::due)
                    .map_or(Binding::of(Value::Null), Binding::Time),
            ),
            (
                "extensions",
                Binding::of(clock.map_or(0, |clock| clock.extensions.len())),
            ),
        ];
        (name.as_str(), Binding::Fields(fields))
    };
    Binding::Fields(case_type.deadlines.keys().map(deadline).collect())
}

fn document(document: &Document) -> Value {
    let Document {
        id,
        kind,
        name,
        media,
        size,
        uploaded_by,
        verification,
        ..
    } = document;
    json!({"id": id, "kind": kind, "name": name, "media": media, "size": size, "uploadedBy": uploaded_by, "verified": verification.is_some()})
}

pub fn actor<'a>(actor: &'a Actor, roles: impl Iterator<Item = &'a Role>) -> Binding<'a> {
    Binding::Fields(vec![
        ("id", Binding::of(actor.id.clone())),
        ("roles", Binding::of(roles.cloned().collect::<Value>())),
        ("claims", (&actor.claims).into()),
    ])
}

pub fn event(event: &Event) -> Binding<'_> {
    Binding::Fields(vec![
        ("id", Binding::of(event.id.clone())),
        ("source", Binding::of(event.source.clone())),
        ("type", Binding::of(event.kind.clone())),
        ("subject", Binding::of(event.subject.clone())),
        (
            "time",
            event.time.map_or(Binding::of(Value::Null), Binding::Time),
        ),
        ("data", (&event.data).into()),
        (
            "case",
            Binding::of(event.from_case.as_ref().map(|from| other_case(&from.case))),
        ),
    ])
}
