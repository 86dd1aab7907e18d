//! The servers and the service, and what they use of the machine.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use casework::auth::Secret;
use casework::broker::Broker;
use casework::dev::{Folder, Postgres, RabbitMq, free_port};
use tokio::process::{Child, Command};

use crate::http::Connection;

const CONFIG: &str = "
calendars: {statutory: {zone: Europe/Amsterdam, roll: true}}
peers: {eligibility: {}, registry: {url: 'http://127.0.0.1:PORT', deadline: 800ms}}";

pub struct Rig {
    pub address: SocketAddr,
    pub broker: Broker,
    secret: Secret,
    command: Command,
    service: Child,
    postgres: Postgres,
    rabbitmq: RabbitMq,
    /// The peer `registry`: its connections are never answered.
    _hanging: tokio::net::TcpListener,
    _folder: tempfile::TempDir,
}

impl Rig {
    pub async fn start() -> anyhow::Result<Self> {
        let temporary = tempfile::tempdir()?;
        let folder = Folder::claim(temporary.path())?;
        let (postgres, rabbitmq) = tokio::try_join!(Postgres::start(&folder), RabbitMq::start(&folder))?;
        let hanging = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        std::fs::write(
            folder.join("casework.yaml"),
            CONFIG.replace("PORT", &hanging.local_addr()?.port().to_string()),
        )?;
        std::fs::create_dir(folder.join("case-types"))?;
        std::fs::write(folder.join("case-types/permit.yaml"), include_str!("../../examples/case-types/permit.yaml"))?;
        std::fs::write(
            folder.join("case-types/building.yaml"),
            include_str!("../../examples/case-types/building.yaml"),
        )?;
        std::fs::write(folder.join("case-types/gated.yaml"), include_str!("gated.yaml"))?;

        let (secret, address) =
            (folder.secret(Folder::TOKEN_SECRET)?, SocketAddr::from(([127, 0, 0, 1], free_port()?)));
        let mut command = Command::new(env!("CARGO_BIN_EXE_casework"));
        command.arg("serve").current_dir(temporary.path()).kill_on_drop(true);
        command.envs([("DATABASE_URL", postgres.url("postgres")), ("AMQP_URL", rabbitmq.url())]);
        command.envs([("CASEWORK_JWT_SECRET", secret.clone()), ("CASEWORK_LISTEN", address.to_string())]);
        command.stderr(std::fs::File::create(folder.join("casework.log"))?);
        let service = launch(&mut command, address).await?;
        let (broker, secret) =
            (Broker::new(&rabbitmq.url(), &Default::default())?, Secret::new(secret, &Default::default())?);
        Ok(Self {
            address,
            broker,
            secret,
            command,
            service,
            postgres,
            rabbitmq,
            _hanging: hanging,
            _folder: temporary,
        })
    }

    pub async fn while_service_is_down(
        &mut self,
        work: impl Future<Output = anyhow::Result<()>>,
    ) -> anyhow::Result<()> {
        self.service.kill().await?;
        work.await?;
        self.service = launch(&mut self.command, self.address).await?;
        Ok(())
    }

    /// Grows the table of cases quickly, by copies that are good for reading only.
    pub async fn copy_cases(&self, times: usize) -> anyhow::Result<()> {
        let sql = "insert into cases
                   select gen_random_uuid(), created_at, updated_at, null, due_at, revision, version, type_version, closed, needs_attention,
                          tenant, type, state, number, reference, created_by, assignee, progress, data
                   from cases, generate_series(1, $1)";
        sqlx::query(sql)
            .bind(times as i32)
            .execute(&sqlx::PgPool::connect(&self.postgres.url("postgres")).await?)
            .await?;
        Ok(())
    }

    pub fn token(&self, subject: &str, role: &str, tenant: Option<&str>) -> anyhow::Result<String> {
        self.secret.sign(subject, &[role], tenant, Duration::from_secs(3600))
    }

    /// The number of permits that a filter of the list finds.
    pub async fn count(&self, filter: &str) -> anyhow::Result<u64> {
        let mut connection = Connection::open(self.address).await?;
        let (_, body) = connection
            .get(&format!("/v1/cases/permit?count=true&limit=1&{filter}"), &self.token("auditor", "officer", None)?)
            .await?;
        serde_json::from_slice::<serde_json::Value>(body)?["total"].as_u64().context("the list has no total")
    }

    /// The most that the service has held so far. Like `cpu_seconds`, known only on Linux.
    pub fn peak_memory_mb(&self) -> Option<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.service.id()?)).ok()?;
        Some(status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<u64>().ok()? / 1024)
    }

    pub fn cpu_seconds(&self) -> [(&'static str, f64); 4] {
        let family = |pid: Option<u32>| pid.map_or(0.0, family_cpu_seconds);
        [
            ("service", family(self.service.id())),
            ("postgres", family(self.postgres.process.id())),
            ("rabbitmq", family(self.rabbitmq.process.id())),
            ("load", own_cpu_seconds(std::process::id()).unwrap_or_default()),
        ]
    }

    pub async fn stop(mut self) {
        let _ = self.service.kill().await;
        tokio::join!(self.postgres.process.stop(), self.rabbitmq.process.stop());
    }
}

async fn launch(command: &mut Command, address: SocketAddr) -> anyhow::Result<Child> {
    let service = command.spawn()?;
    let is_ready = async || anyhow::Ok(Connection::open(address).await?.get("/health/ready", "").await?.0 == 200);
    let ready = async {
        while !is_ready().await.unwrap_or(false) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), ready).await.context("the service did not get ready")?;
    Ok(service)
}

fn own_cpu_seconds(pid: u32) -> Option<f64> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let ticks = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    Some(ticks.filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>() / 100.0)
}

fn family_cpu_seconds(pid: u32) -> f64 {
    let children = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    let children = children.split_whitespace().filter_map(|child| child.parse().ok());
    own_cpu_seconds(pid).unwrap_or_default() + children.map(family_cpu_seconds).sum::<f64>()
}
