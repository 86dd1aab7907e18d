//! casework with nothing set up: private servers, simulated peers, and the demonstration.

mod demo;
mod examples;
mod servers;
mod simulation;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

pub use demo::walk_through;
pub use examples::examples;
pub use servers::{Folder, Postgres, RabbitMq, free_port};

use crate::app::{App, Settings};
use crate::auth::Secret;
use crate::broker::Broker;
use crate::config::Config;
use crate::definition::Definition;
pub use simulation::Simulation;

/// Where `dev` keeps its data, beside the configuration.
pub fn data_folder(config: &Path) -> PathBuf {
    config.with_file_name(".casework")
}

pub struct DevSettings {
    pub config: Config,
    pub definitions: Vec<Definition>,
    pub folder: PathBuf,
    pub listen: SocketAddr,
    pub database_url: Option<String>,
    pub amqp_url: Option<String>,
    /// The peers that are not simulated.
    pub real_peers: Vec<String>,
}

impl DevSettings {
    /// With the servers that the environment names, if any, and every peer simulated.
    pub fn new(config: Config, definitions: Vec<Definition>, folder: PathBuf, listen: SocketAddr) -> Self {
        let [database_url, amqp_url] = ["DATABASE_URL", "AMQP_URL"].map(|name| std::env::var(name).ok());
        Self { config, definitions, folder, listen, database_url, amqp_url, real_peers: Vec::new() }
    }
}

pub struct Dev {
    pub app: App,
    pub secret: Secret,
    pub broker: Broker,
    pub simulation: Simulation,
    servers: (Option<Postgres>, Option<RabbitMq>),
    _folder: Folder,
}

impl Dev {
    pub async fn start(settings: DevSettings) -> anyhow::Result<Self> {
        let DevSettings { mut config, definitions, folder, listen, database_url, amqp_url, real_peers } = settings;
        let folder = Folder::claim(&folder)?;
        let secret = Secret::new(
            std::env::var("CASEWORK_JWT_SECRET").or_else(|_| folder.secret(Folder::TOKEN_SECRET))?,
            &config.auth,
        )?;
        let servers = tokio::try_join!(
            async { if database_url.is_none() { Postgres::start(&folder).await.map(Some) } else { Ok(None) } },
            async { if amqp_url.is_none() { RabbitMq::start(&folder).await.map(Some) } else { Ok(None) } },
        )?;
        let database_url =
            database_url.or(servers.0.as_ref().map(|postgres| postgres.url("postgres"))).unwrap_or_default();
        let amqp_url = amqp_url.or(servers.1.as_ref().map(RabbitMq::url)).unwrap_or_default();

        let mut simulation = Simulation::stand_in(&mut config, &definitions, &real_peers).await?;
        let broker = Broker::new(&amqp_url, &config)?;
        let app =
            App::start(Settings { config, definitions, database_url, amqp_url, listen, secret: Some(secret.clone()) })
                .await?;
        simulation.react(&broker, app.engine.clone()).await?;
        Ok(Self { app, secret, broker, simulation, servers, _folder: folder })
    }

    /// The addresses of the servers that it started, by the variable that would name them.
    pub fn private_urls(&self) -> impl Iterator<Item = (&'static str, String)> {
        let database = self.servers.0.iter().map(|postgres| ("DATABASE_URL", postgres.url("postgres")));
        database.chain(self.servers.1.iter().map(|rabbitmq| ("AMQP_URL", rabbitmq.url())))
    }

    pub async fn stop(self) {
        drop(self.simulation);
        self.app.stop().await;
        let (mut postgres, mut rabbitmq) = self.servers;
        let stops = postgres
            .iter_mut()
            .map(|server| &mut server.process)
            .chain(rabbitmq.iter_mut().map(|server| &mut server.process));
        futures_util::future::join_all(stops.map(|process| process.stop())).await;
    }
}
