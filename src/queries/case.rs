//! Reads one case, and its history, notes and explanation.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use uuid::Uuid;

use super::links::add_linked_cases;
use super::{Cursor, Page, Paging};
use crate::calendar::Time;
use crate::case::{Actor, Case, CaseId, Refusal};
use crate::engine::{Access, Engine, Failure, Locator};
use crate::store::{
    DeliveryStatus, EntryKind, HistoryPage, MessageFilter, MessageScope, StoredAccess, Unsent,
};
use crate::view::{CaseView, DocumentView, EntryView, Explanation, NoteView, Visible};

/// The case for a caller who is about to be shown it, or a part of it.
pub async fn open(
    engine: &Engine,
    actor: &Arc<Actor>,
    locator: &Locator,
) -> Result<Visible, Failure> {
    let case = read(engine, actor, locator).await?;
    engine.record_access([&case], Access::Opened).await?;
    Ok(case)
}

/// The same without a record, for a caller who is shown nothing of it yet.
pub async fn read(
    engine: &Engine,
    actor: &Arc<Actor>,
    locator: &Locator,
) -> Result<Visible, Failure> {
    let case = engine.load(engine.locate(actor, locator).await?).await?;
    let case = case.filter(|case| engine.may_see(actor, &locator.type_name, case));
    engine
        .visible(case.ok_or(Failure::NotFound("case"))?, actor)
        .await
}

/// The case once it is completed, or as it is after `wait`.
pub async fn when_completed(
    engine: &Engine,
    actor: &Arc<Actor>,
    type_name: &str,
    id: CaseId,
    wait: Duration,
) -> Result<Visible, Failure> {
    let case = engine
        .completed(id, wait, |case| engine.may_see(actor, type_name, case))
        .await?;
    engine
        .visible(case.ok_or(Failure::NotFound("case"))?, actor)
        .await
}

/// Returns once the caller's view of the case is no longer one that they know, or after `wait`.
pub async fn until_changed(
    engine: &Engine,
    actor: &Arc<Actor>,
    type_name: &str,
    id: CaseId,
    wait: Duration,
    is_known: impl Fn(&CaseView) -> bool + Sync,
) -> Result<(), Failure> {
    let is_known = &is_known;
    let look = |case: Arc<Case>| async move {
        if !engine.may_see(actor, type_name, &case) {
            return Err(Failure::NotFound("case"));
        }
        let case = engine.visible(case, actor).await?;
        Ok((!is_known(&view(engine, &case).await)).then_some(()))
    };
    engine.watch_for(id, wait, look).await.map(drop)
}

/// The case as its caller sees it, with people's names.
pub async fn view<'a>(engine: &Engine, case: &'a Visible) -> CaseView<'a> {
    let mut view = case.view(engine.clock.now());
    engine
        .add_names(case.tenant(), std::slice::from_mut(&mut view))
        .await;
    view
}

pub async fn documents<'a>(engine: &Engine, case: &'a Visible) -> Vec<DocumentView<'a>> {
    let mut views: Vec<DocumentView> = case
        .documents()
        .map(|document| case.document(document))
        .collect();
    engine.add_names(case.tenant(), &mut views).await;
    views
}

/// How many stored entries are read at a time for a caller who sees only some of them.
const ENTRIES_AT_ONCE: usize = 200;

pub async fn history(
    engine: &Engine,
    case: &Visible,
    paging: Paging<i64>,
) -> Result<Page<EntryView>, Failure> {
    let mut page = entries(engine, case, paging).await?;
    add_linked_cases(engine, case, &mut page.items).await?;
    engine.add_names(case.tenant(), &mut page.items).await;
    Ok(page)
}

async fn entries(
    engine: &Engine,
    case: &Visible,
    paging: Paging<i64>,
) -> Result<Page<EntryView>, Failure> {
    let after = paging.cursor.map_or(0, |cursor| cursor.0);
    let wanted = paging.limit.and_one_more();
    let mut reader = case.history();
    let mut read_until = reader.start_for(after);
    let batch = if case.mask().is_staff_view() {
        wanted
    } else {
        ENTRIES_AT_ONCE
    };
    let mut shown = Vec::new();
    while shown.len() < wanted && read_until < case.stored_entries() {
        let HistoryPage { entries, has_more } = engine
            .session()
            .history(case.id(), EntryKind::Any, read_until, batch)
            .await?;
        let is_cut_short = has_more && entries.len() < batch;
        read_until = entries.last().map_or(i64::MAX, |last| last.sequence);
        let views = entries.into_iter().filter_map(|entry| reader.show(entry));
        shown.extend(views.filter(|view| view.sequence > after));
        // These entries are large, and more of them must not be in memory at once.
        if is_cut_short
            && shown.len() < wanted
            && let Some(last) = shown.last()
        {
            let next = last.sequence;
            return Ok(Page::before(shown, Some(next)));
        }
    }
    Ok(Page::new(shown, paging.limit, |view| view.sequence))
}

pub async fn notes(
    engine: &Engine,
    case: &Visible,
    paging: Paging<i64>,
) -> Result<Page<NoteView>, Failure> {
    // Even a cursor would tell that there are notes.
    if !case.mask().shows_conversation() {
        return Ok(Page::whole(Vec::new()));
    }
    let is_staff = case.mask().shows_file();
    let kind = if is_staff {
        EntryKind::Note
    } else {
        EntryKind::SharedNote
    };
    let after = paging.cursor.map_or(0, |cursor| cursor.0);
    let HistoryPage { entries, has_more } = engine
        .session()
        .history(case.id(), kind, after, paging.limit.get())
        .await?;
    let last = entries.last().filter(|_| has_more);
    let next = last.and_then(|last| {
        if is_staff {
            Some(last.sequence)
        } else {
            Some(last.shared?.number)
        }
    });
    let mut page = Page::before(entries, next).filter_map(|entry| case.note(entry));
    engine.add_names(case.tenant(), &mut page.items).await;
    Ok(page)
}

pub async fn accesses(
    engine: &Engine,
    case: &Visible,
    paging: Paging<(Time, Uuid)>,
) -> Result<Page<StoredAccess>, Failure> {
    if !case.rights().has_any(&case.case_type.access.audit) {
        return Err(Refusal::Reserved("the roles in the type's `access.audit`").into());
    }
    // A made-up cursor can hold a time that the database refuses.
    let after = paging
        .cursor
        .map(|Cursor((at, id))| (at.max(Time::UNIX_EPOCH), id));
    let mut found = engine
        .session()
        .accesses(case.id(), after, paging.limit.and_one_more())
        .await?;
    engine.add_names(case.tenant(), &mut found).await;
    Ok(Page::new(found, paging.limit, |access| {
        (access.at, access.id)
    }))
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Explained<'a> {
    #[serde(flatten, borrow)]
    pub explanation: Explanation<'a>,
    /// The case's messages that the broker has not confirmed.
    pub unsent: Vec<Unsent>,
}

pub async fn explain<'a>(engine: &Engine, case: &'a Visible) -> Result<Explained<'a>, Failure> {
    let mut unsent = Vec::new();
    if let Some(stored) = case.unmasked() {
        // A case's facts share one line of the outbox, and each request has its own.
        let mut lines = vec![stored.id.0];
        for attempt in &stored.runtime.attempts {
            lines.push(attempt.message.0);
            lines.extend(attempt.dispatch.as_ref().map(|dispatch| dispatch.id.0));
        }
        unsent = engine.session().unsent_in(&lines, 100).await?;
    }
    let mut explanation = case.explain();
    let troubles = unsent.iter().filter_map(|message| {
        Some(format!(
            "`{}` is not sent: {}.",
            message.kind,
            message.last_error.as_ref()?
        ))
    });
    explanation.summary.splice(..0, troubles);
    if case.unmasked().is_some() && !engine.config.webhooks.is_empty() {
        let of_case = MessageFilter {
            case: Some(case.id()),
            status: Some(DeliveryStatus::Retrying),
            ..MessageFilter::of(MessageScope::Tenant(case.tenant().clone()))
        };
        for fact in engine.session().undelivered(&of_case, None, 20).await? {
            let error = fact.last_error.unwrap_or_default();
            explanation.summary.push(format!(
                "The webhook `{}` has not taken `{}`: {error}.",
                fact.webhook, fact.kind
            ));
        }
    }
    Ok(Explained {
        explanation,
        unsent,
    })
}
