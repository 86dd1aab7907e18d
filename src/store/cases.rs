//! Reads cases, their names and their idempotency keys.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use sqlx::Row;
use sqlx::postgres::PgRow;
use sqlx::types::Json;
use uuid::Uuid;

use super::parts::join_parts;
use super::{BATCH_BYTES, FORMAT, LEASE, LIGHT_CASE, Session, StoreError, column, statement};
use crate::calendar::Time;
use crate::case::{Case, CaseId, CaseState, RuntimeState};
use crate::names::Tenant;

/// A case, with what the store keeps beside it.
#[derive(Clone)]
pub struct StoredCase {
    pub case: Arc<Case>,
    /// Tells this snapshot from any other, even from one of the same revision.
    pub stamp: i64,
    pub weight: usize,
}

/// What a load found for one case.
#[derive(Clone)]
pub enum Loaded {
    Whole(StoredCase),
    /// It weighs more than the load allowed.
    TooHeavy(HeavyCase),
    /// This case cannot be read. The others of the load can.
    Unreadable(StoreError),
}

#[derive(Clone, Copy)]
pub struct HeavyCase {
    pub revision: i64,
    pub stamp: i64,
    pub weight: usize,
}

/// A case with a timer that is due.
#[derive(sqlx::FromRow)]
pub struct DueCase {
    pub id: Uuid,
    pub wake_at: Time,
    /// When the earliest of its deferred messages arrived, if it has any.
    pub deferred_since: Option<Time>,
}

/// What is known of a number or a reference.
#[derive(Debug, Clone, Copy, Default)]
pub struct Name {
    pub revision: i32,
    pub case: Option<CaseId>,
}

pub struct StoredKey {
    pub request: Uuid,
    /// The case or the job.
    pub subject: Uuid,
    pub degraded: Vec<String>,
}

/// Reads a row of `case_snapshots`.
pub(super) fn case_of(row: &PgRow) -> Result<Case, StoreError> {
    if row.try_get::<i16, _>("format")? > FORMAT {
        return Err(StoreError::NewerFormat);
    }
    let mut runtime: RuntimeState = row.try_get::<Json<_>, _>("progress")?.0;
    if runtime.stored_apart.is_some() {
        join_parts(&mut runtime, &row.try_get::<Vec<String>, _>("parts")?)?;
    }
    Ok(Case {
        id: CaseId(row.try_get("id")?),
        tenant: row.try_get("tenant")?,
        type_name: row.try_get("type")?,
        type_version: row.try_get("type_version")?,
        number: row.try_get("number")?,
        reference: row.try_get("reference")?,
        state: CaseState::In(row.try_get("state")?),
        closed: row.try_get("closed")?,
        closed_at: row.try_get("closed_at")?,
        revision: row.try_get("revision")?,
        version: row.try_get("version")?,
        data: Arc::new(row.try_get("data")?),
        assignee: row.try_get("assignee")?,
        created_by: row.try_get("created_by")?,
        created_at: row.try_get("created_at")?,
        updated_at: row.try_get("updated_at")?,
        runtime,
    })
}

fn loaded(row: &PgRow, heaviest: usize) -> Result<Loaded, StoreError> {
    let weight = row.try_get::<i64, _>("weight")? as usize;
    let stamp = row.try_get("stamp")?;
    if weight > heaviest {
        return Ok(Loaded::TooHeavy(HeavyCase {
            revision: row.try_get("revision")?,
            stamp,
            weight,
        }));
    }
    let mut case = case_of(row)?;
    if weight > LIGHT_CASE {
        // The parser leaves spare room in every list, and a copy has none.
        case.data = Arc::new(Value::clone(&case.data));
    }
    Ok(Loaded::Whole(StoredCase {
        case: Arc::new(case),
        stamp,
        weight,
    }))
}

impl Session {
    /// Takes no tenant: a message finds its case by id alone, and callers see cases only through `view`.
    pub async fn cases(
        &mut self,
        ids: &[CaseId],
        heaviest: usize,
    ) -> Result<HashMap<CaseId, Loaded>, StoreError> {
        let query = statement!("cases/load")
            .bind(column(ids, |id| id.0))
            .bind(i64::try_from(heaviest).unwrap_or(i64::MAX));
        let mut cases = HashMap::new();
        for row in self.rows(query).await? {
            let case = loaded(&row, heaviest).unwrap_or_else(Loaded::Unreadable);
            cases.insert(CaseId(row.try_get("id")?), case);
        }
        Ok(cases)
    }

    /// Up to `limit` of the cases that are past the revisions that were `seen`, with their revisions now.
    pub async fn cases_changed_since(
        &mut self,
        seen: &[(CaseId, i64)],
        limit: usize,
    ) -> Result<Vec<(CaseId, i64)>, StoreError> {
        let query = statement!("cases/changed_since")
            .bind(column(seen, |(id, _)| id.0))
            .bind(column(seen, |(_, revision)| *revision))
            .bind(limit as i64);
        let changed: Vec<(Uuid, i64)> = self.fetch(query).await?;
        Ok(column(&changed, |(id, revision)| (CaseId(*id), *revision)))
    }

    /// Leases the cases whose earliest timer has come due between `since` and `now`.
    pub async fn claim_due_cases(
        &mut self,
        since: Option<Time>,
        now: Time,
        limit: usize,
    ) -> Result<Vec<DueCase>, StoreError> {
        let query = statement!("cases/claim_due")
            .bind(since)
            .bind(now)
            .bind(limit as i64)
            .bind(BATCH_BYTES)
            .bind(LEASE)
            .bind(FORMAT);
        self.fetch(query).await
    }

    /// It can be told even of a case that cannot be read.
    pub async fn tenant_of(&mut self, id: CaseId) -> Result<Option<Tenant>, StoreError> {
        Ok(self
            .fetch_column(statement!("cases/tenant").bind(id.0))
            .await?
            .pop())
    }

    /// `key` is a `name_key`.
    pub async fn name(&mut self, tenant: &Tenant, key: &str) -> Result<Name, StoreError> {
        let mut names = self.names(tenant, &[key.into()]).await?;
        Ok(names.remove(key).unwrap_or_default())
    }

    /// Leaves out those that are unheard of.
    pub async fn names(
        &mut self,
        tenant: &Tenant,
        keys: &[String],
    ) -> Result<HashMap<String, Name>, StoreError> {
        let found: Vec<(String, i32, Option<Uuid>)> = self
            .fetch(statement!("cases/names").bind(tenant).bind(keys))
            .await?;
        let mut names = HashMap::new();
        for (key, revision, case) in found {
            names.insert(
                key,
                Name {
                    revision,
                    case: case.map(CaseId),
                },
            );
        }
        Ok(names)
    }

    pub async fn key(&mut self, key: Uuid) -> Result<Option<StoredKey>, StoreError> {
        let found = self
            .fetch_optional(statement!("cases/idempotency_key").bind(key))
            .await?;
        Ok(found.map(|(request, subject, Json(degraded))| StoredKey {
            request,
            subject,
            degraded,
        }))
    }
}
