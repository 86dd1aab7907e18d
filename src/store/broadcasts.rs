//! The events with `match` that are on their way to their cases.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use uuid::Uuid;

use super::{FORMAT, LEASE, Position, Session, StoreError, StoredMessage, statement};
use crate::case::CaseId;

/// What has become of the cases that an event with `match` has found.
#[derive(Debug, Clone, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct MatchCounts {
    pub matched: u64,
    pub applied: u64,
    /// They had changed by the time of their turn, or their version has no such rule.
    pub skipped: u64,
    /// Each of these has a record of its own in the inbox, which is parked or is tried again.
    #[serde(rename = "setAside")]
    pub set_aside: u64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct BroadcastProgress {
    /// The searches that have ended, and the one under way with its last case.
    pub ended: Vec<Uuid>,
    pub under_way: Option<(Uuid, Position)>,
    /// Saved before they are worked on, so that after a crash they are counted although they no longer match.
    pub batch: Vec<CaseId>,
    pub counts: MatchCounts,
}

#[derive(sqlx::FromRow)]
pub struct Broadcast {
    #[sqlx(flatten)]
    pub record: StoredMessage,
    lease: i32,
    #[sqlx(json)]
    pub progress: BroadcastProgress,
}

impl Session {
    pub async fn claim_broadcast(&mut self) -> Result<Option<Broadcast>, StoreError> {
        self.fetch_optional(statement!("broadcasts/claim").bind(LEASE).bind(FORMAT))
            .await
    }

    /// Any worker may take it after `pause`. Tells whether it was still this one's.
    pub async fn save_broadcast(
        &mut self,
        broadcast: &Broadcast,
        pause: Duration,
    ) -> Result<bool, StoreError> {
        let query = statement!("broadcasts/save")
            .bind(broadcast.record.id)
            .bind(broadcast.lease)
            .bind(Json(&broadcast.progress))
            .bind(pause);
        Ok(!self.rows(query).await?.is_empty())
    }

    pub async fn end_broadcast(&mut self, broadcast: &Broadcast) -> Result<(), StoreError> {
        let counts = &broadcast.progress.counts;
        let query = statement!("broadcasts/end")
            .bind(broadcast.record.id)
            .bind(broadcast.lease)
            .bind(Json(counts))
            .bind(counts.matched > 0);
        self.execute(query).await
    }
}
