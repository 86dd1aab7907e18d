//! The messages that a case type can send and hear, each with the JSON Schema of its data.

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::Exchange;
use crate::definition::{CaseType, Direction, OwnFact};
use crate::expr::{Part, Template};

pub struct SentMessage {
    pub kind: String,
    pub exchange: Exchange,
    pub data: Value,
    /// Where the file says what it carries.
    pub path: Vec<String>,
}

pub struct HeardMessage<'a> {
    pub kind: &'a str,
    pub peer: &'a str,
    pub is_reply: bool,
    pub data: Value,
}

/// A type that is sent from several places is listed once, with data that fits any of them.
pub fn sent_messages(case_type: &CaseType) -> Vec<SentMessage> {
    let mut messages: Vec<SentMessage> = Vec::new();
    for message in own_facts(case_type)
        .into_iter()
        .chain(emitted(case_type))
        .chain(requests(case_type))
    {
        match messages
            .iter_mut()
            .find(|known| known.kind == message.kind && known.exchange == message.exchange)
        {
            Some(known) => known.data = any_of([known.data.take(), message.data]),
            None => messages.push(message),
        }
    }
    messages
}

/// What comes through a link is left out, since it never passes the broker.
pub fn heard_messages(case_type: &CaseType) -> Vec<HeardMessage<'_>> {
    let facts = case_type.events.iter().filter_map(|(kind, rule)| {
        let data = rule
            .schema
            .as_ref()
            .map_or_else(|| json!({}), |schema| schema.json.clone());
        Some(HeardMessage {
            kind,
            peer: rule.peer.as_ref()?,
            is_reply: false,
            data,
        })
    });
    let replies = case_type.steps.values().flat_map(|step| {
        let peer = step.peer().unwrap_or_default();
        step.legs()
            .flat_map(|leg| leg.replies())
            .map(move |(_, kind, _)| HeardMessage {
                kind,
                peer,
                is_reply: true,
                data: json!({}),
            })
    });
    facts
        .chain(replies)
        .unique_by(|message| message.kind)
        .collect()
}

/// A schema for what fits one of these.
pub fn any_of(schemas: impl IntoIterator<Item = Value>) -> Value {
    let branches = schemas.into_iter().flat_map(|schema| {
        match schema.as_object().filter(|keywords| keywords.len() == 1) {
            Some(_) if schema["anyOf"].is_array() => {
                schema["anyOf"].as_array().cloned().unwrap_or_default()
            }
            _ => vec![schema],
        }
    });
    branches
        .unique()
        .exactly_one()
        .unwrap_or_else(|several| json!({"anyOf": several.collect::<Vec<_>>()}))
}

fn own_facts(case_type: &CaseType) -> Vec<SentMessage> {
    let (text, optional) = (
        json!({"type": "string"}),
        json!({"type": ["string", "null"]}),
    );
    let about_case = |more: &[(&str, Value)]| {
        let cause = json!({"enum": ["action", "message", "timer", "operator"]});
        let common = [
            ("from", optional.clone()),
            ("to", text.clone()),
            ("cause", cause),
            ("case", shape(case_type, case_type.publish.as_ref())),
        ];
        object(common.iter().chain(more).cloned())
    };
    let clock = about_case(&[
        ("deadline", text.clone()),
        ("dueAt", json!({"type": "string", "format": "date-time"})),
    ]);
    let fact = |(kind, fact): (String, OwnFact)| SentMessage {
        kind,
        exchange: Exchange::Events,
        data: match fact {
            OwnFact::State | OwnFact::Changed => about_case(&[]),
            OwnFact::Deadline => clock.clone(),
            OwnFact::Assigned => {
                about_case(&[("assignee", optional.clone()), ("team", optional.clone())])
            }
            OwnFact::Noted => about_case(&[("by", json!({"enum": ["office", "applicant"]}))]),
            OwnFact::Attention => object([("state", text.clone()), ("reason", text.clone())]),
            OwnFact::Erased => object([("state", text.clone())]),
        },
        path: vec!["publish".into()],
    };
    case_type.own_facts().into_iter().map(fact).collect()
}

fn emitted(case_type: &CaseType) -> impl Iterator<Item = SentMessage> {
    case_type
        .emits()
        .into_iter()
        .map(|(kind, data, path)| SentMessage {
            kind: kind.into(),
            exchange: Exchange::Events,
            data: shape(case_type, Some(data)),
            path,
        })
}

fn requests(case_type: &CaseType) -> impl Iterator<Item = SentMessage> {
    case_type.steps.iter().flat_map(move |(name, step)| {
        step.legs().filter_map(move |leg| {
            let request = shape(case_type, step.as_peer_step()?.data.as_ref());
            let data = if leg.direction == Direction::Undo {
                object([("request", request), ("result", json!({}))])
            } else {
                request
            };
            Some(SentMessage {
                kind: leg.request()?.into(),
                exchange: Exchange::Requests,
                data,
                path: vec!["steps".into(), name.clone(), "data".into()],
            })
        })
    })
}

/// What can be told of a template's result without running it.
fn shape(case_type: &CaseType, template: Option<&Template>) -> Value {
    let Some(template) = template else {
        return object([]);
    };
    let kind: Value = match (template, template.copied_path()) {
        (Template::Object(fields), _) => {
            return object(
                fields
                    .iter()
                    .map(|(name, field)| (&**name, shape(case_type, Some(field)))),
            );
        }
        (_, Some([root, field])) if root == "data" => case_type
            .data
            .about(field, "type")
            .cloned()
            .unwrap_or_default(),
        (Template::Text(parts), _) if matches!(parts.as_slice(), [Part::Expression(_)]) => {
            Value::Null
        }
        (Template::Text(_) | Template::Literal(Value::String(_)), _) => "string".into(),
        (Template::List(_), _) => "array".into(),
        (Template::Literal(literal), _) => return json!({"const": literal}),
    };
    if kind.is_null() {
        json!({})
    } else {
        json!({"type": kind})
    }
}

fn object<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let properties: Map<String, Value> = fields
        .into_iter()
        .map(|(name, schema)| (name.into(), schema))
        .collect();
    json!({"type": "object", "required": properties.keys().collect::<Vec<_>>(), "properties": properties})
}
