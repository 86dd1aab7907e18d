//! One try of a `post`.

use super::{bare_call, letter};
use crate::case::CallOutcome;
use crate::engine::Engine;
use crate::message::Call;
use crate::peers::{self, CallError, Medium, Response};

pub async fn post(
    engine: &Engine,
    call: &Call,
    path: &str,
    status: Option<&str>,
    attach: Option<&str>,
) -> Result<CallOutcome, CallError> {
    let medium = if attach.is_some() {
        Medium::File
    } else {
        Medium::Json
    };
    let earlier = match status {
        Some(status) => answer_to_earlier_try(engine, &bare_call(call, medium, status)).await?,
        None => None,
    };
    let response = match earlier {
        Some(response) => response,
        None => {
            let post = peers::Call {
                body: Some(&call.body),
                idempotency_key: Some(call.id.to_string()),
                ..bare_call(call, medium, path)
            };
            engine.peers.call(&post).await?
        }
    };
    match attach {
        Some(kind) if response.is_success() => {
            Box::pin(letter::store(engine, call, kind, response)).await
        }
        _ => Ok(outcome_of(&response)),
    }
}

/// Nothing if the peer knows of no earlier try.
async fn answer_to_earlier_try(
    engine: &Engine,
    asking: &peers::Call<'_>,
) -> Result<Option<Response>, CallError> {
    let response = engine.peers.call(asking).await?;
    match response.status {
        _ if response.is_success() => Ok(Some(response)),
        404 => Ok(None),
        other => Err(CallError::sent(format!(
            "asked for the status, it answered {other}"
        ))),
    }
}

/// The status alone says whether the work is done, so a body that cannot be read is no reason to do it again.
fn outcome_of(response: &Response) -> CallOutcome {
    let body = response.json();
    if response.is_success() {
        // The step's result then says why it holds nothing else.
        CallOutcome::Accepted(
            body.unwrap_or_else(|reason| serde_json::json!({"unreadable": reason})),
        )
    } else {
        CallOutcome::Refused {
            status: response.status,
            body: body.unwrap_or_default(),
        }
    }
}
