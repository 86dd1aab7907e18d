//! Gives a stored case's inputs, one by one, to a new case of some version of its type.

use std::mem::take;
use std::sync::Arc;

use serde_json::{Value, json};

use super::past::{Past, PastInput, Unknown};
use crate::calendar::Time;
use crate::case::*;
use crate::definition::CaseType;
use crate::names::StateName;
use crate::telemetry::Trace;

/// A timeout that enters its own state again would fire for as long as the case has lived.
const MAX_OWN_TICKS: usize = 2000;

pub struct Replay {
    pub driver: InMemoryCase,
    own_ticks: usize,
}

/// What one input has brought about.
#[derive(Default)]
pub struct Effects {
    pub applied: Applied,
    pub entered: Vec<StateName>,
    /// The type and data of each fact, request and call.
    pub sent: Vec<(String, Value)>,
}

impl Replay {
    pub fn new(past: &Past, case_type: Arc<CaseType>) -> Self {
        let stored = &past.case;
        let mut driver = InMemoryCase::new(
            case_type,
            stored.number.clone(),
            &stored.created_by,
            stored.created_at,
        );
        (driver.case.id, driver.case.tenant, driver.case.reference) =
            (stored.id, stored.tenant.clone(), stored.reference.clone());
        Self {
            driver,
            own_ticks: 0,
        }
    }

    pub fn case(&self) -> &Case {
        &self.driver.case
    }

    /// When its timers fire and its steps are given up.
    pub fn dates(&self) -> impl Iterator<Item = Time> {
        let runtime = &self.case().runtime;
        let give_ups = runtime
            .attempts
            .iter()
            .filter_map(|attempt| attempt.dispatch.as_ref()?.give_up_at);
        runtime.timers.iter().map(|timer| timer.due).chain(give_ups)
    }

    /// For a timer that the stored case did not have.
    pub fn tick_at(&mut self, due: Time) -> Result<Effects, Unknown> {
        self.own_ticks += 1;
        if self.own_ticks > MAX_OWN_TICKS {
            return Err(Unknown(format!(
                "more than {MAX_OWN_TICKS} timers would fire"
            )));
        }
        self.driver.rosters.clear();
        self.apply(due, &tick(due))
    }

    /// An answer to something that this case has not asked changes nothing.
    pub fn play(&mut self, past: &PastInput, peers: &[String]) -> Result<Effects, Unknown> {
        self.driver.rosters.clone_from(&past.rosters);
        let input = match &past.recorded {
            Recorded::Tick(heard_until) => Some(tick(*heard_until)),
            Recorded::Command(command) => self.command(past, command),
            Recorded::Event(event) => self.event(past, event, peers),
            Recorded::Call(call) => self.call_result(past, call),
        };
        input.map_or_else(
            || Ok(Effects::default()),
            |input| self.apply(past.at, &input),
        )
    }

    fn apply(&mut self, at: Time, input: &Input) -> Result<Effects, Unknown> {
        let driver = &mut self.driver;
        driver.now = driver.now.max(at);
        let applied = driver
            .apply(input)
            .map_err(|stall| Unknown(stall.to_string()))?;
        if let Some(team) = applied
            .rosters
            .iter()
            .find(|team| !driver.rosters.contains_key(*team))
        {
            return Err(Unknown(format!(
                "who was least busy in `{team}` was never recorded"
            )));
        }
        let mut effects = Effects {
            applied,
            ..Effects::default()
        };
        for entry in take(&mut driver.history) {
            effects.entered.extend(entry.to);
            effects.sent.extend(
                entry
                    .content
                    .facts
                    .into_iter()
                    .map(|fact| (fact.kind, fact.data.parse())),
            );
        }
        for request in take(&mut driver.requests)
            .into_iter()
            .filter(|request| request.dispatch.tries == 1)
        {
            // An undo's body has the operation's id, which is not the same from one replay to the next.
            let is_undo = driver
                .case
                .attempt(request.operation)
                .is_some_and(|attempt| attempt.undo.is_some());
            let step = driver
                .case
                .attempt(request.operation)
                .map_or("", |attempt| &attempt.step);
            effects.sent.push(if is_undo {
                (format!("the undo of {step}"), Value::Null)
            } else {
                (format!("the step {step}"), request.data.parse())
            });
        }
        let opened =
            take(&mut driver.case_messages)
                .into_iter()
                .filter_map(|message| match message.purpose {
                    Purpose::Open { step, .. } => {
                        Some((format!("the step {step}"), message.data.parse()))
                    }
                    _ => None,
                });
        effects.sent.extend(opened);
        Ok(effects)
    }

    fn attempt(&self, name: &AttemptName) -> Option<&Attempt> {
        self.case()
            .runtime
            .attempts
            .iter()
            .rfind(|attempt| name.names(attempt))
    }

    /// The attempt, and the id of its message that is answered.
    fn question(&self, name: &AttemptName) -> Option<(&Attempt, MessageId)> {
        let attempt = self.attempt(name)?;
        Some((
            attempt,
            if name.is_undo {
                *attempt.undo.as_ref()?.messages.last()?
            } else {
                attempt.message
            },
        ))
    }

    fn command(&mut self, past: &PastInput, recorded: &RecordedCommand) -> Option<Input> {
        self.driver.gates = recorded.gates.clone().into_iter().collect();
        let verb = match recorded.verb.clone() {
            None => Verb::Action(past.origin.name.clone()),
            Some(RecordedVerb::Claim) => Verb::Claim,
            Some(RecordedVerb::Release) => Verb::Release,
            Some(RecordedVerb::Assign(assignment)) => Verb::Assign(assignment),
            Some(RecordedVerb::Task(task, command)) => {
                let operation = Some(self.attempt(&task)?.operation);
                Verb::Task(
                    TaskName {
                        step: task.step,
                        operation,
                    },
                    command,
                )
            }
            Some(RecordedVerb::Link) => Verb::Link,
            Some(RecordedVerb::Unlink) => Verb::Unlink,
            Some(RecordedVerb::Upload) => Verb::Upload(past.document.clone()?),
            Some(RecordedVerb::Verify) => Verb::Verify(past.document.as_ref()?.id),
            Some(RecordedVerb::Withdraw) => {
                Verb::Withdraw(Item::Document(past.document.as_ref()?.id))
            }
        };
        let actor = Actor {
            id: past.origin.actor.clone()?,
            tenant: self.case().tenant.clone(),
            roles: recorded.roles.clone(),
            claims: or_empty(&recorded.claims),
            is_operating: false,
            languages: Vec::new(),
        };
        let command = Command::new(
            &Arc::new(actor),
            verb,
            past.input.clone(),
            &past.origin.trace,
        );
        Some(Input::Command(Command {
            links: recorded.links.clone(),
            ..command
        }))
    }

    fn event(&self, past: &PastInput, recorded: &RecordedEvent, peers: &[String]) -> Option<Input> {
        let mut from_case = recorded.from_case.clone();
        let mut causation_id = None;
        if let Some(name) = &recorded.answers {
            let (attempt, message) = self.question(name)?;
            causation_id = Some(message.to_string());
            if let Some(from) = &mut from_case {
                from.case.id = attempt.child?;
                if let Purpose::Closed { request, .. }
                | Purpose::NotOpened { request }
                | Purpose::Undone { request }
                | Purpose::NotUndone { request, .. } = &mut from.purpose
                {
                    *request = message;
                }
            }
        }
        let event = Event {
            record: InboxId(uuid::Uuid::from_u128(past.sequence.unsigned_abs().into())),
            id: past.origin.causation_id.clone().unwrap_or_default(),
            source: past.origin.actor.clone().unwrap_or_default(),
            kind: past.origin.name.clone(),
            subject: recorded.read["subject"].as_str().map(String::from),
            tenant: None,
            time: recorded.read["time"]
                .as_str()
                .and_then(|time| time.parse().ok()),
            expires_at: None,
            causation_id,
            trace: past.origin.trace.clone(),
            peers: peers.to_vec(),
            from_case,
            data: or_empty(&recorded.read["data"]),
        };
        Some(Input::Event(Arc::new(event), None))
    }

    fn call_result(&mut self, past: &PastInput, recorded: &RecordedCall) -> Option<Input> {
        let (attempt, call) = self.question(&recorded.answers)?;
        let operation = attempt.operation;
        let dispatch = self.driver.case.attempt_mut(operation)?.dispatch.as_mut();
        // The tries before this answer have left no entries.
        let tries = dispatch.map_or(1, |dispatch| {
            dispatch.is_uncertain = recorded.was_uncertain;
            dispatch.tries
        });
        let body = or_empty(&recorded.read["data"]);
        let outcome = match (recorded.refused, &past.document) {
            (Some(status), _) => CallOutcome::Refused { status, body },
            (None, Some(letter)) => CallOutcome::Delivered(Box::new(letter.clone())),
            (None, None) => CallOutcome::Accepted(body),
        };
        Some(Input::CallResult(CallResult {
            operation,
            call,
            tries,
            outcome,
            trace: past.origin.trace.clone(),
        }))
    }
}

pub fn or_empty(value: &Value) -> Value {
    if value.is_null() {
        json!({})
    } else {
        value.clone()
    }
}

fn tick(heard_until: Time) -> Input {
    Input::Tick(Tick {
        trace: Trace::fresh(),
        heard_until,
    })
}

/// The peer that has sent this input, by the version that has heard it.
pub fn senders(case_type: &CaseType, past: &PastInput) -> Vec<String> {
    let peer = match &past.recorded {
        Recorded::Event(RecordedEvent {
            answers: Some(name),
            ..
        }) => case_type.steps.get(&name.step).and_then(|step| step.peer()),
        _ => case_type
            .events
            .get(&past.origin.name)
            .and_then(|rule| rule.peer.as_deref()),
    };
    Vec::from_iter(peer.map(String::from))
}
