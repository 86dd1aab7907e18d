//! Attachments, as far as a case knows them. Their bytes are stored apart.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::calendar::Time;
use crate::case::commands::checks::{act_as, check_open};
use crate::case::draft::Draft;
use crate::case::{BlobId, Case, Refusal, Rights, Visibility};
use crate::definition::{AfterClose, CaseType, DocumentKind};
use crate::names::Role;

pub const MAX_DOCUMENTS: usize = 1000;
const UNKNOWN_MEDIA: &str = "application/octet-stream";
const MAX_NAME_BYTES: usize = 255;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Document {
    pub id: BlobId,
    pub kind: String,
    pub name: String,
    pub media: String,
    pub size: u64,
    pub sha256: String,
    pub uploaded_by: String,
    pub uploaded_at: Time,
    pub verification: Option<Verification>,
    /// The entry of its upload. Zero in format 1.
    #[serde(default)]
    pub sequence: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<BlobId>,
    /// Its name and its bytes are gone. It stays here so that the history can still be shown to those who saw it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_withdrawn: bool,
}

impl Case {
    pub fn documents(&self) -> impl Iterator<Item = &Document> {
        self.runtime
            .documents
            .iter()
            .filter(|document| !document.is_withdrawn)
    }

    pub fn replacement_of(&self, id: BlobId) -> Option<&Document> {
        self.documents()
            .find(|document| document.replaces == Some(id))
    }

    /// The documents that rules go by: those that nothing has replaced.
    pub fn current_documents(&self) -> impl Iterator<Item = &Document> {
        let replaced: HashSet<BlobId> = self
            .documents()
            .filter_map(|document| document.replaces)
            .collect();
        self.documents()
            .filter(move |document| !replaced.contains(&document.id))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Verification {
    pub by: String,
    pub at: Time,
}

/// The media type of an upload. Browsers send `application/octet-stream` for a file whose type they
/// do not know, so then its name decides, if that gives a type that the kind allows.
pub fn media_by_name(kind: Option<&DocumentKind>, declared: String, name: &str) -> String {
    let Some(kind) = kind.filter(|kind| declared == UNKNOWN_MEDIA && !allows(kind, &declared))
    else {
        return declared;
    };
    let mut by_name = mime_guess::from_path(name).iter_raw();
    by_name
        .find(|media| allows(kind, media))
        .map_or(declared, str::to_owned)
}

pub fn allows(kind: &DocumentKind, media: &str) -> bool {
    let matches = |allowed: &String| match allowed.strip_suffix('*') {
        Some(family) => media.starts_with(family),
        None => allowed == media,
    };
    kind.media.is_empty() || kind.media.iter().any(matches)
}

/// Asked before the bytes are taken, and again when they are all there.
pub fn check_upload<'a>(
    case_type: &'a CaseType,
    case: &Case,
    rights: &Rights,
    document: &Document,
) -> Result<&'a DocumentKind, Refusal> {
    let kind = case_type
        .documents
        .get(&document.kind)
        .ok_or(Refusal::Unknown("kind of document"))?;
    let acting = act_as(rights, &kind.upload, "upload")?;
    check_open(case_type, case, Some(AfterClose::Documents))?;
    if !allows(kind, &document.media) {
        return Err(Refusal::UnsupportedMedia(format!(
            "the Content-Type of this kind of document is one of {}",
            kind.media.join(", ")
        )));
    }
    if document.size > kind.max_size.as_u64() {
        return Err(Refusal::TooLarge(kind.max_size));
    }
    if !(1..=MAX_NAME_BYTES).contains(&document.name.len())
        || document.name.contains(char::is_control)
    {
        return Err(Refusal::invalid(
            "",
            format!("`name` must have 1 to {MAX_NAME_BYTES} bytes, and no control characters"),
        ));
    }
    if case.runtime.documents.len() >= MAX_DOCUMENTS {
        return Err(Refusal::NotNow(format!(
            "the case has {MAX_DOCUMENTS} documents already"
        )));
    }
    if let Some(replaced) = document.replaces {
        check_replaceable(case_type, case, &acting, &document.kind, replaced)?;
    }
    Ok(kind)
}

/// Staff may replace any document that they can read, and others only their own.
fn check_replaceable(
    case_type: &CaseType,
    case: &Case,
    acting: &Rights,
    kind: &str,
    id: BlobId,
) -> Result<(), Refusal> {
    let is_theirs = |document: &Document| {
        document.uploaded_by == acting.id()
            || (acting.is_staff() && may_read(case_type, document, acting))
    };
    if !case
        .documents()
        .any(|document| document.id == id && document.kind == kind && is_theirs(document))
    {
        return Err(Refusal::invalid(
            "",
            "`replaces` must be the id of a document of the same kind that is yours to replace",
        ));
    }
    if case.replacement_of(id).is_some() {
        return Err(Refusal::NotNow(
            "that document has been replaced already".into(),
        ));
    }
    Ok(())
}

pub fn may_read(case_type: &CaseType, document: &Document, rights: &Rights) -> bool {
    let is_uploader = document.uploaded_by == rights.id() && !rights.is_operator_alone();
    is_uploader
        || rights
            .reading_roles()
            .any(|(role, visibility)| reads_as(case_type, document, role, visibility))
}

fn readers<'a>(case_type: &'a CaseType, document: &Document) -> Option<&'a Vec<Role>> {
    case_type.documents.get(&document.kind)?.read.as_ref()
}

/// Whether this one role may read a document that someone else uploaded.
pub fn reads_as(
    case_type: &CaseType,
    document: &Document,
    role: &Role,
    visibility: Visibility,
) -> bool {
    match readers(case_type, document) {
        Some(readers) => readers.contains(role),
        None => visibility == Visibility::All,
    }
}

pub fn upload(draft: &mut Draft, rights: &Rights, document: &Document) -> Result<(), Refusal> {
    check_upload(draft.case_type, &draft.case, rights, document)?;
    draft.case.runtime.documents.push(Document {
        uploaded_at: draft.now,
        sequence: draft.case.runtime.entries + 1,
        ..document.clone()
    });
    record(draft, document);
    draft.let_author_withdraw();
    Ok(())
}

pub fn verify(draft: &mut Draft, rights: &Rights, id: BlobId) -> Result<(), Refusal> {
    let case_type = draft.case_type;
    let document = draft
        .case
        .documents()
        .find(|document| document.id == id && may_read(case_type, document, rights));
    let document = document.cloned().ok_or(Refusal::Unknown("document"))?;
    let verifiers = case_type
        .documents
        .get(&document.kind)
        .map_or(&[][..], |kind| &kind.verify);
    let may_verify = rights.roles().any(|(role, visibility)| {
        let reads =
            document.uploaded_by == rights.id() || reads_as(case_type, &document, role, visibility);
        reads && verifiers.contains(role)
    });
    if !may_verify {
        return Err(Refusal::Forbidden("verify".into()));
    }
    check_open(case_type, &draft.case, Some(AfterClose::Documents))?;
    let mut documents = draft.case.runtime.documents.iter_mut();
    if let Some(unverified) = documents.find(|each| each.id == id && each.verification.is_none()) {
        unverified.verification = Some(Verification {
            by: rights.id().into(),
            at: draft.now,
        });
        draft.witness = Some(document.uploaded_by.clone());
        record(draft, &document);
    }
    Ok(())
}

pub(super) fn record(draft: &mut Draft, document: &Document) {
    draft.entry.document = Some(document.id);
    draft.remark(format!("a document of the kind `{}`", document.kind));
    draft.end_entry();
}
