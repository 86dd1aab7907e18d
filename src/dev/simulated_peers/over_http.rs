//! The simulated peers over HTTP: gates, lookups and `post` steps.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::samples::sample;
use super::{SLOWNESS, SimulatedPeers};
use crate::case::allows;
use crate::console::PeerBehaviour;
use crate::definition::Gate;
use crate::definition::LegKind;
use crate::expr::Binding;

const PDF: &str = "application/pdf";

/// Serves each peer below `/NAME`.
pub fn router(peers: Arc<SimulatedPeers>) -> Router {
    Router::new().fallback(answer).with_state(peers)
}

struct Request<'a> {
    peers: &'a SimulatedPeers,
    peer: &'a str,
    path: &'a str,
    behaviour: PeerBehaviour,
}

async fn answer(
    State(peers): State<Arc<SimulatedPeers>>,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let target = uri
        .path_and_query()
        .map_or("", |target| target.as_str())
        .trim_start_matches('/');
    let (peer, path) = target.split_at(target.find('/').unwrap_or(0));
    let behaviour = peers.behaviour(peer).unwrap_or_default();
    match behaviour {
        PeerBehaviour::Slow => tokio::time::sleep(SLOWNESS).await,
        PeerBehaviour::Silent => std::future::pending().await,
        PeerBehaviour::Failing => {
            return (StatusCode::INTERNAL_SERVER_ERROR, Json(json!({}))).into_response();
        }
        PeerBehaviour::Well | PeerBehaviour::Refusing => {}
    }
    let request = Request {
        peers: &peers,
        peer,
        path,
        behaviour,
    };
    if let Some(letter) = request.letter() {
        letter
    } else if headers.contains_key("idempotency-key") {
        request.answer_post().into_response()
    } else {
        Json(request.answer_read()).into_response()
    }
}

impl Request<'_> {
    /// Nothing unless the request is of a step with `attach`, and is to succeed.
    fn letter(&self) -> Option<Response> {
        let mut steps = self
            .peers
            .case_types
            .iter()
            .flat_map(|each| each.steps.values().map(move |step| (each, step)));
        let kind = steps.find_map(|(case_type, step)| match &step.forward()?.kind {
            LegKind::Post { path, attach, .. }
                if step.peer() == Some(self.peer) && path.could_give(self.path) =>
            {
                case_type.documents.get(attach.as_ref()?)
            }
            _ => None,
        })?;
        let (media, bytes) = match kind.media.first() {
            Some(media) if !allows(kind, PDF) => (
                media.replace('*', "plain"),
                "A simulated letter.".as_bytes(),
            ),
            _ => (PDF.into(), include_bytes!("letter.pdf").as_slice()),
        };
        (self.behaviour != PeerBehaviour::Refusing)
            .then(|| ([(header::CONTENT_TYPE, media)], bytes).into_response())
    }

    fn answer_post(&self) -> (StatusCode, Json<Value>) {
        let case_types = &self.peers.case_types;
        let mut steps = case_types.iter().flat_map(|each| &each.steps);
        let step = steps.find(|(_, step)| {
            step.peer() == Some(self.peer)
                && step.forward().is_some_and(
                    |leg| matches!(&leg.kind, LegKind::Post { path, .. } if path.could_give(self.path)),
                )
        });
        // What is not a step's own post is an undo, which always succeeds.
        let Some((name, _)) = step else {
            return (StatusCode::OK, Json(json!({})));
        };
        let expressions = case_types
            .iter()
            .flat_map(|each| each.outcomes())
            .flat_map(|outcomes| outcomes.expressions());
        let result = sample(expressions, &["steps", name, "result"], |_| true);
        match self.behaviour {
            PeerBehaviour::Refusing => (StatusCode::UNPROCESSABLE_ENTITY, Json(result)),
            _ => (StatusCode::OK, Json(result)),
        }
    }

    /// One answer that suits every gate that this request could be from. If there is none, it is a lookup.
    fn answer_read(&self) -> Value {
        let is_asked = |gate: &&Gate| {
            gate.peer == self.peer && gate.path().is_some_and(|path| path.could_give(self.path))
        };
        let all_gates = self
            .peers
            .case_types
            .iter()
            .flat_map(|each| each.gates.values());
        let gates: Vec<&Gate> = all_gates.filter(is_asked).collect();
        if gates.is_empty() {
            return json!({"simulated": true, "path": self.path});
        }
        let should_pass = self.behaviour != PeerBehaviour::Refusing;
        let suits = |response: &Value| {
            let scope = |name: &str| (name == "response").then(|| Binding::from(response));
            gates
                .iter()
                .all(|gate| gate.pass.holds(&scope) == Ok(should_pass))
        };
        sample(gates.iter().map(|gate| &gate.pass), &["response"], suits)
    }
}
