//! One entry of the section `webhooks`.

use std::num::NonZeroU32;
use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::Setting;
use super::peer::count;
use crate::calendar::Exact;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub url: Url,
    /// The types of the facts that it gets. `*` stands for one word between dots, and `#` for any number.
    pub facts: Vec<String>,
    pub secret: Secrets,
    /// It gets the facts of every tenant without this.
    pub tenant: Option<String>,
    #[serde(default = "default_deadline")]
    pub deadline: Exact,
    /// How many cases' facts are under way at once.
    #[serde(default = "default_max_concurrent")]
    pub max_concurrent: NonZeroU32,
    #[serde(default)]
    pub headers: IndexMap<String, Setting>,
    /// If given, the only authorities that are trusted for this endpoint.
    pub ca_file: Option<PathBuf>,
}

/// While a secret is being replaced there are two, and each signs.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected a secret such as `${env.NAME}`, or a list of them"
)]
pub enum Secrets {
    One(Setting),
    Several(Vec<Setting>),
}

impl Secrets {
    pub fn all(&self) -> &[Setting] {
        match self {
            Self::One(secret) => std::slice::from_ref(secret),
            Self::Several(secrets) => secrets,
        }
    }
}

fn default_deadline() -> Exact {
    Exact::seconds(15)
}

fn default_max_concurrent() -> NonZeroU32 {
    count(16)
}

impl Webhook {
    pub fn is_for(&self, tenant: &str) -> bool {
        self.tenant.as_deref().is_none_or(|own| own == tenant)
    }

    pub fn takes(&self, tenant: &str, fact_type: &str) -> bool {
        self.is_for(tenant)
            && self
                .facts
                .iter()
                .any(|pattern| fits_pattern(pattern, fact_type))
    }
}

/// As a topic exchange compares a binding's key.
pub fn fits_pattern(pattern: &str, fact_type: &str) -> bool {
    fits(pattern.split('.'), fact_type.split('.'))
}

fn fits<'a>(mut pattern: std::str::Split<'a, char>, mut words: std::str::Split<'a, char>) -> bool {
    match pattern.next() {
        None => words.next().is_none(),
        Some("#") => loop {
            if fits(pattern.clone(), words.clone()) {
                break true;
            }
            if words.next().is_none() {
                break false;
            }
        },
        Some(wanted) => {
            words
                .next()
                .is_some_and(|word| wanted == "*" || wanted == word)
                && fits(pattern, words)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::fits_pattern;

    #[test]
    fn patterns_are_those_of_a_topic_exchange() {
        for (pattern, fits) in [
            ("#", true),
            ("case.licence.#", true),
            ("case.licence.state.active.#", true),
            ("case.*.state.*", true),
            ("#.active", true),
            ("case.#.state.#.active", true),
            ("case.licence.state.active", true),
            ("case.licence.*", false),
            ("case.licence", false),
            ("case.lic*.#", false),
            ("#.rejected", false),
            ("", false),
        ] {
            assert_eq!(
                fits_pattern(pattern, "case.licence.state.active"),
                fits,
                "{pattern}"
            );
        }
    }
}
