//! Makes the `post` calls, and sends the mails, that this instance has committed.
//!
//! A call that finds no room, or whose result cannot be stored, is not lost: its lease runs out, and the
//! case has it made again under the same key.

mod letter;
mod mail;
mod post;

use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::case::{CallOutcome, CallResult, Input};
use crate::engine::{Engine, Failure};
use crate::expr::footprint;
use crate::message::{Call, CallTarget};
use crate::peers::{self, CallError, Medium};
use crate::pool::{Claim, Holder, Pool};
use crate::store::StoreError;
use mail::Mailer;

pub const MAX_CALLS: usize = 4096;
/// The memory that a call takes beside its body.
const BYTES_PER_CALL: usize = 8 << 10;
const MAX_BYTES: usize = MAX_CALLS * BYTES_PER_CALL;

/// After `stop`, it finishes the calls that are under way.
pub async fn make_calls(
    engine: Arc<Engine>,
    mut calls: mpsc::Receiver<Call>,
    stop: CancellationToken,
) {
    let memory = Pool::new(MAX_BYTES, 0);
    let mailer = Arc::new(Mailer::default());
    let mut running = JoinSet::new();
    loop {
        let call = tokio::select! {
            biased;
            Some(_) = running.join_next() => continue,
            // The channel is emptied at once, so that no tenant's calls wait behind another's.
            Some(call) = calls.recv() => call,
            () = stop.cancelled() => break,
        };
        let holder = Holder::new(&call.tenant, &call.caller);
        match memory.try_claim(holder, BYTES_PER_CALL + footprint(&call.body)) {
            Some(permit) => drop(running.spawn(make(engine.clone(), mailer.clone(), call, permit))),
            None => tracing::warn!(case = %call.case, "a call is put off: too many are under way"),
        }
    }
    running.join_all().await;
}

async fn make(engine: Arc<Engine>, mailer: Arc<Mailer>, call: Call, _memory: Claim) {
    let outcome = match &call.target {
        CallTarget::Post {
            path,
            status,
            attach,
        } => post::post(&engine, &call, path, status.as_deref(), attach.as_deref()).await,
        CallTarget::Mail {
            documents: None, ..
        } => Ok(CallOutcome::Impossible(
            "the letter that it attaches was not made".into(),
        )),
        CallTarget::Mail {
            date,
            documents: Some(documents),
        } => Box::pin(mailer.send(&engine, &call, *date, documents)).await,
    };
    let outcome = outcome.unwrap_or_else(|error| CallOutcome::TryAgain {
        may_have_arrived: error.may_have_arrived,
        not_before: error.retry_after,
        reason: error.reason,
    });
    let letter = match &outcome {
        CallOutcome::Delivered(letter) => Some(letter.id),
        _ => None,
    };
    let result = Input::CallResult(CallResult {
        operation: call.operation,
        call: call.id,
        tries: call.tries,
        outcome,
        trace: call.trace,
    });
    let stored = engine.apply_input(call.case, result).await;
    if let Err(failure) = &stored {
        tracing::warn!(case = %call.case, %failure, "the result of a call is not stored");
    }
    // The case has not taken the letter if it had one from another try. A commit whose answer is lost may still take it.
    if let Some(letter) = letter
        && !matches!(stored, Err(Failure::Store(StoreError::AnswerLost(_))))
    {
        engine.drop_unclaimed_blob(letter).await;
    }
}

/// The call as `peers` takes it, but without a body or an effect.
fn bare_call<'a>(call: &'a Call, medium: Medium<'a>, path: &'a str) -> peers::Call<'a> {
    peers::Call {
        peer: &call.peer,
        medium,
        path,
        body: None,
        idempotency_key: None,
        tenant: &call.tenant,
        caller: &call.caller,
        trace: &call.trace,
        deadline: None,
    }
}

fn database_failed(failure: impl Into<Failure>) -> CallError {
    tracing::warn!(failure = %failure.into(), "a call is put off");
    CallError::unsent("casework's database failed")
}
