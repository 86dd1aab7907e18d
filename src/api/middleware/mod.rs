//! What every request gets: its ids, the common headers, a problem's body, a span, its metrics and a line in the log.

pub mod answer_memory;
pub mod cors;

use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{MatchedPath, Request};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;

use crate::api::response::Problem;
use crate::telemetry::{Span, SpanKind, Trace, metric};

pub const CORRELATION_ID: HeaderName = HeaderName::from_static("x-correlation-id");
pub const PREFER: HeaderName = HeaderName::from_static("prefer");
pub const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");

const KNOWN_METHODS: [&str; 5] = ["GET", "POST", "DELETE", "HEAD", "OPTIONS"];

pub async fn around(mut request: Request, next: Next) -> Response {
    let started = Instant::now();
    let headers = request.headers();
    let text = |name| headers.get(name)?.to_str().ok();
    let mut trace = Trace::continuing(text(CORRELATION_ID), text(TRACEPARENT));
    let observation = Observation::start(&request, &mut trace);
    request.extensions_mut().insert(trace.clone());

    let mut response = next.run(request).await;

    let problem = response.extensions_mut().remove::<Problem>();
    if let Some(observation) = observation {
        observation.finish(
            response.status(),
            problem.as_ref(),
            started.elapsed(),
            &trace,
        );
    }
    if let Some(problem) = problem {
        response.headers_mut().remove(header::CONTENT_LENGTH);
        *response.body_mut() = Body::from(problem.into_json(&trace.correlation_id));
    }
    add_common_headers(response.headers_mut(), trace);
    response
}

fn add_common_headers(headers: &mut HeaderMap, trace: Trace) {
    headers
        .entry(header::CACHE_CONTROL)
        .or_insert(HeaderValue::from_static("private, no-cache"));
    // One browser can be used by two people, who see the same URL differently.
    headers.append(
        header::VARY,
        HeaderValue::from_static("authorization, accept-language"),
    );
    headers.insert(
        header::X_CONTENT_TYPE_OPTIONS,
        HeaderValue::from_static("nosniff"),
    );
    for (name, value) in [
        (CORRELATION_ID, trace.correlation_id),
        (TRACEPARENT, trace.traceparent),
    ] {
        if let Ok(value) = HeaderValue::try_from(value) {
            headers.insert(name, value);
        }
    }
}

/// The span, the metrics and the log line of one request.
struct Observation {
    method: &'static str,
    /// The route's pattern. The path itself is the caller's text, and may be personal.
    route: String,
    /// The caller asked to wait, so the request's duration says nothing about the service.
    may_wait: bool,
    span: Span,
}

impl Observation {
    /// Probes and scrapes are not observed, because they would drown out the real requests.
    fn start(request: &Request, trace: &mut Trace) -> Option<Self> {
        let route = request.extensions().get().map_or("", MatchedPath::as_str);
        if route.starts_with("/health") || route == "/metrics" {
            return None;
        }
        let method = KNOWN_METHODS
            .into_iter()
            .find(|known| request.method() == known)
            .unwrap_or("_OTHER");
        Some(Self {
            method,
            route: route.into(),
            may_wait: request.headers().contains_key(PREFER),
            span: Span::over(trace, SpanKind::Server, || format!("{method} {route}")),
        })
    }

    fn finish(self, status: StatusCode, problem: Option<&Problem>, took: Duration, trace: &Trace) {
        let Self {
            method,
            route,
            may_wait,
            mut span,
        } = self;
        let code = problem.map(Problem::code);
        if !may_wait {
            metrics::histogram!(metric::REQUEST_TIME, "method" => method, "route" => route.clone())
                .record(took);
        }
        metrics::counter!(
            metric::REQUESTS,
            "method" => method,
            "route" => route.clone(),
            "status" => status.as_str().to_owned(),
            "code" => code.unwrap_or_default(),
        )
        .increment(1);
        span.set("http.request.method", || method);
        span.set("http.route", || route.clone());
        span.set("http.response.status_code", || i64::from(status.as_u16()));
        if let Some(code) = code
            && status.is_server_error()
        {
            span.fail(&code);
        }
        tracing::info!(
            method,
            route,
            status = status.as_u16(),
            code,
            cause = problem.and_then(Problem::cause),
            micros = took.as_micros() as u64,
            correlation_id = trace.correlation_id,
            "request"
        );
    }
}
