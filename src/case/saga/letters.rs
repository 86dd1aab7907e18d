//! Documents that a `post` makes, and the mails that carry them.

use serde_json::{Value, json};

use crate::case::commands::documents::MAX_DOCUMENTS;
use crate::case::draft::Draft;
use crate::case::saga::steps::Effect;
use crate::case::variables::Extras;
use crate::case::{Attempt, AttemptStatus, CASEWORK, Document, Fault, OperationId, Route};
use crate::definition::LegKind;

impl Draft<'_> {
    /// Ends the attempt with the peer's answer as a document. A new letter takes the place of the one before it,
    /// so that no mail carries a decision that is outdated. The letters of an `each` step stand side by side.
    pub fn attach_letter(
        &mut self,
        operation: OperationId,
        letter: &Document,
    ) -> Result<(), Fault> {
        if self.case.runtime.documents.len() >= MAX_DOCUMENTS {
            let result =
                json!({"error": format!("the case has {MAX_DOCUMENTS} documents already")});
            return self.fail(operation, result, Effect::None, Extras::default());
        }
        let is_for_item = self
            .case
            .attempt(operation)
            .is_some_and(|attempt| attempt.item.is_some());
        let earlier = self
            .case
            .current_documents()
            .filter(|each| each.kind == letter.kind && each.uploaded_by == CASEWORK);
        let replaces = earlier.last().filter(|_| !is_for_item).map(|each| each.id);
        self.case.runtime.documents.push(Document {
            uploaded_at: self.now,
            sequence: self.case.runtime.entries + 1,
            replaces,
            ..letter.clone()
        });
        self.entry.document = Some(letter.id);
        let result: Value = json!({"document": letter.id});
        self.succeed(operation, result, Extras::default())
    }

    /// Whether this is a mail that would go without a letter that is still being made.
    pub fn waits_for_a_letter(&self, operation: OperationId) -> bool {
        let dispatch = self
            .case
            .attempt(operation)
            .and_then(|attempt| attempt.dispatch.as_deref());
        let Some(Route::Mail { kinds, .. }) = dispatch.map(|dispatch| &dispatch.route) else {
            return false;
        };
        let makes_one = |attempt: &Attempt| {
            let leg = self
                .case_type
                .steps
                .get(&attempt.step)
                .and_then(|step| step.forward());
            leg.is_some_and(|leg| matches!(&leg.kind, LegKind::Post { attach: Some(kind), .. } if kinds.contains(kind)))
        };
        let mut attempts = self.case.runtime.attempts.iter();
        attempts.any(|attempt| {
            matches!(
                attempt.status,
                AttemptStatus::Pending | AttemptStatus::Stuck
            ) && makes_one(attempt)
        })
    }

    /// They are chosen once, so that every try of a mail is the same mail.
    pub fn choose_attachments(&mut self, operation: OperationId) {
        let dispatch = self
            .case
            .attempt(operation)
            .and_then(|attempt| attempt.dispatch.as_deref());
        let Some(Route::Mail { kinds, .. }) = dispatch
            .filter(|dispatch| dispatch.sent.is_none())
            .map(|dispatch| &dispatch.route)
        else {
            return;
        };
        let wanted = self
            .case
            .current_documents()
            .filter(|document| kinds.contains(&document.kind));
        let chosen = wanted.map(|document| document.id).collect();
        self.edit(operation, |attempt| {
            if let Some(Route::Mail { documents, .. }) = attempt
                .dispatch
                .as_mut()
                .map(|dispatch| &mut dispatch.route)
            {
                *documents = chosen;
            }
        });
    }
}
