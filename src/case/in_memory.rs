//! Runs one case through the real `decide`, in memory and on a clock of its own.
//! It stands in for the engine in scenarios and backtests, and in the tests of the rules.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use uuid::Uuid;

use crate::calendar::Time;
use crate::case::{
    Answer, Case, CaseId, CaseMessage, Change, Decision, Disposition, Entry, Event, GateRequest,
    Input, Refusal, Request, Tick, Verdicts, decide,
};
use crate::definition::{CaseType, OutcomeId};
use crate::names::{Role, Tenant};
use crate::telemetry::Trace;

/// A timeout that enters its own state again would fire for as long as a wait lasts.
const MAX_TICKS: usize = 100_000;

#[derive(Clone)]
pub struct InMemoryCase {
    pub case_type: Arc<CaseType>,
    pub case: Case,
    pub now: Time,
    /// What each gate answers when it is asked.
    pub gates: HashMap<String, Answer>,
    /// The members of each team, least busy first.
    pub rosters: BTreeMap<Role, Vec<String>>,
    pub history: Vec<Entry>,
    /// The messages and calls that the engine would have sent.
    pub requests: Vec<Request>,
    pub case_messages: Vec<CaseMessage>,
    /// The held events that were applied or given up on.
    pub released: Vec<(Event, Disposition)>,
    /// The outcomes that the case has taken.
    pub outcomes: Vec<OutcomeId>,
}

/// How an input was received.
#[derive(Default)]
pub struct Applied {
    pub refusal: Option<Refusal>,
    /// What became of it, if it was a message.
    pub disposition: Option<Disposition>,
    /// The gates that it has asked, and the teams whose members it has looked up.
    pub asked: Vec<GateRequest>,
    pub rosters: Vec<Role>,
}

/// Why the driver cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Stall {
    #[error("this asks the gate `{0}`, which has no answer")]
    UnansweredGate(String),
    #[error("more than {MAX_TICKS} timers fire in this time")]
    TooManyTimers,
}

impl InMemoryCase {
    /// The case is not open until an input creates it.
    pub fn new(case_type: Arc<CaseType>, number: String, creator: &str, now: Time) -> Self {
        Self {
            case: Case::unopened(
                &case_type,
                CaseId(Uuid::max()),
                number,
                &Tenant::default(),
                creator,
                now,
            ),
            case_type,
            now,
            gates: HashMap::new(),
            rosters: BTreeMap::new(),
            history: Vec::new(),
            requests: Vec::new(),
            case_messages: Vec::new(),
            released: Vec::new(),
            outcomes: Vec::new(),
        }
    }

    /// What `decide` makes of an input, which is not carried out.
    pub fn decide(&self, input: &Input, verdicts: &Verdicts) -> Decision {
        decide(&self.case_type, &self.case, input, verdicts, self.now)
    }

    pub fn apply(&mut self, input: &Input) -> Result<Applied, Stall> {
        let mut verdicts = Verdicts::default();
        let mut applied = Applied::default();
        loop {
            match self.decide(input, &verdicts) {
                Decision::AskGates { requests, .. } => {
                    for request in requests {
                        let Some(answer) = self.gates.get(&request.gate) else {
                            return Err(Stall::UnansweredGate(request.gate));
                        };
                        applied.asked.push(request.clone());
                        verdicts.record(request, answer.clone(), self.now);
                    }
                    continue;
                }
                Decision::AskRoster(team) => {
                    let roster = self.rosters.get(&team).cloned().unwrap_or_default();
                    applied.rosters.push(team.clone());
                    verdicts.rosters.insert(team, roster);
                    continue;
                }
                Decision::Nothing => {}
                Decision::Dismiss(disposition) => applied.disposition = Some(disposition),
                Decision::Refuse { refusal, record } => {
                    applied.refusal = Some(refusal);
                    if let Some(record) = record {
                        applied.disposition = self.commit(*record);
                    }
                }
                Decision::Commit(change) => applied.disposition = self.commit(*change),
            }
            return Ok(applied);
        }
    }

    /// Moves the clock to `end`, and fires each timer on the way at its own time.
    pub fn wait_until(&mut self, end: Time) -> Result<(), Stall> {
        for _ in 0..MAX_TICKS {
            let Some(due) = self.case.wakes_at().filter(|due| *due <= end) else {
                self.now = end;
                return Ok(());
            };
            self.now = self.now.max(due);
            self.apply(&Input::Tick(Tick {
                trace: Trace::fresh(),
                heard_until: self.now,
            }))?;
        }
        Err(Stall::TooManyTimers)
    }

    fn commit(&mut self, change: Change) -> Option<Disposition> {
        self.case = change.case;
        self.history.extend(change.entries);
        self.requests.extend(change.requests);
        self.case_messages.extend(change.case_messages);
        self.released.extend(change.released);
        self.outcomes.extend(change.outcomes);
        change.disposition
    }
}
