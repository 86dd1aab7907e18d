//! Signs a fact and posts it, as the Standard Webhooks specification describes.

use std::time::Duration;

use anyhow::{Context, ensure};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use itertools::Itertools;
use reqwest::Client;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use ring::hmac;
use uuid::Uuid;

use crate::calendar::Time;
use crate::config::{Setting, Webhook};
use crate::peers::{CallError, Trust, new_client, read_capped, resolve_headers, retry_after};

const MIN_SECRET_BYTES: usize = 24;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// An answer is read only so that its connection can be used again.
const MAX_ANSWER_BYTES: u64 = 16 << 10;

pub struct Endpoint {
    pub name: String,
    pub settings: Webhook,
    client: Client,
    headers: HeaderMap,
    keys: Vec<hmac::Key>,
}

impl Endpoint {
    pub fn new(name: &str, settings: &Webhook) -> anyhow::Result<Self> {
        let read = || {
            anyhow::Ok(Self {
                name: name.into(),
                settings: settings.clone(),
                client: new_client(
                    CONNECT_TIMEOUT,
                    Trust::for_url(settings.url.as_str(), settings.ca_file.as_deref()),
                )?,
                headers: resolve_headers(&settings.headers)?,
                keys: settings.secret.all().iter().map(key_of).try_collect()?,
            })
        };
        read().with_context(|| format!("the webhook `{name}`"))
    }

    /// Only a 2xx is a success.
    pub async fn post(&self, id: Uuid, body: String, now: Time) -> Result<(), CallError> {
        let timestamp = now.timestamp();
        let signed = format!("{id}.{timestamp}.{body}");
        let signatures = self
            .keys
            .iter()
            .map(|key| {
                format!(
                    "v1,{}",
                    BASE64_STANDARD.encode(hmac::sign(key, signed.as_bytes()))
                )
            })
            .join(" ");
        let request = self
            .client
            .post(self.settings.url.clone())
            .headers(self.headers.clone())
            .header(CONTENT_TYPE, "application/cloudevents+json")
            .header("webhook-id", id.to_string())
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", signatures)
            .body(body);
        let deadline = tokio::time::Instant::now() + self.settings.deadline.0;
        let answered = tokio::time::timeout_at(deadline, request.send()).await;
        let response = answered.map_err(|_| CallError::sent("it did not answer in time"))??;
        let (status, retry_after) = (response.status(), retry_after(response.headers()));
        let _ = tokio::time::timeout_at(deadline, read_capped(response, MAX_ANSWER_BYTES)).await;
        if status.is_success() {
            return Ok(());
        }
        let mut error = CallError::sent(format!("it answered {}", status.as_u16()));
        error.retry_after = retry_after;
        Err(error)
    }
}

fn key_of(secret: &Setting) -> anyhow::Result<hmac::Key> {
    const FORM: &str = "a `secret` is `whsec_` and 24 or more random bytes in Base64, as from `openssl rand -base64 32`";
    let text = secret.resolve()?;
    let bytes = BASE64_STANDARD
        .decode(text.trim().trim_start_matches("whsec_"))
        .ok()
        .context(FORM)?;
    ensure!(bytes.len() >= MIN_SECRET_BYTES, FORM);
    Ok(hmac::Key::new(hmac::HMAC_SHA256, &bytes))
}
