//! One message on its way into the inbox, or through it again, and the rows that record what became of it.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use uuid::Uuid;

use crate::calendar::Time;
use crate::case::{Case, CaseId, Disposition, Event, InboxId, MessageStatus, Retry};
use crate::config::Config;
use crate::engine::rows::message_state;
use crate::expr::JsonText;
use crate::message::{self, CaseEnvelope, Delivery, Sender, Unreadable};
use crate::store::{
    BroadcastRow, MessageRow, MessageState, NameClaim, Settlement, StoredMessage, Waiting, Write,
};

pub struct Arrival {
    pub record: InboxId,
    pub delivery: Arc<Delivery>,
    pub content: Content,
    /// Its `tenant` becomes that of its case, once that is found.
    pub sender: Sender,
    /// The case that it names, which need not exist.
    pub case: Option<CaseId>,
    pub cause: Cause,
    /// It has been stored to be tried again.
    pub is_deferred: bool,
}

pub enum Content {
    Event(Arc<Event>),
    /// With as much of its data as could be found.
    Unreadable {
        reason: String,
        data: Value,
    },
}

/// Why a message is being taken in. A stored one is settled only at the `revision` at which it was read.
pub enum Cause {
    Received,
    Retried { revision: i32, by: Retry },
    Deferred { revision: i32, received_at: Time },
}

/// A message that changes no case, and is still to be stored.
pub struct Unused {
    pub disposition: Disposition,
    pub waiting: Option<Waiting>,
    /// Makes holding it for a name serial with opening a case under that name.
    pub claim: Option<NameClaim>,
    /// What a parent is told in place of its child.
    pub answer: Option<Box<(CaseEnvelope, JsonText)>>,
    /// For an event with `match`: the line in which it goes to its cases.
    pub broadcast_line: Option<Uuid>,
}

impl From<Disposition> for Unused {
    fn from(disposition: Disposition) -> Self {
        Self {
            disposition,
            waiting: None,
            claim: None,
            answer: None,
            broadcast_line: None,
        }
    }
}

impl Unused {
    pub fn repeat() -> Self {
        Disposition::new(
            MessageStatus::Duplicate,
            "its `source` and `id` were seen before",
        )
        .into()
    }
}

impl Arrival {
    pub fn new(record: InboxId, delivery: Arc<Delivery>, config: &Config) -> Self {
        let (mut sender, content) = match message::read(&delivery, record, config) {
            Ok(event) => (Sender::from(&event), Content::Event(Arc::new(event))),
            Err(Unreadable {
                sender,
                reason,
                data,
            }) => (
                *sender,
                Content::Unreadable {
                    reason,
                    data: *data,
                },
            ),
        };
        // Also for a message that gets no further, so that erasing the case finds it.
        let mut case = sender
            .subject
            .as_ref()
            .and_then(|subject| subject.parse().ok())
            .map(CaseId);
        if let Some(matched) = delivery.matched {
            case = Some(matched.case);
            // The original has used up the id, and each case's copy needs one of its own.
            sender.id = sender.id.map(|id| format!("{id}/{}", matched.case));
        }
        Self {
            record,
            delivery,
            content,
            sender,
            case,
            cause: Cause::Received,
            is_deferred: false,
        }
    }

    /// A stored message stays within the tenant that it was filed under, whatever it would find now.
    pub fn of_stored(
        stored: &StoredMessage,
        delivery: Delivery,
        cause: Cause,
        config: &Config,
    ) -> Self {
        let mut arrival = Self::new(InboxId(stored.id), Arc::new(delivery), config);
        arrival.cause = cause;
        if !stored.unattributed {
            arrival.sender.tenant = Some(stored.tenant.clone());
            if let Content::Event(event) = &mut arrival.content {
                Arc::make_mut(event).tenant = Some(stored.tenant.clone());
            }
        }
        arrival
    }

    /// Stores it to be tried again after `pause`. A message between cases stays pending, so that nothing discards it.
    pub fn deferred(&self, reason: impl ToString, pause: Duration) -> Unused {
        let status = match self.delivery.between_cases {
            Some(_) => MessageStatus::Pending,
            None => MessageStatus::Held,
        };
        Unused {
            waiting: Some(Waiting::ForRetry(pause)),
            ..Disposition::new(status, reason).into()
        }
    }

    pub fn event(&self) -> Option<&Event> {
        match &self.content {
            Content::Event(event) => Some(event),
            Content::Unreadable { .. } => None,
        }
    }

    /// Whether the case is in the tenant that the message names, if it names one.
    pub fn may_be_about(&self, case: &Case) -> bool {
        self.sender
            .tenant
            .as_ref()
            .is_none_or(|tenant| *tenant == case.tenant)
    }

    pub fn attribute_to(&mut self, case: &Case) {
        self.case = Some(case.id);
        self.sender.tenant = Some(case.tenant.clone());
    }

    /// Adds its record to the write that changes its case, which is `changed` after it.
    pub fn record_with_case(
        &self,
        write: &mut Write,
        changed: &Case,
        disposition: &Disposition,
        now: Time,
    ) {
        let sender = Sender {
            tenant: Some(changed.tenant.clone()),
            ..self.sender.clone()
        };
        let state = message_state(self.record, &sender, Some(changed.id), disposition.clone());
        let delivery = (!changed.runtime.erased).then(|| self.delivery.clone());
        self.add_record(
            write,
            MessageRow {
                state,
                sender,
                delivery,
                mentions: Vec::new(),
            },
            now,
        );
    }

    /// The write that stores it without changing a case.
    pub fn record_alone(&self, unused: &Unused, mentions: Vec<String>, now: Time) -> Write {
        let mut write = Write {
            names: unused.claim.iter().cloned().collect(),
            case_messages: unused.answer.as_deref().cloned().into_iter().collect(),
            broadcast: unused.broadcast_line.map(|line| BroadcastRow {
                message: self.record,
                line,
            }),
            ..Write::default()
        };
        let state = MessageState {
            waiting: unused.waiting.clone(),
            ..message_state(
                self.record,
                &self.sender,
                self.case,
                unused.disposition.clone(),
            )
        };
        let row = MessageRow {
            state,
            sender: self.sender.clone(),
            delivery: Some(self.delivery.clone()),
            mentions,
        };
        self.add_record(&mut write, row, now);
        write
    }

    fn add_record(&self, write: &mut Write, row: MessageRow, now: Time) {
        write.outbox.extend(message::error_event(
            &row.sender,
            &row.state.disposition,
            now,
        ));
        let (revision, handled) = match &self.cause {
            Cause::Received => {
                write.message = Some(row);
                return;
            }
            Cause::Retried { revision, by } => (*revision, Some(handled("retry", by, now))),
            Cause::Deferred { revision, .. } => (*revision, None),
        };
        write.settlements.push(Settlement {
            state: row.state,
            seen: Some(revision),
            handled,
        });
    }
}

/// What an operator did with a message, as its record keeps it.
pub fn handled(action: &str, by: &Retry, at: Time) -> String {
    json!({"action": action, "by": by.operator, "reason": by.reason, "at": at}).to_string()
}
