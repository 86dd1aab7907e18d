//! What `decide` answers: plain data, for the engine to carry out.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use utoipa::ToSchema;

use crate::case::{Case, CaseMessage, Dispatch, Entry, Event, GateRequest, Item, OperationId};
use crate::definition::{FieldError, OutcomeId};
use crate::expr::{ExpressionError, JsonText};
use crate::names::Role;

#[derive(Debug)]
pub enum Decision {
    /// Ask these gates, side by side, then decide again.
    AskGates {
        requests: Vec<GateRequest>,
        budget: Duration,
    },
    /// Look up the members of this team, least busy first, then decide again.
    AskRoster(Role),
    /// Nothing changes, but the history may keep a record.
    Refuse {
        refusal: Refusal,
        record: Option<Box<Change>>,
    },
    /// A message that leaves the case as it is.
    Dismiss(Disposition),
    /// A tick or a call's result that has nothing to do, or not yet.
    Nothing,
    Commit(Box<Change>),
}

impl Decision {
    /// Whether it ends in a commit: of a change, or of the record of a refusal.
    pub fn commits(&self) -> bool {
        matches!(self, Self::Commit(_)) || self.records_refusal()
    }

    /// Whether it calls a peer or writes history, although the input does not succeed yet.
    pub fn has_effects_besides_a_change(&self) -> bool {
        matches!(self, Self::AskGates { .. }) || self.records_refusal()
    }

    fn records_refusal(&self) -> bool {
        matches!(
            self,
            Self::Refuse {
                record: Some(_),
                ..
            }
        )
    }
}

impl From<Refusal> for Decision {
    fn from(refusal: Refusal) -> Self {
        Self::Refuse {
            refusal,
            record: None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("there is no such {0}")]
    Unknown(&'static str),
    /// The case, or the task.
    #[error("the {0} is assigned to someone else")]
    AlreadyAssigned(&'static str),
    #[error("the case is with the team `{0}`")]
    WithTeam(Role),
    /// The case is not in a condition for this.
    #[error("{0}")]
    NotNow(String),
    #[error("the file is larger than its limit of {} bytes", .0.as_u64())]
    TooLarge(bytesize::ByteSize),
    #[error("{0}")]
    UnsupportedMedia(String),
    #[error("none of your roles may do `{0}`")]
    Forbidden(String),
    /// For what is no command on a case. It says who may.
    #[error("this is for {0}")]
    Reserved(&'static str),
    #[error("the case has changed; its version is now {0}")]
    StaleVersion(i64),
    #[error("`{action}` is not possible in the state `{state}`")]
    InvalidTransition {
        action: String,
        state: String,
        allowed: Vec<String>,
    },
    #[error("you did `{0}` on this case, so someone else must do this")]
    FourEyes(String),
    #[error("{}", FieldError::summary(.0))]
    InvalidInput(Vec<FieldError>),
    /// The input was well formed, but the case's data would not fit its schema with it.
    /// The pointers are into that data.
    #[error("{}", FieldError::summary(.0))]
    Misfit(Vec<FieldError>),
    /// An outage, for a caller who may not know what is out.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    RequirementFailed(String),
    #[error("{reason}")]
    GateRefused { gate: String, reason: String },
    #[error("the check `{gate}` got no usable answer from `{peer}`: {reason}")]
    GateUnavailable {
        gate: String,
        peer: String,
        reason: String,
    },
    #[error(transparent)]
    Fault(#[from] Fault),
}

impl Refusal {
    /// For errors in the data of a new case, which the body of `create` has under `data`.
    pub fn invalid_data(mut errors: Vec<FieldError>) -> Self {
        for error in &mut errors {
            error.pointer.insert_str(0, "/data");
        }
        Self::InvalidInput(errors)
    }

    pub fn invalid(pointer: &str, detail: impl ToString) -> Self {
        Self::InvalidInput(vec![FieldError {
            pointer: pointer.into(),
            detail: detail.to_string(),
        }])
    }
}

/// A rule of the case type could not be carried out.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Expression(#[from] ExpressionError),
    #[error("the data would not fit its schema: {}", FieldError::summary(.0))]
    Misfit(Vec<FieldError>),
    #[error("{0}")]
    Impossible(String),
}

#[derive(Debug)]
pub struct Change {
    pub case: Case,
    pub entries: Vec<Entry>,
    pub requests: Vec<Request>,
    pub case_messages: Vec<CaseMessage>,
    /// Whether all that was stored about the case before is to go.
    pub erases: bool,
    /// The document or note whose content is to go.
    pub withdraws: Option<Item>,
    /// If present, the change is only a trial, and `decide` answers `AskRoster` in its place.
    pub wants_roster: Option<Role>,
    /// What became of the message that was the input.
    pub disposition: Option<Disposition>,
    /// Held events that this change applied or gave up on.
    pub released: Vec<(Event, Disposition)>,
    /// Those that it took, for the coverage of scenarios.
    pub outcomes: Vec<OutcomeId>,
    /// The gates whose outage made the action take its `unavailable` outcome.
    pub degraded: Vec<String>,
}

/// A message or call to send once the change is committed.
#[derive(Debug, Clone)]
pub struct Request {
    pub operation: OperationId,
    pub dispatch: Dispatch,
    pub data: JsonText,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Disposition {
    pub status: MessageStatus,
    pub reason: Option<String>,
    /// Whether an error event tells the sender.
    pub tell_sender: bool,
}

impl Disposition {
    pub const APPLIED: Self = Self {
        status: MessageStatus::Applied,
        reason: None,
        tell_sender: false,
    };

    pub fn new(status: MessageStatus, reason: impl ToString) -> Self {
        let tell_sender = matches!(
            status,
            MessageStatus::Rejected | MessageStatus::Expired | MessageStatus::Parked
        );
        Self {
            status,
            reason: Some(reason.to_string()),
            tell_sender,
        }
    }

    pub fn rejected(reason: impl ToString) -> Self {
        Self::new(MessageStatus::Rejected, reason)
    }

    pub fn past_expiry() -> Self {
        Self::new(MessageStatus::Expired, "it is past its `expirytime`")
    }
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::IntoStaticStr,
    strum::EnumString,
    strum::EnumIter,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MessageStatus {
    Applied,
    Duplicate,
    /// On its way: from one case to another, or to all the cases that it matches.
    Pending,
    Held,
    Late,
    Expired,
    Ignored,
    Rejected,
    Parked,
    /// By an operator.
    Discarded,
}

impl MessageStatus {
    /// Whether a later message with the same id is a repeat.
    pub fn uses_up_id(self) -> bool {
        !matches!(self, Self::Rejected | Self::Ignored | Self::Duplicate)
    }
}
