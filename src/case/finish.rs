//! Turns a draft into the change that is committed, after the work that follows every change.

use crate::case::draft::Draft;
use crate::case::saga::inbound_events::release_held;
use crate::case::search_terms::index_fingerprint;
use crate::case::{Change, Decision, GateVerdict, Refusal, Route, own_changes};
use crate::expr::JsonText;

impl Draft<'_> {
    /// Leaves the case as it is, but for an entry that records the refusal.
    pub fn into_refusal(mut self, refusal: Refusal, gates: Vec<GateVerdict>) -> Decision {
        self.entry.refused = Some(refusal.to_string());
        self.entry.gates = gates;
        self.entry.content.input = JsonText::NULL;
        self.entry.content.recorded = None;
        self.end_quiet_entry();
        Decision::Refuse {
            refusal,
            record: Some(self.into_change()),
        }
    }

    pub fn into_change(mut self) -> Box<Change> {
        if self.raises_version {
            release_held(&mut self);
            self.send_unblocked();
            self.answer_parent_if_closed();
            self.case.version += 1;
            self.case.updated_at = self.now;
            own_changes::count(&mut self);
        }
        let mut case = self.case;
        case.revision += 1;
        case.runtime.indexed_as = index_fingerprint(self.case_type, &case).map(str::to_owned);
        for entry in &mut self.entries {
            entry.version = case.version;
            entry.type_version = case.type_version;
        }
        if let Some(last) = self.entries.last_mut() {
            for request in &self.requests {
                last.asked.push(match &request.dispatch.route {
                    Route::Fact { kind, .. } | Route::Request { kind } => kind.clone(),
                    Route::Post { peer, .. } => format!("a call to {peer}"),
                    Route::Mail { peer, .. } => format!("a mail through {peer}"),
                    Route::Child { purpose, .. } => purpose.event_type(),
                });
            }
        }
        Box::new(Change {
            case,
            entries: self.entries,
            requests: self.requests,
            case_messages: self.case_messages,
            erases: self.erases,
            withdraws: self.withdraws,
            wants_roster: self.wants_roster,
            disposition: None,
            released: self.released,
            outcomes: self.outcomes,
            degraded: Vec::new(),
        })
    }
}
