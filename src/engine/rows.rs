//! Turns a change into the rows that store it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::Engine;
use super::idempotency::digest;
use crate::case::{
    BlobId, Case, CaseId, CaseMessage, Change, Disposition, Event, InboxId, OtherCase, Purpose,
    SearchTerm, private_reference_key, reference_key, terms,
};
use crate::expr::json::to_text;
use crate::expr::{JsonText, footprint};
use crate::message::{self, CaseEnvelope, Sendable, Sender};
use crate::names::DEFAULT_TENANT;
use crate::store::{
    CaseRow, ErasureRow, HistoryRow, MessageState, Replaced, Settlement, StoredCase, Write,
    split_parts, weight_of,
};

impl Engine {
    /// Gives the changed case, and its rows.
    pub(super) fn rows_of(&self, change: Change, before: &StoredCase) -> (Arc<Case>, Write) {
        let mut case = change.case;
        let (progress, parts) = split_parts(&before.case, &mut case);
        let case = Arc::new(case);
        let mut write = Write::default();
        for entry in &change.entries {
            write.history.push(HistoryRow {
                case: case.id,
                sequence: entry.sequence,
                is_note: entry.is_note,
                happened_at: entry.entered_at.unwrap_or(entry.at),
                entered: entry.to.clone(),
                starts_over: entry.starts_over,
                entry: to_text(entry),
            });
            for fact in &entry.content.facts {
                let fact = message::fact(&case, entry, fact);
                for (name, webhook) in &self.config.webhooks {
                    if webhook.takes(&fact.tenant, &fact.kind) {
                        write.webhook_messages.push((name.clone(), fact.clone()));
                    }
                }
                write.outbox.push(fact);
            }
        }
        for request in change.requests {
            match message::request(&case, request) {
                Some(Sendable::Message(message)) => write.outbox.push(message),
                Some(Sendable::Call(call)) => write.calls.push(call),
                None => {}
            }
        }
        write.case_messages = self.envelopes_of(&case, change.case_messages);
        for (event, disposition) in change.released {
            let sender = sender_for(&case, &event);
            write.outbox.extend(message::error_event(
                &sender,
                &disposition,
                self.clock.now(),
            ));
            write
                .settlements
                .push(settlement_of(&case, &event, disposition));
        }
        let mut row = self.case_row(case.clone(), progress, before);
        row.parts = parts;
        row.withdrawal = change.withdraws;
        if change.erases {
            row.erasure = Some(erasure_row(&before.case));
        }
        write.case = Some(row);
        (case, write)
    }

    /// Leaves out the facts that no version of the linked case's type listens for.
    fn envelopes_of(
        &self,
        case: &Case,
        mut messages: Vec<CaseMessage>,
    ) -> Vec<(CaseEnvelope, JsonText)> {
        if messages.is_empty() {
            return Vec::new();
        }
        let linked: HashMap<CaseId, &OtherCase> = case
            .runtime
            .links
            .iter()
            .map(|link| (link.case.id, &link.case))
            .collect();
        messages.retain(
            |message| match (&message.purpose, linked.get(&message.to)) {
                (Purpose::Fact { link, kind }, Some(other)) => {
                    self.catalog.may_hear(other, link, kind)
                }
                _ => true,
            },
        );
        let (sender, now) = (OtherCase::from(case), self.clock.now());
        messages
            .into_iter()
            .map(|message| CaseEnvelope::wrap(message, &sender, &case.tenant, now))
            .collect()
    }

    fn case_row(&self, case: Arc<Case>, progress: String, stored: &StoredCase) -> CaseRow {
        let before = &*stored.case;
        let is_new = before.is_unopened();

        CaseRow {
            data: has_new_data(before, &case).then(|| to_text(&case.data)),
            stamp: rand::random(),
            weight: weight_of(&progress)
                + footprint(&case.data)
                + case.runtime.stored_apart.unwrap_or(0),
            progress,
            parts: Vec::new(),
            replaces: (!is_new).then(|| Replaced {
                stamp: stored.stamp,
                counted_as: before.into(),
            }),
            terms: self.new_terms(before, &case),
            adopts: new_document(before, &case),
            erasure: None,
            withdrawal: None,
            case,
        }
    }

    /// Nothing if the stored ones are right.
    fn new_terms(&self, before: &Case, case: &Case) -> Option<BTreeSet<SearchTerm>> {
        let case_type = self.catalog.version(&case.type_name, case.type_version)?;
        let is_outdated = before.is_unopened()
            || before.runtime.indexed_as != case.runtime.indexed_as
            || before.type_version != case.type_version || before.runtime.team != case.runtime.team
|| before.awaits_reply() != case.awaits_reply()
            // Each term holds this time, which an import that replaces the case can change.
            || before.created_at != case.created_at
            // The stored terms can include those of fields that are no longer searched.
            || before.runtime.erased != case.runtime.erased;
        let has_task_terms = case_type.tasks().next().is_some();
        if !is_outdated && !has_new_data(before, case) && !has_task_terms {
            return None;
        }
        let after = terms(&case_type, case);
        (is_outdated || terms(&case_type, before) != after).then_some(after)
    }
}

fn has_new_data(before: &Case, case: &Case) -> bool {
    before.is_unopened() || !Arc::ptr_eq(&before.data, &case.data)
}

/// A change adds at most one document, at the end.
fn new_document(before: &Case, case: &Case) -> Option<BlobId> {
    let added = case.runtime.documents.get(before.runtime.documents.len())?;
    Some(added.id)
}

fn erasure_row(before: &Case) -> ErasureRow {
    let key_of = |reference| {
        if before.runtime.private_reference {
            private_reference_key(&before.type_name, reference, &before.created_by)
        } else {
            reference_key(&before.type_name, reference)
        }
    };
    ErasureRow {
        sequence: before.runtime.entries,
        reference_key: before.reference.as_deref().map(key_of),
    }
}

fn sender_for(case: &Case, event: &Event) -> Sender {
    Sender {
        tenant: Some(case.tenant.clone()),
        ..Sender::from(event)
    }
}

/// The new state of a stored event that this case holds, or has held.
pub(super) fn settlement_of(case: &Case, event: &Event, disposition: Disposition) -> Settlement {
    Settlement {
        state: message_state(
            event.record,
            &sender_for(case, event),
            Some(case.id),
            disposition,
        ),
        seen: None,
        handled: None,
    }
}

pub(super) fn message_state(
    id: InboxId,
    sender: &Sender,
    case: Option<CaseId>,
    disposition: Disposition,
) -> MessageState {
    let mut identity = None;
    if disposition.status.uses_up_id()
        && let Some(source) = &sender.source
        && let Some(event_id) = &sender.id
    {
        let tenant = sender.tenant.as_deref().unwrap_or(DEFAULT_TENANT);
        identity = Some(digest(&[tenant, source, event_id]));
    }
    MessageState {
        id,
        identity,
        case,
        tenant: sender.tenant.clone(),
        disposition,
        waiting: None,
    }
}
