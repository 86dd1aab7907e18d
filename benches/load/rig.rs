//! The servers and the service, and what they use of the machine.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use casework::auth::Secret;
use casework::broker::Broker;
use casework::dev::{Folder, Postgres, RabbitMq, examples, free_port};
use tokio::process::{Child, Command};

use crate::http::Connection;

pub struct Rig {
    pub address: SocketAddr,
    pub broker: Broker,
    secret: Secret,
    service: Child,
    postgres: Postgres,
    rabbitmq: RabbitMq,
    _folder: tempfile::TempDir,
}

impl Rig {
    pub async fn start() -> anyhow::Result<Self> {
        let temporary = tempfile::tempdir()?;
        let folder = Folder::claim(temporary.path())?;
        let (postgres, rabbitmq) = tokio::try_join!(Postgres::start(&folder), RabbitMq::start(&folder))?;
        let (secret, address) =
            (folder.secret(Folder::TOKEN_SECRET)?, SocketAddr::from(([127, 0, 0, 1], free_port()?)));
        let service = Command::new(env!("CARGO_BIN_EXE_casework"))
            .args(["serve", "--config", concat!(env!("CARGO_MANIFEST_DIR"), "/examples/casework.yaml")])
            .envs([("DATABASE_URL", postgres.url("postgres")), ("AMQP_URL", rabbitmq.url())])
            .envs([("CASEWORK_JWT_SECRET", secret.clone()), ("CASEWORK_LISTEN", address.to_string())])
            .stderr(std::fs::File::create(folder.join("casework.log"))?)
            .kill_on_drop(true)
            .spawn()?;
        let is_ready = async || anyhow::Ok(Connection::open(address).await?.get("/health/ready", "").await?.0 == 200);
        let ready = async {
            while !is_ready().await.unwrap_or(false) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(30), ready).await.context("the service did not get ready")?;
        let broker = Broker::new(&rabbitmq.url(), &examples()?.0)?;
        Ok(Self { address, broker, secret: Secret::new(secret)?, service, postgres, rabbitmq, _folder: temporary })
    }

    pub fn token(&self, subject: &str, role: &str) -> anyhow::Result<String> {
        self.secret.sign(subject, &[role], None, Duration::from_secs(3600))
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
