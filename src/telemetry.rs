//! Logs, and the ids that follow a piece of work through them.

use serde::{Deserialize, Serialize};
use tracing_subscriber::EnvFilter;
use uuid::Uuid;

const MAX_CORRELATION_ID_BYTES: usize = 200;

/// One JSON object for each line, on standard error. `RUST_LOG` overrides the level.
pub fn log_as_json() {
    let logs = tracing_subscriber::fmt().json().flatten_event(true).with_current_span(false).with_span_list(false);
    logs.with_env_filter(filter("info")).with_writer(std::io::stderr).init();
}

pub fn log_for_a_terminal(level: &str) {
    let coloured = std::io::IsTerminal::is_terminal(&std::io::stderr());
    let logs = tracing_subscriber::fmt().compact().with_target(false).with_ansi(coloured);
    logs.with_env_filter(filter(level)).with_writer(std::io::stderr).init();
}

fn filter(level: &str) -> EnvFilter {
    // The broker's client logs every returned message and lost connection, which casework reports itself.
    EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(format!("warn,casework={level},lapin=off")))
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Trace {
    pub correlation_id: String,
    pub traceparent: String,
}

impl Trace {
    /// Takes what the sender gave if it is safe in a header and a log, and makes the rest.
    pub fn continuing(correlation_id: Option<&str>, traceparent: Option<&str>) -> Self {
        let is_plain = |id: &&str| {
            (1..=MAX_CORRELATION_ID_BYTES).contains(&id.len()) && id.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        };
        Self {
            correlation_id: correlation_id.filter(is_plain).map_or_else(|| Uuid::new_v4().to_string(), str::to_owned),
            traceparent: traceparent.filter(|text| is_traceparent(text)).map_or_else(new_traceparent, str::to_owned),
        }
    }

    pub fn fresh() -> Self {
        Self::continuing(None, None)
    }
}

fn new_traceparent() -> String {
    format!("00-{}-{:016x}-00", Uuid::new_v4().simple(), rand::random::<u64>() | 1)
}

fn is_traceparent(text: &str) -> bool {
    let is_hex =
        |part: &str, length| part.len() == length && part.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
    let is_id = |part: &str, length| is_hex(part, length) && part.bytes().any(|byte| byte != b'0');
    matches!(text.split('-').collect::<Vec<_>>()[..], ["00", trace, span, flags] if is_id(trace, 32) && is_id(span, 16) && is_hex(flags, 2))
}
