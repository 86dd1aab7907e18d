//! A case, and the one pure function that decides what happens to it. No I/O, no clock.

mod access;
mod command;
mod decision;
mod draft;
mod facts;
mod gates;
mod ids;
mod input;
mod replies;
mod scope;
mod state;
mod timers;

pub use access::{Sight, sight};
pub use command::{offered_actions, precheck};
pub use decision::*;
pub use facts::{MAX_HELD, admit};
pub use gates::{Answer, GateRequest, GateResult, GateVerdict, Verdicts};
pub use ids::{CaseId, InboxId, MessageId, OperationId};
pub use input::{Actor, Command, DEFAULT_TENANT, Event, Input};
pub use scope::plain_scope;
pub use state::*;

use crate::calendar::Time;
use crate::definition::CaseType;

pub fn decide(case_type: &CaseType, case: &Case, input: &Input, verdicts: &Verdicts, now: Time) -> Decision {
    // A case's times never run backwards, whichever instance decides.
    let now = now.max(case.updated_at);
    match input {
        Input::Command(command) => command::decide(case_type, case, command, verdicts, now),
        Input::Event(event) if case_type.is_reply(&event.kind) => replies::decide(case_type, case, event, now),
        Input::Event(event) => facts::decide(case_type, case, event, now),
        Input::Tick(trace) => timers::decide(case_type, case, trace, now),
    }
}
