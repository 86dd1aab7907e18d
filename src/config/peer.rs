//! One entry of the section `peers`.

use std::num::NonZeroU32;
use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::Setting;
use crate::calendar::Exact;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Peer {
    /// The `source` of its CloudEvents; `/NAME` by default.
    pub source: Option<String>,
    /// The user that RabbitMQ must have verified as the sender.
    pub amqp_user: Option<String>,
    /// The `sub` of the token with which it posts events; its name by default.
    pub subject: Option<String>,
    pub url: Option<Url>,
    /// For a mail server, in place of `url`: `smtp://USER:PASSWORD@HOST:PORT`, or `smtps://`.
    pub smtp: Option<Setting>,
    /// The sender of its mail, such as `Permits <permits@example.org>`.
    pub from: Option<String>,
    /// For one call, across its attempts.
    deadline: Option<Exact>,
    connect_timeout: Option<Exact>,
    pub attempts: NonZeroU32,
    pub max_concurrent: NonZeroU32,
    pub breaker: Breaker,
    /// Retries, as a share of calls.
    pub retry_budget: Share,
    pub headers: IndexMap<String, Setting>,
    pub oauth2: Option<OAuth2>,
    /// If given, the only authorities that are trusted for this peer.
    pub ca_file: Option<PathBuf>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Breaker {
    /// How many of the latest calls count.
    pub window: NonZeroU32,
    pub min_calls: NonZeroU32,
    pub failure_rate: Share,
    /// A call that takes longer counts as failed. Four fifths of the deadline by default.
    pub slow_call: Option<Exact>,
    pub open_for: Exact,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OAuth2 {
    pub token_url: Url,
    pub client_id: Setting,
    pub client_secret: Setting,
    pub scope: Option<String>,
    pub audience: Option<String>,
}

/// From 0 to 1.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
#[schemars(with = "f64")]
pub struct Share(pub f64);

impl TryFrom<f64> for Share {
    type Error = &'static str;

    fn try_from(share: f64) -> Result<Self, Self::Error> {
        if (0.0..=1.0).contains(&share) {
            Ok(Self(share))
        } else {
            Err("a share is from 0 to 1, as 0.1 for 10%")
        }
    }
}

pub(super) const fn count(count: u32) -> NonZeroU32 {
    NonZeroU32::MIN.saturating_add(count - 1)
}

impl Default for Peer {
    fn default() -> Self {
        Self {
            source: None,
            amqp_user: None,
            subject: None,
            url: None,
            smtp: None,
            from: None,
            deadline: None,
            connect_timeout: None,
            attempts: count(2),
            max_concurrent: count(64),
            breaker: Breaker::default(),
            retry_budget: Share(0.1),
            headers: IndexMap::new(),
            oauth2: None,
            ca_file: None,
        }
    }
}

impl Default for Breaker {
    fn default() -> Self {
        Self {
            window: count(50),
            min_calls: count(20),
            failure_rate: Share(0.6),
            slow_call: None,
            open_for: Exact::seconds(5),
        }
    }
}

impl Peer {
    /// A mail takes many round trips, and no request waits for it.
    pub fn deadline(&self) -> Exact {
        self.deadline.unwrap_or(match self.smtp {
            Some(_) => Exact::seconds(30),
            None => Exact::millis(750),
        })
    }

    pub fn connect_timeout(&self) -> Exact {
        self.connect_timeout.unwrap_or(match self.smtp {
            Some(_) => Exact::seconds(5),
            None => Exact::millis(250),
        })
    }

    pub fn source(&self, name: &str) -> String {
        self.source.clone().unwrap_or_else(|| format!("/{name}"))
    }
}
