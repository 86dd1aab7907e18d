//! The table of routes. A handler only translates: it calls `engine`, `queries` or `jobs`, and writes the response.

mod case_types;
mod cases;
mod commands;
mod documents;
mod events;
mod health;
mod jobs;
mod links;
pub mod metrics;
mod ops;
mod tasks;
mod work;

use std::sync::Arc;

use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use health::HealthReport;
pub use jobs::JobAnswer;

use super::Api;
use super::contract::openapi;

pub fn all() -> OpenApiRouter<Arc<Api>> {
    OpenApiRouter::with_openapi(openapi::Document::openapi())
        .routes(routes!(cases::list_all))
        .routes(routes!(cases::list, commands::create))
        .routes(routes!(cases::read))
        .routes(routes!(cases::status))
        .routes(routes!(cases::history))
        .routes(routes!(cases::explain))
        .routes(routes!(cases::accesses))
        .routes(routes!(links::links, links::link, links::unlink))
        .routes(routes!(commands::act))
        .routes(routes!(work::claim))
        .routes(routes!(work::release))
        .routes(routes!(work::assign))
        .routes(routes!(work::claim_next))
        .routes(routes!(work::people))
        .routes(routes!(tasks::tasks))
        .routes(routes!(tasks::complete_task))
        .routes(routes!(tasks::claim_task))
        .routes(routes!(tasks::release_task))
        .routes(routes!(tasks::assign_task))
        .routes(routes!(work::notes, work::add_note))
        .routes(routes!(work::withdraw_note))
        .routes(routes!(documents::documents, documents::upload))
        .routes(routes!(documents::download))
        .routes(routes!(documents::verify))
        .routes(routes!(documents::withdraw_document))
        .routes(routes!(jobs::packet))
        .routes(routes!(jobs::packet_of_many))
        .routes(routes!(jobs::export))
        .routes(routes!(jobs::bulk))
        .routes(routes!(jobs::report))
        .routes(routes!(jobs::latest_jobs))
        .routes(routes!(jobs::job, jobs::cancel))
        .routes(routes!(jobs::result))
        .routes(routes!(events::post_event))
        .routes(routes!(case_types::case_types))
        .routes(routes!(case_types::case_type))
        .routes(routes!(case_types::diagram))
        .routes(routes!(case_types::stats))
        .merge(ops::routes())
        .routes(routes!(health::report))
        .routes(routes!(health::live))
        .routes(routes!(health::ready))
        .routes(routes!(metrics::scrape))
}
