//! Reads a case's whole history, for playing it again.

use std::sync::Arc;

use crate::backtest::{Past, Unknown, scenario_of};
use crate::case::{Actor, Refusal};
use crate::engine::{Access, Engine, Failure, Locator};
use crate::store::EntryKind;
use crate::view::Visible;

/// A history is read in pages of about 2 MiB, and is held in memory whole.
const MAX_PAGES: usize = 8;
const ENTRIES_AT_ONCE: usize = 2000;

/// Rules of the caller's own could find out any value of a case, so the caller must be allowed to read them all.
pub async fn past_of(engine: &Engine, case: &Visible) -> Result<Result<Past, Unknown>, Failure> {
    let stored = case.unmasked().filter(|stored| {
        case.mask().shows_everything() && stored.documents().all(|document| case.may_read(document))
    });
    let stored = stored.ok_or(Refusal::Reserved(
        "those who may read all of the case's fields and documents",
    ))?;
    let mut history = Vec::new();
    for _ in 0..MAX_PAGES {
        let after = history
            .last()
            .map_or(0, |last: &crate::case::Entry| last.sequence);
        let page = engine
            .session()
            .history(stored.id, EntryKind::Any, after, ENTRIES_AT_ONCE)
            .await?;
        history.extend(page.entries);
        if !page.has_more {
            // The case may have changed since it was read.
            history.retain(|entry| entry.sequence <= case.stored_entries());
            return Ok(Past::new(stored.clone(), case.case_type.clone(), history));
        }
    }
    Ok(Err(Unknown("its history is too long".into())))
}

/// The case as a file of scenarios.
pub async fn scenario(
    engine: &Engine,
    actor: &Arc<Actor>,
    locator: &Locator,
) -> Result<String, Failure> {
    let case = super::read(engine, actor, locator).await?;
    let past = past_of(engine, &case).await?;
    engine.record_access([&case], Access::Played(None)).await?;
    let written = tokio::task::spawn_blocking(move || scenario_of(&past?)).await;
    let written = written.unwrap_or_else(|error| Err(Unknown(error.to_string())));
    Ok(written.map_err(|unknown| {
        Refusal::NotNow(format!(
            "the case cannot be written as a scenario: {unknown}"
        ))
    })?)
}
