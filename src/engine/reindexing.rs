//! Brings stored cases up to date after a deployment. They are indexed again if a new version has
//! changed `search` or made a field internal, and their provisional dates are worked out again if
//! the calendar now reaches further.
//!
//! A tick does both, so this only has to give each outdated case one.

use std::collections::HashSet;

use futures_util::future::join_all;
use itertools::Itertools;
use parking_lot::RwLock;

use super::{Engine, Failure, Versions, digest};
use crate::calendar::Time;
use crate::case::{CaseId, Input, Tick};
use crate::store::WantedIndex;
use crate::telemetry::Trace;

const BATCH: usize = 200;

/// The types, each with its fingerprint, whose cases are known to be all indexed.
#[derive(Default)]
pub struct CompleteIndexes(RwLock<HashSet<(String, String)>>);

fn wanted_index(versions: &Versions) -> Option<WantedIndex> {
    let fingerprints = versions
        .iter()
        .map(|version| version.index.fingerprint.as_str())
        .dedup()
        .collect_vec();
    let calendar_ends = versions
        .iter()
        .flat_map(|version| version.calendars())
        .filter_map(|calendar| calendar.covered_until());
    Some(WantedIndex {
        type_name: versions.last()?.name.clone(),
        fingerprint: digest(&fingerprints).to_string(),
        covered_until: calendar_ends.dedup().join(" "),
        versions: versions.len().try_into().unwrap_or(i32::MAX),
    })
}

impl Engine {
    fn wanted_indexes(&self) -> Vec<WantedIndex> {
        self.catalog
            .versions(None)
            .iter()
            .filter_map(wanted_index)
            .collect()
    }

    /// Schedules the indexing that this instance's case types call for.
    pub async fn expect_search_indexes(&self) -> Result<(), Failure> {
        Ok(self
            .session()
            .expect_search_indexes(&self.wanted_indexes())
            .await?)
    }

    /// Does one batch, and tells whether there was one to do.
    pub async fn reindex_batch(&self) -> Result<bool, Failure> {
        let wanted = self.wanted_indexes();
        if wanted.is_empty() {
            return Ok(false);
        }
        let Some(turn) = self.session().claim_reindexing(&wanted).await? else {
            return Ok(false);
        };
        let cases = self.session().cases_to_reindex(&turn, BATCH).await?;
        let outdated = cases.iter().filter(|case| {
            let version = self.catalog.version(&turn.type_name, case.type_version);
            let Some(index) = version.as_ref().map(|version| &version.index) else {
                return false;
            };
            let has_terms = case.has_names || case.indexed_as.is_some() || !index.is_empty();
            case.may_be_provisional
                || (has_terms && case.indexed_as.as_ref() != Some(&index.fingerprint))
        });
        let commits = outdated
            .map(|case| self.touch(CaseId(case.id)))
            .collect_vec();
        for result in join_all(commits).await {
            match result {
                Err(failure @ (Failure::Store(_) | Failure::Conflict)) if !failure.is_lasting() => {
                    return Err(failure);
                }
                Err(failure) => tracing::warn!(%failure, "a case cannot be indexed again"),
                Ok(()) => {}
            }
        }
        let last = cases.last().filter(|_| cases.len() == BATCH);
        self.session().save_reindexing(&turn, last).await?;
        Ok(true)
    }

    /// A tick at which nothing is due commits the case as it is.
    async fn touch(&self, id: CaseId) -> Result<(), Failure> {
        let tick = Tick {
            trace: Trace::fresh(),
            heard_until: Time::MIN_UTC,
        };
        self.apply_input(id, Input::Tick(tick)).await
    }

    /// Whether a search among the cases of these types can find all that it should.
    pub async fn is_indexed(&self, type_names: &[&str]) -> Result<bool, Failure> {
        let wanted = type_names
            .iter()
            .filter_map(|name| wanted_index(&self.catalog.versions_of(name)));
        let wanted: HashSet<_> = wanted
            .map(|index| (index.type_name, index.fingerprint))
            .collect();
        let known = &self.complete_indexes.0;
        if !wanted.is_subset(&known.read()) {
            let complete = self.session().complete_search_indexes(type_names).await?;
            known.write().extend(complete);
        }
        Ok(wanted.is_subset(&known.read()))
    }
}
