//! Peers' messages: each finds its case and is stored with what became of it, whatever it holds.

use std::sync::Arc;

use futures_util::future::join_all;
use indexmap::IndexMap;
use uuid::Uuid;

use super::idempotency::digest;
use super::names::is_number;
use super::turns::Turn;
use super::{Decided, Engine, Failure, MAX_ROUNDS};
use crate::case::{
    CaseId, DEFAULT_TENANT, Decision, Disposition, Event, InboxId, Input, MAX_HELD, MessageStatus, Verdicts, admit,
};
use crate::definition::CaseType;
use crate::expr::json::to_text;
use crate::message::{self, Delivery, Sender, Unreadable};
use crate::store::{Committed, MessageRow, NameClaim, StoreError, Write};

/// One message on its way into the inbox.
struct Arrival {
    record: InboxId,
    delivery: Arc<Delivery>,
    sender: Sender,
    case: Option<CaseId>,
}

impl Engine {
    /// Gives back the deliveries that could not be stored, with the reason. Those about one case keep their order.
    pub async fn receive(&self, deliveries: Vec<Arc<Delivery>>) -> Result<(), (Vec<Arc<Delivery>>, Failure)> {
        let mut by_subject: IndexMap<String, Vec<_>> = IndexMap::new();
        for delivery in deliveries {
            let record = InboxId(Uuid::now_v7());
            let event = message::read(&delivery, record, &self.config);
            let subject = event.as_ref().ok().and_then(|event| event.subject.clone());
            by_subject
                .entry(subject.unwrap_or_else(|| record.to_string()))
                .or_default()
                .push((record, delivery, event));
        }
        let in_order = async |messages: Vec<(InboxId, Arc<Delivery>, Result<Event, Unreadable>)>| {
            let mut messages = messages.into_iter();
            while let Some((record, delivery, event)) = messages.next() {
                if let Err(failure) = self.receive_one(record, delivery.clone(), event).await {
                    return Some((
                        [delivery].into_iter().chain(messages.map(|(_, delivery, _)| delivery)).collect::<Vec<_>>(),
                        failure,
                    ));
                }
            }
            None
        };
        let lines: Vec<_> = by_subject.into_values().map(in_order).collect();
        let failed = join_all(lines).await.into_iter().flatten();
        failed.reduce(|(all, failure), (more, _)| ([all, more].concat(), failure)).map_or(Ok(()), Err)
    }

    async fn receive_one(
        &self,
        record: InboxId,
        delivery: Arc<Delivery>,
        event: Result<Event, Unreadable>,
    ) -> Result<(), Failure> {
        let event = match event {
            Ok(event) => event,
            Err(Unreadable { sender, reason }) => {
                let arrival = Arrival { record, delivery, sender: *sender, case: None };
                return self.dismiss(&arrival, Disposition::rejected(reason)).await;
            }
        };
        let mut arrival = Arrival { record, delivery, sender: Sender::from(&event), case: None };
        match self.route(&mut arrival, &event).await {
            // These would fail again, and hold up every message behind them.
            Err(
                failure @ (Failure::TooLarge(_) | Failure::UnknownVersion(..) | Failure::Store(StoreError::Refused(_))),
            ) => self.dismiss(&arrival, Disposition::new(MessageStatus::Parked, failure)).await,
            result => result,
        }
    }

    async fn route(&self, arrival: &mut Arrival, event: &Event) -> Result<(), Failure> {
        let listeners = self.catalog.listeners(&event.kind).await?;
        if listeners.is_empty() {
            return self
                .dismiss(arrival, Disposition::new(MessageStatus::Ignored, "no case type listens for this type"))
                .await;
        }
        let Some(subject) =
            event.subject.as_deref().filter(|subject| is_number(subject) || Uuid::try_parse(subject).is_ok())
        else {
            return self.dismiss(arrival, Disposition::rejected("its `subject` must be a case's id or number")).await;
        };
        let input = Input::Event(Box::new(event.clone()));
        for _ in 0..MAX_ROUNDS {
            let committed = match subject.parse().map(CaseId) {
                Ok(id) => self.apply(arrival, &input, id).await?,
                Err(_) => None,
            };
            let committed = match committed {
                Some(committed) => committed,
                None => self.apply_by_name(arrival, &input, event, subject, &listeners).await?,
            };
            match committed {
                Committed::Won => return Ok(()),
                Committed::Repeat => return self.dismiss(arrival, repeat()).await,
                Committed::Lost => {}
            }
        }
        Err(Failure::Conflict)
    }

    /// Gives nothing if there is no such case, or none in the tenant that the message names.
    async fn apply(&self, arrival: &mut Arrival, input: &Input, id: CaseId) -> Result<Option<Committed>, Failure> {
        let tenant = arrival.sender.tenant.as_ref();
        let verdicts = Verdicts::default();
        let decided = self.decide_on(id, input, &verdicts, |case| tenant.is_none_or(|tenant| *tenant == case.tenant));
        let Some(Decided { turn, case, decision, .. }) = decided.await? else { return Ok(None) };
        arrival.case = Some(id);
        arrival.sender.tenant = Some(case.tenant.clone());
        let (write, disposition) = match decision {
            Decision::Commit(mut change) => {
                let disposition = change.disposition.take().unwrap_or(Disposition::APPLIED);
                (self.rows_of(*change, &case), disposition)
            }
            Decision::Dismiss(disposition) => (Write::default(), disposition),
            Decision::Ask { .. } | Decision::Refuse { .. } => return Err(Failure::Conflict),
        };
        self.check_size(&write)?;
        self.store_message(write, arrival, disposition, None, Some(turn)).await.map(Some)
    }

    async fn apply_by_name(
        &self,
        arrival: &mut Arrival,
        input: &Input,
        event: &Event,
        name: &str,
        listeners: &[Arc<CaseType>],
    ) -> Result<Committed, Failure> {
        let tenant = arrival.sender.tenant.clone().unwrap_or_else(|| DEFAULT_TENANT.into());
        let known = self.store.session().name(&tenant, name).await?;
        if let Some(id) = known.case {
            return Ok(self.apply(arrival, input, id).await?.unwrap_or(Committed::Lost));
        }
        let admissions = listeners.iter().filter(|case_type| !case_type.is_reply(&event.kind));
        let admission =
            admissions.map(|case_type| admit(case_type, event, self.clock.now()).map(drop)).reduce(Result::or);
        let refusal = match admission {
            None => Disposition::rejected("it is a reply about a case that does not exist"),
            Some(Err(disposition)) => disposition,
            Some(Ok(())) if self.store.session().held_for(&tenant, name).await?.len() >= MAX_HELD => {
                Disposition::new(MessageStatus::Parked, format!("{MAX_HELD} events wait for this case already"))
            }
            Some(Ok(())) => {
                let write = Write {
                    names: vec![NameClaim { tenant, name: name.into(), seen: known.revision, case: None }],
                    ..Write::default()
                };
                let held = Disposition::new(MessageStatus::Held, "its case does not exist yet");
                return self.store_message(write, arrival, held, Some((name.into(), to_text(event))), None).await;
            }
        };
        self.store_message(Write::default(), arrival, refusal, None, None).await
    }

    /// Stores a message that changes no case.
    async fn dismiss(&self, arrival: &Arrival, mut disposition: Disposition) -> Result<(), Failure> {
        for _ in 0..MAX_ROUNDS {
            match self.store_message(Write::default(), arrival, disposition.clone(), None, None).await? {
                Committed::Won => return Ok(()),
                Committed::Repeat => disposition = repeat(),
                Committed::Lost => {}
            }
        }
        Err(Failure::Conflict)
    }

    async fn store_message(
        &self,
        mut write: Write,
        arrival: &Arrival,
        disposition: Disposition,
        waiting: Option<(String, String)>,
        turn: Option<Turn>,
    ) -> Result<Committed, Failure> {
        let Arrival { record, delivery, sender, case } = arrival;
        let tenant = sender.tenant.as_deref().unwrap_or(DEFAULT_TENANT);
        let identity = sender.source.as_ref().zip(sender.id.as_ref()).filter(|_| disposition.status.uses_up_id());
        let (status, reason) = (disposition.status, disposition.reason.clone());
        write.outbox.extend(message::error_event(sender, &disposition, self.clock.now()));
        write.message = Some(MessageRow {
            id: *record,
            identity: identity.map(|(source, id)| digest(&[tenant, source, id])),
            case: *case,
            tenant: tenant.into(),
            sender: sender.clone(),
            disposition,
            waiting,
            delivery: delivery.clone(),
        });
        let committed = self.writer.commit(write, turn).await?;
        if committed == Committed::Won {
            let (status, correlation_id): (&str, _) = (status.into(), &sender.trace.correlation_id);
            tracing::info!(%record, r#type = sender.kind, status, reason, correlation_id, "message");
        }
        Ok(committed)
    }
}

fn repeat() -> Disposition {
    Disposition::new(MessageStatus::Duplicate, "its `source` and `id` were seen before")
}
