//! casework with nothing set up: private servers, simulated peers, and the demonstration.

mod demo;
mod examples;
mod servers;
mod simulated_peers;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

pub use demo::walk_through;
pub use examples::{examples, starter_files};
pub use servers::{Folder, Postgres, Process, RabbitMq, find_program, free_port, listens};

use crate::app::{App, Settings};
use crate::auth::Secret;
use crate::broker::Broker;
use crate::config::Config;
use crate::console::DevMode;
use crate::definition::Definition;
pub use simulated_peers::Simulation;

/// Where `dev` keeps its data, beside the configuration.
pub fn data_folder(config: &Path) -> PathBuf {
    config.with_file_name(".casework")
}

pub struct DevSettings {
    pub folder: PathBuf,
    pub listen: SocketAddr,
    pub metrics_listen: Option<SocketAddr>,
    pub database_url: Option<String>,
    pub amqp_url: Option<String>,
    /// The peers that are not simulated.
    pub real_peers: Vec<String>,
}

impl DevSettings {
    /// With the servers that the environment names, if any, and every peer simulated.
    pub fn new(folder: PathBuf, listen: SocketAddr) -> Self {
        Self {
            folder,
            listen,
            metrics_listen: None,
            database_url: std::env::var("DATABASE_URL").ok(),
            amqp_url: std::env::var("AMQP_URL").ok(),
            real_peers: Vec::new(),
        }
    }
}

/// The servers and their folder. They stay up while the service is restarted on them.
pub struct Workshop {
    settings: DevSettings,
    running: Option<Dev>,
    postgres: Option<Postgres>,
    rabbitmq: Option<RabbitMq>,
    folder: Folder,
}

/// The service with its simulated peers.
pub struct Dev {
    pub app: App,
    pub secret: Secret,
    pub broker: Broker,
    pub simulation: Simulation,
}

impl Workshop {
    /// Starts each server for which the settings have no URL.
    pub async fn open(settings: DevSettings) -> anyhow::Result<Self> {
        let folder = Folder::claim(&settings.folder)?;
        let postgres = async {
            match settings.database_url {
                Some(_) => Ok(None),
                None => Postgres::start(&folder).await.map(Some),
            }
        };
        let rabbitmq = async {
            match settings.amqp_url {
                Some(_) => Ok(None),
                None => RabbitMq::start(&folder).await.map(Some),
            }
        };
        let (postgres, rabbitmq) = tokio::try_join!(postgres, rabbitmq)?;
        Ok(Self {
            settings,
            running: None,
            postgres,
            rabbitmq,
            folder,
        })
    }

    /// Starts the service. One that is running already is stopped first.
    pub async fn serve(
        &mut self,
        mut config: Config,
        definitions: Vec<Definition>,
    ) -> anyhow::Result<&Dev> {
        self.stop_serving().await;
        let secret = std::env::var("CASEWORK_JWT_SECRET")
            .or_else(|_| self.folder.secret(Folder::TOKEN_SECRET))?;
        let secret = Secret::new(secret, &config.auth)?;
        let database_url = self
            .private_database_url()
            .or(self.settings.database_url.clone())
            .unwrap_or_default();
        let amqp_url = self
            .private_amqp_url()
            .or(self.settings.amqp_url.clone())
            .unwrap_or_default();
        let mut simulation =
            Simulation::stand_in(&mut config, &definitions, &self.settings.real_peers).await?;
        let broker = Broker::new(&amqp_url, &config)?;
        // In dev mode anyone who reaches the console can sign in as anyone, so it must listen only on this machine.
        let is_private = self.settings.listen.ip().is_loopback();
        let dev_mode = is_private.then(|| DevMode {
            secret: secret.clone(),
            behaviours: simulation.behaviours(),
            mails: simulation.mails(),
        });
        let listen = self.settings.listen;
        let overwrites_versions = self.postgres.is_some();
        let settings = Settings {
            config,
            definitions,
            database_url,
            amqp_url,
            listen,
            metrics_listen: self.settings.metrics_listen,
            secret: Some(secret.clone()),
            overwrites_versions,
            dev_mode,
        };
        let app = App::start(settings).await?;
        self.settings.listen = app.address;
        simulation.react(&broker, app.engine.clone()).await?;
        Ok(self.running.insert(Dev {
            app,
            secret,
            broker,
            simulation,
        }))
    }

    /// The addresses of the servers that it started, by the variable that would name them.
    pub fn private_urls(&self) -> impl Iterator<Item = (&'static str, String)> {
        let urls = [
            ("DATABASE_URL", self.private_database_url()),
            ("AMQP_URL", self.private_amqp_url()),
        ];
        urls.into_iter()
            .filter_map(|(name, url)| Some((name, url?)))
    }

    fn private_database_url(&self) -> Option<String> {
        Some(self.postgres.as_ref()?.url("postgres"))
    }

    fn private_amqp_url(&self) -> Option<String> {
        Some(self.rabbitmq.as_ref()?.url())
    }

    async fn stop_serving(&mut self) {
        if let Some(Dev {
            app, simulation, ..
        }) = self.running.take()
        {
            drop(simulation);
            app.stop().await;
        }
    }

    pub async fn close(mut self) {
        self.stop_serving().await;
        let processes = (self.postgres.iter_mut().map(|server| &mut server.process))
            .chain(self.rabbitmq.iter_mut().map(|server| &mut server.process));
        futures_util::future::join_all(processes.map(|process| process.stop())).await;
    }
}
