//! From the bytes that a peer sent to an `Event`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value};
use uuid::Uuid;

use crate::calendar::Time;
use crate::case::{Event, InboxId};
use crate::config::Config;
use crate::expr::json;
use crate::telemetry::Trace;

const MAX_ATTRIBUTE_BYTES: usize = 512;

/// A message as it arrived.
#[derive(Debug, Default)]
pub struct Delivery {
    pub body: Vec<u8>,
    pub message_id: Option<String>,
    pub correlation_id: Option<String>,
    /// The sender's user, which RabbitMQ has verified.
    pub user_id: Option<String>,
}

/// As much as is known of who sent a message and about what, also if it cannot be used.
#[derive(Debug, Clone)]
pub struct Sender {
    pub id: Option<String>,
    pub source: Option<String>,
    pub kind: Option<String>,
    pub subject: Option<String>,
    pub tenant: Option<String>,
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
}

pub fn read(delivery: &Delivery, record: InboxId, config: &Config) -> Result<Event, Unreadable> {
    let limit = config.limits.message_size;
    let attributes = if delivery.body.len() as u64 > limit.as_u64() {
        Err(format!("it is larger than {limit}"))
    } else {
        match json::parse(&delivery.body) {
            Ok(Value::Object(attributes)) => Ok(Attributes(attributes)),
            Ok(_) => Err("it is not a JSON object".into()),
            Err(error) => Err(error.to_string()),
        }
    };
    match attributes {
        Ok(mut attributes) => {
            attributes.event(delivery, record, config).map_err(|reason| attributes.unreadable(delivery, reason))
        }
        Err(reason) => Err(Attributes::salvaged(delivery).unreadable(delivery, reason)),
    }
}

struct Attributes(Map<String, Value>);

impl Attributes {
    /// The attributes of a message whose data is too large or too deep, so that its sender can be told.
    fn salvaged(delivery: &Delivery) -> Self {
        let fields: std::collections::HashMap<String, &serde_json::value::RawValue> =
            serde_json::from_slice(&delivery.body).unwrap_or_default();
        let texts = fields
            .into_iter()
            .filter_map(|(name, raw)| Some((name, serde_json::from_str::<String>(raw.get()).ok()?.into())));
        Self(texts.collect())
    }

    fn event(&mut self, delivery: &Delivery, record: InboxId, config: &Config) -> Result<Event, String> {
        if self.text("specversion")?.as_deref() != Some("1.0") {
            return Err("it is not a CloudEvent: `specversion` must be \"1.0\"".into());
        }
        let source = self.required("source")?;
        let echoed = delivery.correlation_id.as_deref().and_then(case_and_message);
        let peers = config.peers.iter().filter(|(name, peer)| {
            peer.source(name) == source
                && peer.amqp_user.as_ref().is_none_or(|user| delivery.user_id.as_ref() == Some(user))
        });
        Ok(Event {
            record,
            id: self.required("id")?,
            kind: self.required("type")?,
            subject: self.text("subject")?.or(echoed.map(|(case, _)| case.into())),
            tenant: self.text("tenant")?,
            time: self.time("time")?,
            expires_at: self.time("expirytime")?,
            causation_id: self.text("causationid")?.or(echoed.map(|(_, message)| message.into())),
            trace: self.trace(),
            peers: peers.map(|(name, _)| name.clone()).collect(),
            data: self.take_data()?,
            source,
        })
    }

    fn unreadable(&self, delivery: &Delivery, reason: String) -> Unreadable {
        let known = |name| self.text(name).ok().flatten();
        let sender = Sender {
            id: known("id").or_else(|| delivery.message_id.clone().filter(|id| json::check_text(id).is_ok())),
            source: known("source"),
            kind: known("type"),
            subject: known("subject"),
            tenant: known("tenant"),
            trace: self.trace(),
        };
        Unreadable { sender: Box::new(sender), reason }
    }

    fn trace(&self) -> Trace {
        let text = |name| self.0.get(name).and_then(Value::as_str);
        Trace::continuing(text("correlationid"), text("traceparent"))
    }

    fn text(&self, name: &str) -> Result<Option<String>, String> {
        match self.0.get(name) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) if text.len() <= MAX_ATTRIBUTE_BYTES && json::check_text(text).is_ok() => {
                Ok((!text.is_empty()).then(|| text.clone()))
            }
            Some(_) => Err(format!("its `{name}` must be text of at most {MAX_ATTRIBUTE_BYTES} bytes")),
        }
    }

    fn required(&self, name: &str) -> Result<String, String> {
        self.text(name)?.ok_or_else(|| format!("it has no `{name}`"))
    }

    fn time(&self, name: &str) -> Result<Option<Time>, String> {
        self.text(name)?
            .map(|text| text.parse().map_err(|_| format!("its `{name}` is not an RFC 3339 time")))
            .transpose()
    }

    fn take_data(&mut self) -> Result<Value, String> {
        let Some(Value::String(encoded)) = self.0.get("data_base64") else {
            return Ok(self.0.swap_remove("data").unwrap_or(Value::Null));
        };
        let bytes = BASE64_STANDARD.decode(encoded).map_err(|_| "its `data_base64` is not Base64")?;
        json::parse(&bytes).map_err(|error| format!("its `data_base64` is unusable: {error}"))
    }
}

/// The two halves of an AMQP `correlation_id` that casework made.
fn case_and_message(correlation_id: &str) -> Option<(&str, &str)> {
    correlation_id.split_once(':').filter(|(case, message)| Uuid::try_parse(case).and(Uuid::try_parse(message)).is_ok())
}
