//! Stores a peer's answer as a document, a chunk at a time. It is the case's only once the step's result is committed.

use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::database_failed;
use crate::case::{BlobId, CASEWORK, CallOutcome, Document, Refusal, allows};
use crate::definition::DocumentKind;
use crate::engine::{DocumentUpload, Engine, Failure};
use crate::message::Call;
use crate::peers::{CallError, Download, Response};
use crate::store::CHUNK_BYTES;

pub async fn store(
    engine: &Engine,
    call: &Call,
    kind_name: &str,
    response: Response,
) -> Result<CallOutcome, CallError> {
    let Some(mut download) = response.download.filter(|download| !download.is_packed()) else {
        return Ok(unusable("it is a redirect, or is compressed"));
    };
    let case = engine.load(call.case).await.map_err(database_failed)?;
    let case = case.ok_or_else(|| database_failed(Failure::NotFound("case")))?;
    let case_type = engine.catalog.of(&case).await.map_err(database_failed)?;
    let media = download
        .media_type()
        .unwrap_or_else(|| "application/octet-stream".into());
    let Some(kind) = case_type
        .documents
        .get(kind_name)
        .filter(|kind| allows(kind, &media))
    else {
        return Ok(unusable(format!(
            "the kind `{kind_name}` does not take {media}"
        )));
    };
    let document = Document {
        id: BlobId(Uuid::nil()),
        kind: kind_name.into(),
        name: format!("{}-{kind_name}{}", case.number, extension_of(&media)),
        media,
        size: 0,
        sha256: String::new(),
        uploaded_by: CASEWORK.into(),
        uploaded_at: engine.clock.now(),
        verification: None,
        sequence: 0,
        replaces: None,
        is_withdrawn: false,
    };
    drop(case);
    let mut upload = DocumentUpload::begin(engine, call.case, document)
        .await
        .map_err(database_failed)?;
    let outcome = receive(&mut download, &mut upload, kind).await;
    if !matches!(outcome, Ok(CallOutcome::Delivered(_))) {
        upload.abandon().await;
    }
    outcome
}

async fn receive(
    download: &mut Download,
    upload: &mut DocumentUpload<'_>,
    kind: &DocumentKind,
) -> Result<CallOutcome, CallError> {
    let (mut digest, mut size) = (Sha256::new(), 0);
    loop {
        let chunk = download.next_chunk(CHUNK_BYTES as usize).await?;
        if chunk.is_empty() {
            let document = upload.document(hex::encode(digest.finalize()));
            return Ok(document.map_or_else(unusable, |document| {
                CallOutcome::Delivered(Box::new(document))
            }));
        }
        size += chunk.len() as u64;
        if size > kind.max_size.as_u64() {
            return Ok(unusable(Refusal::TooLarge(kind.max_size)));
        }
        digest.update(&chunk);
        match upload.append(&chunk).await {
            Err(Failure::Refused(refusal)) => return Ok(unusable(refusal)),
            appended => appended.map_err(database_failed)?,
        }
    }
}

fn unusable(reason: impl std::fmt::Display) -> CallOutcome {
    CallOutcome::Impossible(format!("the peer's answer cannot be attached: {reason}"))
}

/// With its dot. A media type has several, in no useful order, so one that is also its subtype comes first.
fn extension_of(media: &str) -> String {
    let known = mime_guess::get_mime_extensions_str(media).unwrap_or_default();
    let usual = known
        .iter()
        .find(|each| media.ends_with(&format!("/{each}")) || ["txt", "bin"].contains(each));
    usual
        .or(known.first())
        .map(|extension| format!(".{extension}"))
        .unwrap_or_default()
}
