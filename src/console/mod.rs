//! The pages under `/console`. They reach cases only by calling the API's routes in process, with
//! their user's token, and they read the answers into the API's own types.

mod api_client;
mod cookies;
mod dev_mode;
mod display;
mod forms;
mod middleware;
mod page;
mod pages;
mod session;
mod urls;

use std::sync::Arc;

use axum::Router;
use axum::http::header;
use axum::response::Redirect;
use axum::routing::{MethodRouter, get, post};

pub use dev_mode::{CaughtMail, CaughtMails, DevMode, PeerBehaviour, PeerBehaviours};

use crate::api::Api;
use crate::auth::{Authenticator, Issuer, Sessions};
use crate::config;
use crate::engine::Engine;
use page::PageError;
use pages::{
    case, case_list, diagrams, files, jobs, operations, sign_in, sign_out, simulated_peers, tasks,
};

pub struct Console {
    /// Forms and pages count against its limits on memory.
    pub api: Arc<Api>,
    pub api_routes: Router,
    pub authenticator: Arc<Authenticator>,
    pub sessions: Sessions,
    /// The console reads only the configuration and the case types from it.
    pub engine: Arc<Engine>,
    /// Present only under `casework dev`.
    pub dev_mode: Option<DevMode>,
}

impl Console {
    /// The provider that users sign in at, with the console's settings as its client.
    fn provider(&self) -> Option<(&config::Console, &Issuer)> {
        Some((
            self.engine.config.console.as_ref()?,
            self.authenticator.issuer()?,
        ))
    }
}

type State = axum::extract::State<Arc<Console>>;

pub fn router(console: Console) -> Router {
    let pages = Router::new()
        .route("/", get(case_list::show))
        .route("/tasks", get(tasks::show))
        .route("/jobs", get(jobs::show))
        .route("/cases/{type}/{case}", get(case::show))
        .route("/cases/{type}/{case}/diagram", get(diagrams::of_case))
        .route("/do/{*path}", get(forms::show).post(forms::submit))
        .route("/files/{*path}", get(files::forward).post(files::forward))
        .route("/ops", get(operations::overview))
        .route("/ops/types/{type}", get(operations::case_type))
        .route("/ops/types/{type}/diagram", get(diagrams::of_type))
        .route("/ops/cases/{type}/{case}", get(operations::case))
        .route("/ops/inbox", get(operations::inbox))
        .route("/ops/inbox/{id}", get(operations::message))
        .route(
            "/peers",
            get(simulated_peers::show).post(simulated_peers::set_behaviour),
        )
        .route("/sign-in", get(sign_in::show).post(sign_in::choose_roles))
        .route("/sign-in/start", get(sign_in::start))
        .route("/sign-in/end", get(sign_in::end))
        .route("/sign-out", post(sign_out::sign_out))
        .route(
            "/console.css",
            asset("text/css", include_str!("console.css")),
        )
        .route(
            "/console.js",
            asset("text/javascript", include_str!("console.js")),
        )
        .route(
            "/drafts.js",
            asset("text/javascript", include_str!("drafts.js")),
        )
        .fallback(async || PageError::not_found("There is no such page."))
        .layer(axum::middleware::from_fn(middleware::guard));
    Router::new()
        .nest("/console", pages)
        .route("/console/", get(async || Redirect::permanent("/console")))
        .with_state(Arc::new(console))
}

fn asset(media_type: &'static str, text: &'static str) -> MethodRouter<Arc<Console>> {
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CACHE_CONTROL, "max-age=300"),
    ];
    get(async move || (headers, text))
}
