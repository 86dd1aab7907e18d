//! What must hold, worked out from the case type's file as plain JSON. It shares no code with `decide`.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use casework::case::{Attempt, AttemptStatus, Case, Cause, Concern, Entry, OperationId};

use super::peers::{Asking, Effect};
use crate::support::*;

pub struct Model<'a> {
    file: &'a Value,
    state: Option<casework::names::StateName>,
    previous: Option<casework::names::StateName>,
    /// Tells the stays in states apart. A return from a suspension goes on with the earlier one.
    visit: usize,
    visits: usize,
    previous_visit: usize,
    failed_visit: usize,
    entries: i64,
    facts: i64,
    /// The visit in which each awaited attempt began.
    began: HashMap<OperationId, usize>,
    /// The events, and the answers to each message, that have had their effect.
    spent: HashSet<String>,
    /// How each attempt was last seen: a case forgets old ones.
    known: HashMap<OperationId, (String, AttemptStatus)>,
    /// The key of each attempt that is for an item, and the run that it was last part of.
    items: HashMap<OperationId, (Value, u32)>,
}

pub fn lists(list: &Value, name: &str) -> bool {
    list.as_array()
        .is_some_and(|names| names.contains(&json!(name)))
}

/// It asks nothing, and so has no effect.
pub fn is_reaction(step: &Value) -> bool {
    ["request", "post", "mail", "task", "case"]
        .iter()
        .all(|key| step[key].is_null())
}

/// The `to`s of an outcome, or of a list of them.
fn targets(outcomes: &Value) -> Vec<&str> {
    match outcomes {
        Value::Array(list) => list.iter().flat_map(targets).collect(),
        Value::Null => Vec::new(),
        one => one["to"]
            .as_str()
            .into_iter()
            .chain(targets(&one["then"]))
            .collect(),
    }
}

impl<'a> Model<'a> {
    pub fn new(file: &'a Value) -> Self {
        let (began, spent, known, items) = Default::default();
        Self {
            file,
            state: None,
            previous: None,
            visit: 0,
            visits: 0,
            previous_visit: 0,
            failed_visit: 0,
            entries: 0,
            facts: 0,
            began,
            spent,
            known,
            items,
        }
    }

    fn state(&self) -> &'a Value {
        &self.file["states"][self.state.as_deref().unwrap_or_default()]
    }

    pub fn allows(&self, rule: &Value) -> bool {
        let is_open = self.state.is_some() && self.state()["final"] != true;
        (rule["from"] == "any" && is_open)
            || (rule["from"] == "all" && self.state.is_some())
            || self
                .state
                .as_ref()
                .is_some_and(|state| lists(&rule["from"], state))
    }

    /// `answered` is what the input was the answer to, if it was one.
    pub fn commit(
        &mut self,
        entries: &[Entry],
        case: &Case,
        answered: Option<&Asking>,
    ) -> Result<()> {
        let mut causes = HashSet::new();
        for (index, entry) in entries.iter().enumerate() {
            self.entries += 1;
            ensure!(
                entry.sequence == self.entries && entry.from == self.state,
                "the history breaks at {entry:?}"
            );
            for fact in &entry.content.facts {
                self.facts += 1;
                ensure!(fact.sequence == self.facts, "the facts break at {fact:?}");
            }
            ensure!(
                !entry.remarks.concat().contains("contradicts"),
                "an honest peer is said to contradict itself"
            );
            let is_event = self.file["events"][&entry.origin.name].is_object();
            let has_effect = entry.to.is_some()
                || entry
                    .content
                    .facts
                    .iter()
                    .any(|fact| !fact.kind.ends_with(".attention"));
            if has_effect && is_event {
                causes.extend(entry.origin.causation_id.clone());
            } else if let Some(asking) = answered.filter(|_| has_effect) {
                causes.insert(format!("{} {}", asking.operation, asking.message));
                ensure!(
                    index > 0 || self.began.get(&asking.operation) == Some(&self.visit),
                    "a late answer moved the case"
                );
            }
            if let Some(to) = &entry.to {
                let has_just_entered = index > 0 && entries[index - 1].to.is_some();
                self.enter(entry, to, has_just_entered)?;
            }
        }
        for cause in causes {
            ensure!(
                self.spent.insert(cause.clone()),
                "{cause} took effect twice"
            );
        }
        ensure!(
            self.state.as_ref() == case.state.name(),
            "the case is not where its history ends"
        );
        ensure!(
            case.closed == (self.state()["final"] == true),
            "`closed` is wrong"
        );
        for attempt in &case.runtime.attempts {
            let is_new = self
                .known
                .insert(attempt.operation, (attempt.step.clone(), attempt.status))
                .is_none();
            // A later run takes over the attempts of items that stand, or may.
            let is_taken_over = attempt
                .key()
                .filter(|key| !key.is_null())
                .is_some_and(|key| {
                    let earlier = self
                        .items
                        .insert(attempt.operation, (key.clone(), attempt.round));
                    earlier.is_some_and(|(_, round)| round != attempt.round)
                });
            if is_taken_over {
                self.spent
                    .remove(&format!("{} {}", attempt.operation, attempt.message));
            }
            if is_new || is_taken_over {
                if attempt.awaited {
                    self.began.insert(attempt.operation, self.visit);
                } else if case.has_suspended(attempt.operation) {
                    self.began.insert(attempt.operation, self.previous_visit);
                }
            }
        }
        // An item's attempt that was never sent gives way to an earlier one that is asked again.
        self.known.retain(|operation, (_, status)| {
            *status != AttemptStatus::Pending
                || !self.items.contains_key(operation)
                || case.attempt(*operation).is_some()
        });
        // A retry makes a stuck attempt a failed one, which the same change may forget if it is old.
        for (operation, (_, status)) in &mut self.known {
            if *status == AttemptStatus::Stuck && case.attempt(*operation).is_none() {
                *status = AttemptStatus::Failed;
            }
        }
        // The first failure ends the wait, also where the case stays.
        let has_failed = |attempt: &Attempt| {
            matches!(attempt.status, AttemptStatus::Failed | AttemptStatus::Stuck)
                && self.file["steps"][&attempt.step]["failures"].is_null()
        };
        if case
            .runtime
            .attempts
            .iter()
            .any(|each| has_failed(each) && self.began.get(&each.operation) == Some(&self.visit))
        {
            self.failed_visit = self.visit;
        }
        Ok(())
    }

    fn enter(&mut self, entry: &Entry, to: &str, has_just_entered: bool) -> Result<()> {
        let (state, name) = (self.state(), entry.origin.name.as_str());
        let (action, event) = (&self.file["actions"][name], &self.file["events"][name]);
        let mut ways = match entry.origin.cause {
            Cause::Action if self.state.is_none() => {
                vec![&self.file["create"], &self.file["create"]["unavailable"]]
            }
            Cause::Action if self.allows(action) => vec![action, &action["unavailable"]],
            Cause::Action if lists(&state["await"], name) => vec![&state["done"]],
            Cause::Message if self.state.is_none() => vec![&event["create"]],
            Cause::Message if self.allows(event) => vec![event],
            Cause::Message if event.is_null() => vec![&state["done"], &state["failed"]],
            Cause::Timer if name == "timeout" => vec![&state["timeout"]],
            Cause::Timer if name == "give_up" => vec![&state["failed"], &state["done"]],
            Cause::Timer => {
                vec![&self.file["deadlines"][name.split('.').nth(1).unwrap_or_default()]["expired"]]
            }
            _ => Vec::new(),
        };
        if has_just_entered {
            ways.extend([&state["next"], &state["done"]]);
            // After a return, a failure from meanwhile takes effect.
            ways.extend((self.visit < self.visits).then_some(&state["failed"]));
        }
        let leads_there = |target: &str| {
            target == to || (target == "previous" && self.previous.as_deref() == Some(to))
        };
        ensure!(
            ways.into_iter().flat_map(targets).any(leads_there),
            "`{name}` does not lead from {:?} to {to}",
            self.state
        );
        let fact = format!("case.{}.state.{to}", self.file["type"].as_str().unwrap());
        ensure!(
            entry
                .content
                .facts
                .iter()
                .filter(|each| each.kind == fact)
                .count()
                == 1,
            "{to} has no fact of its own"
        );
        let goes_on = entry.remarks.concat().contains("goes on from where");
        let may_go_on = state["suspends"] == true && self.previous.as_deref() == Some(to);
        ensure!(
            may_go_on || !goes_on,
            "it goes on with what was not suspended"
        );
        self.visits += 1;
        let visit = if goes_on {
            self.previous_visit
        } else {
            self.visits
        };
        if self.state.as_deref() != Some(to) {
            self.previous = self.state.replace(to.into());
            self.previous_visit = self.visit;
        }
        self.visit = visit;
        Ok(())
    }

    /// Whether the file promises to get over the loss of this message or its answer.
    pub fn outlasts_loss_of(&self, asking: &Asking) -> bool {
        let step = &self.file["steps"][&asking.step];
        let ends_by_itself = ["resend", "give_up", "post", "mail"]
            .iter()
            .any(|key| !step[key].is_null());
        let began = self.began.get(&asking.operation);
        let may_be_suspended =
            self.state()["suspends"] == true && began == Some(&self.previous_visit);
        let is_left = began != Some(&self.visit) && !may_be_suspended;
        asking.is_undo || ends_by_itself || is_left || self.state()["timeout"]["to"].is_string()
    }

    /// With nothing on its way. An effect of a step without `undo` that the case stopped awaiting is the author's to bear.
    pub fn rest(&self, case: &Case, effects: &HashMap<OperationId, Effect>) -> Result<()> {
        let is_flagged = |operation| {
            case.runtime
                .attention
                .iter()
                .any(|each| each.about == Concern::Attempt(operation))
        };
        for (operation, (step, status)) in &self.known {
            let (stands, can_undo) = (
                effects.get(operation) == Some(&Effect::Stands),
                self.file["steps"][step]["undo"].is_object(),
            );
            let is_task = self.file["steps"][step]["task"].is_object();
            let has_mover = case.wakes_at().is_some() || case.needs_attention();
            let is_right = match status {
                // What comes of it is for the end of the suspension to settle.
                AttemptStatus::Pending | AttemptStatus::Failed
                    if case.has_suspended(*operation) =>
                {
                    true
                }
                AttemptStatus::Done => stands || is_task,
                AttemptStatus::Failed | AttemptStatus::Undone => {
                    !stands || is_reaction(&self.file["steps"][step])
                }
                AttemptStatus::Abandoned => !stands || !can_undo,
                AttemptStatus::Stuck => is_flagged(*operation),
                AttemptStatus::Pending | AttemptStatus::Undoing => is_task || has_mover,
            };
            ensure!(
                is_right,
                "the case has `{step}` as {status:?}, and its peer as {:?}",
                effects.get(operation)
            );
        }
        let mut standing = HashSet::new();
        for (operation, (key, _)) in &self.items {
            // An effect that an operator is asked to look at does not count.
            if let Some((step, _)) = self.known.get(operation)
                && effects.get(operation) == Some(&Effect::Stands)
                && !is_flagged(*operation)
            {
                let is_being_undone = case
                    .attempt(*operation)
                    .is_some_and(Attempt::is_being_undone);
                ensure!(
                    is_being_undone || standing.insert((step, key)),
                    "the item {key} of `{step}` has had its effect twice"
                );
            }
        }
        let ways = ["actions", "events"]
            .into_iter()
            .filter_map(|section| self.file[section].as_object())
            .flatten();
        let is_awaited = |operation| self.began.get(operation) == Some(&self.visit);
        let is_waiting = self.known.iter().any(|(operation, (_, status))| {
            *status == AttemptStatus::Pending && is_awaited(operation)
        });
        let can_move = is_waiting
            || case.wakes_at().is_some()
            || ways.into_iter().any(|(_, rule)| self.allows(rule));
        ensure!(
            case.closed || can_move || case.needs_attention(),
            "nothing can move the case, and it does not say so"
        );
        let is_done =
            |(_, (_, status)): (_, &(String, AttemptStatus))| *status == AttemptStatus::Done;
        let all_done = self.failed_visit != self.visit
            && self
                .known
                .iter()
                .filter(|(operation, _)| is_awaited(operation))
                .all(is_done);
        ensure!(
            !all_done || targets(&self.state()["done"]).is_empty(),
            "all is done, and the case has not moved"
        );
        Ok(())
    }
}
