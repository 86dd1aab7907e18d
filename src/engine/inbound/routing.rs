//! Finds an event's case: the one that it names, the one that it opens, or none yet.

use std::sync::Arc;

use uuid::Uuid;

use super::arrival::{Arrival, Cause, Content, Unused};
use crate::case::{
    Case, CaseId, Disposition, Event, Input, MAX_HELD, MessageStatus, admit, is_number, name_key,
    reference_key, reference_name, reference_of,
};
use crate::definition::CaseType;
use crate::engine::commit_loop::{InputResult, Proposal, Submission, Target};
use crate::engine::opening::Opening;
use crate::engine::{Catalog, Engine, Failure, IdempotencyKey, NewCase};
use crate::expr::json::to_text;
use crate::store::{NameClaim, StoreError, Waiting, Write};

pub enum Routed {
    /// It is stored, together with the change of its case.
    Stored(Disposition),
    Unused(Unused),
}

impl From<Disposition> for Routed {
    fn from(disposition: Disposition) -> Self {
        Self::Unused(disposition.into())
    }
}

impl Engine {
    pub(in crate::engine) async fn route(&self, arrival: &mut Arrival) -> Result<Routed, Failure> {
        let routed = self.route_by_own_files(arrival).await?;
        // A new case type often comes with a new peer or envelope, which this instance's configuration lacks.
        let is_from_a_stranger = arrival
            .event()
            .is_none_or(|event| event.peers.is_empty() && event.from_case.is_none());
        if let Routed::Unused(unused) = &routed
            && unused.disposition.status == MessageStatus::Rejected
            && is_from_a_stranger
            && self.catalog.has_grown_since_start()
            && let Some(deferred) = self.defer_for_newer_instance(arrival)
        {
            return Ok(Routed::Unused(deferred));
        }
        Ok(routed)
    }

    async fn route_by_own_files(&self, arrival: &mut Arrival) -> Result<Routed, Failure> {
        let event = match &arrival.content {
            Content::Event(event) => event.clone(),
            Content::Unreadable { reason, .. } => return Ok(Disposition::rejected(reason).into()),
        };
        if let Some(envelope) = arrival.delivery.between_cases.clone() {
            return Box::pin(self.route_between_cases(arrival, event, &envelope)).await;
        }
        if let Some(matched) = arrival.delivery.matched {
            let input = input_of(arrival, event);
            return self
                .apply(arrival, &input, matched.case)
                .await?
                .ok_or(Failure::Conflict);
        }
        let listeners = self.catalog.listeners(&event.kind).await?;
        if self.goes_by_match(&event, &listeners) {
            return Ok(Routed::Unused(
                self.start_broadcast(arrival, &event, &listeners),
            ));
        }
        if listeners.is_empty() {
            return Ok(Disposition::new(
                MessageStatus::Ignored,
                "no case type listens for this type",
            )
            .into());
        }
        let opening = |version: fn(&Catalog, &str) -> Option<Arc<CaseType>>| {
            let mut versions = listeners
                .iter()
                .filter_map(|listener| version(&self.catalog, &listener.name));
            versions.find(|case_type| {
                case_type
                    .events
                    .get(&event.kind)
                    .is_some_and(|rule| rule.create.is_some())
            })
        };
        if let Some(case_type) = opening(Catalog::current) {
            return self.open_by(arrival, event, case_type).await;
        }
        // Holding it for its case would lose it, because it is the very event that opens that case.
        if let Some(case_type) = opening(Catalog::newest) {
            let reason = format!(
                "it opens a `{}`, and this instance's files lack version {} of that",
                case_type.name, case_type.version
            );
            let parked = Disposition::new(MessageStatus::Parked, reason);
            return Ok(Routed::Unused(
                self.defer_for_newer_instance(arrival)
                    .unwrap_or(parked.into()),
            ));
        }
        match self.name_in(&event, &listeners) {
            Ok(name) => self.deliver(arrival, event, &name, &listeners).await,
            Err(disposition) => Ok(disposition.into()),
        }
    }

    /// As `name_in`, as far as that can be told without asking the database.
    pub fn known_name_in(&self, arrival: &Arrival) -> Option<String> {
        let event = arrival.event()?;
        self.name_in(event, &self.catalog.known_listeners(&event.kind)?)
            .ok()
    }

    /// The id, number or reference by which an event names its case.
    fn name_in(&self, event: &Event, listeners: &[Arc<CaseType>]) -> Result<String, Disposition> {
        if let Some(newest) = listeners.first()
            && let Some(rule) = newest.events.get(&event.kind)
        {
            match reference_of(rule, event) {
                Ok(Some(reference)) => return Ok(reference_name(&newest.name, &reference)),
                Ok(None) => {}
                // A wrong sender or a wrong shape is the better reason, if there is one.
                Err(failed) => {
                    return Err(admit(newest, event, self.clock.now())
                        .err()
                        .unwrap_or(failed));
                }
            }
        }
        match &event.subject {
            Some(subject) if Uuid::try_parse(subject).is_ok() || is_number(subject) => {
                Ok(subject.clone())
            }
            _ => Err(Disposition::rejected(
                "its `subject` must be a case's id or number",
            )),
        }
    }

    async fn deliver(
        &self,
        arrival: &mut Arrival,
        event: Arc<Event>,
        name: &str,
        listeners: &[Arc<CaseType>],
    ) -> Result<Routed, Failure> {
        let input = input_of(arrival, event);
        if let Ok(id) = name.parse()
            && let Some(routed) = self.apply(arrival, &input, CaseId(id)).await?
        {
            return Ok(routed);
        }
        arrival.case = None;
        let tenant = arrival.sender.tenant.clone().unwrap_or_default();
        let key = name_key(name);
        let known = self.session().name(&tenant, &key).await?;
        if let Some(id) = known.case {
            return self
                .apply(arrival, &input, id)
                .await?
                .ok_or(Failure::Conflict);
        }
        let event = arrival.event().ok_or(Failure::Conflict)?;
        let claim = NameClaim {
            tenant,
            name: key,
            seen: known.revision,
            case: None,
        };
        self.hold(event, name, claim, listeners).await
    }

    /// Holds an event for a case that does not exist yet, if some version of a type would take it.
    async fn hold(
        &self,
        event: &Event,
        name: &str,
        claim: NameClaim,
        listeners: &[Arc<CaseType>],
    ) -> Result<Routed, Failure> {
        let mut refusal = Some(Disposition::rejected(
            "it is a reply about a case that does not exist",
        ));
        for case_type in listeners
            .iter()
            .filter(|case_type| !case_type.is_reply(&event.kind))
        {
            refusal = admit(case_type, event, self.clock.now()).err();
            if refusal.is_none() {
                break;
            }
        }
        if let Some(refusal) = refusal {
            return Ok(refusal.into());
        }
        // Each held event raises the name's revision, so below the limit there is no need to count.
        if claim.seen as usize >= MAX_HELD
            && self
                .session()
                .held_for(&claim.tenant, &claim.name)
                .await?
                .count
                >= MAX_HELD
        {
            return Ok(Disposition::new(
                MessageStatus::Parked,
                format!("{MAX_HELD} events wait for this case already"),
            )
            .into());
        }
        Ok(Routed::Unused(Unused {
            waiting: Some(Waiting::ForCase {
                name: name.into(),
                event: to_text(event),
            }),
            claim: Some(claim),
            ..Disposition::new(MessageStatus::Held, "its case does not exist yet").into()
        }))
    }

    /// Gives nothing if there is no such case in the tenant that the message names, or if the input has no effect.
    pub(in crate::engine) async fn apply(
        &self,
        arrival: &mut Arrival,
        input: &Input,
        id: CaseId,
    ) -> Result<Option<Routed>, Failure> {
        arrival.case = Some(id);
        // Each try would keep the inbox waiting, and this message would overtake those that were deferred.
        if matches!(arrival.cause, Cause::Received) && self.writer.is_held_up(id) {
            return Err(StoreError::Busy.into());
        }
        let wanted = |case: &Case| arrival.may_be_about(case);
        let outcome = self
            .drive_message(
                Target::Stored {
                    id,
                    wanted: &wanted,
                },
                arrival,
                input,
            )
            .await?;
        if let InputResult::Dismissed(basis, _) = &outcome {
            arrival.attribute_to(&basis.case);
        }
        Ok(routed(outcome))
    }

    async fn open_by(
        &self,
        arrival: &mut Arrival,
        event: Arc<Event>,
        case_type: Arc<CaseType>,
    ) -> Result<Routed, Failure> {
        let admitted = admit(&case_type, &event, self.clock.now());
        let reference = match admitted.and_then(|rule| reference_of(rule, &event)) {
            Ok(reference) => reference,
            Err(disposition) => return Ok(disposition.into()),
        };
        let tenant = event.tenant.clone().unwrap_or_default();
        let source = event.source.clone();
        let new_case = NewCase::new(&tenant, &source, reference.as_deref());
        let opening = Opening::new(self, case_type.clone(), new_case).await?;
        let input = input_of(arrival, event);
        arrival.case = None;
        let routed = match self
            .drive_message(Target::New(Box::new(opening)), arrival, &input)
            .await
        {
            Err(Failure::Duplicate(_)) => {
                Disposition::new(MessageStatus::Duplicate, "a case with its reference exists")
                    .into()
            }
            outcome => routed(outcome?).ok_or(Failure::Conflict)?,
        };
        // An operator finds it under the case that it repeats.
        if let Routed::Unused(_) = routed
            && let Some(reference) = &reference
        {
            let key = reference_key(&case_type.name, reference);
            arrival.case = self.session().name(&tenant, &key).await?.case;
        }
        Ok(routed)
    }

    pub(super) async fn drive_message(
        &self,
        target: Target<'_>,
        arrival: &Arrival,
        input: &Input,
    ) -> Result<InputResult, Failure> {
        let attach = |proposal: &Proposal, write: &mut Write| {
            arrival.record_with_case(
                write,
                &proposal.after,
                &proposal.disposition,
                self.clock.now(),
            );
            // An event that is parked can still take effect, when it is retried.
            write
                .key
                .take_if(|_| proposal.disposition.status != MessageStatus::Applied);
            Ok(())
        };
        self.drive(
            target,
            Submission {
                input,
                key: arrival.delivery.matched.map(IdempotencyKey::of_match),
                attach: &attach,
            },
        )
        .await
    }
}

pub(super) fn input_of(arrival: &Arrival, event: Arc<Event>) -> Input {
    match &arrival.cause {
        Cause::Retried { by, .. } => Input::Event(event, Some(Box::new(by.clone()))),
        Cause::Received | Cause::Deferred { .. } => Input::Event(event, None),
    }
}

pub(super) fn routed(outcome: InputResult) -> Option<Routed> {
    match outcome {
        InputResult::Committed(proposal) => Some(Routed::Stored(proposal.disposition)),
        InputResult::Repeat => Some(Routed::Unused(Unused::repeat())),
        InputResult::Dismissed(_, disposition) => Some(disposition.into()),
        InputResult::Refused(_, refusal) => {
            Some(Disposition::new(MessageStatus::Parked, refusal).into())
        }
        InputResult::Unchanged | InputResult::NoSuchCase => None,
    }
}
