//! Delivers the messages that wait in the inbox: those that one case has sent to another, and those that are deferred.
//! A message is deferred when its case cannot take it for now: the case is locked, its commit timed out, a newer
//! instance has stored it, or it was opened without the events that came before it.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use itertools::Itertools;

use super::arrival::{Arrival, Cause};
use crate::engine::{Engine, Failure};
use crate::message::Delivery;
use crate::store::{FORMAT, LEASE, StoredMessage};

const CLAIMED_AT_ONCE: usize = 256;
/// Another instance may take over once the lease has run out, so no try starts just before that.
const END_OF_LEASE: Duration = Duration::from_millis(500);

impl Engine {
    /// Ends when this instance has stored a message for another case.
    pub async fn case_message_stored(&self) {
        self.post_commit.case_message_stored.notified().await;
    }

    /// Tries one batch, and tells whether there may be more.
    pub async fn retry_deferred(&self) -> Result<bool, Failure> {
        let until = Instant::now() + LEASE - END_OF_LEASE;
        let due = self.session().claim_deferred(CLAIMED_AT_ONCE).await?;
        let has_any = !due.is_empty();
        let lines = due
            .into_iter()
            .into_group_map_by(|(stored, _)| stored.case_id.unwrap_or(stored.id));
        join_all(
            lines
                .into_values()
                .map(|line| self.try_in_order(line, until)),
        )
        .await;
        Ok(has_any)
    }

    /// It stops at the first message that stays waiting. The rest are leased, and are claimed again with that one.
    async fn try_in_order(&self, line: Vec<(StoredMessage, Option<Delivery>)>, until: Instant) {
        for (stored, delivery) in line {
            // Without its bytes it is about an erased case, whose purge discards it.
            let Some(delivery) =
                delivery.filter(|_| stored.format <= FORMAT && Instant::now() < until)
            else {
                return;
            };
            let cause = Cause::Deferred {
                revision: stored.revision,
                received_at: stored.received_at,
            };
            let mut arrival = Arrival::of_stored(&stored, delivery, cause, &self.config);
            if let Err(failure) = self.take_in(&mut arrival).await {
                return tracing::warn!(record = %stored.id, %failure, "a deferred message is put off");
            }
            if arrival.is_deferred {
                return;
            }
        }
    }
}
