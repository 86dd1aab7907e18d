//! Envelopes, in and out.

mod inbound;
mod outbound;

pub use inbound::{Delivery, Sender, Unreadable, read};
pub use outbound::{Exchange, Outgoing, error_event, fact};

pub const CLOUD_EVENT_JSON: &str = "application/cloudevents+json";
