//! The one statement that changes cases.

use std::sync::Arc;

use sqlx::Row;
use uuid::Uuid;

use super::{LEASE, Session, StoreError, column};
use crate::case::{Case, CaseId, Disposition, InboxId};
use crate::message::{Delivery, Outgoing, Sender};

/// All that one input stores: together, or not at all.
#[derive(Default)]
pub struct Write {
    pub case: Option<CaseRow>,
    pub names: Vec<NameClaim>,
    pub key: Option<KeyRow>,
    pub message: Option<MessageRow>,
    pub settlements: Vec<Settlement>,
    pub history: Vec<HistoryRow>,
    pub outbox: Vec<Outgoing>,
}

/// Wins only over the revision just before its own.
pub struct CaseRow {
    pub case: Arc<Case>,
    pub progress: String,
    /// Absent if unchanged.
    pub data: Option<String>,
}

/// Wins only if the name is still without a case, and at the revision that was `seen`.
#[derive(Clone)]
pub struct NameClaim {
    pub tenant: String,
    pub name: String,
    pub seen: i32,
    pub case: Option<CaseId>,
}

pub struct KeyRow {
    pub key: Uuid,
    pub request: Uuid,
    pub case: CaseId,
    pub degraded: Option<String>,
}

pub struct MessageRow {
    pub id: InboxId,
    pub identity: Option<Uuid>,
    pub case: Option<CaseId>,
    pub tenant: String,
    pub sender: Sender,
    pub disposition: Disposition,
    /// For a message held without a case: the name that it waits for, and the event as JSON.
    pub waiting: Option<(String, String)>,
    pub delivery: Arc<Delivery>,
}

/// The new status of a message that was stored earlier.
pub struct Settlement {
    pub id: InboxId,
    pub case: Option<CaseId>,
    pub disposition: Disposition,
}

pub struct HistoryRow {
    pub case: CaseId,
    pub sequence: i64,
    pub entry: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Committed {
    Won,
    /// Its idempotency key or its message's id is stored already.
    Repeat,
    /// Something that it was decided on has changed.
    Lost,
}

impl Write {
    pub fn bytes(&self) -> usize {
        self.case.as_ref().map_or(0, |row| row.progress.len() + row.data.as_ref().map_or(0, String::len))
            + self.message.as_ref().map_or(0, |row| row.delivery.body.len())
            + self.history.iter().map(|row| row.entry.len()).sum::<usize>()
            + self.outbox.iter().map(|row| row.body.len()).sum::<usize>()
    }
}

/// Binds the write's number and then one array for each of the listed columns.
macro_rules! bind_rows {
    ($query:ident, $rows:ident, |$row:ident| $($value:expr),+ $(,)?) => {
        let $query = $query.bind(column(&$rows, |(n, _)| *n)) $(.bind(column(&$rows, |(_, $row)| $value)))+;
    };
}

impl Session {
    pub async fn commit(&mut self, writes: &[&Write]) -> Result<Vec<Committed>, StoreError> {
        let mut cases = numbered(writes, |write| write.case.as_slice());
        let mut names = numbered(writes, |write| &write.names);
        let mut keys = numbered(writes, |write| write.key.as_slice());
        let mut messages = numbered(writes, |write| write.message.as_slice());
        let settlements = numbered(writes, |write| &write.settlements);
        let history = numbered(writes, |write| &write.history);
        let outbox = numbered(writes, |write| &write.outbox);
        // Instances that lock in the same order cannot deadlock.
        cases.sort_by_key(|(_, row)| row.case.id);
        names.sort_by_key(|(_, row)| (&row.tenant, &row.name));
        keys.sort_by_key(|(_, row)| row.key);
        messages.sort_by_key(|(_, row)| row.identity);

        let query = sqlx::query(include_str!("sql/commit.sql"));
        bind_rows!(
            query,
            cases,
            |row| row.case.id.0,
            row.case.created_at,
            row.case.updated_at,
            row.case.wakes_at(),
            row.case.revision,
            row.case.version,
            row.case.type_version,
            row.case.closed,
            row.case.needs_attention(),
            &*row.case.tenant,
            &*row.case.type_name,
            &*row.case.state,
            &*row.case.number,
            row.case.reference.as_deref(),
            &*row.case.created_by,
            row.case.assignee.as_deref(),
            &*row.progress,
            row.data.as_deref(),
        );
        bind_rows!(query, names, |row| &*row.tenant, &*row.name, row.seen + 1, row.case.map(|id| id.0));
        bind_rows!(query, keys, |row| row.key, row.request, row.case.0, row.degraded.as_deref());
        bind_rows!(
            query,
            messages,
            |row| row.id.0,
            row.identity,
            row.case.map(|id| id.0),
            <&str>::from(row.disposition.status),
            &*row.tenant,
            row.sender.source.as_deref(),
            row.sender.id.as_deref(),
            row.sender.kind.as_deref(),
            &*row.sender.trace.correlation_id,
            row.disposition.reason.as_deref(),
            row.waiting.as_ref().map(|(name, _)| &**name),
            row.waiting.as_ref().map(|(_, event)| &**event),
            &*row.delivery.body,
        );
        bind_rows!(
            query,
            settlements,
            |row| row.id.0,
            row.case.map(|id| id.0),
            <&str>::from(row.disposition.status),
            row.disposition.reason.as_deref(),
            row.disposition.status.uses_up_id(),
        );
        bind_rows!(query, history, |row| row.case.0, row.sequence, &*row.entry);
        bind_rows!(
            query,
            outbox,
            |row| row.line,
            row.position,
            row.id.0,
            row.case.map(|id| id.0),
            row.awaited,
            <&str>::from(row.exchange),
            &*row.kind,
            &*row.body,
        );

        let rows = self.run(query.bind(LEASE)).await?;
        let row = rows.first().ok_or_else(|| StoreError::AnswerLost("the commit gave no result".into()))?;
        let (repeated, lost): (Vec<i32>, Vec<i32>) = (row.try_get("repeated")?, row.try_get("lost")?);
        let result = |n| match (repeated.contains(&n), lost.contains(&n)) {
            (true, _) => Committed::Repeat,
            (_, true) => Committed::Lost,
            _ => Committed::Won,
        };
        Ok((0..).take(writes.len()).map(result).collect())
    }
}

fn numbered<'a, Row>(writes: &[&'a Write], rows: impl Fn(&'a Write) -> &'a [Row]) -> Vec<(i32, &'a Row)> {
    (0..).zip(writes).flat_map(|(n, write)| rows(write).iter().map(move |row| (n, row))).collect()
}
