//! Asks a command's gates, side by side, holding neither a connection nor the case's lock.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::Instant;

use crate::case::{Answer, Command, GateRequest, Verdicts};
use crate::peers::{Call, Medium, Peers};
use crate::store::Clock;

pub struct Gates {
    pub verdicts: Verdicts,
    /// The budget runs from here, however often the command is decided.
    started: Instant,
}

impl Default for Gates {
    fn default() -> Self {
        Self {
            verdicts: Verdicts::default(),
            started: Instant::now(),
        }
    }
}

impl Gates {
    pub async fn ask(
        &mut self,
        peers: &Peers,
        clock: &Clock,
        command: &Command,
        requests: Vec<GateRequest>,
        budget: Duration,
    ) {
        let deadline = Some(self.started + budget);
        let ask = async |request: GateRequest| {
            let call = Call {
                medium: Medium::Json,
                peer: &request.peer,
                path: &request.path,
                body: request.body.as_ref(),
                idempotency_key: None,
                tenant: &command.actor.tenant,
                caller: &command.actor.id,
                trace: &command.trace,
                deadline,
            };
            let answer = match peers.call(&call).await {
                Ok(response) if response.is_success() => response
                    .json()
                    .map_or_else(Answer::Unavailable, |body| Answer::Body(Arc::new(body))),
                Ok(response) => Answer::Status(response.status),
                Err(error) => Answer::Unavailable(error.reason),
            };
            (request, answer, clock.now())
        };
        let asked: Vec<_> = requests.into_iter().map(ask).collect();
        for (request, answer, at) in join_all(asked).await {
            self.verdicts.record(request, answer, at);
        }
    }
}
