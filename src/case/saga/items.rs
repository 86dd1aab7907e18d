//! A step with `each`: one attempt for every item of a list, and what those add up to.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use crate::calendar::Time;
use crate::case::draft::Draft;
use crate::case::saga::steps::{Awaited, NewAttempt};
use crate::case::variables::Extras;
use crate::case::{Attempt, AttemptStatus, Case, Fault, OperationId, RunStart, StepItem, WaitsFor};
use crate::definition::{Each, Step};
use crate::expr::json::plain;

const MAX_ITEMS: usize = 1000;
const MAX_KEY_BYTES: usize = 255;
/// Attempts of earlier runs are dropped once nothing can come of them.
pub const KEPT_RUNS: u32 = 2;

/// The latest run of an `each` step.
pub struct Run<'a> {
    pub started_at: Time,
    pub status: AttemptStatus,
    /// In the order of the list.
    pub items: Vec<&'a Attempt>,
}

/// Nothing if the step has never started.
pub fn run_of<'a>(case: &'a Case, step: &str) -> Option<Run<'a>> {
    let RunStart { round, at } = *case.runtime.runs.get(step)?;
    let of_run = case
        .runtime
        .attempts
        .iter()
        .filter(|attempt| attempt.round == round && attempt.step == step);
    // An operator's retry gives an item a second attempt, which takes the place of the first.
    let by_index: BTreeMap<usize, &Attempt> = of_run
        .filter_map(|attempt| Some((attempt.item.as_ref()?.index, attempt)))
        .collect();
    let items: Vec<&Attempt> = by_index.into_values().collect();
    Some(Run {
        started_at: at,
        status: status_of(&items),
        items,
    })
}

fn status_of(items: &[&Attempt]) -> AttemptStatus {
    use AttemptStatus::{Abandoned, Done, Failed, Pending, Stuck, Undoing, Undone};
    let has = |status| items.iter().any(|item| item.status == status);
    let is_fatal = |attempt: &&Attempt| {
        attempt.item.as_ref().is_some_and(|item| item.has_failed) && !attempt.counts_as_done()
    };
    if has(Stuck) {
        Stuck
    } else if has(Pending) {
        Pending
    } else if items.iter().all(|item| item.counts_as_done()) {
        Done
    } else if items.iter().any(is_fatal) {
        Failed
    } else if has(Undoing) {
        Undoing
    } else if has(Undone) && !has(Done) && !has(Abandoned) {
        Undone
    } else {
        Abandoned
    }
}

impl Attempt {
    /// Whether another attempt for its item could double the effect.
    fn may_stand(&self) -> bool {
        matches!(self.status, AttemptStatus::Done | AttemptStatus::Pending) || self.is_left_open()
    }

    /// It was given up, and is undone or flagged once its outcome has been taken. That outcome can start its step again.
    pub(super) fn is_in_doubt(&self, step: &Step) -> bool {
        self.status == AttemptStatus::Failed && self.unanswered && !step.is_reaction()
    }

    /// It was sent and then abandoned, with no answer and no undo.
    fn is_left_open(&self) -> bool {
        self.status == AttemptStatus::Abandoned
            && self.unanswered
            && self.waits_for() != WaitsFor::Person
    }
}

impl Draft<'_> {
    /// Starts a run. An item whose effect stands, or may, keeps the attempt that it has.
    pub fn start_items(
        &mut self,
        name: &str,
        step: &Step,
        each: &Each,
        awaited: Awaited,
        with: &Value,
    ) -> Result<(), Fault> {
        let items = self.items_of(name, step, each, with)?;
        let round = self.next_round(name);
        self.case.runtime.runs.insert(
            name.into(),
            RunStart {
                round,
                at: self.now,
            },
        );

        let earlier = self
            .case
            .runtime
            .attempts
            .iter()
            .filter(|attempt| attempt.step == name && attempt.may_stand());
        let standing: HashMap<String, OperationId> = earlier
            .filter_map(|attempt| Some((plain(attempt.key()?), attempt.operation)))
            .collect();
        for item in items {
            match standing.get(&plain(&item.key)) {
                Some(&operation) => self.take_into_run(operation, round, item, awaited)?,
                None => self.add_attempt(
                    step,
                    NewAttempt {
                        step: name,
                        round,
                        awaited,
                        with: with.clone(),
                        item: Some(Box::new(item)),
                    },
                )?,
            }
        }
        self.case.runtime.attempts.retain(|attempt| {
            let is_old = attempt.step == name && attempt.round + KEPT_RUNS <= round;
            !is_old || !attempt.is_settled() || attempt.may_stand() || attempt.is_in_doubt(step)
        });
        Ok(())
    }

    fn items_of(
        &self,
        name: &str,
        step: &Step,
        each: &Each,
        with: &Value,
    ) -> Result<Vec<StepItem>, Fault> {
        let fault =
            |what: String| Fault::Impossible(format!("the step `{name}` cannot start: {what}"));
        let Value::Array(values) = self.render(&each.items, Extras::of_step(with))? else {
            return Err(fault("`each` did not give a list".into()));
        };
        if values.len() > MAX_ITEMS {
            return Err(fault(format!(
                "it has {} items, and takes at most {MAX_ITEMS}",
                values.len()
            )));
        }
        let mut places: HashMap<String, usize> = HashMap::new();
        let mut items = Vec::new();
        for (index, value) in values.into_iter().enumerate() {
            let extras = Extras {
                item: Some(&value),
                ..Extras::of_step(with)
            };
            if !self.holds(&step.condition, extras)? {
                continue;
            }
            let key = self.render(&each.key, extras)?;
            let text = plain(&key);
            if !(key.is_string() || key.is_number()) || !(1..=MAX_KEY_BYTES).contains(&text.len()) {
                return Err(fault(format!(
                    "the key of item {} must be a number, or text of 1 to {MAX_KEY_BYTES} bytes",
                    index + 1
                )));
            }
            if let Some(first) = places.insert(text, index) {
                return Err(fault(format!(
                    "items {} and {} have the same key",
                    first + 1,
                    index + 1
                )));
            }
            items.push(StepItem {
                key,
                index,
                value,
                may_fail: step.allows_failures(),
                has_failed: false,
            });
        }
        Ok(items)
    }

    /// The attempt keeps the item's value, since that is what the peer was asked for.
    fn take_into_run(
        &mut self,
        operation: OperationId,
        round: u32,
        item: StepItem,
        awaited: Awaited,
    ) -> Result<(), Fault> {
        if self
            .case
            .attempt(operation)
            .is_some_and(Attempt::is_left_open)
        {
            self.ask_again(operation)?;
        }
        self.edit(operation, |attempt| {
            attempt.round = round;
            attempt.awaited |= awaited == Awaited::Yes;
            if let Some(earlier) = &mut attempt.item {
                (earlier.index, earlier.may_fail) = (item.index, item.may_fail);
            }
        });
        Ok(())
    }

    /// For an item's stuck attempt that turns out to stand, or is asked again. A later attempt that waits behind it
    /// would double the effect, so this one takes its place. Tells whether there was one.
    pub fn replace_successor(&mut self, operation: OperationId) -> bool {
        let Some(own) = self
            .case
            .attempt(operation)
            .filter(|own| own.item.is_some())
        else {
            return false;
        };
        let is_successor = |other: &&Attempt| {
            other.operation != operation
                && other.step == own.step
                && other.key() == own.key()
                && other.is_pending()
                && other.is_queued()
        };
        let Some(successor) = self
            .case
            .runtime
            .attempts
            .iter()
            .find(is_successor)
            .cloned()
        else {
            return false;
        };
        self.case
            .runtime
            .attempts
            .retain(|attempt| attempt.operation != successor.operation);
        if let Some(suspension) = &mut self.case.runtime.suspension {
            let listed = suspension.awaited.iter_mut().chain(&mut suspension.open);
            for each in listed.filter(|each| **each == successor.operation) {
                *each = operation;
            }
        }
        self.edit(operation, |attempt| {
            (attempt.round, attempt.awaited) = (successor.round, successor.awaited);
            attempt.item = successor.item;
        });
        true
    }
}
