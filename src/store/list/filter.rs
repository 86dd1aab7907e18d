//! What a list asks for.

use serde::{Deserialize, Serialize};

use crate::calendar::Time;
use crate::case::{CaseId, GrantScope, SearchTerm, Visibility};
use crate::names::{Role, Tenant};

/// Cases of one type, in some of its states, that one of the caller's grants opens.
#[derive(Clone)]
pub struct Scope {
    pub type_name: String,
    pub states: Vec<String>,
    pub grant: GrantScope,
    pub visibility: Visibility,
    /// The role that has the grant. An operator needs none.
    pub role: Option<Role>,
}

#[derive(Clone)]
pub enum TermFilter {
    AnyOf(Vec<SearchTerm>),
    /// Of one field, both ends included.
    Between(SearchTerm, SearchTerm),
    /// The same for a word of `q`. A case with one of the list's `numbers` passes without it.
    Word(SearchTerm, SearchTerm),
}

#[derive(Clone, Default)]
pub struct ListFilter {
    pub tenant: Tenant,
    pub caller: String,
    pub scopes: Vec<Scope>,
    /// Of each of these types, only the cases that were indexed under one of its fingerprints.
    pub indexed_as: Vec<(String, Vec<String>)>,
    pub reference: Option<String>,
    /// Only these cases.
    pub among: Option<Vec<CaseId>>,
    pub terms: Vec<TermFilter>,
    /// Only the cases that lack this term.
    pub without: Option<SearchTerm>,
    /// The numbers that `q` as a whole may stand for.
    pub numbers: Vec<String>,
    pub closed: Option<bool>,
    /// `Some(None)` asks for the cases that no one holds.
    pub assignee: Option<Option<String>>,
    /// Only the cases that are with no team, or with one of these.
    pub teams: Option<Vec<Role>>,
    pub created_by: Option<String>,
    pub needs_attention: Option<bool>,
    pub due_before: Option<Time>,
    pub created_after: Option<Time>,
    pub created_before: Option<Time>,
    pub closed_after: Option<Time>,
    pub closed_before: Option<Time>,
    pub sort: SortKey,
    pub descending: bool,
}

/// Cases that have no value for the key come last, in either direction.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum SortKey {
    #[default]
    Created,
    Updated,
    Due,
    Closed,
    /// A `search` field. One that holds a list sorts by its first value in that order.
    Data(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum SortValue {
    Time(Time),
    /// The key of a search term.
    Term(String),
}

/// Where the previous page ended: the last case's sort value, if it has one, its date and its id.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Position(
    pub(super) Option<SortValue>,
    pub(super) Time,
    pub(super) CaseId,
);

impl Position {
    pub fn id(&self) -> CaseId {
        self.2
    }

    pub fn created_at(&self) -> Time {
        self.1
    }
    /// A cursor that a caller made up, or took from another list, can hold what the database refuses.
    pub fn fits(&self, sort: &SortKey) -> bool {
        let is_storable = |time: &Time| time.timestamp() > -30_000_000_000;
        let is_by_data = matches!(sort, SortKey::Data(_));
        is_storable(&self.1)
            && match &self.0 {
                Some(SortValue::Time(time)) => !is_by_data && is_storable(time),
                Some(SortValue::Term(key)) => is_by_data && !key.contains('\0'),
                None => true,
            }
    }
}

impl ListFilter {
    /// The types whose cases it finds through their indexed data.
    pub fn types_searched(&self) -> Vec<&str> {
        let searched = self.scopes.iter().filter(|scope| {
            !self.terms.is_empty()
                || matches!(self.sort, SortKey::Data(_))
                || matches!(scope.grant, GrantScope::Where(_))
        });
        searched.map(|scope| scope.type_name.as_str()).collect()
    }

    /// Whether it sorts or filters by a time that its caller sees differently from staff.
    pub(super) fn uses_own_times(&self) -> bool {
        (matches!(self.sort, SortKey::Updated | SortKey::Due) || self.due_before.is_some())
            && self
                .scopes
                .iter()
                .any(|scope| scope.visibility == Visibility::Own)
    }

    /// Whether the caller sees every case of the types and states in its scopes.
    pub(super) fn sees_every_case(&self) -> bool {
        self.scopes
            .iter()
            .all(|scope| scope.grant == GrantScope::Every)
    }

    /// Whether it asks for nothing but what the tallies go by.
    pub(super) fn is_tallied(&self) -> bool {
        // Every field is named, so that a new filter cannot be forgotten here.
        let Self {
            tenant: _,
            caller: _,
            scopes: _,
            closed: _,
            needs_attention: _,
            sort: _,
            descending: _,
            reference,
            among,
            terms,
            without,
            numbers,
            indexed_as,
            assignee,
            teams,
            created_by,
            due_before,
            created_after,
            created_before,
            closed_after,
            closed_before,
        } = self;
        let times = [
            due_before,
            created_after,
            created_before,
            closed_after,
            closed_before,
        ];
        self.sees_every_case()
            && reference.is_none()
            && among.is_none()
            && terms.is_empty()
            && without.is_none()
            && numbers.is_empty()
            && indexed_as.is_empty()
            && assignee.is_none()
            && teams.is_none()
            && created_by.is_none()
            && times.iter().all(|time| time.is_none())
    }
}
