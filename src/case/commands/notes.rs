//! Notes: those that staff keep to themselves, and the shared ones that make up the conversation with the applicant.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::case::commands::checks::{check_open, require_role};
use crate::case::draft::Draft;
use crate::case::{Fault, Refusal, Rights};
use crate::definition::AfterClose;
use crate::expr::json::plain;

pub const MAX_NOTE_CHARACTERS: usize = 20_000;
/// An applicant can write no more once the conversation has this many notes.
const MAX_SHARED_NOTES: i64 = 1000;

#[derive(Debug, Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewNote {
    pub text: String,
    /// Whether `own` callers see it. A note of staff is not shared by default, and an applicant's always is.
    pub shared: Option<bool>,
}

/// Who has written a shared note.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Office,
    Applicant,
}

/// What a case keeps of its shared notes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    /// With those that are withdrawn.
    pub notes: i64,
    pub withdrawn: i64,
    pub awaits_reply: bool,
}

/// A note's place in the conversation.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct SharedNote {
    /// Counts from 1. Its place in the history would tell an `own` caller of the entries that they do not see.
    pub number: i64,
    pub from: Side,
    /// It is a `tell` that no one of the staff has brought about, and so answers nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_automatic: bool,
}

pub fn note(draft: &mut Draft, rights: &Rights, note: &NewNote) -> Result<(), Refusal> {
    let access = &draft.case_type.access;
    let side = if rights.has_any(&access.work) {
        Side::Office
    } else {
        require_role(rights, &access.reply, "note")?;
        Side::Applicant
    };
    check_open(draft.case_type, &draft.case, Some(AfterClose::Notes))?;
    if note.text.trim().is_empty() || note.text.chars().count() > MAX_NOTE_CHARACTERS {
        return Err(Refusal::invalid(
            "/text",
            format!("must have 1 to {MAX_NOTE_CHARACTERS} characters, and not be blank"),
        ));
    }
    if side == Side::Applicant {
        if note.shared == Some(false) {
            return Err(Refusal::invalid(
                "/shared",
                "cannot be false: your notes are always shared",
            ));
        }
        if draft.case.shared_notes() >= MAX_SHARED_NOTES {
            return Err(Refusal::NotNow(format!(
                "the conversation has {MAX_SHARED_NOTES} notes already"
            )));
        }
    }
    draft.write_note(note.text.clone());
    if side == Side::Applicant || note.shared == Some(true) {
        draft.share_note(side, false)?;
    }
    draft.end_quiet_entry();
    draft.let_author_withdraw();
    Ok(())
}

impl Draft<'_> {
    /// An outcome's `tell`. With null or blank text it says nothing.
    pub fn tell_applicant(&mut self, text: &Value, actor: Option<&Rights>) -> Result<(), Fault> {
        if text.is_object() || text.is_array() {
            return Err(Fault::Impossible("`tell` did not give text".into()));
        }
        let text = if text.is_null() {
            String::new()
        } else {
            plain(text)
        };
        if text.trim().is_empty() {
            return Ok(());
        }
        self.write_note(text);
        self.share_note(Side::Office, !actor.is_some_and(Rights::is_staff))
    }

    fn write_note(&mut self, text: String) {
        self.entry.is_note = true;
        self.entry.content.note = Some(text);
    }

    fn share_note(&mut self, from: Side, is_automatic: bool) -> Result<(), Fault> {
        let shared = SharedNote {
            number: self.case.shared_notes() + 1,
            from,
            is_automatic,
        };
        let conversation = self.case.runtime.conversation.get_or_insert_default();
        conversation.notes = shared.number;
        if !is_automatic {
            conversation.awaits_reply = from == Side::Applicant;
        }
        self.entry.shared = Some(shared);
        self.publish_about_case(self.case_type.fact_type("noted"), [("by", json!(from))])
    }
}
