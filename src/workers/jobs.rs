use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::engine::Engine;
use crate::jobs;

const POLL: Duration = Duration::from_millis(200);

/// One job at a time. A job that is cut off goes on from its last checkpoint, on any instance, once its lease has run out.
pub async fn run_jobs(engine: Arc<Engine>, stop: CancellationToken) {
    let working = async {
        loop {
            let claimed = engine.store.session().claim_job().await;
            match claimed {
                Ok(Some(job)) => jobs::work_on(&engine, job).await,
                Ok(None) | Err(_) => tokio::time::sleep(POLL).await,
            }
        }
    };
    stop.run_until_cancelled(working).await;
}
