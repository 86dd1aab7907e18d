//! Writes a stored case as a file of scenarios.

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::comparison::play_as_stored;
use super::past::{Past, PastInput, Unknown};
use super::replay::or_empty;
use crate::case::{
    Answer, AttemptName, MessageStatus, Purpose, Recorded, RecordedCommand, RecordedEvent,
    RecordedVerb, TaskCommand,
};
use crate::definition::{CREATE, PARENT};

/// Each move expects the state that the case has really had after it.
pub fn scenario_of(past: &Past) -> Result<String, Unknown> {
    let mut expected = Vec::new();
    play_as_stored(past, |effects, replay| {
        let case = replay.case();
        let status = effects
            .applied
            .disposition
            .as_ref()
            .map(|disposition| disposition.status);
        expected.push(without_nulls(json!({
            "state": case.state,
            "needs_attention": case.needs_attention().then_some(true),
            "message": status.filter(|status| *status != MessageStatus::Applied),
        })));
    })?;
    let mut actors = Map::new();
    let mut moves = Vec::new();
    let mut clock = past.case.created_at;
    for (input, expect) in past.inputs.iter().zip(expected) {
        // A scenario's timers fire on the dot, and its waits are in whole seconds.
        let seconds = (input.at - clock).num_seconds()
            + i64::from(matches!(input.recorded, Recorded::Tick(_)));
        let mut next = match &input.recorded {
            Recorded::Tick(_) => json!({"wait": format!("{}s", seconds.max(1))}),
            _ => {
                let Some(next) = move_of(past, input, &mut actors)? else {
                    continue;
                };
                if seconds > 0 {
                    let needs_attention = moves
                        .last()
                        .is_some_and(|last: &Value| last["expect"]["needs_attention"] == true);
                    moves.push(json!({"wait": format!("{seconds}s"), "expect": needs_attention.then(|| json!({"needs_attention": true}))}));
                }
                next
            }
        };
        clock += chrono::TimeDelta::seconds(seconds.max(0));
        for (team, members) in &input.rosters {
            if let Some(member) = members.first() {
                next["least_busy"][team.as_str()] = json!(member);
            }
        }
        next["expect"] = expect;
        moves.push(next);
    }
    let case = &past.case;
    let moves = moves
        .into_iter()
        .map(|next| format!("    - {}\n", without_nulls(next)))
        .join("");
    Ok(format!(
        "# This holds a real case's data, and the ids of people. Replace those before you share it.\n\
         type: {}\ntenant: {}\nstart: {}\nactors: {}\nscenarios:\n  {}:\n{moves}",
        case.type_name,
        json!(case.tenant),
        json!(case.created_at),
        Value::Object(actors),
        json!(case.number),
    ))
}

fn without_nulls(mut next: Value) -> Value {
    if let Some(keys) = next.as_object_mut() {
        keys.retain(|_, value| !value.is_null());
    }
    next
}

/// Nothing for what a scenario does by itself.
fn move_of(
    past: &Past,
    input: &PastInput,
    actors: &mut Map<String, Value>,
) -> Result<Option<Value>, Unknown> {
    match &input.recorded {
        Recorded::Tick(_) => Ok(None),
        Recorded::Command(command) => Ok(Some(command_move(past, input, command, actors))),
        Recorded::Event(event) => event_move(past, input, event),
        Recorded::Call(call) => {
            let status = call
                .refused
                .map(|status| if status == 0 { 554 } else { status });
            Ok(Some(
                json!({"answer": call.answers.step, "item": call.answers.key, "status": status, "with": call.read["data"]}),
            ))
        }
    }
}

fn command_move(
    past: &Past,
    input: &PastInput,
    command: &RecordedCommand,
    actors: &mut Map<String, Value>,
) -> Value {
    let id = input.origin.actor.clone().unwrap_or_default();
    let actor = actors
        .entry(&id)
        .or_insert_with(|| json!({"roles": [], "claims": {}}));
    let earlier = actor["roles"].as_array().cloned().unwrap_or_default();
    actor["roles"] = earlier
        .into_iter()
        .chain(command.roles.iter().map(|role| json!(role)))
        .unique()
        .collect();
    json_patch::merge(&mut actor["claims"], &or_empty(&command.claims));
    let kind = input.document.as_ref().map(|document| &document.kind);
    let round_of = |id| {
        let mut of_kind = past
            .case
            .runtime
            .documents
            .iter()
            .filter(|each| Some(&each.kind) == kind);
        of_kind
            .position(|each| each.id == id)
            .map(|index| index + 1)
    };
    let round = input
        .document
        .as_ref()
        .and_then(|document| round_of(document.id));
    let file = input.document.as_ref().map(|document| without_nulls(json!({
 "name": document.name, "media": document.media, "size": document.size, "replaces": document.replaces.and_then(round_of),
})));
    let given = Some(&input.input).filter(|given| **given != json!({}));
    let mut next = json!({"as": id});
    let keys = match &command.verb {
        None => json!({"do": input.origin.name, "with": given}),
        Some(RecordedVerb::Claim) => json!({"do": "claim"}),
        Some(RecordedVerb::Release) => json!({"do": "release"}),
        Some(RecordedVerb::Assign(assignment)) => json!({"do": "assign", "with": assignment}),
        Some(RecordedVerb::Task(AttemptName { step, key, .. }, command)) => match command {
            TaskCommand::Complete => json!({"do": step, "item": key, "with": given}),
            TaskCommand::Claim => json!({"do": "claim", "task": step, "item": key}),
            TaskCommand::Release => json!({"do": "release", "task": step, "item": key}),
            TaskCommand::Assign(assignee) => {
                json!({"do": "assign", "task": step, "item": key, "with": {"assignee": assignee}})
            }
        },
        Some(RecordedVerb::Link) => json!({"do": "link"}),
        Some(RecordedVerb::Unlink) => json!({"do": "unlink"}),
        Some(RecordedVerb::Upload) => json!({"upload": kind, "with": file}),
        Some(RecordedVerb::Verify) => json!({"verify": kind, "round": round}),
        Some(RecordedVerb::Withdraw) => json!({"withdraw": kind, "round": round}),
    };
    for (key, value) in keys.as_object().into_iter().flatten() {
        next[key] = value.clone();
    }
    for (name, links) in command.links.iter().into_group_map_by(|link| &link.name) {
        next["links"][name] = links
            .iter()
            .filter_map(|link| Some(link.found.as_ref()?.number.as_str()))
            .collect();
    }
    for (gate, answer) in &command.gates {
        next["gates"][gate] = match answer {
            Answer::Body(body) => or_empty(body),
            Answer::Status(status) => json!(status),
            Answer::Unavailable(_) => json!("unavailable"),
        };
    }
    next
}

fn event_move(
    past: &Past,
    input: &PastInput,
    event: &RecordedEvent,
) -> Result<Option<Value>, Unknown> {
    let data = &event.read["data"];
    let (step, item) = event
        .answers
        .as_ref()
        .map(|name| (&name.step, &name.key))
        .unzip();
    let round = event.answers.as_ref().map(|name| name.round);
    Ok(Some(
        match event.from_case.as_ref().map(|from| &from.purpose) {
            None | Some(Purpose::Fact { .. }) => {
                json!({"hear": input.origin.name, "round": round, "item": item, "with": data})
            }
            Some(Purpose::Open { .. }) => json!({"as": PARENT, "do": CREATE, "with": data}),
            Some(Purpose::Undo { action, .. }) => json!({"as": PARENT, "do": action}),
            Some(Purpose::Link { name, .. }) if past.case_type.steps.contains_key(name) => {
                return Ok(None);
            }
            Some(Purpose::Link { name, .. }) => json!({"linked_from": name}),
            Some(Purpose::Closed { state, .. }) => {
                let mut with = or_empty(data);
                json_patch::merge(&mut with, &json!({"state": state}));
                json!({"answer": step, "item": item, "with": with})
            }
            Some(Purpose::Undone { .. }) => json!({"answer": step, "item": item}),
            Some(Purpose::NotUndone { .. }) => json!({"answer": step, "item": item, "status": 409}),
            Some(Purpose::NotOpened { .. } | Purpose::AskAgain { .. }) => return Ok(None),
            Some(Purpose::Unlink { .. }) => {
                return Err(Unknown(
                    "another case has removed its link, which a scenario cannot say".into(),
                ));
            }
        },
    ))
}
