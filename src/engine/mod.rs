//! The one way to change a case: load it, decide, and commit together with whatever else is waiting.

mod cache;
mod catalog;
mod commands;
mod failure;
mod gates;
mod handoff;
mod idempotency;
mod inbound;
mod loader;
mod names;
mod numbers;
mod opening;
mod rows;
mod turns;
mod waiters;
mod writer;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

pub use cache::{Weighed, WeighedCache, weighed_cache};
pub use catalog::Catalog;
pub use commands::Done;
pub use failure::Failure;
pub use handoff::Handoff;
pub use idempotency::IdempotencyKey;
pub use names::{Locator, MAX_REFERENCE_BYTES, reference_name};

use crate::case::{Case, CaseId, Decision, Input, Verdicts, decide};
use crate::config::Config;
use crate::definition::CaseType;
use crate::peers::Peers;
use crate::store::{Clock, Committed, Store};
use crate::telemetry::Trace;
use turns::{Turn, Turns};
use writer::{Aftermath, Writer};

/// How often one input is decided again because its case changed under it.
const MAX_ROUNDS: usize = 32;

pub struct Engine {
    pub config: Config,
    pub store: Store,
    pub catalog: Catalog,
    pub clock: Clock,
    pub peers: Peers,
    aftermath: Arc<Aftermath>,
    loader: loader::Loader,
    numbers: numbers::Numbers,
    turns: Turns,
    writer: Writer,
}

/// A decision, with the turn that keeps this instance's other inputs off the case until it is carried out.
struct Decided {
    turn: Turn,
    case: Arc<Case>,
    case_type: Arc<CaseType>,
    decision: Decision,
}

impl Engine {
    /// Its tasks end when the engine is dropped, but for the poll for waiters, which ends with `stopping`.
    pub fn start(config: Config, store: Store, stopping: CancellationToken) -> anyhow::Result<Self> {
        let aftermath = Arc::new(Aftermath::new(stopping));
        tokio::spawn(waiters::poll(aftermath.clone(), store.session()));
        let patience = config.limits.database_timeout.0;
        Ok(Self {
            catalog: Catalog::new(store.clone()),
            clock: Clock::default(),
            peers: Peers::new(&config)?,
            loader: loader::Loader::start(store.session()),
            numbers: numbers::Numbers::default(),
            turns: Turns::new(patience),
            writer: Writer::start(store.session(), aftermath.clone()),
            aftermath,
            config,
            store,
        })
    }

    /// The messages that this instance has committed, for its relay.
    pub fn handoff(&self) -> &Handoff {
        &self.aftermath.handoff
    }

    /// The case as it is stored now.
    pub async fn load(&self, id: CaseId) -> Result<Option<Arc<Case>>, Failure> {
        Ok(self.loader.load(id).await?)
    }

    /// Fires the case's timers that are due.
    pub async fn tick(&self, id: CaseId) -> Result<(), Failure> {
        let input = Input::Tick(Trace::fresh());
        for _ in 0..MAX_ROUNDS {
            let Some(Decided { turn, case, decision: Decision::Commit(change), .. }) =
                self.decide_on(id, &input, &Verdicts::default(), |_| true).await?
            else {
                return Ok(());
            };
            if self.writer.commit(self.rows_of(*change, &case), Some(turn)).await? == Committed::Won {
                return Ok(());
            }
        }
        Err(Failure::Conflict)
    }

    /// Gives nothing for a case that does not exist or is not `wanted`.
    ///
    /// The case as this instance last committed it is good enough for a change, which the database checks
    /// against its revision. Any other answer would go unchecked, and so is made on the stored case.
    async fn decide_on(
        &self,
        id: CaseId,
        input: &Input,
        verdicts: &Verdicts,
        wanted: impl Fn(&Case) -> bool,
    ) -> Result<Option<Decided>, Failure> {
        let turn = self.turns.take(id).await?;
        let mut remembered = self.aftermath.recent(id).filter(|case| wanted(case));
        loop {
            let is_stored = remembered.is_none();
            let case = match remembered.take() {
                Some(case) => Some(case),
                None => self.load(id).await?.filter(|case| wanted(case)),
            };
            let Some(case) = case else { return Ok(None) };
            let case_type = self.catalog.of(&case).await?;
            let decision = decide(&case_type, &case, input, verdicts, self.clock.now());
            if is_stored || matches!(decision, Decision::Commit(_)) {
                return Ok(Some(Decided { turn, case, case_type, decision }));
            }
        }
    }
}
