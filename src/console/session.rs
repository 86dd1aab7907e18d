//! Finds out who is signed in, from the cookie and the stored session.

use std::sync::Arc;

use askama::Template;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use parking_lot::Mutex;

use super::Console;
use super::cookies::CookieName;
use super::page::{Frame, PageError, PageResult, Section, render};
use crate::api::ParsedAnswers;
use crate::auth::{AuthError, SessionSecret, Tokens};
use crate::case::Actor;
use crate::engine::{INSTALLATION_OPERATOR, OPERATOR};

pub struct Session {
    pub console: Arc<Console>,
    pub actor: Arc<Actor>,
    pub(super) token: String,
    /// The browser's `Accept-Language`, for the API.
    pub(super) languages: Option<axum::http::HeaderValue>,
    pub(super) parsed_answers: Mutex<ParsedAnswers>,
}

impl FromRequestParts<Arc<Console>> for Session {
    type Rejection = PageError;

    async fn from_request_parts(
        parts: &mut Parts,
        console: &Arc<Console>,
    ) -> Result<Self, PageError> {
        let stored = match console.session_secret(&parts.headers) {
            Some(secret) => console.sessions.find(&secret).await?,
            None => None,
        };
        let Some(Tokens { access_token, .. }) = stored else {
            return Err(not_signed_in(parts));
        };
        match console.authenticator.actor(&access_token).await {
            Ok(actor) => Ok(Self {
                console: console.clone(),
                parsed_answers: Mutex::new(console.api.no_parsed_answers(&actor)),
                actor,
                token: access_token,
                languages: parts
                    .headers
                    .get(axum::http::header::ACCEPT_LANGUAGE)
                    .cloned(),
            }),
            Err(AuthError::Invalid(_)) => Err(not_signed_in(parts)),
            Err(error @ AuthError::KeysUnavailable(_)) => {
                Err(PageError::new(StatusCode::SERVICE_UNAVAILABLE, error))
            }
        }
    }
}

fn not_signed_in(request: &Parts) -> PageError {
    if !request.method.is_safe() {
        // A redirect would lose what they typed.
        return PageError::new(
            StatusCode::UNAUTHORIZED,
            "Your sign-in has ended, and nothing was done. Sign in again in a new tab, then reload this page to send it.",
        );
    }
    // The router has taken `/console` off the path.
    let mut back = format!("/console{}", request.uri.path().trim_end_matches('/'));
    if let Some(query) = request.uri.query() {
        back = format!("{back}?{query}");
    }
    PageError::SignInFirst { back }
}

impl Console {
    pub(super) fn session_secret(&self, headers: &HeaderMap) -> Option<SessionSecret> {
        self.cookie(headers, CookieName::Session).map(SessionSecret)
    }
}

impl Session {
    /// Renders a page, which counts against the user's share of memory until the browser has read it.
    pub async fn render(&self, page: impl Template) -> PageResult {
        let page = render(&page)?;
        Ok(self.console.api.count_page(&self.actor, page).await?)
    }

    pub fn frame(&self, section: Section, title: impl ToString) -> Frame {
        let mut menu = vec![Section::Cases, Section::Tasks, Section::Jobs];
        if self.actor.has_role(OPERATOR) {
            menu.push(Section::Operations);
        } else if self.actor.has_role(INSTALLATION_OPERATOR) {
            // An operator finds the inbox under Operations.
            menu.push(Section::Inbox);
        }
        if self.console.dev_mode.is_some() {
            menu.push(Section::Peers);
        }
        Frame {
            title: title.to_string(),
            menu,
            section,
            user: Some(self.actor.id.clone()),
            roles: self.actor.roles.clone(),
        }
    }
}
