//! Waits for a case to be completed, or to change. A commit on this instance wakes its waiters at once, and one poll for the whole
//! instance finds the commits of other instances.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::post_commit::PostCommit;
use super::waiters::News;
use super::{Engine, Failure};
use crate::case::{Case, CaseId};
use crate::store::{LIGHT_CASE, Loaded, Session, StoreError};

const FASTEST_POLL: Duration = Duration::from_millis(2);
const SLOWEST_POLL: Duration = Duration::from_millis(100);
const MAX_CHANGES: usize = 256;
/// A case that has been waited for longer than this is polled less often, when there are many.
const RECENT: Duration = Duration::from_secs(1);
/// After a poll of all cases, the next such poll waits this many times as long as it took.
const FULL_POLL_REST: u32 = 30;
const LONGEST_FULL_POLL_REST: Duration = Duration::from_secs(2);

impl Engine {
    /// The case once it is completed, or as it is when the time is up or the service stops.
    /// Gives nothing, at once, for a case that does not exist or is not `wanted`.
    pub async fn completed(
        &self,
        id: CaseId,
        wait: Duration,
        wanted: impl Fn(&Case) -> bool,
    ) -> Result<Option<Arc<Case>>, Failure> {
        let waiters = &self.post_commit.waiters;
        let deadline = Instant::now() + wait;
        // Before the read, or a commit just after the read would wake no one.
        let mut watch = waiters.watch(id);
        // Memory may say that a case still waits, since the poll corrects that, but never that it is completed.
        let recent = self.post_commit.recent(id).map(|recent| recent.case);
        let mut known = recent.filter(|case| !case.is_completed() && wanted(case));
        loop {
            let may_wait = Instant::now() < deadline && !self.is_stopping();
            let case = match known.take().filter(|_| may_wait) {
                Some(case) => Some(case),
                None => self.load(id).await?.filter(|case| wanted(case)),
            };
            let seen = match case {
                Some(case) if may_wait && !case.is_completed() => {
                    waiters.offer(&case);
                    case.revision
                }
                answer => return Ok(answer),
            };
            let waiting = waiters.stopping.run_until_cancelled(watch.news_after(seen));
            if let Ok(Some(Some(News::Completed(case)))) =
                tokio::time::timeout_at(deadline, waiting).await
            {
                return Ok(wanted(&case).then_some(case));
            }
        }
    }

    /// Gives `look` the case now, and again after each change, until it finds something. At the end of `wait`, or when
    /// the service stops, it looks a last time.
    pub async fn watch_for<T, Look: Future<Output = Result<Option<T>, Failure>>>(
        &self,
        id: CaseId,
        wait: Duration,
        look: impl Fn(Arc<Case>) -> Look,
    ) -> Result<Option<T>, Failure> {
        let waiters = &self.post_commit.waiters;
        let deadline = Instant::now() + wait;
        let mut watch = waiters.watch(id);
        loop {
            let is_last = Instant::now() >= deadline || self.is_stopping();
            let case = self.load(id).await?.ok_or(Failure::NotFound("case"))?;
            let seen = case.revision;
            let found = look(case).await?;
            if found.is_some() || is_last {
                return Ok(found);
            }
            let waiting = waiters
                .stopping
                .run_until_cancelled(watch.change_after(seen));
            let _ = tokio::time::timeout_at(deadline, waiting).await;
        }
    }
}

/// Polls quickly while other instances are making the changes, and never for more than a tenth of the time.
pub async fn find_changes(post_commit: Arc<PostCommit>, mut session: Session) {
    let waiters = &post_commit.waiters;
    let mut pause = SLOWEST_POLL;
    let mut full_poll_at = Instant::now();
    while waiters
        .stopping
        .run_until_cancelled(tokio::time::sleep(pause))
        .await
        .is_some()
    {
        let started = Instant::now();
        let is_full = started >= full_poll_at;
        let seen = waiters.revisions(if is_full {
            None
        } else {
            started.checked_sub(RECENT)
        });
        let mut changed = Vec::new();
        if !seen.is_empty() {
            changed = session
                .cases_changed_since(&seen, MAX_CHANGES)
                .await
                .unwrap_or_default();
        }
        let took = started.elapsed();
        pause = if changed.is_empty() {
            (pause * 2).min(SLOWEST_POLL)
        } else {
            FASTEST_POLL
        };
        if !is_full {
            pause = pause.max(took.min(SLOWEST_POLL) * 10);
        } else if changed.len() < MAX_CHANGES {
            full_poll_at =
                started + (took * FULL_POLL_REST).clamp(SLOWEST_POLL, LONGEST_FULL_POLL_REST);
        }
        if !changed.is_empty() {
            // After a failure, the next poll finds the same changes.
            let _ = announce(&post_commit, &mut session, &changed).await;
        }
    }
}

async fn announce(
    post_commit: &PostCommit,
    session: &mut Session,
    changed: &[(CaseId, i64)],
) -> Result<(), StoreError> {
    let ids: Vec<CaseId> = changed.iter().map(|(id, _)| *id).collect();
    let mut cases = session.cases(&ids, LIGHT_CASE).await?;
    for &(id, revision) in changed {
        match cases.remove(&id) {
            // Its waiter is likely to act on it next.
            Some(Loaded::Whole(stored)) => post_commit.remember(stored),
            _ => post_commit.waiters.tell(id, revision, || News::Changed),
        }
    }
    Ok(())
}
