//! Keeps a case a bounded snapshot, its commit quick, and its messages within what a broker takes.

use bytesize::ByteSize;

use super::{Engine, Excess};
use crate::case::terms;
use crate::expr::json::to_text;
use crate::store::{StoredCase, Write};

/// A parsed case may take this many times `limits.case_size`. Real data takes three to seven times its text.
const MEMORY_FACTOR: u64 = 8;
/// Each is a row with two index entries. This many are stored in a fraction of a second.
const MAX_SEARCH_TERMS: usize = 20_000;

impl Engine {
    /// A case that is over a limit already, as after the limit was lowered, may still change without growing.
    pub(super) fn check_size(&self, write: &Write, before: &StoredCase) -> Result<(), Excess> {
        let limit = self.config.limits.case_size;
        let is_over = |text: &str| text.len() as u64 > limit.as_u64();
        if write.outbox.iter().any(|message| is_over(&message.body)) {
            return Err(Excess::Text(limit));
        }
        let memory = limit.as_u64().saturating_mul(MEMORY_FACTOR);
        if write.cost_of_case_messages() as u64 > memory {
            return Err(Excess::CaseMessages(ByteSize(memory)));
        }
        let Some(row) = &write.case else {
            return Ok(());
        };
        if let Some(data) = &row.data
            && is_over(data)
            && data.len() > to_text(&before.case.data).len()
        {
            return Err(Excess::Text(limit));
        }
        if is_over(&row.progress)
            && (before.case.is_unopened()
                || row.progress.len() > to_text(&before.case.runtime).len())
        {
            return Err(Excess::Text(limit));
        }
        if row.weight as u64 > memory && row.weight > before.weight {
            return Err(Excess::Memory(ByteSize(memory)));
        }
        if let Some(new_terms) = &row.terms
            && new_terms.len() > MAX_SEARCH_TERMS
            && let Some(case_type) = self
                .catalog
                .version(&row.case.type_name, row.case.type_version)
            && new_terms.len() > terms(&case_type, &before.case).len()
        {
            return Err(Excess::SearchTerms(MAX_SEARCH_TERMS));
        }
        Ok(())
    }
}
