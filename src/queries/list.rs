//! Lists of cases, and counts by state.

use std::sync::Arc;

use indexmap::IndexMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::scopes::known_states;
use super::{Limit, ListQuery, Page, PageMeta, Sort};
use crate::calendar::Time;
use crate::case::Actor;
use crate::engine::{Engine, Failure};
use crate::store::{BATCH_BYTES, ListFilter, Listed, Position, StoreError};
use crate::view::Visible;

pub async fn list(
    engine: &Engine,
    actor: &Arc<Actor>,
    filter: &ListFilter,
    query: &ListQuery,
) -> Result<Page<Visible>, Failure> {
    let (mut page, _) = page_of(
        engine,
        actor,
        filter,
        query.cursor.clone().map(|cursor| cursor.0),
        query.limit,
    )
    .await?;
    if query.count {
        page.total = Some(engine.session().count(filter).await?);
    }

    Ok(page)
}

/// With the position after it, if there is more.
pub async fn page_of(
    engine: &Engine,
    actor: &Arc<Actor>,
    filter: &ListFilter,
    after: Option<Position>,
    limit: Limit,
) -> Result<(Page<Visible>, Option<Position>), Failure> {
    // This is asked first, since an index that is complete after the list may not have been during it.
    let is_indexed = engine.is_indexed(&filter.types_searched()).await?;
    let mut listed = engine
        .session()
        .list(filter, after, limit.and_one_more())
        .await?;
    let length = page_length(&listed, limit);
    let has_more = length < listed.len();
    listed.truncate(length);
    let next = listed
        .last()
        .filter(|_| has_more)
        .map(|last| last.position.clone());
    let mut page = Page::before(Vec::new(), next.as_ref());
    page.meta = (!is_indexed).then_some(PageMeta { partial: true });
    for row in listed {
        match visible(engine, actor, row).await {
            Ok(case) => page.items.push(case),
            // A newer `access` has come into force since the filter was made.
            Err(Failure::NotFound(_)) => {}
            // One case that cannot be read must not take the whole list with it.
            Err(Failure::Store(error @ (StoreError::NewerFormat | StoreError::Refused(_)))) => {
                tracing::warn!(%error, "a list leaves out a case");
                page.meta = Some(PageMeta { partial: true });
            }
            Err(failure) => return Err(failure),
        }
    }
    Ok((page, next))
}

/// A page ends early rather than take too much memory, but it has at least one case.
fn page_length(listed: &[Listed], limit: Limit) -> usize {
    let mut weight = 0;
    for (index, row) in listed.iter().enumerate() {
        weight += row.weight;
        if index == limit.get() || (index > 0 && weight > BATCH_BYTES as usize) {
            return index;
        }
    }
    listed.len()
}

async fn visible(engine: &Engine, actor: &Arc<Actor>, row: Listed) -> Result<Visible, Failure> {
    let id = row.id();
    let case = match row.case {
        Some(case) => Arc::new(case),
        None => engine.load(id).await?.ok_or(Failure::NotFound("case"))?,
    };
    engine.visible(case, actor).await
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Stats {
    /// Of the cases that the caller can see.
    pub states: IndexMap<String, StateStats>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct StateStats {
    pub count: i64,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub oldest_created_at: Option<Time>,
    /// How long the case that has stood still the longest has done so.
    pub longest_idle_seconds: Option<i64>,
}

pub async fn stats(engine: &Engine, actor: &Arc<Actor>, type_name: &str) -> Result<Stats, Failure> {
    let whole = ListQuery::default()
        .filter(engine, actor, Some(type_name))
        .await?;
    if whole.scopes.is_empty() {
        return Err(Failure::NotFound("case type"));
    }
    let (mut session, mut states) = (engine.session(), IndexMap::new());
    for state in known_states(&engine.catalog.versions_of(type_name), actor) {
        let query = ListQuery {
            state: Some(state.clone()),
            sort: Sort::OLDEST,
            ..ListQuery::default()
        };
        let oldest_first = query.filter(engine, actor, Some(type_name)).await?;
        let query = ListQuery {
            sort: Sort::STALEST,
            ..query
        };
        let stalest_first = query.filter(engine, actor, Some(type_name)).await?;
        let stats = StateStats {
            count: session.count(&oldest_first).await?,
            oldest_created_at: session
                .list(&oldest_first, None, 1)
                .await?
                .pop()
                .map(|oldest| oldest.created_at()),
            longest_idle_seconds: session
                .list(&stalest_first, None, 1)
                .await?
                .pop()
                .and_then(|stalest| stalest.sort_key())
                .map(|updated_at| (engine.clock.now() - updated_at).num_seconds()),
        };
        states.insert(state, stats);
    }
    Ok(Stats { states })
}
