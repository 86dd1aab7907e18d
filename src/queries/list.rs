use std::sync::Arc;

use itertools::Itertools;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::{Cursor, Limit, Page};
use crate::case::{Actor, Refusal, Sight};
use crate::config::suggestion;
use crate::definition::CaseType;
use crate::engine::{Engine, Failure, reference_name};
use crate::store::{ListFilter, Position, TypeScope};
use crate::view::Visible;

#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields, default)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// One state, or several with commas between them.
    pub state: Option<String>,
    pub reference: Option<String>,
    #[param(inline, required = false)]
    pub sort: Sort,
    /// Adds `total`.
    #[param(required = false)]
    pub count: bool,
    #[param(value_type = Option<u16>, minimum = 1, maximum = 500, default = 50)]
    pub limit: Limit,
    #[param(value_type = Option<String>)]
    pub cursor: Option<Cursor<Position>>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize, ToSchema)]
pub enum Sort {
    #[serde(rename = "createdAt")]
    Oldest,
    #[default]
    #[serde(rename = "-createdAt")]
    Newest,
}

pub async fn list(
    engine: &Engine,
    actor: &Arc<Actor>,
    type_name: Option<&str>,
    query: &ListQuery,
) -> Result<Page<Visible>, Failure> {
    let types = engine.catalog.versions(type_name);
    if type_name.is_some() && types.is_empty() {
        return Err(Failure::NotFound("case type"));
    }
    let wanted: Option<Vec<&str>> = query.state.as_ref().map(|states| states.split(',').map(str::trim).collect());
    let declared = || types.iter().flat_map(|versions| states(versions));
    if let Some(unknown) = wanted.iter().flatten().find(|wanted| !declared().contains(**wanted)) {
        let detail = format!("there is no state `{unknown}`; {}", suggestion(unknown, declared().unique()));
        return Err(Refusal::invalid("", detail).into());
    }
    let scope = |versions: &Vec<Arc<CaseType>>| {
        let newest = versions.last()?;
        let states = states(versions).filter(|state| wanted.as_ref().is_none_or(|wanted| wanted.contains(state)));
        Some(TypeScope {
            name: newest.name.clone(),
            states: states.map(str::to_owned).collect(),
            sight: Sight::at_best(&newest.access, actor)?,
        })
    };
    let types: Vec<TypeScope> = types.iter().filter_map(scope).collect();
    let names = query
        .reference
        .as_ref()
        .map(|reference| types.iter().map(|scope| reference_name(&scope.name, reference)).collect());
    let filter =
        ListFilter { tenant: &actor.tenant, caller: &actor.id, types, names, descending: query.sort == Sort::Newest };

    let mut session = engine.store.session();
    let cases = session.list(&filter, query.cursor.map(|cursor| cursor.0), query.limit.and_one_more()).await?;
    let mut page = Page::new(cases, query.limit, |case| Position(case.created_at, case.id));
    if query.count {
        page.total = Some(session.count(&filter).await?);
    }
    drop(session);
    let mut items = Vec::new();
    for case in std::mem::take(&mut page.items) {
        items.push(engine.visible(Arc::new(case), actor).await?);
    }
    Ok(page.with_items(items))
}

/// A case may be in a state that only its own, older version has.
fn states(versions: &[Arc<CaseType>]) -> impl Iterator<Item = &str> {
    versions.iter().flat_map(|version| version.states.keys().map(String::as_str)).unique()
}
