//! Takes a peer's event over HTTP, in place of the broker.

use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use percent_encoding::percent_decode;
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::api::request::{Body, Caller, media_type, require_role};
use crate::api::response::{Code, Problem};
use crate::api::{Priority, State};
use crate::case::{MessageStatus, Refusal};
use crate::message::{CLOUD_EVENT_JSON, Delivery, Poster};

#[derive(Serialize, ToSchema)]
pub struct Receipt {
    /// Its record in the inbox.
    id: Uuid,
    status: MessageStatus,
    reason: Option<String>,
}

/// Send an event as the peer whose `subject` is the token's `sub`
#[utoipa::path(
    post, path = "/v1/events", tag = "peers",
    request_body(content = Object, content_type = "application/cloudevents+json", description = "A CloudEvent: structured, or binary with `ce-` headers"),
    responses(
        (status = 200, description = "Stored, and dealt with as `status` says. One that is rejected gets a 422", body = Receipt),
        (status = 202, description = "Stored, and pending, held or parked", body = Receipt),
    ),
)]
pub async fn post_event(
    api: State,
    caller: Caller,
    body: Body,
) -> Result<(StatusCode, Json<Receipt>), Problem> {
    require_role(&caller.actor, "peer")?;
    let content_type = media_type(&caller.headers);
    if let Some(format) = &content_type
        && format.starts_with("application/cloudevents")
        && format != CLOUD_EVENT_JSON
    {
        let detail = format!(
            "send one event at a time, as `{CLOUD_EVENT_JSON}` or with `ce-` headers; batches and other formats are not taken"
        );
        return Err(Problem::new(Code::UnsupportedMediaType, detail));
    }
    let _admitted = api.admit_body(&caller, Priority::Ongoing, &body).await?;
    let delivery = Delivery {
        headers: attributes(&caller.headers),
        properties: json!({"contentType": content_type}),
        poster: Some(Poster {
            subject: caller.actor.claims["sub"]
                .as_str()
                .unwrap_or_default()
                .into(),
            tenant: caller.actor.tenant.clone(),
        }),
        body: body.bytes,
        ..Delivery::default()
    };
    let (record, disposition) = api.engine.receive_one(delivery).await?;
    let code = match disposition.status {
        MessageStatus::Rejected => {
            return Err(Refusal::invalid("", disposition.reason.unwrap_or_default()).into());
        }
        MessageStatus::Pending | MessageStatus::Held | MessageStatus::Parked => {
            StatusCode::ACCEPTED
        }
        _ => StatusCode::OK,
    };
    Ok((
        code,
        Json(Receipt {
            id: record.0,
            status: disposition.status,
            reason: disposition.reason,
        }),
    ))
}

/// The `ce-` headers of a binary CloudEvent. The inbox stores what this gives, so it must leave out the token.
fn attributes(headers: &HeaderMap) -> Value {
    let mut attributes = json!({});
    for (name, value) in headers {
        if name.as_str().starts_with("ce-") {
            attributes[name.as_str()] = percent_decode(value.as_bytes()).decode_utf8_lossy().into();
        }
    }
    attributes
}
