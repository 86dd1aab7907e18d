//! Purges what was stored about erased cases.
//!
//! The commit that erases a case empties its row and adds one to `erasures`. From then on, every read of its
//! history, messages and bytes checks that row. The purge here removes them, in statements of bounded size.

use std::time::{Duration, Instant};

use uuid::Uuid;

use super::{BATCH_BYTES, LEASE, Session, StoreError, column, statement};
use crate::calendar::Time;
use crate::case::CaseId;
use crate::message::Outgoing;

/// Beyond the longest that a statement can take, before the last purge.
const SETTLING_MARGIN: Duration = Duration::from_secs(1);

/// Erasures that this instance has leased.
pub struct ClaimedErasures {
    pub cases: Vec<CaseId>,
    claimed_at: Time,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purged {
    All,
    /// The time was up first.
    Partly,
}

impl Session {
    pub async fn claim_erasures(
        &mut self,
        limit: usize,
    ) -> Result<Option<ClaimedErasures>, StoreError> {
        let rows: Vec<(Uuid, Time)> = self
            .fetch(statement!("erasures/claim").bind(limit as i64).bind(LEASE))
            .await?;
        Ok(rows.first().map(|(_, claimed_at)| ClaimedErasures {
            cases: column(&rows, |(id, _)| CaseId(*id)),
            claimed_at: *claimed_at,
        }))
    }

    /// Starts no statement after `deadline`. Any number of instances may purge the same case at once.
    pub async fn purge(
        &mut self,
        cases: &[CaseId],
        deadline: Instant,
    ) -> Result<Purged, StoreError> {
        let ids = column(cases, |id| id.0);

        let steps = [
            || statement!("erasures/purge_outbox"),
            || statement!("erasures/purge_webhooks"),
            || statement!("erasures/purge_case_messages"),
            || statement!("erasures/purge_inbox"),
            || statement!("erasures/purge_history"),
        ];
        for step in steps {
            while self.count_of(step().bind(&ids).bind(BATCH_BYTES)).await? > 0 {
                if Instant::now() > deadline {
                    return Ok(Purged::Partly);
                }
            }
        }
        self.execute(statement!("erasures/forget_creators").bind(&ids))
            .await?;
        // Results come last, because finding them takes longest.
        for expire in [
            statement!("erasures/expire_documents"),
            statement!("erasures/expire_results"),
        ] {
            let blobs: Vec<Uuid> = self.fetch_column(expire.bind(&ids)).await?;
            while !blobs.is_empty() && self.delete_some_of(&blobs).await? {
                if Instant::now() > deadline {
                    return Ok(Purged::Partly);
                }
            }
        }
        Ok(Purged::All)
    }

    /// Ends the lease, and says when the cases are to be purged again, if ever.
    pub async fn release_erasures(
        &mut self,
        claimed: &ClaimedErasures,
        purged: Purged,
    ) -> Result<(), StoreError> {
        let ids = column(&claimed.cases, |id| id.0);
        let query = match purged {
            Purged::Partly => statement!("erasures/put_back").bind(ids),
            Purged::All => statement!("erasures/finish")
                .bind(ids)
                .bind(claimed.claimed_at)
                .bind(self.timeout() + SETTLING_MARGIN),
        };
        self.execute(query).await
    }

    /// The line and position of each of these messages whose data has been erased since it was stored.
    pub async fn erased_among(
        &mut self,
        messages: &[&Outgoing],
    ) -> Result<Vec<(Uuid, i64)>, StoreError> {
        let query = statement!("erasures/among_outgoing")
            .bind(column(messages, |message| message.case.map(|id| id.0)))
            .bind(column(messages, |message| message.stream))
            .bind(column(messages, |message| message.position));
        self.fetch(query).await
    }
}
