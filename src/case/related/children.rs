//! A `case` step, from both sides: the child is opened, undone and closed, and the parent takes its answers.

use std::sync::Arc;

use serde_json::{Value, json};

use super::ignored;
use crate::case::commands::action::{Performed, actions_in_state, perform};
use crate::case::draft::Draft;
use crate::case::saga::Received;
use crate::case::saga::replies::answer_from_child;
use crate::case::variables::Extras;
use crate::case::{
    Attempt, AttemptStatus, CaseId, ChildStatus, Disposition, Event, Fault, FromCase, MessageId,
    MessageStatus, OtherCase, Parent, Purpose, Refusal, Rights, Route, Verdicts,
};
use crate::definition::{Action, CREATE, Direction, LegKind, PARENT, Reply};
use crate::expr::JsonText;

/// How many generations of children a case can have.
const MAX_DEPTH: u32 = 10;

/// The child's side of `Purpose::Open`.
pub fn open(
    draft: &mut Draft,
    event: &Event,
    parent: &OtherCase,
    request: MessageId,
    step: &str,
    depth: u32,
) -> Received {
    if !draft.case.is_unopened() {
        return Received::Dismissed(Disposition::new(
            MessageStatus::Duplicate,
            "the case is open already",
        ));
    }
    draft.case.runtime.parent = Some(Parent {
        id: parent.id,
        request,
        depth,
        status: ChildStatus::Working,
    });
    draft.make_link(PARENT, parent, step);
    match create(draft, &event.data, depth) {
        Ok(()) => Received::Recorded(Disposition::APPLIED),
        Err(refusal) => Received::Dismissed(Disposition::rejected(refusal)),
    }
}

/// The child's side of `Purpose::AskAgain`. One that has never closed answers when it does.
pub fn answer_again(draft: &mut Draft) -> Received {
    draft.send_answer();
    Received::Recorded(Disposition::APPLIED)
}

fn create(draft: &mut Draft, data: &Value, depth: u32) -> Result<(), Refusal> {
    let case_type = draft.case_type;
    if depth > MAX_DEPTH {
        return Err(Refusal::NotNow(format!(
            "child cases go at most {MAX_DEPTH} deep"
        )));
    }
    let create = case_type
        .create
        .as_ref()
        .ok_or(Refusal::Unknown("`create` in the child's type"))?;
    let data = case_type.data.with_defaults(&Arc::new(data.clone()));
    let errors = case_type.data.callers_errors(&data);
    if !errors.is_empty() {
        return Err(Refusal::invalid_data(errors));
    }
    draft.case.data = data.clone();
    draft.record_all_data();
    perform_as_parent(draft, CREATE, create, &data)
}

/// The parent's author has chosen the action, so no role is asked for.
fn perform_as_parent<'a>(
    draft: &mut Draft<'a>,
    name: &str,
    action: &'a Action,
    input: &Value,
) -> Result<(), Refusal> {
    let rights = Rights::of_parent(&draft.case.tenant, &action.roles);
    match perform(draft, &rights, name, action, input, &Verdicts::default())? {
        Performed::Done { .. } => Ok(()),
        Performed::AskGates(_) | Performed::Refused(..) => Err(Refusal::NotNow(format!(
            "`{name}` has a gate, which a parent cannot ask"
        ))),
    }
}

/// The child's side of `Purpose::Undo`.
pub fn undo(draft: &mut Draft, parent: CaseId, request: MessageId, action: &str) -> Received {
    let mut trial = draft.clone();
    match take_undo_action(&mut trial, action) {
        Ok(()) => {
            *draft = trial;
            if let Some(parent) = &mut draft.case.runtime.parent {
                parent.status = ChildStatus::Undone;
            }
            draft.tell(parent, Purpose::Undone { request }, JsonText::NULL);
        }
        Err(refusal) => {
            let closed_in = draft
                .case
                .state
                .name()
                .filter(|_| draft.case.closed)
                .cloned();
            draft.tell(
                parent,
                Purpose::NotUndone { request, closed_in },
                JsonText::of(&json!({"error": refusal.to_string()})),
            );
            draft.remark(format!("its parent's `{action}` is refused"));
            draft.end_quiet_entry();
        }
    }
    Received::Recorded(Disposition::APPLIED)
}

fn take_undo_action(draft: &mut Draft, name: &str) -> Result<(), Refusal> {
    let (case_type, case) = (draft.case_type, draft.before);
    let action = case_type
        .actions
        .get(name)
        .ok_or(Refusal::Unknown("action"))?;
    let was_undone = case
        .runtime
        .parent
        .as_ref()
        .is_some_and(|parent| parent.status == ChildStatus::Undone);
    // Someone may have done the same action by hand.
    let is_where_it_leads = case.closed && action.then.targets().any(|to| case.state == to);
    if was_undone || is_where_it_leads {
        return Ok(());
    }
    if actions_in_state(case_type, case).all(|(possible, _)| possible != name) {
        return Err(Refusal::InvalidTransition {
            action: name.into(),
            state: case.state.to_string(),
            allowed: Vec::new(),
        });
    }
    perform_as_parent(draft, name, action, &json!({}))
}

/// What the parent is told when its message has found no child, and has not opened one.
pub fn answer_for_absent_child(
    purpose: &Purpose,
    disposition: &Disposition,
) -> Option<(Purpose, JsonText)> {
    match *purpose {
        Purpose::Open { request, .. } | Purpose::AskAgain { request } => Some((
            Purpose::NotOpened { request },
            JsonText::of(&json!({"error": disposition.reason})),
        )),
        Purpose::Undo { request, .. } => Some((Purpose::Undone { request }, JsonText::NULL)),
        _ => None,
    }
}

/// The parent's side of the child's answers.
pub fn take_answer(draft: &mut Draft, event: &Event, from: &FromCase) -> Received {
    let attempts = &draft.before.runtime.attempts;
    let attempt = attempts
        .iter()
        .find(|attempt| attempt.child == Some(from.case.id));
    let Some((attempt, step)) =
        attempt.and_then(|attempt| Some((attempt, draft.step_of(attempt.operation)?)))
    else {
        return ignored("the case no longer has the attempt that this answers");
    };
    let has_failed = matches!(&from.purpose, Purpose::Closed { state, .. } if step.fails_in(state));
    if has_failed
        && attempt.unanswered
        && attempt.status == AttemptStatus::Stuck
        && attempt.undo.is_some()
    {
        // The child had refused its undo, and has now left nothing to undo.
        draft.record_reply(event, attempt, Direction::Forward);
        draft.undo_succeeded(attempt.operation);
        return Received::Recorded(Disposition::APPLIED);
    }
    let mut event = event.clone();
    let (request, direction, has_succeeded) = match &from.purpose {
        Purpose::Closed { request, state } => {
            if !event.data.is_object() {
                event.data = json!({});
            }
            event.data["state"] = json!(state);
            (request, Direction::Forward, !has_failed)
        }
        Purpose::NotOpened { request } => (request, Direction::Forward, false),
        Purpose::Undone { request } => (request, Direction::Undo, true),
        // A child that has failed leaves nothing to undo.
        Purpose::NotUndone { request, closed_in } => (
            request,
            Direction::Undo,
            closed_in.as_ref().is_some_and(|state| step.fails_in(state)),
        ),
        _ => return ignored("it is no answer"),
    };
    let reply = if has_succeeded {
        Reply::Done
    } else {
        Reply::Failed
    };
    Received::Recorded(answer_from_child(
        draft, attempt, *request, direction, reply, &event,
    ))
}

impl Draft<'_> {
    /// Where the message that opens or undoes the attempt's child goes.
    pub fn route_to_child(
        &self,
        leg: &LegKind,
        attempt: &Attempt,
        request: MessageId,
    ) -> Result<Route, Fault> {
        let purpose = match leg {
            LegKind::Open { type_name, .. } => Some(Purpose::Open {
                request,
                type_name: type_name.clone(),
                step: attempt.step.clone(),
                depth: self
                    .case
                    .runtime
                    .parent
                    .as_ref()
                    .map_or(0, |parent| parent.depth)
                    + 1,
            }),
            LegKind::Action(action) => Some(Purpose::Undo {
                request,
                action: action.clone(),
            }),
            _ => None,
        };
        let route = attempt
            .child
            .zip(purpose)
            .map(|(id, purpose)| Route::Child { id, purpose });
        route.ok_or_else(|| Fault::Impossible("the attempt has no child case".into()))
    }

    /// A child answers once, the first time that it closes.
    pub fn answer_parent_if_closed(&mut self) {
        if let Some(parent) = &mut self.case.runtime.parent
            && parent.status == ChildStatus::Working
            && self.case.closed
            && let Some(state) = self.case.state.name()
        {
            parent.status = ChildStatus::Answered(state.clone());
            self.send_answer();
        }
    }

    fn send_answer(&mut self) {
        let Some(Parent {
            id,
            request,
            status: ChildStatus::Answered(state),
            ..
        }) = self.case.runtime.parent.clone()
        else {
            return;
        };
        // An erased case has nothing to publish, and must answer all the same.
        let published = self
            .case_type
            .publish
            .as_ref()
            .and_then(|template| self.render(template, Extras::default()).ok());
        self.tell(
            id,
            Purpose::Closed { request, state },
            JsonText::of(&published.unwrap_or_default()),
        );
    }
}
