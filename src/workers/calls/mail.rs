//! One try of a mail: puts it together, with its documents, and hands it to the server.

use futures_util::TryStreamExt;
use itertools::Itertools;
use lettre::Message;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::message::{Attachment, Mailbox, MessageBuilder, MultiPart, SinglePart};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::{bare_call, database_failed};
use crate::calendar::Time;
use crate::case::{BlobId, CallOutcome, Document};
use crate::definition::{NO_ADDRESS, mail_address};
use crate::engine::Engine;
use crate::expr::json::plain;
use crate::message::Call;
use crate::peers::{self, CallError, Medium};

/// Of one mail's documents together. Encoded, they take a third more, and few servers accept above 25 MB.
const MAX_ATTACHED_BYTES: u32 = 18_000_000;

pub struct Mailer {
    /// Counts the bytes of the documents in the mails that are under way. A mail holds about three copies of them.
    attached_bytes: Semaphore,
}

impl Default for Mailer {
    fn default() -> Self {
        Self {
            attached_bytes: Semaphore::new(MAX_ATTACHED_BYTES as usize),
        }
    }
}

impl Mailer {
    pub async fn send(
        &self,
        engine: &Engine,
        call: &Call,
        date: Time,
        wanted: &[BlobId],
    ) -> Result<CallOutcome, CallError> {
        let settings = engine.config.peers.get(&call.peer);
        let sender = settings.and_then(|peer| {
            Some((
                peer.from.as_ref()?.parse::<Mailbox>().ok()?,
                peer.deadline().0,
            ))
        });
        let (from, deadline) =
            sender.ok_or_else(|| CallError::unsent("it has no `smtp` in the configuration"))?;
        let message_id = format!("<{}@{}>", call.id, from.email.domain());
        let headers = match headers(&call.body, from, &message_id, date) {
            Ok(headers) => headers,
            Err(reason) => return Ok(CallOutcome::Impossible(reason.into())),
        };

        // The case is read again, since a document may have been withdrawn after the first try.
        let case = engine.load(call.case).await.map_err(database_failed)?;
        let documents = case.iter().flat_map(|case| case.documents());
        let documents: Vec<Document> = documents
            .filter(|each| wanted.contains(&each.id))
            .cloned()
            .collect();
        drop(case);
        if documents.len() < wanted.len() {
            return Ok(CallOutcome::Impossible(
                "a document that it attaches has been withdrawn".into(),
            ));
        }
        let bytes =
            u32::try_from(documents.iter().map(|each| each.size).sum::<u64>()).unwrap_or(u32::MAX);
        if bytes > MAX_ATTACHED_BYTES {
            return Ok(CallOutcome::Impossible(format!(
                "its documents have more than {MAX_ATTACHED_BYTES} bytes together"
            )));
        }
        let _room = match bytes {
            0 => None,
            _ => Some(
                tokio::time::timeout(deadline / 2, self.attached_bytes.acquire_many(bytes))
                    .await
                    .map_err(|_| CallError::unsent("too many large mails are under way"))?,
            ),
        };

        let text = SinglePart::plain(plain(&call.body["text"]));
        let mail = if documents.is_empty() {
            headers.singlepart(text)
        } else {
            let mut parts = MultiPart::mixed().singlepart(text);
            for document in &documents {
                parts = parts.singlepart(attachment(engine, document).await?);
            }
            headers.multipart(parts)
        };
        let mail = match mail {
            Ok(mail) => mail,
            Err(error) => {
                return Ok(CallOutcome::Impossible(format!(
                    "no mail can be made of this: {error}"
                )));
            }
        };

        let sending = peers::Call {
            idempotency_key: Some(message_id.clone()),
            ..bare_call(call, Medium::Mail(&mail), "")
        };
        let response = engine.peers.call(&sending).await?;
        match response.status {
            status @ 400..500 => Err(CallError::unsent(format!("it answered {status}"))),
            status @ 500.. => {
                // Servers repeat the address, and an operator reads this reason without being shown the case's data.
                let said = plain(&response.json().unwrap_or_default()["reason"]);
                let reason = said
                    .split(' ')
                    .map(|word| {
                        if word.contains('@') {
                            "(address)"
                        } else {
                            word
                        }
                    })
                    .join(" ");
                Ok(CallOutcome::Refused {
                    status,
                    body: json!({"status": status, "reason": reason}),
                })
            }
            _ => {
                let ids: Vec<BlobId> = documents.iter().map(|document| document.id).collect();
                Ok(CallOutcome::Accepted(
                    json!({"messageId": message_id, "documents": ids}),
                ))
            }
        }
    }
}

/// Each recipient is parsed as one bare address, and the subject becomes one line, so that neither can add anything.
fn headers(
    mail: &Value,
    from: Mailbox,
    message_id: &str,
    date: Time,
) -> Result<MessageBuilder, &'static str> {
    let mut builder = Message::builder()
        .from(from)
        .message_id(Some(message_id.into()))
        .date(date.into())
        .subject(plain(&mail["subject"]).replace(char::is_control, " "))
        // This keeps out-of-office replies away (RFC 3834).
        .raw_header(HeaderValue::new(
            HeaderName::new_from_ascii_str("Auto-Submitted"),
            "auto-generated".into(),
        ));
    for recipient in mail["to"].as_array().into_iter().flatten() {
        builder = builder.to(mail_address(recipient).ok_or(NO_ADDRESS)?.into());
    }
    Ok(builder)
}

async fn attachment(engine: &Engine, document: &Document) -> Result<SinglePart, CallError> {
    let bytes: Vec<u8> = engine
        .read_blob(document.id)
        .try_concat()
        .await
        .map_err(database_failed)?;
    let media = ContentType::parse(&document.media)
        .or_else(|_| ContentType::parse("application/octet-stream"));
    let media = media.map_err(|error| CallError::unsent(error.to_string()))?;
    Ok(Attachment::new(document.name.clone()).body(bytes, media))
}
