use std::sync::Arc;
use std::time::Duration;

use super::{Cursor, Limit, Page};
use crate::case::{Actor, CaseId};
use crate::engine::{Engine, Failure, Locator};
use crate::view::{EntryView, Visible};

pub async fn read(engine: &Engine, actor: &Arc<Actor>, locator: &Locator) -> Result<Visible, Failure> {
    let case = engine.load(engine.locate(actor, locator).await?).await?;
    let case = case.filter(|case| engine.may_see(actor, &locator.type_name, case));
    engine.visible(case.ok_or(Failure::NotFound("case"))?, actor).await
}

/// The case once it is completed, or as it is after `wait`.
pub async fn when_completed(
    engine: &Engine,
    actor: &Arc<Actor>,
    type_name: &str,
    id: CaseId,
    wait: Duration,
) -> Result<Visible, Failure> {
    let case = engine.completed(id, wait, |case| engine.may_see(actor, type_name, case)).await?;
    engine.visible(case.ok_or(Failure::NotFound("case"))?, actor).await
}

pub async fn history(
    engine: &Engine,
    case: &Visible,
    cursor: Option<Cursor<i64>>,
    limit: Limit,
) -> Result<Page<EntryView>, Failure> {
    let after = cursor.map_or(0, |cursor| cursor.0);
    let entries = engine.store.session().history(case.case.id, after, limit.and_one_more()).await?;
    Ok(Page::new(entries, limit, |entry| entry.sequence).map(|entry| case.entry(entry)))
}
