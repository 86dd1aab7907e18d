//! Outbound HTTP and SMTP. Each peer has its own connections, deadline, retries, breaker and bulkhead.

mod breaker;

mod call;
mod client;
mod download;
mod http;
mod oauth;
mod peer;
mod retry_budget;
mod smtp;
mod token_source;

use std::collections::BTreeMap;

use anyhow::Context;

pub use crate::tls::choose_cryptography;
pub use breaker::BreakerState;

pub use call::{Call, CallError, Medium, Response, ends_a_post};
pub use client::{Trust, http_client, new_client, read_capped};
pub use download::Download;
pub use http::{resolve_headers, retry_after};
pub use oauth::{OAuthClient, Tokens};
pub use peer::Peer;

use crate::config::Config;
use http::Http;
use peer::Transport;
use smtp::Smtp;

/// The peers that have a `url` or `smtp`, by name.
pub struct Peers(BTreeMap<String, Peer>);

impl Peers {
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let mut peers = BTreeMap::new();
        for (name, settings) in &config.peers {
            let transport = match (&settings.url, &settings.smtp) {
                (Some(url), _) => Http::new(url, settings, &config.limits)
                    .map(|http| Transport::Http(Box::new(http))),
                (_, Some(url)) => Smtp::new(url, settings).map(Transport::Smtp),
                _ => continue,
            };
            let transport = transport.with_context(|| format!("the peer `{name}`"))?;
            peers.insert(name.clone(), Peer::new(transport, settings));
        }
        Ok(Self(peers))
    }

    pub async fn call(&self, call: &Call<'_>) -> Result<Response, CallError> {
        let Some(peer) = self.0.get(call.peer) else {
            return Err(CallError::unsent("it has no `url` in the configuration"));
        };
        // The future is boxed, so that the futures of commands that call no peer stay small.
        Box::pin(peer.call(call)).await
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Peer)> {
        self.0.iter()
    }
}
