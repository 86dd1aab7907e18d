//! The servers and the service.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use casework::auth::Secret;
use casework::broker::Broker;
use casework::dev::{Folder, Postgres, RabbitMq, free_port};
use serde_json::{Value, json};
use sqlx::PgPool;
use tokio::net::TcpListener;
use tokio::process::{Child, Command};

use crate::Options;
use crate::http::Connection;
use crate::usage::{family_cpu_seconds, own_cpu_seconds, peak_memory_mb};

const CONFIG: &str = "
limits: {long_polls: 14000}
calendars: {statutory: {zone: Europe/Amsterdam, roll: true}, office: {zone: Europe/Amsterdam}}
peers:
  {eligibility: {}, risk: {}, payments: {}, ledger: {}, registry: {url: ANSWERING}, parties: {url: ANSWERING},
  letters: {url: ANSWERING}, mail: {smtp: 'smtp://127.0.0.1:9', from: office@example.org},
   silent: {url: HANGING, deadline: 800ms}}";
pub const PERMIT: &str = include_str!("../../examples/case-types/permit.yaml");

pub struct Rig {
    /// Of the first instance.
    pub address: SocketAddr,
    pub addresses: Vec<SocketAddr>,
    pub broker: Broker,
    pub database: PgPool,
    pub postgres: Postgres,
    /// From the start of the first instance until it was ready.
    pub ready_after: Duration,
    secret: Secret,
    instances: Vec<Child>,
    rabbitmq: RabbitMq,
    folder: Folder,
    /// Its connections are never answered.
    _hanging: TcpListener,
    _temporary: tempfile::TempDir,
}

impl Rig {
    pub async fn start(options: &Options) -> anyhow::Result<Self> {
        let temporary = tempfile::tempdir()?;
        let folder = Folder::claim(options.keep.as_deref().unwrap_or(temporary.path()))?;
        let settings: Vec<&str> = options.postgres.iter().map(String::as_str).collect();
        let (postgres, rabbitmq) = tokio::try_join!(
            Postgres::start_with(&folder, &settings),
            RabbitMq::start(&folder)
        )?;
        let (hanging, answering) = (
            TcpListener::bind("127.0.0.1:0").await?,
            TcpListener::bind("127.0.0.1:0").await?,
        );
        let url = |listener: &TcpListener| {
            listener
                .local_addr()
                .map(|address| format!("'http://{address}'"))
        };
        std::fs::write(
            folder.join("casework.yaml"),
            CONFIG
                .replace("HANGING", &url(&hanging)?)
                .replace("ANSWERING", &url(&answering)?),
        )?;
        let passing = async || axum::Json(json!({"registered": true, "active": false}));
        tokio::spawn(axum::serve(answering, axum::Router::new().fallback(passing)).into_future());

        let addresses =
            (0..options.instances).map(|_| Ok(SocketAddr::from(([127, 0, 0, 1], free_port()?))));
        let addresses = addresses.collect::<anyhow::Result<Vec<_>>>()?;
        let mut rig = Self {
            address: *addresses.first().context("it takes an instance")?,
            addresses,
            broker: Broker::new(&rabbitmq.url(), &Default::default())?,
            database: PgPool::connect_lazy(&postgres.url("postgres"))?,
            ready_after: Duration::ZERO,
            secret: Secret::new(folder.secret(Folder::TOKEN_SECRET)?, &Default::default())?,
            instances: Vec::new(),
            postgres,
            rabbitmq,
            folder,
            _hanging: hanging,
            _temporary: temporary,
        };
        rig.write_type("permit", PERMIT)?;
        rig.write_type(
            "building",
            include_str!("../../examples/case-types/building.yaml"),
        )?;
        rig.write_type(
            "licence",
            include_str!("../../examples/case-types/licence.yaml"),
        )?;
        rig.write_type(
            "objection",
            include_str!("../../examples/case-types/objection.yaml"),
        )?;
        rig.write_type("gated", include_str!("gated.yaml"))?;
        rig.start_service().await.map(|()| rig)
    }

    pub fn write_type(&self, name: &str, text: &str) -> std::io::Result<()> {
        std::fs::create_dir_all(self.folder.join("case-types"))?;
        std::fs::write(self.folder.join(&format!("case-types/{name}.yaml")), text)
    }

    /// For the instances that start after this.
    pub fn add_to_config(&self, section: &str) -> std::io::Result<()> {
        let path = self.folder.join("casework.yaml");
        std::fs::write(
            &path,
            format!("{}\n{section}", std::fs::read_to_string(&path)?),
        )
    }

    pub async fn stop_service(&mut self) -> std::io::Result<()> {
        for mut instance in self.instances.drain(..) {
            instance.kill().await?;
        }
        Ok(())
    }

    pub async fn start_service(&mut self) -> anyhow::Result<()> {
        self.stop_service().await?;
        for (n, address) in self.addresses.iter().enumerate().rev() {
            let (mut command, started) =
                (Command::new(env!("CARGO_BIN_EXE_casework")), Instant::now());
            command
                .arg("serve")
                .current_dir(self.folder.join("."))
                .kill_on_drop(true);
            command.envs([
                ("DATABASE_URL", self.postgres.url("postgres")),
                ("AMQP_URL", self.rabbitmq.url()),
            ]);
            command
                .env(
                    "CASEWORK_JWT_SECRET",
                    self.folder.secret(Folder::TOKEN_SECRET)?,
                )
                .env("CASEWORK_LISTEN", address.to_string());
            self.instances.push(
                command
                    .stderr(std::fs::File::create(
                        self.folder.join(&format!("casework-{n}.log")),
                    )?)
                    .spawn()?,
            );
            let is_ready = async || {
                anyhow::Ok(
                    Connection::open(*address)
                        .await?
                        .get("/health/ready", "")
                        .await?
                        .0
                        == 200,
                )
            };
            while !is_ready().await.unwrap_or(false) {
                ensure!(
                    started.elapsed() < Duration::from_secs(60),
                    "the service did not get ready"
                );
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            self.ready_after = started.elapsed();
        }
        Ok(())
    }

    pub fn token(&self, subject: &str, role: &str, tenant: Option<&str>) -> anyhow::Result<String> {
        self.secret.sign(
            subject,
            &role.split(',').collect::<Vec<_>>(),
            tenant,
            Duration::from_secs(3600),
        )
    }

    /// Starts a job as an operator, officer and manager, and gives it once it has succeeded.
    pub async fn job(&self, path: &str, body: &str) -> anyhow::Result<Value> {
        let (mut connection, token) = (
            Connection::open(self.address).await?,
            self.token("clerk", "operator,officer,manager", None)?,
        );
        let mut answer: Value =
            serde_json::from_slice(connection.post(path, &token, body).await?.1)?;
        while answer["completed"] == false {
            answer = serde_json::from_slice(
                connection
                    .get(answer["statusUrl"].as_str().unwrap_or_default(), &token)
                    .await?
                    .1,
            )?;
        }
        ensure!(answer["job"]["status"] == "succeeded", "{answer}");
        Ok(answer["job"].take())
    }

    /// The permits that are stored, in one state or in any.
    pub async fn count(&self, state: Option<&str>) -> anyhow::Result<u64> {
        let sql = "select coalesce(sum(cases), 0)::bigint from case_tallies where type = 'permit' and state = coalesce($1, state)";
        Ok(sqlx::query_scalar::<_, i64>(sql)
            .bind(state)
            .fetch_one(&self.database)
            .await?
            .try_into()?)
    }

    /// The most that an instance has held so far.
    pub fn peak_memory_mb(&self) -> Option<u64> {
        self.instances
            .iter()
            .filter_map(|instance| peak_memory_mb(instance.id()?))
            .max()
    }

    pub fn cpu_seconds(&self) -> [(&'static str, f64); 4] {
        let family = |pid: Option<u32>| pid.map_or(0.0, family_cpu_seconds);
        [
            (
                "service",
                self.instances
                    .iter()
                    .map(|instance| family(instance.id()))
                    .sum(),
            ),
            ("postgres", family(self.postgres.process.id())),
            ("rabbitmq", family(self.rabbitmq.process.id())),
            (
                "load",
                own_cpu_seconds(std::process::id()).unwrap_or_default(),
            ),
        ]
    }

    pub async fn stop(mut self) {
        let _ = self.stop_service().await;
        tokio::join!(self.postgres.process.stop(), self.rabbitmq.process.stop());
    }
}
