//! Work queues.

use std::sync::Arc;

use itertools::Itertools;

use serde::Deserialize;
use utoipa::IntoParams;

use super::{Cursor, Limit, ListQuery, Page, Sort, list, page_of};
use crate::case::{Actor, Command, Refusal, SearchTerm, Verb};
use crate::definition::FromStates;
use crate::engine::{Done, Engine, Failure, IdempotencyKey};
use crate::store::{Position, TermFilter};
use crate::view::{TaskView, Visible};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TaskQuery {
    /// `me`, `none`, or someone's id.
    assignee: Option<String>,
    /// It counts cases.
    #[serde(default)]
    #[param(value_type = Option<u16>, minimum = 1, maximum = 500, default = 50)]
    limit: Limit,
    #[param(value_type = Option<String>)]
    cursor: Option<Cursor<Position>>,
}

impl TaskQuery {
    /// Whose tasks it asks for. `Some(None)` stands for those that no one holds.
    fn holder<'a>(&'a self, actor: &'a Actor) -> Option<Option<&'a str>> {
        Some(match self.assignee.as_deref()? {
            "none" => None,
            "me" => Some(&actor.id),
            id => Some(id),
        })
    }

    /// Those of the case's tasks that it asks for.
    pub fn tasks_of<'a>(&self, case: &'a Visible) -> Vec<TaskView<'a>> {
        let holder = self.holder(case.rights().actor());
        case.tasks()
            .filter(|task| holder.is_none_or(|holder| holder == task.assignee))
            .collect()
    }

    fn terms(&self, step: &str, actor: &Actor, assigns: bool) -> Vec<SearchTerm> {
        match self.holder(actor) {
            Some(None) => vec![SearchTerm::task(step)],
            Some(Some(id)) if assigns || id == actor.id => vec![SearchTerm::task_held(step, id)],
            Some(Some(_)) => Vec::new(),
            None if assigns => vec![SearchTerm::task(step), SearchTerm::task_taken(step)],
            None => vec![
                SearchTerm::task(step),
                SearchTerm::task_held(step, &actor.id),
            ],
        }
    }
}

/// The cases that have an open task for the caller, or for anyone if the caller assigns work. Most urgent first.
pub async fn with_tasks(
    engine: &Engine,
    actor: &Arc<Actor>,
    wanted: &TaskQuery,
) -> Result<Page<Visible>, Failure> {
    let query = ListQuery {
        sort: Sort::MOST_URGENT,
        limit: wanted.limit,
        cursor: wanted
            .cursor
            .clone()
            .filter(|cursor| cursor.0.fits(&Sort::MOST_URGENT.key)),
        ..ListQuery::default()
    };
    let mut filter = query.filter(engine, actor, None).await?;
    let mut terms = Vec::new();
    for scope in &mut filter.scopes {
        let mut states = Vec::new();
        for version in engine.catalog.versions_of(&scope.type_name).iter() {
            let assigns = actor.has_any(&version.access.assign);
            for (step, _) in version
                .tasks()
                .filter(|(_, task)| assigns || actor.has_any(&task.roles))
            {
                terms.extend(wanted.terms(step, actor, assigns));
                states.extend(
                    scope
                        .states
                        .iter()
                        .filter(|state| version.may_be_open_in(step, state))
                        .cloned(),
                );
            }
        }
        scope.states.retain(|state| states.contains(state));
    }
    filter.terms.push(TermFilter::AnyOf(
        terms.into_iter().sorted().dedup().collect(),
    ));
    list(engine, actor, &filter, &query).await
}

/// Claims the most urgent case that no one holds, that is with no team or one of the caller's, and that they can act on.
/// `command` is a `Verb::ClaimFor`.
pub async fn claim_next(
    engine: &Engine,
    type_name: &str,
    command: &Command,
    key: Option<IdempotencyKey>,
) -> Result<Option<Done>, Failure> {
    let actor = &command.actor;
    let wanted = if let Verb::ClaimFor(action) = &command.verb {
        action.as_deref()
    } else {
        None
    };
    let query = ListQuery {
        sort: Sort::MOST_URGENT,
        closed: Some(false),
        assignee: Some("none".into()),
        ..ListQuery::default()
    };
    let mut filter = query.filter(engine, actor, Some(type_name)).await?;
    let versions = engine.catalog.versions_of(type_name);
    if !versions
        .iter()
        .all(|version| actor.has_any(&version.access.work))
    {
        return Err(Refusal::Forbidden(command.name().into()).into());
    }
    if wanted.is_some_and(|wanted| {
        versions
            .iter()
            .all(|version| !version.actions.contains_key(wanted))
    }) {
        return Err(Failure::NotFound("action"));
    }
    if let Some(done) = engine.replay(key, actor).await? {
        return Ok(Some(done));
    }
    let has_work = |state: &String| {
        let mut actions = versions.iter().flat_map(|version| {
            version
                .actions
                .iter()
                .map(move |(name, action)| (version, name, action))
        });
        actions.any(|(version, name, action)| {
            actor.has_any(&action.roles)
                && wanted.map_or(FromStates::lists_state(&action.from, state), |wanted| {
                    wanted == name && version.fits(&action.from, state)
                })
        })
    };
    for scope in &mut filter.scopes {
        scope.states.retain(has_work);
    }
    filter.teams = Some(actor.roles.clone());

    let mut after = None;
    loop {
        let (page, next) = page_of(engine, actor, &filter, after, Limit::default()).await?;
        let now = engine.clock.now();
        let mut candidates: Vec<_> = page
            .items
            .iter()
            .filter(|each| each.is_claimable(wanted, now))
            .collect();
        while !candidates.is_empty() {
            // One that a colleague is claiming this very moment is tried last.
            let candidate = candidates.remove(
                candidates
                    .iter()
                    .position(|each| !engine.is_busy(each.id()))
                    .unwrap_or(0),
            );
            match engine
                .execute_with(candidate.id(), Some(type_name), command, key, |_| {})
                .await
            {
                Err(
                    Failure::Refused(Refusal::NotNow(_)) | Failure::NotFound(_) | Failure::Conflict,
                ) => {}
                claimed => return claimed.map(Some),
            }
        }
        let Some(next) = next else { return Ok(None) };
        after = Some(next);
    }
}
