//! What comes before and after the commit that withdraws a document or a note.

use std::sync::Arc;

use super::{Engine, Failure, Locator};
use crate::case::{Actor, Case, Item};
use crate::store::EntryKind;

const REMOVED_AT_ONCE: usize = 100;

impl Engine {
    /// The note in this entry of the case's history.
    pub async fn find_note(
        &self,
        actor: &Arc<Actor>,
        locator: &Locator,
        sequence: i64,
    ) -> Result<Item, Failure> {
        let id = self.locate(actor, locator).await?;
        let case = self.load(id).await?;
        if !case.is_some_and(|case| self.may_see(actor, &locator.type_name, &case)) {
            return Err(Failure::NotFound("case"));
        }
        let mut notes = self
            .session()
            .history(id, EntryKind::Note, sequence.saturating_sub(1), 1)
            .await?;
        let note = notes
            .entries
            .pop()
            .filter(|entry| entry.sequence == sequence);
        let note = note.ok_or(Failure::NotFound("note"))?;
        Ok(Item::Note {
            sequence,
            author: note.origin.actor,
            is_shared: note.shared.is_some(),
        })
    }

    /// For a case whose last entry is a withdrawal.
    pub(super) async fn see_withdrawal_through(&self, case: &Case) {
        if let Err(error) = self
            .session()
            .remove_withdrawn(case.id, case.runtime.entries)
            .await
        {
            tracing::warn!(case = %case.id, %error, "the removal of withdrawn content is left to the worker");
        }
    }

    /// Finishes the withdrawals that their own requests could not.
    pub async fn remove_withdrawn(&self) -> Result<(), Failure> {
        let mut session = self.session();
        for (case, sequence) in session.open_withdrawals(REMOVED_AT_ONCE).await? {
            session.remove_withdrawn(case, sequence).await?;
        }
        Ok(())
    }
}
