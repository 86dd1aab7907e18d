//! Tasks, notes and documents.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Visible, case_url};
use crate::calendar::Time;
use crate::case::{Attempt, Document, Entry, Side, check_may_complete, may_read};

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Task)]
pub struct TaskView<'a> {
    pub step: &'a str,
    pub title: &'a str,
    /// The key of the item that it is for, if its step has `each`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Cow<'a, Value>>,
    /// Where to post its input.
    pub href: String,
    /// Names this round of the task. Send it along, so that an answer cannot go to a later round.
    pub operation_id: Uuid,
    pub assignee: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assignee_name: Option<String>,
    /// False for a task that the caller sees only because they assign work.
    pub allowed: bool,
    pub case_url: String,
    pub case_number: &'a str,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Time,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub due_at: Option<Time>,
    /// The JSON Schema of its input.
    pub input: Option<Cow<'a, Value>>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Note)]
pub struct NoteView {
    /// Its place in the history. For an `own` caller, its place among the shared notes.
    pub sequence: i64,
    #[schema(value_type = String, format = DateTime)]
    pub at: Time,
    /// An `own` caller is told only their own id.
    pub author: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author_name: Option<String>,
    pub text: String,
    /// Whether `own` callers see it.
    pub shared: bool,
    pub from: Side,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Document)]
pub struct DocumentView<'a> {
    pub id: Uuid,
    pub kind: &'a str,
    pub name: &'a str,
    pub media: &'a str,
    pub size: u64,
    pub sha256: &'a str,
    /// Where to download it.
    pub href: String,
    pub uploaded_by: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uploaded_by_name: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub uploaded_at: Time,
    pub verified: bool,
    pub verified_by: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verified_by_name: Option<String>,
    /// The document that this one takes the place of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<Uuid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced_by: Option<Uuid>,
}

impl Visible {
    /// The open tasks that the caller may do, and for one who assigns work all the others too.
    pub fn tasks(&self) -> impl Iterator<Item = TaskView<'_>> {
        let assigns = self.rights.has_any(&self.case_type.access.assign);
        let tasks = self
            .case
            .open_tasks()
            .filter_map(|attempt| self.task(attempt));
        tasks.filter(move |task| task.allowed || assigns)
    }

    fn task<'a>(&'a self, attempt: &'a Attempt) -> Option<TaskView<'a>> {
        let step = self.case_type.steps.get(&attempt.step)?;
        let mut href = format!("{}/tasks/{}", case_url(&self.case), attempt.step);
        if attempt.item.is_some() {
            href = format!("{href}?operationId={}", attempt.operation);
        }
        Some(TaskView {
            step: &attempt.step,
            title: self.mask().title(&step.title, &attempt.step),
            key: self.key_of(attempt),
            href,
            operation_id: attempt.operation.0,
            assignee: attempt.assignee().and_then(|id| self.person(id)),
            assignee_name: None,
            allowed: check_may_complete(&self.case_type, &self.case, attempt, &self.rights).is_ok(),
            case_url: case_url(&self.case),
            case_number: &self.case.number,
            started_at: attempt.started_at,
            due_at: attempt.task.as_ref()?.due,
            input: step
                .task()?
                .input
                .as_ref()
                .map(|input| self.mask().input_schema(&attempt.step, input)),
        })
    }

    pub fn note(&self, entry: Entry) -> Option<NoteView> {
        let text = self.text_of_note(&entry)?;
        let from = entry.shared.map_or(Side::Office, |shared| shared.from);
        let is_staff_view = self.mask().shows_file();
        // An applicant's action can have a `tell`, and that is the office's word all the same.
        let is_written = entry.shared.is_none_or(|shared| !shared.is_automatic)
            && (is_staff_view || from == Side::Applicant);
        Some(NoteView {
            sequence: if is_staff_view {
                entry.sequence
            } else {
                entry.shared?.number
            },
            at: entry.at,
            author: entry
                .origin
                .actor
                .filter(|id| is_written && self.person(id).is_some()),
            author_name: None,
            text,
            shared: entry.shared.is_some(),
            from,
        })
    }

    pub(super) fn text_of_note(&self, entry: &Entry) -> Option<String> {
        let is_shown = self.mask().shows_file()
            || (entry.shared.is_some() && self.mask().shows_conversation());
        entry
            .content
            .note
            .clone()
            .filter(|_| is_shown && !self.is_withdrawn_note(entry))
    }

    pub(super) fn is_withdrawn_note(&self, entry: &Entry) -> bool {
        entry.is_note
            && self
                .case
                .runtime
                .withdrawals
                .notes
                .contains(&entry.sequence)
    }

    pub fn documents(&self) -> impl Iterator<Item = &Document> {
        self.case
            .documents()
            .filter(|document| self.may_read(document))
    }

    pub fn may_read(&self, document: &Document) -> bool {
        may_read(&self.case_type, document, &self.rights)
    }

    pub fn document<'a>(&self, document: &'a Document) -> DocumentView<'a> {
        DocumentView {
            id: document.id.0,
            kind: &document.kind,
            name: &document.name,
            media: &document.media,
            size: document.size,
            sha256: &document.sha256,
            href: format!("{}/documents/{}", case_url(&self.case), document.id),
            uploaded_by: self.person(&document.uploaded_by),
            uploaded_by_name: None,
            verified_by_name: None,
            uploaded_at: document.uploaded_at,
            verified: document.verification.is_some(),
            verified_by: document
                .verification
                .as_ref()
                .and_then(|verification| self.person(&verification.by)),
            replaces: document.replaces.map(|id| id.0),
            replaced_by: self
                .case
                .replacement_of(document.id)
                .filter(|later| self.may_read(later))
                .map(|later| later.id.0),
        }
    }
}
