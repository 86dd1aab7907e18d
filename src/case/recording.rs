//! Puts what the rules have read of an input into its first entry.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::case::draft::Draft;
use crate::case::{
    Answer, Attempt, AttemptName, CallOutcome, Command, Event, Item, Purpose, Recorded,
    RecordedCall, RecordedCommand, RecordedEvent, RecordedVerb, Rights, Verb,
};
use crate::definition::{Direction, Paths};

impl Draft<'_> {
    /// A note and an operator's repair are not played again, and so get no record. A task gets its own.
    pub fn record_command(&mut self, command: &Command, rights: &Rights) {
        let verb = match &command.verb {
            Verb::Action(_) => None,
            Verb::Claim | Verb::ClaimFor(_) => Some(RecordedVerb::Claim),
            Verb::Release => Some(RecordedVerb::Release),
            Verb::Assign(assignment) => Some(RecordedVerb::Assign(assignment.clone())),
            Verb::Link => Some(RecordedVerb::Link),
            Verb::Unlink => Some(RecordedVerb::Unlink),
            Verb::Upload(_) => Some(RecordedVerb::Upload),
            Verb::Verify(_) => Some(RecordedVerb::Verify),
            Verb::Withdraw(Item::Document(_)) => Some(RecordedVerb::Withdraw),
            Verb::Task(..)
            | Verb::Note(_)
            | Verb::Withdraw(Item::Note { .. })
            | Verb::Import(_)
            | Verb::Operate(..) => return,
        };
        self.record(Recorded::Command(RecordedCommand {
            links: command.links.clone(),
            ..self.command_of(rights, verb)
        }));
    }

    pub fn record_task(&mut self, rights: &Rights, verb: RecordedVerb) {
        self.record(Recorded::Command(self.command_of(rights, Some(verb))));
    }

    fn command_of(&self, rights: &Rights, verb: Option<RecordedVerb>) -> RecordedCommand {
        let recording = &self.case_type.recording;
        let answers = self
            .verdicts
            .into_iter()
            .flat_map(|verdicts| verdicts.latest());
        let gates = answers.map(|(request, answer)| {
            let kept = match answer {
                Answer::Body(body) => {
                    Answer::Body(Arc::new(recording.gate(&request.gate).keep(body)))
                }
                other => other.clone(),
            };
            (request.gate.clone(), kept)
        });
        RecordedCommand {
            roles: rights.roles().map(|(role, _)| role.clone()).collect(),
            claims: recording.claims.keep(&rights.actor().claims),
            gates: gates.collect(),
            verb,
            links: Vec::new(),
        }
    }

    /// For an event that is no reply.
    pub fn record_event(&mut self, event: &Event) {
        let read = match event.from_case.as_ref().map(|from| &from.purpose) {
            Some(Purpose::Open { .. }) => json!({"data": event.data}),
            _ => read_of(event, self.case_type.recording.event(&event.kind)),
        };
        self.record(Recorded::Event(RecordedEvent {
            read,
            answers: None,
            from_case: event.from_case.clone(),
        }));
    }

    pub fn record_reply(&mut self, event: &Event, attempt: &Attempt, direction: Direction) {
        self.record(Recorded::Event(RecordedEvent {
            read: read_of(event, self.case_type.recording.step(&attempt.step)),
            answers: Some(AttemptName {
                is_undo: direction == Direction::Undo,
                ..AttemptName::of(attempt)
            }),
            from_case: event.from_case.clone(),
        }));
    }

    pub fn record_call(&mut self, attempt: &Attempt, is_undo: bool, outcome: &CallOutcome) {
        let (refused, result) = match outcome {
            CallOutcome::Accepted(body) => (None, body.clone()),
            CallOutcome::Delivered(_) | CallOutcome::TryAgain { .. } => (None, Value::Null),
            CallOutcome::Refused { status, body } => (Some(*status), body.clone()),
            CallOutcome::Impossible(reason) => (Some(0), json!({"error": reason})),
        };
        self.record(Recorded::Call(RecordedCall {
            answers: AttemptName {
                is_undo,
                ..AttemptName::of(attempt)
            },
            refused,
            was_uncertain: attempt
                .dispatch
                .as_ref()
                .is_some_and(|dispatch| dispatch.is_uncertain),
            read: self
                .case_type
                .recording
                .step(&attempt.step)
                .keep(&json!({"data": result})),
        }));
    }

    pub fn record(&mut self, recorded: Recorded) {
        self.entry.content.recorded = Some(Box::new(recorded));
    }
}

fn read_of(event: &Event, paths: &Paths) -> Value {
    if paths.is_empty() {
        return Value::Null;
    }
    paths.keep(&json!({"time": event.time, "subject": event.subject, "data": event.data}))
}
