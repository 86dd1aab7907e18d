//! From a change to the rows that store it.

use std::sync::Arc;

use super::{Engine, Failure};
use crate::case::{Case, Change};
use crate::expr::json::to_text;
use crate::message::{self, Sender};
use crate::store::{CaseRow, HistoryRow, Settlement, Write};

impl Engine {
    pub(super) fn rows_of(&self, change: Change, before: &Case) -> Write {
        let Change { case, entries, released, .. } = change;
        let mut write = Write::default();
        for entry in &entries {
            write.history.push(HistoryRow { case: case.id, sequence: entry.sequence, entry: to_text(entry) });
            write.outbox.extend(entry.facts.iter().map(|fact| message::fact(&case, entry, fact)));
        }
        for (event, disposition) in released {
            let sender = Sender { tenant: Some(case.tenant.clone()), ..Sender::from(&event) };
            write.outbox.extend(message::error_event(&sender, &disposition, self.clock.now()));
            write.settlements.push(Settlement { id: event.record, case: Some(case.id), disposition });
        }
        let data = (before.is_unopened() || !Arc::ptr_eq(&before.data, &case.data)).then(|| to_text(&case.data));
        write.case = Some(CaseRow { data, progress: to_text(&case.progress), case: Arc::new(case) });
        write
    }

    /// Keeps a case a bounded snapshot, and its messages within what a broker takes.
    pub(super) fn check_size(&self, write: &Write) -> Result<(), Failure> {
        let limit = self.config.limits.case_size;
        let documents = write.case.iter().flat_map(|row| row.data.iter().chain([&row.progress]));
        let mut texts = documents.chain(write.outbox.iter().map(|message| &message.body));
        if texts.any(|text| text.len() as u64 > limit.as_u64()) { Err(Failure::TooLarge(limit)) } else { Ok(()) }
    }
}
