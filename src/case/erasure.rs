//! Erases a closed case's own row. `store/erasures.rs` then purges what is stored beside it.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use crate::case::draft::Draft;
use crate::case::{Content, Refusal};
use crate::expr::JsonText;

impl Draft<'_> {
    /// Erases at once if it can, and else as soon as the attempts are settled.
    pub fn request_erasure(&mut self) -> Result<(), Refusal> {
        self.case.check_not_erased()?;
        if !self.case.closed {
            return Err(Refusal::NotNow("only a closed case can be erased".into()));
        }
        if self.case.runtime.legal_hold {
            return Err(Refusal::NotNow("the case is under a legal hold".into()));
        }
        self.case.runtime.erase_at = Some(self.now);
        if self.case.erases_at().is_some_and(|at| at <= self.now) {
            self.erase();
        } else {
            self.remark("erasure waits for unsettled attempts");
            self.end_entry();
        }
        Ok(())
    }

    /// Who did what, and when, stays.
    pub fn erase(&mut self) {
        self.case.data = Arc::new(Map::new().into());
        self.case.reference = None;
        let runtime = &mut self.case.runtime;
        for attempt in runtime.attempts.edit_where(|_| true) {
            if let Some(item) = &mut attempt.item {
                (item.key, item.value) = (Value::Null, Value::Null);
            }
            attempt.data = JsonText::NULL;
            attempt.with = Value::Null;
            attempt.result = Value::Null;
            attempt.refusal = None;
        }
        runtime.documents.clear();
        runtime.conversation = None;
        runtime.timed_out_since.clear();
        runtime.import_mark = None;
        runtime.attention.clear();
        runtime.erased = true;
        runtime.erase_at = None;
        // What this same change has written so far is not stored yet, and would escape.
        for entry in &mut self.entries {
            let mut facts = std::mem::take(&mut entry.content.facts);
            for fact in &mut facts {
                fact.data = JsonText::empty_object();
            }
            entry.content = Content {
                facts,
                ..Content::default()
            };
        }
        for message in &mut self.case_messages {
            message.data = JsonText::NULL;
        }
        self.erases = true;
        self.publish(
            self.case_type.fact_type("erased"),
            json!({"state": self.case.state}),
        );
        for link in &self.case.runtime.links.clone() {
            self.remove_link(link);
        }
        self.entry.content.links.clear();
        self.remark("erased");
        self.end_entry();
    }
}
