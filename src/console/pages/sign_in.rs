//! Signing in: by OIDC's authorization code with PKCE, or under `casework dev` by choosing roles.

use std::time::Duration;

use askama::Template;
use axum::body::Body;
use axum::extract::Query;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Redirect};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::auth::{Issuer, Tokens, random_text};
use crate::calendar::Time;
use crate::config::{self, is_trustworthy};
use crate::console::cookies::CookieName;
use crate::console::forms::Submitted;
use crate::console::page::{Frame, PageError, PageResult, render};
use crate::console::urls::{own_page, with_query};
use crate::console::{Console, DevMode, State};
use crate::expr::json::to_text;
use crate::names::Role;

/// Browsers silently drop a cookie of over 4,096 bytes.
const MAX_BACK_BYTES: usize = 2_000;
const MAX_FORM_BYTES: usize = 64 * 1024;
const DEV_SESSION_LIFETIME: Duration = Duration::from_secs(12 * 3600);

#[derive(Deserialize)]
pub struct Back {
    back: Option<String>,
}

#[derive(Template)]
#[template(path = "console/sign_in.html", config = ".askama.toml")]
struct SignInPage<'a> {
    frame: Frame,
    back: &'a str,
    /// Where a sign-in at the provider starts, if there is a provider.
    start: Option<String>,
    /// The roles to choose from, under `casework dev`.
    roles: Option<Vec<Role>>,
}

pub async fn show(console: State, headers: HeaderMap, Query(query): Query<Back>) -> PageResult {
    let back = own_page(query.back.as_deref().unwrap_or_default());
    let mut page = SignInPage {
        frame: Frame::anonymous("Sign in"),
        back,
        start: None,
        roles: None,
    };
    if console.provider().is_some() {
        page.start = Some(with_query("/console/sign-in/start", &[("back", back)]));
    }
    if dev_mode(&console, &headers).is_some() {
        page.roles = Some(known_roles(&console));
    }
    render(&page)
}

/// Every role that has access to a case type, and then `operator`.
fn known_roles(console: &Console) -> Vec<Role> {
    let mut roles = Vec::new();
    for case_type in console.engine.catalog.newest_of_each() {
        let grants = case_type.access.all.iter().chain(&case_type.access.own);
        roles.extend(grants.map(|grant| grant.role.clone()));
    }
    roles.sort();
    roles.push("operator".into());
    roles.into_iter().unique().collect()
}

/// Roles can be chosen only under a loopback host name. A hostile site could point any other name at this machine.
fn dev_mode<'a>(console: &'a Console, headers: &HeaderMap) -> Option<&'a DevMode> {
    let host = headers.get(header::HOST)?.to_str().ok()?;
    if !is_trustworthy(&format!("http://{host}")) {
        return None;
    }
    console.dev_mode.as_ref()
}

pub async fn choose_roles(console: State, headers: HeaderMap, body: Body) -> PageResult {
    let Some(dev_mode) = dev_mode(&console, &headers) else {
        return Err(PageError::new(
            StatusCode::FORBIDDEN,
            "Only `casework dev` lets you choose.",
        ));
    };
    // No one is signed in yet, so the body is read only now that this is known to be a developer's own machine.
    let body = axum::body::to_bytes(body, MAX_FORM_BYTES)
        .await
        .map_err(refused)?;
    let form = Submitted::parse(&body)?;
    let roles: Vec<&str> = form.all("role").collect();
    let given = |name| Some(form.one(name).trim()).filter(|text| !text.is_empty());
    let others: Map<String, Value> = serde_json::from_str(given("claims").unwrap_or("{}"))
        .map_err(|_| refused(r#"write the claims as in {"region": "north"}"#))?;
    let mut claims = Value::Object(others);
    let secret = &dev_mode.secret;
    json_patch::merge(
        &mut claims,
        &secret.claims(
            form.one("id").trim(),
            &roles,
            given("tenant"),
            DEV_SESSION_LIFETIME,
        ),
    );
    let access_token = secret.sign_claims(&claims).map_err(refused)?;
    let tokens = Tokens {
        access_token,
        id_token: None,
    };
    open_session(&console, &headers, &tokens, form.one("back")).await
}

/// A sign-in that is under way. It waits in a cookie while the browser is at the provider.
#[derive(Serialize, Deserialize)]
struct PendingSignIn {
    state: String,
    /// PKCE's secret, which proves that whoever redeems the code also asked for it.
    verifier: String,
    back: String,
}

impl PendingSignIn {
    fn to_cookie(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(to_text(self))
    }

    fn from_cookie(value: String) -> Option<Self> {
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(value).ok()?).ok()
    }
}

/// Sends the browser to the provider.
pub async fn start(console: State, Query(query): Query<Back>) -> PageResult {
    let (settings, issuer) = provider(&console)?;
    let pending = PendingSignIn {
        state: random_text(),
        verifier: random_text(),
        back: query
            .back
            .filter(|back| back.len() < MAX_BACK_BYTES)
            .unwrap_or_default(),
    };
    let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&pending.verifier));
    let discovery = issuer.discovery().await.map_err(provider_failed)?;
    let mut target = discovery
        .authorization_endpoint()
        .map_err(provider_failed)?;
    target
        .query_pairs_mut()
        .extend_pairs(&settings.parameters)
        .extend_pairs([
            ("response_type", "code"),
            ("client_id", &settings.client_id),
            ("redirect_uri", &redirect_uri(settings)),
            ("scope", &settings.scope),
            ("state", &pending.state),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
        ]);
    let cookie = console.set_cookie(CookieName::SignIn, &pending.to_cookie());
    Ok(([cookie], Redirect::to(target.as_str())).into_response())
}

#[derive(Deserialize)]
pub struct Callback {
    state: Option<String>,
    code: Option<String>,
    error: Option<String>,
}

/// Where the provider sends the browser back to.
pub async fn end(
    console: State,
    headers: HeaderMap,
    Query(callback): Query<Callback>,
) -> PageResult {
    let (settings, issuer) = provider(&console)?;
    let cookie = console.cookie(&headers, CookieName::SignIn);
    let pending = match cookie.and_then(PendingSignIn::from_cookie) {
        Some(pending) if callback.state.as_ref() == Some(&pending.state) => pending,
        _ => return Err(refused("this sign-in was not begun in this browser")),
    };
    let Some(code) = callback.code else {
        let error = callback.error.unwrap_or_default();
        return Err(refused(format!("the provider said: {error}")));
    };
    let redirect_uri = redirect_uri(settings);
    let grant = [
        ("grant_type", "authorization_code"),
        ("code", &code),
        ("code_verifier", &pending.verifier),
        ("redirect_uri", &redirect_uri),
    ];
    let tokens = issuer
        .redeem(settings, &grant)
        .await
        .map_err(provider_failed)?;
    open_session(&console, &headers, &tokens, &pending.back).await
}

async fn open_session(
    console: &Console,
    headers: &HeaderMap,
    tokens: &Tokens,
    back: &str,
) -> PageResult {
    let actor = console
        .authenticator
        .actor(&tokens.access_token)
        .await
        .map_err(refused)?;
    let expiry = actor.claims["exp"]
        .as_f64()
        .and_then(|seconds| Time::from_timestamp(seconds as i64, 0));
    let expires_at = expiry.ok_or_else(|| refused("the token's `exp` is not a time"))?;
    // The new cookie replaces the old one, whose session could then never be signed out of.
    if let Some(earlier) = console.session_secret(headers) {
        console.sessions.end(&earlier).await?;
    }
    let secret = console.sessions.open(tokens, expires_at).await?;
    let cookies = AppendHeaders([
        console.set_cookie(CookieName::Session, &secret.0),
        console.remove_cookie(CookieName::SignIn),
    ]);
    Ok((cookies, Redirect::to(own_page(back))).into_response())
}

fn provider(console: &Console) -> Result<(&config::Console, &Issuer), PageError> {
    console
        .provider()
        .ok_or_else(|| PageError::new(StatusCode::NOT_FOUND, "casework.yaml has no `console`."))
}

fn redirect_uri(settings: &config::Console) -> String {
    format!(
        "{}/console/sign-in/end",
        settings.url.origin().ascii_serialization()
    )
}

fn refused(reason: impl std::fmt::Display) -> PageError {
    PageError::new(
        StatusCode::UNAUTHORIZED,
        format!("You are not signed in: {reason}."),
    )
}

fn provider_failed(error: anyhow::Error) -> PageError {
    PageError::new(
        StatusCode::BAD_GATEWAY,
        format!("The identity provider cannot sign you in: {error}."),
    )
}
