//! The rules for `casework.yaml` that its types cannot express.

use jsonwebtoken::AlgorithmFamily;
use url::Url;

use super::{Config, Finding, NAME_RULE, Peer, Webhook, is_name, is_trustworthy};

/// Leaves room for the suffixes under AMQP's limit of 255 bytes.
const MAX_PREFIX_BYTES: usize = 200;

impl Config {
    pub(super) fn findings(&self) -> Vec<Finding> {
        let mut findings = Findings::default();
        findings.broker(self);
        findings.auth(self);
        findings.console(self);
        findings.cors(self);
        findings.subscriptions(self);
        for (name, peer) in &self.peers {
            findings.peer(name, peer);
        }
        for (name, webhook) in &self.webhooks {
            findings.webhook(name, webhook);
        }
        findings.0
    }
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, path: &[&str], message: &str) {
        self.0.push(Finding::new(path, message));
    }

    fn broker(&mut self, config: &Config) {
        let prefix = &config.broker.prefix;
        if !prefix.split('.').all(is_name) || prefix.len() > MAX_PREFIX_BYTES {
            self.add(&["broker", "prefix"], NAME_RULE);
        }
    }

    fn auth(&mut self, config: &Config) {
        let auth = &config.auth;
        if auth.issuer.is_some() != (auth.audience.is_some() || !auth.clients.is_empty()) {
            self.add(
                &["auth"],
                "`issuer` and `audience` go together; `clients` can stand in for `audience`",
            );
        }
        if !auth.issuer.as_deref().is_none_or(is_trustworthy) {
            self.add(
                &["auth", "issuer"],
                "an issuer is an https URL, or http on this machine",
            );
        }
        let symmetric = AlgorithmFamily::Hmac.algorithms();
        if auth.algorithms.iter().any(|each| symmetric.contains(each)) {
            self.add(
                &["auth", "algorithms"],
                "an issuer signs with a public-key algorithm, never HS256 and its kin",
            );
        }
    }

    fn console(&mut self, config: &Config) {
        let Some(console) = &config.console else {
            return;
        };
        if config.auth.issuer.is_none() {
            self.add(
                &["console"],
                "the console signs in at `auth.issuer`, and there is none",
            );
        }
        if !is_trustworthy(console.url.as_str()) || console.url.path() != "/" {
            self.add(
                &["console", "url"],
                "this is an https URL, or http on this machine, with no path",
            );
        }
    }

    fn cors(&mut self, config: &Config) {
        for (index, origin) in config.cors.origins.iter().enumerate() {
            if !Url::parse(origin).is_ok_and(|url| url.origin().ascii_serialization() == *origin) {
                self.add(
                    &["cors", "origins", &index.to_string()],
                    "write an origin as browsers do: `https://app.example.org`, with no path",
                );
            }
        }
    }

    fn subscriptions(&mut self, config: &Config) {
        for (index, subscription) in config.subscriptions.iter().enumerate() {
            let index = index.to_string();
            if let Some(finding) = subscription.finding() {
                self.0.push(finding.below(["subscriptions", &index]));
            }
            let on_its_exchange = config
                .subscriptions
                .iter()
                .filter(|other| other.exchange == subscription.exchange);
            if on_its_exchange.count() > 1 {
                self.add(
                    &["subscriptions", &index, "exchange"],
                    "one subscription for each exchange; it can have several `keys`",
                );
            }
            for exchange in &subscription.published_to {
                if config
                    .subscriptions
                    .iter()
                    .filter(|other| other.names(exchange))
                    .count()
                    > 1
                {
                    self.add(
                        &["subscriptions", &index, "published_to"],
                        &format!("another subscription names `{exchange}` too"),
                    );
                }
            }
        }
    }

    fn webhook(&mut self, name: &str, webhook: &Webhook) {
        if !is_name(name) {
            self.add(&["webhooks", name], NAME_RULE);
        }
        if !matches!(webhook.url.scheme(), "http" | "https") {
            self.add(
                &["webhooks", name, "url"],
                "a webhook's `url` is http or https",
            );
        }
        if webhook.facts.is_empty() {
            self.add(
                &["webhooks", name, "facts"],
                "name some facts, or write `['#']` for all",
            );
        }
        if webhook.secret.all().is_empty() {
            self.add(&["webhooks", name, "secret"], "a webhook needs a secret");
        }
    }

    fn peer(&mut self, name: &str, peer: &Peer) {
        if !is_name(name) {
            self.add(&["peers", name], NAME_RULE);
        }
        let is_base = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.query().is_none()
                && url.fragment().is_none()
        };
        if !peer.url.as_ref().is_none_or(is_base) {
            self.add(
                &["peers", name, "url"],
                "a peer's `url` is http or https, without a query",
            );
        }
        if peer.smtp.is_some() != peer.from.is_some() {
            self.add(&["peers", name], "`smtp` and `from` go together");
        }
        if peer.smtp.is_some()
            && (peer.url.is_some() || peer.oauth2.is_some() || !peer.headers.is_empty())
        {
            self.add(
                &["peers", name],
                "a mail server takes no `url`, `oauth2` or `headers`",
            );
        }
        if peer
            .from
            .as_ref()
            .is_some_and(|from| from.parse::<lettre::message::Mailbox>().is_err())
        {
            self.add(
                &["peers", name, "from"],
                "write one sender, such as `Permits <permits@example.org>`",
            );
        }
        if peer.breaker.min_calls > peer.breaker.window {
            self.add(
                &["peers", name, "breaker"],
                "`min_calls` (20 by default) cannot exceed `window`",
            );
        }
    }
}
