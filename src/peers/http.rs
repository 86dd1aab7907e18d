//! Sends one try of a call over HTTP.

use std::time::{Duration, SystemTime};

use anyhow::Context;
use indexmap::IndexMap;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use reqwest::header::{
    ACCEPT, ACCEPT_ENCODING, HeaderMap, HeaderName, HeaderValue, LOCATION, RETRY_AFTER,
};
use reqwest::{Client, RequestBuilder, StatusCode};
use serde_json::json;
use tokio::time::{Instant, timeout_at};
use url::Url;

use super::token_source::TokenSource;
use super::{Call, CallError, Download, Medium, Response, Trust, new_client, read_capped};
use crate::config::{self, Limits, Setting};

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);
const UNSAFE_IN_HEADERS: &AsciiSet = &CONTROLS.add(b'%');

pub struct Http {
    base_url: String,
    limits: Limits,
    client: Client,
    headers: HeaderMap,
    tokens: Option<TokenSource>,
}

impl Http {
    pub fn new(url: &Url, settings: &config::Peer, limits: &Limits) -> anyhow::Result<Self> {
        let ca_file = settings.ca_file.as_deref();
        let tokens = match &settings.oauth2 {
            Some(oauth2) => Some(TokenSource::start(oauth2, ca_file)?),
            None => None,
        };
        Ok(Self {
            base_url: url.as_str().trim_end_matches('/').into(),
            limits: limits.clone(),
            client: new_client(
                settings.connect_timeout().0,
                Trust::for_url(url.as_str(), ca_file),
            )?,
            headers: resolve_headers(&settings.headers)?,
            tokens,
        })
    }

    pub async fn send(
        &self,
        call: &Call<'_>,
        traceparent: Option<String>,
        deadline: Instant,
    ) -> Result<Response, CallError> {
        let too_late = |_| CallError::sent("it did not answer in time");
        let traceparent = traceparent.as_ref().unwrap_or(&call.trace.traceparent);
        let mut request = self.request(call).header("traceparent", traceparent);
        let mut token = None;
        if let Some(tokens) = &self.tokens {
            request = request.bearer_auth(token.insert(tokens.token(deadline).await?));
        }
        let response = timeout_at(deadline, request.send())
            .await
            .map_err(too_late)??;
        let status = response.status().as_u16();
        if status == 401
            && let (Some(tokens), Some(token)) = (&self.tokens, token)
        {
            tokens.forget(&token);
            return Err(refusal(&response).transient());
        }
        if !call.is_ended_by(status) {
            return Err(refusal(&response));
        }
        if matches!(call.medium, Medium::File) && response.status().is_success() {
            return Ok(Response {
                status,
                body: Ok(Vec::new()),
                download: Some(Box::new(Download::new(response, deadline))),
            });
        }
        timeout_at(deadline, self.read(response))
            .await
            .map_err(too_late)?
    }

    async fn read(&self, response: reqwest::Response) -> Result<Response, CallError> {
        let status = response.status();
        let body = if status == StatusCode::SEE_OTHER {
            // Its body is a note for browsers. The result is where it points to.
            let location = response.headers().get(LOCATION);
            let location = location.and_then(|location| location.to_str().ok());
            Ok(json!({"location": location}).to_string().into())
        } else {
            match read_capped(response, self.limits.response_size.as_u64()).await {
                Err(broken) if broken.is_transient => return Err(broken),
                Err(unusable) => Err(unusable.reason),
                Ok(body) => match self.limits.check_parsed_size(&body) {
                    Ok(()) => Ok(body),
                    Err(excess) => Err(format!("its answer has {excess}")),
                },
            }
        };
        Ok(Response {
            status: status.as_u16(),
            body,
            download: None,
        })
    }

    fn request(&self, call: &Call<'_>) -> RequestBuilder {
        let url = format!("{}{}", self.base_url, call.path);
        let request = match call.body {
            Some(body) => self.client.post(url).json(body),
            None => self.client.get(url),
        };
        let tenant = utf8_percent_encode(call.tenant, UNSAFE_IN_HEADERS).to_string();
        // A file is stored as it arrives, so it must not be packed.
        let (media, encodings) = match call.medium {
            Medium::File => ("*/*", "identity"),
            _ => ("application/json", "gzip, deflate"),
        };
        let request = request
            .header(ACCEPT, media)
            .header(ACCEPT_ENCODING, encodings)
            .headers(self.headers.clone())
            .header("x-tenant", tenant)
            .header("x-correlation-id", &call.trace.correlation_id);
        match &call.idempotency_key {
            Some(key) => request.header("idempotency-key", key),
            None => request,
        }
    }
}

/// Reads the secrets of the headers that the configuration gives a peer or a webhook.
pub fn resolve_headers(settings: &IndexMap<String, Setting>) -> anyhow::Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, setting) in settings {
        let context = || format!("the header {name}");
        let mut value = HeaderValue::try_from(setting.resolve()?).with_context(context)?;
        value.set_sensitive(true);
        headers.insert(HeaderName::try_from(name).with_context(context)?, value);
    }
    Ok(headers)
}

/// The error for an answer whose status does not end the call.
fn refusal(response: &reqwest::Response) -> CallError {
    let status = response.status().as_u16();
    let reason = format!("it answered {status}");
    let error = match status {
        401 | 403 => CallError::unsent(reason),
        408 | 429 => CallError::unsent(reason).transient(),
        500 | 502..=504 => CallError::sent(reason).transient(),
        _ => CallError::sent(reason),
    };
    CallError {
        retry_after: retry_after(response.headers()),
        ..error
    }
}

/// `Retry-After` is a number of seconds or a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let wait = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            let date = httpdate::parse_http_date(text).ok()?;
            date.duration_since(SystemTime::now()).ok()?
        }
    };
    Some(wait.min(LONGEST_RETRY_AFTER))
}
