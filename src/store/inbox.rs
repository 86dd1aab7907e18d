use sqlx::types::Json;

use super::{Session, StoreError};
use crate::case::Event;

impl Session {
    /// The events held for a case that does not exist yet, oldest first.
    pub async fn held_for(&mut self, tenant: &str, name: &str) -> Result<Vec<Event>, StoreError> {
        let sql = "select event from inbox where tenant = $1 and waits_for = $2 order by id";
        let rows: Vec<(Json<Event>,)> = self.fetch(sqlx::query(sql).bind(tenant).bind(name)).await?;
        Ok(rows.into_iter().map(|(event,)| event.0).collect())
    }
}
