//! Withdraws a document or a note that should not be in the file. `store/withdrawals.rs` then removes its content.

use serde::{Deserialize, Serialize};

use crate::case::commands::documents::{may_read, reads_as, record};
use crate::case::draft::Draft;
use crate::case::{BlobId, Case, Refusal, Rights, Visibility};
use crate::names::Role;

#[derive(Debug, Clone)]
pub enum Item {
    Document(BlobId),
    /// The snapshot does not hold notes, so the engine looks its author up in the history.
    Note {
        sequence: i64,
        author: Option<String>,
        is_shared: bool,
    },
}

impl Item {
    pub fn document(&self) -> Option<BlobId> {
        match self {
            Self::Document(id) => Some(*id),
            Self::Note { .. } => None,
        }
    }

    pub fn note(&self) -> Option<i64> {
        match self {
            Self::Document(_) => None,
            Self::Note { sequence, .. } => Some(*sequence),
        }
    }
}

/// What has been withdrawn, and what its author can still withdraw.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Withdrawals {
    /// The entries of the notes that are withdrawn.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<i64>,
    /// The entry of the first document or note since the case last moved.
    #[serde(skip_serializing_if = "Option::is_none")]
    unmoved_from: Option<i64>,
    /// The same for the moves that `own` callers see. A refusal must not tell them of the others.
    #[serde(skip_serializing_if = "Option::is_none")]
    shown_unmoved_from: Option<i64>,
}

impl Withdrawals {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Case {
    /// How many documents and notes have been withdrawn.
    pub fn withdrawn_items(&self) -> usize {
        let documents = self
            .runtime
            .documents
            .iter()
            .filter(|document| document.is_withdrawn);
        documents.count() + self.runtime.withdrawals.notes.len()
    }
}

impl Draft<'_> {
    /// For the entry that has just ended: its author may withdraw it until the case moves.
    pub fn let_author_withdraw(&mut self) {
        let runtime = &mut self.case.runtime;
        runtime
            .withdrawals
            .unmoved_from
            .get_or_insert(runtime.entries);
        runtime
            .withdrawals
            .shown_unmoved_from
            .get_or_insert(runtime.entries);
    }

    /// For a case that is about to be put in this state.
    pub fn end_withdrawals_by_authors(&mut self, to: &str) {
        let from = self.case.state.as_str();
        let withdrawals = &mut self.case.runtime.withdrawals;
        if from != to {
            withdrawals.unmoved_from = None;
        }
        if self.case_type.shown_state(from) != self.case_type.shown_state(to) {
            withdrawals.shown_unmoved_from = None;
        }
    }
}

/// What the rule needs to know of a document or a note.
struct Filed<'a> {
    sequence: i64,
    author: Option<&'a str>,
    is_verified: bool,
    is_withdrawn: bool,
    /// The caller has a role that may withdraw it, whoever its author is.
    may_always: bool,
}

pub fn withdraw(draft: &mut Draft, rights: &Rights, item: &Item) -> Result<(), Refusal> {
    draft.case.check_not_erased()?;

    match item {
        Item::Document(id) => withdraw_document(draft, rights, *id),
        Item::Note {
            sequence,
            author,
            is_shared,
        } => {
            if let Some(conversation) = draft
                .case
                .runtime
                .conversation
                .as_mut()
                .filter(|_| *is_shared)
            {
                conversation.withdrawn += 1;
            }
            withdraw_note(draft, rights, *sequence, author.as_deref())
        }
    }?;
    draft.withdraws = Some(item.clone());
    Ok(())
}

fn withdraw_document(draft: &mut Draft, rights: &Rights, id: BlobId) -> Result<(), Refusal> {
    let case_type = draft.case_type;
    let unknown = || Refusal::Unknown("document");
    let documents = &draft.case.runtime.documents;
    let document = documents
        .iter()
        .find(|document| document.id == id)
        .ok_or_else(unknown)?
        .clone();
    let withdrawers = case_type.withdrawers(&document.kind);
    // Staff know of every document from the history, and can withdraw one without reading it.
    let knows_of_it = |role: &Role, visibility: Visibility| {
        visibility == Visibility::All
            || document.uploaded_by == rights.id()
            || reads_as(case_type, &document, role, visibility)
    };
    let may_always = rights
        .roles()
        .any(|(role, visibility)| withdrawers.contains(role) && knows_of_it(role, visibility));
    if !may_always && !may_read(case_type, &document, rights) {
        return Err(unknown());
    }
    let filed = Filed {
        sequence: document.sequence,
        author: Some(&document.uploaded_by),
        is_verified: document.verification.is_some(),
        is_withdrawn: document.is_withdrawn,
        may_always,
    };
    check(&draft.case, rights, &filed)?;
    for stored in draft
        .case
        .runtime
        .documents
        .iter_mut()
        .filter(|each| each.id == id)
    {
        stored.is_withdrawn = true;
        stored.name.clear();
        stored.sha256.clear();
    }
    draft.witness = Some(document.uploaded_by.clone());
    record(draft, &document);
    Ok(())
}

fn withdraw_note(
    draft: &mut Draft,
    rights: &Rights,
    sequence: i64,
    author: Option<&str>,
) -> Result<(), Refusal> {
    if !rights.is_staff() {
        return Err(Refusal::Unknown("note"));
    }
    let filed = Filed {
        sequence,
        author,
        is_verified: false,
        is_withdrawn: draft.case.runtime.withdrawals.notes.contains(&sequence),
        may_always: rights.has_any(&draft.case_type.access.assign),
    };
    check(&draft.case, rights, &filed)?;
    draft.case.runtime.withdrawals.notes.push(sequence);
    draft.remark(format!("the note in entry {sequence}"));
    draft.end_quiet_entry();
    Ok(())
}

fn check(case: &Case, rights: &Rights, filed: &Filed) -> Result<(), Refusal> {
    let may_always = filed.may_always;
    if !may_always && filed.author != Some(rights.id()) {
        return Err(Refusal::Forbidden("withdraw".into()));
    }
    if filed.is_withdrawn {
        return Err(Refusal::NotNow("it has been withdrawn already".into()));
    }
    let withdrawals = &case.runtime.withdrawals;
    let unmoved_from = if rights.is_staff() {
        withdrawals.unmoved_from
    } else {
        withdrawals.shown_unmoved_from
    };
    let has_moved = unmoved_from.is_none_or(|first| filed.sequence < first);
    let obstacle = if case.runtime.legal_hold {
        "the case is under a legal hold"
    } else if !may_always && filed.is_verified {
        "it has been verified, so its author can no longer withdraw it"
    } else if !may_always && has_moved {
        "the case has moved on since, so its author can no longer withdraw it"
    } else {
        return Ok(());
    };
    // One answer for every cause keeps a legal hold from `own` callers.
    let told = if rights.is_staff() {
        obstacle
    } else {
        "it can no longer be withdrawn here; ask the office"
    };
    Err(Refusal::NotNow(told.into()))
}
