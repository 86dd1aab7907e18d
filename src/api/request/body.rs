//! Request bodies. One is read before its request takes a slot, so that a slow client holds none, and parsed after.

use std::sync::Arc;

use axum::body::BodyDataStream;
use axum::extract::{FromRequest, Request};
use axum::http::header;
use bytesize::ByteSize;
use futures_util::StreamExt;
use jsonptr::PointerBuf;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::api::Api;
use crate::api::admission::BodyCost;
use crate::api::middleware::answer_memory::KnownHolder;
use crate::api::response::{Code, Problem};
use crate::case::Refusal;
use crate::expr::{json, numbers};
use crate::pool::{Claim, Holder};
use crate::store::weight_of;

/// A command's input is copied into the case's data, its history entry and the variables of its expressions.
const PARSED_COPIES: usize = 4;
/// It is also written out as text: for those rows, the statement that stores them, its messages and the answer.
const TEXT_COPIES: usize = 8;

pub struct Body {
    pub bytes: Vec<u8>,
    is_json: bool,
    _buffer: Claim,
}

/// A handler must take a `Caller` before it takes this.
impl FromRequest<Arc<Api>> for Body {
    type Rejection = Problem;

    async fn from_request(request: Request, api: &Arc<Api>) -> Result<Self, Problem> {
        let known = request.extensions().get::<KnownHolder>();
        let Some(&holder) = known.and_then(|known| known.0.get()) else {
            return Err(Problem::new(
                Code::Internal,
                "a body was read for an unknown caller",
            ));
        };
        Self::read(api, holder, request).await
    }
}

impl Body {
    pub async fn read(api: &Api, holder: Holder, request: Request) -> Result<Self, Problem> {
        let timeout = api.engine.config.limits.client_timeout.0;
        match tokio::time::timeout(timeout, Self::receive(api, holder, request)).await {
            Ok(received) => received,
            Err(_) => Err(Problem::new(
                Code::RequestTimeout,
                "the body did not arrive in time",
            )),
        }
    }

    async fn receive(api: &Api, holder: Holder, request: Request) -> Result<Self, Problem> {
        let is_json = media_type(request.headers())
            .is_some_and(|text| text == "application/json" || text.ends_with("+json"));
        let limit = api.engine.config.limits.request_size;
        let mut chunks = request.into_body().into_data_stream();
        let mut bytes = Vec::new();
        let mut buffer = api.admission.body_buffer(holder);
        let refusal = loop {
            let Some(chunk) = chunks.next().await else {
                return Ok(Self {
                    bytes,
                    is_json,
                    _buffer: buffer,
                });
            };
            let chunk = chunk.map_err(|_| Problem::malformed("the body broke off"))?;
            if (bytes.len() + chunk.len()) as u64 > limit.as_u64() {
                break Problem::new(
                    Code::TooLarge,
                    format!("the body is larger than {limit} (`limits.request_size`)"),
                );
            }
            bytes.extend_from_slice(&chunk);
            if !buffer.try_grow_to(bytes.capacity()) {
                break api.admission.overloaded();
            }
        };
        drop((bytes, buffer));
        discard(chunks, limit.as_u64().saturating_mul(8)).await;
        Err(refusal)
    }

    /// What the body will cost at work. JSON of very many small values is refused here, before it is parsed.
    pub fn cost(&self, limit: ByteSize) -> Result<BodyCost, Problem> {
        let length = self.bytes.len();
        let parsed = match str::from_utf8(&self.bytes) {
            Ok(text) if length > 0 => weight_of(text),
            _ => length,
        };
        if parsed as u64 > limit.as_u64() {
            let parsed = ByteSize(parsed as u64);
            let detail = format!(
                "the body has too many values: parsed, it would take {parsed}, and `limits.parsed_size` is {limit}"
            );
            return Err(Problem::new(Code::TooLarge, detail));
        }
        Ok(BodyCost {
            length,
            memory: parsed * PARSED_COPIES + length * TEXT_COPIES,
        })
    }

    /// JSON that can be stored. An absent body is `{}`.
    pub fn json(self) -> Result<Value, Problem> {
        if self.bytes.is_empty() {
            return Ok(Map::new().into());
        }
        if !self.is_json {
            return Err(Problem::new(
                Code::UnsupportedMediaType,
                "send the body with `Content-Type: application/json`",
            ));
        }
        json::parse(&self.bytes).map_err(|error| match error {
            json::JsonError::Inexact(pointer) => {
                Refusal::invalid(&pointer, numbers::INEXACT).into()
            }
            _ => Problem::malformed(format!("the body is unusable: {error}")),
        })
    }
}

/// Reads and drops up to so many bytes. A client that is still sending would otherwise see a reset instead of the answer.
async fn discard(mut chunks: BodyDataStream, mut most: u64) {
    while most > 0
        && let Some(Ok(chunk)) = chunks.next().await
    {
        most = most.saturating_sub(chunk.len() as u64);
    }
}

/// The `Content-Type` in lower case, without its parameters.
pub fn media_type(headers: &axum::http::HeaderMap) -> Option<String> {
    let content_type = headers.get(header::CONTENT_TYPE)?.to_str().ok()?;
    let media_type = content_type.split(';').next()?;
    Some(media_type.trim().to_ascii_lowercase())
}

/// Reads a JSON body into a struct. An error points at the field that is wrong.
pub fn typed<T: DeserializeOwned>(body: Value) -> Result<T, Refusal> {
    // serde would read a list as the fields in their order.
    if !body.is_object() {
        return Err(Refusal::invalid("", "the body must be a JSON object"));
    }
    serde_path_to_error::deserialize(body).map_err(|error| {
        let pointer = PointerBuf::from_tokens(error.path().iter().map(ToString::to_string));
        Refusal::invalid(
            pointer.as_str(),
            crate::config::in_plain_words(&error.into_inner().to_string()),
        )
    })
}
