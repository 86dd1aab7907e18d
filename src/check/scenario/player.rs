//! Plays the moves of one scenario on a `InMemoryCase`, and collects what each brings about.

use std::mem::take;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use super::moves::Happening;
use super::{Character, GateStub, Move, Scenarios};
use crate::case::*;

use crate::config::{Config, Finding};
use crate::definition::{CaseType, Definition, OutcomeId};
use crate::expr::json::plain;
use crate::names::Tenant;

const START: &str = "2027-01-04T09:00:00";

#[derive(Clone)]
pub struct Player<'a> {
    pub(super) config: &'a Config,
    pub(super) definitions: &'a [Definition],
    pub(super) actors: &'a IndexMap<String, Character>,
    pub(super) driver: InMemoryCase,
}

/// What one move brought about.
pub struct Effects {
    pub refusal: Option<Refusal>,
    pub disposition: Option<Disposition>,
    /// The type and data of each message; a call is `POST /path`.
    pub sent: Vec<(String, Value)>,
    /// The text of each shared note.
    pub told: Vec<String>,
    pub outcomes: Vec<OutcomeId>,
}

impl<'a> Player<'a> {
    pub fn new(
        config: &'a Config,
        definitions: &'a [Definition],
        case_type: &Arc<CaseType>,
        file: &'a Scenarios,
    ) -> Result<Self, Finding> {
        let tenant = Tenant::from(file.tenant.as_deref().unwrap_or(DEFAULT_TENANT));
        let now = case_type
            .calendar(&tenant)
            .read(file.start.as_deref().unwrap_or(START));
        let now = now.ok_or_else(|| {
            Finding::new(["start"], format!("this is not a time such as {START}"))
        })?;
        let number = format!("{}-1", case_type.prefix());
        let mut player = Self {
            config,
            definitions,
            actors: &file.actors,
            driver: InMemoryCase::new(case_type.clone(), number, "", now),
        };
        player.driver.case.tenant = tenant;
        for id in file.actors.keys() {
            for role in &player.actor(id).roles {
                player
                    .driver
                    .rosters
                    .entry(role.clone())
                    .or_default()
                    .push(id.clone());
            }
        }
        player.stub_gates(&file.gates)?;
        Ok(player)
    }

    pub fn play(&mut self, next: &Move) -> Result<Effects, Finding> {
        self.stub_gates(&next.gates)?;
        for (team, member) in &next.least_busy {
            self.driver
                .rosters
                .entry(team.as_str().into())
                .or_default()
                .insert(0, member.clone());
        }
        next.expect.check_names(self)?;
        let mut applied = Applied::default();
        let mut end = self.driver.now;
        match self.interpret(next)? {
            Happening::Input(input) => applied = self.apply(&input)?,
            Happening::Wait(period) => {
                end = self
                    .driver
                    .case_type
                    .calendar(&self.driver.case.tenant)
                    .term(end, period)
                    .due
            }
            Happening::Nothing => {}
        }
        self.driver.wait_until(end)?;
        // A parent is told of a refusal, where a person would get it as the answer.
        let told = self
            .driver
            .case_messages
            .iter()
            .find(|message| matches!(message.purpose, Purpose::NotUndone { .. }));
        let refusal = applied
            .refusal
            .or(told.map(|message| Refusal::NotNow(plain(&message.data.parse()["error"]))));
        let mut sent = self.take_case_messages()?;
        let shared = self
            .driver
            .history
            .iter()
            .filter(|entry| entry.shared.is_some());
        let told = shared
            .filter_map(|entry| entry.content.note.clone())
            .collect();
        sent.extend(self.take_sent());
        Ok(Effects {
            refusal,
            disposition: applied.disposition,
            sent,
            told,
            outcomes: take(&mut self.driver.outcomes),
        })
    }

    fn stub_gates(&mut self, gates: &IndexMap<String, GateStub>) -> Result<(), Finding> {
        for (name, stub) in gates {
            let declared = self.driver.case_type.gates.keys().map(String::as_str);
            super::require_known(&["gates", name], "gate", name, declared)?;
            let answer = match stub {
                GateStub::Body(body) => Answer::Body(Arc::new(body.clone().into())),
                GateStub::List(body) => Answer::Body(Arc::new(body.clone().into())),
                GateStub::Status(status) => Answer::Status(*status),
                GateStub::Unavailable(_) => Answer::Unavailable("it is down".into()),
            };
            self.driver.gates.insert(name.clone(), answer);
        }
        Ok(())
    }

    /// Two things are settled by the engine before it calls `decide`, and so here too: a case that
    /// its caller cannot see, and an event whose case does not exist yet.
    fn apply(&mut self, input: &Input) -> Result<Applied, Stall> {
        let InMemoryCase { case, .. } = &self.driver;
        match input {
            Input::Event(event, _) if case.is_unopened() && event.from_case.is_none() => {
                if let Err(disposition) = self.open_by(event) {
                    return Ok(Applied {
                        disposition: Some(disposition),
                        ..Applied::default()
                    });
                }
            }
            _ => {}
        }
        self.driver.apply(input)
    }

    /// Readies the case for an event that creates it. Any other event is held or dismissed.
    fn open_by(&mut self, event: &Event) -> Result<(), Disposition> {
        let InMemoryCase {
            case_type,
            case,
            now,
            ..
        } = &mut self.driver;
        let rule = admit(case_type, event, *now)?;
        let reference = reference_of(rule, event)?;
        if rule.matches.is_some() {
            return Err(Disposition::new(MessageStatus::Ignored, "no case matches"));
        }
        if rule.create.is_none() {
            case.runtime.held.push(event.clone());
            return Err(Disposition::new(
                MessageStatus::Held,
                "its case does not exist yet",
            ));
        }
        case.reference = reference;
        case.created_by.clone_from(&event.source);
        Ok(())
    }

    fn take_sent(&mut self) -> Vec<(String, Value)> {
        let mut sent = Vec::new();
        for entry in take(&mut self.driver.history) {
            sent.extend(
                entry
                    .content
                    .facts
                    .into_iter()
                    .map(|fact| (fact.kind, fact.data.parse())),
            );
        }
        for request in take(&mut self.driver.requests) {
            let kind = match request.dispatch.route {
                Route::Fact { kind, .. } | Route::Request { kind } => kind,
                Route::Post { path, .. } => format!("POST {path}"),
                Route::Mail { .. } => "MAIL".into(),
                Route::Child { purpose, .. } => purpose.event_type(),
            };
            sent.push((kind, request.data.parse()));
        }
        sent
    }
}

impl From<Stall> for Finding {
    fn from(stall: Stall) -> Self {
        match &stall {
            Stall::UnansweredGate(gate) => Self::here(stall.to_string())
                .help(format!("add `gates: {{{gate}: BODY}}`, here or at the top")),
            Stall::TooManyTimers => Self::new(["wait"], stall.to_string()),
        }
    }
}
