//! Takes an event with `match` to each of its cases. The event is stored at once, and workers go through the cases in
//! batches, so that it holds up no other message. A key that is committed with each change keeps it from repeating.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use indexmap::IndexMap;
use itertools::Itertools;
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::arrival::{Arrival, Cause, Content, Unused};
use crate::calendar::Time;
use crate::case::{
    Case, CaseId, Disposition, Event, GrantScope, Input, MessageStatus, SearchTerm, Visibility,
    admit, wanted_terms,
};
use crate::definition::{CaseType, EventRule};
use crate::engine::commit_loop::{InputResult, Proposal, Submission, Target};
use crate::engine::{Engine, Failure, IdempotencyKey, digest};
use crate::message::{Delivery, MatchedCase};
use crate::store::{Broadcast, LEASE, ListFilter, Scope, TermFilter, Write};

const BATCH: usize = 1000;
/// How long a worker stays with one event, before others get their turn.
const TURN: Duration = Duration::from_secs(1);
const WAIT_FOR_INDEX: Duration = Duration::from_millis(500);
/// A case that was opened just before the event came may have a later time, by another instance's clock.
const CLOCK_MARGIN: Duration = Duration::from_secs(1);
const CASES_AT_ONCE: u32 = 256;
/// Each case may get a copy of the event's data, so an event counts as one case for every so many bytes.
const BYTES_OF_A_SLOT: usize = 16 << 10;

/// Bounds the cases that all of this instance's workers have in memory.
pub struct BroadcastSlots(Semaphore);

impl Default for BroadcastSlots {
    fn default() -> Self {
        Self(Semaphore::new(CASES_AT_ONCE as usize))
    }
}

/// The cases of one type that have these terms. The versions of a type usually share one.
struct Search {
    type_name: String,
    terms: Vec<Vec<SearchTerm>>,
    states: Vec<String>,
}

enum Reached {
    Applied,
    Skipped,
    SetAside,
    /// An earlier search has found it too.
    Before,
}

fn match_rule<'a>(case_type: &'a CaseType, event: &Event) -> Option<&'a EventRule> {
    case_type
        .events
        .get(&event.kind)
        .filter(|rule| rule.matches.is_some())
}

impl Engine {
    /// The newest version of a type says whether the event goes by `match`.
    pub(super) fn goes_by_match(&self, event: &Event, listeners: &[Arc<CaseType>]) -> bool {
        let has_rule = |case_type: &&Arc<CaseType>| match_rule(case_type, event).is_some();
        listeners.iter().filter(has_rule).any(|listener| {
            listeners
                .iter()
                .all(|other| other.name != listener.name || other.version <= listener.version)
        })
    }

    /// By a digest of each. It fails only if no version takes the event.
    fn searches(
        &self,
        event: &Event,
        listeners: &[Arc<CaseType>],
        arrived: Time,
    ) -> Result<IndexMap<Uuid, Search>, Disposition> {
        let mut searches: IndexMap<Uuid, Search> = IndexMap::new();
        let mut refusal = None;
        for case_type in listeners
            .iter()
            .filter(|each| match_rule(each, event).is_some())
        {
            let (rule, terms) = match admit(case_type, event, arrived)
                .and_then(|rule| Ok((rule, wanted_terms(rule, event)?)))
            {
                Ok(found) => found,
                Err(disposition) => {
                    refusal.get_or_insert(disposition);
                    continue;
                }
            };
            let id = digest(&[&case_type.name, &format!("{terms:?}")]);
            let search = searches.entry(id).or_insert(Search {
                type_name: case_type.name.clone(),
                terms,
                states: Vec::new(),
            });
            let states = case_type
                .states
                .keys()
                .filter(|state| case_type.fits(&rule.from, state));
            search.states.extend(states.map(|state| state.to_string()));
        }
        match refusal {
            Some(refusal) if searches.is_empty() => Err(refusal),
            _ => Ok(searches),
        }
    }

    /// What to store for an event with `match` that has just come.
    pub(super) fn start_broadcast(
        &self,
        arrival: &mut Arrival,
        event: &Event,
        listeners: &[Arc<CaseType>],
    ) -> Unused {
        arrival.case = None;
        let searches = match self.searches(event, listeners, self.clock.now()) {
            Ok(searches) => searches,
            Err(disposition) => return disposition.into(),
        };
        let tenant = arrival.sender.tenant.get_or_insert_default();
        let terms = searches
            .values()
            .flat_map(|search| search.terms.iter().flatten());
        let keys = terms.map(|term| term.key.as_str()).sorted().dedup();
        Unused {
            broadcast_line: Some(digest(
                &[tenant.as_str()].into_iter().chain(keys).collect_vec(),
            )),
            ..Disposition::new(
                MessageStatus::Pending,
                "it is on its way to the cases that it matches",
            )
            .into()
        }
    }

    /// Ends when this instance has stored an event with `match`.
    pub async fn broadcast_stored(&self) {
        self.post_commit.broadcast_stored.notified().await;
    }

    /// Gives one event a turn, and tells whether there was one.
    pub async fn broadcast_some(&self) -> Result<bool, Failure> {
        let Some(mut broadcast) = self.session().claim_broadcast().await? else {
            return Ok(false);
        };
        let record = &broadcast.record;
        let delivery = self.session().delivery(record).await?.unwrap_or_default();
        let arrival = Arrival::of_stored(record, delivery, Cause::Received, &self.config);
        let Content::Event(event) = &arrival.content else {
            self.session().end_broadcast(&broadcast).await?;
            return Ok(true);
        };
        // It had not expired when it came, and must not stop half way.
        let event = Arc::new(Event {
            expires_at: None,
            ..Event::clone(event)
        });
        let listeners = self.catalog.listeners(&event.kind).await?;
        let pause = match self.searches(&event, &listeners, record.received_at) {
            Ok(searches) => {
                self.take_turn(&mut broadcast, &arrival, &event, &searches)
                    .await?
            }
            // This instance's files do not know the sender, as in a roll-out. Another's did.
            Err(_) if self.clock.now() < self.config.limits.hold.after(record.received_at) => {
                Some(WAIT_FOR_INDEX)
            }
            Err(_) => None,
        };
        match pause {
            Some(pause) => drop(self.session().save_broadcast(&broadcast, pause).await?),
            None => self.session().end_broadcast(&broadcast).await?,
        }
        Ok(true)
    }

    /// Gives the pause before the next turn, unless every case has been reached.
    async fn take_turn(
        &self,
        broadcast: &mut Broadcast,
        arrival: &Arrival,
        event: &Arc<Event>,
        searches: &IndexMap<Uuid, Search>,
    ) -> Result<Option<Duration>, Failure> {
        let started = Instant::now();
        self.reach_batch(broadcast, arrival, event, Pass::Repeated)
            .await?;
        while let Some((&id, search)) = searches
            .iter()
            .find(|(id, _)| !broadcast.progress.ended.contains(id))
        {
            if started.elapsed() > TURN {
                return Ok(Some(Duration::ZERO));
            }
            if !self.is_indexed(&[&search.type_name]).await? {
                return Ok(Some(WAIT_FOR_INDEX));
            }
            self.find_batch(broadcast, id, search).await?;
            if broadcast.progress.batch.is_empty() {
                continue;
            }
            if !self.session().save_broadcast(broadcast, LEASE).await? {
                // Another worker has taken over, and nothing more of this one's is saved.
                return Ok(Some(Duration::ZERO));
            }
            self.reach_batch(broadcast, arrival, event, Pass::First)
                .await?;
        }
        Ok(None)
    }

    async fn find_batch(
        &self,
        Broadcast {
            record, progress, ..
        }: &mut Broadcast,
        id: Uuid,
        search: &Search,
    ) -> Result<(), Failure> {
        let filter = ListFilter {
            tenant: record.tenant.clone(),
            scopes: vec![Scope {
                type_name: search.type_name.clone(),
                states: search.states.clone(),
                grant: GrantScope::Every,
                visibility: Visibility::All,
                role: None,
            }],
            terms: search
                .terms
                .iter()
                .cloned()
                .map(TermFilter::AnyOf)
                .collect(),
            created_before: Some(record.received_at + CLOCK_MARGIN),
            ..ListFilter::default()
        };
        let after = progress
            .under_way
            .take()
            .filter(|(search, _)| *search == id)
            .map(|(_, after)| after);
        let mut found = self
            .session()
            .positions(&filter, after.as_ref(), BATCH)
            .await?;
        progress.batch = found.iter().map(|position| position.id()).collect();
        if found.len() < BATCH {
            progress.ended.push(id);
        } else {
            progress.under_way = found.pop().map(|last| (id, last));
        }
        Ok(())
    }

    async fn reach_batch(
        &self,
        broadcast: &mut Broadcast,
        arrival: &Arrival,
        event: &Arc<Event>,
        pass: Pass,
    ) -> Result<(), Failure> {
        let slots = u32::try_from(1 + arrival.delivery.body.len() / BYTES_OF_A_SLOT)
            .unwrap_or(u32::MAX)
            .min(CASES_AT_ONCE);
        let input = Input::Event(event.clone(), None);
        let reach = async |case: CaseId| {
            let _slots = self.broadcast_slots.0.acquire_many(slots).await;
            Box::pin(self.reach(arrival, event, &input, case, pass)).await
        };
        let batch = std::mem::take(&mut broadcast.progress.batch);
        let reaching: Vec<_> = batch.into_iter().map(reach).collect();
        let counts = &mut broadcast.progress.counts;
        for reached in join_all(reaching).await {
            match reached? {
                Reached::Applied => counts.applied += 1,
                Reached::Skipped => counts.skipped += 1,
                Reached::SetAside => counts.set_aside += 1,
                Reached::Before => continue,
            }
            counts.matched += 1;
        }
        Ok(())
    }

    async fn reach(
        &self,
        arrival: &Arrival,
        event: &Event,
        input: &Input,
        id: CaseId,
        pass: Pass,
    ) -> Result<Reached, Failure> {
        let matched = MatchedCase {
            original: arrival.record,
            case: id,
        };
        let key = Some(IdempotencyKey::of_match(matched));
        if pass == Pass::Repeated && self.stored_key(key).await?.is_some() {
            return Ok(Reached::Applied);
        }
        let wanted = |case: &Case| {
            let version = self.catalog.version(&case.type_name, case.type_version);
            version.is_none_or(|version| match_rule(&version, event).is_some())
        };
        let attach = |proposal: &Proposal, _: &mut Write| match proposal.disposition.status {
            MessageStatus::Applied => Ok(()),
            _ => Err(Failure::Conflict),
        };
        match self
            .drive(
                Target::Stored {
                    id,
                    wanted: &wanted,
                },
                Submission {
                    input,
                    key,
                    attach: &attach,
                },
            )
            .await
        {
            Ok(InputResult::Committed(_)) => Ok(Reached::Applied),
            Ok(InputResult::Repeat) if pass == Pass::Repeated => Ok(Reached::Applied),
            Ok(InputResult::Repeat) => Ok(Reached::Before),
            Ok(_) => Ok(Reached::Skipped),
            Err(Failure::Store(error)) if error.is_outage() => Err(error.into()),
            // The case gets a copy of the message, which is parked, deferred and repaired as any other is.
            Err(_) => {
                let copy = Delivery {
                    matched: Some(matched),
                    ..Delivery::clone(&arrival.delivery)
                };
                Ok(match Box::pin(self.receive_one(copy)).await?.1.status {
                    MessageStatus::Applied => Reached::Applied,
                    MessageStatus::Ignored => Reached::Skipped,
                    _ => Reached::SetAside,
                })
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    First,
    /// An earlier worker has begun this batch.
    Repeated,
}
