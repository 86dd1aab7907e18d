//! The one way to change a case: load it, decide, and commit together with whatever else is waiting.
//!
//! Start at `commit_loop`, which has that loop. `commands`, `inbound` and `background` bring it their inputs. Below it,
//! `loader` reads cases, `rows` turns a change into rows, and `writer` commits those in groups.

mod access_log;
mod background;
mod blobs;
mod cache;
mod case_locks;
mod catalog;
mod commands;
mod commit_loop;
mod erasure;
mod failure;
mod gates;
mod handoff;
mod idempotency;
mod inbound;
mod links;
mod loader;
mod locator;
mod long_poll;
mod numbers;
mod opening;
mod people;
mod post_commit;
mod reindexing;
mod rosters;
mod rows;
mod size_limits;
mod uploads;
mod waiters;
mod withdrawal;
mod writer;

use std::sync::Arc;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

pub use access_log::Access;
pub use cache::{Weighed, WeighedCache, weighed_cache};
pub use catalog::{Catalog, Versions};
pub use commands::Done;
pub use erasure::ERASURE_CHECK_LASTS;
pub use failure::{Excess, Failure};
pub use handoff::Handoff;
pub use idempotency::{IdempotencyKey, digest};
pub use inbound::{Arrival, INSTALLATION_OPERATOR, InboxReading, OPERATOR};
pub use locator::Locator;
pub use opening::NewCase;
pub use uploads::DocumentUpload;

use crate::auth::People;
use crate::case::{Case, CaseId};
use crate::config::Config;
use crate::message::Call;
use crate::peers::Peers;
use crate::store::{Clock, Session, Store};
use access_log::AccessLog;
use case_locks::CaseLocks;
use inbound::InboxWatermark;
use loader::Loader;
use numbers::Numbers;
use post_commit::PostCommit;
use writer::Writer;

/// How often one input is decided again because its case changed under it.
const MAX_ROUNDS: usize = 32;

pub struct Engine {
    pub config: Arc<Config>,
    pub inbox_watermark: InboxWatermark,
    pub catalog: Catalog,
    pub clock: Clock,
    pub peers: Peers,
    pub people: Arc<People>,
    pick_locks: rosters::PickLocks,
    broadcast_slots: inbound::BroadcastSlots,
    store: Store,
    post_commit: Arc<PostCommit>,
    complete_indexes: reindexing::CompleteIndexes,
    loader: Loader,
    access_log: AccessLog,
    numbers: Numbers,
    locks: CaseLocks,
    writer: Writer,
}

impl Engine {
    /// Its tasks end when the engine is dropped, except the poll for waiters, which ends with `stopping`.
    /// The `post`s that it commits go to `calls`.
    pub fn start(
        config: Config,
        store: Store,
        calls: mpsc::Sender<Call>,
        stopping: CancellationToken,
    ) -> anyhow::Result<Self> {
        let config = Arc::new(config);
        let post_commit = Arc::new(PostCommit::new(calls, stopping));
        tokio::spawn(long_poll::find_changes(
            post_commit.clone(),
            store.session(),
        ));
        let patience = config.limits.database_timeout.0;
        Ok(Self {
            catalog: Catalog::new(store.clone(), config.clone()),
            inbox_watermark: InboxWatermark::default(),
            clock: Clock::default(),
            peers: Peers::new(&config)?,
            people: Arc::new(People::new(store.clone())),
            pick_locks: Default::default(),
            broadcast_slots: Default::default(),
            complete_indexes: Default::default(),
            loader: Loader::start(store.clone()),
            access_log: AccessLog::start(store.clone()),
            numbers: Numbers::new(store.clone()),
            locks: CaseLocks::new(patience),
            writer: Writer::start(store.clone(), post_commit.clone(), patience),
            post_commit,
            config,
            store,
        })
    }

    /// For `queries`, `jobs` and the background workers. Request handlers call those, and never the store.
    pub(crate) fn session(&self) -> Session {
        self.store.session()
    }

    /// The messages that this instance has committed, for its relay.
    pub fn handoff(&self) -> &Handoff {
        &self.post_commit.handoff
    }

    /// The case as it is stored now.
    pub async fn load(&self, id: CaseId) -> Result<Option<Arc<Case>>, Failure> {
        Ok(self.loader.load(id).await?.map(|stored| stored.case))
    }

    /// For the end of a shutdown, when no case is being opened any more.
    pub async fn give_back_numbers(&self) {
        if let Err(error) = self.numbers.give_back_unused().await {
            tracing::warn!(%error, "unused case numbers are not returned");
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.post_commit.waiters.stopping.is_cancelled()
    }

    /// Whether one of this instance's inputs is at work on the case.
    pub fn is_busy(&self, id: CaseId) -> bool {
        self.locks.is_taken(id)
    }
}
