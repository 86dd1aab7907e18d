//! What callers do with jobs: submit one, follow it, list their own, and cancel one.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use uuid::Uuid;

use super::kinds::{JobRequest, Work};
use crate::case::{Actor, Refusal};
use crate::engine::{Engine, Failure, IdempotencyKey};
use crate::expr::json::to_text;
use crate::store::{Job, JobStatus, NewJob};
use crate::telemetry::Trace;

/// How many jobs that have not ended one caller may have, and one tenant.
const MAX_OF_A_CALLER: i64 = 50;
const MAX_OF_A_TENANT: i64 = 500;

const FASTEST_POLL: Duration = Duration::from_millis(20);
const SLOWEST_POLL: Duration = Duration::from_millis(500);

/// Gives the job's id, and whether it was there already under this key.
pub async fn submit(
    engine: &Engine,
    work: Work,
    actor: &Arc<Actor>,
    trace: &Trace,
    key: Option<IdempotencyKey>,
) -> Result<(Uuid, bool), Failure> {
    if let Some(earlier) = engine.stored_key(key).await? {
        return Ok((earlier.subject, true));
    }
    work.check(engine, actor).await?;
    check_room(engine, actor).await?;
    let id = Uuid::now_v7();
    let job = NewJob {
        id,
        creator: actor,
        kind: <&str>::from(&work),
        result_name: work.result_name(),
        input: work.input(),
        key: key.map(|key| key.row(id, &[])),
        request: to_text(&JobRequest {
            work,
            actor: actor.clone(),
            trace: trace.clone(),
        }),
    };
    if engine.session().add_job(&job).await? {
        return Ok((id, false));
    }
    let earlier = engine.stored_key(key).await?.ok_or(Failure::Conflict)?;
    Ok((earlier.subject, true))
}

/// Submissions at the same moment can pass the limits together, by as many as are admitted at once.
async fn check_room(engine: &Engine, actor: &Actor) -> Result<(), Failure> {
    let unfinished = engine.session().unfinished_jobs(actor).await?;
    if unfinished.of_creator >= MAX_OF_A_CALLER {
        return Err(Failure::TooManyJobs("this caller", MAX_OF_A_CALLER));
    }
    if unfinished.of_tenant >= MAX_OF_A_TENANT {
        return Err(Failure::TooManyJobs("this tenant", MAX_OF_A_TENANT));
    }
    Ok(())
}

/// The caller's own latest jobs, newest first.
pub async fn latest(engine: &Engine, actor: &Actor) -> Result<Vec<Job>, Failure> {
    Ok(engine.session().latest_jobs(actor).await?)
}

/// The caller's own job, once it has ended or as it is after `wait`.
pub async fn status(
    engine: &Engine,
    id: Uuid,
    actor: &Actor,
    wait: Duration,
) -> Result<Job, Failure> {
    let deadline = Instant::now() + wait;
    let mut pause = FASTEST_POLL;
    loop {
        let job = engine
            .session()
            .job(id, actor)
            .await?
            .ok_or(Failure::NotFound("job"))?;
        if job.ended_at.is_some() || Instant::now() >= deadline || engine.is_stopping() {
            return Ok(job);
        }
        tokio::time::sleep_until(deadline.min(Instant::now() + pause)).await;
        pause = (pause * 3 / 2).min(SLOWEST_POLL);
    }
}

/// What the job has done so far stays done.
pub async fn cancel(engine: &Engine, id: Uuid, actor: &Actor) -> Result<Job, Failure> {
    // This fails for a job that is not the caller's.
    status(engine, id, actor, Duration::ZERO).await?;
    engine
        .session()
        .end_job(id, None, JobStatus::Cancelled, None)
        .await?;
    let job = status(engine, id, actor, Duration::ZERO).await?;
    if job.status == JobStatus::Cancelled {
        Ok(job)
    } else {
        Err(Refusal::NotNow("the job has ended already".into()).into())
    }
}
