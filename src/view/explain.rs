//! Why a case stands still.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;
use uuid::Uuid;

use super::Visible;
use crate::calendar::Time;
use crate::case::{Attempt, AttemptStatus, Concern, TimerKind, actions_in_state};
use crate::names::Role;

const MAX_ATTEMPTS_IN_WORDS: usize = 20;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Explanation<'a> {
    pub state: &'a str,
    /// False while the case waits for a peer.
    pub completed: bool,
    /// All of the below, in a few sentences.
    pub summary: Vec<String>,
    /// The attempts that are pending, being undone or stuck.
    pub attempts: Vec<UnsettledAttempt<'a>>,
    pub timers: Vec<ArmedTimer>,
    /// Peers' facts that came early.
    pub held: Vec<HeldEvent<'a>>,
    pub attention: Vec<Reason<'a>>,
    pub who_can_act: Vec<PossibleAction<'a>>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct UnsettledAttempt<'a> {
    pub step: &'a str,
    /// For an `each` step: the item's place in its list, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Cow<'a, Value>>,
    /// The type of the child case that it waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub child: Option<&'a str>,
    pub status: AttemptStatus,
    pub operation_id: Uuid,
    pub peer: Option<&'a str>,
    /// Who holds the task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assignee: Option<&'a str>,
    /// Whether it has not been sent yet, because an earlier attempt, an undo or a letter must end first.
    pub queued: bool,
    /// Whether it is its undo that is under way or stuck.
    #[serde(default)]
    pub in_undo: bool,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Time,
    pub tries: Option<u32>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub next_try_at: Option<Time>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub gives_up_at: Option<Time>,
    pub last_error: Option<&'a str>,
    /// Why the peer refused the step or its undo, if it said so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'a str>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ArmedTimer {
    pub name: String,
    #[schema(value_type = String, format = DateTime)]
    pub due_at: Time,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct HeldEvent<'a> {
    /// Its record in the inbox.
    pub id: Uuid,
    #[serde(rename = "type")]
    pub kind: &'a str,
    pub source: &'a str,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Attention)]
pub struct Reason<'a> {
    pub reason: &'a str,
    #[schema(value_type = String, format = DateTime)]
    pub since: Time,
    /// The record in the inbox that it is about, if any.
    pub message: Option<Uuid>,
    /// The attempt that it is about, if any.
    #[serde(rename = "operationId", skip_serializing_if = "Option::is_none")]
    pub operation_id: Option<Uuid>,
    /// The parked timer that it is about, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timer: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct PossibleAction<'a> {
    pub action: &'a str,
    #[schema(value_type = Vec<String>)]
    pub roles: Cow<'a, [Role]>,
}

impl Visible {
    /// An `own` caller learns that the case waits for the office, but not for what.
    pub fn explain(&self) -> Explanation<'_> {
        let case = &*self.case;
        let attempts = case
            .runtime
            .attempts
            .iter()
            .filter(|attempt| !attempt.is_settled() && self.shows_step(&attempt.step));
        let mut explanation = Explanation {
            state: self.state(),
            completed: case.is_completed(),
            summary: Vec::new(),
            attempts: attempts.map(|attempt| self.unsettled(attempt)).collect(),
            timers: self.timers(),
            held: self.for_staff(self.held_events()).unwrap_or_default(),
            attention: self.for_staff(self.attention()).unwrap_or_default(),
            who_can_act: self.possible_actions(),
        };
        explanation.summary = self.summary(&explanation);
        explanation
    }

    fn summary(&self, explanation: &Explanation) -> Vec<String> {
        let mut sentences = Vec::new();
        if self.case.closed {
            sentences.push("The case is closed.".to_owned());
        }
        if self.for_staff(self.case.runtime.legal_hold) == Some(true) {
            sentences.push("It is under a legal hold, so it is not erased.".to_owned());
        }
        if self.case.awaits_reply() {
            sentences.push("The office has not answered the applicant's last note.".to_owned());
        }
        for attention in &explanation.attention {
            sentences.push(format!("It needs attention: {}.", attention.reason));
        }
        for attempt in explanation.attempts.iter().take(MAX_ATTEMPTS_IN_WORDS) {
            sentences.push(attempt.in_words());
            let refuser = attempt.child.map_or("peer", |_| "child case");
            sentences.extend(
                attempt
                    .reason
                    .map(|reason| format!("The {refuser}'s reason: {reason}")),
            );
        }
        if let Some(more @ 1..) = explanation
            .attempts
            .len()
            .checked_sub(MAX_ATTEMPTS_IN_WORDS)
        {
            sentences.push(format!("{more} more attempts have not ended."));
        }
        if self.mask().is_staff_view() {
            sentences.extend(self.suspension_in_words());
            sentences.extend(self.holder_in_words());
            for (kind, rule) in &self.case_type.events {
                let has_sender = rule
                    .link
                    .as_ref()
                    .is_none_or(|link| self.case.links_named(link).next().is_some());
                if has_sender && self.case_type.fits(&rule.from, explanation.state) {
                    sentences.push(format!("`{kind}` from `{}` can move it.", rule.sender()));
                }
            }
        } else if !explanation.completed && !self.has_look_alike() {
            sentences.push("The office is working on it.".to_owned());
        }
        for PossibleAction { action, roles } in &explanation.who_can_act {
            sentences.push(format!("`{action}` is up to: {}.", roles.join(", ")));
        }
        sentences
    }

    fn suspension_in_words(&self) -> Option<String> {
        let runtime = &self.case.runtime;
        let former = runtime.previous_state.as_ref()?;
        let on_return = match &runtime.suspension.as_ref()?.ending {
            None => "goes on from where it was",
            Some(ending) if ending.has_failed => {
                "takes `failed`, since a step has failed meanwhile"
            }
            Some(_) => "takes `done`, since its steps have succeeded meanwhile",
        };
        Some(format!(
            "It is suspended. On its return to `{former}` it {on_return}."
        ))
    }

    fn holder_in_words(&self) -> Option<String> {
        let team = self
            .case
            .runtime
            .team
            .as_ref()
            .filter(|_| !self.case.closed)?;
        Some(match &self.case.assignee {
            Some(assignee) => format!("It is with {assignee}, for the team `{team}`."),
            None => format!("It waits in the queue of the team `{team}`."),
        })
    }

    /// Whether the caller cannot tell the case's state from another. Nothing that is particular to it may then be said.
    fn has_look_alike(&self) -> bool {
        !self.mask().is_staff_view() && self.case_type.has_look_alike(self.case.state.as_str())
    }

    fn timers(&self) -> Vec<ArmedTimer> {
        let runtime = &self.case.runtime;
        let state = self.case_type.states.get(self.case.state.as_str());
        // The timeout of a state that awaits steps is about those steps.
        let awaits_steps = state.is_some_and(|state| !state.awaits.is_empty());
        let is_shown = |kind: &TimerKind| match kind {
            _ if self.mask().is_staff_view() => true,
            TimerKind::Expiry(_) => true,
            TimerKind::Timeout => !awaits_steps && !self.has_look_alike(),
            TimerKind::Remind(_) | TimerKind::Warning(_) | TimerKind::Overdue(_) => false,
        };
        let mut timers = Vec::new();
        for timer in runtime.timers.iter().filter(|timer| is_shown(&timer.kind)) {
            timers.push(ArmedTimer {
                name: timer.kind.to_string(),
                due_at: timer.due,
            });
        }
        // A date of erasure that had passed would betray a legal hold.
        if let Some(due_at) = self.for_staff(runtime.erase_at).flatten() {
            timers.push(ArmedTimer {
                name: "erase".into(),
                due_at,
            });
        }
        timers
    }

    fn held_events(&self) -> Vec<HeldEvent<'_>> {
        let held = self.case.runtime.held.iter();
        held.map(|event| HeldEvent {
            id: event.record.0,
            kind: &event.kind,
            source: &event.source,
        })
        .collect()
    }

    fn attention(&self) -> Vec<Reason<'_>> {
        let reasons = self.case.runtime.attention.iter().map(|attention| Reason {
            reason: &attention.reason,
            since: attention.since,
            operation_id: match attention.about {
                Concern::Attempt(operation) => Some(operation.0),
                _ => None,
            },
            timer: match &attention.about {
                Concern::Timer(kind) => Some(kind.to_string()),
                _ => None,
            },
            message: match attention.about {
                Concern::Message(record) => Some(record.0),
                _ => None,
            },
        });
        reasons.collect()
    }

    fn possible_actions(&self) -> Vec<PossibleAction<'_>> {
        actions_in_state(&self.case_type, &self.case)
            .filter(|(name, action)| {
                self.rights.has_any(&action.roles)
                    || (!self.has_look_alike() && self.mask().shows_action(name))
            })
            .map(|(name, action)| PossibleAction {
                action: name,
                roles: Cow::Borrowed(&action.roles),
            })
            .collect()
    }

    fn unsettled<'a>(&'a self, attempt: &'a Attempt) -> UnsettledAttempt<'a> {
        let dispatch = attempt
            .dispatch
            .as_deref()
            .and_then(|dispatch| self.for_staff(dispatch));
        UnsettledAttempt {
            step: &attempt.step,
            item: attempt.item.as_ref().map(|item| item.index + 1),
            key: self.key_of(attempt),
            child: self
                .case_type
                .steps
                .get(&attempt.step)
                .and_then(|step| step.child_type()),
            status: attempt.status,
            operation_id: attempt.operation.0,
            peer: self
                .case_type
                .steps
                .get(&attempt.step)
                .and_then(|step| step.peer()),
            assignee: attempt.assignee().and_then(|id| self.person(id)),
            queued: attempt.is_queued(),
            in_undo: attempt.undo.is_some(),
            started_at: attempt.started_at,
            tries: dispatch.map(|dispatch| dispatch.tries),
            next_try_at: dispatch.and_then(|dispatch| dispatch.due),
            gives_up_at: dispatch.and_then(|dispatch| dispatch.give_up_at),
            last_error: dispatch.and_then(|dispatch| dispatch.last_error.as_deref()),
            reason: self.peers_reason(attempt),
        }
    }
}

impl UnsettledAttempt<'_> {
    fn in_words(&self) -> String {
        let Self {
            step,
            status,
            queued,
            ..
        } = self;
        let step = match self.item {
            Some(item) => format!("`{step}` (item {item})"),
            None => format!("`{step}`"),
        };
        if *status == AttemptStatus::Stuck {
            return format!("An operator must retry or resolve {step}.");
        }
        if *queued {
            return format!("{step} waits for an earlier attempt, an undo or a letter to end.");
        }
        let is_undo = *status == AttemptStatus::Undoing;
        match (self.child, self.peer) {
            (Some(child), _) if is_undo => {
                format!("It waits for its `{child}` case to undo {step}.")
            }
            (Some(child), _) => {
                format!("It waits for the `{child}` case that {step} has opened to close.")
            }
            (None, Some(peer)) if is_undo => format!("It waits for `{peer}` to undo {step}."),
            (None, Some(peer)) => format!("It waits for `{peer}` to answer {step}."),
            (None, None) => format!(
                "It waits for {} to do the task {step}.",
                self.assignee.unwrap_or("someone")
            ),
        }
    }
}
