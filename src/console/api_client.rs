//! Calls the API in process, with the token of the user who is signed in.

use axum::body::{Body, Bytes};
use axum::http::{Method, Request, StatusCode, header};
use axum::response::Response;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use serde::Deserialize;
use serde_json::Value;

use super::page::PageError;
use super::session::Session;
use crate::api::ProblemBody;

/// An answer of the API. The views that are read from it borrow their text from it.
pub struct Reply {
    pub status: StatusCode,
    body: Value,
}

impl Session {
    /// Any answer but a success becomes the page's error.
    pub async fn get(&self, url: &str) -> Result<Reply, PageError> {
        let reply = self.try_get(url).await?;
        if reply.status.is_success() {
            Ok(reply)
        } else {
            Err(reply.to_error())
        }
    }

    pub async fn try_get(&self, url: &str) -> Result<Reply, PageError> {
        let response = self.call(Method::GET, url, &[], Body::empty()).await?;
        let status = response.status();
        let bytes = body_of(response).await?;
        self.console
            .api
            .count_parsed(&mut self.parsed_answers.lock(), &bytes)?;
        Ok(Reply::parse(status, &bytes))
    }

    /// Stops counting the replies that were read so far. They must have been dropped.
    pub fn release_replies(&self) {
        *self.parsed_answers.lock() = self.console.api.no_parsed_answers(&self.actor);
    }

    pub async fn call(
        &self,
        method: Method,
        url: &str,
        headers: &[(&str, &str)],
        body: Body,
    ) -> Result<Response, PageError> {
        let mut request = Request::builder()
            .method(method)
            .uri(url)
            .header(header::AUTHORIZATION, format!("Bearer {}", self.token));
        if let Some(languages) = &self.languages {
            request = request.header(header::ACCEPT_LANGUAGE, languages);
        }
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let request = request
            .body(body)
            .map_err(|error| PageError::new(StatusCode::BAD_REQUEST, error))?;
        let Ok(response) = TowerToHyperService::new(self.console.api_routes.clone())
            .call(request)
            .await;
        Ok(response)
    }
}

impl Reply {
    /// Its memory is not counted, so it must not be kept while waiting for anything.
    pub async fn collect(response: Response) -> Result<Self, PageError> {
        let status = response.status();
        Ok(Self::parse(status, &body_of(response).await?))
    }

    fn parse(status: StatusCode, bytes: &[u8]) -> Self {
        Self {
            status,
            body: serde_json::from_slice(bytes).unwrap_or_default(),
        }
    }

    /// Reads the body as the type that the API wrote it from.
    pub fn read<'a, View: Deserialize<'a>>(&'a self) -> Result<View, PageError> {
        View::deserialize(&self.body).map_err(|error| {
            PageError::internal(format!("the API's answer cannot be read: {error}"))
        })
    }

    /// The error for a page that cannot do without this answer.
    pub fn to_error(&self) -> PageError {
        match self.read::<ProblemBody>() {
            Ok(problem) => PageError::new(self.status, problem.detail),
            Err(unreadable) => unreadable,
        }
    }
}

async fn body_of(response: Response) -> Result<Bytes, PageError> {
    let body = axum::body::to_bytes(response.into_body(), usize::MAX).await;
    body.map_err(PageError::internal)
}
