//! The cases that long polls are waiting for, and the latest news of each.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::case::{Case, CaseId};

/// Thousands of cases may be waited for, so a case itself is kept only once it is completed.
#[derive(Clone, Default)]
pub enum News {
    #[default]
    StillWaiting,
    Completed(Arc<Case>),
    /// It has changed, and the waiter must load it to see how.
    Changed,
}

#[derive(Default)]
struct Latest {
    /// Zero until the case is read.
    revision: i64,
    news: News,
}

struct Watched {
    latest: watch::Sender<Latest>,
    since: Instant,
}

pub struct Waiters {
    watched: Mutex<HashMap<CaseId, Watched>>,
    pub stopping: CancellationToken,
}

/// One waiter's subscription to a case.
pub struct Watch<'a> {
    waiters: &'a Waiters,
    id: CaseId,
    /// Absent only while it is dropped.
    latest: Option<watch::Receiver<Latest>>,
}

impl Watch<'_> {
    /// Waits for news of a revision after `seen`, other than that the case still waits.
    pub async fn news_after(&mut self, seen: i64) -> Option<News> {
        let is_news =
            |latest: &Latest| latest.revision > seen && !matches!(latest.news, News::StillWaiting);
        let latest = self.latest.as_mut()?.wait_for(is_news).await.ok()?;
        Some(latest.news.clone())
    }

    /// Waits for any revision after `seen`.
    pub async fn change_after(&mut self, seen: i64) {
        // The poll for other instances' commits looks only at cases whose revision it knows.
        self.waiters.tell(self.id, seen, || News::Changed);
        if let Some(latest) = &mut self.latest {
            let _ = latest.wait_for(|latest| latest.revision > seen).await;
        }
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        self.latest = None;
        let mut watched = self.waiters.watched.lock();
        if watched
            .get(&self.id)
            .is_some_and(|watched| watched.latest.is_closed())
        {
            watched.remove(&self.id);
        }
    }
}

impl Waiters {
    pub fn new(stopping: CancellationToken) -> Self {
        Self {
            watched: Mutex::default(),
            stopping,
        }
    }

    pub fn watch(&self, id: CaseId) -> Watch<'_> {
        let mut watched = self.watched.lock();
        let watched = watched.entry(id).or_insert_with(|| Watched {
            latest: watch::Sender::default(),
            since: Instant::now(),
        });
        Watch {
            waiters: self,
            id,
            latest: Some(watched.latest.subscribe()),
        }
    }

    pub fn offer(&self, case: &Arc<Case>) {
        self.tell(case.id, case.revision, || {
            if case.is_completed() {
                News::Completed(case.clone())
            } else {
                News::StillWaiting
            }
        });
    }

    /// News of a revision that is known already is dropped.
    pub fn tell(&self, id: CaseId, revision: i64, news: impl FnOnce() -> News) {
        if let Some(watched) = self.watched.lock().get(&id) {
            watched.latest.send_if_modified(|latest| {
                let is_newer = latest.revision < revision;
                if is_newer {
                    *latest = Latest {
                        revision,
                        news: news(),
                    };
                }
                is_newer
            });
        }
    }

    /// The known revision of each watched case. With `since`, only of those that are watched since then.
    pub fn revisions(&self, since: Option<Instant>) -> Vec<(CaseId, i64)> {
        let mut revisions = Vec::new();
        for (id, watched) in self.watched.lock().iter() {
            let revision = watched.latest.borrow().revision;
            if revision > 0 && since.is_none_or(|since| watched.since > since) {
                revisions.push((*id, revision));
            }
        }
        revisions
    }
}
