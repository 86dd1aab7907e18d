//! All that follows a commit within this instance: remembering the case, waking its waiters, and passing on its
//! calls.

use tokio::sync::{Notify, mpsc};
use tokio_util::sync::CancellationToken;

use super::cache::{Weighed, WeighedCache, cache_for_few, weighed_cache};
use super::handoff::Handoff;
use super::waiters::Waiters;
use crate::case::CaseId;
use crate::message::Call;
use crate::store::{LIGHT_CASE, StoredCase, Write};

const REMEMBERED_BYTES: u64 = 16 << 20;
/// For the cases whose attempts and links are stored apart. Their weight overstates their memory several times.
const REMEMBERED_LARGE_BYTES: u64 = 48 << 20;
/// What a remembered case takes beside its JSON.
const BYTES_PER_CASE: usize = 512;

pub struct PostCommit {
    recent: WeighedCache<CaseId, StoredCase>,
    /// Such a case gets a thousand replies in a row, and must not be read again for each.
    recent_large: WeighedCache<CaseId, StoredCase>,
    pub case_message_stored: Notify,
    pub broadcast_stored: Notify,
    pub waiters: Waiters,
    pub handoff: Handoff,
    calls: mpsc::Sender<Call>,
}

impl PostCommit {
    pub fn new(calls: mpsc::Sender<Call>, stopping: CancellationToken) -> Self {
        Self {
            recent: weighed_cache(REMEMBERED_BYTES),
            recent_large: cache_for_few(REMEMBERED_LARGE_BYTES),
            case_message_stored: Notify::new(),
            broadcast_stored: Notify::new(),
            waiters: Waiters::new(stopping),
            handoff: Handoff::default(),
            calls,
        }
    }

    /// For a write that has won.
    pub fn follow_up(&self, write: Write) {
        if let Some(row) = write.case {
            self.remember(StoredCase {
                case: row.case,
                stamp: row.stamp,
                weight: row.weight,
            });
        }
        if !write.case_messages.is_empty() {
            self.case_message_stored.notify_one();
        }
        if write.broadcast.is_some() {
            self.broadcast_stored.notify_one();
        }
        for call in write.calls {
            // A call that does not fit is made when its lease has run out.
            let _ = self.calls.try_send(call);
        }
    }

    /// The case as this instance last committed it, or saw it change. Another may have changed it since.
    pub fn recent(&self, id: CaseId) -> Option<StoredCase> {
        self.recent
            .get(&id)
            .or_else(|| self.recent_large.get(&id))
            .map(|remembered| remembered.value)
    }

    pub fn remember(&self, stored: StoredCase) {
        let case = stored.case.clone();
        let is_usual = !case.closed && stored.weight <= LIGHT_CASE;
        let weighed = Weighed {
            bytes: BYTES_PER_CASE + stored.weight,
            value: stored,
        };
        if is_usual {
            self.recent_large.remove(&case.id);
            self.recent.insert(case.id, weighed);
        } else {
            self.forget(case.id);
            if case.runtime.stored_apart.is_some() {
                self.recent_large.insert(case.id, weighed);
            }
        }
        self.waiters.offer(&case);
    }

    pub fn forget(&self, id: CaseId) {
        self.recent.remove(&id);
        self.recent_large.remove(&id);
    }
}
