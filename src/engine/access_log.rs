//! Records who reads a case, before they get its data. The records that are waiting are stored in one statement.

use quick_cache::sync::Cache;
use tokio::sync::{mpsc, oneshot};
use uuid::Uuid;

use super::{Engine, Failure, digest};
use crate::case::BlobId;
use crate::store::{AccessKind, NewAccess, Store, StoreError};
use crate::view::Visible;

/// What one caller does to one case within one such period of the clock is recorded once.
const PERIOD_SECONDS: i64 = 600;
const REMEMBERED: usize = 50_000;
const WAITING_REQUESTS: usize = 256;
/// A statement takes no more requests once it has this many rows.
const ROWS_AT_ONCE: usize = 1000;

#[derive(Clone, Copy)]
pub enum Access {
    Opened,
    Listed,
    Downloaded(BlobId),
    /// By this job.
    Packed(Uuid),
    Exported(Uuid),
    /// By this backtest, or else for a scenario.
    Played(Option<Uuid>),
}

struct Request {
    rows: Vec<NewAccess>,
    reply: oneshot::Sender<Result<(), StoreError>>,
}

pub struct AccessLog {
    requests: mpsc::Sender<Request>,
    /// The ids of records that are known to be stored, so that polling costs no writes.
    stored: Cache<Uuid, ()>,
}

impl AccessLog {
    pub fn start(store: Store) -> Self {
        let (requests, queue) = mpsc::channel(WAITING_REQUESTS);
        tokio::spawn(store_in_batches(store, queue));
        Self {
            requests,
            stored: Cache::new(REMEMBERED),
        }
    }

    async fn add(&self, rows: Vec<NewAccess>) -> Result<(), StoreError> {
        let stopped = || StoreError::Unavailable("the service is stopping".into());
        let ids: Vec<Uuid> = rows.iter().map(|row| row.id).collect();
        let (reply, answer) = oneshot::channel();
        self.requests
            .send(Request { rows, reply })
            .await
            .map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())??;
        for id in ids {
            self.stored.insert(id, ());
        }
        Ok(())
    }
}

async fn store_in_batches(store: Store, mut queue: mpsc::Receiver<Request>) {
    while let Some(first) = queue.recv().await {
        // The connection is kept only for as long as requests keep coming.
        let mut session = store.session();
        let mut next = Some(first);
        while next.is_some() {
            let (mut rows, mut replies) = (Vec::new(), Vec::new());
            while rows.len() < ROWS_AT_ONCE
                && let Some(request) = next.take().or_else(|| queue.try_recv().ok())
            {
                rows.extend(request.rows);
                replies.push(request.reply);
            }
            let stored = session.add_accesses(&rows).await;
            for reply in replies {
                // The caller may have hung up.
                let _ = reply.send(stored.clone());
            }
            next = queue.try_recv().ok();
        }
    }
}

impl Engine {
    /// Returns once the access to each of these cases is on the record, where its type asks for that.
    pub async fn record_access<'a>(
        &self,
        cases: impl IntoIterator<Item = &'a Visible>,
        access: Access,
    ) -> Result<(), Failure> {
        let rows = cases
            .into_iter()
            .filter_map(|case| self.new_access(case, access));
        let rows: Vec<NewAccess> = rows
            .filter(|row| self.access_log.stored.get(&row.id).is_none())
            .collect();
        if rows.is_empty() {
            return Ok(());
        }
        // Boxed, so that the reads that record nothing stay small.
        Ok(Box::pin(self.store.in_time(self.access_log.add(rows))).await?)
    }

    fn new_access(&self, case: &Visible, access: Access) -> Option<NewAccess> {
        let (kind, document, job) = match access {
            Access::Opened => (AccessKind::Opened, None, None),
            Access::Listed => (AccessKind::Listed, None, None),
            Access::Downloaded(document) => (AccessKind::Downloaded, Some(document.0), None),
            Access::Packed(job) => (AccessKind::Packed, None, Some(job)),
            Access::Exported(job) => (AccessKind::Exported, None, Some(job)),
            Access::Played(job) => (AccessKind::Played, None, job),
        };
        let is_wanted = match kind {
            AccessKind::Opened | AccessKind::Listed => case.case_type.records_reads(),
            _ => case.case_type.records_accesses(),
        };
        if !is_wanted {
            return None;
        }
        let period = self.clock.now().timestamp() / PERIOD_SECONDS;
        let occasion = match job {
            Some(job) => job.to_string(),
            None => format!("{period} {}", document.unwrap_or_default()),
        };
        Some(NewAccess {
            case: case.id(),
            id: digest(&[
                &case.id().to_string(),
                case.viewer(),
                kind.into(),
                &occasion,
            ]),
            actor: case.viewer().into(),
            kind,
            document,
            job,
        })
    }
}
