//! The rows of a list's page. Only as many come with their JSON as a page may hold in memory.

use sqlx::Row;
use sqlx::postgres::PgRow;

use super::{Position, SortValue, Sql};
use crate::calendar::Time;
use crate::case::{Case, CaseId};
use crate::store::cases::case_of;
use crate::store::{BATCH_BYTES, LIGHT_CASE, StoreError};

pub struct Listed {
    pub position: Position,
    pub weight: usize,
    /// Absent if it is heavy, is beyond the page's bytes, has parts in other rows, or cannot be read. It is then to be loaded by itself.
    pub case: Option<Case>,
}

impl Listed {
    pub fn id(&self) -> CaseId {
        self.position.id()
    }

    pub fn created_at(&self) -> Time {
        self.position.created_at()
    }

    /// The time that it is sorted by, unless that is its creation.
    pub fn sort_key(&self) -> Option<Time> {
        match self.position.0 {
            Some(SortValue::Time(time)) => Some(time),
            _ => None,
        }
    }

    pub(super) fn from_row(row: &PgRow) -> Result<Self, StoreError> {
        let key = match row.try_get::<Option<Time>, _>("key") {
            Ok(time) => time.map(SortValue::Time),
            Err(_) => Some(SortValue::Term(row.try_get("key")?)),
        };
        Ok(Self {
            position: Position(key, row.try_get("created_at")?, CaseId(row.try_get("id")?)),
            weight: row.try_get::<i64, _>("weight")? as usize,
            case: case_of(row).ok(),
        })
    }
}

/// Followed by a query for the `id` and `key` of each case of the page, and then by `finish`.
pub(super) const START: &str = "with page as (";

pub(super) fn finish(sql: &mut Sql, order: &str) {
    sql.push(format_args!(
        "), weighed as (
            select page.key, c.* from page, lateral (
                select id, tenant, type, type_version, number, reference, state, closed, closed_at, revision, version, assignee,
                       created_by, created_at, updated_at, format, progress, data, case_weight(weight, progress, data) as weight
                from case_snapshots where id = page.id limit 1) c
        )
        select key, id, tenant, type, type_version, number, reference, state, closed, closed_at, revision, version, assignee,
               created_by, created_at, updated_at, format, weight,
               case when is_included then progress end as progress, case when is_included then data end as data
        from (select *, weight <= {LIGHT_CASE} and sum(weight) over ({order}) <= {BATCH_BYTES} as is_included from weighed) counted
        {order}"
    ));
}
