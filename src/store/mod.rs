//! All access to PostgreSQL.
//!
//! Fixed statements are files in `sql/`. `commit` assembles the one statement that changes cases, and `list` those
//! that find them.

mod accesses;
mod blobs;
mod broadcasts;
mod case_types;
mod cases;
mod clock;
mod commit;
mod console_sessions;
mod erasures;
mod error;
mod history;
mod inbox;
mod inbox_readers;
mod jobs;
mod list;
mod message_filter;
mod numbers;
mod outbox;
mod outbox_ops;
mod parts;
mod people;
mod pooler_check;
mod reconciliation;
mod reports;
mod retention;
mod scan_cursor;
mod search_indexes;
mod session;
mod tallies;
mod webhooks;
mod weight;
mod withdrawals;

use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, Connection, PgPool};

pub use crate::expr::weight_of;
pub use accesses::{AccessKind, NewAccess, StoredAccess};
pub use blobs::{CHUNK_BYTES, UNCLAIMED_LIFETIME, next_chunk};
pub use broadcasts::{Broadcast, MatchCounts};
pub use case_types::{IfStored, StoredVersion};
pub use cases::{DueCase, HeavyCase, Loaded, Name, StoredCase, StoredKey};
pub use clock::Clock;
pub use commit::whole_commit_statement;
pub use commit::write::*;
pub use erasures::Purged;
pub use error::StoreError;
pub use history::{EntryKind, HistoryPage};
pub use inbox::StoredMessage;
pub use jobs::{AfterStep, Job, JobStatus, NewJob, Output};
pub use list::{ListFilter, Listed, Position, Scope, SortKey, TermFilter};
pub use message_filter::{MessageFilter, MessageScope};
pub use numbers::Series;
pub use outbox::{Delay, Fate, NO_QUEUE_TOOK_IT, REFUSED_BY_A_QUEUE, Retry};
pub use outbox_ops::{Handling, OutboxStatus, Unsent};
pub use parts::split_parts;
pub use people::{SeenPerson, StaffMember};
pub use reconciliation::{
    Audit, AuditDepth, CaseLabel, CaseSelection, HistorySummary, PendingWork,
};
pub use reports::{Grouping, ReportQuery, ReportedCase};
pub use retention::Sweep;
pub use scan_cursor::ScanCursor;
pub use search_indexes::WantedIndex;
pub use session::Session;
pub use webhooks::{
    Backlog, DeliveryStatus, DueOrder, PutOff, Undelivered, UndeliveredKey, WebhookMessage,
};
pub use weight::{BATCH_BYTES, LIGHT_CASE};

use crate::config::Limits;

/// The format of the JSON that this version stores. Raise it when an older version would lose some of that JSON
/// by reading and rewriting it.
pub const FORMAT: i16 = 2;

/// How long background work stays with the instance that claimed it.
pub const LEASE: Duration = Duration::from_secs(5);

/// The writer, the loader, the relay, the two timer workers, the monitor and the poll for waiters each keep one.
const KEPT_CONNECTIONS: u32 = 7;

#[derive(Clone)]
pub struct Store {
    pool: PgPool,
    timeout: Duration,
}

impl Store {
    /// Connects only once it is used.
    pub fn new(url: &str, limits: &Limits) -> Result<Self, StoreError> {
        let timeout = limits.database_timeout.0;
        // The server gives up first: then it is certain that nothing was committed.
        let statement_timeout = (timeout.as_millis() * 4 / 5).max(1).to_string();
        let options = url
            .parse::<PgConnectOptions>()?
            .application_name("casework")
            // PgBouncer refuses this start-up parameter, and no server since 12 needs it.
            .extra_float_digits(None)
            .disable_statement_logging();
        let pool = PgPoolOptions::new()
            .max_connections(
                limits
                    .database_connections
                    .get()
                    .saturating_add(KEPT_CONNECTIONS),
            )
            .acquire_timeout(timeout)
            .acquire_slow_level(tracing::log::LevelFilter::Off)
            .test_before_acquire(false)
            .before_acquire(|connection, state| {
                Box::pin(async move {
                    if state.idle_for > session::TRUSTED_IDLE_TIME {
                        connection.ping().await?;
                    }
                    Ok(true)
                })
            })
            .after_connect(move |connection, _| {
                let settings = statement!("session/settings")
                    .bind(statement_timeout.clone())
                    .bind(FORMAT.to_string());
                Box::pin(async move { settings.execute(connection).await.map(drop) })
            })
            .connect_lazy_with(options);
        Ok(Self { pool, timeout })
    }

    /// The longest that one statement can take.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    pub fn session(&self) -> Session {
        Session::new(self.pool.clone(), self.timeout)
    }

    /// Gives `work` the time of one statement, including its wait for others who are using the database.
    pub async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        tokio::time::timeout(self.timeout, work)
            .await
            .map_err(|_| StoreError::unanswered().before_commit())?
    }

    /// Applies the migrations, on a connection of its own: a migration may take longer than any request.
    pub async fn migrate(&self) -> Result<(), StoreError> {
        let options = self.pool.connect_options();
        let connecting = async {
            let (mut connection, mut witness) =
                tokio::try_join!(options.connect(), options.connect())?;
            pooler_check::refuse_shared_sessions(&mut connection, &mut witness).await?;
            witness.close().await?;
            Ok(connection)
        };
        let mut connection = self.in_time(connecting).await?;
        let encoding: String = sqlx::query_scalar("show server_encoding")
            .fetch_one(&mut connection)
            .await?;
        if encoding != "UTF8" {
            return Err(StoreError::Refused(format!(
                "its encoding is {encoding}, and casework needs UTF8"
            )));
        }
        let migrated = sqlx::migrate!()
            .run_direct(None, &mut connection, false)
            .await;
        migrated.map_err(|error| match error {
            sqlx::migrate::MigrateError::Execute(error) => error.into(),
            other => StoreError::Refused(other.to_string()),
        })?;
        Ok(connection.close().await?)
    }
}

/// One array parameter of a set-wise statement.
fn column<'a, Row, T>(rows: &'a [Row], value: impl Fn(&'a Row) -> T) -> Vec<T> {
    rows.iter().map(value).collect()
}

/// The statement in `sql/NAME.sql`. A test prepares each of those files against the schema.
macro_rules! statement {
    ($name:literal) => {
        sqlx::query(include_str!(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/src/store/sql/",
            $name,
            ".sql"
        )))
    };
}

use statement;
