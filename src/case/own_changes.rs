//! Counts a case's changes as its `own` callers see them. A version or a time that moved for a
//! change that they cannot see would tell them that there was one.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::calendar::Time;
use crate::case::commands::documents::reads_as;
use crate::case::draft::Draft;
use crate::case::{Attempt, AttemptStatus, Case, OperationId, Rights, Visibility};
use crate::definition::{CaseType, Protection, Reader};
use crate::names::Role;

/// Kept as differences from the case's own version and time, so that most cases store nothing.
/// Lists read this in SQL, to sort by the time that their caller sees.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OwnChanges {
    /// How many of the changes that `version` counts did not show to every `own` caller.
    hidden: i64,
    /// The time of the last change that did, unless that is the last change of all.
    #[serde(skip_serializing_if = "Option::is_none")]
    shared_at: Option<Time>,
    /// The hidden changes that some of them did see, such as their own upload.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    partly_seen: Vec<PartlySeen>,
}

/// The changes that showed to just this person and these roles.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct PartlySeen {
    person: Option<String>,
    roles: Vec<Role>,
    count: i64,
    /// The time of the last one, unless a shared change has come since.
    at: Option<Time>,
}

impl OwnChanges {
    pub fn is_empty(&self) -> bool {
        self.hidden == 0
    }

    fn seen_by<'a>(&'a self, rights: &'a Rights) -> impl Iterator<Item = &'a PartlySeen> {
        self.partly_seen.iter().filter(|seen| {
            seen.person.as_deref() == Some(rights.id())
                || rights
                    .reading_roles()
                    .any(|(role, _)| seen.roles.contains(role))
        })
    }
}

impl Case {
    pub fn version_for(&self, rights: &Rights) -> i64 {
        let own = &self.runtime.own;
        match rights.visibility() {
            Visibility::All => self.version,
            Visibility::Own => {
                self.version - own.hidden + own.seen_by(rights).map(|seen| seen.count).sum::<i64>()
            }
        }
    }

    pub fn updated_at_for(&self, rights: &Rights) -> Time {
        let own = &self.runtime.own;
        match rights.visibility() {
            Visibility::All => self.updated_at,
            Visibility::Own => {
                let times = own.seen_by(rights).filter_map(|seen| seen.at);
                times.chain(own.shared_at).max().unwrap_or(self.updated_at)
            }
        }
    }

    /// For `own` callers only deadlines count, since the date of a task would tell of a step.
    pub fn due_at_for(&self, visibility: Visibility) -> Option<Time> {
        match visibility {
            Visibility::All => self.due_at(),
            Visibility::Own => self.earliest_deadline(),
        }
    }
}

/// Counts the change that has raised the case's version.
pub fn count(draft: &mut Draft) {
    if shows_to_all(draft) {
        let own = &mut draft.case.runtime.own;
        own.shared_at = None;
        for seen in &mut own.partly_seen {
            seen.at = None;
        }
        return;
    }
    let own_roles = draft
        .case_type
        .access
        .own
        .iter()
        .map(|grant| &grant.role)
        .unique();
    let roles: Vec<Role> = own_roles
        .filter(|role| shows_to_role(draft, role))
        .cloned()
        .collect();
    // An `own` caller sees who holds the case only if they do themselves.
    let (before, after) = (draft.before, &mut draft.case);
    let creator = Some(after.created_by.as_str());
    let is_handed_over =
        (before.assignee.as_deref() == creator) != (after.assignee.as_deref() == creator);
    let person = draft
        .witness
        .as_deref()
        .or(creator.filter(|_| is_handed_over))
        .map(str::to_owned);

    let own = &mut after.runtime.own;
    own.hidden += 1;
    own.shared_at.get_or_insert(before.updated_at);
    if person.is_none() && roles.is_empty() {
        return;
    }
    let at = Some(after.updated_at);
    match own
        .partly_seen
        .iter_mut()
        .find(|seen| seen.person == person && seen.roles == roles)
    {
        Some(seen) => {
            seen.count += 1;
            seen.at = at;
        }
        None => own.partly_seen.push(PartlySeen {
            person,
            roles,
            count: 1,
            at,
        }),
    }
}

fn shows_to_all(draft: &Draft) -> bool {
    let (before, after) = (draft.before, &draft.case);
    let shown = |state| draft.case_type.shown_state(state);
    // A case can leave its state and come back within one change.
    let mut entered = draft.entries.iter().filter_map(|entry| entry.to.as_deref());
    entered.any(|state| shown(state) != shown(before.state.as_str()))
        || shown(before.state.as_str()) != shown(after.state.as_str())
        || before.shared_notes() != after.shared_notes()
        || before.type_version != after.type_version
        || before.runtime.erased != after.runtime.erased
        || data_differs(draft, &Protection::is_none)
        || deadlines_differ(before, after)
}

fn shows_to_role(draft: &Draft, role: &Role) -> bool {
    let (case_type, before, after) = (draft.case_type, draft.before, &draft.case);
    let is_reader = |protection: &Protection| !protection.is_internal && protection.admits(role);
    let reads_restricted = case_type
        .data
        .protected()
        .protections()
        .iter()
        .any(is_reader);
    let mut touched = draft.entries.iter().filter_map(|entry| {
        after
            .runtime
            .documents
            .iter()
            .find(|each| Some(each.id) == entry.document)
    });
    (reads_restricted && data_differs(draft, &is_reader))
        || !tasks_of(role, case_type, before).eq(tasks_of(role, case_type, after))
        || touched.any(|document| reads_as(case_type, document, role, Visibility::Own))
}

fn data_differs(draft: &Draft, reader: Reader) -> bool {
    let (before, after) = (&draft.before.data, &draft.case.data);
    if Arc::ptr_eq(before, after) {
        return false;
    }
    let protected = draft.case_type.data.protected();
    if !protected.hides_any(reader) {
        return before != after;
    }
    let shown = |data: &Value| {
        let mut data = data.clone();
        protected.remove_from(&mut data, reader);
        data
    };
    shown(before) != shown(after)
}

fn deadlines_differ(before: &Case, after: &Case) -> bool {
    let earlier = &before.runtime.clocks;
    after.runtime.clocks.iter().any(|(name, clock)| {
        earlier
            .get(name)
            .is_none_or(|earlier| !earlier.looks_like(clock))
    })
}

/// The attempts of the tasks that are for this role.
fn tasks_of<'a>(
    role: &'a Role,
    case_type: &'a CaseType,
    case: &'a Case,
) -> impl Iterator<Item = (OperationId, AttemptStatus)> + 'a {
    let is_theirs = |attempt: &&Attempt| {
        let task = case_type
            .steps
            .get(&attempt.step)
            .and_then(|step| step.task());
        task.is_some_and(|task| task.roles.contains(role))
    };
    let attempts = case.runtime.attempts.iter().filter(is_theirs);
    attempts.map(|attempt| (attempt.operation, attempt.status))
}
