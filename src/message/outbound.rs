//! The structured CloudEvents that casework sends.

use serde::Serialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::Sender;
use crate::calendar::Time;
use crate::case::{Case, CaseId, Disposition, Entry, Fact, MessageId};
use crate::expr::json::to_text;

const SOURCE: &str = "/casework";

#[derive(Debug, Clone, Copy, PartialEq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Exchange {
    Events,
    Requests,
    Errors,
}

/// A message as the outbox keeps it.
#[derive(Debug, Clone)]
pub struct Outgoing {
    /// The messages of one line leave in order, one at a time. A case's facts are a line; any other message is its own.
    pub line: Uuid,
    /// Counts from 1 within the line.
    pub position: i64,
    pub id: MessageId,
    pub case: Option<CaseId>,
    pub exchange: Exchange,
    pub kind: String,
    pub body: String,
    /// A step waits for its answer, so it is not sent until a queue has taken it.
    pub awaited: bool,
    pub tries: i32,
}

impl Outgoing {
    pub fn routing_key(&self) -> &str {
        match self.exchange {
            Exchange::Errors => self.kind.rsplit('.').next().unwrap_or_default(),
            Exchange::Events | Exchange::Requests => &self.kind,
        }
    }

    /// A reply that echoes this names both the case and the message that it answers.
    pub fn correlation_id(&self) -> Option<String> {
        self.case.map(|case| format!("{case}:{}", self.id))
    }
}

#[derive(Serialize)]
struct CloudEvent<'a> {
    specversion: &'static str,
    id: MessageId,
    source: &'static str,
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<&'a str>,
    time: Time,
    datacontenttype: &'static str,
    #[serde(flatten)]
    case: Option<AboutCase<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tenant: Option<&'a str>,
    correlationid: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    causationid: Option<&'a str>,
    traceparent: &'a str,
    data: &'a Value,
}

#[derive(Serialize)]
struct AboutCase<'a> {
    dataschema: String,
    casetype: &'a str,
    casenumber: &'a str,
    caseversion: i64,
    casesequence: i64,
}

pub fn fact(case: &Case, entry: &Entry, fact: &Fact) -> Outgoing {
    let trace = &entry.origin.trace;
    let subject = case.id.to_string();
    let event = CloudEvent {
        specversion: "1.0",
        id: fact.id,
        source: SOURCE,
        kind: &fact.kind,
        subject: Some(&subject),
        time: entry.at,
        datacontenttype: "application/json",
        case: Some(AboutCase {
            dataschema: format!("urn:casework:case-type:{}:{}", case.type_name, case.type_version),
            casetype: &case.type_name,
            casenumber: &case.number,
            caseversion: entry.version,
            casesequence: fact.sequence,
        }),
        tenant: Some(&case.tenant),
        correlationid: &trace.correlation_id,
        // A request has no id but its correlation id.
        causationid: Some(entry.origin.causation_id.as_deref().unwrap_or(&trace.correlation_id)),
        traceparent: &trace.traceparent,
        data: &fact.data,
    };
    Outgoing {
        line: case.id.0,
        position: fact.sequence,
        id: fact.id,
        case: Some(case.id),
        exchange: Exchange::Events,
        kind: fact.kind.clone(),
        body: to_text(&event),
        awaited: case.awaits_answer_to(fact.id),
        tries: 0,
    }
}

/// Tells a sender why its message was not used. An error event is never answered with another.
pub fn error_event(sender: &Sender, disposition: &Disposition, now: Time) -> Option<Outgoing> {
    const PREFIX: &str = "casework.error.";
    if !disposition.tell_sender || sender.kind.as_ref().is_some_and(|kind| kind.starts_with(PREFIX)) {
        return None;
    }
    let id = MessageId(Uuid::new_v4());
    let kind = format!("{PREFIX}{}", <&str>::from(disposition.status));
    let event = CloudEvent {
        specversion: "1.0",
        id,
        source: SOURCE,
        kind: &kind,
        subject: sender.subject.as_deref(),
        time: now,
        datacontenttype: "application/json",
        case: None,
        tenant: sender.tenant.as_deref(),
        correlationid: &sender.trace.correlation_id,
        causationid: sender.id.as_deref(),
        traceparent: &sender.trace.traceparent,
        data: &json!({"reason": disposition.reason, "source": sender.source, "type": sender.kind}),
    };
    let body = to_text(&event);
    Some(Outgoing {
        line: id.0,
        position: 1,
        id,
        case: None,
        exchange: Exchange::Errors,
        kind,
        body,
        awaited: false,
        tries: 0,
    })
}
