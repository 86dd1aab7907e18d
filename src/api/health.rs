use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;

use super::State;
use super::problem::{Code, Problem};

#[derive(Serialize, ToSchema)]
pub struct Up {
    #[schema(example = "up")]
    status: &'static str,
}

/// Liveness
///
/// Depends on nothing outside the process.
#[utoipa::path(get, path = "/health/live", tag = "health", security(()), responses((status = 200, description = "Alive", body = Up)))]
pub async fn live() -> Json<Up> {
    Json(Up { status: "up" })
}

/// Readiness
///
/// Fails during start-up, while draining and without the database; not for the broker or a peer.
#[utoipa::path(get, path = "/health/ready", tag = "health", security(()), responses((status = 200, description = "Ready", body = Up)))]
pub async fn ready(api: State) -> Result<Json<Up>, Problem> {
    match api.health.unreadiness() {
        Some(reason) => Err(Problem::new(Code::DependencyUnavailable, reason)),
        None => Ok(Json(Up { status: "up" })),
    }
}
