//! Translates between messages on the wire and the events, facts and requests of the core. It does no I/O.

mod between_cases;
mod contract;
mod envelopes;
mod inbound;
mod outbound;

pub use between_cases::CaseEnvelope;
pub use contract::{any_of, heard_messages, sent_messages};
pub use inbound::{Delivery, MatchedCase, Poster, Sender, Unreadable, read};
pub use outbound::{
    Call, CallTarget, ERROR_PREFIX, Exchange, LATE_AFTER, Outgoing, Sendable, error_event, fact,
    request,
};

pub const CLOUD_EVENT_JSON: &str = "application/cloudevents+json";
