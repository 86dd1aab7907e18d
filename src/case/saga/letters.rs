//! Documents that a `post` makes, and the mails that carry them.

use serde_json::{Value, json};

use crate::case::commands::documents::MAX_DOCUMENTS;
use crate::case::draft::Draft;
use crate::case::saga::steps::Effect;
use crate::case::variables::Extras;
use crate::case::{Attempt, AttemptStatus, CASEWORK, Document, Fault, OperationId, Route};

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

    /// Letters of one kind are made one after the other, so that the one that was started last stands in the end.
    /// A mail waits for those that were started before it.
    pub fn waits_for_a_letter(&self, operation: OperationId) -> bool {
        let Some(attempt) = self.case.attempt(operation) else {
            return false;
        };
        let Some(kind) = self.letter_kind(attempt) else {
            return self.letters_of_mail(attempt) == Letters::UnderWay;
        };
        let mut earlier = self
            .case
            .runtime
            .attempts
            .iter()
            .take_while(|other| other.operation != operation);
        attempt.item.is_none()
            && earlier.any(|other| other.is_pending() && self.letter_kind(other) == Some(kind))
    }

    fn letter_kind(&self, attempt: &Attempt) -> Option<&str> {
        self.case_type.steps.get(&attempt.step)?.letter_kind()
    }

    fn letters_of_mail(&self, mail: &Attempt) -> Letters {
        let Some(Route::Mail { kinds, .. }) =
            mail.dispatch.as_ref().map(|dispatch| &dispatch.route)
        else {
            return Letters::Made;
        };
        let mut worst = Letters::Made;
        for kind in kinds {
            let letters = self.case.runtime.attempts.iter().filter(|each| {
                self.letter_kind(each) == Some(kind) && each.started_at <= mail.started_at
            });
            let latest = letters.clone().map(|letter| letter.started_at).max();
            for letter in
                letters.filter(|letter| !letter.is_settled() || Some(letter.started_at) == latest)
            {
                // An operator's retry is a later attempt. But if there is a later mail too, that attempt is for it.
                let retried = self.successor(letter).filter(|_| {
                    !has_document(letter) && letter.is_settled() && self.successor(mail).is_none()
                });
                let letter = retried.unwrap_or(letter);
                worst = worst.max(match letter.is_settled() {
                    false => Letters::UnderWay,
                    true if has_document(letter) => Letters::Made,
                    true => Letters::Missing,
                });
            }
        }
        worst
    }

    /// The latest attempt of the same step and item, if that is another.
    fn successor(&self, attempt: &Attempt) -> Option<&Attempt> {
        let latest = self
            .case
            .runtime
            .attempts
            .iter()
            .rfind(|other| other.step == attempt.step && other.key() == attempt.key());
        latest.filter(|latest| latest.operation != attempt.operation)
    }

    /// They are chosen once, so that every try of a mail is the same mail.
    pub fn choose_attachments(&mut self, operation: OperationId) {
        let Some(mail) = self
            .case
            .attempt(operation)
            .filter(|attempt| attempt.is_queued())
        else {
            return;
        };
        let Some(Route::Mail { kinds, .. }) =
            mail.dispatch.as_ref().map(|dispatch| &dispatch.route)
        else {
            return;
        };
        let wanted = self
            .case
            .current_documents()
            .filter(|document| kinds.contains(&document.kind));
        let chosen = (self.letters_of_mail(mail) == Letters::Made)
            .then(|| wanted.map(|document| document.id).collect());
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

/// How the letters stand that a mail is to carry.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Letters {
    Made,
    Missing,
    UnderWay,
}

fn has_document(letter: &Attempt) -> bool {
    letter.status == AttemptStatus::Done && letter.result["document"].is_string()
}
