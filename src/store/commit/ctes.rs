//! The parts of the commit statement: for each kind of row, its columns, its checks and the SQL that stores it.
//!
//! Rows that take locks are sorted, because instances that lock in the same order cannot deadlock.

use std::time::Duration;

use itertools::Itertools;
use sqlx::{Postgres, QueryBuilder};

use super::statement::{EmptyParts, Statement, part};
use super::write::{CaseRow, CounterKey, MessageRow, MessageState, Settlement, Waiting, Write};
use crate::case::{CASEWORK, name_key};
use crate::expr::json::to_text;
use crate::message::Delivery;
use crate::names::DEFAULT_TENANT;
use crate::store::{FORMAT, LEASE, weight};

pub fn assemble(writes: &[&Write], empty_parts: EmptyParts) -> QueryBuilder<Postgres> {
    let mut statement = Statement::new(empty_parts);
    let mut case_rows = numbered(writes, |write| write.case.as_slice());
    case_rows.sort_by_key(|(_, row)| row.case.id);
    cases(&mut statement, &case_rows);
    parts(&mut statement, &case_rows);
    names(&mut statement, writes);
    idempotency_keys(&mut statement, writes);
    new_messages(&mut statement, writes);
    settlements(&mut statement, writes);
    case_messages(&mut statement, writes);
    broadcasts(&mut statement, writes);
    history(&mut statement, writes);
    outbox(&mut statement, writes);
    webhook_messages(&mut statement, writes);
    counters(&mut statement, &case_rows);
    search_terms(&mut statement, &case_rows);
    documents(&mut statement, &case_rows);
    erasures(&mut statement, &case_rows);
    withdrawals(&mut statement, &case_rows);
    statement.finish()
}

/// The rows of all writes, each with the number of its write.
fn numbered<'a, Row>(
    writes: &[&'a Write],
    rows_of: impl Fn(&'a Write) -> &'a [Row],
) -> Vec<(i32, &'a Row)> {
    let mut rows = Vec::new();
    for (n, write) in (0..).zip(writes) {
        rows.extend(rows_of(write).iter().map(|row| (n, row)));
    }
    rows
}

fn cases(statement: &mut Statement, rows: &[(i32, &CaseRow)]) {
    let (opened, changed): (Vec<_>, Vec<_>) = rows
        .iter()
        .copied()
        .partition(|(_, row)| row.replaces.is_none());
    if part!(statement, opened = opened, |CaseRow { case, progress, data, stamp, weight, .. }| {
        id: case.id.0,
        created_at: case.created_at,
        updated_at: case.updated_at,
        wake_at: case.wakes_at(),
        due_at: case.due_at(),
        closed_at: case.closed_at,
        version: case.version,
        type_version: case.type_version,
        closed: case.closed,
        needs_attention: case.needs_attention(),
        tenant: &*case.tenant,
        type: &*case.type_name,
        state: case.state.as_str(),
        number: &*case.number,
        reference: case.reference.as_deref(),
        created_by: &*case.created_by,
        assignee: case.assignee.as_deref(),
        progress: &**progress,
        data: data.as_deref(),
        format: FORMAT,
        stamp: *stamp,
        weight: weight::stored(*weight),
    }) {
        statement.store(include_str!("ctes/insert_cases.sql"));
    }
    if part!(statement, changed = changed, |CaseRow { case, progress, data, stamp, weight, replaces, .. }| {
        id: case.id.0,
        updated_at: case.updated_at,
        wake_at: case.wakes_at(),
        due_at: case.due_at(),
        closed_at: case.closed_at,
        revision: case.revision,
        version: case.version,
        type_version: case.type_version,
        closed: case.closed,
        needs_attention: case.needs_attention(),
        state: case.state.as_str(),
        assignee: case.assignee.as_deref(),
        has_reference: case.reference.is_some(),
        created_at: case.created_at,
        created_by: &*case.created_by,
        progress: &**progress,
        data: data.as_deref(),
        format: FORMAT,
        stamp: *stamp,
        replaced_stamp: replaces.as_ref().map(|replaced| replaced.stamp),
        weight: weight::stored(*weight),
    }) {
        statement.update_cases(include_str!("ctes/update_cases.sql"));
    }
}

fn parts(statement: &mut Statement, rows: &[(i32, &CaseRow)]) {
    let mut changed = Vec::new();
    for &(n, row) in rows {
        changed.extend(row.parts.iter().map(|part| (n, (row.case.id, part))));
    }
    if part!(statement, parts = changed, |(case, part)| {
        case_id: case.0,
        id: part.id,
        position: part.position,
        part: part.json.as_deref(),
    }) {
        statement.store(include_str!("ctes/store_parts.sql"));
    }
}

fn names(statement: &mut Statement, writes: &[&Write]) {
    let mut rows = numbered(writes, |write| &write.names);
    rows.sort_by_key(|(_, row)| (&row.tenant, &row.name));
    if part!(statement, names = rows, |row| {
        tenant: &*row.tenant,
        name: &*row.name,
        seen: row.seen,
        case_id: row.case.map(|id| id.0),
    }) {
        statement.lost_if(
            "select n from names w where seen <> coalesce((select case when case_id is null then revision else -1 end \
             from case_names where tenant = w.tenant and name = w.name), 0)",
        );
        statement.store(include_str!("ctes/claim_names.sql"));
    }
    if part!(statement, deferred_names = numbered(writes, |write| &write.deferred_names), |row| {
        tenant: &*row.tenant,
        name: &*row.name,
        case_id: row.case.map(|id| id.0),
    }) {
        statement.store(include_str!("ctes/defer_held.sql"));
    }
}

fn idempotency_keys(statement: &mut Statement, writes: &[&Write]) {
    let mut rows = numbered(writes, |write| write.key.as_slice());
    rows.sort_by_key(|(_, row)| row.key);
    if part!(statement, keys = rows, |row| {
        key: row.key,
        request: row.request,
        subject: row.subject,
        degraded: row.degraded.as_deref(),
    }) {
        statement.repeated_if(
            "select n from keys w where (select true from idempotency_keys where key = w.key)",
        );
        statement.store(include_str!("ctes/insert_keys.sql"));
    }
}

/// Adds a part that has the columns of a `MessageRow`, and these.
macro_rules! message_part {
    ($statement:ident, $name:ident = $rows:expr, |$row:ident| { $($more:tt)* }) => {
        part!($statement, $name = $rows, |$row| {
            id: $row.state.id.0,
            identity: $row.state.identity,
            case_id: $row.state.case.map(|id| id.0),
            tenant: $row.state.tenant(),
            status: <&str>::from($row.state.disposition.status),
            reason: $row.state.disposition.reason.as_deref(),
            source: $row.sender.source.as_deref(),
            event_id: $row.sender.id.as_deref(),
            type: $row.sender.kind.as_deref(),
            correlation_id: &*$row.sender.trace.correlation_id,
            envelope: $row.delivery.as_ref().map(to_text),
            raw: $row.delivery.as_ref().map_or(&[][..], |delivery| &delivery.body),
            format: FORMAT,
            $($more)*
        })
    };
}

fn new_messages(statement: &mut Statement, writes: &[&Write]) {
    let mut rows: Vec<(i32, &MessageRow)> = numbered(writes, |write| write.message.as_slice());
    rows.sort_by_key(|(_, row)| row.state.identity);
    let (with_case, unused): (Vec<_>, Vec<_>) = rows
        .into_iter()
        .partition(|(n, _)| writes[*n as usize].case.is_some());
    if message_part!(statement, messages = with_case, |row| {}) {
        statement.repeated_if(
            "select n from messages w where (select true from inbox where identity = w.identity)",
        );
        statement.store(include_str!("ctes/insert_messages.sql"));
    }
    if message_part!(statement, unused_messages = unused, |row| {
        unattributed: row.state.tenant.is_none(),
        awaited_name: row.state.awaited_name().map(name_key),
        waits_for: row.state.awaited_name(),
        event: row.state.held_event(),
        retry_after: row.state.retry_after(),
        mentions: to_text(&row.mentions),
    }) {
        statement.repeated_if("select n from unused_messages w where (select true from inbox where identity = w.identity)");
        statement.store(include_str!("ctes/insert_unused_messages.sql"));
    }
}

fn settlements(statement: &mut Statement, writes: &[&Write]) {
    let mut rows = numbered(writes, |write| &write.settlements);
    rows.sort_by_key(|(_, row)| row.state.id);
    if part!(statement, settlements = rows, |Settlement { state, seen, handled }| {
        id: state.id.0,
        identity: state.identity,
        case_id: state.case.map(|id| id.0),
        tenant: state.tenant(),
        unattributed: state.tenant.is_none(),
        status: <&str>::from(state.disposition.status),
        reason: state.disposition.reason.as_deref(),
        awaited_name: state.awaited_name().map(name_key),
        waits_for: state.awaited_name(),
        event: state.held_event(),
        retry_after: state.retry_after(),
        seen: *seen,
        handled: handled.as_deref(),
    }) {
        statement.repeated_if(
            "select n from settlements w where seen is not null and (select id <> w.id from inbox where identity = w.identity)",
        );
        statement.lost_if("select n from settlements w where seen <> coalesce((select revision from inbox where id = w.id), 0)");
        statement.store(include_str!("ctes/settle_messages.sql"));
    }
}

fn case_messages(statement: &mut Statement, writes: &[&Write]) {
    if part!(statement, case_messages = numbered(writes, |write| &write.case_messages), |(envelope, data)| {
        id: envelope.id.0,
        case_id: envelope.to.0,
        from_case: envelope.from.case.id.0,
        tenant: &*envelope.tenant,
        source: CASEWORK,
        type: envelope.from.purpose.event_type(),
        correlation_id: &*envelope.trace.correlation_id,
        format: FORMAT,
        envelope: to_text(&Delivery { between_cases: Some(Box::new(envelope.clone())), ..Delivery::default() }),
        raw: data.as_str().as_bytes(),
    }) {
        statement.store(include_str!("ctes/insert_case_messages.sql"));
    }
}

fn broadcasts(statement: &mut Statement, writes: &[&Write]) {
    if part!(statement, new_broadcasts = numbered(writes, |write| write.broadcast.as_slice()), |row| {
        message: row.message.0,
        line: row.line,
    }) {
        statement.store(include_str!("ctes/insert_broadcasts.sql"));
    }
}

fn history(statement: &mut Statement, writes: &[&Write]) {
    if part!(statement, entries = numbered(writes, |write| &write.history), |row| {
        case_id: row.case.0,
        sequence: row.sequence,
        is_note: row.is_note,
        happened_at: row.happened_at,
        entered: row.entered.as_deref(),
        starts_over: row.starts_over,
        entry: &*row.entry,
        weight: weight::stored(crate::expr::weight_of(&row.entry)),
    }) {
        statement.store(include_str!("ctes/insert_history.sql"));
    }
}

fn outbox(statement: &mut Statement, writes: &[&Write]) {
    let rows = numbered(writes, |write| &write.outbox)
        .into_iter()
        .map(|(n, row)| (n, (row, writes[n as usize])))
        .collect_vec();
    if part!(statement, outgoing = rows, |(row, write)| {
        line: row.stream,
        position: row.position,
        id: row.id.0,
        case_id: row.case.map(|id| id.0),
        expires_at: row.expires_at,
        awaited: row.awaited,
        tenant: &*row.tenant,
        unattributed: write.is_unattributed(),
        correlation_id: &*row.correlation_id,
        exchange: <&str>::from(row.exchange),
        queue: row.queue.as_deref(),
        type: &*row.kind,
        body: &*row.body,
        lease: LEASE,
    }) {
        statement.store(include_str!("ctes/insert_outbox.sql"));
    }
}

fn webhook_messages(statement: &mut Statement, writes: &[&Write]) {
    if part!(statement, for_webhooks = numbered(writes, |write| &write.webhook_messages), |(webhook, fact)| {
        case_id: fact.case.map(|id| id.0),
        webhook: &**webhook,
        position: fact.position,
        id: fact.id.0,
        tenant: &*fact.tenant,
        correlation_id: &*fact.correlation_id,
        type: &*fact.kind,
        body: &*fact.body,
    }) {
        statement.store(include_str!("ctes/insert_webhook_messages.sql"));
    }
}

fn counters(statement: &mut Statement, rows: &[(i32, &CaseRow)]) {
    let new_keys = rows
        .iter()
        .map(|(_, row)| CounterKey::from(&*row.case))
        .collect_vec();
    let mut counts = Vec::new();
    for (&(n, row), new_key) in rows.iter().zip(&new_keys) {
        match &row.replaces {
            Some(replaced) if replaced.counted_as == *new_key => continue,
            Some(replaced) => counts.push((n, (&row.case, &replaced.counted_as, -1))),
            None => {}
        }
        counts.push((n, (&row.case, new_key, 1)));
    }
    if part!(statement, counts = counts, |(case, key, change)| {
        tenant: &*case.tenant,
        type: &*case.type_name,
        state: key.state.as_str(),
        closed: key.closed,
        needs_attention: key.needs_attention,
        change: change,
    }) {
        statement.store(include_str!("ctes/insert_counts.sql"));
    }
}

fn search_terms(statement: &mut Statement, rows: &[(i32, &CaseRow)]) {
    let mut reindexed = Vec::new();
    let mut new_terms = Vec::new();
    for &(n, row) in rows {
        let Some(terms) = &row.terms else { continue };
        if row.replaces.is_some() {
            reindexed.push((n, row.case.id));
        }
        new_terms.extend(terms.iter().map(|term| (n, (&row.case, term))));
    }
    if part!(statement, reindexed = reindexed, |id| { case_id: id.0 }) {
        statement.store(include_str!("ctes/delete_terms.sql"));
    }
    if part!(statement, terms = new_terms, |(case, term)| {
        case_id: case.id.0,
        created_at: case.created_at,
        tenant: &*case.tenant,
        field: &*term.field,
        key: &*term.key,
    }) {
        statement.store(include_str!("ctes/insert_terms.sql"));
    }
}

fn documents(statement: &mut Statement, rows: &[(i32, &CaseRow)]) {
    let adopted = rows
        .iter()
        .filter_map(|&(n, row)| Some((n, row.adopts?)))
        .collect_vec();
    if part!(statement, adopted = adopted, |blob| { id: blob.0 }) {
        statement.lost_if("select n from adopted w where (select true from readable_blobs where id = w.id) is null");
        statement.store(include_str!("ctes/keep_blobs.sql"));
    }
}

fn erasures(statement: &mut Statement, rows: &[(i32, &CaseRow)]) {
    let erased = rows
        .iter()
        .filter_map(|&(n, row)| Some((n, (&row.case, row.erasure.as_ref()?))))
        .collect_vec();
    if part!(statement, erased = erased, |(case, erasure)| {
        case_id: case.id.0,
        sequence: erasure.sequence,
        tenant: &*case.tenant,
        number: &*case.number,
        reference_key: erasure.reference_key.as_deref(),
    }) {
        statement.store(include_str!("ctes/insert_erasures.sql"));
    }
}

fn withdrawals(statement: &mut Statement, rows: &[(i32, &CaseRow)]) {
    let withdrawn = rows
        .iter()
        .filter_map(|&(n, row)| Some((n, (&row.case, row.withdrawal.as_ref()?))))
        .collect_vec();
    if part!(statement, withdrawn = withdrawn, |(case, item)| {
        case_id: case.id.0,
        sequence: case.runtime.entries,
        document: item.document().map(|id| id.0),
        note: item.note(),
    }) {
        statement.store(include_str!("ctes/insert_withdrawals.sql"));
    }
}

/// The columns that the inbox has for a message's state.
impl MessageState {
    fn tenant(&self) -> &str {
        self.tenant.as_deref().unwrap_or(DEFAULT_TENANT)
    }

    fn awaited_name(&self) -> Option<&str> {
        match &self.waiting {
            Some(Waiting::ForCase { name, .. }) => Some(name),
            _ => None,
        }
    }

    fn held_event(&self) -> Option<&str> {
        match &self.waiting {
            Some(Waiting::ForCase { event, .. }) => Some(event),
            _ => None,
        }
    }

    fn retry_after(&self) -> Option<Duration> {
        match self.waiting {
            Some(Waiting::ForRetry(pause)) => Some(pause),
            _ => None,
        }
    }
}
