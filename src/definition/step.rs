//! A step is work that a case asks of a peer, a person or a child case. `step_syntax` has how it is written.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{InputSchema, NotBy, Outcomes, Text};
use crate::calendar::{Exact, Period};
use crate::expr::{Expression, Template, UrlTemplate};
use crate::names::{Role, StateName};

const GIVE_UP: Exact = Exact::hours(24);
const UNDO_RESEND: Exact = Exact::seconds(60);
/// Without `resend`, a message is still repeated this often. The broker confirms it as soon as any queue has
/// taken it, and that may have been an auditor's while the peer's own was not bound yet.
pub const DEFAULT_RESENDS: u32 = 5;
pub const FIRST_DEFAULT_RESEND: Exact = Exact::seconds(30);

#[derive(Debug)]
pub struct Step {
    pub title: Option<Text>,
    pub condition: Option<Expression>,
    pub each: Option<Each>,
    pub kind: StepKind,
    /// Keys of the file that contradict each other. `validate` reports them.
    pub(super) mistakes: Vec<KeyMistake>,
}

/// Makes a step run once for every item of a list.
#[derive(Debug)]
pub struct Each {
    pub items: Template,
    /// Tells an item from the others, and from one run of the step to the next.
    pub key: Template,
    pub failures: Failures,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Failures {
    /// The first item that fails makes the step fail.
    #[default]
    Fatal,
    /// The step is done once every item has ended.
    Allowed,
}

#[derive(Debug)]
pub(super) struct KeyMistake {
    pub direction: Direction,
    pub message: &'static str,
}

#[derive(Debug)]
pub enum StepKind {
    Task(Box<Task>),
    Peer(Box<PeerStep>),
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Task {
    pub roles: Vec<Role>,
    pub input: Option<InputSchema>,
    pub due: Option<Period>,
    /// Whose task it is from the start. Anyone with one of its roles may take it, if this is absent or gives null.
    pub assignee: Option<Template>,
    #[serde(default)]
    pub not_by: Vec<NotBy>,
    /// What happens if it is still open when it is due.
    pub overdue: Option<Outcomes>,
}

/// A step that is asked for by a message or a call. A child case is asked as a peer is.
#[derive(Debug)]
pub struct PeerStep {
    /// Empty for a child case.
    pub peer: String,
    pub data: Option<Template>,
    pub forward: Leg,
    pub undo: Option<Leg>,
    /// The peer's deadline for one call, from the configuration.
    pub call_time: Duration,
}

/// One exchange with a peer, which is either a step or its undo: how the peer is asked, and the
/// types of the events by which it answers.
#[derive(Debug)]
pub struct Leg {
    pub direction: Direction,
    pub kind: LegKind,
    pub done: Option<String>,
    pub failed: Option<String>,
    pub error: Option<String>,
    pub resend: Option<Exact>,
    pub give_up: Option<Exact>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Direction {
    Forward,
    Undo,
}

#[derive(Debug)]
pub enum LegKind {
    /// The peer reacts to the fact that the case has entered its state.
    Reaction,
    /// It gets a message of this type.
    Request(String),
    /// It gets an HTTP call. After an unknown outcome, `status` is asked first.
    Post {
        path: UrlTemplate,
        status: Option<UrlTemplate>,
        /// The kind of document that its answer becomes.
        attach: Option<String>,
    },
    /// It gets a mail, whose recipients, subject and text are the step's `data`.
    Mail {
        /// The kinds of document that go with it.
        attach: Vec<String>,
    },
    /// A child case is opened. It answers by closing, and has failed if that is in one of these states.
    Open {
        type_name: String,
        failed: Vec<StateName>,
    },
    /// This action is done on the child case.
    Action(String),
}

/// What a peer's event says about a step or an undo.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reply {
    Done,
    Failed,
    Error,
}

impl Step {
    pub fn task(&self) -> Option<&Task> {
        match &self.kind {
            StepKind::Task(task) => Some(task),
            StepKind::Peer(_) => None,
        }
    }

    pub fn as_peer_step(&self) -> Option<&PeerStep> {
        match &self.kind {
            StepKind::Task(_) => None,
            StepKind::Peer(step) => Some(step),
        }
    }

    pub fn peer(&self) -> Option<&str> {
        let step = self.as_peer_step()?;
        self.child_type().is_none().then_some(&step.peer)
    }

    /// The type of the case that it opens, if it opens one.
    pub fn child_type(&self) -> Option<&str> {
        match &self.forward()?.kind {
            LegKind::Open { type_name, .. } => Some(type_name),
            _ => None,
        }
    }

    /// Whether the step has failed if its child case closes in this state.
    pub fn fails_in(&self, state: &StateName) -> bool {
        self.forward().is_some_and(
            |leg| matches!(&leg.kind, LegKind::Open { failed, .. } if failed.contains(state)),
        )
    }

    pub fn allows_failures(&self) -> bool {
        self.each
            .as_ref()
            .is_some_and(|each| each.failures == Failures::Allowed)
    }

    pub fn forward(&self) -> Option<&Leg> {
        Some(&self.as_peer_step()?.forward)
    }

    pub fn undo(&self) -> Option<&Leg> {
        self.as_peer_step()?.undo.as_ref()
    }

    pub fn legs(&self) -> impl Iterator<Item = &Leg> {
        self.forward().into_iter().chain(self.undo())
    }

    pub fn is_mail(&self) -> bool {
        self.forward()
            .is_some_and(|leg| matches!(leg.kind, LegKind::Mail { .. }))
    }

    /// The kind of document that it makes, if it is a letter.
    pub fn letter_kind(&self) -> Option<&str> {
        match &self.forward()?.kind {
            LegKind::Post { attach, .. } => attach.as_deref(),
            _ => None,
        }
    }

    pub fn is_reaction(&self) -> bool {
        self.forward()
            .is_some_and(|leg| matches!(leg.kind, LegKind::Reaction))
    }

    pub fn can_fail(&self) -> bool {
        let can_fail = |leg: &Leg| {
            leg.failed.is_some()
                || leg.is_call()
                || leg.give_up.is_some()
                || matches!(leg.kind, LegKind::Open { .. })
        };
        !self.allows_failures() && self.forward().is_some_and(can_fail)
    }
}

impl PeerStep {
    /// The first pause before this leg's message goes out again, if it is repeated until it is answered.
    pub fn resend_after(&self, leg: &Leg) -> Option<Exact> {
        match leg.direction {
            Direction::Forward => leg.resend,
            Direction::Undo => leg.resend.or(self.forward.resend).or(Some(UNDO_RESEND)),
        }
    }
}

impl Leg {
    /// Whether casework calls the peer itself, over HTTP or SMTP.
    pub fn is_call(&self) -> bool {
        matches!(self.kind, LegKind::Post { .. } | LegKind::Mail { .. })
    }

    pub fn is_post(&self) -> bool {
        matches!(self.kind, LegKind::Post { .. })
    }

    /// The type of its own message, if it sends one.
    pub fn request(&self) -> Option<&str> {
        match &self.kind {
            LegKind::Request(kind) => Some(kind),
            _ => None,
        }
    }

    /// The key, event type and meaning of each reply.
    pub fn replies(&self) -> impl Iterator<Item = (&'static str, &str, Reply)> {
        [
            ("done", &self.done, Reply::Done),
            ("failed", &self.failed, Reply::Failed),
            ("error", &self.error, Reply::Error),
        ]
        .into_iter()
        .filter_map(|(key, event_type, reply)| Some((key, event_type.as_deref()?, reply)))
    }

    pub fn reply(&self, event_type: &str) -> Option<Reply> {
        self.replies()
            .find(|(_, declared, _)| *declared == event_type)
            .map(|(.., reply)| reply)
    }

    pub fn give_up_after(&self) -> Exact {
        self.give_up.unwrap_or(GIVE_UP)
    }

    /// A message that a state awaits needs no limit of its own, since the state's timeout ends that wait.
    /// A child case has none either, since it may well take months.
    pub fn give_up_limit(&self, is_awaited: bool) -> Option<Exact> {
        let ends_with_its_state =
            is_awaited && self.direction == Direction::Forward && !self.is_call();
        if ends_with_its_state || matches!(self.kind, LegKind::Open { .. }) {
            self.give_up
        } else {
            Some(self.give_up_after())
        }
    }
}

pub const NO_ADDRESS: &str = "a recipient is not one mail address";

/// Nothing unless the value is one bare address.
pub fn mail_address(recipient: &serde_json::Value) -> Option<lettre::Address> {
    let text = recipient.as_str()?.trim();
    let could_be_more = text.contains(|c: char| c.is_control() || "\"<>,;".contains(c));
    text.parse().ok().filter(|_| !could_be_more)
}
