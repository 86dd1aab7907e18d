//! Converts the client library's delivery into casework's, with headers and properties as JSON.

use chrono::DateTime;
use lapin::types::{AMQPValue, FieldTable};
use serde_json::{Map, Value, json};

use crate::config::Limits;
use crate::message::Delivery;

const MAX_HEADER_DEPTH: usize = 16;
/// Of a message that is too large to be used, this many times the limit is kept for its record.
const KEPT_OF_OVERSIZE: u64 = 4;

pub fn unwrapped(mut delivery: lapin::message::Delivery, limits: &Limits) -> Delivery {
    let most_kept = limits
        .message_size
        .as_u64()
        .saturating_mul(KEPT_OF_OVERSIZE);
    if delivery.data.len() as u64 > most_kept {
        delivery.data = delivery.data[..most_kept as usize].to_vec();
    }
    let given = &delivery.properties;
    let texts = [
        ("messageId", given.message_id()),
        ("correlationId", given.correlation_id()),
        ("type", given.kind()),
        ("contentType", given.content_type()),
        ("replyTo", given.reply_to()),
        ("appId", given.app_id()),
        ("userId", given.user_id()),
    ];
    let mut properties = Map::new();
    for (name, text) in texts {
        if let Some(text) = text {
            properties.insert(name.into(), text.as_str().into());
        }
    }
    if let Some(seconds) = given.timestamp() {
        properties.insert("timestamp".into(), time(*seconds));
    }
    Delivery {
        exchange: delivery.exchange.to_string(),
        routing_key: delivery.routing_key.to_string(),
        headers: given
            .headers()
            .as_ref()
            .map_or_else(|| Map::new().into(), |headers| table(headers, 0)),
        properties: properties.into(),
        body: delivery.data,
        ..Delivery::default()
    }
}

fn time(seconds: u64) -> Value {
    json!(
        seconds
            .try_into()
            .ok()
            .and_then(|seconds| DateTime::from_timestamp(seconds, 0))
    )
}

fn table(fields: &FieldTable, depth: usize) -> Value {
    fields
        .inner()
        .iter()
        .map(|(name, field)| (name.to_string(), value(field, depth + 1)))
        .collect()
}

fn value(field: &AMQPValue, depth: usize) -> Value {
    match field {
        _ if depth > MAX_HEADER_DEPTH => Value::Null,
        AMQPValue::FieldTable(fields) => table(fields, depth),
        AMQPValue::FieldArray(items) => items
            .as_slice()
            .iter()
            .map(|item| value(item, depth + 1))
            .collect(),
        AMQPValue::LongString(text) => String::from_utf8_lossy(text.as_bytes()).into(),
        AMQPValue::ByteArray(bytes) => String::from_utf8_lossy(bytes.as_slice()).into(),
        AMQPValue::Timestamp(seconds) => time(*seconds),
        // The rest serialize as `{"Kind": value}`.
        scalar => json!(scalar)
            .as_object()
            .and_then(|tagged| tagged.values().next().cloned())
            .unwrap_or_default(),
    }
}
