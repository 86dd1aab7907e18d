//! Every stored version of every case type.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::ensure;
use parking_lot::RwLock;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::Failure;
use crate::case::Case;
use crate::config::YamlFile;
use crate::definition::{CaseType, Definition};
use crate::store::{Store, StoreError};

pub struct Catalog {
    store: Store,
    known: RwLock<Known>,
    /// When the last refresh began.
    refreshed: Mutex<Option<Instant>>,
}

#[derive(Default)]
struct Known {
    /// The versions in this instance's files, under which it opens cases.
    current: HashMap<String, Arc<CaseType>>,
    stored: BTreeMap<String, BTreeMap<i32, Arc<CaseType>>>,
    /// Stored by a newer casework, with constructs that this one lacks.
    unreadable: Vec<(String, i32)>,
    listeners: HashMap<String, Vec<Arc<CaseType>>>,
}

impl Known {
    fn version(&self, name: &str, version: i32) -> Option<Arc<CaseType>> {
        self.stored.get(name)?.get(&version).cloned()
    }

    fn add(&mut self, case_type: &Arc<CaseType>) {
        if self.stored.entry(case_type.name.clone()).or_default().insert(case_type.version, case_type.clone()).is_none()
        {
            for event_type in case_type.heard_event_types() {
                self.listeners.entry(event_type.into()).or_default().push(case_type.clone());
            }
        }
    }
}

impl Catalog {
    pub(super) fn new(store: Store) -> Self {
        Self { store, known: RwLock::default(), refreshed: Mutex::default() }
    }

    /// Stores these versions, and opens new cases under them from now on.
    pub async fn install(&self, definitions: &[Definition]) -> anyhow::Result<()> {
        let mut session = self.store.session();
        // Before as well as after: one changed file must not leave the others half installed.
        refuse_changed(definitions, &session.case_types_unless(0).await?)?;
        session.store_case_types(definitions).await?;
        refuse_changed(definitions, &session.case_types_unless(0).await?)?;
        {
            let mut known = self.known.write();
            definitions.iter().for_each(|definition| known.add(&definition.case_type));
            known.current =
                definitions.iter().map(|each| (each.case_type.name.clone(), each.case_type.clone())).collect();
        }
        Ok(self.refresh().await?)
    }

    /// Learns the versions that other instances have stored. Callers that arrive together share one query.
    pub async fn refresh(&self) -> Result<(), StoreError> {
        self.store.in_time(self.refresh_since(Instant::now())).await
    }

    async fn refresh_since(&self, asked: Instant) -> Result<(), StoreError> {
        let mut refreshed = self.refreshed.lock().await;
        if refreshed.is_some_and(|began| began >= asked) {
            return Ok(());
        }
        let began = Instant::now();
        let count = {
            let known = self.known.read();
            known.stored.values().map(BTreeMap::len).sum::<usize>() + known.unreadable.len()
        };
        for (name, version, source) in self.store.session().case_types_unless(count).await? {
            let mut known = self.known.write();
            if known.version(&name, version).is_some() || known.unreadable.contains(&(name.clone(), version)) {
                continue;
            }
            match YamlFile::new(&name, &source).parse() {
                Ok(case_type) => known.add(&Arc::new(case_type)),
                Err(mistake) => {
                    tracing::error!(name, version, reason = mistake.message, "a stored case type cannot be read");
                    known.unreadable.push((name, version));
                }
            }
        }
        *refreshed = Some(began);
        Ok(())
    }

    pub fn current(&self, name: &str) -> Option<Arc<CaseType>> {
        self.known.read().current.get(name).cloned()
    }

    pub fn newest(&self, name: &str) -> Option<Arc<CaseType>> {
        self.known.read().stored.get(name)?.values().next_back().cloned()
    }

    /// The versions of one type or of each, oldest first.
    pub fn versions(&self, name: Option<&str>) -> Vec<Vec<Arc<CaseType>>> {
        let known = self.known.read();
        let types = known.stored.iter().filter(|(stored, _)| name.is_none_or(|name| name == *stored));
        types.map(|(_, versions)| versions.values().cloned().collect()).collect()
    }

    /// The version that this case runs under.
    pub async fn of(&self, case: &Case) -> Result<Arc<CaseType>, Failure> {
        let find = || self.known.read().version(&case.type_name, case.type_version);
        if let Some(case_type) = find() {
            return Ok(case_type);
        }
        self.refresh().await?;
        find().ok_or_else(|| Failure::UnknownVersion(case.type_name.clone(), case.type_version))
    }

    /// The versions that listen for an event type. None is an answer only if every version could be read.
    pub(super) async fn listeners(&self, event_type: &str) -> Result<Vec<Arc<CaseType>>, Failure> {
        let find = || self.known.read().listeners.get(event_type).cloned();
        if let Some(listeners) = find() {
            return Ok(listeners);
        }
        self.refresh().await?;
        let listeners = find();
        match (listeners, self.known.read().unreadable.first()) {
            (None, Some((name, version))) => Err(Failure::UnknownVersion(name.clone(), *version)),
            (listeners, _) => Ok(listeners.unwrap_or_default()),
        }
    }
}

fn refuse_changed(definitions: &[Definition], stored: &[(String, i32, String)]) -> anyhow::Result<()> {
    let sources: HashMap<(&str, i32), &str> =
        stored.iter().map(|(name, version, text)| ((&**name, *version), &**text)).collect();
    for definition in definitions {
        let CaseType { name, version, .. } = &*definition.case_type;
        ensure!(
            sources.get(&(name.as_str(), *version)).is_none_or(|source| definition.says_the_same_as(source)),
            "{}: version {version} of `{name}` is stored with other content, and its cases keep that; raise `version`",
            definition.file.name,
        );
    }
    Ok(())
}
