//! Reads the bytes that a peer sent as an `Event`, or says why they are none.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::{CaseEnvelope, envelopes};
use crate::calendar::Time;
use crate::case::{CaseId, Event, InboxId};
use crate::config::{Config, Peer};
use crate::expr::json;
use crate::names::Tenant;
use crate::telemetry::Trace;

const MAX_ATTRIBUTE_BYTES: usize = 512;

/// A message as it arrived. All but the body is kept as JSON, so that it can be read again.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Delivery {
    #[serde(skip)]
    pub body: Vec<u8>,
    pub exchange: String,
    pub routing_key: String,
    pub headers: Value,
    /// The AMQP properties, such as `messageId`, `correlationId`, `userId`, `contentType`...
    pub properties: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub poster: Option<Poster>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub between_cases: Option<Box<CaseEnvelope>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matched: Option<MatchedCase>,
}

/// Marks the copy of an event with `match` that is for one case, which could not take it with the others.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct MatchedCase {
    /// The record of the event as it arrived.
    pub original: InboxId,
    pub case: CaseId,
}

/// Who sent a message over HTTP, by their token.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Poster {
    /// The token's `sub`. Stored messages call it `peer`.
    #[serde(rename = "peer")]
    pub subject: String,
    pub tenant: Tenant,
}

impl Delivery {
    pub(super) fn property(&self, name: &str) -> Option<&str> {
        self.properties[name]
            .as_str()
            .filter(|text| json::check_text(text).is_ok())
    }

    /// Over HTTP the token proves who the sender is. Over AMQP the broker has verified `userId`.
    fn may_be_from(&self, name: &str, peer: &Peer) -> bool {
        match &self.poster {
            Some(poster) => poster.subject == peer.subject.as_deref().unwrap_or(name),
            None => peer
                .amqp_user
                .as_deref()
                .is_none_or(|user| self.property("userId") == Some(user)),
        }
    }
}

/// What is known of who sent a message and about what, even if the message cannot be used.
#[derive(Debug, Clone)]
pub struct Sender {
    pub id: Option<String>,
    pub source: Option<String>,
    pub kind: Option<String>,
    pub subject: Option<String>,
    pub tenant: Option<Tenant>,
    pub trace: Trace,
}

impl From<&Event> for Sender {
    fn from(event: &Event) -> Self {
        Self {
            id: Some(event.id.clone()),
            source: Some(event.source.clone()),
            kind: Some(event.kind.clone()),
            subject: event.subject.clone(),
            tenant: event.tenant.clone(),
            trace: event.trace.clone(),
        }
    }
}

#[derive(Debug)]
pub struct Unreadable {
    pub sender: Box<Sender>,
    pub reason: String,
    /// Null unless it could be found. It may name a case by its reference.
    pub data: Box<Value>,
}

pub fn read(delivery: &Delivery, record: InboxId, config: &Config) -> Result<Event, Unreadable> {
    if let Some(envelope) = &delivery.between_cases {
        return Ok(envelope.event(record, &delivery.body));
    }
    match envelopes::attributes(delivery, config).map(Attributes) {
        Ok(mut attributes) => attributes
            .event(delivery, record, config)
            .map_err(|reason| attributes.unreadable(delivery, reason)),
        Err(reason) => Err(Attributes(envelopes::salvaged(delivery)).unreadable(delivery, reason)),
    }
}

/// A CloudEvent's attributes, whichever envelope they came in.
struct Attributes(Map<String, Value>);

impl Attributes {
    fn event(
        &mut self,
        delivery: &Delivery,
        record: InboxId,
        config: &Config,
    ) -> Result<Event, String> {
        if self.text("specversion")?.as_deref() != Some("1.0") {
            return Err("it is not a CloudEvent: `specversion` must be \"1.0\"".into());
        }
        let source = self.required("source")?;
        let echoed = delivery
            .property("correlationId")
            .and_then(case_and_message);
        let peers = config
            .peers
            .iter()
            .filter(|(name, peer)| peer.source(name) == source && delivery.may_be_from(name, peer));
        let named = self.text("tenant")?.map(Tenant::from);
        let of_token = delivery.poster.as_ref().map(|poster| poster.tenant.clone());
        if named.is_some() && of_token.is_some() && named != of_token {
            return Err("its `tenant` is not the token's".into());
        }
        Ok(Event {
            record,
            id: self.required("id")?,
            kind: self.required("type")?,
            subject: self
                .text("subject")?
                .or(echoed.map(|(case, _)| case.into())),
            tenant: of_token.or(named),
            time: self.time("time")?,
            expires_at: self.time("expirytime")?,
            causation_id: self
                .text("causationid")?
                .or(echoed.map(|(_, message)| message.into())),
            trace: self.trace(delivery),
            peers: peers.map(|(name, _)| name.clone()).collect(),
            from_case: None,
            data: self.take_data(config)?,
            source,
        })
    }

    fn unreadable(&self, delivery: &Delivery, reason: String) -> Unreadable {
        let known = |name| self.text(name).ok().flatten();
        let sender = Sender {
            id: known("id").or_else(|| delivery.property("messageId").map(str::to_owned)),
            source: known("source"),
            kind: known("type"),
            subject: known("subject"),
            tenant: delivery
                .poster
                .as_ref()
                .map(|poster| poster.tenant.clone())
                .or(known("tenant").map(Tenant::from)),
            trace: self.trace(delivery),
        };
        Unreadable {
            sender: Box::new(sender),
            reason,
            data: Box::new(self.0.get("data").cloned().unwrap_or_default()),
        }
    }

    /// An instrumented AMQP client puts its `traceparent` in a header.
    fn trace(&self, delivery: &Delivery) -> Trace {
        let text = |name| self.0.get(name).and_then(Value::as_str);
        Trace::continuing(
            text("correlationid"),
            text("traceparent").or(delivery.headers["traceparent"].as_str()),
        )
    }

    fn text(&self, name: &str) -> Result<Option<String>, String> {
        match self.0.get(name) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) if text.is_empty() => Ok(None),
            Some(Value::String(text))
                if text.len() <= MAX_ATTRIBUTE_BYTES && json::check_text(text).is_ok() =>
            {
                Ok(Some(text.clone()))
            }
            Some(_) => Err(format!(
                "its `{name}` must be text of at most {MAX_ATTRIBUTE_BYTES} bytes"
            )),
        }
    }

    fn required(&self, name: &str) -> Result<String, String> {
        self.text(name)?
            .ok_or_else(|| format!("it has no `{name}`"))
    }

    fn time(&self, name: &str) -> Result<Option<Time>, String> {
        let Some(text) = self.text(name)? else {
            return Ok(None);
        };
        match text.parse() {
            Ok(time) => Ok(Some(time)),
            Err(_) => Err(format!("its `{name}` is not an RFC 3339 time")),
        }
    }

    fn take_data(&mut self, config: &Config) -> Result<Value, String> {
        let Some(Value::String(encoded)) = self.0.get("data_base64") else {
            return Ok(self.0.swap_remove("data").unwrap_or(Value::Null));
        };
        let bytes = BASE64_STANDARD
            .decode(encoded)
            .map_err(|_| "its `data_base64` is not Base64")?;
        config
            .limits
            .check_parsed_size(&bytes)
            .map_err(|excess| format!("its `data_base64` has {excess}"))?;
        json::parse_from_peer(&bytes)
            .map_err(|error| format!("its `data_base64` is unusable: {error}"))
    }
}

/// The two halves of an AMQP `correlation_id` that casework made.
fn case_and_message(correlation_id: &str) -> Option<(&str, &str)> {
    correlation_id
        .split_once(':')
        .filter(|(case, message)| Uuid::try_parse(case).and(Uuid::try_parse(message)).is_ok())
}
