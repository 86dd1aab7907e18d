//! The structured CloudEvents that casework sends, and the calls that it makes.

use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::Sender;
use crate::calendar::{Exact, Time};
use crate::case::{
    BlobId, CASEWORK, Case, CaseId, DEFAULT_TENANT, Disposition, Entry, Fact, MessageId,
    OperationId, Origin, Request, Route,
};
use crate::expr::JsonText;
use crate::expr::json::to_text;
use crate::names::Tenant;
use crate::telemetry::Trace;

pub const ERROR_PREFIX: &str = "casework.error.";

/// A message that waits in the outbox for longer than this is late. Its expiry and its step's timeout wait for it.
pub const LATE_AFTER: Duration = Duration::from_millis(500);
/// What a message takes in memory beside its body: its other fields, and its place in the relay's maps.
const OVERHEAD_BYTES: usize = 3 << 10;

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
    /// The messages of one stream leave in order, one at a time. A case's facts are a stream, and any other
    /// message is its own. The outbox's column is called `line`.
    pub stream: Uuid,
    /// Counts from 1 within the stream.
    pub position: i64,
    pub id: MessageId,
    pub case: Option<CaseId>,
    pub tenant: Tenant,
    pub correlation_id: String,
    pub exchange: Exchange,
    /// For a replay, which goes to this queue alone.
    pub queue: Option<String>,
    pub kind: String,
    pub body: String,
    pub expires_at: Option<Time>,
    /// Whether a step waits for its answer. If so, it counts as sent only once a queue has taken it.
    pub awaited: bool,
    pub tries: i32,
    /// When it entered the outbox.
    pub queued_at: Instant,
}

/// One try of a `post` or a mail.
#[derive(Debug, Clone)]
pub struct Call {
    pub case: CaseId,
    pub tenant: Tenant,
    /// Whose input started the step; empty for a timer.
    pub caller: String,
    pub operation: OperationId,
    /// Its `Idempotency-Key`, or the start of its `Message-ID`.
    pub id: MessageId,
    pub tries: u32,
    pub peer: String,
    pub target: CallTarget,
    pub body: Value,
    pub trace: Trace,
}

#[derive(Debug, Clone)]
pub enum CallTarget {
    Post {
        path: String,
        /// Where to ask first whether an earlier try has arrived, if one may have.
        status: Option<String>,
        /// The kind of document that the answer becomes.
        attach: Option<String>,
    },
    Mail {
        date: Time,
        documents: Option<Vec<BlobId>>,
    },
}

pub enum Sendable {
    Message(Outgoing),
    Call(Call),
}

impl Outgoing {
    /// About how many bytes of memory it takes.
    pub fn footprint(&self) -> usize {
        OVERHEAD_BYTES + self.body.len()
    }

    pub fn has_own_stream(&self) -> bool {
        self.stream == self.id.0
    }

    /// For a request that is late: a copy that expires as much later, but at most by `grace`.
    pub fn with_expiry_postponed(&self, grace: Duration) -> Option<Self> {
        let expiry = self.expires_at?;
        let delay = self.queued_at.elapsed();
        if delay <= LATE_AFTER {
            return None;
        }
        let postponed = Exact(delay.min(grace)).after(expiry);
        // The attribute comes before the data, so the first match is the attribute.
        let attribute = |time: Time| format!("\"expirytime\":{}", to_text(&time));
        Some(Self {
            expires_at: Some(postponed),
            body: self
                .body
                .replacen(&attribute(expiry), &attribute(postponed), 1),
            ..self.clone()
        })
    }

    /// For a message about an erased case. It is still sent, so that subscribers see no gap.
    pub fn remove_data(&mut self) {
        let mut event: serde_json::Map<String, Value> =
            serde_json::from_str(&self.body).unwrap_or_default();
        event.insert("data".into(), json!({}));
        self.body = to_text(&event);
    }

    pub fn routing_key(&self) -> &str {
        match (&self.queue, self.exchange) {
            (Some(queue), _) => queue,
            (None, Exchange::Errors) => self.kind.rsplit('.').next().unwrap_or_default(),
            (None, Exchange::Events | Exchange::Requests) => &self.kind,
        }
    }

    /// The trace that the body carries.
    pub fn trace(&self) -> Trace {
        let body: Value = serde_json::from_str(&self.body).unwrap_or_default();
        Trace::continuing(Some(&self.correlation_id), body["traceparent"].as_str())
    }

    /// The AMQP `correlation_id`. A reply that echoes it names both the case and the message that it answers.
    pub fn echo(&self) -> Option<String> {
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
    subject: Option<String>,
    time: Time,
    datacontenttype: &'static str,
    #[serde(flatten)]
    case: Option<AboutCase<'a>>,
    tenant: &'a str,
    correlationid: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    causationid: Option<&'a str>,
    traceparent: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    operationid: Option<OperationId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expirytime: Option<Time>,
    data: &'a JsonText,
}

#[derive(Serialize)]
struct AboutCase<'a> {
    dataschema: String,
    casetype: &'a str,
    casenumber: &'a str,
    caseversion: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    casesequence: Option<i64>,
}

impl<'a> CloudEvent<'a> {
    fn new(
        id: MessageId,
        kind: &'a str,
        time: Time,
        tenant: &'a str,
        trace: &'a Trace,
        data: &'a JsonText,
    ) -> Self {
        Self {
            specversion: "1.0",
            id,
            source: CASEWORK,
            kind,
            subject: None,
            time,
            datacontenttype: "application/json",
            case: None,
            tenant,
            correlationid: &trace.correlation_id,
            causationid: None,
            traceparent: &trace.traceparent,
            operationid: None,
            expirytime: None,
            data,
        }
    }

    /// Adds the attributes that name the case. An event with a `sequence` is a fact, and is ordered with the case's others.
    fn about(
        mut self,
        case: &'a Case,
        origin: &'a Origin,
        type_version: i32,
        version: i64,
        sequence: Option<i64>,
    ) -> Outgoing {
        self.subject = Some(case.id.to_string());
        // An HTTP request has no id but its correlation id.
        self.causationid = Some(
            origin
                .causation_id
                .as_deref()
                .unwrap_or(&origin.trace.correlation_id),
        );
        self.case = Some(AboutCase {
            dataschema: format!("urn:casework:case-type:{}:{type_version}", case.type_name),
            casetype: &case.type_name,
            casenumber: &case.number,
            caseversion: version,
            casesequence: sequence,
        });
        let awaited = case.awaits_answer_to(self.id);
        match sequence {
            Some(position) => Outgoing {
                stream: case.id.0,
                position,
                case: Some(case.id),
                awaited,
                ..self.unordered(Exchange::Events)
            },
            None => Outgoing {
                case: Some(case.id),
                awaited,
                ..self.unordered(Exchange::Requests)
            },
        }
    }

    /// As a message that is ordered with no other.
    fn unordered(&self, exchange: Exchange) -> Outgoing {
        Outgoing {
            stream: self.id.0,
            position: 1,
            id: self.id,
            case: None,
            tenant: self.tenant.into(),
            correlation_id: self.correlationid.into(),
            exchange,
            queue: None,
            kind: self.kind.into(),
            body: to_text(self),
            expires_at: self.expirytime,
            awaited: false,
            tries: 0,
            queued_at: Instant::now(),
        }
    }
}

pub fn fact(case: &Case, entry: &Entry, fact: &Fact) -> Outgoing {
    let event = CloudEvent::new(
        fact.id,
        &fact.kind,
        entry.at,
        &case.tenant,
        &entry.origin.trace,
        &fact.data,
    );
    event.about(
        case,
        &entry.origin,
        entry.type_version,
        entry.version,
        Some(fact.sequence),
    )
}

/// The message or the call by which a step asks its peer. A resend is the same as the first.
pub fn request(case: &Case, request: Request) -> Option<Sendable> {
    let Request {
        operation,
        dispatch,
        data,
    } = request;
    let (time, version) = match dispatch.sent {
        Some(sent) => (sent.at, sent.version),
        None => (case.updated_at, case.version),
    };
    let trace = &dispatch.origin.trace;
    let call = |peer: &str, target: CallTarget| {
        Sendable::Call(Call {
            case: case.id,
            tenant: case.tenant.clone(),
            caller: dispatch.origin.actor.clone().unwrap_or_default(),
            operation,
            id: dispatch.id,
            tries: dispatch.tries,
            peer: peer.into(),
            target,
            body: data.parse(),
            trace: trace.clone(),
        })
    };
    let (event, sequence) = match &dispatch.route {
        Route::Fact { kind, sequence } => (
            CloudEvent::new(dispatch.id, kind, time, &case.tenant, trace, &data),
            Some(*sequence),
        ),
        Route::Request { kind } => {
            let event = CloudEvent::new(dispatch.id, kind, time, &case.tenant, trace, &data);
            (
                CloudEvent {
                    operationid: Some(operation),
                    expirytime: dispatch.expires_at,
                    ..event
                },
                None,
            )
        }
        // What goes to a child is a `CaseMessage`.
        Route::Child { .. } => return None,
        Route::Post {
            peer,
            path,
            status,
            attach,
        } => {
            let status = status.clone().filter(|_| dispatch.is_uncertain);
            return Some(call(
                peer,
                CallTarget::Post {
                    path: path.clone(),
                    status,
                    attach: attach.clone(),
                },
            ));
        }
        Route::Mail {
            peer, documents, ..
        } => {
            return Some(call(
                peer,
                CallTarget::Mail {
                    date: time,
                    documents: documents.clone(),
                },
            ));
        }
    };
    Some(Sendable::Message(event.about(
        case,
        &dispatch.origin,
        case.type_version,
        version,
        sequence,
    )))
}

/// Tells a sender why its message was not used. An error event is never answered with another.
pub fn error_event(sender: &Sender, disposition: &Disposition, now: Time) -> Option<Outgoing> {
    if !disposition.tell_sender
        || sender
            .kind
            .as_ref()
            .is_some_and(|kind| kind.starts_with(ERROR_PREFIX))
    {
        return None;
    }
    let kind = format!("{ERROR_PREFIX}{}", <&str>::from(disposition.status));
    let data = JsonText::of(
        &json!({"reason": disposition.reason, "source": sender.source, "type": sender.kind}),
    );
    let event = CloudEvent::new(
        MessageId(Uuid::new_v4()),
        &kind,
        now,
        sender.tenant.as_deref().unwrap_or(DEFAULT_TENANT),
        &sender.trace,
        &data,
    );
    Some(
        CloudEvent {
            subject: sender.subject.clone(),
            causationid: sender.id.as_deref(),
            ..event
        }
        .unordered(Exchange::Errors),
    )
}
