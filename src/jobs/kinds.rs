//! The kinds of job, and taking a claimed job to its end.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::runner::{Halt, Runner};
use super::{
    Backtest, Bulk, Erase, Export, Migrate, Packets, Recalculate, Repair, Replay, Report, import,
    messages, packet,
};
use crate::case::{Actor, BlobId, CaseId, MessageStatus};
use crate::engine::{Engine, Failure};
use crate::store::{DeliveryStatus, Handling, Job, JobStatus, LEASE, OutboxStatus};
use crate::telemetry::Trace;

#[derive(Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Work {
    Export(Export),
    Packet {
        case: CaseId,
        number: String,
    },
    /// Of several cases. Its kind is `packet` too.
    #[strum(serialize = "packet")]
    Packets(Packets),
    Import(import::Import),
    Erasure(Erase),
    Bulk(Bulk),
    Report(Report),
    Migration(Migrate),
    Recalculation(Recalculate),
    Replay(Replay),
    Backtest(Backtest),
    Inbox(Handling, Repair<MessageStatus>),
    Outbox(Handling, Repair<OutboxStatus>),
    Webhooks(Handling, Repair<DeliveryStatus>),
}

/// What is stored of a job until it ends. It does what its creator could have done at the time, under their name.
#[derive(Serialize, Deserialize)]
pub(super) struct JobRequest {
    pub work: Work,
    pub actor: Arc<Actor>,
    pub trace: Trace,
}

impl Work {
    pub(super) fn result_name(&self) -> Option<String> {
        match self {
            Self::Export(export) => Some(export.file_name()),
            Self::Packet { number, .. } => Some(format!("{number}.zip")),
            Self::Packets(_) => Some("cases.zip".into()),
            Self::Report(report) => Some(report.file_name()),
            Self::Import(_)
            | Self::Bulk(_)
            | Self::Erasure(_)
            | Self::Migration(_)
            | Self::Backtest(_)
            | Self::Recalculation(_) => Some("report.jsonl".into()),
            Self::Replay(_) | Self::Inbox(..) | Self::Outbox(..) | Self::Webhooks(..) => None,
        }
    }

    /// The uploaded bytes that it works on.
    pub(super) fn input(&self) -> Option<BlobId> {
        match self {
            Self::Import(import) => Some(import.rows),
            _ => None,
        }
    }

    /// Refuses at once what could only fail later.
    pub(super) async fn check(&self, engine: &Engine, actor: &Arc<Actor>) -> Result<(), Failure> {
        match self {
            Self::Export(export) => export.filter(engine, actor).await.map(drop),
            Self::Migration(migrate) => migrate.plan(engine, actor).await.map(drop),
            Self::Bulk(bulk) => bulk.plan(engine, actor).await.map(drop),
            Self::Report(report) => report.plan(engine, actor).await.map(drop),
            Self::Erasure(erase) => erase.filter(engine, actor).await.map(drop),
            Self::Packets(packets) => packets.filter(engine, actor).await.map(drop),
            Self::Recalculation(recalculate) => recalculate.filter(engine, actor).await.map(drop),
            Self::Replay(replay) => replay.check(engine, actor).await,
            Self::Backtest(backtest) => backtest.plan(engine, actor).await.map(drop),
            Self::Packet { .. }
            | Self::Import(_)
            | Self::Inbox(..)
            | Self::Outbox(..)
            | Self::Webhooks(..) => Ok(()),
        }
    }

    async fn run(&self, runner: &mut Runner<'_>) -> Result<(), Halt> {
        match self {
            Self::Export(export) => export.run(runner).await,
            Self::Packet { case, .. } => packet::run(runner, *case).await,
            Self::Packets(packets) => packets.run(runner).await,
            Self::Import(import) => import.run(runner).await,
            Self::Bulk(bulk) => bulk.run(runner).await,
            Self::Report(report) => report.run(runner).await,
            Self::Erasure(erase) => erase.run(runner).await,
            Self::Migration(migrate) => migrate.run(runner).await,
            Self::Recalculation(recalculate) => recalculate.run(runner).await,
            Self::Replay(replay) => replay.run(runner).await,
            Self::Backtest(backtest) => backtest.run(runner).await,
            Self::Inbox(handling, repair) => messages::run(runner, repair, *handling).await,
            Self::Outbox(handling, repair) => messages::run(runner, repair, *handling).await,
            Self::Webhooks(handling, repair) => messages::run(runner, repair, *handling).await,
        }
    }
}

/// Works on a claimed job until it ends, is set back, or is no longer this worker's.
pub async fn work_on(engine: &Engine, job: Job) {
    let id = job.id;
    let lease = job.lease;
    let ended = tokio::select! {
        ended = run(engine, job) => ended,
        halt = keep_lease(engine, id, lease) => Err(halt),
    };
    let (status, error) = match ended {
        Ok(()) => (JobStatus::Succeeded, None),
        Err(Halt::Failed(reason)) => (JobStatus::Failed, Some(reason)),
        Err(Halt::Setback(reason)) => return tracing::warn!(job = %id, reason, "job set back"),
        Err(Halt::NotOurs) => return,
    };
    let stored = engine
        .session()
        .end_job(id, Some(lease), status, error.as_deref())
        .await;
    tracing::info!(job = %id, ?status, stored = stored.is_ok(), "job ended");
}

async fn run(engine: &Engine, mut job: Job) -> Result<(), Halt> {
    let most_tries = engine.config.limits.job_tries.get();
    if job.tries.unsigned_abs() > most_tries {
        return Err(Halt::Failed(format!(
            "it made no progress in {most_tries} tries"
        )));
    }
    let request: JobRequest = serde_json::from_value(job.request.take().unwrap_or_default())
        .map_err(|error| Halt::Setback(format!("this instance cannot read it: {error}")))?;
    let mut runner = Runner::new(engine, &request.actor, &request.trace, job);
    // It may have done its last step, and then lost its worker.
    if runner.is_finished() {
        return Ok(());
    }
    request.work.run(&mut runner).await
}

/// Ends only once the job has been cancelled or taken over.
async fn keep_lease(engine: &Engine, id: Uuid, lease: i32) -> Halt {
    loop {
        tokio::time::sleep(LEASE / 4).await;
        let renewed = engine.session().renew_job(id, lease).await;
        if matches!(renewed, Ok(false)) {
            return Halt::NotOurs;
        }
    }
}
