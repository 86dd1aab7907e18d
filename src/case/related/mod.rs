//! Cases that belong together. A change is about one case, so what it does to another travels as a message.

pub mod children;
pub mod links;

use uuid::Uuid;

use crate::case::draft::Draft;
use crate::case::saga::Received;
use crate::case::saga::inbound_events::apply_peer_event;
use crate::case::{
    CaseId, CaseMessage, Disposition, Event, FromCase, MessageId, MessageStatus, Purpose,
};
use crate::expr::JsonText;

/// What a message from another case does to this one.
pub fn receive(draft: &mut Draft, event: &Event, from: &FromCase) -> Received {
    match &from.purpose {
        Purpose::Link { name, back } => links::follow_link(draft, &from.case, name, back),
        Purpose::Unlink { name } => links::follow_unlink(draft, from.case.id, name),
        Purpose::Fact { link, kind } => {
            if draft.case.link_to(link, from.case.id).is_none() {
                ignored("the two cases are no longer linked")
            } else if !draft.case_type.hears_through(link, kind) {
                ignored("the case's version does not listen for this")
            } else {
                apply_peer_event(draft, event)
            }
        }
        Purpose::Open {
            request,
            step,
            depth,
            ..
        } => children::open(draft, event, &from.case, *request, step, *depth),
        Purpose::AskAgain { .. } => children::answer_again(draft),
        Purpose::Undo { request, action } => children::undo(draft, from.case.id, *request, action),
        Purpose::Closed { .. }
        | Purpose::NotOpened { .. }
        | Purpose::Undone { .. }
        | Purpose::NotUndone { .. } => children::take_answer(draft, event, from),
    }
}

fn ignored(reason: &str) -> Received {
    Received::Dismissed(Disposition::new(MessageStatus::Ignored, reason))
}

impl Draft<'_> {
    pub fn tell(&mut self, to: CaseId, purpose: Purpose, data: JsonText) {
        // The ids must rise even if two changes fall into one millisecond, or on instances whose clocks differ.
        let after_last = self
            .case
            .runtime
            .last_message
            .map(|last| Uuid::from_u128(last.0.as_u128().saturating_add(1)));
        let id = MessageId(self.make_timed_id().max(after_last.unwrap_or_default()));
        self.case.runtime.last_message = Some(id);
        let trace = self.entry.origin.trace.clone();
        self.case_messages.push(CaseMessage {
            id,
            to,
            purpose,
            data,
            trace,
        });
    }

    /// The engine, which knows the other types, leaves out the messages that none of their versions listens for.
    pub fn tell_linked_cases(&mut self, kind: &str, data: &JsonText) {
        for link in &self.case.runtime.links.clone() {
            let purpose = Purpose::Fact {
                link: link.back.clone(),
                kind: kind.into(),
            };
            self.tell(link.case.id, purpose, data.clone());
        }
    }
}
