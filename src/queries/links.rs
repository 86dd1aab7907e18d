//! Reads the cases that one is linked with. They are found as a list's are, so that the caller gets only those they may see.

use std::collections::HashMap;

use itertools::Itertools;

use super::list::page_of;
use super::{Limit, ListQuery, Page, Paging, Sort};
use crate::case::CaseId;
use crate::engine::{Access, Engine, Failure};
use crate::store::{ListFilter, Position, SortKey};
use crate::view::{EntryView, LinkView, Visible};

async fn page_among(
    engine: &Engine,
    case: &Visible,
    ids: &[CaseId],
    after: Option<Position>,
    limit: Limit,
) -> Result<(Page<Visible>, Option<Position>), Failure> {
    if ids.is_empty() {
        return Ok((Page::whole(Vec::new()), None));
    }
    let actor = case.rights().actor();
    let query = ListQuery {
        sort: Sort::OLDEST,
        ..ListQuery::default()
    };
    let filter = ListFilter {
        among: Some(ids.into()),
        ..query.filter(engine, actor, None).await?
    };
    let (page, next) = page_of(engine, actor, &filter, after, limit).await?;
    engine.record_access(&page.items, Access::Listed).await?;
    Ok((page, next))
}

pub async fn links(
    engine: &Engine,
    case: &Visible,
    paging: Paging<Position>,
) -> Result<Page<LinkView>, Failure> {
    let after = paging
        .cursor
        .map(|cursor| cursor.0)
        .filter(|after| after.fits(&SortKey::Created));
    let (page, _) = page_among(engine, case, &case.linked_ids(), after, paging.limit).await?;
    let links = page
        .items
        .iter()
        .flat_map(|other| case.links_to(other))
        .collect();
    Ok(page.with_items(links))
}

/// Says which case each link in these entries is about, where the caller may see that.
pub(super) async fn add_linked_cases(
    engine: &Engine,
    case: &Visible,
    entries: &mut [EntryView],
) -> Result<(), Failure> {
    let ids = entries
        .iter()
        .flat_map(|entry| &entry.links)
        .filter_map(|link| link.id)
        .unique()
        .collect_vec();
    let mut seen = HashMap::new();
    let mut after = None;
    loop {
        let (page, next) = page_among(engine, case, &ids, after, Limit::default()).await?;
        seen.extend(
            page.items
                .iter()
                .map(|other| (other.id(), other.as_linked())),
        );
        after = next;
        if after.is_none() {
            break;
        }
    }
    for link in entries.iter_mut().flat_map(|entry| &mut entry.links) {
        link.case = link.id.and_then(|id| seen.get(&id)).cloned();
    }
    Ok(())
}
