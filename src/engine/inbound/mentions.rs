//! Finds the numbers and references that an unused message mentions, so that erasing such a case wipes it too.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::arrival::{Arrival, Content};
use crate::case::{Event, is_number, is_reference, reference_key, reference_of};
use crate::engine::{Engine, Failure};

const LINKED_AT_ONCE: usize = 200;

impl Engine {
    /// As `name_key`s. The message need not be valid, nor of a known type: its subject may be a number or a reference,
    /// and any rule for the same peer may find a reference in it.
    pub(in crate::engine) fn mentions(&self, arrival: &Arrival) -> Vec<String> {
        let event = as_event(arrival);
        let subject = event
            .subject
            .as_deref()
            .filter(|subject| is_reference(subject));
        let mut keys = BTreeSet::new();
        if let Some(number) = subject.filter(|subject| is_number(subject)) {
            keys.insert(number.to_owned());
        }
        for case_type in self.catalog.every_version(None) {
            // A subject that is an id is recorded as the message's case. It is too common to mention for every type.
            if let Some(subject) = subject.filter(|subject| uuid::Uuid::try_parse(subject).is_err())
            {
                keys.insert(reference_key(&case_type.name, subject));
            }
            for (kind, rule) in &case_type.events {
                let peer = rule
                    .peer
                    .as_ref()
                    .and_then(|name| self.config.peers.get_key_value(name));
                let is_of_sender =
                    peer.is_some_and(|(name, peer)| peer.source(name) == event.source);
                if (is_of_sender || *kind == event.kind)
                    && let Ok(Some(reference)) = reference_of(rule, &event)
                {
                    keys.insert(reference_key(&case_type.name, &reference));
                }
            }
        }
        keys.into_iter().collect()
    }

    /// Records the mentions of one batch of the messages that format 1 stored. Tells whether there may be more.
    pub async fn link_old_messages(&self) -> Result<bool, Failure> {
        let unlinked = self.session().unlinked_messages(LINKED_AT_ONCE).await?;
        if unlinked.is_empty() {
            return Ok(false);
        }
        let mut linked = Vec::new();
        for (record, delivery) in unlinked {
            let arrival =
                delivery.map(|delivery| Arrival::new(record, Arc::new(delivery), &self.config));
            linked.push((
                record,
                arrival
                    .map(|arrival| self.mentions(&arrival))
                    .unwrap_or_default(),
            ));
            tokio::task::yield_now().await;
        }
        self.session().link_messages(&linked).await?;
        Ok(true)
    }
}

/// The event, or as much of one as an unreadable message has.
fn as_event(arrival: &Arrival) -> Cow<'_, Event> {
    let sender = &arrival.sender;
    match &arrival.content {
        Content::Event(event) => Cow::Borrowed(event),
        Content::Unreadable { data, .. } => Cow::Owned(Event {
            record: arrival.record,
            id: sender.id.clone().unwrap_or_default(),
            source: sender.source.clone().unwrap_or_default(),
            kind: sender.kind.clone().unwrap_or_default(),
            subject: sender.subject.clone(),
            tenant: sender.tenant.clone(),
            time: None,
            expires_at: None,
            causation_id: None,
            trace: sender.trace.clone(),
            peers: Vec::new(),
            from_case: None,
            data: data.clone(),
        }),
    }
}
