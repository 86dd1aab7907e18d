//! A case's steps as the API shows them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;
use uuid::Uuid;

use super::Visible;
use crate::calendar::Time;
use crate::case::{Attempt, AttemptStatus, run_of};
use crate::definition::Source;
use crate::expr::Expression;
use crate::expr::json::{pointer, pointer_to};

/// The latest attempt of a step or of one of its items, or what the items of an `each` step add up to.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Step)]
pub struct StepView<'a> {
    /// Of an item, unless the caller may not read what it is made from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Cow<'a, Value>>,
    pub status: AttemptStatus,
    /// Absent only for an `each` step, whose items have their own.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub operation_id: Option<Uuid>,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Time,
    /// Who holds the task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assignee: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assignee_name: Option<String>,
    /// The data of the peer's reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Cow<'a, Value>>,
    /// Why the peer refused the step or its undo, if it said so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'a str>,
    /// Of an `each` step, in the order of its list.
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    #[schema(no_recursion)]
    pub items: Option<Vec<StepView<'a>>>,
}

impl Visible {
    pub(super) fn steps(&self) -> BTreeMap<&str, StepView<'_>> {
        let plain = self
            .case
            .latest_attempts()
            .into_iter()
            .filter(|(name, _)| self.shows_step(name));
        let mut steps: BTreeMap<_, _> = plain
            .map(|(name, attempt)| (name, self.attempt(attempt)))
            .collect();
        for name in self
            .case
            .runtime
            .runs
            .keys()
            .filter(|name| self.shows_step(name))
        {
            let Some(run) = run_of(&self.case, name) else {
                continue;
            };
            let shows_keys = self.shows_keys_of(name);
            let items = run.items.into_iter().map(|item| StepView {
                key: item.key().filter(|_| shows_keys).map(Cow::Borrowed),
                ..self.attempt(item)
            });
            let step = StepView {
                key: None,
                status: run.status,
                operation_id: None,
                started_at: run.started_at,
                assignee: None,
                assignee_name: None,
                result: None,
                reason: None,
                items: Some(items.collect()),
            };
            steps.insert(name, step);
        }
        steps
    }

    pub(super) fn shows_step(&self, name: &str) -> bool {
        let task = self.case_type.task(name);
        self.mask().is_staff_view() || task.is_some_and(|task| self.rights.has_any(&task.roles))
    }

    pub(super) fn key_of<'a>(&self, attempt: &'a Attempt) -> Option<Cow<'a, Value>> {
        attempt
            .key()
            .filter(|_| self.shows_keys_of(&attempt.step))
            .map(Cow::Borrowed)
    }

    /// Whether the caller may read all that the keys of an `each` step are made from.
    fn shows_keys_of(&self, step: &str) -> bool {
        let mask = self.mask();
        let Some(each) = self
            .case_type
            .steps
            .get(step)
            .and_then(|step| step.each.as_ref())
        else {
            return false;
        };
        let mut expressions = each.key.expressions();
        match each.items.copied_path() {
            // Only the fields of an item that its key reads count.
            Some([root, list @ ..]) if root == "data" => {
                let paths = expressions.iter().flat_map(|each| each.paths());
                let mut fields =
                    paths.filter_map(|path| path.split_first().filter(|(root, _)| *root == "item"));
                if !fields.all(|(_, field)| {
                    mask.shows_all_of(&format!("{}/0{}", pointer_to(list), pointer_to(field)))
                }) {
                    return false;
                }
            }
            _ => expressions.extend(each.items.expressions()),
        }
        // What `start` has handed over could come from anywhere.
        let reads_handed = expressions
            .iter()
            .copied()
            .flat_map(Expression::variables)
            .any(|name| name == "with");
        (!reads_handed || mask.shows_everything())
            && self
                .case_type
                .reads_of(&expressions, None)
                .iter()
                .all(|read| match read.source {
                    Source::Data => mask.shows_all_of(&pointer_to(read.path)),
                    Source::Given(_) => mask.shows_file() && mask.passes_restrictions_on(read),
                })
    }

    pub(super) fn peers_reason<'a>(&self, attempt: &'a Attempt) -> Option<&'a str> {
        let (field, text) = self.for_staff(attempt.refusal.as_ref())??;
        self.mask()
            .shows_all_given(&attempt.step, &pointer("", field))
            .then_some(text)
    }

    fn attempt<'a>(&self, attempt: &'a Attempt) -> StepView<'a> {
        StepView {
            key: None,
            status: attempt.status,
            operation_id: Some(attempt.operation.0),
            started_at: attempt.started_at,
            assignee: attempt.assignee().and_then(|id| self.person(id)),
            assignee_name: None,
            result: self
                .for_file_readers(&attempt.result)
                .map(|result| self.mask().given(&attempt.step, Cow::Borrowed(result)))
                .filter(|result| !result.is_null()),
            reason: self.peers_reason(attempt),
            items: None,
        }
    }
}
