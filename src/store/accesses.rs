//! The record of who has read a case.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Session, StoreError, column, statement};
use crate::calendar::Time;
use crate::case::CaseId;
use crate::view::{NamePlace, Named};

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Serialize,
    Deserialize,
    ToSchema,
    sqlx::Type,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum AccessKind {
    Opened,
    /// The case, with its data, was on a page of a list.
    Listed,
    Downloaded,
    Packed,
    Exported,
    /// In a backtest, or to write it as a scenario.
    Played,
}

#[derive(Debug, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
#[serde(rename_all = "camelCase")]
#[schema(as = Access)]
pub struct StoredAccess {
    #[serde(skip)]
    pub id: Uuid,
    #[schema(value_type = String, format = DateTime)]
    pub at: Time,
    pub actor: String,
    #[sqlx(default)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actor_name: Option<String>,
    pub kind: AccessKind,
    /// The one that was downloaded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub document: Option<Uuid>,
    /// The job that made the packet, the export or the backtest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<Uuid>,
}

impl Named for StoredAccess {
    fn people(&mut self) -> Vec<NamePlace<'_>> {
        vec![(Some(&self.actor), &mut self.actor_name)]
    }
}

pub struct NewAccess {
    pub case: CaseId,
    /// A digest that is the same for a repeat.
    pub id: Uuid,
    pub actor: String,
    pub kind: AccessKind,
    pub document: Option<Uuid>,
    pub job: Option<Uuid>,
}

impl Session {
    pub async fn add_accesses(&mut self, rows: &[NewAccess]) -> Result<(), StoreError> {
        let query = statement!("accesses/add")
            .bind(column(rows, |row| row.case.0))
            .bind(column(rows, |row| row.id))
            .bind(column(rows, |row| &*row.actor))
            .bind(column(rows, |row| <&str>::from(row.kind)))
            .bind(column(rows, |row| row.document))
            .bind(column(rows, |row| row.job));
        self.execute(query).await
    }

    /// Oldest first.
    pub async fn accesses(
        &mut self,
        case: CaseId,
        after: Option<(Time, Uuid)>,
        limit: usize,
    ) -> Result<Vec<StoredAccess>, StoreError> {
        let (at, id) = after.unzip();
        let query = statement!("accesses/of_case")
            .bind(case.0)
            .bind(at)
            .bind(id.unwrap_or_default())
            .bind(limit as i64);
        self.fetch(query).await
    }
}
