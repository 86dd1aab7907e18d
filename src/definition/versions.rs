//! What the versions of one case type share: who may do what, what is hidden, and what is indexed.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::{CaseType, ProtectedFields, Protection, RestrictedInputs, StepKind};
use crate::expr::json::{pointer, to_text};
use crate::names::StateName;

/// Raise this when the same data gives other search terms, so that stored cases are indexed again.
const INDEXER_VERSION: u32 = 1;

/// What the cases of one version are indexed by.
#[derive(Debug, Default)]
pub struct SearchIndex {
    pub fields: Vec<IndexedField>,
    /// The tasks for which a case is found by who did them.
    pub done_tasks: Vec<String>,
    /// Changes whenever the terms of a case could.
    pub fingerprint: String,
}

#[derive(Debug, serde::Serialize)]
pub struct IndexedField {
    pub name: String,
    /// Everyone searches by the same words, and no one must find a case by what they cannot see.
    /// Dates have no words either: their digits would drown a search for a number.
    pub has_words: bool,
}

impl SearchIndex {
    /// The newest version's fields count for all, since its `access` may go by them.
    fn new(case_type: &CaseType, newest_fields: &[String]) -> Self {
        let names = case_type
            .search
            .iter()
            .chain(newest_fields)
            .sorted()
            .dedup();
        let fields: Vec<IndexedField> = names
            .map(|name| IndexedField {
                name: name.clone(),
                has_words: case_type
                    .data
                    .protected()
                    .shows_all_of(&pointer("", name), &Protection::is_none)
                    && !matches!(
                        case_type.data.value_format(name),
                        Some("date" | "date-time")
                    ),
            })
            .collect();
        let done_tasks = case_type.access.grants().flat_map(|grant| &grant.tasks);
        let done_tasks: Vec<String> = done_tasks.sorted().dedup().cloned().collect();
        let digest = Sha256::digest(to_text(&(INDEXER_VERSION, &fields, &done_tasks)));
        let fingerprint = hex::encode(&digest[..6]);
        Self {
            fields,
            done_tasks,
            fingerprint,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.fields.is_empty() && self.done_tasks.is_empty()
    }
}

/// Brings every stored version of one type, oldest first, under the rules that hold across them.
pub fn reconcile_versions(versions: &mut [CaseType]) {
    let schemas = versions.iter().map(|version| &version.data.schema.json);
    let protected = Arc::new(ProtectedFields::declared_in(schemas));
    let restricted_inputs = Arc::new(RestrictedInputs::of(versions, &protected));
    let shown_states = Arc::new(shown_states(versions));
    find_tasks_of_grants(versions);
    let Some((newest, older)) = versions.split_last_mut() else {
        return;
    };
    for version in older {
        version.take_rights_from(newest);
    }
    let newest_fields = newest.search.clone();
    for version in versions {
        version.data.share_protected(protected.clone());
        version.restricted_inputs = restricted_inputs.clone();
        version.shown_states = shown_states.clone();
        version.index = SearchIndex::new(version, &newest_fields);
    }
}

/// The newest version that has a state says how it is shown.
fn shown_states(versions: &[CaseType]) -> HashMap<StateName, StateName> {
    let mut shown: HashMap<StateName, StateName> = HashMap::new();
    for (name, state) in versions.iter().flat_map(|version| &version.states) {
        let Some(target) = &state.shown_as else {
            shown.remove(name);
            continue;
        };
        // A state that only an older version has may have been shown as the one that is hidden now.
        for earlier in shown.values_mut().filter(|earlier| *earlier == name) {
            earlier.clone_from(target);
        }
        shown.insert(name.clone(), target.clone());
    }
    shown
}

/// Fills in the tasks that each `when: tasked` of the newest version goes by.
fn find_tasks_of_grants(versions: &mut [CaseType]) {
    let tasks = versions
        .iter()
        .rev()
        .flat_map(CaseType::tasks)
        .unique_by(|(name, _)| *name);
    let tasks = tasks
        .map(|(name, task)| (name.to_owned(), task.roles.clone()))
        .collect_vec();
    // No other version shares the newest's `access` yet.
    let Some(access) = versions
        .last_mut()
        .and_then(|newest| Arc::get_mut(&mut newest.access))
    else {
        return;
    };
    for grant in access
        .all
        .iter_mut()
        .chain(&mut access.own)
        .filter(|grant| grant.when.is_some())
    {
        let theirs = tasks
            .iter()
            .filter(|(_, roles)| roles.contains(&grant.role));
        grant.tasks = theirs.map(|(name, _)| name.clone()).collect();
    }
}

impl CaseType {
    /// A right that a new version takes away must end on older cases too. What the newest version
    /// no longer declares keeps its own roles, or those cases could never be finished.
    fn take_rights_from(&mut self, newest: &Self) {
        self.access = newest.access.clone();
        self.audit = newest.audit.clone();
        if let (Some(own), Some(newest)) = (&mut self.create, &newest.create) {
            own.roles = newest.roles.clone();
            own.references = newest.references.clone();
        }
        for (name, own) in &mut self.actions {
            if let Some(newest) = newest.actions.get(name) {
                own.roles = newest.roles.clone();
            }
        }
        for (name, step) in &mut self.steps {
            let newest = newest.steps.get(name).and_then(|step| step.task());
            if let (StepKind::Task(own), Some(newest)) = (&mut step.kind, newest) {
                own.roles = newest.roles.clone();
            }
        }
        for (name, own) in &mut self.links {
            if let Some(newest) = newest.links.get(name) {
                own.roles = newest.roles.clone();
                own.visible = newest.visible;
            }
        }
        for (name, own) in &mut self.documents {
            if let Some(newest) = newest.documents.get(name) {
                own.upload = newest.upload.clone();
                own.verify = newest.verify.clone();
                own.read = newest.read.clone();
                own.withdraw = newest.withdraw.clone();
            }
        }
    }
}
