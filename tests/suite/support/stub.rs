//! The HTTP peers of one test.

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderName, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, watch};

use super::in_time;

#[derive(Clone)]
pub enum Reaction {
    Json(Value),
    Status(u16),
    With(u16, &'static str, String),
    /// A status, a `Content-Encoding` and a body.
    Encoded(u16, &'static str, Vec<u8>),
    /// A media type and a body.
    File(&'static str, Vec<u8>),
    Hang,
    /// Reacts as `answer_key` says for the call's `Idempotency-Key`, once it does.
    ByKey(String),
    /// Reacts once the semaphore has a permit.
    After(Arc<Semaphore>, Box<Reaction>),
}

#[derive(Debug, Clone)]
pub struct Call {
    pub method: Method,
    pub target: String,
    pub headers: HeaderMap,
    pub body: Value,
    pub text: String,
}

type Rule = (String, Box<dyn FnMut(&Call) -> Reaction + Send>);

#[derive(Clone)]
pub struct Stub {
    pub url: String,
    rules: Arc<Mutex<Vec<Rule>>>,
    calls: watch::Sender<Vec<Call>>,
    by_key: watch::Sender<HashMap<String, Reaction>>,
}

impl Stub {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let stub = Self {
            url,
            rules: Arc::default(),
            calls: watch::Sender::default(),
            by_key: watch::Sender::default(),
        };
        stub.on("/", passing());
        tokio::spawn(
            axum::serve(
                listener,
                axum::Router::new()
                    .fallback(answer)
                    .with_state(stub.clone()),
            )
            .into_future(),
        );
        stub
    }

    /// The latest rule whose prefix fits is the one that counts.
    pub fn on(&self, prefix: &str, reaction: Reaction) {
        self.decide(prefix, move |_| reaction.clone());
    }

    pub fn decide(&self, prefix: &str, react: impl FnMut(&Call) -> Reaction + Send + 'static) {
        self.rules.lock().push((prefix.into(), Box::new(react)));
    }

    /// Holds the answers back until the semaphore is given permits.
    pub fn hold(&self, prefix: &str, body: Value) -> Arc<Semaphore> {
        let release = Arc::new(Semaphore::new(0));
        self.on(
            prefix,
            Reaction::After(release.clone(), Box::new(Reaction::Json(body))),
        );
        release
    }

    pub fn hold_keyed_calls(&self) {
        self.decide("/", |call| {
            call.headers
                .get("idempotency-key")
                .map_or_else(passing, |key| Reaction::ByKey(key.to_str().unwrap().into()))
        });
    }

    pub fn answer_key(&self, key: &str, reaction: Reaction) {
        self.by_key
            .send_modify(|by_key| drop(by_key.insert(key.into(), reaction)));
    }

    pub fn calls(&self, prefix: &str) -> Vec<Call> {
        self.calls
            .borrow()
            .iter()
            .filter(|call| call.target.starts_with(prefix))
            .cloned()
            .collect()
    }

    pub async fn until_called(&self, prefix: &str, times: usize) -> Vec<Call> {
        let is_enough = |calls: &Vec<Call>| {
            calls
                .iter()
                .filter(|call| call.target.starts_with(prefix))
                .count()
                >= times
        };
        in_time(
            &format!("a call to {prefix}"),
            self.calls.subscribe().wait_for(is_enough),
        )
        .await
        .unwrap();
        self.calls(prefix)
    }
}

fn passing() -> Reaction {
    Reaction::Json(
        json!({"active": false, "limit": 1000, "ok": true, "registered": true, "allowed": true}),
    )
}

async fn answer(
    State(stub): State<Stub>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let call = Call {
        method,
        target: uri.to_string(),
        headers,
        body: serde_json::from_slice(&body).unwrap_or_default(),
        text: String::from_utf8_lossy(&body).into(),
    };
    let mut reaction = stub
        .rules
        .lock()
        .iter_mut()
        .rfind(|(prefix, _)| call.target.starts_with(prefix))
        .unwrap()
        .1(&call);
    stub.calls.send_modify(|calls| calls.push(call));
    loop {
        let status = |status| StatusCode::from_u16(status).unwrap();
        match reaction {
            Reaction::Json(body) => return axum::Json(body).into_response(),
            Reaction::Status(code) => return status(code).into_response(),
            Reaction::With(code, name, value) => {
                return (status(code), [(HeaderName::from_static(name), value)]).into_response();
            }
            Reaction::Encoded(code, encoding, body) => {
                return (status(code), [("content-encoding", encoding)], body).into_response();
            }
            Reaction::ByKey(key) => {
                reaction = stub
                    .by_key
                    .subscribe()
                    .wait_for(|by_key| by_key.contains_key(&key))
                    .await
                    .unwrap()[&key]
                    .clone()
            }
            Reaction::File(media, body) => {
                return ([("content-type", media)], body).into_response();
            }
            Reaction::Hang => std::future::pending().await,
            Reaction::After(release, then) => {
                release.acquire().await.unwrap().forget();
                reaction = *then;
            }
        }
    }
}
