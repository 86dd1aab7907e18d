//! One running instance: its parts wired together, started and stopped in order.

mod listener;
mod stage;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::api::{self, Api};
use crate::auth::{Authenticator, Secret, Sessions};
use crate::broker::{self, Broker};
use crate::config::Config;
use crate::console::{self, Console, DevMode};
use crate::definition::Definition;
use crate::engine::Engine;
use crate::health::{Health, Part};
use crate::store::{Store, StoreError};
use crate::webhooks::{self, Endpoint};
use crate::{peers, telemetry, workers};
use listener::listen;
use stage::Stage;

/// There are two, so that one decides while the other waits for the database.
const TIMER_WORKERS: usize = 2;

pub struct Settings {
    pub config: Config,
    pub definitions: Vec<Definition>,
    pub database_url: String,
    pub amqp_url: String,
    pub listen: SocketAddr,
    /// Where `/metrics` is served without a token.
    pub metrics_listen: Option<SocketAddr>,
    pub secret: Option<Secret>,
    /// Lets a changed file replace its stored version. Only for a database that is an author's own.
    pub overwrites_versions: bool,
    pub dev_mode: Option<DevMode>,
}

pub struct App {
    pub address: SocketAddr,
    pub engine: Arc<Engine>,
    health: Arc<Health>,
    /// Everything through which inputs come in: HTTP, the consumer, timers and jobs. It stops first.
    inputs: Stage,
    /// The calls to peers and webhooks that those inputs have committed.
    calls: Stage,
    /// It stops last, so that it can publish what the others have committed.
    relay: Stage,
}

impl App {
    /// Listens at once, so that liveness can be asked, and returns when the database is ready. The broker may be down.
    pub async fn start(settings: Settings) -> anyhow::Result<Self> {
        let Settings {
            config,
            definitions,
            ..
        } = settings;
        telemetry::metric::keep_up();
        peers::choose_cryptography();
        telemetry::export_spans()?;
        let authenticator = Authenticator::new(&config.auth, settings.secret.as_ref())?;
        let broker = Broker::new(&settings.amqp_url, &config)?;
        let endpoints = config
            .webhooks
            .iter()
            .map(|(name, webhook)| Endpoint::new(name, webhook));
        let endpoints = endpoints.collect::<anyhow::Result<Vec<_>>>()?;
        let store = Store::new(&settings.database_url, &config.limits)
            .context("DATABASE_URL is not a PostgreSQL URL")?;
        let (committed_calls, calls_to_make) = tokio::sync::mpsc::channel(workers::MAX_CALLS);
        let inputs = Stage::default();
        let engine = Arc::new(Engine::start(
            config,
            store.clone(),
            committed_calls,
            inputs.stop_token(),
        )?);
        let authenticator = Arc::new(authenticator.noting(engine.people.clone()));
        let listener = listen(settings.listen, "CASEWORK_LISTEN")?;
        let app = Self {
            address: listener.local_addr()?,
            engine: engine.clone(),
            health: Arc::default(),
            inputs,
            calls: Stage::default(),
            relay: Stage::default(),
        };

        let api = Arc::new(Api::new(
            engine.clone(),
            authenticator.clone(),
            app.health.clone(),
        ));
        if let Some(address) = settings.metrics_listen {
            let listener = listen(address, "CASEWORK_METRICS_LISTEN")?;
            tracing::info!(address = %listener.local_addr()?, "listening for scrapers");
            app.serve(listener, api::metrics_router(api.clone()));
        }
        let api_routes = api::router(api.clone());
        let console = console::router(Console {
            api,
            api_routes: api_routes.clone(),
            sessions: Sessions::new(store.clone()),
            authenticator: authenticator.clone(),
            engine: engine.clone(),
            dev_mode: settings.dev_mode,
        });
        app.inputs.spawn(|stop| {
            stop.run_until_cancelled_owned(async move { authenticator.keep_keys_fresh().await })
        });
        app.serve(listener, api_routes.merge(console));
        tracing::info!(address = %app.address, "listening");

        prepare_database(&store, &engine, &app.health).await?;
        check_id_claim(&engine).await?;
        engine.people.look_for_names().await?;
        if settings.overwrites_versions {
            engine.catalog.overwrite(&definitions).await?;
        }
        engine.catalog.install(&definitions).await?;
        engine.expect_search_indexes().await?;
        app.health.finish_starting();

        app.start_workers(&broker);
        for endpoint in endpoints {
            let name = endpoint.name.clone();
            app.inputs.spawn(|stop| {
                webhooks::watch_backlog(engine.clone(), app.health.clone(), name, stop)
            });
            app.calls
                .spawn(|stop| webhooks::deliver(engine.clone(), endpoint, stop));
        }
        app.calls
            .spawn(|stop| workers::make_calls(engine.clone(), calls_to_make, stop));
        app.relay
            .spawn(|stop| broker::relay(engine, broker, app.health.clone(), stop));
        Ok(app)
    }

    fn serve(&self, listener: tokio::net::TcpListener, router: axum::Router) {
        let limits = self.engine.config.limits.clone();
        self.inputs
            .spawn(|stop| api::serve(listener, router, limits, stop));
    }

    fn start_workers(&self, broker: &Broker) {
        let Self {
            engine,
            health,
            inputs,
            ..
        } = self;
        inputs.spawn(|stop| workers::monitor(engine.clone(), health.clone(), stop));
        for _ in 0..TIMER_WORKERS {
            inputs.spawn(|stop| workers::fire_timers(engine.clone(), health.clone(), stop));
        }
        inputs.spawn(|stop| broker::consume(engine.clone(), broker.clone(), health.clone(), stop));
        inputs.spawn(|stop| workers::keep_up(engine.clone(), stop));
        inputs.spawn(|stop| workers::work_off_inbox(engine.clone(), stop));
        inputs.spawn(|stop| workers::reindex(engine.clone(), stop));
        inputs.spawn(|stop| workers::run_jobs(engine.clone(), stop));
    }

    /// Answers what is under way and sends what that committed. Whatever is cut off is safe in the database.
    pub async fn stop(self) {
        let limits = &self.engine.config.limits;
        self.health.start_draining();
        tracing::info!("draining");
        if let Some(delay) = limits.drain_delay {
            tokio::time::sleep(delay.0).await;
        }
        let drained = tokio::time::timeout(limits.shutdown_timeout.0, async {
            self.inputs.finish().await;
            self.calls.finish().await;
            self.relay.finish().await;
            self.engine.give_back_numbers().await;
        });
        let drained = drained.await.is_ok();
        telemetry::flush_spans().await;
        tracing::info!(drained, "stopped");
    }
}

/// Waits for a database that is unreachable, but fails at once if it refuses.
async fn prepare_database(store: &Store, engine: &Engine, health: &Health) -> anyhow::Result<()> {
    loop {
        let prepared = async {
            store.migrate().await?;
            engine.clock.synchronize(&mut engine.session()).await
        };
        match prepared.await {
            Ok(()) => return Ok(()),
            Err(error @ StoreError::Refused(_)) => return Err(error.into()),
            Err(error) => health.down(Part::Database, error.before_commit()),
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

/// Under another claim, everyone would be someone new.
async fn check_id_claim(engine: &Engine) -> anyhow::Result<()> {
    let wanted = &engine.config.auth.id;
    let stored = engine.session().settle_id_claim(wanted).await?;
    anyhow::ensure!(
        stored == *wanted,
        "`auth.id` is `{wanted}`, but the stored cases know people by `{stored}`. With another claim, `not_by` \
         would bar no one and applicants would lose their cases; set `auth.id: {stored}`"
    );
    Ok(())
}

/// An engine that only reads, for a command beside the running service. Neither tables nor case types are stored.
pub async fn inspect(config: Config, database_url: &str) -> anyhow::Result<Engine> {
    let store =
        Store::new(database_url, &config.limits).context("DATABASE_URL is not a PostgreSQL URL")?;
    let engine = Engine::start(
        Config {
            peers: Default::default(),
            ..config
        },
        store,
        tokio::sync::mpsc::channel(1).0,
        CancellationToken::new(),
    )?;
    engine.catalog.refresh().await?;
    Ok(engine)
}

/// Ends at SIGTERM or SIGINT, which from this call on no longer end the process.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
