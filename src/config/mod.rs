//! `casework.yaml`, and the reading of YAML that the case types share with it.

mod auth;
mod broker;
mod console;
mod limits;
mod mistake;
mod peer;
mod plain_words;
mod setting;
mod tenants;
mod validate;
mod webhook;
mod yaml;
mod yaml_outline;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::calendar::Calendar;
pub use auth::{Auth, is_trustworthy};
pub use broker::{Attribute, Broker, ExchangeKind, Subscription};
pub use console::Console;
pub use limits::{Limits, RateLimit, WrittenSize};
pub use mistake::{Finding, Mistake, Mistakes, Severity, suggestion};
pub use peer::{Breaker, OAuth2, Peer};
pub use plain_words::in_plain_words;
pub use setting::Setting;
pub use tenants::{Override, TenantSettings};
pub use webhook::{Webhook, fits_pattern};
pub use yaml::{Source, YamlFile, entries_or_default, yaml_files};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    /// The folder of case types, relative to this file.
    pub case_types: PathBuf,
    #[serde(deserialize_with = "entries_or_default")]
    #[schemars(with = "Option<IndexMap<String, Option<Peer>>>")]
    pub peers: IndexMap<String, Peer>,
    #[serde(deserialize_with = "entries_or_default")]
    #[schemars(with = "Option<IndexMap<String, Option<Calendar>>>")]
    pub calendars: IndexMap<String, Calendar>,
    /// Each takes the place of the setting of that name, in every case type that declares it.
    pub settings: IndexMap<String, Override>,
    pub tenants: IndexMap<String, TenantSettings>,
    pub subscriptions: Vec<Subscription>,
    pub webhooks: IndexMap<String, Webhook>,
    pub broker: Broker,
    pub auth: Auth,
    pub console: Option<Console>,
    pub cors: Cors,
    pub limits: Limits,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Cors {
    /// The sites whose scripts may call the API.
    pub origins: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            case_types: "case-types".into(),
            peers: IndexMap::new(),
            calendars: IndexMap::new(),
            settings: IndexMap::new(),
            tenants: IndexMap::new(),
            subscriptions: Vec::new(),
            webhooks: IndexMap::new(),
            broker: Broker::default(),
            auth: Auth::default(),
            console: None,
            cors: Cors::default(),
            limits: Limits::default(),
        }
    }
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, Mistakes> {
        let mut config = Self::from_file(&YamlFile::read(path)?)?;
        let ca_files = config
            .peers
            .values_mut()
            .map(|peer| &mut peer.ca_file)
            .chain(
                config
                    .webhooks
                    .values_mut()
                    .map(|webhook| &mut webhook.ca_file),
            )
            .chain([&mut config.broker.ca_file, &mut config.auth.ca_file]);
        for relative in ca_files.flatten().chain([&mut config.case_types]) {
            *relative = path.with_file_name("").join(&relative);
        }
        Ok(config)
    }

    pub fn from_file(file: &YamlFile) -> Result<Self, Mistakes> {
        file.check_numbers()?;
        let mut config: Self = file.parse()?;
        let mut findings = config.findings();
        let folder = Path::new(&file.name).with_file_name("");
        for (name, calendar) in &mut config.calendars {
            if let Err(cause) = calendar.read_files(&folder) {
                findings.push(Finding::new(["calendars", name, "holidays"], cause));
            }
        }
        for (tenant, own) in &mut config.tenants {
            for (name, calendar) in &mut own.calendars {
                let path = ["tenants", tenant, "calendars", name];
                findings.extend(Finding::unless_known(
                    &path,
                    "calendar",
                    name,
                    config.calendars.keys().map(String::as_str),
                ));
                if let Err(cause) = calendar.read_files(&folder) {
                    findings.push(Finding::new(["holidays"], cause).below(path));
                }
            }
        }
        file.report(findings)?;
        Ok(config)
    }

    /// The installation's calendars and the tenants' own, each with its name and its place in the file.
    pub fn every_calendar(&self) -> impl Iterator<Item = (&str, Vec<&str>, &Calendar)> {
        let shared = self
            .calendars
            .iter()
            .map(|(name, calendar)| (name.as_str(), vec!["calendars", name], calendar));
        let own = self.tenants.iter().flat_map(|(tenant, own)| {
            own.calendars.iter().map(move |(name, calendar)| {
                (
                    name.as_str(),
                    vec!["tenants", tenant, "calendars", name],
                    calendar,
                )
            })
        });
        shared.chain(own)
    }
}

pub const NAME_RULE: &str =
    "a name starts with a letter, and has up to 64 letters, digits, `_` and `-`";

/// Names appear in URLs and routing keys, where they must need no escaping.
pub fn is_name(text: &str) -> bool {
    text.len() <= 64
        && text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'))
}
