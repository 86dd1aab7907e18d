//! A case, and `decide`: the one pure function that says what an input does to it.
//!
//! Nothing here does I/O or reads a clock. The rules in `commands`, `saga`, `related` and `time` each work on a
//! `Draft`, take `outcomes` on it, and `finish` it into a `Change`.

mod access;
mod assignment;
mod commands;
mod draft;
mod erasure;
mod finish;
mod in_memory;
mod model;
mod outcomes;
mod own_changes;
mod parking;
mod recording;
mod related;
mod saga;
mod search_terms;
mod search_words;
mod suspension;
mod time;
mod variables;

pub use crate::names::DEFAULT_TENANT;
pub use access::{GrantScope, Rights, Visibility, grant_scopes};
pub use assignment::Assignment;
pub use commands::action::{actions_in_state, offered_actions};
pub use commands::check_may_create;
pub use commands::documents::{
    Document, Verification, allows, check_upload, may_read, media_by_name,
};
pub use commands::gates::{Answer, GateRequest, GateResult, GateVerdict, Verdicts};
pub use commands::import::{IMPORTED, Imported, PastEntry};
pub use commands::migration::Migration;
pub use commands::notes::{Conversation, MAX_NOTE_CHARACTERS, NewNote, SharedNote, Side};
pub use commands::tasks::{TaskCommand, TaskName, check_may_complete};
pub use commands::withdrawal::{Item, Withdrawals};
pub use commands::work::claimable;
pub use in_memory::{Applied, InMemoryCase, Stall};
pub use model::*;
pub use own_changes::OwnChanges;
pub use related::children::answer_for_absent_child;
pub use related::links::{MAX_LINKS, may_change_link};
pub use saga::inbound_events::{MAX_HELD, admit, reference_of};
pub use saga::items::{Run, run_of};
pub use saga::matching::wanted_terms;
pub use search_terms::{SearchTerm, terms};
pub use search_words::{fold, searched_words};
pub use variables::plain_scope;

use crate::calendar::Time;
use crate::definition::CaseType;
use draft::Draft;
use saga::Received;

pub fn decide(
    case_type: &CaseType,
    case: &Case,
    input: &Input,
    verdicts: &Verdicts,
    now: Time,
) -> Decision {
    // A case's times never run backwards, whichever instance decides.
    let now = now.max(case.updated_at);
    let decision = match input {
        Input::Command(command) => {
            commands::decide(case_type, case, command, verdicts, now).unwrap_or_else(Decision::from)
        }
        Input::Event(event, retry) => apply_event(
            Draft::new(case_type, case, Origin::of_event(event), now).knowing(verdicts),
            event,
            retry.as_deref(),
        ),
        Input::CallResult(result) => {
            saga::call_results::decide(case_type, case, result, verdicts, now)
        }
        Input::Tick(tick) => time::timers::decide(case_type, case, tick, verdicts, now),
        Input::Unstorable(input) => parking::decide(case_type, case, input, now),
    };
    if let Decision::Commit(change) = &decision
        && let Some(team) = &change.wants_roster
    {
        return Decision::AskRoster(team.clone());
    }
    decision
}

fn apply_event(mut draft: Draft, event: &Event, retry: Option<&Retry>) -> Decision {
    // A case that does not exist yet has no history in which to record an operator's retry.
    let retry = retry.filter(|_| !draft.case.is_unopened());
    if let Some(retry) = retry {
        draft.note_retry(event, retry);
    }
    let received = if let Some(from) = &event.from_case {
        draft.record_event(event);
        related::receive(&mut draft, event, from)
    } else if draft.case_type.is_reply(&event.kind) {
        saga::replies::apply_reply(&mut draft, event)
    } else {
        saga::inbound_events::apply_peer_event(&mut draft, event)
    };
    let disposition = match received {
        Received::Dismissed(disposition) if retry.is_none() => {
            return Decision::Dismiss(disposition);
        }
        Received::Dismissed(disposition) | Received::Recorded(disposition) => disposition,
    };
    let mut change = draft.into_change();
    change.disposition = Some(disposition);
    Decision::Commit(change)
}
