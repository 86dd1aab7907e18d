use std::sync::Arc;

use axum::extract::State;
use axum::http::Uri;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::Cast;
use super::samples::sample;
use crate::definition::Gate;
use crate::expr::Binding;

pub fn router(cast: Arc<Cast>) -> Router {
    Router::new().fallback(answer).with_state(cast)
}

/// An answer that passes every gate that this request could be from.
async fn answer(State(cast): State<Arc<Cast>>, uri: Uri) -> Json<Value> {
    let target = uri.path_and_query().map_or("", |target| target.as_str());
    let is_asked = |gate: &&Gate| {
        let path = target.strip_prefix('/').and_then(|target| target.strip_prefix(gate.peer.as_str()));
        path.zip(gate.path()).is_some_and(|(path, template)| template.could_give(path))
    };
    let gates: Vec<&Gate> =
        cast.case_types.iter().flat_map(|case_type| case_type.gates.values()).filter(is_asked).collect();
    let passes = |response: &Value| {
        gates
            .iter()
            .all(|gate| gate.pass.holds(&|name| (name == "response").then(|| Binding::from(response))) == Ok(true))
    };
    if gates.is_empty() {
        return Json(json!({"simulated": true, "path": target}));
    }
    Json(sample(gates.iter().map(|gate| &gate.pass), &["response"], passes))
}
