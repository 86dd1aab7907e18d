//! `/v1/ops`: what an operator sees and repairs, within their tenant.

mod bulk;
mod cases;
mod messages;

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::api::Api;

pub fn routes() -> OpenApiRouter<Arc<Api>> {
    OpenApiRouter::new()
        .routes(routes!(messages::inbox))
        .routes(routes!(messages::inbox_message))
        .routes(routes!(messages::retry_inbox))
        .routes(routes!(messages::discard_inbox))
        .routes(routes!(messages::outbox))
        .routes(routes!(messages::retry_outbox))
        .routes(routes!(messages::discard_outbox))
        .routes(routes!(messages::undelivered))
        .routes(routes!(messages::retry_webhooks))
        .routes(routes!(messages::discard_webhooks))
        .routes(routes!(cases::list_any))
        .routes(routes!(cases::stats_of_all))
        .routes(routes!(cases::read_any))
        .routes(routes!(cases::history_of_any))
        .routes(routes!(cases::explain_any))
        .routes(routes!(cases::retry_attempt))
        .routes(routes!(cases::resolve_attempt))
        .routes(routes!(cases::retry_timers))
        .routes(routes!(cases::clear_attention))
        .routes(routes!(cases::erase))
        .routes(routes!(cases::legal_hold))
        .routes(routes!(cases::scenario))
        .routes(routes!(bulk::backtest))
        .routes(routes!(bulk::replay))
        .routes(routes!(bulk::migrate))
        .routes(routes!(bulk::recalculate))
        .routes(routes!(bulk::erase_all))
        .routes(routes!(bulk::import))
}
