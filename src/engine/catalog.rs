//! Every stored version of each case type. The newest version's access rules apply to all.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use anyhow::{bail, ensure};
use itertools::Itertools;
use parking_lot::RwLock;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::Failure;
use crate::case::{Case, OtherCase};
use crate::config::{Config, Mistakes, YamlFile};
use crate::definition::{CaseType, Definition, reconcile_versions};
use crate::store::{IfStored, Store, StoreError, StoredVersion};

pub struct Catalog {
    store: Store,
    config: Arc<Config>,
    known: RwLock<Known>,
    /// The versions in this instance's files, under which it opens cases.
    current: RwLock<HashMap<String, i32>>,
    /// How many versions were stored when this instance had installed its own.
    count_at_start: OnceLock<usize>,
    /// When the last refresh began.
    refreshed: Mutex<Option<Instant>>,
}

/// Of one type, oldest first.
pub type Versions = Arc<Vec<Arc<CaseType>>>;

#[derive(Default)]
struct Known {
    count: usize,
    versions: BTreeMap<String, Versions>,
    unreadable: Vec<Unreadable>,
    /// By event type, newest first.
    listeners: HashMap<String, Vec<Arc<CaseType>>>,
}

/// A version that was stored by an instance with a newer casework or configuration.
struct Unreadable {
    name: String,
    version: i32,
    reason: String,
}

impl Known {
    fn read(stored: Vec<StoredVersion>, config: &Config) -> Self {
        let mut known = Self {
            count: stored.len(),
            ..Self::default()
        };
        let mut by_name: BTreeMap<String, Vec<CaseType>> = BTreeMap::new();
        for StoredVersion {
            name,
            version,
            source,
        } in stored.into_iter().sorted_by_key(|each| each.version)
        {
            match read_stored(&name, &source, config) {
                Ok(case_type) => by_name.entry(name).or_default().push(case_type),
                Err(reason) => {
                    tracing::error!(name, version, reason, "a stored case type cannot be read");
                    known.unreadable.push(Unreadable {
                        name,
                        version,
                        reason,
                    });
                }
            }
        }
        for (name, mut versions) in by_name {
            reconcile_versions(&mut versions);
            let versions: Vec<Arc<CaseType>> = versions.into_iter().map(Arc::new).collect();
            for case_type in versions.iter().rev() {
                for kind in case_type.heard_event_types().unique() {
                    known
                        .listeners
                        .entry(kind.into())
                        .or_default()
                        .push(case_type.clone());
                }
            }
            known.versions.insert(name, Arc::new(versions));
        }
        for listeners in known.listeners.values_mut() {
            listeners.sort_by_key(|case_type| std::cmp::Reverse(case_type.version));
        }
        known
    }
}

fn read_stored(name: &str, source: &str, config: &Config) -> Result<CaseType, String> {
    let case_type =
        CaseType::read(&YamlFile::new(name, source), config).map_err(|mistake| mistake.message)?;
    match case_type.missing_calendar(config) {
        Some(calendar) => Err(format!("it needs the calendar `{calendar}`")),
        None => Ok(case_type),
    }
}

impl Catalog {
    pub(super) fn new(store: Store, config: Arc<Config>) -> Self {
        Self {
            store,
            config,
            known: RwLock::default(),
            current: RwLock::default(),
            count_at_start: OnceLock::new(),
            refreshed: Mutex::default(),
        }
    }

    /// Stores these versions, and opens new cases under them from now on.
    pub async fn install(&self, definitions: &[Definition]) -> anyhow::Result<()> {
        let mut session = self.store.session();
        // Before as well as after: one changed file must not leave the others half installed.
        refuse_changed(definitions, &session.case_types_unless(0).await?)?;
        session
            .store_case_types(definitions, IfStored::Keep)
            .await?;
        let stored = session.case_types_unless(0).await?;
        refuse_changed(definitions, &stored)?;
        let known = Known::read(stored, &self.config);
        let _ = self.count_at_start.set(known.count);
        let current: HashMap<_, _> = definitions
            .iter()
            .map(|each| (each.case_type.name.clone(), each.case_type.version))
            .collect();
        for Unreadable {
            name,
            version,
            reason,
        } in &known.unreadable
        {
            // A newer version is expected to be unreadable during a roll-out, but an older one is not.
            if current.get(name).is_some_and(|ours| version < ours) {
                bail!(
                    "the stored version {version} of `{name}` cannot be used, and its cases would stand still: {reason}"
                );
            }
        }
        *self.known.write() = known;
        *self.current.write() = current;
        Ok(())
    }

    /// For an author's own database: each file replaces its stored version, and every higher one, whose rules would
    /// otherwise govern. The cases on those go on under the file's rules.
    pub async fn overwrite(&self, definitions: &[Definition]) -> anyhow::Result<()> {
        let mut session = self.store.session();
        let mut higher = Vec::new();
        for stored in session.case_types_unless(0).await? {
            let is_lower = |each: &&Definition| {
                each.case_type.name == stored.name && each.case_type.version < stored.version
            };
            if let Some(lower) = definitions.iter().find(is_lower) {
                let mut content: serde_json::Value = lower.file.parse().map_err(Mistakes::from)?;
                content["version"] = stored.version.into();
                higher.push(
                    Definition::unchecked(
                        YamlFile::new(stored.name, &content.to_string()),
                        &self.config,
                    )
                    .map_err(Mistakes::from)?,
                );
            }
        }
        session
            .store_case_types(definitions, IfStored::Replace)
            .await?;
        Ok(session.store_case_types(&higher, IfStored::Replace).await?)
    }

    /// Learns the versions that other instances have stored. Callers that arrive together share one query.
    pub async fn refresh(&self) -> Result<(), StoreError> {
        let asked = Instant::now();
        let mut refreshed = self
            .store
            .in_time(async { Ok(self.refreshed.lock().await) })
            .await?;
        if refreshed.is_none_or(|began| began < asked) {
            let began = Instant::now();
            let count = self.known.read().count;
            let stored = self.store.session().case_types_unless(count).await?;
            if !stored.is_empty() {
                let known = Known::read(stored, &self.config);
                *self.known.write() = known;
            }
            *refreshed = Some(began);
        }
        Ok(())
    }

    /// Whether another instance has stored a version since this one started, as happens in a roll-out.
    pub(super) fn has_grown_since_start(&self) -> bool {
        self.count_at_start
            .get()
            .is_some_and(|count| self.known.read().count > *count)
    }

    pub fn current(&self, name: &str) -> Option<Arc<CaseType>> {
        self.version(name, *self.current.read().get(name)?)
    }

    pub fn version(&self, name: &str, version: i32) -> Option<Arc<CaseType>> {
        self.known
            .read()
            .versions
            .get(name)?
            .iter()
            .rfind(|each| each.version == version)
            .cloned()
    }

    pub fn newest(&self, name: &str) -> Option<Arc<CaseType>> {
        self.known.read().versions.get(name)?.last().cloned()
    }

    pub fn newest_of_each(&self) -> Vec<Arc<CaseType>> {
        self.known
            .read()
            .versions
            .values()
            .filter_map(|versions| versions.last())
            .cloned()
            .collect()
    }

    pub fn versions_of(&self, name: &str) -> Versions {
        self.known
            .read()
            .versions
            .get(name)
            .cloned()
            .unwrap_or_default()
    }

    /// The versions of the type with this name, or without a name those of every type.
    pub fn versions(&self, name: Option<&str>) -> Vec<Versions> {
        let types = &self.known.read().versions;
        match name {
            Some(name) => types.get(name).cloned().into_iter().collect(),
            None => types.values().cloned().collect(),
        }
    }

    /// As `versions`, in one list.
    pub fn every_version(&self, name: Option<&str>) -> Vec<Arc<CaseType>> {
        self.versions(name)
            .iter()
            .flat_map(|versions| versions.iter().cloned())
            .collect()
    }

    /// The version that this case runs under.
    pub async fn of(&self, case: &Case) -> Result<Arc<CaseType>, Failure> {
        if let Some(case_type) = self.version(&case.type_name, case.type_version) {
            return Ok(case_type);
        }
        // Boxed, so that the requests that need not wait for it stay small.
        Box::pin(self.refresh()).await?;
        self.version(&case.type_name, case.type_version)
            .ok_or_else(|| Failure::UnknownVersion(case.type_name.clone(), case.type_version))
    }

    /// Whether the case may listen for this fact under this link. A version that this instance does not know may.
    pub(super) fn may_hear(&self, case: &OtherCase, link: &str, fact_type: &str) -> bool {
        let known = self.known.read();
        let Some(versions) = known.versions.get(&case.type_name) else {
            return true;
        };
        versions
            .iter()
            .any(|version| version.hears_through(link, fact_type))
            || versions
                .iter()
                .all(|version| version.version != case.type_version)
            || known
                .unreadable
                .iter()
                .any(|each| each.name == case.type_name)
    }

    /// Whether some event goes by `match`.
    pub fn has_match_rules(&self) -> bool {
        let known = self.known.read();
        let mut rules = known
            .versions
            .values()
            .flat_map(|versions| versions.iter())
            .flat_map(|version| version.events.values());
        rules.any(|rule| rule.matches.is_some())
    }

    /// Newest first.
    pub(super) fn known_listeners(&self, event_type: &str) -> Option<Vec<Arc<CaseType>>> {
        self.known.read().listeners.get(event_type).cloned()
    }

    /// The versions that listen for an event type. It fails if none does and a version cannot be
    /// read, because that one might.
    pub(super) async fn listeners(&self, event_type: &str) -> Result<Vec<Arc<CaseType>>, Failure> {
        if let Some(listeners) = self.known_listeners(event_type) {
            return Ok(listeners);
        }
        self.refresh().await?;
        if let Some(listeners) = self.known_listeners(event_type) {
            return Ok(listeners);
        }
        match self.known.read().unreadable.first() {
            Some(unreadable) => Err(Failure::UnknownVersion(
                unreadable.name.clone(),
                unreadable.version,
            )),
            None => Ok(Vec::new()),
        }
    }
}

fn refuse_changed(definitions: &[Definition], stored: &[StoredVersion]) -> anyhow::Result<()> {
    let sources: HashMap<(&str, i32), &str> = stored
        .iter()
        .map(|each| ((&*each.name, each.version), &*each.source))
        .collect();
    let mut refusals = Vec::new();
    for definition in definitions {
        let CaseType { name, version, .. } = &*definition.case_type;
        if sources
            .get(&(name.as_str(), *version))
            .is_some_and(|source| !definition.says_the_same_as(source))
        {
            let file = &definition.file.name;
            refusals.push(format!("{file}: version {version} of `{name}` is stored with other content, and its cases keep that; raise `version`"));
        }
    }
    ensure!(refusals.is_empty(), refusals.join("\n"));
    Ok(())
}
