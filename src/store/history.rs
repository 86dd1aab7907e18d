//! Reads a case's history, in pages that are bounded by memory.

use sqlx::Row;
use sqlx::types::Json;

use super::{Session, StoreError, statement};
use crate::case::{CaseId, Content, Entry};

/// A page ends with the entry that brings it to this weight.
const PAGE_BYTES: i64 = 2 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum EntryKind {
    Any,
    Note,
    /// These go by their `SharedNote::number`, and not by their sequence.
    SharedNote,
}

pub struct HistoryPage {
    /// Oldest first.
    pub entries: Vec<Entry>,
    pub has_more: bool,
}

impl Session {
    /// Up to `limit` entries after the sequence `after`. Erased entries come without their content, also before
    /// it has been purged.
    pub async fn history(
        &mut self,
        case: CaseId,
        kind: EntryKind,
        after: i64,
        limit: usize,
    ) -> Result<HistoryPage, StoreError> {
        let query = match kind {
            EntryKind::Any => statement!("history/entries"),
            EntryKind::Note => statement!("history/notes"),
            EntryKind::SharedNote => statement!("history/shared_notes"),
        };
        let rows = self
            .rows(
                query
                    .bind(case.0)
                    .bind(after)
                    .bind(limit as i64 + 1)
                    .bind(PAGE_BYTES),
            )
            .await?;
        let mut entries = Vec::new();
        for row in rows.iter().take(limit) {
            let Some(Json::<Entry>(mut entry)) = row.try_get("entry")? else {
                break;
            };
            if row.try_get("is_erased")? {
                entry.content = Content::default();
            }
            entries.push(entry);
        }
        Ok(HistoryPage {
            has_more: entries.len() < rows.len(),
            entries,
        })
    }
}
