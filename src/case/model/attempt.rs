//! One attempt of a step, as a case keeps it.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::calendar::Time;
use crate::case::{BlobId, CaseId, MessageId, OperationId, Origin, Pauses, Purpose};
use crate::expr::JsonText;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub step: String,
    /// 1 for the step's first attempt on this case. The items of one run of an `each` step share theirs.
    pub round: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<Box<StepItem>>,
    /// The case that it has opened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub child: Option<CaseId>,
    pub operation: OperationId,
    /// What a reply names as its cause.
    pub message: MessageId,
    /// For a reaction: the facts with which the case came back from a suspension. The peer may answer those too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub later_facts: Vec<MessageId>,
    pub status: AttemptStatus,
    /// Whether the state that the case is in now waits, or waited, for it.
    pub awaited: bool,
    pub started_at: Time,
    /// What the outcome's `start` has handed it.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub with: Value,
    #[serde(default, skip_serializing_if = "JsonText::is_null")]
    pub data: JsonText,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub result: Value,
    /// The field of the peer's reply that says why it refused the step or its undo: its name and its text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<(String, String)>,
    /// It ended without the peer's word, so a success may still come.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unanswered: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<OpenTask>,
    /// What is being asked of the peer: the step while it is pending, and later its undo.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    // Format 1 stored it under this name.
    #[serde(rename = "errand")]
    pub dispatch: Option<Box<Dispatch>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undo: Option<Undoing>,
    /// It ended while a call was under way, which may carry the case's data to the peer until then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_ends_at: Option<Time>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct RunStart {
    pub round: u32,
    pub at: Time,
}

/// The item that an attempt of an `each` step is for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StepItem {
    /// Text or a number.
    pub key: Value,
    /// Its place in the list, from 0.
    pub index: usize,
    pub value: Value,
    /// The step has `failures: allowed`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_fail: bool,
    /// The status does not say so for long, since a failure of unknown effect is undone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_failed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AttemptStatus {
    Pending,
    Done,
    Failed,
    Abandoned,
    Undoing,
    Undone,
    Stuck,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OpenTask {
    pub due: Option<Time>,
    /// The calendar's holidays did not reach that date.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_provisional: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assignee: Option<String>,
    /// Its `overdue` outcome has been taken.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_overdue: bool,
    #[serde(default, skip_serializing_if = "Pauses::is_empty")]
    pub pauses: Pauses,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Undoing {
    /// The revision at which it was wanted. Those of one change run one after the other.
    pub batch: i64,
    /// The undos sent so far. Only a reply to the last one settles it.
    pub messages: Vec<MessageId>,
}

/// A message or a call, with all that it takes to repeat it unchanged.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Dispatch {
    pub id: MessageId,
    pub route: Route,
    pub origin: Origin,
    /// None while it waits for an earlier attempt's undo.
    pub sent: Option<Sending>,
    pub expires_at: Option<Time>,
    /// The next resend or retry, or the end of the lease on the call that is under way.
    pub due: Option<Time>,
    pub give_up_at: Option<Time>,
    pub tries: u32,
    pub is_calling: bool,
    /// The peer may have done the work.
    pub is_uncertain: bool,
    pub last_error: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Sending {
    pub at: Time,
    pub version: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    /// The fact that a reaction answers.
    Fact {
        kind: String,
        sequence: i64,
    },
    Request {
        kind: String,
    },
    Post {
        peer: String,
        path: String,
        status: Option<String>,
        /// The kind of document that the answer becomes.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        attach: Option<String>,
    },
    Mail {
        peer: String,
        kinds: Vec<String>,
        /// Those of these kinds that the case had when the mail was first sent. Absent if a letter for it has failed.
        documents: Option<Vec<BlobId>>,
    },
    Child {
        id: CaseId,
        purpose: Purpose,
    },
}

impl Route {
    /// Whether casework calls the peer itself, over HTTP or SMTP.
    pub fn is_call(&self) -> bool {
        matches!(self, Self::Post { .. } | Self::Mail { .. })
    }
}

/// Who ends a pending attempt.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WaitsFor {
    Peer,
    Person,
    Child,
}

impl Attempt {
    pub fn waits_for(&self) -> WaitsFor {
        match self.task {
            Some(_) => WaitsFor::Person,
            None if self.child.is_some() => WaitsFor::Child,
            None => WaitsFor::Peer,
        }
    }

    pub fn key(&self) -> Option<&Value> {
        Some(&self.item.as_ref()?.key)
    }

    /// Whether it has ended in a way that lets its state go on to `done`.
    pub fn counts_as_done(&self) -> bool {
        self.status == AttemptStatus::Done
            || self
                .item
                .as_ref()
                .is_some_and(|item| item.may_fail && item.has_failed && !self.is_pending())
    }

    /// For remarks and reasons. Those hold no case data, so an item goes by its place and not by its key.
    pub fn label(&self) -> String {
        match &self.item {
            Some(item) => format!("item {} of the step `{}`", item.index + 1, self.step),
            None => format!("the step `{}`", self.step),
        }
    }

    /// Who holds it, if it is a task.
    pub fn assignee(&self) -> Option<&str> {
        self.task.as_ref()?.assignee.as_deref()
    }

    pub fn is_pending(&self) -> bool {
        self.status == AttemptStatus::Pending
    }

    /// A later attempt of its step must wait for it.
    pub fn is_in_the_way(&self) -> bool {
        matches!(self.status, AttemptStatus::Undoing | AttemptStatus::Stuck)
    }

    pub fn is_settled(&self) -> bool {
        !self.is_pending() && !self.is_in_the_way()
    }

    pub fn is_being_undone(&self) -> bool {
        self.is_in_the_way() && self.undo.is_some()
    }

    pub fn is_queued(&self) -> bool {
        self.dispatch
            .as_ref()
            .map_or(self.status == AttemptStatus::Undoing, |dispatch| {
                dispatch.sent.is_none()
            })
    }

    pub fn wakes_at(&self) -> Option<Time> {
        self.dispatch
            .iter()
            .flat_map(|dispatch| dispatch.due.into_iter().chain(dispatch.give_up_at))
            .min()
    }
}
