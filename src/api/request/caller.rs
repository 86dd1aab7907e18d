//! Authenticates the caller, and reads what their headers ask for.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, Uri, header};

use serde_json::Value;

use crate::api::Api;
use crate::api::middleware::PREFER;
use crate::api::middleware::answer_memory::KnownHolder;
use crate::api::response::version_in;
use crate::api::response::{Code, Problem};
use crate::case::{Actor, Command, Verb};
use crate::definition::preferred_languages;
use crate::engine::{INSTALLATION_OPERATOR, IdempotencyKey, OPERATOR};
use crate::pool::Holder;

use crate::health::Part;
use crate::store::StoreError;
use crate::telemetry::Trace;

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
const MAX_KEY_BYTES: usize = 255;
const LONGEST_WAIT_SECONDS: u64 = 30;

/// Who is calling, and what their headers ask for.
pub struct Caller {
    pub actor: Arc<Actor>,
    /// Whose share of the limits the request counts against.
    pub holder: Holder,
    pub trace: Trace,
    pub headers: HeaderMap,
    uri: Uri,
}

impl FromRequestParts<Arc<Api>> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        let mut actor = authenticate(&parts.headers, api).await?;
        if let Some(languages) = parts
            .headers
            .get(header::ACCEPT_LANGUAGE)
            .and_then(|value| value.to_str().ok())
        {
            Arc::make_mut(&mut actor).languages = preferred_languages(languages);
        }
        api.admission.check_rate(&actor.tenant)?;
        let holder = Holder::new(&actor.tenant, &actor.id);
        if let Some(KnownHolder(known)) = parts.extensions.get() {
            known.get_or_init(|| holder);
        }
        let has_started = api
            .health
            .started_within(api.engine.config.limits.database_timeout.0)
            .await;
        // If the database is known to be down, waiting for it again would only fill every slot.
        if !has_started || api.health.fault(Part::Database).is_some() {
            return Err(StoreError::Unavailable("it fails its check".into()).into());
        }
        Ok(Self {
            actor,
            holder,
            trace: parts.extensions.remove().unwrap_or_else(Trace::fresh),
            headers: parts.headers.clone(),
            uri: parts.uri.clone(),
        })
    }
}

/// Checks the bearer token. It needs no database.
pub async fn authenticate(headers: &HeaderMap, api: &Api) -> Result<Arc<Actor>, Problem> {
    let authorization = headers
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok());
    match authorization.and_then(|value| value.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
            Ok(api.authenticator.actor(token.trim()).await?)
        }
        _ => Err(Problem::new(
            Code::Unauthenticated,
            "send a token as `Authorization: Bearer TOKEN`",
        )),
    }
}

pub fn require_role(actor: &Actor, role: &str) -> Result<(), Problem> {
    if actor.has_role(role) {
        Ok(())
    } else {
        Err(Problem::new(
            Code::Forbidden,
            format!("this needs the role `{role}`"),
        ))
    }
}

/// A caller with the role `operator`.
pub struct Operator(pub Caller);

impl FromRequestParts<Arc<Api>> for Operator {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        let mut caller = Caller::from_request_parts(parts, api).await?;
        require_role(&caller.actor, OPERATOR)?;
        Arc::make_mut(&mut caller.actor).is_operating = true;
        Ok(Self(caller))
    }
}

/// A caller who may handle stored messages: an `operator`, or an `installation_operator`.
pub struct MessageOperator(pub Caller);

impl FromRequestParts<Arc<Api>> for MessageOperator {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self, Problem> {
        let mut caller = Caller::from_request_parts(parts, api).await?;
        if !caller.actor.has_role(INSTALLATION_OPERATOR) {
            require_role(&caller.actor, OPERATOR)?;
        }
        // The other role gives no right to any tenant's cases.
        Arc::make_mut(&mut caller.actor).is_operating = caller.actor.has_role(OPERATOR);
        Ok(Self(caller))
    }
}

impl Caller {
    pub fn command(&self, verb: Verb, input: Value) -> Command {
        let tags = self.listed(header::IF_MATCH);
        let expected_versions = if tags.is_empty() || tags.contains(&"*") {
            None
        } else {
            Some(tags.into_iter().filter_map(version_in).collect())
        };
        Command {
            expected_versions,
            ..Command::new(&self.actor, verb, input, &self.trace)
        }
    }

    pub fn has_idempotency_key(&self) -> bool {
        self.headers.contains_key(IDEMPOTENCY_KEY)
    }

    /// The key is bound to the URL and the body, so that its reuse for another request is noticed.
    pub fn idempotency_key(&self, body: &Value) -> Result<Option<IdempotencyKey>, Problem> {
        let Some(value) = self.headers.get(IDEMPOTENCY_KEY) else {
            return Ok(None);
        };
        let key = value.to_str().unwrap_or_default();
        let key = key
            .strip_prefix('"')
            .and_then(|key| key.strip_suffix('"'))
            .unwrap_or(key);
        if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
            return Err(Problem::malformed(format!(
                "an Idempotency-Key has 1 to {MAX_KEY_BYTES} ASCII characters"
            )));
        }
        Ok(Some(IdempotencyKey::new(
            &self.actor,
            key,
            &self.uri.to_string(),
            body,
        )))
    }

    /// From `Prefer: wait=N`. A preference that cannot be read is ignored, as RFC 7240 asks.
    pub fn wait(&self) -> Option<Duration> {
        let seconds = self.listed(PREFER).into_iter().find_map(wait_seconds)?;
        if seconds == 0 {
            return None;
        }
        Some(Duration::from_secs(seconds.min(LONGEST_WAIT_SECONDS)))
    }

    /// Drops the headers, which keep the connection's read buffer alive. That matters when thousands are waiting.
    pub fn into_waiter(self) -> (Arc<Actor>, Option<Duration>) {
        let wait = self.wait();
        (self.actor, wait)
    }

    /// The tags of `If-None-Match`.
    pub fn cached_tags(&self) -> Vec<&str> {
        self.listed(header::IF_NONE_MATCH)
    }

    /// The comma-separated items of every header with this name.
    fn listed(&self, name: HeaderName) -> Vec<&str> {
        let values = self.headers.get_all(name).into_iter();
        values
            .flat_map(|value| value.to_str().unwrap_or_default().split(','))
            .map(str::trim)
            .collect()
    }
}

/// The N of the preference `wait=N`.
fn wait_seconds(preference: &str) -> Option<u64> {
    let (name, value) = preference.split(';').next()?.split_once('=')?;
    if !name.trim().eq_ignore_ascii_case("wait") {
        return None;
    }
    value.trim().trim_matches('"').parse().ok()
}
