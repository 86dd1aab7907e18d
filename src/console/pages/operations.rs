//! The operator's pages: what works, what is stuck, and why.

use askama::Template;
use axum::extract::{Path, Query};
use serde::Deserialize;

use crate::api::HealthReport;
use crate::case::{AttemptStatus, MessageStatus};
use crate::console::page::{Frame, PageResult, Section};
use crate::console::session::Session;
use crate::console::{display, urls};
use crate::queries::{Explained, Page, Stats, WholeMessage};
use crate::store::{StoredMessage, Undelivered, Unsent};
use crate::view::CaseView;

/// The statuses of the inbound messages that were not applied.
const UNAPPLIED: [MessageStatus; 8] = [
    MessageStatus::Parked,
    MessageStatus::Pending,
    MessageStatus::Held,
    MessageStatus::Rejected,
    MessageStatus::Late,
    MessageStatus::Expired,
    MessageStatus::Ignored,
    MessageStatus::Discarded,
];
/// Those that may need an operator, which the overview counts.
const COUNTED: [MessageStatus; 3] = [
    MessageStatus::Parked,
    MessageStatus::Held,
    MessageStatus::Rejected,
];

#[derive(Template)]
#[template(path = "console/operations.html", config = ".askama.toml")]
struct OverviewPage<'a> {
    frame: Frame,
    health: HealthReport,
    needing_attention: Page<CaseView<'a>>,
    outbox: Page<Unsent>,
    /// The facts that a webhook has refused.
    undelivered: Page<Undelivered>,
    /// The first page of each counted status.
    inbox: Vec<(String, Page<StoredMessage>)>,
    /// The name and title of each case type.
    types: Vec<(String, String)>,
}

pub async fn overview(session: Session) -> PageResult {
    let needing_attention = session.get("/v1/ops/cases?needsAttention=true").await?;
    let mut inbox = Vec::new();
    for status in COUNTED {
        let status = display::name(&status);
        let reply = session
            .get(&format!("/v1/ops/inbox?status={status}&limit=100"))
            .await?;
        inbox.push((status, reply.read()?));
    }
    let mut types = Vec::new();
    for case_type in session.console.engine.catalog.newest_of_each() {
        let name = &case_type.name;
        types.push((
            name.clone(),
            display::title(case_type.title.as_deref().unwrap_or(name), name),
        ));
    }
    let health = session.try_get("/health").await?;
    let outbox = session.get("/v1/ops/outbox?limit=20").await?;
    let undelivered = session
        .get("/v1/ops/webhooks?status=retrying&limit=20")
        .await?;
    session
        .render(OverviewPage {
            frame: session.frame(Section::Operations, "Operations"),
            health: health.read()?,
            needing_attention: needing_attention.read()?,
            outbox: outbox.read()?,
            undelivered: undelivered.read()?,
            inbox,
            types,
        })
        .await
}

#[derive(Template)]
#[template(path = "console/case_type.html", config = ".askama.toml")]
struct TypePage {
    frame: Frame,
    name: String,
    stats: Stats,
}

pub async fn case_type(session: Session, Path(name): Path<String>) -> PageResult {
    let stats = session
        .get(&urls::api_path(&["ops", "case-types", &name, "stats"]))
        .await?;
    session
        .render(TypePage {
            frame: session.frame(Section::Operations, display::in_words(&name)),
            name,
            stats: stats.read()?,
        })
        .await
}

#[derive(Template)]
#[template(path = "console/repair.html", config = ".askama.toml")]
struct RepairPage<'a> {
    frame: Frame,
    /// `/ops/cases/TYPE/CASE`.
    path: String,
    explained: Explained<'a>,
}

impl RepairPage<'_> {
    fn has_parked_timer(&self) -> bool {
        self.explained
            .explanation
            .attention
            .iter()
            .any(|reason| reason.timer.is_some())
    }

    /// A stuck attempt goes on asking for attention until it is retried or resolved.
    fn has_attention_to_clear(&self) -> bool {
        let explanation = &self.explained.explanation;
        let is_stuck = |operation| {
            explanation.attempts.iter().any(|attempt| {
                attempt.operation_id == operation && attempt.status == AttemptStatus::Stuck
            })
        };
        explanation
            .attention
            .iter()
            .any(|reason| !reason.operation_id.is_some_and(is_stuck))
    }
}

pub async fn case(session: Session, Path((type_name, case)): Path<(String, String)>) -> PageResult {
    let path = urls::path(&["ops", "cases", &type_name, &case]);
    let explained = session.get(&format!("/v1{path}/explain")).await?;
    session
        .render(RepairPage {
            frame: session.frame(Section::Operations, case),
            path,
            explained: explained.read()?,
        })
        .await
}

#[derive(Deserialize)]
pub struct InboxQuery {
    status: Option<String>,
    #[serde(default)]
    cursor: String,
}

#[derive(Template)]
#[template(path = "console/inbox.html", config = ".askama.toml")]
struct InboxPage {
    frame: Frame,
    tabs: Vec<String>,
    status: String,
    messages: Page<StoredMessage>,
}

pub async fn inbox(session: Session, Query(query): Query<InboxQuery>) -> PageResult {
    let status = query
        .status
        .unwrap_or_else(|| display::name(&MessageStatus::Parked));
    let url = urls::with_query(
        "/v1/ops/inbox",
        &[("status", &status), ("cursor", &query.cursor)],
    );
    let messages = session.get(&url).await?;
    session
        .render(InboxPage {
            frame: session.frame(Section::Operations, "Inbox"),
            tabs: UNAPPLIED.iter().map(display::name).collect(),
            status,
            messages: messages.read()?,
        })
        .await
}

#[derive(Template)]
#[template(path = "console/message.html", config = ".askama.toml")]
struct MessagePage {
    frame: Frame,
    message: WholeMessage,
}

impl MessagePage {
    /// The title and value of each field that the record has.
    fn details(&self) -> Vec<(&'static str, String)> {
        let record = &self.message.record;
        let details = [
            ("Type", record.kind.clone()),
            ("Source", record.source.clone()),
            ("Event id", record.event_id.clone()),
            ("Case", record.case_id.map(|id| id.to_string())),
            ("Correlation id", Some(record.correlation_id.clone())),
            ("Handled", record.handled.as_ref().map(display::value)),
        ];
        details
            .into_iter()
            .filter_map(|(title, value)| Some((title, value?)))
            .collect()
    }
}

pub async fn message(session: Session, Path(id): Path<String>) -> PageResult {
    let message = session.get(&urls::api_path(&["ops", "inbox", &id])).await?;
    session
        .render(MessagePage {
            frame: session.frame(Section::Operations, "Message"),
            message: message.read()?,
        })
        .await
}
