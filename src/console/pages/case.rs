//! The page of one case.

use askama::Template;
use axum::extract::{Path, Query};
use chrono::{TimeDelta, Utc};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use crate::api::JobAnswer;
use crate::case::{AttemptStatus, Side};
use crate::console::page::{Frame, PageResult, Section};
use crate::console::session::Session;
use crate::console::{display, urls};
use crate::definition::AfterClose;
use crate::jobs::JobView;
use crate::queries::{Explained, Page};
use crate::store::{JobStatus, OutboxStatus};
use crate::view::{CaseTypeView, CaseView, DocumentView, EntryCause, EntryView, LinkView};

/// Every change has its messages in the outbox for a moment. Only those that wait longer are shown.
const LATE_MESSAGE: TimeDelta = TimeDelta::minutes(1);

#[derive(Deserialize)]
pub struct CaseQuery {
    /// The job of a packet that is being made.
    job: Option<String>,
    /// Where in a long history to go on.
    #[serde(default)]
    cursor: String,
}

#[derive(Template)]
#[template(path = "console/case.html", config = ".askama.toml")]
struct CasePage<'a> {
    frame: Frame,
    /// `/cases/TYPE/ID`.
    path: String,
    case: CaseView<'a>,
    case_type: CaseTypeView<'a>,
    explained: Explained<'a>,
    history: Page<EntryView>,
    documents: Page<DocumentView<'a>>,
    links: Page<LinkView>,
    packet: Option<JobView<'a>>,
}

pub async fn show(
    session: Session,
    Path((type_name, case)): Path<(String, String)>,
    Query(query): Query<CaseQuery>,
) -> PageResult {
    let reply = session
        .get(&urls::api_path(&["cases", &type_name, &case]))
        .await?;
    let case: CaseView = reply.read()?;
    let path = format!("/cases/{}/{}", case.type_name, case.id);
    let case_type = session.get(&urls::api_type_of(&case)).await?;
    let explained = session.get(&format!("/v1{path}/explain")).await?;
    let history = urls::with_query(
        &format!("/v1{path}/history"),
        &[("limit", "500"), ("cursor", &query.cursor)],
    );
    let history = session.get(&history).await?;
    let documents = session.get(&format!("/v1{path}/documents")).await?;
    let links = session.get(&format!("/v1{path}/links")).await?;
    let job = match &query.job {
        Some(id) => Some(session.try_get(&urls::api_path(&["jobs", id])).await?),
        None => None,
    };
    let packet = match &job {
        Some(reply) if reply.status.is_success() => Some(reply.read::<JobAnswer>()?.job),
        _ => None,
    };
    session
        .render(CasePage {
            frame: session.frame(Section::Cases, case.number),
            path,
            case,
            case_type: case_type.read()?,
            explained: explained.read()?,
            history: history.read()?,
            documents: documents.read()?,
            links: links.read()?,
            packet,
        })
        .await
}

impl CasePage<'_> {
    /// The seconds after which the page fetches itself again. A closed case can be reopened.
    fn refresh_seconds(&self) -> u32 {
        let is_packing = self
            .packet
            .as_ref()
            .is_some_and(|job| matches!(job.status, JobStatus::Queued | JobStatus::Processing));
        let explanation = &self.explained.explanation;
        if is_packing || !explanation.completed || !explanation.attempts.is_empty() {
            2
        } else if self.case.closed {
            60
        } else {
            15
        }
    }

    /// The title and value of each field, in the schema's order and then whatever else the case has.
    fn details(&self) -> Vec<(String, String)> {
        let declared = self.case_type.data["properties"].as_object();
        let present = self.case.data.as_object();
        let names = declared
            .into_iter()
            .chain(present)
            .flat_map(|fields| fields.keys());
        names
            .unique()
            .map(|name| {
                (
                    display::field_title(&self.case_type, name),
                    display::field_value(&self.case_type, name, &self.case.data[name]),
                )
            })
            .filter(|(_, value)| !value.is_empty())
            .collect()
    }

    /// The steps of the tasks that wait for this user.
    fn open_tasks(&self) -> Vec<&str> {
        let mut open = Vec::new();
        for (name, task) in &self.case_type.tasks {
            let is_pending = self.case.steps.get(name).is_some_and(|step| {
                step.status == AttemptStatus::Pending
                    && step
                        .assignee
                        .is_none_or(|id| Some(id) == self.frame.user.as_deref())
            });
            if is_pending && self.frame.has_any(&task.roles) {
                open.push(*name);
            }
        }
        open
    }

    fn has_refused_action(&self) -> bool {
        self.case.actions.iter().any(|action| !action.allowed)
    }

    fn is_held_by_user(&self) -> bool {
        self.case.assignee == self.frame.user.as_deref()
    }

    /// Whether there is anything to list under "Waiting for".
    fn has_named_waits(&self) -> bool {
        let has_late_messages = self.explained.unsent.iter().any(|message| {
            message.status != OutboxStatus::Waiting
                || Utc::now() - message.created_at >= LATE_MESSAGE
        });
        let explanation = &self.explained.explanation;
        has_late_messages || !explanation.attempts.is_empty() || !explanation.held.is_empty()
    }

    fn takes(&self, addition: AfterClose) -> bool {
        !self.case.erased && (!self.case.closed || self.case_type.after_close.contains(&addition))
    }

    fn may_add_note(&self) -> bool {
        self.takes(AfterClose::Notes) && self.frame.has_any(&self.case_type.work)
    }

    fn may_reply(&self) -> bool {
        self.takes(AfterClose::Notes) && self.frame.has_any(&self.case_type.reply)
    }

    fn may_verify(&self, document: &DocumentView) -> bool {
        let kind = self.case_type.documents.get(document.kind);
        self.takes(AfterClose::Documents)
            && kind.is_some_and(|kind| self.frame.has_any(&kind.verify))
    }

    /// The API has the last word: an author may withdraw only until the case moves.
    fn may_withdraw(&self, document: &DocumentView) -> bool {
        let kind = self.case_type.documents.get(document.kind);
        let is_author = document.uploaded_by == self.frame.user.as_deref() && !document.verified;
        !self.case.legal_hold
            && (is_author || kind.is_some_and(|kind| self.frame.has_any(&kind.withdraw)))
    }

    fn may_withdraw_note(&self, entry: &EntryView) -> bool {
        let is_author = entry.actor == self.frame.user && self.frame.has_any(&self.case_type.work);
        !self.case.legal_hold && (is_author || self.frame.has_any(&self.case_type.assign))
    }

    /// The kinds of document that this user may upload now.
    fn uploadable(&self) -> Vec<&str> {
        if !self.takes(AfterClose::Documents) {
            return Vec::new();
        }
        let kinds = self.case_type.documents.iter();
        kinds
            .filter(|(_, kind)| self.frame.has_any(&kind.upload))
            .map(|(name, _)| *name)
            .collect()
    }

    /// The states that one input leads through are one item of the timeline.
    fn timeline(&self) -> Vec<TimelineItem<'_>> {
        let is_same_input = |a: &EntryView, b: &EntryView| {
            a.at == b.at && a.name == b.name && a.correlation_id == b.correlation_id
        };
        let groups = self.history.items.chunk_by(is_same_input);
        groups
            .filter_map(|entries| TimelineItem::new(entries, &self.case_type))
            .collect()
    }

    /// The fields of an entry's input that its changes do not show already.
    fn input_beside_changes(&self, entry: &EntryView) -> String {
        let fields = entry.input.iter().filter_map(Value::as_object).flatten();
        let rest = fields.filter(|(name, value)| entry.changes.get(name) != Some(value));
        display::value(&rest.map(|(name, value)| (name, value.clone())).collect())
    }

    /// The title and new value of each field that an entry changed, with the value that it had.
    fn changes(&self, entry: &EntryView) -> Vec<(String, String)> {
        let mut changes = Vec::new();
        for (name, value) in entry.changes.as_object().into_iter().flatten() {
            let mut value = match value {
                Value::Null => "removed".into(),
                _ => display::field_value(&self.case_type, name, value),
            };
            if let Some(before) = entry.before.as_ref().map(|before| &before[name])
                && !before.is_null()
            {
                value = format!(
                    "{value} (was {})",
                    display::field_value(&self.case_type, name, before)
                );
            }
            changes.push((display::field_title(&self.case_type, name), value));
        }
        changes
    }
}

struct TimelineItem<'a> {
    first: &'a EntryView,
    entries: &'a [EntryView],
    headline: String,
    /// The titles of the states that it led through.
    entered: Vec<String>,
    /// The messages that it gave rise to.
    sent: String,
}

impl<'a> TimelineItem<'a> {
    fn new(entries: &'a [EntryView], case_type: &CaseTypeView) -> Option<Self> {
        let first = entries.first()?;
        let name = first.name.as_str();
        let headline = match first.cause {
            EntryCause::Message => format!("Received {name}"),
            EntryCause::Timer => format!("Timer: {}", display::in_words(name).to_lowercase()),
            EntryCause::Operator => format!("Operator: {}", display::in_words(name).to_lowercase()),
            EntryCause::Office if first.shared_by == Some(Side::Applicant) => {
                "A note to the office".into()
            }
            EntryCause::Office => "The office updated the case".into(),
            _ if case_type.tasks.contains_key(name) => display::task_title(case_type, name),
            _ => display::action_title(case_type, name),
        };
        let entered = entries.iter().filter_map(|entry| entry.to.as_ref());
        Some(Self {
            first,
            entries,
            headline,
            entered: entered
                .map(|state| display::state_title(case_type, state))
                .collect(),
            sent: entries.iter().flat_map(|entry| &entry.sent).join(", "),
        })
    }
}
