//! A call to a peer, and the ways in which it can end.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::Download;
use crate::expr::json;
use crate::names::Tenant;
use crate::telemetry::Trace;

/// By this status a server says that it has carried out a POST, and where the result is (RFC 9110, 15.4.4).
const SEE_OTHER: u16 = 303;

/// What a call exchanges with its peer.
#[derive(Clone, Copy)]
pub enum Medium<'a> {
    Json,
    /// A success is a file, which is read as it arrives.
    File,
    Mail(&'a lettre::Message),
}

pub struct Call<'a> {
    pub peer: &'a str,
    pub medium: Medium<'a>,
    pub path: &'a str,
    /// With a body the call is a POST, and without one a GET.
    pub body: Option<&'a Value>,
    /// Marks a call that has an effect. It is repeated only if it cannot have arrived.
    pub idempotency_key: Option<String>,
    pub tenant: &'a Tenant,
    /// Whose input led to the call. It counts against their share of the bulkhead.
    pub caller: &'a str,
    pub trace: &'a Trace,
    /// The end of the caller's own time budget.
    pub deadline: Option<Instant>,
}

impl Call<'_> {
    pub(super) fn has_effect(&self) -> bool {
        self.idempotency_key.is_some()
    }

    /// Whether this status is the peer's yes or no, so that asking again would change nothing.
    pub(super) fn is_ended_by(&self, status: u16) -> bool {
        if self.has_effect() {
            ends_a_post(status)
        } else {
            ends_a_read(status)
        }
    }
}

fn ends_a_read(status: u16) -> bool {
    matches!(status, 200..300 | 400..500) && !matches!(status, 408 | 429)
}

/// Whether this status settles a `post` step.
pub fn ends_a_post(status: u16) -> bool {
    match status {
        SEE_OTHER => true,
        // Rights get mended, and a 409 means that an earlier try with the same key is still at work.
        401 | 403 | 409 => false,
        _ => ends_a_read(status),
    }
}

/// A success, or a 4xx by which a healthy peer says no.
pub struct Response {
    pub status: u16,
    /// The status stands even if the body is too large or cannot be unpacked. The error then says why.
    pub(super) body: Result<Vec<u8>, String>,
    /// In place of the body, for `Medium::File`.
    pub download: Option<Box<Download>>,
}

impl Response {
    pub fn is_success(&self) -> bool {
        self.status < 300 || self.status == SEE_OTHER
    }

    pub fn json(&self) -> Result<Value, String> {
        let body = self.body.as_ref()?;
        if body.is_empty() {
            return Ok(Value::Null);
        }
        json::parse_from_peer(body).map_err(|error| format!("its answer is unusable: {error}"))
    }
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{reason}")]
pub struct CallError {
    /// Callers see this, so it names no address and no data.
    pub reason: String,
    pub retry_after: Option<Duration>,
    /// Whether the peer may have done the work all the same.
    pub may_have_arrived: bool,
    /// Whether another try, made at once, could end otherwise.
    pub(super) is_transient: bool,
}

impl CallError {
    /// The peer has certainly done nothing.
    pub fn unsent(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            retry_after: None,
            may_have_arrived: false,
            is_transient: false,
        }
    }

    /// The peer may have done the work.
    pub fn sent(reason: impl Into<String>) -> Self {
        Self {
            may_have_arrived: true,
            ..Self::unsent(reason)
        }
    }

    pub(super) fn transient(self) -> Self {
        Self {
            is_transient: true,
            ..self
        }
    }
}

impl From<reqwest::Error> for CallError {
    fn from(error: reqwest::Error) -> Self {
        if let Some(fault) = crate::tls::certificate_fault(&error) {
            return Self::unsent(fault);
        }
        if error.is_builder() {
            return Self::unsent("no valid request can be made of this");
        }
        if !error.is_connect() {
            return Self::sent("the connection to it broke").transient();
        }
        // The outer errors name the URL.
        let mut cause: &dyn std::error::Error = &error;
        while let Some(source) = cause.source() {
            cause = source;
        }
        Self::unsent(format!("it cannot be reached ({cause})")).transient()
    }
}
