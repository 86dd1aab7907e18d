//! Simulated peers, derived from the case types. Unless they are told otherwise, every gate passes and every
//! step succeeds.

mod over_broker;
mod over_http;
mod over_smtp;
mod reactions;
mod samples;

use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::broker::Broker;
use crate::config::{Config, suggestion};
use crate::console::{CaughtMails, PeerBehaviour, PeerBehaviours};
use crate::definition::{CaseType, Definition};
use crate::engine::Engine;

/// Dropping it stops the peers.
pub struct Simulation {
    peers: Arc<SimulatedPeers>,
    tasks: JoinSet<()>,
}

/// Who is simulated, and for which case types.
struct SimulatedPeers {
    case_types: Vec<Arc<CaseType>>,
    behaviours: PeerBehaviours,
    mails: CaughtMails,
}

const SLOWNESS: Duration = Duration::from_secs(5);

impl SimulatedPeers {
    /// Gives `None` for a peer that is real.
    fn behaviour(&self, peer: &str) -> Option<PeerBehaviour> {
        self.behaviours.lock().get(peer).copied()
    }
}

impl Simulation {
    /// Starts the HTTP and SMTP sides, and points the configuration at them. A webhook gets nothing unless it is real.
    pub async fn stand_in(
        config: &mut Config,
        definitions: &[Definition],
        real_peers: &[String],
    ) -> anyhow::Result<Self> {
        if let Some(unknown) = real_peers
            .iter()
            .find(|name| !config.peers.contains_key(*name) && !config.webhooks.contains_key(*name))
        {
            anyhow::bail!(
                "there is no peer named `{unknown}`; {}",
                suggestion(
                    unknown,
                    config
                        .peers
                        .keys()
                        .chain(config.webhooks.keys())
                        .map(String::as_str)
                )
            );
        }
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        config.webhooks.retain(|name, _| real_peers.contains(name));
        let behaviours = PeerBehaviours::default();
        let mut mail_servers = Vec::new();
        for (name, peer) in config
            .peers
            .iter_mut()
            .filter(|(name, _)| !real_peers.contains(name))
        {
            if let Some(url) = &mut peer.url {
                *url = format!("http://{}/{name}", listener.local_addr()?).parse()?;
            }
            if let Some(url) = &mut peer.smtp {
                let server = TcpListener::bind("127.0.0.1:0").await?;
                *url = format!("smtp://{}", server.local_addr()?)
                    .try_into()
                    .map_err(anyhow::Error::msg)?;
                mail_servers.push((server, name.clone()));
            }
            peer.amqp_user = None;
            peer.oauth2 = None;
            peer.ca_file = None;
            peer.headers.clear();
            behaviours.lock().insert(name.clone(), PeerBehaviour::Well);
        }
        let peers = Arc::new(SimulatedPeers {
            case_types: definitions
                .iter()
                .map(|each| each.case_type.clone())
                .collect(),
            behaviours,
            mails: CaughtMails::default(),
        });
        let mut tasks = JoinSet::new();
        for (server, name) in mail_servers {
            tasks.spawn(over_smtp::serve(server, name, peers.clone()));
        }
        let router = over_http::router(peers.clone());
        tasks.spawn(async move { drop(axum::serve(listener, router).await) });
        Ok(Self { peers, tasks })
    }

    /// Makes these peers say no, and all others yes.
    pub fn make_refuse(&self, peers: &[String]) {
        for (peer, behaviour) in self.peers.behaviours.lock().iter_mut() {
            *behaviour = if peers.contains(peer) {
                PeerBehaviour::Refusing
            } else {
                PeerBehaviour::Well
            };
        }
    }

    pub fn behaviours(&self) -> PeerBehaviours {
        self.peers.behaviours.clone()
    }

    pub fn mails(&self) -> CaughtMails {
        self.peers.mails.clone()
    }

    /// Starts the broker's side, and returns once it is subscribed.
    pub async fn react(&mut self, broker: &Broker, engine: Arc<Engine>) -> anyhow::Result<()> {
        self.tasks
            .spawn(over_broker::subscribe(broker.clone(), engine, self.peers.clone()).await?);
        Ok(())
    }
}
