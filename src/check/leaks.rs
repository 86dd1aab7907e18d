//! Warns where a case type itself passes on what it hides elsewhere.

use itertools::Itertools;
use serde_json::Value;

use crate::config::{Finding, Mistake, Severity, suggestion};
use crate::definition::{CaseType, Definition, LegKind, Protection, Read, Source, Step};
use crate::expr::Template;
use crate::expr::json::{pointer, pointer_to};
use crate::names::Role;

pub fn findings(case_type: &CaseType) -> Vec<Finding> {
    let mut findings = published(case_type);
    findings.extend(told(case_type));
    findings.extend(mails_and_letters(case_type));
    findings.extend(copied_to_wider_fields(case_type));
    findings.extend(restricted_assignees(case_type));
    findings.extend(unsuppliable_inputs(case_type));
    findings.extend(unknown_readers(case_type));
    findings.extend(telling_deadlines(case_type));
    findings.extend(telling_suspensions(case_type));
    findings
}

fn protections_of(case_type: &CaseType, read: &Read) -> Vec<Protection> {
    let pointer = pointer_to(read.path);
    match read.source {
        Source::Data => case_type.data.protected().protections_within(&pointer),
        Source::Given(name) => {
            let restrictions = case_type.restricted_inputs.on(name);
            restrictions
                .map(|each| each.supplied.protections_within(&pointer))
                .unwrap_or_default()
        }
    }
}

fn published(case_type: &CaseType) -> Vec<Finding> {
    let outcomes = case_type.placed_outcomes();
    let mut templates = Vec::from_iter(
        case_type
            .publish
            .iter()
            .map(|data| (vec!["publish".to_owned()], data, None)),
    );
    for placed in &outcomes {
        for (kind, data) in &placed.outcome.emit {
            templates.push((
                [&placed.place[..], &["emit".into(), kind.clone()]].concat(),
                data,
                Some(placed),
            ));
        }
    }
    let mut findings = Vec::new();
    for (place, template, within) in templates {
        for (field, value) in template.leaves() {
            let reads = case_type.reads_of(&value.expressions(), within);
            let protected = reads
                .iter()
                .find_map(|read| Some((read, protections_of(case_type, read).pop()?)));
            if let Some((read, protection)) = protected {
                let keyword = if protection.readers.is_some() {
                    "x-read"
                } else {
                    "x-internal"
                };
                let message = format!(
                    "`{}` holds `{keyword}` data, and every subscriber would get it",
                    read.written.join(".")
                );
                let finding = Finding::new([&place[..], &field].concat(), message);
                findings
                    .push(finding.help("leave it out, or send it to one peer in a step's `data`"));
            }
        }
    }
    findings
}

fn told(case_type: &CaseType) -> Vec<Finding> {
    let mut findings = Vec::new();
    for placed in case_type.placed_outcomes() {
        let expressions = placed
            .outcome
            .tell
            .iter()
            .flat_map(Template::expressions)
            .collect_vec();
        let reads_state = expressions
            .iter()
            .flat_map(|each| each.paths())
            .any(|path| path.starts_with(&["case", "state"].map(String::from)));
        let state = placed
            .outcome
            .to
            .as_deref()
            .or(placed.state)
            .unwrap_or_default();
        if reads_state && case_type.shown_state(state) != state {
            findings.push(Finding::new(
                placed.place.iter().map(String::as_str).chain(["tell"]),
                format!("this tells `own` callers of the hidden state `{state}`"),
            ));
        }
        let reads = case_type.reads_of(&expressions, Some(&placed));
        if let Some(read) = reads
            .iter()
            .find(|read| !protections_of(case_type, read).is_empty())
        {
            let message = format!(
                "`{}` holds hidden data, and everyone who sees the case would read it",
                read.written.join(".")
            );
            findings.push(Finding::new(
                placed.place.iter().map(String::as_str).chain(["tell"]),
                message,
            ));
        }
    }
    findings
}

/// A mail can go to anyone, and a letter is read by the readers of its kind.
fn mails_and_letters(case_type: &CaseType) -> Vec<Finding> {
    let is_own = |role: &Role| case_type.access.own.iter().any(|grant| grant.role == *role);
    let readers_of = |kind: &str| match case_type
        .documents
        .get(kind)
        .and_then(|kind| kind.read.as_ref())
    {
        Some(readers) => readers.iter().collect_vec(),
        None => case_type
            .access
            .all
            .iter()
            .map(|grant| &grant.role)
            .collect(),
    };
    let mut findings = Vec::new();
    for (name, step) in &case_type.steps {
        let values = step
            .as_peer_step()
            .into_iter()
            .flat_map(|step| &step.data)
            .flat_map(Template::leaves);
        for (field, value) in values {
            let protections = protections_in_step(case_type, step, value);
            let place =
                |key: &str| [&["steps".into(), name.clone(), key.into()], &field[..]].concat();
            let keeps_from = |role: &&Role| {
                protections
                    .iter()
                    .any(|each| !each.admits(role) || (each.is_internal && is_own(role)))
            };
            if step.is_mail() && field != ["to"] && !protections.is_empty() {
                findings.push(Finding::new(
                    place("mail"),
                    "this holds hidden data, and the mail's recipient would read it",
                ));
            } else if let Some(role) = step
                .letter_kind()
                .and_then(|kind| readers_of(kind).into_iter().find(keeps_from))
            {
                findings.push(Finding::new(
                    place("data"),
                    format!(
                        "this holds data that is hidden from `{role}`, who can read the letter"
                    ),
                ));
            }
        }
        if let Some(LegKind::Mail { attach }) = step.forward().map(|leg| &leg.kind) {
            let is_restricted = |kind: &&String| {
                case_type.documents.get(*kind).is_some_and(|kind| {
                    kind.read
                        .as_ref()
                        .is_some_and(|readers| !readers.iter().any(is_own))
                })
            };
            for kind in attach.iter().filter(is_restricted) {
                findings.push(Finding::new(
                    ["steps", name, "mail", "attach"],
                    format!(
                        "only some of the staff may read `{kind}`, and the mail's recipient would"
                    ),
                ));
            }
        }
    }
    findings
}

fn copied_to_wider_fields(case_type: &CaseType) -> Vec<Finding> {
    let data = case_type.data.protected();
    let mut findings = Vec::new();
    for flow in case_type.flows() {
        let target = pointer_to(&flow.to);
        let is_kept_from_as_many = |source: &Protection| {
            // A copy keeps its parts apart, so each can be restricted by itself.
            let mut targets = if flow.is_copy {
                data.protections_within(&target)
            } else {
                Vec::new()
            };
            targets.push(data.protection(&target));
            targets.iter().any(|target| !target.is_wider_than(source))
        };
        if !protections_of(case_type, &flow.from)
            .iter()
            .all(is_kept_from_as_many)
        {
            let message = format!(
                "`{}` holds `x-read` data, and more roles can read the field that it goes into",
                flow.from.written.join(".")
            );
            findings
                .push(Finding::new(flow.place, message).help("give that field the same `x-read`"));
        }
    }
    findings
        .into_iter()
        .unique_by(|finding| finding.path.clone())
        .collect()
}

/// A child's readers are named in another file, so this needs the whole project.
pub fn child_warnings(definitions: &[Definition]) -> Vec<Mistake> {
    let mut warnings = Vec::new();
    for definition in definitions {
        let parent = &*definition.case_type;
        let mut findings = Vec::new();
        for (name, step) in &parent.steps {
            let mut types = definitions.iter().map(|each| &each.case_type);
            let child = types.find(|each| Some(&*each.name) == step.child_type());
            if let Some((child, data)) =
                child.zip(step.as_peer_step().and_then(|step| step.data.as_ref()))
            {
                for (field, value) in data.leaves() {
                    let target = child.data.protected().protection(&pointer_to(&field));
                    if protections_in_step(parent, step, value)
                        .iter()
                        .any(|source| target.is_wider_than(source))
                    {
                        let message = format!(
                            "this holds `x-read` data, and more roles can read its field in `{}`",
                            child.name
                        );
                        let place =
                            [&["steps".into(), name.clone(), "data".into()], &field[..]].concat();
                        findings.push(
                            Finding::new(place, message).help("give that field the same `x-read`"),
                        );
                    }
                }
            }
        }
        warnings.extend(definition.file.place(findings, Severity::Warning));
    }
    warnings
}

/// Those of all that a value in a step reads, also through its `item`.
fn protections_in_step(case_type: &CaseType, step: &Step, value: &Template) -> Vec<Protection> {
    let expressions = value.expressions();
    let reads = case_type.reads_of(&expressions, None);
    let mut protections = reads
        .iter()
        .flat_map(|read| protections_of(case_type, read))
        .collect_vec();
    if let Some([root, list @ ..]) = step.each.as_ref().and_then(|each| each.items.copied_path())
        && root == "data"
    {
        for path in expressions.iter().flat_map(|each| each.paths()) {
            if let [root, field @ ..] = path.as_slice()
                && root == "item"
            {
                let pointer = format!("{}/0{}", pointer_to(list), pointer_to(field));
                protections.extend(case_type.data.protected().protections_within(&pointer));
            }
        }
    }
    protections
}

fn restricted_assignees(case_type: &CaseType) -> Vec<Finding> {
    let mut findings = Vec::new();
    for placed in case_type.placed_outcomes() {
        let tasks = placed.outcome.start.handed().filter(|(step, _)| {
            case_type
                .task(step)
                .is_some_and(|task| task.assignee.is_some())
        });
        let templates = placed
            .outcome
            .assign
            .iter()
            .chain(tasks.map(|(_, with)| with));
        let expressions = templates.flat_map(Template::expressions).collect_vec();
        let is_restricted = |read: &Read| {
            protections_of(case_type, read)
                .iter()
                .any(|each| each.readers.is_some())
        };
        if let Some(read) = case_type
            .reads_of(&expressions, Some(&placed))
            .into_iter()
            .find(is_restricted)
        {
            let message = format!(
                "`{}` holds `x-read` data, and all staff see who holds a case or a task",
                read.written.join(".")
            );
            findings.push(Finding::new(
                placed.place.iter().map(String::as_str).chain(["assign"]),
                message,
            ));
        }
    }
    findings
}

fn unsuppliable_inputs(case_type: &CaseType) -> Vec<Finding> {
    let actions = case_type
        .actions
        .iter()
        .map(|(name, action)| ("actions", name.as_str(), &action.roles, &action.input));
    let tasks = case_type
        .tasks()
        .map(|(name, task)| ("steps", name, &task.roles, &task.input));
    let mut findings = Vec::new();
    for (section, name, roles, input) in actions.chain(tasks) {
        let (Some(input), Some(restrictions)) = (input, case_type.restricted_inputs.on(name))
        else {
            continue;
        };
        for field in input.0.json["required"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
        {
            let protection = restrictions.supplied.protection(&pointer("", field));
            if !roles.iter().any(|role| protection.admits(role)) {
                let message = format!(
                    "`{name}` requires `{field}`, which by `x-read` none of its roles may supply"
                );
                findings.push(
                    Finding::new([section, name], message)
                        .help("add one of its roles to that field's `x-read`"),
                );
            }
        }
    }
    findings
}

/// A role without a grant can be meant, as a qualification of staff. More often it is a slip of the pen.
fn unknown_readers(case_type: &CaseType) -> Vec<Finding> {
    let granted = || case_type.access.grants().map(|grant| grant.role.as_str());
    let readers = case_type
        .protections()
        .flat_map(|each| each.readers.iter().flatten());
    let unknown = readers
        .unique()
        .filter(|role| !granted().contains(role.as_str()));
    let finding = |role: &Role| {
        let message = format!(
            "`x-read` names `{role}`, which is not in `access`, and so reads only beside a role in `all`"
        );
        Finding::new(["access"], message).help(suggestion(role, granted()))
    };
    unknown.map(finding).collect()
}

/// `own` callers see a deadline start, pause and end.
fn telling_deadlines(case_type: &CaseType) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (name, state) in &case_type.states {
        let Some(shown) = &state.shown_as else {
            continue;
        };
        for (deadline_name, deadline) in &case_type.deadlines {
            if [&deadline.runs_in, &deadline.paused_in]
                .iter()
                .any(|states| states.contains(name) != states.contains(shown))
            {
                let message = format!(
                    "this deadline treats `{name}` and `{shown}` differently, so `own` callers can tell them apart"
                );
                findings.push(
                    Finding::new(["deadlines", deadline_name], message)
                        .help("name both states in the same list"),
                );
            }
        }
    }
    findings
}

/// `own` callers see their task's due date stand still, and that their answer moves nothing.
fn telling_suspensions(case_type: &CaseType) -> Vec<Finding> {
    let is_theirs = |step: &&String| {
        let roles = case_type.task(step).map_or(&[][..], |task| &task.roles);
        case_type
            .access
            .own
            .iter()
            .any(|grant| roles.contains(&grant.role))
    };
    let hidden = case_type
        .states
        .iter()
        .filter(|(_, state)| state.suspends && state.shown_as.is_some());
    let findings = hidden.filter_map(|(name, _)| {
        let formers = case_type
            .predecessors(name)
            .filter_map(|former| case_type.states.get(former));
        let task = formers.flat_map(|former| &former.awaits).find(is_theirs)?;
        let message =
            format!("`own` callers can tell from their task `{task}` that the case is suspended");
        Some(
            Finding::new(["states", name, "shown_as"], message)
                .help("enter this state only from states that await no task of theirs"),
        )
    });
    findings.collect()
}
