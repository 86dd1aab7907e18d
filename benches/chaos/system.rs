//! The servers, and the instances, each of which reaches them through proxies of its own.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Context;
use casework::auth::Secret;
use casework::broker::Broker;
use casework::config::YamlFile;
use casework::dev::{Folder, Postgres, Process, RabbitMq, free_port};
use serde_json::{Value, json};
use sqlx::PgPool;

use crate::memory::Gauge;
use crate::proxy::Proxy;

pub const INSTANCES: usize = 3;
/// Of each state that waits for peers.
pub const TIMEOUT: Duration = Duration::from_secs(4);

pub struct System {
    pub folder: Folder,
    pub postgres: Postgres,
    pub rabbitmq: RabbitMq,
    pub instances: Vec<Instance>,
    pub broker: Broker,
    pub database: PgPool,
    pub secret: Secret,
    version: u32,
    /// How many new case types have been written.
    new_types: u32,
}

pub struct Instance {
    pub url: String,
    pub process: Process,
    pub to_database: Proxy,
    pub to_broker: Proxy,
    pub memory: Arc<Gauge>,
}

fn as_json(yaml: &str) -> anyhow::Result<Value> {
    YamlFile::new("", yaml)
        .parse()
        .map_err(|mistake| anyhow::anyhow!(mistake.message))
}

impl System {
    pub async fn start(path: &Path) -> anyhow::Result<Self> {
        let folder = Folder::claim(path)?;
        let (postgres, rabbitmq) =
            tokio::try_join!(Postgres::start(&folder), RabbitMq::start(&folder))?;
        let registry = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let mut config = as_json(include_str!("../../examples/casework.yaml"))?;
        config["peers"]["registry"]["url"] = format!("http://{}", registry.local_addr()?).into();
        let passing = async || axum::Json(json!({"registered": true, "active": false}));
        tokio::spawn(axum::serve(registry, axum::Router::new().fallback(passing)).into_future());
        std::fs::write(folder.join("casework.yaml"), config.to_string())?;
        std::fs::create_dir(folder.join("case-types"))?;

        std::fs::write(
            folder.join("case-types/bulky.yaml"),
            include_str!("bulky.yaml"),
        )?;
        std::fs::write(
            folder.join("case-types/household.yaml"),
            include_str!("household.yaml"),
        )?;
        let broker = Broker::new(&rabbitmq.url(), &Default::default())?;
        let database = PgPool::connect_lazy(&postgres.url("postgres"))?;
        let secret = Secret::new(folder.secret(Folder::TOKEN_SECRET)?, &Default::default())?;
        let mut system = Self {
            folder,
            postgres,
            rabbitmq,
            instances: Vec::new(),
            broker,
            database,
            secret,
            version: 0,
            new_types: 0,
        };
        system.write_next_version()?;
        for n in 0..INSTANCES {
            system.add_instance(n).await?;
        }
        Ok(system)
    }

    /// The example, with timers so short that they race the replies and make up for what a deleted queue held.
    pub fn write_next_version(&mut self) -> anyhow::Result<()> {
        self.version += 1;
        let mut licence = as_json(include_str!("../../examples/case-types/licence.yaml"))?;
        licence["version"] = self.version.into();
        for state in ["waiting_eligibility", "payment_pending", "activating"] {
            licence["states"][state]["timeout"]["after"] = format!("{}s", TIMEOUT.as_secs()).into();
        }
        for step in ["eligibility", "risk", "payment", "registration"] {
            licence["steps"][step]["resend"] = "1s".into();
        }
        Ok(std::fs::write(
            self.folder.join("case-types/licence.yaml"),
            licence.to_string(),
        )?)
    }

    /// Writes a case type whose cases are opened by the events of a new peer, and gives the name of all three.
    pub fn write_new_type(&mut self) -> anyhow::Result<String> {
        self.new_types += 1;
        let name = format!("new{}", self.new_types);
        let case_type = json!({
            "type": name, "version": 1, "prefix": name.to_uppercase(), "access": {"all": ["officer"]},
            "states": {"done": {"final": true}},
            "events": {&name: {"peer": name, "reference": "${event.id}", "create": {"to": "done"}}},
        });
        std::fs::write(
            self.folder.join(&format!("case-types/{name}.yaml")),
            case_type.to_string(),
        )?;
        let path = self.folder.join("casework.yaml");
        let mut config: Value = serde_json::from_slice(&std::fs::read(&path)?)?;
        config["peers"][&name] = json!({});
        std::fs::write(path, config.to_string())?;
        Ok(name)
    }

    pub fn urls(&self) -> Vec<String> {
        self.instances
            .iter()
            .map(|instance| instance.url.clone())
            .collect()
    }

    pub fn token(&self, id: &str, roles: &[&str], tenant: Option<&str>) -> anyhow::Result<String> {
        self.secret
            .sign(id, roles, tenant, Duration::from_secs(30 * 24 * 3600))
    }

    /// Waits until the first instance's `/health` no longer calls this capability up.
    pub async fn until_health_admits(&self, capability: &str) -> anyhow::Result<()> {
        let (client, url) = (
            crate::callers::client()?,
            format!("{}/health", self.instances[0].url),
        );
        for _ in 0..100 {
            let health: Value = client.get(&url).send().await?.json().await?;
            if health["capabilities"][capability]["status"] != "up" {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        anyhow::bail!("health still says that {capability} is up")
    }

    pub fn skew_clock(&self, instance: usize, seconds: i32) -> anyhow::Result<()> {
        std::fs::write(self.folder.join("clock"), format!("{seconds:+}"))?;
        Ok(std::fs::rename(
            self.folder.join("clock"),
            self.folder.join(&format!("clock-{instance}")),
        )?)
    }

    async fn add_instance(&mut self, n: usize) -> anyhow::Result<()> {
        let (mut database_url, mut amqp_url) = (self.postgres.url("postgres"), self.rabbitmq.url());
        let (to_database, to_broker) = (
            Proxy::before(&mut database_url).await,
            Proxy::before(&mut amqp_url).await,
        );
        let (address, log) = (
            format!("127.0.0.1:{}", free_port()?),
            self.folder.join(&format!("casework-{n}.log")),
        );
        self.skew_clock(n, 0)?;
        let mut process = Process::new("TERM", [env!("CARGO_BIN_EXE_casework"), "serve"], &log);
        process
            .command()
            .current_dir(self.folder.join("."))
            .env(
                "FAKETIME_TIMESTAMP_FILE",
                self.folder.join(&format!("clock-{n}")),
            )
            .envs([
                ("DATABASE_URL", database_url),
                ("AMQP_URL", amqp_url),
                ("CASEWORK_LISTEN", address.clone()),
                (
                    "CASEWORK_JWT_SECRET",
                    self.folder.secret(Folder::TOKEN_SECRET)?,
                ),
                ("RUST_LOG", "warn,lapin=off".into()),
                // libfaketime shifts the time of day, as a wrong clock does, and leaves the monotonic clock alone.
                (
                    "LD_PRELOAD",
                    std::env::var("LIBFAKETIME")
                        .context("LIBFAKETIME must name libfaketime.so.1")?,
                ),
                ("FAKETIME_CACHE_DURATION", "1".into()),
                ("DONT_FAKE_MONOTONIC", "1".into()),
            ]);
        let mut instance = Instance {
            url: format!("http://{address}"),
            process,
            to_database,
            to_broker,
            memory: Arc::default(),
        };
        instance.start().await?;
        self.instances.push(instance);
        Ok(())
    }

    pub async fn stop(mut self) {
        futures_util::future::join_all(self.instances.iter_mut().map(Instance::stop)).await;
        self.database.close().await;
        tokio::join!(self.postgres.process.stop(), self.rabbitmq.process.stop());
    }
}

impl Instance {
    pub async fn start(&mut self) -> anyhow::Result<()> {
        let (client, url) = (
            crate::callers::client()?,
            format!("{}/health/ready", self.url),
        );
        self.process
            .start(|| async {
                client
                    .get(&url)
                    .send()
                    .await
                    .is_ok_and(|answer| answer.status() == 200)
            })
            .await?;
        self.memory
            .process_id
            .store(self.process.id().unwrap_or(0), Relaxed);
        Ok(())
    }

    pub async fn stop(&mut self) {
        self.memory.process_id.store(0, Relaxed);
        self.process.stop().await;
    }

    pub async fn restart(&mut self) -> anyhow::Result<()> {
        self.stop().await;
        self.start().await
    }

    /// How far its own clock is off, going by the `Date` of an answer.
    pub async fn clock_error(&self) -> anyhow::Result<i64> {
        let answer = crate::callers::client()?
            .get(format!("{}/health/live", self.url))
            .send()
            .await?;
        let date = chrono::DateTime::parse_from_rfc2822(
            answer.headers().get("date").context("no date")?.to_str()?,
        )?;
        Ok((date.to_utc() - chrono::Utc::now()).num_seconds())
    }
}
