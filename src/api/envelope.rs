//! What every request gets: its ids, the common headers, a problem's body, and a line in the log.

use std::time::Instant;

use axum::body::Body;
use axum::extract::{MatchedPath, Request};
use axum::http::{HeaderName, HeaderValue, header};
use axum::middleware::Next;
use axum::response::Response;

use super::problem::Problem;
use crate::telemetry::Trace;

pub const CORRELATION_ID: HeaderName = HeaderName::from_static("x-correlation-id");
pub const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");

pub async fn around(mut request: Request, next: Next) -> Response {
    let started = Instant::now();
    let [correlation_id, traceparent] =
        [CORRELATION_ID, TRACEPARENT].map(|name| request.headers().get(name)?.to_str().ok());
    let trace = Trace::continuing(correlation_id, traceparent);
    let (method, route) = (request.method().clone(), request.extensions().get::<MatchedPath>().cloned());
    request.extensions_mut().insert(trace.clone());

    let mut response = next.run(request).await;

    let problem = response.extensions_mut().remove::<Problem>();
    // The route and not the path: a path and its query are the caller's text, and may be personal.
    let route = route.as_ref().map_or("", MatchedPath::as_str);
    if !route.starts_with("/health") {
        tracing::info!(
            method = method.as_str(),
            route,
            status = response.status().as_u16(),
            code = problem.as_ref().map(Problem::code),
            cause = problem.as_ref().and_then(Problem::cause),
            micros = started.elapsed().as_micros() as u64,
            correlation_id = trace.correlation_id,
            "request"
        );
    }
    if let Some(problem) = problem {
        response.headers_mut().remove(header::CONTENT_LENGTH);
        *response.body_mut() = Body::from(problem.into_json(&trace.correlation_id));
    }
    let headers = response.headers_mut();
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("private, no-cache"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    for (name, value) in [(CORRELATION_ID, trace.correlation_id), (TRACEPARENT, trace.traceparent)] {
        headers.extend(HeaderValue::try_from(value).map(|value| (name, value)));
    }
    response
}
