//! Routes a message from another case. It names its case by id, and may be the one that opens it.

use std::sync::Arc;

use super::arrival::{Arrival, Cause, Unused};
use super::routing::{Routed, input_of, routed};
use crate::case::{
    CASEWORK, CaseMessage, Disposition, Event, MessageId, MessageStatus, OtherCase, Purpose,
    answer_for_absent_child,
};
use crate::engine::commit_loop::Target;
use crate::engine::opening::Opening;
use crate::engine::{Engine, Failure, NewCase};
use crate::expr::JsonText;
use crate::message::CaseEnvelope;

impl Engine {
    pub(super) async fn route_between_cases(
        &self,
        arrival: &mut Arrival,
        event: Arc<Event>,
        envelope: &CaseEnvelope,
    ) -> Result<Routed, Failure> {
        let input = input_of(arrival, event);
        if let Some(routed) = self.apply(arrival, &input, envelope.to).await? {
            return Ok(routed);
        }
        let Purpose::Open { type_name, .. } = &envelope.from.purpose else {
            return Ok(self.without_child(
                envelope,
                Disposition::new(MessageStatus::Ignored, "its case does not exist"),
            ));
        };
        if let Cause::Retried { .. } = arrival.cause {
            let refusal = Disposition::rejected(
                "a child is opened only while its parent waits; retry its step",
            );
            return Ok(self.without_child(envelope, refusal));
        }
        let Some(case_type) = self.catalog.current(type_name) else {
            return Ok(match self.defer_for_newer_instance(arrival) {
                Some(deferred) => Routed::Unused(deferred),
                None => self.without_child(
                    envelope,
                    Disposition::rejected(format!("there is no case type `{type_name}`")),
                ),
            });
        };
        let opening = Opening::new(
            self,
            case_type,
            NewCase::new(&envelope.tenant, CASEWORK, None),
        )
        .await?;
        let target = Target::New(Box::new(opening.with_id(envelope.to)));
        let refusal = match self
            .drive_message(target, arrival, &input)
            .await
            .map(routed)
        {
            Ok(Some(Routed::Unused(unused))) => unused.disposition,
            Ok(stored) => return stored.ok_or(Failure::Conflict),
            // Parking it would leave the parent waiting for a case on which no attention can be raised.
            Err(failure) if failure.is_lasting() => Disposition::rejected(failure.for_history()),
            Err(failure) => return Err(failure),
        };
        Ok(self.without_child(envelope, refusal))
    }

    /// The answer is stored together with what became of the message.
    fn without_child(&self, envelope: &CaseEnvelope, disposition: Disposition) -> Routed {
        let answer = answer_for_absent_child(&envelope.from.purpose, &disposition);
        Routed::Unused(Unused {
            answer: answer.map(|answer| Box::new(self.answer_to(envelope, answer))),
            ..disposition.into()
        })
    }

    fn answer_to(
        &self,
        asked: &CaseEnvelope,
        (purpose, data): (Purpose, JsonText),
    ) -> (CaseEnvelope, JsonText) {
        let message = CaseMessage {
            id: MessageId(self.clock.new_id()),
            to: asked.from.case.id,
            purpose,
            data,
            trace: asked.trace.clone(),
        };
        let absent = OtherCase {
            id: asked.to,
            number: String::new(),
            type_name: String::new(),
            type_version: 0,
        };
        CaseEnvelope::wrap(message, &absent, &asked.tenant, self.clock.now())
    }
}
